"""The bias-corrected kernel mean: the pilot's mean, plus that of the smoothed residuals."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np

from bandwise._utils.typing import Floats, Ints
from bandwise.data.observations import Observations
from bandwise.data.rows import RowBatch
from bandwise.estimators.bounds import resolve_bounds
from bandwise.estimators.kernel import KernelEstimator
from bandwise.estimators.linearization import LinearizedMean, LinearizedRows
from bandwise.estimators.model import FittedModel, PilotModel, Sample
from bandwise.estimators.pipeline import add_mean_model, build_target, fit_kernel_counterpart
from bandwise.inference.influence import MeanSummary, RowTerms, blend_variances
from bandwise.numerics.arrays import dot

MIN_RETAINED_FRACTION = 0.1  # Bounds the correction for cluster effects that the pilot absorbs.
PROBE_COUNT = 4  # Each probe costs a pass over the rows, and averages over all clusters.


@dataclass(frozen=True)
class KernelMeanModel:
    """See `MeanModel`."""

    model: PilotModel
    has_design: bool  # A design replaces the pilot's allowance for dependent rows.

    @property
    def y_offset(self) -> float:
        return self.model.source.statistics.y_offset

    @property
    def y_scale(self) -> float:
        return self.model.source.statistics.y_scale

    def summarize_sample(self, sample: Sample) -> tuple[LinearizedMean, float]:
        mean, points = self.model.estimator.linearize_mean(sample.points), sample.points
        deviations = mean.pilot_mean - dot(mean.pilot_mean, points.w) / points.w.sum()
        return mean, float(dot(points.ww, deviations**2) / points.w.sum() ** 2)

    def predict_population(self, rows: Observations) -> tuple[LinearizedMean, Floats]:
        sample = build_target(self.model.schema, RowBatch(rows.x, rows.y, rows.weights))
        return self.model.estimator.linearize_mean(sample.points), self.predict_pilot(rows.x)

    def predict_pilot(self, x: Floats) -> Floats:
        return self.model.estimator.predict_pilot(x)

    def predict_path(self, stages: Sequence[Floats]) -> Floats:
        x = stages[0].copy()
        path = [self.predict_pilot(x)]
        for j, stage in product(range(x.shape[1]), stages[1:]):
            x[:, j] = stage[:, j]
            path.append(self.predict_pilot(x))
        return np.array(path)

    def summarize_means(self, populations: Sequence[LinearizedMean]) -> MeanSummary:
        estimates = np.array([mean.value for mean in populations])
        return MeanSummary(estimates, np.zeros((len(estimates), len(estimates))))

    def compute_covariance(self, populations: Sequence[LinearizedMean]) -> Floats:
        weights = np.array([mean.weights for mean in populations])
        points, estimator = self.model.source.points, self.model.estimator
        fitted = estimator.predict_pilot(points.x)
        modelled = points.ww * self.predict_error_variance(points.x, fitted)
        squares = np.maximum(points.sum_ww_squares(fitted), 0)
        if not self.is_binary:  # The model's level allows for the pilot's degrees of freedom.
            squares *= modelled.sum() / max(squares.sum(), 1e-300)
        covariance = (weights * blend_variances(squares, modelled)) @ weights.T
        return covariance if self.has_design else covariance * estimator.design_effect

    def compute_row_terms(
        self, rows: Observations, populations: Sequence[LinearizedMean]
    ) -> RowTerms:
        estimator, statistics = self.model.estimator, self.model.source.statistics
        batch = RowBatch(rows.x, rows.y, rows.weights if statistics.is_weighted else None)
        x, y, w = statistics.standardize(batch)
        w = np.ones(len(y)) if w is None else w
        terms = [estimator.linearize_rows(mean, x) for mean in populations]
        inflation = 1.0
        if rows.clusters is not None:
            inflation /= _estimate_retained_fraction(terms[0], w, rows.clusters)
        weights = np.array([each.weights * w for each in terms])
        variance = self.predict_error_variance(x, terms[0].pilot_mean)
        covariance = self.compute_covariance(populations)
        return RowTerms(weights, y - terms[0].pilot_mean, variance, covariance, inflation)

    @cached_property
    def is_binary(self) -> bool:
        source = self.model.source
        return resolve_bounds(None, "y", source.statistics, source.points) == (0, 1)

    def predict_error_variance(self, x: Floats, fitted: Floats) -> Floats:
        if not self.is_binary:
            return np.maximum(self.model.estimator.predict_error_variance(x), 0)
        rate = np.clip(self.model.rescale_y(fitted), 0, 1)
        return rate * (1 - rate) / self.y_scale**2


def build_kernel_mean_model(
    model: FittedModel, counterpart: FittedModel[KernelEstimator] | None = None
) -> KernelMeanModel:
    """`model` is a kernel or adaptive fit, and `counterpart` its kernel fit if that is at hand."""
    counterpart = counterpart or fit_kernel_counterpart(model)
    return KernelMeanModel(add_mean_model(model, counterpart), model.source.design is not None)


def _estimate_retained_fraction(rows: LinearizedRows, w: Floats, clusters: Ints) -> float:
    """The fraction of the cluster effects' variance left in the residuals, by Rademacher probes."""
    if rows.fit_effects is None:
        return 1
    variances, retained = np.bincount(clusters, rows.weights * w) ** 2, []
    # Clusters are ranked by weight, so that their labels and the order of rows do not matter.
    ranks = np.argsort(np.argsort(-variances))[clusters]
    for signs in np.random.default_rng(0).choice([-1.0, 1.0], (PROBE_COUNT, len(variances))):
        residuals = signs[ranks] - rows.fit_effects(w * signs[ranks])
        retained.append(np.sum(np.bincount(clusters, rows.weights * w * residuals) ** 2))
    return np.clip(np.mean(retained) / max(variances.sum(), 1e-300), MIN_RETAINED_FRACTION, 1)
