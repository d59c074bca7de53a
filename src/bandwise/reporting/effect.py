"""The summary of an effect, and its table for publication."""

from bandwise._utils.typing import Interval
from bandwise.analysis.effects import EffectAnalysis, EffectStatistics
from bandwise.data.schema import Schema
from bandwise.estimators.model import BandModel
from bandwise.reporting.fit_summary import (
    Rows,
    format_bandwidth,
    format_covariates,
    format_degree,
    list_estimate_rows,
    list_fit_notes,
)
from bandwise.reporting.publication import EstimateRow, Estimates
from bandwise.reporting.table import Summary, Table, format_percent, format_value

_POPULATIONS = {"att": "the treated", "atc": "the controls", "ate": "both groups"}
_MEAN_LABELS = {  # Of E[Y(1)] and E[Y(0)]
    "att": ("Observed mean", "Counterfactual mean"),
    "atc": ("Counterfactual mean", "Observed mean"),
    "ate": ("Mean if all were treated", "Mean if none were treated"),
}


def summarize_effect(
    analysis: EffectAnalysis, ratio: float, ratio_interval: Interval, subgroups: Summary | None
) -> Summary:
    effect, design, schema = analysis.statistics, analysis.design, analysis.fits[0].model.schema
    rows = _list_effect_rows(effect)
    if _has_meaningful_ratio(analysis):
        rows.append(("Ratio", f"{format_value(ratio)} ({format_value(ratio_interval)})"))
    rows += [
        ("Raw gap", format_value(effect.gap, effect.se)),
        ("Explained by covariates", format_value(effect.explained, effect.se)),
        ("Unexplained", format_value(effect.unexplained, effect.se)),
        ("Outside common support", _format_unsupported(effect)),
        *_list_sample_rows(analysis),
    ]
    models = {f"{effect.group} = {fit.source_label}": fit.model for fit in analysis.fits}
    design_notes = design.notes if design else ()
    notes = [*(subgroups.notes if subgroups else ()), *design_notes]
    for key, model in models.items():
        notes += [f"Fit to {key}: {n}" for n in list_fit_notes(model) if n not in design_notes]
    title = f"Difference in {schema.response}, {effect.treated} minus {effect.control}, "
    title += f"conditional on {format_covariates(schema)}"
    tables = [Table(rows), *(subgroups.tables if subgroups else ())]
    return Summary(title, [*tables, *_tabulate_kernel_fits(schema, models)], notes)


def _list_effect_rows(effect: EffectStatistics) -> Rows:
    """The estimate, its uncertainty, and the two means whose difference it is."""
    label, se = format_effect_label(effect), effect.se
    rows = list_estimate_rows(label, effect.estimate, se, effect.interval, effect.level)
    conditions = [f"robust to {effect.clusters:,} clusters"] if effect.clusters else []
    if effect.fixed_target:
        conditions.append("given the covariates")
    if conditions:
        rows[1] = rows[1][0], f"{format_value(se)} ({', '.join(conditions)})"
    means = format_value(effect.treated_mean, se), format_value(effect.control_mean, se)
    return [*rows, *zip(_MEAN_LABELS[effect.estimand], means, strict=True)]


def _list_sample_rows(analysis: EffectAnalysis) -> Rows:
    effect, design, rows = analysis.statistics, analysis.design, []
    for role, value, count, size in (
        ("Treated", effect.treated, effect.n_treated, effect.effective_n_treated),
        ("Control", effect.control, effect.n_control, effect.effective_n_control),
    ):
        suffix = "" if round(size) == count else f" (effective size {size:,.0f})"
        rows.append((role, f"{effect.group} = {value}: {count:,} rows{suffix}"))
    if design and not design.is_independent:
        rows.append(("Design", design.describe()))
    if effect.dropped:
        rows.append(("Dropped", f"{effect.dropped:,} rows, for missing values"))
    return rows


def list_effect_estimates(
    analysis: EffectAnalysis, means: Estimates, ratio: Estimates, subgroups: Estimates | None
) -> Estimates:
    effect, design = analysis.statistics, analysis.design
    schema = analysis.fits[0].model.schema
    rows = [EstimateRow(format_effect_label(effect), effect.estimate, effect.se, effect.interval)]
    labels = _MEAN_LABELS[effect.estimand]
    rows += [row._replace(label=label) for row, label in zip(means.rows, labels, strict=True)]
    rows += ratio.rows if _has_meaningful_ratio(analysis) else ()
    statistics: Rows = []
    if subgroups:
        prefix = f"Effect, {subgroups.label_name} = "
        rows += [row._replace(label=prefix + row.label) for row in subgroups.rows]
        statistics += subgroups.statistics
    statistics += [("Treated rows", effect.n_treated), ("Control rows", effect.n_control)]
    statistics.append(("Covariates", len(schema.names)))
    statistics += [("Clusters", effect.clusters)] if effect.clusters else []
    notes = [f"Conditional on {format_covariates(schema)}."]
    notes += [f"Design: {design.describe()}."] if design and not design.is_independent else []
    if effect.unsupported:
        notes.append(f"Outside common support: {_format_unsupported(effect)}.")
    title = f"Difference in {schema.response} by {effect.group}: "
    title += f"{effect.treated} minus {effect.control}"
    note = " ".join([*notes, *(design.notes if design else ())])
    return Estimates(title, rows, effect.level, statistics=statistics, notes=[note])


def format_effect_label(effect: EffectStatistics) -> str:
    return f"Effect on {_POPULATIONS[effect.estimand]}"


def _format_unsupported(effect: EffectStatistics) -> str:
    return f"{format_percent(effect.unsupported, 2)} of {_POPULATIONS[effect.estimand]}"


def _has_meaningful_ratio(analysis: EffectAnalysis) -> bool:
    return analysis.y_min >= 0


def _tabulate_kernel_fits(schema: Schema, models: dict[str, BandModel]) -> list[Table]:
    columns = []
    for model in models.values():
        if (fit := model.estimator.kernel_fit) is None:
            return []
        selector = fit.selection.selector.name if fit.selection else "none"
        bandwidths = map(format_bandwidth, fit.bandwidth, schema.covariates, strict=True)
        columns.append([*bandwidths, selector, format_degree(fit), fit.kernel.name])
    labels = [*(f"Bandwidth of {name}" for name in schema.names), "Selector", "Degree", "Kernel"]
    return [Table(list(zip(labels, *columns, strict=True)), ("Fit to", *models))]
