"""Compiled direct summation over the source, one cache-sized block of points at a time.

A point's `cost` is minus the log of its kernel weight. Weights are relative to that of the nearest
point, on which the linear basis is also centred, to avoid underflow and cancellation.
"""

from typing import NamedTuple

import numpy as np

from bandwise._utils.typing import Floats, Ints, Mask
from bandwise.numerics.compilation import jit, jit_inline

CONTINUOUS, PERIODIC, UNORDERED, ORDERED = range(4)
BLOCK_SIZE = 256  # Fits the L1 cache; a power of two, so that an index packs into low bits.
INTERCEPT = 2  # The feature that is constant


class BlockedKernel(NamedTuple):
    """A source in blocks, and the product kernel to evaluate on it."""

    x: Floats  # (blocks, covariates, width)
    boxes: Floats  # (2, covariates, blocks): centres and half widths
    points: int  # Without the last block's padding
    kinds: Ints
    periods: Floats
    inverse_scales: Floats  # 1 / (√2 h), 1 / radius for a compact kernel, or -log λ
    inner: int  # As in Kernel: 0 for the Gaussian
    outer: int
    cutoff: float  # Points whose cost exceeds the minimum by this much are truncated.


@jit_inline
def _fill_differences(window: BlockedKernel, block: int, j: int, t: float, deltas: Floats) -> None:
    """Signed differences along covariate `j`; 0 if `t` is NaN, for an unseen category."""
    x, kind, period = window.x, window.kinds[j], window.periods[j]
    if kind < UNORDERED:
        for i in range(len(deltas)):
            deltas[i] = x[block, j, i] - t
        for i in range(len(deltas) if kind == PERIODIC else 0):
            deltas[i] -= period * np.floor(deltas[i] / period + 0.5)
    else:
        limit = 0.0 if np.isnan(t) else 1.0 if kind == UNORDERED else np.inf
        for i in range(len(deltas)):
            delta = abs(x[block, j, i] - t)
            deltas[i] = delta if delta < limit else limit


@jit_inline
def _compute_power(u: float, inner: int) -> float:
    u = abs(u)
    return u if inner == 1 else u * u if inner == 2 else u * u * u


@jit_inline
def _fill_costs(
    window: BlockedKernel,
    block: int,
    target: Floats,
    shrink: float,
    cost: Floats,
    deltas: Floats,
    shape: Floats,
) -> None:
    """A block's negative log weights, with a compact kernel's radius divided by `shrink`."""
    for i in range(len(cost)):
        cost[i] = 0.0
    for i in range(len(cost) if window.inner else 0):
        shape[i] = 1.0
    for j in range(len(target)):
        scale, t = window.inverse_scales[j], target[j]
        if window.kinds[j] == CONTINUOUS and window.inner == 0:  # The common case, in one pass
            for i in range(len(cost)):
                u = scale * (window.x[block, j, i] - t)
                cost[i] += u * u
            continue
        _fill_differences(window, block, j, t, deltas)
        if window.kinds[j] >= UNORDERED:
            for i in range(len(cost)):
                cost[i] += scale * deltas[i]
        elif window.inner == 0:
            for i in range(len(cost)):
                u = scale * deltas[i]
                cost[i] += u * u
        else:
            for i in range(len(cost)):
                shape[i] *= max(1 - _compute_power(shrink * scale * deltas[i], window.inner), 0.0)
    for i in range(len(cost) if window.inner else 0):
        cost[i] = cost[i] - window.outer * np.log(shape[i]) if shape[i] > 0 else np.inf


@jit_inline
def _fill_bounds(window: BlockedKernel, target: Floats, shrink: float, bounds: Floats) -> int:
    """Fill a lower bound on the cost in each block; return the block with the smallest."""
    for b in range(len(bounds)):
        bounds[b] = 0.0
    for j in range(len(target)):
        kind, period = window.kinds[j], window.periods[j]
        scale, t = window.inverse_scales[j], target[j]
        for b in range(0 if np.isnan(t) else len(bounds)):
            delta = abs(window.boxes[0, j, b] - t)
            if kind == PERIODIC:
                delta = abs(delta - period * np.floor(delta / period + 0.5))
            delta = max(delta - window.boxes[1, j, b], 0.0)
            u = scale * (min(delta, 1.0) if kind == UNORDERED else delta)
            if kind >= UNORDERED:
                bounds[b] += u
            elif window.inner == 0:
                bounds[b] += u * u
            elif shrink * u > 1:
                bounds[b] = np.inf
    first = 0
    for b in range(len(bounds)):
        first = b if bounds[b] < bounds[first] else first
    return first


