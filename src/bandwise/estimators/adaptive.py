"""The adaptive estimator for one continuous covariate: a model average, held as tables."""

from dataclasses import dataclass

import numpy as np

from bandwise._utils.typing import Floats, Mask
from bandwise.data.observations import split_batches
from bandwise.numerics.arrays import wrap_periodic
from bandwise.numerics.piecewise import PiecewiseCubic
from bandwise.pilots.adaptive.fitting import AdaptiveFit, fit_adaptive_model
from bandwise.pilots.adaptive.preparation import PreparedSample, prepare_sample
from bandwise.pilots.adaptive.quasi_likelihood import compute_link_ratios
from bandwise.pilots.adaptive.seasonality import SeasonalPattern
from bandwise.pilots.adaptive.tabulation import tabulate_average
from bandwise.pilots.links import Link
from bandwise.smoothers.univariate.binning import BinnedSample

# The posterior takes the local penalties and the error variance as known. This factor on its
# variance restores the nominal pointwise coverage in simulations.
VARIANCE_INFLATION = 1.05
# The posterior allows for the average bias, but a simultaneous band must hold the largest.
SIMULTANEOUS_INFLATION = 1.15
# The length of the estimator's path on the unit sphere, in Rice's formula, per degree of freedom:
# √8 for a cubic smoothing spline.
PATH_LENGTH_PER_DF = 8**0.5
MAX_PATH_STEP = 3.0  # Estimates this far apart on the path are independent.
CHUNK_SIZE = 1 << 14  # Evaluation points whose temporary arrays fit in the cache
MAX_QUOTED_OUTLIERS = 5
MIN_REPORTED_JUMP_WEIGHT = 0.8  # Less certain jumps enter the average, but not the notes.


@dataclass(frozen=True)
class AdaptiveCurve:
    """A fitted regression function: the inverse link of a trend plus seasonal patterns.

    Methods take x of shape (n,) or (n, 1), and return values in the response's own units.
    """

    # The tables give standardised y at x less `x_origin`, wrapped into a period from `x_start`.
    x_origin: float
    x_start: float
    period: float | None
    y_offset: float
    y_scale: float
    bounds: tuple[float, float]
    link: Link
    trend: PiecewiseCubic
    trend_standard_error: PiecewiseCubic
    cumulative_df: PiecewiseCubic
    support_edges: Floats
    patterns: tuple[SeasonalPattern, ...]
    dispersion: PiecewiseCubic  # The error variance over the slope of the link
    design_effect: float  # The variance inflation from serial correlation and duplicates
    effective_df: float
    jump_locations: Floats
    notes: tuple[str, ...]

    def predict(self, x_eval: Floats, derivative: int = 0) -> Floats:
        """Return the conditional mean, or its derivative of order 1 to 3."""
        values = np.empty(len(x_eval))
        for chunk in split_batches(len(x_eval), CHUNK_SIZE):
            x = self._transform_x(x_eval[chunk])
            if derivative:
                values[chunk] = self.y_scale * self._differentiate_mean(x, derivative)
            else:
                mean = self.link.compute_mean(self._compute_predictor(x))
                values[chunk] = self._restore_units(mean)
        return values

    def predict_variance(self, x_eval: Floats) -> Floats:
        """Return the posterior variance of `predict`, which allows for its smoothing bias."""
        x = self._transform_x(x_eval)
        slope = self.link.compute_slope(self._compute_predictor(x))
        return (self.y_scale * slope * self._compute_standard_error(x)) ** 2

    def predict_error_variance(self, x_eval: Floats) -> Floats:
        """Return the variance of one observation about the mean, without `design_effect`."""
        x = self._transform_x(x_eval)
        slope = self.link.compute_slope(self._compute_predictor(x))
        return self.y_scale**2 * slope * self.dispersion.evaluate(x)

    def compute_band(self, x_eval: Floats, critical_value: float) -> tuple[Floats, Floats]:
        """Return the limits that are `critical_value` standard errors away on the link's scale."""
        x, link = self._transform_x(x_eval), self.link
        predictor = self._compute_predictor(x)
        margin = critical_value * self._compute_standard_error(x)
        limits = []
        for sign, bound in ((-1, link.lower), (1, link.upper)):
            limit = link.compute_mean(predictor + sign * margin)
            if np.isfinite(bound):
                # A link never reaches its bound, but a mean may. So the limit fades into the bound
                # as the delta method's limit reaches it.
                distance = np.abs(link.compute_mean(predictor) - bound) + 1e-300
                ratio = np.minimum(margin * link.compute_slope(predictor), distance) / distance
                limit += (bound - limit) * (ratio**2) ** 2
            limits.append(self._restore_units(limit))
        return limits[0], limits[1]

    def compute_cumulative_df(self, x_eval: Floats) -> Floats:
        """Return the trend's effective degrees of freedom to the left of each point."""
        return self.cumulative_df.evaluate(self._transform_x(x_eval))

    def compute_path_length(self, x_eval: Floats) -> float:
        """Return the length in Rice's formula, which counts independent estimates at `x_eval`."""
        df = np.sort(self.compute_cumulative_df(x_eval))
        length = np.nansum(np.minimum(PATH_LENGTH_PER_DF * np.diff(df), MAX_PATH_STEP))
        return float(length) * (1 + sum(pattern.parameter_count for pattern in self.patterns))

    def find_unsupported(self, x_eval: Floats) -> Mask:
        """Return which points are outside the data, or in a gap that the fit merely bridges."""
        x = self._transform_x(x_eval)
        return (np.searchsorted(self.support_edges, x) % 2 == 0) & ~np.isnan(x)

    def _transform_x(self, x_eval: Floats) -> Floats:
        return wrap_periodic(x_eval.reshape(-1) - self.x_origin, self.x_start, self.period)

    def _restore_units(self, mean: Floats) -> Floats:
        values = self.y_offset + self.y_scale * mean
        return values if self.link.is_identity else np.clip(values, *self.bounds)  # For rounding

    def _compute_predictor(self, x: Floats, derivative: int = 0) -> Floats:
        values = self.trend.evaluate(x, derivative)
        for pattern in self.patterns:
            values += pattern.evaluate(x, derivative)
        return values

    def _compute_standard_error(self, x: Floats) -> Floats:
        variance = VARIANCE_INFLATION * self.trend_standard_error.evaluate(x) ** 2
        for pattern in self.patterns:
            variance += pattern.compute_variance(x)
        return np.sqrt(variance)

    def _differentiate_mean(self, x: Floats, order: int) -> Floats:
        """Apply the chain rule through the link."""
        values = self._compute_predictor(x, order)
        if self.link.is_identity:
            return values
        predictor = self._compute_predictor(x)
        if order > 1:
            second_ratio, third_ratio = compute_link_ratios(self.link, predictor)
            slope = self._compute_predictor(x, 1)
            if order == 2:
                values += second_ratio * slope**2
            else:
                values += 3 * second_ratio * slope * self._compute_predictor(x, 2)
                values += third_ratio * slope**3
        return values * self.link.compute_slope(predictor)


