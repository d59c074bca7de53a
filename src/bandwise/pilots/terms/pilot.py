"""The term pilot as a value, and the steps that fit it: to a sample, and then to all rows."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from bandwise._utils.typing import Floats, Ints
from bandwise.data.observations import Observations, ObservationSource, add_tuples
from bandwise.data.subsample import hash_rows
from bandwise.numerics.blas import limit_blas_threads
from bandwise.pilots.links import Link
from bandwise.pilots.terms.basis import Basis
from bandwise.pilots.terms.coordinates import Coordinates
from bandwise.pilots.terms.equations import Linearization, NormalEquations, accumulate_equations
from bandwise.pilots.terms.errors import ErrorModel
from bandwise.pilots.terms.posterior import SearchState, update_posterior
from bandwise.pilots.terms.proposals import TermPrior
from bandwise.pilots.terms.rounds import SearchSample, collect_candidates
from bandwise.pilots.terms.search import FINAL_EFFORT, search_terms
from bandwise.pilots.terms.surface import Components, TermSurface

# Rows of equal x may share an error when such pairs are this many times as common as independent
# covariates would make them, as in a panel. On a lattice, each cell's mean is its own.
MIN_TIE_EXCESS, MIN_TIE_GROUPS = 20.0, 12
# Clusters get random intercepts up to this number; more are small, and sway the search little.
MAX_CLUSTER_INTERCEPTS = 20_000


class TermSpecification(NamedTuple):
    level_counts: Ints  # 0 for a numeric covariate
    periods: Floats  # 0 for none
    bounds: tuple[float, float] = (-np.inf, np.inf)
    is_thorough: bool = True  # False runs one short chain, for a model that is refitted often.
    group: int | None = None  # The covariate that is a treatment, and may modify any term
    cluster_count: int = 0

    def append_covariate(self, level_count: int = 0) -> Self:
        level_counts = np.append(self.level_counts, level_count)
        return self._replace(level_counts=level_counts, periods=np.append(self.periods, 0))


@dataclass(frozen=True)
class TermPilot:
    """An average of term surfaces on the scale of the link, in standardised y."""

    coordinates: Coordinates
    y_offset: float
    y_scale: float
    surfaces: tuple[TermSurface, ...]
    weights: Floats
    errors: ErrorModel
    effective_df: float
    working_variance: float  # Of the residuals that the fit saw, over the working scale

    @property
    def link(self) -> Link:
        return self.errors.link

    @property
    def best_surface(self) -> TermSurface:
        return self.surfaces[int(self.weights.argmax())]

    def predict_predictor(self, z: Floats) -> Floats:
        return self.weights @ [surface.predict_components(z).predictor for surface in self.surfaces]

    def predict_variance(self, z: Floats) -> Floats:
        """Return the posterior variance of the predictor, within and between the surfaces."""
        parts: list[Components] = [surface.predict_components(z) for surface in self.surfaces]
        within = [s.predict_variance(z, part) for s, part in zip(self.surfaces, parts, strict=True)]
        predictors = np.array([part.predictor for part in parts])
        return self.weights @ (within + (predictors - self.weights @ predictors) ** 2)


@dataclass(frozen=True)
class TermSearch:
    """A pilot with the states that it came from, so that its terms can be refitted."""

    pilot: TermPilot
    states: tuple[SearchState, ...]
    sample: SearchSample

    def refit(self, source: ObservationSource, weight_scale: float) -> Self:
        """Refit the best chain's terms to other rows, whose weights `weight_scale` normalises."""
        pilot, sample = self.pilot, self.sample
        state = self.states[int(pilot.weights.argmax())]
        weight_scale *= sample.compute_weights(state.tie_correlation).sum() / sample.weights.sum()
        for _ in range(max(len(state.surface.intercepts), 1)):  # A pass for each random intercept
            prior = TermPrior.from_active(state.background.dictionary, state.active, sample.group)
            candidates = collect_candidates(state, prior, [], sample.z, np.inf)
            basis = Basis.from_terms(candidates.terms)
            step = _Accumulator(
                pilot, state.surface, state.errors, basis, candidates.start, weight_scale
            )
            equations: NormalEquations = source.reduce(step.summarize_batch, add_tuples)
            state = update_posterior(
                state, candidates, equations, FINAL_EFFORT, np.random.default_rng(0)
            )
        pilot = _build_pilot(pilot.coordinates, pilot.y_offset, pilot.y_scale, [(state, 1.0)])
        return replace(self, pilot=pilot, states=(state,))


