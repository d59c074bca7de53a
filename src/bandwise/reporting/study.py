"""The summary and the charts of a simulation study."""

import math
from itertools import cycle
from typing import Any

import numpy as np

from bandwise._utils.typing import Floats
from bandwise.analysis.simulation.limit_laws import Rate
from bandwise.analysis.simulation.results import StudyResult, StudyStatistics
from bandwise.analysis.simulation.setting import Setting
from bandwise.reporting.plots.canvas import BLACK, BLUE, ORANGE
from bandwise.reporting.plots.charts import PALETTE, Chart, Series
from bandwise.reporting.table import Summary, Table, format_percent, format_value

LABELS = {"ase": "ASE optimum", "mase": "MASE optimum"}
MAX_SCATTER_RUNS = 600  # More would hide each other.
CURVE_POINTS = 200  # Enough for a smooth curve
MAX_EXCESS = 6  # In σ² / n: the axis ends near the 97th percentile of CV's limit law.


def get_width_name(setting: Setting) -> str:
    """The name of the quantity shown for a bandwidth. It ends with its symbol."""
    return "window width w" if setting.smoother.kernel.is_compact else "bandwidth h"


def summarize_study(result: StudyResult) -> Summary:
    study, setting = result.statistics, result.experiment.setting
    smoother, w, width = setting.smoother, get_width_name(setting)[-1], study.width
    bias, variance = map(format_value, result.experiment.scorer.compute_mase(study.h_mase))
    estimator = "raw Priestley-Chao" if setting.is_raw else f"degree {smoother.degree}"
    period = f", period {format_value(smoother.period)}" if smoother.period else ""
    rows: list[tuple[Any, ...]] = [
        ("Estimator", f"{estimator}, {smoother.kernel.name} kernel{period}"),
        ("Searched", f"{w} from {format_value(tuple(width * h for h in setting.search_range))}"),
        ("MASE optimum", f"{w} = {width * study.h_mase:.6g}"),
        ("MASE", f"{study.mase:.6g} = variance {variance} + squared bias {bias}"),
    ]
    notes = [
        "corr is with the ASE optimum. The ASE is relative to its minimum in the same run: the "
        "quartiles, and the ratio of means. minima is the share of runs with several local minima."
    ]
    if smoother.kernel.is_compact:
        notes.append(f"w is the window's full width, {format_value(width)} times the bandwidth h.")
    if study.h_mase in setting.search_range:
        notes.append("The MASE optimum is at a search bound.")
    tables = [Table(rows), _tabulate_outcomes(result, w)]
    if study.laws:
        rows = [
            (LABELS.get(k, k), study.gaps[k].std(), gap, _compute_excess(result, k).mean(), excess)
            for k, (gap, excess) in study.laws.items()
        ]
        header = "", "sd of gap", "limit law", "n × excess ASE / σ²", "limit law"
        tables.append(Table(rows, header))
        notes.append("A gap is (bandwidth - ASE optimum) / MASE optimum.")
    if rate := study.rate:
        rows = [(LABELS.get(k, k), *gaps, rate.slopes[k]) for k, gaps in rate.gaps.items()]
        tables.append(Table(rows, ("sd of gap at n =", *map(format_value, rate.sizes), "slope")))
        notes.append(f"The slope is on log scales. CV's tends to {format_value(rate.limit)}.")
    return Summary(f"A study of {study.runs:,} runs with {study.n:,} rows", tables, notes)


def build_study_charts(result: StudyResult) -> list[Chart]:
    study, name = result.statistics, get_width_name(result.experiment.setting)
    colors = {"mase": BLUE, **dict(zip(study.h, cycle(PALETTE), strict=False))}
    charts = [_build_mase_chart(study, name), _build_selection_chart(study, name[-1], colors)]
    charts.append(_build_gap_chart(study, colors))
    if study.laws:
        charts.append(_build_excess_chart(result, colors))
    if study.rate:
        charts.append(_build_rate_chart(study.rate, colors))
    return charts


