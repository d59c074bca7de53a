"""An effect from data that are read in batches, on Dask or from a stream."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from bandwise._utils.errors import warn_unsupported
from bandwise._utils.typing import Floats
from bandwise.analysis import effect_sums as columns
from bandwise.analysis.aggregated_effects import sum_aggregated_points
from bandwise.analysis.effect_sums import ArmMean, EffectSums
from bandwise.analysis.effects import (
    ESTIMANDS,
    EffectAnalysis,
    GroupSummary,
    collect_statistics,
    estimate_effect,
    list_group_fits,
)
from bandwise.analysis.group_fits import GroupData, ResponseRange, fit_groups, scale_residuals
from bandwise.analysis.population import MAX_ROWS_FOR_INFLUENCE
from bandwise.analysis.potential_outcomes import GroupComparison
from bandwise.data.grouped_batches import GroupedBatches
from bandwise.data.rows import NO_ROWS, RowBatch
from bandwise.data.schema import Schema
from bandwise.data.statistics import SampleStatistics
from bandwise.estimators.model import FittedModel
from bandwise.estimators.options import FitOptions
from bandwise.estimators.pipeline import choose_estimator, make_portable
from bandwise.inference.influence import blend_variances
from bandwise.inference.kernel_mean import build_kernel_mean_model
from bandwise.inference.sampling import build_sampled_rows
lazy from bandwise.estimators.encoding import EncodedSource
lazy from bandwise.inference.correction import sum_population
lazy from bandwise.inference.guided_mean import GuidedMeanModel


def estimate_batched_effect(
    schema: Schema,
    data: GroupedBatches,
    estimand: str,
    options: FitOptions,
    fixed_target: bool,
    level: float,
) -> EffectAnalysis:
    """Few rows are loaded, for the small-sample corrections, as are those of a kernel fit."""
    arguments = schema, data, estimand, options, None, fixed_target, level
    estimator, labels = choose_estimator(schema, options), data.encoder.labels
    if data.row_count <= MAX_ROWS_FOR_INFLUENCE or estimator == "kernel":
        return _estimate_from_loaded_rows(*arguments)
    response = data.reduce(ResponseRange.from_batches, ResponseRange.merge)
    bounds, unit = response.resolve_bounds(options.bounds, schema.response), response.unit
    groups = GroupData(schema, labels, [data.select_group(g) for g in (0, 1)], bounds)
    arms = [1 - g for g in ESTIMANDS[estimand]]
    models = fit_groups(groups, [0, 1] if fixed_target else arms, options)
    if estimator == "guided":
        sums = _sum_guided_rows(data, models, arms, unit, fixed_target)
    else:
        mean_models = {g: build_kernel_mean_model(models[g]) for g in arms}
        sums = sum_aggregated_points(models, mean_models, unit, fixed_target)
    counts, unsupported = [each.n for each in sums.statistics], sums.unsupported_fractions
    for count, fraction in zip(counts, unsupported, strict=True):
        warn_unsupported(int(np.ceil(fraction * count - 1e-6)), count)
    summary = GroupSummary(data.encoder.name, labels, counts, unsupported, data.dropped, None)
    means = sums.estimate_means(level)
    return EffectAnalysis(
        collect_statistics(summary, sums, means, estimand, fixed_target, level),
        list_group_fits({g: models[g] for g in arms}, labels),
        means,
        unit,
        response.minimum,
        None,
        partial(_load_comparison, *arguments),
    )


def _estimate_from_loaded_rows(schema: Schema, data: GroupedBatches, *rest: Any) -> EffectAnalysis:
    return estimate_effect(schema, *data.load_rows(), *rest)


def _load_comparison(*arguments: Any) -> GroupComparison:
    return _estimate_from_loaded_rows(*arguments).comparison


def _sum_guided_rows(
    data: GroupedBatches,
    models: Mapping[int, FittedModel],
    groups: Sequence[int],
    unit: float,
    fixed_target: bool,
) -> EffectSums:
    arms = {}
    for g in groups:
        model = replace(GuidedMeanModel.from_model(models[g]), source_rows=NO_ROWS)
        target = EncodedSource(models[g].population.rows, model.encoder)
        population = sum_population(model.correction.features, target)
        arms[g] = ArmMean.from_population(model, population, unit)
    first = models[groups[0]]
    statistics = [(first.source if g == groups[0] else first.population).statistics for g in (0, 1)]
    portable = {g: make_portable(model, 0) for g, model in models.items()}
    summarizer = _GramSummarizer(portable, arms, statistics, unit, fixed_target)
    grams: Floats = data.reduce(summarizer.summarize_groups, np.add)
    return EffectSums(grams, statistics, arms, unit, first.mean_bounds, fixed_target)


class _GramSummarizer(NamedTuple):
    """What a worker needs to turn a batch into the two groups' Gram matrices."""

    models: Mapping[int, FittedModel]
    arms: Mapping[int, ArmMean[GuidedMeanModel]]
    statistics: list[SampleStatistics]
    unit: float
    fixed_target: bool

    def summarize_groups(self, batches: list[RowBatch]) -> Floats:
        tables = [self._compute_columns(g, batch) for g, batch in enumerate(batches)]
        return np.array([table @ table.T for table in tables])

    def _compute_columns(self, group: int, batch: RowBatch) -> Floats:
        table, statistics = np.zeros((columns.COLUMN_COUNT, len(batch.y))), self.statistics[group]
        if not len(batch.y):
            return table
        rows = build_sampled_rows(batch, np.arange(len(batch.y)), None, False).observations
        shares, unit = rows.weights / statistics.w_sum, self.unit
        table[columns.ONE], table[columns.SHARE] = 1, shares
        table[columns.SQUARED_SHARE] = shares**2
        table[columns.OUTCOME] = shares * (batch.y - statistics.y_offset) / unit
        if own := self.arms.get(group):
            terms = own.model.compute_row_terms(rows, [own.population])
            weights = table[columns.SOURCE_WEIGHT] = terms.weights[0]
            sd = np.sqrt(blend_variances(terms.residuals**2, terms.error_variance))
            table[columns.SOURCE_ERROR] = weights * terms.residuals * (own.model.y_scale / unit)
            table[columns.SOURCE_SD] = weights * sd * (own.model.y_scale / unit)
            table[columns.SOURCE_VARIANCE] = weights**2 * terms.error_variance
        if other := self.arms.get(1 - group):
            estimator = self.models[1 - group].estimator
            table[columns.UNSUPPORTED] = shares * estimator.find_unsupported(batch.x)
            if self.fixed_target:
                fit = self.models[group]
                df, residuals = fit.estimator.effective_df or 0, batch.y - fit.predict(batch.x)
                table[columns.RESIDUAL] = (
                    shares * scale_residuals(residuals, df, statistics.n) / unit
                )
            else:
                model = other.model
                values = (model.y_offset + model.y_scale * model.predict_population(rows)[1]) / unit
                table[columns.PREDICTION] = shares * (values - other.estimate)
        return table
