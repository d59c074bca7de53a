"""Plots of labelled estimates with their confidence intervals."""

import datetime as dt
from collections.abc import Sequence
from typing import Any

import numpy as np

from bandwise._utils.typing import Floats
from bandwise.reporting.plots.canvas import (
    BLACK,
    BLUE,
    ORANGE,
    PLAIN_TEXT,
    add_legend,
    label_axes,
    prepare_axes,
    set_legend_label,
)
from bandwise.reporting.plots.ticks import set_date_ticks
from bandwise.reporting.table import format_value

MAX_BALANCE_ROWS = 40
BALANCE_THRESHOLD = 0.1  # The customary limit of a negligible standardised difference


def plot_forest(
    ax: Any,
    labels: Sequence[Any],
    estimate: Floats,
    interval: tuple[Floats, Floats],
    axis_names: tuple[str, str],
    reference: float | None,
) -> Any:
    """Draw a point and a bar for each label, from the top down."""
    ax = prepare_axes(ax, len(labels))
    positions = _set_row_labels(ax, labels)
    ax.hlines(positions, *interval, color=BLUE)
    ax.plot(estimate, positions, "o", color=BLUE)
    if reference is not None:
        ax.axvline(reference, color=BLACK, linewidth=0.8, linestyle=":")
    label_axes(ax, axis_names[1], axis_names[0])
    return ax


def plot_band(
    ax: Any,
    labels: Sequence[Any],
    estimate: Floats,
    interval: tuple[Floats, Floats],
    axis_names: tuple[str, str],
    reference: float | None,
) -> Any:
    """Draw the estimates against their labels, which are numbers or dates."""
    ax = prepare_axes(ax)
    order = np.argsort(x := np.asarray(labels))
    ax.fill_between(x[order], interval[0][order], interval[1][order], color=BLUE, alpha=0.2, lw=0)
    ax.plot(x[order], estimate[order], color=BLUE, marker="o" if len(x) <= 12 else None)
    if reference is not None:
        ax.axhline(reference, color=BLACK, linewidth=0.8, linestyle=":")
    if isinstance(x[0], dt.date):
        set_date_ticks(ax)
    label_axes(ax, *axis_names)
    return ax


def _set_row_labels(ax: Any, labels: Sequence[Any]) -> Floats:
    """Label the y axis from the top down, and return the position of each label."""
    positions = np.arange(len(labels), dtype=float)
    ax.set_yticks(positions, [format_value(label) for label in labels], **PLAIN_TEXT)
    ax.set_ylim(len(labels) - 0.5, -0.5)
    return positions


def plot_balance(ax: Any, labels: Sequence[str], before: Floats, after: Floats) -> Any:
    """Draw the standardised differences, the largest before reweighting at the top."""
    order = np.argsort(-np.maximum(np.abs(before), np.abs(after)))[:MAX_BALANCE_ROWS]
    order = order[np.argsort(-np.abs(before[order]))]
    is_own_figure, ax = ax is None, prepare_axes(ax, len(order))
    positions = _set_row_labels(ax, [labels[i] for i in order])
    ax.axvspan(-BALANCE_THRESHOLD, BALANCE_THRESHOLD, color=BLACK, alpha=0.07, lw=0)
    ax.axvline(0, color=BLACK, linewidth=0.8)
    (hollow,) = ax.plot(before[order], positions, "o", color=ORANGE, markerfacecolor="none")
    (filled,) = ax.plot(after[order], positions, "o", color=BLUE)
    set_legend_label(hollow, "Before reweighting")
    set_legend_label(filled, "After")
    for position, value in zip(positions, before[order], strict=True):
        if np.isinf(value):  # The covariate is constant in each group, and separates them.
            x, side, text = (0.99, "right", "∞ →") if value > 0 else (0.01, "left", "← −∞")
            transform = ax.get_yaxis_transform()
            ax.text(x, position, text, ha=side, va="center", color=ORANGE, transform=transform)
    omitted = f"The {len(order)} largest of {len(labels):,}" if len(order) < len(labels) else ""
    label_axes(ax, "Standardised mean difference, treated minus control", omitted)
    add_legend([ax], is_own_figure)
    return ax


def plot_overlap(ax: Any, groups: Sequence[tuple[str, Floats, Floats, Floats]]) -> Any:
    """Draw mirrored histograms of the propensity, from each group's label, scores and weights.

    The control group comes first. The bars use the first weights, and the outline the second.
    """
    is_own_figure, ax = ax is None, prepare_axes(ax)
    edges = np.linspace(0, min(1.05 * max(group[1].max() for group in groups), 1), 31)
    for (label, scores, *weights), sign, color in zip(groups, (-1, 1), (BLUE, ORANGE), strict=True):
        before, after = (
            sign * np.histogram(scores, edges, weights=w / w.sum())[0] for w in weights
        )
        set_legend_label(ax.stairs(before, edges, fill=True, color=color, alpha=0.45), label)
        set_legend_label(ax.stairs(after, edges, color=BLACK), "Reweighted")
    ax.yaxis.set_major_formatter(lambda value, _: f"{abs(value):.0%}")
    label_axes(ax, "Propensity score", "Share of the group")
    add_legend([ax], is_own_figure)
    return ax
