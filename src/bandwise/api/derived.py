"""Columns that are functions of others, and so are recomputed rather than imputed."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
lazy import narwhals as nw

from bandwise._utils.errors import InputError
from bandwise.analysis.formula import evaluate_formula
from bandwise.api.column_selection import find_missing
from bandwise.api.mixed_frames import NamedFrame
from bandwise.data.columns import read_column
from bandwise.data.encoding import as_numeric
from bandwise.data.tables import get_series

type Definition = str | Callable[[Any], Any] | Any  # The last is an expression of polars.


@dataclass(frozen=True)
class DerivedColumns:
    source: NamedFrame
    definitions: dict[str, Definition]  # By name, in the order of evaluation
    added: list[Any]  # The labels of those that the source lacks

    @classmethod
    def from_mapping(cls, source: NamedFrame, derived: Any) -> DerivedColumns:
        derived = {} if derived is None else derived
        if not isinstance(derived, Mapping):
            raise InputError(
                f"derived must map column names to formulas or functions, got {derived!r}"
            )
        is_polars = source.frame.implementation.is_polars()
        for label, definition in derived.items():
            is_expression = is_polars and type(definition).__name__ == "Expr"
            if not (isinstance(definition, str) or callable(definition) or is_expression):
                raise InputError(
                    f"derived[{label!r}] must be a formula or a function of the frame, "
                    f"got {type(definition).__name__}"
                )
        definitions = {source.names.get(k, str(k)): value for k, value in derived.items()}
        return cls(source, definitions, [label for label in derived if label not in source.names])

    def fill_frame(self, frame: Any) -> Any:
        """Return a version of the source's frame with the missing derived values computed."""
        for name in self.definitions:
            series = self.compute_series(frame, name)
            if name in frame.columns:
                series = _merge_series(get_series(frame, name), series)
            frame = frame.with_columns(series)
        return frame

    def compute_series(self, frame: Any, name: str) -> Any:
        definition = self.definitions[name]
        if isinstance(definition, str):
            values = evaluate_formula(
                definition, frame.columns, lambda key: as_numeric(read_column(key, key, frame))
            )
        else:
            added_count = len(frame.columns) - len(self.source.names)
            native = self.source.to_native(frame, self.added[:added_count])
            values = definition(native) if callable(definition) else definition
            if type(values).__name__ == "Expr":
                values = native.select(values).to_series()
        if np.shape(values) != (len(frame),):
            raise InputError(
                f"derived[{name!r}] must give a value for each of the {len(frame):,} rows, "
                f"but has shape {np.shape(values)}"
            )
        series = nw.from_native(values, allow_series=True, pass_through=True)
        if isinstance(series, nw.Series) and series.implementation == frame.implementation:
            return series.alias(name)
        return nw.new_series(name, np.asarray(values), backend=frame.implementation)


def _merge_series(observed: Any, computed: Any) -> Any:
    """Fill the missing values of `observed`, in its own type if that can hold the new ones."""
    is_missing = find_missing(read_column(observed, observed.name))
    if is_missing.all():
        return computed
    if not is_missing.any():
        return observed
    values = computed[rows := np.flatnonzero(is_missing)]
    if observed.dtype.is_integer() and values.dtype.is_float() and (values.to_numpy() % 1).any():
        observed = observed.cast(nw.Float64)
    if observed.implementation.is_pandas_like():
        native = observed.to_native().copy()
        native.iloc[rows] = values.to_native().astype(native.dtype).array
        return nw.from_native(native, series_only=True)
    return observed.scatter(rows, values.cast(observed.dtype))
