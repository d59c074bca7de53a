"""Screen a binned sample for extreme residuals, against a running median and a local scale."""

from dataclasses import dataclass

import numpy as np

from bandwise._utils.typing import Floats, Mask
from bandwise.data.statistics import SampleStatistics
from bandwise.numerics.arrays import wrap_periodic
from bandwise.numerics.piecewise import PiecewiseCubic
from bandwise.smoothers.univariate.binning import BinnedSample

MIN_ROW_COUNT = 10
SCALE_BLOCK_ROWS, SCALE_BLOCK_BINS = 41, 7  # A local scale is a median over at least so many.
MIN_RELATIVE_SCALE = 0.3  # Of the overall scale, for regions where most responses are equal
MAX_RELATIVE_SPACING = 3.0  # Of x. Where it is sparser than its block, the scale grows with it.
# Tails are heavy if the part of the squared residuals beyond so many robust standard deviations is
# this share of their sum. For normal errors it is under 1%.
TAIL_THRESHOLD, MIN_TAIL_SHARE = 3.0, 0.25
MIN_OUTLIER_SIZE = 10.0  # In robust standard deviations
MIN_OUTLIER_SHARE = 1e-3  # Of the sum of squares. A smaller outlier is not worth a pass over rows.


@dataclass(frozen=True)
class Standardizer:
    """A resistant center and scale of the response along x, in the response's own units."""

    centers: PiecewiseCubic
    scales: PiecewiseCubic
    statistics: SampleStatistics
    period: float | None

    def evaluate(self, x: Floats) -> tuple[Floats, Floats]:
        x = wrap_periodic(x, self.statistics.x_min, self.period)
        return self.centers.evaluate(x), self.scales.evaluate(x)


def screen_bins(sample: BinnedSample, offset: Floats) -> Standardizer | None:
    """Return a standardizer if the bins' sums of squares show that some residuals are extreme.

    `offset` is a known part of the mean at each of the sample's points.
    """
    points, statistics, starts = sample.points, sample.statistics, sample.find_bin_starts()
    if statistics.n < MIN_ROW_COUNT or len(starts) < 3:
        return None
    x = points.x
    sums = [points.counts, points.w, points.wy - points.w * offset, points.sum_squares(offset)]
    if len(starts) < len(x):
        sums = [np.add.reduceat(column, starts) for column in sums]
        sizes = np.diff(starts, append=len(x))
        x = x[starts] + (x[starts + sizes - 1] - x[starts]) / 2
        offset = np.add.reduceat(offset, starts) / sizes
    counts, means = np.rint(sums[0]), sums[2] / sums[1]
    within = np.maximum(sums[3] / sums[1] - means**2, 0)
    has_spread = (counts > 1) & (within > 1e-12 * means**2)

    medians = _compute_running_medians(means)
    # A bin whose own rows agree needs no correction from its neighbours.
    margins = np.where(has_spread & (counts > 2), TAIL_THRESHOLD * np.sqrt(within / counts), np.inf)
    centers = np.minimum(np.maximum(medians, means - margins), means + margins)
    scales = _estimate_scales(x, counts, means, within, has_spread)

    squares = counts * (within + (means - centers) ** 2) / scales**2
    excess = np.maximum(squares - (np.sqrt(counts) + TAIL_THRESHOLD - 1) ** 2, 0)
    has_outlier = excess.max() > max(MIN_OUTLIER_SIZE**2, MIN_OUTLIER_SHARE * statistics.n)
    if not has_outlier and excess.sum() <= MIN_TAIL_SHARE * squares.sum():
        return None
    y_offset, y_scale = statistics.y_offset, statistics.y_scale
    center_curve = PiecewiseCubic.from_values(x, y_offset + y_scale * (centers + offset))
    scale_curve = PiecewiseCubic.from_values(x, y_scale * scales)
    return Standardizer(center_curve, scale_curve, statistics, sample.period)


def _compute_running_medians(values: Floats) -> Floats:
    """Return the median of each value and its four neighbours, by a sorting network."""
    a, b, c, d = _get_neighbors(values)
    low = np.maximum(np.minimum(a, b), np.minimum(c, d))
    high = np.minimum(np.maximum(a, b), np.maximum(c, d))
    return np.minimum(np.maximum(values, np.minimum(low, high)), np.maximum(low, high))


def _estimate_scales(
    x: Floats, counts: Floats, means: Floats, within: Floats, has_spread: Mask
) -> Floats:
    """Return a robust error sd per bin, from variances `within` bins or steps between them."""
    a, b, c, d = _get_neighbors(means)
    df = np.where(has_spread, counts - 1, 1)
    variances = np.where(has_spread, within * counts / df, (means - b) ** 2 / 2)
    block_size = max(int(SCALE_BLOCK_ROWS / counts.mean()), SCALE_BLOCK_BINS)
    median_root = 1 - 2 / (9 * df)  # Wilson and Hilferty's cube root of the median of χ² / df
    local = _compute_block_medians(variances / (median_root * median_root**2), block_size)
    kept_count = max(len(x) - int(np.sqrt(len(x))) - 1, 1)
    overall = np.partition(variances, kept_count - 1)[:kept_count].mean()
    # On a steep peak, or where x is sparse, the function itself differs between neighbours.
    flanks = np.where(has_spread, 0, np.minimum(np.abs(a - b), np.abs(c - d)) ** 2)
    local = np.maximum(np.maximum(local, flanks), MIN_RELATIVE_SCALE**2 * overall + 1e-18)
    left, _, _, right = _get_neighbors(x)
    widths = np.maximum(np.abs(right - x), np.abs(x - left))
    sparsity = widths / (MAX_RELATIVE_SPACING * _compute_block_medians(widths, block_size))
    return np.sqrt(local) * np.maximum(sparsity, 1)


def _get_neighbors(values: Floats) -> tuple[Floats, Floats, Floats, Floats]:
    """Return the values at offsets -2, -1, 1 and 2, reflected at the ends."""
    padded = np.concatenate([values[2:0:-1], values, values[-2:-4:-1]])
    return padded[:-4], padded[1:-3], padded[3:-1], padded[4:]


def _compute_block_medians(values: Floats, block_size: int) -> Floats:
    """Return the medians of half-overlapping blocks, interpolated to every index."""
    block_size = min(block_size, len(values))
    last = len(values) - block_size
    starts = np.append(np.arange(0, last, block_size // 2), last)
    middle = (block_size - 1) // 2
    medians = np.partition(values[starts[:, None] + np.arange(block_size)], middle)[:, middle]
    return np.interp(np.arange(len(values)), starts + middle, medians)
