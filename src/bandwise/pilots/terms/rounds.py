"""One round of the search: reweight the rows, propose terms, and update the posterior."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from bandwise._utils.typing import Floats, Ints
from bandwise.pilots.robust import Winsorizer
from bandwise.pilots.terms.background import MAX_SMOOTH_COVARIATES
from bandwise.pilots.terms.basis import EXPONENT, Basis, Term, is_exponent_term
from bandwise.pilots.terms.equations import Linearization, accumulate_equations
from bandwise.pilots.terms.posterior import Candidates, Effort, SearchState, update_posterior
from bandwise.pilots.terms.proposals import (
    TermPrior,
    choose_parents,
    propose_variants,
    screen_pairs,
    screen_products,
)
from bandwise.pilots.terms.surface import Components, TermSurface

# The rounds before which the error scale is refitted; it settles sooner than the mean.
SCALE_ROUNDS = frozenset({1, 3, 5, 8, 11, 14, 17})
# The largest prior variance of a term's contribution, if additive and if in the exponent.
MAX_TERM_VARIANCES = np.array([2.0, 0.3])
# Rows that suffice to tell a term's size.
SIZING_ROWS = 512
# The weight of the penalty on a change of the exponent, and how a good or a bad step changes it.
MIN_DAMPING, MAX_DAMPING, DAMPING_DECREASE, DAMPING_INCREASE = 0.003, 0.5, 3.0, 4.0
# The exponential may reach e times its largest value in the sample.
EXPONENT_MARGIN = 1.0
_CURVATURES = np.array([0.7, 0.85, 0.93, 1.0, 1.07, 1.18, 1.4])
CURVATURE_LOG_SD = 0.15
# With a smaller error variance, in standardised y, further gains are not worth a round.
EXACT_FIT_VARIANCE = 1e-5


@dataclass(frozen=True)
class SearchSample:
    """Rows in a pseudo-random order, so that the first ones are a subsample."""

    z: Floats
    y: Floats
    weights: Floats  # They sum to the effective sample size.
    tie_codes: Ints | None = None  # Rows with one code have equal x, and may share an error.
    group: int | None = None  # The covariate that is the treatment, if any

    def take_first(self, count: int) -> Self:
        if count >= len(self.y):
            return self
        ties = None if self.tie_codes is None else self.tie_codes[:count]
        z, y, weights = self.z[:, :count].copy(), self.y[:count], self.weights[:count]
        return replace(self, z=z, y=y, weights=weights, tie_codes=ties)

    def compute_weights(self, tie_correlation: float) -> Floats:
        if self.tie_codes is None:
            return self.weights
        sizes = np.bincount(self.tie_codes)[self.tie_codes]
        return self.weights / (1 + (sizes - 1) * tie_correlation)


class Chain:
    """A state of the search with its fit to a sample, and its own random numbers."""

    def __init__(self, state: SearchState, sample: SearchSample, seed: int) -> None:
        self.state, self.sample, self.rng = state, sample, np.random.default_rng(seed)
        self.components = state.surface.predict_components(sample.z)
        self.gain = 0.0  # The share of the squared error that the last round removed

    def run_round(self, effort: Effort, *, is_step_checked: bool = True) -> None:
        problem = self._build_linearization()
        state, z = self.state, self.sample.z
        prior = TermPrior.from_active(state.background.dictionary, state.active, self.sample.group)
        proposed = self._propose_terms(prior, problem) if effort.is_screening else []
        information = float(problem.row_scales @ problem.row_scales)
        candidates = collect_candidates(state, prior, proposed, z, information)
        basis, intercepts = Basis.from_terms(candidates.terms), state.surface.intercepts
        equations = accumulate_equations(basis, candidates.start, z, problem, intercepts)
        self._set_state(update_posterior(state, candidates, equations, effort, self.rng))
        is_linear = state.errors.link.is_identity and not state.surface.sign
        if is_step_checked and not is_linear:
            self._shorten_step(state, problem)
        if state.surface.sign:
            self._adjust_curvature(problem)
        weights = self.sample.compute_weights(state.tie_correlation)
        before = problem.compute_squared_error(problem.mean, weights)
        after = problem.compute_squared_error(self.compute_mean(), weights)
        self.gain = (before - after) / (before + EXACT_FIT_VARIANCE * problem.row_count)

    def expand_background(self, covariates: list[int], times: int) -> None:
        count = self.sample.compute_weights(self.state.tie_correlation).sum()
        background = self.state.background.add_covariates(covariates)
        background = background.expand_products(count, count / self.state.error_variance, times)
        self.state = replace(self.state, background=background)

    def compute_mean(self) -> Floats:
        return self.state.errors.link.compute_mean(self.components.predictor)

    def _compute_marginal_mean(self) -> Floats:
        """Return the mean without the clusters' intercepts, which are part of a new row's error."""
        intercepts = self.state.surface.intercepts
        effects = sum(each.predict(self.sample.z) for each in intercepts if each.row < 0)
        return self.state.errors.link.compute_mean(self.components.predictor - effects)

    def _set_state(self, state: SearchState) -> None:
        surface = replace(state.surface, max_exponent=10.0)  # Far above any standardised y
        self.components = surface.predict_components(self.sample.z)
        limit = float(self.components.exponent.max()) + EXPONENT_MARGIN
        self.state = replace(state, surface=replace(surface, max_exponent=limit))

    def _build_linearization(self) -> Linearization:
        state, sample, mean = self.state, self.sample, self.compute_mean()
        errors, correlation = state.errors, state.tie_correlation
        weights = sample.compute_weights(correlation)
        if state.round_count in SCALE_ROUNDS:
            dictionary = state.background.dictionary
            marginal_mean = self._compute_marginal_mean()
            errors = errors.refit_scale(dictionary, sample.z, sample.y, marginal_mean, weights)
        residuals = (sample.y - mean) / errors.predict_working_scale(sample.z, mean)
        if not errors.link.is_logit:
            winsorizer = Winsorizer.from_residuals(residuals, weights, state.effective_df)
            errors = replace(errors, winsorizer=winsorizer)
        if sample.tie_codes is not None and state.round_count > 1:
            clipped = errors.winsorizer.transform(residuals)
            correlation = estimate_intraclass_correlation(clipped, sample.tie_codes)
            weights = sample.compute_weights(correlation)
        self.state = replace(state, errors=errors, tie_correlation=correlation)
        return Linearization.from_fit(self.components, errors, sample.z, sample.y, weights)

    def _propose_terms(self, prior: TermPrior, problem: Linearization) -> list[Term]:
        state, marginals = self.state, prior.dictionary.marginals
        root, covariates = state.background.root, state.background.covariates
        if len(marginals) > MAX_SMOOTH_COVARIATES:
            covariates = (*covariates, *screen_pairs(prior.dictionary, problem.residuals))
        seeds = [(*root, factor) for j in covariates for factor in marginals[j].sparse_factors[:1]]
        if self.sample.group is not None:
            seeds += [(factor,) for factor in marginals[self.sample.group].sparse_factors]
        parents = choose_parents(state.active, seeds, state.roots, self.rng)
        sd = np.sqrt(problem.residuals @ problem.residuals / problem.row_count + 1e-12)
        coefficients = dict(zip(state.terms, state.surface.coefficients, strict=True))
        screened = screen_products(
            prior,
            parents,
            coefficients,
            self.sample.z,
            problem.multipliers / sd,
            problem.residuals / sd,
        )
        has_exponent = bool(state.surface.sign)
        return screened + propose_variants(prior.dictionary, state.active, has_exponent, self.rng)

    def _shorten_step(self, old: SearchState, problem: Linearization) -> None:
        """Halve the step while the loss rises by more than a draw from the posterior would add."""
        new, link, y = self.state, old.errors.link, self.sample.y
        weights = self.sample.compute_weights(old.tie_correlation)

        def compute_loss(mean: Floats) -> float:
            if old.errors.is_binary:
                shares = np.abs(y - mean) / (link.upper - link.lower)
                return -2 * float(weights @ np.log1p(-shares))
            return problem.compute_squared_error(mean, weights)

        limit = compute_loss(problem.mean) + (10 + old.effective_df) * new.error_variance
        step = 1.0
        while step > 0.1 and not compute_loss(self.compute_mean()) <= limit:
            step /= 2
            terms = new.terms + list(dict.fromkeys(t for t in old.terms if t not in set(new.terms)))
            end, start = new.get_coefficients(terms), old.get_coefficients(terms)
            coefficients = step * end + (1 - step) * start
            root = np.pad(new.surface.covariance_root, ((0, 0), (0, len(terms) - len(new.terms))))
            surface = replace(
                new.surface,
                basis=Basis.from_terms(terms),
                coefficients=coefficients,
                covariance_root=root,
            )
            self._set_state(replace(new, surface=surface, terms=terms))
        damping = old.damping * (DAMPING_INCREASE if step < 1 else 1 / DAMPING_DECREASE)
        self.state = replace(self.state, damping=min(max(damping, MIN_DAMPING), MAX_DAMPING))

    def _adjust_curvature(self, problem: Linearization) -> None:
        """Rescale the exponent against its multiplier and the intercept.

        The loss has a curved valley in this direction, along which damped steps would crawl.
        """
        surface, (predictor, exponential, exponent) = self.state.surface, self.components
        scales, center = problem.row_scales, np.average(exponent, weights=np.abs(exponential))
        target = problem.residuals + scales * (
            problem.components.predictor - predictor + exponential
        )
        columns = surface.sign * scales * np.exp(center + np.outer(_CURVATURES, exponent - center))
        unit = scales / (scales @ scales)
        centered = columns - np.outer(columns @ unit, scales)
        cross = centered @ target
        slopes = cross / (np.einsum("ij,ij->i", centered, centered) + 1e-12)
        penalties = self.state.error_variance * (np.log(_CURVATURES) / CURVATURE_LOG_SD) ** 2
        best = int((slopes * cross - penalties).argmax())
        if not 0.3 < slopes[best] < 3:
            return
        coefficients = surface.coefficients * _CURVATURES[best] ** surface.basis.components
        coefficients[0] += (target - slopes[best] * columns[best]) @ unit
        coefficients[1] += center * (1 - _CURVATURES[best]) + np.log(slopes[best])
        self._set_state(replace(self.state, surface=replace(surface, coefficients=coefficients)))


def collect_candidates(
    state: SearchState, prior: TermPrior, proposed: list[Term], z: Floats, information: float
) -> Candidates:
    roots = state.roots
    sparse = [
        t for t in dict.fromkeys([*state.active, *state.inclusion, *proposed]) if t not in roots
    ]
    background = state.background.build_prior(roots, information / state.error_variance + 1)
    basis = Basis.from_terms(sparse)
    values = basis.evaluate(z, None, np.float32, slice(SIZING_ROWS))
    sizes = np.einsum("ij,ij->i", values, values).astype(float) / values.shape[1] + 0.01
    costs = np.array([prior.compute_cost(term) for term in sparse], float)
    start = state.get_coefficients(background.terms + sparse)
    return Candidates(
        background, sparse, costs, MAX_TERM_VARIANCES[basis.components] / sizes, start
    )


def start_exponential_chain(chain: Chain, sign: float, seed: int) -> Chain:
    """Return a chain whose next round projects the log of the shifted fit onto an exponent."""
    state, values = chain.state, sign * chain.compute_mean()
    offsets = sum(intercepts.predict(chain.sample.z) for intercepts in state.surface.intercepts)
    values = values - sign * offsets
    low, median = np.quantile(values, [0.02, 0.5])
    spread = median - low + 0.05 * values.std()
    # The asymptote is put half of the lower tail's length below it; later rounds move it.
    shift = low - spread / 2
    exponent = np.log(np.maximum(values - shift, spread / 5))
    terms: list[Term] = [(), (EXPONENT,)]
    coefficients = np.array([sign * shift, exponent.mean()])
    surface = TermSurface(
        Basis.from_terms(terms),
        coefficients,
        np.zeros((0, 2)),
        sign,
        10.0,
        state.surface.intercepts,
    )
    recent = [*state.active, *((EXPONENT, *t) for t in state.active if not is_exponent_term(t))]
    state = replace(
        state,
        surface=surface,
        terms=terms,
        background=type(state.background)(state.background.dictionary, (EXPONENT,)),
        active={},
        inclusion=dict.fromkeys(recent, 0.0),
        damping=MAX_DAMPING / 5,
    )
    started, exponential = Chain(state, chain.sample, seed), sign * np.exp(exponent)
    started.components = Components(sign * shift + exponential + offsets, exponential, exponent)
    return started


def estimate_intraclass_correlation(residuals: Floats, codes: Ints) -> float:
    sizes, squares = np.bincount(codes), residuals @ residuals
    cross = np.sum(np.bincount(codes, residuals) ** 2) - squares
    tied_squares = (sizes[codes] - 1) @ residuals**2
    return float(np.clip(cross / (tied_squares + 1e-300), 0, 1))
