"""The options that every format's reader takes, and the unparsed table that it returns."""

import io
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO, Literal, NamedTuple

import polars as pl

from bandwise.cli.io.codebook import Codebook

# A path, or the content of a stream that can be read only once.
type FileSource = Path | bytes

# Rows searched for the header and for the decimal separator; title blocks are far shorter.
HEAD_ROW_COUNT = 200
# About 8 MB of floats per batch, which amortises the per-batch Python overhead.
_BATCH_CELL_COUNT = 2**20
# In a very wide table, smaller batches would be dominated by per-column overhead.
_MIN_BATCH_ROW_COUNT = 1000


@dataclass(frozen=True)
class ReadOptions:
    """The command-line options that resolve ambiguities in a file."""

    encoding: str | None = None
    sheet: str | None = None
    decimal: str | None = None
    date_format: str | None = None
    missing: Sequence[str] = ()
    codes: bool = False
    categorical: Collection[str] = ()
    # The levels of each --ordered column, in ascending order.
    levels: Mapping[str, Sequence[str]] = field(default_factory=dict)


@dataclass(frozen=True)
class Dialect:
    """The conventions of a text file."""

    separator: str = ","
    decimal_comma: bool = False
    byte_order_mark: bool = False


class MixedCells(NamedTuple):
    """A workbook column whose cells differ in type."""

    # Each cell as a Python value.
    objects: pl.Series
    # The cells of the most frequent numeric or temporal type, with null for the others.
    typed: pl.Series


@dataclass(frozen=True)
class RawTable:
    """A table as its file stores it. Columns are keyed "0", "1", ..., since names may repeat.

    `iter_batches(keys, text_keys)` yields at least one batch with at least the columns `keys`.
    In a text file, those that are not in `text_keys` may already be parsed as floats.
    """

    header: list[str]
    iter_batches: Callable[[Sequence[str], Sequence[str]], Iterator[pl.DataFrame]]
    # What the file declares a type for: nothing (text), each cell (workbooks) or each column.
    typed_by: Literal["none", "cell", "column"]
    # An estimate for text files, and 0 for formats that cannot be streamed.
    row_count: int = 0
    # The spreadsheet row number of the first observation.
    first_row: int = 1
    dialect: Dialect = field(default_factory=Dialect)
    # The decimal separators that occur unambiguously in the first rows.
    decimal_separators: frozenset[str] = frozenset()
    codebooks: Mapping[str, Codebook] = field(default_factory=dict)
    mixed_cells: Mapping[str, MixedCells] = field(default_factory=dict)
    # For a text file: given a key and some words, the mask of cells that are such a word in quotes.
    find_quoted: Callable[[str, Collection[str]], pl.Series] | None = None

    @property
    def is_free_form(self) -> bool:
        """Whether the table may contain empty rows and totals, which are not observations."""
        return self.typed_by != "column"


def open_binary(source: FileSource) -> BinaryIO:
    return io.BytesIO(source) if isinstance(source, bytes) else source.open("rb")


def make_keys(column_count: int) -> list[str]:
    return [str(index) for index in range(column_count)]


def compute_batch_size(column_count: int) -> int:
    """Return the rows per batch, such that memory does not depend on the table's width."""
    return max(_MIN_BATCH_ROW_COUNT, _BATCH_CELL_COUNT // max(column_count, 2))
