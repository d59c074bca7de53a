"""Any array-like or series, converted to a NumPy array and its logical type."""

import datetime as dt
import reprlib
from decimal import Decimal
from numbers import Integral, Real
from types import NoneType
from typing import Any, Literal, NamedTuple

import numpy as np
lazy import narwhals as nw

from bandwise._utils.errors import InputError
from bandwise.data.dask_collections import is_dask
from bandwise.data.tables import convert_arrow, get_series

_EPOCH = dt.date(1970, 1, 1)
MAX_EXACT_INTEGER = 2**53  # float64 represents every integer up to this.


class Column(NamedTuple):
    name: str
    logical_type: Literal["number", "date", "duration", "time of day", "category"]
    # Numbers, NumPy dates or durations, or for categories float codes into `levels`.
    # Integers beyond MAX_EXACT_INTEGER stay integers, masked where they are missing.
    values: Any
    levels: tuple[Any, ...] = ()
    is_ordered: bool = False
    is_zoned: bool = False  # The times had a time zone; `values` are in UTC.


def read_column(values: Any, name: str, frame: Any = None) -> Column:
    """Read an array-like, or the column of `frame` that `values` names."""
    if isinstance(values, str):
        if frame is None:
            raise InputError(f"{name}={values!r} names a column, but no frame holds it: pass data=")
        name, values = values, get_series(frame, values)
    if values is None:
        raise InputError(f"{name} is None: give its values, or the name of a column")
    if is_dask(values):
        values = values.compute()
    if not isinstance(values, np.ndarray | list | tuple | range | Real):
        if type(values).__name__ in ("Categorical", "CategoricalIndex"):  # To keep their order
            values = nw.dependencies.get_pandas().Series(values)
        elif type(values).__module__.startswith("pyarrow") and hasattr(values, "buffers"):
            values = nw.dependencies.get_pyarrow().chunked_array([values])
        series = nw.from_native(values, allow_series=True, pass_through=True)
        if isinstance(series, nw.Series):
            is_named = isinstance(series.name, str) and series.name != ""
            return _read_series(convert_arrow(series), series.name if is_named else name)
    return _read_array(values, name)


def require_single_column(values: Any, role: str, row_count: int) -> None:
    """Refuse a list of column names, which would be read as too few labels."""
    is_short = isinstance(values, list | tuple) and 0 < len(values) < min(row_count, 6)
    if is_short and all(isinstance(v, str) for v in values) and len(set(values)) == len(values):
        raise InputError(
            f"{role} must be one column name, or a value for each of the {row_count:,} rows, "
            f"not {values!r}; combine several columns into one"
        )


def require_row_count(name: str, length: int, row_count: int) -> None:
    if length != row_count:
        raise InputError(f"{name} has length {length:,}, but there are {row_count:,} rows")


def as_array(values: Any, name: str) -> Any:
    if isinstance(values, list | tuple) and type(np.ma.masked) in set(map(type, values)):
        values = [None if value is np.ma.masked else value for value in values]
    try:
        array = values if isinstance(values, np.ma.MaskedArray) else np.asarray(values)
    except ValueError:
        raise InputError(f"the rows of {name} differ in length") from None
    if isinstance(values, list | tuple) and (array.dtype.kind == "U" or _is_inexact(array)):
        return np.array(values, dtype=object)  # NumPy would convert mixed values to one type.
    return array


def _is_inexact(values: Any) -> bool:
    if values.dtype.kind != "f" or not values.size:
        return False
    magnitude = max(np.fmax.reduce(values, axis=None), -np.fmin.reduce(values, axis=None))
    return float(magnitude) >= MAX_EXACT_INTEGER


def _read_series(series: Any, name: str) -> Column:
    dtype = series.dtype
    if dtype.is_numeric():
        is_wide = dtype in (nw.Int128, nw.UInt128)
        is_plain_integer = dtype.is_integer() and not (is_wide or series.null_count())
        needs_cast = not (is_plain_integer or dtype == nw.Float64)
        values = (series.cast(nw.Float64) if needs_cast else series).to_numpy()
        if dtype.is_integer() and _is_inexact(values):
            return _read_objects(series.to_list(), name)
        return _read_array(values, name)
    if dtype == nw.Datetime and dtype.time_zone is not None:
        series = series.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
        return _read_array(series.to_numpy(), name)._replace(is_zoned=True)
    if dtype in (nw.Categorical, nw.Enum, nw.String):
        return _read_categories(series, name)
    return _read_array(series.to_numpy(), name)


def _read_categories(series: Any, name: str) -> Column:
    present, levels = series.drop_nulls(), _get_ordered_levels(series)
    is_ordered, levels = bool(levels), levels or sorted(present.unique().to_list(), key=str)
    is_text, has_text_levels = series.dtype == nw.String, all(isinstance(v, str) for v in levels)
    if is_text and not has_text_levels:
        return _read_objects(series.to_list(), name)  # Narwhals samples only the first rows.
    codes, is_zoned = np.full(len(series), np.nan), _detect_zone(levels, name)
    if len(present):
        if has_text_levels and not is_text:
            present = present.cast(nw.String)
        coded = present.replace_strict(levels, list(range(len(levels))), return_dtype=nw.Int64)
        codes[~series.is_null().to_numpy()] = coded.to_numpy()
    return Column(name, "category", codes, tuple(levels), is_ordered, is_zoned)


