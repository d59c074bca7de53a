"""The sections of a report on a fit, or on the fits behind an effect."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial

from bandwise._utils.typing import Floats, Interval
from bandwise.data.covariate import Covariate
from bandwise.data.schema import Schema
from bandwise.reporting.fit_plots import (
    build_profiles,
    describe_hidden_points,
    describe_omitted_covariates,
)
from bandwise.reporting.fit_summary import format_bandwidth
from bandwise.reporting.html_report import Report, Section
from bandwise.reporting.panels import (
    MAX_PANELS,
    Group,
    build_panels,
    compute_importance_shares,
    rank_columns,
)
from bandwise.reporting.plots.criterion import draw_slider_criterion
from bandwise.reporting.plots.curves import draw_curves, draw_overlap, draw_residuals
from bandwise.reporting.plots.importance import draw_importance
from bandwise.reporting.plots.y_range import compute_y_range
from bandwise.reporting.table import Summary, Table, format_percent, format_value
from bandwise.reporting.views import SLIDER_FACTORS, Panel, Residuals

MAX_IMPORTANCE_BARS = 15
# Heights of figures, in inches
CURVE_HEIGHT, DIAGNOSTIC_HEIGHT, HISTOGRAM_HEIGHT = 4.4, 3.0, 2.4
ROW_HEIGHT, ROWS_MARGIN = 0.22, 1.0


def build_report(
    summary: Summary,
    groups: Sequence[Group],
    intervals: Sequence[Interval | None],
    diagnostics: Sequence[Section] = (),
) -> Report:
    """`intervals` has the bandwidth interval of each group that has a model."""
    assert groups[0].model is not None
    schema, shares = groups[0].model.schema, compute_importance_shares(groups)
    columns, is_kernel = (
        rank_columns(shares, MAX_PANELS),
        bool(groups[0].model.estimator.kernel_fit),
    )
    panels = build_panels(groups, columns, has_slider=is_kernel)
    if len(shares) > 1:
        diagnostics = [*diagnostics, _build_importance_section(schema, shares)]
    sections = [_build_curve_section(panels, schema, columns)]
    if len(groups) > 1:
        heading = "Overlap by covariate" if len(shares) > 1 else "Overlap"
        text = "The weighted distribution in each sample."
        sections.append(
            Section("histograms", heading, text, draw_overlap, panels, HISTOGRAM_HEIGHT)
        )
    fitted = {f" for {g.label}" if len(intervals) > 1 else "": g for g in groups if g.model}
    sections += _build_criterion_sections(fitted, intervals, columns)
    sections += _build_residual_sections(fitted)
    labels = [_format_slider(fitted, factor) for factor in SLIDER_FACTORS] if is_kernel else []
    return Report(summary, diagnostics, sections, labels)


def compute_rows_height(row_count: int) -> float:
    """The height of a figure with a labelled row for each value."""
    return ROWS_MARGIN + ROW_HEIGHT * row_count


def _build_importance_section(schema: Schema, shares: Floats) -> Section:
    ranked = [(schema.names[j], min(shares[j], 1)) for j in rank_columns(shares, len(shares))]
    text = "The share of the predictions' variance that involves each covariate, interactions "
    text += "included (Sobol's total index). The shares need not sum to 100%."
    numbers = None
    if len(ranked) > MAX_IMPORTANCE_BARS:
        text += f" The chart has the first {MAX_IMPORTANCE_BARS}, and the table all {len(ranked)}."
        rows = [(name, format_percent(round(share, 4), 2)) for name, share in ranked]
        numbers = Summary("", [Table(rows, ("Covariate", "Importance"))])
    height = compute_rows_height(len(bars := ranked[:MAX_IMPORTANCE_BARS]))
    return Section("importance", "Importance", text, draw_importance, [bars], height, numbers)


def _build_curve_section(
    panels: Sequence[Panel], schema: Schema, columns: Sequence[int]
) -> Section:
    heading, text = "Curve", f"The mean of {schema.response}, with a pointwise band."
    if panels[0].is_partial:
        heading = "Partial dependence"
        text = f"The population's mean of {schema.response} with one covariate set to each value, "
        text += "and a pointwise band."
    y_range = compute_y_range(panels)
    omitted = describe_omitted_covariates(schema.names, columns)
    text = " ".join(filter(None, [text, omitted, describe_hidden_points(panels, y_range)]))
    return Section("curves", heading, text, partial(draw_curves, y_range), panels, CURVE_HEIGHT)


def _build_criterion_sections(
    groups: Mapping[str, Group], intervals: Sequence[Interval | None], columns: Sequence[int]
) -> Iterator[Section]:
    for i, ((suffix, group), interval) in enumerate(zip(groups.items(), intervals, strict=True)):
        if group.model and (fit := group.model.estimator.kernel_fit) and fit.selection:
            views = build_profiles(group.model.schema, fit.selection, interval, columns)
            titles = (
                f"criterion-{i}",
                f"Criterion{suffix}",
                "The score that the selector minimised.",
            )
            yield Section(*titles, draw_slider_criterion, views, DIAGNOSTIC_HEIGHT)


def _build_residual_sections(groups: Mapping[str, Group]) -> Iterator[Section]:
    for i, (suffix, (_, _, rows, model, _)) in enumerate(groups.items()):
        assert model is not None and rows is not None
        schema, fitted = model.schema, model.predict(rows.x)
        view = Residuals(Covariate(f"fitted {schema.response}"), fitted, rows.y - fitted)
        if schema.is_univariate:
            view = view._replace(covariate=schema.covariates[0], x=rows.x[:, 0])
        titles = f"residuals-{i}", f"Residuals{suffix}", "Observed minus fitted values."
        yield Section(*titles, draw_residuals, [view], DIAGNOSTIC_HEIGHT)


def _format_slider(groups: Mapping[str, Group], factor: float) -> str:
    relative = "as fitted" if factor == 1 else f"{format_value(round(factor, 2))} × as fitted"
    values = [
        format_bandwidth(factor * fit.bandwidth[0], model.schema.covariates[0]) + suffix
        for suffix, (_, _, _, model, _) in groups.items()
        if model and model.schema.is_univariate and (fit := model.estimator.kernel_fit)
    ]
    return f"{', '.join(values)} ({relative})" if values else relative
