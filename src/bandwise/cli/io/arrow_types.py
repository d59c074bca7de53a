"""Convert the Parquet types that the fit, or an output format, does not support."""

import json
import re
from datetime import timedelta
from typing import Any

import numpy as np
import polars as pl

from bandwise.cli.io.dates import format_durations
from bandwise.cli.io.series import set_null, widen_floats

_MONTHS = ("JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC")
_WEEKDAYS = ("SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT")
_MONTHS_PER_PERIOD = {"M": 1, "Q": 3, "Y": 12, "A": 12}
# pandas' frequencies, in their current and former spellings, as NumPy units.
_NUMPY_UNITS = {"H": "h", "min": "m", "T": "m", "S": "s", "L": "ms", "U": "us", "N": "ns"}
# pandas' week 0 of frequency W-SUN starts on 22 December 1969.
_FIRST_WEEK_START = np.datetime64("1969-12-22")
_PERIOD_FORMATS = {"M": "%Y-%m", "Q-DEC": "%YQ%q", "Y-DEC": "%Y"}


def convert_for_fitting(values: pl.Series) -> pl.Series:
    """Convert periods to their start, fixed offsets to UTC, and exotic numbers to Float64."""
    values = _unwrap_extension(values)
    if _get_fixed_offset(values.dtype):
        return values.dt.convert_time_zone("UTC")
    if values.dtype in (pl.Decimal, pl.Float16, pl.Null):
        return values.cast(pl.Float64)
    return values


def convert_for_cells(values: pl.Series) -> pl.Series:
    """Convert what only Parquet can store: lists and structs to JSON, bytes to hexadecimal."""
    values = _unwrap_extension(values)
    if offset := _get_fixed_offset(values.dtype):
        hours, minutes = map(int, offset[1:].split(":"))
        shift = timedelta(hours=hours, minutes=minutes) * int(f"{offset[0]}1")
        local = values.dt.convert_time_zone("UTC").dt.replace_time_zone(None) + shift
        return local.dt.to_string(f"%Y-%m-%dT%H:%M:%S%.f{offset}")
    if values.dtype == pl.Binary:
        return values.bin.encode("hex")
    if values.dtype.is_nested():
        return pl.Series(values.name, map(_format_json, values.to_list()), pl.String)
    if values.dtype in (pl.Float16, pl.Float32):
        return widen_floats(values)
    return values


def convert_for_text(values: pl.Series) -> pl.Series:
    if pattern := _PERIOD_FORMATS.get(_get_frequency(values.dtype)):
        return _unwrap_extension(values).dt.to_string(pattern)
    if values.dtype == pl.Float32:
        return values
    values = convert_for_cells(values)
    return format_durations(values) if values.dtype == pl.Duration else values


def _format_json(value: Any) -> str | None:
    return None if value is None else json.dumps(value, default=str, ensure_ascii=False)


def _get_fixed_offset(dtype: pl.DataType) -> str:
    """Return a time zone such as +05:30, which polars stores but cannot compute with."""
    zone = dtype.time_zone if isinstance(dtype, pl.Datetime) else None
    return zone if zone and re.fullmatch(r"[+-]\d\d:\d\d", zone) else ""


def _get_frequency(dtype: pl.DataType) -> str:
    if isinstance(dtype, pl.Extension) and dtype.ext_name() == "pandas.period":
        return json.loads(dtype.ext_metadata() or "")["freq"]
    return ""


def _unwrap_extension(values: pl.Series) -> pl.Series:
    if not values.dtype.is_extension():
        return values
    storage = values.ext.storage()
    if not (frequency := _get_frequency(values.dtype)):
        return storage
    starts = _compute_period_starts(storage.fill_null(0).to_numpy(), frequency)
    return set_null(pl.Series(values.name, starts), storage.is_null())


def _compute_period_starts(ordinals: Any, frequency: str) -> Any:
    """Convert pandas' period ordinals, which count base units since 1970."""
    unit, _, anchor = frequency.lstrip("0123456789").partition("-")
    if unit in _MONTHS_PER_PERIOD:
        # A fiscal year is numbered by the calendar year in which it ends.
        shift = _MONTHS.index(anchor or "DEC") - _MONTHS.index("DEC")
        return (ordinals * _MONTHS_PER_PERIOD[unit] + shift).astype("M8[M]").astype("M8[D]")
    if unit == "W":
        days = ordinals * len(_WEEKDAYS) + _WEEKDAYS.index(anchor or "SUN")
        return _FIRST_WEEK_START + days.astype("m8[D]")
    if unit == "B":
        return np.busday_offset(np.datetime64("1970-01-01"), ordinals)
    starts = ordinals.astype(f"M8[{_NUMPY_UNITS.get(unit, unit)}]")
    return starts if unit == "D" else starts.astype("M8[us]")
