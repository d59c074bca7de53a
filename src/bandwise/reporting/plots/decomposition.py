"""A gap and its explained and unexplained parts, across the quantiles of the response."""

from typing import Any, NamedTuple

from bandwise._utils.typing import Floats
from bandwise.reporting.plots.canvas import (
    BLACK,
    BLUE,
    ORANGE,
    add_legend,
    label_axes,
    prepare_axes,
    set_legend_label,
)
from bandwise.reporting.table import format_percent


class DecompositionView(NamedTuple):
    response: str
    level: float
    probabilities: Floats  # Ascending
    gap: Floats
    explained: Floats  # The estimates, the lower limits and the upper limits, as three rows
    unexplained: Floats


def plot_decomposition(ax: Any, view: DecompositionView) -> Any:
    is_own_figure, ax, x = ax is None, prepare_axes(ax), view.probabilities
    ax.axhline(0, color=BLACK, linewidth=0.8, linestyle=":")
    set_legend_label(ax.plot(x, view.gap, color=BLACK, linestyle="--")[0], "Gap")
    for name, rows, color in (
        ("Explained", view.explained, ORANGE),
        ("Unexplained", view.unexplained, BLUE),
    ):
        ax.fill_between(x, rows[1], rows[2], color=color, alpha=0.2, linewidth=0)
        label = f"{name}, with {format_percent(view.level)} intervals"
        set_legend_label(ax.plot(x, rows[0], color=color, marker=".")[0], label)
    label_axes(ax, f"Quantile of {view.response}", f"{view.response}, treated minus control")
    add_legend([ax], is_own_figure)
    return ax
