"""Statistical matching: add the columns of a donor survey to a recipient."""

from typing import Any

import numpy as np
from numpy.random import Generator
lazy import narwhals as nw

from bandwise._utils.errors import InputError
from bandwise._utils.typing import (
    Bandwidth,
    Bounds,
    ColumnKeys,
    ColumnLike,
    Degree,
    EagerFrame,
    Floats,
    Ints,
    Period,
)
from bandwise.analysis.missing.filling import Filler, create_draw_generator
from bandwise.analysis.missing.matching import match_column, match_donors
from bandwise.analysis.missing.table import MixedTable
from bandwise.api.column_selection import find_missing
from bandwise.api.filled_series import build_filled_series, find_example_rows
from bandwise.api.mixed_frames import (
    ColumnDeclarations,
    NamedFrame,
    add_bounds,
    encode_table,
    read_mixed_table,
)
from bandwise.data.encoding import as_categories
from bandwise.data.groups import split_classes
from bandwise.data.tables import get_series
from bandwise.estimators.options import FitOptions
from bandwise.selectors import Selector


def match(
    x: ColumnKeys,
    y: ColumnKeys,
    *,
    donor: EagerFrame,
    recipient: EagerFrame,
    by: ColumnKeys = (),
    draws: int = 0,
    seed: int | Generator | None = None,
    donor_id: str | int | None = None,
    weights: ColumnLike | None = None,
    target_weights: ColumnLike | None = None,
    categorical: ColumnKeys = (),
    ordered: ColumnKeys = (),
    period: Period = None,
    estimator: str = "auto",
    bounds: Bounds = None,
    bandwidth: Bandwidth | str | Selector = "auto",
    degree: Degree | None = None,
    kernel: str | None = None,
    local: bool | None = None,
) -> EagerFrame | list[EagerFrame]:
    """Add columns of one survey to another that shares its covariates.

    Parameters
    ----------
    x : column name or list of them
        The covariates, which both frames have.
    y : column name or list of them
        The donor's columns to add. Name columns of codes in `categorical`.
    donor, recipient : frame
    by : column name or list of them, optional
        Classes within which to match.
    draws : int, default 0
        0 gives each column's conditional mean, or its modal category. Each further draw takes all
        of `y` from one donor, whose conditional distributions are close to the recipient's.
    seed : int, optional
    donor_id : column name, optional
        With `draws`, adds a column of this name that identifies each recipient's donor: the
        donor's own column if it has one, and else its row's index from 0.
    weights, target_weights : array-like or column name, optional
        The sampling weights of the donor, and of the recipient.
    categorical, ordered, period
        As in `smooth`, for the columns of both `x` and `y`.
    bounds : pair, optional
        The lower and upper limit of every numeric column in `y`, with None for no limit.
    estimator, bandwidth, degree, kernel, local
        As in `smooth`. With a kernel fit, a donor is drawn by its kernel weight in `x`.

    Returns
    -------
    frame, or a list of `draws` frames
        The recipient with the columns added.

    See Also
    --------
    evaluate_match : Compare the result with the donor.

    Examples
    --------
    >>> donor, recipient = pl.DataFrame({"x": [1, 3, 4], "y": [2, 6, 8]}), pl.DataFrame({"x": [2]})
    >>> bw.match("x", "y", donor=donor, recipient=recipient)["y"].round(1).to_list()
    [4.0]
    """
    rng = create_draw_generator(draws, seed)
    source = NamedFrame.from_native(donor, "donor")
    target = NamedFrame.from_native(recipient, "recipient")
    options = FitOptions.from_arguments(
        degree, kernel, source.rename_keys(bandwidth), None, local, (), (), estimator, bounds
    )
    covariates, responses = read_matching_names(source, x, y)
    added = responses + _read_donor_id(source, donor_id, responses, draws)
    for name in added:
        if name in target.frame.columns:
            raise InputError(f"the recipient already has a column {name!r}: rename or drop it")
    declarations = ColumnDeclarations.from_options(
        source, covariates, responses, categorical, ordered, period
    )
    names, donor_weights = covariates + responses, source.read_weights(weights, "weights")
    donors = read_mixed_table(source, names, responses, declarations, donor_weights)
    donors = add_bounds(donors, responses, bounds)
    recipients = encode_table(
        [target.read_column(name) for name in covariates],
        donors.columns[: len(covariates)],
        target.read_weights(target_weights, "target_weights"),
    )
    classes = list(split_classes(source.get_names(by, "by"), source.frame, target.frame))
    filler = Filler(options, rng)

    if draws:
        drawn = match_donors(donors, recipients, classes, draws, filler)
        results = [[_take_donor_column(source, name, rows) for name in added] for rows in drawn]
    else:
        common = range(len(covariates))
        tables = (donors.take_columns([*common, len(common) + j]) for j in range(len(responses)))
        matched = ((table, match_column(table, recipients, classes, filler)) for table in tables)
        results = [[_build_predicted_column(source, table, values) for table, values in matched]]
    filler.warn_unsupported()
    labels = {name: label for label, name in source.names.items()}
    added_labels = [labels.get(name, name) for name in added]
    frames = [_append_columns(target, columns, added_labels) for columns in results]
    return frames if draws else frames[0]


