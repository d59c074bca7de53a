"""What fills a recipient's cells: a conditional mean, a modal category, or a donor's row."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator, default_rng
from numpy.typing import NDArray

from bandwise._utils.errors import InputError, warn_unsupported
from bandwise._utils.typing import Floats, Ints, Mask
from bandwise._utils.validation import validate_integer
from bandwise.analysis.missing.patterns import find_unseen_values, split_patterns
from bandwise.analysis.missing.scores import compute_scores, draw_nearest_donors
from bandwise.analysis.missing.table import MixedTable
from bandwise.data.encoding import MAX_CATEGORIES
from bandwise.estimators.distribution.model import ConditionalDistribution
from bandwise.estimators.options import FitOptions
from bandwise.estimators.support import SupportRegion

# With so many donors on one covariate, their kernel-weighted values are the conditional
# distribution, and unlike a model's subsample they use every row.
MIN_DENSE_DONORS = 100_000
# A missing covariate is integrated over so many draws, which adds a twentieth of its variance.
MAX_COMPLETIONS = 20
MAX_DRAWS = 1000  # Each draw is a whole frame in memory.


def create_draw_generator(draws: int, seed: Any) -> Generator:
    """Without `draws` the seed defaults to a constant, so that conditional means are repeatable."""
    validate_integer(draws, "draws", 0, MAX_DRAWS)
    try:
        # Not the seed's own stream, which may have generated the data too.
        parent = default_rng(0 if seed is None and not draws else seed)
        return default_rng(parent.integers(2**63, size=2))
    except TypeError, ValueError:
        raise InputError(f"seed must be a non-negative integer, got {seed!r}") from None


class Recipients(NamedTuple):
    """A point for each recipient, and then further completions of the incomplete recipients."""

    points: MixedTable
    indices: Ints  # (completions, recipients): the point of each

    @classmethod
    def from_table(cls, table: MixedTable) -> Recipients:
        return cls(table, np.arange(table.row_count)[None])

    @classmethod
    def from_completions(cls, table: MixedTable, completions: list[MixedTable]) -> Recipients:
        """`completions` are copies of `table` without missing values."""
        incomplete = np.flatnonzero(np.isnan(table.values).any(axis=0))
        indices = np.tile(np.arange(table.row_count), (len(completions), 1))
        further = np.arange(len(incomplete) * (len(completions) - 1)) + table.row_count
        indices[1:, incomplete] = further.reshape(len(completions) - 1, len(incomplete))
        weights = table.weights.copy()
        weights[incomplete] /= len(completions)
        first, *rest = (replace(each, weights=weights) for each in completions)
        return cls(first.append_rows(*(each.take_rows(incomplete) for each in rest)), indices)

    def average_completions(self, values: Floats) -> Floats:
        """Reduce `values`, which have a row for each point, to a row for each recipient."""
        if len(self.indices) == 1:
            return values
        return sum((values[row] for row in self.indices), np.zeros(())) / len(self.indices)


@dataclass
class Filler:
    """The options of one call, and its count of the recipients that lack support."""

    options: FitOptions
    rng: Generator
    unsupported_count: int = 0
    recipient_count: int = 0

    @property
    def is_kernel_named(self) -> bool:
        return self.options.estimator == "kernel"

    def uses_kernel(self, source: MixedTable, target: MixedTable) -> bool:
        """Return whether rows are weighted by a kernel in the covariates, pattern by pattern."""
        is_univariate = len(target.columns) == 1 and target.columns[0].is_continuous
        is_dense = is_univariate and source.row_count >= MIN_DENSE_DONORS
        # A model cannot have a class for each of thousands of names.
        is_unmodelled = source.level_counts[len(target.columns) :].min() > MAX_CATEGORIES
        return bool(self.is_kernel_named or is_dense or is_unmodelled)

    def predict_column(self, source: MixedTable, recipients: Recipients) -> Floats:
        """Return each recipient's conditional mean or modal code of the last column of `source`."""
        target, is_numeric = recipients.points, source.columns[-1].is_continuous
        if not is_numeric and not self.uses_kernel(source, target):
            self.count_unsupported(source, recipients)
            distribution = _predict_distribution(source, target, -1, is_thorough=True)
            codes = np.unique(source.values[-1])
            probabilities = np.diff(distribution.compute_cdf(codes), prepend=0)
            return codes[recipients.average_completions(probabilities).argmax(axis=1)]
        values, is_unsupported = np.empty(target.row_count), np.zeros(target.row_count, bool)
        for pattern in split_patterns(source, target, self.options, is_unsupported):
            predict = pattern.predict_means if is_numeric else pattern.predict_mode
            values[pattern.recipients] = predict()
        self._add_counts(is_unsupported[: recipients.indices.shape[1]])
        return self._clip_means(recipients.average_completions(values), source.values[-1])

    def draw_kernel_values[T: np.generic](
        self,
        source: MixedTable,
        target: MixedTable,
        values: NDArray[T],
        draws: int,
        *,
        is_proper: bool,
    ) -> NDArray[T]:
        """Return (draws, recipients) entries of `values`, which has one for each donor."""
        drawn = np.empty((draws, target.row_count), values.dtype)
        is_unsupported = np.zeros(target.row_count, bool)
        for pattern in split_patterns(source, target, self.options, is_unsupported):
            part = pattern.draw_values(values, draws, self.rng, is_proper)
            if part.shape == drawn.shape:
                drawn = part
            else:
                drawn[:, pattern.recipients] = part
        self._add_counts(is_unsupported)
        return drawn

    def draw_score_donors(self, source: MixedTable, recipients: Recipients, draws: int) -> Ints:
        """Return (draws, recipients) rows of `source`, near in the scores of every response."""
        self.count_unsupported(source, recipients)
        target, count = recipients.points, source.row_count
        both = source.take_columns(range(len(target.columns))).append_rows(target)
        responses = range(len(target.columns), len(source.columns))
        modelled = [j for j in responses if source.level_counts[j] <= MAX_CATEGORIES]
        scores = compute_scores([_predict_distribution(source, both, j) for j in modelled])
        weights = target.weights if target.weights.any() else np.ones(target.row_count)
        donors = draw_nearest_donors(
            scores[:count], source.weights, scores[count:], weights, draws, self.rng
        )
        points = recipients.indices[np.arange(draws) % len(recipients.indices)]
        return np.take_along_axis(donors, points, axis=1)

    def count_unsupported(self, source: MixedTable, recipients: Recipients) -> None:
        """Count the recipients outside the donors' support. Both have complete covariates."""
        target = recipients.points
        is_unsupported = find_unseen_values(source, target, range(len(target.columns)))
        if target.columns:
            x = source.values[: len(target.columns)]
            region = SupportRegion.from_sample(target.columns, x.T, np.array([x.min(1), x.max(1)]))
            is_unsupported |= region.find_unsupported(target.values.T)
        self._add_counts(is_unsupported[: recipients.indices.shape[1]])

    def warn_unsupported(self) -> None:
        """Give one warning for all classes and columns."""
        warn_unsupported(self.unsupported_count, self.recipient_count)

    def _add_counts(self, is_unsupported: Mask) -> None:
        self.unsupported_count += int(np.count_nonzero(is_unsupported))
        self.recipient_count += len(is_unsupported)

    def _clip_means(self, means: Floats, y: Floats) -> Floats:
        """Keep means in the range of `y`; those of a kernel fit, only to its sign and to 0/1."""
        lower, upper = y.min(), y.max()
        if not self.is_kernel_named:
            return np.clip(means, lower, upper, out=means)
        if means.min() < 0 <= lower:
            means = np.where(means < 0, lower, means)
        return np.minimum(means, 1) if means.max() > 1 and np.isin(y, (0, 1)).all() else means


def _predict_distribution(
    source: MixedTable, target: MixedTable, response: int, *, is_thorough: bool = False
) -> ConditionalDistribution:
    covariates, rows = np.arange(len(target.columns)), np.arange(source.row_count)
    model = source.fit_column(response, covariates, rows, is_thorough=is_thorough)
    return model.predict(target.get_covariates(covariates, np.arange(target.row_count)))
