"""The outputs of a command: its printed result, tables, plot and report."""

import json
import sys
from argparse import Namespace
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
lazy import matplotlib

from bandwise._utils.atomic_write import write_atomically
from bandwise._utils.errors import InputError, make_name_error
from bandwise.cli.arguments import get_specified
from bandwise.cli.io.codebook import Codebook
from bandwise.cli.io.export import export_rows
from bandwise.cli.io.raw_table import Dialect
from bandwise.cli.io.rows import join_batches
from bandwise.cli.io.table import TableFile
from bandwise.cli.io.write import OutputFormat, get_output_format, write_table, write_text

_IMAGE_SUFFIXES = (".png", ".svg", ".pdf", ".jpg", ".jpeg", ".eps", ".tif", ".tiff", ".webp")
_TABLE_METHODS = {".tex": "to_latex", ".md": "to_markdown"}


@dataclass
class Outputs:
    args: Namespace
    # Where the table goes: a path, "-" for standard output, or None for nowhere.
    out: str | None
    temporary_paths: dict[str, Path]
    printed: list[str] = field(default_factory=list)

    @property
    def table_format(self) -> OutputFormat:
        return get_output_format(self.out or "-")

    def write_table(
        self,
        header: Sequence[str],
        batches: Iterable[pl.DataFrame],
        dialect: Dialect,
        codebooks: Mapping[str, Codebook],
    ) -> None:
        if self.out == "-":
            write_text(sys.stdout.buffer, header, batches, dialect)
        elif self.out:
            write_table(self.temporary_paths[self.out], header, batches, dialect, codebooks)

    def write_extended(self, table: TableFile, added: Iterable[pl.DataFrame]) -> None:
        """Write the rows of `table` as they went in, with the `added` columns on their right."""
        if not self.out:
            return
        first = next(added := iter(added))
        names = self.make_column_names(table, first.columns)
        batches = join_batches(export_rows(table, self.table_format), chain([first], added))
        raw = table.raw_table
        self.write_table([*raw.header, *names], batches, raw.dialect, raw.codebooks)

    def make_column_names(self, table: TableFile, columns: Sequence[str]) -> list[str]:
        names = [name + self.args.suffix for name in columns]
        for name in names:
            if name in map(str.strip, table.raw_table.header):
                raise InputError(
                    f"{table.name} already has a column {name!r}: "
                    "give --suffix, such as _new, to keep both"
                )
        return names

    def add_message(self, text: str) -> None:
        if not self.args.json:
            self.printed.append(text)

    def write_result(self, result: Any) -> None:
        """Write every output of a result whose table is its own `to_frame`."""
        if self.out:
            frame = pl.DataFrame(result.to_frame()).fill_nan(None)
            self.write_table(frame.columns, [frame], Dialect(), {})
        self.write_plot(result)
        self.add_result(result)

    def write_plot(self, result: Any, method: str = "plot", **options: Any) -> None:
        if self.args.plot:
            matplotlib.use("agg")
            figure = np.ravel(getattr(result, method)(**options))[0].figure
            figure.savefig(self.temporary_paths[self.args.plot], dpi=150, bbox_inches="tight")

    def write_report(self, result: Any) -> None:
        if self.args.report:
            result.report(self.temporary_paths[self.args.report])

    def add_result(self, result: Any, **parts: Any) -> None:
        """Print a result, and after it further `parts`, which in JSON are keys of its object."""
        if path := self.args.table:
            method = _TABLE_METHODS[Path(path).suffix.lower()]
            tables = (getattr(each, method)() for each in (result, *parts.values()))
            self.temporary_paths[path].write_text("\n".join(tables), "utf-8")
        if self.args.json:
            values = result.to_dict() | {name: part.to_dict() for name, part in parts.items()}
            self.printed.append(json.dumps(values, allow_nan=False))
        else:
            self.printed += [str(each.summary()) for each in (result, *parts.values())]


@contextmanager
def open_outputs(args: Namespace) -> Iterator[Outputs]:
    """Check every destination before the work, and touch none unless all of the work succeeds."""
    inputs = list(get_specified(args, "file", "target", "donor", "recipient", "model").values())
    if inputs.count("-") > 1:
        raise InputError("only one of the files can be standard input")
    if args.out == "-" and args.json:
        raise InputError("--json and --out - both need standard output: give --out a file")
    if args.out:
        get_output_format(args.out)
    if args.plot and (suffix := Path(args.plot).suffix.lower()) not in _IMAGE_SUFFIXES:
        raise make_name_error("image format", suffix, _IMAGE_SUFFIXES)
    if args.table and Path(args.table).suffix.lower() not in _TABLE_METHODS:
        raise InputError(f"--table must end in {' or '.join(_TABLE_METHODS)}, got {args.table!r}")
    out = args.out or ("-" if args.writes_rows and not args.json else None)
    others = get_specified(args, "table", "plot", "report", "save").values()
    if "-" in others:
        raise InputError("only --out can be standard output")
    paths = [path for path in (out, *others) if path and path != "-"]
    with write_atomically(paths, inputs) as temporary_paths:
        outputs = Outputs(args, out, temporary_paths)
        yield outputs
    # Printed last, so that the files are written even if the pipe is closed early.
    if paths:
        outputs.add_message(f"Wrote {', '.join(paths)}")
    print(*outputs.printed, sep="\n\n", file=sys.stderr if out == "-" else sys.stdout)
