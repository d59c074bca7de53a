"""List the files of a Parquet directory, and read the Hive partition keys in their paths."""

import json
import re
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import unquote

import polars as pl

from bandwise._utils.errors import InputError, warn_user
from bandwise.cli.io.dates import parse_iso_dates
from bandwise.cli.io.numbers import infer_lossless_type
from bandwise.cli.io.series import parse_booleans

_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"
_PANDAS_STRING_TYPES = ("unicode", "object", "string")


def list_parts(directory: Path) -> list[Path]:
    """Return the data files in natural order, so that part.2 precedes part.10."""
    paths = [
        path
        for path in directory.rglob("*", recurse_symlinks=True)
        if not any(map(_is_metadata, path.relative_to(directory).parts)) and _is_parquet(path)
    ]
    if not paths:
        raise InputError("the directory contains no Parquet files")
    if (directory / "_delta_log").is_dir():
        warn_user(
            f"{directory.name} is a Delta table, whose log is ignored: deleted rows are read too"
        )
    return sorted(paths, key=lambda path: list(map(_split_digits, path.parts)))


def read_partition_keys(directory: Path, paths: Sequence[Path]) -> list[pl.Series]:
    """Return a series for each key in directory names such as year=2024, with a value per file."""
    partitions = [
        dict(part.split("=", 1) for part in path.relative_to(directory).parent.parts if "=" in part)
        for path in paths
    ]
    names = dict.fromkeys(name for partition in partitions for name in partition)
    metadata = json.loads(pl.read_parquet_metadata(paths[0]).get("pandas", "{}"))
    pandas_types = {column["name"]: column["pandas_type"] for column in metadata.get("columns", ())}
    keys = []
    for name in names:
        values = [unquote(partition.get(name, _NULL_PARTITION)) for partition in partitions]
        text = pl.Series(unquote(name), values).replace(_NULL_PARTITION, None)
        keys.append(_parse_key(text, pandas_types.get(text.name, "")))
    return keys


def _parse_key(text: pl.Series, pandas_type: str) -> pl.Series:
    """Use the type that pandas recorded, or else one that loses nothing: 01234 stays text."""
    if pandas_type in _PANDAS_STRING_TYPES:
        return text
    if pandas_type.startswith("float"):
        return text.cast(pl.Float64)
    for parse in (parse_booleans, parse_iso_dates):
        if (values := parse(text)) is not None:
            return values
    return text.cast(infer_lossless_type(text, "."))


def _is_metadata(name: str) -> bool:
    """Spark, Dask and Hadoop mark checksums, logs and temporary files with these prefixes."""
    return name.startswith((".", "_")) and "=" not in name


def _is_parquet(path: Path) -> bool:
    """Go by the suffix too, so that a corrupt part is an error and not silently skipped."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return path.suffix.lower() == ".parquet" or file.read(4) == b"PAR1"


def _split_digits(name: str) -> tuple[list[str | int], str]:
    parts = re.split(r"([0-9]+)", name)
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], name
