"""The step that reads and validates a `SurveyDesign`, and encodes it as arrays."""

from collections.abc import Callable
from dataclasses import fields
from typing import Any

import numpy as np

from bandwise._utils.errors import InputError
from bandwise._utils.typing import Floats, Ints, Mask
from bandwise.data.columns import Column, read_column, require_row_count, require_single_column
from bandwise.data.encoding import as_categories, as_numeric
from bandwise.data.survey import EncodedDesign, Stage, SurveyDesign
from bandwise.data.tables import as_frame, get_column_names

MAX_STAGES = 10  # A longer list of population sizes has one for each row.


def list_design_columns(design: SurveyDesign | None) -> list[str]:
    """Return the column names that `design` refers to."""
    values = [getattr(design, field.name) for field in fields(design)] if design else []
    columns = (column for value in values for column in _list_columns(value, MAX_STAGES))
    return [column for column in columns if isinstance(column, str)]


def encode_design(
    design: SurveyDesign, frame: Any, weights: Floats | None, is_used: Mask
) -> EncodedDesign:
    """Encode `design` for all rows. Only the rows that are not used may lack design values."""

    def read_values(values: Any, role: str, convert: Callable[[Column], Column]) -> Column:
        column = convert(read_column(values, role, frame))
        label = role if column.name == role else f"{role} column {column.name!r}"
        require_row_count(label, len(column.values), len(is_used))
        if len(missing := np.flatnonzero(np.isnan(column.values) & is_used)):
            raise InputError(f"{label} has missing values, the first at position {missing[0]}")
        return column._replace(name=label)

    if design.replicate_weights is not None:
        replicates = _list_columns(design.replicate_weights)
        columns = [read_values(values, "replicate_weights", _as_numbers) for values in replicates]
        return _encode_replicates(columns, design.replicate_scale, weights, is_used)
    require_single_column(design.strata, "strata", len(is_used))
    strata = None if design.strata is None else read_values(design.strata, "strata", as_categories)
    clusters = [read_values(v, "clusters", as_categories) for v in _list_columns(design.clusters)]
    stage_count = max(len(clusters), 1)
    sizes = []
    for size in _list_columns(design.population_size, stage_count):
        is_constant = isinstance(size, int | float | np.number)
        values = np.full(len(is_used), size) if is_constant else size
        sizes.append(read_values(values, "population_size", _as_numbers))
    if len(sizes) > stage_count:
        raise InputError(
            f"population_size has {len(sizes)} stages, but clusters has {len(clusters)}"
        )
    return _encode_stages(strata, clusters, sizes, len(is_used))


def _as_numbers(column: Column) -> Column:
    return Column(column.name, "number", as_numeric(column))


def _list_columns(value: Any, max_scalars: int = 0) -> list[Any]:
    """Split an argument into columns. A list of up to `max_scalars` numbers has one a stage."""
    if value is None:
        return []
    if (frame := as_frame(value)) is not None:
        return [frame[name] for name in get_column_names(frame)]
    if isinstance(value, np.ndarray) and value.ndim == 2:
        return list(value.T)
    if getattr(value, "inferred_type", None) == "string":  # Names, as in `frame.columns[2:]`
        value = list(value)
    if isinstance(value, list | tuple) and value:
        # Text labels of rows repeat; the names of columns do not.
        are_names = all(isinstance(v, str) for v in value) and len(set(value)) == len(value)
        if are_names or len(value) <= max_scalars or any(np.ndim(v) for v in value[:2]):
            return list(value)
    return [value]


