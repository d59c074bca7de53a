"""The schedule of the search, which ends in a few chains and their weights."""

from dataclasses import replace

import numpy as np

from bandwise._utils.typing import Floats
from bandwise.numerics.threads import parallel_map
from bandwise.pilots.links import Link
from bandwise.pilots.terms.background import Background
from bandwise.pilots.terms.basis import Basis, is_exponent_term
from bandwise.pilots.terms.coordinates import Coordinates
from bandwise.pilots.terms.dictionary import MAX_TERM_LEVELS, Dictionary
from bandwise.pilots.terms.errors import ErrorModel
from bandwise.pilots.terms.posterior import Effort, SearchState
from bandwise.pilots.terms.rounds import (
    EXACT_FIT_VARIANCE,
    Chain,
    SearchSample,
    start_exponential_chain,
)
from bandwise.pilots.terms.surface import RandomIntercepts, TermSurface

# All but the last rounds of a chain use at most this many rows.
PILOT_ROWS = 3000
OPENING_ROUNDS, EXPONENTIAL_ROUNDS, SPARSE_ROUNDS, SMOOTH_ROUNDS = 4, 3, 2, 1
# Rounds are added while the last one removed this share of the squared error.
MAX_EXTRA_ROUNDS, MIN_ROUND_GAIN = 5, 0.04
# The exponential component is tried when the fitted values are this skewed, or y is convex
# in them by this t statistic, or partly both.
MIN_SKEWNESS, MIN_CONVEXITY_T = 0.3, 2.0
# It continues if its log marginal likelihood trails by less than the first margin, and alone if it
# leads by more than the second.
EXPONENTIAL_MARGINS = 10.0, 20.0
# Smooth terms alone are given up if they trail the first sparse terms by this log likelihood.
MAX_SMOOTH_DEFICIT = 30.0
# With this many covariates or fewer, all get smooth terms.
MAX_UNSCREENED_COVARIATES = 6
# Chains are weighted by their marginal likelihoods to the power 1 / (this × effective df): those
# are noisy, and assume normal errors.
TEMPERATURE_PER_DF, MIN_WEIGHT = 0.3, 0.05
SMOOTH_EFFORT = Effort(evidence_steps=4, is_screening=False)
FINAL_EFFORT = Effort(sweeps=36, has_covariance=True)


def search_terms(
    coordinates: Coordinates, sample: SearchSample, link: Link, is_binary: bool, is_thorough: bool
) -> list[tuple[SearchState, float]]:
    """Return the final states with their weights.

    Sparse terms and smooth terms can each stand in for the other, and a chain seldom crosses over.
    So one chain starts from each, unless the search need not be thorough.
    """
    first = Chain(
        _create_state(coordinates, sample, link, is_binary), sample.take_first(PILOT_ROWS), 0
    )
    for _ in range(OPENING_ROUNDS if is_thorough else OPENING_ROUNDS - 1):
        first.run_round(Effort())
        _update_link(first)
    starts = _try_exponential(first) if is_thorough and not is_binary else [first]
    jobs = [(start, False) for start in starts]
    if is_thorough:
        jobs.append((starts[0], True))

    def finish_chain(index: int) -> Chain | None:
        start, is_smooth_first = jobs[index]
        chain = Chain(start.state, start.sample, 2 + index)
        if is_smooth_first:
            _restart_from_smooth_terms(chain)
            if np.diff(_compute_losses([start, chain]))[0] > MAX_SMOOTH_DEFICIT:
                return None
        if is_thorough:
            _run_until_converged(chain, SMOOTH_ROUNDS if is_smooth_first else SPARSE_ROUNDS)
        if sample is not chain.sample:
            chain = Chain(chain.state, sample, 10 + index)
        for _ in range(2 if len(sample.y) > 2 * PILOT_ROWS else 1):
            _run_joint_round(chain, Effort())
        _run_joint_round(chain, FINAL_EFFORT)
        return chain

    chains = [chain for chain in parallel_map(finish_chain, range(len(jobs))) if chain]
    losses = _compute_losses(chains)
    temperature = max(TEMPERATURE_PER_DF * min(chain.state.effective_df for chain in chains), 1)
    weights = np.exp((losses.min() - losses) / temperature)
    weights[weights < MIN_WEIGHT] = 0
    pairs = zip(chains, (weights / weights.sum()).tolist(), strict=True)
    return [(chain.state, weight) for chain, weight in pairs if weight]


