"""Local fits by direct summation over the source, for one bandwidth or a batch of nearby ones."""

from functools import cache
from itertools import batched
from typing import NamedTuple

import numpy as np

from bandwise._utils.errors import InputError
from bandwise._utils.progress import Progress
from bandwise._utils.typing import Floats, Ints, Mask
from bandwise.data.aggregation import AggregatedSample
from bandwise.numerics.sampling import sample_stratified
from bandwise.numerics.threads import THREAD_COUNT, parallel_map
from bandwise.smoothers.kernels import Kernel
from bandwise.smoothers.multivariate import loops
from bandwise.smoothers.multivariate.grid import TensorGrid
from bandwise.smoothers.multivariate.space import CovariateSpace
from bandwise.smoothers.normal_equations import MAX_VARIANCE_FACTOR, NormalEquations, solve_local

# Cutoffs on the log weight, relative to the nearest point's
UNDERFLOW_CUTOFF, SQUARED_CUTOFF = 650.0, 325.0  # Beyond these a weight, or its square, underflows.
EXACT_CUTOFF, APPROXIMATE_CUTOFF = 30.0, 14.0  # Enough for a well-conditioned fit, and for a search
MIN_TRUNCATED_POINTS = 4096  # With fewer, truncation saves less than checking its result costs.
# From so many pairs of points a grid may be faster, for a criterion and for a prediction.
MIN_CRITERION_GRID_PAIRS, MIN_PREDICTION_GRID_PAIRS = 2**20, 2**26
GRID_CONDITION = 1e4  # A grid's error is negligible up to this multiple of the mean leverage.
MIN_PART_COST, MAX_PART_COST = 2_000_000, 2_000_000_000  # Worth a thread; delays an interrupt.
MAX_PART_ENTRIES = 300_000  # Bounds the memory for one part's Gram matrices.
# With more levels a window may hold too few rows for a grid, which a few direct sums then test.
MAX_UNTESTED_LEVELS, PROBE_COUNT = 100, 16
MAX_HOURS = 1  # Longer direct sums are refused: the default estimator is linear in the rows.
HOURS_PER_COST = 0.12e-9 / 3600  # On one thread; within a factor of 2 for 2 to 30 covariates


class SumOptions(NamedTuple):
    """What to compute at each evaluation point."""

    bandwidths: Floats  # (k, covariates); rows after the first differ from it infinitesimally
    stabilize: bool
    has_pilot: bool = False  # Whether the pilot's sums are needed
    slope_index: int = 0  # 0 for the value, else an index into the basis
    approximate: bool = False

    @property
    def cutoff(self) -> float:
        return APPROXIMATE_CUTOFF if self.approximate else EXACT_CUTOFF


