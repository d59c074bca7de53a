"""Normalise and validate a column of text categories."""

from collections.abc import Sequence

import polars as pl

from bandwise._utils.errors import InputError
from bandwise.cli.io.cell_errors import CellValidator
from bandwise.cli.io.series import normalize_unicode, parse_booleans, sample_rows, set_null

# A small sample may have this many levels even if few of them repeat; 50 is the US states.
_MAX_UNREPEATED_LEVELS = 50
# Without leading zeros, and within the range of Int64.
_INTEGER_CODE = r"^(0|-?[1-9][0-9]{0,17})$"


def strip_zero_fraction(text: pl.Series, known_levels: Sequence[str]) -> pl.Series:
    """pandas writes the code 1 as 1.0 in a column that has missing values."""
    if not text.str.ends_with(".0").any():
        return text
    is_known = text.is_in(known_levels).fill_null(False)
    return text.zip_with(is_known, text.str.replace(r"^(-?\d+)\.0$", "${1}"))


def parse_codes(text: pl.Series) -> pl.Series:
    """Return booleans or integers if every level is one, and otherwise the text."""
    if (booleans := parse_booleans(text)) is not None:
        return booleans
    return text.cast(pl.Int64) if text.unique().str.contains(_INTEGER_CODE).all() else text


def drop_levels(values: pl.Series, levels: Sequence[str]) -> pl.Series:
    """Make `levels` missing in a Categorical or Enum, and keep the order of the others."""
    values = set_null(values, values.cast(pl.String).is_in(levels)) if levels else values
    if isinstance(values.dtype, pl.Enum) and levels:
        return values.cast(pl.Enum([c for c in values.dtype.categories if c not in levels]))
    return values


def check_cardinality(text: pl.Series, column_name: str) -> None:
    """Reject identifiers and free text, which would make each row its own category."""
    sample = sample_rows(text)
    if sample.n_unique() > max(_MAX_UNREPEATED_LEVELS, len(sample) / 2):
        raise InputError(
            f"column {column_name!r} is text that differs in most rows, such as "
            f"{sample[0]!r}: if it holds categories, name it with --categorical"
        )


def check_spellings(text: pl.Series, validator: CellValidator, advice: str) -> None:
    """Reject levels such as White and white, which may or may not be the same category."""
    levels = text.drop_nulls().unique(maintain_order=True)
    folded = normalize_unicode(levels).str.to_lowercase().str.strip_chars_end(".")
    if folded.n_unique() < len(levels):
        variants = levels.filter(folded == folded.filter(folded.is_duplicated())[0])
        rarest, *_, modal = sorted(variants, key=lambda level: (text == level).sum())
        validator.raise_on_invalid(text == rarest, text, f"is nearly {modal!r}: {advice}")
