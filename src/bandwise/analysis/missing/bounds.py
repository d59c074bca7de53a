"""Bounds on what matching cannot identify: associations of columns that no row has together."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bandwise._utils.typing import Floats
from bandwise.analysis.missing.evaluation import Marginal
from bandwise.analysis.missing.table import Indices, MixedTable
from bandwise.data.covariate import UNSEEN_CODE

MAX_BOUND_LEVELS = 12  # The commonest levels of a category that get bounds
# Bounds average over so many rows, each with its distribution cut into equally likely parts.
BOUND_ROWS, QUANTILE_COUNT = 2000, 200


class Bound(NamedTuple):
    """The range of a correlation, or of a cell's probability, over all joint distributions."""

    y: str
    y_level: str | None  # None for a numeric column
    z: str
    z_level: str | None
    statistic: str
    lower: float
    independent: float  # Under conditional independence, which matching imposes
    upper: float


def compute_bounds(
    donor: MixedTable, recipient: MixedTable, covariate_count: int, rng: np.random.Generator
) -> list[Bound]:
    """Bound the association of each donor's column with each recipient's column.

    Both tables start with the complete covariates. Given those, the extremes are the comonotone
    and the countermonotone coupling, which for two categories are Fréchet's bounds.
    """
    covariates, rows = np.arange(covariate_count), recipient.find_observed_rows([])
    rows = rng.choice(rows, min(len(rows), BOUND_ROWS), replace=False)
    own, shares = _add_unseen_levels(recipient), recipient.weights[rows]
    left = list(_predict_variables(donor, covariates, recipient.get_covariates(covariates, rows)))
    right = list(_predict_variables(own, covariates, own.get_covariates(covariates, rows)))
    return [_compute_coupling_bound(y, z, shares / shares.sum()) for y in left for z in right]


def _add_unseen_levels(table: MixedTable) -> MixedTable:
    """Give the categories that the donors lack one more level, so that a model can be fitted."""
    is_unseen = (table.values == UNSEEN_CODE) & table.is_unordered[:, None]
    columns = tuple(
        replace(column, levels=(*column.levels, None)) if has_unseen else column
        for column, has_unseen in zip(table.columns, is_unseen.any(axis=1), strict=True)
    )
    values = np.where(is_unseen, table.level_counts[:, None], table.values)
    return replace(table, columns=columns, values=values)


class _Variable(NamedTuple):
    """A numeric column, or the indicator of one level."""

    name: str
    level: str | None
    quantiles: Floats  # (rows, QUANTILE_COUNT): the mean of each part of the distribution

    def compute_moments(self, shares: Floats) -> tuple[Floats, float]:
        """Return the conditional means and the total variance."""
        means = self.quantiles.mean(axis=1)
        squares = means if self.level is not None else np.mean(self.quantiles**2, axis=1)
        return means, float(shares @ squares - (shares @ means) ** 2)


def _predict_variables(table: MixedTable, covariates: Indices, x: Floats) -> Iterator[_Variable]:
    parts = np.arange(QUANTILE_COUNT)
    for j in range(len(covariates), len(table.columns)):
        column, rows = table.columns[j], table.find_observed_rows([j])
        distribution = table.fit_column(j, covariates, rows).predict(x)
        if column.is_continuous:
            quantiles = distribution.compute_quantiles((parts + 0.5) / QUANTILE_COUNT)
            quantiles = (quantiles - quantiles.mean()) / (np.ptp(quantiles) or 1)
            yield _Variable(column.name, None, quantiles)
            continue
        marginal = Marginal.from_column(table, j)
        for code in np.sort(marginal.values[np.argsort(-marginal.shares)[:MAX_BOUND_LEVELS]]):
            probability = np.diff(distribution.compute_cdf(code + np.array([-0.5, 0.5])))
            quantiles = np.clip(QUANTILE_COUNT * probability - parts[::-1], 0, 1)
            yield _Variable(column.name, str(column.levels[int(code)]), quantiles)


def _compute_coupling_bound(y: _Variable, z: _Variable, shares: Floats) -> Bound:
    (y_means, y_variance), (z_means, z_variance) = (v.compute_moments(shares) for v in (y, z))
    labels = y.name, y.level, z.name, z.level
    if y.level is not None and z.level is not None:
        lower, upper = np.maximum(y_means + z_means - 1, 0), np.minimum(y_means, z_means)
        probabilities = np.array([lower, y_means * z_means, upper]) @ shares
        return Bound(*labels, "probability", *probabilities.tolist())
    lower, upper = (np.mean(y.quantiles * q, axis=1) for q in (z.quantiles[:, ::-1], z.quantiles))
    covariances = np.array([lower, y_means * z_means, upper]) @ shares
    covariances -= (shares @ y_means) * (shares @ z_means)
    scale = np.sqrt(y_variance * z_variance) if min(y_variance, z_variance) > 1e-12 else np.nan
    return Bound(*labels, "correlation", *np.clip(covariances / scale, -1, 1).tolist())
