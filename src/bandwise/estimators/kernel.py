"""The local polynomial estimator at one global bandwidth."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, Self

import numpy as np

from bandwise._utils.typing import Floats, Mask
from bandwise.data.aggregation import AggregatedSample
from bandwise.estimators.extent import BandExtent
from bandwise.estimators.linearization import LinearizedMean, LinearizedRows
from bandwise.numerics.arrays import dot
from bandwise.numerics.scalar_search import SearchResult
from bandwise.pilots.correction import add_smoothed_residuals, transpose_correction
from bandwise.selectors.base import Selector
from bandwise.selectors.context import PilotContext, SelectionContext
from bandwise.smoothers.base import LinearFunctional
from bandwise.smoothers.kernels import Kernel
from bandwise.smoothers.normal_equations import LocalFit

# The smoothed residuals add about this fraction of the fit's variance to the pilot's, because the
# pilot has absorbed part of their noise. It was calibrated by simulation.
RESIDUAL_VARIANCE_FRACTION = 0.3
INTERPOLATION_TOLERANCE = 0.03  # In standard errors of the mean of y, the smallest of any estimate
# A band's length per bandwidth in Rice's formula; and that of a step between independent points.
LENGTH_PER_BANDWIDTH, MAX_STEP_LENGTH = 1.5, 3
ROW_WEIGHT_TOLERANCE = 0.01  # Of the average weight of a row in a mean, 1 / n


@dataclass(frozen=True, eq=False)
class BandwidthSelection:
    """A selector's finished search."""

    context: SelectionContext
    selector: Selector
    search: SearchResult

    @property
    def scores(self) -> Floats:
        return self.selector.rescale_scores(self.search.scores, self.context.y_scale)

    @cached_property
    def value(self) -> float:
        """The exact criterion at the selected bandwidth, which may cost more than the search."""
        return float(self.selector.compute_scores(self.context, self.search.bandwidth[None])[0])


@dataclass(frozen=True, eq=False)
class KernelEstimator:
    """See `Estimator`."""

    context: SelectionContext
    bandwidth: Floats
    selection: BandwidthSelection | None  # None if the bandwidth was given

    name: ClassVar[str] = "kernel"
    is_local: ClassVar[bool] = False
    effective_df: ClassVar[None] = None

    @property
    def kernel_fit(self) -> Self:
        return self

    @property
    def kernel(self) -> Kernel:
        return self.context.smoother.kernel

    @property
    def degree(self) -> int:
        return self.context.smoother.degree

    @property
    def degrees(self) -> Sequence[int]:
        return [self.degree]

    @property
    def max_support_checks(self) -> int:
        return self.context.smoother.max_support_checks

    def predict(self, x_eval: Floats) -> Floats:
        return self.context.smoother.predict(x_eval, self.bandwidth)

    def predict_derivative(self, x_eval: Floats, order: int) -> Floats:
        return self.context.smoother.predict_derivative(x_eval, self.bandwidth, order)

    def get_bandwidths(self, x_eval: Floats) -> Floats:
        return np.where(np.isnan(x_eval), np.nan, self.bandwidth)

    def find_unsupported(self, x_eval: Floats) -> Mask:
        return self.context.smoother.find_unsupported(x_eval, self.bandwidth)

    def list_notes(self) -> list[str]:
        uses_pilot = self.is_local or (self.selection and self.selection.selector.needs_pilot)
        notes = self.context.with_pilot().pilot.diagnostics if uses_pilot else ()
        return [*notes, *self.context.smoother.list_notes(self.bandwidth, self.context.target)]

    def compute_importance(self) -> None:
        return None

    def make_portable(self, derivative: int) -> KernelEstimator:
        context, smoother = self.context, self.context.smoother.drop_source_rows(self.bandwidth)
        context = SelectionContext(smoother, context.n, context.y_scale, None)
        return KernelEstimator(context, self.bandwidth, None)

    def with_pilot(self) -> PilotKernelEstimator:
        return PilotKernelEstimator(self.context.with_pilot(), self.bandwidth, self.selection)