def _get_ordered_levels(series: Any) -> list[Any]:
    """The levels of an ordered categorical; none for any other series."""
    native = series.to_native()
    if hasattr(getattr(native, "dtype", None), "pyarrow_dtype"):  # Arrow within pandas
        native = native.array.__arrow_array__()
    if getattr(getattr(native, "type", None), "ordered", False):  # An Arrow dictionary
        return native.combine_chunks().dictionary.to_pylist()
    return list(getattr(series.dtype, "categories", ()))


def _read_array(values: Any, name: str) -> Column:
    array = as_array(values, name)
    if array.ndim == 0 or array.shape[1:] == (1,):
        array = array.reshape(-1)
    if array.ndim != 1:
        raise InputError(f"{name} must be one column, but has shape {array.shape}")
    kind = array.dtype.kind
    if type(array) is not np.ndarray:
        if kind not in "Mm" and np.ma.is_masked(array):
            return _read_objects(array.tolist(), name)
        array = array.filled(np.array("NaT", array.dtype)) if kind in "Mm" else array.data
    if kind in "fiu":
        return Column(name, "number", array)
    if kind == "b":
        return Column(name, "category", array.astype(float), (False, True))
    if kind in "Mm":
        return Column(name, "date" if kind == "M" else "duration", array)
    if kind in "OUST":
        return _read_objects(array.tolist(), name)
    raise InputError(f"{name} holds {array.dtype} values, not real numbers, dates or categories")


def _is_missing(value: Any) -> bool:
    return value is None or type(value).__name__ == "NAType" or bool(value != value)


_NULL_TYPES = ("NoneType", "NAType")
_VALUE_TYPES: tuple[tuple[str, Any], ...] = (
    ("true or false", bool | np.bool_),
    ("duration", dt.timedelta | np.timedelta64),
    ("number", Real | Decimal),
    ("date", dt.date | np.datetime64),
    ("time of day", dt.time),
    ("text", str | bytes),
)


def _classify_type(kind: type) -> str | None:
    return next((label for label, types in _VALUE_TYPES if issubclass(kind, types)), None)


def _find_common_type(items: list[Any], name: str) -> str:
    """Return the label in `_VALUE_TYPES` that all of `items` but None have, or raise InputError."""
    labels = {kind: _classify_type(kind) for kind in set(map(type, items)) - {NoneType}}
    if len(distinct := {label for label in labels.values() if label}) <= 1:
        return distinct.pop() if distinct else "number"
    row_labels = [labels.get(type(value)) for value in items]
    modal_type = max(sorted(distinct), key=row_labels.count)
    row = next(i for i, label in enumerate(row_labels) if label not in (None, modal_type))
    raise InputError(
        f"{name} holds {modal_type} values, but position {row} has the "
        f"{row_labels[row]} {items[row]!r}"
    )


def _read_objects(items: list[Any], name: str) -> Column:
    kinds = set(map(type, items))
    if any(kind.__name__ == "Period" for kind in kinds):
        items = [v.to_timestamp() if type(v).__name__ == "Period" else v for v in items]
        kinds = set(map(type, items))
    if invalid := {k for k in kinds if not _classify_type(k) and k.__name__ not in _NULL_TYPES}:
        item = reprlib.repr(next(value for value in items if type(value) in invalid))
        raise InputError(f"{name} holds {item}, which is not a number, a date or text")
    items = [None if _is_missing(value) else value for value in items]
    value_type = _find_common_type(items, name)
    if value_type == "number":
        return Column(name, "number", _convert_numbers(items, name))
    if value_type == "date":
        dates = np.array([convert_to_utc(value) for value in items], dtype="M8[us]")
        return Column(name, "date", dates, is_zoned=_detect_zone(items, name))
    if value_type == "duration":
        return Column(name, "duration", np.array(items, dtype="m8[us]"))
    if value_type == "time of day":
        moments = [v and convert_to_utc(dt.datetime.combine(_EPOCH, v)) for v in items]
        dates = np.array(moments, "M8[us]")
        times = dates - dates.astype("M8[D]")
        return Column(name, "time of day", times, is_zoned=_detect_zone(items, name))
    levels = sorted(set(items) - {None}, key=str)
    code = {level: i for i, level in enumerate(levels)}
    codes = np.array([code.get(value) for value in items], dtype=float)
    return Column(name, "category", codes, tuple(levels))


def _convert_numbers(items: list[Any], name: str) -> Any:
    try:
        values = np.array(items, dtype=float)
    except OverflowError:
        raise InputError(f"{name} has a number too large for a float") from None
    integers = [value or 0 for value in items] if _is_inexact(values) else []
    if integers and all(isinstance(value, Integral) for value in integers):
        for kind in (np.int64, np.uint64):
            if np.iinfo(kind).min <= min(integers) and max(integers) <= np.iinfo(kind).max:
                return np.ma.array(integers, kind, mask=np.isnan(values))
    return values


def _detect_zone(items: list[Any], name: str) -> bool:
    """Return whether the times in `items` have time zones. A mixture raises InputError."""
    examples = {getattr(v, "tzinfo", None) is not None: v for v in items if v is not None}
    if len(examples) > 1:
        raise InputError(
            f"{name} mixes times with a time zone ({examples[True]}) and without one "
            f"({examples[False]}): give every value a zone, or none"
        )
    return True in examples


def convert_to_utc(moment: Any) -> Any:
    if isinstance(moment, dt.datetime) and moment.tzinfo is not None:
        return moment.astimezone(dt.UTC).replace(tzinfo=None)
    return moment
