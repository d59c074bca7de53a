"""Imputed floats and codes, written into a copy of the caller's series in its own type."""

import datetime as dt
from typing import Any

import numpy as np
lazy import narwhals as nw

from bandwise._utils.typing import Floats, Ints
from bandwise.data.covariate import Covariate
from bandwise.data.frames import fill_series

MICROSECONDS_PER_DAY = 86_400_000_000
# A day, an hour, a minute, a second, a millisecond and a microsecond
_RESOLUTIONS = (MICROSECONDS_PER_DAY, 3_600_000_000, 60_000_000, 1_000_000, 1000, 1)


def build_filled_series(
    series: Any, column: Covariate, observed: Floats, rows: Ints, values: Floats, is_drawn: bool
) -> Any:
    """Return `series`, whose encoding is `observed`, with `values` at `rows`."""
    if not column.is_continuous:
        indices = np.arange(len(series))
        indices[rows] = find_example_rows(observed, values)
        return series[indices]
    if column.temporal_type:
        times = decode_times(column, observed, values, series.dtype)
        return _scatter_objects(series, rows, times)
    return fill_series(series, observed, rows, values, keep_integers=is_drawn)


def find_example_rows(observed: Floats, codes: Floats) -> Ints:
    """Return, for each of `codes`, a row of `observed` that has it."""
    rows = np.flatnonzero(~np.isnan(observed))
    examples = np.zeros(int(observed[rows].max()) + 1, np.int64)
    examples[observed[rows].astype(np.int64)] = rows
    return examples[codes.astype(np.int64)]


def decode_times(column: Covariate, observed: Floats, days: Floats, dtype: Any) -> list[Any]:
    """Return Python dates, times or durations, at the resolution of the `observed` ones."""
    observed = observed[~np.isnan(observed)]
    ticks = np.round(observed * MICROSECONDS_PER_DAY).astype(np.int64)
    unit = next(unit for unit in _RESOLUTIONS if not ((ticks - ticks[0]) % unit).any())
    if column.temporal_type == "time of day":
        days = np.clip(days, observed.min(), observed.max())
    steps = np.round((days * MICROSECONDS_PER_DAY - ticks[0]) / unit).astype(np.int64)
    durations = (ticks[0] + steps * unit).astype("m8[us]")
    if column.temporal_type == "duration":
        return durations.tolist()
    timestamps = (np.datetime64(column.epoch, "D") + durations).tolist()
    if column.temporal_type == "time of day":
        return [timestamp.time() for timestamp in timestamps]
    if dtype == nw.Date:
        return [timestamp.date() for timestamp in timestamps]
    if dtype == nw.Datetime and dtype.time_zone is not None:
        return [timestamp.replace(tzinfo=dt.UTC) for timestamp in timestamps]
    return timestamps


def _scatter_objects(series: Any, rows: Ints, items: list[Any]) -> Any:
    if not series.implementation.is_pandas_like():
        new = nw.new_series(series.name, items, backend=series.implementation)
        return series.scatter(rows, new.cast(series.dtype))
    native = series.to_native().copy()
    example = native.dropna().iloc[0]
    if type(example).__name__ == "Period":
        items = [type(example)(item, example.freq) for item in items]
    elif type(example) is dt.date:
        items = [item.date() if isinstance(item, dt.datetime) else item for item in items]
    elif isinstance(example, dt.datetime) and example.tzinfo is not None:
        items = [item.replace(tzinfo=dt.UTC).astimezone(example.tzinfo) for item in items]
    native.iloc[rows] = items
    return nw.from_native(native, series_only=True)
