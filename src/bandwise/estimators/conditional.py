"""The step that fits a response's conditional distribution, and its values at a schema's rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from bandwise._utils.typing import Floats, Interval
from bandwise.data.covariate import Covariate
from bandwise.data.observations import Observations, split_batches
from bandwise.estimators.distribution.model import (
    ConditionalDistribution,
    DistributionModel,
    fit_distribution,
)
from bandwise.estimators.encoding import build_specification, draw_subsample, encode_covariates
from bandwise.estimators.guided_fitting import SUBSAMPLE_ROWS
from bandwise.estimators.model import FittedModel, Sample
from bandwise.numerics.arrays import find_nan_rows
from bandwise.numerics.threads import parallel_map


@dataclass(frozen=True, eq=False)
class ResponseDistribution:
    """x is as the schema encodes it, and a row with a missing value gets NaN. y has its own units.

    `probabilities` and `thresholds` have shape (k,) or (n, k), and results (n, k).
    """

    covariates: tuple[Covariate, ...]
    model: DistributionModel

    def predict_quantiles(self, x: Floats, probabilities: Floats) -> Floats:
        return self._evaluate_method(ConditionalDistribution.compute_quantiles, x, probabilities)

    def predict_cdf(self, x: Floats, thresholds: Floats) -> Floats:
        return self._evaluate_method(ConditionalDistribution.compute_cdf, x, thresholds)

    def _evaluate_method(
        self,
        method: Callable[[ConditionalDistribution, Floats], Floats],
        x: Floats,
        arguments: Floats,
    ) -> Floats:
        results = np.full((len(x), arguments.shape[-1]), np.nan)

        def evaluate_batch(batch: slice) -> None:
            is_missing = find_nan_rows(x[batch])
            if not is_missing.all():
                rows = ~is_missing if is_missing.any() else slice(None)
                encoded = encode_covariates(self.covariates, x[batch][rows])
                row_arguments = arguments if arguments.ndim == 1 else arguments[batch][rows]
                results[batch][rows] = method(self.model.predict(encoded), row_arguments)

        parallel_map(evaluate_batch, split_batches(len(x)))
        return results


def fit_response_distribution(
    covariates: Sequence[Covariate], rows: Observations, bounds: Interval
) -> ResponseDistribution:
    specification = build_specification(covariates, bounds)
    if rows.clusters is not None:
        distinct, codes = np.unique(rows.clusters, return_inverse=True)
        rows = rows._replace(clusters=codes)
        specification = specification._replace(cluster_count=len(distinct))
    model = fit_distribution(rows._replace(x=encode_covariates(covariates, rows.x)), specification)
    return ResponseDistribution(tuple(covariates), model)


def fit_source_distribution(model: FittedModel) -> ResponseDistribution:
    """The pipeline step behind quantiles and draws. It is the same for every estimator."""
    rows = subsample_observations(model.source)
    return fit_response_distribution(model.schema.covariates, rows, model.bounds)


def subsample_observations(sample: Sample) -> Observations:
    """Return at most `SUBSAMPLE_ROWS` usable rows, without clusters."""
    batch = sample.subsample or draw_subsample(sample.rows, sample.statistics, SUBSAMPLE_ROWS)[0]
    x, y, weights = batch
    return Observations(x, y, np.ones(len(y)) if weights is None else weights)
