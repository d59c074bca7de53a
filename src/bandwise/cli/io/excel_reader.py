"""Read a sheet of a workbook, with the type of each cell."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from datetime import date, datetime, time, timedelta
from typing import Any

import polars as pl

from bandwise._utils.errors import InputError, import_extra, make_name_error
from bandwise.cli.io.dates import format_durations
from bandwise.cli.io.header import find_header_row, score_header
from bandwise.cli.io.numbers import detect_decimal_separators
from bandwise.cli.io.raw_table import (
    HEAD_ROW_COUNT,
    FileSource,
    MixedCells,
    RawTable,
    ReadOptions,
    make_keys,
    open_binary,
)
from bandwise.cli.io.series import cast_integers
from bandwise.data.columns import MAX_EXACT_INTEGER

_ERROR_VALUE = re.compile(r"#(N/A|NAME\?|(DIV/0|NULL|NUM|REF|VALUE|SPILL|CALC)!)")
# Cell types that fit in one column have the same entry.
_TYPE_FAMILIES = {int: float, datetime: date, time: timedelta}
# Serial number 0. In the format hh:mm, a duration of 30 hours arrives as 1900-01-01 06:00.
_EXCEL_EPOCH = datetime(1899, 12, 31)


def read_excel(source: FileSource, names: Collection[str], options: ReadOptions) -> RawTable:
    calamine = import_extra("python_calamine", "excel")
    try:
        # Given a path, calamine would choose the format by its suffix.
        with open_binary(source) as file:
            book = calamine.CalamineWorkbook.from_filelike(file)
        sheet = _choose_sheet(book, names, options.sheet)
        rows = sheet.to_python(skip_empty_area=False, preserve_errors=True, empty_as_none=True)
    except calamine.CalamineError as error:
        raise InputError(f"not a workbook that can be read: {error}") from None
    head = _read_head(sheet)
    header_index = find_header_row(head, names)
    first_column = sheet.start[1]
    header, body = head[header_index][first_column:], rows[header_index + 1 :]
    columns, mixed_cells, text_columns = {}, {}, []
    for index, key in enumerate(make_keys(len(header)), start=first_column):
        cells = [row[index] for row in body]
        if calamine.CellError in set(map(type, cells)):
            cells = [cell.value if type(cell) is calamine.CellError else cell for cell in cells]
        columns[key], mixed = _build_column(cells)
        if mixed:
            mixed_cells[key] = mixed
        text_columns.append([cell for cell in cells[:HEAD_ROW_COUNT] if type(cell) is str])
    frame = pl.DataFrame(columns)
    return RawTable(
        header,
        lambda keys, text_keys: iter([frame]),
        typed_by="cell",
        first_row=header_index + 2,
        decimal_separators=frozenset(options.decimal or detect_decimal_separators(text_columns)),
        mixed_cells=mixed_cells,
    )


def _choose_sheet(book: Any, names: Collection[str], sheet_name: str | None) -> Any:
    """Return the only sheet that has the requested columns, or else the closest match."""
    if sheet_name is not None and sheet_name not in book.sheet_names:
        raise make_name_error("sheet", sheet_name, book.sheet_names)
    candidates = [sheet_name] if sheet_name else book.sheet_names
    sheets = (book.get_sheet_by_name(name, load_merged_cells=False) for name in candidates)
    scored = [
        (max(score_header(row, names) for row in _read_head(sheet)), sheet)
        for sheet in sheets
        if sheet.height
    ]
    if not scored:
        raise InputError("the file is empty")
    complete = [sheet.name for (match_count, _), sheet in scored if match_count == len(names)]
    if len(complete) > 1:
        raise InputError(
            f"sheets {complete[0]!r} and {complete[1]!r} both have these columns: "
            "choose one with --sheet"
        )
    return max(scored, key=lambda pair: pair[0])[1]


def _read_head(sheet: Any) -> list[list[str]]:
    rows = sheet.to_python(skip_empty_area=False, nrows=HEAD_ROW_COUNT)
    return [list(map(_format_cell, row)) for row in rows]


def _build_column(cells: list[Any]) -> tuple[pl.Series, MixedCells | None]:
    """Return a column of the cells' common type, or else of text, and the cells if they differ."""
    values, types = cells, set(map(type, cells))
    if str in types:
        values = [None if type(c) is str and _is_missing(c) else c for c in cells]
    if time in types and types & {date, datetime}:
        values = list(map(_restore_duration, values))
    counts: Counter[type] = Counter()
    for cell_type, count in Counter(map(type, values)).items():
        counts[_TYPE_FAMILIES.get(cell_type, cell_type)] += count
    del counts[type(None)]
    if counts.keys() <= {str}:
        return pl.Series(values, dtype=pl.String), None
    family = max(counts.keys() - {str}, key=lambda family: (counts[family], family.__name__))
    if len(counts) == 1 and str not in types:
        return _build_typed_column(values, family), None
    typed = _build_typed_column(
        [v if _TYPE_FAMILIES.get(type(v), type(v)) is family else None for v in values], family
    )
    objects = pl.Series(cells, dtype=pl.Object)
    if len(counts) == 1:
        return typed, MixedCells(objects, typed)
    text = pl.Series([None if value is None else _format_cell(value) for value in values])
    # As text, booleans are parsed without ambiguity.
    return text, MixedCells(objects, typed.clear(len(typed)) if family is bool else typed)


def _build_typed_column(values: Sequence[Any], family: type) -> pl.Series:
    types = set(map(type, values))
    if family is float:
        return cast_integers(pl.Series(values, dtype=pl.Float64, strict=False))
    if {date, datetime} <= types:
        values = [datetime.combine(v, time.min) if type(v) is date else v for v in values]
    elif {time, timedelta} <= types:
        values = [
            datetime.combine(date.min, v) - datetime.min if type(v) is time else v for v in values
        ]
    return pl.Series(values)


def _is_missing(text: str) -> bool:
    return not text or (text[0] == "#" and _ERROR_VALUE.fullmatch(text) is not None)


def _restore_duration(cell: Any) -> Any:
    if isinstance(cell, date) and cell.year == _EXCEL_EPOCH.year + 1:
        return (cell if type(cell) is datetime else datetime.combine(cell, time.min)) - _EXCEL_EPOCH
    return cell


def _format_cell(cell: Any) -> str:
    if isinstance(cell, float) and cell.is_integer() and abs(cell) <= MAX_EXACT_INTEGER:
        return str(int(cell))
    if isinstance(cell, timedelta):
        return format_durations(pl.Series([cell])).item()
    return str(cell).lower() if isinstance(cell, bool) else str(cell)
