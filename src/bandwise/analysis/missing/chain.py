"""Chained imputation: a Gibbs sampler whose steps draw from the conditional-distribution model."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bandwise._utils.progress import Progress
from bandwise._utils.typing import Floats, Ints
from bandwise.analysis.missing.factorization import Factorization
from bandwise.analysis.missing.linear import fill_starting_values
from bandwise.analysis.missing.schedule import choose_thinning, count_row_updates
from bandwise.analysis.missing.table import MixedTable
from bandwise.estimators.distribution.model import DistributionModel

# Values that compete for a cell by the outcomes' likelihood. One is the current value, which makes
# the step exact for any count (Andrieu, Doucet and Holenstein 2010); more only mix faster.
CANDIDATE_COUNT = 12
# Rows whose candidates are held at once.
BATCH_ROWS = 4096
# Starting values attenuate an outcome's nonlinear terms, so its terms are searched before each of
# so many blocks of sweeps. A chain without outcomes has one block.
OUTCOME_SEARCH_COUNT, BLOCK_SWEEPS = 3, 3


class Completions(NamedTuple):
    """Dicts have an entry for each incomplete column."""

    rows: dict[int, Ints]  # Where the column is missing
    values: dict[int, Floats]  # (draws, missing rows)
    retained_sweeps: Sequence[int]
    traces: dict[int, Floats] | None = None  # None if the draws are independent
    outcomes: tuple[int, ...] = ()

    def compute_trace(self, column: int) -> Floats:
        """Return the mean and the sd of the imputed values at each sweep, in two columns."""
        if self.traces is not None:
            return self.traces[column]
        return np.array([_compute_moments(values) for values in self.values[column]])

    def complete_table(self, table: MixedTable, draw: int) -> MixedTable:
        table = table.copy()
        for column, rows in self.rows.items():
            table.values[column, rows] = self.values[column][draw]
        return table

    def take_rows(self, subset: Ints) -> Completions:
        """Return the completions of the table that has the ascending rows `subset`."""
        masks = {j: np.isin(rows, subset) for j, rows in self.rows.items()}
        return self._replace(
            rows={j: np.searchsorted(subset, self.rows[j][mask]) for j, mask in masks.items()},
            values={j: self.values[j][:, mask] for j, mask in masks.items()},
        )


def run_chain(
    table: MixedTable,
    draws: int,
    rng: np.random.Generator,
    *,
    derived: Sequence[int] = (),
    is_thinned: bool = True,
) -> Completions:
    """Draw the missing values of `table`, each of whose columns has a value of positive weight.

    The `derived` columns are functions of others. Without `is_thinned` the draws are successive
    sweeps, which suffices for an average.
    """
    factorization = Factorization.from_table(table, derived, rng)
    sampler = _Sampler(table, factorization, rng)
    intervals = [1] * draws  # The sweeps before each draw
    if len(sampler.steps) > 1:
        outcomes, is_missing = factorization.outcomes, sampler.is_missing
        thinning = choose_thinning(is_missing, bool(outcomes)) if is_thinned else 1
        fill_starting_values(sampler.table, rng)
        sampler.row_updates = count_row_updates(sampler.table, is_missing, outcomes, thinning)
        sampler.burn_in(outcomes, OUTCOME_SEARCH_COUNT if outcomes else 1)
        # The first draw is at least two intervals from the starting values.
        intervals = [max(2 * thinning - len(sampler.moments), 1)] + [thinning] * (draws - 1)
    else:  # The draws of a single model are independent.
        sampler.burn_in((), 0)
    retained, retained_sweeps = [], []
    with Progress("Imputing", len(sampler.steps) * sum(intervals)) as progress:
        for interval in intervals:
            for _ in range(interval):
                state = sampler.run_sweep(progress)
            retained.append(state)
            retained_sweeps.append(len(sampler.moments) - 1)
    return Completions(
        sampler.missing_rows,
        {j: np.array([state[j] for state in retained]) for j in sampler.missing_rows},
        retained_sweeps,
        {j: np.array([each[j] for each in sampler.moments]) for j in sampler.missing_rows},
        factorization.outcomes,
    )


class _Step(NamedTuple):
    predictors: Ints
    dependents: tuple[int, ...]  # The outcomes that are not among the predictors
    fitted_rows: Ints
    free_rows: Ints  # Missing, as all of the dependents are
    constrained_rows: Ints  # Missing, with an observed dependent


class _Sampler:
    """The completed table, and each column's fitted model with its latest posterior draw."""

    def __init__(
        self, table: MixedTable, factorization: Factorization, rng: np.random.Generator
    ) -> None:
        self.is_missing, self.rng = np.isnan(table.values), rng
        self.table = table.copy()
        incomplete = np.flatnonzero(self.is_missing.any(axis=1)).tolist()
        self.missing_rows = {j: np.flatnonzero(self.is_missing[j]) for j in incomplete}
        self.steps = {
            j: self._plan_step(j, factorization) for j in factorization.order_columns(incomplete)
        }
        self.fitted: dict[int, DistributionModel] = {}
        self.drawn: dict[int, DistributionModel] = {}
        self.moments: list[dict[int, tuple[float, float]]] = []
        self.row_updates = np.ones(table.row_count, np.int64)

    def burn_in(self, outcomes: Sequence[int], block_count: int) -> None:
        """Search every column's terms, and those of the `outcomes` again between the blocks."""
        with Progress("Burn-in", len(self.steps) * (1 + block_count * BLOCK_SWEEPS)) as progress:
            for column in self.steps:
                self._search_terms(column)
                progress.advance()
            for block in range(block_count):
                for column in outcomes if block else ():
                    self._search_terms(column)
                for _ in range(BLOCK_SWEEPS):
                    self.run_sweep(progress)

    def run_sweep(self, progress: Progress) -> dict[int, Floats]:
        """Update every column, and return the imputed values."""
        for column in self.steps:
            self._draw_model(column)
            self._draw_values(column, 0)
            progress.advance()
        for update in range(1, self.row_updates.max()):
            for column in self.steps:
                self._draw_values(column, update)
        state = {j: self.table.values[j, rows] for j, rows in self.missing_rows.items()}
        self.moments.append({j: _compute_moments(values) for j, values in state.items()})
        return state

    def _plan_step(self, column: int, factorization: Factorization) -> _Step:
        dependents, is_missing = factorization.get_dependents(column), self.is_missing[column]
        is_constrained = is_missing & ~self.is_missing[list(dependents)].all(axis=0)
        # Missingness may depend on an outcome, so the observed rows alone would bias the model.
        is_fitted = (~is_missing | is_constrained) & (self.table.weights > 0)
        masks = is_fitted, is_missing & ~is_constrained, is_constrained
        return _Step(factorization.get_predictors(column), dependents, *map(np.flatnonzero, masks))

    def _search_terms(self, column: int) -> None:
        step = self.steps[column]
        model = self.table.fit_column(column, step.predictors, step.fitted_rows)
        self.fitted[column] = self.drawn[column] = model

    def _draw_model(self, column: int) -> None:
        step = self.steps[column]
        observations = self.table.get_observations(column, step.predictors, step.fitted_rows)
        self.drawn[column] = self.fitted[column].draw_posterior(observations, self.rng)

    def _draw_values(self, column: int, update: int) -> None:
        """Draw the column in the rows that need more than `update` updates in a sweep."""
        step, values = self.steps[column], self.table.values[column]
        free, constrained = (
            rows[self.row_updates[rows] > update]
            for rows in (step.free_rows, step.constrained_rows)
        )
        for rows in _split_rows(free, BATCH_ROWS * CANDIDATE_COUNT):
            values[rows] = self._propose_values(column, rows, 1)[:, 0]
        for rows in _split_rows(constrained, BATCH_ROWS):
            values[rows] = self._resample_values(column, rows)

    def _propose_values(self, column: int, rows: Ints, count: int) -> Floats:
        x = self.table.get_covariates(self.steps[column].predictors, rows)
        return self.drawn[column].predict(x).draw(self.rng, count)

    def _resample_values(self, column: int, rows: Ints) -> Floats:
        """Pick one candidate for each row, with probability proportional to its likelihood."""
        candidates = self._propose_values(column, rows, CANDIDATE_COUNT)
        candidates[:, 0] = self.table.values[column, rows]
        # The largest sum of a log weight and a Gumbel variate is such a draw.
        keys, is_informative = self.rng.gumbel(size=candidates.shape), np.zeros(len(rows), bool)
        for outcome in self.steps[column].dependents:
            # A missing outcome integrates out, unless an observed one depends on it.
            is_informative |= ~self.is_missing[outcome, rows]
            if not is_informative.any():
                continue
            predictors, subset = self.steps[outcome].predictors, rows[is_informative]
            x = self.table.get_covariates(predictors, subset.repeat(CANDIDATE_COUNT))
            x[:, np.searchsorted(predictors, column)] = candidates[is_informative].ravel()
            y = self.table.values[outcome, subset].repeat(CANDIDATE_COUNT)
            densities = self.drawn[outcome].predict(x).compute_log_density(y)
            keys[is_informative] += densities.reshape(-1, CANDIDATE_COUNT)
        return candidates[np.arange(len(rows)), keys.argmax(axis=1)]


def _compute_moments(values: Floats) -> tuple[float, float]:
    unit = float(np.abs(values).max()) or 1.0  # Squares in this unit cannot overflow.
    return unit * float((values / unit).mean()), unit * float((values / unit).std())


def _split_rows(rows: Ints, size: int) -> list[Ints]:
    return [rows[start : start + size] for start in range(0, len(rows), size)]
