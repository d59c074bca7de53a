"""A linear approximation to the joint distribution, on normal scores and indicators."""

from dataclasses import dataclass
from typing import Self

import numpy as np
lazy from scipy.special import ndtri

from bandwise._utils.typing import Floats, Ints
from bandwise.analysis.missing.table import MixedTable

# The commonest levels of an unordered column that get an indicator.
MAX_INDICATORS = 8
# In rows: keeps a regression on collinear features, or on more features than rows, defined.
RIDGE = 1.0
# Each sweep removes the part of the initial attenuation that the observed values determine.
SWEEP_COUNT = 4
# So many rows fix the coefficients well enough for starting values.
MAX_FITTED_ROWS = 5000
# A starting value comes from one of this many rows on each side of the recipient's prediction.
DONOR_RADIUS = 3


@dataclass(frozen=True)
class Features:
    values: Floats  # (features, rows), standardised
    columns: Ints  # The column that each feature encodes

    @classmethod
    def from_table(cls, table: MixedTable) -> Self:
        """`table` is complete."""
        parts = []
        for column, is_unordered in zip(table.values, table.is_unordered, strict=True):
            _, inverse, counts = np.unique(column, return_inverse=True, return_counts=True)
            if is_unordered and len(counts) > 2:
                levels = np.argsort(-counts, kind="stable")[: min(len(counts) - 1, MAX_INDICATORS)]
                parts.append((inverse == levels[:, None]).astype(float))
            else:
                parts.append(ndtri((np.cumsum(counts) - counts / 2) / len(column))[inverse][None])
        columns = np.repeat(np.arange(len(parts)), list(map(len, parts)))
        return cls(standardize_rows(np.vstack(parts)), columns)


def standardize_rows(rows: Floats) -> Floats:
    rows = rows - rows.mean(axis=1, keepdims=True)
    return rows / np.maximum(rows.std(axis=1, keepdims=True), 1e-9)


def fill_starting_values(table: MixedTable, rng: np.random.Generator) -> None:
    """Fill `table` in place by chained predictive mean matching."""
    is_missing, recipients, donors = np.isnan(table.values), {}, {}
    for j in np.flatnonzero(is_missing.any(axis=1)).tolist():
        recipients[j] = np.flatnonzero(is_missing[j])
        donors[j] = rng.permutation(np.flatnonzero(~is_missing[j] & (table.weights > 0)))
        table.values[j, recipients[j]] = table.values[j, rng.choice(donors[j], len(recipients[j]))]
    features = Features.from_table(table)
    design = np.vstack([features.values, np.ones(table.row_count)])
    owners = np.append(features.columns, -1)
    for j in list(recipients) * SWEEP_COUNT:
        is_own, observed = owners == j, design.take(donors[j][:MAX_FITTED_ROWS], axis=1)
        gram = observed @ observed.T + RIDGE * np.eye(len(design))
        coefficients = np.zeros((len(design), np.count_nonzero(is_own)))
        coefficients[~is_own] = np.linalg.solve(gram[~is_own][:, ~is_own], gram[~is_own][:, is_own])
        # Several indicators are matched on the first principal component of their predictions.
        component = np.linalg.eigh(coefficients.T @ gram @ coefficients)[1][:, -1]
        scores = coefficients @ component @ design
        matched = donors[j][_match_scores(scores[donors[j]], scores[recipients[j]], rng)]
        table.values[j, recipients[j]] = table.values[j, matched]
        design[np.ix_(is_own, recipients[j])] = design[np.ix_(is_own, matched)]


def _match_scores(donors: Floats, recipients: Floats, rng: np.random.Generator) -> Ints:
    """Return the index of a donor near each recipient. Tied donors are equally likely."""
    order = np.argsort(donors)
    lower = np.searchsorted(donors[order], recipients, "left") - DONOR_RADIUS
    upper = np.searchsorted(donors[order], recipients, "right") + DONOR_RADIUS
    return order[rng.integers(np.maximum(lower, 0), np.minimum(upper, len(order)))]
