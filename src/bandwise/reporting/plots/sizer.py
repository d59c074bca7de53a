"""A family of curves above the map of where they significantly rise and fall."""

from typing import Any

import numpy as np
from matplotlib import pyplot
from matplotlib.colors import ListedColormap
from matplotlib.patches import Patch

from bandwise._utils.typing import Floats
from bandwise.reporting.plots.canvas import (
    BLACK,
    BLUE,
    GRAY,
    ORANGE,
    draw_scatter,
    label_axes,
    plot_views,
)
from bandwise.reporting.plots.ticks import (
    append_days_unit,
    format_axis_label,
    set_log_ticks,
    set_ticks,
    to_axis,
)
from bandwise.reporting.views import SizerView

STATUS_COLORS = {"falls": ORANGE, "not significant": "#DDDDDD", "rises": BLUE}


def plot_sizer(view: SizerView, ax: Any) -> Any:
    if ax is None:
        ax = pyplot.subplots(2, figsize=(8, 6.4), sharex=True, layout="constrained")[1]
    elif np.size(ax) == 1 and getattr(ax, "get_subplotspec", lambda: None)():
        ax.set_axis_off()
        cells = ax.get_subplotspec().subgridspec(2, 1)
        ax = [ax.figure.add_subplot(cell) for cell in cells]
    return plot_views(lambda each, draw: draw(each, view), (_draw_family, _draw_map), ax)


def _draw_family(ax: Any, view: SizerView) -> None:
    x = to_axis(view.covariate, view.x)
    draw_scatter(ax, to_axis(view.covariate, view.scatter[0]), view.scatter[1], GRAY)
    curves = np.where(np.isnan(view.status), np.nan, view.curves)
    ax.plot(x, curves.T, color=BLUE, alpha=0.4, linewidth=0.7)[0].set_label("each bandwidth")
    ax.plot(x, view.default_curve, color=BLACK, linewidth=2, label="default bandwidth")
    for kind, marker in (("peak", "^"), ("valley", "v")):
        locations = np.array([location for name, location in view.extrema if name == kind])
        if len(locations):
            heights = np.interp(locations, view.x, view.default_curve)
            style = {"color": "#F0E442", "markeredgecolor": BLACK, "markersize": 10}
            ax.plot(to_axis(view.covariate, locations), heights, marker, label=kind, **style)
    _format_axes(ax, view, "", view.response, ax.get_legend_handles_labels()[0])


def _draw_map(ax: Any, view: SizerView) -> None:
    heights = np.exp(_compute_edges(np.log(view.bandwidths)))
    ax.pcolormesh(
        to_axis(view.covariate, _compute_edges(view.x)),
        heights,
        np.ma.masked_invalid(view.status),
        cmap=ListedColormap(list(STATUS_COLORS.values())),
        vmin=-1.5,
        vmax=1.5,
        rasterized=True,
    )
    ax.axhline(view.default_bandwidth, color=BLACK, linewidth=1.2)
    ax.set(yscale="log", ylim=heights[[0, -1]])
    set_log_ticks(ax.yaxis, *heights[[0, -1]])
    handles = [Patch(color=color, label=state) for state, color in reversed(STATUS_COLORS.items())]
    handles.append(Patch(facecolor="white", edgecolor=GRAY, label="too few rows"))
    y_label = append_days_unit("bandwidth", view.covariate)
    _format_axes(ax, view, format_axis_label(view.covariate), y_label, handles)


def _format_axes(ax: Any, view: SizerView, x_label: str, y_label: str, handles: list[Any]) -> None:
    ax.set_xlim(*to_axis(view.covariate, _compute_edges(view.x)[[0, -1]]))
    set_ticks(ax, view.covariate)
    label_axes(ax, x_label, y_label)
    position = {"loc": "lower center", "bbox_to_anchor": (0.5, 1), "borderaxespad": 0.1}
    ax.legend(handles=handles, ncols=4, frameon=False, fontsize="small", **position)


def _compute_edges(centers: Floats) -> Floats:
    if len(centers) == 1:
        return centers + np.array([-0.1, 0.1])
    midpoints = (centers[1:] + centers[:-1]) / 2
    return np.r_[2 * centers[0] - midpoints[0], midpoints, 2 * centers[-1] - midpoints[-1]]