def _encode_stages(
    strata: Column | None, clusters: list[Column], sizes: list[Column], row_count: int
) -> EncodedDesign:
    is_known, strata_columns = np.ones(row_count, bool), [strata] if strata else []
    for column in (*strata_columns, *clusters, *sizes):
        is_known &= ~np.isnan(column.values)
    rows = np.flatnonzero(is_known)
    parents = np.zeros(len(rows), np.int64)
    if strata:
        parents = np.unique(strata.values[rows], return_inverse=True)[1]
    stages: list[Stage] = []
    notes, earlier_fractions = [], np.ones(parents.max() + 1)
    # A later stage adds variance only where the stage before has a finite-population correction.
    for depth in range(min(max(len(clusters), 1), len(sizes) + 1)):
        path = strata_columns + clusters[:depth]
        ids = clusters[depth].values[rows].astype(np.int64) if clusters else rows
        keys = parents * (ids.max() + 1) + ids
        _, first_rows, units = np.unique(keys, return_index=True, return_inverse=True)
        counts = np.bincount(parents[first_rows])
        fractions = np.zeros(len(counts))
        if depth < len(sizes):
            fractions = _compute_fractions(sizes[depth], rows, parents, counts, path)
        factors = earlier_fractions * (1 - fractions)
        is_single = (counts == 1) & (factors > 0)
        if not depth and is_single.all():
            name = clusters[0].name if clusters else "the design"
            scope = f"each stratum of {strata.name}" if strata else "the sample"
            raise InputError(f"{name} has one unit in {scope}; a variance requires at least two")
        if is_single.any():
            example = _describe_stratum(path, rows[is_single[parents]][0])
            notes.append(
                f"{is_single.sum():,} of {len(counts):,} strata at stage {depth + 1} have one "
                f"sampling unit, such as {example}. Each is compared with the overall estimate, "
                "which overstates the variance."
            )
        row_units = np.zeros(row_count, np.int64)
        row_units[rows] = units
        stages.append(Stage(row_units, parents[first_rows], counts, factors))
        earlier_fractions, parents = (earlier_fractions * fractions)[parents[first_rows]], units
    return EncodedDesign(tuple(stages), is_clustered=bool(clusters), notes=tuple(notes))


def _compute_fractions(
    size: Column, rows: Ints, strata: Ints, counts: Ints, path: list[Column]
) -> Floats:
    """Return each stratum's sampling fraction."""
    values, sizes = size.values[rows], np.empty(len(counts))
    sizes[strata] = values
    if (is_varying := ~np.isclose(values, sizes[strata], rtol=1e-6)).any():
        i = is_varying.argmax()
        raise InputError(
            f"{size.name} must be constant in {_describe_stratum(path, rows[i])}, "
            f"but has {values[i]:g} and {sizes[strata[i]]:g}"
        )
    are_fractions = sizes.max() <= 1 and sizes.min() > 0
    if not are_fractions and (sizes < counts).any():
        i = (sizes < counts)[strata].argmax()
        raise InputError(
            f"{size.name} is {values[i]:g} in {_describe_stratum(path, rows[i])}, "
            f"which is less than the {counts[strata[i]]:,} units sampled there"
        )
    return sizes if are_fractions else counts / sizes


def _describe_stratum(path: list[Column], row: int) -> str:
    parts = [f"{column.levels[int(column.values[row])]!r} of {column.name}" for column in path]
    return "stratum " + ", ".join(parts) if parts else "the sample"


def _encode_replicates(
    columns: list[Column], scale: Any, weights: Floats | None, is_used: Mask
) -> EncodedDesign:
    if len(columns) < 2:
        raise InputError(f"replicate_weights must have at least 2 columns, not {len(columns)}")
    for column in columns:
        if not np.isfinite(total := column.values[is_used].sum()) or total <= 0:
            raise InputError(f"{column.name} must have a finite, positive sum, not {total:g}")
    factors = np.column_stack([column.values for column in columns])
    factors[~is_used] = 0
    if weights is not None:
        factors[is_used] /= weights[is_used, None]
    factors /= factors[is_used].mean()
    # In every scheme a row's factors vary about 1, so that scale × Σ (factor - 1)² is near 1.
    row_means = factors[is_used].mean(axis=1)
    spread = factors[is_used].var(axis=1).mean()
    if row_means.var() > spread:
        raise InputError(
            "replicate_weights do not vary about the sampling weights: pass the full-sample "
            "weights as weights, and multiply replicate factors by them"
        )
    notes: tuple[str, ...] = ()
    if scale is None:
        scale = 1 / (len(columns) * spread) if spread else 0.0
        notes = (f"replicate_scale was not given; the weights imply {scale:.4g}.",)
    scales = as_numeric(read_column(scale, "replicate_scale"))
    if len(scales) not in (1, len(columns)) or not (np.isfinite(scales) & (scales >= 0)).all():
        raise InputError(
            f"replicate_scale must be one non-negative number or {len(columns)} of them, "
            f"not {scale!r}"
        )
    if not scales.any():
        raise InputError("replicate_scale is 0, or all replicate_weights are equal")
    return EncodedDesign((), factors, np.resize(scales, len(columns)), notes=notes)