def _tabulate_outcomes(result: StudyResult, symbol: str) -> Table:
    study, rows = result.statistics, list[Any]()
    for name, (h, ase, minima) in result.outcomes.items():
        varies = np.ptp(h) > 0 and np.ptp(study.h_ase) > 0
        correlation = round(np.corrcoef(h, study.h_ase)[0, 1], 2) if varies else None
        ratios = [*np.quantile(ase / study.ase_best, [0.25, 0.5, 0.75])]
        ratios.append(ase.mean() / study.ase_best.mean())
        multimodal = None if np.isnan(minima[0]) else format_percent(np.mean(minima > 1).round(2))
        moments = study.width * h.mean(), study.width * h.std() if np.ptp(h) else 0, correlation
        rows.append((LABELS.get(name, name), *moments, *np.round(ratios, 2), multimodal))
    header = ("", f"mean {symbol}", "sd", "corr", "ASE: 25%", "50%", "75%", "mean", "minima")
    return Table(rows, header)


def _compute_excess(result: StudyResult, name: str) -> Floats:
    study, error_sd = result.statistics, result.experiment.setting.error_sd[0]
    return study.n * (result.outcomes[name].ase - study.ase_best) / error_sd**2


def _build_mase_chart(study: StudyStatistics, x_label: str) -> Chart:
    w = study.width * study.bandwidths
    series = [
        Series(w, study.squared_bias + study.variance, "MASE"),
        Series(w, study.variance, "variance", BLUE, "dashed"),
        Series(w, study.squared_bias, "squared bias", ORANGE, "dashed"),
        Series([study.width * study.h_mase], np.array([study.mase]), "", BLACK, "markers"),
    ]
    return Chart("Expected error", x_label, "error", series, "log", (0, 3.5 * study.mase))


def _build_selection_chart(study: StudyStatistics, symbol: str, colors: dict[str, str]) -> Chart:
    optima, series = study.width * study.h_ase[:MAX_SCATTER_RUNS], []
    for name, h in study.h.items():
        series.append(Series(optima, study.width * h[: len(optima)], name, colors[name], "scatter"))
    ends = np.array([optima.min(), optima.max()])
    series.append(Series(ends, ends, "identity", BLACK, "dashed"))
    return Chart("Selection by run", f"{symbol} of the ASE optimum", f"{symbol} selected", series)


def _build_gap_chart(study: StudyStatistics, colors: dict[str, str]) -> Chart:
    limit = max(1.15 * np.quantile(np.abs(list(study.gaps.values())), 0.99), 0.01)
    edges = np.linspace(-limit, limit, int(np.clip(1.5 * study.runs**0.5, 8, 50)))
    x, series = np.linspace(-limit, limit, CURVE_POINTS), []
    for name, gaps in study.gaps.items():
        density = np.histogram(gaps, edges)[0] / (study.runs * (edges[1] - edges[0]))
        series.append(Series(edges, density, LABELS.get(name, name), colors[name], "bars"))
    for name, (sd, _) in list(study.laws.items())[:2]:
        density = np.exp(-0.5 * (x / sd) ** 2) / (sd * np.sqrt(2 * np.pi))
        series.append(_build_law_series(x, density, name, colors))
    return Chart("Gap from the ASE optimum", "gap relative to the MASE optimum", "density", series)


def _build_excess_chart(result: StudyResult, colors: dict[str, str]) -> Chart:
    study, x, series = result.statistics, np.linspace(0, MAX_EXCESS, CURVE_POINTS), []
    for name in study.gaps:
        cdf = np.searchsorted(np.sort(_compute_excess(result, name)), x) / study.runs
        series.append(Series(x, cdf, LABELS.get(name, name), colors[name]))
    for name, (_, excess) in list(study.laws.items())[:2]:
        cdf = np.array([math.erf(root) for root in np.sqrt(x / (2 * excess))])
        series.append(_build_law_series(x, cdf, name, colors))
    return Chart("Excess error", "n × excess ASE / σ²", "cumulative share of runs", series)


def _build_rate_chart(rate: Rate, colors: dict[str, str]) -> Chart:
    series, relative_sizes = [], rate.sizes / np.exp(np.log(rate.sizes).mean())
    for name, gaps in rate.gaps.items():
        line = np.exp(np.log(gaps + 1e-300).mean()) * relative_sizes ** rate.slopes[name]
        label = f"{LABELS.get(name, name)}: slope {rate.slopes[name]:.3f}"
        series.append(Series(rate.sizes, line, "", colors[name], "thin"))
        series.append(Series(rate.sizes, gaps, label, colors[name], "markers"))
    return Chart("Rate of convergence", "rows", "sd of the gap", series, "log")


def _build_law_series(x: Floats, y: Floats, name: str, colors: dict[str, str]) -> Series:
    """The limit laws share one legend entry."""
    return Series(x, y, "limit law" if name == "mase" else "", colors[name], "dashed")
