"""Doubly robust means of a guided fit: the pilot's terms m, plus a ridge regression ψ'γ of y − m.

The features ψ hold a Gaussian kernel in the propensity and the prediction, at the bandwidth chosen
for the target, and the pilot's basis. With q the sampling weight over the error variance and
M = (Σ q ψψ' + Λ)⁻¹, a population's mean is m̄ + ψ̄'γ = Σ α y, where α = q ψ'M ψ̄. The correction
holds no observations, so it serves any population, also from a file or on Dask.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from bandwise._utils.typing import Floats, Ints
from bandwise.data.observations import Observations, ObservationSource, add_tuples
from bandwise.estimators.guided import SurfaceAverage
from bandwise.inference.feature_selection import PRIOR_INFLATION, select_features
from bandwise.inference.features import KERNEL_NODE_COUNTS, BalancingFeatures, FeatureValues
from bandwise.inference.influence import MeanSummary, RowTerms, blend_variances
from bandwise.numerics.linalg import compute_inverse_root

# The narrowest bandwidth is taken that raises the variance by at most this factor; and a narrower
# one still, if it moves the estimate by so many standard errors of the change (Lepski's rule).
MAX_VARIANCE_RATIO, MIN_CHANGE_T = 1.3, 2.0
MAX_LEVERAGE = 0.8
# Squared residuals exceed the modelled variance by less than this factor, but for outliers.
MAX_VARIANCE_DEFICIT = 1.5
# With this many rows to a feature, each row is given the mean leverage.
ROWS_PER_FEATURE = 100
MAX_TARGET_ROWS = 20_000  # Enough to choose the bandwidth
MAX_CLUSTER_LEVERAGE_VALUES = 30_000_000  # Features × rows that are held at once


class PopulationSums(NamedTuple):
    """Weighted sums over a population. They add across batches, and subtract for a contrast."""

    weight: float
    features: Floats
    member_means: Floats


class _SourceSums(NamedTuple):
    gram: Floats
    rhs: Floats
    member_cross: Floats
    weight: float
    variances: Floats  # Weighted sums of the squared residuals, and of the modelled variance


@dataclass(frozen=True)
class MeanCorrection:
    features: BalancingFeatures
    weight_scale: float  # Sampling weights times this sum to the effective sample size.
    count: float
    inverse: Floats  # M
    penalties: Floats  # Λ; 0 for a feature that is not used
    coefficients: Floats  # γ
    member_cross: Floats  # Σ q (member's mean − m) ψ'
    effective_df: float
    # Σ q² Var(e) ψψ', so that M meat M is the covariance of γ. It costs a pass over the source.
    meat: Floats | None = None

    @classmethod
    def fit(
        cls,
        model: SurfaceAverage,
        sample: Observations,
        target: Observations | None,
        source: ObservationSource | None = None,
    ) -> Self:
        """`sample` and `target` are in a pseudo-random order, and may be subsamples.

        `source` has all source rows if `sample` does not.
        """
        features, source = select_features(model, sample, target), source or sample
        scale = sample.compute_weight_scale()
        sums: _SourceSums = source.reduce(
            _SourceSummarizer(features, scale).summarize_batch, add_tuples
        )
        features = _allow_for_outliers(features, *sums.variances)
        penalties = 1 / (features.fixed_variances + features.relative_variances / sums.weight)
        root, resolution = _compute_nested_root(sums.gram, penalties, features.resolutions), 0
        if target is not None:
            means = sum_population(features, target.take(slice(MAX_TARGET_ROWS)))
            variance = max(features.model.surfaces[0].error_variance, 1e-7)
            resolution = _choose_resolution(sums, root, features.resolutions, means, variance)
        is_used = features.resolutions <= resolution
        root = root[is_used]
        inverse = root.T @ root
        df = float(np.sum(inverse * sums.gram))
        return cls(
            features,
            scale,
            sums.weight,
            inverse,
            penalties * is_used,
            inverse @ sums.rhs,
            sums.member_cross,
            df,
        )

    def add_meat(self, source: ObservationSource) -> Self:
        if self.meat is not None:
            return self
        meat: Floats = source.reduce(self._compute_meat, np.add)
        return replace(self, meat=meat)

    def estimate_meat(self, subsample: Observations) -> Self:
        """Return the correction with a meat from a random subsample of the source."""
        meat: Floats = subsample.reduce(self._compute_meat, np.add)
        return replace(self, meat=meat * self.count / (self.weight_scale * subsample.weights.sum()))

    def predict_population(self, rows: Observations) -> tuple[PopulationSums, Floats]:
        """Return the rows' sums, and m + ψ'γ, whose weighted mean is the population's estimate."""

        def predict_batch(batch: Observations) -> tuple[PopulationSums, list[Floats]]:
            values = self.features.evaluate(batch.x)
            predictions = values.mean + values.combine(self.coefficients)
            return _sum_values(values, batch.weights), [predictions]

        sums, parts = rows.reduce(predict_batch, lambda a, b: (add_tuples(a[0], b[0]), a[1] + b[1]))
        return sums, self.features.model.surfaces[0].convert_units(np.concatenate(parts))

    def summarize_means(self, populations: Sequence[PopulationSums]) -> MeanSummary:
        first, shares = self.features.model.surfaces[0], self.features.member_weights
        features = np.array([sums.features / sums.weight for sums in populations])
        members = np.array([sums.member_means / sums.weight for sums in populations])
        directions, unit = features @ self.inverse, first.pilot.y_scale**2
        estimates = first.convert_units(members @ shares + features @ self.coefficients)
        spread = members - (members @ shares)[:, None] - directions @ self.member_cross.T
        # Λ M ψ̄ is the imbalance. The pilot's own posterior is tighter than the prior used here.
        variance = first.error_variance / PRIOR_INFLATION
        imbalance = variance * (directions * self.penalties) @ directions.T
        return MeanSummary(estimates, unit * (imbalance + (spread * shares) @ spread.T))

    def compute_covariance(self, populations: Sequence[PopulationSums]) -> Floats:
        assert self.meat is not None
        directions = self._y_scale * self._compute_directions(populations)
        return directions @ self.meat @ directions.T

    def compute_row_terms(
        self, rows: Observations, populations: Sequence[PopulationSums]
    ) -> RowTerms:
        """`rows` are source rows. Those of a cluster must all be there."""
        directions, scale = self._compute_directions(populations), self._y_scale
        weights, residuals, variance = rows.reduce(
            lambda batch: self._compute_batch_terms(batch, directions),
            lambda a, b: [np.concatenate(pair, axis=-1) for pair in zip(a, b, strict=True)],
        )
        covariance = scale**2 * (weights * blend_variances(residuals**2, variance)) @ weights.T
        is_small = len(rows.y) * len(self.inverse) < MAX_CLUSTER_LEVERAGE_VALUES
        if rows.clusters is not None and is_small:
            residuals = self._adjust_cluster_means(rows, rows.clusters, residuals)
        return RowTerms(weights, scale * residuals, scale**2 * variance, covariance)

    @property
    def _y_scale(self) -> float:
        return self.features.model.surfaces[0].pilot.y_scale

    def _compute_directions(self, populations: Sequence[PopulationSums]) -> Floats:
        return np.array([sums.features / sums.weight for sums in populations]) @ self.inverse

    def _compute_batch_terms(self, rows: Observations, directions: Floats) -> list[Floats]:
        values = self.features.evaluate(rows.x)
        weights = self.weight_scale * rows.weights * values.precision
        residuals = self._compute_residuals(rows, values, weights)
        return [weights * values.combine(directions), residuals, values.error_variance]

    def _compute_residuals(
        self, rows: Observations, values: FeatureValues, weights: Floats
    ) -> Floats:
        fitted = values.mean + values.combine(self.coefficients)
        residuals = self.features.standardize(rows.y) - fitted
        leverage: Floats | float = self.effective_df / self.count
        if self.count < ROWS_PER_FEATURE * len(values.dense):
            projected, columns = values.combine(self.inverse), np.arange(len(weights))
            leverage = np.einsum("ij,ij->j", projected[: len(values.dense)], values.dense)
            leverage += sum(projected[indices, columns] for indices in values.indicators)
            leverage *= weights
        return residuals / np.sqrt(1 - np.minimum(leverage, MAX_LEVERAGE))

    def _adjust_cluster_means(
        self, rows: Observations, clusters: Ints, residuals: Floats
    ) -> Floats:
        """Scale up each cluster's mean residual for the leverage of its rows' shared error."""
        values, codes = self.features.evaluate(rows.x), np.unique(clusters, return_inverse=True)[1]
        weights = self.weight_scale * rows.weights * values.precision
        totals, sums = np.bincount(codes, weights), np.zeros((values.size, codes.max() + 1))
        sums[: len(values.dense)] = [np.bincount(codes, weights * row) for row in values.dense]
        for indices in values.indicators:
            np.add.at(sums, (indices, codes), weights)
        leverage = np.einsum("ij,ij->j", self.inverse @ sums, sums) / totals
        # The rows' own leverage is already counted, and the design counts that of the overall mean.
        counted = np.maximum(self.effective_df / self.count, totals / totals.sum())
        factors = np.sqrt(np.maximum((1 - counted) / (1 - np.minimum(leverage, MAX_LEVERAGE)), 1))
        return residuals + ((factors - 1) * np.bincount(codes, weights * residuals) / totals)[codes]

    def _compute_meat(self, rows: Observations) -> Floats:
        values = self.features.evaluate(rows.x)
        weights = self.weight_scale * rows.weights * values.precision
        squares = self._compute_residuals(rows, values, weights) ** 2
        return values.compute_gram(weights**2 * blend_variances(squares, values.error_variance))


