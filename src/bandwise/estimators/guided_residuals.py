"""The residuals of the terms, and what they support: a kernel step, and a weight for trees."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from bandwise._utils.typing import Floats, Ints
from bandwise.data.observations import Observations, map_batches
from bandwise.data.subsample import hash_rows
from bandwise.estimators.guided import GuidedSurface
from bandwise.estimators.kernel_step import MAX_SCORES, KernelStep
from bandwise.pilots.terms.pilot import TermPilot, TermSpecification
from bandwise.pilots.trees import BoostedTrees, fit_boosted_trees

# The mean of the folds' trees is better than one fold's, whose error sets the weight.
BAGGING_GAIN = 1.2
# Leverages are raised for the selection of terms, which they omit, and capped where they are crude.
LEVERAGE_FACTOR, MAX_LEVERAGE = 1.3, 0.4
# With this many rows to a degree of freedom, leverages are negligible.
ROWS_PER_DF = 100
# A residual beyond so many robust standard deviations is gross, and so many of y, unless the tail
# is skewed.
GROSS_RESIDUAL, MIN_GROSS_RESIDUAL = 8.0, 0.5


@dataclass(frozen=True)
class TermResiduals:
    """The terms' fit to a sample, from which the other parts of the estimator are chosen."""

    pilot: TermPilot
    z: Floats
    y: Floats  # With gross residuals clipped
    weights: Floats
    folds: Ints
    predictor: Floats
    mean: Floats
    scales: Floats
    left_out: Floats  # Approximate leave-one-out residuals
    sd: float

    @classmethod
    def from_surface(cls, surface: GuidedSurface, rows: Observations, is_tied: bool) -> Self:
        pilot, z = surface.pilot, surface.transform(rows.x)
        errors, winsorizer = pilot.errors, pilot.errors.winsorizer
        predictor = map_batches(lambda part: pilot.predict_predictor(part.T.copy()), z.T)
        mean, y = pilot.link.compute_mean(predictor), (rows.y - pilot.y_offset) / pilot.y_scale
        scales = errors.predict_working_scale(z, mean)
        sd = float(np.quantile(np.abs(y - mean) / scales, 0.9)) / 1.645
        if winsorizer.threshold < np.inf and not winsorizer.shift:
            threshold = max(GROSS_RESIDUAL * sd, winsorizer.threshold)
            limit = np.maximum(threshold * scales, MIN_GROSS_RESIDUAL)
            y = np.clip(y, mean - limit, mean + limit)
        leverage: Floats | float = 0.0
        if len(y) < ROWS_PER_DF * pilot.effective_df:
            slopes = pilot.link.compute_slope(predictor)
            information = (slopes / scales) ** 2 / pilot.working_variance
            leverage = LEVERAGE_FACTOR * pilot.predict_variance(z) * information
        left_out = (y - mean) / (1 - np.minimum(leverage, MAX_LEVERAGE))
        weights, folds = rows.weights / rows.weights.mean(), _number_folds(rows, is_tied)
        return cls(pilot, z, y, weights, folds, predictor, mean, scales, left_out, sd)

    def stack_trees(self, *, is_probe: bool) -> tuple[BoostedTrees, float, Floats]:
        """Return the trees, the weight that out-of-fold error gives them, and what they add.

        Half a standard error is added to a probe's weight, and taken from the final one.
        """
        counts = self.pilot.coordinates.level_counts
        trees, held_out = fit_boosted_trees(
            self.z[: len(counts)], counts, self.y, self.weights, self.folds, is_probe=is_probe
        )
        change = np.nan_to_num(held_out - (self.y - self.left_out))
        # Between least squares, which a few rows can sway, and weights that ignore the noisy ones
        weighted = change * self.weights / (1 if self.pilot.errors.is_binary else self.scales)
        norm = weighted @ change + 1e-300
        slope = weighted @ self.left_out / norm
        totals = np.bincount(self.folds, weighted * (self.left_out - slope * change))
        margin = (0.5 if is_probe else -0.5) * np.linalg.norm(totals) / norm
        return trees, float(np.clip(BAGGING_GAIN * (slope + margin), 0, 1)), change

    def add_kernel_step(
        self, surface: GuidedSurface, specification: TermSpecification
    ) -> tuple[GuidedSurface, Self]:
        numeric = np.flatnonzero(specification.level_counts == 0).tolist()
        if len(numeric) <= MAX_SCORES:
            surface = replace(surface, step_covariates=tuple(numeric))
        slopes = self.pilot.link.compute_slope(self.predictor)
        # A feature that the terms missed passes for heavy tails or a large scale: ignore both.
        residuals = (self.y - self.mean) / slopes
        weights = self.weights * slopes * (1 if self.pilot.errors.is_binary else slopes)
        scores = surface.get_scores(self.z, self.predictor)
        if (fitted := KernelStep.fit(scores, residuals, weights)) is None:
            return surface, self
        change = self.pilot.link.compute_mean(self.predictor + fitted[1]) - self.mean
        updated = replace(self, mean=self.mean + change, left_out=self.left_out - change)
        return replace(surface, step=fitted[0]), updated


def _number_folds(rows: Observations, is_tied: bool) -> Ints:
    """Rows that may share an error get one number, in the order in which their groups occur."""
    groups = rows.clusters
    if groups is None and is_tied:
        groups = hash_rows((rows.x + 0.0).view(np.int64))
    if groups is None:
        return np.arange(len(rows.y))
    _, first, inverse = np.unique(groups, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(first))[inverse]
