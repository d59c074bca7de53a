"""The pilot for one covariate: a penalised spline with a spatially adaptive penalty."""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from bandwise._utils.typing import Floats, Ints
from bandwise.data.aggregation import AggregatedSample
from bandwise.numerics.arrays import dot, wrap_periodic
from bandwise.numerics.bspline import BandedDesign, Spline, SplineBasis
from bandwise.numerics.offsets import FINE_OFFSET, OFFSET
from bandwise.pilots.spline import dependence as detection
from bandwise.pilots.spline.dependence import MIN_GROUPS, MIN_UNITS, Dependence, detect_dependence
from bandwise.pilots.spline.error_variance import VarianceCurve, fit_variance_curve
from bandwise.smoothers.base import LinearFunctional
from bandwise.smoothers.normal_equations import MAX_VARIANCE_FACTOR
from bandwise.smoothers.univariate.smoother import UnivariateSmoother

# The initial number of knots grows like n^0.4 between the first two; the last bounds the cost.
MIN_KNOTS, MAX_INITIAL_KNOTS, MAX_KNOTS = 25, 400, 1600
SATURATION = 0.7  # With more effective degrees of freedom per knot, the knots are doubled.
OVERLAP = 0.25  # The fraction of a period replicated at each end, to avoid boundary effects
MIN_VARIANCE_RATIO = 0.01  # To the mean; a noiseless region must not get all the weight.
MIN_RESIDUAL_FRACTION = 0.2  # Bounds the variance's correction for degrees of freedom.
PRIOR_DF = 0.1  # Shrinks the penalty of a region without curvature to the global one.
ADAPTATION_STEPS = 6  # Stopping early regularises the local penalties.
NEIGHBOR_EFFECT = 1.5  # Differences from neighbours are correlated, so they count as fewer rows.


@dataclass(frozen=True)
class SplinePilot:
    """See `Pilot`."""

    spline: Spline
    variance_curve: VarianceCurve
    diagnostics: tuple[str, ...]
    design_effect: float
    extra_knots: Floats  # Knots that were added where the curve is sharp
    _x: Floats  # The source's points, of shape (m, 1),
    _design_effects: Floats | float  # and the design effect at each
    _period: float | None
    # The rows of the least-squares problem: their basis, point, and precision per unit of w.
    _design: BandedDesign
    _index: Ints | None
    _precision: Floats

    fits_cluster_effects: ClassVar[bool] = False  # Its penalty is chosen from the groups' means.

    def predict_mean(self, x_eval: Floats) -> Floats:
        design = self._build_design(self._clip_extrapolation(x_eval))
        return design.multiply(self.spline.coefficients)

    def predict_error_variance(self, x_eval: Floats) -> Floats:
        x = wrap_periodic(x_eval[:, 0], self._x[0, 0], self._period)
        knots, factor = self._x[:, 0], self._design_effects
        return self.variance_curve(x) * (np.interp(x, knots, factor) if np.ndim(factor) else factor)

    def predict_variance(self, x_eval: Floats) -> Floats:
        return np.maximum(self._build_design(x_eval).compute_quadratic(self.spline.covariance), 0)

    def apply_transpose(self, functional: LinearFunctional) -> Floats:
        basis = self._build_design(self._clip_extrapolation(functional.x))
        weights = functional.weights
        rhs = basis.build_system(weights, weights, self.spline.basis.size)[:, 4]
        weights = self._design.multiply(self.spline.multiply_covariance(rhs)) * self._precision
        return weights if self._index is None else np.bincount(self._index, weights).astype(float)

    def _clip_extrapolation(self, x_eval: Floats) -> Floats:
        """Clip to where the linear extrapolation's variance is within `MAX_VARIANCE_FACTOR`."""
        if self._period or not ((x_eval < self._x[0]) | (x_eval > self._x[-1])).any():
            return x_eval
        return np.clip(x_eval, *self._extrapolation_limits)

    @cached_property
    def _extrapolation_limits(self) -> Floats:
        ends, span = self._x[[0, -1]], self._x[-1] - self._x[0]
        x = ends + span * np.outer([-1, 1], np.append(0, 1.5 ** np.arange(-24, 12)))
        variances = self.predict_variance(x.reshape(-1, 1)).reshape(2, -1)
        ratios = np.maximum.accumulate(variances / self.predict_error_variance(ends)[:, None], 1)
        return np.array([np.interp(MAX_VARIANCE_FACTOR, ratios[side], x[side]) for side in (0, 1)])

    def _build_design(self, x_eval: Floats) -> BandedDesign:
        if x_eval is self._x and self._index is None:
            return self._design
        x = wrap_periodic(x_eval[:, 0], self._x[0, 0], self._period)
        return self.spline.basis.build_design(x)


