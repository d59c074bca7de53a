"""Rubin's rules, with the degrees of freedom of Barnard and Rubin (1999, Biometrika 86)."""

from typing import NamedTuple

import numpy as np

from bandwise._utils.typing import Floats


class PooledMoments(NamedTuple):
    estimate: Floats
    se: Floats
    correlation: Floats
    df: Floats
    missing_information: Floats


def combine_imputations(
    estimates: Floats, variances: Floats, complete_df: float = np.inf
) -> PooledMoments:
    """Pool (m, k) `estimates`, given their (m, k) `variances` or (m, k, k) covariance matrices.

    Without covariance matrices the correlation of the estimates is unknown, and NaN.
    """
    count, size = estimates.shape
    diagonals = variances if variances.ndim == 2 else variances.diagonal(axis1=1, axis2=2)
    # Squares are taken in these units, where they can neither overflow nor underflow.
    units = np.maximum(np.ptp(estimates, axis=0), np.sqrt(diagonals.max(axis=0)))
    units[units == 0] = 1
    deviations = (estimates - estimates[0]) / units
    between = (1 + 1 / count) * np.atleast_2d(np.cov(deviations.T))
    total = (diagonals / units / units).mean(axis=0) + between.diagonal()
    share = np.divide(between.diagonal(), total, out=np.zeros(size), where=total > 0)
    with np.errstate(divide="ignore"):
        inverse_df = share**2 / (count - 1)
        if np.isfinite(complete_df):
            inverse_df += (complete_df + 3) / ((complete_df + 1) * complete_df * (1 - share))
        df = 1 / inverse_df
    correlation = np.full((size, size), np.nan)
    if variances.ndim == 3:
        sds = np.sqrt(np.where(total > 0, total, 1))
        within = (variances / units / units[:, None]).mean(axis=0)
        correlation = (within + between) / np.outer(sds, sds)
    np.fill_diagonal(correlation, 1)
    estimate = estimates[0] + units * deviations.mean(axis=0)
    information = share + (1 - share) * 2 / (df + 3)
    return PooledMoments(estimate, units * np.sqrt(total), correlation, df, information)
