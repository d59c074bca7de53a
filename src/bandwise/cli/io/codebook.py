"""The metadata of a Stata or SPSS variable: labels, missing-value codes and display format."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import polars as pl

from bandwise.cli.io.series import set_null
from bandwise.cli.io.stata_spss_dates import Software, decode_temporal, is_temporal_format


@dataclass(frozen=True)
class Codebook:
    """Decodes a stored column. A numeric one that has Stata's .a to .z is held as text."""

    software: Software
    is_string: bool = False
    display_format: str = ""
    variable_label: str = ""
    # The labels of Stata's .a to .z are keyed "a" to "z".
    value_labels: Mapping[Any, str] = field(default_factory=dict)
    # False under --codes.
    use_labels: bool = True
    # SPSS's user-missing values, as closed intervals.
    missing_ranges: Sequence[tuple[Any, Any]] = ()
    # SPSS's level of measurement.
    measure: str = "unknown"

    @property
    def is_temporal(self) -> bool:
        return not self.is_string and is_temporal_format(self.display_format)

    @property
    def labels(self) -> dict[Any, str]:
        """The value labels that define categories."""
        pairs = self.value_labels.items() if self.use_labels else ()
        return {code: label for code, label in pairs if isinstance(code, str) == self.is_string}

    def drop_missing_codes(self, stored: pl.Series) -> pl.Series:
        """Return the codes, with null for every kind of missing value."""
        if stored.dtype == pl.String and not self.is_string:
            return stored.cast(pl.Float64, strict=False)
        for lower, upper in self.missing_ranges:
            stored = set_null(stored, (stored >= lower) & (stored <= upper))
        return stored

    def get_used_labels(self, stored: pl.Series) -> dict[Any, str]:
        """Return the labels of the codes that occur, ordered by code."""
        labels = self.labels
        codes = self.drop_missing_codes(stored).drop_nulls().unique().sort() if labels else ()
        return {code: labels[code] for code in codes if code in labels}

    def decode_temporal(self, codes: pl.Series) -> pl.Series:
        return decode_temporal(codes, self.display_format)

    def decode_labels(self, stored: pl.Series, is_ordered: bool) -> pl.Series | None:
        """Return labels if every value has one: a label on age 99 alone defines no categories."""
        codes = self.drop_missing_codes(stored)
        if not 0 < len(self.get_used_labels(stored)) == codes.drop_nulls().n_unique():
            return None
        names = self._make_unique_labels()
        labelled = pl.Series(stored.name, [names.get(code) for code in codes], pl.String)
        if not (is_ordered or self.measure == "ordinal"):
            return labelled
        scale = self.drop_missing_codes(pl.Series(list(names), strict=False)).drop_nulls().sort()
        return labelled.cast(pl.Enum([names[code] for code in scale]))

    def _make_unique_labels(self) -> dict[Any, str]:
        """Append the code to a label that several codes share."""
        counts = Counter(self.labels.values())
        return {
            code: label if counts[label] == 1 else f"{label} ({code})"
            for code, label in self.labels.items()
        }

    def encode_labels(self, values: pl.Series) -> pl.Series:
        """Invert `decode_labels`, for values that were imputed or matched."""
        codes = {label: code for code, label in self._make_unique_labels().items()}
        if values.dtype.is_numeric() or not set(values.drop_nulls().unique()) <= codes.keys():
            return values
        dtype = pl.String if self.is_string else pl.Float64
        return pl.Series(values.name, [codes.get(label) for label in values], dtype, strict=False)
