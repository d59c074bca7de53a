"""The conditional distribution of a response: a mixture of point masses and a continuous part."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from bandwise._utils.typing import Floats
from bandwise.data.observations import Observations
from bandwise.data.subsample import order_rows
from bandwise.estimators.distribution.classes import ClassModel
from bandwise.estimators.distribution.continuous import ContinuousDistribution, ContinuousModel
from bandwise.estimators.distribution.domain import find_point_masses
from bandwise.estimators.distribution.location_scale import compute_left_out_mean
from bandwise.estimators.distribution.regression import Regression
from bandwise.estimators.guided_fitting import SEARCH_ROWS, SUBSAMPLE_ROWS
from bandwise.pilots.terms.pilot import TermSpecification


@dataclass(frozen=True)
class ConditionalDistribution:
    """The distributions at n points. Arguments have shape (k,) or (n, k), and results (n, k)."""

    masses: Floats
    mass_probabilities: Floats  # (n, masses)
    continuous: ContinuousDistribution | None  # It has the remaining probability.

    def compute_cdf(self, thresholds: Floats) -> Floats:
        cdf = np.zeros((len(self.mass_probabilities), thresholds.shape[-1]))
        if self.continuous is not None:
            cdf += self._remainder * self.continuous.compute_cdf(thresholds)
        for value, probability in zip(self.masses, self.mass_probabilities.T, strict=True):
            cdf += probability[:, None] * (thresholds >= value)
        return np.minimum(cdf, 1)

    def compute_quantiles(self, probabilities: Floats) -> Floats:
        """Return the least values at which the distribution function reaches `probabilities`."""
        if self.continuous is not None and not len(self.masses):
            return self.continuous.compute_quantiles(probabilities)
        totals = np.cumsum(self.mass_probabilities, axis=1)
        ends = totals
        if self.continuous is not None:
            ends = totals + self._remainder * self.continuous.compute_cdf(self.masses)
        passed = sum((end[:, None] < probabilities for end in ends.T), np.zeros((), np.int64))
        if self.continuous is None:
            return self.masses[np.minimum(passed, len(self.masses) - 1)]
        below = np.take_along_axis(np.pad(totals, ((0, 0), (1, 0))), passed, axis=1)
        shares = (probabilities - below) / self._remainder
        quantiles = self.continuous.compute_quantiles(np.clip(shares, 0, 1))
        quantiles = np.where(shares < 1, quantiles, np.inf)
        quantiles = np.minimum(quantiles, np.append(self.masses, np.inf)[passed])
        return np.where(np.isfinite(quantiles), quantiles, self.masses[-1])

    def compute_log_density(self, y: Floats) -> Floats:
        """Return the log probability or density of each point's `y`, up to a function of y."""
        codes = _encode_classes(y, self.masses).astype(np.int64)
        probabilities = np.hstack([self.mass_probabilities, self._remainder])
        logs = np.log(probabilities[np.arange(len(y)), codes] + 1e-300)
        if self.continuous is None:
            return logs
        densities = self.continuous.compute_log_density(y[:, None])[:, 0]
        return logs + np.where(codes == len(self.masses), densities, 0)

    def draw(self, rng: np.random.Generator, draws: int = 1) -> Floats:
        return self.compute_quantiles(rng.random((len(self.mass_probabilities), draws)))

    @property
    def _remainder(self) -> Floats:
        return np.maximum(1 - self.mass_probabilities.sum(axis=1, keepdims=True), 1e-15)


@dataclass(frozen=True)
class DistributionModel:
    """Plain arrays, whose size does not grow with the rows. x has no missing values."""

    masses: Floats  # Sorted values, or the codes of categories
    classes: ClassModel  # One for each mass, and then one for the continuous part
    continuous: ContinuousModel | None
    # The mean of an ordinal response. As a covariate, it lends the dichotomies their common trend.
    index: Regression | None = None

    def predict(self, x: Floats) -> ConditionalDistribution:
        probabilities = self.classes.predict_probabilities(_append_index(x, self.index))
        continuous = None if self.continuous is None else self.continuous.predict(x)
        mass_probabilities = probabilities[:, : len(self.masses)]
        return ConditionalDistribution(self.masses, mass_probabilities, continuous)

    def draw_posterior(self, rows: Observations, rng: np.random.Generator) -> Self:
        """Refit the coefficients to `rows`, whose y is as fitted, and draw from their posterior."""
        codes, continuous, index = _encode_classes(rows.y, self.masses), self.continuous, self.index
        if continuous is not None:
            continuous_rows = _select_continuous(rows, codes, self.masses)
            continuous = continuous.draw_posterior(continuous_rows, rng)
        rows = rows._replace(y=codes)
        if index is not None:
            index = index.draw_posterior(rows, rng)
        classes = self.classes.draw_posterior(rows._replace(x=_append_index(rows.x, index)), rng)
        return replace(self, classes=classes, continuous=continuous, index=index)


def fit_distribution(
    rows: Observations,
    specification: TermSpecification,
    *,
    is_categorical: bool = False,
    search_rows: int = SEARCH_ROWS,
) -> DistributionModel:
    """Fit to complete `rows` of positive weight. A categorical y has the codes of its levels.

    Terms are searched on `search_rows` rows, and refitted to a subsample of `SUBSAMPLE_ROWS`.
    """
    table = np.column_stack([rows.x, rows.y])
    order = order_rows(table, np.append(specification.level_counts, is_categorical))
    rows = rows.take(order[:SUBSAMPLE_ROWS])
    masses = np.unique(rows.y) if is_categorical else find_point_masses(rows.y)
    codes, continuous, index = _encode_classes(rows.y, masses), None, None
    if codes.max() == len(masses):
        continuous_rows = _select_continuous(rows, codes, masses)
        continuous = ContinuousModel.fit(continuous_rows, specification, masses, search_rows)
    rows = rows._replace(y=codes)
    is_ordered = continuous is None and not is_categorical
    if is_ordered and len(masses) > 2 and rows.x.shape[1] > 1:
        unbounded = specification._replace(bounds=(-np.inf, np.inf))
        index, leverages = Regression.fit(rows, unbounded, search_rows)
        left_out = compute_left_out_mean(codes, index.predict_mean(rows.x), leverages)
        rows = rows._replace(x=np.column_stack([rows.x, left_out]))
        specification = specification.append_covariate()
    classes = ClassModel.fit(rows, specification, search_rows, is_ordered)
    return DistributionModel(masses, classes, continuous, index)


def _encode_classes(y: Floats, masses: Floats) -> Floats:
    indices = np.searchsorted(masses, y)
    return np.where(np.append(masses, np.nan)[indices] == y, indices, len(masses)).astype(float)


def _select_continuous(rows: Observations, codes: Floats, masses: Floats) -> Observations:
    return rows.take(np.flatnonzero(codes == len(masses))) if len(masses) else rows


def _append_index(x: Floats, index: Regression | None) -> Floats:
    return x if index is None else np.column_stack([x, index.predict_mean(x)])
