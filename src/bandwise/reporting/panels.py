"""Models and their populations, converted to a `Panel` view for each covariate."""

import math
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np

from bandwise._utils.typing import Floats
from bandwise.data.rows import RowBatch
from bandwise.data.schema import as_list, get_covariate_index
from bandwise.estimators.importance import compute_importance
from bandwise.estimators.model import BandModel, Sample
from bandwise.inference.influence import MeanModel
from bandwise.numerics.sampling import sample_indices
from bandwise.numerics.threads import parallel_map
from bandwise.reporting.covariate_axis import AxisBuilder, CovariateAxis
from bandwise.reporting.traces import TraceBuilder
from bandwise.reporting.views import KernelWindow, Layer, Panel

MAX_PANELS = 9  # Three rows of three stay legible on a page or a screen.
MAX_SCATTER_ROWS = 3000  # More would hide each other, and slow the drawing.
KERNEL_IMPORTANCE_ROWS = 150  # Each costs passes over the source, and these suffice for a ranking.
WINDOW_QUANTILES = [0.1, 0.5, 0.9]  # Where a local bandwidth's windows are drawn
WINDOW_RADIUS = 3.3  # In bandwidths; the Gaussian has then fallen below half a percent.


class Group(NamedTuple):
    """A population to draw, with some of its rows if they have a y, and its model if it has one."""

    label: str
    sample: Sample
    rows: RowBatch | None = None
    model: BandModel | None = None
    build_mean_model: Callable[[], MeanModel] | None = None  # For the partial dependence


def build_source_group(
    model: BandModel, label: str = "source", build_mean_model: Callable[[], MeanModel] | None = None
) -> Group:
    return Group(label, model.source, subsample_rows(model.source), model, build_mean_model)


def subsample_rows(sample: Sample) -> RowBatch:
    """About `MAX_SCATTER_ROWS` of the usable rows, at random."""
    fraction = MAX_SCATTER_ROWS / sample.statistics.n
    return sample.rows.reduce(partial(_subsample_batch, fraction), RowBatch.concatenate)


def _subsample_batch(fraction: float, batch: RowBatch) -> RowBatch:
    count = len(batch.y)
    return batch.take(sample_indices(count, math.ceil(fraction * count))).drop_unusable()


def compute_importance_shares(groups: Sequence[Group]) -> Floats:
    """Each covariate's share of the predictions' variance, averaged over the groups' models."""
    shares = []
    for _, _, rows, model, _ in groups:
        if model is None or rows is None:
            continue
        if rows.x.shape[1] == 1:
            return np.ones(1)
        if (importance := model.importance) is None:
            order = np.random.default_rng(0).permutation(len(rows.x))[:KERNEL_IMPORTANCE_ROWS]
            importance = compute_importance(model.predict, rows.x[order])
        shares.append(importance.covariates)
    return np.mean(shares, axis=0)


def select_columns(groups: Sequence[Group], along: Any, ax: Any) -> list[int]:
    """The covariates `along`; else the most important, as many as `ax` holds if it has several."""
    assert groups[0].model is not None
    if keys := as_list(along):
        return [get_covariate_index(key, groups[0].model.schema.names) for key in keys]
    return rank_columns(
        compute_importance_shares(groups), np.size(ax) if np.size(ax) > 1 else MAX_PANELS
    )


def rank_columns(shares: Floats, limit: int) -> list[int]:
    return np.argsort(-shares, kind="stable")[:limit].tolist()


def build_panels(
    groups: Sequence[Group], columns: Sequence[int], has_slider: bool = False
) -> list[Panel]:
    """The first group has a model. Curves average over a group without one, or else over all."""
    builder = _PanelBuilder(groups, len(columns), has_slider)
    axes = parallel_map(builder.build_axis, columns)
    return [builder.build_panel(j, *axis) for j, axis in zip(columns, axes, strict=True)]


class _PanelBuilder:
    def __init__(self, groups: Sequence[Group], panel_count: int, has_slider: bool) -> None:
        assert groups[0].model is not None
        self.groups, self.has_slider, self.model = groups, has_slider, groups[0].model
        samples = [group.sample for group in groups]
        self.axes = AxisBuilder(self.model.schema.covariates, samples, panel_count)
        self.is_partial = self.axes.is_multivariate
        averaged = [group for group in groups if group.model is None] or groups
        population = reduce(RowBatch.concatenate, map(_weight_subsample, averaged))
        self.trace_builders = [
            TraceBuilder(g.model, g.build_mean_model, population, has_slider) if g.model else None
            for g in groups
        ]
        self.rows = [self._prepare_rows(group) for group in groups]

    def build_axis(self, j: int) -> tuple[CovariateAxis, list[Floats]]:
        axis = self.axes.build_axis(j)
        return axis, self.axes.compute_histograms(j, axis)

    def build_panel(self, j: int, axis: CovariateAxis, histograms: list[Floats]) -> Panel:
        layers = []
        traces = [
            each.build_trace(j, axis.values) if each else None for each in self.trace_builders
        ]
        parts = self.groups, traces, self.rows, histograms
        for group, trace, rows, fractions in zip(*parts, strict=True):
            scatter = None
            if rows and (base := trace or traces[0]):
                x = axis.to_positions(self.axes.wrap_values(j, rows.x[:, j]))
                curve = np.interp(x, axis.grid, base.value) if self.is_partial else 0
                scatter = x, rows.y + curve
            layers.append(Layer(group.label, group.sample.statistics.n, fractions, scatter, trace))
        windows = self._build_windows(j) if axis.covariate.is_continuous else []
        view = axis.covariate, self.model.schema.response, axis.grid, axis.edges, layers, windows
        return Panel(*view, axis.step, axis.note, self.is_partial)

    def _prepare_rows(self, group: Group) -> RowBatch | None:
        """A group's rows, with residuals in place of y if there are several covariates."""
        if group.rows is None or not self.is_partial:
            return group.rows
        if len(np.unique(group.rows.y)) == 2:  # A binary response has no readable residuals.
            return None
        fitted = (group.model or self.model).predict(group.rows.x)
        return group.rows._replace(y=group.rows.y - fitted)

    def _build_windows(self, j: int) -> list[KernelWindow]:
        """One window at the last group's median, or several if the bandwidth varies."""
        if (fit := self.model.estimator.kernel_fit) is None:
            return []
        centers, widths = self.axes.compute_quantiles(j, [0.5]), fit.bandwidth[[j]]
        if fit.is_local and not self.has_slider:
            centers = self.axes.compute_quantiles(j, WINDOW_QUANTILES)
            widths = fit.get_bandwidths(centers[:, None])[:, j]
        u = np.linspace(-1.01, 1.01, 161) * min(fit.kernel.radius, WINDOW_RADIUS)
        return [KernelWindow(c, h * u, fit.kernel(u)) for c, h in zip(centers, widths, strict=True)]


def _weight_subsample(group: Group) -> RowBatch:
    """A subsample of the group, whose weights sum to about those of the whole group."""
    x, y, w = group.rows or subsample_rows(group.sample)
    return RowBatch(
        x, y, (np.ones(len(y)) if w is None else w) * group.sample.statistics.n / len(y)
    )
