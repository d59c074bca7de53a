"""What impute and match share: draws stacked in one table, and a summary of what was filled."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import polars as pl

from bandwise.api.result import Result
from bandwise.cli.io.codebook import Codebook
from bandwise.cli.io.table import TableFile
from bandwise.cli.outputs import Outputs
from bandwise.reporting.table import Summary, Table


@dataclass(frozen=True, repr=False)
class Completion(Result):
    title: str
    rows: int
    draws: int
    filled: dict[str, int]

    _attributes = ("rows", "draws", "filled")

    def summary(self) -> Summary:
        method = f"{self.draws:,} random draws" if self.draws else "conditional means or categories"
        summary_rows = [("Rows", self.rows), ("Filled with", method)]
        counts = Table(list(self.filled.items()), ("Column", "Values filled"))
        return Summary(self.title, [Table(summary_rows), counts])


def write_completed(
    outputs: Outputs,
    table: TableFile,
    added: Sequence[str],
    frames: Sequence[pl.DataFrame],
    codebooks: Mapping[str, Codebook],
) -> None:
    """Write the one frame of means, or the draws below each other, numbered from 1."""
    if outputs.args.draws:
        added = [*added, "draw"]
        frames = [frame.with_columns(draw=pl.lit(i)) for i, frame in enumerate(frames, start=1)]
    header = [*table.raw_table.header, *outputs.make_column_names(table, added)]
    stacked = pl.concat(frames, how="vertical_relaxed")
    outputs.write_table(header, [stacked], table.raw_table.dialect, codebooks)
