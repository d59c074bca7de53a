"""From influence values and a sampling design to a covariance and degrees of freedom."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import NamedTuple

import numpy as np

from bandwise._utils.typing import Floats, Ints
from bandwise.data.survey import EncodedDesign, Stage

MAX_LEVERAGE = 0.9  # Of one cluster in one component; beyond it the residual says too little.
# Corrections for leverage are negligible with so many independent rows, none above this share.
LARGE_ROW_COUNT, NEGLIGIBLE_LEVERAGE = 20_000, 0.005


@dataclass(frozen=True)
class Component:
    """A weighted average within k estimates. Its influence values are weights × residuals.

    An estimate's error is the sum of those of its components, whose rows may overlap.
    """

    rows: Ints  # Distinct indices into the design's rows
    weights: Floats  # (rows, k)
    residuals: Floats  # (rows, k), or (rows, 1) if the estimates share them
    error_scales: Floats | None = None  # (rows, 1): the residuals' sd by a model, up to a factor
    # For binary responses, each residual's third cumulant over its variance: ±(1 - 2p).
    cumulant_ratios: Floats | None = None

    @cached_property
    def influence_values(self) -> Floats:
        return np.multiply(self.weights, self.residuals, order="F")

    @property
    def scaled_weights(self) -> Floats:
        """The sd of each influence value by the model, up to a factor, with its weight's sign."""
        return self.weights if self.error_scales is None else self.weights * self.error_scales

    @cached_property
    def sum_squares(self) -> Floats:
        return np.einsum("ij,ij->j", self.influence_values, self.influence_values)

    @cached_property
    def max_leverage(self) -> float:
        """The largest share that one row has of an estimate's absolute weights."""
        columns = map(np.abs, self.weights.T)
        return float(max(sizes.max() / max(sizes.sum(), 1e-300) for sizes in columns))


class Variance(NamedTuple):
    covariance: Floats  # (k, k)
    degrees_of_freedom: Floats  # (k,)

    def add(self, other: Variance) -> Variance:
        """Add an independent error, with Satterthwaite's degrees of freedom."""
        covariance = self.covariance + other.covariance
        total = np.maximum(covariance.diagonal(), 1e-300)
        inverse = sum(
            (part.covariance.diagonal() / total) ** 2 / part.degrees_of_freedom
            for part in (self, other)
        )
        fallback = np.minimum(self.degrees_of_freedom, other.degrees_of_freedom)
        return Variance(covariance, np.where(inverse > 0, 1 / np.maximum(inverse, 1e-12), fallback))


def compute_variance(
    components: Sequence[Component], design: EncodedDesign, *, corrects_leverage: bool = True
) -> Variance:
    """Return the covariance of k estimates from one sample, and their degrees of freedom.

    Without `corrects_leverage` this is the textbook linearisation or replicate variance. With it,
    each unit's total is scaled up for its share of its component, as in Bell and McCaffrey (2002).
    """
    if design.replicate_factors is not None and design.replicate_scales is not None:
        return _compute_replicate_variance(
            components, design.replicate_factors, design.replicate_scales
        )
    first, *later = design.stages
    is_large = design.is_independent and first.unit_counts[0] >= LARGE_ROW_COUNT
    if is_large and all(part.max_leverage <= NEGLIGIBLE_LEVERAGE for part in components):
        return _compute_large_sample_variance(components, first)
    totals = [_sum_by_unit(first, part.rows, part.influence_values) for part in components]
    unit_variances = _model_unit_variances(components, totals, design)
    if corrects_leverage:
        counted = 1 / first.unit_counts.sum()  # By the factor n / (n - 1)
        for total, part in zip(totals, components, strict=True):
            load = np.abs(_sum_by_unit(first, part.rows, part.weights))
            leverage = load / np.maximum(load.sum(axis=1, keepdims=True), 1e-300)
            total *= np.sqrt((1 - counted) / (1 - np.minimum(leverage, MAX_LEVERAGE)))
    covariance = _compute_stage_covariance(first, sum(totals[1:], totals[0]))
    for stage in later:
        totals = [_sum_by_unit(stage, part.rows, part.influence_values) for part in components]
        covariance += _compute_stage_covariance(stage, sum(totals[1:], totals[0]))
    return Variance(covariance, _compute_degrees_of_freedom(unit_variances, first))


def _compute_large_sample_variance(components: Sequence[Component], stage: Stage) -> Variance:
    """Return the variance from independent rows, with no array that holds all their totals."""
    count, values = int(stage.unit_counts[0]), [part.influence_values for part in components]
    products = sum(each.T @ each for each in values)
    for (first, a), (second, b) in combinations(zip(components, values, strict=True), 2):
        positions = np.full(count, -1, np.int32)
        positions[first.rows] = np.arange(len(first.rows))
        shared = positions[second.rows]
        cross = a[shared[shared >= 0]].T @ b[shared >= 0]
        products += cross + cross.T
    total = sum(each.sum(axis=0) for each in values)
    factor = stage.variance_factors[0] * count / (count - 1)
    covariance = factor * (products - np.outer(total, total) / count)
    # Satterthwaite's degrees of freedom, from each row's variance by the working model
    total_squares = np.sum([part.sum_squares for part in components], axis=0) + 1e-300
    inverse_df = np.zeros(len(covariance))
    for part in components:
        for j, squares in enumerate(map(np.square, part.scaled_weights.T)):
            share = part.sum_squares[j] / total_squares[j] / max(squares.sum(), 1e-150)
            inverse_df[j] += share**2 * (squares @ squares)
    return Variance(covariance, 1 / np.maximum(inverse_df, 1 / (count - 1)))


