"""Inference of a column's covariate kind, and encoding of its values as floats."""

import datetime as dt
from dataclasses import replace
from typing import Any

import numpy as np

from bandwise._utils.errors import InputError
from bandwise._utils.typing import Floats
from bandwise.data.columns import MAX_EXACT_INTEGER, Column
from bandwise.data.covariate import UNSEEN_CODE, Covariate, CovariateKind
from bandwise.numerics.arrays import as_readonly

MAX_CATEGORIES = 2000  # More levels indicate an identifier, and their kernel table exceeds 32 MB.
MAX_BINCOUNT_VALUE = 2**22  # Up to here, a table of counts is faster than a sort.
MIN_NUMERIC_COUNT, MIN_NUMERIC_FRACTION = 11, 0.8  # Fewer numeric levels may be category codes.


def infer_covariate(
    column: Column, declared: CovariateKind | None, period: Any, is_multivariate: bool
) -> Covariate:
    """Describe `column` as a covariate. `declared` is the kind that the user specified, if any."""
    return replace(_infer_kind(column, declared, period, is_multivariate), is_zoned=column.is_zoned)


def _infer_kind(
    column: Column, declared: CovariateKind | None, period: Any, is_multivariate: bool
) -> Covariate:
    name = column.name
    if declared is None and is_multivariate and period is None and _is_two_valued(column):
        declared = "unordered"
    if declared is None and column.logical_type != "category":
        temporal_type = None if column.logical_type == "number" else column.logical_type
        period, epoch = _read_period(period, name), _choose_epoch(column)
        return Covariate(name, period=period, temporal_type=temporal_type, epoch=epoch)
    if period is not None:
        raise InputError(f"{name} is categorical, so it cannot have a period")
    if declared is None:
        check_categorical(column)
    kind = declared or ("ordered" if column.is_ordered else "unordered")
    levels = as_categories(column).levels
    if len(levels) > MAX_CATEGORIES:
        raise InputError(f"{name} has {len(levels):,} categories; the limit is {MAX_CATEGORIES:,}")
    if kind == "unordered":
        return Covariate(name, kind, levels)
    if column.logical_type == "number":
        # Integers absent from the source are levels too, so that a target may have them.
        if levels and all(v % 1 == 0 for v in levels) and levels[-1] - levels[0] < MAX_CATEGORIES:
            levels = tuple(range(int(levels[0]), int(levels[-1]) + 1))
        return Covariate(name, kind, levels, tuple(map(float, levels)))
    if not column.is_ordered and len(levels) > 2 and isinstance(levels[0], str):
        raise InputError(
            f"{name} is text, so its order is unknown: use number codes or an ordered categorical"
        )
    return Covariate(name, kind, levels, tuple(map(float, range(len(levels)))))


def encode_column(column: Column, covariate: Covariate) -> Floats:
    if column.is_zoned != covariate.is_zoned and _has_times(column, covariate):
        zoned, naive = ("source", "target") if covariate.is_zoned else ("target", "source")
        raise InputError(
            f"{covariate.name} has a time zone in the {zoned} but none in the {naive}, so the "
            "times cannot be compared: give both a zone (as with tz_localize), or neither"
        )
    if not covariate.is_continuous:
        return _encode_categories(as_categories(column), covariate)
    if column.logical_type != (covariate.temporal_type or "number"):
        if find_missing(column).all():
            return as_readonly(np.full(len(column.values), np.nan))
        expected, actual = covariate.temporal_type or "number", _describe_values(column)
        raise InputError(f"{covariate.name} must hold {expected} values, not {actual}")
    if covariate.temporal_type:
        return as_readonly(_convert_to_days(column.values, covariate.epoch))
    return _convert_to_floats(column.values, covariate.epoch)


def _has_times(column: Column, covariate: Covariate) -> bool:
    """Whether both hold times. Any other mismatch of types has its own message."""
    types = dt.date | dt.time | dt.timedelta
    has_only_time_levels = all(isinstance(v, types) for v in column.levels)
    is_temporal = column.logical_type != "number" and has_only_time_levels
    expects_times = covariate.temporal_type or any(isinstance(v, types) for v in covariate.levels)
    return bool(is_temporal and expects_times and not find_missing(column).all())


def as_numeric(column: Column) -> Floats:
    """A response or a weight: numbers, with true and false as 1 and 0."""
    if column.logical_type == "number":
        return _convert_to_floats(column.values, 0)
    if column.logical_type == "category" and all(isinstance(v, int | float) for v in column.levels):
        return as_readonly(_map_codes(column.values, [float(level) for level in column.levels]))
    raise InputError(f"{column.name} must be numeric, but holds {_describe_values(column)}")


def as_categories(column: Column) -> Column:
    if column.logical_type == "category":
        return column
    present, values = ~find_missing(column), np.asarray(column.values)
    if values.dtype.kind in "Mm":  # One unit, so that equal instants are equal levels.
        values = values.astype(f"{values.dtype.kind}8[us]")
    if present.all():
        levels, codes = _factorize_values(values)
    else:
        codes = np.full(len(present), np.nan)
        levels, codes[present] = _factorize_values(values[present])
    return Column(column.name, "category", codes, tuple(levels.tolist()), is_zoned=column.is_zoned)


