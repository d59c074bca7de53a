"""Quantiles of a population, and effects on statistics of the response's distribution."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from bandwise._utils.typing import Floats
from bandwise.analysis.population import PopulationEstimator
from bandwise.analysis.potential_outcomes import GroupComparison
from bandwise.data.rows import collect_rows
from bandwise.data.survey import EncodedDesign
from bandwise.estimators.conditional import ResponseDistribution, subsample_observations
from bandwise.estimators.model import Sample
from bandwise.inference.distributions import (
    DistributionEstimates,
    build_observed_part,
    build_predicted_parts,
)
from bandwise.inference.influence import Inference, SampledRows, infer_from_variance, predict_means
from bandwise.inference.sampling import build_sampled_rows
from bandwise.inference.statistics import Statistic
from bandwise.inference.variance import Variance, compute_variance


class DistributionGap(NamedTuple):
    gap: Inference
    explained: Inference
    unexplained: Inference


def estimate_population_quantiles(
    estimator: PopulationEstimator,
    get_distribution: Callable[[], ResponseDistribution],
    probabilities: list[float],
) -> Inference:
    """The source's own quantiles are observed ones. A target is sampled independently of it."""
    model, is_fixed = estimator.model, estimator.fixed_target
    source, design = _read_sample(model.source, estimator.source_design)
    if estimator.population is model.source:
        part = build_observed_part(source, get_distribution() if is_fixed else None)
        result = DistributionEstimates.from_parts([part], probabilities)
        is_clustered = design.is_clustered
        variance = compute_variance(result.components, design, corrects_leverage=is_clustered)
    else:
        target, target_design = _read_sample(estimator.population, estimator.population.design)
        means = predict_means(estimator.mean_model, source, [target.observations], estimator.unit)
        parts = build_predicted_parts(get_distribution(), source, means.source, target, is_fixed)
        result = DistributionEstimates.from_parts(parts, probabilities)
        variance = compute_variance(result.components[:1], design)
        if not is_fixed:
            variance = variance.add(compute_variance(result.components[1:], target_design))
    return _build_inference(result.estimates, variance, estimator.level).clip(*model.bounds)


def compare_distributions(
    comparison: GroupComparison,
    get_distribution: Callable[[int], ResponseDistribution],
    statistics: Sequence[Statistic],
    level: float,
) -> DistributionGap:
    """Split each statistic's gap. `get_distribution` returns the model of a group."""
    samples, shares = comparison.samples, comparison.group_shares
    is_fixed = comparison.own_residuals is not None
    observed, potential = [], []
    for g, sample in enumerate(samples):
        own = build_observed_part(sample, get_distribution(g) if is_fixed else None)
        observed.append(DistributionEstimates.from_parts([own], statistics))
        if g not in comparison.models:
            potential.append(observed[g])
            continue
        errors = comparison.predicted[g].source
        parts = build_predicted_parts(get_distribution(g), sample, errors, samples[1 - g], is_fixed)
        parts = [part._replace(weights=shares[1 - g] * part.weights) for part in parts]
        if shares[g]:
            parts.append(own._replace(weights=shares[g] * own.weights))
        potential.append(DistributionEstimates.from_parts(parts, statistics))
    gap, unexplained = observed[1].subtract(observed[0]), potential[1].subtract(potential[0])
    explained = observed[1].subtract(potential[1]).subtract(observed[0].subtract(potential[0]))
    return DistributionGap._make(
        _build_inference(estimates, compute_variance(components, comparison.design), level)
        for estimates, components in (gap, explained, unexplained)
    )


def _read_sample(sample: Sample, design: EncodedDesign | None) -> tuple[SampledRows, EncodedDesign]:
    """Return all rows if they are in memory, and else a subsample."""
    if sample.is_in_memory:
        batch = collect_rows(sample.rows)
        rows = build_sampled_rows(batch, np.arange(len(batch.y)), design, is_binary=False)
    else:
        observations = subsample_observations(sample)
        rows = SampledRows(observations, np.arange(len(observations.y)))
    return rows, design or EncodedDesign.from_row_count(len(rows.rows))


def _build_inference(estimates: Floats, variance: Variance, level: float) -> Inference:
    return infer_from_variance(estimates, [], variance, np.zeros_like(variance.covariance), level)
