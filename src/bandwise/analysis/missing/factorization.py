"""The order in which the joint distribution is factorised.

If y is quadratic in x, then x given y is bimodal, and no location-scale model of x is compatible
with the model of y. So such *outcomes* are factored out,

    p(all) = p(first outcome | all others) × p(second | all but the first) × ... × p(the rest),

and the other columns are drawn from that product. A linear Gaussian joint distribution is the same
in every order, so the outcomes are the columns whose variance second-order terms explain best.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from bandwise._utils.typing import Floats, Ints, Mask
from bandwise.analysis.missing.linear import Features, fill_starting_values, standardize_rows
from bandwise.analysis.missing.table import MixedTable

# Each outcome costs a likelihood for every candidate value of every other column.
MAX_OUTCOMES = 3
# If products explain less of a column's variance, its slopes vary too little to matter.
MIN_NONLINEAR_SHARE = 0.01
# So many rows suffice to detect that share.
SCREENING_ROWS = 3000
# A product counts if its χ² exceeds this plus twice the log of the number of products.
MIN_CHI_SQUARED, MAX_PRODUCTS = 4.0, 8
# A model that leaves out an outcome is fitted to its own draws too. Past this share of missing
# values those would dominate it, so the column is modelled on all others instead.
MAX_MISSING_SHARE = 0.6


@dataclass(frozen=True)
class Factorization:
    outcomes: tuple[int, ...]
    depths: Ints  # For each column, the number of leading outcomes that its model leaves out

    @classmethod
    def from_table(
        cls, table: MixedTable, derived: Sequence[int], rng: np.random.Generator
    ) -> Self:
        """Choose the outcomes of an incomplete `table`. The `derived` columns come first."""
        missing_shares = np.isnan(table.values).mean(axis=1)
        is_augmentable = missing_shares <= MAX_MISSING_SHARE
        features, is_missing = _sample_features(table, rng)
        outcomes = list(derived)
        while len(outcomes) < len(derived) + MAX_OUTCOMES:
            remaining = np.setdiff1d(np.arange(len(missing_shares)), outcomes)
            is_dependent = (missing_shares[remaining] > 0) & is_augmentable[remaining]
            # Given a category, a covariate has a distribution of its own, whatever the relation.
            is_candidate = table.level_counts[remaining] == 0
            if outcomes:
                is_candidate &= is_augmentable[remaining]
            if not (is_dependent.any() and is_candidate.any()):
                break
            shares = {
                int(j): _screen_products(features, j, remaining[remaining != j], ~is_missing[j])
                for j in remaining[is_candidate]
            }
            if max(shares.values()) < MIN_NONLINEAR_SHARE:
                break
            outcomes.append(max(shares, key=shares.__getitem__))
        depths = len(outcomes) * is_augmentable
        depths[outcomes] = np.arange(len(outcomes))
        # Outcomes that no incomplete column leaves out need not be factored out.
        count = int(depths[missing_shares > 0].max(initial=0))
        return cls(tuple(outcomes[:count]), np.minimum(depths, count))

    def get_dependents(self, column: int) -> tuple[int, ...]:
        return self.outcomes[: self.depths[column]]

    def get_predictors(self, column: int) -> Ints:
        return np.setdiff1d(np.arange(len(self.depths)), (column, *self.get_dependents(column)))

    def order_columns(self, columns: Sequence[int]) -> list[int]:
        """Return the order of a sweep, in which an outcome follows whatever integrates it out."""
        others = sorted(set(columns) - set(self.outcomes), key=lambda j: (self.depths[j], j))
        return others + list(self.outcomes[::-1])


def _sample_features(table: MixedTable, rng: np.random.Generator) -> tuple[Features, Mask]:
    """Return the features of a subsample with starting values, and which values were missing."""
    rows = table.find_observed_rows([])
    rows = np.sort(rng.choice(rows, min(len(rows), SCREENING_ROWS), replace=False))
    sample = table.take_rows(rows).copy()
    is_missing = np.isnan(sample.values)
    sample.values[is_missing.all(axis=1)] = 0
    fill_starting_values(sample, rng)
    return Features.from_table(sample), is_missing


def _screen_products(features: Features, column: int, predictors: Ints, is_observed: Mask) -> float:
    """Return the share of a column's variance that significant products add to a linear model."""
    is_predictor, row_count = np.isin(features.columns, predictors), np.count_nonzero(is_observed)
    count = np.count_nonzero(is_predictor)
    if not count or row_count < 3 * (count + MAX_PRODUCTS):
        return 0.0
    values = features.values.compress(is_observed, axis=1)
    linear = standardize_rows(values[is_predictor])
    (residuals,) = standardize_rows(values[features.columns == column])
    whitener = np.linalg.inv(np.linalg.cholesky(linear @ linear.T + 1e-6 * np.eye(count)))
    basis = np.vstack([whitener @ linear, np.full(row_count, row_count**-0.5)])  # Orthonormal
    residuals = residuals - basis @ residuals @ basis
    threshold, share = MIN_CHI_SQUARED + 2 * math.log(count * (count + 1) / 2), 0.0
    for _ in range(MAX_PRODUCTS):
        first, second = _find_best_product(linear, residuals)
        product = linear[first] * linear[second]
        product -= basis @ product @ basis
        product /= np.linalg.norm(product) + 1e-9
        scores = product * residuals
        if scores.sum() ** 2 <= threshold * (scores @ scores + 1e-12):
            break
        share += scores.sum() ** 2 / row_count
        residuals, basis = residuals - scores.sum() * product, np.vstack([basis, product])
    return share


def _find_best_product(linear: Floats, residuals: Floats) -> tuple[int, int]:
    """Return the pair of features with the largest heteroscedasticity-robust score statistic."""
    scores = linear * residuals
    statistics = (scores @ linear.T) ** 2 / (scores**2 @ (linear**2).T + 1e-9)
    return divmod(int(statistics.argmax()), len(linear))