@dataclass(frozen=True)
class ErrorAnalysis:
    """Knots that resolve the regression function, and the errors about a first fit on them."""

    fitter: _SplineFitter
    first_spline: Spline
    error_variance: VarianceCurve
    extra_knots: Floats
    diagnostics: tuple[str, ...]
    design_effect: float
    serial_design_effect: float
    duplicate_counts: Floats  # Per source point
    source_index: Ints | None  # Of each of the fitter's points, if a period extends them

    @property
    def knots(self) -> Floats:
        return self.fitter.basis.breakpoints

    @property
    def fitted(self) -> Floats:
        return self.fitter.design.multiply(self.first_spline.coefficients)

    @property
    def design_effects(self) -> Floats:
        return self.serial_design_effect * self.duplicate_counts


def fit_spline_pilot(smoother: UnivariateSmoother) -> SplinePilot:
    errors = analyze_errors(
        smoother.sorted_points, smoother.bins.find_bin_starts(), smoother.period
    )
    fitter, counts, index = errors.fitter, errors.duplicate_counts, errors.source_index
    spline, precision = fitter.fit_weighted(errors.error_variance, errors.serial_design_effect)
    return SplinePilot(
        spline,
        fitter.fit_variance(spline, errors.serial_design_effect)[0],
        errors.diagnostics,
        errors.design_effect,
        errors.extra_knots,
        smoother.points.x,
        errors.design_effects if counts.max() > 1 else errors.serial_design_effect,
        smoother.period,
        fitter.design,
        index,
        precision / (counts if index is None else counts[index]),
    )


def analyze_errors(source: AggregatedSample, units: Ints, period: float | None) -> ErrorAnalysis:
    """`source` is sorted by x, and `units` holds the index at which each of its bins starts."""
    exact = np.zeros(len(source.x), bool)
    exact[units[np.diff(units, append=len(source.x)) == 1]] = True
    repeats = detection.count_duplicates(source, exact)
    has_repeats = bool(repeats.max() > 1)
    points, index = source, None
    if has_repeats:
        points = AggregatedSample(source.x, *(column / repeats for column in source[1:]))
    if period:
        points, index, units = extend_periodically(points, units, period)

    n = points.counts.sum()
    knots = int(min(max(MIN_KNOTS, 8 * n**0.4), MAX_INITIAL_KNOTS))
    max_knots = min(len(units) * (1 if exact.all() else 0.3), n / 3, MAX_KNOTS / 2)
    extra_knots = points.x[:0]
    for attempts_left in range(5, -1, -1):
        fitter = _SplineFitter(points, units, knots, extra_knots)
        spline, variance_fn, dependence, underfitted = fitter.fit_initial()
        is_saturated = spline.compute_knot_df().sum() > SATURATION * spline.basis.size
        is_saturated &= dependence.design_effect == 1
        if (is_saturated or dependence.is_underfitted) and knots <= max_knots:
            knots *= 2
        elif not len(underfitted) or not attempts_left:
            break
        extra_knots = np.append(extra_knots, underfitted)
    for _ in range(3 if dependence.design_effect > 1 else 0):
        spline = fitter.fit_weighted(variance_fn, dependence.design_effect)[0]
        variance_fn, dependence = fitter.update_dependence(spline, dependence)

    diagnostics = []
    if has_repeats:
        diagnostics.append(
            f"{(repeats - 1).sum():,.0f} rows are duplicates of other rows; "
            "the bandwidth and standard errors count each observation once."
        )
    if dependence.design_effect > 1:
        diagnostics.append(
            "Errors are serially correlated along x (variance inflation factor "
            f"{dependence.design_effect:.1f}); the bandwidth and standard errors account for it."
        )
    return ErrorAnalysis(
        fitter,
        spline,
        variance_fn,
        extra_knots,
        tuple(diagnostics),
        dependence.design_effect * float(np.average(repeats, weights=source.ww)),
        dependence.design_effect,
        repeats,
        index,
    )


