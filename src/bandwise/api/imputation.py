"""Fill in the missing values of a frame."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from bandwise._utils.errors import InputError, warn_user
from bandwise._utils.typing import (
    Bandwidth,
    Bounds,
    ColumnKeys,
    ColumnLike,
    Degree,
    EagerFrame,
    Period,
)
from bandwise.analysis.missing.chain import Completions
from bandwise.analysis.missing.filling import Filler, create_draw_generator
from bandwise.analysis.missing.imputation import impute_table
from bandwise.analysis.missing.table import MixedTable
from bandwise.api.column_selection import find_missing, select_columns
from bandwise.api.derived import Definition, DerivedColumns
from bandwise.api.filled_series import build_filled_series
from bandwise.api.imputations import Imputations
from bandwise.api.mixed_frames import ColumnDeclarations, NamedFrame, add_bounds, read_mixed_table
from bandwise.data.columns import MAX_EXACT_INTEGER
from bandwise.data.encoding import MAX_CATEGORIES
from bandwise.data.schema import as_list
from bandwise.data.tables import get_series
from bandwise.estimators.options import FitOptions
from bandwise.selectors import Selector


def impute(
    x: ColumnKeys | None = None,
    y: ColumnKeys | None = None,
    *,
    data: EagerFrame,
    draws: int = 0,
    seed: int | Generator | None = None,
    derived: Mapping[str, Definition] | Mapping[int, Definition] | None = None,
    weights: ColumnLike | None = None,
    categorical: ColumnKeys = (),
    ordered: ColumnKeys = (),
    period: Period = None,
    estimator: str = "auto",
    bounds: Bounds = None,
    bandwidth: Bandwidth | str | Selector = "auto",
    degree: Degree | None = None,
    kernel: str | None = None,
    local: bool | None = None,
) -> EagerFrame | Imputations:
    """Fill in missing values, which are assumed to be missing at random.

    Each column is filled from all the others in `x` and `y`. Observed values, types, the index and
    the order of the rows do not change.

    Parameters
    ----------
    x : column name or list of them, optional
        The predictors. The default is every column but the weights, identifiers and empty columns,
        of which the last two are reported in a warning.
    y : column name or list of them, optional
        The columns to fill. The default is every incomplete one, with the same exceptions.
    data : frame
    draws : int, default 0
        0 fills in conditional means, or modal categories. More give multiple imputations, which
        carry the error and the models' uncertainty: see `pool`.
    seed : int, optional
    derived : dict, optional
        For each column that is a function of others, a formula such as ``"wgt / hgt^2"``, or a
        function of the completed frame. Its missing values are computed, and not imputed.
    weights : array-like or column name, optional
        Sampling weights. A row of weight 0 is filled, but informs no other.
    categorical, ordered, period
        As in `smooth`, for the columns of both `x` and `y`.
    bounds : pair, optional
        The lower and upper limit of every numeric column in `y`, with None for no limit.
    estimator, bandwidth, degree, kernel, local
        As in `smooth`. With a kernel fit each column is filled from `x` alone, and a draw is the
        value of a donor that is chosen by its kernel weight.

    Returns
    -------
    frame, or Imputations
        Means are fractions, so they turn a column of integers into floats. With `draws`, a list
        of that many frames, which has the methods `summary`, `plot` and `plot_convergence`.

    Examples
    --------
    >>> data = pl.DataFrame({"x": [1, 2, 3, 4], "y": [2, None, 6, 8]})
    >>> bw.impute("x", "y", data=data)["y"].round(1).to_list()
    [2.0, 4.0, 6.0, 8.0]
    >>> [frame["y"].null_count() for frame in bw.impute("x", "y", data=data, draws=2, seed=1)]
    [0, 0]
    """
    rng, frame = create_draw_generator(draws, seed), NamedFrame.from_native(data, "data")
    options = FitOptions.from_arguments(
        degree, kernel, frame.rename_keys(bandwidth), None, local, (), (), estimator, bounds
    )
    derivation, weights = DerivedColumns.from_mapping(frame, derived), frame.rename_label(weights)
    declared = [frame.rename_label(key) for key in (*as_list(categorical), *as_list(ordered))]
    roles = _assign_roles(frame, x, y, list(derivation.definitions), weights, declared)
    # Any column may be declared, so that one set of options serves whichever are named.
    others = [name for name in frame.frame.columns if name not in roles.x]
    declarations = ColumnDeclarations.from_options(
        frame, roles.x, others, categorical, ordered, period
    )
    names = list(dict.fromkeys([*(name for name in roles.x if name not in roles.y), *roles.y]))
    row_weights = frame.read_weights(weights, "weights")
    table = read_mixed_table(frame, names, roles.y, declarations, row_weights)
    table = _drop_empty_columns(frame, table, roles, is_weighted=weights is not None)
    table, filler = add_bounds(table, roles.y, bounds), Filler(options, rng)
    informative = [] if filler.is_kernel_named else _find_informative(derivation, table)
    if informative:
        extra = read_mixed_table(frame, informative, informative, declarations, table.weights)
        table = table.append_columns(extra)

    indices = {column.name: j for j, column in enumerate(table.columns)}
    responses = [indices[name] for name in roles.y if np.isnan(table.values[indices[name]]).any()]
    covariates = [indices[name] for name in roles.x if name in indices]
    derived_indices = [indices[name] for name in informative]
    completions = impute_table(table, responses, covariates, derived_indices, draws, filler)
    frames = []
    for draw in range(max(draws, 1)):
        filled = _fill_frame(frame, table, completions, responses, draw, is_drawn=draws > 0)
        frames.append(frame.to_native(derivation.fill_frame(filled), derivation.added))
    if roles.notes:
        warn_user("; ".join(roles.notes))
    filler.warn_unsupported()
    if not draws:
        return frames[0]
    notes = list(roles.notes)
    if outcomes := ", ".join(repr(table.columns[j].name) for j in completions.outcomes):
        notes.append(f"Draws are weighted by the likelihood of the nonlinear outcomes {outcomes}")
    return Imputations(frames, table, completions, responses, notes)


class _Roles(NamedTuple):
    x: list[str]
    y: list[str]
    notes: list[str]


def _assign_roles(
    frame: NamedFrame, x: Any, y: Any, derived: list[str], weights: Any, declared: list[Any]
) -> _Roles:
    predictors, responses = frame.get_names(x, "x"), frame.get_names(y, "y")
    if y is not None and not responses:
        raise InputError("y must contain at least one column name, or be None")
    usable, notes = list[str](), list[str]()
    if x is None or y is None:
        weight_name = weights if isinstance(weights, str) else None
        excluded = {*predictors, *responses, *derived, weight_name}
        candidates = [name for name in frame.frame.columns if name not in excluded]
        if x is not None:  # Only the incomplete ones are of interest.
            candidates = [name for name in candidates if _is_incomplete(frame, name)]
        usable, notes = select_columns(frame, candidates if len(frame.frame) else [], declared)
    if y is None:
        responses = [name for name in (*predictors, *usable) if _is_incomplete(frame, name)]
    if x is None:
        predictors = list(dict.fromkeys([*usable, *responses]))
    predictors = [name for name in predictors if name not in derived]
    responses = [name for name in responses if name not in derived]
    return _Roles(predictors, responses, notes)


def _is_incomplete(frame: NamedFrame, name: str) -> bool:
    series = get_series(frame.frame, name)
    if series.null_count():
        return True
    return series.dtype.is_float() and bool(find_missing(frame.read_column(name)).any())


def _drop_empty_columns(
    frame: NamedFrame, table: MixedTable, roles: _Roles, *, is_weighted: bool
) -> MixedTable:
    """Drop the predictors that have no values, and refuse a response that cannot be imputed."""
    indices, has_weight = [], table.weights > 0
    for j, column in enumerate(table.columns):
        name, values = column.name, table.values[j]
        if not (has_weight & ~np.isnan(values)).any() and len(values):
            qualifier = " of positive weight" if is_weighted else ""
            if name in roles.y:
                raise InputError(f"{name} has no observed values{qualifier} to impute from")
            roles.notes.append(f"{name!r} has no values{qualifier}, and is left out")
            continue
        indices.append(j)
        is_integer = name in roles.y and get_series(frame.frame, name).dtype.is_integer()
        if is_integer and (np.abs(values) >= MAX_EXACT_INTEGER).any():
            raise InputError(f"{name} has integers too long for floats: is it an ID?")
        if len(column.levels) > MAX_CATEGORIES and len(roles.y) > 1:
            raise InputError(
                f"{name} has {len(column.levels):,} categories; beside other columns in y the "
                f"limit is {MAX_CATEGORIES:,}"
            )
    return table.take_columns(indices)


def _find_informative(derivation: DerivedColumns, table: MixedTable) -> list[str]:
    """Return the derived columns that are observed in a row where their value depends on a draw."""
    frame = derivation.source
    names = [name for name in derivation.definitions if name in frame.frame.columns]
    if not names:
        return []
    rows = {j: np.flatnonzero(np.isnan(values)) for j, values in enumerate(table.values)}
    rows = {j: indices for j, indices in rows.items() if len(indices)}
    extremes = {
        j: np.outer([np.nanmin(table.values[j]), np.nanmax(table.values[j])], np.ones(len(indices)))
        for j, indices in rows.items()
    }
    completions = Completions(rows, extremes, [])
    lowest, highest = (
        derivation.fill_frame(_fill_frame(frame, table, completions, list(rows), i, is_drawn=True))
        for i in range(2)
    )

    def is_informative(name: str) -> bool:
        first, second = (derivation.compute_series(f, name).to_numpy() for f in (lowest, highest))
        is_observed = ~find_missing(frame.read_column(name)) & (table.weights > 0)
        return bool((first[is_observed] != second[is_observed]).any())

    return list(filter(is_informative, names))


def _fill_frame(
    frame: NamedFrame,
    table: MixedTable,
    completions: Completions,
    columns: Sequence[int],
    draw: int,
    *,
    is_drawn: bool,
) -> Any:
    filled = []
    for j in columns:
        column, rows, values = table.columns[j], completions.rows[j], completions.values[j][draw]
        series = get_series(frame.frame, column.name)
        filled.append(build_filled_series(series, column, table.values[j], rows, values, is_drawn))
    return (frame.frame.with_columns(filled) if filled else frame.frame).clone()
