"""The centile chart of a fit. Importing this loads matplotlib."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from bandwise._utils.typing import Floats
from bandwise.data.schema import as_list
from bandwise.estimators.conditional import ResponseDistribution
from bandwise.estimators.model import BandModel
from bandwise.reporting.covariate_axis import AxisBuilder, CovariateAxis
from bandwise.reporting.fit_plots import (
    annotate_panels,
    describe_omitted_covariates,
    list_fit_groups,
)
from bandwise.reporting.panels import build_source_group, select_columns
from bandwise.reporting.plots.canvas import (
    BLACK,
    BLUE,
    PLAIN_TEXT,
    compute_jitter,
    draw_scatter,
    label_axes,
    plot_views,
)
from bandwise.reporting.plots.ticks import format_axis_label, format_tick, set_ticks, to_axis
from bandwise.reporting.table import format_percent

BULK_QUANTILES = (0.005, 0.995)  # The y axis covers the curves, and the observations between these.
MIN_LABEL_GAP = 0.045  # Between the curves' labels, as a share of the y axis


class CentileView(NamedTuple):
    axis: CovariateAxis
    response: str
    fixed_label: str  # The covariate's value in the other panels, if there are any
    probabilities: Floats
    quantiles: Floats  # (grid, probabilities)
    x: Floats
    y: Floats


def plot_centiles(
    model: BandModel, distribution: ResponseDistribution, probabilities: Floats, ax: Any, along: Any
) -> Any:
    groups, views = list_fit_groups(build_source_group(model)), []
    schema, rows, columns = model.schema, groups[0].rows, select_columns(groups, along, ax)
    assert rows is not None
    builder = AxisBuilder(schema.covariates, [group.sample for group in groups], len(columns))
    typical = np.array([builder.compute_typical_value(j) for j in range(len(schema.names))])
    centiles = distribution.predict_cdf(rows.x, rows.y[:, None])
    for j in columns:
        axis, is_varied = builder.build_axis(j), np.arange(len(typical)) == j
        x, y, label = builder.wrap_values(j, rows.x[:, j]), rows.y, ""
        points, moved = (np.where(is_varied, each[:, None], typical) for each in (axis.values, x))
        if builder.is_multivariate:
            y = distribution.predict_quantiles(moved, np.clip(centiles, 1e-6, 1 - 1e-6))[:, 0]
            label = format_tick(schema.covariates[j], typical[j])
        curves = probabilities, distribution.predict_quantiles(points, probabilities)
        views.append(CentileView(axis, schema.response, label, *curves, axis.to_positions(x), y))
    bulk = [np.append(view.quantiles, np.quantile(view.y, BULK_QUANTILES)) for view in views]
    low, high = min(map(np.min, bulk)), max(map(np.max, bulk))
    margin = 0.05 * (high - low) or 0.5
    axes = plot_views(partial(_draw_centiles, (low - margin, high + margin)), views, ax)
    omitted = describe_omitted_covariates([] if as_list(along) else schema.names, columns)
    annotate_panels(axes, ax is None, "", omitted)
    return axes


def _draw_centiles(limits: tuple[float, float], ax: Any, view: CentileView) -> None:
    axis, x, covariate = view.axis, view.x, view.axis.covariate
    if not covariate.is_continuous:
        x = x + 0.5 * compute_jitter(len(x))
    draw_scatter(ax, to_axis(covariate, x), view.y, "0.25", 9)
    label_height, gap = -np.inf, MIN_LABEL_GAP * (limits[1] - limits[0])
    text_style = {"transform": ax.get_yaxis_transform(), "va": "center", "fontsize": "x-small"}
    for probability, curve in zip(view.probabilities, view.quantiles.T, strict=True):
        color = BLACK if probability == 0.5 else BLUE
        style = {"color": color, "linewidth": 2 - 2.4 * abs(probability - 0.5)}
        if covariate.is_continuous:
            ax.plot(to_axis(covariate, axis.grid), curve, **style)
        else:
            ax.hlines(curve, axis.grid - 0.35, axis.grid + 0.35, **style)
        label_height = max(curve[-1], label_height + gap)
        ax.text(1.01, label_height, format_percent(probability), color=color, **text_style)
    ax.set(xlim=to_axis(covariate, axis.edges[[0, -1]]), ylim=limits)
    if view.fixed_label:
        title = f"held at {view.fixed_label} in the other panels"
        ax.set_title(title, loc="right", fontsize="small", color="0.4", **PLAIN_TEXT)
    set_ticks(ax, covariate)
    x_label = format_axis_label(covariate)
    label_axes(ax, f"{x_label} ({axis.note})" if axis.note else x_label, view.response)
