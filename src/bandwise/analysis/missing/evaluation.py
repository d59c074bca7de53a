"""How well a matched sample keeps the donor's distributions, and how often it reuses donors."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bandwise._utils.typing import Floats, Ints
from bandwise.analysis.balance import compute_effective_sample_size
from bandwise.analysis.missing.table import MixedTable

MAX_ASSOCIATION_LEVELS = 50  # The commonest levels of a category that enter associations


class Marginal(NamedTuple):
    """The distinct values of a column, sorted, and the share of the weight at each."""

    values: Floats
    shares: Floats

    @classmethod
    def from_column(cls, table: MixedTable, column: int) -> Marginal:
        rows = table.find_observed_rows([column])
        return cls.from_values(table.values[column, rows], table.weights[rows])

    @classmethod
    def from_values(cls, values: Floats, weights: Floats) -> Marginal:
        values, inverse = np.unique(values, return_inverse=True)
        totals = np.bincount(inverse, weights)
        return cls(values, totals / totals.sum())

    def compute_moments(self) -> tuple[float, float]:
        mean = self.shares @ self.values
        unit = np.ptp(self.values) or 1.0
        return float(mean), float(unit * np.sqrt(self.shares @ ((self.values - mean) / unit) ** 2))

    def get_shares(self, values: Floats) -> Floats:
        """Return the shares at `values`, which are sorted and include all of this column's."""
        return np.bincount(np.searchsorted(values, self.values), self.shares, len(values))


class DonorReuse(NamedTuple):
    """Averages over the draws."""

    donors: int
    used: float
    max_uses: float
    effective_donors: float  # Kish's effective sample size of the weight that each donor carries
    use_counts: Floats  # How many donors are used 0, 1, 2, ... times


def compute_distance(first: Marginal, second: Marginal, is_unordered: bool) -> float:
    """Return the total variation distance of categories, and else Kolmogorov and Smirnov's."""
    values = np.union1d(first.values, second.values)
    differences = first.get_shares(values) - second.get_shares(values)
    if is_unordered:
        return float(np.abs(differences).sum() / 2)
    return float(np.abs(differences.cumsum()).max())


def compute_association(table: MixedTable, first: int, second: int) -> float:
    """Return the correlation, the correlation ratio or Cramér's V, as the columns' kinds require.

    Each is the root mean square of the canonical correlations; the first alone has a sign.
    """
    rows = table.find_observed_rows([first, second])
    if not len(rows):
        return np.nan
    left, right = (_build_orthonormal_basis(table, j, rows) for j in (first, second))
    products = left @ right.T
    if not products.size:
        return np.nan
    if max(table.level_counts[[first, second]] * table.is_unordered[[first, second]]) <= 2:
        return float(products[0, 0])
    return float(np.linalg.norm(products) / np.sqrt(min(products.shape)))


def count_donor_reuse(donors: Sequence[Ints], weights: Floats, donor_count: int) -> DonorReuse:
    """`donors` has, for each draw, the code of each recipient's donor."""
    uses = np.array([np.bincount(codes, minlength=donor_count) for codes in donors])
    sizes = [compute_effective_sample_size(np.bincount(codes, weights)) for codes in donors]
    return DonorReuse(
        donor_count,
        float(np.count_nonzero(uses) / len(uses)),
        float(uses.max(axis=1).mean()),
        float(np.mean(sizes)),
        np.bincount(uses.ravel()) / len(uses),
    )


def _build_orthonormal_basis(table: MixedTable, column: int, rows: Ints) -> Floats:
    """Return centred features that span the column, times the root of each row's weight."""
    values, shares = table.values[column, rows], table.weights[rows] / table.weights[rows].sum()
    features = ((values - values.min()) / (np.ptp(values) or 1))[None]
    if table.is_unordered[column] and table.level_counts[column] > 2:
        levels, counts = np.unique(values, return_counts=True)
        common = levels[np.argsort(-counts)[:MAX_ASSOCIATION_LEVELS]]
        features = (values == common[:, None]).astype(float)
    features = (features - (features @ shares)[:, None]) * np.sqrt(shares)
    variances, axes = np.linalg.eigh(features @ features.T)
    is_kept = variances > 1e-12
    return (axes[:, is_kept] / np.sqrt(variances[is_kept])).T @ features
