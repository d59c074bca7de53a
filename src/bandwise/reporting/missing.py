"""Imputations and matches as summaries and charts."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from bandwise._utils.typing import Floats
from bandwise.analysis.missing.bounds import Bound
from bandwise.analysis.missing.evaluation import DonorReuse, Marginal
from bandwise.data.covariate import Covariate
from bandwise.reporting.plots.canvas import BLUE, GRAY, ORANGE
from bandwise.reporting.plots.charts import Chart, Series
from bandwise.reporting.plots.ticks import append_days_unit, format_axis_label, to_axis
from bandwise.reporting.table import Summary, Table, format_value

# A distribution function is drawn through so many steps, and for so many draws.
MAX_STEPS, MAX_PLOTTED_DRAWS = 400, 20
# A summary lists the bounds of so many pairs; the result holds all.
MAX_LISTED_BOUNDS = 30


class DistributionView(NamedTuple):
    """One column's distribution in a reference sample, and in the samples compared with it."""

    column: Covariate
    reference: Marginal
    compared: Sequence[Marginal]

    def list_moments(self) -> list[float]:
        """The reference and the average compared mean, then both sds; NaN unless it is numeric."""
        if not self.column.is_continuous or self.column.temporal_type:
            return [np.nan] * 4
        compared = np.mean([marginal.compute_moments() for marginal in self.compared], axis=0)
        return np.column_stack([self.reference.compute_moments(), compared]).ravel().tolist()


def build_distribution_chart(view: DistributionView, labels: tuple[str, str]) -> Chart:
    """Return the distribution functions of a numeric column, or the shares of categories."""
    column, compared = view.column, view.compared[:MAX_PLOTTED_DRAWS]
    kind = "thin" if len(compared) > 1 else "line"
    series = [
        _build_distribution_series(column, marginal, "" if i else labels[1], ORANGE, kind)
        for i, marginal in enumerate(compared)
    ]
    series.append(_build_distribution_series(column, view.reference, labels[0], BLUE, "line"))
    y_label = "Cumulative share" if column.is_continuous else "Share"
    return Chart("", format_axis_label(column), y_label, series, covariate=column)


def build_trace_charts(column: Covariate, trace: Floats, retained: Sequence[int]) -> list[Chart]:
    """Return the mean and the standard deviation of a column's imputed values at each sweep."""
    sweeps, charts = np.arange(1, len(trace) + 1), []
    for name, values in zip(("Mean", "SD"), trace.T, strict=True):
        marks = Series(sweeps[list(retained)], values[list(retained)], "Draws", ORANGE, "markers")
        series = [Series(sweeps, values, "", BLUE, "thin"), marks]
        y_label = append_days_unit(name, column) if column.is_continuous else f"{name} of the codes"
        charts.append(Chart(column.name, "Sweep", y_label, series))
    return charts


def summarize_imputations(
    views: Sequence[DistributionView], counts: Mapping[str, int], draws: int, notes: Sequence[str]
) -> Summary:
    rows = [
        _replace_nans([view.column.name, counts[view.column.name], *view.list_moments()])
        for view in views
    ]
    header = "Column", "Missing", "Observed mean", "Imputed mean", "Observed sd", "Imputed sd"
    return Summary(f"{draws:,} imputations", [Table(rows, header)] if rows else [], notes)


def build_match_charts(
    views: Sequence[DistributionView],
    associations: Sequence[Sequence[Any]],
    bounds: Sequence[Bound],
    reuse: DonorReuse | None,
) -> list[Chart]:
    charts = [build_distribution_chart(view, ("Donor", "Matched")) for view in views]
    donor, matched = np.array([row[2:] for row in associations]).T
    ends = np.array([np.nanmin([*donor, *matched, 0]), np.nanmax([*donor, *matched, 0.1])])
    series = [Series(ends, ends, "", GRAY, "dashed"), Series(donor, matched, "", ORANGE, "markers")]
    charts.append(Chart("Associations", "Donor", "Matched", series))
    for statistic in ("correlation", "probability"):
        if listed := [b for b in bounds if b.statistic == statistic][:MAX_LISTED_BOUNDS]:
            charts.append(_build_bounds_chart(listed))
    if reuse is not None:
        edges = np.arange(len(reuse.use_counts) + 1) - 0.5
        bars = Series(edges, reuse.use_counts, "", BLUE, "bars")
        charts.append(Chart("Reuse of donors", "Times used", "Donors", [bars]))
    return charts


