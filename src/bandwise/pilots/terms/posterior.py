"""From the normal equations of a pool of terms to the next state of the search."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from bandwise._utils.typing import Floats
from bandwise.numerics.linalg import factorize_low_rank, invert_positive_definite
from bandwise.pilots.terms.background import Background, Evidence, Prior
from bandwise.pilots.terms.basis import EXPONENT, Basis, Term, is_exponent_term
from bandwise.pilots.terms.equations import NormalEquations
from bandwise.pilots.terms.errors import ErrorModel
from bandwise.pilots.terms.intercepts import LevelSums, update_intercepts
from bandwise.pilots.terms.sampler import Average, Pool, average_models
from bandwise.pilots.terms.surface import TermSurface

# Single-precision Gram matrices are accurate to about 1e-7. The first share is added to their
# diagonal, and a term with less than the second left after projection is collinear.
JITTER, COLLINEAR_SHARE = 1e-6, 2e-5
# Directions that add less than this many error variances to the fit's variance are dropped.
COVARIANCE_TOLERANCE = 2e-3
# Around this many rows a fit can interpolate by chance, so a prior adds to its sum of squares.
FEW_ROWS = 10
# A term shows that its covariates matter if it has this df, and in the background this t².
MIN_RELEVANT_DF, MIN_RELEVANT_SQUARED_T = 0.3, 8.0


@dataclass(frozen=True)
class SearchState:
    surface: TermSurface
    terms: list[Term]  # Of the surface
    errors: ErrorModel
    background: Background
    active: Mapping[Term, float] = field(default_factory=dict)  # With their prior variances
    inclusion: Mapping[Term, float] = field(default_factory=dict)  # Of the recent sparse terms
    relevance: Floats = field(default_factory=lambda: np.zeros(0))  # Supported df by covariate
    error_variance: float = 0.5
    effective_df: float = 5.0
    complexity: float = 0.0  # What the log marginal likelihood deducts from the log likelihood
    damping: float = 0.0
    tie_correlation: float = 1.0
    round_count: int = 0

    @property
    def roots(self) -> list[Term]:
        return [(), (EXPONENT,)] if self.surface.sign else [()]

    def get_coefficients(self, terms: list[Term]) -> Floats:
        """Return the coefficient of each term at its first occurrence, and 0 for a new one."""
        remaining = dict.fromkeys(self.terms, 0.0)
        for term, coefficient in zip(self.terms, self.surface.coefficients.tolist(), strict=True):
            remaining[term] += coefficient
        return np.array([remaining.pop(term, 0.0) for term in terms])


class Candidates(NamedTuple):
    prior: Prior
    sparse: list[Term]
    costs: Floats
    max_variances: Floats
    start: Floats

    @property
    def terms(self) -> list[Term]:
        return self.prior.terms + self.sparse


class Effort(NamedTuple):
    sweeps: int = 12
    evidence_steps: int = 2
    is_screening: bool = True
    has_covariance: bool = False


class _System(NamedTuple):
    """X'X, X'y and y'y for the background's terms and then the sparse ones."""

    gram: Floats
    rhs: Floats
    squares: float
    row_count: float


class _Projection(NamedTuple):
    """The sparse candidates with the background projected out, and the way back."""

    pool: Pool
    inverse: Floats  # Of the background's penalised Gram matrix
    overlap: Floats  # The background's coefficients for each candidate,
    baseline: Floats  # and for y
    log_determinant: float  # Of the posterior precision over the prior one


def update_posterior(
    state: SearchState,
    candidates: Candidates,
    equations: NormalEquations,
    effort: Effort,
    rng: np.random.Generator,
) -> SearchState:
    """Update the background's prior given the active terms, then average over the sparse terms."""
    system, is_binary = _assemble_system(state, equations, candidates), state.errors.is_binary
    variances = np.array([state.active.get(term, 0.0) for term in candidates.sparse])
    background, evidence = _update_background(state, candidates.prior, system, variances, effort)
    projection = _project_background(system, candidates, evidence)
    average = average_models(projection.pool, variances, is_binary, effort.sweeps, rng)
    dense = projection.baseline - projection.overlap @ average.mean
    coefficients, error_variance = np.append(dense, average.mean), average.error_variance
    used, active = np.flatnonzero(average.inclusion), np.flatnonzero(average.variances > 0)
    kept = np.append(np.arange(len(dense)), len(dense) + used)

    root, intercepts = np.zeros((0, len(kept))), state.surface.intercepts
    if effort.has_covariance or intercepts:
        root = _factorize_covariance(projection, average, equations.gram.diagonal()[kept])
    if intercepts:
        sums, row_count = equations.level_sums, 0.0 if is_binary else equations.row_count
        totals = sums[-2] - (coefficients - candidates.start) @ sums[:-2]
        uncertainty = np.square(root @ sums[kept]).sum(axis=0)
        ratio = intercepts[0].prior_variance / state.error_variance
        levels = LevelSums(totals, uncertainty, sums[-1], ratio, row_count)
        first, error_variance = update_intercepts(intercepts[0].row, levels, error_variance)
        intercepts = (*intercepts[1:], first)

    squares = dense**2 * system.gram.diagonal()[: len(dense)]
    is_clear = squares > MIN_RELEVANT_SQUARED_T * error_variance
    support, pooled = (
        np.append(evidence.effective_df * is_clear, average.inclusion),
        candidates.terms,
    )
    terms = [pooled[k] for k in kept]
    surface = replace(
        state.surface,
        basis=Basis.from_terms(terms),
        coefficients=coefficients[kept],
        covariance_root=root,
        intercepts=intercepts,
    )
    return replace(
        state,
        surface=surface,
        terms=terms,
        background=background,
        active={candidates.sparse[k]: average.variances[k] for k in active},
        inclusion={candidates.sparse[k]: average.inclusion[k] for k in used},
        relevance=_sum_by_covariate(pooled, support, len(background.dictionary)),
        error_variance=error_variance,
        effective_df=float(evidence.effective_df.sum() + average.inclusion.sum()),
        complexity=_compute_complexity(projection, evidence, dense, average.variances),
        round_count=state.round_count + 1,
    )


