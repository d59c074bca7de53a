"""The user's arguments, validated and encoded as rows of floats."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from bandwise._utils.errors import InputError, make_name_error
from bandwise._utils.typing import Floats
from bandwise.data.alignment import align_rows
from bandwise.data.array_view import retain_rows
from bandwise.data.batches import BatchedRows, Batches
from bandwise.data.columns import Column, as_array, read_column, require_row_count
from bandwise.data.covariate import Covariate, CovariateKind
from bandwise.data.dask_collections import is_dask
from bandwise.data.distinct import find_distinct_columns, is_evidently_continuous
from bandwise.data.encoding import as_numeric, encode_column, infer_covariate
from bandwise.data.frames import get_library
from bandwise.data.partitions import Partitions, list_named_columns
from bandwise.data.rows import RowBatch, RowSource
from bandwise.data.tables import as_frame, collect_columns, get_column_names, get_series
from bandwise.numerics.arrays import as_readonly

MAX_COVARIATES = 200


@dataclass(frozen=True)
class Schema:
    """The covariates and the response of a fit."""

    covariates: tuple[Covariate, ...]
    response: str
    # The frame's own names for the covariates, if they came from one.
    keys: tuple[Any, ...] | None
    library: str | None = None  # Of that frame, for the frames that results return

    @property
    def is_univariate(self) -> bool:
        """Whether x is one continuous covariate."""
        return len(self.covariates) == 1 and self.covariates[0].is_continuous

    @property
    def names(self) -> list[str]:
        return [covariate.name for covariate in self.covariates]

    @property
    def continuous_names(self) -> list[str]:
        return [covariate.name for covariate in self.covariates if covariate.is_continuous]

    def squeeze_axis(self, values: Floats) -> Floats:
        """Drop the last axis, that of the covariates, as results do for one continuous one."""
        return values[..., 0] if self.is_univariate else values

    def encode_x(self, x: Any) -> Floats:
        """Encode evaluation points, from an array-like or a frame with the covariates' columns."""
        if isinstance(x, dict):
            (x,) = align_rows({"x": x}, columns=self.keys)
        frame = as_frame(x)
        if frame is not None and self.keys is not None:
            return self._stack_columns(_read_frame_columns(frame, self.keys))
        if frame is None and len(self.covariates) > 1 and as_array(x, "x").ndim == 1:
            x = [x]  # One evaluation point
        return self._stack_columns(_read_covariates(x, None)[0])

    def _stack_columns(self, columns: list[Column]) -> Floats:
        if len(columns) != len(self.covariates):
            names = ", ".join(self.names)
            raise InputError(f"expected a column for each of {names}, but got {len(columns)}")
        _require_equal_lengths(columns)
        encoded = [encode_column(*pair) for pair in zip(columns, self.covariates, strict=True)]
        return as_readonly(encoded[0][:, None] if len(encoded) == 1 else np.column_stack(encoded))

    def encode_source(self, x: Any, y: Any, weights: Any, data: Any) -> RowBatch:
        frame = _collect_frame(data, x, y, weights)
        columns = _read_covariates(x, frame)[0]
        return self.encode_batch(columns, read_column(y, "y", frame), weights, frame)

    def encode_batch(
        self, columns: list[Column], response: Column, weights: Any, frame: Any
    ) -> RowBatch:
        _require_equal_lengths([*columns, response])
        y, x = as_numeric(response), self._stack_columns(columns)
        return RowBatch(x, y, read_weights(weights, "weights", frame, len(y)))

    def encode_target(self, x: Any, weights: Any) -> RowSource:
        """A target: covariates and weights, with a y of zeros that takes no memory."""
        arguments = {"target": x, "target_weights": weights}
        x, weights = align_rows(arguments, lazy=True, columns=self.keys)
        if is_dask(x):
            weight_names = list_named_columns(x, target_weights=weights)
            x = Partitions.from_collection(x, self.keys and [*self.keys, *weight_names])
        if isinstance(x, Batches):
            return BatchedRows(x, partial(self._encode_target_batch, weights))
        return retain_rows(self._encode_target_batch(weights, x))

    def _encode_target_batch(self, weights: Any, x: Any) -> RowBatch:
        frame = as_frame(x)
        if frame is not None and self.keys is not None and isinstance(weights, str):
            x = frame = collect_columns(frame, [*self.keys, weights])
        return self.attach_weights(self.encode_x(x), weights, frame)

    def attach_weights(self, x_eval: Floats, weights: Any, frame: Any = None) -> RowBatch:
        _, weights = align_rows({"target": frame, "target_weights": weights}, columns=self.keys)
        w = read_weights(weights, "target_weights", frame, len(x_eval))
        return RowBatch(x_eval, as_readonly(np.zeros(len(x_eval))), w)


