"""Terms, which are products of functions of single covariates, and their compiled evaluation."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from bandwise._utils.typing import Floats, Ints
from bandwise.numerics.compilation import jit, jit_inline

# A factor is (row of the coordinates, kind, a, b). Powers clip their argument to [a, b]. Steps cut
# at a. Hinges start at a and level off at the height b. LEVEL is the indicator of code a, less b.
# WAVE is √2 cos(2π (a z + b)).
type Factor = tuple[int, int, float, float]
type Term = tuple[Factor, ...]
LINE, SQUARE, CUBE, STEP_UP, STEP_DOWN, HINGE_UP, HINGE_DOWN, LEVEL, WAVE = range(9)
# A term that starts with this factor belongs to the exponent of the multiplicative component.
EXPONENT: Factor = (-1, LINE, 0.0, 0.0)

# Rows whose factors are held in the first-level cache, and rows whose terms are held at once.
BLOCK_ROWS, CHUNK_ROWS = 256, 2048


def multiply_term(term: Term, factor: Factor) -> Term:
    return tuple(sorted((*term, factor)))


def is_exponent_term(term: Term) -> bool:
    return bool(term) and term[0] is EXPONENT


@dataclass(frozen=True)
class Basis:
    """Terms as plain arrays. Each distinct factor is evaluated once."""

    factor_rows: Ints
    factor_kinds: Ints
    factor_parameters: Floats
    term_factors: Ints  # (terms, order), padded with the number of factors
    components: Ints  # 0 for an additive term, and 1 for a term of the exponent

    @classmethod
    def from_terms(cls, terms: Sequence[Term]) -> Self:
        indices: dict[Factor, int] = {}
        padding = [-1] * max([2, *map(len, terms)])
        rows = [
            ([indices.setdefault(f, len(indices)) for f in term if f is not EXPONENT] + padding)[
                : len(padding)
            ]
            for term in terms
        ]
        table = np.array(rows, np.int64).reshape(len(terms), len(padding))
        factors = np.array(list(indices), float).reshape(-1, 4)
        return cls(
            factors[:, 0].astype(np.int64),
            factors[:, 1].astype(np.int64),
            factors[:, 2:].copy(),
            np.where(table < 0, len(indices), table),
            np.array([is_exponent_term(term) for term in terms], np.int64),
        )

    def select(self, indices: Ints) -> Self:
        """Return the basis of some terms, without the factors that only the others use."""
        used, table = np.unique(
            np.append(self.term_factors[indices], len(self.factor_rows)), False, True
        )
        return replace(
            self,
            factor_rows=self.factor_rows[used[:-1]],
            factor_kinds=self.factor_kinds[used[:-1]],
            factor_parameters=self.factor_parameters[used[:-1]],
            term_factors=table[:-1].reshape(len(indices), self.term_factors.shape[1]),
            components=self.components[indices],
        )

    def __len__(self) -> int:
        return len(self.components)

    def evaluate(
        self,
        z: Floats,
        multipliers: Floats | None = None,
        dtype: Any = np.float64,
        rows: slice = slice(None),
        out: Floats | None = None,
    ) -> Floats:
        """Return (terms, rows) values, times the row of `multipliers` for each term's component."""
        start, stop, _ = rows.indices(z.shape[1])
        scales = np.ones((2, stop - start), dtype)
        if multipliers is not None:
            scales[:] = multipliers[..., rows]
        values = np.empty((len(self), stop - start), dtype) if out is None else out
        self._run_loop(z, start, scales, values, False)
        return values

    def iterate_chunks(
        self, z: Floats, multipliers: Floats | None = None, dtype: Any = np.float64
    ) -> Iterator[tuple[slice, Floats]]:
        for start in range(0, max(z.shape[1], 1), CHUNK_ROWS):
            rows = slice(start, start + CHUNK_ROWS)
            yield rows, self.evaluate(z, multipliers, dtype, rows)

    def combine(self, z: Floats, coefficients: Floats) -> Floats:
        """Return each component's sum of coefficient × term, as (2, rows)."""
        totals = np.zeros((2, z.shape[1]))
        self._run_loop(z, 0, coefficients[None].astype(float), totals, True)
        return totals

    def _run_loop(self, z: Floats, start: int, scales: Floats, out: Floats, is_sum: bool) -> None:
        factors = self.factor_rows, self.factor_kinds, self.factor_parameters
        _evaluate_terms(z, start, *factors, self.term_factors, self.components, scales, out, is_sum)


@jit
def _evaluate_terms(
    z: Floats,
    start: int,
    factor_rows: Ints,
    kinds: Ints,
    parameters: Floats,
    term_factors: Ints,
    components: Ints,
    scales: Floats,
    values: Floats,
    is_sum: bool,
) -> None:
    """Write each term times its component's `scales`; or add it up, with `scales[0]` by term."""
    factors = np.ones((len(kinds) + 1, BLOCK_ROWS), values.dtype)
    product = np.empty(BLOCK_ROWS, values.dtype)
    for first in range(0, values.shape[1], BLOCK_ROWS):
        count = min(BLOCK_ROWS, values.shape[1] - first)
        for k in range(len(kinds)):
            x = z[factor_rows[k], start + first : start + first + count]
            _evaluate_factor(x, kinds[k], parameters[k, 0], parameters[k, 1], factors[k])
        for k in range(len(components)):
            left, right = factors[term_factors[k, 0]], factors[term_factors[k, 1]]
            for j in range(2, term_factors.shape[1]):
                if term_factors[k, j] == len(kinds):
                    break
                other = factors[term_factors[k, j]]
                if j == 2:
                    for i in range(count):
                        product[i] = left[i] * other[i]
                else:
                    for i in range(count):
                        product[i] *= other[i]
                left = product
            if is_sum:
                out, coefficient = values[components[k], first:], scales[0, k]
                for i in range(count):
                    out[i] += left[i] * right[i] * coefficient
            else:
                out, scale = values[k, first:], scales[components[k], first:]
                for i in range(count):
                    out[i] = left[i] * right[i] * scale[i]


@jit_inline
def _evaluate_factor(x: Floats, kind: int, a: float, b: float, out: Floats) -> None:
    if kind <= CUBE:
        for i in range(len(x)):
            v = x[i] if x[i] > a else a
            v = v if v < b else b
            out[i] = v * (v if kind > LINE else 1.0) * (v if kind > SQUARE else 1.0)
    elif kind <= STEP_DOWN:
        for i in range(len(x)):
            out[i] = 1.0 if (x[i] > a) == (kind == STEP_UP) else 0.0
    elif kind <= HINGE_DOWN:
        for i in range(len(x)):
            v = x[i] - a if kind == HINGE_UP else a - x[i]
            v = v if v < b else b
            out[i] = v if v > 0 else 0.0
    elif kind == LEVEL:
        for i in range(len(x)):  # An unseen category has a negative code, and no effect.
            out[i] = (1.0 if x[i] == a else 0.0) - b if x[i] >= 0 else 0.0
    else:
        for i in range(len(x)):  # A series for a quarter of the angle vectorises; cos does not.
            t = a * x[i] + b
            t = ((t - np.floor(t + 0.5)) * (np.pi / 2)) ** 2
            c = 1 / 40320 + t * (-1 / 3628800 + t * (1 / 479001600))
            c = 1 + t * (-1 / 2 + t * (1 / 24 + t * (-1 / 720 + t * c)))
            c = 2 * c * c - 1
            out[i] = 2**0.5 * (2 * c * c - 1)