def sum_population(features: BalancingFeatures, population: ObservationSource) -> PopulationSums:
    return population.reduce(lambda r: _sum_values(features.evaluate(r.x), r.weights), add_tuples)


def _sum_values(values: FeatureValues, weights: Floats) -> PopulationSums:
    return PopulationSums(weights.sum(), values.sum(weights), values.member_means @ weights)


class _SourceSummarizer(NamedTuple):
    features: BalancingFeatures
    weight_scale: float

    def summarize_batch(self, rows: Observations) -> _SourceSums:
        values = self.features.evaluate(rows.x)
        weights = self.weight_scale * rows.weights * values.precision
        residuals = self.features.standardize(rows.y) - values.mean
        cross = np.array(
            [values.sum(weights * (mean - values.mean)) for mean in values.member_means]
        )
        total = self.weight_scale * rows.weights.sum()
        variances = np.array([residuals**2, values.error_variance]) @ rows.weights
        gram, rhs = values.compute_gram(weights), values.sum(weights * residuals)
        return _SourceSums(gram, rhs, cross, total, variances)


def _allow_for_outliers(
    features: BalancingFeatures, squares: float, modelled: float
) -> BalancingFeatures:
    """Raise the error variance for the outliers that the pilot ignores and a mean counts."""
    first, *others = features.model.surfaces
    if first.pilot.errors.is_binary or not 0 < MAX_VARIANCE_DEFICIT * modelled < squares:
        return features
    factor = squares / (MAX_VARIANCE_DEFICIT * modelled)
    first = replace(first, error_variance=float(factor * first.error_variance))
    return replace(features, model=replace(features.model, surfaces=(first, *others)))


