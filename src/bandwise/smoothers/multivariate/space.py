"""The geometry of the covariates: their kinds, ranges and linear dependence."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from bandwise._utils.typing import Floats, Ints, Mask
from bandwise.data.covariate import UNSEEN_CODE, Covariate
from bandwise.smoothers.multivariate.loops import CONTINUOUS, ORDERED, PERIODIC, UNORDERED

COLLINEARITY_TOLERANCE = 1e-10  # A smaller fraction of unexplained variance is rounding error.
MAX_DISTANCE = 1e6  # Evaluation points are clipped to this many spans, so distances stay distinct.
ELLIPSOID_FACTOR = 1.5**2  # Enlarges the data's ellipsoid to contain the corners of a filled box.
MAX_DISTINCT_VALUES = 20_000  # Enough for quantiles; longer columns are subsampled.


class CovariateSpace:
    """Coordinates are the covariates' own values, and positions for ordered categories."""

    def __init__(self, x: Floats, covariates: Sequence[Covariate]) -> None:
        self.covariates = tuple(covariates)
        self.kinds = np.array([_get_kind(covariate) for covariate in covariates])
        self.periods = np.array([covariate.period or 0.0 for covariate in covariates], float)
        self.is_continuous: Mask = self.kinds < UNORDERED
        self.source = self._map_categories(x)
        self.low, self.high = self.source.min(axis=0), self.source.max(axis=0)
        self.is_constant: Mask = self.low == self.high
        spans = np.where(self.kinds == PERIODIC, self.periods, self.high - self.low)
        self.spans = np.where(self.is_constant | (self.kinds == UNORDERED), 1.0, spans)
        self._varying_columns = np.flatnonzero((self.kinds == CONTINUOUS) & ~self.is_constant)
        independent, self._mean, self._whitener = self._find_independent()
        is_linear = (self.kinds == PERIODIC) & ~self.is_constant
        is_linear[independent] = True
        self.linear_columns: Ints = np.flatnonzero(is_linear)

    def to_coordinates(self, x_eval: Floats) -> Floats:
        """Convert evaluation points to coordinates, with NaN for an unseen category."""
        margin = np.where(self.kinds == CONTINUOUS, MAX_DISTANCE * self.spans, np.inf)
        x = np.clip(self._map_categories(x_eval), self.low - margin, self.high + margin)
        # A constant column has no effect on the weights, at any distance.
        return np.where(self.is_constant, self.low, x)

    def find_outside(self, x_eval: Floats) -> Mask:
        """Mask the points outside the source's bounding box or covariance ellipsoid."""
        x = self._map_categories(x_eval)
        tolerance = np.where(self.is_constant, 0, 1e-9 * self.spans)
        within = (x >= self.low - tolerance) & (x <= self.high + tolerance)
        beyond = ~(within | (self.kinds == PERIODIC)).all(axis=1)
        distances = self._compute_mahalanobis(self.to_coordinates(x_eval))
        return beyond | (distances > self._max_mahalanobis)

    def wrap_differences(self, differences: Floats) -> Floats:
        """Reduce coordinate differences to within half a period, for periodic covariates."""
        divisors = np.where(self.periods, self.periods, np.inf)
        return differences - self.periods * np.round(differences / divisors)

    def compute_widths(self, fraction: float) -> Floats:
        """The median length of an interval with `fraction` of a covariate's distinct values."""
        lags = [max(int(fraction * (len(values) - 1)), 1) for values in self.distinct_values]
        pairs = zip(self.distinct_values, lags, strict=True)
        return np.array([np.median(v[lag:] - v[:-lag]) if len(v) > 1 else 1.0 for v, lag in pairs])

    def estimate_fraction_within(self, radius: Floats) -> float:
        """Estimate the fraction of points within `radius` of the median point."""
        fraction = 1.0
        for j in np.flatnonzero(self.is_continuous):
            values = self.distinct_values[j]
            median = values[len(values) // 2]
            fraction *= np.count_nonzero(abs(values - median) <= radius[j]) / len(values)
        return fraction

    @cached_property
    def spacings(self) -> Floats:
        """The median distance between adjacent ordered categories, and 1 for other kinds."""
        if (ordered := self.kinds == ORDERED).any():
            return np.where(ordered, self.compute_widths(0), 1.0)
        return np.ones(len(ordered))

    @cached_property
    def distinct_values(self) -> list[Floats]:
        """Each covariate's sorted distinct values, or a systematic sample of at least 10,000."""
        distinct = (np.unique(column) for column in self.source.T)
        return [values[:: len(values) // MAX_DISTINCT_VALUES + 1] for values in distinct]

    def _map_categories(self, x_eval: Floats) -> Floats:
        x = np.array(x_eval, float, order="C")
        for j, covariate in enumerate(self.covariates):
            if covariate.kind == "ordered":
                x[:, j] = np.array([*covariate.positions, np.nan])[x_eval[:, j].astype(int)]
            elif covariate.kind == "unordered":
                x[x_eval[:, j] == UNSEEN_CODE, j] = np.nan
        return x

    def _scale_linear(self, x: Floats) -> Floats:
        columns = self._varying_columns
        return (x[:, columns] - self.low[columns]) / self.spans[columns]

    def _find_independent(self) -> tuple[Ints, Floats, Floats]:
        """Return the linearly independent columns, and the mean and whitening matrix of all."""
        z = self._scale_linear(self.source)
        mean = z.mean(axis=0)
        z -= mean
        residual, whitener = z.T @ z / len(z), np.eye(z.shape[1])
        floor, kept = COLLINEARITY_TOLERANCE * residual.diagonal(), np.zeros(z.shape[1], bool)
        for j in range(len(kept)):
            kept[j] = residual[j, j] > floor[j]
            if kept[j]:
                coefficients = residual[j, j + 1 :] / residual[j, j]
                whitener[:, j + 1 :] -= np.outer(whitener[:, j], coefficients)
                residual[j + 1 :, j + 1 :] -= np.outer(residual[j + 1 :, j], coefficients)
        sds = np.sqrt(np.maximum(residual.diagonal(), floor))
        return self._varying_columns[kept], mean, whitener / sds

    def _compute_mahalanobis(self, x: Floats) -> Floats:
        """The squared Mahalanobis distance from the source's mean."""
        whitened = (self._scale_linear(x) - self._mean) @ self._whitener
        return np.einsum("ij,ij->i", whitened, whitened)

    @cached_property
    def _max_mahalanobis(self) -> float:
        return ELLIPSOID_FACTOR * float(self._compute_mahalanobis(self.source).max())


def _get_kind(covariate: Covariate) -> int:
    if covariate.is_continuous:
        return PERIODIC if covariate.period else CONTINUOUS
    return ORDERED if covariate.kind == "ordered" else UNORDERED
