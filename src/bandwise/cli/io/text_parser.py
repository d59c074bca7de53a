"""Infer whether a column of text holds numbers or dates, and parse it."""

from collections.abc import Callable
from typing import Literal

import polars as pl

from bandwise.cli.io import dates
from bandwise.cli.io.cell_errors import CellValidator
from bandwise.cli.io.date_format import DateFormat
from bandwise.cli.io.numbers import (
    OTHER_SEPARATOR,
    can_assume_decimal_point,
    has_common_unit,
    infer_decimal_separator,
    parse_numbers,
)
from bandwise.cli.io.raw_table import RawTable, ReadOptions
from bandwise.cli.io.series import normalize_unicode, parse_booleans, sample_rows, set_null
from bandwise.data.columns import MAX_EXACT_INTEGER

type TextType = Literal["number", "date", "text"]

MISSING_WORD_ADVICE = "correct it, or use --missing for a word that means missing"
# Missing among numbers and dates, in any letter case; among categories they may be levels.
_PLACEHOLDERS = [
    *("na", "n/a", "n.a.", "nan", "none", "null", "missing"),
    *("-", "--", "–", "—", "..", "?"),
]
# Enough values to reject a fast path before it is applied to the entire column.
_PROBE_ROW_COUNT = 100


class TextParser:
    """Parses one column. The conventions inferred from a batch also apply to later batches."""

    def __init__(self, raw: RawTable, options: ReadOptions) -> None:
        self._raw = raw
        self.decimal_separator = options.decimal
        self.date_format = DateFormat(options.date_format) if options.date_format else None
        self._day_order: str | None = None

    def parse_canonical(self, text: pl.Series, allow_dates: bool) -> pl.Series | None:
        """Fast path for a column of unformatted numbers, of ISO 8601 dates or of booleans."""
        parsers: list[Callable[[pl.Series], pl.Series | None]] = [self._parse_plain_numbers]
        if allow_dates and not self.date_format:
            parsers.append(dates.parse_iso_dates)
        probe = text.head(_PROBE_ROW_COUNT)
        for parse in (*parsers, parse_booleans):
            if parse(probe) is not None and (values := parse(text)) is not None:
                return values
        return None

    def infer_type(self, text: pl.Series) -> TextType:
        """Return the type of most rows or of most distinct values; other values are errors."""
        sample = _replace_placeholders_with_null(sample_rows(text))
        values, counts = sample.rename("value").value_counts()
        values, counts = values.drop_nulls(), counts.filter(values.is_not_null())

        def is_majority(mask: pl.Series) -> bool:
            return 2 * mask.sum() >= len(mask) > 0 or 2 * counts.filter(mask).sum() > counts.sum()

        with_point, with_comma = parse_numbers(values, "."), parse_numbers(values, ",")
        if is_majority(with_point.fill_null(with_comma).is_not_null()) or has_common_unit(values):
            return "number"
        return "date" if is_majority(dates.is_date_like(values)) else "text"

    def matches_date_format(self, text: pl.Series, is_only_candidate: bool) -> bool:
        """Whether --date-format describes this column, even if its values are also numbers."""
        if self.date_format is None:
            return False
        sample = _replace_placeholders_with_null(sample_rows(text, _PROBE_ROW_COUNT)).drop_nulls()
        if digit_count := self.date_format.digit_count:
            if sample.str.len_bytes().max() not in (digit_count - 1, digit_count):
                return False
            # Otherwise a wrong pattern would silently leave the dates as numbers.
            if is_only_candidate and sample.str.contains(r"^\d+$").all():
                return True
        return 2 * self.date_format.parse_text(sample).count() > len(sample)

    def parse_numbers(self, text: pl.Series, validator: CellValidator, advice: str) -> pl.Series:
        text = _replace_placeholders_with_null(text)
        parsed = {separator: parse_numbers(text, separator) for separator in ".,"}
        self.decimal_separator = self.decimal_separator or infer_decimal_separator(*parsed.values())
        if self.decimal_separator is None and len(self._raw.decimal_separators) == 1:
            [self.decimal_separator] = self._raw.decimal_separators
        if self.decimal_separator is None:
            is_ambiguous = parsed["."] != parsed[","]
            if self._has_decimal_point():
                is_ambiguous &= text.str.contains(",", literal=True)
            cause = "may have a decimal mark or a thousands separator"
            validator.raise_on_invalid(
                is_ambiguous, text, f"{cause}: give --decimal . or --decimal ,"
            )
        separator = self.decimal_separator or "."
        numbers = parsed[separator]
        is_invalid = numbers.is_null() & text.is_not_null()
        if (parsed[OTHER_SEPARATOR[separator]].is_not_null() & is_invalid).any():
            advice = f"the decimal mark of this column is {separator!r}"
        validator.raise_on_invalid(is_invalid, text, f"is not a number: {advice}")
        is_percent = text.str.ends_with("%")
        if is_percent.any():
            cause = "lacks the % that other rows have"
            validator.raise_on_invalid(~is_percent & (numbers != 0), text, cause)
        return numbers

    def parse_dates(self, text: pl.Series, validator: CellValidator) -> pl.Series:
        text = _replace_placeholders_with_null(text)
        if self.date_format:
            values = self.date_format.parse_text(text)
            # Another file of the same command may have a spelling that needs no pattern.
            if values.count() or dates.parse_dates(text, dates.DAY_FIRST).count() == 0:
                is_invalid = values.is_null() & text.is_not_null()
                validator.raise_on_invalid(is_invalid, text, self.date_format.describe_mismatch())
                return values
        _check_zones(text, validator)
        values = dates.parse_dates(text, self._day_order or dates.DAY_FIRST)
        if self._day_order is None and text.str.contains(r"^\d\d?\W+\d\d?\W+\d{4}").any():
            month_first = dates.parse_dates(text, dates.MONTH_FIRST)
            # No locale that separates the components with points puts the month first.
            if month_first.count() == values.count() and not text.str.contains(r"^\d\d?\.").all():
                cause = "may have the day or the month first: give --date-format, such as %d/%m/%Y"
                cause = self.date_format.describe_mismatch() if self.date_format else cause
                validator.raise_on_invalid(month_first != values, text, cause)
            elif month_first.count() > values.count():
                self._day_order, values = dates.MONTH_FIRST, month_first
            else:
                self._day_order = dates.DAY_FIRST
        cause = (
            "is not a clear date like the rest of its column: "
            "correct it, or give --date-format, such as %m/%d/%y"
        )
        validator.raise_on_invalid(values.is_null() & text.is_not_null(), text, cause)
        return values

    def _parse_plain_numbers(self, text: pl.Series) -> pl.Series | None:
        if not self._has_decimal_point():
            if text.str.contains(".", literal=True).any():
                return None
            if self._raw.decimal_separators == {","}:
                text = text.str.replace(",", ".", literal=True)
        numbers = text.cast(pl.Float64, strict=False)
        if (numbers.abs() > MAX_EXACT_INTEGER).any():
            # Nanoseconds since 1970 have more digits than a float.
            integers = text.cast(pl.Int64, strict=False)
            numbers = integers if integers.count() == numbers.count() else numbers
        return numbers if numbers.count() == text.count() else None

    def _has_decimal_point(self) -> bool:
        if self.decimal_separator:
            return self.decimal_separator == "."
        return can_assume_decimal_point(self._raw.decimal_separators, self._raw.dialect.separator)


def _replace_placeholders_with_null(text: pl.Series) -> pl.Series:
    text = normalize_unicode(text)
    return set_null(text, text.str.to_lowercase().is_in(_PLACEHOLDERS))


def _check_zones(text: pl.Series, validator: CellValidator) -> None:
    has_zone = dates.has_zone_suffix(text)
    if 2 * has_zone.sum() > text.count():
        is_invalid, cause = ~has_zone & dates.is_date_like(text), "has no time zone"
    else:
        is_invalid, cause = has_zone, "has a time zone"
    advice = "give every time a zone, or none"
    validator.raise_on_invalid(is_invalid, text, f"{cause}, unlike other rows: {advice}")
