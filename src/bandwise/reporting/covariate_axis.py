"""The x axis of a panel: its range, its grid, its histogram bins, and which levels it shows."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bandwise._utils.typing import Floats
from bandwise.data.covariate import Covariate
from bandwise.estimators.model import Sample
from bandwise.numerics.arrays import wrap_periodic
from bandwise.numerics.sampling import sample_indices
from bandwise.reporting.plots.ticks import format_tick

MIN_BINS, MAX_BINS = 12, 48  # Between these, a histogram of n rows has 2 √n bins,
MIN_LATTICE_BINS, MAX_LATTICE_STEPS = 24, 480  # but one of few distinct values follows those.
BULK_QUANTILES = [0.02, 0.98]
MAX_HISTOGRAM_POINTS = 100_000  # Enough for the histograms and medians to look exact
MAX_DISCRETE_VALUES = 4  # A line through so few values would suggest rows between them.


class AxisLimits(NamedTuple):
    grid_points: int
    outlier_distance: float  # From the bulk of x, in widths of that bulk
    level_count: int


# A point of a partial dependence costs a pass over the population, and its tails are the least
# certain part. A level's label needs a line of text, of which a narrow panel has room for few.
UNIVARIATE_LIMITS = AxisLimits(grid_points=250, outlier_distance=0.5, level_count=36)
SINGLE_PANEL_LIMITS = AxisLimits(grid_points=30, outlier_distance=0.1, level_count=36)
SEVERAL_PANEL_LIMITS = AxisLimits(grid_points=20, outlier_distance=0.1, level_count=14)


class CovariateAxis(NamedTuple):
    covariate: Covariate  # As drawn: if it is categorical, it has only the levels that are shown.
    values: Floats  # Encoded, where the curves are evaluated
    edges: Floats  # Of the histograms
    step: float  # The spacing of the rows' values if they have few, such as years; else 0
    note: str  # What is left out

    @property
    def grid(self) -> Floats:
        return self.to_positions(self.values)

    def to_positions(self, x: Floats) -> Floats:
        """Convert encoded values to positions. A level that is not shown lies left of the axis."""
        if self.covariate.is_continuous:
            return x
        indices = np.searchsorted(self.values, x).clip(max=len(self.values) - 1)
        return np.where(self.values[indices] == x, indices, -1.0)


class AxisBuilder:
    """The axes that `samples` share in a figure of `panel_count` panels. The source comes first."""

    def __init__(
        self, covariates: Sequence[Covariate], samples: Sequence[Sample], panel_count: int
    ) -> None:
        self.covariates, self.is_multivariate = covariates, len(covariates) > 1
        limits = SINGLE_PANEL_LIMITS if panel_count == 1 else SEVERAL_PANEL_LIMITS
        self.limits = limits if self.is_multivariate else UNIVARIATE_LIMITS
        self.row_count = min(sample.statistics.n for sample in samples)
        points = [sample.points for sample in samples]
        self.origins = points[0].x.min(axis=0)
        self.points = [p.take(sample_indices(len(p.x), MAX_HISTOGRAM_POINTS)) for p in points]
        self.w = [np.maximum(p.w, 0) / np.maximum(p.w, 0).sum() for p in self.points]

    def build_axis(self, j: int) -> CovariateAxis:
        covariate, w = self.covariates[j], np.concatenate(self.w)
        x = self.wrap_values(j, np.concatenate([points.x[:, j] for points in self.points]))
        if not covariate.is_continuous:
            return _build_category_axis(covariate, x, w, self.limits)
        axis = _build_continuous_axis(covariate, x, w, self.row_count, self.limits)
        if not self.is_multivariate:
            return axis
        distinct = np.unique(x[(axis.values[0] <= x) & (x <= axis.values[-1])])
        if len(distinct) <= MAX_DISCRETE_VALUES:
            return _build_value_axis(covariate, distinct)
        # Nearly every panel has outliers, which the figure's caption counts.
        return axis._replace(values=min(axis.values, distinct, key=len), note="")

    def wrap_values(self, j: int, x: Floats) -> Floats:
        """Move the values of a periodic covariate into the period that its axis shows."""
        return wrap_periodic(x, self.origins[j], self.covariates[j].period)

    def compute_histograms(self, j: int, axis: CovariateAxis) -> list[Floats]:
        """The fractions of each sample's weight between the edges of `axis`."""
        columns = (axis.to_positions(self.wrap_values(j, points.x[:, j])) for points in self.points)
        return [
            np.histogram(x, axis.edges, weights=w)[0] for x, w in zip(columns, self.w, strict=True)
        ]

    def compute_quantiles(self, j: int, probabilities: list[float]) -> Floats:
        """Those of the last sample."""
        x = self.wrap_values(j, self.points[-1].x[:, j])
        return _compute_quantiles(x, self.w[-1], probabilities)

    def compute_typical_value(self, j: int) -> float:
        """The last sample's median, or its mode among the source's levels."""
        if self.covariates[j].is_continuous:
            return float(self.compute_quantiles(j, [0.5])[0])
        return float(_sum_levels(self.covariates[j], self.points[-1].x[:, j], self.w[-1]).argmax())


