"""Evaluate smooth functions at many points by adaptive piecewise Chebyshev interpolation."""

from collections.abc import Callable, Sequence

import numpy as np

from bandwise._utils.typing import Floats, Ints, Mask
from bandwise.numerics.arrays import as_readonly
from bandwise.numerics.compilation import jit
from bandwise.numerics.threads import parallel_map, split_range

# Maps points, and the index of the curve to evaluate at each, to an array (fields, points).
type Curves = Callable[[Floats, Ints], Floats]
# Each curve's first panel, and each panel's bounds and monomial coefficients
type Panels = tuple[Ints, Floats, Floats, Floats]

NODE_COUNT = 16  # Per panel, and per node of the univariate smoother's tree
CHEBYSHEV_NODES = np.sin(np.linspace(0, np.pi / 2, NODE_COUNT)) ** 2  # On [0, 1], with both ends
MIN_PANEL_POINTS = 28  # A panel with fewer points is cheaper to evaluate directly.
MAX_SAMPLE_SIZE = 32_768  # A subsample this large positions the panels, and sorts quickly.
MIN_VALUES_PER_THREAD = 20_000  # Fewer take less time than waking a thread.
MAX_DIRECT_POINTS = 30_000  # Up to here, `interpolate_functions` gains nothing by interpolating.

_ORDERS = np.arange(NODE_COUNT)
_TO_SERIES = np.linalg.inv(np.cos(np.arccos(2 * CHEBYSHEV_NODES - 1)[:, None] * _ORDERS)).T
_TO_POWERS = np.eye(NODE_COUNT)  # Row k holds the coefficients of the k-th Chebyshev polynomial.
for _k in range(2, NODE_COUNT):
    _TO_POWERS[_k] = 2 * np.roll(_TO_POWERS[_k - 1], 1) - _TO_POWERS[_k - 2]


