"""The two default estimators behind the `Estimator` protocol, each with its error model."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from bandwise._utils.typing import Floats, Mask
from bandwise.data.covariate import Covariate
from bandwise.data.observations import Observations, map_batches
from bandwise.estimators.encoding import encode_covariates
from bandwise.estimators.extent import BandExtent
from bandwise.estimators.importance import Importance, compute_importance
from bandwise.estimators.support import SupportRegion
from bandwise.numerics.arrays import find_nan_rows
lazy from bandwise.estimators.adaptive import SIMULTANEOUS_INFLATION, AdaptiveCurve
lazy from bandwise.estimators.guided import SurfaceAverage

# A guided surface errs like so many independent estimates for each of its degrees of freedom. Its
# errors have heavier tails than normal ones, where a term was missed, which the factor allows for.
TESTS_PER_DF, GUIDED_SIMULTANEOUS_INFLATION = 20, 1.15
MAX_SUPPORT_CHECKS = 200_000


@dataclass(frozen=True, eq=False)
class DefaultEstimator:
    notes: tuple[str, ...]

    kernel_fit: ClassVar[None] = None
    max_support_checks: ClassVar[int] = MAX_SUPPORT_CHECKS

    def list_notes(self) -> list[str]:
        return list(self.notes)

    def make_portable(self, derivative: int) -> Self:
        return self

    def with_pilot(self) -> Self:
        return self

    def compute_importance(self) -> Importance | None:
        return None


@dataclass(frozen=True, eq=False)
class AdaptiveEstimator(DefaultEstimator):
    curve: AdaptiveCurve

    name: ClassVar[str] = "adaptive"
    degrees: ClassVar[Sequence[int]] = (3,)

    @property
    def effective_df(self) -> float:
        return self.curve.effective_df

    @property
    def design_effect(self) -> float:
        return self.curve.design_effect

    def find_unsupported(self, x_eval: Floats) -> Mask:
        return self.curve.find_unsupported(x_eval)

    def predict(self, x_eval: Floats) -> Floats:
        return _skip_missing(self.curve.predict, x_eval)

    def predict_derivative(self, x_eval: Floats, order: int) -> Floats:
        return _skip_missing(lambda x: self.curve.predict(x, order), x_eval)[:, None]

    def predict_response_variance(self, x_eval: Floats) -> Floats:
        return self.curve.predict_error_variance(x_eval) + self.curve.predict_variance(x_eval)

    def predict_limits(self, x_eval: Floats, critical_value: float) -> Floats:
        return map_batches(
            lambda x: np.array(self.curve.compute_band(x, critical_value)), x_eval, 2
        )

    def measure_band(self, x_eval: Floats) -> BandExtent:
        return BandExtent([self.curve.compute_path_length(x_eval)], 1, SIMULTANEOUS_INFLATION)


@dataclass(frozen=True, eq=False)
class GuidedEstimator(DefaultEstimator):
    support: SupportRegion
    covariates: tuple[Covariate, ...]
    model: SurfaceAverage
    importance: Importance | None  # Stored with a saved fit, which has no `sample`
    sample: Observations | None  # The encoded subsample in its pseudo-random order, for means

    name: ClassVar[str] = "guided"
    degrees: ClassVar[Sequence[int]] = (1,)
    design_effect: ClassVar[float] = 1.0  # The posterior allows for dependent rows itself.

    @property
    def effective_df(self) -> float:
        return self.model.surfaces[0].pilot.effective_df

    def find_unsupported(self, x_eval: Floats) -> Mask:
        return self.support.find_unsupported(x_eval)

    def make_portable(self, derivative: int) -> Self:
        return replace(self, sample=None)

    def compute_importance(self) -> Importance | None:
        if self.sample is None:
            return self.importance
        return compute_importance(self.model.predict, self.sample.x)

    def predict(self, x_eval: Floats) -> Floats:
        return _skip_missing(lambda x: self.model.predict(self._encode_points(x)), x_eval)

    def predict_derivative(self, x_eval: Floats, order: int) -> Floats:
        columns = [j for j, covariate in enumerate(self.covariates) if covariate.is_continuous]
        return _skip_missing(
            lambda x: self.model.predict_slopes(self._encode_points(x), columns), x_eval
        ).T

    def predict_response_variance(self, x_eval: Floats) -> Floats:
        lower, upper = self.predict_limits(x_eval, 1)
        error_variance = self.model.surfaces[0].predict_error_variance(self._encode_points(x_eval))
        return error_variance + ((upper - lower) / 2) ** 2

    def predict_limits(self, x_eval: Floats, critical_value: float) -> Floats:
        return self.model.predict_limits(self._encode_points(x_eval), critical_value)

    def measure_band(self, x_eval: Floats) -> BandExtent:
        return BandExtent([], TESTS_PER_DF * self.effective_df + 1, GUIDED_SIMULTANEOUS_INFLATION)

    def _encode_points(self, x_eval: Floats) -> Floats:
        return encode_covariates(self.covariates, x_eval)


def _skip_missing(function: Callable[[Floats], Floats], x: Floats) -> Floats:
    """Apply `function`, whose last axis follows the rows, and give NaN to incomplete rows."""
    if not len(x) or not np.isnan(x.min()):
        return function(x)
    is_known = ~find_nan_rows(x)
    known = function(x[is_known])
    values = np.full((*known.shape[:-1], len(x)), np.nan)
    values[..., is_known] = known
    return values
