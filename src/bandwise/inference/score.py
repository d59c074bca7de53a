"""Score intervals, which allow for a variance that changes with the estimated quantity.

A rare or skewed mean has a low standard error just when it is itself too low. So each component's
variance is taken at the hypothesised value, V(θ) = V + (κ₃ / V)(θ - estimate), which is Wilson's
interval to first order, and the components' margins are added in squares (Zou and Donner's MOVER).
"""

from collections.abc import Sequence

import numpy as np
lazy from scipy.special import fdtrc

from bandwise._utils.typing import Floats
from bandwise.inference.intervals import compute_critical_value
from bandwise.inference.variance import Component, Variance

# Skewness within this many standard errors of 0 is taken for noise, and is shrunk beyond it.
MIN_SKEWNESS_Z = 3.0
MAX_SYMMETRIC_LEVERAGE = 5e-5  # An average over so many rows has a negligible skewness.
MAX_SKEWNESS = 1.0  # Of a component: the most that a sample can show, if one row dominates it


def compute_margins(
    components: Sequence[Component], variance: Variance, model_variance: Floats, level: float
) -> Floats:
    """Return the distances from the estimates to their lower and upper limits, as two rows."""
    dfs, total = variance.degrees_of_freedom, np.maximum(variance.covariance.diagonal(), 0)
    critical = np.array([compute_critical_value(level, df) for df in dfs])
    model_margins = critical * np.sqrt(np.maximum(model_variance, 0))
    if not components:
        return np.hypot([critical * np.sqrt(total)] * 2, model_margins)
    parts = np.array([part.sum_squares for part in components])
    independent = parts.sum(axis=0)
    has_variance = independent > 1e-300
    design_effect = np.where(has_variance, total / np.where(has_variance, independent, 1), 1)
    slopes = np.array([_compute_variance_slope(part, design_effect) for part in components])
    shifts = critical**2 * slopes * design_effect / 2
    variances = np.where(has_variance, parts * design_effect, total / len(parts))
    is_estimated = np.array([part.cumulant_ratios is None for part in components])[:, None]
    # Student's quantile already allows for an uncertain variance. The bound on the shifts uses the
    # normal quantile z, so that skewness adds at most z² standard errors at any degrees of freedom.
    max_shifts = MAX_SKEWNESS * compute_critical_value(level, np.inf) ** 2 * np.sqrt(variances) / 2
    shifts = np.where(is_estimated, np.clip(shifts, -max_shifts, max_shifts), shifts)
    radii = np.sqrt(shifts**2 + critical**2 * variances)
    margins = np.array([radii - shifts, radii + shifts])
    # An estimated skewness is high just when an outlier has raised the estimate, so it may
    # lengthen one side but not shorten the other.
    margins = np.maximum(margins, is_estimated * critical * np.sqrt(variances))
    return np.hypot(np.linalg.norm(margins, axis=1), model_margins)


def _compute_variance_slope(part: Component, design_effect: Floats) -> Floats:
    """Return κ₃ / V of a component whose rows are independent."""
    if part.cumulant_ratios is None and part.max_leverage <= MAX_SYMMETRIC_LEVERAGE:
        return np.zeros(len(design_effect))
    scales = 1.0 if part.error_scales is None else part.error_scales
    sizes = part.scaled_weights
    squares = sizes * sizes
    total = np.maximum(squares.sum(axis=0), 1e-300)
    if part.cumulant_ratios is not None:
        return (squares * part.weights * part.cumulant_ratios).sum(axis=0) / total
    # All rows show the shape of the errors, not only the few that have large weights.
    is_used = part.weights != 0
    count, errors = np.maximum(is_used.sum(axis=0), 1), is_used * (part.residuals / scales)
    errors -= is_used * (errors.sum(axis=0) / count)
    sd = np.sqrt(np.einsum("ij,ij->j", errors, errors) / count)
    errors /= np.maximum(sd, 1e-150)
    skewness = np.einsum("ij,ij,ij->j", errors, errors, errors) / count
    noise = MIN_SKEWNESS_Z**2 * 6 * np.maximum(design_effect, 1) / count
    skewness *= np.maximum(1 - noise / np.maximum(skewness**2, 1e-12), 0)
    slope = skewness * sd * np.einsum("ij,ij->j", squares, sizes) / total
    limit = MAX_SKEWNESS * np.sqrt(part.sum_squares / np.maximum(design_effect, 1))
    return np.clip(slope, -limit, limit)


def compute_ratio_interval(
    means: Floats, limits: Floats, correlation: float
) -> tuple[float, float]:
    """Return limits for means[0] / means[1], from `limits` of shape (2 ends, 2 means).

    This is Fieller's interval with each mean's variance recovered from its limit on the side that
    matters (Donner and Zou 2012). An end is infinite if the denominator may be 0.
    """
    if means[1] < 0:
        return compute_ratio_interval(-means, -limits[::-1], correlation)
    if means[0] < 0:
        mirrored = np.column_stack([-limits[::-1, 0], limits[:, 1]])
        lower, upper = compute_ratio_interval(means * [-1, 1], mirrored, -correlation)
        return -upper, -lower
    if limits[0, 1] < 0:
        return -np.inf, np.inf
    (top, bottom), margins, ends = means, np.abs(limits - means), []
    for side, sign in enumerate((-1, 1)):
        above = margins[side, 0]
        below = margins[1 - side if limits[side, 0] >= 0 else side, 1]
        a, b, c = (
            bottom**2 - below**2,
            top * bottom - correlation * above * below,
            top**2 - above**2,
        )
        root = np.sqrt(max(b * b - a * c, 0))
        if sign < 0:
            ends.append(c / (b + root) if b + root > 0 else 0.0 if c >= 0 else -np.inf)
        else:
            ends.append((b + root) / a if a > 0 else np.inf)
    return float(ends[0]), float(ends[1])


def compute_equality_p_value(
    estimates: Floats, variance: Variance, limits: Floats, level: float
) -> float | None:
    """Return the p-value of Wald's F test that all the estimated quantities are equal.

    An estimate without events has a variance of 0. So each variance is at least the one that its
    limit implies, on the side of the common value.
    """
    is_known = np.isfinite(estimates) & np.isfinite(variance.covariance.diagonal())
    if (count := int(is_known.sum())) < 2:
        return None
    estimates, dfs = estimates[is_known], variance.degrees_of_freedom[is_known]
    critical = np.array([compute_critical_value(level, df) for df in dfs])
    below, above = ((limits[:, is_known] - estimates) / critical) ** 2
    common = np.average(estimates, weights=1 / (below + above + 1e-200))
    covariance = variance.covariance[np.ix_(is_known, is_known)]
    implied = np.where(estimates > common, below, above)
    np.fill_diagonal(covariance, np.maximum(covariance.diagonal(), implied))
    contrasts = np.diff(np.eye(count), axis=0)
    differences, covariance = contrasts @ estimates, contrasts @ covariance @ contrasts.T
    if not (rank := int(np.linalg.matrix_rank(covariance, hermitian=True))):
        return None
    statistic = differences @ np.linalg.pinv(covariance, hermitian=True) @ differences
    return float(fdtrc(rank, min(float(np.median(dfs)), 1e9), statistic / rank))
