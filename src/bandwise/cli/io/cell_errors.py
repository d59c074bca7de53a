"""Errors that cite an invalid cell's row, column and value, and warnings about a column."""

from dataclasses import dataclass

import polars as pl

from bandwise._utils.errors import InputError, warn_user

# Keeps a message on about one line.
_MAX_QUOTED_LENGTH = 40


@dataclass(frozen=True)
class CellValidator:
    """Locates the cells of one batch of a column."""

    column_name: str
    row_numbers: pl.Series

    def raise_on_invalid(self, is_invalid: pl.Series, values: pl.Series, cause: str) -> None:
        if is_invalid.any():
            index = is_invalid.arg_true()[0]
            value = str(values[index])
            if len(value) > _MAX_QUOTED_LENGTH:
                value = value[:_MAX_QUOTED_LENGTH] + "..."
            location = f"row {self.row_numbers[index]}, column {self.column_name!r}"
            raise InputError(f"{location}: {value!r} {cause}")


def warn_about_column(name: str, message: str) -> None:
    warn_user(f"column {name!r} {message}")
