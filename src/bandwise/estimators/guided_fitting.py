"""The steps that fit a guided surface: terms, cycles, all rows, the kernel step, and trees."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bandwise._utils.typing import Floats, Interval
from bandwise.data.observations import Observations, ObservationSource
from bandwise.data.subsample import order_rows
from bandwise.estimators.guided import GuidedSurface
from bandwise.estimators.guided_residuals import TermResiduals
from bandwise.numerics.blas import limit_blas_threads
from bandwise.pilots.cycles import Cycle, append_phases, find_cycle
from bandwise.pilots.terms.pilot import TermSearch, TermSpecification, search_term_pilot

# The terms are searched on the first number of rows and refitted to all. The residuals are examined
# on the second, and trees are grown on the third.
SEARCH_ROWS, PROBE_ROWS, SUBSAMPLE_ROWS = 20_000, 40_000, 160_000
MAX_CYCLES = 2
# Trees need enough rows to fill their leaves, and must earn these weights: a probe, then all.
MIN_TREE_ROWS, MIN_PROBE_WEIGHT, MIN_TREE_WEIGHT = 100, 0.01, 0.18
# From this many rows on, a probe is precise and the trees are costly, so it must earn as they do.
PRECISE_PROBE_ROWS = 10_000
# The terms may leave the range of y by this share of it, and by none once the trees, which never
# leave it, earn the second number's weight.
MAX_OVERSHOOT, BOUNDING_TREE_WEIGHT = 1.0, 1 / 3
# The mean predicted variance is at most this multiple of the mean squared residual. Where y is
# nearly always 0 the scale is too, and one other value there would set the variance everywhere.
MAX_VARIANCE_EXCESS = 2.0
# With a smaller residual sd, in standardised y, the terms leave nothing to examine.
EXACT_FIT_SD = 1e-3


class GuidedFit(NamedTuple):
    surface: GuidedSurface
    search: TermSearch
    rows: Observations  # The subsample, in its pseudo-random order
    outliers: Floats  # The values of y whose residuals are gross, the largest first


@limit_blas_threads()
def fit_guided_surface(
    rows: Observations,
    specification: TermSpecification,
    source: ObservationSource | None = None,
) -> GuidedFit:
    """Fit to `rows`, or to `source` if `rows` are its subsample of `SUBSAMPLE_ROWS`."""
    table = np.column_stack([rows.x, rows.y])
    rows = rows.take(order_rows(table, np.append(specification.level_counts, 0)))
    search, cycles = _search_with_cycles(rows.take(slice(SEARCH_ROWS)), specification)
    if len(rows.y) > SEARCH_ROWS:
        search = search.refit(_PhasedSource(source or rows, cycles), rows.compute_weight_scale())

    pilot, is_tied = search.pilot, search.sample.tie_codes is not None
    surface = GuidedSurface(pilot, cycles)
    residuals = TermResiduals.from_surface(surface, rows.take(slice(PROBE_ROWS)), is_tied)
    is_examined = specification.is_thorough and residuals.sd > EXACT_FIT_SD and np.ptp(rows.y) > 0
    # Neighbours that share an error would pass for detail that the terms have missed.
    if is_examined and rows.clusters is None and not is_tied:
        surface, residuals = residuals.add_kernel_step(surface, specification)
    # The product of a residual and its out-of-fold twin estimates the variance with little bias.
    errors = residuals.left_out
    squares = errors * (residuals.y - residuals.mean)
    if is_examined and (stacked := _add_trees(surface, residuals, rows, is_tied)):
        surface, remaining = stacked
        squares = np.minimum(squares.mean() / np.mean(errors**2), 1) * remaining**2
    y = (rows.y - pilot.y_offset) / pilot.y_scale
    surface = replace(surface, mean_limits=_choose_mean_limits(y, surface.tree_weight))
    if not pilot.errors.is_binary:
        surface = replace(surface, error_variance=_estimate_error_variance(residuals, squares))
    excess = np.abs(y[: len(errors)] - residuals.y)
    outliers = rows.y[np.argsort(-excess)[: np.count_nonzero(excess > 1e-9)]]
    return GuidedFit(surface, search, rows, outliers)


def _add_trees(
    surface: GuidedSurface, probe: TermResiduals, rows: Observations, is_tied: bool
) -> tuple[GuidedSurface, Floats] | None:
    """Return the surface with trees and the probe's out-of-fold errors, if trees earn a weight."""
    threshold = MIN_PROBE_WEIGHT if len(rows.y) < PRECISE_PROBE_ROWS else MIN_TREE_WEIGHT
    if len(rows.y) < MIN_TREE_ROWS or not probe.stack_trees(is_probe=True)[1] > threshold:
        return None
    is_complete = len(rows.y) <= PROBE_ROWS
    residuals = probe if is_complete else TermResiduals.from_surface(surface, rows, is_tied)
    trees, weight, change = residuals.stack_trees(is_probe=False)
    if not weight > MIN_TREE_WEIGHT:
        return None
    errors = probe.left_out - weight * change[: len(probe.y)]
    return replace(surface, trees=trees, tree_weight=weight), errors


def _choose_mean_limits(y: Floats, tree_weight: float) -> Interval:
    margin = MAX_OVERSHOOT * (np.ptp(y) + 1e-9) * max(1 - tree_weight / BOUNDING_TREE_WEIGHT, 0)
    return float(y.min() - margin), float(y.max() + margin)


def _estimate_error_variance(residuals: TermResiduals, squares: Floats) -> float:
    pilot = residuals.pilot
    scales = pilot.errors.predict_scale(residuals.z, residuals.mean)
    weights = residuals.weights
    pooled = (weights @ squares) / (weights @ scales**2)
    variance = np.minimum(
        np.average(squares / scales**2, weights=weights), MAX_VARIANCE_EXCESS * pooled
    )
    # Where leverages are near 1 the residuals show little, and the terms' posterior knows more.
    floor = pilot.working_variance * min(pilot.effective_df / len(squares), 1)
    return float(np.maximum(variance, floor))


class _PhasedSource(NamedTuple):
    source: ObservationSource
    cycles: tuple[Cycle, ...]

    def reduce[T](self, summarize: Callable[[Observations], T], merge: Callable[[T, T], T]) -> T:
        cycles = self.cycles  # The function goes to Dask's workers, and must not hold the source.

        def summarize_phased(rows: Observations) -> T:
            return summarize(rows._replace(x=append_phases(rows.x, cycles)))

        return self.source.reduce(summarize_phased, merge)


def _search_with_cycles(
    rows: Observations, specification: TermSpecification
) -> tuple[TermSearch, tuple[Cycle, ...]]:
    cycles: tuple[Cycle, ...] = ()
    numeric = np.flatnonzero((specification.level_counts == 0) & (specification.periods == 0))
    while True:
        search = search_term_pilot(rows._replace(x=append_phases(rows.x, cycles)), specification)
        if not specification.is_thorough or len(cycles) == MAX_CYCLES:
            return search, cycles
        pilot, sample = search.pilot, search.sample
        mean = pilot.link.compute_mean(pilot.predict_predictor(sample.z))
        scales = pilot.errors.predict_working_scale(sample.z, mean)
        residuals = pilot.errors.winsorizer.transform((sample.y - mean) / scales)
        if residuals.std() < EXACT_FIT_SD or not (cycle := find_cycle(rows.x, numeric, residuals)):
            return search, cycles
        cycles += (cycle,)
        specification = specification.append_covariate(cycle.length)
