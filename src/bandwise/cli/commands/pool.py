"""bandwise pool"""

from argparse import Namespace
from typing import Any

import polars as pl

import bandwise as bw
from bandwise._utils.errors import InputError
from bandwise.cli.arguments import get_specified
from bandwise.cli.inputs import open_source
from bandwise.cli.io.column import Role
from bandwise.cli.outputs import Outputs


def run_command(args: Namespace, outputs: Outputs) -> None:
    errors = args.variances or args.se
    if bool(args.variances) == bool(args.se) or len(errors) != len(args.estimates):
        raise InputError("give one --variances, or else one --se, for each --estimates")
    if args.term and len(errors) > 1:
        raise InputError("--term takes one --estimates, with a row for each term and imputation")
    roles: dict[str, Role] = dict.fromkeys([*args.estimates, *errors], "number")
    if args.term:
        roles[args.term] = "code"
    data = open_source(args, args.file, roles).read_columns()
    if args.se and (data.select(set(errors)).to_numpy() < 0).any():
        raise InputError("--se must name standard errors, but a column has a negative value")
    columns = {
        name: (data[name], data[error]) for name, error in zip(args.estimates, errors, strict=True)
    }
    if args.term:
        columns = _split_terms(data, args.term, args.estimates[0], errors[0])
    estimates: dict[str, Any] = {name: pair[0] for name, pair in columns.items()}
    power = 2 if args.se else 1
    variances: dict[str, Any] = {k: pair[1].cast(float) ** power for k, pair in columns.items()}
    result = bw.pool(estimates, variances, **get_specified(args, "complete_df", "level"))
    outputs.write_result(result)


def _split_terms(
    data: pl.DataFrame, term: str, estimate: str, error: str
) -> dict[str, tuple[pl.Series, pl.Series]]:
    if data[term].has_nulls():
        raise InputError(f"column {term!r} has missing values: every row needs a term")
    groups = {str(key): rows for (key,), rows in data.group_by(term, maintain_order=True)}
    if len(heights := {rows.height: name for name, rows in groups.items()}) > 1:
        counts = " and ".join(f"{name!r} has {height}" for height, name in heights.items())
        raise InputError(f"every term needs one row for each imputation, but {counts}")
    return {name: (rows[estimate], rows[error]) for name, rows in groups.items()}
