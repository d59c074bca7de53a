"""Statistical matching of two tables, class by class."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from numpy.random import Generator

from bandwise._utils.errors import InputError
from bandwise._utils.progress import Progress
from bandwise._utils.typing import Floats, Ints
from bandwise.analysis.missing.chain import run_chain
from bandwise.analysis.missing.filling import MAX_COMPLETIONS, Filler, Recipients
from bandwise.analysis.missing.table import MixedTable
from bandwise.data.covariate import UNSEEN_CODE

type MatchingClass = tuple[str, Ints, Ints]  # Its description, its donors and its recipients


def match_column(
    donor: MixedTable, recipient: MixedTable, classes: Sequence[MatchingClass], filler: Filler
) -> Floats:
    """Return each recipient's conditional mean or modal code of the last column of `donor`."""
    values = np.empty(recipient.row_count)
    for _, rows, source, target in _iterate_classes(donor, recipient, classes):
        recipients = Recipients.from_table(target)
        if not filler.uses_kernel(source, target):
            source, recipients = complete_covariates(source, target, MAX_COMPLETIONS, filler.rng)
        values[rows] = filler.predict_column(source, recipients)
    return values


def match_donors(
    donor: MixedTable,
    recipient: MixedTable,
    classes: Sequence[MatchingClass],
    draws: int,
    filler: Filler,
) -> Ints:
    """Return (draws, recipients) rows of `donor` that have every response."""
    matched = np.empty((draws, recipient.row_count), np.int64)
    for donors, rows, source, target in _iterate_classes(donor, recipient, classes):
        if filler.uses_kernel(source, target):
            drawn = filler.draw_kernel_values(source, target, donors, draws, is_proper=False)
        else:
            completed = complete_covariates(source, target, min(draws, MAX_COMPLETIONS), filler.rng)
            drawn = donors[filler.draw_score_donors(*completed, draws)]
        if drawn.shape == matched.shape:
            matched = drawn
        else:
            matched[:, rows] = drawn
    return matched


def complete_covariates(
    source: MixedTable, target: MixedTable, count: int, rng: Generator
) -> tuple[MixedTable, Recipients]:
    """Impute the source once and the target `count` times, without covariates that either lacks."""
    is_shared = ~np.isnan(target.values).all(axis=1)
    is_shared &= ~np.isnan(source.values[: len(is_shared)]).all(axis=1)
    covariates = np.flatnonzero(is_shared)
    source = source.take_columns([*covariates, *range(len(is_shared), len(source.columns))])
    target = target.take_columns(covariates)
    if np.isnan(source.values).any():
        source = run_chain(source, 1, rng, is_thinned=False).complete_table(source, 0)
    if not np.isnan(target.values).any():
        return source, Recipients.from_table(target)
    # The recipients' weights set the target alone, so that every row can inform the covariates.
    is_unseen = (target.values == UNSEEN_CODE) & (target.level_counts > 0)[:, None]
    masked = replace(target, values=np.where(is_unseen, np.nan, target.values))
    stacked = masked.append_rows(source.take_columns(range(len(covariates))))
    stacked = replace(stacked, weights=np.ones(stacked.row_count))
    chain = run_chain(stacked, count, rng, is_thinned=False).take_rows(np.arange(target.row_count))
    completions = [chain.complete_table(masked, draw) for draw in range(count)]
    for completion in completions:
        completion.values[is_unseen] = UNSEEN_CODE
    return source, Recipients.from_completions(target, completions)


def _iterate_classes(
    donor: MixedTable, recipient: MixedTable, classes: Sequence[MatchingClass]
) -> Iterator[tuple[Ints, Ints, MixedTable, MixedTable]]:
    """Yield each class's eligible donors and its recipients, as rows and then as tables."""
    responses = range(len(recipient.columns), len(donor.columns))
    is_eligible = np.zeros(donor.row_count, bool)
    is_eligible[donor.find_observed_rows(responses)] = True
    with Progress("Matching", len(classes)) as progress:
        for description, donors, recipients in classes:
            if not len(donors := donors[is_eligible[donors]]):
                required = [donor.columns[j].name for j in responses]
                if not donor.weights.all():
                    required.append("a positive weight")
                raise InputError(f"no donor{description} has a value of {' and '.join(required)}")
            yield donors, recipients, donor.take_rows(donors), recipient.take_rows(recipients)
            progress.advance()
