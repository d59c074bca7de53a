"""The sums behind an effect on one covariate, from the points that already aggregate its rows."""

from collections.abc import Mapping

import numpy as np

from bandwise._utils.typing import Floats
from bandwise.analysis import effect_sums as columns
from bandwise.analysis.effect_sums import ArmMean, EffectSums
from bandwise.analysis.group_fits import scale_residuals
from bandwise.estimators.model import FittedModel, Sample
from bandwise.inference.kernel_mean import KernelMeanModel


def sum_aggregated_points(
    models: Mapping[int, FittedModel],
    mean_models: Mapping[int, KernelMeanModel],
    unit: float,
    fixed_target: bool,
) -> EffectSums:
    """`models` has the fits of the groups in `mean_models`, and with `fixed_target` of both."""
    arms, samples = {}, {}
    for g, model in mean_models.items():
        samples[g] = model.model.source
        samples.setdefault(1 - g, model.model.population)
        population = model.summarize_sample(model.model.population)[0]
        arms[g] = ArmMean.from_population(model, population, unit)
    grams = [_compute_gram(g, samples[g], models, arms, unit, fixed_target) for g in (0, 1)]
    statistics, bounds = [samples[g].statistics for g in (0, 1)], models[min(arms)].mean_bounds
    return EffectSums(np.array(grams), statistics, arms, unit, bounds, fixed_target)


def _compute_gram(
    group: int,
    sample: Sample,
    models: Mapping[int, FittedModel],
    arms: Mapping[int, ArmMean[KernelMeanModel]],
    unit: float,
    fixed_target: bool,
) -> Floats:
    """A row's value in each column is w × (intercept + slope × standardised y)."""
    points, count, scale = sample.points, sample.statistics.n, sample.statistics.y_scale / unit
    intercepts, slopes = np.zeros((2, columns.COLUMN_COUNT, len(points.x)))

    def set_residuals(column: int, factors: Floats | float, fitted: Floats | float) -> None:
        intercepts[column], slopes[column] = -scale * factors * fitted, scale * factors

    intercepts[columns.SHARE] = 1 / count
    set_residuals(columns.OUTCOME, 1 / count, 0)
    if own := arms.get(group):
        weights = intercepts[columns.SOURCE_WEIGHT] = own.population.weights
        fitted = own.model.predict_pilot(points.x)
        set_residuals(columns.SOURCE_ERROR, weights, fitted)
    if other := arms.get(1 - group):
        is_unsupported = models[1 - group].estimator.find_unsupported(points.x)
        intercepts[columns.UNSUPPORTED] = is_unsupported / count
        predictions = other.model.predict_pilot(points.x) * (other.model.y_scale / unit)
        intercepts[columns.PREDICTION] = (predictions - predictions @ points.w / count) / count
        if fixed_target:
            estimator = models[group].estimator
            factors = scale_residuals(np.full(1, 1 / count), estimator.effective_df or 0, count)
            set_residuals(columns.RESIDUAL, factors, estimator.predict(points.x))

    cross = (intercepts * points.wwy) @ slopes.T
    gram = (intercepts * points.ww) @ intercepts.T + (slopes * points.wwyy) @ slopes.T
    gram += cross + cross.T
    gram[columns.ONE] = intercepts @ points.w + slopes @ points.wy
    _set_variance_sums(gram, columns.SQUARED_SHARE, np.full(len(points.x), 1 / count**2), sample)
    if own:
        variance = own.model.compute_covariance([own.population])[0, 0]
        gram[columns.SOURCE_SD, columns.SOURCE_SD] = scale**2 * variance
        row_variances = weights**2 * own.model.predict_error_variance(points.x, fitted)
        _set_variance_sums(gram, columns.SOURCE_VARIANCE, row_variances, sample)
    return gram


def _set_variance_sums(gram: Floats, column: int, factors: Floats, sample: Sample) -> None:
    """Set the sum and the sum of squares of a column whose values are w² × `factors`.

    The points have no sums of w⁴. So Σ w⁴ / Σ w² is replaced by the larger of two lower bounds,
    which is exact if the weights are equal or if one of them dominates.
    """
    ww, statistics = sample.points.ww, sample.statistics
    max_weight = statistics.w_max / statistics.w_sum * statistics.n
    moment_ratio = max((ww.sum() / statistics.n) ** 2, max_weight**4 / ww.sum())
    gram[columns.ONE, column] = ww @ factors
    gram[column, column] = moment_ratio * ww @ factors**2
