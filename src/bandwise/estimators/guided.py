"""The guided estimator as a value: terms, a kernel smooth of their residuals, and trees.

It holds plain arrays whose size does not grow with the rows. Methods take x without missing values.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bandwise._utils.typing import Floats
from bandwise.data.observations import map_batches
from bandwise.estimators.kernel_step import KernelStep
from bandwise.pilots.cycles import Cycle, append_phases
from bandwise.pilots.terms.pilot import TermPilot
from bandwise.pilots.trees import BoostedTrees

# The posterior variance is raised by this factor, for the terms that the search never proposed.
VARIANCE_INFLATION = 1.25
# The step of a central difference, in standard deviations; and a second difference over such
# steps that only a jump can cause, in standardised y.
SLOPE_STEP, JUMP_SIZE = 1e-5, 1e-7


class Prediction(NamedTuple):
    """In standardised y."""

    z: Floats
    term_predictor: Floats
    predictor: Floats
    mean: Floats


@dataclass(frozen=True)
class GuidedSurface:
    pilot: TermPilot
    cycles: tuple[Cycle, ...] = ()  # Each adds its phase as a categorical covariate.
    mean_limits: tuple[float, float] = (-np.inf, np.inf)
    trees: BoostedTrees | None = None
    tree_weight: float = 0.0
    step: KernelStep | None = None
    step_covariates: tuple[int, ...] = ()  # With none, the step runs in the pilot's prediction.
    error_variance: float = 1.0  # Over the square of the pilot's error scale
    # A fit to two groups predicts for this one, which is its last covariate.
    group_code: float | None = None

    def predict(self, x: Floats) -> Floats:
        return self.convert_units(
            map_batches(lambda batch: self.evaluate(self.transform(batch)).mean, x)
        )

    def predict_error_variance(self, x: Floats) -> Floats:
        def predict_batch(batch: Floats) -> Floats:
            prediction = self.evaluate(self.transform(batch))
            scale = self.pilot.errors.predict_scale(prediction.z, prediction.mean)
            return self.compute_error_variance(scale)

        return self.pilot.y_scale**2 * map_batches(predict_batch, x)

    def compute_error_variance(self, scale: Floats) -> Floats:
        """In standardised y. It is at most that of a y that lies at the two `mean_limits`."""
        low, high = self.mean_limits
        return np.minimum(self.error_variance * scale**2, (high - low) ** 2 / 4)

    def predict_band(self, x: Floats, critical_value: float) -> Floats:
        """Return the lower limit, prediction and upper limit, symmetric on the link scale."""

        def predict_batch(batch: Floats) -> Floats:
            z, terms, predictor, mean = self.evaluate(self.transform(batch))
            # What the trees and the kernel step add to the terms is taken to be as much error.
            variance = VARIANCE_INFLATION * self.pilot.predict_variance(z)
            margin = critical_value * np.sqrt(variance + (predictor - terms) ** 2)
            lower, upper = (self.pilot.link.compute_mean(predictor + s * margin) for s in (-1, 1))
            return np.array([np.minimum(lower, mean), mean, np.maximum(upper, mean)])

        return self.convert_units(map_batches(predict_batch, x))

    def evaluate(self, z: Floats) -> Prediction:
        link, terms = self.pilot.link, self.pilot.predict_predictor(z)
        predictor = self._apply_step(z, terms)
        if self.trees is not None:
            mean = link.compute_mean(predictor)
            others = np.clip(self.trees.predict(z[: len(z) // 2]), link.lower, link.upper)
            predictor = link.compute_predictor(mean + self.tree_weight * (others - mean))
        return Prediction(
            z, terms, predictor, np.clip(link.compute_mean(predictor), *self.mean_limits)
        )

    def predict_slopes(self, x: Floats, covariate: int) -> Floats:
        """Return the slope of the terms and the kernel step. Steps and trees have none."""
        step = SLOPE_STEP * self.pilot.coordinates.scale[covariate]
        step = np.maximum(step, 64 * np.spacing(np.abs(x[:, covariate])))
        moved, means = x.copy(), []
        for side in (-1, 0, 1):
            moved[:, covariate] = x[:, covariate] + side * step
            z = self.transform(moved)
            means.append(
                self.pilot.link.compute_mean(self._apply_step(z, self.pilot.predict_predictor(z)))
            )
        before, after = np.diff(means, axis=0)
        # Where one side crosses a jump, the other has the slope.
        is_jump = np.abs(after - before) > JUMP_SIZE
        change = np.where(
            is_jump, np.where(np.abs(before) < np.abs(after), before, after), (before + after) / 2
        )
        return self.pilot.y_scale * change / step

    def _apply_step(self, z: Floats, terms: Floats) -> Floats:
        predictor = self.limit_predictor(terms)
        if self.step is None:
            return predictor
        return predictor + self.step.predict(self.get_scores(z, predictor))

    def limit_predictor(self, predictor: Floats) -> Floats:
        return np.clip(predictor, *self.pilot.link.compute_predictor(np.array(self.mean_limits)))

    def transform(self, x: Floats) -> Floats:
        if self.group_code is not None:
            x = np.column_stack([x, np.full(len(x), self.group_code)])
        return self.pilot.coordinates.transform(append_phases(x, self.cycles))

    def get_scores(self, z: Floats, predictor: Floats) -> Floats:
        return z[list(self.step_covariates)] if self.step_covariates else predictor[None]

    def convert_units(self, mean: Floats) -> Floats:
        return self.pilot.y_offset + self.pilot.y_scale * mean


@dataclass(frozen=True)
class SurfaceAverage:
    """One surface; or for a group of an effect, its own and that of both groups together."""

    surfaces: tuple[GuidedSurface, ...]
    weights: Floats

    def predict(self, x: Floats) -> Floats:
        return self.weights @ [surface.predict(x) for surface in self.surfaces]

    def predict_slopes(self, x: Floats, covariates: Sequence[int]) -> Floats:
        def predict_batch(rows: Floats) -> Floats:
            slopes = [[each.predict_slopes(rows, j) for each in self.surfaces] for j in covariates]
            return self.weights @ slopes

        return map_batches(predict_batch, x)

    def predict_limits(self, x: Floats, critical_value: float) -> Floats:
        """Return a band that also allows for the spread between the surfaces, as two rows."""
        bands = np.array([surface.predict_band(x, critical_value) for surface in self.surfaces])
        if len(bands) == 1:
            return bands[0, ::2]
        lower, center, upper = np.tensordot(self.weights, bands, 1)
        spread = critical_value * np.sqrt(self.weights @ (bands[:, 1] - center) ** 2)
        return center + np.hypot([center - lower, upper - center], spread) * [[-1], [1]]
