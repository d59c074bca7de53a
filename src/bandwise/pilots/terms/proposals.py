"""Candidate sparse terms: products screened against the residuals, and variants of active terms."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from bandwise._utils.typing import Floats
from bandwise.numerics.compilation import jit
from bandwise.pilots.terms.basis import (
    CUBE,
    EXPONENT,
    HINGE_DOWN,
    HINGE_UP,
    STEP_DOWN,
    STEP_UP,
    Basis,
    Term,
    is_exponent_term,
    multiply_term,
)
from bandwise.pilots.terms.dictionary import BIN_COUNT, Dictionary

MAX_ORDER = 4
# Work per round: terms that are extended by every factor, and new candidates of each origin.
MAX_PARENTS, MAX_CANDIDATES = 48, 100
# Covariates are drawn as in a Dirichlet process of this concentration, so that one already in use
# is cheaper, up to so many uses (Linero 2018 gives BART the same kind of prior).
CONCENTRATION, MAX_USE_COUNT = 3.0, 4
# The cost of a factor in the treatment group, which is expected to modify other terms.
GROUP_COST = 0.5
# The screening score understates a term's gain, so its parent's cost counts only in part.
PARENT_COST_SHARE = 0.7
# A cut moves by up to this share of the distinct values. A hinge's fit changes more slowly.
STEP_MOVE_SHARE, HINGE_MOVE_SHARE = 1 / 20, 1 / 8


@dataclass(frozen=True)
class TermPrior:
    """Minus the log prior odds of including a term."""

    dictionary: Dictionary
    covariate_costs: list[float]

    @classmethod
    def from_active(
        cls, dictionary: Dictionary, terms: Collection[Term], group: int | None
    ) -> Self:
        count = len(dictionary)
        used = [f[0] % count for term in terms for f in term if f is not EXPONENT]
        uses = np.minimum(np.bincount(used, minlength=count), MAX_USE_COUNT) + CONCENTRATION / count
        costs = -np.log(uses / uses.sum())
        if group is not None:
            costs[group] = GROUP_COST
        return cls(dictionary, costs.tolist())

    def compute_cost(self, term: Term) -> float:
        costs, count = self.dictionary.costs, len(self.covariate_costs)
        factors = term[is_exponent_term(term) :]
        return sum(costs[f[:2]] + self.covariate_costs[f[0] % count] for f in factors)


def choose_parents(
    active: Collection[Term], seeds: Sequence[Term], roots: Sequence[Term], rng: np.random.Generator
) -> list[tuple[Term, Term | None]]:
    """Return terms to extend, each with the active term that its extension would replace."""
    parents: dict[tuple[Term, Term | None], None] = {(seed, None): None for seed in seeds}
    for term in active:
        root = term[: is_exponent_term(term)]
        if len(term) - len(root) < MAX_ORDER:
            parents[term, None] = None
        for i in range(len(root), len(term)):
            rest = term[:i] + term[i + 1 :]
            parents |= dict.fromkeys([(rest, term), (rest, None), ((*root, term[i]), None)])
    others = [pair for pair in parents if pair[1] is not None or pair[0] not in roots]
    sample = rng.permutation(len(others))[: MAX_PARENTS - len(roots)]
    return [(root, None) for root in roots] + [others[i] for i in sample]


def screen_pairs(dictionary: Dictionary, residuals: Floats) -> list[int]:
    """Return a covariate of the pair whose product best explains `residuals`, if it does at all.

    Such a product may have no main effect, and then no other screen leads to it.
    """
    ranks = dictionary.bins[:, : len(residuals)].astype(np.float32)
    ranks -= ranks.mean(axis=1, keepdims=True)
    ranks /= ranks.std(axis=1, keepdims=True) + 1e-6
    scores = np.triu((ranks * residuals.astype(np.float32)) @ ranks.T, 1) ** 2
    threshold = 2 * np.log(scores.size) * (residuals @ residuals)  # The largest score of pure noise
    return [int(scores.argmax()) // len(scores)] if scores.max() > threshold else []


def screen_products(
    prior: TermPrior,
    parents: Sequence[tuple[Term, Term | None]],
    coefficients: Mapping[Term, float],
    z: Floats,
    multipliers: Floats,
    residuals: Floats,
) -> list[Term]:
    """Return the products of a parent and a factor that best explain the standardised `residuals`.

    One histogram per covariate gives the score of every factor under every parent.
    """
    dictionary, count = prior.dictionary, len(parents)
    replaced = [term or () for _, term in parents]
    restored: Any = np.array([coefficients.get(t, 0.0) if t else 0.0 for t in replaced], np.float32)
    basis = Basis.from_terms([parent for parent, _ in parents] + replaced)
    histograms: Any = np.zeros((len(dictionary), BIN_COUNT, 2 * count), np.float32)
    for rows, values in basis.iterate_chunks(z, multipliers, np.float32):
        _add_histograms(dictionary.bins, rows.start, values, restored, residuals, histograms)

    totals = histograms[0].sum(axis=0)
    parent_cross, parent_squares = totals[:count], totals[count:] + 1e-20
    moments = dictionary.bin_values @ histograms
    cross, first = moments[..., :count], moments[..., count:]
    squares = dictionary.bin_values**2 @ histograms[..., count:]
    # Each product is scored given its parent. The small terms absorb rounding in single precision.
    variance = 1.0001 * squares - first * first / parent_squares + 1e-6 * parent_squares
    scores = (cross - first * (parent_cross / parent_squares)) ** 2 / (2 * variance)
    scores -= dictionary.factor_costs[..., None]
    best = scores.argmax(axis=1)
    gains = np.take_along_axis(scores, best[:, None], 1)[:, 0]
    gains -= np.array(prior.covariate_costs)[:, None]
    for i, (parent, _) in enumerate(parents):
        gains[:, i] -= PARENT_COST_SHARE * prior.compute_cost(parent)
        gains[[f[0] % len(dictionary) for f in parent if f is not EXPONENT], i] = -np.inf

    limit = min(MAX_CANDIDATES, 20 + 6 * len(dictionary))
    # A strong main effect would otherwise fill the list with its products.
    quotas = np.full((len(dictionary), 2), max(6, 2 * limit // len(dictionary)))
    candidates: list[Term] = []
    for index in np.argsort(-gains, axis=None, kind="stable")[: 3 * limit].tolist():
        j, i = divmod(index, count)
        if not gains[j, i] > -np.inf or len(candidates) >= limit:
            break
        parent, replaced_term = parents[i]
        root, k = parent[: is_exponent_term(parent)], best[j, i]
        is_extension = int(replaced_term is None and parent != root)
        quotas[j, is_extension] -= 1
        if quotas[j, is_extension] < 0:
            continue
        factor = dictionary.marginals[j].sparse_factors[k]
        if factor[1] == STEP_UP and parent != root:  # Take the side that fits without the parent.
            above = cross[j, k, i] ** 2 * (parent_squares[i] - squares[j, k, i])
            if (parent_cross[i] - cross[j, k, i]) ** 2 * squares[j, k, i] > above:
                factor = (j, STEP_DOWN, *factor[2:])
        candidates.append(multiply_term(parent, factor))
        if gains[j, i] > 0:
            candidates += [parent, (*root, factor)]
    return candidates


def propose_variants(
    dictionary: Dictionary, active: Collection[Term], has_exponent: bool, rng: np.random.Generator
) -> list[Term]:
    """Return a sample of the terms that differ from an active one in a single factor."""
    variants = [variant for term in active for variant in _iterate_variants(dictionary, term, rng)]
    if has_exponent:
        variants += [(EXPONENT, *term) for term in active if not is_exponent_term(term)]
    return [variants[i] for i in rng.permutation(len(variants))[:MAX_CANDIDATES]]


def _iterate_variants(
    dictionary: Dictionary, term: Term, rng: np.random.Generator
) -> Iterator[Term]:
    for i, factor in enumerate(term):
        rest = term[:i] + term[i + 1 :]
        yield rest
        if factor is EXPONENT:
            continue
        row, kind, cut, height = factor
        marginal = dictionary.marginals[row % len(dictionary)]
        is_step = kind in (STEP_UP, STEP_DOWN)
        if is_step and rest:
            yield multiply_term(rest, (row, STEP_UP + STEP_DOWN - kind, cut, height))
        if is_step or kind in (HINGE_UP, HINGE_DOWN):
            values = marginal.distinct
            reach = 1 + len(values) * (STEP_MOVE_SHARE if is_step else HINGE_MOVE_SHARE)
            for side in (-1, 1):
                distance = int(reach ** rng.uniform(0 if is_step else 0.6, 1))
                if 0 < (k := int(values.searchsorted(cut)) + side * distance) < len(values):
                    moved = float(values[k - 1] + values[k]) / 2
                    change = 0 if is_step else cut - moved if kind == HINGE_UP else moved - cut
                    yield multiply_term(rest, (row, kind, moved, height + change))
        if kind <= CUBE or kind in (HINGE_UP, HINGE_DOWN):
            smooth = marginal.sparse_factors[:4]
            yield multiply_term(rest, smooth[rng.integers(len(smooth))])


@jit
def _add_histograms(
    bins: Any, start: int, values: Floats, restored: Floats, residuals: Floats, out: Floats
) -> None:
    """Add parent × partial residual and parent² by bin. `values` has parents, then replaced."""
    count = len(restored)
    block = np.empty((64, 2 * count), np.float32)
    for first in range(0, values.shape[1], len(block)):
        size = min(len(block), values.shape[1] - first)
        for k in range(count):
            for i in range(size):
                parent, replaced = values[k, first + i], values[count + k, first + i]
                block[i, k] = parent * (residuals[start + first + i] + restored[k] * replaced)
                block[i, count + k] = parent * parent
        for j in range(len(bins)):
            for i in range(size):
                total, row = out[j, bins[j, start + first + i]], block[i]
                for k in range(len(row)):
                    total[k] += row[k]
