"""The direct plug-in rule of Ruppert, Sheather and Wand, as KernSmooth's ``dpill`` applies it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from math import pi, sqrt
from operator import call
from typing import Any

import numpy as np

from bandwise._utils.errors import InputError
from bandwise._utils.typing import Floats
from bandwise.data.aggregation import AggregatedSample
from bandwise.numerics.offsets import COARSE_OFFSET, OFFSET
from bandwise.numerics.scalar_search import Objective, SearchResult
from bandwise.numerics.threads import parallel_map
from bandwise.selectors.base import Selector
from bandwise.selectors.context import SelectionContext
from bandwise.smoothers.equivalent_kernel import get_equivalent_kernel
from bandwise.smoothers.factory import require_univariate
from bandwise.smoothers.kernels import KERNELS
from bandwise.smoothers.univariate.bin_moments import aggregate_ties
from bandwise.smoothers.univariate.binning import MAX_UNBINNED_ROWS
from bandwise.smoothers.univariate.block_quartics import TERM_COUNT, fit_quartics
from bandwise.smoothers.univariate.coarsening import merge_neighbors
from bandwise.smoothers.univariate.smoother import UnivariateSmoother
from bandwise.smoothers.univariate.tree import WindowOptions

# dpill's defaults. It bins the rows on 401 grid points, and omits 20 of those at each end.
MAX_BLOCKS, ROWS_PER_BLOCK, TRIM = 5, 20, 0.01
INTERIOR = np.array([19, 20, 380, 381]) / 400
# Ruppert, Sheather and Wand's constants for the Gaussian kernel; C2 depends on the sign of θ24.
C2_NEGATIVE, C2_POSITIVE = 3 / (8 * sqrt(pi)), 15 / (16 * sqrt(pi))
C3 = 4 * (0.5 + 2 * sqrt(2) - 4 / 3 * sqrt(3)) / sqrt(2 * pi)
MAX_CURVATURE_VARIANCE = 10.0  # In σ² / g⁴; a noisier m'' is from a sparse region, and is omitted.
MAX_PILOT = 2.0  # In spans of x; any wider pilot fit is a global polynomial.
MIN_CONCURRENT_ROWS = 4000  # The tree of fewer takes less time than waking a thread.
TINY = 1e-24  # Replaces an error variance or a curvature of 0.
BINS_PER_BANDWIDTH, POINTS_PER_BANDWIDTH = 6 + COARSE_OFFSET, 2.5 + OFFSET  # Within 1% of dpill

# Block b has index _BLOCK_INDEX[b] in a partition into _DIVISION[b] + 1 blocks.
_DIVISION, _BLOCK_INDEX = np.tril_indices(MAX_BLOCKS)


@dataclass(frozen=True)
class Plugin(Selector):
    """The minimum of the asymptotic error, with the curvature and error variance estimated.

    It is for one continuous covariate, and ignores the target. Degree 0 gets the bandwidth of
    degree 1, whose bias it shares in the interior of a uniform design.

    Parameters
    ----------
    share_ties : bool, default False
        The rule starts from blocks of consecutive rows. Where a cut falls among equal x, dpill
        divides them in the order given, which can move its result by a tenth. If True, each such
        row is shared between the blocks, so the order has no effect, as it is above 20,000 rows.
    """

    name = "plugin"
    supports_any_degree = False
    share_ties: bool = False

    def build_objective(self, context: SelectionContext) -> Objective:
        span, bias, variance = self._estimate_terms(context)

        def score_bandwidths(bandwidths: Floats, *, approximate: bool = False) -> Floats:
            with np.errstate(over="ignore", divide="ignore"):
                return bias * (bandwidths[:, 0] / span) ** 4 + variance / (bandwidths[:, 0] / span)

        return score_bandwidths

    def select_bandwidth(self, context: SelectionContext) -> SearchResult:
        smoother = require_univariate(context.smoother, "the plugin selector")
        lower, upper = smoother.get_search_range()  # Caches the points for both jobs.
        # The rule is single-threaded, so the fit's tree is built concurrently.
        estimate = partial(self._estimate_terms, context)
        jobs: list[Callable[[], Any]] = [estimate]
        if context.n >= MIN_CONCURRENT_ROWS:
            jobs.append(lambda: smoother.tree)
        span, bias, variance = parallel_map(call, jobs)[0]
        optimum = span * (variance / (4 * bias)) ** 0.2
        best = np.minimum(np.maximum(optimum, lower), upper)
        grid = best * np.exp(np.arange(-20, 21) / 10)
        scores = bias * (grid / span) ** 4 + variance / (grid / span)
        return SearchResult(best, grid[:, None], scores, best[None], bool(best[0] != optimum))

    def _estimate_terms(self, context: SelectionContext) -> tuple[float, float, float]:
        """A span of x, and the squared bias and the variance at a bandwidth of one span."""
        smoother = require_univariate(context.smoother, "the plugin selector")
        if smoother.degree > 1:
            raise InputError(f"the plugin selector is for degree 0 or 1, got {smoother.degree}")
        rows = smoother.sorted_points
        by_row = len(rows.x) < context.n <= MAX_UNBINNED_ROWS and not self.share_ties
        if by_row:
            rows = smoother.bins.read_rows()
            rows = rows.take(rows.x.argsort(kind="stable"))
        if not smoother.period:
            rows = _trim_tails(rows, int(TRIM * context.n))
        points = aggregate_ties(rows) if by_row else rows
        extent = float(rows.x[-1] - rows.x[0])
        # The gap between two distant clusters, on which dpill fails, is excluded from the span.
        gap = float(np.diff(points.x).max())
        clustered = extent / 2 < gap < extent and len(points.x) >= ROWS_PER_BLOCK
        span = smoother.period or extent - gap * clustered
        n = float(rows.w.sum() ** 2 / rows.ww.sum())  # Kish's effective sample size

        sigma2, theta_24 = _fit_blocks(rows, n)
        theta_24 *= (span / extent) ** 6
        c2 = C2_POSITIVE if theta_24 > 0 else C2_NEGATIVE
        g = (c2 * sigma2 / (max(abs(theta_24), TINY) * n)) ** (1 / 7)
        curvature = _estimate_curvature(smoother, points, min(g, MAX_PILOT), span)
        g = (C3 * (sigma2 / (curvature * n)) ** 2) ** (1 / 9)
        sigma2 = _estimate_variance(smoother, points, min(g, MAX_PILOT) * span) or sigma2
        roughness = get_equivalent_kernel(smoother.kernel, 1).compute_roughness()
        return span, curvature / 4, roughness * sigma2 / n


def _trim_tails(points: AggregatedSample, count: int) -> AggregatedSample:
    """The points without up to `count` rows at each end, unless that leaves one value of x."""
    first, dropped = (
        int((rows[: count + 1].cumsum() > count).argmax())
        for rows in (points.counts, points.counts[::-1])
    )
    kept = points.take(slice(first, len(points.x) - dropped))
    return kept if len(kept.x) > 1 and kept.x[0] < kept.x[-1] else points


def _fit_blocks(points: AggregatedSample, n: float) -> tuple[float, float]:
    """σ² and the mean of m'' m'''', from quartics on as many blocks as Mallows' Cp prefers."""
    rows, weight = round(points.counts.sum()), points.w.sum()
    max_blocks = max(min(int(n) // ROWS_PER_BLOCK, MAX_BLOCKS), 1)
    division, index = _DIVISION[max_blocks > _DIVISION], _BLOCK_INDEX[max_blocks > _DIVISION]
    size = rows // (division + 1)
    cuts = np.array([index * size, np.where(index == division, rows, (index + 1) * size)])
    quartics = fit_quartics(points, cuts.T)
    squares = np.bincount(division, quartics.rss) / weight * n + TINY
    terms = TERM_COUNT * np.arange(1, max_blocks + 1)
    best = int((squares / squares[-1] * (n - terms[-1]) + 2 * terms).argmin())
    theta_24 = quartics.theta_24 @ (division == best) / weight
    return float(squares[best] / max(n - terms[best], 1)), float(theta_24)


def _estimate_curvature(
    smoother: UnivariateSmoother, points: AggregatedSample, g: float, span: float
) -> float:
    """θ22, the interior mean of m''², by a local cubic; x and `g` are in units of `span`."""
    bins, grid, (value, _, variance, _) = _fit_pilot(smoother, points, g * span, 3, 2)
    squares = np.interp(bins.x, grid, np.where(variance < MAX_CURVATURE_VARIANCE, value * value, 0))
    if not smoother.period and span == points.x[-1] - points.x[0]:
        squares *= np.interp(bins.x, points.x[0] + span * INTERIOR, (0.0, 1.0, 1.0, 0.0))
    return max(float(squares @ bins.w / bins.w.sum()) / g**4, TINY)


def _estimate_variance(
    smoother: UnivariateSmoother, points: AggregatedSample, bandwidth: float
) -> float | None:
    """σ² from a local linear fit, or None with under one residual degree of freedom."""
    bins, grid, (value, _, variance, leverage) = _fit_pilot(smoother, points, bandwidth, 1, 0)
    variance, leverage = np.interp(bins.x, grid, variance), np.interp(bins.x, grid, leverage)
    residual_df = bins.w.sum() - 2 * leverage @ bins.ww + variance @ bins.w
    fitted = np.interp(points.x, grid, value)
    squares = points.sum_squares(fitted).sum()
    return max(float(squares / residual_df), TINY) if residual_df >= 1 else None


def _fit_pilot(
    smoother: UnivariateSmoother,
    points: AggregatedSample,
    bandwidth: float,
    degree: int,
    derivative: int,
) -> tuple[AggregatedSample, Floats, Floats]:
    """Return the binned points, a grid fine enough for linear interpolation, and the fit on it."""
    bins = merge_neighbors(points, bandwidth / BINS_PER_BANDWIDTH)
    step = np.floor((bins.x - bins.x[0]) * (POINTS_PER_BANDWIDTH / bandwidth))
    kept = np.ones(len(step), bool)
    # Keep the first bin of each step, and the last before a gap.
    kept[1:-1] = (step[1:-1] > step[:-2]) | (step[2:] > step[1:-1] + 1)
    grid = bins.x[kept]
    grid[0], grid[-1] = points.x[0], points.x[-1]
    window = WindowOptions(KERNELS["gaussian"], degree, smoother.period, derivative)
    window = window._replace(approximate=True)
    bandwidths = np.full(len(grid), bandwidth)
    return bins, grid, smoother.with_points(bins).tree.evaluate(grid, bandwidths, window)
