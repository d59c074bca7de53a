"""The units, the label and the ticks of an axis."""

import math
import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np
lazy from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
lazy from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter

from bandwise._utils.typing import Floats
from bandwise.data.covariate import Covariate
from bandwise.reporting.plots.canvas import (
    CHARACTER_INCHES,
    LINE_INCHES,
    PLAIN_TEXT,
    get_axes_inches,
    wrap_text,
)
from bandwise.reporting.publication import format_labels
from bandwise.reporting.table import format_value

MIN_WIDE_INCHES = 5  # In narrower Axes, the default date ticks overlap.
MAX_TICK_CHARACTERS, MAX_TICK_LINES = 15, 3  # Larger labels would leave no room for the plot.
GROUPED_RANGE = 1e4, 1e8  # Outside it, plain digits or a common power of ten read better.
_UNIT_SUFFIXES = {"date": "", "duration": ", days", "time of day": ", hour"}


def to_axis(covariate: Covariate, x: Floats) -> Any:
    """Convert encoded values to the units of the covariate's axis."""
    if covariate.temporal_type == "date":
        return covariate.decode(x)
    return 24 * x if covariate.temporal_type == "time of day" else x


def format_axis_label(covariate: Covariate) -> str:
    name = format_value(covariate.name)
    if covariate.temporal_type:
        return name + _UNIT_SUFFIXES[covariate.temporal_type]
    return f"{name} − {covariate.epoch}" if covariate.epoch else name


def append_days_unit(label: str, covariate: Covariate) -> str:
    """Bandwidths and moments of a temporal covariate are in days."""
    return f"{label}, days" if covariate.temporal_type else label


def format_tick(covariate: Covariate, value: float) -> str:
    if not covariate.is_continuous:
        return format_value(covariate.levels[int(value)])
    if covariate.temporal_type == "date":
        return str(np.datetime_as_string(covariate.decode(np.array(value)), "auto"))
    return format_value(float(to_axis(covariate, np.array(value))))


def set_date_ticks(ax: Any) -> None:
    ticks = ax.xaxis.get_major_locator()
    if get_axes_inches(ax) < MIN_WIDE_INCHES:
        # With a lower maximum, some ranges of dates would have no admissible interval.
        ticks = AutoDateLocator(minticks=2, maxticks=6)  # type: ignore[no-untyped-call]
        ax.xaxis.set_major_locator(ticks)
    ax.xaxis.set_major_formatter(ConciseDateFormatter(ticks))  # type: ignore[no-untyped-call]


def set_ticks(ax: Any, covariate: Covariate) -> None:
    if covariate.temporal_type == "date":
        set_date_ticks(ax)
    elif covariate.is_continuous:
        _set_number_ticks(ax)
    else:
        _set_category_ticks(ax, format_labels(covariate.levels))


def _set_number_ticks(ax: Any) -> None:
    """Use fewer ticks on the x axis where their labels are long."""
    if ax.get_xscale() == "linear":
        length = max(len(f"{end:.0f}") for end in ax.get_xlim())
        label_inches = (min(max(length, 3), 9) + 2) * CHARACTER_INCHES
        bin_count = int(np.clip(get_axes_inches(ax) / label_inches, 2, 9))
        ax.xaxis.set_major_locator(MaxNLocator(bin_count, steps=[1, 2, 5, 10]))
        group_tick_digits(ax.xaxis)


def group_tick_digits(axis: Any) -> None:
    """Label amounts as 50,000 or 2,000,000. Years keep their four digits."""
    low, high = axis.get_view_interval()
    if high - low >= GROUPED_RANGE[0] and max(-low, high) < GROUPED_RANGE[1]:
        axis.set_major_formatter("{x:,.0f}")


def _set_category_ticks(ax: Any, labels: Sequence[str]) -> None:
    """Horizontal labels if they fit; else vertical ones, thinned if need be."""
    spacing = get_axes_inches(ax) / len(labels)
    width = max(int(spacing / CHARACTER_INCHES) - 1, 1)
    wrapped = [textwrap.wrap(label, width, break_long_words=False) for label in labels]
    style = {"fontsize": "small", **PLAIN_TEXT}
    is_narrow = all(len(line) <= width for lines in wrapped for line in lines)
    if is_narrow and max(map(len, wrapped)) <= MAX_TICK_LINES:
        ax.set_xticks(range(len(labels)), ["\n".join(lines) for lines in wrapped], **style)
        return
    ticks = range(0, len(labels), math.ceil(LINE_INCHES / spacing))
    line_count = int(np.clip(spacing / LINE_INCHES, 1, MAX_TICK_LINES))
    names = [wrap_text(labels[tick], MAX_TICK_CHARACTERS, line_count) for tick in ticks]
    ax.set_xticks(ticks, names, rotation=90, multialignment="right", linespacing=1, **style)
    ax.vertical_label_length = min(max(map(len, names)), MAX_TICK_CHARACTERS)


def set_log_ticks(axis: Any, low: float, high: float) -> None:
    """Label a log axis 1, 3, 10 rather than with powers of ten."""
    multiples = (1, 2, 5) if high < 100 * low else (1, 3) if high < 3000 * low else (1,)
    axis.set_major_locator(LogLocator(subs=multiples))
    axis.set_major_formatter("{x:,g}")
    axis.set_minor_formatter(NullFormatter())
