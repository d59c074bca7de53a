"""Regression fits and kernel-weighted donors, for each pattern of missing covariates.

In this package a *target* table has the covariates, and a *source* table has the same columns
followed by the responses, for the donors that have those.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from bandwise._utils.errors import InputError
from bandwise._utils.typing import Floats, Ints, Mask
from bandwise.analysis.missing.donors import DonorSampler
from bandwise.analysis.missing.table import Indices, MixedTable
from bandwise.data.groups import group_indices
from bandwise.data.rows import RowBatch
from bandwise.data.schema import Schema
from bandwise.estimators.model import FittedModel
from bandwise.estimators.options import FitOptions, read_bandwidth
from bandwise.estimators.pipeline import fit_model
from bandwise.numerics.arrays import as_readonly

MAX_PATTERNS = 1000  # Each pattern needs its own bandwidth search.
# Imputations are averaged, which removes variance and leaves bias, so their window is smaller.
IMPUTATION_VOLUME = 0.5
MAX_INDICATORS = 3  # A fit to each of the most frequent categories decides a column's bandwidth.


@dataclass(frozen=True)
class MissingPattern:
    """Recipients that have the same covariates, and the donors that have those too."""

    source: MixedTable
    target: MixedTable  # It has no column if no covariate varies among the donors.
    donors: Ints  # Their rows in the whole source,
    recipients: Ints  # and these in the whole target.
    options: FitOptions
    is_unsupported: Mask  # For the whole target; each fit marks the rows that it extrapolates to.

    def predict_means(self) -> Floats:
        """Return the conditional mean of the one response at each recipient."""
        y = self.source.values[-1]
        if not self.target.columns:
            return np.full(len(self.recipients), np.average(y, weights=self.source.weights))
        options = replace(self.options, bounds=self.source.bounds.get(self.source.columns[-1].name))
        return self._fit_response(y, options).predict(self._get_x(self.target))

    def predict_mode(self) -> Floats:
        """Return the code of the one response with the largest kernel weight at each recipient."""
        codes, weights = self.source.values[-1].astype(np.int64), self.source.weights
        if not self.target.columns:
            return np.full(len(self.recipients), float(np.bincount(codes, weights).argmax()))
        return self._build_sampler(1).predict_mode(codes, weights).astype(float)

    def draw_values[T: np.generic](
        self, values: NDArray[T], draws: int, rng: Generator, is_proper: bool
    ) -> NDArray[T]:
        """Return (draws, recipients) entries of the whole source's `values`, by kernel weight."""
        weights, count = self.source.weights, len(self.recipients)
        values = values if len(values) == len(self.donors) else values[self.donors]
        if self.target.columns:
            sampler = self._build_sampler(IMPUTATION_VOLUME if is_proper else 1)
            return sampler.draw_values(values, weights, draws, rng, is_proper)
        # Proper draws each take a Bayesian bootstrap of the donors.
        resamples = (
            weights * rng.exponential(size=len(weights)) if is_proper else weights
            for _ in range(draws)
        )
        return np.array([rng.choice(values, count, p=w / w.sum()) for w in resamples])

    def _get_x(self, table: MixedTable) -> Floats:
        return as_readonly(table.values[: len(self.target.columns)].T)

    def _get_rows(self, table: MixedTable, y: Floats) -> RowBatch:
        is_weighted = table.weights.min() < table.weights.max()
        weights = as_readonly(table.weights) if is_weighted else None
        return RowBatch(self._get_x(table), as_readonly(y), weights)

    def _fit_response(self, y: Floats, options: FitOptions) -> FittedModel:
        schema = Schema(self.target.columns, self.source.columns[-1].name, None)
        target = self._get_rows(self.target, np.zeros(len(self.recipients)))
        model = fit_model(schema, self._get_rows(self.source, y), target, options)
        self.is_unsupported[self.recipients[model.estimator.find_unsupported(target.x)]] = True
        return model

    def _build_sampler(self, volume: float) -> DonorSampler:
        """Use the smallest bandwidth that any response needs."""
        # A donor's value is a draw from the local constant fit, so that is the fit to tune.
        options = replace(self.options, estimator="kernel", degree=0, local=False, bounds=None)
        fits = []
        for j in range(len(self.target.columns), len(self.source.columns)):
            y = self.source.values[j]
            for values in [y] if self.source.columns[j].is_continuous else _build_indicators(y):
                fit = self._fit_response(values, options).estimator.kernel_fit
                assert fit is not None
                fits.append(fit)
        bandwidth: Floats = np.array([fit.bandwidth for fit in fits]).min(axis=0)
        if options.selector:
            bandwidth *= volume ** (1 / len(bandwidth))
        x, x_eval = self._get_x(self.source), self._get_x(self.target)
        return DonorSampler(x, x_eval, self.target.columns, fits[0].kernel, bandwidth)


def split_patterns(
    source: MixedTable, target: MixedTable, options: FitOptions, is_unsupported: Mask
) -> Iterator[MissingPattern]:
    is_missing, count = np.isnan(target.values), len(target.columns)
    patterns, members = is_missing.T[:1], [np.arange(target.row_count)]
    if is_missing.any():
        patterns, inverse_index = np.unique(is_missing.T, axis=0, return_inverse=True)
        if len(patterns) > MAX_PATTERNS:
            raise InputError(
                f"the covariates are missing in {len(patterns):,} patterns, and a kernel fit is "
                f"limited to {MAX_PATTERNS:,}: leave out bandwidth, degree, kernel and local"
            )
        members = group_indices(inverse_index.ravel())
    is_nan, bandwidth = np.isnan(source.values[:count]), None
    if options.selector is None:
        bandwidth = read_bandwidth(options.bandwidth, Schema(target.columns, "", None))
    for pattern, recipients in zip(patterns, members, strict=False):
        known = np.flatnonzero(~pattern)
        # If no two donors have all of these covariates, drop the one most often missing.
        while len(donors := np.flatnonzero(~is_nan[known].any(axis=0))) < 2 and len(known):
            known = np.delete(known, is_nan[known].sum(axis=1).argmax())
        eligible = source.take_rows(donors)
        part = target.take_rows(recipients)
        is_unsupported[recipients] |= find_unseen_values(eligible, part, known)
        known = known[[np.ptp(eligible.values[j]) > 0 for j in known]]
        yield MissingPattern(
            eligible.take_columns([*known, *range(count, len(source.columns))]),
            part.take_columns(known),
            donors,
            recipients,
            options if bandwidth is None else replace(options, bandwidth=bandwidth[known]),
            is_unsupported,
        )


def find_unseen_values(source: MixedTable, target: MixedTable, columns: Indices) -> Mask:
    """Return the recipients with a level, or a constant covariate's value, that no donor has."""
    is_unseen = np.zeros(target.row_count, bool)
    for j in columns:
        if target.is_unordered[j] or np.ptp(source.values[j]) == 0:
            is_unseen |= ~np.isin(target.values[j], np.unique(source.values[j]))
    return is_unseen


def _build_indicators(codes: Floats) -> list[Floats]:
    counts = np.bincount(codes.astype(np.int64))
    count = min(MAX_INDICATORS, max(np.count_nonzero(counts) - 1, 1))
    return [(codes == code).astype(float) for code in np.argsort(-counts, kind="stable")[:count]]
