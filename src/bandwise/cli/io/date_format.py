"""Parse dates with --date-format, whose directives mean what they do in Python's strftime."""

import re
from datetime import UTC, datetime

import polars as pl

from bandwise._utils.errors import InputError
from bandwise.cli.io.series import set_null

# Every component has its maximum number of digits.
_EXAMPLE = datetime(2024, 12, 31, 23, 59, 59, 123456, UTC)
_TIME_DIRECTIVES = set("HIMSfpTRXr")
_ZONE_DIRECTIVES = set("zZ")
# Polars parses these as Python does, and a hundred times faster. Python validates the result.
_POLARS_PATTERN = re.compile(r"(?:[^%]|%[YymdbBHIMSpzFT]|(?<=\.)%f)*")
# Python's %y starts at 1969, and polars' at 1970.
_PIVOT_YEAR = 2069
# Polars' %Y also accepts 24, as the year 24.
_MIN_FOUR_DIGIT_YEAR = 1000


class DateFormat:
    """A validated strftime pattern."""

    def __init__(self, pattern: str) -> None:
        self.pattern = pattern
        self._directives = set(re.findall(r"%[-:]?(.)", pattern)) - {"%"}
        # Python ignores the value of %Z, and abbreviations such as CST and IST are ambiguous.
        # strftime's %-d omits the padding, which is always optional in strptime.
        self._strptime_pattern = re.sub(
            r"%-?(.)", lambda match: "UTC" if match[1] == "Z" else f"%{match[1]}", pattern
        )
        try:
            example = _EXAMPLE.strftime(self._strptime_pattern)
            datetime.strptime(example, self._strptime_pattern)
        except (ValueError, re.PatternError) as error:
            raise InputError(f"--date-format {pattern} is invalid: {error}") from None
        if not self._directives:
            raise InputError(f"--date-format {pattern} has no directive, such as %Y")
        # The length of a date that consists of digits alone, or else 0.
        self.digit_count = len(example) if example.isdecimal() else 0

    def describe_mismatch(self) -> str:
        cause = f"does not match --date-format {self.pattern}"
        if "Z" in self._directives:
            cause += "; %Z accepts only UTC and GMT, so write other zones as offsets, for %z"
        return cause

    def parse_text(self, text: pl.Series) -> pl.Series:
        """Return dates, timestamps or times of day, with null where the pattern does not match."""
        if "Z" in self._directives:
            text = text.str.replace("GMT", "UTC")
        if self.digit_count:
            text = self._restore_leading_zeros(text)
        timestamps = self._parse_with_polars(text)
        unparsed = text.filter(timestamps.is_null()).drop_nulls().unique()
        if len(unparsed):
            parsed = pl.Series(map(self._parse_value, unparsed), dtype=timestamps.dtype)
            timestamps = timestamps.fill_null(text.replace_strict(unparsed, parsed, default=None))
        if self._directives & _ZONE_DIRECTIVES:
            return timestamps.dt.replace_time_zone("UTC")
        if self._directives <= _TIME_DIRECTIVES:
            return timestamps.dt.time()
        return timestamps if self._directives & {*_TIME_DIRECTIVES, "c"} else timestamps.dt.date()

    def _restore_leading_zeros(self, text: pl.Series) -> pl.Series:
        """A spreadsheet saves 01022024 as 1022024, and 0030 as 30; shorter dates are ambiguous."""
        is_time = self._directives <= _TIME_DIRECTIVES
        is_short = text.str.len_bytes() < self.digit_count - 1
        is_invalid = (is_short & (not is_time)) | ~text.str.contains(r"^\d+$")
        return set_null(text.str.zfill(self.digit_count), is_invalid)

    def _parse_with_polars(self, text: pl.Series) -> pl.Series:
        """Return naive timestamps, with null for each value that Python has to parse."""
        nulls = pl.Series(text.name, dtype=pl.Datetime("us")).clear(len(text))
        if not _POLARS_PATTERN.fullmatch(self._strptime_pattern):
            return nulls
        pattern = self._strptime_pattern.replace(".%f", "%.f")
        try:
            parsed = text.str.to_datetime(pattern, time_unit="us", strict=False)
        except pl.exceptions.ComputeError:  # Such as %H without %M
            return nulls
        parsed = parsed.dt.replace_time_zone(None)
        year = parsed.dt.year()
        parsed = set_null(parsed, (year < _MIN_FOUR_DIGIT_YEAR) | (year == _PIVOT_YEAR))
        first = parsed.is_not_null().arg_max() or 0
        if parsed.count() and parsed[first] != self._parse_value(text[first]):
            return nulls
        return parsed

    def _parse_value(self, text: str) -> datetime | None:
        try:
            value = datetime.strptime(text, self._strptime_pattern)
        except ValueError:
            return None
        return value.astimezone(UTC).replace(tzinfo=None) if value.tzinfo else value
