"""The summaries of a fit and of a bandwidth selection."""

from typing import Any

import numpy as np

from bandwise._utils.typing import Interval
from bandwise.data.covariate import Covariate
from bandwise.data.schema import Schema
from bandwise.estimators.bounds import UNBOUNDED
from bandwise.estimators.kernel import BandwidthSelection, KernelEstimator
from bandwise.estimators.model import FittedModel, Sample
from bandwise.numerics.sampling import sample_indices
from bandwise.reporting.table import Summary, Table, format_percent, format_value
from bandwise.selectors import Risk
from bandwise.selectors.interval import INTERVAL_LEVEL
from bandwise.smoothers.univariate.binning import MAX_UNBINNED_ROWS

type Rows = list[tuple[str, Any]]

DEGREE_NAMES = ("Nadaraya-Watson", "local linear", "local quadratic", "local cubic")
MIN_LISTED_SHARE, MAX_LISTED_COVARIATES, MAX_NAMED_OTHERS = 0.005, 15, 4  # What fits on a screen
MAX_TITLE_COVARIATES = 10
MAX_RISK_RATIO = 2  # A local minimum with more than this multiple of the least risk is not noted.


def summarize_fit(model: FittedModel, interval: Interval | None) -> Summary:
    schema, kernel_fit = model.schema, model.estimator.kernel_fit
    title = f"{model.estimator.name.capitalize()} regression of {format_formula(schema)}"
    rows: Rows = [("Rows used", format_row_count(model.source))]
    if model.source.design:
        rows.append(("Design", model.source.design.describe()))
    if model.target:
        rows.append(("Target rows", format_row_count(model.target)))
        rows.append(("Unsupported", _format_support(model)))
    if kernel_fit is None:
        rows.append(("Effective df", f"{model.estimator.effective_df:.1f}"))
        if model.bounds != UNBOUNDED:
            rows.append(("Bounds", format_value(model.bounds)))
        return Summary(title, [Table(rows), *build_importance_tables(model)], list_fit_notes(model))
    if kernel_fit.is_local:
        local = kernel_fit.get_bandwidths(model.population.points.x)
        extremes = format_bandwidth((local.min(), local.max()), model.schema.covariates[0])
        rows.insert(0, ("Local bandwidth", extremes))
    rows += [("Degree", format_degree(kernel_fit)), ("Kernel", kernel_fit.kernel.name)]
    rows += _list_selection_rows(schema, kernel_fit, interval)
    return Summary(title, _build_tables(model.schema, kernel_fit, rows), list_fit_notes(model))


def summarize_selection(model: FittedModel[KernelEstimator], interval: Interval | None) -> Summary:
    schema, fit, n = model.schema, model.estimator, model.source.statistics.n
    rows = [("Rows used", n), *_list_selection_rows(schema, fit, interval)]
    tables = _build_tables(schema, fit, rows)
    return Summary(f"Bandwidth for {format_formula(schema)}", tables, list_fit_notes(model))


def build_importance_tables(model: FittedModel) -> list[Table]:
    """The covariates and pairs that account for a visible share of the predictions' variance."""
    importance, names = model.importance, model.schema.names
    if importance is None:
        return []
    shares = [*importance.covariates, *importance.interactions]
    labels = [*names, *(f"{names[j]} × {names[k]}" for j, k in importance.pairs)]
    ranking = [*np.argsort(-importance.covariates, kind="stable"), *range(len(names), len(labels))]
    listed = [k for k in ranking if shares[k] >= MIN_LISTED_SHARE]
    listed = [k for i, k in enumerate(listed) if i < MAX_LISTED_COVARIATES or k >= len(names)]
    rows = [(labels[k], format_percent(min(shares[k], 1), 2)) for k in listed]
    if others := [k for k in ranking[: len(names)] if k not in listed]:
        label = ", ".join(names[k] for k in others)
        label = label if len(others) <= MAX_NAMED_OTHERS else f"{len(others):,} others"
        limit = max(1.05 * shares[others[0]], MIN_LISTED_SHARE)
        rows.append((label, f"under {format_percent(limit, 2)}"))
    return [Table(rows, ("Covariate", "Importance"))]


def list_fit_notes(model: FittedModel) -> list[str]:
    kernel_fit, design = model.estimator.kernel_fit, model.source.design
    notes = _list_search_notes(kernel_fit, model.schema.is_univariate) if kernel_fit else []
    return [*notes, *(design.notes if design else ()), *model.estimator.list_notes()]


def _list_search_notes(fit: KernelEstimator, is_univariate: bool) -> list[str]:
    if fit.selection is None:
        return []
    search, notes = fit.selection.search, []
    if len(search.minima) > 1 and not is_univariate:
        notes.append(f"The criterion has {len(search.minima)} local minima.")
    elif len(search.minima) > 1 and not _has_dominant_minimum(fit.selection):
        locations = "; ".join(map(format_value, search.minima[:, 0]))
        notes.append(f"The criterion has {len(search.minima)} local minima, at {locations}.")
    if search.at_edge:
        bound = "lower search bound; the fit nearly interpolates the data"
        if is_univariate and search.bandwidth[0] > np.median(search.grid):
            bound = f"upper search bound; the fit is a global polynomial of degree {fit.degree}"
        notes.append(f"The bandwidth is at the {bound}.")
    return notes


