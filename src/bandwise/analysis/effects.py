"""Treatment effects and gaps: fit the groups, compare them, and collect the numbers."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bandwise._utils.errors import InputError
from bandwise._utils.typing import Floats, Interval
from bandwise.analysis.aggregated_effects import sum_aggregated_points
from bandwise.analysis.effect_sums import EffectSums
from bandwise.analysis.group_fits import GroupData, ResponseRange, compute_residuals, fit_groups
from bandwise.analysis.population import MAX_ROWS_FOR_INFLUENCE
from bandwise.analysis.potential_outcomes import GroupComparison
from bandwise.data.groups import GroupSplit
from bandwise.data.rows import RowBatch
from bandwise.data.schema import Schema
from bandwise.data.survey import EncodedDesign
from bandwise.estimators.model import BandModel, FittedModel
from bandwise.estimators.options import FitOptions
from bandwise.estimators.pipeline import add_pilot
from bandwise.inference.influence import Inference, MeanModel
from bandwise.inference.kernel_mean import KernelMeanModel, build_kernel_mean_model
from bandwise.inference.sampling import (
    build_sampled_rows,
    build_tie_design,
    find_tied_rows,
    have_correlated_errors,
)
from bandwise.inference.score import compute_ratio_interval
from bandwise.inference.variance import Variance
lazy from bandwise.inference.guided_mean import GuidedMeanModel

ESTIMANDS = {"att": (1,), "atc": (0,), "ate": (1, 0)}  # The groups averaged over; 1 is the treated.


@dataclass(frozen=True, eq=False, repr=False)
class EffectStatistics:
    """The numbers that `Effect` documents."""

    estimand: str
    estimate: float
    se: float
    interval: Interval
    level: float
    treated_mean: float
    control_mean: float
    observed: float
    counterfactual: float
    gap: float
    explained: float
    unexplained: float
    unsupported: float
    group: str
    treated: object
    control: object
    n_treated: int
    n_control: int
    dropped: int
    clusters: int | None
    effective_n_treated: float
    effective_n_control: float
    fixed_target: bool


class GroupFit(NamedTuple):
    """One group's model, whose target is the other group with its own y."""

    model: BandModel
    source_label: object
    target_label: object
    target_group: int


class GroupSummary(NamedTuple):
    """What an effect reports of its groups. Index 0 is the control group, and 1 the treated."""

    name: str
    labels: list[object]
    row_counts: list[int]
    unsupported: Floats  # The share of each group's weight outside the other's support
    dropped: int
    cluster_count: int | None


@dataclass(frozen=True, eq=False)
class EffectAnalysis:
    statistics: EffectStatistics
    fits: list[GroupFit]
    means: Inference  # The control mean, the treated mean and the effect
    unit: float  # Of y in `means`
    y_min: float
    design: EncodedDesign | None
    _comparison: GroupComparison | Callable[[], GroupComparison]

    @property
    def is_in_memory(self) -> bool:
        return not callable(self._comparison)

    @cached_property
    def comparison(self) -> GroupComparison:
        """The groups' rows. Rows that were read in batches are loaded, and fitted again."""
        return self._comparison() if callable(self._comparison) else self._comparison


def estimate_effect(
    schema: Schema,
    rows: RowBatch,
    groups: GroupSplit,
    estimand: str,
    options: FitOptions,
    design: EncodedDesign | None,
    fixed_target: bool,
    level: float,
) -> EffectAnalysis:
    """`design` has all of `rows`."""
    batches, labels = [rows.take(indices) for indices in groups.indices], groups.labels
    response, cluster_count = ResponseRange.from_batches(batches), _count_clusters(design, groups)
    bounds, unit = response.resolve_bounds(options.bounds, schema.response), response.unit
    designs = [design and design.take(indices) for indices in groups.indices]
    data, targets = GroupData(schema, labels, batches, bounds, designs), ESTIMANDS[estimand]
    fitted = fit_groups(data, [1 - g for g in targets], options)
    models = {g: add_pilot(model) for g, model in fitted.items()}
    design = design or _infer_panel_design(rows, groups, models)
    residuals = {
        g: compute_residuals(data, g, models, options) / unit for g in targets if fixed_target
    }
    control, treated = (
        build_sampled_rows(batch, indices, design, response.is_binary)
        for batch, indices in zip(batches, groups.indices, strict=True)
    )
    comparison = GroupComparison(
        (control, treated),
        design or EncodedDesign.from_row_count(len(rows.y)),
        targets,
        {g: _build_mean_model(model) for g, model in models.items()},
        unit,
        models[1 - targets[0]].mean_bounds,
        residuals or None,
    )
    unsupported, counts = np.zeros(2), [len(batch.y) for batch in batches]
    for g in targets:
        is_unsupported = models[1 - g].check_support(batches[g].x, includes_cells=True)
        unsupported[g] = np.average(is_unsupported, weights=batches[g].w)
    # Only the rows give a design's errors, and the corrections for few rows or rare events.
    needs_rows = design or response.is_binary or min(counts) <= MAX_ROWS_FOR_INFLUENCE
    kernel_models = {g: m for g, m in comparison.models.items() if isinstance(m, KernelMeanModel)}
    outcomes: GroupComparison | EffectSums = comparison
    if schema.is_univariate and kernel_models and not (needs_rows or fixed_target):
        outcomes = sum_aggregated_points(models, kernel_models, unit, fixed_target)
    means = outcomes.estimate_means(level)
    summary = GroupSummary(groups.name, labels, counts, unsupported, groups.dropped, cluster_count)
    statistics = collect_statistics(summary, outcomes, means, estimand, fixed_target, level)
    fits = list_group_fits(models, labels)
    return EffectAnalysis(statistics, fits, means, unit, response.minimum, design, comparison)


