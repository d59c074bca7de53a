"""The distribution of the response in a population, observed or doubly robust, and its statistics.

A model stands for each row's conditional distribution by a few of its quantiles. The population's
distribution is then one weighted sample: those quantiles at its rows, plus, with the balancing
weights α, the source's responses less their own quantiles. Its distribution function is the doubly
robust mean of the indicators of y, and any statistic of it has influence values as a mean does.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np

from bandwise._utils.typing import Floats, Ints
from bandwise.data.observations import Observations
from bandwise.data.subsample import order_rows
from bandwise.estimators.conditional import ResponseDistribution
from bandwise.inference.influence import SampledRows
from bandwise.inference.statistics import Statistic, StatisticValue, WeightedDistribution
from bandwise.inference.variance import Component

# Each row gets one quantile in each of so many equal strata, or fewer in a large sample. The error
# of this quadrature is a few percent of the variance at most, and the influence values include it.
MIN_STRATA, MAX_STRATA, MAX_QUADRATURE_VALUES = 6, 32, 1_000_000
_GOLDEN_RATIO = (1 + 5**0.5) / 2


class DistributionPart(NamedTuple):
    """Rows that each add `weights` × (the mean over `values` − the mean over `baseline`)."""

    rows: Ints  # Their indices in the design
    weights: Floats
    values: Floats  # (rows, strata), or (rows, 1) for observed responses
    baseline: Floats | None = None
    # With a fixed target, what the influence values are conditional on: `values` itself for a
    # prediction, and the model's quantiles for an observed response.
    expected: Floats | None = None

    def compute_residuals(self, statistic: StatisticValue) -> Floats:
        reference = self.expected if self.baseline is None else self.baseline
        residuals = statistic.influence(self.values).mean(axis=1)
        if reference is None:
            return residuals
        return np.asarray(residuals - statistic.influence(reference).mean(axis=1))


class DistributionEstimates(NamedTuple):
    estimates: Floats
    components: list[Component]

    @classmethod
    def from_parts(cls, parts: Sequence[DistributionPart], statistics: Sequence[Statistic]) -> Self:
        blocks = [(part.values, part.weights) for part in parts]
        blocks += [(part.baseline, -part.weights) for part in parts if part.baseline is not None]
        values = np.concatenate([block.ravel() for block, _ in blocks])
        weights = np.concatenate([np.repeat(w / b.shape[1], b.shape[1]) for b, w in blocks])
        observed = [part for part in parts if part.values.shape[1] == 1]
        rows = np.concatenate([part.rows for part in observed])
        totals = np.bincount(rows, np.concatenate([part.weights for part in observed]))
        distribution = WeightedDistribution.from_values(values, weights, 1 / float(totals @ totals))
        results, components = [distribution.compute_statistic(s) for s in statistics], []
        for part in parts:
            residuals = np.column_stack([part.compute_residuals(result) for result in results])
            shares = np.broadcast_to(part.weights[:, None], residuals.shape)
            components.append(Component(part.rows, shares, residuals))
        return cls(np.array([result.estimate for result in results]), components)

    def subtract(self, other: Self) -> Self:
        """A component that both have cancels."""
        own, others = ({id(part): part for part in each.components} for each in (self, other))
        components = [part for key, part in own.items() if key not in others]
        components += [
            replace(part, residuals=-part.residuals)
            for key, part in others.items()
            if key not in own
        ]
        return type(self)(self.estimates - other.estimates, components)


def build_observed_part(
    sample: SampledRows, distribution: ResponseDistribution | None
) -> DistributionPart:
    """With a `distribution`, the influence values are conditional on the covariates."""
    _, y, weights, _ = rows = sample.observations
    expected = None if distribution is None else _compute_stratified_quantiles(distribution, rows)
    return DistributionPart(sample.rows, weights / weights.sum(), y[:, None], expected=expected)


def build_predicted_parts(
    distribution: ResponseDistribution,
    source: SampledRows,
    errors: Component | None,
    target: SampledRows,
    is_fixed: bool,
) -> list[DistributionPart]:
    """Return the source's correction, and the model's distribution over the target.

    `errors` is the source's component of the target's mean, which has the balancing weights.
    """
    assert errors is not None
    balancing_weights = errors.weights[:, 0]
    baseline, values = (
        _compute_stratified_quantiles(distribution, each.observations) for each in (source, target)
    )
    y, weights = source.observations.y[:, None], target.observations.weights
    expected = values if is_fixed else None
    return [
        DistributionPart(source.rows, balancing_weights / balancing_weights.sum(), y, baseline),
        DistributionPart(target.rows, weights / weights.sum(), values, expected=expected),
    ]


def _compute_stratified_quantiles(distribution: ResponseDistribution, rows: Observations) -> Floats:
    """Return (rows, strata) quantiles, whose probabilities are spread evenly over each stratum."""
    count = len(rows.x)
    strata = int(np.clip(MAX_QUADRATURE_VALUES // count, MIN_STRATA, MAX_STRATA))
    table = np.column_stack([rows.x, np.nan_to_num(rows.y), rows.weights])  # A target may lack y.
    is_code = [not covariate.is_continuous for covariate in distribution.covariates]
    order, offsets = order_rows(table, np.array([*is_code, 0, 0])), np.empty((count, 1))
    offsets[order, 0] = (0.5 + _GOLDEN_RATIO * np.arange(count)) % 1
    return distribution.predict_quantiles(rows.x, (np.arange(strata) + offsets) / strata)
