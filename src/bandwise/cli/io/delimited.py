"""Read delimited text. Polars parses regular files; the csv module parses what polars rejects."""

import codecs
import csv
import io
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice, zip_longest

import polars as pl

from bandwise._utils.errors import InputError
from bandwise.cli.io.header import find_header_row, score_header
from bandwise.cli.io.limits import (
    MAX_COLUMN_COUNT,
    MAX_LINE_BYTES,
    check_column_count,
    check_line_lengths,
)
from bandwise.cli.io.numbers import can_assume_decimal_point, detect_decimal_separators
from bandwise.cli.io.raw_table import (
    HEAD_ROW_COUNT,
    Dialect,
    FileSource,
    RawTable,
    ReadOptions,
    compute_batch_size,
    make_keys,
    open_binary,
)
from bandwise.data.columns import MAX_EXACT_INTEGER

_SEPARATORS = ",;\t| "
# Polars takes text that starts with these characters for a zlib stream.
_ZLIB_SIGNATURE = b"x^"
# A Unicode noncharacter, which does not occur in interchanged text.
_SENTINEL = "\ufdd0"
# A Python string takes about eight times the memory of a float in a polars column.
_PYTHON_MEMORY_FACTOR = 8


def read_delimited(source: FileSource, names: Collection[str], options: ReadOptions) -> RawTable:
    """Choose the separator and the header row under which the requested `names` appear."""
    check_line_lengths(source)
    # Exceeds the size of the head, so only an unclosed quote further down can reach it.
    csv.field_size_limit(3 * MAX_LINE_BYTES)
    if options.encoding:
        with open_binary(source) as file:
            source = file.read().decode(options.encoding).encode()
    head = _read_head(source)
    if not any(line.strip() for line in head):
        raise InputError("the file is empty")
    separator = max(_SEPARATORS, key=lambda candidate: _score_separator(head, candidate, names))

    reader = csv.reader(head, delimiter=separator, skipinitialspace=True)
    rows, line_counts = zip(*((row, reader.line_num) for row in reader), strict=True)
    check_column_count(max(map(len, rows)))
    header_index = find_header_row(rows, names)
    header, head_rows = rows[header_index], rows[header_index + 1 :]
    header_line = head[line_counts[header_index] - 1]
    is_padded = separator == " " or header_line.count(f"{separator} ") >= max(len(header) - 1, 1)
    columns = list(islice(zip_longest(*head_rows, fillvalue=""), len(header)))
    if len(header) == 1:
        columns = [tuple(separator.join(row) for row in head_rows)]
    decimal_separators = frozenset(
        options.decimal or _detect_decimal_marks(header, columns, separator, names)
    )
    has_decimal_comma = decimal_separators == {","}

    body = _BodyReader(
        source,
        # With one column there is nothing to separate, and a comma belongs to the number.
        separator="\x1f" if len(header) == 1 else separator,
        column_count=len(header),
        header_line_count=line_counts[header_index],
        first_row=header_index + 2,
        is_padded=is_padded,
        is_regular=not is_padded and not header_line.endswith("\r"),
        has_trailing_separator=any(len(row) > len(header) for row in head_rows[:1]),
        has_decimal_point=can_assume_decimal_point(decimal_separators, separator),
        head=dict(zip(make_keys(len(header)), columns, strict=False)),
    )
    with open_binary(source) as file:
        has_byte_order_mark = file.read(len(codecs.BOM_UTF8)) == codecs.BOM_UTF8
        byte_count = file.seek(0, io.SEEK_END)
    output_separator = ";" if len(header) == 1 and has_decimal_comma else separator
    return RawTable(
        header,
        body.iter_batches,
        typed_by="none",
        row_count=byte_count * len(head) // sum(map(len, head)),
        first_row=body.first_row,
        dialect=Dialect(output_separator, has_decimal_comma, has_byte_order_mark),
        decimal_separators=decimal_separators,
        find_quoted=body.find_quoted,
    )


def _open_text(source: FileSource) -> io.TextIOWrapper:
    return io.TextIOWrapper(open_binary(source), encoding="utf-8-sig", newline="")


def _read_head(source: FileSource) -> list[str]:
    """Return the first HEAD_ROW_COUNT lines, or as many as exceed MAX_LINE_BYTES in total."""
    with _open_text(source) as file:
        head, size = [], 0
        for line in islice(file, HEAD_ROW_COUNT):
            head.append(line)
            if (size := size + len(line)) > MAX_LINE_BYTES:
                break
        return head


def _score_separator(
    head: list[str], separator: str, names: Collection[str]
) -> tuple[bool, int, int]:
    if separator != "," and not any(separator in line for line in head):
        return False, 0, 0
    rows = csv.reader(head, delimiter=separator, skipinitialspace=True)
    match_count, word_count = max(score_header(row[:MAX_COLUMN_COUNT], names) for row in rows)
    if separator == " ":
        # A title also splits at its spaces, so this separator has the lowest priority.
        return False, match_count, 0
    return match_count > 0, match_count, word_count


