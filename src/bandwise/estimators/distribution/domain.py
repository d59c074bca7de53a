"""The values that a response can take: point masses, a grid or a list of values, and limits."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from bandwise._utils.typing import Floats

# A response with at most this many values, which recur, is a set of point masses.
MAX_DISCRETE_VALUES = 10
# With up to this many, it is modelled as continuous and rounded to the nearest of them.
MAX_LISTED_VALUES = 64
# Values recur if those seen once, which estimate the chance of a new one, are at most this share.
MAX_SINGLETON_SHARE = 0.02
# A point mass has this share and count. It is an extreme value, or so many times as common as
# its neighbours.
MIN_MASS_SHARE, MIN_MASS_ROWS, MIN_MASS_EXCESS, MAX_MASSES = 0.01, 5, 4.0, 6
# A grid with more steps over the range of y cannot be told from rounding error.
MAX_GRID_STEPS, MAX_DECIMALS = 1e6, 6
STEP_TOLERANCE = 1e-6  # In steps; a value this close to a grid point differs by rounding alone.
# Values crowd against a limit if this many extreme ones lie within this share of the error sd.
# A normal tail does so in under 1% of samples.
CROWDED_ROWS, CROWDED_SD_SHARE = 10, 0.2


def find_point_masses(y: Floats) -> Floats:
    """Return the sorted values that get a probability of their own."""
    values, counts = np.unique(y, return_counts=True)
    if len(values) <= 2 or (len(values) <= MAX_DISCRETE_VALUES and len(y) >= 3 * len(values)):
        return values
    neighbors = np.concatenate([[0], np.maximum(counts[:-2], counts[2:]), [0]])
    min_count = max(MIN_MASS_ROWS, MIN_MASS_SHARE * len(y))
    is_mass = counts >= np.maximum(MIN_MASS_EXCESS * neighbors, min_count)
    # An end of a discrete tail is no point mass: it is rarer than the values next to it.
    is_mass[[0, -1]] &= MIN_MASS_EXCESS * counts[[0, -1]] > counts[[1, -2]]
    indices = np.flatnonzero(is_mass)
    masses = values[np.sort(indices[np.argsort(-counts[indices], kind="stable")[:MAX_MASSES]])]
    return values if len(values) - len(masses) <= 2 else masses


@dataclass(frozen=True)
class ResponseDomain:
    """Where the values that are no point masses lie."""

    lower: float
    upper: float
    origin: float
    step: float  # 0 without a grid
    decimals: int | None  # Of every value, if they are so few that rounding restores them exactly
    values: Floats  # Empty unless the values are few and on no grid

    @classmethod
    def from_sample(cls, y: Floats, masses: Floats, bounds: tuple[float, float]) -> Self:
        """A point mass beyond all of `y` is a limit, as zeros and top-coding are."""
        values, counts = np.unique(y, return_counts=True)
        step, origin = _find_step(values), float(values[0])
        is_recurring = np.sum(counts == 1) <= MAX_SINGLETON_SHARE * len(y)
        is_dense_grid = step > 0 and np.ptp(values) / step <= 2 * len(values)
        if len(values) <= MAX_LISTED_VALUES and is_recurring and not is_dense_grid:
            return cls(origin, float(values[-1]), origin, 0.0, None, values)
        decimals = next((k for k in range(MAX_DECIMALS + 1) if _has_decimals(values, k)), None)
        step = step or (0.0 if decimals is None else 10.0**-decimals)
        margin = STEP_TOLERANCE * step
        lower = max(bounds[0] - margin, masses[masses < values[0]].max(initial=-np.inf) + margin)
        upper = min(bounds[1] + margin, masses[masses > values[-1]].min(initial=np.inf) - margin)
        if step:
            lower = max(origin + step * np.ceil((lower - origin) / step), bounds[0])
            upper = min(origin + step * np.floor((upper - origin) / step), bounds[1])
        return cls(float(lower), float(upper), origin, step, decimals, np.zeros(0))

    def add_crowded_limits(self, y: Floats, error_sds: Floats) -> Self:
        """Make a limit of an extreme value, if others lie closer to it than an error's tail would.

        `error_sds` are those of the rows with the least and the greatest y.
        """
        ordered, limits = np.sort(y), [self.lower, self.upper]
        for side, end in enumerate((ordered, ordered[::-1])):
            width = abs(end[CROWDED_ROWS - 1] - end[0]) + self.step
            if width < CROWDED_SD_SHARE * error_sds[side] and abs(limits[side] - end[0]) > width:
                limits[side] = float(end[0])
        return replace(self, lower=limits[0], upper=limits[1])

    def project(self, y: Floats) -> Floats:
        """Return the nearest values of the domain."""
        if len(self.values):
            return self.values[np.searchsorted((self.values[1:] + self.values[:-1]) / 2, y)]
        if self.step:
            y = self.origin + self.step * np.round((y - self.origin) / self.step)
        y = np.clip(y, self.lower, self.upper)
        return y if self.decimals is None else np.round(y, self.decimals)

    def find_cuts(self, thresholds: Floats) -> Floats:
        """Return the largest values that `project` maps to at most `thresholds`."""
        if len(self.values):
            cuts = np.concatenate([[-np.inf], (self.values[1:] + self.values[:-1]) / 2, [np.inf]])
            return cuts[np.searchsorted(self.values, thresholds, "right")]
        cuts = thresholds
        if self.step:
            step_counts = np.floor((thresholds - self.origin) / self.step + STEP_TOLERANCE)
            cuts = self.origin + self.step * (step_counts + 0.5)
        cuts = np.where(thresholds >= self.upper, np.inf, cuts)
        return np.where(thresholds < self.lower, -np.inf, cuts)


def _find_step(values: Floats) -> float:
    """Return the greatest common divisor of the gaps between sorted values, or 0."""
    gaps, extent = np.diff(values), float(np.ptp(values))
    step = float(gaps.min())
    while step > extent / MAX_GRID_STEPS:
        remainders = np.abs(gaps - step * np.round(gaps / step))
        if not len(inexact := np.flatnonzero(remainders > 1e-4 * step)):
            return float(f"{extent / round(extent / step):.12g}")
        step = float(remainders[inexact[gaps[inexact].argmin()]])
    return 0.0


def _has_decimals(values: Floats, decimals: int) -> bool:
    # Every float beyond 2^53 is an integer, and a few values rule out most counts of decimals.
    is_small = np.abs(values[[0, -1]]).max() < 2**53 / 10**decimals
    return bool(is_small and all((np.round(v, decimals) == v).all() for v in (values[:9], values)))