def _compute_nested_root(gram: Floats, penalties: Floats, resolutions: Ints) -> Floats:
    """Return R whose rows up to any resolution give M = R'R for the features up to it."""
    order = np.argsort(resolutions, kind="stable")
    block, root = np.ix_(order, order), np.empty_like(gram)
    root[block] = compute_inverse_root((gram + np.diag(penalties + 1e-9 * gram.diagonal()))[block])
    return root


def _choose_resolution(
    sums: _SourceSums,
    root: Floats,
    resolutions: Ints,
    target: PopulationSums,
    error_variance: float,
) -> int:
    is_used = resolutions <= np.arange(len(KERNEL_NODE_COUNTS) + 1)[:, None]
    directions = (is_used * (root @ target.features / target.weight)) @ root
    estimates = directions @ sums.rhs
    covariance = error_variance * directions @ sums.gram @ directions.T
    variances = covariance.diagonal()
    best = int(np.flatnonzero(variances <= MAX_VARIANCE_RATIO * variances[0] + 1e-300).max())
    for k in range(best + 1, len(variances)):
        change_variance = variances[k] + variances[best] - 2 * covariance[k, best]
        if (estimates[k] - estimates[best]) ** 2 > MIN_CHANGE_T**2 * change_variance:
            best = k
    return best
