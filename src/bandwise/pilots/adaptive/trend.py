"""Splines plus steps, fitted to a response of known precision, and the score that compares them."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from bandwise._utils.typing import Floats, Ints
from bandwise.numerics.bspline import BandedDesign, Spline, SplineBasis
from bandwise.pilots.spline.pilot import adapt_penalties

# The penalty on a degree of freedom, in squared standardised residuals. Akaike's 2 is too low,
# because the trace of the smoother omits what choosing local penalties takes from the data.
DF_PENALTY = 3.0
POINTS_PER_LOCATION = 3  # About how many neighbouring locations of a step the data confuse
JUMP_PRIOR_PENALTY = 3.0  # Twice the log odds against any jump; spurious ones spoil derivatives.
# In units of a knot's data. A looser spline would ring around a jump and hide its location.
MIN_SCREENING_PENALTY = 8.0


@dataclass(frozen=True)
class WorkingProblem:
    """A weighted least-squares problem at sorted `x`, whose weights are precisions."""

    x: Floats
    basis: SplineBasis
    design: BandedDesign
    weights: Floats
    weighted_response: Floats
    bin_starts: Ints  # Points of different bins have independent errors.

    @cached_property
    def system(self) -> Floats:
        return self.design.build_system(self.weights, self.weighted_response, self.basis.size)

    @property
    def jump_penalty(self) -> float:
        """The penalty on a step, which grows with the number of locations that it could have."""
        return float(2 * np.log(len(self.x) / POINTS_PER_LOCATION + 1)) + JUMP_PRIOR_PENALTY

    def subtract(self, offset: Floats) -> Self:
        return replace(self, weighted_response=self.weighted_response - self.weights * offset)

    def fit_global_spline(self) -> Spline:
        return Spline.fit_reml(self.basis, self.system, self.basis.penalty_weights)

    def compute_squares(self, fitted: Floats) -> Floats:
        """Return each bin's squared standardised residual."""
        residuals, weights = self.weighted_response - self.weights * fitted, self.weights
        if len(self.bin_starts) < len(fitted):
            residuals, weights = (np.add.reduceat(c, self.bin_starts) for c in (residuals, weights))
        return residuals**2 / np.maximum(weights, 1e-300)

    def compute_df(self, covariance: Floats) -> float:
        """Return the trace of the smoother whose posterior covariance has this band."""
        return float(np.einsum("ij,ij,j", self.system[:, :4], covariance, [1.0, 2, 2, 2]))


@dataclass(frozen=True)
class Steps:
    """Steps, each of which starts at the point with its index."""

    indices: tuple[int, ...]
    heights: Floats
    covariance: Floats
    smooths: Floats  # Per step, the spline coefficients that would absorb a unit of its height

    @classmethod
    def from_spline(cls, problem: WorkingProblem, spline: Spline, indices: tuple[int, ...]) -> Self:
        """Estimate the heights jointly with a spline that has the penalties of `spline`."""
        columns = build_step_columns(indices, len(problem.x))
        weighted = columns * problem.weights
        products = np.array(
            [problem.design.build_system(row, row, problem.basis.size)[:, 4] for row in weighted]
        )
        smooths = np.array([spline.multiply_covariance(row) for row in products])
        totals = weighted.sum(axis=1)
        information = np.minimum(totals, totals[:, None]) - products @ smooths.T
        covariance = np.linalg.pinv(information + np.diag(1e-12 * totals), hermitian=True)
        scores = (columns * problem.weighted_response).sum(axis=1) - smooths @ problem.system[:, 4]
        return cls(indices, covariance @ scores, covariance, smooths)

    def compute_variance(self, design: BandedDesign, columns: Floats) -> Floats:
        """Return the variance that the heights add, given each step's value at `design`'s rows."""
        unabsorbed = columns - [design.multiply(smooth) for smooth in self.smooths]
        return np.abs(((self.covariance @ unabsorbed) * unabsorbed).sum(axis=0))

    def evaluate(self, point_count: int) -> Floats:
        increments = np.zeros(point_count)
        increments[list(self.indices)] = self.heights
        return np.cumsum(increments)


NO_STEPS = Steps((), np.empty(0), np.empty((0, 0)), np.empty((0, 0)))


@dataclass(frozen=True)
class Trend:
    """One model's posterior: B-spline coefficients, the band of their covariance, and steps."""

    coefficients: Floats
    covariance: Floats
    steps: Steps
    fitted: Floats  # At the problem's points
    effective_df: float

    @classmethod
    def from_posterior(
        cls, problem: WorkingProblem, coefficients: Floats, covariance: Floats, steps: Steps
    ) -> Self:
        fitted = problem.design.multiply(coefficients)
        if steps.indices:
            fitted += steps.evaluate(len(fitted))
        effective_df = problem.compute_df(covariance) + len(steps.indices)
        return cls(coefficients, covariance, steps, fitted, effective_df)

    @property
    def has_steps(self) -> bool:
        return bool(self.steps.indices)

    def compute_excess_score(self, problem: WorkingProblem, reference: Trend) -> float:
        """Return the penalised deviance less that of `reference`.

        The deviance is Student's, with the kurtosis of the reference's residuals, so that a model
        gains little by following a few large errors.
        """
        squares, reference_squares = (problem.compute_squares(t.fitted) for t in (self, reference))
        kurtosis = np.mean(reference_squares**2) / (reference_squares.mean() ** 2 + 1e-300)
        df = 4 + 6 / max(kurtosis - 3, 1e-3)
        return float(
            (df + 1) * np.log((df - 2 + squares) / (df - 2 + reference_squares)).sum()
            + DF_PENALTY * (self.effective_df - reference.effective_df)
            + problem.jump_penalty * (len(self.steps.indices) - len(reference.steps.indices))
        )


def build_step_columns(indices: tuple[int, ...], point_count: int) -> Floats:
    """Return a row per step, which is 0 before its index and 1 from there on."""
    return (np.arange(point_count) >= np.array(indices)[:, None]).astype(float)


def fit_adaptive_trend(
    problem: WorkingProblem, jump_indices: tuple[int, ...] = ()
) -> tuple[Trend, Trend]:
    """Fit a spline with local penalties and steps at `jump_indices`.

    Also returns a stiffer fit with one global penalty, whose residuals show further jumps.
    """
    steps, global_spline = NO_STEPS, problem.fit_global_spline()
    # Removing the steps stiffens the spline, which in turn sharpens their heights.
    for _ in range(2 if jump_indices else 0):
        steps = Steps.from_spline(problem, global_spline, jump_indices)
        global_spline = problem.subtract(steps.evaluate(len(problem.x))).fit_global_spline()
    stiff, system = global_spline, global_spline.system
    floor = MIN_SCREENING_PENALTY * system[:, 0].mean()
    if stiff.penalty.min() < floor:
        stiff = Spline.from_penalty(problem.basis, system, np.maximum(stiff.penalty, floor))
    screening_trend = Trend.from_posterior(problem, stiff.coefficients, stiff.covariance, steps)
    spline = adapt_penalties(global_spline)
    coefficients = spline.coefficients
    if jump_indices:
        previous_heights, steps = steps.heights, Steps.from_spline(problem, spline, jump_indices)
        coefficients = coefficients - (steps.heights - previous_heights) @ steps.smooths
    return Trend.from_posterior(problem, coefficients, spline.covariance, steps), screening_trend
