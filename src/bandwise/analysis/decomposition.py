"""Each covariate's part of the gap that the covariates explain.

The control group's covariates are replaced by the treated group's, one at a time and in order, and
a covariate's part is the change that this makes in the predicted mean. For an additive model that
is the detailed Oaxaca-Blinder decomposition, whatever the order.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from bandwise._utils.typing import Floats, Ints
from bandwise.analysis.potential_outcomes import GroupComparison
from bandwise.data.covariate import Covariate
from bandwise.data.observations import Observations, split_batches
from bandwise.data.subsample import order_rows
from bandwise.inference.influence import Inference, MeanModel, infer_from_components, predict_means
from bandwise.inference.variance import Component
from bandwise.numerics.blas import limit_blas_threads
from bandwise.numerics.threads import parallel_map

# The pilot is averaged over all pairs of rows, and its slow correction over these. That raises a
# part's variance by about its number of features over the number of pairs.
MIN_CORRECTED_PAIRS, CORRECTED_PAIRS_PER_LEVEL = 2000, 10


class _Pairs(NamedTuple):
    """A control row and a treated row each, in a pseudo-random order."""

    control: Floats
    treated: Floats
    weights: Floats

    def take_first(self, count: int) -> _Pairs:
        weights = self.weights[:count]
        return _Pairs(self.control[:count], self.treated[:count], weights / weights.sum())

    def iterate_hybrids(self) -> Iterator[Observations]:
        """Yield the pairs with the first 0, 1, ... covariates from the treated row."""
        for j in range(self.control.shape[1] + 1):
            x = np.hstack([self.treated[:, :j], self.control[:, j:]])
            yield Observations(x, np.zeros(len(x)), self.weights)

    def compute_changes(self, model: MeanModel, centers: Floats) -> Floats:
        """Return how the pilot changes as each covariate moves to its centre, and then onward.

        The first change belongs to the control row, and the second to the treated one.
        """

        def compute_batch(rows: slice) -> Floats:
            control = self.control[rows]
            stages = control, np.tile(centers, (len(control), 1)), self.treated[rows]
            return np.diff(model.predict_path(stages), axis=0)

        batches = split_batches(len(self.weights))
        with limit_blas_threads():
            changes = np.concatenate(parallel_map(compute_batch, batches), axis=1)
        return changes.reshape(len(centers), 2, -1).swapaxes(0, 1)


def decompose_gap(
    comparison: GroupComparison, covariates: Sequence[Covariate], explained: float, level: float
) -> Inference:
    """Return the parts, which sum to `explained`."""
    level_counts = np.array([len(covariate.levels) for covariate in covariates], np.int64)
    groups = [sample.observations for sample in comparison.samples]
    indices, weights = _pair_rows(groups, level_counts)
    pairs = _Pairs(groups[0].x[indices[0]], groups[1].x[indices[1]], weights)
    subset = pairs.take_first(
        MIN_CORRECTED_PAIRS + CORRECTED_PAIRS_PER_LEVEL * int(level_counts.max())
    )
    centers = _choose_centers(np.vstack([subset.control, subset.treated]), level_counts)
    count, components = len(level_counts), []
    estimates, model_covariance = np.zeros(count), np.zeros((count, count))
    changes = np.zeros((2, count, len(weights)))
    for arm, model in comparison.models.items():
        share, unit = comparison.group_shares[1 - arm], comparison.unit
        means = predict_means(model, comparison.samples[arm], subset.iterate_hybrids(), unit)
        steps = means.combine(share * np.diff(np.eye(count + 1), axis=0))
        assert steps.source is not None
        estimates += steps.estimates
        model_covariance += steps.model_covariance
        components.append(steps.source)
        changes += share * model.y_scale / unit * pairs.compute_changes(model, centers)
    # The pilot's parts in the subset give way to those in all pairs.
    estimates += changes.sum(axis=0) @ weights
    estimates -= changes[..., : len(subset.weights)].sum(axis=0) @ subset.weights
    if comparison.own_residuals is None:
        for sample, index, change in zip(comparison.samples, indices, changes, strict=True):
            components.append(_build_row_component(sample.rows, index, weights, change))
    result = infer_from_components(
        estimates, components, comparison.design, model_covariance, level
    )
    # A model's mean over its own group is not quite that group's mean. The least certain parts
    # take up the difference, as in a least-squares adjustment.
    variances = result.variance.covariance.diagonal()
    shares = variances / variances.sum() if variances.any() else np.full(count, 1 / count)
    shift = (explained - estimates.sum()) * shares
    return Inference(estimates + shift, result.variance, result.limits + shift)


def _pair_rows(groups: list[Observations], level_counts: Ints) -> tuple[list[Ints], Floats]:
    """Pair the groups' rows pseudo-randomly, with weights that keep each group's distribution."""
    orders = [
        order_rows(np.column_stack([group.x, group.y]), np.append(level_counts, 0))
        for group in groups
    ]
    ends = [np.cumsum(group.weights[order]) for group, order in zip(groups, orders, strict=True)]
    ends = [each / each[-1] for each in ends]
    edges = np.union1d(*ends)
    pairs = [order[np.searchsorted(each, edges)] for order, each in zip(orders, ends, strict=True)]
    return pairs, np.diff(edges, prepend=0)


def _choose_centers(x: Floats, level_counts: Ints) -> Floats:
    """Return each covariate's median, or its most frequent level."""
    centers = np.median(x, axis=0)
    for j in np.flatnonzero(level_counts):
        centers[j] = np.bincount(x[:, j].astype(int)).argmax()
    return centers


def _build_row_component(rows: Ints, index: Ints, weights: Floats, changes: Floats) -> Component:
    """Return the sampling error of one group, whose row `index[i]` is in pair i."""
    row_weights = np.bincount(index, weights, len(rows))
    totals = np.array([np.bincount(index, weights * (c - weights @ c), len(rows)) for c in changes])
    residuals = (totals / np.maximum(row_weights, 1e-300)).T
    return Component(rows, np.broadcast_to(row_weights[:, None], residuals.shape), residuals)
