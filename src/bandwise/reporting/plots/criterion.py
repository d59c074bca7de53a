"""A criterion against the bandwidth, with its local minima and the selected bandwidth."""

from typing import Any

import numpy as np

from bandwise._utils.typing import Floats
from bandwise.reporting.plots.canvas import (
    BLACK,
    BLUE,
    ORANGE,
    label_axes,
    set_legend_label,
    set_slider_step,
)
from bandwise.reporting.plots.ticks import append_days_unit, set_log_ticks
from bandwise.reporting.table import format_value
from bandwise.reporting.views import Profile, scale_bandwidth

MIN_RELATIVE_MARGIN = 1e-5  # A smaller variation of the criterion is drawn as flat.


def draw_criterion(ax: Any, profile: Profile) -> None:
    is_finite = np.isfinite(profile.scores)
    grid, scores = profile.grid[is_finite], profile.scores[is_finite]
    ax.plot(profile.grid, np.where(is_finite, profile.scores, np.nan), color=BLUE, linewidth=1.8)
    if profile.interval is not None:
        area = ax.axvspan(*profile.interval, color=BLUE, alpha=0.12, linewidth=0)
        set_legend_label(area, "interval for the optimum")
    marker_scores = np.interp(np.append(profile.minima, profile.selected), grid, scores)
    if len(profile.minima) > 1:
        style = {"color": BLACK, "markerfacecolor": "white", "markersize": 8}
        (markers,) = ax.plot(profile.minima, marker_scores[:-1], "o", **style)
        set_legend_label(markers, "local minima")
    ax.axvline(profile.selected, color=ORANGE, linewidth=1)
    (marker,) = ax.plot(profile.selected, marker_scores[-1], "o", color=ORANGE, zorder=4)
    set_legend_label(marker, "selected")
    _set_y_limits(ax, scores, marker_scores)
    covariate = profile.covariate
    if covariate.is_continuous:
        ax.set_xscale("log")
        ax.set_xlim(left=grid[max((scores <= ax.get_ylim()[1]).argmax() - 1, 0)] / 1.3)
        set_log_ticks(ax.xaxis, *ax.get_xlim())
    quantity = "bandwidth" if covariate.is_continuous else "λ"
    label = append_days_unit(f"{quantity} of {format_value(covariate.name)}", covariate)
    label_axes(ax, f"{label} (selected: {format_value(profile.selected)})", profile.method)


def draw_slider_criterion(ax: Any, profile: Profile) -> None:
    draw_criterion(ax, profile)
    ax.set_autoscale_on(False)
    bandwidths = scale_bandwidth(profile.selected, profile.covariate.is_continuous)
    for step, bandwidth in enumerate(bandwidths):
        line = ax.axvline(bandwidth, color=BLACK, linewidth=1.2, linestyle="--")
        set_slider_step(line, step)
        set_legend_label(line, "slider")


def _set_y_limits(ax: Any, scores: Floats, marker_scores: Floats) -> None:
    """Cut off the large scores at small bandwidths, which would flatten the rest of the curve."""
    low = scores.min()
    relevant = max(marker_scores.max(), scores[-1], np.median(scores))
    high = min(scores.max(), low + 1.5 * (relevant - low))
    if low > 0 and high > 8 * low:
        ax.set_yscale("log")
        margin = (high / low) ** 0.06
        ax.set_ylim(low / margin, high * margin)
        set_log_ticks(ax.yaxis, low, high)
    elif margin := max(0.06 * (high - low), MIN_RELATIVE_MARGIN * abs(high)):
        ax.set_ylim(low - margin, high + margin)
        ax.ticklabel_format(axis="y", useOffset=False)
