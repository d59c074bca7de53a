"""Complete rows with their weights and clusters, as the guided estimator reads them."""

from collections.abc import Callable
from functools import reduce
from typing import Any, NamedTuple, Protocol, Self

import numpy as np

from bandwise._utils.typing import Floats, Ints
from bandwise.numerics.blas import limit_blas_threads
from bandwise.numerics.threads import parallel_map

# Rows whose few hundred features fit in memory many times over. Sums are taken over these batches
# in order, so they do not depend on the number of threads.
BATCH_ROWS, BATCHES_IN_FLIGHT = 8192, 16


class ObservationSource(Protocol):
    def reduce[T](self, summarize: Callable[[Observations], T], merge: Callable[[T, T], T]) -> T:
        """Summarise batches of at most `BATCH_ROWS` rows, and merge the summaries."""


class Observations(NamedTuple):
    """x has codes for categories, and y is in the user's units."""

    x: Floats
    y: Floats
    weights: Floats
    clusters: Ints | None = None  # Codes from 0

    def take(self, index: Ints | slice) -> Self:
        clusters = None if self.clusters is None else self.clusters[index]
        return type(self)(self.x[index], self.y[index], self.weights[index], clusters)

    @property
    def effective_weights(self) -> Floats:
        return self.weights * self.compute_weight_scale()

    def compute_weight_scale(self) -> float:
        """Return the factor with which the weights sum to Kish's effective sample size."""
        relative = self.weights / self.weights.max()
        return float(relative.sum() / (relative @ relative) / self.weights.max())

    def reduce[T](self, summarize: Callable[[Observations], T], merge: Callable[[T, T], T]) -> T:
        batches = [self.take(rows) for rows in split_batches(len(self.y))]
        groups = (
            batches[i : i + BATCHES_IN_FLIGHT] for i in range(0, len(batches), BATCHES_IN_FLIGHT)
        )
        with limit_blas_threads():
            return reduce(
                merge, (part for group in groups for part in parallel_map(summarize, group))
            )


def split_batches(row_count: int, size: int = BATCH_ROWS) -> list[slice]:
    return [slice(start, start + size) for start in range(0, max(row_count, 1), size)]


def map_batches(function: Callable[[Floats], Floats], x: Floats, multiple: int = 1) -> Floats:
    """Apply `function` to batches of rows on all cores, and join the results on the last axis.

    A cheap function takes a `multiple` of the usual rows at a time.
    """
    if len(x) <= multiple * BATCH_ROWS:
        return function(x)
    batches = [x[rows] for rows in split_batches(len(x), multiple * BATCH_ROWS)]
    with limit_blas_threads():
        return np.concatenate(parallel_map(function, batches), -1)


def add_tuples(first: Any, second: Any) -> Any:
    """Merge two named tuples of sums."""
    return type(first)(*(a + b for a, b in zip(first, second, strict=True)))
