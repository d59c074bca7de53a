"""The distribution of standardised residuals, as increasing maps of a standard normal variable.

One table has the pooled quantiles. Each warp has the kernel-weighted distribution, along one score,
of the normal scores that the tables before it leave. Their composition has no crossing quantiles.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple, Self

import numpy as np
lazy from scipy.special import ndtr, ndtri

from bandwise._utils.typing import Floats, Ints
from bandwise.estimators.distribution.tables import (
    GRID,
    GRID_LIMIT,
    GRID_STEP,
    evaluate_table,
    interpolate_tables,
    invert_table,
    tabulate_quantiles,
)
from bandwise.numerics.arrays import as_readonly

# The lattice of a score has nodes at its quantiles, or one for each of at most so many levels.
NODE_COUNT, MAX_LEVELS = 32, 64
BANDWIDTHS = np.array([0.015, 0.03, 0.06, 0.11, 0.2, 0.35, 1.0])  # In shares of the rows
# A local line and a level's mean are shrunk as if so many more rows had the pooled shape.
LINE_PRIOR_ROWS, LEVEL_PRIOR_ROWS = 1.0, 10.0
# What each polynomial of the local density must gain, in χ²: more for a higher degree.
DEGREE_COSTS = 1.5 + 0.75 * np.arange(6)
# A warp must gain this χ² beyond those costs, plus twice the log of the number of scores.
MIN_GAIN = 6.0
MAX_WARPS, MAX_WARP_ROWS = 4, 40_000
# One warp lowers the density by this factor at most, which keeps it positive.
MIN_DENSITY_RATIO = 0.05


@dataclass(frozen=True)
class Warp:
    """For each node of one score, the quantiles at GRID of a variable that is about normal."""

    score: int
    knots: Floats  # The score at each node. Empty for codes, whose nodes follow one for code -1.
    table: Floats  # (nodes, GRID)

    def evaluate(self, scores: Sequence[Floats], z: Floats) -> Floats:
        return self._map_values(scores, z, is_inverse=False)

    def invert(self, scores: Sequence[Floats], values: Floats) -> Floats:
        return self._map_values(scores, values, is_inverse=True)

    def _map_values(self, scores: Sequence[Floats], values: Floats, *, is_inverse: bool) -> Floats:
        knots = self.knots if len(self.knots) else np.arange(len(self.table)) - 1.0
        arrays = self.table, knots, scores[self.score], np.atleast_2d(values)
        table, knots, score, values = map(as_readonly, arrays)
        return interpolate_tables(table, knots, score, values, is_inverse)


@dataclass(frozen=True)
class ShapeModel:
    """Each of `scores` has shape (n,), and residuals and normal scores have shape (n, k)."""

    pooled: Floats
    warps: tuple[Warp, ...]

    @classmethod
    def fit(
        cls, residuals: Floats, weights: Floats, scores: Sequence[Floats], level_counts: Ints
    ) -> Self:
        """Rows are in a pseudo-random order, and `weights` sum to the effective sample size."""
        pooled, rows = tabulate_quantiles(residuals, weights), slice(MAX_WARP_ROWS)
        z, weights = invert_table(pooled, residuals[rows, None]), weights[rows]
        scores, warps = [score[rows] for score in scores], list[Warp]()
        lattices = {
            j: _Lattice.from_score(score, weights, int(level_counts[j]))
            for j, score in enumerate(scores)
            if level_counts[j] <= MAX_LEVELS and np.ptp(score) > 0
        }
        while lattices and len(warps) < MAX_WARPS:
            features = _build_polynomials()[1].T[:, np.searchsorted(GRID, z[:, 0])]
            features = weights * (features - np.average(features, 1, weights)[:, None])
            fits = {j: lattice.smooth_features(features) for j, lattice in lattices.items()}
            best = max(fits, key=lambda j: round(fits[j][0], 6))
            gain, coefficients = fits[best]
            if gain < MIN_GAIN + 2 * np.log(len(lattices) + 1):
                break
            warps.append(Warp(best, lattices[best].knots, _tabulate_densities(coefficients)))
            z = warps[-1].invert(scores, z)
        return cls(pooled, tuple(warps))

    def compute_pooled_quartiles(self) -> Floats:
        return evaluate_table(self.pooled, ndtri(np.array([0.25, 0.75])))

    def compute_residuals(self, scores: Sequence[Floats], z: Floats) -> Floats:
        for warp in reversed(self.warps):
            z = warp.evaluate(scores, z)
        return evaluate_table(self.pooled, z)

    def compute_normal_scores(self, scores: Sequence[Floats], residuals: Floats) -> Floats:
        z = invert_table(self.pooled, residuals)
        for warp in self.warps:
            z = warp.invert(scores, z)
        return z


class _Lattice(NamedTuple):
    knots: Floats
    nodes: Ints  # The nearest one to each row
    totals: Floats  # The weight at each node
    smoothers: Floats  # (bandwidths, nodes, nodes): from sums at the nodes to local linear fits

    @classmethod
    def from_score(cls, score: Floats, weights: Floats, level_count: int) -> Self:
        if level_count:
            nodes = score.astype(np.int64) + 1
            totals = np.bincount(nodes, weights, level_count + 1).astype(float)
            return cls(np.zeros(0), nodes, totals, np.diag(1 / (totals + LEVEL_PRIOR_ROWS))[None])
        ranks = (np.arange(NODE_COUNT) + 0.5) / NODE_COUNT * len(score)
        knots = np.unique(np.sort(score)[ranks.astype(int)])
        knots = knots if len(knots) > 1 else np.array([score.min(), score.max()])
        # An irrational share keeps round values off the boundaries between nodes.
        nodes = np.searchsorted(knots[:-1] + np.diff(knots) * (np.pi / 6.28), score)
        totals = np.bincount(nodes, weights, len(knots)).astype(float)
        shares = (np.cumsum(totals) - totals / 2) / totals.sum()
        gaps, bandwidths = shares - shares[:, None], BANDWIDTHS[:, None, None]
        kernel = np.exp(-0.5 * (gaps / bandwidths) ** 2)
        s0, s1, s2 = ((kernel * gaps**k) @ totals[:, None] for k in range(3))
        s0, s2 = s0 + LINE_PRIOR_ROWS, s2 + LINE_PRIOR_ROWS * np.minimum(bandwidths**2, 1 / 12)
        return cls(knots, nodes, totals, kernel * (s2 - s1 * gaps) / (s0 * s2 - s1**2))

    def smooth_features(self, features: Floats) -> tuple[float, Floats]:
        """Return the best leave-one-out gain, and the shrunk local means of weighted `features`."""
        sums, squares = (
            np.column_stack([np.bincount(self.nodes, row, len(self.totals)) for row in rows])
            for rows in (features, features**2)
        )
        fits = self.smoothers @ sums
        cross = (sums * fits).sum(axis=1) - self.smoothers.diagonal(0, 1, 2) @ squares
        norms = self.totals @ fits**2 + 1e-12
        slopes = np.clip(cross / norms, 0, 1)
        gains = np.maximum(slopes * (2 * cross - slopes * norms) - DEGREE_COSTS, 0)
        best = gains.sum(axis=1).argmax()
        shrinkage = slopes[best] * gains[best] / (gains[best] + DEGREE_COSTS)
        return float(gains[best].sum()), fits[best] * shrinkage


@cache
def _build_polynomials() -> tuple[Floats, Floats]:
    """Return the probability between the cuts of GRID, and bounded orthonormal polynomials."""
    probabilities = np.diff(ndtr(GRID), prepend=0, append=1)
    centers = np.append(GRID, GRID_LIMIT + GRID_STEP) - GRID_STEP / 2
    powers = np.vander(np.tanh(centers / GRID_LIMIT), len(DEGREE_COSTS) + 1, increasing=True)
    root = np.sqrt(probabilities)[:, None]
    return probabilities, (np.linalg.qr(root * powers)[0] / root)[:, 1:]


def _tabulate_densities(coefficients: Floats) -> Floats:
    """Return the quantiles at GRID of the normal density times 1 + each row's polynomial."""
    probabilities, polynomials = _build_polynomials()
    ratios = np.maximum(1 + coefficients @ polynomials.T, MIN_DENSITY_RATIO)
    totals = np.cumsum(probabilities * ratios, axis=1)
    return np.array([invert_table(row, GRID) for row in ndtri(totals[:, :-1] / totals[:, -1:])])
