"""Frames as the tables that imputation and matching work on, and back."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, Self

import numpy as np
lazy import narwhals as nw

from bandwise._utils.errors import InputError, make_name_error
from bandwise._utils.typing import Bounds, ColumnKeys, Floats, Period
from bandwise._utils.validation import require_finite
from bandwise.analysis.missing.table import MixedTable
from bandwise.data.alignment import align_rows
from bandwise.data.columns import Column, read_column
from bandwise.data.covariate import UNSEEN_CODE, Covariate, CovariateKind
from bandwise.data.encoding import (
    MAX_CATEGORIES,
    as_categories,
    check_categorical,
    encode_column,
    infer_covariate,
)
from bandwise.data.frames import make_unique_name, read_eager_frame
from bandwise.data.schema import as_list, get_covariate_index, read_weights
from bandwise.data.tables import get_series
from bandwise.estimators.bounds import check_bounds, read_bounds


@dataclass(frozen=True)
class NamedFrame:
    """An eager Narwhals frame whose columns have text names, whatever the caller's labels are."""

    frame: Any
    names: dict[Any, str]  # By the caller's label
    labels: Any = None  # pandas' index of the columns, if they were renamed

    @classmethod
    def from_native(cls, data: Any, role: str) -> Self:
        frame = read_eager_frame(data, role)
        labels = frame.columns
        if all(isinstance(label, str) for label in labels):
            return cls(frame, dict(zip(labels, labels, strict=True)))
        names = {k: k if isinstance(k, str) else make_unique_name(str(k), labels) for k in labels}
        native = frame.to_native()
        return cls(nw.from_native(native.set_axis(names.values(), axis=1)), names, native.columns)

    def get_names(self, keys: Any, role: str) -> list[str]:
        """Return the distinct names of the columns that the caller's `keys` label."""
        for key in (keys := as_list(keys)):
            if not isinstance(key, str | Integral):
                raise InputError(f"{role} must be a column name or a list of them")
            if key not in self.names:
                raise make_name_error("column", key, self.names)
        return list(dict.fromkeys(self.names[key] for key in keys))

    def rename_label(self, option: Any) -> Any:
        """Return the column's name if `option` is an integer label, and else `option`."""
        return self.names.get(option, option) if isinstance(option, Integral) else option

    def rename_keys(self, option: Any) -> Any:
        """Return `option` with the columns' names as its keys, if it is a mapping."""
        if not isinstance(option, Mapping):
            return option
        return {self.rename_label(key): value for key, value in option.items()}

    def read_column(self, name: str) -> Column:
        return read_column(get_series(self.frame, name), name)

    def read_weights(self, weights: Any, role: str) -> Floats:
        """Return ones by default. A missing weight is 0."""
        arguments = {"the frame": self.frame.to_native(), role: self.rename_label(weights)}
        values = read_weights(align_rows(arguments)[1], role, self.frame, len(self.frame))
        return np.ones(len(self.frame)) if values is None else np.nan_to_num(values)

    def to_native(self, frame: Any, added: Sequence[Any] = ()) -> Any:
        """Return `frame` under the caller's labels, followed by those `added` on its right."""
        has_text_labels = self.labels is None and all(isinstance(label, str) for label in added)
        if has_text_labels or not frame.implementation.is_pandas_like():
            return frame.to_native()
        labels = [*self.names, *added] if len(added) else self.labels
        return frame.to_native().set_axis(labels, axis=1)


@dataclass(frozen=True)
class ColumnDeclarations:
    """What `categorical`, `ordered` and `period` say about the columns, by name."""

    kinds: dict[str, CovariateKind]
    periods: dict[str, Any]

    @classmethod
    def from_options(
        cls,
        frame: NamedFrame,
        x: Sequence[str],
        y: Sequence[str],
        categorical: ColumnKeys,
        ordered: ColumnKeys,
        period: Period,
    ) -> Self:
        names = [*x, *y]

        def get_name(key: Any) -> str:
            return names[get_covariate_index(frame.rename_label(key), names)]

        kinds: dict[str, CovariateKind] = {get_name(k): "unordered" for k in as_list(categorical)}
        kinds |= {get_name(key): "ordered" for key in as_list(ordered)}
        if isinstance(period, Mapping):
            return cls(kinds, {get_name(key): value for key, value in period.items()})
        if period is not None and len(x) != 1:
            raise InputError(f"period must name its column, as in period={{{names[0]!r}: 24}}")
        return cls(kinds, dict.fromkeys(x[:1], period))


def read_mixed_table(
    frame: NamedFrame,
    names: Sequence[str],
    responses: Sequence[str],
    declarations: ColumnDeclarations,
    weights: Floats,
) -> MixedTable:
    """Read the columns `names`, of which the `responses` keep their numbers or levels."""
    covariates, columns = [], [frame.read_column(name) for name in names]
    has_several = len(set(names) - set(responses)) > 1
    for column in columns:
        kind, period = declarations.kinds.get(column.name), declarations.periods.get(column.name)
        if column.name in responses:
            covariates.append(_describe_response(column, kind, period))
        else:
            covariates.append(infer_covariate(column, kind, period, has_several))
    return encode_table(columns, covariates, weights)


def add_bounds(table: MixedTable, responses: Sequence[str], bounds: Bounds) -> MixedTable:
    """Return `table` with `bounds` on its numeric `responses`, whose values must be within them."""
    if bounds is None:
        return table
    names = []
    for column, values in zip(table.columns, table.values, strict=True):
        if column.name in responses and column.is_continuous and not column.temporal_type:
            low, high = np.nanmin(values, initial=np.inf), np.nanmax(values, initial=-np.inf)
            check_bounds(bounds, column.name, low, high)
            names.append(column.name)
    if not names:
        raise InputError("bounds is for numeric columns, but y has none")
    return replace(table, bounds=dict.fromkeys(names, read_bounds(bounds)))


def encode_table(
    columns: Sequence[Column], covariates: Sequence[Covariate], weights: Floats
) -> MixedTable:
    values = np.empty((len(columns), len(weights)))
    for row, column, covariate in zip(values, columns, covariates, strict=True):
        row[:] = encode_column(column, covariate)
        if len(row):
            require_finite([np.fmin.reduce(row), np.fmax.reduce(row)], column.name)
        if covariate.kind == "ordered":  # An unseen level has no rank.
            row[row == UNSEEN_CODE] = np.nan
    return MixedTable(tuple(covariates), values, weights)


def _describe_response(column: Column, kind: CovariateKind | None, period: Any) -> Covariate:
    if kind is None and column.logical_type != "category":
        covariate = infer_covariate(column, None, period, False)
        return covariate if covariate.temporal_type else replace(covariate, epoch=0)
    if kind is None:
        check_categorical(column)
    # Unlike a covariate, a response that is carried from a donor may have any number of levels.
    if len(levels := as_categories(column).levels) > MAX_CATEGORIES:
        return Covariate(column.name, "unordered", levels)
    return infer_covariate(column, kind, period, False)
