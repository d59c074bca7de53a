"""Ten figures after Marron (1986), of runs that are selected by fixed rules."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from bandwise._utils.atomic_write import write_atomically
from bandwise._utils.errors import InputError
from bandwise._utils.progress import Progress
from bandwise._utils.typing import Floats
from bandwise._utils.validation import validate_integer
from bandwise.analysis.simulation.experiment import Experiment
from bandwise.reporting.plots.canvas import BLACK, BLUE, GRAY, GREEN, ORANGE
from bandwise.reporting.plots.charts import WINDOW_HEIGHT, Chart, Series, save_charts
from bandwise.reporting.study import get_width_name
from bandwise.selectors import CV, Detail
from bandwise.selectors.detail import compute_threshold

MIN_RUNS, MAX_RUNS = 4, 100  # One figure shows four runs, and Marron selected from 100.
MIN_DPI, MAX_DPI = 20, 600  # From legible text to print resolution
type Figure = tuple[str, str, list[Chart]]  # The file's name, the title and the panels
type Curve = tuple[str, float, str]  # A curve's label, bandwidth and colour
STYLES = {"ase": ("ASE optimum", BLUE), "cv": ("CV", ORANGE), "detail": ("detail", GREEN)}


def write_figures(experiment: Experiment, runs: int, directory: Path, dpi: int) -> list[Path]:
    validate_integer(dpi, "dpi", MIN_DPI, MAX_DPI)
    if runs < MIN_RUNS:
        raise InputError(f"the figures need at least {MIN_RUNS} runs, got {runs}")
    figures = list(_FigureBuilder(experiment, min(runs, MAX_RUNS)).iter_figures())
    try:
        directory.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot create the directory {directory}: {error.strerror}") from None
    paths = [directory / f"{i:02}-{name}.png" for i, (name, _, _) in enumerate(figures, start=1)]
    with write_atomically(map(str, paths)) as paths_by_name:
        for path, (_, title, charts) in zip(paths, figures, strict=True):
            save_charts(title, charts, paths_by_name[str(path)], dpi)
    return paths


class _FigureBuilder:
    def __init__(self, experiment: Experiment, runs: int) -> None:
        self.setting, self.grid = experiment.setting, experiment.grid
        outcomes = experiment.run_selectors(runs, {"cv": CV(), "detail": Detail()})
        self.h = {name: outcome.h for name, outcome in outcomes.items()}
        self.ase = {name: outcome.ase for name, outcome in outcomes.items()}
        self.y, self.use_counts = experiment.draw_responses(runs), np.zeros(runs)
        with Progress("drawing", len(self.grid)) as progress:
            self.scores = experiment.scorer.compute_scores(self.y, self.grid, True, progress)
        all_x = np.append(self.setting.x, self.setting.x_eval)
        self.x = np.linspace(all_x.min(), all_x.max(), 300)
        self.true_mean = self.setting.curve(self.x)

    def iter_figures(self) -> Iterator[Figure]:
        h, best = self.h, self.ase["ase"]
        run = self._select_run(best)
        widths = h["ase"][run] * np.array([1 / 4, 1, 2])
        widths = np.minimum(widths, self.grid[-1] if self.setting.smoother.period else np.inf)
        levels = zip(("Undersmoothed", "Well smoothed", "Oversmoothed"), widths, strict=True)
        charts = [
            self._build_fit_chart(run, level, ("fit", width, BLUE)) for level, width in levels
        ]
        yield "easiest", "The easiest run: the lowest ASE", charts

        hardest, ratio = self._select_run(-best), h["cv"] / h["ase"]
        below, above = self._select_run(ratio), self._select_run(-ratio)
        yield "shape", "Squared error and shape disagree", self._build_curvature_charts()
        yield "hardest", "The hardest run: no bandwidth does well", self._build_criteria(hardest)
        yield "cv-below", "CV far below the ASE optimum", self._build_criteria(below)
        yield "cv-above", "CV far above the ASE optimum", self._build_criteria(above)

        run, *others = (self._select_quantile(h["cv"], q) for q in (0.1, 0.35, 0.6, 0.85))
        charts, y_range = [], _pad_range([*self.y[[run, *others]], self.true_mean])
        for index in sorted([run, *others]):
            title = "CV chose " + ("this" if index == run else self._format_width(h["cv"][index]))
            chart = self._build_fit_chart(index, title, ("fit", h["cv"][run], ORANGE))
            charts.append(chart._replace(y_range=y_range))
        yield "four-runs", "Four runs at one small bandwidth, one of which CV chose", charts

        for side, q in (("smaller", 0.15), ("larger", 0.85)):
            run = self._select_quantile(ratio, q)
            charts = [self._build_fit_chart(run, STYLES[key][0], key) for key in ("cv", "ase")]
            yield f"cv-{side}", f"CV beside the ASE optimum: a {side} choice", charts

        ratio = h["cv"] / h["detail"]
        for side, run in (("less", int(ratio.argmin())), ("more", int(ratio.argmax()))):
            fits = self._build_fit_chart(run, "The curves", "cv", "detail")
            title = f"Against the detail selector: CV smooths much {side}"
            yield f"detail-{side}", title, [fits, self._build_detail_chart(run)]

    def _select_run(self, scores: Floats) -> int:
        """The run with the lowest score, among those that have been used least often."""
        run = int(np.lexsort((scores, self.use_counts))[0])
        self.use_counts[run] += 1
        return run

    def _select_quantile(self, values: Floats, q: float) -> int:
        return self._select_run(np.abs(values - np.quantile(values, q)))

    def _build_curvature_charts(self) -> list[Chart]:
        """The run whose ASE optimum is furthest from the best estimate of the curvature."""
        grid, curvature = np.append(self.grid[::4], self.grid[-1]), np.diff(self.true_mean[::5], 2)
        filters = (np.diff(self.setting.build_matrix(self.x[::5], h), 2, axis=0) for h in grid)
        errors = np.array([np.mean((self.y @ each.T - curvature) ** 2, axis=1) for each in filters])
        at_optimum = [
            np.interp(h, grid, each) for h, each in zip(self.h["ase"], errors.T, strict=True)
        ]
        run = self._select_run(errors.min(axis=0) - at_optimum)
        left = self._build_fit_chart(run, "Lowest squared error", "ase")
        curve = "fit", grid[errors[:, run].argmin()], GREEN
        return [left, self._build_fit_chart(run, "Most accurate curvature", curve)]

    def _build_criteria(self, run: int) -> list[Chart]:
        fits = self._build_fit_chart(run, "The curves", "ase", "cv")
        # CV estimates the ASE plus σ², so it is shifted to have the same minimum.
        cv, min_ase = self.scores.cv[:, run], self.ase["ase"][run]
        curves = {"ase": self.scores.ase[:, run] / min_ase, "cv": 1 + (cv - cv.min()) / min_ase}
        w, series = self.setting.width * self.grid, []
        for key, label in (("ase", "ASE"), ("cv", "CV, shifted")):
            series.append(Series(w, curves[key], label, STYLES[key][1]))
            series.append(self._build_marker(key, run, curves[key], ""))
        top = 1 + 1.4 * max(self.ase["cv"][run] / min_ase - 1, 1.5)
        names = get_width_name(self.setting), "error relative to the lowest ASE"
        return [fits, Chart("The criteria", *names, series, "log", (1 - top / 20, top))]

    def _build_detail_chart(self, run: int) -> Chart:
        smoother, statistic = self.setting.smoother, self.scores.detail[:, run]
        w, limit = (
            self.setting.width * self.grid,
            compute_threshold(smoother.kernel, smoother.degree),
        )
        series = [
            Series(w, statistic),
            Series(w[[0, -1]], np.array([limit, limit]), "threshold", GRAY, "dashed"),
            *(self._build_marker(key, run, statistic, STYLES[key][0]) for key in ("cv", "detail")),
        ]
        top = 1.3 * max(2 * limit, *series[-1].y, *series[-2].y)
        x_label = get_width_name(self.setting)
        return Chart("Band-pass power ratio", x_label, "T", series, "log", (0, top))

    def _build_marker(self, key: str, run: int, curve: Floats, label: str) -> Series:
        h = self.h[key][run : run + 1]
        height = np.interp(h, self.grid, curve)
        return Series(self.setting.width * h, height, label, STYLES[key][1], "markers")

    def _format_width(self, h: float) -> str:
        return f"{get_width_name(self.setting)[-1]} = {self.setting.width * h:.3g}"

    def _build_fit_chart(self, run: int, title: str, *curves: Curve | str) -> Chart:
        setting, x, y = self.setting, self.x, self.y[run]
        series = [Series(setting.x, y, "", GRAY, "scatter")]
        series.append(Series(x, self.true_mean, "true mean", BLACK, "dashed"))
        for curve in curves:
            if isinstance(curve, str):
                curve = STYLES[curve][0], self.h[curve][run], STYLES[curve][1]
            label, h, color = curve
            fitted = setting.build_matrix(x, h) @ y
            series.append(Series(x, fitted, f"{label}, {self._format_width(h)}", color))
            window = setting.smoother.kernel((x - x[len(x) // 2]) / h)
            series.append(Series(x, window, "", color, "window"))
        y_range = _pad_range([y, self.true_mean])
        return Chart(f"{title} (run {run})", "x", "y", series, y_range=y_range)


def _pad_range(values: Sequence[Floats]) -> tuple[float, float]:
    """A range of y that has a margin for the window below and for the legend above."""
    low, high = min(map(np.min, values)), max(map(np.max, values))
    return low - 1.8 * WINDOW_HEIGHT * (high - low), high + 0.22 * (high - low)