def read_source(
    x: Any, y: Any, data: Any, weights: Any, period: Any, categorical: Any, ordered: Any
) -> tuple[Schema, RowSource]:
    if is_dask(data):
        data = Partitions.from_collection(data, list_named_columns(data, x=x, y=y, weights=weights))
    frame = _collect_frame(data.read_first() if isinstance(data, Batches) else data, x, y, weights)
    columns, keys = _read_covariates(x, frame)
    if not 1 <= len(columns) <= MAX_COVARIATES:
        raise InputError(f"x has {len(columns):,} covariates; it may have 1 to {MAX_COVARIATES}")
    names = [column.name for column in columns]
    if len(set(names)) < len(names):
        raise InputError(f"the covariate {max(names, key=names.count)!r} is given twice")
    declared: dict[int, CovariateKind] = {}
    declared |= {get_covariate_index(key, names): "unordered" for key in as_list(categorical)}
    declared |= {get_covariate_index(key, names): "ordered" for key in as_list(ordered)}
    periods = _index_periods(period, names)
    is_univariate = len(columns) == 1 and not declared and columns[0].logical_type != "category"
    needs_levels = isinstance(data, Batches) and not is_univariate  # Levels may vary by batch.
    if needs_levels and (declared or not all(map(is_evidently_continuous, columns))):
        columns = find_distinct_columns(data, partial(_read_batch_covariates, x))
    covariates = tuple(
        infer_covariate(column, declared.get(j), periods.get(j), len(columns) > 1)
        for j, column in enumerate(columns)
    )
    response = read_column(y, "y", frame)
    library = get_library(getattr(frame, "native", frame), x, y)
    schema = Schema(covariates, response.name, keys, library)
    if not isinstance(data, Batches):
        return schema, retain_rows(schema.encode_batch(columns, response, weights, frame))
    return schema, BatchedRows(data, partial(schema.encode_source, x, y, weights))


def read_weights(weights: Any, name: str, frame: Any, row_count: int) -> Floats | None:
    if weights is None:
        return None
    w = as_numeric(read_column(weights, name, frame))
    require_row_count(name, len(w), row_count)
    if row_count and (np.fmin.reduce(w) < 0 or np.fmax.reduce(w) == np.inf):
        row = np.flatnonzero((w < 0) | np.isinf(w))[0]
        raise InputError(f"{name} must be finite and not negative, but position {row} has {w[row]}")
    return w


def as_list(names: Any) -> list[Any]:
    if names is None:
        return []
    return list(names) if isinstance(names, Iterable) and not isinstance(names, str) else [names]


def get_covariate_index(key: Any, names: Sequence[str]) -> int:
    """The index of the covariate that `key` names or numbers."""
    if str(key) in names:
        return names.index(str(key))
    if isinstance(key, int | np.integer) and 0 <= key < len(names):
        return int(key)
    raise make_name_error("covariate", key, names)


def _index_periods(period: Any, names: Sequence[str]) -> dict[int, Any]:
    if isinstance(period, Mapping):
        return {get_covariate_index(key, names): value for key, value in period.items()}
    if period is not None and len(names) > 1:
        raise InputError(f"period must name its covariate, as in period={{{names[0]!r}: 24}}")
    return {0: period}


def _collect_frame(data: Any, *arguments: Any) -> Any:
    if data is None:
        return None
    frame = as_frame(data)
    if frame is None:
        raise InputError(f"data must be a data frame, not {type(data).__name__}")
    for argument in arguments:
        if isinstance(argument, int):
            raise InputError(f"a column's name must be text, not {argument!r}: rename the columns")
    names = [name for argument in arguments for name in _list_column_names(argument)]
    return collect_columns(frame, names)


def _list_column_names(argument: Any) -> list[str]:
    if isinstance(argument, list | tuple) and all(isinstance(name, str) for name in argument):
        return list(argument)
    return [argument] if isinstance(argument, str) else []


def _read_covariates(x: Any, frame: Any) -> tuple[list[Column], tuple[Any, ...] | None]:
    """The columns of x, and their names in the frame that holds them."""
    if frame is not None and _holds_column_names(x, frame):
        x = list(x)  # Names, as in `frame.columns[:2]`.
    if isinstance(x, str) or (frame is not None and _list_column_names(x)):
        keys = tuple(_list_column_names(x))
        return [read_column(key, "x", frame) for key in keys], keys
    x_frame = as_frame(x)
    if x_frame is not None:
        keys = tuple(get_column_names(x_frame))
        return _read_frame_columns(x_frame, keys), keys
    if isinstance(x, np.ndarray | list | tuple):
        x = as_array(x, "x")
        if x.ndim == 2 and x.shape[1] != 1:
            if x.shape[1] > MAX_COVARIATES:
                raise InputError(f"x has shape {x.shape}; the limit is {MAX_COVARIATES} covariates")
            return [read_column(x[:, j], f"x{j}") for j in range(x.shape[1])], None
    column = read_column(x, "x")
    return [column], None if column.name == "x" else (column.name,)


def _read_frame_columns(frame: Any, keys: tuple[Any, ...]) -> list[Column]:
    frame = collect_columns(frame, list(keys))
    return [read_column(get_series(frame, key), str(key)) for key in keys]


def _read_batch_covariates(x: Any, batch: Any) -> list[Column]:
    return _read_covariates(x, _collect_frame(batch, x))[0]


def _holds_column_names(names: Any, frame: Any) -> bool:
    if getattr(names, "dtype", None) not in (object, "str"):
        return False
    column_names = get_column_names(frame)
    return len(names) <= len(column_names) and all(name in column_names for name in names)


def _require_equal_lengths(columns: list[Column]) -> None:
    first = columns[0]
    for column in columns[1:]:
        if len(column.values) != len(first.values):
            raise InputError(
                f"{first.name} has {len(first.values):,} rows but {column.name} has "
                f"{len(column.values):,}: they must have the same length"
            )
