"""The step that pairs the rows of a call's per-row arguments, before any of them is read."""

import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import fields, is_dataclass, replace
from typing import Any

import numpy as np

from bandwise._utils.errors import InputError
from bandwise.data.dask_collections import compute_together, find_shuffles, is_dask, select_columns

MAX_LISTED_COLUMNS = 2000  # A longer list holds one value per row, and is not searched.


def align_rows(
    arguments: Mapping[str, Any],
    *,
    lazy: bool = False,
    by_position: bool = False,
    columns: Sequence[Any] | None = (),
) -> tuple[Any, ...]:
    """Return the values of `arguments`, with the same row at each position of every one.

    Dask collections are computed together. pandas objects whose indexes are permutations of each
    other raise InputError. Dicts, lists and dataclasses (a survey design) are searched for both.

    Parameters
    ----------
    arguments : dict
        The per-row arguments of one sample, by name. The first is the frame that column names
        refer to, or None. A source and its target are two samples.
    lazy : bool, default False
        Leave the first argument uncomputed if it is the only Dask collection.
    by_position : bool, default False
        Pair pandas objects by position whatever their indexes, as scikit-learn does.
    columns : sequence or None, default ()
        The columns of the first argument that are used besides those named. None: all of them.
    """
    if "pandas" not in sys.modules and "dask" not in sys.modules:
        return tuple(arguments.values())
    (table_name, table), *others = arguments.items()
    names = [name for _, value in others for name in _list_names(value)]
    names = [] if columns is None else [*columns, *names]
    if isinstance(table, dict) and names and table.keys() >= set(names):
        table = {name: table[name] for name in names}  # Unused columns need no alignment.
    leaves = [(n, leaf) for n, v in [(table_name, table), *others] for leaf in _iter_leaves(v)]
    substitutes = {id(leaf): leaf for _, leaf in leaves if is_dask(leaf)}
    if lazy and substitutes.keys() == {id(table)}:
        return tuple(arguments.values())
    if substitutes:
        if id(table) in substitutes:
            substitutes[id(table)] = select_columns(table, names)
        substitutes = dict(zip(substitutes, compute_together(substitutes.values()), strict=True))
        _require_same_shuffles(leaves, substitutes)
    loaded = [(name, id(leaf), substitutes.get(id(leaf), leaf)) for name, leaf in leaves]
    indexed = [(n, key, p) for n, key, leaf in loaded if (p := _as_pandas(leaf)) is not None]
    if by_position:
        for _, key, leaf in indexed[1:]:
            if len(leaf) == len(index := indexed[0][2].index):
                substitutes[key] = leaf.set_axis(index)
    else:
        _require_same_order([(name, leaf.index) for name, _, leaf in indexed])
    return tuple(_replace_leaves(value, substitutes) for value in arguments.values())


def _get_children(value: Any) -> dict[Any, Any]:
    """Return the members of a container of columns by key, and nothing for any other value."""
    if isinstance(value, dict) and not hasattr(value, "shape"):  # A DOK matrix is a dict too.
        return value
    if isinstance(value, list | tuple):
        types = set(map(type, value)) if len(value) <= MAX_LISTED_COLUMNS else ()
        has_arrays = any(hasattr(t, "ndim") and hasattr(t, "__len__") for t in types)
        return dict(enumerate(value)) if has_arrays else {}
    if is_dataclass(value) and not hasattr(value, "reduce"):  # `Batches` is a table.
        return {field.name: getattr(value, field.name) for field in fields(value)}
    return {}


def _iter_leaves(value: Any) -> Iterator[Any]:
    children = _get_children(value)
    if not children:
        yield value
    for child in children.values():
        yield from _iter_leaves(child)


def _replace_leaves(value: Any, substitutes: dict[int, Any]) -> Any:
    children = _get_children(value) if substitutes else {}
    mapped = {key: _replace_leaves(child, substitutes) for key, child in children.items()}
    if all(mapped[key] is child for key, child in children.items()):
        return substitutes.get(id(value), value)
    if isinstance(value, dict):
        return mapped
    return list(mapped.values()) if isinstance(value, list | tuple) else replace(value, **mapped)


def _list_names(value: Any) -> list[str]:
    """Return the column names in an argument. Text that repeats in a list is a label per row."""
    if is_dataclass(value):
        return [name for child in _get_children(value).values() for name in _list_names(child)]
    if getattr(value, "inferred_type", None) == "string":  # As in `frame.columns[:2]`
        value = list(value)
    items = value if isinstance(value, list | tuple) else [value]
    names = [v for v in items if isinstance(v, str)] if len(items) <= MAX_LISTED_COLUMNS else []
    return names if len(set(names)) == len(names) else []


def _require_same_shuffles(leaves: list[tuple[str, Any]], computed: dict[int, Any]) -> None:
    """Raise InputError if a shuffle may have reordered some of the arguments but not the rest."""
    row_counts = {len(values) for values in computed.values() if np.ndim(values)}
    per_row = [(n, v) for n, v in leaves if is_dask(v) or (_is_sized(v) and len(v) in row_counts)]
    # Dask frames and series were planned together. Any other argument has a fixed graph or order.
    fixed = [(n, v) for n, v in per_row if not (is_dask(v) and hasattr(type(v), "expr"))]
    if not fixed:
        return
    fixed_name, expected = fixed[0][0], find_shuffles(fixed[0][1])
    for name, leaf in per_row:
        if find_shuffles(leaf) != expected:
            raise InputError(
                f"the rows of {name} and {fixed_name} cannot be paired: a Dask merge, sort or "
                "set_index orders rows differently in each computation. Pass columns of one "
                "Dask frame, or call persist() on the frame before taking arrays from it"
            )


def _is_sized(value: Any) -> bool:
    return isinstance(value, list | tuple) or bool(getattr(value, "shape", ()))


def _as_pandas(value: Any) -> Any:
    """Return the pandas series or frame that `value` is or wraps, or else None."""
    if type(value).__module__.startswith("narwhals."):
        value = value.to_native()
    pandas = sys.modules.get("pandas")
    return value if pandas and isinstance(value, pandas.Series | pandas.DataFrame) else None


def _require_same_order(indexes: list[tuple[str, Any]]) -> None:
    distinct: list[tuple[str, Any]] = []
    for name, index in indexes:
        if any(index.equals(other) for _, other in distinct):
            continue
        for other_name, other in distinct:
            if _is_permutation(index, other):
                names = name if name == other_name else f"{other_name} and {name}"
                raise InputError(
                    f"the index labels of {names} are the same but in a different order, so rows "
                    "could be paired by label or by position: call sort_index() on each to pair "
                    "by label, or pass to_numpy() to pair by position"
                )
        distinct.append((name, index))


def _is_permutation(index: Any, other: Any) -> bool:
    if len(index) != len(other) or index.nlevels != other.nlevels or not len(index):
        return False
    if not other.isin(index[:1]).any():  # Rejects unrelated indexes without hashing them
        return False
    codes, other_codes = np.split(index.append(other).factorize(use_na_sentinel=False)[0], 2)
    is_reordered = (codes != other_codes).any()
    return bool(is_reordered and np.array_equal(np.sort(codes), np.sort(other_codes)))
