"""How fine the bins must be for a fit to have six digits."""

from typing import NamedTuple

import numpy as np

from bandwise._utils.typing import Floats
from bandwise.smoothers.univariate.binning import SPARSE_BIN_ROWS, BinnedSample
from bandwise.smoothers.univariate.traversal import GAUSSIAN_RADIUS

BINS_PER_BANDWIDTH = (8, 8, 14, 18)  # By degree: enough for six digits, derivatives included


class RefinementPlan(NamedTuple):
    bandwidth: float
    degree: int
    breakpoints: Floats  # Of the kernel, in all windows
    edges: Floats  # Of the data, beside evaluation points that are outside their support

    def compute_widths(self, bins: BinnedSample) -> Floats:
        """Return the largest width for each bin, or 0 if it must keep its rows."""
        h, edges = self.bandwidth, self.edges
        widths = np.full(len(bins.bin_ids), h / BINS_PER_BANDWIDTH[self.degree])
        # In its tail the kernel falls steeply across a bin, and the nearest rows dominate.
        widths[bins.find_overlapping(edges - 3 * h, edges + 3 * h)] /= GAUSSIAN_RADIUS / 3
        kept = np.append(self.breakpoints, edges)
        is_unbinned = bins.find_overlapping(kept, kept) | (bins.counts <= SPARSE_BIN_ROWS)
        return np.where(is_unbinned, 0, widths)

    def refine_bins(self, bins: BinnedSample, widths: Floats) -> BinnedSample:
        """`widths` is `compute_widths(bins)`."""
        finer = bins.split_bins(self.breakpoints) if len(self.breakpoints) else bins
        return finer.refine_bins(widths if finer is bins else self.compute_widths(finer))
