"""Draw donor rows with probability proportional to kernel weight times sampling weight."""

from collections.abc import Iterator, Sequence
from functools import partial, reduce
from itertools import starmap
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
lazy from scipy.sparse import csr_array

from bandwise._utils.typing import Floats, Ints
from bandwise.data.covariate import Covariate
from bandwise.numerics.compilation import jit
from bandwise.numerics.offsets import OFFSET
from bandwise.numerics.threads import parallel_map
from bandwise.smoothers.kernels import Kernel

MAX_EXACT_VALUES = 2000  # A covariate with more is rounded to a fraction of its bandwidth,
BIN_WIDTH = 1 / 8  # which adds a quarter of a percent to the kernel's variance.
TILE_SIZE = 1 << 18  # Kernel weights computed at once: 2 MB, which stays in the cache,
MIN_TILE_ROWS, MAX_TILE_ROWS = 16, 256  # in tiles tall enough to vectorise, and local in x
WINDOW_BANDWIDTHS = 7  # Past the nearest donor; a Gaussian weight has then fallen below 1e-10.


class Cells(NamedTuple):
    """Rows grouped by equal covariates, in the order of the first."""

    x: Floats
    order: Ints  # The rows, cell after cell
    bounds: Ints  # Where in `order` each cell begins, and where the last one ends

    @classmethod
    def from_rows(cls, x: Floats, steps: Floats) -> Cells:
        code, size = np.zeros(len(x), np.int64), 1
        for column, step in zip(x.T, steps, strict=True):
            rank = _rank_values(column, step)
            count = int(rank.max()) + 1
            code = code * count + rank if size > 1 else rank
            size *= count
            if size > 4 * len(x):
                code, size = np.unique(code, return_inverse=True)[1], len(x)
        counts = np.bincount(code)
        order, ends = np.empty(len(x), np.int64), np.cumsum(counts)
        _sort_codes(code, ends - counts, order)
        occupied = np.flatnonzero(counts)
        bounds = np.append(0, ends[occupied])
        centers = x[order[bounds[:-1]]]
        for j in np.flatnonzero(steps):
            # The mean of a cell is taken about its first row, so equal values stay exact.
            first = np.zeros(len(counts))
            first[occupied] = centers[:, j]
            centers[:, j] += np.bincount(code, x[:, j] - first[code])[occupied] / counts[occupied]
        return cls(centers, order, bounds)

    @property
    def sizes(self) -> Ints:
        return np.diff(self.bounds)


