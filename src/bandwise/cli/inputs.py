"""Open a command's files, with the columns that its options name."""

from argparse import Namespace
from collections.abc import Mapping, Sequence

import polars as pl

from bandwise.cli.arguments import DESIGN_CODES, DESIGN_NUMBERS, get_orders, get_specified
from bandwise.cli.io.column import Role, infer_role
from bandwise.cli.io.raw_table import ReadOptions
from bandwise.cli.io.table import TableFile


def get_role(args: Namespace, name: str, default: Role = "any") -> Role:
    """The role of a column that may hold anything, unless an option says what."""
    if name in args.categorical:
        return "code"
    return "ordered" if name in get_orders(args) else default


def get_numeric_roles(args: Namespace, option: str) -> dict[str, Role]:
    """The column that `option` names, if it was given."""
    return dict.fromkeys(get_specified(args, option).values(), "number")


def get_design_roles(args: Namespace, prefix: str = "") -> dict[str, Role]:
    roles: dict[str, Role] = {}
    for option in (*DESIGN_CODES, *DESIGN_NUMBERS):
        value = getattr(args, prefix + option, None)
        for name in value if isinstance(value, list) else [value]:
            if isinstance(name, str):
                roles[name] = "code" if option in DESIGN_CODES else "number"
    return roles


def get_domain_roles(args: Namespace) -> dict[str, Role]:
    """The column of `--by`. That of `match` is a list, and is no domain."""
    return {args.by: "code"} if isinstance(getattr(args, "by", None), str) else {}


def open_source(args: Namespace, path: str, others: Mapping[str, Role]) -> TableFile:
    """A file with the covariates, the weights and `others`."""
    roles = {name: get_role(args, name) for name in args.x}
    return _open_table(args, path, {**others, **roles, **get_numeric_roles(args, "weights")}, {})


def open_target(
    args: Namespace,
    path: str,
    source: pl.DataFrame | Mapping[str, pl.Series],
    group_names: Sequence[str] = (),
    others: Mapping[str, Role] | None = None,
) -> TableFile:
    """Open a second file, whose covariates and groups must have their types in `source`."""
    references = {name: source[name] for name in (*group_names, *args.x)}
    inferred = {name: infer_role(column.dtype) for name, column in references.items()}
    roles = {**(others or {}), **inferred, **get_numeric_roles(args, "target_weights")}
    return _open_table(args, path, roles, references)


def _open_table(
    args: Namespace, path: str, roles: Mapping[str, Role], references: Mapping[str, pl.Series]
) -> TableFile:
    names = ("encoding", "sheet", "decimal", "date_format", "missing", "codes", "categorical")
    options = ReadOptions(**get_specified(args, *names), levels=get_orders(args))
    return TableFile(path, roles, options, references)