class DirectSummation:
    """A source partitioned into blocks of neighbouring points, with a kernel and a basis."""

    def __init__(
        self,
        space: CovariateSpace,
        points: AggregatedSample,
        kernel: Kernel,
        linear_columns: Ints,
        pilot: tuple[Floats, Floats] | None,
    ) -> None:
        self.space, self.points, self.kernel = space, points, kernel
        self.linear_columns, self.size = linear_columns, len(points.w)
        blocks = -(-self.size // loops.BLOCK_SIZE)
        width = -(-self.size // (16 * blocks)) * 16
        index = np.minimum(np.arange(blocks * width), self.size - 1).reshape(blocks, width)
        self.x = np.ascontiguousarray(space.to_coordinates(points.x)[index].transpose(0, 2, 1))
        low, high = self.x.min(axis=2).T, self.x.max(axis=2).T
        half = (high - low) / 2
        self.boxes = np.ascontiguousarray([low + half, half + 1e-15 * (abs(low) + abs(high))])
        mean, variance = pilot or (np.zeros(self.size), np.zeros(self.size))
        summands = (points.wy / points.w, mean, points.w, points.ww, points.ww * variance)
        self.summands = np.stack([column[index] for column in summands], axis=1)
        self.totals = np.column_stack([points.w, points.wy])
        self.max_w = float(np.max(points.ww / points.w))
        self._max_grid_leverage = min(0.5, GRID_CONDITION * self.max_w / points.w.sum())

    def compute_fields(
        self, x_eval: Floats, options: SumOptions, omitted: Ints | None = None
    ) -> Floats:
        """The fields of a `LocalFit`, of shape (4, bandwidths, points), without `omitted` rows."""
        omit = np.full(len(x_eval), -1) if omitted is None else omitted
        grids = self.choose_grids(x_eval, options)
        if not grids:
            return self._sum_directly(x_eval, options, omit)
        fields, retry = np.empty((4, len(grids), len(x_eval))), np.zeros(len(x_eval), bool)
        for row, grid in enumerate(grids):
            for index, sums in grid.iter_sums(self.totals, x_eval, self.linear_columns):
                removed = self.totals[omit[index]] * (omit[index, None] >= 0)
                sums.gram[:, 0, 0, 0] -= removed[:, 0]
                sums.rhs[:, 0, 0] -= removed[:, 1]
                sums.contrast[:, options.slope_index] = 1
                fields[:, row, index] = solve_local(sums, stabilize=False)[0]
                retry[index] |= self._needs_direct_sum(sums, grid)
        if retry.any():
            fields[:, :, retry] = self._sum_directly(x_eval[retry], options, omit[retry])
        return fields

    def require_feasible(self, x_eval: Floats, options: SumOptions, repeats: int = 1) -> None:
        """Raise InputError if `repeats` direct sums at `x_eval` would exceed `MAX_HOURS`."""
        cost = repeats * len(x_eval) * self.size * self._estimate_cost(options)
        if (hours := cost * HOURS_PER_COST / THREAD_COUNT) > MAX_HOURS:
            window = self._build_kernel(options.bandwidths[0], options.cutoff)
            probes = x_eval[sample_stratified(len(x_eval), PROBE_COUNT)]
            hours *= loops.estimate_active_fraction(window, probes)
        if hours > MAX_HOURS:
            raise InputError(
                f"the kernel estimator would need about {hours:,.1f} hours for {self.size:,} rows "
                f"and {len(x_eval):,} evaluation points, and the limit is {MAX_HOURS} hour; use "
                "the default estimator (omit bandwidth, degree, kernel and local), or fewer rows"
            )

    def choose_grids(self, x_eval: Floats, options: SumOptions) -> list[TensorGrid]:
        """One grid per bandwidth if that is faster. Grids lack pilot sums and squared weights."""
        space, bandwidths, eval_count = self.space, options.bandwidths, len(x_eval)
        min_pairs = MIN_PREDICTION_GRID_PAIRS if options.stabilize else MIN_CRITERION_GRID_PAIRS
        if eval_count * self.size < min_pairs or self.kernel.is_compact or options.has_pilot:
            return []
        grids = [grid for row in bandwidths if (grid := TensorGrid.from_bandwidth(space, row))]
        fraction = space.estimate_fraction_within(9 * np.minimum(bandwidths[0], space.spans))
        pairs = eval_count * self.size * (fraction if self.size >= MIN_TRUNCATED_POINTS else 1)
        direct = pairs * self._estimate_cost(options) / 4
        cost = sum(grid.estimate_nanoseconds(eval_count) for grid in grids)
        if cost >= direct or len(grids) < len(bandwidths):
            return []
        if any(len(covariate.levels) > MAX_UNTESTED_LEVELS for covariate in space.covariates):
            probes = x_eval[sample_stratified(eval_count, PROBE_COUNT)]
            sums = self._solve_sums(probes, options, np.full(len(probes), -1), EXACT_CUTOFF)[2]
            cost += direct * self._is_ill_conditioned(sums, self._max_grid_leverage).mean()
        return grids if cost < direct else []

    def _needs_direct_sum(self, sums: NormalEquations, grid: TensorGrid) -> Mask:
        """Mask the fits that a grid's error, which scales with the total weight, could affect."""
        is_inaccurate = self._is_ill_conditioned(sums, self._max_grid_leverage)
        for a, j in enumerate(self.linear_columns, 1):
            contrast = np.zeros_like(sums.contrast)
            contrast[:, a] = 1
            precision = solve_local(sums._replace(contrast=contrast), stabilize=False)[1][:, a]
            is_inaccurate |= ~(precision * sums.gram[:, 0, 0, 0] * grid.axes[j].min_variance < 1)
        return is_inaccurate

    def _estimate_cost(self, options: SumOptions) -> int:
        """The cost per pair of points, in units of about 0.25 ns."""
        q = 1 + len(self.linear_columns)
        terms = q**2 * (2 + len(options.bandwidths)) * (2 if options.stabilize else 1)
        return 6 + 3 * len(self.space.kinds) + terms // 4

    def _sum_directly(self, x_eval: Floats, options: SumOptions, omit: Ints) -> Floats:
        self.require_feasible(x_eval, options)
        memory = len(options.bandwidths) * (1 + len(self.linear_columns)) ** 2
        parts = self._split_points(len(x_eval), self.size * self._estimate_cost(options), memory)
        with Progress("kernel sums", len(parts)) as progress:

            def sum_part(part: slice) -> Floats:
                fields = self._fit_truncated(x_eval[part], options, omit[part])
                progress.advance()
                return fields

            # A short queue lets an interrupt take effect quickly.
            batches = batched(parts, 2 * THREAD_COUNT, strict=False)
            return np.concatenate([f for b in batches for f in parallel_map(sum_part, b)], axis=2)

    def apply_transpose(self, x_eval: Floats, weights: Floats, bandwidth: Floats) -> Floats:
        """Σ weights · l / w over the evaluation points, for each source point."""
        options, omitted = SumOptions(bandwidth[None], stabilize=True), np.full(len(x_eval), -1)
        self.require_feasible(x_eval, options, repeats=2)
        window = self._build_kernel(bandwidth, SQUARED_CUTOFF)
        basis = self.linear_columns, self.get_basis_scales(bandwidth)

        def sum_parts(parts: list[slice]) -> Floats:
            total = np.zeros(self.x.shape[::2])
            for part in parts:
                _, coefficients, _ = self._solve_sums(x_eval[part], options, omitted[part])
                coefficients = coefficients[0] * weights[part, None]
                shrinks = self._compute_shrinks(x_eval[part], bandwidth)
                loops.add_transpose(window, basis, x_eval[part], shrinks, coefficients, total)
            return total.ravel()[: self.size]

        parts = self._split_points(len(x_eval), 30 * self.size, (1 + len(self.linear_columns)) ** 2)
        groups = [parts[core::THREAD_COUNT] for core in range(min(THREAD_COUNT, len(parts)))]
        return np.sum(parallel_map(sum_parts, groups), axis=0)

    def find_isolated(self, x_eval: Floats, bandwidth: Floats, cutoff: float) -> Mask:
        """Mask the evaluation points at which no kernel weight exceeds exp(-cutoff)."""
        is_isolated = np.empty(len(x_eval), bool)
        loops.mark_isolated(self._build_kernel(bandwidth, cutoff), x_eval, is_isolated)
        return is_isolated

    def get_basis_scales(self, bandwidth: Floats) -> Floats:
        """The factor on each linear column in the local basis."""
        return 1 / np.minimum(bandwidth, self.space.spans)[self.linear_columns]

    def _is_ill_conditioned(
        self, sums: NormalEquations, limit: float = MAX_VARIANCE_FACTOR
    ) -> Mask:
        """Mask the fits whose Σl² may exceed `limit`. It is at most the leverage times w."""
        fields, coefficients = solve_local(sums, stabilize=False)
        leverage = np.maximum(fields[3], np.einsum("ij,ij->i", coefficients, sums.contrast))
        return ~(leverage * self.max_w <= limit)

    def _fit_truncated(self, x_eval: Floats, options: SumOptions, omitted: Ints) -> Floats:
        """Fit with a truncated kernel, and refit without truncation where ill-conditioned."""
        limit = SQUARED_CUTOFF if options.stabilize else UNDERFLOW_CUTOFF
        if self.size < MIN_TRUNCATED_POINTS or self.kernel.is_compact:
            return self._solve_sums(x_eval, options, omitted, limit)[0]
        first_pass = options._replace(stabilize=options.has_pilot)
        fields, _, first = self._solve_sums(x_eval, first_pass, omitted, options.cutoff)
        retry = np.flatnonzero(self._is_ill_conditioned(first))
        if len(retry):
            fields[:, :, retry] = self._solve_sums(x_eval[retry], options, omitted[retry], limit)[0]
        return fields

    def _solve_sums(
        self, x_eval: Floats, options: SumOptions, omitted: Ints, cutoff: float = SQUARED_CUTOFF
    ) -> tuple[Floats, Floats, NormalEquations]:
        """The fields and the coefficients at each bandwidth, and the sums at the first."""
        base, k, n = options.bandwidths[0], len(options.bandwidths), len(x_eval)
        q = 1 + len(self.linear_columns)
        variants = 1 if k == 1 else 1 + len(base)
        groups = 3 if options.has_pilot else 2 if options.stabilize else 1
        pairs = _list_pairs(q, options.has_pilot)
        basis = self.linear_columns, self.get_basis_scales(base)
        shrinks = self._compute_shrinks(x_eval, base) if options.stabilize else np.ones(n)
        totals, basis_at_point = np.zeros((n, groups, variants, len(pairs))), np.ones((n, q))
        window, queries = self._build_kernel(base, cutoff), (x_eval, omitted, shrinks)
        out = totals.reshape(n, groups * variants, len(pairs))
        loops.add_sums(window, self.summands, basis, pairs, queries, variants, out, basis_at_point)
        if k > 1:
            totals = np.column_stack([np.ones(k), compute_log_steps(options.bandwidths)]) @ totals
        flat = totals.transpose(2, 0, 1, 3).reshape(k * n, groups, len(pairs))
        sums = _unpack_sums(flat, q, options.has_pilot)
        sums.basis_at_point[:] = np.tile(basis_at_point, (k, 1))
        index = options.slope_index
        sums.contrast[:] = np.eye(q)[index] if index else sums.basis_at_point
        fields, coefficients = solve_local(sums, stabilize=options.stabilize, step=q - 1)
        first = NormalEquations(*(array[:n] for array in sums))
        return fields.reshape(4, k, n), coefficients.reshape(k, n, q), first

    def _compute_shrinks(self, x_eval: Floats, bandwidth: Floats) -> Floats:
        """The divisor of a compact kernel's radius at each evaluation point.

        An empty window expands until it contains a point, and by up to half a radius more, so that
        the fit is continuous.
        """
        shrinks, space = np.ones(len(x_eval)), self.space
        if self.kernel.is_compact:
            scales = space.is_continuous * self._build_kernel(bandwidth, np.inf).inverse_scales
            for p in np.flatnonzero(self.find_isolated(x_eval, bandwidth, np.inf)):
                deltas = space.wrap_differences(self.x.mT - np.nan_to_num(x_eval[p]))
                radii = max((abs(deltas) * scales).max(axis=2).min(), 1)
                shrinks[p] = 1 / (radii * (1 + 1e-9) + min(radii - 1, 1) / 2)
        return shrinks

    def _build_kernel(self, bandwidth: Floats, cutoff: float) -> loops.BlockedKernel:
        space, kernel = self.space, self.kernel
        radius = kernel.radius if kernel.is_compact else 2**0.5
        # The caps keep costs finite, and make λ = 0 the limit of small ones.
        with np.errstate(divide="ignore", over="ignore"):
            scales = np.where(
                space.is_continuous,
                np.minimum(1 / (radius * bandwidth), 1e100 / space.spans),
                np.minimum(abs(np.log(bandwidth)), 1e5),
            )
        geometry = (self.x, self.boxes, self.size, space.kinds, space.periods)
        return loops.BlockedKernel(
            *geometry, scales, kernel.inner_power, kernel.outer_power, cutoff
        )

    @staticmethod
    def _split_points(size: int, cost: int, memory: int) -> list[slice]:
        """Partition `size` points among the threads, bounding each part's time and memory."""
        count = max(min(THREAD_COUNT, size * cost // MIN_PART_COST), 1)
        count *= 1 + max(size * cost // MAX_PART_COST, size * memory // MAX_PART_ENTRIES) // count
        count = max(min(count, size), 1)
        return [slice(size * i // count, size * (i + 1) // count) for i in range(count)]


def compute_log_steps(bandwidths: Floats) -> Floats:
    """The log ratio of each row to the first."""
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        return np.where(bandwidths == bandwidths[0], 0.0, np.log(bandwidths / bandwidths[0]))


def _unpack_sums(totals: Floats, q: int, has_pilot: bool) -> NormalEquations:
    """`totals` has shape (points, weightings, pairs), with the pairs of `_list_pairs`."""
    sums, (rows, columns) = NormalEquations.zeros(len(totals), q), _get_triangle(q)
    sums.gram[:, : totals.shape[1], rows, columns] = totals[:, :, : len(rows)]
    for side in range(2 if has_pilot else 1):
        sums.rhs[:, side] = totals[:, 0, len(rows) + side * q :][:, :q]
    return sums


@cache
def _get_triangle(q: int) -> tuple[Ints, ...]:
    return np.tril_indices(q)


@cache
def _list_pairs(q: int, has_pilot: bool) -> Ints:
    """Feature pairs for the Gram matrix's lower triangle, φ y and φ m, padded to triples."""
    pairs = [*zip(*np.add(_get_triangle(q), loops.INTERCEPT), strict=True)]
    pairs += [
        (a + loops.INTERCEPT, side) for side in range(2 if has_pilot else 1) for a in range(q)
    ]
    return np.array(pairs + [(loops.INTERCEPT, 0)] * (-len(pairs) % 3))
