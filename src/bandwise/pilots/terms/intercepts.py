"""Random intercepts for many levels or clusters, at the prior variance of highest likelihood."""

from typing import NamedTuple

import numpy as np

from bandwise._utils.typing import Floats
from bandwise.pilots.terms.surface import RandomIntercepts

# The prior variances tried for random intercepts, in error variances.
_INTERCEPT_RATIOS = np.geomspace(1e-4, 1e3, 36)


class LevelSums(NamedTuple):
    totals: Floats  # Of the residuals, with the level's own effect left in
    uncertainty: Floats  # Their variance from that of the coefficients
    counts: Floats
    ratio: float  # The prior variance that was used, in error variances
    row_count: float  # 0 if the error variance is known


def update_intercepts(
    row: int, levels: LevelSums, error_variance: float
) -> tuple[RandomIntercepts, float]:
    """Predict the effects at the likeliest prior variance, and return the error variance there."""
    totals, uncertainty, counts, old_ratio, row_count = levels
    precisions = counts + 1 / np.append(_INTERCEPT_RATIOS, old_ratio)[:, None]
    explained = (totals**2 + uncertainty) / precisions
    deviances = gains = explained[-1].sum() - explained[:-1].sum(axis=1)
    variances = np.full(len(gains), error_variance)
    if row_count:
        variances = np.maximum(error_variance + gains / row_count, 0.1 * error_variance)
        deviances = row_count * np.log(variances)
    # Levels of single rows cannot tell effects from errors, and then errors are preferred.
    deviances = deviances + 2 * np.log1p(_INTERCEPT_RATIOS)
    best = (deviances + np.log1p(np.outer(_INTERCEPT_RATIOS, counts)).sum(axis=1)).argmin()
    ratio, variance = float(_INTERCEPT_RATIOS[best]), float(variances[best])
    shrinkage = 1 / (counts + 1 / ratio)
    intercepts = RandomIntercepts(row, totals * shrinkage, variance * shrinkage, ratio * variance)
    return intercepts, variance
