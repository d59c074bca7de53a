"""Where a target has rows and the source has none, in terms of columns and cells of categories."""

import math
from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np

from bandwise._utils.typing import Floats, Ints, Mask
from bandwise.data.covariate import Covariate

# A table of categories is examined if the source has this many rows to a cell. In a sparser table
# empty cells are to be expected, and an estimator has to borrow from their margins in any case.
MIN_ROWS_PER_CELL = 20
SCREENING_ROWS = 4000  # A table that these source rows fill needs no pass over all rows.
MAX_CAUSES = 4


class SupportGaps(NamedTuple):
    is_unsupported: Mask
    causes: list[str]  # The most frequent first


def find_support_gaps(
    covariates: Sequence[Covariate],
    source: Floats,
    target: Floats,
    is_extrapolated: Mask,
    includes_cells: bool,
) -> SupportGaps:
    """Name the causes of `is_extrapolated`, and add the rows in empty cells of categories.

    Without `includes_cells`, only a level that the source lacks counts as an empty cell.
    """
    causes: list[tuple[int, str]] = []
    is_explained = np.zeros(len(target), bool)
    for columns in _iterate_tables(covariates, len(source) if includes_cells else 0):
        sizes = [len(covariates[j].levels) + 1 for j in columns]
        counts = _count_cells(source[:SCREENING_ROWS], columns, sizes)
        if not _is_filled(counts):
            counts = _count_cells(source, columns, sizes)
        if len(columns) > 1 and _is_filled(counts):  # New levels have their own tables.
            continue
        cells = _encode_cells(target, columns, sizes)
        is_new = (counts.ravel()[cells] == 0) & ~is_explained
        is_explained |= is_new
        _, rows, row_counts = np.unique(cells[is_new], return_index=True, return_counts=True)
        for row, count in zip(np.flatnonzero(is_new)[rows], row_counts.tolist(), strict=True):
            names = [_describe_level(covariates[j], target[row, j]) for j in columns]
            causes.append((count, " and ".join(names)))
    is_in_range = ~is_explained[is_extrapolated]
    for is_beyond, text in _iterate_range_ends(covariates, source, target[is_extrapolated]):
        is_in_range &= ~is_beyond
        causes.append((int(is_beyond.sum()), text))
    names = [covariate.name for covariate in covariates]
    scope = ", ".join(names) if len(names) <= MAX_CAUSES else "the covariates"
    causes.append((int(is_in_range.sum()), f"nearby values of {scope}"))
    causes = sorted((cause for cause in causes if cause[0]), key=lambda cause: -cause[0])
    texts = [f"{text} ({count:,})" for count, text in causes[:MAX_CAUSES]]
    if len(causes) > MAX_CAUSES:
        texts.append(f"{len(causes) - MAX_CAUSES:,} more")
    return SupportGaps(is_extrapolated | is_explained, texts)


def _iterate_tables(covariates: Sequence[Covariate], row_count: int) -> Iterator[tuple[int, ...]]:
    """Yield each unordered covariate; then their pairs, and all together, if those are dense."""
    columns = tuple(j for j, covariate in enumerate(covariates) if covariate.kind == "unordered")
    yield from ((j,) for j in columns)
    tables = [*combinations(columns, 2), columns] if len(columns) > 2 else combinations(columns, 2)
    for table in tables:
        if MIN_ROWS_PER_CELL * math.prod(len(covariates[j].levels) for j in table) <= row_count:
            yield table


def _iterate_range_ends(
    covariates: Sequence[Covariate], source: Floats, target: Floats
) -> Iterator[tuple[Mask, str]]:
    """Yield the target rows beyond each end of a continuous covariate, and that end as text."""
    for j, covariate in enumerate(covariates):
        if covariate.is_continuous and covariate.period is None and len(target):
            low, high = source[:, j].min(), source[:, j].max()
            yield target[:, j] < low, f"{covariate.name} below {_format_value(covariate, low)}"
            yield target[:, j] > high, f"{covariate.name} above {_format_value(covariate, high)}"


def _count_cells(x: Floats, columns: tuple[int, ...], sizes: list[int]) -> Ints:
    return np.bincount(_encode_cells(x, columns, sizes), minlength=math.prod(sizes)).reshape(sizes)


def _is_filled(counts: Ints) -> bool:
    """Whether every cell of the schema's own levels has a row."""
    return bool(counts[(slice(1, None),) * counts.ndim].all())


def _encode_cells(x: Floats, columns: tuple[int, ...], sizes: list[int]) -> Ints:
    """Index 0 of each axis is a level that the schema does not have."""
    return np.ravel_multi_index([x[:, j].astype(np.intp) + 1 for j in columns], sizes)


def _describe_level(covariate: Covariate, code: float) -> str:
    if code < 0:
        return f"a new level of {covariate.name}"
    level = covariate.levels[int(code)]
    return f"{covariate.name} = {f'{level:g}' if isinstance(level, float) else level}"


def _format_value(covariate: Covariate, value: float) -> str:
    decoded = covariate.decode(np.array([value]))[0]
    if covariate.temporal_type == "date":
        return str(np.datetime_as_string(decoded, "auto"))
    return f"{decoded:.6g}"
