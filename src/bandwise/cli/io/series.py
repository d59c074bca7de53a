"""Operations on a polars series that the readers and writers share."""

from typing import Literal

import polars as pl

from bandwise.data.columns import MAX_EXACT_INTEGER

# Bounds the cost of type inference, which runs several regular expressions on each value.
_MAX_INFERENCE_ROW_COUNT = 50_000


def sample_rows(values: pl.Series, max_count: int = _MAX_INFERENCE_ROW_COUNT) -> pl.Series:
    """Return at most `max_count` evenly spaced values that are not null."""
    return values.drop_nulls().gather_every(1 + values.count() // max_count)


def set_null(values: pl.Series, mask: pl.Series) -> pl.Series:
    """Return `values` with null where `mask` is true. A null in `mask` counts as false."""
    return values.zip_with(~mask.fill_null(False), values.clear(1)) if mask.any() else values


def normalize_unicode(text: pl.Series, form: Literal["NFC", "NFKC"] = "NFKC") -> pl.Series:
    """Unify the encodings of accents and, with NFKC, full-width digits and no-break spaces."""
    is_ascii = text.str.len_bytes().sum() == text.str.len_chars().sum()
    return text if is_ascii else text.str.normalize(form)


def parse_booleans(text: pl.Series) -> pl.Series | None:
    is_boolean = text.str.contains("(?i)^(true|false)$").all()
    return text.str.to_lowercase() == "true" if is_boolean else None


def cast_integers(values: pl.Series) -> pl.Series:
    """Excel and SPSS store every number as a float, but identifier 17 must not become 17.0."""
    if values.dtype.is_float() and ((values % 1 == 0) & (values.abs() <= MAX_EXACT_INTEGER)).all():
        return values.cast(pl.Int64)
    return values


def widen_floats(values: pl.Series) -> pl.Series:
    """Keep the shortest decimal form: a plain cast makes 3.0999999046325684 of 3.1."""
    return values.cast(pl.String).cast(pl.Float64)