@jit_inline
def _fill_weights(
    window: BlockedKernel, target: Floats, omitted: int, shrink: float, kernel: Floats, active: Ints
) -> tuple[int, int]:
    """Fill a row of `kernel` per block in `active`; return their count and the nearest point.

    The source point with index `omitted` gets no weight.
    """
    blocks, _, width = window.x.shape
    bounds, deltas, shape = np.empty(blocks), np.empty(width), np.empty(width)
    bits, first = kernel.view(np.int64), _fill_bounds(window, target, shrink, bounds)
    min_cost, nearest, count = np.inf, 0, 0
    for step in range(blocks):
        block = (first + step) % blocks
        if bounds[block] >= min_cost + window.cutoff:
            continue
        cost = kernel[count]
        _fill_costs(window, block, target, shrink, cost, deltas, shape)
        for i in range(window.points - block * width, width):
            cost[i] = np.inf
        if 0 <= omitted - block * width < width:
            cost[omitted - block * width] = np.inf
        # Non-negative floats order like their bit patterns, and an integer minimum vectorises.
        min_key = 2**63 - 1
        for i in range(width):
            min_key = min(min_key, bits[count, i] & -BLOCK_SIZE | i)
        if cost[min_key % BLOCK_SIZE] < min_cost:
            min_cost, nearest = cost[min_key % BLOCK_SIZE], block * width + min_key % BLOCK_SIZE
        if cost[min_key % BLOCK_SIZE] < min_cost + window.cutoff:
            active[count] = block
            count += 1

    cutoff = window.cutoff
    for row in range(count):
        for i in range(width):  # exp(min_cost - cost) to 1e-11, in a form that vectorises
            excess = max(kernel[row, i] - min_cost, 0.0)  # `min_cost` is inexact in its low bits.
            power = -1.4426950408889634 * (excess if excess < cutoff else cutoff)
            exponent = np.floor(power + 0.5)
            r = (power - exponent) * 0.6931471805599453
            tail = 1 / 120 + r * (1 / 720 + r * (1 / 5040 + r * (1 / 40320 + r * (1 / 362880))))
            mantissa = 1 + r * (1 + r * (1 / 2 + r * (1 / 6 + r * (1 / 24 + r * tail))))
            scale = np.int64((np.int32(exponent) + 1023) << 52).view(np.float64)
            kernel[row, i] = mantissa * scale if excess < cutoff else 0.0
    return count, nearest


