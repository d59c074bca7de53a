"""Boosted regression trees for structure that a sum of a few hundred terms cannot hold."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from bandwise._utils.typing import Floats, Ints
from bandwise.numerics.compilation import jit, jit_inline
from bandwise.numerics.threads import parallel_map

DEPTH, BIN_COUNT = 6, 128
# The final trees learn slowly. A probe learns fast, and shows whether they are worth growing.
LEARNING_RATE, PROBE_LEARNING_RATE = 0.12, 0.3
# A leaf holds at least this many rows' weight, and is shrunk as if it had this many more.
MIN_LEAF_WEIGHT, LEAF_PENALTY = 5.0, 5.0
# Each fold has its own trees, and their mean predicts.
FOLD_COUNT = 4
# Boosting proceeds in stages of so many trees a fold, until the out-of-fold error stops falling.
STAGE_LENGTH, MAX_STAGES, MAX_PROBE_STAGES = 6, 40, 3
MIN_STAGE_GAIN = 1e-3
# A split must beat the best so far by this share, so that rounding does not break a tie.
SPLIT_TOLERANCE = 1e-8
# Rows that suffice to place the cuts.
EDGE_ROWS = 20_000
# Each tree sees about this share of the covariates, and at least so many.
COLUMN_SHARE, MIN_COLUMNS = 0.6, 8


@dataclass(frozen=True)
class BoostedTrees:
    """Complete binary trees in heap order. A row goes right where its value exceeds the cut."""

    # The values are the covariates, then for each fold and categorical one its levels' scores.
    scored_rows: Ints
    level_scores: tuple[Floats, ...]
    offset: float
    rows: Ints  # (trees, nodes)
    cuts: Floats
    leaves: Floats

    def predict(self, z: Floats) -> Floats:
        values = _append_scores(z, self.scored_rows, self.level_scores)
        return self.offset + _predict_trees(values, self.rows, self.cuts, self.leaves)


def fit_boosted_trees(
    z: Floats, level_counts: Ints, y: Floats, weights: Floats, folds: Ints, *, is_probe: bool
) -> tuple[BoostedTrees, Floats]:
    """Return the trees and their out-of-fold predictions. A probe predicts only fold 0's rows."""
    fold_count, rate = (1, PROBE_LEARNING_RATE) if is_probe else (FOLD_COUNT, LEARNING_RATE)
    is_held_out = folds % FOLD_COUNT == np.arange(fold_count)[:, None]
    scored = np.flatnonzero(level_counts > 2)
    scores = tuple(
        _score_levels(z[j, ~out], level_counts[j], y[~out]) for out in is_held_out for j in scored
    )
    values = _append_scores(z, np.tile(scored, fold_count), scores)
    fold_rows = np.tile(np.arange(len(z)), (fold_count, 1))
    fold_rows[:, scored] = len(z) + np.arange(len(scores)).reshape(fold_count, -1)
    edges = _choose_edges(values[:, :EDGE_ROWS])
    bins: Any = np.empty(values.shape[::-1], np.uint8)
    for j, row in enumerate(values):
        bins[:, j] = np.searchsorted(edges[j], row)
    bin_counts = np.isfinite(edges).sum(axis=1) + 1
    weights, offset = weights / weights.mean(), float(np.average(y, weights=weights))
    residuals, rng = np.tile(y - offset, (fold_count, 1)), np.random.default_rng(0)
    width = min(max(round(COLUMN_SHARE * len(z)), MIN_COLUMNS), len(z))

    def grow_stage(job: tuple[int, list[Ints]]) -> list[tuple[Ints, Ints, Floats]]:
        fold, subsets = job
        training = weights * ~is_held_out[fold]
        return [
            _grow_tree(bins, bin_counts, columns, training, rate, residuals[fold])
            for columns in subsets
        ]

    trees: list[tuple[Ints, Ints, Floats]] = []
    error = np.inf
    for _ in range(MAX_PROBE_STAGES if is_probe else MAX_STAGES):
        subsets = [
            [rng.permutation(rows)[:width] for _ in range(STAGE_LENGTH)] for rows in fold_rows
        ]
        trees += [tree for stage in parallel_map(grow_stage, enumerate(subsets)) for tree in stage]
        held_out = (residuals * is_held_out).sum(axis=0)
        previous, error = error, weights @ held_out**2
        if not error < (1 - MIN_STAGE_GAIN) * previous:
            break
    rows, cut_bins, leaves = map(np.array, zip(*trees, strict=True))
    model = BoostedTrees(
        np.tile(scored, fold_count),
        scores,
        offset,
        rows,
        edges[rows, cut_bins],
        leaves / fold_count,
    )
    return model, np.where(is_held_out.any(axis=0), y - held_out, np.nan)


def _score_levels(codes: Floats, level_count: int, y: Floats) -> Floats:
    """Order categories by their shrunken mean of y. The last entry is for an unseen one."""
    indices, size = codes.astype(np.int64), level_count + 1
    return np.bincount(indices, y - y.mean(), size) / (
        np.bincount(indices, None, size) + LEAF_PENALTY
    )


def _append_scores(z: Floats, rows: Ints, scores: tuple[Floats, ...]) -> Floats:
    return np.vstack(
        [z, *(table[z[j].astype(np.int64)] for j, table in zip(rows, scores, strict=True))]
    )


def _choose_edges(values: Floats) -> Floats:
    """Return cuts between distinct values at quantiles, padded with infinity."""
    edges = np.full((len(values), BIN_COUNT), np.inf)
    count = int(np.clip(values.shape[1] / (2 * MIN_LEAF_WEIGHT), 8, BIN_COUNT))
    for out, row in zip(edges, np.sort(values, axis=1), strict=True):
        ends = np.flatnonzero(row[1:] - row[:-1] > 1e-9)
        if len(ends) >= count:
            ranks = np.searchsorted(ends, np.arange(1, count) * (len(row) / count))
            ends = ends[np.unique(np.minimum(ranks, len(ends) - 1))]
        out[: len(ends)] = (row[ends] + row[ends + 1]) / 2
    return edges


