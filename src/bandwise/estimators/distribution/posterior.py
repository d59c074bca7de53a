"""Draws of a term pilot's coefficients and error scale, given rows other than the fitted ones."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from bandwise._utils.typing import Floats
from bandwise.data.observations import Observations, add_tuples
from bandwise.pilots.terms.equations import Linearization
from bandwise.pilots.terms.pilot import TermPilot
from bandwise.pilots.terms.surface import TermSurface

# The shrinkage that suits prediction biases what is estimated from imputed data: pooled
# coefficients by 5 to 10%. Draws keep this share of the prior's precision.
PRIOR_WEIGHT = 0.25
# The least weight of the fitted coefficients in an update, which keeps a singular refit defined.
MIN_PRIOR_PRECISION = 1e-3
# With more rows the Gram matrix hardly changes between updates, and is not computed again.
MAX_GRAM_ROWS = 5000
# Where classes are almost separated a Newton step overshoots, so these shares of it are compared.
STEP_SIZES = 0.5 ** np.arange(6)
# A χ² with fewer degrees of freedom would draw an error scale of infinite variance.
MIN_SCALE_DF = 3.0


class _Sums(NamedTuple):
    """Of the loadings. Batches add, which concatenates the lists."""

    gram: Floats
    cross: Floats
    residuals: list[Floats]
    leverages: list[Floats]


class _Problem(NamedTuple):
    """The best surface, linearised so that the errors have a variance of 1."""

    surface: TermSurface
    z: Floats
    weights: Floats
    linearization: Linearization

    @classmethod
    def from_rows(cls, pilot: TermPilot, rows: Observations, weight_scale: float) -> Self:
        surface, z = pilot.best_surface, pilot.coordinates.transform(rows.x)
        y, weights = (rows.y - pilot.y_offset) / pilot.y_scale, rows.weights * weight_scale
        components, precisions = surface.predict_components(z), weights / pilot.working_variance
        linearization = Linearization.from_fit(components, pilot.errors, z, y, precisions)
        return cls(surface, z, weights, linearization)

    def compute_loadings(self) -> Floats:
        """Return the design in the coordinates where the fitted posterior is standard normal."""
        root = self.surface.covariance_root.astype(np.float32)
        return np.hstack([root @ values for _, values in self._iterate_chunks()])

    def compute_sums(self) -> _Sums:
        loadings, residuals = self.compute_loadings(), self.linearization.residuals
        gram, cross = loadings @ loadings.T, loadings @ residuals.astype(np.float32)
        leverages = np.einsum("ij,ij->j", loadings, loadings).astype(float)
        return _Sums(gram.astype(float), cross.astype(float), [residuals], [leverages])

    def project_residuals(self, residuals: Floats) -> Floats:
        """Return the loadings times `residuals`, without forming the loadings."""
        chunks = self._iterate_chunks()
        sums = sum(values @ residuals[rows].astype(np.float32) for rows, values in chunks)
        return self.surface.covariance_root @ sums

    def _iterate_chunks(self) -> Iterator[tuple[slice, Floats]]:
        return self.surface.basis.iterate_chunks(self.z, self.linearization.multipliers, np.float32)


@dataclass(frozen=True)
class Posterior:
    """A fitted pilot with its prior, in the coordinates where its posterior is standard normal."""

    pilot: TermPilot
    prior_precision: Floats
    prior_gradient: Floats
    unit_gram: Floats  # For a row of weight 1
    mean_square: float  # Of the fitted rows' working residuals

    @classmethod
    def from_fit(cls, pilot: TermPilot, rows: Observations) -> tuple[Self, Floats]:
        """Return the posterior, and the leverage of each of the fitted `rows`."""
        weight_scale = rows.compute_weight_scale()

        def summarize_batch(batch: Observations) -> _Sums:
            return _Problem.from_rows(pilot, batch, weight_scale).compute_sums()

        sums: _Sums = rows.reduce(summarize_batch, add_tuples)
        gram, cross, count = sums.gram, sums.cross, weight_scale * rows.weights.sum()
        residuals, leverages = np.concatenate(sums.residuals), np.concatenate(sums.leverages)
        values, vectors = np.linalg.eigh(gram)
        eigenvalues = np.maximum(PRIOR_WEIGHT * (1 - values), MIN_PRIOR_PRECISION)
        precision = (vectors * eigenvalues) @ vectors.T
        gradient = -PRIOR_WEIGHT * cross
        step = np.linalg.solve(precision + gram, gradient + cross)
        mean_square = _compute_residual_squares(residuals, gram, cross, step) / count
        return cls(pilot, precision, gradient, gram / count, mean_square), leverages

    def draw(self, rows: Observations, rng: np.random.Generator) -> tuple[TermPilot, float]:
        """Return a pilot after one perturbed Newton step on `rows`, and a factor for its scale."""
        problem = _Problem.from_rows(self.pilot, rows, rows.compute_weight_scale())
        is_binary = self.pilot.errors.is_binary
        residuals, count = problem.linearization.residuals, problem.weights.sum()
        if is_binary:
            # A normal posterior would put mass on the wrong side of a separation, as between
            # smokers and the doses of non-smokers. A multiplier bootstrap does not.
            residuals = residuals * (1 + rng.standard_normal(len(residuals)))
        if len(residuals) <= MAX_GRAM_ROWS:
            loadings = problem.compute_loadings()
            gram, cross = (loadings @ loadings.T).astype(float), loadings @ residuals
        else:
            gram, cross = count * self.unit_gram, problem.project_residuals(residuals)
        precision, factor = self.prior_precision + gram, 1.0
        step = np.linalg.solve(precision, self.prior_gradient + cross)
        if is_binary:
            step *= self._choose_step_size(problem, rows.y, step, self.prior_gradient + cross)
        else:
            df = max(count - self.pilot.effective_df, MIN_SCALE_DF)
            mean_square = _compute_residual_squares(residuals, gram, cross, step) / count
            factor = float(np.sqrt(mean_square / self.mean_square * df / rng.chisquare(df)))
            normal = factor * rng.standard_normal(len(step))
            step += np.linalg.solve(np.linalg.cholesky(precision).T, normal)
        coefficients = problem.surface.coefficients + step @ problem.surface.covariance_root
        surface = replace(problem.surface, coefficients=coefficients)
        return replace(self.pilot, surfaces=(surface,), weights=np.ones(1)), factor

    def _choose_step_size(
        self, problem: _Problem, y: Floats, step: Floats, gradient: Floats
    ) -> float:
        """Minimise the logistic loss, plus the linear term that makes its gradient `gradient`."""
        surface, linearization = problem.surface, problem.linearization
        change = surface.basis.combine(problem.z, step @ surface.covariance_root).sum(axis=0)
        slope = gradient @ step - (linearization.residuals * linearization.row_scales) @ change
        predictors = linearization.components.predictor + np.outer(STEP_SIZES, change)
        margins = np.where(y > 0, -predictors, predictors)
        losses = (np.maximum(margins, 0) + np.log1p(np.exp(-np.abs(margins)))) @ problem.weights
        losses += STEP_SIZES * (STEP_SIZES * (step @ self.prior_precision @ step) / 2 - slope)
        return float(STEP_SIZES[losses.argmin()])


def _compute_residual_squares(
    residuals: Floats, gram: Floats, cross: Floats, step: Floats
) -> float:
    """Return the sum of squares after `step`, kept above the rounding error of single precision."""
    squares = residuals @ residuals
    remaining = squares - step @ (2 * cross - gram @ step)
    return float(max(remaining, 1e-4 * squares) + 1e-6 * len(residuals))
