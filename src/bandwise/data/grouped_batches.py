"""The control and treated groups of data that are read in batches."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np

from bandwise._utils.errors import InputError
from bandwise._utils.typing import Ints
from bandwise.data.batches import BatchedRows, encode_batch
from bandwise.data.columns import Column, read_column
from bandwise.data.encoding import MAX_CATEGORIES, as_categories
from bandwise.data.groups import GroupSplit, choose_groups, require_two_rows, split_groups
from bandwise.data.rows import RowBatch, concatenate_batches
from bandwise.data.tables import as_frame


class GroupEncoder(NamedTuple):
    """What a worker needs to split a frame. Group 0 is the control group, and 1 the treated."""

    encode: Callable[[Any], RowBatch]
    name: str
    labels: list[Any]

    def encode_frame(self, frame: Any) -> tuple[RowBatch, Column]:
        """Return all rows, and their groups, with the code 2 for any other group."""
        column = _read_group_column(self.name, frame)
        table = [self.labels.index(v) if v in self.labels else 2 for v in column.levels]
        codes = np.array([*table, np.nan])[np.nan_to_num(column.values, nan=-1).astype(np.intp)]
        return self.encode(frame), column._replace(values=codes, levels=tuple(self.labels))

    def split_frame(self, frame: Any) -> tuple[RowBatch, list[Ints]]:
        """Return all rows, and the indices of each group's usable ones."""
        rows, column = self.encode_frame(frame)
        usable = rows.find_usable()
        return rows, [np.flatnonzero(usable & (column.values == g)) for g in (0, 1)]

    def select_group(self, group: int, frame: Any) -> RowBatch:
        rows, indices = self.split_frame(frame)
        return rows.take(indices[group])


@dataclass(frozen=True)
class GroupedBatches:
    rows: BatchedRows
    encoder: GroupEncoder
    row_count: int  # Of all groups, with the unusable rows
    dropped: int  # As in `GroupSplit`

    @classmethod
    def from_rows(cls, rows: BatchedRows, name: str, treated: Any, control: Any) -> Self:
        """Find the groups of the column `name`, and count their rows, in one pass."""
        counts = rows.batches.reduce(partial(_count_rows, rows.encode, name), _merge_counts)
        levels = tuple(sorted(counts.total.keys() - {None}, key=str))
        codes = np.arange(len(levels), dtype=float)
        column = Column(name, "category", codes, levels, is_zoned=counts.is_zoned)
        labels = [levels[code] for code in choose_groups(column, treated, control)]
        for label in labels:
            require_two_rows(label, counts.usable[label])
        dropped = counts.total[None] + sum(counts.incomplete[label] for label in labels)
        return cls(rows, GroupEncoder(rows.encode, name, labels), counts.total.total(), dropped)

    def select_group(self, group: int) -> BatchedRows:
        encode = partial(self.encoder.select_group, group)
        return BatchedRows(self.rows.batches, encode, is_filtered=True)

    def reduce[T](self, summarize: Callable[[list[RowBatch]], T], merge: Callable[[T, T], T]) -> T:
        """Summarise the two groups' usable rows in each batch, and merge the summaries."""
        encoder = self.encoder  # The function goes to Dask's workers, and must not hold the rows.

        def summarize_frame(frame: Any) -> T:
            rows, indices = encoder.split_frame(frame)
            return summarize([rows.take(index) for index in indices])

        return self.rows.batches.reduce(summarize_frame, merge)

    def load_rows(self) -> tuple[RowBatch, GroupSplit]:
        encoder = self.encoder
        parts = self.rows.batches.reduce(lambda frame: [encoder.encode_frame(frame)], list.__add__)
        rows = concatenate_batches([batch for batch, _ in parts])
        codes = np.concatenate([column.values for _, column in parts])
        column = Column(encoder.name, "category", codes, tuple(encoder.labels))
        return rows, split_groups(column, (0, 1), rows)


class _GroupCounts(NamedTuple):
    """Row counts by group label. The label None is a missing group."""

    name: str
    is_zoned: bool
    total: Counter[Any]
    usable: Counter[Any]
    incomplete: Counter[Any]  # With a missing value, and a weight that is not 0


def _read_group_column(name: str, frame: Any) -> Column:
    return as_categories(read_column(name, "group", as_frame(frame)))


def _count_rows(encode: Callable[[Any], RowBatch], name: str, frame: Any) -> _GroupCounts:
    rows, column = encode_batch(encode, frame), _read_group_column(name, frame)
    _check_group_count(name, len(column.levels))
    labels, codes = (None, *column.levels), np.fmax(column.values, -1).astype(np.intp) + 1

    def count_labels(selected: Ints) -> Counter[Any]:
        counts = np.bincount(selected, minlength=len(labels)).tolist()
        return +Counter(dict(zip(labels, counts, strict=True)))

    subsets = codes, codes[rows.find_usable()], codes[rows.find_incomplete()]
    return _GroupCounts(name, column.is_zoned, *map(count_labels, subsets))


def _merge_counts(a: _GroupCounts, b: _GroupCounts) -> _GroupCounts:
    _check_group_count(a.name, len((total := a.total + b.total).keys() - {None}))
    is_zoned = a.is_zoned or b.is_zoned
    return _GroupCounts(a.name, is_zoned, total, a.usable + b.usable, a.incomplete + b.incomplete)


def _check_group_count(name: str, count: int) -> None:
    if count > MAX_CATEGORIES:
        raise InputError(
            f"{name} has more than {MAX_CATEGORIES:,} groups, the limit for Dask or streamed "
            "data: select the rows of the treated and control groups first"
        )
