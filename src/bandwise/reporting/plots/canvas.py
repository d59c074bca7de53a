"""Figures, legends and labels, for every plot. matplotlib loads when the first is drawn."""

import math
import textwrap
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
lazy from matplotlib import pyplot
lazy from matplotlib.collections import PathCollection

from bandwise._utils.errors import InputError
from bandwise._utils.typing import Floats
from bandwise.reporting.table import format_value

# Okabe and Ito's colours, which colour-blind readers can tell apart.
BLUE, ORANGE, GREEN = "#0072B2", "#D55E00", "#009E73"
BLACK, GRAY = "#222222", "#777777"
# Column names may contain dollar signs, which must not start mathtext.
PLAIN_TEXT: dict[str, Any] = {"parse_math": False, "usetex": False}
# The size of small text, for deciding what fits before the figure is laid out
CHARACTER_INCHES, LINE_INCHES = 0.075, 0.16
MEDIUM_CHARACTER_INCHES = 0.085
PANEL_INCHES = 3.5  # The width of one of several panels,
MARGIN_INCHES = 0.8  # of which the y axis takes about this much
MAX_LEGEND_CHARACTERS = 70
ROW_INCHES, MAX_FIGURE_INCHES = 0.28, 40.0
JITTER_STEP = (5**0.5 - 1) / 2  # Multiples of the golden ratio fill an interval evenly.


def plot_views[T](draw: Callable[[Any, T], None], views: Sequence[T], ax: Any) -> Any:
    """Draw each view on its own Axes; return the one Axes, or an array of several."""
    axes = _resolve_axes(ax, len(views))
    for each, view in zip(axes, views, strict=True):
        draw(each, view)
    add_legend(axes, above_figure=ax is None)
    if ax is None:
        extend_figure_height(axes)
    return axes[0] if len(axes) == 1 else np.array(axes, dtype=object)


def prepare_axes(ax: Any, row_count: int | None = None) -> Any:
    """Return `ax`, or the Axes of a new figure that has room for `row_count` labelled rows."""
    if ax is None:
        height = 4.6 if row_count is None else min(1.5 + ROW_INCHES * row_count, MAX_FIGURE_INCHES)
        return pyplot.figure(figsize=(8, height), layout="constrained").add_subplot()
    if not hasattr(ax, "get_subplotspec"):
        raise InputError(f"ax must be matplotlib Axes, not {type(ax).__name__}")
    return ax


def add_panel_axes(figure: Any, count: int, height: float = 4.6) -> list[Any]:
    rows, columns = _get_grid_shape(count)
    height = height if count == 1 else 0.68 * height * rows + 0.5
    figure.set_size_inches(max(PANEL_INCHES * columns, 8), height)
    figure.set_layout_engine("constrained")
    return [figure.add_subplot(rows, columns, i + 1) for i in range(count)]


def extend_figure_height(axes: Sequence[Any]) -> None:
    """Add the height of each row's vertical tick labels to the figure's."""
    lengths = Counter[int]()
    for ax in axes:
        row = ax.get_subplotspec().rowspan.start
        lengths[row] = max(lengths[row], getattr(ax, "vertical_label_length", 0))
    figure = axes[0].figure
    figure.set_figheight(figure.get_figheight() + CHARACTER_INCHES * lengths.total())


def add_legend(axes: Sequence[Any], above_figure: bool) -> None:
    """Add one legend of all labelled artists in `axes`: above the figure, or in the first Axes."""
    artists = [artist for ax in axes for artist in ax.get_children()]
    entries = dict[str, Any]()
    for artist in artists:
        if hasattr(artist, "legend_text"):
            entries.setdefault(artist.legend_text, artist)
    if not entries:
        return
    style = {"edgecolor": "none", "fontsize": "small", "handlelength": 1.6, "columnspacing": 1.3}
    # The texts are set afterwards, because a legend skips those that begin with an underscore.
    handles, blanks = list(entries.values()), [" "] * len(entries)
    if above_figure:
        inches = sum(0.5 + 0.068 * len(text) for text in entries)
        columns = math.ceil(len(entries) / math.ceil(1.1 * inches / axes[0].figure.get_figwidth()))
        position = {"loc": "outside upper center", "ncols": columns}
        legend = axes[0].figure.legend(handles, blanks, **position, **style)
    else:
        legend = axes[0].legend(handles, blanks, loc="best", **style)
    for text, label in zip(legend.get_texts(), entries, strict=True):
        text.set(text=label, **PLAIN_TEXT)
    for handle in legend.legend_handles:
        if isinstance(handle, PathCollection):  # One faint point would be invisible.
            handle.set(alpha=0.7, sizes=[12])


