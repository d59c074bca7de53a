"""Small charts of lines, points and bars, each with its own title and legend."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

lazy from matplotlib import pyplot
lazy from matplotlib.figure import Figure

from bandwise._utils.typing import Floats
from bandwise.data.covariate import Covariate
from bandwise.reporting.plots.canvas import (
    BLACK,
    BLUE,
    GREEN,
    ORANGE,
    PLAIN_TEXT,
    add_panel_axes,
    draw_scatter,
    label_axes,
    plot_views,
)
from bandwise.reporting.plots.ticks import set_log_ticks, set_ticks

PALETTE = (ORANGE, GREEN, "#CC79A7", "#E69F00", "#56B4E9", "#7F3C8D", "#8C6D31", BLUE)
WINDOW_HEIGHT = 0.11  # Of the Axes
_LINE_STYLES: dict[str, dict[str, Any]] = {
    "line": {"linewidth": 1.9},
    "thin": {"linewidth": 1.2},
    "dashed": {"linewidth": 1.3, "linestyle": (0, (4, 2))},
    "markers": {"linestyle": "", "marker": "o", "markeredgecolor": "white", "markersize": 8},
}


class Series(NamedTuple):
    """`kind` is line, thin, dashed, markers, scatter, bars (x holds edges), span or window."""

    x: Any
    y: Floats
    label: str = ""
    color: str = BLACK
    kind: str = "line"


class Chart(NamedTuple):
    title: str
    x_label: str
    y_label: str
    series: Sequence[Series]
    x_scale: Literal["linear", "log"] = "linear"
    y_range: tuple[float, float] | None = None
    covariate: Covariate | None = None  # Along x, if it needs date or category ticks


def plot_charts(charts: Sequence[Chart], ax: Any) -> Any:
    if ax is None:
        ax = _add_chart_axes(pyplot.figure(), len(charts))
    return plot_views(_draw_chart, charts, ax)


def save_charts(title: str, charts: Sequence[Chart], path: Any, dpi: int) -> None:
    figure = Figure()
    plot_charts(charts, _add_chart_axes(figure, len(charts)))
    figure.suptitle(title, fontweight="bold", **PLAIN_TEXT)
    figure.savefig(path, dpi=dpi)


def _draw_series(ax: Any, series: Series) -> Any:
    x, y, _, color, kind = series
    if kind == "scatter":
        return draw_scatter(ax, x, y, color)
    if kind == "bars":
        return ax.stairs(y, x, color=color, alpha=0.35, fill=True)
    if kind == "span":
        return ax.axvspan(*x, color=color, alpha=0.12, linewidth=0)
    if kind == "window":
        style = {"color": color, "alpha": 0.3, "transform": ax.get_xaxis_transform()}
        return ax.fill_between(x, WINDOW_HEIGHT * y, **style)
    return ax.plot(x, y, color=color, **_LINE_STYLES[kind])[0]


def _add_chart_axes(figure: Any, count: int) -> list[Any]:
    axes = add_panel_axes(figure, count)
    rows, columns = axes[0].get_gridspec().get_geometry()
    figure.set_size_inches(max(4.2 * columns, 7), 3.5 * rows + 0.5)
    return axes


def _draw_chart(ax: Any, chart: Chart) -> None:
    artists = [(_draw_series(ax, series), series.label) for series in chart.series]
    if chart.x_scale == "log":
        ax.set_xscale("log")
        set_log_ticks(ax.xaxis, *ax.get_xlim())
    if chart.y_range:
        ax.set_ylim(chart.y_range)
    if chart.covariate is not None:
        set_ticks(ax, chart.covariate)
    ax.set_title(chart.title, fontsize="medium", **PLAIN_TEXT)
    label_axes(ax, chart.x_label, chart.y_label)
    if labelled := [pair for pair in artists if pair[1]]:
        style = {"fontsize": "small", "handlelength": 1.6, "framealpha": 0.8, "edgecolor": "none"}
        ax.legend(*zip(*labelled, strict=True), loc="best", ncols=1 + len(labelled) // 6, **style)
