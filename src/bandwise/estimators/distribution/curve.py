"""The adaptive estimator for one continuous covariate, with the methods of `Regression`."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from bandwise._utils.typing import Floats
from bandwise.data.observations import Observations
from bandwise.data.rows import RowBatch
from bandwise.data.statistics import compute_statistics
from bandwise.estimators.adaptive import AdaptiveCurve, fit_adaptive_curve
from bandwise.estimators.guided_residuals import MAX_LEVERAGE
from bandwise.numerics.arrays import as_readonly
from bandwise.smoothers.univariate.binning import BinnedSample

MIN_VARIANCE_SHARE = 1e-18  # Of the squared scale of y, which keeps an exact fit's scale positive
# A drawn error is white noise at so many nodes to a degree of freedom, under a Gaussian kernel of
# this sd in nodes. That width gives the curve's mean over the sample the variance of a sample mean.
NODES_PER_DF, KERNEL_SD = 8, 4


@dataclass(frozen=True)
class CurveRegression:
    estimator: AdaptiveCurve
    # A draw of the estimator's error, in standard errors, at even steps of its cumulative df
    errors: Floats = field(default_factory=lambda: np.zeros(0))

    @classmethod
    def fit(cls, rows: Observations, period: float | None) -> tuple[Self, Floats]:
        """Return the regression and each row's leverage."""
        weights = None if np.ptp(rows.weights) == 0 else as_readonly(rows.weights)
        batch = RowBatch(as_readonly(rows.x), as_readonly(rows.y), weights)
        sample = BinnedSample.from_rows(batch, compute_statistics(batch), period)
        regression = cls(fit_adaptive_curve(sample))
        variance = regression._standardized.predict_variance(rows.x)
        leverages = variance / regression._predict_error_variance(rows.x)
        return regression, np.minimum(leverages * rows.weights / rows.weights.mean(), MAX_LEVERAGE)

    def predict(self, x: Floats) -> tuple[Floats, Floats]:
        scale = self.estimator.y_scale * np.sqrt(self._predict_error_variance(x))
        return self.predict_mean(x), scale

    def predict_mean(self, x: Floats) -> Floats:
        mean = self.estimator.predict(x)
        if len(self.errors):
            positions = NODES_PER_DF * self.estimator.compute_cumulative_df(x)
            errors = np.interp(positions, np.arange(len(self.errors)), self.errors)
            standard_errors = np.sqrt(self._standardized.predict_variance(x))
            mean += errors * self.estimator.y_scale * standard_errors
        return mean

    def draw_posterior(self, rows: Observations, rng: np.random.Generator) -> Self:
        """Refit, and add a Gaussian process with the estimator's variance."""
        regression = self.fit(rows, self.estimator.period)[0]
        kernel = np.exp(-0.5 * np.linspace(-3, 3, 6 * KERNEL_SD + 1) ** 2)
        node_count = NODES_PER_DF * (int(regression.estimator.effective_df) + 2)
        noise = rng.standard_normal(node_count + len(kernel))
        errors = np.convolve(noise, kernel / np.linalg.norm(kernel), "valid")
        return replace(regression, errors=errors)

    @property
    def _standardized(self) -> AdaptiveCurve:
        """The estimator with variances in standardised y, where they cannot overflow."""
        return replace(self.estimator, y_scale=1.0)

    def _predict_error_variance(self, x: Floats) -> Floats:
        """Return the error variance in standardised y."""
        return np.maximum(self._standardized.predict_error_variance(x), MIN_VARIANCE_SHARE)
