"""Access by name to the columns of any table: eager, lazy, on Dask, or a mapping."""

from collections.abc import Iterator, Mapping
from numbers import Real
from typing import Any

import numpy as np
lazy import narwhals as nw

from bandwise._utils.errors import InputError, make_name_error
from bandwise.data.dask_collections import DaskFrame, is_dask


class _ColumnsByName(Mapping[Any, Any]):
    """A pandas or Arrow table with repeated names, which are an error only if they are used."""

    def __init__(self, table: Any) -> None:
        self.native, self._names = table, list(getattr(table, "column_names", table.columns))

    def __getitem__(self, name: Any) -> Any:
        if self._names.count(name) > 1:
            raise InputError(f"the frame has two columns named {name!r}")
        return self.native[name]

    def __iter__(self) -> Iterator[Any]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)


def as_frame(data: Any) -> Any:
    """`data` as a Narwhals frame or a mapping of columns, or None if it is not a table."""
    if isinstance(data, Mapping):
        return data
    if data is None or isinstance(data, np.ndarray | list | tuple | str | Real):
        return None
    if is_dask(data):
        return DaskFrame(data) if hasattr(type(data), "dtypes") and data.ndim == 2 else None
    if isinstance(data, DaskFrame):
        return data
    try:
        frame = nw.from_native(data, pass_through=True)
    except nw.exceptions.DuplicateError:
        return _ColumnsByName(data)
    return frame if isinstance(frame, nw.DataFrame | nw.LazyFrame) else None


def get_column_names(frame: Any) -> list[Any]:
    if isinstance(frame, Mapping):
        return list(frame)
    return frame.collect_schema().names() if isinstance(frame, nw.LazyFrame) else frame.columns


def collect_columns(frame: Any, names: list[Any]) -> Any:
    """Collect the columns `names` of a lazy frame together, so that their rows stay aligned."""
    if not hasattr(frame, "collect"):
        return frame
    if isinstance(frame, DaskFrame):
        return as_frame(frame.collect(names))
    for name in names:
        _require_column(frame, name)
    return frame.select(list(dict.fromkeys(names))).collect()


def _require_column(frame: Any, name: Any) -> None:
    if name not in get_column_names(frame):
        raise make_name_error("column", name, get_column_names(frame))


def get_series(frame: Any, name: Any) -> Any:
    _require_column(frame, name)
    return frame[name] if isinstance(frame, Mapping) else convert_arrow(frame.get_column(name))


def convert_arrow(series: Any) -> Any:
    """Replace string views, which Arrow's kernels lack, and pandas periods, stored as ordinals."""
    native = series.to_native()
    pandas_type = getattr(getattr(native, "dtype", None), "pyarrow_dtype", None)
    if (arrow_type := pandas_type or getattr(native, "type", None)) is None:
        return series
    pa = nw.dependencies.get_pyarrow()
    if getattr(arrow_type, "extension_name", None) == "pandas.period" and not pandas_type:
        timestamps = native.to_pandas().dt.to_timestamp()
        return nw.from_native(pa.chunked_array([timestamps]), series_only=True).alias(series.name)
    is_dictionary = pa.types.is_dictionary(arrow_type)
    replacements = {pa.string_view(): pa.large_string(), pa.binary_view(): pa.large_binary()}
    value_type = arrow_type.value_type if is_dictionary else arrow_type
    new_type = next((new for old, new in replacements.items() if old == value_type), None)
    if new_type is None:
        return series
    if is_dictionary:
        new_type = pa.dictionary(pa.int32(), new_type, arrow_type.ordered)
    if pandas_type:
        array = type(native.array)(native.array.__arrow_array__().cast(new_type))
        return nw.from_native(type(native)(array, native.index, name=native.name), series_only=True)
    return nw.from_native(native.cast(new_type), series_only=True).alias(series.name)
