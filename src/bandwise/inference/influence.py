"""Estimates with the components of their errors, and the two kinds of mean that they are made of.

A mean over sampled rows errs by which rows were drawn. A mean that a model predicts for other rows
also errs by the errors of the rows that the model was fitted to.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import batched
from typing import Any, NamedTuple, Protocol

import numpy as np

from bandwise._utils.typing import Floats, Ints
from bandwise.data.observations import Observations
from bandwise.data.survey import EncodedDesign
from bandwise.estimators.model import Sample
from bandwise.inference.score import compute_margins
from bandwise.inference.variance import Component, Variance, compute_variance
from bandwise.numerics.blas import limit_blas_threads
from bandwise.numerics.threads import THREAD_COUNT, parallel_map

# Residuals are standardised by their variance plus this share of its mean, which may not be 0.
MIN_VARIANCE_SHARE = 0.02
# The share of a mean's variance that comes from the model of the error variance. Squared residuals
# alone are low just when a skewed mean is, and are 0 where no event was seen.
MODEL_VARIANCE_SHARE = 0.5


class RowTerms(NamedTuple):
    """For a model's source rows: the error of a predicted mean is about Σ weights × residuals."""

    weights: Floats  # (k, n). Each row sums to 1.
    residuals: Floats
    error_variance: Floats  # By the model
    covariance: Floats  # Of the k means, from the errors of these rows if they are independent
    # With clusters: the variance of their errors over that of what the fit leaves of them
    cluster_inflation: float = 1.0


class MeanSummary(NamedTuple):
    """The predicted means of k populations, given the populations' covariates."""

    estimates: Floats
    model_covariance: Floats  # From what no resampling shows: imbalance, and the choice of model


class MeanModel(Protocol):
    """Predicts the means of populations. All its values are in standardised y."""

    @property
    def y_offset(self) -> float: ...

    @property
    def y_scale(self) -> float: ...

    def summarize_sample(self, sample: Sample) -> tuple[Any, float]:
        """Return a summary for the methods below, and Σ (share × centred prediction)² over rows."""

    def predict_population(self, rows: Observations) -> tuple[Any, Floats]:
        """Return the same summary, and each row's prediction up to a constant."""

    def summarize_means(self, populations: Sequence[Any]) -> MeanSummary: ...

    def compute_covariance(self, populations: Sequence[Any]) -> Floats:
        """Return the `covariance` of all source rows' `RowTerms`, without holding those rows."""

    def compute_row_terms(self, rows: Observations, populations: Sequence[Any]) -> RowTerms: ...
    def predict_path(self, stages: Sequence[Floats]) -> Floats:
        """Return the pilot's predictions at `stages[0]`, and after each change of one column.

        Each column in turn takes its values from each of the later `stages`, and keeps the last.
        """


class SampledRows(NamedTuple):
    observations: Observations
    rows: Ints  # Their indices in the design
    is_binary: bool = False  # Whether the response is 0 or 1


class PredictedMeans(NamedTuple):
    """What a model predicts for k populations, with y divided by a common unit."""

    estimates: Floats
    predictions: list[Floats]  # For each population's rows; their mean is its estimate.
    covariance: Floats
    model_covariance: Floats
    source: Component | None  # None if the source's rows are not at hand
    cluster_inflation: float = 0.0  # See `RowTerms`; 0 without clusters

    def combine(self, contrasts: Floats) -> PredictedMeans:
        """Return `contrasts @ estimates`, with the source's errors calibrated to `covariance`.

        Squared residuals alone are low just when a skewed mean is, so the model's estimate sets
        the size of the influence values, and the design only their dependence.
        """
        covariance, source = contrasts @ self.covariance @ contrasts.T, self.source
        if source is not None:
            source = replace(source, weights=(contrasts @ source.weights.T).T)
            ratios = np.maximum(covariance.diagonal(), 0) / np.maximum(source.sum_squares, 1e-200)
            ratios = np.maximum(ratios, self.cluster_inflation)
            source = replace(source, residuals=(np.sqrt(ratios)[:, None] * source.residuals.T).T)
        model_covariance = contrasts @ self.model_covariance @ contrasts.T
        return PredictedMeans(contrasts @ self.estimates, [], covariance, model_covariance, source)