class _SplineFitter:
    """Fits to one sample on one set of knots."""

    def __init__(
        self, points: AggregatedSample, units: Ints, knots: int, extra_knots: Floats
    ) -> None:
        self.points, self.units = points, units
        self.has_clusters = len(units) == len(points.x) and detection.is_clustered(points)
        # Space the knots by both rows and distinct values, so that ties do not absorb them all.
        cumulative = np.cumsum(np.maximum(points.counts, 0))
        ranks = (np.arange(len(cumulative)) + 0.5) / len(cumulative)
        measure = (cumulative - points.counts / 2) / cumulative[-1] + ranks
        inner = np.searchsorted(measure, (np.arange(1, knots - 1) + OFFSET) * (2 / (knots - 1)))
        index = np.concatenate([[0, len(cumulative) - 1], np.minimum(inner, len(cumulative) - 1)])
        self.basis = SplineBasis(np.union1d(points.x[index], extra_knots))
        self.design = self.basis.build_design(points.x)
        self.kish_factor = points.w.sum() / points.ww.sum()  # Effective sample size over n

    def fit_initial(self) -> tuple[Spline, VarianceCurve, Dependence, Floats]:
        """A homoscedastic fit, its residual diagnostics, and new knots where it underfits."""
        points = self.points
        system = self.design.build_system(points.w, points.wy, self.basis.size)
        total, n = float(points.wyy.sum()), float(self.kish_factor * points.w.sum())
        if self.has_clusters:  # Use the group means, or a random effect would be fitted as signal.
            total, n = dot(points.wy, points.wy / points.w), len(points.x)
        spline = Spline.fit_reml(self.basis, system, self.basis.penalty_weights, total, n)
        fitted = self.design.multiply(spline.coefficients)
        totals = self._sum_by_unit(points.wy - fitted * points.w)
        # Subtract the mean of adjacent residuals, which may be signal that the fit missed.
        w = self._sum_by_unit(points.w)
        trend = _sum_neighbors(totals / w, 0.5)
        extra = _sum_neighbors(self._sum_by_unit(points.ww) / w**2, 0.25)  # The variance of `trend`
        if len(self.units) < len(fitted):
            sizes = np.diff(self.units, append=len(fitted))
            trend, extra = trend.repeat(sizes), extra.repeat(sizes)
        squares = points.sum_ww_squares(fitted + trend)
        weight = points.ww * (1 + extra)
        variance_fn = fit_variance_curve(points.x, points.counts, squares, weight, NEIGHBOR_EFFECT)
        z = self._standardize_totals(totals, variance_fn)
        df = 2 + spline.compute_knot_df().sum()
        dependence = self._detect_dependence(totals, z, df, Dependence())
        if dependence.design_effect > 1:
            return spline, self.fit_variance(spline, dependence.design_effect)[0], dependence, z[:0]
        extra_knots = self._propose_knots(self.units[detection.find_residual_runs(z)])
        return spline, variance_fn, dependence, extra_knots

    def _propose_knots(self, underfitted: Ints) -> Floats:
        """New knots at the quartiles of each knot interval that has an `underfitted` point."""
        x, knots = self.points.x, self.basis.knots
        if not len(underfitted):
            return x[:0]
        first = np.unique(self.design.first_column[underfitted])
        begin, end = np.searchsorted(x, knots[first + 3]), np.searchsorted(x, knots[first + 4])
        new = np.setdiff1d(x[begin + (end - begin) * np.array([[1], [2], [3]]) // 4], knots)
        return new if self.basis.size + len(new) <= MAX_KNOTS else new[:0]

    def fit_weighted(self, variance_fn: VarianceCurve, effect: float) -> tuple[Spline, Floats]:
        variance = variance_fn(self.points.x)
        floor = MIN_VARIANCE_RATIO * variance.mean() + 1e-12
        precision = self.kish_factor / effect / np.maximum(variance, floor)
        weights = self.points.w * precision, self.points.wy * precision
        system = self.design.build_system(*weights, self.basis.size)
        spline = Spline.fit_reml(self.basis, system, self.basis.penalty_weights)
        return adapt_penalties(spline), precision

    def fit_variance(self, spline: Spline, effect: float) -> tuple[VarianceCurve, Floats, float]:
        points, fitted = self.points, self.design.multiply(spline.coefficients)
        df = 2 + spline.compute_knot_df().sum()
        fraction = max(1 - df * effect / (self.kish_factor * points.w.sum()), MIN_RESIDUAL_FRACTION)
        squares = points.sum_ww_squares(fitted)
        curve = fit_variance_curve(points.x, points.counts, squares, fraction * points.ww, effect)
        return curve, fitted, df

    def update_dependence(
        self, spline: Spline, previous: Dependence
    ) -> tuple[VarianceCurve, Dependence]:
        variance_fn, fitted, df = self.fit_variance(spline, previous.design_effect)
        totals = self._sum_by_unit(self.points.wy - fitted * self.points.w)
        z = self._standardize_totals(totals, variance_fn)
        return variance_fn, self._detect_dependence(totals, z, df, previous)

    def _sum_by_unit(self, values: Floats) -> Floats:
        return np.add.reduceat(values, self.units) if len(self.units) < len(values) else values

    def _standardize_totals(self, totals: Floats, variance_fn: VarianceCurve) -> Floats:
        variances = self._sum_by_unit(self.points.ww * variance_fn(self.points.x))
        return totals / np.sqrt(np.maximum(variances, 1e-300))

    def _detect_dependence(
        self, totals: Floats, z: Floats, df: float, previous: Dependence
    ) -> Dependence:
        squares = totals**2 / self._sum_by_unit(self.points.ww)
        if previous.design_effect == 1 and detection.is_concentrated(squares):
            return previous
        min_units = MIN_GROUPS if self.has_clusters else MIN_UNITS
        has_ties = float(self.points.counts.sum()) > 1.2 * len(z)
        return detect_dependence(z, has_ties, df, previous, min_units)


def _sum_neighbors(values: Floats, weight: float) -> Floats:
    """`weight` times the sum of each value's two neighbours."""
    return np.convolve(values, (weight, 0, weight))[1:-1]


def adapt_penalties(spline: Spline) -> Spline:
    """Fellner-Schall steps on each knot's penalty, pooled over its neighbours."""
    initial, knots = spline.penalty, len(spline.penalty)
    window_sd = max(1.2 * knots / max(spline.compute_knot_df().sum(), 1), 1)
    half = min(int(3 * window_sd), knots - 1)
    window = np.exp(-0.5 * (np.arange(-half, half + 1) / window_sd) ** 2)

    def pool_neighbors(values: Floats) -> Floats:
        return np.convolve(values, window)[half : half + knots]

    for _ in range(ADAPTATION_STEPS):
        roughness = initial * spline.basis.penalty_matrix.multiply(spline.coefficients) ** 2
        df, roughness = pool_neighbors(spline.compute_knot_df()), pool_neighbors(roughness)
        factor = (df + PRIOR_DF) / (roughness + PRIOR_DF)
        spline = Spline.from_penalty(spline.basis, spline.system, initial * factor)
    return spline


def extend_periodically(
    points: AggregatedSample, units: Ints, period: float
) -> tuple[AggregatedSample, Ints, Ints]:
    """Pad a periodic sample at both ends; also return the source indices and the unit starts."""
    m = len(points.x)
    x = np.concatenate([points.x - period, points.x, points.x + period])
    starts = np.concatenate([units, units + m, units + 2 * m, [3 * m]])
    # Pad by complete units, at least one on each side.
    bounds = x[m] + np.array([-OVERLAP - FINE_OFFSET, 1 + OVERLAP + FINE_OFFSET]) * period
    first, last = np.searchsorted(x[starts[:-1]], bounds)
    starts = starts[min(first, len(units) - 1) : max(last, 2 * len(units) + 1) + 1]
    index = np.arange(starts[0], starts[-1])
    return points.take(index % m)._replace(x=x[index]), index % m, starts[:-1] - starts[0]
