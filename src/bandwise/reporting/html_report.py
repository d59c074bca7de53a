"""One HTML page that needs no network: a summary, sections with plots, and a bandwidth slider."""

import io
import json
import os
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from html import escape
from importlib.resources import files
from string import Template
from typing import Any, NamedTuple

from matplotlib import style
from matplotlib.figure import Figure

from bandwise._utils.atomic_write import write_atomically
from bandwise._utils.typing import FilePath
from bandwise.reporting.plots.canvas import add_legend, add_panel_axes, extend_figure_height
from bandwise.reporting.table import Summary

RASTER_DPI = 130  # Of the scatter plots, which are most of the file's size


class Section(NamedTuple):
    """A figure with a panel for each of `views`, which `draw(ax, view)` draws."""

    key: str  # The id of its element
    heading: str
    description: str
    draw: Callable[[Any, Any], object]
    views: Sequence[Any]
    height: float  # In inches, of a single panel
    numbers: Summary | None = None  # The figure's values, in a collapsed table


class Report(NamedTuple):
    summary: Summary
    diagnostics: Sequence[Section]
    curves: Sequence[Section]  # The slider stays in view along these.
    slider_labels: Sequence[str]  # For each of its positions; empty if there is no slider


@contextmanager
def open_report(path: FilePath) -> Iterator[Callable[[Report], object]]:
    """Yield a function that writes a report to `path` atomically. A bad path raises at once."""
    with write_atomically([name := os.path.expanduser(path)]) as temporary_paths:
        yield lambda report: temporary_paths[name].write_text(_render_page(report), "utf-8")


def _render_page(report: Report) -> str:
    labels, slider = report.slider_labels, ""
    if labels:
        positions = {"last": len(labels) - 1, "middle": len(labels) // 2}
        slider = _fill_template("slider.html", steps=escape(json.dumps(labels)), **positions)
    return _fill_template(
        "report.html",
        title=escape(report.summary.title),
        numbers=_render_tables(report.summary),
        diagnostics="\n".join(map(_render_section, report.diagnostics)),
        slider=slider,
        curves="\n".join(map(_render_section, report.curves)),
    )


def _fill_template(name: str, **values: object) -> str:
    return Template(files(__package__).joinpath(name).read_text("utf-8")).substitute(values)


def _render_tables(summary: Summary) -> str:
    return Summary("", summary.tables, summary.notes)._repr_html_()


def _render_section(section: Section) -> str:
    parts = [f"<h2>{escape(section.heading)}</h2>", f"<p>{escape(section.description)}</p>"]
    parts.append(_render_svg(section))
    if section.numbers:
        tables = _render_tables(section.numbers)
        parts.append(f"<details><summary>Table</summary>{tables}</details>")
    return f'<section id="{section.key}">{"".join(parts)}</section>'


def _render_svg(section: Section) -> str:
    # The page looks the same under any user's style, and the browser renders its text.
    with style.context(["default", {"svg.fonttype": "none"}]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        figure, buffer = Figure(), io.StringIO()
        axes = add_panel_axes(figure, len(section.views), section.height)
        for ax, view in zip(axes, section.views, strict=True):
            section.draw(ax, view)
            if legend := ax.get_legend():
                legend.remove()
        add_legend(axes, above_figure=True)
        extend_figure_height(axes)
        if engine := figure.get_layout_engine():  # Left to savefig, this draws the figure twice.
            engine.execute(figure)
            figure.set_layout_engine(None)
        metadata = dict.fromkeys(("Creator", "Date", "Format", "Type"))
        figure.savefig(buffer, format="svg", dpi=RASTER_DPI, metadata=metadata)
    text = buffer.getvalue()
    return text[text.index("<svg") :]
