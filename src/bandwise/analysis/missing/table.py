"""Columns of mixed kinds as one array of floats, which imputation and matching work on."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from bandwise._utils.typing import Floats, Interval, Ints, Mask
from bandwise.data.covariate import Covariate
from bandwise.data.observations import Observations
from bandwise.estimators.distribution.model import DistributionModel, fit_distribution
from bandwise.estimators.encoding import build_specification

type Indices = Ints | Sequence[int]

# A chain searches every column's terms, so on fewer rows than a single fit; all rows refit them.
SEARCH_ROWS = 3000


@dataclass(frozen=True)
class MixedTable:
    """`values` has shape (columns, rows), with codes for categories and NaN for a missing value."""

    columns: tuple[Covariate, ...]
    values: Floats
    weights: Floats  # A row of weight 0 is filled, but never fitted.
    bounds: Mapping[str, Interval] = field(default_factory=dict)  # Those that the user stated

    @cached_property
    def level_counts(self) -> Ints:
        """0 for a numeric column."""
        return np.array([len(column.levels) for column in self.columns], np.int64)

    @cached_property
    def is_unordered(self) -> Mask:
        return np.array([column.kind == "unordered" for column in self.columns], bool)

    @property
    def row_count(self) -> int:
        return len(self.weights)

    def take_columns(self, indices: Indices) -> Self:
        """Return the table with these columns, which is `self` if they are all, in order."""
        if list(indices) == list(range(len(self.columns))):
            return self
        columns = tuple(self.columns[j] for j in indices)
        return replace(self, columns=columns, values=self.values[list(indices)])

    def take_rows(self, rows: Ints) -> Self:
        """Return the table with these rows, which are ascending. It is `self` if they are all."""
        if len(rows) == self.row_count:
            return self
        return replace(self, values=self.values.take(rows, axis=1), weights=self.weights.take(rows))

    def append_rows(self, *others: Self) -> Self:
        values = np.hstack([table.values for table in (self, *others)])
        weights = np.concatenate([table.weights for table in (self, *others)])
        return replace(self, values=values, weights=weights)

    def append_columns(self, other: Self) -> Self:
        values = np.vstack([self.values, other.values])
        return replace(self, columns=self.columns + other.columns, values=values)

    def copy(self) -> Self:
        return replace(self, values=self.values.copy())

    def find_observed_rows(self, columns: Indices) -> Ints:
        """Return the rows of positive weight that have a value in each of `columns`."""
        is_observed = self.weights > 0
        for j in columns:
            is_observed &= ~np.isnan(self.values[j])
        return np.flatnonzero(is_observed)

    def get_covariates(self, columns: Indices, rows: Ints) -> Floats:
        """Return an array of shape (rows, columns), or a constant column if there is none."""
        if not len(columns):
            return np.zeros((len(rows), 1))
        return np.array([self.values[j].take(rows) for j in columns]).T

    def get_observations(self, response: int, predictors: Indices, rows: Ints) -> Observations:
        x = self.get_covariates(predictors, rows)
        return Observations(x, self.values[response].take(rows), self.weights.take(rows))

    def fit_column(
        self, response: int, predictors: Indices, rows: Ints, *, is_thorough: bool = False
    ) -> DistributionModel:
        """Fit the conditional distribution of column `response` to `rows`, which are complete."""
        observations = self.get_observations(response, predictors, rows)
        # The rank of an ordered level enters as a number, so that a trend takes one term.
        covariates = [self.columns[j] for j in predictors] or [Covariate("constant")]
        # A column that is never negative stays so, and positive integers do not fall to 0.
        y, lower = observations.y, observations.y.min()
        is_count = lower >= 1 and bool((y == np.round(y)).all())
        bounds = -np.inf if lower < 0 else float(is_count), np.inf
        bounds = self.bounds.get(self.columns[response].name, bounds)
        specification = build_specification(covariates, bounds)._replace(is_thorough=is_thorough)
        is_categorical = bool(self.is_unordered[response])
        return fit_distribution(
            observations, specification, is_categorical=is_categorical, search_rows=SEARCH_ROWS
        )
