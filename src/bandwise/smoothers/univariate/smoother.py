"""The smoother for one continuous covariate."""

import sys
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from operator import call
from typing import Any, ClassVar, Self

import numpy as np

from bandwise._utils.typing import Floats, Ints, Mask
from bandwise.data.aggregation import AggregatedSample
from bandwise.data.rows import NO_ROWS
from bandwise.numerics.arrays import wrap_periodic
from bandwise.numerics.chebyshev import interpolate_curves, interpolate_functions
from bandwise.numerics.sorting import sort_with_order
from bandwise.numerics.threads import parallel_map
from bandwise.smoothers.base import ConvolvedMoments, LinearFunctional
from bandwise.smoothers.in_sample import InSampleFit
from bandwise.smoothers.kernels import Kernel
from bandwise.smoothers.normal_equations import LocalFit
from bandwise.smoothers.univariate.binning import MAX_UNBINNED_ROWS, BinnedSample
from bandwise.smoothers.univariate.quadrature import build_stratified_quadrature
from bandwise.smoothers.univariate.refinement import BINS_PER_BANDWIDTH, RefinementPlan
from bandwise.smoothers.univariate.running_sums import compute_running_sums, supports_running_sums
from bandwise.smoothers.univariate.traversal import GAUSSIAN_RADIUS
from bandwise.smoothers.univariate.tree import Tree, WindowOptions

MAX_DIRECT_POINTS = 600  # Direct evaluation of this many points is as fast as interpolation.
VALUE, LEVERAGE = 0, 3
MAX_SHORTCUT_LEVERAGE = 0.5  # Nearer to 1, the leave-one-out identity suffers cancellation.
SUPPORT_RADIUS = 3  # In bandwidths; the Gaussian weight is 1% there.
SUPPORT_MARGIN = 0.03  # Of the range of x: new observations often fall just outside it.
MIN_SMOOTH_PERIOD = 13  # In bandwidths; the Gaussian is below 1e-9 at half of this.
MAX_KINKS_PER_BIN = 20  # With more, sorting all rows is faster than refining bins.
# By `approximate`: the widest Chebyshev panel in bandwidths, and the tolerance for its coefficients
PANEL_WIDTHS, PANEL_TOLERANCES = {False: 2.5, True: 5.0}, {False: 3e-8, True: 1e-4}
COMPACT_TOLERANCE = 3e-3  # An approximate fit with a compact kernel is only piecewise smooth.


