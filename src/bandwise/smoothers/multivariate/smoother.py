"""The `Smoother` for anything but a single continuous covariate."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, Self

import numpy as np

from bandwise._utils.typing import Floats, Ints, Mask
from bandwise.data.aggregation import AggregatedSample
from bandwise.data.covariate import Covariate
from bandwise.numerics.arrays import find_nan_rows
from bandwise.numerics.sampling import sample_pps, sample_stratified
from bandwise.smoothers.base import ConvolvedMoments, LinearFunctional
from bandwise.smoothers.in_sample import InSampleFit
from bandwise.smoothers.kernels import Kernel
from bandwise.smoothers.multivariate.aggregation import aggregate_duplicates, index_distinct_rows
from bandwise.smoothers.multivariate.coarsening import bin_points, choose_levels
from bandwise.smoothers.multivariate.convolution import compute_convolved_moments
from bandwise.smoothers.multivariate.notes import list_flat_notes, list_unseen_notes
from bandwise.smoothers.multivariate.space import CovariateSpace
from bandwise.smoothers.multivariate.summation import DirectSummation, SumOptions, compute_log_steps
from bandwise.smoothers.normal_equations import LocalFit

MAX_LOG_STEP = 1e-4  # Bandwidths this close in logs share one sum, by a first-order expansion.
APPROXIMATE_PAIRS = 2**19  # Pairs of points in an approximate score: a few milliseconds
MIN_EVAL_POINTS = 256  # Fewer would make an approximate score too noisy.
MAX_UNBINNED_POINTS = 10_000  # With more points, an approximate fit bins the source,
MAX_BINNED_FRACTION = 0.7  # provided that this reduces their number enough to pay off.
MAX_CACHED_SOURCES = 3  # Binned ones; successive steps of a search mostly share their levels.
SUPPORT_CUTOFF = 4.5  # -log K at 3 bandwidths; x is unsupported without a nearer row.
MAX_UNSORTED_POINTS = 2048  # Sorting and deduplicating fewer evaluation points gains nothing.
APPROXIMATE_STEPS, EXACT_STEPS = 10, 2  # About the fewest gradients that a search evaluates


@dataclass(frozen=True, eq=False)
class ProductKernelSmoother:
    """A local constant or local linear fit under a product of one kernel per covariate."""

    points: AggregatedSample
    space: CovariateSpace
    kernel: Kernel
    degree: int
    # Where rows of one point differ in weight: a point for each weight, and the index of its x.
    split: tuple[AggregatedSample, Ints] | None = None
    pilot: tuple[Floats, Floats] | None = None

    auto_degrees: ClassVar[tuple[int, ...]] = (0,)
    max_support_checks: ClassVar[int] = 5000  # Each point is compared with every row.

    @property
    def is_continuous(self) -> Mask:
        return self.space.is_continuous

    @classmethod
    def from_points(
        cls,
        rows: AggregatedSample,
        w: Floats | None,
        covariates: Sequence[Covariate],
        kernel: Kernel,
        degree: int,
    ) -> Self:
        """`rows` may be partly aggregated; `w` is the weight of one row at each."""
        points, inverse = aggregate_duplicates(rows)
        split = None
        if w is not None and len(points.w) < len(w):
            parts = aggregate_duplicates(rows._replace(x=np.column_stack([inverse, w])))[0]
            index = parts.x[:, 0].astype(np.int64)
            split = parts._replace(x=points.x[index]), index
        return cls(points, CovariateSpace(points.x, covariates), kernel, degree, split)

    def with_degree(self, degree: int) -> Self:
        return replace(self, degree=degree)

    def with_pilot(self, mean: Floats, error_variances: Floats) -> Self:
        return replace(self, pilot=(mean, error_variances))

    def refine_bins(self, bandwidth: Floats) -> Self:
        return self

    def drop_source_rows(self, bandwidth: Floats) -> Self:
        return replace(self)

    def wrap_x(self, x: Floats) -> Floats:
        return x  # Differences of coordinates are wrapped instead.

    def expand_to_rows(self, values: Floats, x: Floats) -> Floats:
        return values[index_distinct_rows(x)[0]]

    def interpolate_functions(
        self, functions: Callable[[Floats], Sequence[Floats]], x: Floats, tolerances: list[float]
    ) -> Sequence[Floats]:
        return functions(x)

    def list_notes(self, bandwidth: Floats, target: AggregatedSample | None) -> list[str]:
        notes = list_flat_notes(self.space, self.kernel, self.degree, bandwidth)
        return notes if target is None else notes + list_unseen_notes(self.space, target)

    def apply(
        self, values: Floats, x_eval: Floats, bandwidth: Floats, *, approximate: bool = False
    ) -> Floats:
        def apply_column(column: Floats) -> Floats:
            if approximate:  # Only a pilot's sums can use the binned source,
                smoother = self.with_pilot(column, np.ones(len(column)))
                return smoother.evaluate(x_eval, bandwidth[None], approximate=True).expected[0]
            points = self.points._replace(wy=self.points.w * column)  # and only y's the grid.
            return replace(self, points=points).predict(x_eval, bandwidth)

        return np.array([apply_column(column) for column in values.T]).T

    def evaluate(self, x_eval: Floats, bandwidths: Floats, *, approximate: bool) -> LocalFit:
        distinct, inverse = _deduplicate_points(x_eval)
        x, has_pilot, results = self.space.to_coordinates(distinct), self.pilot is not None, []
        for batch in self._iter_batches(bandwidths):
            options = SumOptions(
                batch, stabilize=True, has_pilot=has_pilot, approximate=approximate
            )
            results.append(self._choose_summation(options).compute_fields(x, options))
        return LocalFit(*np.concatenate(results, axis=1)[:, :, inverse])

    def predict(self, x_eval: Floats, bandwidth: Floats, slope_index: int = 0) -> Floats:
        values, is_complete = np.full(len(x_eval), np.nan), ~find_nan_rows(x_eval)
        x, inverse = _deduplicate_points(x_eval[is_complete])
        options = SumOptions(np.array([bandwidth], float), stabilize=True, slope_index=slope_index)
        fields = self._summation.compute_fields(self.space.to_coordinates(x), options)
        values[is_complete] = fields[0, 0, inverse]
        return values

    def predict_derivative(self, x_eval: Floats, bandwidth: Floats, order: int) -> Floats:
        slopes = np.where(find_nan_rows(x_eval)[:, None], np.nan, np.zeros(x_eval.shape))
        scales = self._summation.get_basis_scales(bandwidth)
        for index, column in enumerate(self._summation.linear_columns):
            slopes[:, column] = scales[index] * self.predict(x_eval, bandwidth, 1 + index)
        return slopes[:, self.is_continuous]

    def fit_in_sample(
        self, bandwidths: Floats, *, leave_out: bool = False, approximate: bool = False
    ) -> InSampleFit:
        count = len(self.points.w)
        sample = sample_stratified(count, self._sample_size if approximate else count)
        x, results = self.space.source[sample], []
        for batch in self._iter_batches(bandwidths):
            options = SumOptions(batch, stabilize=False, approximate=approximate)
            summation = self._choose_summation(options)
            is_single = (self.points.counts[sample] == 1) & (leave_out and summation.size == count)
            fields = summation.compute_fields(x, options, np.where(is_single, sample, -1))
            results.append([fields[0], np.where(is_single, 0.0, fields[3])])
        fitted, leverage = np.concatenate(results, axis=1)
        if self.split is None:
            return InSampleFit(self.points.take(sample), fitted, leverage)
        parts, inverse = self.split
        kept = np.isin(inverse, sample)
        index = np.searchsorted(sample, inverse[kept])
        return InSampleFit(parts.take(kept), fitted[:, index], leverage[:, index])

    def convolve_moments(
        self, x_eval: Floats, g: Floats, bandwidths: Floats, power: int, approximate: bool
    ) -> ConvolvedMoments:
        x, inverse = _deduplicate_points(x_eval)
        results = []
        for h in bandwidths:
            # The source that is fine enough for the squared kernel serves either power.
            options = SumOptions(np.hypot(h / 2**0.5, g)[None], False, approximate=approximate)
            points = self._choose_summation(options).points
            results.append(compute_convolved_moments(self.space, points, x, h, g, power))
        return ConvolvedMoments(*np.stack(results, axis=1)[:, :, inverse])

    def apply_transpose(self, functional: LinearFunctional, bandwidth: Floats) -> Floats:
        x = self.space.to_coordinates(functional.x)
        return self._summation.apply_transpose(x, functional.weights, bandwidth)

    def find_unsupported(self, x_eval: Floats, bandwidth: Floats) -> Mask:
        unsupported, is_complete = np.zeros(len(x_eval), bool), ~find_nan_rows(x_eval)
        x, inverse = _deduplicate_points(x_eval[is_complete])
        x = self.space.to_coordinates(x)
        is_isolated = self._summation.find_isolated(x, bandwidth, SUPPORT_CUTOFF)[inverse]
        unsupported[is_complete] = is_isolated | self.space.find_outside(x_eval[is_complete])
        return unsupported

    def build_quadrature(self, population: AggregatedSample, knots: Floats) -> LinearFunctional:
        points = self.points if population is self.points else aggregate_duplicates(population)[0]
        index, weights = sample_pps(points.w, self._sample_size)
        return LinearFunctional(points.x[index], weights / weights.sum())

    def require_feasible_search(self, is_exact: bool) -> None:
        """Raise InputError if even a short search would take too long, before it starts."""
        x, d = self.space.source, len(self.is_continuous)
        widest = self.get_search_range()[1]  # Bins the source most, and is scored first anyway.
        options = SumOptions(np.tile(widest, (d + 1, 1)), stabilize=False, approximate=True)
        sample = x[sample_stratified(len(x), self._sample_size)]
        if not (summation := self._choose_summation(options)).choose_grids(sample, options):
            summation.require_feasible(sample, options, APPROXIMATE_STEPS)
        if is_exact:  # Narrow windows, of about one row each, are truncated most.
            widths = self.space.compute_widths(len(x) ** (-1 / d)) / 2
            narrow = np.where(self.is_continuous, widths, 0)
            options = SumOptions(np.tile(narrow, (2 * d + 1, 1)), stabilize=False)
            self._summation.require_feasible(x, options, EXACT_STEPS)

    def get_search_range(self) -> tuple[Floats, Floats]:
        """At the upper bound, the kernel is constant over the data to eight digits."""
        space = self.space
        high = np.where(space.is_continuous, 1e4 * space.spans, 1.0)
        low = np.where(space.is_continuous, space.compute_widths(0) / 4, 0.0)
        return np.where(space.is_constant, high, low), high

    @cached_property
    def _summation(self) -> DirectSummation:
        return self._build_summation(self.points, self.pilot)

    @property
    def _sample_size(self) -> int:
        """The number of evaluation points in a search; it grows with the resolvable detail."""
        count = len(self.points.w)
        return max(APPROXIMATE_PAIRS // count, MIN_EVAL_POINTS, int(2 * count**0.5))

    def _choose_summation(self, options: SumOptions) -> DirectSummation:
        if not options.approximate or len(self.points.w) <= MAX_UNBINNED_POINTS:
            return self._summation
        levels = choose_levels(self.space, options.bandwidths[0])
        cache = self._binned_cache
        summation = cache.get(key := levels.tobytes())
        if summation is None:
            points, pilot = bin_points(self.space, self.points, self.pilot, levels)
            is_smaller = len(points.w) < MAX_BINNED_FRACTION * len(self.points.w)
            summation = self._build_summation(points, pilot) if is_smaller else self._summation
            if len(cache) >= MAX_CACHED_SOURCES:
                cache.clear()
            cache[key] = summation
        return summation

    @cached_property
    def _binned_cache(self) -> dict[bytes, DirectSummation]:
        """The most recent binned sources, keyed by their bisection levels."""
        return {}

    def _build_summation(
        self, points: AggregatedSample, pilot: tuple[Floats, Floats] | None
    ) -> DirectSummation:
        linear_columns = self.space.linear_columns if self.degree else np.zeros(0, np.int64)
        return DirectSummation(self.space, points, self.kernel, linear_columns, pilot)

    def _iter_batches(self, bandwidths: Floats) -> Iterator[Floats]:
        """Yield runs of consecutive rows within `MAX_LOG_STEP` of the run's first."""
        rest = np.array(bandwidths, float)
        while len(rest):
            steps = compute_log_steps(rest[: 2 * rest.shape[1] + 1]) * self.space.spacings
            near = abs(steps).max(axis=1) <= MAX_LOG_STEP
            size = len(near) if near.all() else max(int(near.argmin()), 1)
            yield rest[:size]
            rest = rest[size:]


def _deduplicate_points(x_eval: Floats) -> tuple[Floats, Ints]:
    """Return the distinct evaluation points in Z-order, and the inverse index."""
    if len(x_eval) <= MAX_UNSORTED_POINTS:
        return x_eval, np.arange(len(x_eval))
    inverse_index, representatives = index_distinct_rows(x_eval)
    return x_eval[representatives], inverse_index
