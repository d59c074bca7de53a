"""Sums under a kernel convolved with a pilot kernel, as the smoothed bootstrap needs them."""

import numpy as np

from bandwise._utils.errors import InputError
from bandwise._utils.typing import Floats
from bandwise.data.aggregation import AggregatedSample
from bandwise.data.covariate import Covariate
from bandwise.data.observations import split_batches
from bandwise.numerics.threads import parallel_map
from bandwise.smoothers.multivariate.space import CovariateSpace

MAX_LEVELS = 500  # The convolution of two categorical kernels is cubic in their levels.
MAX_PAIRS = 2**16  # Per chunk of log weights, which then fits in the L2 cache


def compute_convolved_moments(
    space: CovariateSpace,
    points: AggregatedSample,
    x_eval: Floats,
    bandwidth: Floats,
    pilot: Floats,
    power: int,
) -> Floats:
    """The mean over rows of (K^power * G)(t, x), and the means of y and y² under those weights.

    K is the Gaussian product kernel with a peak of 1. G draws a row's new x: it adds normal
    noise to continuous covariates, and moves categories in proportion to the pilot's weights.
    """
    convolved = np.hypot(bandwidth / power**0.5, pilot)
    height = np.prod((bandwidth / power**0.5)[space.is_continuous] / convolved[space.is_continuous])
    tables = {
        j: _build_log_table(covariate, bandwidth[j] ** power, pilot[j])
        for j, covariate in enumerate(space.covariates)
        if not covariate.is_continuous
    }
    x, summands = space.to_coordinates(x_eval), np.array([points.w, points.wy, points.wyy])

    def sum_part(part: slice) -> Floats:
        logs = np.zeros((len(x_eval[part]), len(points.w)))
        for j, column in enumerate(points.x.T):
            if j in tables:
                logs += tables[j][x_eval[part, j].astype(int)].take(column.astype(int), axis=1)
                continue
            differences = column - x[part, j, None]
            if period := space.periods[j]:
                differences -= period * np.round(differences / period)
            differences *= 0.5**0.5 / convolved[j]
            logs -= np.square(differences, out=differences)
        log_max = logs.max(axis=1)
        logs -= log_max[:, None]
        sums = summands @ np.exp(np.maximum(logs, -600, out=logs), out=logs).T
        total = np.maximum(height * np.exp(log_max) * sums[0] / points.w.sum(), 1e-100)
        return np.array([total, sums[1] / sums[0], sums[2] / sums[0]])

    size = max(MAX_PAIRS // len(points.w), 1)
    return np.hstack(parallel_map(sum_part, split_batches(len(x), size)))


def _build_log_table(covariate: Covariate, bandwidth: float, pilot: float) -> Floats:
    """log(K * G) by evaluation category (the last row: unseen) and source category."""
    levels = len(covariate.levels)
    if levels > MAX_LEVELS:
        message = f"the bootstrap selector supports at most {MAX_LEVELS} categories"
        raise InputError(f"{covariate.name} has {levels:,} categories: {message}")
    distances = 1 - np.eye(levels)
    if covariate.kind == "ordered":
        distances = abs(np.subtract.outer(covariate.positions, covariate.positions))
    transitions = pilot**distances
    kernel = np.vstack([bandwidth**distances, np.ones(levels)])
    return np.log(np.maximum(kernel @ (transitions / transitions.sum(axis=0)), 1e-300))
