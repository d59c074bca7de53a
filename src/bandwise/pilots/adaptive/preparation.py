"""Separate seasonal patterns, outliers and heavy tails, each of which could pass for another."""

import operator
from functools import partial
from typing import NamedTuple

import numpy as np

from bandwise._utils.typing import Floats
from bandwise.data.rows import RowBatch
from bandwise.data.statistics import SampleStatistics
from bandwise.pilots.adaptive.seasonality import MAX_GRID_SIZE, Harmonics, find_harmonics
from bandwise.pilots.adaptive.tails import Tails
from bandwise.smoothers.univariate.bin_moments import X_MAX, X_MIN
from bandwise.smoothers.univariate.binning import BinnedSample

MAX_OUTLIER_ROUNDS = 3  # A huge outlier hides smaller ones in its rounding error.
MIN_BIN_KISH_SIZE = 8.0  # Four nodes misrepresent a bin with fewer effective rows.
MIN_LATTICE_SHARE = 0.5  # Of the gaps between bins that must be equal for x to be a lattice


class PreparedSample(NamedTuple):
    sample: BinnedSample
    harmonics: list[Harmonics]
    seasonal: Floats  # A first estimate of the patterns' sum at the sample's points
    outliers: Floats  # The responses that were removed, most extreme first
    tail_variance_ratio: float  # The error variance before the tails were limited, over that after
    tail_mean_variance: float  # The variance of the tails' means, over the error variance


def prepare_sample(sample: BinnedSample, origin: float, is_bounded: bool) -> PreparedSample:
    """Patterns take x less `origin`. A response that `is_bounded` on both sides has no tails."""
    outliers, variance_ratio, mean_variance = np.empty(0), 1.0, 0.0
    sample, harmonics, seasonal = _find_patterns(sample, origin)
    for _ in range(0 if is_bounded else MAX_OUTLIER_ROUNDS + 1):
        tails = Tails.from_sample(sample, seasonal)
        if tails is None:
            break
        cleaned, removed = tails.remove_outliers()
        if not len(removed):
            cleaned, variance_ratio, mean_variance = tails.limit_influence()
        if cleaned is not sample:
            sample, harmonics, seasonal = _find_patterns(cleaned, origin)
        if not len(removed):
            break
        outliers = np.append(outliers, removed)
    return PreparedSample(sample, harmonics, seasonal, outliers, variance_ratio, mean_variance)


def _find_patterns(
    sample: BinnedSample, origin: float
) -> tuple[BinnedSample, list[Harmonics], Floats]:
    sample = _expand_dominated_bins(sample)
    if sample.period is not None:
        return sample, [], np.zeros(len(sample.points.x))
    sample = _resolve_lattice(sample)
    points, resolution = sample.points, np.median(sample.widths) if len(sample.widths) else 0
    return sample, *find_harmonics(points.x - origin, points.w, points.wy, float(resolution))


def _expand_dominated_bins(sample: BinnedSample) -> BinnedSample:
    """Replace by its rows each bin in which a few sampling weights dominate."""
    if not len(sample.widths) or not sample.statistics.is_weighted:
        return sample
    points, starts = sample.points, sample.find_bin_starts()
    w, ww = np.add.reduceat(points.w, starts), np.add.reduceat(points.ww, starts)
    x = points.x[starts[w * w < MIN_BIN_KISH_SIZE * ww]]
    return sample.refine_bins(np.where(sample.find_overlapping(x, x), 0, np.inf))


def _resolve_lattice(sample: BinnedSample) -> BinnedSample:
    """Split the bins of a regular series into its time steps, if a pattern is hidden in them."""
    gaps, statistics = sample.table[1:, X_MIN] - sample.table[:-1, X_MAX], sample.statistics
    if not len(gaps):
        return sample
    spacing, span = float(np.median(gaps)), statistics.x_max - statistics.x_min
    is_lattice = np.mean(np.abs(gaps - spacing) < 1e-3 * spacing) > MIN_LATTICE_SHARE
    if not is_lattice or span >= MAX_GRID_SIZE * spacing:
        return sample
    w, wy = sample.rows.reduce(partial(_sum_on_lattice, statistics, spacing), operator.add)
    steps = np.flatnonzero(w)
    harmonics, _ = find_harmonics(steps.astype(float), w[steps], wy[steps])
    return sample.refine_bins(spacing / 2) if harmonics else sample


def _sum_on_lattice(statistics: SampleStatistics, spacing: float, batch: RowBatch) -> Floats:
    x, y, w = statistics.standardize(batch.drop_unusable())
    size = int((statistics.x_max - statistics.x_min) / spacing) + 2
    steps = np.rint((x[:, 0] - statistics.x_min) / spacing).astype(np.int64)
    sums = [np.bincount(steps, column, size) for column in (w, y if w is None else w * y)]
    return np.array(sums, float)