def _factorize_values(values: Any) -> tuple[Any, Floats]:
    """The sorted distinct values, and each value's index in them. Small codes need no sort."""
    is_numeric = values.dtype.kind in "fiu" and len(values)
    if is_numeric and values.min() >= 0 and float(values.max()) < MAX_BINCOUNT_VALUE:
        integers = values.astype(np.intp, copy=False)
        if values.dtype.kind != "f" or (integers == values).all():
            occurs = np.bincount(integers) > 0
            return np.flatnonzero(occurs).astype(values.dtype), (np.cumsum(occurs) - 1.0)[integers]
    levels, index = np.unique(values, return_inverse=True)
    return levels, index.astype(float)


def _convert_to_floats(values: Any, epoch: int) -> Floats:
    """Return `values` minus `epoch`, with NaN for missing values."""
    if type(values) is not np.ndarray:
        return as_readonly(np.where(values.mask, np.nan, _convert_to_floats(values.data, epoch)))
    if epoch and values.dtype.kind in "iu":
        # Each 32-bit half is exact in a float, and no integer type can overflow.
        high, low = np.divmod(values.astype(f"{values.dtype.kind}8"), 2**32)
        return as_readonly((high - float(epoch >> 32)) * 2**32 + (low - float(epoch % 2**32)))
    return as_readonly(values - np.float64(epoch) if epoch else values)


def find_missing(column: Column) -> Any:
    values = column.values
    return np.isnan(values) if type(values) is np.ndarray else values.mask  # NaT is NaN too.


def _map_codes(codes: Floats, table: list[float]) -> Floats:
    return np.array([*table, np.nan])[np.nan_to_num(codes, nan=-1).astype(np.intp)]


def _encode_categories(column: Column, covariate: Covariate) -> Floats:
    if column.levels == covariate.levels:
        return column.values
    is_text = {isinstance(v[0], str) for v in (column.levels, covariate.levels) if v}
    if len(is_text) > 1:
        raise InputError(
            f"{covariate.name} has categories such as {covariate.levels[0]!r} in one sample, "
            f"but {column.levels[0]!r} in the other: use one type for both"
        )
    code = {level: float(i) for i, level in enumerate(covariate.levels)}
    if covariate.positions and covariate.positions == covariate.levels:  # Ordered numbers
        # Beyond the last level all distances grow equally, so the nearest level has the same fit.
        positions = np.array(covariate.positions)
        code = {v: float(np.abs(positions - v).argmin()) for v in column.levels}
    return _map_codes(column.values, [code.get(level, UNSEEN_CODE) for level in column.levels])


def _describe_values(column: Column) -> str:
    if column.logical_type != "category" or not column.levels:
        return f"{column.logical_type} values"
    non_numeric = [level for level in column.levels if not _is_numeric_text(level)]
    return f"text such as {(non_numeric or column.levels)[0]!r}"


def _is_numeric_text(level: Any) -> bool:
    try:
        float(level)
    except TypeError, ValueError:
        return False
    return True


def check_categorical(column: Column) -> None:
    """Refuse a numeric column that was parsed as text because of a few invalid values."""
    count = sum(isinstance(level, str) and _is_numeric_text(level) for level in column.levels)
    threshold = max(MIN_NUMERIC_COUNT, MIN_NUMERIC_FRACTION * len(column.levels))
    if not column.is_ordered and count >= threshold:
        raise InputError(
            f"{column.name} looks like numbers but holds {_describe_values(column)}: "
            "convert it, or name it in categorical="
        )


def _is_two_valued(column: Column) -> bool:
    if column.logical_type != "number":
        return False
    values = np.asarray(column.values)[~find_missing(column)]
    if len(values) == 0 or not -np.inf < values.min() < values.max() < np.inf:
        return False
    return bool(((values == values.min()) | (values == values.max())).all())


def _read_period(period: Any, name: str) -> float | None:
    if period is None:
        return None
    column = np.asarray(period)
    if column.dtype.kind == "m" or hasattr(period, "total_seconds"):
        column = _convert_to_days(column.astype("m8[us]").reshape(1), 0)[0]
    if column.ndim or column.dtype.kind not in "fiu" or not 0 < column < np.inf:
        raise InputError(f"the period of {name} must be a positive number, got {period!r}")
    return float(column)


def _choose_epoch(column: Column) -> int:
    """Return an origin for values that would lose precision as floats, and otherwise 0."""
    values = column.values
    if column.logical_type == "date":
        known = values[:1] if len(values) and not np.isnat(values[0]) else values[~np.isnat(values)]
        return int(known[0].astype("M8[D]").astype(np.int64)) if len(known) else 0
    if values.dtype.kind in "iu" and len(values):
        values = values if type(values) is np.ndarray else values.compressed()
        if abs(int(values[0])) > MAX_EXACT_INTEGER and (values.min() > 0 or values.max() < 0):
            # Rounded to 53 bits, so that subtracting it from a float is exact too.
            return int(values[0]) >> 11 << 11
    return 0


def _convert_to_days(values: Any, epoch: int) -> Floats:
    unit, _ = np.datetime_data(values.dtype)
    if unit in ("Y", "M", "W", "generic"):
        unit = "D"
    ticks = values.astype(f"{values.dtype.kind}8[{unit}]", copy=False).view(np.int64)
    per_day = int(np.timedelta64(1, "D") // np.timedelta64(1, unit))  # type: ignore[call-overload]
    days = np.subtract(ticks, epoch * per_day) / per_day
    days[np.isnat(values)] = np.nan
    return days
