"""Remove gross outliers, and limit heavy tails without moving the conditional mean."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from bandwise._utils.typing import Floats
from bandwise.data.rows import RowBatch, RowSource
from bandwise.data.statistics import compute_statistics
from bandwise.pilots.adaptive.screening import MIN_OUTLIER_SIZE, Standardizer, screen_bins
from bandwise.smoothers.univariate.binning import BinnedSample

# Outliers must be so far beyond the other residuals that a Pareto tail through those gives them
# this log probability. Its index is capped, since a light tail is no proof against a rare value.
MAX_OUTLIER_LOG_PROBABILITY, MAX_TAIL_INDEX = -6.0, 4.0
# n^exponent residuals are limited. For a skewed tail this keeps the error of its mean below the
# error of smoothing. A symmetric tail needs no mean, and is cut deeper.
SKEWED_TAIL_EXPONENT, SYMMETRIC_TAIL_EXPONENT = 0.5, 0.75
# Tails are skewed if the square of either statistic exceeds its multiple of log n, as in Schwarz's
# criterion: the cost of wrongly assuming symmetry is highest in a small sample.
SIGN_TEST_FACTOR, MEAN_TEST_FACTOR = 1.35, 0.6
MIN_THRESHOLD = 2.0  # In robust standard deviations
MIN_VARIANCE_RATIO = 1.1  # Tails are left alone unless limiting them gains this factor.


class Extremes(NamedTuple):
    """The rows with the largest standardised residuals, largest first."""

    residuals: Floats
    x: Floats
    y: Floats
    w: Floats
    inner_squares: float  # The weighted sum of squared standardised residuals of all other rows

    def truncate(self, count: int) -> Extremes:
        sizes, kept = np.abs(self.residuals), np.arange(len(self.y))
        if count < len(sizes):
            kept = np.argpartition(-sizes, count)[:count]
        kept = kept[np.argsort(-sizes[kept])]
        squares = self.w * sizes**2
        squares[kept] = 0
        inner_squares = self.inner_squares + float(squares.sum())
        residuals, x, y, w = (column[kept] for column in self[:4])
        return Extremes(residuals, x, y, w, inner_squares)

    def merge(self, other: Extremes, count: int) -> Extremes:
        residuals, x, y, w = map(np.append, self[:4], other[:4], strict=True)
        inner_squares = self.inner_squares + other.inner_squares
        return Extremes(residuals, x, y, w, inner_squares).truncate(count)


@dataclass(frozen=True)
class TransformedRows:
    """A row source with `transform` applied to each batch."""

    rows: RowSource
    transform: Callable[[RowBatch], RowBatch]

    def reduce[T](self, summarize: Callable[[RowBatch], T], merge: Callable[[T, T], T]) -> T:
        transform = self.transform  # The function goes to Dask's workers, without the rows.
        return self.rows.reduce(lambda batch: summarize(transform(batch)), merge)


@dataclass(frozen=True)
class Tails:
    """The largest residuals of a sample that has outliers or heavy tails."""

    sample: BinnedSample
    standardizer: Standardizer
    extremes: Extremes

    @classmethod
    def from_sample(cls, sample: BinnedSample, offset: Floats) -> Self | None:
        """Return None if the tails are light. `offset` is a known part of each point's mean."""
        standardizer, n = screen_bins(sample, offset), sample.statistics.n
        if standardizer is None:
            return None
        count = int(n**SYMMETRIC_TAIL_EXPONENT) + 1
        extremes = sample.rows.reduce(
            partial(_collect_extremes, standardizer, count), partial(Extremes.merge, count=count)
        )
        return cls(sample, standardizer, extremes)

    def remove_outliers(self) -> tuple[BinnedSample, Floats]:
        """Return the sample without its gross outliers, and their responses."""
        sizes = np.maximum(np.abs(self.extremes.residuals), 1)
        tail_size = int(self.sample.statistics.n**SKEWED_TAIL_EXPONENT)
        counts = np.arange(1, min(max(tail_size, 3), len(sizes) - 2) + 1)
        logs, ends = np.log(sizes), np.minimum(counts + tail_size, len(sizes) - 1)
        sums = np.cumsum(logs)
        # Hill's estimate of the reciprocal tail index, from the residuals that would remain
        hill = (sums[ends - 1] - sums[counts - 1]) / (ends - counts) - logs[ends]
        gaps = logs[counts - 1] - logs[counts]
        log_probabilities = -counts * gaps / np.maximum(hill, 1 / MAX_TAIL_INDEX)
        is_gross = (log_probabilities < MAX_OUTLIER_LOG_PROBABILITY) & (gaps > 1)
        # What recurs is a part of the distribution, so k outliers must be k times as large.
        is_gross &= sizes[counts - 1] > MIN_OUTLIER_SIZE * counts
        if is_gross.any():
            count = counts[is_gross][-1]
            threshold = np.sqrt(sizes[count - 1] * sizes[count])
            sample = self._build_transformed_sample(threshold, [np.nan, np.nan])
            # If all other responses are equal, these are rare events and the only signal.
            if sample.statistics.y_min < sample.statistics.y_max and len(sample.points.x) > 1:
                return sample, self.extremes.y[:count]
        return self.sample, np.empty(0)

    def limit_influence(self) -> tuple[BinnedSample, float, float]:
        """Clip symmetric tails, or replace each skewed tail by its mean, which keeps the mean of y.

        Returns the new sample, the factor by which the error variance fell, and the variance of
        the tails' means as a share of the new error variance.
        """
        residuals, _, _, w, inner_squares = self.extremes
        sizes, n = np.abs(residuals), self.sample.statistics.n
        tail_size, is_skewed = int(n**SKEWED_TAIL_EXPONENT), self._test_skewness()
        threshold = max(sizes[tail_size if is_skewed else -1] * (1 + 1e-9), MIN_THRESHOLD)
        limited, levels = residuals.copy(), [-threshold, threshold]
        for side, is_tail in enumerate((residuals < -threshold, residuals > threshold)):
            if is_skewed and is_tail.any():
                levels[side] = np.average(residuals[is_tail], weights=w[is_tail])
            limited[is_tail] = levels[side]
        before, after = (inner_squares + np.sum(w * r**2) for r in (residuals, limited))
        if not before > MIN_VARIANCE_RATIO * after:
            return self.sample, 1.0, 0.0
        mean_variance = np.sum((w * (residuals - limited)) ** 2) / n / after if is_skewed else 0
        sample = self._build_transformed_sample(threshold, levels)
        return sample, float(before / after), float(mean_variance)

    def _test_skewness(self) -> bool:
        residuals, x, _, w, _ = self.extremes
        n, smallest = self.sample.statistics.n, abs(residuals[-1])
        if smallest < MIN_THRESHOLD / 4:  # A point mass: the median says little of the mean.
            return True
        counts = np.geomspace(n**SKEWED_TAIL_EXPONENT, len(x), 3).astype(int)
        signs = max(_compute_sign_statistic(x[:count], residuals[:count]) for count in counts)
        excess = w * (residuals - smallest * np.sign(residuals))
        return bool(
            signs**2 > SIGN_TEST_FACTOR * np.log(n)
            or excess.sum() ** 2 > MEAN_TEST_FACTOR * np.log(n) * np.sum(excess**2)
        )

    def _build_transformed_sample(self, threshold: float, levels: list[float]) -> BinnedSample:
        transform = partial(_replace_tails, self.standardizer, threshold, levels)
        rows = self.sample.rows
        rows = transform(rows) if isinstance(rows, RowBatch) else TransformedRows(rows, transform)
        return BinnedSample.from_rows(rows, compute_statistics(rows), self.sample.period)


