"""Output frames, in the library of the caller's data."""

from collections.abc import Mapping, Sequence
from functools import partial
from importlib.util import find_spec
from typing import Any

import numpy as np
lazy import narwhals as nw

from bandwise._utils.errors import InputError
from bandwise._utils.typing import Floats, Ints
from bandwise.data.columns import MAX_EXACT_INTEGER
from bandwise.data.tables import as_frame, get_column_names, get_series

_EAGER_LIBRARIES = ("pandas", "polars", "pyarrow", "modin", "cudf")


def get_library(*candidates: Any) -> str | None:
    """The library of the first of these that is a frame or a series, native or in Narwhals."""
    for candidate in candidates:
        package = type(candidate).__module__.partition(".")[0]
        package = str(candidate.implementation) if package == "narwhals" else package
        if package in _EAGER_LIBRARIES:
            return package
    return None


def read_eager_frame(data: Any, argument: str) -> Any:
    """Return `data` as a Narwhals frame in memory, to which columns can be written."""
    if hasattr(frame := as_frame(data), "collect"):
        raise InputError(f"{argument} is lazy: collect it into memory first")
    if hasattr(frame, "native"):
        name = max(names := list(frame), key=names.count)
        raise InputError(f"{argument} has two columns named {name!r}")
    if not hasattr(frame, "with_columns"):
        raise InputError(f"{argument} must be a data frame, got {type(data).__name__}")
    return frame


def build_frame(columns: Mapping[str, Any], library: str | None) -> Any:
    backend: Any = library or ("pandas" if find_spec("pandas") else "polars")
    # Only as a list does a column of objects get a proper type in every library.
    typed = {
        name: values.tolist() if getattr(values, "dtype", None) == np.object_ else values
        for name, values in columns.items()
    }
    return nw.from_dict(typed, backend=backend).to_native()


def get_input_columns(data: Any, keys: Sequence[Any] | None) -> list[Any]:
    """The caller's series that hold the covariates, if `data` is a series or a frame in memory."""
    if get_library(data) is None:
        return []
    if (frame := as_frame(data)) is not None:
        if hasattr(frame, "collect"):
            return []
        columns = [get_series(frame, key) for key in keys or get_column_names(frame)]
        return [nw.to_native(column, pass_through=True) for column in columns]
    series = nw.from_native(data, allow_series=True, pass_through=True)
    # A new series on the same memory, unaffected by later assignments to the caller's.
    return [series.alias("x").to_native()] if isinstance(series, nw.Series) else []


def append_column(names: Sequence[str], columns: Sequence[Any], name: str, values: Any) -> Any:
    """A frame of the caller's series, with their index and types, and one more column."""
    series = (nw.from_native(column, series_only=True) for column in columns)
    first, *rest = (each.alias(key) for each, key in zip(series, names, strict=True))
    added = nw.new_series(name, values, backend=first.implementation)
    return first.to_frame().with_columns(*rest, added).to_native()


def make_unique_name(name: str, taken: Sequence[str]) -> str:
    return make_unique_name(f"{name}_", taken) if name in taken else name


def fill_series(series: Any, y: Floats, indices: Ints, values: Floats, keep_integers: bool) -> Any:
    """`series`, whose floats are `y`, with `values` at `indices`, in its type if possible."""
    dtype, limit = series.dtype, MAX_EXACT_INTEGER
    if dtype.is_integer() and keep_integers:
        limits = np.iinfo(str(dtype).lower().replace("128", "64"))
        values = np.clip(values, max(limits.min, -limit), min(limits.max, limit))
    elif dtype.is_decimal():
        largest = 10.0 ** min(dtype.precision - dtype.scale, 15) - 10.0**-dtype.scale
        values = np.clip(values, -largest, largest).round(dtype.scale)
    elif dtype == nw.Object and series.implementation.is_pandas_like():
        native = series.to_native().copy()
        native.iloc[indices] = values
        return nw.from_native(native, series_only=True)
    elif not dtype.is_float():
        series = series.cast(nw.Float64)
    make_series = partial(nw.new_series, series.name, backend=series.implementation)
    if dtype.is_decimal() or series.implementation.is_pandas_like():
        # Slower, but it keeps every digit, and pandas' nullable types.
        return series.scatter(indices, make_series(values).cast(series.dtype))
    y = y.copy()
    y[indices] = values
    return make_series(y).cast(series.dtype)
