"""Piecewise cubic functions, as tables that are fast to evaluate and to differentiate."""

from typing import NamedTuple, Self

import numpy as np

from bandwise._utils.typing import Floats
from bandwise.numerics.arrays import as_readonly
from bandwise.numerics.bspline import SplineBasis
from bandwise.numerics.compilation import jit

# Row k differentiates the coefficients of 1, u, u² and u³ k times.
_DERIVATIVE_MATRICES = np.array(
    [np.linalg.matrix_power(np.diag([1.0, 2, 3], -1), order) for order in range(4)]
)
# Binary searches that run side by side, so that their memory loads overlap.
_SEARCH_BATCH_SIZE = 64


class PiecewiseCubic(NamedTuple):
    """A continuous function that is cubic between `breakpoints`, and constant outside them."""

    breakpoints: Floats
    coefficients: Floats  # Per interval, of the powers 0 to 3 of the position in it, from 0 to 1

    @classmethod
    def from_values(
        cls, breakpoints: Floats, values: Floats, curvatures: Floats | None = None
    ) -> Self:
        """Interpolate `values` at two or more increasing `breakpoints`; linearly by default.

        `curvatures` has two rows: the second derivative at each interval's start and end, with the
        range of `breakpoints` as the unit of x.
        """
        coefficients = np.zeros((len(breakpoints) - 1, 4))
        coefficients[:, 0], coefficients[:, 1] = values[:-1], values[1:] - values[:-1]
        if curvatures is not None:
            widths = np.diff(breakpoints) / (breakpoints[-1] - breakpoints[0])
            start, end = curvatures * widths**2
            coefficients[:, 2], coefficients[:, 3] = start / 2, (end - start) / 6
            coefficients[:, 1] -= start / 3 + end / 6
        return cls(breakpoints, coefficients)

    @classmethod
    def from_spline(cls, basis: SplineBasis, coefficients: Floats) -> Self:
        """Tabulate a spline between its first and last knots."""
        knots, curvatures = basis.breakpoints, compute_knot_curvatures(basis, coefficients)
        values = basis.build_design(knots).multiply(coefficients)
        return cls.from_values(knots, values, np.array([curvatures[:-1], curvatures[1:]]))

    def evaluate(self, x: Floats, derivative: int = 0) -> Floats:
        """Return the function, or its derivative of order 1 to 3, at `x`. NaN gives NaN."""
        coefficients = self.coefficients
        if derivative:
            coefficients = coefficients @ _DERIVATIVE_MATRICES[derivative]
            for _ in range(derivative):  # A power of the width could underflow.
                coefficients /= np.diff(self.breakpoints)[:, None]
        values = np.empty(len(x))
        _evaluate_cubics(
            as_readonly(self.breakpoints), as_readonly(coefficients), as_readonly(x), values
        )
        if derivative:
            values[(x < self.breakpoints[0]) | (x > self.breakpoints[-1])] = 0
        return values


def compute_knot_curvatures(basis: SplineBasis, coefficients: Floats) -> Floats:
    """Return a spline's second derivative at its knots, with their range as the unit of x."""
    knots = basis.knots
    slopes = 3 * np.diff(coefficients) / ((knots[4:-1] - knots[1:-4]) / basis.span)
    return 2 * np.diff(slopes) / ((knots[4:-2] - knots[2:-4]) / basis.span)


@jit
def _evaluate_cubics(breakpoints: Floats, coefficients: Floats, x: Floats, values: Floats) -> None:
    intervals = np.empty(_SEARCH_BATCH_SIZE, np.uint64)
    for start in range(0, len(x), _SEARCH_BATCH_SIZE):
        batch = x[start : start + _SEARCH_BATCH_SIZE]
        for j in range(len(batch)):
            intervals[j] = 0
        length = len(coefficients)
        while length > 1:
            half = np.uint64(length >> 1)
            for j in range(len(batch)):
                intervals[j] += half * np.uint64(breakpoints[intervals[j] + half] <= batch[j])
            length -= length >> 1
        for j in range(len(batch)):
            k = intervals[j]
            u = (batch[j] - breakpoints[k]) / (breakpoints[k + np.uint64(1)] - breakpoints[k])
            u = 0.0 if u < 0 else 1.0 if u > 1 else u
            high_terms = coefficients[k, 2] + u * coefficients[k, 3]
            values[start + j] = coefficients[k, 0] + u * (coefficients[k, 1] + u * high_terms)
