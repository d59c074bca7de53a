"""bandwise impute"""

from argparse import Namespace
from typing import Any

import polars as pl

import bandwise as bw
from bandwise._utils.errors import InputError, warn_user
from bandwise.cli.arguments import get_fit_options, get_specified
from bandwise.cli.completions import Completion, write_completed
from bandwise.cli.inputs import get_role, open_source
from bandwise.cli.io.export import export_rows, fill_missing
from bandwise.cli.io.table import TableFile
from bandwise.cli.outputs import Outputs


def run_command(args: Namespace, outputs: Outputs) -> None:
    if args.plot and not args.draws:
        raise InputError("--plot shows the draws: give --draws")
    if args.convergence and not args.plot:
        raise InputError("--convergence chooses what --plot shows: give --plot")
    derived = dict(map(_split_definition, args.derived))
    table = open_source(args, args.file, {name: get_role(args, name) for name in args.y})
    if derived or not (args.x and args.y):
        table.request_other_columns(lambda name: get_role(args, name))
    data = table.read_columns()
    for cause in table.unread_columns.values():
        warn_user(f"{cause}; the column is left out")
    options = get_specified(args, "draws", "seed") | get_fit_options(args)
    result: Any = bw.impute(args.x or None, args.y or None, data=data, derived=derived, **options)
    frames: list[pl.DataFrame] = result if args.draws else [result]
    counts = {name: data[name].null_count() - frames[0][name].null_count() for name in data.columns}
    filled = {name: count for name, count in counts.items() if count or name in args.y}
    added = [name for name in derived if name not in data.columns]
    if outputs.out:
        _write_imputed(outputs, table, [data[name] for name in filled], added, frames)
    outputs.write_plot(result, "plot_convergence" if args.convergence else "plot")
    title = f"Imputed from {', '.join(args.x) or 'all other columns'}"
    filled |= dict.fromkeys(added, data.height)
    outputs.add_result(Completion(title, data.height, args.draws, filled))


def _write_imputed(
    outputs: Outputs,
    table: TableFile,
    incomplete: list[pl.Series],
    added: list[str],
    frames: list[pl.DataFrame],
) -> None:
    """Write the file's rows with the nulls of `incomplete` filled from each of `frames`."""
    output_format, completed = outputs.table_format, []
    rows = pl.concat(export_rows(table, output_format), how="vertical_relaxed")
    for frame in frames:
        filled = rows.with_columns(
            fill_missing(table, rows, column.is_null(), frame[column.name], output_format)
            for column in incomplete
        )
        completed.append(filled.hstack([frame[name].alias(f"+{name}") for name in added]))
    write_completed(outputs, table, added, completed, table.raw_table.codebooks)


def _split_definition(text: str) -> tuple[str, str]:
    name, _, formula = text.partition("=")
    if not (name.strip() and formula.strip()):
        raise InputError(f"--derived must be COLUMN=FORMULA, such as bmi=wgt/hgt^2, got {text!r}")
    return name.strip(), formula
