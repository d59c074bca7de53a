"""Compare a matched sample with its donor."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from bandwise._utils.errors import InputError
from bandwise._utils.typing import AxesLike, ColumnKeys, ColumnLike, EagerFrame, Floats, Period
from bandwise.analysis.missing.bounds import Bound, compute_bounds
from bandwise.analysis.missing.evaluation import (
    DonorReuse,
    Marginal,
    compute_association,
    compute_distance,
    count_donor_reuse,
)
from bandwise.analysis.missing.matching import complete_covariates
from bandwise.analysis.missing.table import MixedTable
from bandwise.api.column_selection import select_columns
from bandwise.api.matching import read_matching_names
from bandwise.api.mixed_frames import (
    ColumnDeclarations,
    NamedFrame,
    encode_table,
    read_mixed_table,
)
from bandwise.api.result import Result, to_json_value
from bandwise.data.encoding import as_categories
from bandwise.data.frames import build_frame, get_library
from bandwise.reporting.table import Summary
lazy from bandwise.reporting import missing as reporting
lazy from bandwise.reporting.plots.charts import plot_charts

_DISTRIBUTION_KEYS = ("column", "distance", "donor_mean", "matched_mean", "donor_sd", "matched_sd")
_ASSOCIATION_KEYS = ("first", "second", "donor", "matched")


@dataclass(frozen=True, eq=False, repr=False)
class MatchEvaluation(Result):
    """What a match kept of the donor, and what the data leave open.

    Attributes
    ----------
    distributions : frame
        For each column of `y` and `x`: the distance between the donor's and the matched
        distribution (Kolmogorov-Smirnov, or total variation for categories), means and sds.
    associations : frame
        For each pair with a column of `y`: the correlation, correlation ratio or Cramér's V, in
        the donor and in the matched sample.
    bounds : frame
        For each column of `y` and of `z`: the `lower` and `upper` bound on their correlation, or
        for two categories on each cell's probability, and the value that matching assumes.
    reuse : dict or None
        With `donor_id`: the number of `donors`, how many are `used`, the `max_uses` of one, and
        the `effective_donors`, each averaged over the draws.
    """

    _views: Sequence[reporting.DistributionView]
    _distributions: Sequence[Sequence[Any]]
    _associations: Sequence[Sequence[Any]]
    _bounds: Sequence[Bound]
    _reuse: DonorReuse | None
    notes: Sequence[str]
    _library: str | None

    _attributes = ("reuse", "notes")

    @property
    def distributions(self) -> Any:
        return self.to_frame()

    @property
    def associations(self) -> Any:
        return build_frame(_transpose_rows(_ASSOCIATION_KEYS, self._associations), self._library)

    @property
    def bounds(self) -> Any:
        return build_frame(_transpose_rows(Bound._fields, self._bounds), self._library)

    @property
    def reuse(self) -> dict[str, float] | None:
        if self._reuse is None:
            return None
        return {key: value for key, value in self._reuse._asdict().items() if key != "use_counts"}

    def summary(self) -> Summary:
        """Return the tables of distributions, associations, bounds and reuse."""
        tables = self._distributions, self._associations, self._bounds
        return reporting.summarize_match(*tables, self._reuse, self.notes)

    def to_dict(self) -> dict[str, Any]:
        """Return the attributes for JSON, with each table as a list of rows."""
        tables = {
            "distributions": (_DISTRIBUTION_KEYS, self._distributions),
            "associations": (_ASSOCIATION_KEYS, self._associations),
            "bounds": (Bound._fields, self._bounds),
        }
        rows = {
            name: [dict(zip(keys, row, strict=True)) for row in table]
            for name, (keys, table) in tables.items()
        }
        return to_json_value(rows) | super().to_dict()

    def plot(self, ax: AxesLike | None = None) -> Any:
        """Draw the distributions of `y`, the associations, the bounds and the reuse of donors.

        Parameters
        ----------
        ax : matplotlib Axes or array of them, optional

        Returns
        -------
        array of Axes
        """
        parts = self._views, self._associations, self._bounds, self._reuse
        return plot_charts(reporting.build_match_charts(*parts), ax)

    def _get_columns(self) -> Mapping[str, Any]:
        return _transpose_rows(_DISTRIBUTION_KEYS, self._distributions)


def evaluate_match(
    x: ColumnKeys,
    y: ColumnKeys,
    *,
    donor: EagerFrame,
    matched: EagerFrame | Sequence[EagerFrame],
    z: ColumnKeys | None = None,
    donor_id: str | int | None = None,
    weights: ColumnLike | None = None,
    target_weights: ColumnLike | None = None,
    categorical: ColumnKeys = (),
    ordered: ColumnKeys = (),
    period: Period = None,
) -> MatchEvaluation:
    """Compare the result of `match` with the donor, and bound what matching cannot identify.

    Parameters
    ----------
    x, y : column name or list of them
        The covariates, with the columns of `by`, and the columns that were added.
    donor : frame
    matched : frame or list of frames
        What `match` returned. Several draws are evaluated together.
    z : column name or list of them, optional
        The recipient's own columns, whose association with `y` is bounded. The default is every
        column of `matched` that the donor lacks, but for identifiers and weights.
    donor_id : column name, optional
        The column of `matched` that identifies the donors, whose reuse is then counted.
    weights, target_weights : array-like or column name, optional
        The sampling weights of the donor, and of the recipient.
    categorical, ordered, period
        As in `smooth`, for the columns of `x`, `y` and `z`.

    Returns
    -------
    MatchEvaluation

    Examples
    --------
    >>> donor = pl.DataFrame({"x": [1, 2, 3, 4], "y": [2, 4, 6, 8]})
    >>> bw.evaluate_match("x", "y", donor=donor, matched=donor[:2]).distributions["distance"][0]
    0.5
    """
    source = NamedFrame.from_native(donor, "donor")
    frames = _read_matched_frames(matched)
    covariates, responses = read_matching_names(source, x, y)
    first, names = frames[0], covariates + responses
    identifiers = [] if donor_id is None else first.get_names(donor_id, "donor_id")
    z_names, notes = first.get_names(z, "z"), list[str]()
    if z is None:
        excluded = [*source.frame.columns, *identifiers]
        z_names, notes = _select_own_columns(first, excluded, target_weights)
    declarations = ColumnDeclarations.from_options(
        first, covariates, responses + z_names, categorical, ordered, period
    )
    donor_weights = source.read_weights(weights, "weights")
    donors = read_mixed_table(source, names, responses, declarations, donor_weights)
    shares = first.read_weights(target_weights, "target_weights")
    draws = [encode_table(list(map(f.read_column, names)), donors.columns, shares) for f in frames]
    others = read_mixed_table(first, z_names, z_names, declarations, shares)
    _require_observed_values("donor", donors)
    _require_observed_values("matched", draws[0].append_columns(others))

    stacked, count = draws[0].append_rows(*draws[1:]), len(covariates)
    views = [
        reporting.DistributionView(
            donors.columns[j], Marginal.from_column(donors, j), [Marginal.from_column(stacked, j)]
        )
        for j in (*range(count, len(names)), *range(count))
    ]
    recipients = draws[0].take_columns(range(count)).append_columns(others)
    reuse = _count_reuse(frames, identifiers[0], shares, donors) if identifiers else None
    notes.append("Where the covariates' distributions differ, those of y should differ too.")
    return MatchEvaluation(
        views[: len(responses)],
        list(map(_compare_marginals, views)),
        _list_associations(donors, stacked, count),
        _compute_association_bounds(donors, recipients, count) if z_names else [],
        reuse,
        notes,
        get_library(first.frame),
    )


def _read_matched_frames(matched: Any) -> list[NamedFrame]:
    items = matched if isinstance(matched, list | tuple) and matched else [matched]
    frames = [NamedFrame.from_native(item, "matched") for item in items]
    if len({len(frame.frame) for frame in frames}) > 1:
        raise InputError("the frames in matched must have the same number of rows")
    return frames


def _select_own_columns(
    matched: NamedFrame, excluded: list[str], weights: Any
) -> tuple[list[str], list[str]]:
    """Return the default of `z`, and a note on each column that is unusable."""
    if isinstance(weight_name := matched.rename_label(weights), str):
        excluded = [*excluded, weight_name]
    return select_columns(matched, [k for k in matched.frame.columns if k not in excluded])


def _require_observed_values(role: str, table: MixedTable) -> None:
    for j, column in enumerate(table.columns):
        if not len(table.find_observed_rows([j])):
            raise InputError(f"{role} has no value of {column.name} with a positive weight")


def _compare_marginals(view: reporting.DistributionView) -> list[Any]:
    column, donor, (matched,) = view
    distance = compute_distance(donor, matched, column.kind == "unordered")
    return [column.name, distance, *view.list_moments()]


def _list_associations(donors: MixedTable, matched: MixedTable, count: int) -> list[Sequence[Any]]:
    """Return a row for each pair of columns of which one follows the `count` covariates."""
    names = [column.name for column in donors.columns]
    return [
        (names[j], names[k], compute_association(donors, j, k), compute_association(matched, j, k))
        for j in range(count, len(names))
        for k in range(j)
    ]


def _compute_association_bounds(
    donors: MixedTable, recipients: MixedTable, count: int
) -> list[Bound]:
    rng = np.random.default_rng(0)  # A fixed seed, so that an evaluation is repeatable
    source, target = complete_covariates(donors, recipients.take_columns(range(count)), 1, rng)
    z_table = recipients.take_columns(range(count, len(recipients.columns)))
    points = target.points
    return compute_bounds(source, points.append_columns(z_table), len(points.columns), rng)


def _count_reuse(
    frames: list[NamedFrame], name: str, weights: Floats, donors: MixedTable
) -> DonorReuse:
    codes = [as_categories(frame.read_column(name)).values for frame in frames]
    donor_count = len(donors.find_observed_rows([]))
    if np.isnan(codes).any():
        raise InputError(f"donor_id={name!r} has missing values in matched")
    used = [np.unique(each, return_inverse=True)[1] for each in codes]
    if max(each.max() for each in used) >= donor_count:
        raise InputError(f"donor_id={name!r} has more distinct values than there are donors")
    return count_donor_reuse(used, weights, donor_count)


def _transpose_rows(keys: Sequence[str], rows: Sequence[Sequence[Any]]) -> dict[str, list[Any]]:
    return {key: [row[j] for row in rows] for j, key in enumerate(keys)}
