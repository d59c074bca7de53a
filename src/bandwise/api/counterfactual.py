"""`counterfactual`: its arguments, read in memory or in batches."""

from typing import Any

import numpy as np

from bandwise._utils.errors import InputError, make_name_error
from bandwise._utils.typing import (
    Bandwidth,
    Bounds,
    ColumnKeys,
    ColumnLike,
    CovariatesLike,
    Degree,
    Frame,
    Period,
)
from bandwise._utils.validation import validate_level
from bandwise.analysis.effects import ESTIMANDS, estimate_effect
from bandwise.api.effect import Effect, build_effect
from bandwise.api.inputs import open_batches, read_batch, read_design, read_samples
from bandwise.data.alignment import align_rows
from bandwise.data.batches import BatchedRows
from bandwise.data.groups import choose_groups, read_groups, split_groups
from bandwise.data.schema import Schema, as_list
from bandwise.data.survey import SurveyDesign, validate_design
from bandwise.data.survey_encoding import list_design_columns
from bandwise.data.tables import as_frame, collect_columns
from bandwise.estimators.options import FitOptions
from bandwise.selectors import Selector
lazy from bandwise.analysis.batched_effects import estimate_batched_effect
lazy from bandwise.data.grouped_batches import GroupedBatches


def counterfactual(
    x: CovariatesLike,
    y: ColumnLike,
    *,
    data: Frame | None = None,
    group: ColumnLike,
    treated: object,
    control: object = None,
    estimand: str = "att",
    cluster: ColumnLike | None = None,
    design: SurveyDesign | None = None,
    by: ColumnLike | None = None,
    fixed_target: bool = False,
    level: float = 0.95,
    weights: ColumnLike | None = None,
    degree: Degree | None = None,
    kernel: str | None = None,
    bandwidth: Bandwidth | str | Selector = "auto",
    period: Period = None,
    local: bool | None = None,
    categorical: ColumnKeys = (),
    ordered: ColumnKeys = (),
    estimator: str = "auto",
    bounds: Bounds = None,
) -> Effect:
    """Compare two groups conditional on the covariates: a causal effect under unconfoundedness.

    Each group is fitted with the other as its target. Other parameters are as for `smooth`.

    Parameters
    ----------
    group : column name or array-like
        Which group each row is in.
    treated, control
        The two groups' values. `control` is needed only if there are more than two groups.
    estimand : {"att", "atc", "ate"}, default "att"
        The average effect on the treated, on the controls, or on both.
    cluster : column name or array-like, optional
        Short for ``design=SurveyDesign(clusters=cluster)``.
    design : SurveyDesign, optional
        How the rows of both groups were sampled.
    by : column name or array-like, optional
        Estimate the effect at each of its levels, as `subgroups`.
    fixed_target : bool, default False
        Condition on the covariates: the effect on these rows, not on their population.
    level : float, default 0.95

    Examples
    --------
    >>> x, y, group = [1, 2, 3, 4, 2, 3], [1, 2, 3, 4, 7, 8], [0, 0, 0, 0, 1, 1]
    >>> round(bw.counterfactual(x, y, group=group, treated=1).estimate, 3)
    5.0
    """
    validate_level(level)
    validate_design(design)
    if not isinstance(estimand, str) or estimand.lower() not in ESTIMANDS:
        raise make_name_error("estimand", estimand, ESTIMANDS)
    if cluster is not None and design is not None:
        raise InputError("cluster cannot be combined with design: give it as the design's clusters")
    design = design if cluster is None else SurveyDesign(clusters=cluster)
    options = FitOptions.from_arguments(
        degree, kernel, bandwidth, period, local, categorical, ordered, estimator, bounds
    )
    estimand, fixed_target = estimand.lower(), bool(fixed_target)
    if design is None and by is None and (batches := open_batches(data, x, y, group, weights)):
        schema, source, _ = read_samples(x, y, batches, None, weights, None, options)
        _check_roles(schema, y, group)
        assert isinstance(source, BatchedRows)
        grouped = GroupedBatches.from_rows(source, str(group), treated, control)
        analysis = estimate_batched_effect(schema, grouped, estimand, options, fixed_target, level)
        return build_effect(schema, analysis, None, grouped.row_count, grouped.encoder)
    arguments = {"data": data, "x": x, "y": y, "weights": weights, "group": group, "by": by}
    data, x, y, weights, group, by, design = align_rows(
        arguments | {"design" if cluster is None else "cluster": design}
    )
    if hasattr(frame := as_frame(data), "collect"):
        names = [key for key in (*as_list(x), y, weights, group, by) if isinstance(key, str)]
        data = frame = collect_columns(frame, [*names, *list_design_columns(design)])
    schema, rows = read_batch(x, y, data, weights, options)
    _check_roles(schema, y, group)
    labels = read_groups(group, "group", frame, len(rows.y))
    groups = split_groups(labels, choose_groups(labels, treated, control), rows)
    column = None if by is None else read_groups(by, "by", frame, len(rows.y))
    used_indices = np.concatenate(groups.indices)
    encoded = read_design(design, frame, rows, "design", used_indices) if design else None
    analysis = estimate_effect(
        schema, rows, groups, estimand, options, encoded, fixed_target, level
    )
    return build_effect(schema, analysis, column, len(rows.y), None)


def _check_roles(schema: Schema, y: Any, group: Any) -> None:
    for role, name in (("the response", y), ("the group", group)):
        if isinstance(name, str) and name in (schema.keys or ()):
            raise InputError(f"{name} is {role}, so it cannot be a covariate too")
