"""Combine the analyses of multiply imputed data."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
lazy import narwhals as nw

from bandwise._utils.errors import InputError
from bandwise._utils.typing import Floats, Frame, NumbersLike
from bandwise.api.estimate import Estimate
from bandwise.api.estimate_table import EstimateTable
from bandwise.data.alignment import align_rows
from bandwise.data.columns import read_column
from bandwise.data.encoding import as_numeric
from bandwise.data.frames import get_library
from bandwise.data.tables import as_frame, get_column_names, get_series
from bandwise.inference.intervals import compute_critical_value
from bandwise.inference.pooling import combine_imputations
from bandwise.reporting.table import Summary, Table

type PooledValues = NumbersLike | Frame | Sequence[NumbersLike | Frame]


@dataclass(frozen=True, repr=False, kw_only=True)
class PooledEstimate(Estimate):
    """An `Estimate` with its degrees of freedom `df`, and the fraction `missing_information`."""

    df: float
    missing_information: float

    _attributes = (*Estimate._attributes, "df", "missing_information")  # type: ignore[assignment]

    def summary(self) -> Summary:
        """Return the estimate, its uncertainty, and the share of it that missing values cause."""
        summary = super().summary()
        rows = [("Degrees of freedom", self.df), ("Missing information", self.missing_information)]
        return Summary(summary.title, [Table([*summary.tables[0].rows, *rows])])


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class PooledTable(EstimateTable):
    """An `EstimateTable` with the arrays `df` and `missing_information`."""

    df: Floats
    missing_information: Floats

    _extra_columns = ("df", "missing_information")


def pool(
    estimates: PooledValues,
    variances: PooledValues,
    *,
    complete_df: float | None = None,
    level: float = 0.95,
) -> PooledEstimate | PooledTable:
    """Combine the estimates from m imputed data sets by Rubin's rules.

    Parameters
    ----------
    estimates : array-like of shape (m,) or (m, k)
        Each data set's estimate or coefficients. A frame, or a list of dicts or of pandas series,
        gives their labels too.
    variances : array-like of shape (m,), (m, k) or (m, k, k)
        The squared standard errors, or the covariance matrices. Labels are matched by name.
    complete_df : float, optional
        The degrees of freedom of one analysis, such as n - k. The default is a large sample.
    level : float, default 0.95

    Returns
    -------
    Estimate, or EstimateTable for k coefficients
        With `df`, the degrees of freedom of Barnard and Rubin, and `missing_information`, the
        fraction of the information that is missing. Without covariance matrices, `covariance` is
        NaN off its diagonal.

    Examples
    --------
    >>> round(bw.pool([1, 2, 3], [0.4, 0.5, 0.6]).se, 3)
    1.354
    """
    if get_library(estimates):  # pandas objects must list the imputations in one order.
        estimates, variances = align_rows(
            {"estimates": estimates, "variances": variances}, columns=None
        )
    values, labels = _read_results(estimates, "estimates", None)
    within, _ = _read_results(variances, "variances", labels)
    _validate_results(values, within)
    is_valid = isinstance(complete_df, Real) and not isinstance(complete_df, bool)
    if complete_df is not None and not (is_valid and complete_df > 0):
        raise InputError(f"complete_df must be a positive number or None, got {complete_df!r}")
    is_scalar, title = values.ndim == 1, f"Pooled over {len(values)} imputations"
    if is_scalar:
        values, within = values[:, None], within[:, None]
    estimate, se, correlation, df, information = combine_imputations(
        values, within, complete_df or np.inf
    )
    # With no variance within the imputations, df is 0 and the interval is unbounded.
    margin = se * [compute_critical_value(level, each) if each else np.inf for each in df]
    if is_scalar:
        interval = (estimate - margin).item(), (estimate + margin).item()
        fields = estimate.item(), se.item(), interval, level, title
        return PooledEstimate(*fields, df=df.item(), missing_information=information.item())
    with np.errstate(over="ignore"):
        covariance = correlation * np.outer(se, se)
    return PooledTable(
        labels=labels or list(range(len(se))),
        estimate=estimate,
        se=se,
        interval=(estimate - margin, estimate + margin),
        covariance=covariance,
        level=level,
        title=title,
        label_name="term",
        reference=0.0,
        library=get_library(estimates),
        df=df,
        missing_information=information,
    )


def _read_results(
    results: Any, name: str, labels: list[Any] | None
) -> tuple[Floats, list[Any] | None]:
    """Return an array with a row for each imputation, in the order of `labels`, and its labels."""
    if (frame := as_frame(results)) is not None:
        columns, labels = _read_labelled(frame, name, labels)
        return columns.T, labels
    if isinstance(results, list | tuple) and results and all(map(_has_labels, results)):
        rows = []
        for item in results:
            if nw.dependencies.is_pandas_dataframe(item):  # A covariance matrix
                row, labels = _read_labelled(item.to_dict("series"), name, labels)
                rows.append(row[:, [item.index.get_loc(label) for label in labels]])
            else:
                row, labels = _read_labelled({k: [v] for k, v in item.items()}, name, labels)
                rows.append(row[:, 0])
        return np.array(rows), labels
    try:
        array = np.asarray(results, dtype=float)
    except TypeError, ValueError:
        raise InputError(f"{name} must be numbers, with one shape for every imputation") from None
    return np.atleast_1d(np.where(np.ma.getmask(results), np.nan, array)), labels


def _has_labels(item: Any) -> bool:
    return isinstance(item, Mapping) or get_library(item) == "pandas"


def _read_labelled(frame: Any, name: str, labels: Sequence[Any] | None) -> tuple[Floats, list[Any]]:
    own_labels = get_column_names(frame)
    if labels is not None and set(own_labels) != set(labels):
        different = ", ".join(sorted(map(repr, set(own_labels) ^ set(labels))))
        raise InputError(
            f"{name} must have the same labels in every imputation, but {different} differ"
        )
    labels = list(labels or own_labels)
    return np.array([as_numeric(read_column(get_series(frame, k), name)) for k in labels]), labels


def _validate_results(values: Floats, within: Floats) -> None:
    if len(values) != len(within):
        raise InputError(f"there are {len(values)} estimates but {len(within)} variances")
    if len(values) < 2:
        raise InputError(f"pool needs the estimates of at least two imputations, got {len(values)}")
    shapes = values.shape, values.shape + values.shape[1:]
    if values.ndim > 2 or not values.size or within.shape not in shapes:
        raise InputError(
            "estimates must have shape (m,) or (m, k), and variances the same or (m, k, k); "
            f"got {values.shape} and {within.shape}"
        )
    diagonals = within.diagonal(axis1=1, axis2=2) if within.ndim == 3 else within
    if not (np.isfinite(values).all() and np.isfinite(within).all() and diagonals.min() >= 0):
        raise InputError("estimates and variances must be finite, and variances not negative")
