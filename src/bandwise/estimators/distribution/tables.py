"""Increasing functions of a normal score, tabulated on one grid and extended linearly beyond it."""

import numpy as np
lazy from scipy.special import ndtri

from bandwise._utils.typing import Floats
from bandwise.numerics.compilation import jit

CELL_COUNT, GRID_LIMIT = 64, 4.0
GRID = np.linspace(-GRID_LIMIT, GRID_LIMIT, CELL_COUNT + 1)
GRID_STEP = 2 * GRID_LIMIT / CELL_COUNT
# Sample quantiles are averaged over this many normal scores at most; a wider window biases a tail.
MAX_QUANTILE_BANDWIDTH = 0.3


def evaluate_table(table: Floats, z: Floats) -> Floats:
    positions = (z + GRID_LIMIT) / GRID_STEP
    cells = np.clip(positions, 0, CELL_COUNT - 1).astype(np.int64)
    return table.take(cells) + (positions - cells) * np.diff(table).take(cells)


def invert_table(table: Floats, values: Floats) -> Floats:
    cells = np.clip(np.searchsorted(table, values) - 1, 0, CELL_COUNT - 1)
    return GRID[cells] + (values - table[cells]) * (GRID_STEP / np.diff(table))[cells]


@jit
def interpolate_tables(
    tables: Floats, knots: Floats, scores: Floats, values: Floats, is_inverse: bool
) -> Floats:
    """Evaluate or invert, for each score, the table that is linear between those at `knots`.

    `values` has a row for each score, or one row for all.
    """
    results = np.empty((len(scores), values.shape[1]))
    for i in range(len(scores)):
        node = 0
        for k in range(1, len(knots) - 1):
            node += knots[k] <= scores[i]
        share = min(max((scores[i] - knots[node]) / (knots[node + 1] - knots[node]), 0.0), 1.0)
        rest, row = 1 - share, min(i, len(values) - 1)
        for j in range(values.shape[1]):
            value, cell, stride = values[row, j], 0, CELL_COUNT // 2
            position = (value + GRID_LIMIT) / GRID_STEP
            if not is_inverse and position > 0:
                cell = int(min(position, CELL_COUNT - 1))
            while is_inverse and stride:  # Bisection
                k = cell + stride
                cell += stride * (rest * tables[node, k] + share * tables[node + 1, k] <= value)
                stride //= 2
            left = rest * tables[node, cell] + share * tables[node + 1, cell]
            rise = rest * tables[node, cell + 1] + share * tables[node + 1, cell + 1] - left
            if is_inverse:
                results[i, j] = GRID_STEP * (cell + (value - left) / rise) - GRID_LIMIT
            else:
                results[i, j] = left + (position - cell) * rise
    return results


def tabulate_quantiles(values: Floats, weights: Floats) -> Floats:
    """Return smoothed quantiles at GRID. `weights` sum to the effective sample size."""
    order, count = np.argsort(values), weights.sum()
    values, weights = values[order], weights[order]
    z = ndtri((np.cumsum(weights) - weights / 2 + 1 / 8) / (count + 1 / 4))  # Blom's positions
    table = np.interp(GRID, z, values)
    for end, sign in (0, -1), (-1, 1):  # A tail continues at the slope of its last normal score.
        slope = sign * (values[end] - np.interp(z[end] - sign, z, values))
        table += slope * sign * np.maximum(sign * (GRID - z[end]), 0)
    # n^(-1/3) is the best rate for a quantile, with n the rows per normal score at that quantile.
    bandwidths = np.minimum((count * np.exp(-(GRID**2) / 2)) ** (-1 / 3), MAX_QUANTILE_BANDWIDTH)
    bandwidths = np.minimum(bandwidths, (GRID_LIMIT - np.abs(GRID)) / 3 + 1e-3)
    kernel = np.exp(-0.5 * ((GRID - GRID[:, None]) / bandwidths[:, None]) ** 2)
    low, median, high = evaluate_table(table, np.array([-1.0, 0.0, 1.0]))
    unit = 2 * (high - low) or 1.0  # The asinh keeps a gross outlier from spreading inwards.
    smoothed = kernel @ np.arcsinh((table - median) / unit) / kernel.sum(axis=1)
    increasing = np.sort(smoothed) + 1e-9 * GRID
    return median + unit * np.sinh(increasing)
