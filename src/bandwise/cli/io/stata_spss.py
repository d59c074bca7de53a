"""Read Stata and SPSS files as stored, with a codebook for each variable."""

import codecs
import re
from collections.abc import Collection
from typing import Any

import polars as pl

from bandwise._utils.errors import InputError, import_extra
from bandwise.cli.io.codebook import Codebook
from bandwise.cli.io.raw_table import FileSource, RawTable, ReadOptions, make_keys, open_binary
from bandwise.cli.io.series import cast_integers, widen_floats
from bandwise.cli.io.stata_spss_dates import Software

# From format 118 (Stata 14) on, text is UTF-8; earlier formats do not record their encoding.
_UNICODE_STATA_HEADER = re.compile(rb"<stata_dta><header><release>(?!117)")
_STATA_HEADER_BYTES = 32


def read_stata(source: FileSource, names: Collection[str], options: ReadOptions) -> RawTable:
    with open_binary(source) as file:
        is_unicode = _UNICODE_STATA_HEADER.match(file.read(_STATA_HEADER_BYTES))
    return _read_variables("Stata", source, None if is_unicode else options.encoding, options)


def read_spss(source: FileSource, names: Collection[str], options: ReadOptions) -> RawTable:
    encoding = options.encoding
    if encoding and _call_pyreadstat("SPSS", source, metadataonly=True)[1].file_encoding:
        encoding = None
    return _read_variables("SPSS", source, encoding, options)


def _call_pyreadstat(software: Software, source: FileSource, **arguments: Any) -> tuple[Any, Any]:
    pyreadstat = import_extra("pyreadstat", "stats")
    read = pyreadstat.read_dta if software == "Stata" else pyreadstat.read_sav
    try:
        with open_binary(source) as file:
            # pyreadstat converts only some date formats, and wraps durations at 24 hours.
            return read(file, output_format="dict", disable_datetime_conversion=True, **arguments)
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError) as error:
        raise InputError(f"not a Stata or SPSS file that can be read: {error}") from None


def _read_variables(
    software: Software, source: FileSource, encoding: str | None, options: ReadOptions
) -> RawTable:
    # iconv lacks Python's aliases, such as latin-1.
    encoding = encoding and codecs.lookup(encoding).name
    # User-missing codes are kept, so that "refused" and "not asked" reach the output.
    data, metadata = _call_pyreadstat(software, source, user_missing=True, encoding=encoding)
    columns, codebooks = {}, {}
    for key, name in zip(make_keys(len(data)), data, strict=True):
        codebooks[key] = _build_codebook(software, name, metadata, options)
        columns[key] = _build_column(data[name], name, metadata, codebooks[key])
    frame = pl.DataFrame(columns)
    return RawTable(
        list(data), lambda keys, text_keys: iter([frame]), typed_by="column", codebooks=codebooks
    )


def _build_column(values: list[Any], name: str, metadata: Any, codebook: Codebook) -> pl.Series:
    if codebook.is_string:
        return pl.Series([value or None for value in values], dtype=pl.String)
    tags = metadata.missing_user_values.get(name, [])
    numbers = [None if value in tags else value for value in values] if tags else values
    column = cast_integers(pl.Series(numbers, dtype=pl.Float64, strict=False))
    if column.dtype.is_float() and metadata.readstat_variable_types[name] == "float":
        column = widen_floats(column.cast(pl.Float32))
    if not tags:
        return column
    tagged = pl.Series([f".{value}" if value in tags else None for value in values])
    return tagged.fill_null(column.cast(pl.String))


def _build_codebook(software: Software, name: str, metadata: Any, options: ReadOptions) -> Codebook:
    return Codebook(
        software,
        is_string=metadata.readstat_variable_types[name] == "string",
        display_format=metadata.original_variable_types.get(name) or "",
        variable_label=metadata.column_names_to_labels.get(name) or "",
        value_labels=metadata.variable_value_labels.get(name, {}),
        use_labels=not options.codes,
        missing_ranges=[(span["lo"], span["hi"]) for span in metadata.missing_ranges.get(name, [])],
        measure=metadata.variable_measure.get(name, "unknown"),
    )