def _sum_by_code(codes: Ints, count: int, values: Floats) -> Floats:
    """Sum (rows, k) values to (k, count) totals."""
    return np.array([np.bincount(codes, column, count) for column in values.T])


def _sum_by_unit(stage: Stage, rows: Ints, values: Floats) -> Floats:
    units = rows if stage.row_units is None else stage.row_units[rows]
    return _sum_by_code(units, int(stage.unit_counts.sum()), values)


def _compute_stage_covariance(stage: Stage, totals: Floats) -> Floats:
    counts, strata = stage.unit_counts, stage.unit_strata
    factors = stage.variance_factors * counts / np.maximum(counts - 1, 1)
    if len(counts) == 1 and counts[0] > 1:
        deviations = totals - totals.mean(axis=1, keepdims=True)
        return factors[0] * (deviations @ deviations.T)
    # A stratum's only unit is centred at 0, which is the mean of all influence values.
    means = _sum_by_code(strata, len(counts), totals.T) * ((counts > 1) / counts)
    deviations = (totals - means[:, strata]) * np.sqrt(factors)[strata]
    return deviations @ deviations.T


def _model_unit_variances(
    components: Sequence[Component], totals: list[Floats], design: EncodedDesign
) -> Floats:
    """Return the variance of each unit's total by a working model, as (components, k, units).

    Independent rows have their component's variance, as in Welch's test. Clustered rows have one
    variance and an estimated correlation, as in Imbens and Kolesár (2016). Both are multiplied by
    the squares of a component's `error_scales`, since precise rows tend to have the large weights.
    """
    stage, row_squares = design.stages[0], np.array([part.sum_squares for part in components])
    shared = np.square([_sum_by_unit(stage, p.rows, p.scaled_weights) for p in components])
    if not design.is_clustered:
        # A component whose residuals are all 0 still has a little influence.
        return shared * (row_squares / np.maximum(shared.sum(axis=2), 1e-300) + 1e-30)[..., None]
    own = np.array([_sum_by_unit(stage, p.rows, p.scaled_weights**2) for p in components])
    design_effect = np.square(totals).sum(axis=(0, 2)) / np.maximum(row_squares.sum(axis=0), 1e-300)
    largest_effect = shared.sum(axis=(0, 2)) / np.maximum(own.sum(axis=(0, 2)), 1e-300)
    correlation = np.clip((design_effect - 1) / np.maximum(largest_effect - 1, 1e-9), 0, 1)
    return own + correlation[:, None] * (shared - own)


def _compute_degrees_of_freedom(variances: Floats, stage: Stage) -> Floats:
    """Return Satterthwaite's degrees of freedom for the sum of the squared unit totals.

    Equal clusters give the usual count of clusters less strata; uneven ones give fewer.
    """
    variances = variances / np.maximum(variances.sum(axis=(0, 2), keepdims=True), 1e-300)
    shares, totals = variances.sum(axis=0), variances.sum(axis=2, keepdims=True)
    # Centring a component makes its units' totals correlated, with covariances -roots × roots.
    roots = variances / np.sqrt(np.maximum(totals - variances, 1e-9 * totals + 1e-300))
    gram, diagonal = np.einsum("cku,dku->cdk", roots, roots), np.einsum("cku,cku->ku", roots, roots)
    centering = (gram**2).sum(axis=(0, 1)) - np.einsum("ku,ku->k", diagonal, diagonal)
    df = 1 / np.maximum(np.einsum("ku,ku->k", shares, shares) + np.maximum(centering, 0), 1e-12)
    if len(stage.unit_counts) > 1:
        # Each stratum's mean takes a share 1 / n of the information in each of its units.
        retained = np.where(stage.unit_counts > 1, 1 - 1 / stage.unit_counts, 1)[stage.unit_strata]
        df *= np.minimum(shares @ retained / (1 - 1 / len(retained)), 1)
    return np.maximum(df, 1)


def _compute_replicate_variance(
    components: Sequence[Component], factors: Floats, scales: Floats
) -> Variance:
    deviations = np.zeros((len(scales), components[0].weights.shape[1]))
    for part in components:
        own, sizes, values = factors[part.rows].T, np.abs(part.weights), part.influence_values
        totals = own @ sizes / np.maximum(sizes.sum(axis=0), 1e-300)
        # A replicate that omits the whole component says nothing about it.
        is_defined = totals > 1e-12
        deviations += is_defined * (own @ values / np.where(is_defined, totals, 1) - values.sum(0))
    # The rank of the replicates is the design's degrees of freedom plus 1.
    df = max(int(np.linalg.matrix_rank(factors.T @ factors, rtol=1e-10, hermitian=True)) - 1, 1)
    return Variance((deviations.T * scales) @ deviations, np.full(deviations.shape[1], float(df)))
