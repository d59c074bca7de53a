"""The methods of `Fit` that describe the response's distribution."""

from typing import Any

import numpy as np

from bandwise._utils.errors import InputError
from bandwise._utils.typing import (
    AxesLike,
    ColumnKeys,
    ColumnLike,
    CovariatesLike,
    Floats,
    NumbersLike,
)
from bandwise._utils.validation import read_numbers, read_probabilities, validate_integer
from bandwise.api.estimate_table import EstimateTable, build_estimate_table
from bandwise.api.fit_means import MeanMethods
from bandwise.data.partitions import is_dask
from bandwise.data.survey import SurveyDesign
lazy from bandwise.analysis.distributions import estimate_population_quantiles
lazy from bandwise.reporting.centiles import plot_centiles

MAX_DRAWN_VALUES = 2**31  # 16 GiB
CENTILES = (0.03, 0.1, 0.25, 0.5, 0.75, 0.9, 0.97)  # As on growth charts


class QuantileMethods(MeanMethods):
    """The first call fits one model of the conditional distribution, which all of them share."""

    def predict_quantiles(
        self, x: CovariatesLike | None = None, *, probabilities: NumbersLike
    ) -> Floats:
        """Predict quantiles of the response. They never cross, and they keep to its bounds.

        Parameters
        ----------
        x : array-like or frame, optional
            The evaluation points.
        probabilities : float or sequence of k floats
            Each strictly between 0 and 1. ``[0.05, 0.95]`` gives a 90% prediction interval.

        Returns
        -------
        ndarray of shape (n, k)
            NaN where a covariate is missing.
        """
        levels, x_eval = read_probabilities(probabilities, "probabilities"), self._encode_points(x)
        return self._handle.add_distribution().predict_quantiles(x_eval, levels)

    def predict_cdf(self, x: CovariatesLike | None = None, *, thresholds: NumbersLike) -> Floats:
        """Predict the probability that the response is at most each threshold.

        Parameters
        ----------
        x : array-like or frame, optional
            The evaluation points.
        thresholds : float, sequence of k floats, or array of shape (n, k)
            With ``y[:, None]``, the result is each observation's centile.

        Returns
        -------
        ndarray of shape (n, k)
            NaN where a covariate or a threshold is missing.
        """
        values, x_eval = read_numbers(thresholds, "thresholds"), self._encode_points(x)
        if values.shape[:-1] not in ((), (len(x_eval),)):
            expected = f"(k,) or ({len(x_eval)}, k)"
            raise InputError(f"thresholds must have shape {expected}, got {values.shape}")
        is_missing = np.isnan(values)
        cdf = self._handle.add_distribution().predict_cdf(x_eval, np.where(is_missing, 0, values))
        np.copyto(cdf, np.nan, where=is_missing)
        return cdf

    def draw_responses(
        self, x: CovariatesLike | None = None, *, draws: int = 1, seed: int | None = None
    ) -> Floats:
        """Draw independent responses from their conditional distributions.

        Parameters
        ----------
        x : array-like or frame, optional
            The evaluation points.
        draws : int, default 1
            The number of draws at each point.
        seed : int, optional

        Returns
        -------
        ndarray of shape (n, draws)
            Values that the response could take; NaN where a covariate is missing.
        """
        x_eval = self._encode_points(x)
        count = validate_integer(draws, "draws", 1, MAX_DRAWN_VALUES // max(len(x_eval), 1))
        seed = None if seed is None else validate_integer(seed, "seed", 0, 2**64 - 1)
        levels = np.random.default_rng(seed).random((len(x_eval), count))
        return self._handle.add_distribution().predict_quantiles(x_eval, levels)

    def estimate_quantiles(
        self,
        x: CovariatesLike | None = None,
        *,
        probabilities: NumbersLike,
        weights: ColumnLike | None = None,
        level: float = 0.95,
        fixed_target: bool = False,
        target_design: SurveyDesign | None = None,
    ) -> EstimateTable:
        """Estimate quantiles of the response over a population, corrected for the model's bias.

        Without a target these are the source's weighted quantiles of y, with design-based errors.

        Parameters
        ----------
        x, weights, level, fixed_target, target_design
            As for `mean`.
        probabilities : float or sequence of floats
            Each strictly between 0 and 1. They are the labels of the result.
        """
        labels = read_probabilities(probabilities, "probabilities").tolist()
        estimator, _ = self._prepare_population(x, weights, level, fixed_target, target_design)
        model, population = self._handle.model, estimator.population
        model.check_population_support(population)
        return build_estimate_table(
            labels,
            estimate_population_quantiles(estimator, self._handle.add_distribution, labels),
            1.0,
            level,
            title=f"Quantile of {model.schema.response}",
            label_name="probability",
            is_curve=len(labels) > 1,
            library=model.schema.library,
        )

    def plot_quantiles(
        self,
        ax: AxesLike | None = None,
        *,
        probabilities: NumbersLike = CENTILES,
        along: ColumnKeys | None = None,
    ) -> AxesLike:
        """Draw a centile chart: a curve for each probability, over the data.

        With several covariates there is a panel for each, with the others at the target's median
        or mode. Each observation is then drawn at its own centile of that panel's distribution.

        Parameters
        ----------
        ax, along
            As for `plot`.
        probabilities : sequence of float, default (0.03, 0.1, 0.25, 0.5, 0.75, 0.9, 0.97)
        """
        levels = np.unique(read_probabilities(probabilities, "probabilities"))
        model, distribution = self._handle.add_pilot(), self._handle.add_distribution()
        return plot_centiles(model, distribution, levels, ax, along)

    def _encode_points(self, x: Any) -> Floats:
        if is_dask(x):
            raise InputError(
                "x must be in memory, got a Dask collection: call this in map_partitions"
            )
        self._handle.model.check_support(x_eval := self._handle.model.encode_x(x))
        return x_eval
