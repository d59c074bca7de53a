"""bandwise mean"""

from argparse import Namespace
from typing import Any

import polars as pl

import bandwise as bw
from bandwise._utils.errors import InputError, make_name_error
from bandwise.cli.arguments import get_design, get_specified
from bandwise.cli.outputs import Outputs
from bandwise.cli.samples import build_smooth_arguments, read_samples


def run_command(args: Namespace, outputs: Outputs) -> None:
    column = args.partial_dependence
    if column and args.by:
        raise InputError("--partial-dependence cannot be combined with --by")
    if args.values and not column:
        raise InputError("--values requires --partial-dependence")
    if args.plot and not (column or args.by):
        raise InputError("--plot requires --by or --partial-dependence")
    if column and column not in args.x:
        raise make_name_error("covariate", column, args.x)
    source, target = read_samples(args)
    fit = bw.smooth(**build_smooth_arguments(args, source, target))
    options = get_specified(args, "level", "fixed_target", "by")
    options["target_design"] = get_design(args, "target_")
    result: bw.Estimate | bw.EstimateTable
    if column:
        values = args.values and _parse_values(args.values, next(source.iter_frames())[column])
        result = fit.estimate_partial_dependence(column, values, **options)
    else:
        result = fit.mean(**options)
    outputs.write_result(result)


def _parse_values(texts: list[str], column: pl.Series) -> Any:
    """Convert the arguments of --values to the type of `column`."""
    values = pl.Series(column.name, texts)
    try:
        if column.dtype == pl.Boolean:
            truth_values = {"true": True, "false": False, "1": True, "0": False}
            return values.str.to_lowercase().replace_strict(truth_values)
        if column.dtype in (pl.Date, pl.Datetime):
            return values.str.to_datetime()
        return values.cast(pl.Float64) if column.dtype.is_numeric() else values
    except pl.exceptions.PolarsError:
        message = f"--values must be {column.dtype} values like those of {column.name}"
        raise InputError(f"{message}, got {' '.join(texts)}") from None