class DonorSampler:
    """The donors' kernel weights at each recipient."""

    def __init__(
        self,
        x: Floats,
        x_eval: Floats,
        covariates: Sequence[Covariate],
        kernel: Kernel,
        bandwidth: Floats,
    ) -> None:
        self.covariates, self.kernel, self.bandwidth = covariates, kernel, bandwidth
        is_binned = [
            len(np.unique(column[: 4 * MAX_EXACT_VALUES])) > MAX_EXACT_VALUES for column in x.T
        ]
        is_continuous = [covariate.is_continuous for covariate in covariates]
        steps = BIN_WIDTH * self.bandwidth * is_binned * is_continuous
        self.donors, self.recipients = Cells.from_rows(x, steps), Cells.from_rows(x_eval, steps)

    def draw_values[T: np.generic](
        self, values: NDArray[T], w: Floats, draws: int, rng: Generator, is_proper: bool
    ) -> NDArray[T]:
        """Return a donor's entry of `values` for each draw and recipient.

        The donors are a sample too, so proper draws each bootstrap them: a Bayesian bootstrap of
        the cells' weights, and a resample within each cell.
        """
        order, bounds, is_uniform = self.donors.order, self.donors.bounds, w.min() == w.max()
        values, cell_weights = values.take(order), self.donors.sizes.astype(float)
        donor_cdf, sizes = np.arange(len(w) + 1.0), cell_weights
        if not is_uniform:
            w = w.take(order) / w.max()
            donor_cdf = np.append(0, np.cumsum(w))
            cell_weights = np.maximum(np.diff(donor_cdf[bounds]), 1e-300)
            squares = np.add.reduceat(w * w, bounds[:-1]) + 1e-300
            sizes = np.maximum(np.round(cell_weights**2 / squares), 1)  # Kish's sample sizes
        drawn = np.empty((draws, len(self.recipients.order)), values.dtype)
        generators = rng.spawn(draws)
        salts = rng.integers(1, 2**62, draws) * is_proper
        totals = [
            cell_weights * each.gamma(sizes) / sizes if is_proper else cell_weights
            for each in generators
        ]

        def draw_tile(first: int, window: slice, weights: Floats, draw: int) -> None:
            ends = self.recipients.bounds[first : first + len(weights) + 1]
            cell_cdf = np.cumsum(weights * totals[draw][window], axis=1)
            uniform = generators[draw].random((ends[-1] - ends[0], 2))
            cells = bounds[window.start :], sizes[window.start :], donor_cdf, bool(is_uniform)
            indices = _draw_indices(cell_cdf, ends, *cells, int(salts[draw]), uniform)
            drawn[draw][self.recipients.order[ends[0] : ends[-1]]] = values.take(indices)

        for tile in self._iter_tiles():
            parallel_map(partial(draw_tile, *tile), range(draws))
        return drawn

    def predict_mode(self, category: Ints, w: Floats) -> Ints:
        """For each recipient, the category with the largest total weight."""
        order = self.donors.order
        cell = np.repeat(np.arange(len(self.donors.x)), self.donors.sizes)
        # Sparse, as there may be as many categories as cells.
        totals = csr_array((w[order], (cell, category[order])))
        modes = [
            (weights @ totals[window]).argmax(axis=1) for _, window, weights in self._iter_tiles()
        ]
        out = np.empty(len(self.recipients.order), np.int64)
        out[self.recipients.order] = np.concatenate(modes).repeat(self.recipients.sizes)
        return out

    def _iter_tiles(self) -> Iterator[tuple[int, slice, Floats]]:
        """Yield a run of recipient cells' first index, the nearby donor cells, and the weights."""
        x, covariate = self.donors.x, self.covariates[0]
        rows = max(min(TILE_SIZE // len(x), MAX_TILE_ROWS), MIN_TILE_ROWS)
        for first in range(0, len(self.recipients.x), rows):
            x_eval, window = self.recipients.x[first : first + rows], slice(0, len(x))
            if len(self.covariates) == 1 and covariate.is_continuous and not covariate.period:
                nearest = np.searchsorted(x[:, 0], x_eval[[0, -1], 0]) - np.array([1, 0])
                nearest = np.clip(nearest, 0, len(x) - 1)
                radius = WINDOW_BANDWIDTHS * self.bandwidth[0] * np.array([-1, 1])
                begin, end = np.searchsorted(x[:, 0], x[nearest, 0] + radius)
                window = slice(min(begin, nearest[0]), max(end, nearest[1] + 1))
            axes = zip(
                x_eval.T[:, :, None], x[window].T, self.covariates, self.bandwidth, strict=True
            )
            distances = reduce(np.add, starmap(self._compute_distance, axes))
            yield first, window, np.exp(np.min(distances, axis=1, keepdims=True) - distances)

    def _compute_distance(
        self, x_eval: Floats, x: Floats, covariate: Covariate, h: float
    ) -> Floats:
        """-log K, finite outside a compact kernel too, so that the nearest donor is drawn."""
        if not covariate.is_continuous:
            steps = (x_eval != x).astype(float)
            if covariate.positions:
                positions, is_known = np.array(covariate.positions), x_eval >= 0
                steps = is_known * np.abs(positions[x_eval.astype(int)] - positions[x.astype(int)])
            return -np.log(max(h, 1e-300)) * steps
        u = np.abs(x_eval - x)
        if covariate.period:
            u = np.minimum(u % covariate.period, -u % covariate.period)
        u = np.minimum(u / h, 1e100)
        if not self.kernel.is_compact:
            return 0.5 * u * u
        weight = self.kernel(u)
        return np.where(weight > 0, -np.log(np.maximum(weight, 1e-30)), 100 * u * u)


@jit
def _sort_codes(code: Ints, starts: Ints, order: Ints) -> None:
    for i in range(len(code)):
        order[starts[code[i]]] = i
        starts[code[i]] += 1


@jit
def _draw_indices(
    cell_cdf: Floats,
    ends: Ints,
    bounds: Ints,
    sizes: Floats,
    donor_cdf: Floats,
    is_uniform: bool,
    salt: int,
    uniform: Floats,
) -> Ints:
    """Draw each recipient's cell by its row of `cell_cdf`, then a donor in it by `donor_cdf`.

    With a `salt`, a cell offers a resample of `sizes` donors, each a hash of its slot's number.
    """
    indices = np.empty(len(uniform), np.int64)
    for row in range(len(cell_cdf)):
        for i in range(ends[row] - ends[0], ends[row + 1] - ends[0]):
            threshold, cell, length = uniform[i, 0] * cell_cdf[row, -1], 0, cell_cdf.shape[1]
            while length > 1:
                half = length >> 1
                cell += half * (cell_cdf[row, cell + half - 1] <= threshold)
                length -= half
            donor, length = bounds[cell], bounds[cell + 1] - bounds[cell]
            share = uniform[i, 1]
            if salt:  # The finaliser of SplitMix64
                bits = np.uint64(salt + donor + int(share * sizes[cell]))
                bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
                bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
                share = (bits >> np.uint64(11)) * 2.0**-53
            if is_uniform:
                donor, length = donor + int(share * length), 1
            else:
                cell_weight = donor_cdf[donor + length] - donor_cdf[donor]
                threshold = donor_cdf[donor] + share * cell_weight
            while length > 1:
                half = length >> 1
                donor += half * (donor_cdf[donor + half] <= threshold)
                length -= half
            indices[i] = donor
    return indices


def _rank_values(column: Floats, step: float) -> Ints:
    """Codes in the order of the values, equal for values within one `step` of a grid."""
    if step:
        column = (column - column.min()) / step + OFFSET
        if column.max() < 2**31:
            return column.astype(np.int64)
        column = np.floor(column)
    return np.unique(column, return_inverse=True)[1]
