"""Imputation of a table: which rows and columns predict each missing value, and by what method."""

from collections.abc import Sequence

import numpy as np

from bandwise._utils.progress import Progress
from bandwise._utils.typing import Floats, Ints
from bandwise.analysis.missing.chain import Completions, run_chain
from bandwise.analysis.missing.filling import MAX_COMPLETIONS, Filler, Recipients
from bandwise.analysis.missing.table import MixedTable


def impute_table(
    table: MixedTable,
    responses: Sequence[int],
    covariates: Sequence[int],
    derived: Sequence[int],
    draws: int,
    filler: Filler,
) -> Completions:
    """Fill the incomplete `responses`; with no `draws`, by conditional means or modal categories.

    A kernel fit predicts from the `covariates` alone. Otherwise every column informs every other.
    """
    rows = {j: np.flatnonzero(np.isnan(table.values[j])) for j in responses}
    if not responses:
        return Completions({}, {}, [])

    def split_table(j: int, completed: MixedTable = table) -> tuple[MixedTable, MixedTable]:
        predictors = covariates if filler.is_kernel_named else range(len(table.columns))
        predictors = [k for k in predictors if k != j]
        source = completed.take_columns([*predictors, j]).take_rows(table.find_observed_rows([j]))
        return source, completed.take_columns(predictors).take_rows(rows[j])

    def fill_separately(source: MixedTable, target: MixedTable) -> Floats:
        if not draws:
            return filler.predict_column(source, Recipients.from_table(target))[None]
        return filler.draw_kernel_values(source, target, source.values[-1], draws, is_proper=True)

    first = split_table(responses[0])
    if filler.is_kernel_named or (len(responses) == 1 and not _needs_chain(*first, draws, filler)):
        values = {responses[0]: fill_separately(*first)}
        values |= {j: fill_separately(*split_table(j)) for j in responses[1:]}
        return Completions(rows, values, range(draws))

    chain = run_chain(
        table, draws or MAX_COMPLETIONS, filler.rng, derived=derived, is_thinned=draws > 0
    )
    completed = chain.complete_table(table, -1)
    if draws:
        for j in responses:
            source, target = split_table(j, completed)
            filler.count_unsupported(source, Recipients.from_table(target))
        return chain

    values = {}
    with Progress("Predicting", len(responses)) as progress:
        for j in responses:
            recipients = _expand_recipients(table, chain, j, rows[j])
            values[j] = filler.predict_column(split_table(j, completed)[0], recipients)[None]
            progress.advance()
    return Completions(rows, values, [])


def _needs_chain(source: MixedTable, target: MixedTable, draws: int, filler: Filler) -> bool:
    """Whether a single response needs posterior draws, or its covariates need imputing."""
    if filler.uses_kernel(source, target):
        return False
    return draws > 0 or any(np.isnan(part.values).any() for part in (source, target))


def _expand_recipients(
    table: MixedTable, chain: Completions, column: int, rows: Ints
) -> Recipients:
    predictors = [k for k in range(len(table.columns)) if k != column]
    target, completions = table.take_rows(rows), chain.take_rows(rows)
    completed = [completions.complete_table(target, i) for i in range(MAX_COMPLETIONS)]
    return Recipients.from_completions(
        target.take_columns(predictors), [each.take_columns(predictors) for each in completed]
    )