class _Accumulator(NamedTuple):
    """What a worker needs to turn a batch into normal equations."""

    pilot: TermPilot
    surface: TermSurface
    errors: ErrorModel
    basis: Basis
    start: Floats
    weight_scale: float

    def summarize_batch(self, batch: Observations) -> NormalEquations:
        z = _transform_rows(self.pilot.coordinates, batch)
        y = (batch.y - self.pilot.y_offset) / self.pilot.y_scale
        components, weights = self.surface.predict_components(z), batch.weights * self.weight_scale
        problem = Linearization.from_fit(components, self.errors, z, y, weights)
        return accumulate_equations(self.basis, self.start, z, problem, self.surface.intercepts)


@limit_blas_threads()
def search_term_pilot(rows: Observations, specification: TermSpecification) -> TermSearch:
    """Fit the pilot to `rows`, which are in a pseudo-random order."""
    coordinates = Coordinates.from_sample(rows.x, specification.level_counts, specification.periods)
    ties = find_shared_covariates(rows.x) if rows.clusters is None else _find_tied_clusters(rows)
    if ties is None and specification.cluster_count <= MAX_CLUSTER_INTERCEPTS:
        coordinates = replace(coordinates, cluster_count=specification.cluster_count)
    offset, scale = _choose_standardization(rows.y)
    y, weights = (rows.y - offset) / scale, rows.effective_weights
    lower, upper = specification.bounds
    is_binary = bool(((rows.y == lower) | (rows.y == upper)).all() and np.isfinite(upper - lower))
    mean = float(np.average(y, weights=weights))
    link = Link.from_bounds((lower - offset) / scale, (upper - offset) / scale, mean, 1.0)
    sample = SearchSample(_transform_rows(coordinates, rows), y, weights, ties, specification.group)
    members = search_terms(coordinates, sample, link, is_binary, specification.is_thorough)
    states = tuple(state for state, _ in members)
    return TermSearch(_build_pilot(coordinates, offset, scale, members), states, sample)


def find_shared_covariates(x: Floats) -> Ints | None:
    """Return a code for each distinct x, if rows share their x far more often than by chance."""
    _, codes, counts = np.unique(hash_rows((x + 0.0).view(np.int64)), False, True, True)
    if len(counts) < MIN_TIE_GROUPS or len(counts) > 0.98 * len(x):
        return None
    pair_count = len(x) * (len(x) - 1.0)
    margins = (np.unique_counts(column).counts for column in x.T)
    chance = np.prod([sizes @ (sizes - 1) / pair_count for sizes in margins])
    return codes if counts @ (counts - 1) / pair_count > MIN_TIE_EXCESS * chance else None


def _find_tied_clusters(rows: Observations) -> Ints | None:
    """Return a code for each cluster, if x is constant within every cluster.

    Random intercepts would then compete with every term, so the rows are down-weighted instead.
    """
    assert rows.clusters is not None
    _, first, codes = np.unique(rows.clusters, return_index=True, return_inverse=True)
    is_tied = MIN_TIE_GROUPS <= len(first) < len(codes) and (rows.x == rows.x[first[codes]]).all()
    return codes if is_tied else None


def _choose_standardization(y: Floats) -> tuple[float, float]:
    """Return the median, and a standard deviation on which gross outliers have little effect."""
    low, median, high = np.quantile(y, [0.02, 0.5, 0.98], method="nearest")
    unit = (high - low) or np.ptp(y) or abs(median) or 1.0
    return float(median), float(unit * (np.clip((y - median) / unit, -2, 2).std() or 1e-6))


def _transform_rows(coordinates: Coordinates, rows: Observations) -> Floats:
    z = coordinates.transform(rows.x)
    if rows.clusters is None or not coordinates.cluster_count:
        return z
    return np.vstack([z, rows.clusters])


def _build_pilot(
    coordinates: Coordinates, offset: float, scale: float, members: list[tuple[SearchState, float]]
) -> TermPilot:
    states, weights = [state for state, _ in members], np.array([weight for _, weight in members])
    surfaces = tuple(  # A new row is in a new cluster.
        replace(s.surface, intercepts=tuple(i for i in s.surface.intercepts if i.row >= 0))
        for s in states
    )
    df, variance = weights @ [(state.effective_df, state.error_variance) for state in states]
    errors = states[int(weights.argmax())].errors
    return TermPilot(
        coordinates, offset, scale, surfaces, weights, errors, float(df), float(variance)
    )
