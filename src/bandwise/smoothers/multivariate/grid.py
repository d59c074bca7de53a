"""Gaussian kernel sums on a tensor grid, in time linear in source and evaluation points.

As in a non-uniform FFT, the source is spread onto the grid and each evaluation point gathers from
it; both steps are matrix products per cell.
"""

import math
from collections.abc import Iterator, Sequence
from itertools import batched

import numpy as np

from bandwise._utils.progress import Progress
from bandwise._utils.typing import Floats, Ints
from bandwise.data.groups import group_indices
from bandwise.data.observations import split_batches
from bandwise.numerics.threads import parallel_map
from bandwise.smoothers.multivariate.grid_axes import Axis, build_axis
from bandwise.smoothers.multivariate.space import CovariateSpace
from bandwise.smoothers.normal_equations import NormalEquations

MAX_NODES = 2**24  # At 16 bytes each, this bounds a grid to 256 MB.
POINTS_PER_CELL = 500  # Enough for the matrix products to outweigh Python's overhead
CHUNKS_PER_BATCH = 256  # Bounds the memory for normal equations.


class TensorGrid:
    def __init__(self, space: CovariateSpace, axes: Sequence[Axis]) -> None:
        self.space, self.axes = space, axes
        # The widest axis comes first, where the contraction is one large product.
        self.order = sorted(range(len(axes)), key=lambda j: -axes[j].width)
        self.stencil_size = math.prod(axis.width for axis in axes)

    @classmethod
    def from_bandwidth(cls, space: CovariateSpace, bandwidth: Floats) -> TensorGrid | None:
        """The grid for `bandwidth`, or None if no exact one has at most `MAX_NODES` nodes."""
        is_continuous, d = space.is_continuous, max(int(space.is_continuous.sum()), 1)
        groups = math.prod(len(space.distinct_values[j]) for j in np.flatnonzero(~is_continuous))
        cells = (len(space.source) / groups / POINTS_PER_CELL) ** (1 / d)
        candidates = [build_axis(space, j, float(h), cells) for j, h in enumerate(bandwidth)]
        axes = [axis for axis in candidates if axis is not None]
        sizes = [axis.size for axis in axes]
        if len(axes) < len(candidates) or max(math.prod(sizes), max(sizes) ** 2) > MAX_NODES:
            return None
        return cls(space, axes)

    def estimate_nanoseconds(self, eval_count: int) -> float:
        """The run time of `iter_sums`, from an empirical cost per point, cell and node."""
        points = len(self.space.source) + eval_count
        cells = math.prod((axis.size - axis.width) // axis.stride + 1 for axis in self.axes)
        nodes = math.prod(axis.size for axis in self.axes)
        per_point = 0.35 * self.stencil_size + 15 * sum(axis.width for axis in self.axes) + 300
        per_cell = 1e5 + 5 * self.stencil_size
        return points * per_point + min(2 * cells, points) * per_cell + 10 * nodes

    def iter_sums(
        self, summands: Floats, x_eval: Floats, linear_columns: Ints
    ) -> Iterator[tuple[Ints, NormalEquations]]:
        """Yield indices and normal equations by batch; `summands` has columns w and wy."""
        chunks, source = list(self._iter_chunks(x_eval)), list(self._iter_chunks(self.space.source))
        powers = [3 if j in linear_columns else 1 for j in self.order]
        strides = {j: math.prod(powers[i + 1 :]) for i, j in enumerate(self.order)}
        index = np.array([0, *(strides[j] for j in linear_columns)])
        with Progress("kernel sums", len(source) + len(chunks)) as progress:
            grid = np.zeros([self.axes[j].size for j in self.order] + [2])
            for rows, cell in source:
                window = grid[self._get_window(cell)]
                window += self._spread_points(summands[rows], rows, cell).reshape(window.shape)
                progress.advance()
            for i, j in enumerate(self.order):
                lines = grid.reshape(math.prod(grid.shape[:i]), grid.shape[i], -1)
                grid = np.ascontiguousarray(self.axes[j].mix_nodes(lines)).reshape(grid.shape)

            def gather_chunk(chunk: tuple[Ints, Ints]) -> Floats:
                moments = self._gather_moments(grid, x_eval[chunk[0]], chunk[1], powers)
                progress.advance()
                return moments

            for batch in batched(chunks, CHUNKS_PER_BATCH, strict=False):
                moments = np.concatenate(parallel_map(gather_chunk, batch))
                sums = NormalEquations.zeros(len(moments), len(index))
                sums.gram[:, 0] = moments[:, index[:, None] + index, 0]
                sums.rhs[:, 0] = moments[:, index, 1]
                sums.basis_at_point[:, 0] = 1
                yield np.concatenate([rows for rows, _ in batch]), sums

    def _spread_points(self, summands: Floats, rows: Ints, cell: Ints) -> Floats:
        x = self.space.source[rows]
        first, *rest = (self.axes[j].compute_spread(x[:, j], cell[j]) for j in self.order)
        for weights in reversed(rest):
            summands = np.einsum("ia,ib->iab", weights, summands).reshape(len(rows), -1)
        return first.T @ summands

    def _gather_moments(self, grid: Floats, t: Floats, cell: Ints, powers: list[int]) -> Floats:
        """Σ w K and Σ w K y times every product of powers of the distances."""
        pairs = zip(self.order, powers, strict=True)
        first, *rest = (self.axes[j].compute_gather(t[:, j], cell[j], count) for j, count in pairs)
        width = first.shape[2]
        moments = first.reshape(-1, width) @ grid[self._get_window(cell)].reshape(width, -1)
        total = powers[0]
        for weights in rest:
            if weights.shape[1:] == (1, 1):
                moments = moments.reshape(len(t), -1) * weights[:, 0]
            else:
                moments = weights[:, None] @ moments.reshape(len(t), total, weights.shape[2], -1)
            total *= weights.shape[1]
        return moments.reshape(len(t), total, 2)

    def _get_window(self, cell: Ints) -> tuple[slice, ...]:
        starts = ((self.axes[j], cell[j] * self.axes[j].stride) for j in self.order)
        return tuple(slice(start, start + axis.width) for axis, start in starts)

    def _iter_chunks(self, x: Floats) -> Iterator[tuple[Ints, Ints]]:
        """Yield cache-sized groups of rows that share a cell, with that cell's index."""
        cells = np.array([axis.locate_cells(x[:, j]) for j, axis in enumerate(self.axes)])
        label = np.ravel_multi_index(tuple(cells), tuple(cells.max(axis=1) + 1))
        size = int(np.clip(2**16 * self.axes[self.order[0]].width // self.stencil_size, 8, 512))
        for rows in group_indices(label):
            for chunk in split_batches(len(rows), size):
                yield rows[chunk], cells[:, rows[0]]
