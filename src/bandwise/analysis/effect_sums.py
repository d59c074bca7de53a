"""An effect's inference from sums over independent rows, none of which is kept.

A row's influence value is a linear combination of a few columns, with coefficients that are known
only after the rows are read. So each group is summarised by the Gram matrix of those columns.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from bandwise._utils.typing import Floats, Interval
from bandwise.analysis.potential_outcomes import BOTH_MEANS_AND_EFFECT, clip_contrasts
from bandwise.data.statistics import SampleStatistics
from bandwise.inference.influence import Inference, MeanModel, infer_from_variance
from bandwise.inference.variance import Variance

# The columns. A row's share is its weight over its group's total. Its source weight is its weight
# in the mean that its group's model predicts for the other group.
COLUMN_COUNT = 11
(
    ONE,
    SHARE,
    OUTCOME,  # Share × (y - the group's y_offset)
    PREDICTION,  # Share × (the other group's prediction - its mean)
    RESIDUAL,  # Share × the residual, with a fixed target
    UNSUPPORTED,  # Share × whether the row is outside the other group's support
    SOURCE_WEIGHT,
    SOURCE_ERROR,  # Source weight × residual
    SOURCE_SD,  # Source weight × the sd of the error
    SQUARED_SHARE,
    SOURCE_VARIANCE,  # Source weight² × the error variance by the model, up to a factor
) = range(COLUMN_COUNT)
MIN_SUM_OF_SQUARES = 1e-200


class ArmMean[M: MeanModel](NamedTuple):
    """One group's model of means, and its mean over the other group with y divided by `unit`."""

    model: M
    population: Any
    estimate: float
    model_variance: float

    @classmethod
    def from_population(cls, model: M, population: Any, unit: float) -> Self:
        (estimate,), ((variance,),) = model.summarize_means([population])
        estimate = (model.y_offset + model.y_scale * estimate) / unit
        return cls(model, population, estimate, variance * (model.y_scale / unit) ** 2)


@dataclass(frozen=True)
class EffectSums:
    """Gives what `GroupComparison` does from rows. Index 0 is the control group."""

    grams: Floats  # (2, columns, columns)
    statistics: Sequence[SampleStatistics]
    arms: Mapping[int, ArmMean[Any]]
    unit: float
    bounds: Interval
    fixed_target: bool

    @cached_property
    def group_shares(self) -> Floats:
        totals = np.array([s.w_sum * (1 - g in self.arms) for g, s in enumerate(self.statistics)])
        return totals / totals.sum()

    @property
    def observed_means(self) -> Floats:
        offsets = np.array([each.y_offset for each in self.statistics])
        return offsets / self.unit + self.grams[:, ONE, OUTCOME]

    @property
    def unsupported_fractions(self) -> Floats:
        return np.clip(self.grams[:, ONE, UNSUPPORTED], 0, 1)

    def compute_effective_size(self, group: int) -> float:
        gram, shares, coefficients = self.grams[group], self.group_shares, np.zeros(COLUMN_COUNT)
        coefficients[SHARE] = shares[group]
        if group in self.arms:
            coefficients[SOURCE_WEIGHT] = shares[1 - group] / gram[ONE, SOURCE_WEIGHT]
        return float(1 / (coefficients @ gram @ coefficients))

    def estimate_means(self, level: float) -> Inference:
        """Return the control mean, the treated mean and the effect."""
        shares, contrasts = self.group_shares, BOTH_MEANS_AND_EFFECT
        outcomes, model_variances = np.diag(self.observed_means), np.zeros(2)  # By arm and group
        for g, arm in self.arms.items():
            outcomes[g, 1 - g] = arm.estimate
            model_variances[g] = shares[1 - g] ** 2 * arm.model_variance
        means, bounds = outcomes @ shares, np.divide(self.bounds, self.unit)
        control, treated = (self._compute_variance(g, outcomes[:, g] - means) for g in (0, 1))
        estimates = contrasts @ np.clip(means, *bounds)
        model_covariance = (contrasts * model_variances) @ contrasts.T
        result = infer_from_variance(estimates, [], control.add(treated), model_covariance, level)
        return clip_contrasts(result, contrasts, *bounds)

    def _compute_variance(self, group: int, deviations: Floats) -> Variance:
        """`deviations` has each arm's mean over this group, less that over the estimand's rows."""
        gram, shares = self.grams[group], self.group_shares
        coefficients = np.zeros((2, COLUMN_COUNT))  # Of the columns, in each arm's influence values
        if self.fixed_target:
            coefficients[group, RESIDUAL] = shares[group]
        else:
            coefficients[group, OUTCOME] = coefficients[1 - group, PREDICTION] = shares[group]
            coefficients[:, SHARE] = shares[group] * deviations
            coefficients[group, SHARE] -= shares[group] * gram[ONE, OUTCOME]
        source = np.zeros_like(coefficients)
        # Calibrated as in `PredictedMeans.combine`. Residuals of 0 may round to a negative sum.
        if gram[SOURCE_ERROR, SOURCE_ERROR] > MIN_SUM_OF_SQUARES:
            ratio = max(gram[SOURCE_SD, SOURCE_SD], 0) / gram[SOURCE_ERROR, SOURCE_ERROR]
            source[group, SOURCE_ERROR] = shares[1 - group] * np.sqrt(ratio)
        observed_part = Variance(
            self._compute_covariance(group, coefficients), self._compute_df(group, SQUARED_SHARE)
        )
        source_part = Variance(
            self._compute_covariance(group, source), self._compute_df(group, SOURCE_VARIANCE)
        )
        covariance = self._compute_covariance(group, coefficients + source)
        return observed_part.add(source_part)._replace(covariance=covariance)

    def _compute_covariance(self, group: int, coefficients: Floats) -> Floats:
        coefficients, count = BOTH_MEANS_AND_EFFECT @ coefficients, self.statistics[group].n
        covariance = count / (count - 1) * coefficients @ self.grams[group] @ coefficients.T
        np.fill_diagonal(covariance, np.maximum(covariance.diagonal(), 0))  # For rounding error
        return covariance

    def _compute_df(self, group: int, column: int) -> Floats:
        """Return Satterthwaite's degrees of freedom, where `column` has each row's variance."""
        gram = self.grams[group]
        effective_count = gram[ONE, column] ** 2 / max(gram[column, column], MIN_SUM_OF_SQUARES)
        return np.full(3, max(effective_count - 1, 1))
