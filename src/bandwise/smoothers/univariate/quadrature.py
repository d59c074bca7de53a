"""A few weighted points that integrate a smoother's error over a population."""

import numpy as np

from bandwise._utils.typing import Floats
from bandwise.data.aggregation import AggregatedSample
from bandwise.numerics.offsets import MIDPOINT, OFFSET
from bandwise.smoothers.base import LinearFunctional


def build_stratified_quadrature(
    population: AggregatedSample, knots: Floats, source_count: int
) -> LinearFunctional:
    """The median of each stratum. Strata are finer in the tails, where errors are large."""
    x, w = population.x[:, 0], np.maximum(population.w, 0)
    count = int(min(30 + 7 * source_count**0.3, 250))
    if len(x) > count + 20:
        totals, position = np.cumsum(w), (x - x[0]) / (x[-1] - x[0])
        length = np.append(0, np.cumsum(np.sqrt(np.diff(position) * w[1:])))
        measure = (totals - w / 2) / totals[-1] + 0.8 * length / length[-1] + 0.2 * position
        starts = np.unique(np.searchsorted(measure, np.arange(count) * (2 / (count + OFFSET))))
        starts = np.union1d(starts, np.searchsorted(x, knots)) if len(knots) else starts
        starts = starts[starts < len(x)]
        w, before = np.add.reduceat(w, starts), (totals - w)[starts]
        x = x[np.minimum(np.searchsorted(totals, before + MIDPOINT * w), len(x) - 1)]
    return LinearFunctional(x[:, None], w / w.sum())