@jit_inline
def _fill_centre(
    window: BlockedKernel, target: Floats, point: int, deltas: Floats, centre: Floats
) -> None:
    for j in range(len(centre)):
        _fill_differences(window, point // len(deltas), j, target[j], deltas)
        centre[j] = deltas[point % len(deltas)]


@jit_inline
def _add_products(
    factors: Floats, rows: int, features: Floats, terms: Ints, column: int, totals: Floats
) -> None:
    """totals[:rows, column:][:, :3] += factors[:rows] @ features[terms].T, nine sums at a time."""
    first, second, third = terms[0], terms[1], terms[2]
    for r in range(0, rows - 2, 3):
        a0 = a1 = a2 = b0 = b1 = b2 = c0 = c1 = c2 = 0.0
        for i in range(features.shape[1]):
            a, b, c = factors[r, i], factors[r + 1, i], factors[r + 2, i]
            t0, t1, t2 = features[first, i], features[second, i], features[third, i]
            a0, a1, a2 = a0 + a * t0, a1 + a * t1, a2 + a * t2
            b0, b1, b2 = b0 + b * t0, b1 + b * t1, b2 + b * t2
            c0, c1, c2 = c0 + c * t0, c1 + c * t1, c2 + c * t2
        for k, total in enumerate((a0, a1, a2, b0, b1, b2, c0, c1, c2)):
            totals[r + k // 3, column + k % 3] += total
    for r in range(rows - rows % 3, rows):
        a0 = a1 = a2 = 0.0
        for i in range(features.shape[1]):
            a0 += factors[r, i] * features[first, i]
            a1 += factors[r, i] * features[second, i]
            a2 += factors[r, i] * features[third, i]
        for k, total in enumerate((a0, a1, a2)):
            totals[r, column + k] += total


@jit
def add_sums(
    window: BlockedKernel,
    summands: Floats,
    basis: tuple[Ints, Floats],
    pairs: Ints,
    queries: tuple[Floats, Ints, Floats],
    variants: int,
    totals: Floats,
    basis_at_point: Floats,
) -> None:
    """Sum, at each evaluation point, the products of `pairs` of features under several weights.

    `summands` holds y, m, w, w² and w²σ² by block. The features are y, m, 1 and the scaled linear
    columns. The weights are w K, then w² K² and w² σ² K² if `totals` has rows for them; each is
    followed, if `variants` exceeds 1, by its derivative in every log bandwidth.
    """
    (linear, units), (x_eval, omitted, shrinks) = basis, queries
    blocks, covariates, width = window.x.shape
    rows, scratch = totals.shape[1], INTERCEPT + 1 + len(linear)
    kernel, active = np.empty((blocks, width)), np.empty(blocks, np.int64)
    deltas, centre = np.empty(width), np.empty(covariates)
    factors, features = np.empty((rows, width)), np.empty((scratch + 3, width))
    terms = np.empty(3, np.int64)
    for i in range(width):
        features[INTERCEPT, i] = 1.0
    for p in range(len(x_eval)):
        target, total = x_eval[p], totals[p]
        count, nearest = _fill_weights(window, target, omitted[p], shrinks[p], kernel, active)
        _fill_centre(window, target, nearest, deltas, centre)
        for a in range(len(linear)):
            basis_at_point[p, 1 + a] = -centre[linear[a]] * units[a]
        for row in range(count):
            block, a = active[row], 0
            for side in range(2 if rows == 3 * variants else 1):
                for i in range(width):
                    features[side, i] = summands[block, side, i]
            for g in range(rows // variants):
                for i in range(width):
                    weight, summand = kernel[row, i], summands[block, 2 + g, i]
                    factors[g * variants, i] = summand * weight * (weight if g else 1)
            for j in range(covariates):
                is_linear = a < len(linear) and linear[a] == j
                if is_linear or variants > 1:
                    _fill_differences(window, block, j, target[j], deltas)
                if is_linear:
                    origin, unit, a = centre[j], units[a], a + 1
                    for i in range(width):
                        features[INTERCEPT + a, i] = (deltas[i] - origin) * unit
                if variants > 1:
                    # A leverage needs K = 1 at the target, and a prediction at the nearest point.
                    _to_log_slopes(window, j, deltas, centre[j] if rows > variants else 0.0)
                    for g in range(0, rows, variants):
                        for i in range(width):
                            factors[g + 1 + j, i] = factors[g, i] * deltas[i] * (2 if g else 1)
            for pair in range(0, len(pairs), 3):
                for k in range(3):
                    left, right = pairs[pair + k, 0], pairs[pair + k, 1]
                    term = right if left == INTERCEPT else scratch + k
                    terms[k] = left if right == INTERCEPT else term
                    for i in range(width if terms[k] >= scratch else 0):
                        features[scratch + k, i] = features[left, i] * features[right, i]
                # Pairs with y or m come last, and need w K alone.
                used = rows if pairs[pair, 1] >= INTERCEPT else variants
                _add_products(factors, used, features, terms, pair, total)


@jit_inline
def _to_log_slopes(window: BlockedKernel, j: int, deltas: Floats, centre: float) -> None:
    """Convert differences to the derivative of log K in the log bandwidth, up to a constant."""
    scale, inner = window.inverse_scales[j], window.inner
    if window.kinds[j] >= UNORDERED:
        for i in range(len(deltas)):
            deltas[i] -= centre
    elif inner == 0:
        for i in range(len(deltas)):
            u = scale * deltas[i]
            deltas[i] = 2 * (u * u - (scale * centre) ** 2)
    else:
        for i in range(len(deltas)):
            v = _compute_power(scale * deltas[i], inner)
            deltas[i] = inner * window.outer * v / (1 - v) if v < 1 else 0.0


@jit
def add_transpose(
    window: BlockedKernel,
    basis: tuple[Ints, Floats],
    x_eval: Floats,
    shrinks: Floats,
    coefficients: Floats,
    out: Floats,
) -> None:
    """Add K c·φ to `out`, for each evaluation point and its row c of `coefficients`."""
    linear, units = basis
    blocks, covariates, width = window.x.shape
    kernel, active = np.empty((blocks, width)), np.empty(blocks, np.int64)
    deltas, centre = np.empty(width), np.empty(covariates)
    for p in range(len(x_eval)):
        count, nearest = _fill_weights(window, x_eval[p], -1, shrinks[p], kernel, active)
        _fill_centre(window, x_eval[p], nearest, deltas, centre)
        for row in range(count):
            block, intercept = active[row], coefficients[p, 0]
            for i in range(width):
                out[block, i] += kernel[row, i] * intercept
            for a in range(len(linear)):
                j = linear[a]
                origin, slope = centre[j], units[a] * coefficients[p, 1 + a]
                _fill_differences(window, block, j, x_eval[p, j], deltas)
                for i in range(width):
                    out[block, i] += kernel[row, i] * slope * (deltas[i] - origin)


@jit
def estimate_active_fraction(window: BlockedKernel, x_eval: Floats) -> float:
    """The mean fraction of blocks whose bounding box is within the cutoff of a point."""
    bounds, count = np.empty(len(window.x)), 0
    for p in range(len(x_eval)):
        limit = bounds[_fill_bounds(window, x_eval[p], 1.0, bounds)] + window.cutoff
        for bound in bounds:
            count += bound < limit
    return count / (len(x_eval) * len(bounds))


@jit
def mark_isolated(window: BlockedKernel, x_eval: Floats, is_isolated: Mask) -> None:
    """Mark the evaluation points at which no source point has a cost below the cutoff."""
    blocks, _, width = window.x.shape
    deltas, cost, shape = np.empty(width), np.empty(width), np.empty(width)
    bounds, first, shrink = np.empty(blocks), 0, 1.0
    for p in range(len(x_eval)):
        is_isolated[p] = True
        for step in range(blocks):  # Start from the block that matched the previous point.
            block = (first + step) % blocks
            if step == 1:
                _fill_bounds(window, x_eval[p], shrink, bounds)
            if step and bounds[block] >= window.cutoff:
                continue
            _fill_costs(window, block, x_eval[p], shrink, cost, deltas, shape)
            near = 0
            for i in range(width):
                near += cost[i] < window.cutoff
            if near:
                is_isolated[p], first = False, block
                break
