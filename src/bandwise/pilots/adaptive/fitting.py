"""Fit the trend, its jumps and the seasonal patterns to a prepared sample."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bandwise._utils.typing import Floats, Ints, Mask
from bandwise.data.aggregation import AggregatedSample
from bandwise.numerics.bspline import SplineBasis
from bandwise.pilots.adaptive.average import TrendAverage
from bandwise.pilots.adaptive.jumps import assess_jumps, find_jumps
from bandwise.pilots.adaptive.preparation import PreparedSample
from bandwise.pilots.adaptive.quasi_likelihood import Iterate, QuasiLikelihood
from bandwise.pilots.links import Link
from bandwise.pilots.spline.pilot import ErrorAnalysis, analyze_errors, extend_periodically

# Knots outside the data, in ranges of the data, which let the processes extrapolate as curves.
OUTER_KNOT_OFFSETS = np.array([0.03, 0.07, 0.12, 0.18, 0.25])
MAX_KNOT_GAP = 0.5  # With a wider gap the range is no guide, and those knots would be singular.
# Kish's factor is local, as sampling weights may depend on x: over this share of the rows on each
# side, and at least so many.
KISH_WINDOW_SHARE, MIN_KISH_WINDOW_ROWS = 0.01, 25
REFINEMENT_RADIUS = 6  # Points on each side of a candidate jump whose bins are replaced by rows
MAX_JUMP_ROUNDS = 3  # Each jump that is found lowers the error variance, which may reveal another.
MAX_ACTIVE_LINK_SLOPE = 0.95  # A softplus whose slope is above this everywhere needs no refit.


class AdaptiveFit(NamedTuple):
    errors: ErrorAnalysis
    model: QuasiLikelihood
    iterate: Iterate
    average: TrendAverage


def fit_adaptive_model(
    prepared: PreparedSample, origin: float, lower: float, upper: float
) -> AdaptiveFit:
    """Fit standardised y at x less `origin`. `lower` and `upper` are in the response's own units.

    Jumps are judged on the scale of y: on a link's scale the information vanishes near a bound.
    """
    sample = prepared.sample
    errors, model, iterate, candidates = _fit_first_pass(prepared, origin)
    if candidates and len(sample.widths):
        x, offsets = model.points.x + origin, np.array([[-REFINEMENT_RADIUS], [REFINEMENT_RADIUS]])
        is_near = sample.find_overlapping(*x.take(offsets + candidates, mode="clip"))
        if is_near.any():
            prepared = _replace_bins_by_rows(prepared, is_near, iterate, origin)
            errors, model, iterate, _ = _fit_first_pass(prepared, origin)
    if iterate.trend.has_steps or iterate.patterns:
        model, iterate = _find_further_jumps(model, iterate)
    jumps = assess_jumps(iterate.problem, iterate.trend)

    statistics = sample.statistics
    low, high = ((bound - statistics.y_offset) / statistics.y_scale for bound in (lower, upper))
    error_sd = float(np.sqrt(model.dispersion.mean()))
    model = replace(model, link=Link.from_bounds(low, high, y_mean=0.0, error_sd=error_sd))
    if not model.link.is_identity:
        has_mass_at_bound = statistics.y_min <= lower or statistics.y_max >= upper
        margin = error_sd * np.sqrt(iterate.effective_df / statistics.n) / 2
        model, iterate = _refit_with_link(model, iterate, margin, has_mass_at_bound)
    average = TrendAverage.from_trend(iterate.problem, iterate.trend, jumps)
    return AdaptiveFit(errors, model, iterate, average)


def _fit_first_pass(
    prepared: PreparedSample, origin: float
) -> tuple[ErrorAnalysis, QuasiLikelihood, Iterate, list[int]]:
    sample, seasonal = prepared.sample, prepared.seasonal
    bin_starts = sample.find_bin_starts()
    points = _cancel_negative_weights(sample.points, bin_starts)
    points = points._replace(x=points.x - origin)
    adjusted = _subtract_offset(points, seasonal) if prepared.harmonics else points
    errors = analyze_errors(adjusted, bin_starts, sample.period)
    knots, design_effects = errors.knots, errors.design_effects
    if sample.period is not None:
        points, index, bin_starts = extend_periodically(points, bin_starts, sample.period)
        seasonal, design_effects = seasonal[index], design_effects[index]
    elif np.diff(knots).max() < MAX_KNOT_GAP * (span := knots[-1] - knots[0]):
        offsets = OUTER_KNOT_OFFSETS * span
        knots = np.concatenate([knots[0] - offsets[::-1], knots, knots[-1] + offsets])
    basis, kish_factors = SplineBasis(knots), np.ones(len(points.x))
    if sample.statistics.is_weighted:
        kish_factors = _compute_kish_factors(points, bin_starts, design_effects)
    model = QuasiLikelihood(
        points,
        bin_starts,
        basis,
        basis.build_design(points.x),
        prepared.harmonics,
        design_effects,
        kish_factors,
        errors.error_variance(points.x),
        Link(),
    )
    smooth = model.maximize(errors.fitted + seasonal, seasonal)
    iterate, candidates = _add_jumps(smooth)
    if iterate.trend.has_steps:  # Confirm them with the error variance of the fit without them.
        model = model.estimate_dispersion(smooth.predictor, smooth.effective_df)
        iterate, _ = _add_jumps(model.maximize(smooth.predictor, smooth.seasonal))
    return errors, model, iterate, candidates


def _replace_bins_by_rows(
    prepared: PreparedSample, is_replaced: Mask, iterate: Iterate, origin: float
) -> PreparedSample:
    sample = prepared.sample.refine_bins(np.where(is_replaced, 0, np.inf))
    x = sample.points.x - origin
    seasonal = sum((pattern.evaluate(x) for pattern in iterate.patterns), np.zeros(len(x)))
    return prepared._replace(sample=sample, seasonal=seasonal)


def _find_further_jumps(
    model: QuasiLikelihood, iterate: Iterate
) -> tuple[QuasiLikelihood, Iterate]:
    """Estimate the error variance about the latest fit and search again, until nothing is found."""
    for _ in range(MAX_JUMP_ROUNDS):
        indices = iterate.trend.steps.indices
        model = model.estimate_dispersion(iterate.predictor, iterate.effective_df)
        iterate, _ = _add_jumps(model.maximize(iterate.predictor, iterate.seasonal, indices))
        if iterate.trend.steps.indices == indices:
            break
    return model, iterate


def _add_jumps(iterate: Iterate) -> tuple[Iterate, list[int]]:
    trend, candidates = find_jumps(iterate.problem, iterate.trend, iterate.screening_trend)
    return iterate._replace(trend=trend), candidates


def _refit_with_link(
    model: QuasiLikelihood, iterate: Iterate, margin: float, has_mass_at_bound: bool
) -> tuple[QuasiLikelihood, Iterate]:
    """Start from a fit on the scale of y, moved `margin` inside the bounds."""
    link = model.link
    margin = min(margin, (link.upper - link.lower) / 4)
    predictor, trend = (
        link.compute_predictor(np.clip(mean, link.lower + margin, link.upper - margin))
        for mean in (iterate.predictor, iterate.trend.fitted)
    )
    if not link.is_logit and link.compute_slope(predictor).min() > MAX_ACTIVE_LINK_SLOPE:
        return model, iterate
    model = model.estimate_dispersion(predictor, iterate.effective_df, has_mass_at_bound)
    return model, model.maximize(predictor, predictor - trend, iterate.trend.steps.indices)


def _cancel_negative_weights(points: AggregatedSample, bin_starts: Ints) -> AggregatedSample:
    """Add a share of its bin's sums to each negative node, to keep normal equations definite."""
    negative = np.flatnonzero(points.w < 0)
    if not len(negative):
        return points
    sums, bins = np.array(points[1:]), np.searchsorted(bin_starts, negative, "right") - 1
    totals = np.add.reduceat(sums, bin_starts, axis=1)[:, bins]
    sums[:, negative] -= totals * (points.w[negative] / totals[1])
    return AggregatedSample(points.x, *sums)


def _subtract_offset(points: AggregatedSample, offset: Floats) -> AggregatedSample:
    return points._replace(
        wy=points.wy - points.w * offset,
        wyy=points.sum_squares(offset),
        wwy=points.wwy - points.ww * offset,
        wwyy=points.sum_ww_squares(offset),
    )


def _compute_kish_factors(
    points: AggregatedSample, bin_starts: Ints, design_effects: Floats
) -> Floats:
    """Return Σw / Σw² in a moving window of bins."""
    share = max(KISH_WINDOW_SHARE, MIN_KISH_WINDOW_ROWS / points.counts.sum())
    radius = min(int(len(bin_starts) * share + 0.5), len(bin_starts))
    w, ww = (
        np.convolve(np.add.reduceat(column / design_effects, bin_starts), np.ones(2 * radius + 1))
        for column in (points.w, points.ww)
    )
    factors = (w / np.maximum(ww, 1e-300))[radius : radius + len(bin_starts)]
    return factors.repeat(np.diff(bin_starts, append=len(points.x)))
