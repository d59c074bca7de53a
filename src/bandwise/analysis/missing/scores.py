"""Donors that are near a recipient in the scores of the conditional distributions.

Given its scores, a column is independent of the covariates, so the distance to the nearest donors
does not grow with the number of covariates.
"""

import math
from collections.abc import Sequence

import numpy as np
lazy from scipy.spatial import KDTree

from bandwise._utils.typing import Floats, Ints
from bandwise.analysis.missing.donors import Cells
from bandwise.estimators.distribution.model import ConditionalDistribution

# A recipient draws from at least this many donors. Fewer would reuse them more, and more would
# blur the scores; predictive mean matching takes 5 to 10.
NEIGHBOR_COUNT = 8
# Rows whose scores agree to this distance, in error standard deviations, form one cell.
CELL_WIDTH = 0.02
# More scores are reduced to their principal components, in which a k-d tree is still fast.
MAX_SCORES = 8
# Newton's steps towards balance, and their greatest length. Together they bound the tilt where
# recipients lie beyond all donors, as the ridge does where a score hardly varies.
BALANCING_STEPS, MAX_TILT_STEP, TILT_RIDGE = 6, 2.0, 1e-4


def compute_scores(distributions: Sequence[ConditionalDistribution]) -> Floats:
    """Return (rows, k) coordinates in which distance approximates the Fisher information metric."""
    parts = []
    for distribution in distributions:
        probabilities = distribution.mass_probabilities
        if (continuous := distribution.continuous) is not None:
            remainder = np.maximum(1 - probabilities.sum(axis=1), 0)
            # Location and scale count only as far as the continuous part can occur.
            location = continuous.location / np.median(continuous.scale)
            for values in (location, math.sqrt(2) * np.log(continuous.scale)):
                parts.append((values - np.median(values)) * np.sqrt(remainder))
            parts.append(2 * np.sqrt(remainder))
        parts.extend(2 * np.sqrt(probabilities.T))
    scores = np.column_stack(parts)
    scores -= scores.mean(axis=0)
    variances, axes = np.linalg.eigh(scores.T @ scores / len(scores))
    count = int(np.count_nonzero(variances > (CELL_WIDTH / 10) ** 2))
    return scores @ axes[:, -min(max(count, 1), MAX_SCORES) :]


def draw_nearest_donors(
    donor_scores: Floats,
    weights: Floats,
    recipient_scores: Floats,
    recipient_weights: Floats,
    draws: int,
    rng: np.random.Generator,
) -> Ints:
    """Return (draws, recipients) indices of neighbours, each drawn by its sampling weight."""
    steps = np.full(donor_scores.shape[1], CELL_WIDTH)
    donors = Cells.from_rows(donor_scores, steps)
    recipients = Cells.from_rows(recipient_scores, steps)
    cumulative = np.append(0, np.cumsum(weights[donors.order] / weights.max()))
    sizes, masses = donors.sizes, np.diff(cumulative[donors.bounds]) + 1e-300
    cells = KDTree(donors.x).query(recipients.x, np.arange(min(NEIGHBOR_COUNT, len(sizes))) + 1)[1]
    is_needed = np.cumsum(sizes[cells], axis=1) - sizes[cells] < NEIGHBOR_COUNT
    shares = np.add.reduceat(recipient_weights[recipients.order], recipients.bounds[:-1])
    offsets = donors.x[cells] - recipients.x[:, None]
    probabilities = _balance_scores(masses[cells] * is_needed, offsets, shares / shares.sum())
    own = np.repeat(np.arange(len(recipients.x)), recipients.sizes)
    thresholds = np.cumsum(probabilities, axis=1)[own, :-1]
    indices = np.empty((draws, len(own)), np.int64)
    for drawn in indices:
        cell = cells[own, (rng.random((len(own), 1)) * (1 - 1e-12) > thresholds).sum(axis=1)]
        start, stop = donors.bounds[cell], donors.bounds[cell + 1]
        heights = cumulative[start] + rng.random(len(own)) * masses[cell]
        ranks = np.clip(np.searchsorted(cumulative, heights, "right") - 1, start, stop - 1)
        drawn[recipients.order] = donors.order[ranks]
    return indices


def _balance_scores(masses: Floats, offsets: Floats, shares: Floats) -> Floats:
    """Return the neighbours' probabilities, tilted so that their mean score is the recipients'.

    Neighbours lie mostly on the side where donors are dense. The exponential tilt is the least
    change that removes this offset (entropy balancing), and acts where neighbours are far apart.
    """
    tilt, size = np.zeros(offsets.shape[2]), offsets.shape[2]
    for _ in range(BALANCING_STEPS):
        exponents = np.where(masses > 0, offsets @ tilt, -np.inf)
        probabilities = masses * np.exp(exponents - exponents.max(axis=1, keepdims=True))
        probabilities /= probabilities.sum(axis=1, keepdims=True)
        means = np.einsum("ij,ijk->ik", probabilities, offsets)
        deviations = (offsets - means[:, None]).reshape(-1, size)
        hessian = deviations.T * (probabilities * shares[:, None]).ravel() @ deviations
        gradient = shares @ means + TILT_RIDGE * tilt
        step = np.linalg.solve(hessian + TILT_RIDGE * np.eye(size), gradient)
        tilt -= step / max(np.linalg.norm(step) / MAX_TILT_STEP, 1)
    return probabilities
