"""Prepare an input's columns for output, as unchanged as the output format allows."""

from collections.abc import Iterator, Sequence

import polars as pl

from bandwise.cli.io.arrow_types import convert_for_text
from bandwise.cli.io.codebook import Codebook
from bandwise.cli.io.column import ColumnReader, strip_cells
from bandwise.cli.io.numbers import (
    OTHER_SEPARATOR,
    can_assume_decimal_point,
    has_identifiers,
    infer_lossless_type,
)
from bandwise.cli.io.raw_table import make_keys
from bandwise.cli.io.series import cast_integers, set_null
from bandwise.cli.io.table import TableFile
from bandwise.cli.io.write import FORCE_QUOTES, OutputFormat


def export_rows(table: TableFile, output_format: OutputFormat) -> Iterator[pl.DataFrame]:
    """Yield every column, keyed by its index, for the rows that `table.read_columns` returns."""
    keys = make_keys(len(table.raw_table.header))
    readers = {column.key: column for column in table.columns.values()}
    with table.add_path_to_errors():
        needs_types = output_format != "text" and table.raw_table.typed_by == "none"
        dtypes = _infer_numeric_dtypes(table, keys, output_format) if needs_types else {}
        for batch in table.iter_raw_batches(keys, keys):
            columns = [
                _export_column(table, batch, key, readers.get(key), dtypes.get(key), output_format)
                for key in keys
            ]
            yield pl.DataFrame(dict(zip(keys, columns, strict=True)))


def export_values(table: TableFile, values: pl.Series, output_format: OutputFormat) -> pl.Series:
    """Prepare imputed or matched values of the column of `table` that has the same name."""
    if output_format == "labelled" and (codebook := table.get_codebook(values.name)):
        values = codebook.encode_labels(values)
    return cast_integers(values)


def fill_missing(
    table: TableFile,
    rows: pl.DataFrame,
    is_missing: pl.Series,
    values: pl.Series,
    output_format: OutputFormat,
) -> pl.Expr:
    """Replace the missing cells in exported `rows` with `values`, and keep the other cells."""
    column = table.columns[values.name]
    cells, values = rows[column.key], export_values(table, values, output_format)
    if cells.dtype == pl.String:
        has_decimal_comma = table.raw_table.dialect.decimal_comma
        separator = column.parser.decimal_separator or ("," if has_decimal_comma else ".")
        text = values.cast(pl.String)
        values = text.str.replace(".", separator, literal=True) if values.dtype.is_float() else text
    elif cells.dtype == pl.Object:
        values = pl.Series(values.to_list(), dtype=pl.Object)
    elif cells.dtype in (pl.Decimal, pl.Categorical, pl.Enum):
        # Otherwise the observed cells would become floats or strings.
        converted = values.cast(cells.dtype, strict=False)
        values = converted if converted.count() == values.count() else values
    return pl.when(is_missing).then(values).otherwise(cells).alias(cells.name)


def _export_column(
    table: TableFile,
    batch: pl.DataFrame,
    key: str,
    column: ColumnReader | None,
    numeric_dtype: pl.DataType | None,
    output_format: OutputFormat,
) -> pl.Series:
    raw, cells = table.raw_table, batch[key]
    is_parsed = column is not None and column.role in ("number", "date")
    if codebook := raw.codebooks.get(key):
        if output_format == "labelled":
            return cells
        cells = _decode_variable(cells, codebook, is_parsed, output_format)
    if output_format == "workbook" and key in raw.mixed_cells:
        return raw.mixed_cells[key].objects.gather(batch["row"] - raw.first_row)
    if cells.dtype != pl.String:
        return cells
    if output_format == "labelled" and key in raw.mixed_cells and not is_parsed:
        typed = raw.mixed_cells[key].typed.gather(batch["row"] - raw.first_row)
        if typed.count() == _drop_missing_words(cells, output_format).count():
            return typed
    if output_format == "text":
        if column is None or is_parsed:
            return cells
        is_literal = column.find_literal_words(cells, batch["row"])
        return (FORCE_QUOTES + cells).zip_with(is_literal, cells) if is_literal.any() else cells
    if raw.typed_by == "column":
        return cells
    is_date = column is not None and column.role == "date"
    if numeric_dtype and not is_date and (numeric_dtype == pl.Int64 or not is_parsed):
        return _drop_missing_words(cells, output_format).str.replace(",", ".").cast(numeric_dtype)
    if column is None:
        return cells
    if is_parsed or (column.levels and output_format == "labelled"):
        values = column.convert_batch(batch)
        # Empty cells parse as floats, to which concatenation would cast the other batches' dates.
        return values if values.count() else pl.repeat(None, len(values), eager=True)
    # In a typed format, the string NA would be read back as a category.
    return set_null(cells, column.normalize_categories(cells, batch["row"]).is_null())


def _decode_variable(
    stored: pl.Series, codebook: Codebook, is_parsed: bool, output_format: OutputFormat
) -> pl.Series:
    """Return labels or dates, and the missing-value codes where the format has room for them."""
    codes = codebook.drop_missing_codes(stored)
    if codebook.is_temporal:
        values = codebook.decode_temporal(codes)
        if output_format != "text" or values.count() == stored.count():
            return values
        return convert_for_text(values).cast(pl.String).fill_null(stored.cast(pl.String))
    if (labelled := codebook.decode_labels(stored, is_ordered=False)) is not None:
        if labelled.count() == stored.count():
            return labelled
        return labelled.cast(pl.String).fill_null(stored.cast(pl.String))
    if stored.dtype == codes.dtype or output_format == "text":
        return stored
    if output_format == "workbook":
        pairs = zip(codes, stored, strict=True)
        return pl.Series([tag if code is None else code for code, tag in pairs], dtype=pl.Object)
    return cast_integers(codes) if is_parsed else stored


def _infer_numeric_dtypes(
    table: TableFile, keys: Sequence[str], output_format: OutputFormat
) -> dict[str, pl.DataType]:
    """Return the dtype of each column of a text file that can become numeric without loss."""
    raw = table.raw_table
    separator = "," if raw.dialect.decimal_comma else "."
    ignores_spelling = output_format == "labelled" and (
        separator == "," or can_assume_decimal_point(raw.decimal_separators, raw.dialect.separator)
    )
    dtypes: dict[str, set[pl.DataType]] = {key: set() for key in keys}
    for batch in table.iter_raw_batches(keys, keys):
        for key, candidates in dtypes.items():
            if pl.String() in candidates:
                continue
            text = _drop_missing_words(batch[key], output_format)
            if text.count():
                dtype = infer_lossless_type(text, separator)
                if dtype == pl.String and ignores_spelling and _is_measurement(text, separator):
                    dtype = pl.Float64()
                candidates.add(dtype)
    return {
        key: pl.Float64() if pl.Float64() in candidates else pl.Int64()
        for key, candidates in dtypes.items()
        if candidates and pl.String() not in candidates
    }


def _drop_missing_words(cells: pl.Series, output_format: OutputFormat) -> pl.Series:
    """Stata and SPSS cannot analyse strings, so there an NA must not prevent a numeric type."""
    return strip_cells(cells) if output_format == "labelled" else cells


def _is_measurement(text: pl.Series, separator: str) -> bool:
    """Whether floats lose only spelling, as of 2.50, and keep distinct values distinct."""
    if has_identifiers(text) or text.str.contains(OTHER_SEPARATOR[separator], literal=True).any():
        return False
    numbers = text.str.replace(",", ".").cast(pl.Float64, strict=False)
    return numbers.is_finite().sum() == text.count() and numbers.n_unique() == text.n_unique()