def _assemble_system(
    state: SearchState, equations: NormalEquations, candidates: Candidates
) -> _System:
    """The exponent is damped, and the random intercepts are integrated out."""
    start, is_exponent = candidates.start, np.array(list(map(is_exponent_term, candidates.terms)))
    gram, cross = equations.gram.copy(), equations.cross[0].copy()
    squares = equations.squares[0] + min(FEW_ROWS / equations.row_count, 1) ** 3
    if state.surface.sign:
        gram += state.damping * np.outer(is_exponent, is_exponent) * gram
        cross += state.damping * is_exponent * equations.cross[1]
        squares += state.damping * equations.squares[1]
    gram[np.diag_indices(len(gram))] += JITTER * equations.gram.diagonal()
    if state.surface.intercepts:
        ratio = state.surface.intercepts[0].prior_variance / state.error_variance
        sums = equations.level_sums[:-1] / np.sqrt(equations.level_sums[-1] + 1 / ratio)
        absorbed = sums @ sums.T
        gram -= absorbed[:-1, :-1]
        cross -= absorbed[-1, :-1]
        squares -= absorbed[-1, -1]
    rhs = cross + gram @ start
    return _System(gram, rhs, float(squares + start @ (cross + rhs)), equations.row_count)


def _update_background(
    state: SearchState, prior: Prior, system: _System, variances: Floats, effort: Effort
) -> tuple[Background, Evidence]:
    """The active sparse terms, whose prior `variances` are not 0, are integrated out first."""
    (gram, rhs, squares, row_count), is_binary = system, state.errors.is_binary
    dense, active = slice(len(prior.terms)), len(prior.terms) + np.flatnonzero(variances)
    ridged = gram[np.ix_(active, active)] + np.diag(1 / variances[variances != 0])
    inverse = invert_positive_definite(ridged)[0]
    gain = gram[dense, active] @ inverse
    return state.background.update_hyperparameters(
        prior,
        gram[dense, dense] - gain @ gram[active, dense],
        rhs[dense] - gain @ rhs[active],
        squares - float(rhs[active] @ inverse @ rhs[active]),
        0.0 if is_binary else max(row_count - len(active), 1),
        error_variance=1.0 if is_binary else state.error_variance,
        steps=effort.evidence_steps,
    )


def _project_background(system: _System, candidates: Candidates, evidence: Evidence) -> _Projection:
    (gram, rhs, squares, row_count), size = system, len(candidates.prior.terms)
    dense, sparse = slice(size), slice(size, None)
    penalties = evidence.error_variance / evidence.variances
    inverse, log_determinant = invert_positive_definite(gram[dense, dense] + np.diag(penalties))
    overlap, baseline = inverse @ gram[dense, sparse], inverse @ rhs[dense]
    pool = Pool(
        gram[sparse, sparse] - gram[sparse, dense] @ overlap,
        rhs[sparse] - rhs[dense] @ overlap,
        squares - float(rhs[dense] @ baseline),
        row_count,
        candidates.costs,
        COLLINEAR_SHARE * gram.diagonal()[sparse] + 1e-12,
        candidates.max_variances,
    )
    return _Projection(pool, inverse, overlap, baseline, log_determinant - np.log(penalties).sum())


def _factorize_covariance(projection: _Projection, average: Average, squares: Floats) -> Floats:
    """Return a root of the covariance of the terms in use, whose sums of squares are `squares`."""
    used, dense = np.flatnonzero(average.inclusion), slice(len(projection.inverse))
    transfer = np.vstack([-projection.overlap[:, used], np.eye(len(used))])
    covariance = transfer @ average.covariance[np.ix_(used, used)] @ transfer.T
    covariance[dense, dense] += average.error_variance * projection.inverse
    norms, tolerance = np.sqrt(squares + 1e-12), COVARIANCE_TOLERANCE * average.error_variance
    return factorize_low_rank(covariance * np.outer(norms, norms), tolerance) / norms


def _sum_by_covariate(terms: list[Term], dfs: Floats, covariate_count: int) -> Floats:
    totals = np.zeros(covariate_count)
    for k in np.flatnonzero(dfs > MIN_RELEVANT_DF):
        totals[[f[0] % covariate_count for f in terms[k] if f is not EXPONENT]] += dfs[k]
    return totals


def _compute_complexity(
    projection: _Projection, evidence: Evidence, coefficients: Floats, variances: Floats
) -> float:
    """`coefficients` are the background's, and `variances` the sparse terms' prior ones."""
    pool, is_active = projection.pool, variances > 0
    signals = (variances * np.maximum(pool.gram.diagonal(), 0))[is_active]
    background = projection.log_determinant + np.sum(evidence.hyperparameters**2)
    terms = np.sum(coefficients**2 / evidence.variances) + np.sum(np.log1p(signals) + 1)
    return float((background + terms) / 2 + pool.costs[is_active].sum())