def estimate_unsupported_fraction(model: FittedModel) -> float:
    """The fraction of the target's rows outside the support of x, from a subsample if need be."""
    if model.target is None:
        return 0.0
    points = model.target.points
    points = points.take(sample_indices(len(points.x), model.estimator.max_support_checks))
    is_unsupported = model.estimator.find_unsupported(points.x)
    return float(np.clip(points.counts @ is_unsupported / points.counts.sum(), 0, 1))


def list_estimate_rows(label: str, value: float, se: float, ends: Interval, level: float) -> Rows:
    rows: Rows = [(label, format_value(value, se)), ("Standard error", se)]
    return [*rows, (f"{format_percent(level)} interval", format_value(ends, se))]


def format_formula(schema: Schema) -> str:
    return f"{schema.response} on {format_covariates(schema)}"


def format_covariates(schema: Schema) -> str:
    names = schema.names
    return f"{len(names)} covariates" if len(names) > MAX_TITLE_COVARIATES else ", ".join(names)


def format_degree(fit: KernelEstimator) -> str:
    if len(fit.degrees) > 1:
        return f"{min(fit.degrees)} to {max(fit.degrees)}, blended along x"
    return f"{fit.degree} ({DEGREE_NAMES[fit.degree]})"


def format_row_count(sample: Sample) -> str:
    n, dropped = sample.statistics.n, sample.statistics.dropped
    return f"{n:,} ({dropped:,} dropped for missing values)" if dropped else f"{n:,}"


def format_bandwidth(bandwidth: Any, covariate: Covariate) -> str:
    """Format a bandwidth or a pair of them. Dates and times are in days."""
    if not covariate.temporal_type:
        return format_value(bandwidth)
    text = f"{format_value(bandwidth)} days"
    for unit, per_day, limit in (("seconds", 86400, 60), ("minutes", 1440, 60), ("hours", 24, 24)):
        if np.ndim(bandwidth) == 0 and bandwidth * per_day < limit:
            return f"{text} ({format_value(bandwidth * per_day)} {unit})"
    return text


def _build_tables(schema: Schema, fit: KernelEstimator, rows: Rows) -> list[Table]:
    cells = []
    for covariate, h in zip(schema.covariates, fit.bandwidth.tolist(), strict=True):
        kind = f"period {format_value(covariate.period)}" if covariate.period else covariate.kind
        if not covariate.is_continuous:
            kind += f", {len(covariate.levels):,} levels"
        value = format_bandwidth(h, covariate) if covariate.temporal_type else h
        cells.append((covariate.name, kind, value))
    if schema.is_univariate:
        return [Table([("Bandwidth", cells[0][2]), *rows])]
    return [Table(rows), Table(cells, ("Covariate", "Kind", "Bandwidth"))]


def _list_selection_rows(schema: Schema, fit: KernelEstimator, interval: Interval | None) -> Rows:
    if fit.selection is None:
        return [("Selector", "none: the bandwidth was given")]
    rows = [("Selector", fit.selection.selector.name), ("Criterion", _format_score(fit.selection))]
    if interval:
        meaning = f"{format_percent(INTERVAL_LEVEL)}, for the MASE-optimal bandwidth"
        rows.append(("Interval", f"{format_bandwidth(interval, schema.covariates[0])} ({meaning})"))
    return rows


def _format_score(selection: BandwidthSelection) -> str:
    """The exact value may cost more than the whole search, so many rows get the search's own."""
    if selection.context.n <= MAX_UNBINNED_ROWS:
        return format_value(selection.value)
    grid, bandwidth = selection.search.grid, selection.search.bandwidth
    distances = (np.abs(grid - bandwidth) / (grid + bandwidth + 1e-300)).sum(axis=1)
    # Of equal bandwidths, the one evaluated last has the most accurate score.
    return f"about {format_value(selection.scores[::-1][distances[::-1].argmin()])}"


def _format_support(model: FittedModel) -> str:
    fraction, n = estimate_unsupported_fraction(model), model.population.statistics.n
    is_complete, percent = n <= model.estimator.max_support_checks, format_percent(fraction, 2)
    if fraction == 0:
        return "none of the target" if is_complete else "none found"
    is_exact = is_complete and n <= MAX_UNBINNED_ROWS
    amount = f"{round(fraction * n):,} ({percent})" if is_exact else f"about {percent}"
    return f"{amount} of the target's rows, outside the support of x"


def _has_dominant_minimum(selection: BandwidthSelection) -> bool:
    """Only the risk estimates the error itself, so only its ratios are meaningful."""
    _, grid, scores, minima, _ = selection.search
    lowest, second = np.sort(scores[np.isin(grid[:, 0], minima)])[:2]
    return isinstance(selection.selector, Risk) and second > MAX_RISK_RATIO * lowest
