"""Several labelled estimates with their joint uncertainty."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from bandwise._utils.typing import EagerFrame, Floats
from bandwise.api.result import Result, to_json_value
from bandwise.data.frames import build_frame
from bandwise.reporting.table import Summary, Table, format_percent, format_value
lazy from bandwise.inference.influence import Inference
lazy from bandwise.reporting.plots.estimates import plot_band, plot_forest
lazy from bandwise.reporting.publication import (
    EstimateRow,
    Estimates,
    format_labels,
    format_p_value,
)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class EstimateTable(Result):
    """Several estimates, such as the means of domains or the effects in subgroups.

    Attributes
    ----------
    labels : list of length k
        What each estimate refers to.
    estimate, se : ndarray of shape (k,)
    interval : pair of ndarray of shape (k,)
        The lower and upper confidence limits at `level`.
    covariance : ndarray of shape (k, k)
    level : float
    p_value : float or None
        Of the Wald test that all the estimated quantities are equal; None where no test applies.
    """

    labels: list[Any]
    estimate: Floats
    se: Floats
    interval: tuple[Floats, Floats]
    covariance: Floats
    level: float
    p_value: float | None = None
    title: str = "Estimate"  # What is estimated, such as "Mean of wage"
    label_name: str = "label"  # The header of the labels' column
    is_curve: bool = False  # The labels lie on an axis, so `plot` draws a line with a band.
    reference: float | None = None  # `plot` marks this value, such as 0 for effects.
    notes: Sequence[str] = ()
    library: str | None = None  # Of the caller's frame

    _attributes = ("labels", "estimate", "se", "interval", "level", "p_value")
    # A subclass lists here its further arrays of shape (k,), which follow the limits in tables.
    _extra_columns: ClassVar[tuple[str, ...]] = ()

    def __len__(self) -> int:
        return len(self.labels)

    def summary(self) -> Summary:
        """Return a row for each estimate, and the test of equality if there is one."""
        header = (self.label_name, "estimate", "se", f"{format_percent(self.level)} interval")
        columns = [self.labels, self.estimate, self.se, zip(*self.interval, strict=True)]
        columns += [getattr(self, name) for name in self._extra_columns]
        notes = list(self.notes)
        if self.p_value is not None:
            notes.insert(0, f"Wald test of equality: p = {format_value(self.p_value)}")
        rows = list(zip(*columns, strict=True))
        return Summary(self.title, [Table(rows, (*header, *self._extra_columns))], notes)

    def to_dict(self) -> dict[str, Any]:
        """Return the attributes as lists, numbers and text for JSON."""
        extra = {name: to_json_value(getattr(self, name)) for name in self._extra_columns}
        return super().to_dict() | extra

    def plot(self, ax: Any = None) -> Any:
        """Draw a forest plot, or a line with a band if the labels lie on an axis.

        Parameters
        ----------
        ax : matplotlib Axes, optional

        Returns
        -------
        Axes
        """
        draw = plot_band if self.is_curve else plot_forest
        names = self.label_name, f"{self.title} ({format_percent(self.level)} interval)"
        return draw(ax, self.labels, self.estimate, self.interval, names, self.reference)

    def _list_estimates(self) -> Estimates:
        labels, intervals = format_labels(self.labels), zip(*self.interval, strict=True)
        rows = list(map(EstimateRow, labels, self.estimate, self.se, intervals, strict=True))
        tests = []
        if self.p_value is not None:
            tests.append(("Equality, p-value", format_p_value(self.p_value)))
        extra = [(name.replace("_", " "), getattr(self, name)) for name in self._extra_columns]
        return Estimates(self.title, rows, self.level, self.label_name, tests, extra, self.notes)

    def _get_columns(self) -> Mapping[str, Any]:
        lower, upper = self.interval
        columns = {"estimate": self.estimate, "se": self.se, "lower": lower, "upper": upper}
        columns |= {name: getattr(self, name) for name in self._extra_columns}
        label_name = "label" if self.label_name in columns else self.label_name
        return {label_name: self.labels} | columns

    def to_frame(self) -> EagerFrame:
        """Return a row for each label, with the columns estimate, se, lower and upper."""
        return build_frame(self._get_columns(), self.library)


def build_estimate_table(
    labels: Sequence[Any], result: Inference, unit: float, level: float, **fields: Any
) -> EstimateTable:
    """`result` has y divided by `unit`. `fields` are further attributes of the table."""
    return EstimateTable(
        labels=list(labels), level=level, **export_inference(result, unit), **fields
    )


def list_domain_notes(result: Inference) -> list[str]:
    if np.isnan(result.variance.covariance.diagonal()).any():
        return ["A level with one row, or with all its rows in one cluster, has no standard error."]
    return []


def export_inference(result: Inference, unit: float = 1.0) -> dict[str, Any]:
    """Return the numeric fields of an `EstimateTable`, multiplied by `unit`."""
    covariance = result.variance.covariance
    se = unit * np.sqrt(np.maximum(covariance.diagonal(), 0))
    with np.errstate(over="ignore"):
        covariance = covariance * unit * unit
    estimate, interval = unit * result.estimates, tuple(unit * result.limits)
    return {"estimate": estimate, "se": se, "interval": interval, "covariance": covariance}
