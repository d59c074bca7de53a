"""`smooth` as a scikit-learn regressor."""

from dataclasses import fields
from functools import partial
from numbers import Real
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from bandwise._utils.errors import InputError, import_extra
from bandwise._utils.typing import (
    Bandwidth,
    Bounds,
    ColumnKeys,
    CovariatesLike,
    Degree,
    Floats,
    Period,
)
from bandwise.api.fit import get_pilot_model
from bandwise.api.smoothing import smooth
from bandwise.data.alignment import align_rows
from bandwise.data.tables import as_frame
from bandwise.estimators.options import FitOptions
from bandwise.selectors import Selector

import_extra("sklearn", "sklearn")

from sklearn.base import BaseEstimator, RegressorMixin  # noqa: E402
from sklearn.utils import validation  # noqa: E402

_MISSING_MESSAGE = "{} has missing values (NaN): drop or impute them first"


class KernelRegressor(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """Kernel regression whose bandwidth is chosen for a target population.

    Parameters
    ----------
    degree, kernel, bandwidth, period, local, categorical, ordered, estimator, bounds
        As for `bandwise.smooth`.

    Attributes
    ----------
    bandwidth_ : float or ndarray of shape (n_features_in_,)
        The bandwidth that was selected or given.
    fit_ : Fit
        The result of `smooth`, with its summary, intervals, plot and report.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Only if `X` was a frame whose columns have text names.

    Examples
    --------
    >>> model = bw.KernelRegressor(bandwidth=1.0).fit([[0], [1], [2]], [1, 3, 5])
    >>> model.predict([[1.5]]).round(6)
    array([4.])
    """

    def __init__(
        self,
        *,
        degree: Degree | None = None,
        kernel: str | None = None,
        bandwidth: Bandwidth | str | Selector = "auto",
        period: Period = None,
        local: bool | None = None,
        categorical: ColumnKeys = (),
        ordered: ColumnKeys = (),
        estimator: str = "auto",
        bounds: Bounds = None,
    ) -> None:
        self.degree = degree
        self.kernel = kernel
        self.bandwidth = bandwidth
        self.period = period
        self.local = local
        self.categorical = categorical
        self.ordered = ordered
        self.estimator = estimator
        self.bounds = bounds

    @property
    def bandwidth_(self) -> float | Floats:
        return self.fit_.bandwidth

    def fit(
        self,
        X: CovariatesLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        target: CovariatesLike | None = None,
        target_weights: ArrayLike | None = None,
    ) -> Self:
        """Select the bandwidth and fit.

        Parameters
        ----------
        X : array-like or frame of shape (n_samples, n_features)
            Numbers, dates and times are continuous; text and booleans are categories.
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), optional
            Sampling weights. Their scale does not matter.
        target : array-like or frame of shape (n_targets, n_features), optional
            The covariates of the population to predict for; by default `X`.
        target_weights : array-like of shape (n_targets,), optional
        """
        align = partial(align_rows, by_position=True, columns=None)
        source = {"X": X, "y": y, "sample_weight": sample_weight}
        if target is None:
            X, y, sample_weight, target_weights = align(source | {"target_weights": target_weights})
        else:
            X, y, sample_weight = align(source)
            arguments = {"target": target, "target_weights": target_weights}
            target, target_weights = align(arguments, lazy=True)
        X = self._validate_features(X, min_rows=2)
        validation.validate_data(self, X, y, skip_check_array=True)
        if len(getattr(y, "shape", ())) != 1:
            y = validation.column_or_1d(np.asarray(y), warn=True)
        if isinstance(sample_weight, Real):
            sample_weight = np.full(np.shape(y), sample_weight)
        options = {option.name: getattr(self, option.name) for option in fields(FitOptions)}
        options |= {"weights": sample_weight, "target": target, "target_weights": target_weights}
        fit = smooth(X, y, **options)
        if fit.dropped:
            raise InputError(_MISSING_MESSAGE.format("X, y or sample_weight"))
        self.fit_ = fit
        return self

    def predict(self, X: CovariatesLike, return_std: bool = False) -> Floats | tuple[Floats, ...]:
        """Predict at `X`.

        `return_std` adds the predictive standard deviation, as ``IterativeImputer`` needs it.
        """
        validation.check_is_fitted(self, "fit_")
        (X,) = align_rows({"X": X}, by_position=True, columns=None)
        X = self._validate_features(X, min_rows=1)
        validation.validate_data(self, X, reset=False, skip_check_array=True)
        values = self.fit_.predict(X)
        if np.isnan(values).any():
            raise InputError(_MISSING_MESSAGE.format("X"))
        if not return_std:
            return values
        model = get_pilot_model(self.fit_)
        variance = model.estimator.predict_response_variance(model.encode_x(X))
        return values, model.source.statistics.y_scale * np.sqrt(variance)

    def _validate_features(self, X: Any, min_rows: int) -> Any:
        """Return a frame unchanged, to keep its text and dates, and anything else as an array."""
        is_float = type(X) is np.ndarray and X.dtype == np.float64 and X.ndim == 2 and X.size
        if (is_float and len(X) >= min_rows) or (hasattr(X, "columns") and as_frame(X) is not None):
            return X
        if isinstance(X, list | tuple) and any(isinstance(v, str) for v in np.ravel(X[:1])):
            X = np.array(X, dtype=object)
        checks = {"dtype": None, "ensure_all_finite": False, "ensure_min_samples": min_rows}
        X = validation.check_array(X, estimator=self, **checks)
        return X.astype(float) if X.dtype == object and _is_numeric_row(X[-1]) else X


def _is_numeric_row(row: Any) -> bool:
    return all(isinstance(v, Real) and not isinstance(v, bool) and v == v for v in row)
