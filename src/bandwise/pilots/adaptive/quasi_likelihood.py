"""Penalised quasi-likelihood: the trend and the seasonal patterns on the scale of a link."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from bandwise._utils.typing import Floats, Ints
from bandwise.data.aggregation import AggregatedSample
from bandwise.numerics.arrays import dot
from bandwise.numerics.bspline import BandedDesign, SplineBasis
from bandwise.pilots.adaptive.seasonality import Harmonics, SeasonalPattern
from bandwise.pilots.adaptive.trend import (
    Trend,
    WorkingProblem,
    build_step_columns,
    fit_adaptive_trend,
)
from bandwise.pilots.links import Link
from bandwise.pilots.spline.error_variance import fit_variance_curve

MAX_ITERATION_COUNT = 8
TOLERANCE = 0.1  # For the error of linearising the link, as a sum of squared standard errors
MIN_RELATIVE_DISPERSION = 0.01  # A region that happens to have no noise must not outweigh others.
# Responses that all lie on a bound say nothing of the dispersion, so there it has a higher floor.
MIN_RELATIVE_DISPERSION_AT_BOUND = 0.3
MIN_RESIDUAL_DF_SHARE = 0.2  # A fit that nearly interpolates leaves too little to scale up.


class Iterate(NamedTuple):
    """A fit, and the linearised problem that its trend solves."""

    problem: WorkingProblem
    trend: Trend
    screening_trend: Trend
    patterns: tuple[SeasonalPattern, ...]
    seasonal: Floats  # The patterns' sum at the points

    @property
    def predictor(self) -> Floats:
        return self.trend.fitted + self.seasonal

    @property
    def effective_df(self) -> float:
        return self.trend.effective_df + sum(pattern.parameter_count for pattern in self.patterns)


@dataclass(frozen=True)
class QuasiLikelihood:
    """The model Var(y | x) = dispersion(x) · slope of the link, in which any link is canonical."""

    points: AggregatedSample
    bin_starts: Ints
    basis: SplineBasis
    design: BandedDesign
    harmonics: list[Harmonics]
    # Per point:
    design_effects: Floats  # The variance inflation from dependence and duplicates
    kish_factors: Floats  # The number of observations that a unit of sampling weight is worth
    dispersion: Floats
    link: Link

    def estimate_dispersion(
        self, predictor: Floats, effective_df: float, has_mass_at_bound: bool = False
    ) -> Self:
        points, link = self.points, self.link
        if link.is_logit:
            # Σ w (y - lower)(upper - y) vanishes for a binary response, whose variance is known.
            total = (link.lower + link.upper) * points.wy.sum() - points.wyy.sum()
            if total < (link.lower * link.upper + 1e-9) * points.w.sum():
                return replace(self, dispersion=np.full(len(points.x), link.upper - link.lower))
        slope, shares = link.compute_slope(predictor), 1 / self.design_effects
        df_share = 1 - effective_df / dot(self.kish_factors * shares, points.w)
        squares = shares * points.sum_ww_squares(link.compute_mean(predictor))
        weights = max(df_share, MIN_RESIDUAL_DF_SHARE) * shares * points.ww * slope
        curve = fit_variance_curve(points.x, shares * points.counts, squares, weights, 1)
        dispersion = curve(points.x)
        if has_mass_at_bound:
            proximity = 1 - slope * (4 / (link.upper - link.lower) if link.is_logit else 1)
            floor = MIN_RELATIVE_DISPERSION_AT_BOUND * squares.sum() / weights.sum()
            dispersion = np.maximum(dispersion, floor * proximity)
        return replace(self, dispersion=dispersion)

    def maximize(self, predictor: Floats, seasonal: Floats, jumps: tuple[int, ...] = ()) -> Iterate:
        """Iterate reweighted least squares from `predictor`, of which `seasonal` is a part.

        `jumps` are the indices of the points at which steps start.
        """
        points, link = self.points, self.link
        floor = MIN_RELATIVE_DISPERSION * self.dispersion.mean() + 1e-12
        precision = self.kish_factors / self.design_effects / np.maximum(self.dispersion, floor)
        weights, weighted_y = precision * points.w, precision * points.wy
        if link.is_identity:
            return self._backfit_model(weights, weighted_y, predictor - seasonal, jumps)
        adjustment: Floats | float = 0.0
        for iteration in range(MAX_ITERATION_COUNT):
            mean, slope = link.compute_mean(predictor), link.compute_slope(predictor)
            working = weighted_y + weights * (slope * (predictor + adjustment) - mean)
            iterate = self._backfit_model(weights * slope, working, predictor - seasonal, jumps)
            step, seasonal = iterate.predictor - predictor, iterate.seasonal
            linearized = mean + slope * step
            error = link.compute_mean(iterate.predictor) - linearized
            if iteration and dot(weights / slope, error**2) < TOLERANCE:
                break
            # Newton's step overshoots away from a bound, and a step in the mean toward one.
            mean_step = link.compute_predictor(linearized) - predictor
            is_inside = (link.lower < linearized) & (linearized < link.upper)
            is_shorter = is_inside & (np.abs(mean_step) < np.abs(step))
            predictor = predictor + np.where(is_shorter, mean_step, step)
            adjustment = self._compute_firth_adjustment(iterate.trend, predictor)
        return iterate

    def _backfit_model(
        self, weights: Floats, weighted_y: Floats, trend: Floats, jumps: tuple[int, ...]
    ) -> Iterate:
        """Backfit once: each pattern about the previous `trend`, and then a new trend."""
        x = self.points.x
        problem = WorkingProblem(x, self.basis, self.design, weights, weighted_y, self.bin_starts)
        patterns, seasonal = [], np.zeros(len(x))
        for harmonics in self.harmonics:
            residuals = weighted_y - weights * (trend + seasonal)
            patterns.append(harmonics.fit_pattern(x, weights, residuals))
            seasonal += patterns[-1].evaluate(x)
        problem = problem.subtract(seasonal) if patterns else problem
        trends = fit_adaptive_trend(problem, jumps)
        return Iterate(problem, *trends, tuple(patterns), seasonal)

    def _compute_firth_adjustment(self, trend: Trend, predictor: Floats) -> Floats:
        """Return the shift of the working response that keeps the predictor finite on a bound."""
        variance = self.design.compute_quadratic(trend.covariance)
        if trend.has_steps:
            columns = build_step_columns(trend.steps.indices, len(predictor))
            variance += trend.steps.compute_variance(self.design, columns)
        limit = 1 if self.link.is_logit else self.link.scale
        return np.clip(variance / 2 * compute_link_ratios(self.link, predictor)[0], -limit, limit)


def compute_link_ratios(link: Link, predictor: Floats) -> tuple[Floats, Floats]:
    """Return the second and third derivatives of the mean in the predictor, over the first."""
    if link.is_logit:
        share = (link.compute_mean(predictor) - link.lower) / (link.upper - link.lower)
        return 1 - 2 * share, 1 - 6 * share * (1 - share)
    slope, rate = link.compute_slope(predictor), (1 if link.lower > -np.inf else -1) / link.scale
    return rate * (1 - slope), rate**2 * (1 - slope) * (1 - 2 * slope)
