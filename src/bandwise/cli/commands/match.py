"""bandwise match"""

from argparse import Namespace
from typing import Any

import polars as pl

import bandwise as bw
from bandwise._utils.errors import InputError
from bandwise.cli.arguments import get_fit_options, get_specified
from bandwise.cli.completions import Completion, write_completed
from bandwise.cli.inputs import get_role, open_source, open_target
from bandwise.cli.io.column import Role
from bandwise.cli.io.export import export_rows, export_values
from bandwise.cli.io.table import TableFile
from bandwise.cli.outputs import Outputs


def run_command(args: Namespace, outputs: Outputs) -> None:
    if bool(args.file) == bool(args.donor):
        raise InputError("name the donor's file once, with --donor")
    responses: dict[str, Role] = {name: get_role(args, name, "carried") for name in args.y}
    groups: dict[str, Role] = dict.fromkeys(args.by, "group")
    donor_table = open_source(args, args.donor or args.file, groups | responses)
    donor_table.request_other_columns(lambda name: "code" if name == args.donor_id else None)
    donor = donor_table.read_columns()
    if cause := next(iter(donor_table.unread_columns.values()), None):
        raise InputError(cause)
    table = open_target(args, args.recipient, donor, args.by)
    added = list(dict.fromkeys([*responses, *get_specified(args, "donor_id").values()]))
    outputs.make_column_names(table, added)
    is_evaluated = args.evaluate or args.plot
    if is_evaluated:  # The recipient's own columns are those that the donor lacks.
        shared = {*added, *map(str.strip, donor_table.raw_table.header)}
        table.request_other_columns(lambda name: None if name in shared else "any")
    recipient = table.read_columns()
    options = get_specified(args, "donor_id", "target_weights") | get_fit_options(args)
    text_names = [name for name in responses if donor[name].dtype == pl.String]
    options["categorical"] = [*args.categorical, *text_names]
    sampling = get_specified(args, "by", "draws", "seed")
    result: Any = bw.match(args.x, args.y, donor=donor, recipient=recipient, **sampling, **options)
    frames: list[pl.DataFrame] = result if args.draws else [result]
    if outputs.out:
        _write_matched(outputs, table, donor_table, [frame.select(added) for frame in frames])
    parts = {}
    if is_evaluated:
        names = "donor_id", "weights", "target_weights", "categorical", "ordered", "period"
        options = {name: options[name] for name in names if name in options}
        parts["evaluation"] = bw.evaluate_match(
            [*args.x, *args.by], args.y, donor=donor, matched=frames, **options
        )
        outputs.write_plot(parts["evaluation"])
    counts = dict.fromkeys(responses, recipient.height)
    title = f"Matched on {', '.join(args.x)}"
    outputs.add_result(Completion(title, recipient.height, args.draws, counts), **parts)


def _write_matched(
    outputs: Outputs, table: TableFile, donor_table: TableFile, added: list[pl.DataFrame]
) -> None:
    """Write the recipient's rows with each frame of `added`, under the donor's value labels."""

    def export_column(values: pl.Series) -> pl.Series:
        if values.name in donor_table.columns:
            values = export_values(donor_table, values, outputs.table_format)
        return values.alias(f"+{values.name}")

    rows = pl.concat(export_rows(table, outputs.table_format), how="vertical_relaxed")
    codebooks = dict(table.raw_table.codebooks)
    for name in set(added[0].columns) & set(donor_table.columns):
        if codebook := donor_table.get_codebook(name):
            codebooks[f"+{name}"] = codebook
    frames = [rows.hstack(list(map(export_column, frame))) for frame in added]
    write_completed(outputs, table, added[0].columns, frames, codebooks)