def _sum_levels(covariate: Covariate, x: Floats, w: Floats) -> Floats:
    return np.bincount(x[x >= 0].astype(int), w[x >= 0], len(covariate.levels))


def _build_category_axis(
    covariate: Covariate, x: Floats, w: Floats, limits: AxisLimits
) -> CovariateAxis:
    """Of too many levels, show the most frequent, or evenly spaced ones if they are ordered."""
    total, limit = len(covariate.levels), limits.level_count
    codes, note = np.arange(total, dtype=float), ""
    if total > limit and covariate.kind == "ordered":
        codes, note = np.linspace(0, total - 1, limit).round(), f"{limit} of {total:,} levels"
    elif total > limit:
        ranking = np.argsort(-_sum_levels(covariate, x, w), kind="stable")
        codes = np.sort(ranking[:limit]).astype(float)
        note = f"{limit} most frequent of {total:,}"
    levels = tuple(covariate.levels[int(code)] for code in codes)
    return _build_discrete_axis(replace(covariate, levels=levels), codes, note)


def _build_continuous_axis(
    covariate: Covariate, x: Floats, w: Floats, row_count: int, limits: AxisLimits
) -> CovariateAxis:
    low, high = _compute_quantiles(x, w, BULK_QUANTILES)
    margin = limits.outlier_distance * (high - low) or np.inf
    values = np.unique(x[(x >= low - margin) & (x <= high + margin)])
    note = "far outliers not shown" if values[0] > x.min() or values[-1] < x.max() else ""
    if len(values) == 1:
        values = values + max(1, 1e-6 * abs(values[0])) * np.array([-1, 1])
    # Even steps, and further points where the rows are dense.
    quantiles = values[np.linspace(0, len(values) - 1, limits.grid_points // 2).astype(int)]
    grid = np.union1d(np.linspace(values[0], values[-1], limits.grid_points), quantiles)
    edges, step = _build_edges(values, int(np.clip(2 * row_count**0.5, MIN_BINS, MAX_BINS)))
    return CovariateAxis(covariate, grid, edges, step, note)


def _build_value_axis(covariate: Covariate, values: Floats) -> CovariateAxis:
    """Draw a numeric covariate of few values as a category."""
    levels = tuple(format_tick(covariate, value) for value in values)
    return _build_discrete_axis(Covariate(covariate.name, "ordered", levels), values, "")


def _compute_quantiles(x: Floats, w: Floats, probabilities: list[float]) -> Floats:
    return np.quantile(x, probabilities, weights=w, method="inverted_cdf")


def _build_discrete_axis(covariate: Covariate, values: Floats, note: str) -> CovariateAxis:
    return CovariateAxis(covariate, values, np.arange(-0.5, len(values)), 1.0, note)


def _build_edges(values: Floats, bin_count: int) -> tuple[Floats, float]:
    """Equal bins, and the step of the lattice if there is one. Each bin holds as many steps."""
    span, step = values[-1] - values[0], np.diff(values).min()
    if span > MAX_LATTICE_STEPS * step:
        return np.linspace(values[0], values[-1], bin_count + 1), 0.0
    step_count = round(span / step) + 1
    per_bin = math.ceil(step_count / max(bin_count, MIN_LATTICE_BINS))
    edges = values[0] + step * (per_bin * np.arange(math.ceil(step_count / per_bin) + 1) - 0.5)
    return edges, float(step)
