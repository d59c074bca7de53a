"""The means of two groups' potential outcomes, and their difference, over an estimand's rows.

A row's outcome in its own group is observed, and that in the other group is predicted. Index 0 is
the control group and 1 the treated. y is divided by `unit` throughout, so squares cannot overflow.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bandwise._utils.typing import Floats, Ints
from bandwise.analysis.balance import compute_effective_sample_size
from bandwise.data.survey import EncodedDesign
from bandwise.inference.influence import (
    Inference,
    MeanModel,
    PredictedMeans,
    SampledRows,
    build_domain_weights,
    compute_cumulant_ratios,
    infer_from_components,
    predict_means,
)
from bandwise.inference.variance import Component

# Rows of coefficients of the control mean and the treated mean.
BOTH_MEANS_AND_EFFECT = np.array([[1.0, 0.0], [0.0, 1.0], [-1.0, 1.0]])
EFFECT = BOTH_MEANS_AND_EFFECT[2:]


@dataclass(frozen=True)
class GroupComparison:
    samples: tuple[SampledRows, SampledRows]
    design: EncodedDesign
    estimand_groups: tuple[int, ...]
    models: Mapping[int, MeanModel]  # Fitted to each group that the estimand has rows outside of
    unit: float
    bounds: tuple[float, float]
    # With a fixed target: the residuals of each of the estimand's groups about its own mean curve
    own_residuals: Mapping[int, Floats] | None = None

    @cached_property
    def predicted(self) -> dict[int, PredictedMeans]:
        """By the group that the model was fitted to: its mean over the other group's rows."""
        return {
            arm: predict_means(
                model, self.samples[arm], [self.samples[1 - arm].observations], self.unit
            )
            for arm, model in self.models.items()
        }

    @cached_property
    def group_shares(self) -> Floats:
        """Each group's share of the estimand's weight."""
        totals = np.array([sample.observations.weights.sum() for sample in self.samples])
        totals *= np.isin([0, 1], self.estimand_groups)
        return totals / totals.sum()

    @cached_property
    def observed_means(self) -> Floats:
        rows = [sample.observations for sample in self.samples]
        return np.array([np.average(each.y / self.unit, weights=each.weights) for each in rows])

    def compute_balancing_weights(self, group: int) -> Floats:
        """Return the weights, of sum 1, with which a group's rows stand for the estimand's rows."""
        own, shares = self.samples[group].observations.weights, self.group_shares
        weights = shares[group] * own / own.sum()
        if group in self.models:
            source = self.predicted[group].source
            assert source is not None
            weights += shares[1 - group] * source.weights[:, 0] / source.weights.sum()
        return weights

    def compute_effective_size(self, group: int) -> float:
        return compute_effective_sample_size(self.compute_balancing_weights(group))

    def estimate_means(self, level: float) -> Inference:
        """Return the control mean, the treated mean and the effect."""
        return self._estimate_contrasts(BOTH_MEANS_AND_EFFECT, None, 1, level)

    def estimate_subgroups(
        self, domains: Mapping[int, Ints], count: int, level: float
    ) -> Inference:
        """Return the effect in each domain. `domains` has the codes of each estimand group."""
        return self._estimate_contrasts(EFFECT, domains, count, level)

    def _estimate_contrasts(
        self, contrasts: Floats, domains: Mapping[int, Ints] | None, count: int, level: float
    ) -> Inference:
        """Return each contrast in each domain. Of the two, only one may be more than one."""
        samples = [self.samples[group] for group in self.estimand_groups]
        groups = np.repeat(self.estimand_groups, [len(sample.rows) for sample in samples])
        codes = np.concatenate([domains[g] for g in self.estimand_groups]) if domains else None
        sampling_weights = np.concatenate([sample.observations.weights for sample in samples])
        weights = build_domain_weights(sampling_weights, codes, count)
        outcomes = np.tile(np.concatenate([s.observations.y for s in samples]) / self.unit, (2, 1))
        size = count * len(contrasts)
        components, model_covariance = [], np.zeros((size, size))
        for arm in self.models:
            is_predicted = groups != arm
            means, outcomes[arm, is_predicted], present = self._predict_domains(arm, domains)
            shares = np.diag(weights[is_predicted].sum(axis=0))[:, present]
            means = means.combine(np.kron(contrasts[:, [arm]], shares))
            assert means.source is not None
            components.append(means.source)
            model_covariance += means.model_covariance

        lower, upper = np.divide(self.bounds, self.unit)
        unbounded = outcomes @ weights
        values = (contrasts @ outcomes).T - (contrasts @ unbounded).reshape(1, size)
        weights = np.broadcast_to(weights, values.shape)
        rows = np.concatenate([sample.rows for sample in samples])
        signs = contrasts[:, groups].T  # Of each row's own outcome
        if self.own_residuals is not None:
            residuals = [self.own_residuals[group] for group in self.estimand_groups]
            values = signs * np.concatenate(residuals)[:, None]
        ratios = [compute_cumulant_ratios(s, s.observations.weights, self.unit) for s in samples]
        known = [each for each in ratios if each is not None]
        signed = signs * np.concatenate(known) if known else None
        components.append(Component(rows, weights, values, cumulant_ratios=signed))

        estimates = (contrasts @ np.clip(unbounded, lower, upper)).ravel()
        result = infer_from_components(estimates, components, self.design, model_covariance, level)
        return clip_contrasts(result, contrasts, lower, upper)

    def _predict_domains(
        self, arm: int, domains: Mapping[int, Ints] | None
    ) -> tuple[PredictedMeans, Floats, Ints]:
        """Return the means of the other group's domains, its rows' predictions, and their codes."""
        if domains is None:
            return self.predicted[arm], self.predicted[arm].predictions[0], np.zeros(1, np.int64)
        codes, target = domains[1 - arm], self.samples[1 - arm].observations
        present = np.unique(codes[codes >= 0])
        indices = [np.flatnonzero(codes == code) for code in present]
        means = predict_means(
            self.models[arm], self.samples[arm], map(target.take, indices), self.unit
        )
        predictions = np.zeros(len(codes))
        predictions[np.concatenate(indices)] = np.concatenate(means.predictions)
        return means, predictions, present


def clip_contrasts(result: Inference, contrasts: Floats, lower: float, upper: float) -> Inference:
    """Keep means within the response's bounds, and effects within their difference."""
    is_effect = contrasts.all(axis=1)
    return result.clip(
        np.where(is_effect, lower - upper, lower), np.where(is_effect, upper - lower, upper)
    )