def interpolate_curves(
    curves: Curves, x_eval: Floats, widths: Floats, floors: Floats, tolerance: float
) -> tuple[Floats, Mask]:
    """Return the values (fields, curves, points), and a mask of those not interpolated.

    A panel is at most its curve's entry of `widths` long. It is bisected until its last three
    coefficients are within `tolerance` times the larger of the field's magnitude and its floor.
    """
    stride = 1 + len(x_eval) // MAX_SAMPLE_SIZE
    sample = np.sort(x_eval[::stride])
    min_count, count = max(MIN_PANEL_POINTS // stride, 2), len(widths)
    # Rows for each range of `sample` that needs panels: its curve, its start and its end
    ranges, rounds = np.zeros((3, count), np.int64), []
    ranges[0], ranges[2] = range(count), sample.searchsorted(np.inf)
    while ranges.size:
        ranges, nodes = _plan_panels(sample, ranges, widths, min_count)
        values = curves(nodes.ravel(), ranges[0].repeat(NODE_COUNT))
        powers, is_accurate = _fit_polynomials(values, floors, tolerance)
        low, high = sample[ranges[1]], sample[ranges[2] - 1]
        if is_accurate.all():
            rounds.append((ranges[0].copy(), low, high, powers))
            break
        kept = is_accurate.nonzero()[0]
        rounds.append((ranges[0, kept], low[kept], high[kept], powers[kept]))
        retry = ~is_accurate & (low < high)
        ranges, widths = ranges.compress(retry, axis=1), (high - low)[retry] / 2

    curve, low, high, powers = rounds[0]
    if len(rounds) > 1:
        curve, low, high, powers = map(np.concatenate, zip(*rounds, strict=True))
        order = np.lexsort((high, low, curve))
        curve, low, high, powers = curve[order], low[order], high[order], powers[order]
    panels = curve.searchsorted(np.arange(count + 1)), low, high, powers
    x_eval = as_readonly(x_eval)
    out, pending = np.empty((len(floors), count, len(x_eval))), np.empty((count, len(x_eval)), bool)
    parts = split_range(len(x_eval), 1 + MIN_VALUES_PER_THREAD // count)
    parallel_map(lambda p: _evaluate_panels(panels, x_eval, p.start, p.stop, out, pending), parts)
    return out, pending


def _plan_panels(
    sample: Floats, ranges: Ints, widths: Floats, min_count: int
) -> tuple[Ints, Floats]:
    """Cover each range with panels of at least `min_count` points; return theirs, and the nodes."""
    capacity = (ranges[2] - ranges[1]).sum() // (min_count - 1) + 1
    plan, nodes = np.empty((3, capacity), np.int64), np.empty((capacity, NODE_COUNT))
    count = _write_panels(sample, ranges, widths, min_count, plan, nodes)
    return plan[:, :count], nodes[:count]


@jit
def _write_panels(
    sample: Floats, ranges: Ints, widths: Floats, min_count: int, plan: Ints, nodes: Floats
) -> int:
    count = 0
    for parent in range(len(widths)):
        i, end, width = ranges[1, parent], ranges[2, parent], widths[parent]
        while i + min_count <= end:
            j = i + min_count
            if sample[j - 1] - sample[i] > width:
                i += 1
                continue
            while j < end and sample[j] - sample[i] <= width:
                j += 1
            plan[0, count], plan[1, count], plan[2, count] = ranges[0, parent], i, j
            for k in range(NODE_COUNT):
                nodes[count, k] = sample[i] + (sample[j - 1] - sample[i]) * CHEBYSHEV_NODES[k]
            count += 1
            # Adjacent panels share an endpoint, to cover the points between sampled ones.
            i = j - 1 if j < end and sample[j] - sample[j - 1] <= width else j
    return count


def _fit_polynomials(values: Floats, floors: Floats, tolerance: float) -> tuple[Floats, Mask]:
    """Return the (panels, fields, nodes) monomial coefficients, and which panels are accurate."""
    by_panel = values.reshape(len(floors), -1, NODE_COUNT).swapaxes(0, 1)
    series = by_panel.reshape(-1, NODE_COUNT) @ _TO_SERIES
    size = np.maximum(np.abs(by_panel).max(axis=2), floors)
    errors = np.abs(series[:, -3:]).max(axis=1).reshape(size.shape)
    return (series @ _TO_POWERS).reshape(by_panel.shape), (errors <= tolerance * size).all(axis=1)


@jit
def _evaluate_panels(
    panels: Panels, x_eval: Floats, begin: int, end: int, out: Floats, pending: Mask
) -> None:
    first, low, high, powers = panels
    for curve in range(len(first) - 1):
        for i in range(np.uint64(begin), np.uint64(end)):
            t, index, length = x_eval[i], first[curve], first[curve + 1] - first[curve]
            pending[curve, i] = True
            if length == 0:
                continue
            while length > 1:
                half = length >> 1
                index += half * (low[np.uint64(index + half)] <= t)
                length -= half
            panel = np.uint64(index)
            if low[panel] <= t <= high[panel]:
                pending[curve, i] = False
                extent = high[panel] - low[panel]
                u = 2 * ((t - low[panel]) / extent) - 1 if extent > 0 else 0.0
                square = u * u
                for field in range(len(out)):
                    even = odd = 0.0
                    for k in range(NODE_COUNT // 2):
                        even = even * square + powers[panel, field, NODE_COUNT - 2 - 2 * k]
                        odd = odd * square + powers[panel, field, NODE_COUNT - 1 - 2 * k]
                    out[field, curve, i] = even + u * odd


def interpolate_functions(
    functions: Callable[[Floats], Sequence[Floats]], x: Floats, tolerances: Sequence[float]
) -> Sequence[Floats]:
    """`functions(x)` for x of shape (n, 1), each to within about its absolute tolerance."""
    if len(x) <= MAX_DIRECT_POINTS:
        return functions(x)

    def evaluate_nodes(nodes: Floats, _: Ints) -> Floats:
        return np.array(functions(nodes[:, None]))

    relative = 1e-12  # Small enough that the floors determine the error
    floors = np.array(tolerances) / relative
    values, pending = interpolate_curves(
        evaluate_nodes, x[:, 0], np.array([np.inf]), floors, relative
    )
    if len(remaining := np.flatnonzero(pending[0])):
        values[:, 0, remaining] = functions(x.take(remaining, axis=0))
    return list(values[:, 0])