def summarize_match(
    distributions: Sequence[Sequence[Any]],
    associations: Sequence[Sequence[Any]],
    bounds: Sequence[Bound],
    reuse: DonorReuse | None,
    notes: Sequence[str],
) -> Summary:
    header: Sequence[str]
    header = "Column", "Distance", "Donor mean", "Matched mean", "Donor sd", "Matched sd"
    tables = [Table(list(map(_replace_nans, distributions)), header)]
    rows: list[Sequence[Any]] = [(f"{a}, {b}", *values) for a, b, *values in associations]
    tables.append(Table(rows, ("Association", "Donor", "Matched")))
    notes = list(notes)
    if bounds:
        rows = [
            (_format_pair(bound), bound.statistic, bound.lower, bound.independent, bound.upper)
            for bound in bounds[:MAX_LISTED_BOUNDS]
        ]
        header = "Never observed together", "Statistic", "Lower", "Assumed", "Upper"
        tables.append(Table(rows, header))
        notes.append(
            "The data cannot tell values from Lower to Upper apart. Matching gives the value under "
            "conditional independence, listed as Assumed."
        )
    if len(bounds) > MAX_LISTED_BOUNDS:
        notes.append(f"{MAX_LISTED_BOUNDS} of {len(bounds):,} bounds are listed; .bounds has all.")
    if reuse is not None:
        summary_rows = [
            ("Donors used", f"{format_value(reuse.used)} of {reuse.donors:,}"),
            ("Most uses of one donor", reuse.max_uses),
            ("Effective number of donors", reuse.effective_donors),
        ]
        tables.append(Table(summary_rows))
    return Summary("Matched sample beside the donor", tables, notes)


def _build_distribution_series(
    column: Covariate, marginal: Marginal, label: str, color: str, kind: str
) -> Series:
    if not column.is_continuous:
        codes = np.arange(len(column.levels), dtype=float)
        shares = marginal.get_shares(codes)
        if color == BLUE:
            return Series(np.append(codes, len(codes)) - 0.5, shares, label, color, "bars")
        return Series(codes, shares, label, color, "markers")
    totals = marginal.shares.cumsum()
    steps = np.unique(np.searchsorted(totals[:-1], np.linspace(0, 1, MAX_STEPS)))
    heights = np.column_stack([totals - marginal.shares, totals])[steps].ravel()
    return Series(to_axis(column, marginal.values[steps].repeat(2)), heights, label, color, kind)


def _build_bounds_chart(bounds: Sequence[Bound]) -> Chart:
    positions = np.arange(len(bounds), dtype=float)
    ranges = np.array([(bound.lower, bound.upper, np.nan) for bound in bounds]).ravel()
    series = [
        Series(positions.repeat(3), ranges, "Bounds", BLUE),
        Series(positions, np.array([b.independent for b in bounds]), "Assumed", ORANGE, "markers"),
    ]
    pairs = Covariate("", "unordered", tuple(map(_format_pair, bounds)))
    y_label = bounds[0].statistic.capitalize()
    return Chart("Never observed together", "", y_label, series, covariate=pairs)


def _replace_nans(row: Sequence[Any]) -> list[Any]:
    """A table shows None as an empty cell."""
    return [None if cell != cell else cell for cell in row]


def _format_pair(bound: Bound) -> str:
    parts = (bound.y, bound.y_level), (bound.z, bound.z_level)
    return ", ".join(name if level is None else f"{name} = {level}" for name, level in parts)
