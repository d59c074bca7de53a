"""Group, cluster and matching-class columns."""

import datetime as dt
from collections.abc import Iterator
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from bandwise._utils.errors import InputError, make_name_error
from bandwise._utils.typing import Floats, Ints
from bandwise.data.columns import (
    Column,
    convert_to_utc,
    read_column,
    require_row_count,
    require_single_column,
)
from bandwise.data.encoding import as_categories, encode_column, infer_covariate
from bandwise.data.rows import RowBatch

MAX_DOMAINS = 1000  # Each has a column of influence values. More suggest a continuous column.


def read_groups(values: Any, role: str, frame: Any, row_count: int) -> Column:
    require_single_column(values, role, row_count)
    column = as_categories(read_column(values, role, frame))
    require_row_count(role, len(column.values), row_count)
    return column


class GroupSplit(NamedTuple):
    """The control group and then the treated group."""

    name: str
    labels: list[Any]
    indices: list[Ints]  # Of each group's usable rows
    dropped: int  # Rows of either group, or of none, with a missing value


def choose_groups(column: Column, treated: Any, control: Any) -> tuple[int, int]:
    """Return the codes of the control group and of the treated group."""
    treated_code = _find_level_code(treated, column)
    if control is None:
        others = [code for code in _find_used_codes(column.values).tolist() if code != treated_code]
        if not others:
            raise InputError(
                f"every row has {column.name} = {treated!r}: there is no control group"
            )
        if len(others) > 1:
            examples = ", ".join(repr(column.levels[code]) for code in others[:6])
            raise InputError(
                f"{column.name} has more than two groups: say which is the control ({examples})"
            )
        control_code = others[0]
    else:
        control_code = _find_level_code(control, column)
    if control_code == treated_code:
        raise InputError(f"treated and control are the same group, {treated!r}")
    return control_code, treated_code


def split_groups(column: Column, codes: tuple[int, int], rows: RowBatch) -> GroupSplit:
    labels = [column.levels[code] for code in codes]
    members = [column.values == code for code in codes]
    usable = rows.find_usable()
    indices = [np.flatnonzero(is_member & usable) for is_member in members]
    for label, index in zip(labels, indices, strict=True):
        require_two_rows(label, len(index))
    dropped = np.isnan(column.values) | (rows.find_incomplete() & (members[0] | members[1]))
    return GroupSplit(column.name, labels, indices, int(np.count_nonzero(dropped)))


def require_two_rows(label: Any, row_count: int) -> None:
    if row_count < 2:
        raise InputError(f"the group {label!r} has {row_count} complete rows; it needs two")


def encode_domains(column: Column, rows: Ints) -> tuple[list[Any], Ints]:
    """The levels that `rows` have, in order, and each row's index among them; -1 if missing."""
    codes = column.values[rows]
    present = _find_used_codes(codes)
    if not 1 <= len(present) <= MAX_DOMAINS:
        raise InputError(
            f"by must have 1 to {MAX_DOMAINS:,} levels, but {column.name} has {len(present):,}"
        )
    labels = [column.levels[code] for code in present]
    return labels, np.where(codes >= 0, np.searchsorted(present, codes), -1)


def group_indices(labels: Ints) -> list[Ints]:
    """Return the ascending indices of each distinct label, in the order of the labels."""
    order = np.argsort(labels, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(labels[order])) + 1)


def split_classes(by: list[str], donor: Any, recipient: Any) -> Iterator[tuple[str, Ints, Ints]]:
    """Each class's description, donors and recipients. A missing key is left out of the match."""
    if not len(recipient):
        return
    if not by:
        yield "", np.arange(len(donor)), np.arange(len(recipient))
        return
    keys, cell = [], np.zeros(len(recipient), np.int64)
    for name in by:
        column = read_column(name, "by", recipient)
        key = infer_covariate(column, "unordered", None, False)
        codes = np.nan_to_num(encode_column(column, key), nan=-2)
        keys.append((key, encode_column(read_column(name, "by", donor), key), codes))
        cell = np.unique(cell * (len(key.levels) + 2) + codes, return_inverse=True)[1]
    for recipients in group_indices(cell):
        is_donor, terms = np.ones(len(donor), bool), []
        for key, donor_codes, codes in keys:
            if (code := int(codes[recipients[0]])) >= 0:
                is_donor &= donor_codes == code
                terms.append(f"{key.name} = {key.levels[code]!r}")
        yield f" with {' and '.join(terms)}" if terms else "", np.flatnonzero(is_donor), recipients


def _find_used_codes(codes: Floats) -> Ints:
    """A categorical may declare levels that no row has. A missing code is NaN."""
    return np.flatnonzero(np.bincount(np.fmax(codes, -1).astype(np.intp) + 1)[1:])


def _find_level_code(label: Any, column: Column) -> int:
    """Return the code of the level that equals `label`, as a value or as text."""
    if isinstance(label, np.datetime64):
        label = label.astype("M8[us]").item()
    if isinstance(label, dt.date) and (getattr(label, "tzinfo", None) is None) == column.is_zoned:
        raise InputError(f"only one of {column.name} and the group {label} has a time zone")
    text = _format_label(label)
    for code, level in enumerate(column.levels):
        if (isinstance(label, Real | np.bool_) and level == label) or _format_label(level) == text:
            return code
    raise make_name_error(f"value of {column.name}", label, column.levels)


def _format_label(value: Any) -> str:
    value = convert_to_utc(value)
    is_integer = isinstance(value, float) and value % 1 == 0
    return str(int(value) if is_integer else value).removesuffix(" 00:00:00")