@dataclass(frozen=True)
class UnivariateSmoother:
    """See `Smoother`. An exact result may take another pass over the rows, to refine the bins.

    The members that `Smoother` lacks take x as a vector and the bandwidth as a number.
    """

    bins: BinnedSample
    kernel: Kernel
    degree: int
    pilot: tuple[Floats, Floats, Floats] | None = None  # x, mean and error variance
    # Shared between degrees: the tree, and the most recently refined bins.
    _cache: dict[str, object] = field(default_factory=dict, repr=False, compare=False)

    auto_degrees: ClassVar[tuple[int, ...]] = (2, 3)
    max_support_checks: ClassVar[int] = sys.maxsize
    is_continuous: ClassVar[Mask] = np.array([True])
    interpolate_functions = staticmethod(interpolate_functions)

    @property
    def points(self) -> AggregatedSample:
        return self.bins.column_points

    @property
    def sorted_points(self) -> AggregatedSample:
        return self.bins.points

    @property
    def period(self) -> float | None:
        return self.bins.period

    def with_degree(self, degree: int) -> Self:
        return replace(self, degree=degree)

    def with_pilot(self, mean: Floats, error_variances: Floats) -> Self:
        return replace(self, pilot=(self.sorted_points.x, mean, error_variances), _cache={})

    def apply(
        self, values: Floats, x_eval: Floats, bandwidth: Floats, *, approximate: bool = False
    ) -> Floats:
        # The columns' trees are kept, since interpolation applies the same values repeatedly.
        key, cached = values.tobytes(), self._cache.get("applied")
        if not (isinstance(cached, tuple) and cached[0] == key):
            unbinned = self.with_points(self.sorted_points)
            variances = self.pilot[2] if self.pilot else np.ones(len(values))
            cached = key, [unbinned.with_pilot(column, variances) for column in values.T.copy()]
            self._cache["applied"] = cached
        smoothers = (smoother.with_degree(self.degree) for smoother in cached[1])
        fits = (s.evaluate(x_eval, bandwidth[None], approximate=approximate) for s in smoothers)
        return np.array([fit.expected[0] for fit in fits]).T

    def evaluate(
        self, x_eval: Floats, bandwidths: Floats, *, approximate: bool, derivative: int = 0
    ) -> LocalFit:
        fields = self._compute_fields(x_eval, bandwidths[:, 0], slice(4), derivative, approximate)
        return LocalFit(*fields)

    def predict(self, x_eval: Floats, bandwidth: Floats) -> Floats:
        return self._compute_fields(x_eval, bandwidth, slice(1), 0, False)[0, 0]

    def predict_derivative(self, x_eval: Floats, bandwidth: Floats, order: int) -> Floats:
        return self._compute_fields(x_eval, bandwidth, slice(1), order, False)[0].T

    def convolve_moments(
        self, x_eval: Floats, g: Floats, bandwidths: Floats, power: int, approximate: bool
    ) -> ConvolvedMoments:
        # Gaussians convolve by adding their variances, and K_h² is a multiple of K_{h/√2}.
        convolved = np.hypot(bandwidths / power**0.5, g)
        fit = self.evaluate(x_eval, convolved, approximate=approximate)
        density = 1 / (fit.leverage * (self.points.w.sum() * (2 * np.pi) ** 0.5)) / convolved
        factor = 1 / (2 * np.pi**0.5 * bandwidths) if power == 2 else 1
        return ConvolvedMoments(density, fit.value, fit.expected, factor)

    def expand_to_rows(self, values: Floats, x: Floats) -> Floats:
        return np.interp(x[:, 0], self.sorted_points.x, values)

    def list_notes(self, bandwidth: Floats, target: AggregatedSample | None) -> list[str]:
        return []

    def _compute_fields(
        self, x_eval: Floats, bandwidths: Floats, fields: slice, derivative: int, approximate: bool
    ) -> Floats:
        x_eval = self.wrap_x(x_eval[:, 0])
        window = WindowOptions(self.kernel, self.degree, self.period, derivative, True, approximate)
        # Finding the rows at the breakpoints of many windows costs more than sorting all rows.
        is_large = len(x_eval) > (len(self.bins.bin_ids) // 3 or MAX_DIRECT_POINTS)
        if is_large and not approximate and fields == slice(1) and supports_running_sums(window):
            out, pending = self._fit_running_sums(x_eval, bandwidths[0], window)
            exact = self._refine_for(x_eval[pending[0]], bandwidths)
        else:
            exact = self if approximate else self._refine_for(x_eval, bandwidths)
            out, pending = exact._interpolate_fields(x_eval, bandwidths, window, fields)
        curve, index = pending.nonzero()
        if len(x_eval) > 20 * MAX_DIRECT_POINTS:  # Sorting improves cache locality.
            order = sort_with_order(x_eval[index])[1]
            curve, index = curve[order], index[order]
        is_finite = np.isfinite(x_eval[index])
        if not is_finite.all():
            out[:, curve, index] = np.nan
            curve, index = curve[is_finite], index[is_finite]
        if len(index):
            direct = exact.tree.evaluate(x_eval[index], bandwidths[curve], window)
            out[:, curve, index] = direct[fields]
        for _ in range(derivative):  # One factor at a time, to avoid intermediate overflow.
            out /= bandwidths[:, None]
            out[2:3] /= bandwidths[:, None]
        return out

    def fit_in_sample(
        self, bandwidths: Floats, *, leave_out: bool = False, approximate: bool = False
    ) -> InSampleFit:
        bandwidths = bandwidths[:, 0]
        exact = self if approximate else self._refine_for(None, bandwidths)
        points = exact.sorted_points
        window = WindowOptions(self.kernel, self.degree, self.period, 0, False, approximate)
        fields = slice(VALUE, None, LEVERAGE)
        if len(points.x) > MAX_DIRECT_POINTS and not approximate and supports_running_sums(window):
            fits = [compute_running_sums(points, points.x, h, window) for h in bandwidths]
            out, pending = (np.stack(part, axis=-2) for part in zip(*fits, strict=True))
        else:
            out, pending = exact._interpolate_fields(points.x, bandwidths, window, fields)
        pending |= out[1] > MAX_SHORTCUT_LEVERAGE / np.maximum(points.w, 1e-300)
        curve, index = pending.nonzero()
        is_single = (points.counts[index] == 1) & leave_out
        skip = np.where(is_single, index + np.searchsorted(exact.tree.x, points.x[0]), -1)
        direct = exact.tree.evaluate(points.x[index], bandwidths[curve], window, skip)[fields]
        direct[1, is_single] = 0
        out[:, curve, index] = direct
        stats = self.bins.statistics
        if leave_out and stats.is_weighted and len(points.x) < stats.n <= MAX_UNBINNED_ROWS:
            rows = self.bins.read_rows()  # Leaving a row out is not linear in its weight.
            points, out = rows, out[:, :, np.searchsorted(points.x, rows.x)]
        return InSampleFit(points._replace(x=points.x[:, None]), *out)

    def apply_transpose(self, functional: LinearFunctional, bandwidth: Floats) -> Floats:
        window = WindowOptions(self.kernel, self.degree, self.period, approximate=True)
        x = self.wrap_x(functional.x[:, 0])
        weights = self.tree.apply_transpose(x, functional.weights, bandwidth.repeat(len(x)), window)
        return weights.reshape(3, -1).sum(axis=0) if self.period else weights

    def build_matrix(self, x_eval: Floats, bandwidth: float) -> Floats:
        """The smoother matrix per unit of w, of shape (len(x_eval), number of points)."""
        window = WindowOptions(self.kernel, self.degree, self.period)
        weights = self.tree.build_matrix(self.wrap_x(x_eval), bandwidth, window)
        return weights.reshape(len(x_eval), 3, -1).sum(axis=1) if self.period else weights

    def with_points(self, points: AggregatedSample) -> Self:
        """The same smoother on other sorted points within the sample's range, without binning."""
        return replace(self, bins=self.bins.with_points(points), pilot=None, _cache={})

    def find_window(self, x: Floats, x_eval: Floats, bandwidth: float) -> slice:
        """The slice of sorted `x` that has nonzero weight in the fits at sorted `x_eval`."""
        if self.period:
            return slice(None)
        # In a gap a window widens to slightly beyond the degree + 1 nearest points.
        ends, sides = x_eval[[0, -1]], np.array([-1, 1])
        beyond = np.clip(np.searchsorted(x, ends) + sides * (self.degree + 1), 0, len(x) - 1)
        radius = bandwidth * min(self.kernel.radius, GAUSSIAN_RADIUS)
        lower, upper = ends + sides * (1.3 * np.abs(x[beyond] - ends) + radius)
        return slice(np.searchsorted(x, lower), np.searchsorted(x, upper, "right"))

    def find_unsupported(self, x_eval: Floats, bandwidth: Floats) -> Mask:
        stats, x_eval, x = self.bins.statistics, self.wrap_x(x_eval[:, 0]), self._leaves
        radius = bandwidth[0] * min(self.kernel.radius, SUPPORT_RADIUS)
        if self.period:
            outside = np.zeros(len(x_eval), bool)
        else:
            margin = min(bandwidth[0], SUPPORT_MARGIN * (stats.x_max - stats.x_min))
            outside = (x_eval < stats.x_min - margin) | (x_eval > stats.x_max + margin)
        gaps = np.flatnonzero(x[1:] - x[:-1] > 2 * (radius + self.bins.widths.max(initial=0)))
        if len(gaps):
            edges = np.column_stack([x[gaps] + radius, x[gaps + 1] - radius]).ravel()
            near = np.flatnonzero((x_eval > edges[0]) & (x_eval < edges[-1]))
            outside[near] |= np.searchsorted(edges, x_eval[near]) % 2 == 1
        return outside

    def build_quadrature(self, population: AggregatedSample, knots: Floats) -> LinearFunctional:
        return build_stratified_quadrature(population, knots, self.bins.statistics.n)

    def get_search_range(self) -> tuple[Floats, Floats]:
        x = self.sorted_points.x
        gaps = x[1:] - x[:-1]
        median_gap = np.partition(gaps, len(gaps) // 2)[len(gaps) // 2]
        if len(self.bins.bin_ids):
            lower = 4 * median_gap  # About one bin
        else:  # Tied rows can be fitted from their own x; untied rows need their neighbours.
            lower = median_gap * (0.2 if self.bins.statistics.n > 1.2 * len(x) else 0.7)
        return np.array([lower]), np.array([self.period or 4 * (x[-1] - x[0])])

    def refine_bins(self, bandwidth: Floats) -> Self:
        max_width, h = self.bins.widths.max(initial=0), bandwidth[0]
        if max_width == 0 or max_width <= max(h / 2, 2 * self.get_search_range()[0][0]):
            return self
        return self._with_bins(self.bins.refine_bins(h / (1.5 * BINS_PER_BANDWIDTH[1])))

    def drop_source_rows(self, bandwidth: Floats) -> Self:
        x = self._leaves
        span = x[-1] - x[0]
        # Points beyond both ends and in the middle of every gap need the finest bins.
        probes = np.append((x[1:] + x[:-1]) / 2, [x[0] - span, x[-1] + span])
        exact = self._refine_for(None if self._has_kinks(bandwidth).any() else probes, bandwidth)
        bins = replace(exact.bins.with_points(exact.sorted_points), rows=NO_ROWS)
        return replace(self, bins=bins, _cache={})

    def wrap_x(self, x: Floats) -> Floats:
        return wrap_periodic(x, self.bins.statistics.x_min, self.period)

    @cached_property
    def _leaves(self) -> Floats:
        """The leaves' x. A periodic sample has a copy of itself on each side."""
        x = self.sorted_points.x
        return x if self.period is None else np.concatenate([x - self.period, x, x + self.period])

    @property
    def tree(self) -> Tree:
        tree = self._cache.get("tree")
        if not isinstance(tree, Tree):
            points = self.sorted_points
            columns = [points.w, points.wy, points.wyy, points.ww, points.ww]
            if self.pilot is not None:
                x, mean, variances = self.pilot
                if x is not points.x:
                    mean, variances = (np.interp(points.x, x, v) for v in (mean, variances))
                columns[2], columns[4] = points.w * mean, points.ww * variances
            if self.period:
                columns = [np.tile(column, 3) for column in columns]
            self._cache["tree"] = tree = Tree.from_leaves(self._leaves, columns)
        return tree

    def _with_bins(self, bins: BinnedSample) -> Self:
        return self if bins is self.bins else replace(self, bins=bins, _cache={})

    def _has_kinks(self, bandwidths: Floats) -> Mask:
        """Whether the kernel has breakpoints: its own, or from truncation at half a period."""
        return self.kernel.is_compact | (MIN_SMOOTH_PERIOD * bandwidths > (self.period or np.inf))

    def _refine_for(self, x_eval: Floats | None, bandwidths: Floats) -> Self:
        """A smoother whose bins give six digits at `x_eval`; None stands for every row."""
        bins = self.bins
        if not len(bins.bin_ids) or (x_eval is not None and not len(x_eval)):
            return self
        h, has_kinks = bandwidths.min(), self._has_kinks(bandwidths)
        count = np.inf if x_eval is None else len(x_eval)
        if has_kinks.any() and count * has_kinks.sum() > MAX_KINKS_PER_BIN * len(bins.bin_ids):
            return self._remove_binning()
        breakpoints = edges = np.empty(0)
        if x_eval is not None:
            radii = bandwidths[has_kinks] * self.kernel.radius
            offsets = np.minimum(radii, (self.period or np.inf) / 2)
            kink = [0.0] * (self.kernel.inner_power % 2)
            breakpoints = np.add.outer(np.concatenate([-offsets, offsets, kink]), x_eval).ravel()
            breakpoints = breakpoints[np.isfinite(breakpoints)]
            x = self._leaves
            unsupported = x_eval[self.find_unsupported(x_eval[:, None], np.array([h]))]
            after = np.unique(np.searchsorted(x, unsupported))
            edges = x[np.clip(np.append(after - 1, after), 0, len(x) - 1)]
        plan = RefinementPlan(h, self.degree, breakpoints, edges)
        widths = plan.compute_widths(bins)
        key = widths.tobytes() + breakpoints.tobytes()
        return self._get_refined(key, lambda: plan.refine_bins(bins, widths))

    def _remove_binning(self) -> Self:
        return self._get_refined(b"", self.bins.to_unbinned)

    def _get_refined(self, key: bytes, refine_bins: Callable[[], BinnedSample]) -> Self:
        last = self._cache.get("refined")
        if not (isinstance(last, tuple) and last[0] == key):
            finer = refine_bins()
            if finer is self.bins:
                return self
            self._cache["refined"] = last = key, self._with_bins(finer)
        return last[1].with_degree(self.degree)

    def _fit_running_sums(
        self, x_eval: Floats, bandwidth: float, window: WindowOptions
    ) -> tuple[Floats, Mask]:
        jobs: list[Callable[[], Any]] = [self._remove_binning, partial(sort_with_order, x_eval)]
        unbinned, (x_sorted, order) = parallel_map(call, jobs)
        fits, unsolved = compute_running_sums(unbinned.sorted_points, x_sorted, bandwidth, window)
        out, pending = np.empty(len(x_eval)), np.zeros(len(x_eval), bool)
        out[order], pending[order[unsolved]] = fits[VALUE], True
        return out[None, None], pending[None]

    def _interpolate_fields(
        self, x_eval: Floats, bandwidths: Floats, window: WindowOptions, fields: slice
    ) -> tuple[Floats, Mask]:
        if len(x_eval) <= MAX_DIRECT_POINTS / min(len(bandwidths), 2):
            shape = len(bandwidths), len(x_eval)
            return np.empty((4, *shape))[fields], np.ones(shape, bool)
        # The tolerance is relative to the sd of y for values, and to themselves for variances.
        points = self.sorted_points
        floors = np.array([1, 1, 0, 0])[fields] * 0.3 * np.sqrt(points.wyy.sum() / points.w.sum())

        def evaluate_curves(nodes: Floats, curve: Ints) -> Floats:
            return self.tree.evaluate(nodes, bandwidths[curve], window)[fields]

        # Breakpoints give the fit a kink at every row, so only tied points can share a panel.
        smooth = ~self._has_kinks(bandwidths) | window.approximate
        widths = smooth * bandwidths * PANEL_WIDTHS[window.approximate]
        tolerance = PANEL_TOLERANCES[window.approximate]
        if window.approximate and self.kernel.is_compact:
            tolerance = COMPACT_TOLERANCE
        return interpolate_curves(evaluate_curves, x_eval, widths, floors, tolerance)