def _compute_sign_statistic(x: Floats, residuals: Floats) -> float:
    """Return Kuiper's statistic: the largest surplus of one sign in any interval of `x`."""
    totals = np.bincount(np.unique(x, return_inverse=True)[1], np.sign(residuals))
    return float(np.ptp(np.append(0, np.cumsum(totals))) / np.sqrt(len(x)))


def _collect_extremes(standardizer: Standardizer, count: int, batch: RowBatch) -> Extremes:
    x, y, w = batch.drop_unusable()
    centers, scales = standardizer.evaluate(x[:, 0])
    statistics = standardizer.statistics
    w = np.ones(len(y)) if w is None else w * (statistics.n / statistics.w_sum)
    return Extremes((y - centers) / scales, x[:, 0], y, w, 0.0).truncate(count)


def _replace_tails(
    standardizer: Standardizer, threshold: float, levels: list[float], batch: RowBatch
) -> RowBatch:
    """Set the standardised residuals beyond ±`threshold` to the lower or the upper of `levels`."""
    x, y, w = batch.drop_unusable()
    centers, scales = standardizer.evaluate(x[:, 0])
    residuals = (y - centers) / scales
    limited = centers + scales * np.where(residuals < 0, *levels)
    limited = np.clip(limited, standardizer.statistics.y_min, standardizer.statistics.y_max)
    return RowBatch(x, np.where(np.abs(residuals) > threshold, limited, y), w)