@jit
def _grow_tree(
    bins: Ints, bin_counts: Ints, columns: Ints, weights: Floats, rate: float, residuals: Floats
) -> tuple[Ints, Ints, Floats]:
    """Fit a tree depth first, and subtract it from all `residuals`, held-out ones too."""
    size, count = 1 << DEPTH, len(weights)
    rows, cuts, leaves = np.zeros(size, np.int64), np.full(size, BIN_COUNT - 1), np.zeros(size)
    order, spare, starts = np.arange(count), np.arange(count), np.zeros(len(columns) + 1, np.int64)
    for c in range(len(columns)):
        starts[c + 1] = starts[c] + bin_counts[columns[c]]
    # Each pending node has a range of `order`, and the histograms at its position in the stack.
    stack, histograms = [(1, 0, count)], np.empty((DEPTH + 1, 2 * starts[-1]))
    _fill_histograms(bins, columns, starts, order, weights, residuals, histograms[0])
    while stack:
        node, start, stop = stack.pop()
        own, other = histograms[len(stack)], histograms[min(len(stack) + 1, DEPTH)]
        c, cut = _find_split(own, starts) if node < size else (-1, 0)
        if c < 0:
            total = mass = 0.0
            for i in order[start:stop]:
                total, mass = total + weights[i] * residuals[i], mass + weights[i]
            while node < size:
                node *= 2
            leaves[node - size] = rate * total / (mass + LEAF_PENALTY)
            for i in order[start:stop]:
                residuals[i] -= leaves[node - size]
            continue
        rows[node], cuts[node] = columns[c], cut
        middle = start + _partition_rows(bins, columns[c], cut, order[start:stop], spare)
        larger, smaller = (2 * node, start, middle), (2 * node + 1, middle, stop)
        if middle - start < stop - middle:
            larger, smaller = smaller, larger
        stack.append(larger)
        stack.append(smaller)
        if 2 * node < size:  # Only the smaller child's rows are read; the larger has the rest.
            members = order[smaller[1] : smaller[2]]
            _fill_histograms(bins, columns, starts, members, weights, residuals, other)
            for b in range(len(own)):
                own[b] -= other[b]
    return rows, cuts, leaves


@jit_inline
def _fill_histograms(
    bins: Ints,
    columns: Ints,
    starts: Ints,
    members: Ints,
    weights: Floats,
    residuals: Floats,
    out: Floats,
) -> None:
    """Write Σ weight × residual and Σ weight, interleaved, for the bins of each column in turn."""
    for b in range(len(out)):
        out[b] = 0.0
    for i in members:
        weight, value = weights[i], weights[i] * residuals[i]
        for c in range(len(columns) if weight else 0):
            index = np.uint64(2 * (starts[c] + bins[np.uint64(i), np.uint64(columns[c])]))
            out[index] += value
            out[index + np.uint64(1)] += weight


@jit_inline
def _find_split(histograms: Floats, starts: Ints) -> tuple[int, int]:
    """Return the position of the best column and its last bin on the left, or -1 for no gain."""
    total = mass = 0.0
    for b in range(starts[1]):
        total, mass = total + histograms[2 * b], mass + histograms[2 * b + 1]
    best_column, best_cut = -1, 0
    unsplit = total**2 / (mass + LEAF_PENALTY)
    threshold = unsplit * (1 + SPLIT_TOLERANCE) + 1e-20
    for c in range(len(starts) - 1 if mass >= 2 * MIN_LEAF_WEIGHT else 0):
        sums, left, left_mass = histograms[2 * starts[c] : 2 * starts[c + 1]], 0.0, 0.0
        for b in range(len(sums) // 2 - 1):
            left, left_mass = left + sums[2 * b], left_mass + sums[2 * b + 1]
            below, above = left_mass + LEAF_PENALTY, mass - left_mass + LEAF_PENALTY
            # The score is this over below × above. A division for every bin would dominate.
            numerator = left**2 * above + (total - left) ** 2 * below
            if numerator > threshold * below * above:  # noqa: SIM102  (The rare test comes first.)
                if MIN_LEAF_WEIGHT <= left_mass <= mass - MIN_LEAF_WEIGHT:
                    threshold = numerator / (below * above) * (1 + SPLIT_TOLERANCE)
                    best_column, best_cut = c, b
    return best_column, best_cut


@jit_inline
def _partition_rows(bins: Ints, column: int, cut: int, members: Ints, spare: Ints) -> int:
    """Move the `members` up to `cut` to the front, in order, and return their number."""
    left_count = 0
    for k in range(len(members)):
        i = members[k]
        members[left_count] = spare[k - left_count] = i
        left_count += bins[i, column] <= cut
    for k in range(len(members) - left_count):
        members[left_count + k] = spare[k]
    return left_count


@jit
def _predict_trees(z: Floats, rows: Ints, cuts: Floats, leaves: Floats) -> Floats:
    out = np.zeros(z.shape[1])
    for first in range(0, len(out), 512):
        for tree in range(len(rows)):
            for i in range(np.uint64(first), np.uint64(min(first + 512, len(out)))):
                node = np.uint64(1)
                for _ in range(DEPTH):
                    is_right = z[np.uint64(rows[tree, node]), i] > cuts[tree, node]
                    node += node + np.uint64(is_right)
                out[i] += leaves[tree, node - np.uint64(1 << DEPTH)]
    return out
