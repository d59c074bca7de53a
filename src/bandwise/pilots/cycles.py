"""Short cycles in a covariate that lies on a lattice, such as the week in a daily series."""

from typing import NamedTuple

import numpy as np

from bandwise._utils.typing import Floats, Ints

# Lengths in lattice steps: up to a month of days or a day of hours, and then a week of hours.
CYCLE_LENGTHS = (*range(2, 32), 48, 52, 60, 168)
MIN_REPETITIONS, MAX_LATTICE_STEPS = 4, 10**6
# A cycle's normal score must exceed this. Chance gets there once in 10,000 covariates.
MIN_CYCLE_SCORE = 4.5


class Cycle(NamedTuple):
    covariate: int
    origin: float
    step: float
    length: int

    def compute_phases(self, x: Floats) -> Floats:
        return np.round((x[:, self.covariate] - self.origin) / self.step) % self.length


def find_cycle(x: Floats, candidates: Ints, residuals: Floats) -> Cycle | None:
    """Return the cycle by whose phases the standardised `residuals` differ most, if any does."""
    best, best_gain = None, -np.inf
    for j in candidates.tolist():
        values = np.unique(x[:, j])
        if len(values) < 4 * MIN_REPETITIONS:
            continue
        step = float(np.diff(values).min())
        if values[-1] - values[0] > MAX_LATTICE_STEPS * step:
            continue
        positions = (x[:, j] - values[0]) / step
        indices = np.round(positions).astype(np.int64)
        if np.abs(positions - indices).max() > 0.01:
            continue
        # Each value counts once, so that an error which its rows share cannot pass for a cycle.
        counts = np.bincount(indices)
        indices, totals = np.flatnonzero(counts), np.bincount(indices, residuals)
        totals = totals[indices] / np.sqrt(counts[indices])
        for length in (k for k in CYCLE_LENGTHS if MIN_REPETITIONS * k <= len(values)):
            phases = indices % length
            sizes = np.maximum(np.bincount(phases), 1)
            between = np.mean(np.bincount(phases, totals) ** 2 / sizes)
            ratio = between / (np.mean(totals**2) + 1e-300)
            # Wilson and Hilferty's normal approximation to χ² / df
            score = (ratio ** (1 / 3) - 1 + 2 / (9 * length)) / np.sqrt(2 / (9 * length))
            gain = length * (ratio - 3)  # Each phase has a price, so a multiple of a cycle loses.
            if score > MIN_CYCLE_SCORE and gain > best_gain:
                best, best_gain = Cycle(j, float(values[0]), step, length), gain
    return best


def append_phases(x: Floats, cycles: tuple[Cycle, ...]) -> Floats:
    return np.column_stack([x, *(cycle.compute_phases(x) for cycle in cycles)]) if cycles else x
