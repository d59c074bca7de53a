"""Write Stata and SPSS files, within the limits of each format."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import polars as pl

from bandwise._utils.errors import InputError, import_extra
from bandwise.cli.io.cell_errors import CellValidator, warn_about_column
from bandwise.cli.io.codebook import Codebook
from bandwise.cli.io.stata_spss_dates import Software
from bandwise.cli.io.stata_spss_encoding import encode_column, translate_variable

# Format 118: the oldest with Unicode, and readable by every edition of Stata 14 and later.
_STATA_VERSION = 14
_MAX_STATA_COLUMN_COUNT = 32_767
# Larger values of Stata's long and double types are its missing-value codes.
_MAX_STATA_INTEGER, _MAX_STATA_FLOAT = 2_147_483_620, 8.988e307
_MAX_STATA_NAME_LENGTH, _MAX_SPSS_NAME_BYTES = 32, 64
_MAX_STATA_VARIABLE_LABEL_LENGTH = 80
_MAX_SPSS_VARIABLE_LABEL_BYTES, _MAX_SPSS_VALUE_LABEL_BYTES = 255, 120
_MAX_SPSS_STRING_BYTES = 32_767
_NAME_RULES: dict[Software, tuple[str, str]] = {
    "Stata": (
        r"[^\W\d]\w*",
        f"up to {_MAX_STATA_NAME_LENGTH} letters, digits and underscores, and no leading digit",
    ),
    "SPSS": (
        r"[^\W\d_][\w.@#$]*(?<!\.)",
        f"a letter followed by letters, digits and ._@#$, in up to {_MAX_SPSS_NAME_BYTES} bytes",
    ),
}
_RESERVED_NAMES: dict[Software, str] = {
    "Stata": r"_all|_b|byte|_coef|_cons|double|float|if|in|int|long|_n|_N|_pi|_pred|_rc|_skip"
    r"|str\d+|strL|using|with",
    "SPSS": r"(?i)all|and|by|eq|ge|gt|le|lt|ne|not|or|to|with",
}
_ADVICE = "or use .csv or .parquet"


def write_variables(
    path: Path,
    header: Sequence[str],
    batches: Iterable[pl.DataFrame],
    codebooks: Mapping[str, Codebook],
) -> None:
    """Write a .dta or .sav file. Columns whose keys are in `codebooks` hold stored codes."""
    pyreadstat = import_extra("pyreadstat", "stats")
    software: Software = "Stata" if path.suffix.lower() == ".dta" else "SPSS"
    names = [name.strip() for name in header]
    _check_names(names, software)
    columns = []
    arguments: defaultdict[str, dict[str, Any]] = defaultdict(dict)
    for name, values in zip(names, pl.concat(batches, how="vertical_relaxed"), strict=True):
        if codebook := codebooks.get(values.name):
            stored, codebook = translate_variable(values.alias(name), codebook, software)
        else:
            stored, codebook = encode_column(values.alias(name), software)
        stored = stored.alias(name)
        _check_values(stored, codebook)
        prepare = _prepare_stata_variable if software == "Stata" else _prepare_spss_variable
        column, metadata = prepare(stored, codebook)
        columns.append(column)
        for argument, value in metadata.items():
            if value:
                arguments[argument][name] = value
    try:
        if software == "Stata":
            _check_label_set_names(arguments["variable_value_labels"])
            pyreadstat.write_dta(pl.DataFrame(columns), path, version=_STATA_VERSION, **arguments)
        else:
            pyreadstat.write_sav(pl.DataFrame(columns), path, row_compress=True, **arguments)
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError) as error:
        raise InputError(f"cannot write {path.name}: {error}") from None


def _check_names(names: Sequence[str], software: Software) -> None:
    if software == "Stata" and len(names) > _MAX_STATA_COLUMN_COUNT:
        raise InputError(f"Stata holds {_MAX_STATA_COLUMN_COUNT:,} columns: drop some, {_ADVICE}")
    pattern, rule = _NAME_RULES[software]
    seen: set[str] = set()
    for number, name in enumerate(names, start=1):
        if software == "Stata":
            key, is_too_long = name, len(name) > _MAX_STATA_NAME_LENGTH
        else:
            key, is_too_long = name.casefold(), len(name.encode()) > _MAX_SPSS_NAME_BYTES
        if is_too_long or not re.fullmatch(pattern, name):
            cause = f"a name has {rule}"
        elif re.fullmatch(_RESERVED_NAMES[software], name):
            cause = "it is a reserved word"
        elif key in seen:
            cause = "an earlier column has the same name"
        else:
            seen.add(key)
            continue
        raise InputError(
            f"{software} cannot name column {number} {name!r} ({cause}): rename it, {_ADVICE}"
        )


def _check_label_set_names(names: Iterable[str]) -> None:
    """pyreadstat names each set of value labels after its variable, with a counter appended."""
    for index, name in enumerate(names):
        if len(name) > (limit := _MAX_STATA_NAME_LENGTH - len(str(index))):
            raise InputError(
                f"column {name!r} has value labels, so its name in Stata can have only {limit} "
                f"characters: rename it, {_ADVICE}"
            )


def _check_values(stored: pl.Series, codebook: Codebook) -> None:
    validator = CellValidator(stored.name, pl.int_range(1, len(stored) + 1, eager=True))
    if codebook.is_string:
        is_invalid, cause = stored.str.contains("\0", literal=True), "has a NUL character"
        if codebook.software == "SPSS" and not is_invalid.any():
            is_invalid = stored.str.len_bytes() > _MAX_SPSS_STRING_BYTES
            cause = f"has more than {_MAX_SPSS_STRING_BYTES:,} bytes"
    else:
        numbers = stored.cast(pl.Float64, strict=False)
        is_stata = codebook.software == "Stata"
        is_invalid = numbers.abs() > _MAX_STATA_FLOAT if is_stata else numbers.is_infinite()
        cause = "is out of range"
    validator.raise_on_invalid(
        is_invalid, stored, f"{cause} for {codebook.software}: correct it, {_ADVICE}"
    )


def _prepare_stata_variable(
    stored: pl.Series, codebook: Codebook
) -> tuple[pl.Series, dict[str, Any]]:
    """Return the column and the metadata in the form that `pyreadstat.write_dta` takes."""
    labels = {
        code if isinstance(code, str) else int(code): label
        for code, label in codebook.value_labels.items()
        if not codebook.is_string
        and (isinstance(code, str) or (code % 1 == 0 and abs(code) <= _MAX_STATA_INTEGER))
    }
    if len(labels) < len(codebook.value_labels):
        warn_about_column(stored.name, "loses some value labels: Stata labels only integers")
    variable_label = codebook.variable_label[:_MAX_STATA_VARIABLE_LABEL_LENGTH]
    if variable_label != codebook.variable_label:
        warn_about_column(stored.name, "has a label that is truncated to Stata's limit")
    tags = {code for code in labels if isinstance(code, str)}
    if codebook.is_string:
        # pyreadstat would write a null in a long string as the word None.
        column = stored.fill_null("")
    else:
        column = numbers = codebook.drop_missing_codes(stored)
        is_long = ((numbers % 1 == 0) & (numbers.abs() <= _MAX_STATA_INTEGER)).all()
        if is_long and not stored.dtype.is_float():
            column = numbers = numbers.cast(pl.Int32)
        if tags or numbers.count() < stored.count():
            cells = stored.set(numbers.is_not_null(), None).cast(pl.String).str.strip_prefix(".")
            tags |= set(cells.drop_nulls())
            pairs = zip(numbers, cells, strict=True)
            column = pl.Series(stored.name, [tag or number for number, tag in pairs], pl.Object)
    return column, {
        "column_labels": variable_label,
        "variable_value_labels": labels,
        "variable_format": codebook.display_format,
        "missing_user_values": sorted(tags),
    }


def _prepare_spss_variable(
    stored: pl.Series, codebook: Codebook
) -> tuple[pl.Series, dict[str, Any]]:
    """Return the column and the metadata in the form that `pyreadstat.write_sav` takes."""

    def truncate_label(label: str, max_bytes: int) -> str:
        if len(label.encode()) > max_bytes:
            warn_about_column(stored.name, "has a label that is truncated to SPSS's limit")
        return label.encode()[:max_bytes].decode(errors="ignore")

    labels = {
        code: truncate_label(label, _MAX_SPSS_VALUE_LABEL_BYTES)
        for code, label in codebook.value_labels.items()
        if isinstance(code, str) == codebook.is_string
    }
    display_format = codebook.display_format
    if codebook.is_string:
        display_format = ""  # The width follows from the values.
    elif stored.dtype.is_integer() and not display_format:
        width = max(stored.cast(pl.String).str.len_bytes().drop_nulls().top_k(1), default=1)
        display_format = f"F{width}.0"
    return stored if codebook.is_string else stored.cast(pl.Float64), {
        "column_labels": truncate_label(codebook.variable_label, _MAX_SPSS_VARIABLE_LABEL_BYTES),
        "variable_value_labels": labels,
        "variable_format": display_format,
        "variable_measure": codebook.measure,
        "missing_ranges": [
            lower if lower == upper else {"lo": lower, "hi": upper}
            for lower, upper in codebook.missing_ranges
        ],
    }
