"""The region that a sample covers, as a few numbers, for estimators that keep no observations."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from bandwise._utils.typing import Floats, Ints, Mask
from bandwise.data.covariate import Covariate
from bandwise.data.observations import split_batches
from bandwise.smoothers.univariate.smoother import SUPPORT_MARGIN

# A gap is a stretch without rows that is longer than this share of the central range and than this
# many typical spacings. Its middle half is unsupported.
MIN_GAP_SHARE, MIN_GAP_SPACINGS = 0.15, 12
CENTRAL_RANGE = (0.005, 0.995)
# The ellipsoid reaches half as far again as the remotest row, so a box's corners are within it.
RADIUS_FACTOR, MIN_ROWS_PER_AXIS = 1.5, 5
MAX_SUPPORT_ROWS = 20_000


@dataclass(frozen=True)
class SupportRegion:
    limits: Floats  # (2, d). Codes of categories have limits too, which exclude an unseen one.
    gap_covariates: Ints
    gaps: Floats  # (k, 2)
    # The ellipsoid in the continuous covariates, each clipped to its central range
    axes: Ints
    central_ranges: Floats
    center: Floats
    whitening: Floats

    @classmethod
    def from_sample(cls, covariates: Sequence[Covariate], x: Floats, ranges: Floats) -> Self:
        """`x` may be a subsample of the rows whose minima and maxima are `ranges`."""
        x = x[:: len(x) // MAX_SUPPORT_ROWS + 1]
        is_linear = np.array([c.is_continuous and not c.period for c in covariates])
        limits = ranges + SUPPORT_MARGIN * np.outer([-1, 1], ranges[1] - ranges[0])
        limits[:, ~is_linear] = np.array([[0], [np.inf]])
        limits[0, [bool(c.period) for c in covariates]] = -np.inf
        axes = np.flatnonzero(is_linear & (ranges[0] < ranges[1]))
        ordered = np.sort(x[:, axes], axis=0)
        central = ordered[np.round(np.multiply(CENTRAL_RANGE, len(x) - 1)).astype(int)]
        gaps = [
            (j, *gap)
            for k, j in enumerate(axes)
            for gap in _find_gaps(ordered[:, k], central[:, k])
        ]
        table = np.array(gaps, float).reshape(-1, 3)
        has_ellipsoid = 1 < len(axes) <= len(x) / MIN_ROWS_PER_AXIS
        has_extent = (central[1] > central[0]) & has_ellipsoid
        axes, central = axes[has_extent], central[:, has_extent]
        values = _scale_to_ranges(x[:, axes], central)
        center = values.mean(axis=0)
        values -= center
        # The ridge lets a rounded copy of a covariate vary by about 1% of its range.
        covariance = values.T @ values / len(x) + 1e-4 * np.eye(len(axes))
        whitening = np.linalg.inv(np.linalg.cholesky(covariance)).T
        radius = RADIUS_FACTOR * np.linalg.norm(values @ whitening, axis=1).max() + 1e-9
        gap_covariates = table[:, 0].astype(np.int64)
        return cls(limits, gap_covariates, table[:, 1:], axes, central, center, whitening / radius)

    def find_unsupported(self, x: Floats) -> Mask:
        """A row with a missing value is not unsupported."""
        is_outside = np.zeros(len(x), bool)
        for batch in split_batches(len(x), MAX_SUPPORT_ROWS):
            rows, out = x[batch], is_outside[batch]
            is_beyond = (rows < self.limits[0]) | (rows > self.limits[1])
            if is_beyond.any():
                out |= is_beyond.any(axis=1)
            for j, (low, high) in zip(self.gap_covariates, self.gaps, strict=True):
                out |= (low < rows[:, j]) & (rows[:, j] < high)
            if len(self.axes):
                scaled = _scale_to_ranges(rows[:, self.axes], self.central_ranges)
                values = (scaled - self.center) @ self.whitening
                out |= np.einsum("ij,ij->i", values, values) > 1
        return is_outside


def _scale_to_ranges(x: Floats, ranges: Floats) -> Floats:
    return (np.clip(x, *ranges) - ranges[0]) / (ranges[1] - ranges[0])


def _find_gaps(ordered: Floats, central: Floats) -> list[tuple[float, float]]:
    values = np.unique(ordered[(central[0] <= ordered) & (ordered <= central[1])])
    if len(values) < 3:
        return []
    spacings = np.diff(values)
    minimum = max(MIN_GAP_SHARE * (central[1] - central[0]), MIN_GAP_SPACINGS * np.median(spacings))
    return [
        (values[k] + spacings[k] / 4, values[k + 1] - spacings[k] / 4)
        for k in np.flatnonzero(spacings > minimum)
    ]
