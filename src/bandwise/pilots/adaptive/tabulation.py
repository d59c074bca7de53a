"""Tabulate a model average, bounded wherever the data do not determine it."""

from typing import NamedTuple

import numpy as np

from bandwise._utils.typing import Floats
from bandwise.numerics.arrays import wrap_periodic
from bandwise.numerics.piecewise import PiecewiseCubic
from bandwise.pilots.adaptive.average import TrendAverage
from bandwise.pilots.spline.pilot import OVERLAP
from bandwise.smoothers.normal_equations import MAX_VARIANCE_FACTOR
from bandwise.smoothers.univariate.smoother import SUPPORT_MARGIN

# The function is undetermined where its variance exceeds both MAX_VARIANCE_FACTOR observations', as
# for a kernel fit, and this share of the fitted values' variance,
MAX_VARIANCE_SHARE = 0.05
MAX_EXCURSION = 2.0  # or where it is so many ranges of the fitted values from their midpoint.
NEGLIGIBLE_VARIANCE = 1e-10  # Of standardised y. A constant y makes both variance limits about 0.
# Breakpoints per interval between knots, or between the possible locations of a jump. The standard
# error is linear between them.
KNOT_SUBDIVISIONS, JUMP_SUBDIVISIONS = 3, 8
# Outside the data and in its widest gaps, breakpoints lie at distances that grow by this factor.
DISTANCE_RATIO, MAX_DISTANCE_COUNT = 1.4, 200
MIN_GAP_WIDTH, MAX_GAP_COUNT = 8.0, 32  # The width is in median intervals between knots.
MAX_DISTANCE = 1000.0  # In ranges of the data; further out the standard error is constant.


class TrendTables(NamedTuple):
    mean: PiecewiseCubic
    standard_error: PiecewiseCubic
    cumulative_df: PiecewiseCubic
    support_edges: Floats  # The alternating starts and ends of the intervals where x is supported


def tabulate_average(
    average: TrendAverage,
    row_variance: Floats,
    common_variance: float,
    start: float,
    period: float | None,
) -> TrendTables:
    """Tabulate `average`, over one `period` from `start` if it has one.

    An undetermined function is bridged by a line in a gap, and is constant outside the data.
    `row_variance` is one observation's variance at each point, and `common_variance` times it is an
    error that all points share.
    """
    problem, spline = average.problem, average.trends[0]
    x = _build_breakpoints(average, start, period)
    if period is None:
        mean, variance, curvature = average.evaluate(x)
    else:  # The sample is continued at both ends. Fading one into the other closes the circle.
        copies = x + period * np.array([[-1], [0], [1]])
        shares = np.clip(0.5 + (0.5 - np.abs((copies - start) / period - 0.5)) / OVERLAP, 0, 1)
        columns = average.evaluate(copies.ravel()).reshape(3, 3, -1)
        mean, variance, curvature = (shares * columns).sum(axis=1)

    row_variance = np.interp(x, problem.x, row_variance)
    low, high = spline.fitted.min(), spline.fitted.max()
    limit = np.maximum(MAX_VARIANCE_FACTOR * row_variance, MAX_VARIANCE_SHARE * spline.fitted.var())
    is_determined = variance <= np.maximum(limit, NEGLIGIBLE_VARIANCE)
    is_determined &= np.abs(mean - (low + high) / 2) <= MAX_EXCURSION * (high - low)
    is_determined |= problem.x.take(np.searchsorted(problem.x, x), mode="clip") == x
    is_determined[variance.argmin()] = True
    bridged = np.interp(x, x[is_determined], mean[is_determined], period=period)
    variance += (bridged - mean) ** 2 + common_variance * row_variance

    knots = problem.basis.knots
    is_curved = is_determined & (x >= knots[0]) & (x <= knots[-1])
    curvatures = np.array([curvature[:-1], curvature[1:]]) * (is_curved[:-1] & is_curved[1:])
    curvatures *= ((x[-1] - x[0]) / problem.basis.span) ** 2
    leverages = problem.weights * problem.design.compute_quadratic(spline.covariance)
    is_edge = np.diff(is_determined, prepend=False, append=False)
    edges = np.concatenate([[-np.inf], x[:-1] + np.diff(x) / 2, [np.inf]])[is_edge]
    if period is None:
        margin = SUPPORT_MARGIN * (problem.x[-1] - problem.x[0])
        edges = np.clip(edges, problem.x[0] - margin, problem.x[-1] + margin)
    return TrendTables(
        PiecewiseCubic.from_values(x, bridged, curvatures),
        PiecewiseCubic.from_values(x, np.sqrt(variance)),
        PiecewiseCubic.from_values(x, np.interp(x, problem.x, np.cumsum(leverages))),
        edges,
    )


def _build_breakpoints(average: TrendAverage, start: float, period: float | None) -> Floats:
    data, knots = average.problem.x, average.problem.basis.breakpoints
    parts = [_split_intervals(knots, KNOT_SUBDIVISIONS)]
    parts += [_split_intervals(x, JUMP_SUBDIVISIONS) for x, _ in average.location_cdfs]
    spacing = np.sort(np.diff(knots))[len(knots) // 2 - 1]
    log_range = np.log(2 * MAX_DISTANCE * ((data[-1] - data[0]) / spacing))
    count = min(int(log_range / np.log(DISTANCE_RATIO)), MAX_DISTANCE_COUNT)
    distances = spacing / 2 * np.exp(np.arange(count + 1) * (log_range / count))
    if period is None:
        parts += [data[0] - distances, data[-1] + distances]
    gaps = np.diff(data)
    wide = np.flatnonzero(gaps > MIN_GAP_WIDTH * spacing)
    for index in wide[np.argsort(-gaps[wide])[:MAX_GAP_COUNT]]:
        inside = np.append(0, distances[distances < gaps[index] / 2])
        parts += [data[index] + inside, data[index + 1] - inside]
    x = np.concatenate(parts)
    if period is not None:
        x = np.append(wrap_periodic(x, start, period), [start, start + period])
    x = np.sort(x)
    # A slope between breakpoints that differ by rounding alone would be rounding error.
    return x[np.append(True, np.diff(x) > 1e-12 * (np.abs(x[1:]) + (period or 0)))]


def _split_intervals(x: Floats, count: int) -> Floats:
    return np.append(x[:-1, None] + np.diff(x)[:, None] * (np.arange(count) / count), x[-1])