class Inference(NamedTuple):
    """Estimates with their uncertainty, with y divided by a common unit."""

    estimates: Floats
    variance: Variance
    limits: Floats  # (2, k)

    def take(self, indices: list[int]) -> Inference:
        covariance, df = self.variance
        variance = Variance(covariance[np.ix_(indices, indices)], df[indices])
        return Inference(self.estimates[indices], variance, self.limits[:, indices])

    def mask_single_units(self, domains: Ints, design: EncodedDesign | None) -> Inference:
        """Give NaN to the uncertainty of each domain whose one row or cluster shows no variance.

        `domains` has a code for each row of `design`, and -1 for a row in no domain.
        """
        members = (np.flatnonzero(domains == code) for code in range(len(self.estimates)))
        is_single = [len(m) < 2 or bool(design and design.is_single_cluster(m)) for m in members]
        factors = np.where(is_single, np.nan, 1)
        covariance = self.variance.covariance * np.outer(factors, factors)
        variance = self.variance._replace(covariance=covariance)
        return Inference(self.estimates, variance, self.limits * factors)

    def clip(self, lower: Floats | float, upper: Floats | float) -> Inference:
        return Inference(
            np.clip(self.estimates, lower, upper), self.variance, np.clip(self.limits, lower, upper)
        )


def predict_means(
    model: MeanModel, source: SampledRows | None, populations: Iterable[Observations], unit: float
) -> PredictedMeans:
    def predict_deviations(rows: Observations) -> tuple[Any, Floats]:
        summary, values = model.predict_population(rows)
        return summary, model.y_scale / unit * (values - np.average(values, weights=rows.weights))

    groups = batched(populations, THREAD_COUNT, strict=False)  # Only these are held at once.
    with limit_blas_threads():
        results = [each for group in groups for each in parallel_map(predict_deviations, group)]
    summaries, deviations = zip(*results, strict=True)
    means = summarize_predicted_means(model, source, summaries, unit)
    if source is not None and not np.ptp(y := source.observations.y):
        # Rounding would make a mean of 0 positive, and a ratio to it finite.
        means = means._replace(estimates=np.full(len(summaries), y[0] / unit))
        deviations = tuple(map(np.zeros_like, deviations))
    predictions = [a + b for a, b in zip(means.estimates, deviations, strict=True)]
    return means._replace(predictions=predictions)


def summarize_predicted_means(
    model: MeanModel, source: SampledRows | None, summaries: Sequence[Any], unit: float
) -> PredictedMeans:
    scale, component, inflation = model.y_scale / unit, None, 0.0
    values, model_covariance = model.summarize_means(summaries)
    if source is None:
        covariance = model.compute_covariance(summaries)
    else:
        terms = model.compute_row_terms(source.observations, summaries)
        covariance = terms.covariance
        variance = terms.error_variance + MIN_VARIANCE_SHARE * terms.error_variance.mean() + 1e-300
        inflation = terms.cluster_inflation * (source.observations.clusters is not None)
        component = Component(
            source.rows,
            terms.weights.T,
            scale * terms.residuals[:, None],
            np.sqrt(variance / variance.mean())[:, None],
            compute_cumulant_ratios(source, terms.weights.mean(axis=0) ** 2, unit),
        )
    estimates = model.y_offset / unit + scale * values
    return PredictedMeans(
        estimates, [], scale**2 * covariance, scale**2 * model_covariance, component, inflation
    )


def blend_variances(squares: Floats, modelled: Floats) -> Floats:
    """Return the error variances behind a mean's variance, from squared residuals and a model."""
    return squares + MODEL_VARIANCE_SHARE * (modelled - squares)


def compute_cumulant_ratios(sample: SampledRows, weights: Floats, unit: float) -> Floats | None:
    """Return 1 - 2p for each row of a binary response, in its units; None for any other."""
    if not sample.is_binary:
        return None
    rate = np.average(sample.observations.y, weights=weights + 1e-300)
    return np.full((len(weights), 1), (1 - 2 * rate) / unit)


def build_domain_weights(weights: Floats, domains: Ints | None, count: int = 1) -> Floats:
    """Return (rows, count) weights that sum to 1 in each domain. A code of -1 is in no domain."""
    if domains is None:
        return np.broadcast_to((weights / weights.sum())[:, None], (len(weights), count))
    matrix = weights * (domains == np.arange(count)[:, None])
    return (matrix / matrix.sum(axis=1, keepdims=True)).T


def infer_from_components(
    estimates: Floats,
    components: Sequence[Component],
    design: EncodedDesign,
    model_covariance: Floats,
    level: float,
) -> Inference:
    """Return the inference for estimates whose components all come from one sample."""
    return infer_from_variance(
        estimates, components, compute_variance(components, design), model_covariance, level
    )


def infer_from_variance(
    estimates: Floats,
    components: Sequence[Component],
    sampling: Variance,
    model_covariance: Floats,
    level: float,
) -> Inference:
    # The model's own uncertainty is no estimate from more units, so it adds no degrees of freedom.
    variance = sampling._replace(covariance=sampling.covariance + model_covariance)
    below, above = compute_margins(components, sampling, model_covariance.diagonal(), level)
    return Inference(estimates, variance, np.array([estimates - below, estimates + above]))
