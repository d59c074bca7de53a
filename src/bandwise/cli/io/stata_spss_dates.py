"""Stata and SPSS store dates as numbers; only the display format tells their unit."""

import re
from datetime import date, datetime, timedelta
from typing import Literal

import polars as pl

from bandwise.cli.io.series import set_null

type Software = Literal["Stata", "SPSS"]

_SECOND, _DAY = 10**6, 86_400 * 10**6  # In microseconds
_MILLISECOND = _SECOND // 1000
_STATA_EPOCH, _SPSS_EPOCH = datetime(1960, 1, 1), datetime(1582, 10, 14)
_UNIX_EPOCH = datetime(1970, 1, 1)
# Floats that count seconds since 1582 are 2 microseconds apart.
_SPSS_RESOLUTION = "10us"
# Stata's formats by the letter after %t; %d is the former spelling of %td. Years (%ty) and
# business calendars (%tb) remain numbers.
_STATA_FORMAT = re.compile(r"%-?(?:t([cCdwmqh])|(d))(.*)")
_STATA_PERIODS_PER_YEAR = {"w": 52, "m": 12, "q": 4, "h": 2}
_STATA_TIME_TOKENS = re.compile(r"(HH|Hh|hH|hh|MM|mm|SS|ss|\.s+|[aApP]\.?[mM]\.?|[\W_])+")
_SPSS_TYPES = {
    **dict.fromkeys(["DATE", "ADATE", "EDATE", "JDATE", "SDATE", "QYR", "MOYR", "WKYR"], "date"),
    **dict.fromkeys(["DATETIME", "YMDHMS"], "datetime"),
    "TIME": "time",
    "DTIME": "duration",
    "MTIME": "duration",
}
# %tC counts the leap seconds that were inserted just before these days.
_LEAP_SECOND_DAYS = sorted(
    [date(year, 1, 1) for year in (*range(1973, 1981), 1988, 1990, 1991, 1996, 1999, 2006)]
    + [date(year, 1, 1) for year in (2009, 2017)]
    + [date(year, 7, 1) for year in (1972, 1981, 1982, 1983, 1985, 1992, 1993, 1994, 1997)]
    + [date(year, 7, 1) for year in (2012, 2015)]
)


def is_temporal_format(display_format: str) -> bool:
    return bool(_STATA_FORMAT.match(display_format) or _get_spss_type(display_format))


def decode_temporal(codes: pl.Series, display_format: str) -> pl.Series:
    """Return dates, timestamps, times or durations, with null outside the years 1 to 9999."""
    codes = codes.cast(pl.Float64)
    if match := _STATA_FORMAT.match(display_format):
        return _decode_stata(codes, match[1] or match[2], match[3]).alias(codes.name)
    spss_type = _get_spss_type(display_format)
    if spss_type in ("date", "datetime"):
        timestamps = _add_to_epoch(codes, _SECOND, _SPSS_EPOCH).dt.round(_SPSS_RESOLUTION)
        return _narrow_to_date(timestamps) if spss_type == "date" else timestamps
    durations = _add_to_epoch(codes, _SECOND, _UNIX_EPOCH) - _UNIX_EPOCH
    return _narrow_to_time(durations) if spss_type == "time" else durations


def _get_spss_type(display_format: str) -> str | None:
    return _SPSS_TYPES.get(display_format.rstrip("0123456789."))


def _decode_stata(codes: pl.Series, unit: str, details: str) -> pl.Series:
    if unit == "d":
        return _narrow_to_date(_add_to_epoch(codes, _DAY, _STATA_EPOCH))
    if period_count := _STATA_PERIODS_PER_YEAR.get(unit):
        year, index = _STATA_EPOCH.year + codes // period_count, codes.floor() % period_count
        year = set_null(year, ~year.is_between(date.min.year, date.max.year))
        if unit == "w":
            start = pl.date(pl.lit(year), 1, 1) + pl.duration(weeks=pl.lit(index))
        else:
            start = pl.date(pl.lit(year), pl.lit(1 + index * (12 // period_count)), 1)
        return pl.select(start).to_series()
    if unit == "C":
        for day in _LEAP_SECOND_DAYS:
            threshold = (day - _STATA_EPOCH.date()) / timedelta(milliseconds=1)
            codes = codes.zip_with(codes < threshold, codes - _SECOND // _MILLISECOND)
    timestamps = _add_to_epoch(codes, _MILLISECOND, _STATA_EPOCH)
    if not _STATA_TIME_TOKENS.fullmatch(details):
        return timestamps
    # Without a date in its format, a value in the epoch's year is elapsed time.
    durations = timestamps - _STATA_EPOCH
    is_elapsed = (durations.abs() < timedelta(days=366)).all()
    return _narrow_to_time(durations) if is_elapsed else timestamps


def _add_to_epoch(codes: pl.Series, unit: int, epoch: datetime) -> pl.Series:
    step = timedelta(microseconds=unit)
    lower, upper = (datetime.min - epoch) / step, (datetime.max - epoch) / step
    codes = set_null(codes, ~codes.is_between(lower, upper, closed="left"))
    # Scaling the integer part separately keeps it exact.
    fraction = ((codes - codes.floor()) * unit).round().cast(pl.Int64)
    offset = (epoch - _UNIX_EPOCH) // timedelta(microseconds=1)
    return (codes.floor().cast(pl.Int64) * unit + fraction + offset).cast(pl.Datetime("us"))


def _narrow_to_date(timestamps: pl.Series) -> pl.Series:
    is_midnight = (timestamps == timestamps.dt.truncate("1d")).all()
    return timestamps.dt.date() if is_midnight else timestamps


def _narrow_to_time(durations: pl.Series) -> pl.Series:
    """The same format serves times of day and durations, so the range decides."""
    if durations.to_physical().is_between(0, _DAY, closed="left").all():
        return durations.dt.total_nanoseconds().cast(pl.Time)
    return durations


def encode_temporal(values: pl.Series, software: Software) -> tuple[pl.Series, str]:
    """Return the numbers that `software` stores for naive temporal values, and their format."""
    is_stata = software == "Stata"
    epoch, unit = (_STATA_EPOCH, _MILLISECOND) if is_stata else (_SPSS_EPOCH, _SECOND)
    if values.dtype in (pl.Time, pl.Duration):
        elapsed = values.cast(pl.Duration("us"))
        display_format = "%tcHH:MM:SS" if is_stata else "TIME12"
    else:
        elapsed = values.cast(pl.Datetime("us")) - epoch
        display_format = "%tc" if is_stata else "DATETIME20"
    if values.dtype == pl.Date:
        unit, display_format = (_DAY, "%td") if is_stata else (unit, "DATE11")
    microseconds = elapsed.dt.total_microseconds()
    return microseconds // unit + microseconds % unit / unit, display_format
