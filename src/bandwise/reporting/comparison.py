"""The table and the plot of a comparison of selectors."""

from itertools import cycle
from typing import Any

import numpy as np

from bandwise._utils.typing import Interval
from bandwise.analysis.comparison import SelectorComparison, compute_relative_risk
from bandwise.data.frames import make_unique_name
from bandwise.reporting.fit_summary import format_bandwidth, format_formula, format_row_count
from bandwise.reporting.panels import build_panels, build_source_group
from bandwise.reporting.plots.canvas import BLACK, BLUE, GRAY
from bandwise.reporting.plots.charts import PALETTE, Chart, Series, plot_charts
from bandwise.reporting.plots.ticks import append_days_unit, format_axis_label, to_axis
from bandwise.reporting.table import Summary, Table
from bandwise.selectors.interval import INTERVAL_LEVEL

INTERVAL_LABEL = f"{INTERVAL_LEVEL:.0%} interval"
RISK_GRID_POINTS = 60  # Enough for a smooth curve


def tabulate_comparison(comparison: SelectorComparison) -> dict[str, Any]:
    scores = {name: values.tolist() for name, values in comparison.scores.items()}
    names = [make_unique_name(name, ["selector", *scores]) for name in comparison.schema.names]
    names = names if len(names) > 1 else ["bandwidth"]
    bandwidths = dict(zip(names, comparison.bandwidths.T.tolist(), strict=True))
    return {"selector": list(comparison.models), **bandwidths, **scores}


def summarize_comparison(comparison: SelectorComparison, interval: Interval | None) -> Summary:
    schema, columns = comparison.schema, tabulate_comparison(comparison)
    rows = [("Rows used", format_row_count(next(iter(comparison.models.values())).source))]
    if interval:
        ends = format_bandwidth(interval, schema.covariates[0])
        rows.append(("MASE-optimal bandwidth", f"{ends} ({INTERVAL_LABEL})"))
    notes = [
        "freedom is the effective degrees of freedom, the trace of the smoother matrix; "
        "risk is relative to the lowest shown."
    ]
    for name, model in comparison.models.items():
        if (selection := model.estimator.selection) and len(selection.search.minima) > 1:
            notes.append(f"{name} has {len(selection.search.minima)} local minima.")
        if selection and selection.search.at_edge:
            notes.append(f"{name} selected a search bound.")
    notes += [f"Not run: {reason}." for reason in comparison.skipped.values()]
    notes += comparison.context.pilot.diagnostics
    table = Table(list(zip(*columns.values(), strict=True)), list(columns))
    return Summary(f"Selectors compared for {format_formula(schema)}", [Table(rows), table], notes)


def plot_comparison(comparison: SelectorComparison, interval: Interval | None, ax: Any) -> Any:
    models, charts = list(comparison.models.values()), list[Chart]()
    colors = dict(zip(comparison.models, cycle((BLACK, *PALETTE)), strict=False))
    source, columns = build_source_group(models[0]), range(len(comparison.schema.names))
    panels_by_model = [build_panels([source._replace(model=model)], columns) for model in models]
    for panels in zip(*panels_by_model, strict=True):
        covariate, response, grid, edges, (layer,), *_ = panels[0]
        x, y = layer.scatter or (np.empty(0), np.empty(0))
        is_visible = (x >= edges[0]) & (x <= edges[-1])
        series = [Series(to_axis(covariate, x[is_visible]), y[is_visible], "", GRAY, "scatter")]
        x, kind = to_axis(covariate, grid), "thin" if covariate.is_continuous else "markers"
        for (name, color), panel in zip(colors.items(), panels, strict=True):
            if trace := panel.layers[0].trace:
                series.append(Series(x, trace.value, "" if charts else name, color, kind))
        labels = format_axis_label(covariate), response
        charts.append(Chart("Fitted curves", *labels, series, covariate=covariate))
    if interval:
        charts.append(_build_risk_chart(comparison, interval, list(colors.values())))
    return plot_charts(charts, ax)


def _build_risk_chart(comparison: SelectorComparison, ends: Interval, colors: list[str]) -> Chart:
    selected = comparison.bandwidths[:, 0]
    grid = np.geomspace(min(*selected, *ends) / 2, max(*selected, *ends) * 2, RISK_GRID_POINTS)
    grid = np.union1d(grid, selected)
    risks = compute_relative_risk(comparison.context, grid[:, None])
    series = [Series(grid, risks, "", GRAY, "thin")]
    series.append(Series(ends, risks[:2], INTERVAL_LABEL, BLUE, "span"))
    for h, color in zip(selected, colors, strict=True):
        series.append(Series([h], risks[grid == h], "", color, "markers"))
    top = 1 + max(2.2 * (np.interp(selected, grid, risks).max() - 1), 0.6)  # Room for the legend
    labels = append_days_unit("bandwidth", comparison.schema.covariates[0]), "relative risk"
    return Chart("Selected bandwidths", *labels, series, "log", (1 - (top - 1) / 20, top))
