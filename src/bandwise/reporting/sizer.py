"""The summary of a SiZer map, and the view that its plot draws."""

import numpy as np

from bandwise._utils.typing import Floats
from bandwise.analysis.extrema import find_most_detailed_row
from bandwise.analysis.sizer import MIN_WINDOW_ROWS, SizerAnalysis
from bandwise.numerics.arrays import wrap_periodic
from bandwise.reporting.fit_summary import format_bandwidth, format_row_count
from bandwise.reporting.panels import subsample_rows
from bandwise.reporting.plots.ticks import format_tick
from bandwise.reporting.table import Summary, Table, format_percent
from bandwise.reporting.views import SizerView
from bandwise.selectors import Risk

MAX_LISTED_RUNS = 8  # More rises and falls do not fit in a readable sentence.


def summarize_sizer(analysis: SizerAnalysis) -> Summary:
    schema, source, context, grid, tests = analysis
    covariate, h, notes = schema.covariates[0], tests.bandwidths, []
    rows = [
        ("Rows used", format_row_count(source)),
        ("Bandwidths", f"{len(h)}, {format_bandwidth((h.min(), h.max()), covariate)}"),
        ("Level", f"{format_percent(tests.level)}, simultaneous over x at each bandwidth"),
    ]
    for kind, x, between, (low, high) in analysis.find_features():
        location, before, after = (format_tick(covariate, value) for value in (x, *between))
        scale = "only at bandwidth " if low == high else "at bandwidths "
        scale += format_bandwidth(low if low == high else (low, high), covariate)
        location = f"{covariate.name} = {location} (between {before} and {after})"
        notes.append(f"A {kind} near {location}, significant {scale}.")
    if np.isnan(tests.status).all():
        notes = [f"The data are too sparse to test: no window holds {MIN_WINDOW_ROWS} rows."]
    elif not np.nansum(np.abs(tests.status)):
        notes = ["No significant rise or fall at any bandwidth, so no peak or valley."]
    notes = notes or ["No significant peak or valley."]
    row, runs = find_most_detailed_row(h, tests.status)
    if 0 < len(runs) <= MAX_LISTED_RUNS:
        verbs = np.where(tests.status[row, runs[:, 0]] > 0, "rises", "falls")
        ranges = [" to ".join(format_tick(covariate, x) for x in grid[run]) for run in runs]
        course = ", then ".join(map("{} from {}".format, verbs, ranges, strict=True))
        bandwidth = format_bandwidth(h[row], covariate)
        notes.append(f"At bandwidth {bandwidth} the curve significantly {course}.")
    title = f"Where {schema.response} rises and falls with {covariate.name}"
    return Summary(title, [Table(rows)], [*notes, *context.pilot.diagnostics])


def build_sizer_view(analysis: SizerAnalysis, curves: Floats) -> SizerView:
    schema, source, context, grid, tests = analysis
    covariate, rows = schema.covariates[0], subsample_rows(source)
    scatter = wrap_periodic(rows.x[:, 0], source.statistics.x_min, covariate.period), rows.y
    default, order = Risk().select_bandwidth(context).bandwidth, tests.bandwidths.argsort()
    family = tests.bandwidths[order], tests.status[order], curves[order]
    extrema = [(feature.kind, feature.x) for feature in analysis.find_features()]
    default_fit = default[0], analysis.compute_curves(default)[0]
    return SizerView(covariate, schema.response, scatter, grid, *family, *default_fit, extrema)