def add_caption(figure: Any, *paragraphs: str) -> None:
    """Write the non-empty `paragraphs` below the figure."""
    width = int(figure.get_figwidth() / MEDIUM_CHARACTER_INCHES)
    if lines := [textwrap.fill(format_value(text), width) for text in paragraphs if text]:
        figure.supxlabel("\n".join(lines), fontsize="medium", **PLAIN_TEXT)


def add_note(ax: Any, text: str) -> None:
    """Write small text above `ax`, apart from the title that the user may set."""
    if text:
        lines = textwrap.fill(format_value(text), int(get_axes_inches(ax) / CHARACTER_INCHES) + 1)
        ax.set_title(lines, loc="right", fontsize="x-small", color="0.4", pad=3, **PLAIN_TEXT)


def set_legend_label(artist: Any, text: str) -> None:
    artist.legend_text = shorten_text(format_value(text), MAX_LEGEND_CHARACTERS)


def set_slider_step(artist: Any, step: int) -> None:
    """Have the report show `artist` only while its slider is at `step`."""
    artist.set_gid(f"step-{step}-{id(artist)}")


def label_axes(ax: Any, x: str, y: str) -> None:
    ax.set_xlabel(x, **PLAIN_TEXT)
    ax.set_ylabel(format_value(y), **PLAIN_TEXT)
    ax.spines[["top", "right"]].set_visible(False)


def shorten_text(text: str, length: int) -> str:
    """Remove the middle, since labels often differ only at their start or at their end."""
    if len(text) <= length:
        return text
    tail = (length - 1) // 2
    return f"{text[: length - 1 - tail]}…{text[len(text) - tail :]}"


def wrap_text(text: str, width: int, line_count: int) -> str:
    """Break `text` into at most `line_count` lines, and shorten the last if need be."""
    lines = textwrap.wrap(text, width)
    if len(lines) > line_count:
        lines[line_count - 1 :] = [shorten_text(" ".join(lines[line_count - 1 :]), width)]
    return "\n".join(lines)


def get_axes_inches(ax: Any) -> float:
    """About the width that `ax` will have once the figure is laid out."""
    cell, figure_inches = ax.get_subplotspec(), ax.figure.bbox.width / ax.figure.dpi
    inches = ax.get_position().width * figure_inches
    is_top_level = cell is not None and cell.get_topmost_subplotspec() is cell
    if is_top_level and ax.figure.get_layout_engine():
        share = len(cell.colspan) / cell.get_gridspec().ncols
        inches = max(inches, share * figure_inches - MARGIN_INCHES)
    return inches


def _get_grid_shape(count: int) -> tuple[int, int]:
    columns = 2 if count == 4 else min(count, 3 if count <= 9 else 4)
    return math.ceil(count / columns), columns


def _resolve_axes(ax: Any, count: int) -> list[Any]:
    if ax is None:
        return add_panel_axes(pyplot.figure(), count)
    axes = list(np.ravel(ax))
    if not all(hasattr(each, "get_subplotspec") for each in axes):
        raise InputError(f"ax must be matplotlib Axes, not {type(ax).__name__}")
    if len(axes) >= count:
        return axes[:count]
    if len(axes) > 1 or axes[0].get_subplotspec() is None:
        raise InputError(f"ax holds {len(axes)} Axes, but there are {count} covariates to draw")
    # The panels share the area of the one Axes.
    axes[0].set_axis_off()
    cells = axes[0].get_subplotspec().subgridspec(*_get_grid_shape(count))
    return [axes[0].figure.add_subplot(cells[i]) for i in range(count)]


def draw_scatter(ax: Any, x: Any, y: Floats, color: str, size: int = 11) -> Any:
    alpha = float(np.clip(5.5 / np.sqrt(len(y) + 1), 0.16, 0.6))  # Fainter where they overlap more
    return ax.scatter(x, y, size, color=color, alpha=alpha, linewidths=0, rasterized=True)


def compute_jitter(count: int) -> Floats:
    """Return deterministic offsets between -0.5 and 0.5."""
    return np.arange(count) * JITTER_STEP % 1 - 0.5
