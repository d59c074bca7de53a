"""The location and the scale of a transformed response, as regressions on the covariates."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from bandwise._utils.typing import Floats
from bandwise.data.observations import Observations
from bandwise.estimators.distribution.curve import CurveRegression
from bandwise.estimators.distribution.influence import ErrorInfluence
from bandwise.estimators.distribution.regression import Regression
from bandwise.pilots.terms.pilot import TermSpecification

LOG_SCALE_MARGIN = 0.3  # How far the log scale may leave its range in the sample
MIN_CURVE_VALUES = 20  # With fewer distinct values, a single covariate gets terms and not a curve.


class RegressionMethod(NamedTuple):
    """How location and scale are fitted: by a search for terms, or by the adaptive estimator."""

    specification: TermSpecification
    search_rows: int
    is_adaptive: bool

    @classmethod
    def from_rows(
        cls, rows: Observations, specification: TermSpecification, search_rows: int
    ) -> Self:
        """Searches start short. `rows` are those that every fit will include."""
        is_adaptive = (
            specification.is_thorough
            and specification.level_counts.tolist() == [0]
            and rows.clusters is None
            and len(np.unique(rows.x)) >= MIN_CURVE_VALUES
        )
        short = specification._replace(bounds=(-np.inf, np.inf), is_thorough=False)
        return cls(short, search_rows, is_adaptive)

    def make_thorough(self) -> Self:
        return self._replace(specification=self.specification._replace(is_thorough=True))

    def fit(self, rows: Observations) -> tuple[Regression | CurveRegression, Floats]:
        """Return the regression and each row's leverage."""
        if self.is_adaptive:
            return CurveRegression.fit(rows, float(self.specification.periods[0]) or None)
        return Regression.fit(rows, self.specification, self.search_rows)


@dataclass(frozen=True)
class LocationScale:
    """By least squares with the pilot's own scale, or else by scoring steps with `influence`."""

    location: Regression | CurveRegression
    # With several covariates, the location is one more covariate of the log scale.
    log_scale: Regression | CurveRegression | None = None
    log_limits: tuple[float, float] = (-np.inf, np.inf)
    influence: ErrorInfluence | None = None

    def predict(self, x: Floats) -> tuple[Floats, Floats]:
        if self.log_scale is None:
            return self.location.predict(x)
        location = self.location.predict_mean(x)
        logs = self.log_scale.predict_mean(_append_location(x, location))
        return location, np.exp(np.clip(logs, *self.log_limits))

    def draw_posterior(self, rows: Observations, rng: np.random.Generator) -> Self:
        if self.log_scale is None or self.influence is None:
            return replace(self, location=self.location.draw_posterior(rows, rng))
        location, scale = self.predict(rows.x)
        steps = self.influence.evaluate((rows.y - location) / scale)
        location_rows = rows._replace(y=location + scale * steps[0])
        scale_rows = rows._replace(x=_append_location(rows.x, location), y=np.log(scale) + steps[1])
        return replace(
            self,
            location=self.location.draw_posterior(location_rows, rng),
            log_scale=self.log_scale.draw_posterior(scale_rows, rng),
        )


class LocationScaleFit(NamedTuple):
    """A model with its values at the rows, fitted and with each row left out."""

    model: LocationScale
    location: Floats
    scale: Floats
    left_out_location: Floats
    left_out_scale: Floats

    @classmethod
    def from_least_squares(cls, rows: Observations, method: RegressionMethod) -> Self:
        regression, leverages = method.fit(rows)
        mean, scale = regression.predict(rows.x)
        left_out = compute_left_out_mean(rows.y, mean, leverages)
        return cls(LocationScale(regression), mean, scale, left_out, scale)

    def compute_residuals(self, y: Floats) -> Floats:
        """Return standardised leave-one-out residuals, distributed like those of new rows."""
        return (y - self.left_out_location) / self.left_out_scale

    def extend_rows(self, x: Floats) -> Self:
        """`x` starts with the fitted rows."""
        if len(x) == len(self.location):
            return self
        location, scale = self.model.predict(x[len(self.location) :])
        parts = zip(self[1:], (location, scale, location, scale), strict=True)
        return type(self)(self.model, *map(np.concatenate, parts))

    def refit_location(
        self, rows: Observations, method: RegressionMethod, influence: ErrorInfluence
    ) -> Self:
        steps = influence.evaluate(self.compute_residuals(rows.y))[0]
        y = self.left_out_location + self.scale * steps
        fit = self.from_least_squares(rows._replace(y=y), method.make_thorough())
        model = replace(self.model, location=fit.model.location, influence=influence)
        return fit._replace(model=model, scale=self.scale, left_out_scale=self.left_out_scale)

    def refit_scale(self, rows: Observations, method: RegressionMethod, steps: Floats) -> Self:
        """`steps` are the pseudo-residuals of the log scale."""
        if rows.x.shape[1] > 1:
            method = method._replace(specification=method.specification.append_covariate())
        x, y = _append_location(rows.x, self.location), np.log(self.left_out_scale) + steps
        fit = self.from_least_squares(rows._replace(x=x, y=y), method)
        logs = fit.location
        limits = float(logs.min() - LOG_SCALE_MARGIN), float(logs.max() + LOG_SCALE_MARGIN)
        model = replace(self.model, log_scale=fit.model.location, log_limits=limits)
        left_out = np.exp(np.clip(fit.left_out_location, *limits))
        return self._replace(model=model, scale=np.exp(logs), left_out_scale=left_out)


def compute_left_out_mean(y: Floats, mean: Floats, leverages: Floats) -> Floats:
    return mean - (y - mean) * leverages / (1 - leverages)


def _append_location(x: Floats, location: Floats) -> Floats:
    return np.column_stack([x, location]) if x.shape[1] > 1 else x
