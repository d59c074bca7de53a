"""Penalised cubic splines by banded least squares, with the penalty weight chosen by REML."""

from typing import NamedTuple

import numpy as np

from bandwise._utils.typing import Floats, Ints
from bandwise.numerics.arrays import as_readonly
from bandwise.numerics.compilation import jit

# Bounds on a penalty weight, relative to the mean diagonal of X'WX. Beyond them a term is
# effectively absent or a constraint, and only worsens the condition number.
MIN_PENALTY, MAX_PENALTY = 1e-7, 1e9
# Adds a prior that is about flat in the sd of m'', since REML alone oversmooths weak curvature.
PRIOR_SLOPE = 1.1
MIN_LOG_PENALTY, MAX_LOG_PENALTY = -9.0, 60  # The REML grid, from interpolation to a straight line


class BandedDesign(NamedTuple):
    """A matrix with four adjacent entries in each row."""

    first_column: Ints
    entries: Floats

    def multiply(self, vector: Floats) -> Floats:
        out = np.empty(len(self.first_column))
        _multiply_banded(*self, vector, out)
        return out

    def compute_quadratic(self, band: Floats) -> Floats:
        """The diagonal of X V X', from the band of V."""
        out = np.empty(len(self.first_column))
        _compute_quadratic(*self, band, out)
        return out

    def build_system(self, weight: Floats, weighted_y: Floats, size: int) -> Floats:
        """The band of X'WX in four columns, and X'Wy in a fifth."""
        system = np.zeros((size, 5))
        _accumulate_system(*self, as_readonly(weight), as_readonly(weighted_y), system)
        return system


class SplineBasis:
    """Cubic B-splines on `knots`, extrapolated linearly, and the penalty ∫m''²."""

    def __init__(self, knots: Floats) -> None:
        self.low, self.span = knots[0], knots[-1] - knots[0]
        self.knots = t = np.concatenate([[knots[0]] * 3, knots, [knots[-1]] * 3])
        self.size = len(knots) + 2
        # m'' at each knot is a combination of three coefficients.
        slope = 3 / np.maximum((t[4:-1] - t[1:-4]) / self.span, 1e-40)
        support = np.maximum((t[4:-2] - t[2:-4]) / self.span, 1e-40)
        entries = np.zeros((len(knots), 4))
        entries[:, 0], entries[:, 2] = slope[:-1], slope[1:]
        entries[:, 1] = -(slope[:-1] + slope[1:])
        self.penalty_weights = entries[:, 1] ** 2 / support  # Trapezoid rule, for normalised rows
        entries /= -entries[:, 1:2]
        entries[-1] = 0, *entries[-1, :3]
        first = np.arange(len(knots))
        first[-1] -= 1
        self.penalty_matrix = BandedDesign(first, entries)

    @property
    def breakpoints(self) -> Floats:
        """The knots without the repeats at each end."""
        return self.knots[3:-3]

    def build_design(self, x: Floats) -> BandedDesign:
        rows = BandedDesign(np.empty(len(x), np.int64), np.empty((len(x), 4)))
        _evaluate_basis(self.knots, as_readonly(x), *rows)
        return rows


