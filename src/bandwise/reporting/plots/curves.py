"""Curves with their bands and data, above a strip with histograms of x and the kernel window."""

from functools import partial
from typing import Any

import numpy as np
from matplotlib.ticker import AutoLocator

from bandwise._utils.typing import Floats, Interval, Mask
from bandwise.reporting.plots.canvas import (
    BLACK,
    BLUE,
    CHARACTER_INCHES,
    ORANGE,
    add_note,
    compute_jitter,
    draw_scatter,
    get_axes_inches,
    label_axes,
    set_legend_label,
    set_slider_step,
    shorten_text,
    wrap_text,
)
from bandwise.reporting.plots.ticks import format_axis_label, group_tick_digits, set_ticks, to_axis
from bandwise.reporting.plots.y_range import compute_bulk_range
from bandwise.reporting.table import format_percent
from bandwise.reporting.views import (
    BAND_LEVEL,
    SLIDER_FACTORS,
    KernelWindow,
    Layer,
    Panel,
    Residuals,
    Trace,
)

COLORS = (BLUE, ORANGE)
STRIP_HEIGHT = 0.14  # Of the height of the Axes
PARTIAL_RESIDUAL_SIZE = 4  # In points squared; small, since they are the curve's background
Y_MARGIN = 0.04  # Of the range, above and below it
MIN_LABEL_CHARACTERS = 24  # A label this long is never shortened, however narrow its Axes.


class _TicksAbove(AutoLocator):
    """No ticks beside the strip, where they would seem to measure it."""

    def __init__(self, floor: float) -> None:
        super().__init__()
        self.floor = floor

    def tick_values(self, vmin: float, vmax: float) -> Any:
        return [tick for tick in super().tick_values(vmin, vmax) if tick >= self.floor]


def draw_curves(y_range: Interval, ax: Any, panel: Panel) -> None:
    """Draw one panel. Points beyond `y_range` are left out."""
    low, high = np.add(y_range, Y_MARGIN * np.diff(y_range) * [-1, 1])
    layer_count = sum(bool(layer.scatter or layer.trace) for layer in panel.layers)
    for i, (layer, color) in enumerate(zip(panel.layers, COLORS, strict=False)):
        # Groups are offset at a category, so that they do not overlap.
        shift = 0 if panel.covariate.is_continuous else 0.36 * (i - (layer_count - 1) / 2)
        if layer.scatter is not None:
            _draw_rows(ax, panel, layer, color, shift, y_range)
        if layer.trace is not None:
            _draw_trace(ax, panel, layer, color, shift)
    _draw_histograms(ax, panel, STRIP_HEIGHT)
    has_slider = any(layer.trace and len(layer.trace.family) for layer in panel.layers)
    for window in panel.windows:
        for step, factor in enumerate(SLIDER_FACTORS) if has_slider else [(None, 1)]:
            _draw_window(ax, panel, window, factor, step)
    ax.set_ylim(low - (high - low) * 1.05 * STRIP_HEIGHT / (1 - STRIP_HEIGHT), high)
    ax.yaxis.set_major_locator(_TicksAbove(low))
    group_tick_digits(ax.yaxis)
    _format_axes(ax, panel, panel.response)


def find_visible_points(panel: Panel, x: Floats, y: Floats, y_range: Interval) -> Mask:
    return (panel.edges[0] <= x) & (x <= panel.edges[-1]) & (y_range[0] <= y) & (y <= y_range[1])


def draw_overlap(ax: Any, panel: Panel) -> None:
    _draw_histograms(ax, panel, 0.95)
    ax.set_yticks([])
    _format_axes(ax, panel, "share of rows")


def draw_residuals(ax: Any, view: Residuals) -> None:
    is_visible = np.ones(len(view.x), bool)
    for values in view.x, view.residuals:
        low, high = compute_bulk_range(values)
        is_visible &= (low <= values) & (values <= high)
    _draw_points(ax, to_axis(view.covariate, view.x[is_visible]), view.residuals[is_visible], BLUE)
    ax.axhline(0, color=BLACK, linewidth=0.8)
    set_ticks(ax, view.covariate)
    group_tick_digits(ax.yaxis)
    label_axes(ax, format_axis_label(view.covariate), "residual")
    if fraction := 1 - is_visible.mean():
        add_note(ax, f"{format_percent(fraction, 2)} of the points lie beyond the axes.")


def _format_axes(ax: Any, panel: Panel, y_label: str) -> None:
    ends = panel.edges[[0, -1]]
    ax.set_xlim(*to_axis(panel.covariate, ends + np.diff(ends) * [-0.01, 0.01]))
    set_ticks(ax, panel.covariate)
    width = max(int(get_axes_inches(ax) / CHARACTER_INCHES), MIN_LABEL_CHARACTERS)
    x_label = wrap_text(format_axis_label(panel.covariate), width, 2)
    if panel.note:
        separator = " " if len(f"{x_label} ({panel.note})") <= width else "\n"
        x_label += f"{separator}({panel.note})"
    cell = ax.get_subplotspec()
    is_repeated = panel.is_partial and cell is not None and not cell.is_first_col()
    label_axes(ax, x_label, "" if is_repeated else shorten_text(y_label, width))


