"""Find the jumps of a regression function, and the posterior distribution of their locations."""

from typing import NamedTuple

import numpy as np

from bandwise._utils.typing import Floats
from bandwise.pilots.adaptive.trend import Trend, WorkingProblem, fit_adaptive_trend

# A step that scores this much worse than the spline alone is still plausible, and is kept for the
# model average to weigh.
MAX_EXCESS_SCORE = 4.0
DECISIVE_SCORE_GAIN = 20.0  # Beyond this the fits without steps would have no weight.
MAX_JUMP_COUNT, MAX_REJECTION_COUNT = 24, 2  # These bound the cost.
MIN_SEGMENT_SIZE = 4  # Points between two jumps, or a jump and an end; fewer are outliers.
LOCATION_RADIUS = 48  # Points on each side of a jump over which its location may be spread
# The information on a step's height times a cubic smoothing spline's posterior variance, which is
# constant by Silverman's equivalent kernel.
INFORMATION_TIMES_VARIANCE = 1 / 8


class JumpEvidence(NamedTuple):
    # Per step: x, and the distribution function of its location, which is linear between them
    location_cdfs: list[tuple[Floats, Floats]]
    is_ambiguous: bool  # Whether a fit without the steps is plausible too


def find_jumps(
    problem: WorkingProblem, trend: Trend, screening_trend: Trend
) -> tuple[Trend, list[int]]:
    """Add steps to `trend` while they score better than the local penalties that they replace.

    Returns the new trend, and the point index of every candidate that was tried.
    """
    candidates: list[int] = []
    is_allowed = np.zeros(len(problem.x), bool)
    is_allowed[MIN_SEGMENT_SIZE : 1 - MIN_SEGMENT_SIZE] = True
    for index in trend.steps.indices:
        is_allowed[index + 1 - MIN_SEGMENT_SIZE : index + MIN_SEGMENT_SIZE] = False
    rejection_count = 0
    while len(indices := trend.steps.indices) < MAX_JUMP_COUNT:
        residuals = problem.weighted_response - problem.weights * screening_trend.fitted
        scores = np.cumsum(residuals[::-1])[::-1]
        variance = problem.design.compute_quadratic(screening_trend.covariance)
        # Near an end or a gap the variance is one-sided, so its smaller neighbour stands in.
        variance[1:] = np.minimum(variance[1:], variance[:-1])
        statistics = is_allowed * scores**2 * variance / INFORMATION_TIMES_VARIANCE
        index = int(statistics.argmax())
        if not statistics[index] > problem.jump_penalty:
            break
        candidates.append(index)
        proposal, screening_proposal = fit_adaptive_trend(problem, (*indices, index))
        window, log_likelihoods = _compute_location_likelihood(problem, proposal, len(indices))
        best = window.start + int(np.where(is_allowed[window], log_likelihoods, -np.inf).argmax())
        if best != index:
            proposal, screening_proposal = fit_adaptive_trend(problem, (*indices, best))
        if proposal.compute_excess_score(problem, trend) < MAX_EXCESS_SCORE:
            trend, screening_trend = proposal, screening_proposal
            is_allowed[best + 1 - MIN_SEGMENT_SIZE : best + MIN_SEGMENT_SIZE] = False
            continue
        rejection_count += 1
        if rejection_count >= MAX_REJECTION_COUNT:
            break
        # The candidates within a degree of freedom describe the same feature.
        cumulative_df = np.cumsum(problem.weights * variance)
        is_allowed &= np.abs(cumulative_df - cumulative_df[index]) > 1
    return trend, candidates


def assess_jumps(problem: WorkingProblem, trend: Trend) -> JumpEvidence:
    if not trend.has_steps:
        return JumpEvidence([], False)
    cdfs = []
    for position in range(len(trend.steps.indices)):
        window, log_likelihoods = _compute_location_likelihood(problem, trend, position)
        x = problem.x[window.start - 1 : window.stop]
        masses = np.exp(log_likelihoods - log_likelihoods.max()) * np.diff(x)
        support = np.flatnonzero(masses > 1e-4 * masses.max())
        start, stop = support[0], support[-1] + 1
        cumulative = np.append(0, np.cumsum(masses[start:stop]))
        cdfs.append((x[start : stop + 1], cumulative / cumulative[-1]))
    excess_score = trend.compute_excess_score(problem, fit_adaptive_trend(problem)[0])
    return JumpEvidence(cdfs, excess_score > -DECISIVE_SCORE_GAIN)


def _compute_location_likelihood(
    problem: WorkingProblem, trend: Trend, position: int
) -> tuple[slice, Floats]:
    """Return the point indices at which step number `position` may start, and their likelihoods."""
    indices, height = trend.steps.indices, trend.steps.heights[position]
    index = indices[position]
    start = max(1, index - LOCATION_RADIUS, *(other + 1 for other in indices if other < index))
    stop = min(len(problem.x), index + LOCATION_RADIUS, *(i for i in indices if i > index))
    window = slice(start, stop)
    middle = trend.fitted[window] + height * np.where(np.arange(start, stop) < index, 0.5, -0.5)
    gains = height * (problem.weighted_response[window] - problem.weights[window] * middle)
    return window, np.cumsum(gains[::-1])[::-1]