def list_group_fits(models: Mapping[int, FittedModel], labels: list[object]) -> list[GroupFit]:
    return [
        GroupFit(add_pilot(model), labels[g], labels[1 - g], 1 - g) for g, model in models.items()
    ]


def collect_statistics(
    groups: GroupSummary,
    outcomes: GroupComparison | EffectSums,
    means: Inference,
    estimand: str,
    fixed_target: bool,
    level: float,
) -> EffectStatistics:
    unit, shares = outcomes.unit, outcomes.group_shares
    control_mean, treated_mean, effect = (unit * means.estimates).tolist()
    observed = float(unit * shares @ outcomes.observed_means)
    # Each row's two outcomes are its observed one and its counterfactual one.
    predicted = {"att": control_mean, "atc": treated_mean}
    counterfactual = predicted.get(estimand, treated_mean + control_mean - observed)
    gap = float(unit * np.diff(outcomes.observed_means)[0])
    lower, upper = (unit * means.limits[:, 2]).tolist()
    return EffectStatistics(
        estimand=estimand,
        estimate=effect,
        se=float(unit * np.sqrt(means.variance.covariance[2, 2])),
        interval=(lower, upper),
        level=level,
        treated_mean=treated_mean,
        control_mean=control_mean,
        observed=observed,
        counterfactual=counterfactual,
        gap=gap,
        explained=gap - effect,
        unexplained=effect,
        unsupported=float(shares @ groups.unsupported),
        group=groups.name,
        treated=groups.labels[1],
        control=groups.labels[0],
        n_treated=groups.row_counts[1],
        n_control=groups.row_counts[0],
        dropped=groups.dropped,
        clusters=groups.cluster_count,
        effective_n_treated=outcomes.compute_effective_size(1),
        effective_n_control=outcomes.compute_effective_size(0),
        fixed_target=fixed_target,
    )


def estimate_ratio(means: Inference) -> Inference:
    """Return the treated mean over the control mean; NaN if the latter is 0."""
    order = [1, 0]
    estimates, covariance = means.estimates[order], means.variance.covariance[np.ix_(order, order)]
    correlation = covariance[0, 1] / max(np.sqrt(covariance.diagonal()).prod(), 1e-300)
    limits = compute_ratio_interval(estimates, means.limits[:, order], correlation)
    denominator = estimates[1] or np.nan
    gradient = np.array([1, -(ratio := estimates[0] / denominator)]) / denominator
    variance = Variance(np.array([[gradient @ covariance @ gradient]]), np.full(1, np.inf))
    return Inference(np.array([ratio]), variance, np.array(limits)[:, None])


def _build_mean_model(model: BandModel) -> MeanModel:
    if model.estimator.name == "guided":
        return GuidedMeanModel.from_model(model)
    return build_kernel_mean_model(model)


def _count_clusters(design: EncodedDesign | None, groups: GroupSplit) -> int | None:
    if design is None or design.clusters is None:
        return None
    present = [np.unique(design.clusters[indices]) for indices in groups.indices]
    for label, codes in zip(groups.labels, present, strict=True):
        if len(codes) < 2:
            raise InputError(
                f"the group {label!r} lies in one cluster; a standard error requires at least two"
            )
    return len(np.union1d(*present))


def _infer_panel_design(
    rows: RowBatch, groups: GroupSplit, models: dict[int, BandModel]
) -> EncodedDesign | None:
    is_guided = all(model.estimator.name == "guided" for model in models.values())
    if not is_guided or sum(map(len, groups.indices)) > MAX_ROWS_FOR_INFLUENCE:
        return None
    used = np.concatenate(groups.indices)
    if (ties := find_tied_rows(rows.x[used])) is None:
        return None
    codes = np.zeros(len(rows.y), np.int64)
    codes[used] = ties
    for g, model in models.items():
        x, y, _ = rows.take(groups.indices[g])
        if have_correlated_errors(codes[groups.indices[g]], y - model.predict(x)):
            return build_tie_design(codes)
    return None
