"""The average of the locally adaptive spline and the stationary processes."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from bandwise._utils.typing import Floats
from bandwise.numerics.piecewise import compute_knot_curvatures
from bandwise.pilots.adaptive.jumps import JumpEvidence
from bandwise.pilots.adaptive.stationary import INVERSE_LENGTH_SCALES, fit_stationary_processes
from bandwise.pilots.adaptive.trend import Trend, WorkingProblem, fit_adaptive_trend

# A model's weight is exp(-score / this). Twice the Bayesian value hedges against the score's noise.
SCORE_TEMPERATURE = 4.0
STATIONARY_LOG_PRIOR = 1.0  # Log odds against the spline, whose local penalties flatter its score
MIN_STEP_WEIGHT = 0.2  # Less likely steps are dropped, since even a faint one spoils a derivative.
MAX_STATIONARY_DF = 2 * INVERSE_LENGTH_SCALES[-1]  # The processes cannot follow a finer function.


@dataclass(frozen=True)
class TrendAverage:
    problem: WorkingProblem
    trends: list[Trend]
    weights: Floats
    location_cdfs: list[tuple[Floats, Floats]]  # Of the first trend's steps

    @classmethod
    def from_trend(cls, problem: WorkingProblem, trend: Trend, jumps: JumpEvidence) -> Self:
        """Average `trend` with the processes, and both with fits that have no doubtful steps."""
        trends, log_priors = [], []
        splines = [trend, fit_adaptive_trend(problem)[0]] if jumps.is_ambiguous else [trend]
        for spline in splines:
            trends.append(spline)
            log_priors.append(0.0)
            if spline.effective_df < MAX_STATIONARY_DF and len(problem.x) > 3:
                trends.append(_fit_stationary_trend(problem, spline))
                log_priors.append(STATIONARY_LOG_PRIOR)
        excess_scores = [other.compute_excess_score(problem, trend) for other in trends[1:]]
        scores = np.array([0, *excess_scores])
        weights = np.exp(np.array(log_priors) - (scores - scores.min()) / SCORE_TEMPERATURE)
        has_steps, cdfs = np.array([t.has_steps for t in trends]), jumps.location_cdfs
        if weights[has_steps].sum() < MIN_STEP_WEIGHT * weights.sum():
            trends, weights, cdfs = trends[has_steps.sum() :], weights[~has_steps], []
        return cls(problem, trends, weights / weights.sum(), cdfs)

    @property
    def effective_df(self) -> float:
        return float(self.weights @ [trend.effective_df for trend in self.trends])

    @property
    def step_weight(self) -> float:
        return float(self.weights @ [trend.has_steps for trend in self.trends])

    def evaluate(self, x: Floats) -> Floats:
        """Return rows for the mixture's mean, its variance, and the curvature of its splines."""
        basis, steps = self.problem.basis, self.trends[0].steps
        design = basis.build_design(x)
        means = np.array([design.multiply(trend.coefficients) for trend in self.trends])
        covariance = np.einsum("k,kij->ij", self.weights, [t.covariance for t in self.trends])
        variance = np.maximum(design.compute_quadratic(covariance), 0)
        if steps.indices:
            has_steps = np.array([trend.has_steps for trend in self.trends])
            cdfs = np.array([np.interp(x, *cdf) for cdf in self.location_cdfs])
            means[has_steps] += steps.heights @ cdfs
            location_variance = steps.heights**2 @ np.abs(cdfs * (1 - cdfs))
            step_variance = steps.compute_variance(design, cdfs) + location_variance
            variance += self.step_weight * step_variance
        mean = self.weights @ means
        variance += self.weights @ (means - mean) ** 2
        coefficients = self.weights @ [trend.coefficients for trend in self.trends]
        curvature = np.interp(x, basis.breakpoints, compute_knot_curvatures(basis, coefficients))
        return np.array([mean, variance, curvature])


def _fit_stationary_trend(problem: WorkingProblem, spline: Trend) -> Trend:
    """Fit the processes to the response less the steps of `spline`."""
    steps = spline.steps
    smooth = problem.subtract(steps.evaluate(len(problem.x))) if steps.indices else problem
    data_range, spline_df = (problem.x[0], problem.x[-1]), spline.effective_df - len(steps.indices)
    posterior = fit_stationary_processes(problem.basis, smooth.system, data_range, spline_df)
    return Trend.from_posterior(problem, *posterior, steps)
