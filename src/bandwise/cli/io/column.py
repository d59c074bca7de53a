"""Convert a column's cells to numbers, dates or categories. Declared types take precedence."""

from collections.abc import Sequence
from functools import cached_property
from typing import Literal

import polars as pl

from bandwise._utils.errors import InputError
from bandwise.cli.io import categories, dates
from bandwise.cli.io.arrow_types import convert_for_fitting
from bandwise.cli.io.cell_errors import CellValidator, warn_about_column
from bandwise.cli.io.codebook import Codebook
from bandwise.cli.io.numbers import has_identifiers
from bandwise.cli.io.raw_table import RawTable, ReadOptions
from bandwise.cli.io.series import cast_integers, normalize_unicode, set_null
from bandwise.cli.io.text_parser import MISSING_WORD_ADVICE, TextParser

type Role = Literal[
    "any",  # The type is inferred.
    "carried",  # Inferred, but copied to another file, where 007 must not become 7.
    "ordered",  # Inferred, but value labels keep their order.
    "number",
    "date",
    "text",
    "code",  # Categories, exactly as written.
    "group",  # Categories whose spellings are checked.
]

INFERRED_ROLES = ("any", "carried", "ordered")
CATEGORY_ROLES = ("text", "code", "group")
MISSING_WORDS = (
    *("", ".", "NA", "N/A", "n/a", "#N/A", "<NA>"),
    *("NaN", "nan", "NaT", "NULL", "null", "\\N"),
)
_WHITESPACE = " \t\r\n\0\xa0\u200b\u3000"
# The Python functions reject text with more numeric levels, as numbers that were misread.
_MAX_NUMERIC_LEVELS = 10
# Keeps a warning on about one line.
_MAX_LISTED_LABELS = 3