@dataclass(frozen=True, eq=False)
class PilotKernelEstimator(KernelEstimator):
    """See `PilotEstimator`."""

    context: PilotContext

    @property
    def design_effect(self) -> float:
        return self.context.pilot.design_effect

    def with_pilot(self) -> Self:
        return self

    def predict_pilot(self, x_eval: Floats) -> Floats:
        return self._interpolate_functions(
            lambda x: [self.context.pilot.predict_mean(x)], x_eval, [1]
        )[0]

    def predict_error_variance(self, x_eval: Floats) -> Floats:
        return self.context.pilot.predict_error_variance(x_eval) / self.design_effect

    def predict_response_variance(self, x_eval: Floats) -> Floats:
        return self.predict_error_variance(x_eval) + self.context.pilot.predict_variance(x_eval)

    def predict_limits(self, x_eval: Floats, critical_value: float) -> Floats:
        """The band is centred on the bias-corrected fit."""

        def evaluate_band(x: Floats) -> list[Floats]:
            center, variance = self._correct_bias(x)
            variance = RESIDUAL_VARIANCE_FRACTION * np.maximum(variance, 0)
            return [center, np.sqrt(self.context.pilot.predict_variance(x) + variance)]

        center, se = self._interpolate_functions(evaluate_band, x_eval, [1, 1])
        return np.array([center - critical_value * se, center + critical_value * se])

    def measure_band(self, x_eval: Floats) -> BandExtent:
        lengths, cell_count = [], 1
        for j, is_continuous in enumerate(self.context.smoother.is_continuous):
            values = np.unique(x_eval[:, j])
            if not is_continuous:
                cell_count *= len(values)
            elif len(values) > 1:
                path = np.where(np.arange(x_eval.shape[1]) == j, values[1:, None], x_eval[0])
                steps = np.diff(values) / self.get_bandwidths(path)[:, j]
                lengths.append(np.minimum(LENGTH_PER_BANDWIDTH * steps, MAX_STEP_LENGTH).sum())
        return BandExtent(lengths, cell_count)

    def linearize_mean(self, population: AggregatedSample) -> LinearizedMean:
        context, smoother = self.context, self.context.smoother
        source, pilot_mean = smoother.points, context.pilot.predict_mean(population.x)
        functional = LinearFunctional(population.x, population.w / population.w.sum())
        quadrature = smoother.build_quadrature(population, np.empty(0))
        weights = smoother.apply_transpose(quadrature, self.bandwidth)
        smoothed = dot(weights, source.wy), dot(weights, source.w * context.pilot_mean)
        value = add_smoothed_residuals(dot(functional.weights, pilot_mean), *smoothed)
        weights = transpose_correction(context.pilot, functional, source, weights)
        return LinearizedMean(value, pilot_mean, weights, context.error_variances)

    def linearize_rows(self, mean: LinearizedMean, x: Floats) -> LinearizedRows:
        smoother, pilot = self.context.smoother, self.context.pilot

        def evaluate_rows(x: Floats) -> list[Floats]:
            return [pilot.predict_mean(x), smoother.expand_to_rows(mean.weights, x)]

        tolerances = [self._get_tolerance(), ROW_WEIGHT_TOLERANCE / self.context.n]
        values = smoother.interpolate_functions(evaluate_rows, smoother.wrap_x(x), tolerances)
        if not pilot.fits_cluster_effects:
            return LinearizedRows(values[0], values[1], None)
        indices = smoother.expand_to_rows(np.arange(len(mean.weights), dtype=float), x).astype(int)

        def fit_effects(weighted_effects: Floats) -> Floats:
            totals = np.bincount(indices, weighted_effects).astype(float)
            return pilot.apply_transpose(LinearFunctional(smoother.points.x, totals))[indices]

        return LinearizedRows(values[0], values[1], fit_effects)

    def _evaluate_moments(self, x_eval: Floats) -> LocalFit:
        fit = self.context.pilot_smoother.evaluate(x_eval, self.bandwidth[None], approximate=True)
        return LocalFit(*(field[0] for field in fit))

    def _correct_bias(self, x_eval: Floats) -> tuple[Floats, Floats]:
        """The bias-corrected fit, and the variance of the uncorrected one."""
        fit, pilot_mean = self._evaluate_moments(x_eval), self.context.pilot.predict_mean(x_eval)
        return add_smoothed_residuals(pilot_mean, fit.value, fit.expected), fit.variance

    def _get_tolerance(self) -> float:
        context = self.context
        return float(INTERPOLATION_TOLERANCE * np.sqrt(context.error_variances.min() / context.n))

    def _interpolate_functions(
        self, functions: Callable[[Floats], list[Floats]], x: Floats, factors: list[int]
    ) -> Sequence[Floats]:
        tolerances = [factor * self._get_tolerance() for factor in factors]
        return self.context.smoother.interpolate_functions(functions, x, tolerances)


@dataclass(frozen=True, eq=False)
class GuidedKernelEstimator(PilotKernelEstimator):
    """Means of another estimator's `curve`, plus its residuals under the kernel mean's weights."""

    curve: Callable[[Floats], Floats]

    def predict_pilot(self, x_eval: Floats) -> Floats:
        return self.curve(x_eval)

    def linearize_mean(self, population: AggregatedSample) -> LinearizedMean:
        mean, source = super().linearize_mean(population), self.context.smoother.points
        predictions, residuals = (
            self.curve(population.x),
            source.wy - source.w * self.curve(source.x),
        )
        value = dot(predictions, population.w) / population.w.sum() + dot(mean.weights, residuals)
        return mean._replace(value=value, pilot_mean=predictions)

    def linearize_rows(self, mean: LinearizedMean, x: Floats) -> LinearizedRows:
        return super().linearize_rows(mean, x)._replace(pilot_mean=self.curve(x))
