"""A model's curve along one covariate: its fit, or with several its partial dependence."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

import numpy as np

from bandwise._utils.typing import Floats, Mask
from bandwise.analysis.population import PopulationEstimator
from bandwise.data.rows import RowBatch
from bandwise.estimators.model import BandModel
from bandwise.estimators.pipeline import build_target
from bandwise.inference.bands import compute_band
from bandwise.inference.influence import MeanModel, SampledRows
from bandwise.numerics.sampling import sample_indices, sample_pps
from bandwise.reporting.views import BAND_LEVEL, Trace, scale_bandwidth
lazy from bandwise.estimators.defaults import GuidedEstimator
lazy from bandwise.inference.guided_mean import GuidedMeanModel

# The rows of the population that each point of a curve averages over. For a kernel fit each costs a
# pass over the source, which the slider repeats at every position.
MAX_GUIDED_ROWS, MAX_KERNEL_ROWS, MAX_SLIDER_ROWS = 2000, 200, 20
MAX_SUPPORT_ROWS = 50  # Enough to tell whether most of the population is unsupported
# Influence values cost a pass over the source for each panel. Independent rows need them only for
# the skewness of an interval, which is slight beyond this many.
MAX_INFLUENCE_ROWS = 20_000
# A kernel fit's standard error costs several passes for each point. With more source points, its
# band is the mean of the pointwise limits, which is wider.
MAX_KERNEL_SOURCE_POINTS = 2000
# Outliers are gross if they raise the mean squared residual to this multiple of the error variance.
MAX_RESIDUAL_VARIANCE_RATIO = 4.0


class TraceBuilder:
    """Curves of `model`, averaged over `rows`: a weighted subsample of a population, or all of it.

    Without `build_mean_model`, a curve is the mean prediction and has no band.
    """

    def __init__(
        self,
        model: BandModel,
        build_mean_model: Callable[[], MeanModel] | None,
        rows: RowBatch,
        has_slider: bool,
    ) -> None:
        self.model, self.build_mean_model, self.has_slider = model, build_mean_model, has_slider
        self.is_partial = rows.x.shape[1] > 1
        # In this order, a systematic sample has nearly the mean prediction of all the rows.
        self.rows = rows.take(np.argsort(model.predict(rows.x))) if self.is_partial else rows

    def build_trace(self, column: int, values: Floats) -> Trace:
        """Return the curve with the covariate at index `column` set to each of `values`."""

        def compute_average(function: Callable[[Floats], Floats | Mask], row_count: int) -> Floats:
            x, _, weights = self._subsample_rows(row_count if self.is_partial else 1)
            x_eval = np.tile(x, (len(values), 1))
            x_eval[:, column] = np.repeat(values, len(x))
            results = function(x_eval)
            return np.average(results.reshape(*results.shape[:-1], -1, len(x)), -1, weights)

        model = self.model
        if self.is_partial and (estimator := self._estimator):
            result = estimator.estimate_partial_dependence(column, values)
            value, lower, upper = estimator.unit * np.vstack([result.estimates, result.limits])
        else:
            value = lower = upper = compute_average(model.predict, MAX_KERNEL_ROWS)
            if self.build_mean_model:
                lower, upper = compute_average(self._predict_limits, MAX_KERNEL_ROWS)
        unsupported = compute_average(model.estimator.find_unsupported, MAX_SUPPORT_ROWS)
        family = np.empty((0, len(values)))
        if self.has_slider:
            family = compute_average(self._predict_family, MAX_SLIDER_ROWS)
            if self.is_partial:  # So few rows give the change with the bandwidth, not the level.
                family += value - family[len(family) // 2]
        return Trace(value, lower, upper, unsupported <= 0.5, family)

    @cached_property
    def _estimator(self) -> PopulationEstimator | None:
        model, is_kernel = self.model, self.model.estimator.kernel_fit is not None
        is_too_slow = is_kernel and len(model.source.points.x) > MAX_KERNEL_SOURCE_POINTS
        if self.build_mean_model is None or is_too_slow or _has_gross_outliers(model):
            return None
        rows = self._subsample_rows(MAX_KERNEL_ROWS if is_kernel else MAX_GUIDED_ROWS)
        population = build_target(model.schema, rows, not is_kernel)
        # Taken for a random sample, a kernel fit's few rows would much overstate the error.
        is_fixed = is_kernel and len(rows.x) < len(self.rows.x)
        return _PlotEstimator(model, self.build_mean_model, population, is_fixed, BAND_LEVEL)

    def _subsample_rows(self, row_count: int) -> RowBatch:
        assert self.rows.w is not None
        indices, weights = sample_pps(self.rows.w, row_count)
        return self.rows.take(indices)._replace(w=weights)

    def _predict_limits(self, x_eval: Floats) -> Floats:
        return np.array(compute_band(self.model, x_eval, BAND_LEVEL, simultaneous=False))

    def _predict_family(self, x_eval: Floats) -> Floats:
        fit = self.model.estimator.kernel_fit
        assert fit is not None
        smoother = fit.context.smoother
        bandwidths = scale_bandwidth(fit.bandwidth, smoother.is_continuous)
        return self.model.rescale_y(smoother.evaluate(x_eval, bandwidths, approximate=True).value)


def _has_gross_outliers(model: BandModel) -> bool:
    """A mean counts every y in full, so they would hide the shape of a fit that resists them."""
    if (rows := model.source.subsample) is None:
        return False
    residuals = (rows.y - model.predict(rows.x)) / model.source.statistics.y_scale
    x = rows.x[sample_indices(len(rows.x), MAX_GUIDED_ROWS)]
    variance = model.estimator.predict_response_variance(x).mean()
    return bool(np.mean(residuals**2) > MAX_RESIDUAL_VARIANCE_RATIO * variance)


class _PlotEstimator(PopulationEstimator):
    @cached_property
    def source_rows(self) -> SampledRows | None:
        is_large = self.model.source.statistics.n > MAX_INFLUENCE_ROWS
        return None if is_large and self.source_design is None else super().source_rows

    @cached_property
    def mean_model(self) -> MeanModel:
        """A band that is only drawn does not need another pass over a large source."""
        model, estimator = super().mean_model, self.model.estimator
        if self.source_rows or not isinstance(estimator, GuidedEstimator):
            return model
        assert isinstance(model, GuidedMeanModel) and estimator.sample is not None
        subsample = estimator.sample.take(slice(MAX_INFLUENCE_ROWS))
        return replace(model, correction=model.correction.estimate_meat(subsample))