def _create_state(
    coordinates: Coordinates, sample: SearchSample, link: Link, is_binary: bool
) -> SearchState:
    dictionary, z = Dictionary.from_sample(coordinates, sample.z), sample.z
    center = (
        np.median(sample.y) if link.is_identity else np.average(sample.y, weights=sample.weights)
    )
    sizes = {
        j: int(coordinates.level_counts[j])
        for j, marginal in enumerate(dictionary.marginals)
        if coordinates.level_counts[j] and len(marginal.distinct) > MAX_TERM_LEVELS
    }
    if len(z) % 2:  # The last row holds the codes of clusters.
        sizes[-1] = coordinates.cluster_count
    intercepts = tuple(
        RandomIntercepts(row, np.zeros(n), np.zeros(n), 0.2) for row, n in sizes.items()
    )
    coefficients = link.compute_predictor(np.array([center]))
    surface = TermSurface(
        Basis.from_terms([()]), coefficients, np.zeros((0, 1)), intercepts=intercepts
    )
    return SearchState(surface, [()], ErrorModel(link, is_binary), Background(dictionary))


def _update_link(chain: Chain) -> None:
    """Let a softplus bend on the scale of the errors, which the first rounds reveal."""
    state, sample = chain.state, chain.sample
    mean, link = float(np.average(sample.y, weights=sample.weights)), state.errors.link
    link = Link.from_bounds(link.lower, link.upper, mean, state.error_variance**0.5)
    chain.state = replace(state, errors=replace(state.errors, link=link))


def _try_exponential(additive: Chain) -> list[Chain]:
    """Return the chains worth finishing, the best first."""
    mean, y = additive.compute_mean(), additive.sample.y
    scores = (mean - mean.mean()) / (mean.std() + 0.05)
    skewness = np.mean(scores**3)
    products = (y - mean) * (scores**2 - skewness * scores - np.mean(scores**2))
    convexity = products.sum() / np.sqrt(products @ products + 1e-12)
    evidence = skewness / MIN_SKEWNESS + convexity / MIN_CONVEXITY_T
    if abs(evidence) < 1 or additive.state.error_variance < EXACT_FIT_VARIANCE:
        return [additive]
    exponential = start_exponential_chain(additive, float(np.sign(evidence)), 1)

    def advance_chain(chain: Chain) -> None:
        if chain is exponential:
            chain.run_round(Effort(), is_step_checked=False)
        for _ in range(EXPONENTIAL_ROUNDS - (chain is additive)):
            chain.run_round(Effort())

    parallel_map(advance_chain, [exponential, additive])
    lead = float(np.diff(_compute_losses([exponential, additive]))[0])
    if not lead > -EXPONENTIAL_MARGINS[0]:
        return [additive]
    if lead > EXPONENTIAL_MARGINS[1]:
        return [exponential]
    return [exponential, additive] if lead > 0 else [additive, exponential]


def _list_relevant(state: SearchState) -> list[int]:
    return [
        j for j in np.argsort(-state.relevance, kind="stable").tolist() if state.relevance[j] > 0.5
    ]


def _run_joint_round(chain: Chain, effort: Effort) -> None:
    is_new = not len(chain.state.background.products)
    chain.expand_background(_list_relevant(chain.state), 3 if is_new else 1)
    chain.run_round(effort)


def _run_until_converged(chain: Chain, min_rounds: int) -> None:
    for index in range(min_rounds + MAX_EXTRA_ROUNDS):
        if index >= min_rounds and chain.gain < MIN_ROUND_GAIN:
            break
        _run_joint_round(chain, Effort())


def _restart_from_smooth_terms(chain: Chain) -> None:
    """Drop the sparse terms of the main component, and fit smooth ones in their place."""
    state = chain.state
    covariates = _list_relevant(state)
    if len(state.relevance) <= MAX_UNSCREENED_COVARIATES:
        covariates += [j for j in range(len(state.relevance)) if j not in covariates]
    active = {
        t: v for t, v in state.active.items() if state.surface.sign and not is_exponent_term(t)
    }
    chain.state = replace(state, active=active, inclusion={}, damping=0.05)
    for times in (3, 2):
        chain.expand_background(covariates, times)
        chain.run_round(SMOOTH_EFFORT)
    chain.state = replace(chain.state, inclusion={**state.inclusion, **chain.state.inclusion})


def _compute_losses(chains: list[Chain]) -> Floats:
    """Return minus each chain's log marginal likelihood, under common weights and scales."""
    sample, errors = chains[0].sample, chains[0].state.errors
    weights = sample.compute_weights(chains[0].state.tie_correlation)
    means = [chain.compute_mean() for chain in chains]
    sizes = np.abs(sample.y - np.array(means))
    if errors.is_binary:
        losses = -np.log1p(-sizes / (errors.link.upper - errors.link.lower)) @ weights
    else:
        pairs = zip(chains, means, strict=True)
        sizes /= np.mean([c.state.errors.predict_working_scale(sample.z, m) for c, m in pairs], 0)
        # Past about eight standard deviations a residual counts by its logarithm.
        limit = 5 * np.quantile(sizes, 0.9) + 1e-4
        squares = np.minimum(sizes, limit) ** 2 * (1 + 2 * np.log(np.maximum(sizes / limit, 1)))
        losses = weights.sum() / 2 * np.log(squares @ weights / weights.sum() + 1e-7)
    return np.nan_to_num(losses + [chain.state.complexity for chain in chains], nan=1e300)