class ColumnReader:
    """Converts a column batch by batch. What one batch determines also holds for later ones.

    `reference` is the same column of the source sample, which a target's must agree with.
    `is_only_inferred` says that no other column could be the one that --date-format describes.
    """

    def __init__(
        self,
        name: str,
        key: str,
        role: Role,
        raw: RawTable,
        options: ReadOptions,
        reference: pl.Series | None,
        is_only_inferred: bool,
    ) -> None:
        self.name, self.key, self.role = name, key, role
        self.parser = TextParser(raw, options)
        self.levels = options.levels.get(name, ())
        self._raw, self._options = raw, options
        self._reference, self._is_only_inferred = reference, is_only_inferred
        self._expected_dtype = None if reference is None else reference.dtype
        words = pl.Series(options.missing, dtype=pl.String)
        self._missing_codes = words.cast(pl.Float64, strict=False).drop_nulls().to_list()

    @property
    def needs_text(self) -> bool:
        """Whether parsing the cells as floats could lose information, such as leading zeros."""
        may_be_date = self.parser.date_format is not None and self.role != "number"
        return may_be_date or self.role in (*CATEGORY_ROLES, "carried")

    def convert_batch(self, batch: pl.DataFrame) -> pl.Series:
        """Convert this column of a batch, whose column "row" has the file's row numbers."""
        validator = CellValidator(self.name, batch["row"])
        values = convert_for_fitting(batch[self.key])
        if values.dtype.is_nested() or values.dtype == pl.Binary:
            raise InputError(f"column {self.name!r} has the unsupported type {values.dtype}")
        if codebook := self._raw.codebooks.get(self.key):
            values = self._decode_variable(values, codebook, validator)
        is_categorical = values.dtype in (pl.Categorical, pl.Enum)
        if self.levels:
            values = self._convert_ordered(values, validator)
        elif is_categorical and self.role not in ("number", "date"):
            values = categories.drop_levels(values, self._options.missing)
        elif is_categorical or values.dtype == pl.String:
            values = self._convert_text(values.cast(pl.String), validator)
        if values.dtype.is_numeric():
            values = self._convert_numbers(values, validator)
        if values.dtype.is_temporal() and values.count():
            values = self._match_temporal_type(values)
        if self.role in INFERRED_ROLES and values.count():
            self.role = infer_role(values.dtype)
        return values.alias(self.name)

    def find_literal_words(self, text: pl.Series, row_numbers: pl.Series) -> pl.Series:
        """Mask the cells of a categorical column that are levels although spelled as missing."""
        words = set(MISSING_WORDS).difference(self._options.missing)
        is_word = text.is_in(list(words)).fill_null(False)
        if self._raw.typed_by == "column" or not is_word.any():
            return is_word
        is_word &= text != ""
        if self._raw.typed_by == "cell" and self.key not in self._raw.mixed_cells:
            # A workbook has empty cells for missing values, and NA is a common code.
            is_requested = self.name in self._options.categorical
            return is_word & (text.is_in(["NA", *self._known_levels]) | is_requested)
        if self._raw.find_quoted and self.name in self._options.categorical:
            return is_word & self._is_quoted.gather(row_numbers - self._raw.first_row)
        return is_word & text.is_in(self._known_levels)

    def normalize_categories(self, cells: pl.Series, row_numbers: pl.Series) -> pl.Series:
        """Strip and normalise the levels, with null for missing values."""
        text = strip_cells(cells, self._options.missing)
        return self._restore_levels(cells, text, row_numbers)

    def _restore_levels(
        self, cells: pl.Series, text: pl.Series, row_numbers: pl.Series
    ) -> pl.Series:
        """Undo `strip_cells` for the missing-value words that are levels."""
        if text.count() < cells.count():
            words = cells.str.strip_chars(_WHITESPACE)
            text = words.zip_with(self.find_literal_words(words, row_numbers), text)
        return normalize_unicode(text, "NFC")

    @cached_property
    def _is_quoted(self) -> pl.Series:
        assert self._raw.find_quoted
        return self._raw.find_quoted(self.key, [word for word in MISSING_WORDS if word])

    @cached_property
    def _known_levels(self) -> Sequence[str]:
        """The levels that --ordered lists, or that the source sample has."""
        if self.levels or self._reference is None or infer_role(self._reference.dtype) != "text":
            return self.levels
        return self._reference.drop_nulls().unique().cast(pl.String).to_list()

    def _decode_variable(
        self, stored: pl.Series, codebook: Codebook, validator: CellValidator
    ) -> pl.Series:
        codes = codebook.drop_missing_codes(stored)
        if codebook.is_temporal:
            codes = set_null(codes, codes.cast(pl.Float64).is_in(self._missing_codes))
            values = codebook.decode_temporal(codes)
            cause = f"is outside the range of dates: {MISSING_WORD_ADVICE}"
            validator.raise_on_invalid(values.is_null() & codes.is_not_null(), codes, cause)
            return values
        if self.role != "number":
            labelled = codebook.decode_labels(stored, is_ordered=self.role == "ordered")
            if labelled is not None:
                self.role = "text"
                return labelled
        labels = codebook.get_used_labels(stored)
        if (
            self.role in ("any", "number")
            and not codebook.is_string
            and len(labels) < codes.drop_nulls().n_unique()
            and not set(labels) <= set(self._missing_codes)
        ):
            examples = [f"{code} ({label})" for code, label in labels.items()][:_MAX_LISTED_LABELS]
            cause = f"is read as numbers, including {', '.join(examples)}"
            warn_about_column(self.name, f"{cause}: use --missing for a code that means missing")
        return codes

    def _convert_ordered(self, values: pl.Series, validator: CellValidator) -> pl.Series:
        cells = cast_integers(values).cast(pl.String)
        text = self.normalize_categories(cells, validator.row_numbers)
        cause = "is not among the levels of --ordered"
        validator.raise_on_invalid(~text.is_in(self.levels), text, cause)
        return text.cast(pl.Enum(list(dict.fromkeys(self.levels))))

    def _convert_text(self, cells: pl.Series, validator: CellValidator) -> pl.Series:
        text = strip_cells(cells, self._options.missing)
        if self.role in CATEGORY_ROLES:
            return self._convert_categories(cells, text, validator)
        if (values := self._merge_typed_cells(text, validator)) is not None:
            return values
        if self.role != "number" and self.parser.matches_date_format(text, self._is_only_inferred):
            return self.parser.parse_dates(text, validator)
        if self.role == "carried" and has_identifiers(text):
            self.role = "code"
        is_inferred = self.role in INFERRED_ROLES
        if self.role == "code" or (is_inferred and self._keeps_string_type(cells, text)):
            return self._convert_categories(cells, text, validator)
        if (values := self.parser.parse_canonical(text, self.role != "number")) is not None:
            return values
        text_type = self.parser.infer_type(text) if is_inferred else self.role
        if text_type == "text":
            return self._convert_categories(cells, text, validator)
        return self._parse_text(text, text_type, validator)

    def _parse_text(self, text: pl.Series, role: Role, validator: CellValidator) -> pl.Series:
        if role == "date":
            return self.parser.parse_dates(text, validator)
        alternative = ", or --categorical for a column of categories" if self.role == "any" else ""
        return self.parser.parse_numbers(text, validator, MISSING_WORD_ADVICE + alternative)

    def _keeps_string_type(self, cells: pl.Series, text: pl.Series) -> bool:
        """Whether the file's string type holds, although the values may look like numbers."""
        if self._raw.typed_by != "column":
            return self._raw.typed_by == "cell" and has_identifiers(text)
        text_type = self.parser.infer_type(text)
        if text_type != "number":
            return text_type == "text"
        # Measurements become strings when a converter meets NA or 2.50; codes have neither.
        is_measurement = (
            text.n_unique() > _MAX_NUMERIC_LEVELS
            and (text.count() < cells.count() or text.str.contains(r"\d[.,]\d").any())
            and not has_identifiers(text)
        )
        if is_measurement:
            warn_about_column(
                self.name, "is stored as text, and read as numbers: --categorical keeps the text"
            )
        return not is_measurement

    def _merge_typed_cells(self, text: pl.Series, validator: CellValidator) -> pl.Series | None:
        """Keep a workbook's numbers or dates, and parse only the other cells of their column."""
        if (mixed := self._raw.mixed_cells.get(self.key)) is None or not mixed.typed.count():
            return None
        typed = mixed.typed.gather(validator.row_numbers - self._raw.first_row)
        role = self.parser.infer_type(text) if self.role in INFERRED_ROLES else self.role
        if role != infer_role(typed.dtype):
            return None
        text = set_null(text, typed.is_not_null())
        parsed = self._parse_text(text, role, validator)
        if not parsed.count():
            return typed
        if pl.Duration in (typed.dtype, parsed.dtype):
            typed, parsed = _convert_time_to_duration(typed), _convert_time_to_duration(parsed)
        if _describe_type(typed.dtype) != _describe_type(parsed.dtype):
            cause = f"is not like the other cells, which hold {_describe_type(typed.dtype)}"
            validator.raise_on_invalid(parsed.is_not_null(), text, cause)
        return pl.select(pl.coalesce(typed, parsed)).to_series()

    def _convert_categories(
        self, cells: pl.Series, text: pl.Series, validator: CellValidator
    ) -> pl.Series:
        text = self._restore_levels(cells, text, validator.row_numbers)
        is_declared = self._raw.typed_by == "column"
        if self.role in INFERRED_ROLES:
            categories.check_cardinality(text, self.name)
        if self._raw.typed_by == "cell" and self.role != "code" and (text == "NA").any():
            warn_about_column(
                self.name, "has the category 'NA': use --missing NA if it means missing"
            )
        if not is_declared or self._reference is not None:
            text = categories.strip_zero_fraction(text, self._known_levels)
        is_coded = self.role in ("code", "group") and not is_declared
        values = categories.parse_codes(text) if is_coded else text
        if self.role not in ("code", "text") and values.dtype == pl.String:
            alternative = "" if self.role == "group" else ", or keep both with --categorical"
            categories.check_spellings(text, validator, f"spell them alike{alternative}")
        return values

    def _convert_numbers(self, values: pl.Series, validator: CellValidator) -> pl.Series:
        if self._missing_codes:
            values = set_null(values, values.cast(pl.Float64).is_in(self._missing_codes))
        if values.dtype.is_float() and not values.is_finite().all():
            cause = f"is not finite: {MISSING_WORD_ADVICE}"
            validator.raise_on_invalid(values.is_infinite(), values, cause)
            values = values.fill_nan(None)
        days = self._parse_digit_dates(values, validator) if self.role in ("any", "date") else None
        if days is not None:
            return days
        if self.role == "date":
            cause = "is a number, but dates are needed"
            validator.raise_on_invalid(values.is_not_null(), values, cause)
        if self.role == "text":
            return cast_integers(values).cast(pl.String)
        return cast_integers(values) if self.role in ("code", "group") else values

    def _parse_digit_dates(self, numbers: pl.Series, validator: CellValidator) -> pl.Series | None:
        if self.parser.date_format and self.parser.date_format.digit_count:
            text = cast_integers(numbers).cast(pl.String)
            if self.parser.matches_date_format(text, self._is_only_inferred):
                return self.parser.parse_dates(text, validator)
        days = dates.parse_compact_dates(numbers)
        if days is not None and self.role == "any" and self._raw.typed_by != "none":
            warn_about_column(
                self.name, "is stored as numbers: --date-format %Y%m%d reads them as dates"
            )
            return None
        return days

    def _match_temporal_type(self, values: pl.Series) -> pl.Series:
        if self._expected_dtype is None:
            self._expected_dtype = values.dtype
        if self._expected_dtype == pl.Duration:
            values = _convert_time_to_duration(values)
        actual, expected = _describe_type(values.dtype), _describe_type(self._expected_dtype)
        if actual != expected:
            origin = "earlier rows hold" if self._reference is None else "the source holds"
            raise InputError(f"column {self.name!r} holds {actual}, but {origin} {expected}")
        return values


def strip_cells(cells: pl.Series, missing: Sequence[str] = ()) -> pl.Series:
    """Strip whitespace, and replace MISSING_WORDS and the words `missing` with null."""
    text = cells.str.strip_chars(_WHITESPACE)
    return set_null(text, text.is_in([*MISSING_WORDS, *missing]))


def infer_role(dtype: pl.DataType) -> Role:
    """Return the role that makes another batch, or another file, agree with a column of `dtype`."""
    if dtype.is_numeric() or dtype == pl.Boolean:
        return "number"
    return "date" if dtype.is_temporal() else "text"


def _convert_time_to_duration(values: pl.Series) -> pl.Series:
    return values.cast(pl.Duration("us")) if values.dtype == pl.Time else values


def _describe_type(dtype: pl.DataType) -> str:
    if dtype in (pl.Date, pl.Datetime):
        return "dates with a time zone" if dates.is_zoned(dtype) else "dates without a time zone"
    if dtype.is_temporal():
        return "times of day" if dtype == pl.Time else "durations"
    return "categories" if infer_role(dtype) == "text" else "numbers"
