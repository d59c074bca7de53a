"""Rows as floats, in memory or out of core, behind one map-reduce interface."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

from bandwise._utils.typing import Floats, Ints, Mask
from bandwise.numerics.arrays import find_nan_rows, take_rows


class RowSource(Protocol):
    def reduce[T](self, summarize: Callable[[RowBatch], T], merge: Callable[[T, T], T]) -> T:
        """Summarise each batch of rows, and merge the summaries."""


class RowBatch(NamedTuple):
    """Rows in memory, in the user's units, with NaN for a missing value."""

    x: Floats  # (n, d)
    y: Floats
    w: Floats | None

    def reduce[T](self, summarize: Callable[[RowBatch], T], merge: Callable[[T, T], T]) -> T:
        return summarize(self)

    def take(self, index: Ints | Mask | slice) -> RowBatch:
        w = None if self.w is None else self.w[index]
        return RowBatch(take_rows(self.x, index), self.y[index], w)

    def find_usable(self) -> Mask:
        """Return which rows are complete and have positive weight."""
        present = ~(find_nan_rows(self.x) | np.isnan(self.y))
        return present if self.w is None else present & (self.w > 0)

    def find_incomplete(self) -> Mask:
        """Return which rows are unusable for a missing value, and not for a weight of 0."""
        return ~self.find_usable() if self.w is None else ~self.find_usable() & (self.w != 0)

    def drop_unusable(self) -> RowBatch:
        usable = self.find_usable()
        return self if usable.all() else self.take(usable)

    def concatenate(self, other: RowBatch) -> RowBatch:
        w = None if self.w is None or other.w is None else np.concatenate([self.w, other.w])
        return RowBatch(np.concatenate([self.x, other.x]), np.concatenate([self.y, other.y]), w)


class UncopiedBatch(RowBatch):
    """Rows that may share memory with the caller's arrays. Keep them only through `guard_rows`."""


NO_ROWS = RowBatch(np.empty((0, 1)), np.empty(0), None)


def concatenate_batches(batches: list[RowBatch]) -> RowBatch:
    x, y, w = zip(*batches, strict=True)
    return RowBatch(
        np.concatenate(x), np.concatenate(y), None if w[0] is None else np.concatenate(w)
    )


def collect_all_rows(rows: RowSource) -> RowBatch:
    """The rows in memory, usable or not, so that they align with the caller's columns."""
    return RowBatch(*rows.reduce(lambda batch: batch, RowBatch.concatenate))


def collect_rows(rows: RowSource) -> RowBatch:
    """The usable rows, in memory."""
    return rows.reduce(RowBatch.drop_unusable, RowBatch.concatenate)
