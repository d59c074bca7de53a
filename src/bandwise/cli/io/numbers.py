"""Parse formatted numbers: decimal commas, thousands separators, currency and percentages."""

import re
from collections.abc import Iterable, Sequence
from itertools import islice

import polars as pl

from bandwise.cli.io.series import set_null

OTHER_SEPARATOR = {".": ",", ",": "."}

_SEPARATOR_IN_NUMBER = re.compile(r"\W*\d*[.,]\d")
# Enough columns to reveal the decimal separator, while bounding the cost for a wide file.
_MAX_SAMPLED_COLUMNS = 20
# Without leading zeros, and within the 15 digits that a spreadsheet keeps.
_CANONICAL_INTEGER = r"^(0|-?[1-9][0-9]{0,14})$"


def parse_numbers(text: pl.Series, decimal_separator: str) -> pl.Series:
    """Return floats, with null for text that is not a number under `decimal_separator`."""
    group = rf"[{OTHER_SEPARATOR[decimal_separator]} '’]"
    # Digits are grouped in threes, or in India in twos and a final three.
    integer = rf"(\d*|[1-9]\d{{0,2}}({group}\d{{3}})+|[1-9]\d?({group}\d\d)+{group}\d{{3}})"
    stripped = (
        text.str.replace_all("[−–]", "-")
        .str.replace(r" ?\p{Sc} ?", "")
        .str.replace(r"^\((.*)\)$|^(.*)-$", "-${1}${2}")
        .str.replace(" ?%$", "e-2")
    )
    is_valid = stripped.str.contains(rf"^[+-]?{integer}([{decimal_separator}]\d*)?([eE][+-]?\d+)?$")
    digits = stripped.str.replace_all(group, "").str.replace(",", ".", literal=True)
    return set_null(digits.cast(pl.Float64, strict=False), ~is_valid)


def infer_decimal_separator(with_point: pl.Series, with_comma: pl.Series) -> str | None:
    """Return the separator that parses more values: 1,5 implies a comma; 1,500 is ambiguous."""
    if with_point.count() == with_comma.count():
        return None
    return "." if with_point.count() > with_comma.count() else ","


def detect_decimal_separators(columns: Iterable[Sequence[str]]) -> frozenset[str]:
    """Return the decimal separators implied by the predominantly numeric columns."""
    separators = set()
    candidates = (cells for cells in columns if any(map(_SEPARATOR_IN_NUMBER.match, cells)))
    for cells in islice(candidates, _MAX_SAMPLED_COLUMNS):
        text = pl.Series([cell.strip() for cell in cells if cell.strip()]).str.normalize("NFKC")
        with_point, with_comma = parse_numbers(text, "."), parse_numbers(text, ",")
        if 2 * max(with_point.count(), with_comma.count()) > len(text):
            separators.add(infer_decimal_separator(with_point, with_comma))
    return frozenset(separator for separator in separators if separator)


def can_assume_decimal_point(decimal_separators: frozenset[str], field_separator: str) -> bool:
    """Whether the point in 1.234 is a decimal separator, without evidence from its own column."""
    return decimal_separators == {"."} or (not decimal_separators and field_separator == ",")


def has_common_unit(values: pl.Series) -> bool:
    """Whether most values are a number with the same unit, such as 12 kg or USD 12."""
    number = r"[+-]?\d[\d.,]*"
    units = values.str.extract(rf"^([A-Z]{{3}} {number}|{number} ?[^\d\s.,]\D*)$").drop_nulls()
    if len(units) < 2:
        return False
    return 2 * max(units.str.replace(number, "").unique_counts()) > len(values)


def infer_lossless_type(text: pl.Series, decimal_separator: str) -> pl.DataType:
    """Return the numeric dtype that formats back to exactly `text`, or else String."""
    is_integer = text.str.contains(_CANONICAL_INTEGER)
    if is_integer.all():
        return pl.Int64()
    floats = text.str.replace(decimal_separator, ".", literal=True).cast(pl.Float64, strict=False)
    formatted = floats.cast(pl.String).str.replace(".", decimal_separator, literal=True)
    is_lossless = formatted.eq_missing(text) & floats.is_finite().fill_null(True)
    return pl.Float64() if (is_lossless | is_integer.fill_null(False)).all() else pl.String()


def has_identifiers(text: pl.Series) -> bool:
    """Whether some digit string would lose leading zeros or trailing digits as a float."""
    return text.str.contains(r"^0\d+$|^\d{16,}$").any()