def fit_adaptive_curve(
    sample: BinnedSample, bounds: tuple[float | None, float | None] = (None, None)
) -> AdaptiveCurve:
    """Fit the adaptive estimator.

    Parameters
    ----------
    sample : BinnedSample
        With at least two distinct values of x. Its rows are read again only for outliers, heavy
        tails, jumps and regular series.
    bounds : pair of float or None
        The lower and upper bound of the response in its own units. None or infinity is no bound.
    """
    lower = -np.inf if bounds[0] is None else float(bounds[0])
    upper = np.inf if bounds[1] is None else float(bounds[1])
    # Differences from a central value keep their digits, however far x is from zero.
    origin = float(sample.points.x[len(sample.points.x) // 2])
    prepared = prepare_sample(sample, origin, is_bounded=bool(np.isfinite(upper - lower)))
    fit = fit_adaptive_model(prepared, origin, lower, upper)
    model, statistics = fit.model, prepared.sample.statistics
    slope, start = model.link.compute_slope(fit.iterate.predictor), statistics.x_min - origin
    row_variance = model.dispersion * model.design_effects / slope
    tables = tabulate_average(
        fit.average, row_variance, prepared.tail_mean_variance, start, sample.period
    )
    knots = model.basis.breakpoints
    dispersion = prepared.tail_variance_ratio * np.interp(knots, model.points.x, model.dispersion)
    cdfs = fit.average.location_cdfs if fit.average.step_weight > MIN_REPORTED_JUMP_WEIGHT else []
    locations = np.array([np.interp(0.5, cdf, x) for x, cdf in cdfs])
    if sample.period is not None:
        locations = locations[(start <= locations) & (locations < start + sample.period)]
    seasonal_df = fit.iterate.effective_df - fit.iterate.trend.effective_df
    return AdaptiveCurve(
        x_origin=origin,
        x_start=start,
        period=sample.period,
        y_offset=statistics.y_offset,
        y_scale=statistics.y_scale,
        bounds=(lower, upper),
        link=model.link,
        trend=tables.mean,
        trend_standard_error=tables.standard_error,
        cumulative_df=tables.cumulative_df,
        support_edges=tables.support_edges,
        patterns=fit.iterate.patterns,
        dispersion=PiecewiseCubic.from_values(knots, dispersion),
        design_effect=fit.errors.design_effect,
        effective_df=fit.average.effective_df + seasonal_df,
        jump_locations=np.sort(locations) + origin,
        notes=_build_notes(prepared, fit, len(locations)),
    )


def _build_notes(prepared: PreparedSample, fit: AdaptiveFit, jump_count: int) -> tuple[str, ...]:
    notes, outliers = list(fit.errors.diagnostics), prepared.outliers
    if len(outliers):
        values = ", ".join(f"{value:.10g}" for value in outliers[:MAX_QUOTED_OUTLIERS])
        if len(outliers) > MAX_QUOTED_OUTLIERS:
            values += ", ..."
        count = _format_count(len(outliers), "gross outlier")
        notes.append(f"{count} excluded from the fit (response {values}).")
    if prepared.tail_variance_ratio > 1:
        notes.append("Heavy-tailed errors detected; the largest residuals have limited influence.")
    notes += [
        f"Periodic pattern detected (period {pattern.period:.4g})."
        for pattern in fit.iterate.patterns
    ]
    if jump_count:
        notes.append(f"{_format_count(jump_count, 'probable jump')} in the regression function.")
    return tuple(notes)


def _format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}s" if count > 1 else f"{count} {noun}"