class Spline(NamedTuple):
    basis: SplineBasis
    system: Floats
    penalty: Floats  # Per knot
    factor: Floats
    coefficients: Floats
    covariance: Floats  # The band of the posterior covariance

    @classmethod
    def from_penalty(cls, basis: SplineBasis, system: Floats, penalty: Floats) -> Spline:
        factor, coefficients = np.empty_like(system), np.empty(basis.size)
        covariance = np.zeros((basis.size, 4))
        unit = system[:, 0].sum() / basis.size
        penalty = _clip_penalty(penalty, unit)
        _factorize_banded(system, *basis.penalty_matrix, penalty[None], factor, np.empty((1, 2)))
        _invert_banded(factor, coefficients, covariance)
        return cls(basis, system, penalty, factor, coefficients, covariance)

    @classmethod
    def fit_reml(
        cls, basis: SplineBasis, system: Floats, shape: Floats, squares: float = 0, n: float = 0
    ) -> Spline:
        """Fit with the multiple of the penalty weights `shape` that REML selects.

        Weights are precisions, unless the sample size `n` and `squares` = y'Wy are given: the error
        variance is then profiled out.
        """
        unit = system[:, 0].sum() / basis.size
        ordered = np.sort(shape)
        shape = shape * (unit / ordered[len(ordered) // 2])
        log_range = np.log(ordered[len(ordered) // 2] / ordered[len(ordered) // 8])
        max_log = min(4 * np.log(len(shape)) + 2 + log_range, MAX_LOG_PENALTY)
        logs = np.arange(MIN_LOG_PENALTY, max_log)
        penalties = _clip_penalty(np.exp(logs)[:, None] * shape, unit)
        terms = np.empty((len(logs), 2))
        _factorize_banded(system, *basis.penalty_matrix, penalties, np.empty_like(system), terms)
        deviance = -terms[:, 0]
        if n:
            rss = np.maximum(squares + deviance, 1e-12 * squares + 1e-300)
            deviance = max(n - 2, 1) * np.log(rss)
        score = deviance + terms[:, 1]
        # The posterior mean of the log penalty is continuous in the data; the mode is not.
        score += 0 if n else PRIOR_SLOPE * logs
        score[~np.isfinite(score)] = np.inf  # A trial whose factorisation broke down
        posterior = np.exp(-0.5 * (score - score.min()))
        return cls.from_penalty(basis, system, np.exp(posterior @ logs / posterior.sum()) * shape)

    def compute_knot_df(self) -> Floats:
        """The effective degrees of freedom at each knot. The linear part adds two more."""
        variances = self.basis.penalty_matrix.compute_quadratic(self.covariance)
        return np.maximum(1 - self.penalty * variances, 0)

    def draw_posterior(self, normal: Floats) -> Spline:
        """Transform standard normal variates, one per coefficient, into a posterior draw."""
        factor, coefficients = self.factor.copy(), np.empty(self.basis.size)
        factor[:, 4] += normal * np.sqrt(factor[:, 0])
        _invert_banded(factor, coefficients, np.zeros_like(self.covariance))
        return self._replace(coefficients=coefficients)

    def multiply_covariance(self, vector: Floats) -> Floats:
        system = np.column_stack([self.system[:, :4], vector])
        return Spline.from_penalty(self.basis, system, self.penalty).coefficients


def _clip_penalty(penalty: Floats, unit: float) -> Floats:
    return np.minimum(np.maximum(penalty, MIN_PENALTY * unit), MAX_PENALTY * unit)


@jit
def _evaluate_basis(t: Floats, x: Floats, first: Ints, entries: Floats) -> None:
    last = len(t) - 5
    k = 3
    for i in range(len(x)):
        u = min(max(x[i], t[3]), t[last + 1])
        if not t[k] <= u < t[k + 1]:
            k, length = 3, last - 2
            while length > 1:
                half = length >> 1
                k += half * (t[k + half] <= u)
                length -= half
        l1, l2, l3 = u - t[k], u - t[k - 1], u - t[k - 2]
        r1, r2, r3 = t[k + 1] - u, t[k + 2] - u, t[k + 3] - u
        # De Boor's recursion, unrolled.
        b1 = l1 / (l1 + r1)
        a, b = (1 - b1) / (l2 + r1), b1 / (l1 + r2)
        a, b, c = r1 * a / (l3 + r1), (l2 * a + r2 * b) / (l2 + r2), l1 * b / (l1 + r3)
        excess = 3 * (x[i] - u)
        first[i] = k - 3
        entries[i, 0] = (r1 - excess) * a
        entries[i, 1] = (l3 + excess) * a + (r2 - excess) * b
        entries[i, 2] = (l2 + excess) * b + (r3 - excess) * c
        entries[i, 3] = (l1 + excess) * c


@jit
def _multiply_banded(first: Ints, entries: Floats, vector: Floats, out: Floats) -> None:
    for i in range(len(first)):
        total = 0.0
        for a in range(4):
            total += entries[i, a] * vector[np.uint64(first[i] + a)]
        out[i] = total


@jit
def _compute_quadratic(first: Ints, entries: Floats, band: Floats, out: Floats) -> None:
    for i in range(len(first)):
        total = 0.0
        for a in range(4):
            row = np.uint64(first[i] + a)
            for b in range(a, 4):
                total += (1 + (b > a)) * entries[i, a] * entries[i, b] * band[row, b - a]
        out[i] = total


@jit
def _accumulate_system(
    first: Ints, entries: Floats, weight: Floats, weighted_y: Floats, system: Floats
) -> None:
    for i in range(len(first)):
        for a in range(4):
            row = np.uint64(first[i] + a)
            system[row, 4] += entries[i, a] * weighted_y[i]
            for b in range(a, 4):
                system[row, b - a] += entries[i, a] * entries[i, b] * weight[i]


@jit
def _factorize_banded(
    system: Floats, first: Ints, stencil: Floats, penalties: Floats, factor: Floats, terms: Floats
) -> None:
    """Factorise as L D L' for each row of `penalties`, keeping the last in `factor`.

    A row of `terms` gets the explained sum of squares and REML's log ratio of determinants. The
    columns of `factor` are 1 / D, three diagonals of L, and D⁻¹L⁻¹X'Wy.
    """
    size = len(system)
    for k in range(len(penalties)):
        for i in range(size):
            for b in range(5):
                factor[i, b] = system[i, b]
        for j in range(len(first)):
            for a in range(4):
                for b in range(a, 4):
                    factor[first[j] + a, b - a] += penalties[k, j] * stencil[j, a] * stencil[j, b]
        explained, log_ratio, product = 0.0, 0.0, 1.0
        for i in range(size):
            pivot = max(factor[i, 0], 1e-13 * system[i, 0], 1e-300)
            inverse = 1 / pivot
            product *= pivot / penalties[k, min(i, len(first) - 1)] if i < len(first) else pivot
            if not 1e-100 < product < 1e100:
                log_ratio, product = log_ratio + np.log(product), 1.0
            for a in range(1, min(4, size - i)):
                multiplier = factor[i, a] * inverse
                for b in range(a, 4):
                    factor[i + a, b - a] -= multiplier * factor[i, b]
                factor[i + a, 4] -= multiplier * factor[i, 4]
                factor[i, a] = multiplier
            explained += factor[i, 4] * factor[i, 4] * inverse
            factor[i, 0], factor[i, 4] = inverse, factor[i, 4] * inverse
        terms[k, 0], terms[k, 1] = explained, log_ratio + np.log(product)


@jit
def _invert_banded(factor: Floats, coefficients: Floats, covariance: Floats) -> None:
    """Back-substitute, and find the band of the inverse by Takahashi's recursion."""
    size = len(factor)
    for i in range(size - 1, -1, -1):
        width = min(4, size - i)
        coefficient, diagonal = factor[i, 4], factor[i, 0]
        for a in range(1, width):
            coefficient -= factor[i, a] * coefficients[i + a]
            entry = 0.0
            for b in range(1, width):
                entry -= factor[i, b] * covariance[i + min(a, b), abs(a - b)]
            covariance[i, a] = entry
            diagonal -= factor[i, a] * entry
        coefficients[i], covariance[i, 0] = coefficient, diagonal
