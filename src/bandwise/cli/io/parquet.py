"""Read a Parquet file or directory, with projection and in batches."""

import os
from collections.abc import Collection, Iterator, Sequence
from functools import cache, partial
from graphlib import CycleError, TopologicalSorter
from itertools import groupby, pairwise
from pathlib import Path

import polars as pl
lazy import pyarrow.parquet as pq

from bandwise._utils.errors import InputError
from bandwise.cli.io.dates import is_zoned
from bandwise.cli.io.parquet_directory import list_parts, read_partition_keys
from bandwise.cli.io.raw_table import (
    FileSource,
    RawTable,
    ReadOptions,
    compute_batch_size,
    make_keys,
    open_binary,
)

scan_files = partial(pl.scan_parquet, glob=False, hive_partitioning=False)


def read_parquet(source: FileSource, names: Collection[str], options: ReadOptions) -> RawTable:
    # Otherwise polars panics on any file that has a column with an offset such as +05:30.
    os.environ["POLARS_IGNORE_TIMEZONE_PARSE_ERROR"] = "1"
    files: Sequence[FileSource]
    if isinstance(source, Path) and source.is_dir():
        files = paths = list_parts(source)
        scans = _scan_parts(paths, read_partition_keys(source, paths))
    else:
        files, scans = [source], [scan_files(source)]
    schemas = [scan.collect_schema() for scan in scans]
    header = list(dict.fromkeys(name for schema in schemas for name in schema))
    keys_by_name = dict(zip(header, make_keys(len(header)), strict=True))
    scans = [
        scan.rename({name: keys_by_name[name] for name in schema}).with_columns(
            pl.lit(None).alias(key) for name, key in keys_by_name.items() if name not in schema
        )
        for scan, schema in zip(scans, schemas, strict=True)
    ]
    row_count = pl.concat(scan.select(pl.len()) for scan in scans).collect().to_series().sum()

    @cache
    def select_column(key: str) -> pl.Expr:
        name = header[int(key)]
        dtypes = [schema[name] for schema in schemas if name in schema]
        if len({is_zoned(dtype) for dtype in dtypes if dtype.is_temporal()}) > 1:
            raise InputError(f"column {name!r} has a time zone in some files but not in others")
        levels = _read_ordered_levels(files, name) if pl.Categorical in dtypes else []
        return pl.col(key).cast(pl.String).cast(pl.Enum(levels)) if levels else pl.col(key)

    def iter_batches(keys: Sequence[str], text_keys: Sequence[str]) -> Iterator[pl.DataFrame]:
        columns = list(map(select_column, keys))
        scan = pl.concat((scan.select(columns) for scan in scans), how="vertical_relaxed")
        batch_size = compute_batch_size(len(keys))
        if row_count <= batch_size:
            yield scan.collect()
        else:
            yield from scan.collect_batches(chunk_size=batch_size)

    return RawTable(header, iter_batches, typed_by="column", row_count=int(row_count))


def _scan_parts(paths: Sequence[Path], partition_keys: Sequence[pl.Series]) -> list[pl.LazyFrame]:
    """Scan consecutive files together where their schemas and partition keys are equal."""
    scans = []

    def get_group_key(index: int) -> tuple[pl.Schema, list[object]]:
        scan = scan_files(paths[index])
        return scan.collect_schema(), [key[index] for key in partition_keys]

    for (schema, values), indices in groupby(range(len(paths)), get_group_key):
        scan = scan_files([paths[i] for i in indices])
        literals = (
            pl.lit(value, key.dtype).alias(key.name)
            for key, value in zip(partition_keys, values, strict=True)
            if key.name not in schema
        )
        scans.append(scan.with_columns(literals))
    return scans


def _read_ordered_levels(files: Sequence[FileSource], name: str) -> list[str]:
    """Return the levels of an ordered dictionary column, whose order polars discards."""
    sorter: TopologicalSorter[str] = TopologicalSorter()
    for source in files:
        with open_binary(source) as file, pq.ParquetFile(file) as reader:
            if name not in reader.schema_arrow.names:
                continue
            if not getattr(reader.schema_arrow.field(name).type, "ordered", False):
                return []
            for batch in reader.iter_batches(columns=[name]):
                levels = batch.column(0).dictionary.to_pylist()
                for level in levels[:1]:
                    sorter.add(level)
                for lower, upper in pairwise(levels):
                    sorter.add(upper, lower)
    try:
        return list(sorter.static_order())
    except CycleError:
        raise InputError(f"the files order the categories of column {name!r} differently") from None
