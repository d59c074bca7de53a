"""Subsamples and row orders that depend on the rows' contents, not on where they are stored."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from bandwise._utils.typing import Floats, Ints

# If more than this share of a batch's first rows are duplicates, equal rows get different keys.
MAX_DUPLICATE_SHARE, DUPLICATE_PROBE_ROWS = 0.01, 2048


def hash_integers(values: Ints) -> Ints:
    """The finaliser of SplitMix64, which spreads every input bit over all output bits."""
    keys = values.view(np.uint64)
    keys = (keys ^ (keys >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    keys = (keys ^ (keys >> 27)) * np.uint64(0x94D049BB133111EB)
    return (keys ^ (keys >> 31)).view(np.int64)


def hash_rows(table: Ints) -> Ints:
    # A product keeps the low bits only, and those of a round float are all 0.
    return hash_integers(
        (table ^ (table >> 32)) @ (hash_integers(np.arange(1, table.shape[1] + 1)) | 1)
    )


def order_rows(table: Floats, is_code: Ints) -> Ints:
    """Return a pseudo-random order that is the same for any order and units of the rows.

    Columns marked by `is_code` count only by how often each code occurs, so names do not matter.
    """
    low, high = table.min(axis=0), table.max(axis=0)
    # An irrational number of steps keeps round values off the boundaries between steps.
    shares = (table - low) / np.where(high > low, high - low, 1)
    steps = (shares * (np.pi * 2**18) + 0.5).astype(np.int64)
    for j in np.flatnonzero(is_code):
        codes = (table[:, j] - low[j]).astype(np.int64)  # An unseen category has the code -1.
        steps[:, j] = np.bincount(codes)[codes]
    keys = hash_rows(steps)
    order = np.argsort(hash_integers(keys))
    if np.diff(keys[order]).all():
        return order
    order = np.argsort(keys, kind="stable")
    keys = keys[order]
    # Equal rows are told apart by their number within the run, which scatters them.
    return order[np.argsort(hash_integers(keys + np.arange(len(keys)) - keys.searchsorted(keys)))]


class Subsample(NamedTuple):
    """Rows with pseudo-random keys. Those with the smallest keys do not depend on the batches."""

    keys: Ints
    columns: tuple[Floats, ...]

    @classmethod
    def from_columns(cls, columns: tuple[Floats, ...], limit: int | None) -> Self:
        """Keep the rows whose key, from x and y in the first two columns, is below `limit`."""
        if limit is None:
            return cls(np.zeros(len(columns[0]), np.int64), columns)
        x, y = (np.ascontiguousarray(column).view(np.int64) for column in columns[:2])
        keys = hash_integers(hash_rows(x) + hash_integers(y))
        probe = keys[:DUPLICATE_PROBE_ROWS]
        if len(np.unique(probe)) < (1 - MAX_DUPLICATE_SHARE) * len(probe):
            # The batch's first keys tell its rows from equal ones at the same index of another.
            keys = hash_integers(keys + np.arange(len(keys)) + probe.sum())
        is_kept = keys < limit
        return cls(keys[is_kept], tuple(column[is_kept] for column in columns))

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        columns = map(np.concatenate, zip(*(part.columns for part in parts), strict=True))
        return cls(np.concatenate([part.keys for part in parts]), tuple(columns))

    def take_smallest(self, size: int) -> tuple[Floats, ...]:
        if len(self.keys) <= size:
            return self.columns
        kept = np.argpartition(self.keys, size)[:size]
        return tuple(column[kept] for column in self.columns)