def read_matching_names(donor: NamedFrame, x: Any, y: Any) -> tuple[list[str], list[str]]:
    covariates, responses = donor.get_names(x, "x"), donor.get_names(y, "y")
    for role, names in ("x", covariates), ("y", responses):
        if not names:
            raise InputError(f"{role} must contain at least one column name")
    if shared := [name for name in responses if name in covariates]:
        raise InputError(
            f"{shared[0]!r} is in both x and y: a covariate cannot be added by matching"
        )
    return covariates, responses


def _read_donor_id(donor: NamedFrame, donor_id: Any, responses: list[str], draws: int) -> list[str]:
    """Return the name of the column to add for `donor_id`, if any."""
    if donor_id is None:
        return []
    if not isinstance(name := donor.rename_label(donor_id), str):
        raise InputError(f"donor_id must be a column name, got {donor_id!r}")
    if not draws:
        raise InputError("donor_id needs draws of at least 1: a conditional mean has no one donor")
    if name in donor.frame.columns:
        column = donor.read_column(name)
        distinct_count = len(np.unique(as_categories(column).values))
        if find_missing(column).any() or distinct_count < len(donor.frame):
            raise InputError(
                f"donor_id={donor_id!r} must have a distinct value in every row of the donor"
            )
    return [] if name in responses else [name]


def _take_donor_column(donor: NamedFrame, name: str, rows: Ints) -> Any:
    if name in donor.frame.columns:
        return get_series(donor.frame, name)[rows]
    return nw.new_series(name, rows, backend=donor.frame.implementation)


def _build_predicted_column(donor: NamedFrame, table: MixedTable, values: Floats) -> Any:
    """Return a series of the means or modal codes `values` of the last column of `table`."""
    column, observed = table.columns[-1], table.values[-1]
    if column.is_continuous and not column.temporal_type:
        return nw.new_series(column.name, values, backend=donor.frame.implementation)
    series, rows = get_series(donor.frame, column.name), np.arange(len(values))
    if not len(values):
        return series[:0]
    if not column.is_continuous:
        return series[find_example_rows(observed, values)]
    template = series[np.full(len(values), np.nanargmax(observed))]
    return build_filled_series(template, column, observed, rows, values, False)


def _append_columns(recipient: NamedFrame, columns: list[Any], labels: list[Any]) -> Any:
    converted = (_convert_series(series, recipient.frame) for series in columns)
    return recipient.to_native(recipient.frame.with_columns(converted), labels)


def _convert_series(series: Any, frame: Any) -> Any:
    """Return `series` in the library of `frame`, to be aligned by position."""
    if series.implementation == frame.implementation:
        return series
    is_plain = series.dtype == nw.Float64
    values = series.to_numpy() if is_plain else series.to_list()
    return nw.new_series(series.name, values, backend=frame.implementation)