def _detect_decimal_marks(
    header: Sequence[str], columns: Sequence[Sequence[str]], separator: str, names: Collection[str]
) -> frozenset[str]:
    marks = detect_decimal_separators(columns)
    if marks != {","} or separator != ",":
        return marks
    # In such a file "1,2" is more often a list of answers, so only requested columns count.
    pairs = zip(header, columns, strict=False)
    requested = (cells for name, cells in pairs if score_header([name], names)[0])
    return detect_decimal_separators(requested) or frozenset(".,")


def _is_plain_numeric(cells: Sequence[str]) -> bool:
    """Whether all cells are unformatted numbers within the exact integer range of a float."""
    text = pl.Series([cell for cell in cells if cell], dtype=pl.String)
    return 0 < len(text) == (text.cast(pl.Float64, strict=False).abs() <= MAX_EXACT_INTEGER).sum()


@dataclass(frozen=True)
class _BodyReader:
    """Reads the rows below the header."""

    source: FileSource
    separator: str
    column_count: int
    header_line_count: int
    first_row: int
    # A space follows each separator.
    is_padded: bool
    # Polars supports neither padding nor CR line endings.
    is_regular: bool
    # Rows end with a separator that the header lacks.
    has_trailing_separator: bool
    # Only then may polars parse numbers: even with decimal_comma=True it reads 1.200 as 1.2.
    has_decimal_point: bool
    head: Mapping[str, Sequence[str]]

    def iter_batches(self, keys: Sequence[str], text_keys: Sequence[str]) -> Iterator[pl.DataFrame]:
        """Try the fastest parser first; each fallback resumes at the row where the last failed."""
        candidates = set(keys).difference(text_keys) if self.has_decimal_point else set()
        numeric_keys = {key for key in candidates if _is_plain_numeric(self.head.get(key, ()))}
        attempts = [numeric_keys, set()] if numeric_keys else [numeric_keys]
        row_count = 0
        for float_keys in attempts if self.is_regular else []:
            try:
                for batch in self._read_with_polars(float_keys, row_count):
                    row_count += batch.height
                    yield batch
            except pl.exceptions.PolarsError:
                continue
            if row_count:
                return
        yield from self._read_with_csv(row_count)

    def find_quoted(self, key: str, words: Collection[str]) -> pl.Series:
        """Neither parser reports quoting, so parse a copy with a sentinel for each quoted word."""
        with open_binary(self.source) as file:
            content = file.read()
        alternatives = "|".join(map(re.escape, words))
        # Within a longer field, quotes are doubled.
        pattern = f'"(?<!"")(?:{alternatives})"(?!")'.encode()
        copy = replace(self, source=re.sub(pattern, f'"{_SENTINEL}"'.encode(), content))
        return pl.concat(batch[key] == _SENTINEL for batch in copy.iter_batches([key], [key]))

    def _read_with_polars(self, float_keys: Collection[str], offset: int) -> Iterator[pl.DataFrame]:
        with open_binary(self.source) as file:
            resembles_zlib = file.read(len(_ZLIB_SIGNATURE)) == _ZLIB_SIGNATURE
            source = file.read() if resembles_zlib else self.source
        keys = make_keys(self.column_count)
        # Every column is read: with a projection, polars overlooks a row with too many fields
        # and drops the rows between two unmatched quotes.
        scan = pl.scan_csv(
            source,
            has_header=False,
            separator=self.separator,
            skip_lines=self.header_line_count,
            schema={key: pl.Float64 if key in float_keys else pl.String for key in keys},
            glob=False,
        )
        for batch in scan.collect_batches(chunk_size=compute_batch_size(self.column_count)):
            if offset < batch.height:
                yield batch.slice(offset)
            offset = max(offset - batch.height, 0)

    def _read_with_csv(self, offset: int) -> Iterator[pl.DataFrame]:
        schema = dict.fromkeys(make_keys(self.column_count), pl.String)
        rows = islice(self._iter_rows(), offset, None)
        batch_size = compute_batch_size(self.column_count) // _PYTHON_MEMORY_FACTOR
        while True:
            batch = list(islice(rows, batch_size))
            yield pl.DataFrame(batch, schema, orient="row")
            if len(batch) < batch_size:
                return

    def _iter_rows(self) -> Iterator[list[str | None]]:
        row_number, padding = self.first_row, [""] * self.column_count
        with _open_text(self.source) as file:
            lines = islice(file, self.header_line_count, None)
            reader = csv.reader(
                lines, delimiter=self.separator, skipinitialspace=self.is_padded, strict=True
            )
            try:
                for row in reader:
                    self._check_field_count(row, row_number)
                    yield [cell or None for cell in (row + padding)[: self.column_count]]
                    row_number += 1
            except csv.Error as error:
                raise InputError(
                    f"row {row_number} has a quote that is not closed: {error}"
                ) from None

    def _check_field_count(self, row: list[str], row_number: int) -> None:
        must_be_empty = row[self.column_count :] if self.has_trailing_separator else row
        if len(row) > self.column_count and any(cell.strip() for cell in must_be_empty):
            raise InputError(
                f"row {row_number} has {len(row)} fields but the header has {self.column_count}: "
                f"put quotes around a value that contains {self.separator!r}"
            )
