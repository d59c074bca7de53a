"""Input columns are written unchanged, as far as the output format allows."""

from datetime import UTC, date, datetime

import openpyxl
import polars as pl
import pytest

from bandwise import InputError
from bandwise.cli.io import delimited
from bandwise.cli.io.raw_table import Dialect, ReadOptions
from bandwise.cli.io.table import TableFile
from bandwise.cli.io.write import write_table
from tests.cli.io.helpers import convert_file

TEXT = (
    ",zip,id,code,note,note,n,x\n"
    '0,007,12345678901234567890,1.10,=1+1,"a, ""b""",1,2.50\n'
    "1,010,12345678901234567891,1.1,{=A1}, NA ,,3\n"
)


@pytest.mark.parametrize("text", [TEXT, "\ufeffx;name\n1,5;a, b\n1.200,25;NA\n"])
def test_text_round_trip_is_exact(tmp_path, text):
    (tmp_path / "in.csv").write_bytes(text.encode())
    assert convert_file(tmp_path / "in.csv", tmp_path / "out.csv").read_bytes() == text.encode()


def test_numeric_conversion_is_lossless(tmp_path):
    (tmp_path / "in.csv").write_text(TEXT)
    expected = [
        (0, "007", "12345678901234567890", "1.10", "=1+1", 'a, "b"', 1, 2.5),
        (1, "010", "12345678901234567891", "1.1", "{=A1}", " NA ", None, 3),
    ]
    assert (
        pl.read_parquet(convert_file(tmp_path / "in.csv", tmp_path / "out.parquet")).rows()
        == expected
    )
    sheet = openpyxl.load_workbook(convert_file(tmp_path / "in.csv", tmp_path / "out.xlsx")).active
    assert list(sheet.values)[1:] == expected
    assert sheet["E2"].data_type == sheet["E3"].data_type == "s"
    round_trip = convert_file(tmp_path / "out.xlsx", tmp_path / "round_trip.csv")
    assert round_trip.read_text() == TEXT.replace("2.50", "2.5").replace(",3\n", ",3.0\n")


def test_parquet_keeps_its_types(tmp_path):
    frame = pl.DataFrame(
        {"x": [1, None], "list": [[1], []], "kind": pl.Series(["b", None], dtype=pl.Enum(["b"]))}
    )
    frame.write_parquet(tmp_path / "in.parquet")
    out = pl.read_parquet(convert_file(tmp_path / "in.parquet", tmp_path / "out.parquet"))
    assert out.equals(frame)
    assert out.schema == frame.schema


def test_unrepresentable_values_become_text_cells(tmp_path):
    row = [
        2**62 + 1,
        date(1850, 1, 2),
        datetime(2024, 1, 2, tzinfo=UTC),
        "<r>a & b</r>",
        "http://a",
    ]
    frame = pl.DataFrame([[*row, date(2024, 1, 2), True]], orient="row")
    write_table(tmp_path / "out.xlsx", list("=bcdefg"), [frame], Dialect(), {})
    header, cells = openpyxl.load_workbook(tmp_path / "out.xlsx").active.values
    assert header == tuple("=bcdefg")
    assert cells == (*map(str, row), datetime(2024, 1, 2), True)


def test_too_many_rows_for_a_sheet(tmp_path):
    with pytest.raises(InputError, match="1,048,575 rows"):
        write_table(
            tmp_path / "out.xlsx", ["x"], [pl.zeros(2**20, eager=True).to_frame()], Dialect(), {}
        )


@pytest.mark.parametrize("suffix", ["parquet", "xlsx", "dta"])
@pytest.mark.parametrize(
    ("last_cell", "expected"),
    [
        ("", [date(2024, 1, 2), None]),
        ("2024-01-03 10:30:00", [datetime(2024, 1, 2), datetime(2024, 1, 3, 10, 30)]),
    ],
)
def test_dates_keep_their_type_across_batches(tmp_path, monkeypatch, suffix, last_cell, expected):
    monkeypatch.setattr(delimited, "compute_batch_size", lambda column_count: 16)
    (tmp_path / "in.csv").write_text("x,y\n" + "2024-01-02,1\n" * 16 + f"{last_cell},2\n")
    output = convert_file(tmp_path / "in.csv", tmp_path / f"out.{suffix}")
    table = TableFile(str(output), {"x": "any", "y": "number"}, ReadOptions())
    assert table.read_columns()["x"][-2:].to_list() == expected
