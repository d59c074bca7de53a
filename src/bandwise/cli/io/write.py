"""Write batches of rows in the format that the output's suffix names."""

import codecs
import csv
import io
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import BinaryIO, Literal

import polars as pl

from bandwise._utils.errors import InputError, import_extra
from bandwise.cli.io.arrow_types import convert_for_text
from bandwise.cli.io.codebook import Codebook
from bandwise.cli.io.excel_writer import write_workbook
from bandwise.cli.io.parquet import scan_files
from bandwise.cli.io.raw_table import Dialect, compute_batch_size
from bandwise.cli.io.stata_spss_writer import write_variables

# "labelled" is Stata or SPSS.
type OutputFormat = Literal["text", "parquet", "workbook", "labelled"]

# A prefix that makes polars quote a cell, and is then removed. U+FDD0 is a noncharacter.
FORCE_QUOTES = "\ufdd0\n"
_FORMATS_BY_SUFFIX: dict[str, OutputFormat] = {
    ".csv": "text",
    ".tsv": "text",
    ".txt": "text",
    ".parquet": "parquet",
    ".xlsx": "workbook",
    ".dta": "labelled",
    ".sav": "labelled",
}


def get_output_format(path: str | Path) -> OutputFormat:
    """Return the format for a file name, or raise if it is unknown or its extra is missing."""
    output_format = _FORMATS_BY_SUFFIX.get(Path(path).suffix.lower() or ".txt")
    if output_format is None:
        raise InputError(f"cannot write {path}: use one of {', '.join(_FORMATS_BY_SUFFIX)}")
    if output_format == "workbook":
        import_extra("xlsxwriter", "excel")
    if output_format == "labelled":
        import_extra("pyreadstat", "stats")
    return output_format


def write_table(
    path: Path,
    header: Sequence[str],
    batches: Iterable[pl.DataFrame],
    dialect: Dialect,
    codebooks: Mapping[str, Codebook],
) -> None:
    """Write a file. Text follows `dialect`; Stata and SPSS follow `codebooks`, by column key."""
    match get_output_format(path):
        case "parquet":
            _write_parquet(path, header, batches)
        case "workbook":
            write_workbook(path, header, batches)
        case "labelled":
            write_variables(path, header, batches, codebooks)
        case "text":
            with path.open("wb") as file:
                if dialect.byte_order_mark:
                    file.write(codecs.BOM_UTF8)
                write_text(file, header, batches, _adapt_dialect(dialect, path.suffix.lower()))


def write_text(
    file: BinaryIO, header: Sequence[str], batches: Iterable[pl.DataFrame], dialect: Dialect
) -> None:
    # Polars cannot write duplicate names, and would wrap BrokenPipeError in its own exception.
    header_line = io.StringIO()
    csv.writer(header_line, delimiter=dialect.separator, lineterminator="\n").writerow(header)
    file.write(header_line.getvalue().encode())
    batch_size = compute_batch_size(len(header))
    for batch in (part for frame in batches for part in frame.iter_slices(batch_size)):
        buffer = io.BytesIO()
        pl.DataFrame([convert_for_text(column) for column in batch]).write_csv(
            buffer,
            include_header=False,
            separator=dialect.separator,
            decimal_comma=dialect.decimal_comma,
            time_format="%H:%M:%S%.f",
        )
        file.write(buffer.getvalue().replace(FORCE_QUOTES.encode(), b""))


def _adapt_dialect(dialect: Dialect, suffix: str) -> Dialect:
    if suffix == ".tsv":
        return replace(dialect, separator="\t")
    if dialect.separator == " " or (suffix == ".csv" and dialect.separator != ";"):
        return replace(dialect, separator=",")
    return dialect


def _write_parquet(path: Path, header: Sequence[str], batches: Iterable[pl.DataFrame]) -> None:
    names: dict[str, None] = {}
    for name in header:
        while name in names:
            name += "_"
        names[name] = None
    # Polars cannot append to a file, but it concatenates files without loading them.
    with TemporaryDirectory(dir=path.parent) as directory:
        part_paths = []
        for index, batch in enumerate(batches):
            part_paths.append(Path(directory, f"{index}.parquet"))
            batch.rename(dict(zip(batch.columns, names, strict=True))).write_parquet(
                part_paths[-1], compression="uncompressed", statistics=False
            )
        # A batch of dates may be followed by one of timestamps, or of nulls.
        scans = [
            scan_files(list(paths)) for _, paths in groupby(part_paths, pl.read_parquet_schema)
        ]
        pl.concat(scans, how="vertical_relaxed").sink_parquet(path)
