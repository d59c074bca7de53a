"""Estimates laid out as in a paper: one result by itself, or several side by side."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from numbers import Integral, Real
from typing import Any, NamedTuple

from bandwise._utils.typing import Interval
from bandwise.reporting.cells import FormattedNumber
from bandwise.reporting.table import Summary, Table, format_percent, format_value

SE_DIGITS = 2  # A standard error is itself uncertain in its second significant digit.
# Beyond these, fixed notation would be mostly zeros.
MAX_DECIMALS, MAX_FIXED_MAGNITUDE = 8, 1e15
MAX_DIGITS = 15  # What a float64 holds
MIN_LABEL_DIGITS = 4


class EstimateRow(NamedTuple):
    label: str
    estimate: float
    se: float
    interval: Interval


class Estimates(NamedTuple):
    """What a result contributes to a table for publication."""

    title: str
    rows: Sequence[EstimateRow]
    level: float
    label_name: str = ""
    statistics: Sequence[tuple[str, Any]] = ()  # Values without a standard error, such as counts
    extra_columns: Sequence[tuple[str, Sequence[Any]]] = ()  # Shown only in the result's own table
    notes: Sequence[str] = ()


def tabulate_estimates(estimates: Estimates) -> Summary:
    """A row for each estimate, with its standard error and its interval."""
    extra = dict(estimates.extra_columns)
    interval_name = f"{format_percent(estimates.level)} interval"
    header = [estimates.label_name, "Estimate", "Std. error", interval_name, *extra]
    rows = [
        [row.label, *_format_row(row), *values]
        for row, *values in zip(estimates.rows, *extra.values(), strict=True)
    ]
    footer = [[name, value, *[""] * (len(header) - 2)] for name, value in estimates.statistics]
    return Summary(estimates.title, [Table(rows, header, footer)], estimates.notes)


def tabulate_side_by_side(columns: Mapping[str, Estimates], intervals: bool) -> Summary:
    """A column for each result. Estimates with the same label share a row."""
    results, rows = list(columns.values()), list[list[str]]()
    for label, matches in _align_rows([(row.label, row) for row in each.rows] for each in results):
        cells = [row and _format_row(row) for row in matches]
        rows.append([label, *(cell[0] if cell else "" for cell in cells)])
        errors = (cell and (cell[2] if intervals else f"({cell[1]})") for cell in cells)
        rows.append(["", *(FormattedNumber(error or "") for error in errors)])
    footer = [[name, *values] for name, values in _align_rows(each.statistics for each in results)]
    levels = [format_percent(each.level) for each in results]
    notes = ["Standard errors in parentheses."]
    if intervals:
        stated = levels[0] if len(set(levels)) == 1 else ", ".join(levels)
        notes = [f"Confidence intervals ({stated}) in brackets."]
    title = _get_common_value(each.title for each in results)
    for name, each in columns.items():
        own_title = [f"{each.title}."] if each.title and not title else []
        if sentences := [*own_title, *each.notes]:
            notes.append(f"{name}: {' '.join(sentences)}")
    header = [_get_common_value(each.label_name for each in results), *columns]
    return Summary(title, [Table(rows, header, footer)], notes)


def format_to_error(value: float, se: float) -> FormattedNumber:
    """Format `value` to the last decimal that `se` shows. Integer digits are never rounded off."""
    if math.isnan(value):
        return FormattedNumber("n/a")
    if not (0 < se < math.inf and math.isfinite(value)):
        return FormattedNumber(format_value(float(value)))
    se_exponent, exponent = _get_exponent(se), _get_exponent(max(abs(value), se))
    digits = min(exponent - se_exponent + SE_DIGITS, MAX_DIGITS)
    decimals = max(digits - 1 - exponent, 0)
    if decimals > MAX_DECIMALS or max(abs(value), se) >= MAX_FIXED_MAGNITUDE:
        return FormattedNumber(f"{value:z.{digits - 1}e}")
    return FormattedNumber(f"{value:z,.{decimals}f}")


def format_p_value(p_value: float) -> FormattedNumber:
    return FormattedNumber("< 0.001" if p_value < 0.001 else f"{p_value:.3f}")


def format_labels(labels: Sequence[Any]) -> list[str]:
    """Format labels without digit grouping, since they may be years, and keep them distinct."""
    for digits in range(MIN_LABEL_DIGITS, MAX_DIGITS + 1):
        texts = [_format_label(label, digits) for label in labels]
        if len(set(texts)) == len(set(map(str, labels))):
            break
    return texts


def _format_label(label: Any, digits: int) -> str:
    if isinstance(label, Integral) or not isinstance(label, Real):
        return format_value(str(label)).removesuffix(" 00:00:00")
    number = float(label)
    is_large = 10**digits <= abs(number) < MAX_FIXED_MAGNITUDE
    return f"{number:.0f}" if is_large else f"{number:.{digits}g}"


def _format_row(row: EstimateRow) -> tuple[FormattedNumber, FormattedNumber, FormattedNumber]:
    values = row.estimate, row.se, *row.interval
    estimate, se, lower, upper = (format_to_error(value, row.se) for value in values)
    return estimate, se, FormattedNumber(f"[{lower}, {upper}]")


def _get_exponent(value: float) -> int:
    """The decimal exponent after rounding, so that 0.0996 counts as 0.10."""
    return int(f"{value:.{SE_DIGITS - 1}e}".partition("e")[2])


def _align_rows[T](columns: Iterable[Iterable[tuple[str, T]]]) -> list[tuple[str, list[T | None]]]:
    """Join on the label, in order of first appearance. A repeated label starts another row."""
    indexed = []
    for column in columns:
        counts, by_key = Counter[str](), {}
        for label, value in column:
            counts[label] += 1
            by_key[label, counts[label]] = value
        indexed.append(by_key)
    keys = dict.fromkeys(key for by_key in indexed for key in by_key)
    return [(key[0], [by_key.get(key) for by_key in indexed]) for key in keys]


def _get_common_value(texts: Iterable[str]) -> str:
    distinct = set(texts)
    return distinct.pop() if len(distinct) == 1 else ""
