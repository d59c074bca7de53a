"""Encode a column as a Stata or SPSS variable: stored values, and their codebook."""

import string
from dataclasses import replace
from typing import Any

import polars as pl

from bandwise.cli.io.arrow_types import convert_for_cells
from bandwise.cli.io.cell_errors import warn_about_column
from bandwise.cli.io.codebook import Codebook
from bandwise.cli.io.dates import is_zoned
from bandwise.cli.io.series import cast_integers
from bandwise.cli.io.stata_spss_dates import Software, encode_temporal
from bandwise.data.columns import MAX_EXACT_INTEGER

_STATA_TAGS = string.ascii_lowercase


def encode_column(values: pl.Series, software: Software) -> tuple[pl.Series, Codebook]:
    """Encode a column that has no codebook. What no number holds exactly becomes a string."""
    values, codebook = convert_for_cells(values), Codebook(software)
    if values.dtype in (pl.Categorical, pl.Enum):
        is_ordered = isinstance(values.dtype, pl.Enum)
        if not is_ordered:
            values = values.cast(pl.Enum(values.cast(pl.String).drop_nulls().unique().sort()))
        assert isinstance(values.dtype, pl.Enum)
        labels = dict(enumerate(values.dtype.categories, start=1))
        measure = "ordinal" if is_ordered else "nominal"
        codes = values.to_physical().cast(pl.Int64) + 1
        return codes, replace(codebook, value_labels=labels, measure=measure)
    if is_zoned(values.dtype):
        values = values.dt.to_string("%Y-%m-%dT%H:%M:%S%.f%:z")
    elif values.dtype.is_temporal():
        codes, display_format = encode_temporal(values, software)
        return codes, replace(codebook, display_format=display_format)
    elif values.dtype.is_integer() and (values.cast(pl.Int128).abs() > MAX_EXACT_INTEGER).any():
        values = values.cast(pl.String)
    elif values.dtype != pl.String:
        is_integer = values.dtype.is_integer() or values.dtype == pl.Boolean
        values = values.cast(pl.Int64) if is_integer else values.cast(pl.Float64).fill_nan(None)
    return values, replace(codebook, is_string=values.dtype == pl.String)


def translate_variable(
    stored: pl.Series, codebook: Codebook, software: Software
) -> tuple[pl.Series, Codebook]:
    """Convert a variable's dates and missing-value codes from one program's to the other's."""
    if codebook.software == software:
        return stored, codebook
    translated = replace(codebook, software=software, display_format="", missing_ranges=())
    if codebook.is_string:
        return stored, translated
    codes = cast_integers(codebook.drop_missing_codes(stored))
    missing = stored.set(codes.is_not_null(), None)
    if codebook.is_temporal:
        codes, display_format = encode_temporal(codebook.decode_temporal(codes), software)
        translated = replace(translated, display_format=display_format)
    missing_codes = missing.drop_nulls().unique().sort().to_list()
    if not missing_codes:
        return codes, translated
    if software == "Stata":
        mapping, translated = _convert_codes_to_tags(stored.name, missing_codes, translated)
        codes = codes.cast(pl.String)
    else:
        mapping, translated = _convert_tags_to_codes(codes, missing_codes, translated)
    recoded = missing.replace_strict(mapping, default=None, return_dtype=codes.dtype)
    return codes.fill_null(recoded), translated


def _convert_codes_to_tags(
    name: str, missing_codes: list[Any], codebook: Codebook
) -> tuple[dict[Any, Any], Codebook]:
    """Map SPSS's user-missing codes to Stata's .a to .z, and move their labels."""
    if len(missing_codes) > len(_STATA_TAGS):
        cause = "has more missing-value codes than Stata's .a to .z"
        warn_about_column(name, f"{cause}: the rest are written as .")
    mapping = {code: f".{tag}" for code, tag in zip(missing_codes, _STATA_TAGS, strict=False)}
    labels = dict(codebook.value_labels)
    labels |= {tag[1]: labels.pop(code, f"{code:g}") for code, tag in mapping.items()}
    return mapping, replace(codebook, value_labels=labels)


def _convert_tags_to_codes(
    codes: pl.Series, tags: list[str], codebook: Codebook
) -> tuple[dict[Any, Any], Codebook]:
    """Map .a to a code such as 1001, which has more digits than any value or labelled code."""
    labels = dict(codebook.value_labels)
    magnitudes = [abs(code) for code in labels if not isinstance(code, str)]
    largest = max([*magnitudes, *codes.abs().drop_nulls().top_k(1), len(_STATA_TAGS)])
    base = 10 ** len(str(int(largest)))
    mapping = {tag: base + 1 + _STATA_TAGS.index(tag[1]) for tag in tags}
    labels |= {code: labels.pop(tag[1], tag) for tag, code in mapping.items()}
    missing_ranges = [(base + 1, base + len(_STATA_TAGS))]
    return mapping, replace(codebook, value_labels=labels, missing_ranges=missing_ranges)