def _draw_points(ax: Any, x: Any, y: Floats, color: str) -> Any:
    return draw_scatter(ax, x, y, color, 11 if len(y) < 1000 else 7)


def _draw_rows(
    ax: Any, panel: Panel, layer: Layer, color: str, shift: float, y_range: Interval
) -> None:
    assert layer.scatter is not None
    is_visible = find_visible_points(panel, *layer.scatter, y_range)
    x, y = (values[is_visible] for values in layer.scatter)
    jitter = panel.step * compute_jitter(len(x))
    if not panel.covariate.is_continuous:
        x = x + shift + 0.3 * jitter
    elif panel.is_partial:
        x = x + 0.7 * jitter
    draw = partial(draw_scatter, size=PARTIAL_RESIDUAL_SIZE) if panel.is_partial else _draw_points
    points, n = draw(ax, to_axis(panel.covariate, x), y, color), len(is_visible)
    parts = ["partial residuals"] if panel.is_partial else []
    if n < layer.row_count:
        parts.append(f"{n:,} of {layer.row_count:,} rows")
    if parts:
        set_legend_label(points, ", ".join([*parts, layer.label]))


def _draw_trace(ax: Any, panel: Panel, layer: Layer, color: str, shift: float) -> None:
    trace = layer.trace
    assert trace is not None
    x, band = to_axis(panel.covariate, panel.grid + shift), f"{format_percent(BAND_LEVEL)} band"
    is_only_fit = sum(each.trace is not None for each in panel.layers) == 1
    label = "fit" if is_only_fit and layer.label == "source" else f"fit to {layer.label}"
    if panel.is_partial:
        label = "partial dependence" if label == "fit" else f"partial dependence, {layer.label}"
    if panel.covariate.is_continuous:
        style: dict[str, Any] = {"linewidth": 1.5}
        solid = np.where(trace.is_supported, trace.value, np.nan)
        set_legend_label(ax.plot(x, solid, color=color, linewidth=2.2, zorder=4)[0], label)
        area = ax.fill_between(x, trace.lower, trace.upper, color=color, alpha=0.2, linewidth=0)
        if not trace.is_supported.all():
            dotted = ax.plot(x, trace.value, color=color, linewidth=1.4, linestyle=(0, (2, 2)))
            set_legend_label(dotted[0], "unsupported")
    else:
        style = {"linestyle": "", "marker": "_", "markersize": 14, "markeredgewidth": 1.5}
        area = ax.vlines(x, trace.lower, trace.upper, color=BLACK, linewidth=1.4, zorder=3)
        markers = ax.plot(x, trace.value, "D", color=color, markeredgecolor=BLACK, zorder=4)
        set_legend_label(markers[0], label)
    set_legend_label(area, band)
    _draw_family(ax, x, trace, style)


def _draw_family(ax: Any, x: Any, trace: Trace, style: dict[str, Any]) -> None:
    for step, values in enumerate(trace.family):
        ax.plot(x, values, color=BLACK, alpha=0.1, **{**style, "linewidth": 0.7})
        line = ax.plot(x, values, color=BLACK, zorder=5, **style)[0]
        set_slider_step(line, step)
        if "marker" not in style:
            set_legend_label(line, "at the slider's bandwidth")


def _draw_histograms(ax: Any, panel: Panel, height: float) -> None:
    max_fraction = max(layer.fractions.max() for layer in panel.layers) or 1
    for i, (layer, color) in enumerate(zip(panel.layers, COLORS, strict=False)):
        edges, heights = np.repeat(panel.edges, 2)[1:-1], np.repeat(layer.fractions, 2)
        if not panel.covariate.is_continuous:
            width = 0.7 / len(panel.layers)
            edges = np.add.outer(panel.grid - 0.35 + i * width, [0, 0, width, width]).ravel()
            heights = np.outer(layer.fractions, [0, 1, 1, 0]).ravel()
        x, y = to_axis(panel.covariate, edges), heights * (height / max_fraction)
        style = {"color": color, "alpha": 0.35, "linewidth": 0}
        area = ax.fill_between(x, y, transform=ax.get_xaxis_transform(), **style)
        set_legend_label(area, layer.label)


def _draw_window(
    ax: Any, panel: Panel, window: KernelWindow, factor: float, step: int | None
) -> None:
    x = window.center + factor * window.offsets
    # A very wide window may exceed the range of dates that matplotlib accepts.
    x_visible = np.linspace(max(x[0], panel.edges[0]), min(x[-1], panel.edges[-1]), len(x))
    y = STRIP_HEIGHT * np.interp(x_visible, x, window.heights)
    style = {"color": BLACK, "linewidth": 1, "transform": ax.get_xaxis_transform()}
    line = ax.plot(to_axis(panel.covariate, x_visible), y, **style)[0]
    set_legend_label(line, "kernel window")
    if step is not None:
        set_slider_step(line, step)
