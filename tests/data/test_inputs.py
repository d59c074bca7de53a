"""Every column type gives the fit of its numeric values, or an error that names the cause."""

import datetime as dt
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import bandwise as bw
from tests import naive, naive_several

RNG = np.random.default_rng(0)
DAYS = RNG.integers(0, 100, 90)
Y = np.sin(DAYS / 20) + RNG.normal(0, 0.2, 90)
IS_MISSING = np.arange(90) % 9 == 0
DATES = pd.Timestamp("2021-02-01") + pd.to_timedelta(DAYS, unit="D")
LEVELS = ["low", "unused", "middle", "high"]
RANKS = np.array([0, 2, 3])[DAYS // 34]
LABELS = np.array(LEVELS)[RANKS]


def add_nulls(values):
    return [
        None if is_null else value
        for value, is_null in zip(values.tolist(), IS_MISSING, strict=True)
    ]


def add_mask(values):
    return np.ma.array(values, mask=IS_MISSING)


CONTINUOUS = {
    "list": add_nulls(DAYS),
    "tuple with NA": tuple(pd.NA if day is None else day for day in add_nulls(DAYS)),
    "decimals": add_nulls(np.array([Decimal(int(day)) for day in DAYS])),
    "one column": add_mask(DAYS * 1.0).filled(np.nan)[:, None],
    "big-endian": add_mask(DAYS * 1.0).filled(np.nan).astype(">f4"),
    "masked": add_mask(DAYS),
    "list of masked": list(add_mask(DAYS)),
    "masked nanoseconds": add_mask(DATES.as_unit("ns").to_numpy()),
    "nullable": pd.Series(add_nulls(DAYS), dtype="Int8"),
    "bare nullable": pd.array(add_nulls(DAYS), dtype="Float64"),
    "objects": pd.Series(add_nulls(DAYS), dtype=object),
    "Arrow in pandas": pd.Series(add_nulls(DAYS), dtype="int32[pyarrow]"),
    "periods": pd.Series(add_nulls(DATES.to_period("D"))),
    "list of periods": add_nulls(DATES.to_period("D")),
    "timedelta": pd.Series(add_nulls(DATES - DATES.min())),
    # Daylight saving time starts within this range.
    "time zone": pd.Series(add_nulls(DATES.tz_localize("UTC").tz_convert("Europe/Berlin"))),
    "list of dates": add_nulls(DATES.date),
    "polars": pl.Series(add_nulls(DAYS), dtype=pl.UInt8),
    "polars 128 bits": pl.Series(add_nulls(DAYS), dtype=pl.Int128),
    "polars dates": pl.Series(add_nulls(DATES.date)),
    "polars durations": pl.Series([day and dt.timedelta(day) for day in add_nulls(DAYS + 1)]),
    "Arrow": pa.array(add_nulls(DAYS)),
    "Arrow chunks": pa.chunked_array([add_nulls(DAYS)[:40], add_nulls(DAYS)[40:]]),
    "Arrow time zone": pa.array(add_nulls(DATES.tz_localize("Asia/Tokyo"))),
    "long list": add_nulls(DAYS - 2**60),
    "long nullable": pd.Series(add_nulls(DAYS + 2**60), dtype="Int64"),
    "long unsigned": pl.Series(add_nulls(DAYS.astype(np.uint64) + 2**63), dtype=pl.UInt64),
}
DICTIONARY = pa.DictionaryArray.from_arrays(add_nulls(RANKS), LEVELS, ordered=True)
ORDERED = {
    "pandas": pd.Series(pd.Categorical(add_nulls(LABELS), LEVELS, ordered=True)),
    "bare Categorical": pd.Categorical(add_nulls(LABELS), LEVELS, ordered=True),
    "intervals": pd.cut(pd.Series(add_nulls(RANKS)), np.arange(5) - 0.5),
    "polars": pl.Series(add_nulls(LABELS), dtype=pl.Enum(LEVELS)),
    "Arrow": DICTIONARY,
    "Arrow table": pa.table({"x": pa.chunked_array([DICTIONARY[:40], DICTIONARY[40:]])}),
    "Arrow in pandas": pd.Series(pd.arrays.ArrowExtensionArray(DICTIONARY)),
}
UNORDERED = {
    "list": add_nulls(LABELS),
    "masked": add_mask(LABELS),
    "pandas text": pd.Series(add_nulls(LABELS), dtype="string"),
    "pandas objects": pd.Series(add_nulls(LABELS), dtype=object),
    "pandas codes": pd.Series(add_nulls(RANKS), dtype="category"),
    "bare Categorical": pd.Categorical(add_nulls(LABELS)),
    "polars": pl.Series(add_nulls(LABELS), dtype=pl.Categorical),
    "Arrow": pa.array(add_nulls(LABELS)).dictionary_encode(),
}


def assert_fits(x, matrix, **options):
    fit = bw.smooth(x, Y, **options)
    assert (fit.n, fit.dropped) == (80, 10)
    for values in (fit.fitted, fit.predict(x)):
        assert np.isnan(values[IS_MISSING]).all()
        assert_allclose(values[~IS_MISSING], matrix @ Y[~IS_MISSING], atol=1e-6)
    assert len(fit.to_frame()) == 90


@pytest.mark.parametrize("name", CONTINUOUS)
def test_numbers_dates_and_durations_are_continuous(name):
    days = DAYS[~IS_MISSING] * 1.0
    assert_fits(CONTINUOUS[name], naive.build_smoother_matrix(days, days, 6), bandwidth=6)


@pytest.mark.parametrize(
    ("kind", "name"),
    [("ordered", name) for name in ORDERED] + [("unordered", name) for name in UNORDERED],
)
def test_categories_keep_their_declared_order_or_have_none(kind, name):
    x, ranks = (ORDERED if kind == "ordered" else UNORDERED)[name], RANKS[~IS_MISSING, None]
    assert_fits(x, naive_several.build_smoother_matrix(ranks, ranks, [kind], [0.4]), bandwidth=0.4)


@pytest.mark.parametrize(
    "convert", [pd.DataFrame, pl.DataFrame, pl.LazyFrame, pa.table, dict], ids=lambda f: f.__name__
)
def test_frames_with_a_boolean_response_and_weights(convert):
    w = 1.0 + RANKS
    columns = {"day": DAYS, "label": add_nulls(LABELS), "y": Y > 0, "w": w, "unused": [None] * 90}
    fit = bw.smooth(["day", "label"], "y", data=convert(columns), weights="w", bandwidth=[20, 0.5])
    x, kinds = np.column_stack([DAYS, RANKS])[~IS_MISSING], ["continuous", "unordered"]
    matrix = naive_several.build_smoother_matrix(x, x, kinds, [20, 0.5], w=w[~IS_MISSING])
    assert_allclose(fit.predict()[~IS_MISSING], matrix @ (Y > 0)[~IS_MISSING], atol=1e-6)
    assert fit.dropped == 10


def test_tables_of_numbers():
    x = np.column_stack([DAYS, RANKS]) * 1.0
    expected = bw.smooth(x, Y, bandwidth=[9, 2]).fitted
    for table in (x.tolist(), np.asfortranarray(x), x.view(np.matrix), np.ma.array(x)):
        assert_allclose(bw.smooth(table, Y, bandwidth=[9, 2]).fitted, expected)


def test_a_target_may_have_another_representation():
    fit = bw.smooth(DATES.as_unit("ns"), Y, bandwidth=6)
    for target in (DATES.as_unit("s"), list(DATES.date), pl.Series(DATES)):
        assert_allclose(fit.predict(target), fit.fitted)
    fit = bw.smooth(DATES.as_unit("ns"), Y, categorical=np.int64(0), bandwidth=0.001)
    for target in (DATES.as_unit("s"), DATES.to_numpy().astype("M8[D]")):
        assert_allclose(fit.predict(target), fit.fitted)
    fit = bw.smooth(pd.Categorical(LABELS, LEVELS, ordered=True), Y, bandwidth=0.4)
    for target in (list(LABELS), pd.Categorical(LABELS, LEVELS[::-1]), pl.Series(LABELS)):
        assert_allclose(fit.predict(target), fit.fitted)


def test_rows_missing_anywhere_are_counted_and_zero_weight_rows_are_not():
    x, y, w = DAYS * 1.0, Y.copy(), np.ones(90)
    x[:2], y[1:4], w[4], w[5:9] = np.nan, np.nan, np.nan, 0
    fit = bw.smooth(x, y, weights=w)
    assert (fit.n, fit.dropped) == (81, 5)
    assert fit.bandwidth == pytest.approx(bw.smooth(x[9:], y[9:]).bandwidth)


@pytest.mark.parametrize("n", [300, 450_000])  # Large inputs are not copied.
def test_no_function_modifies_its_input(n):
    rng = np.random.default_rng(0)
    columns = {name: rng.random(n) for name in "xyw"} | {"g": np.arange(n) % 2}
    columns["y"][::7] = np.nan
    before = {name: values.copy() for name, values in columns.items()}
    data = pd.DataFrame(columns, copy=False)
    fit = bw.smooth(columns["x"], columns["y"], weights=columns["w"], target=columns["w"])
    fit.predict(), fit.residuals, fit.interval(), fit.mean()
    options = {"weights": "w", "seed": 0}
    bw.counterfactual("x", "y", data=data, group="g", treated=1, weights="w", cluster=np.arange(n))
    for draws in (0, 1):
        bw.impute("x", "y", data=data, draws=draws, **options)
        bw.match("x", "y", donor=data, recipient=data[["x"]], draws=draws, **options)
    for name, values in columns.items():
        assert values.flags.writeable
        assert_array_equal(values, before[name])
        assert_array_equal(data[name], before[name])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"x": DAYS[1:]}, "89 rows but y has 90"),
        ({"y": None}, "y is None"),
        ({"y": LABELS}, "y must be numeric, but holds text such as 'high'"),
        ({"y": np.ones((90, 2))}, "y must be one column"),
        ({"x": DAYS + 1j}, "complex"),
        ({"x": [[1, 2], [3]]}, "differ in length"),
        ({"x": set(Y)}, "^.{0,300}not a number, a date or text"),
        ({"x": [pd.NA, {2}, *DAYS[2:]]}, r"holds \{2\}, which is not a number"),
        ({"x": [10**400] * 90}, "too large"),
        ({"x": [*DAYS[1:], "n/a"]}, "position 89 has the text 'n/a'"),
        ({"x": pd.Series(["a"] * 200 + [1.5], dtype=object)}, "position 200 has the number"),
        ({"x": [*DAYS[1:].astype(str), "n/a"]}, "looks like numbers but holds text such as 'n/a'"),
        ({"x": np.where(IS_MISSING, np.inf, DAYS)}, "x has infinite"),
        ({"x": [None] * 90}, "all have a missing value"),
        ({"x": "day"}, "pass data="),
        ({"x": "Day", "data": pl.DataFrame({"day": DAYS})}, "did you mean 'day'"),
        ({"x": ["day", "day"], "data": {"day": DAYS}}, "given twice"),
        ({"x": 0, "data": pd.DataFrame({0: DAYS})}, "name must be text"),
        ({"x": pd.DataFrame(np.ones((90, 2)), columns=["a", "a"])}, "two columns named 'a'"),
        ({"x": pa.table([DAYS, DAYS], names=["a", "a"])}, "two columns named 'a'"),
        ({"data": DAYS}, "data must be a data frame"),
        ({"weights": -np.ones(90)}, "not negative"),
        ({"weights": np.zeros(90)}, "every weight is zero"),
        ({"x": LABELS, "ordered": 0}, "order is unknown"),
        ({"categorical": 1.5}, "unknown covariate"),
        ({"period": -1}, "positive number"),
        ({"x": DATES, "target": DAYS}, "must hold date values"),
        ({"x": LABELS, "target": RANKS}, "use one type for both"),
    ],
)
def test_refusals_name_their_cause(options, message):
    with pytest.raises(bw.InputError, match=message):
        bw.smooth(**{"x": DAYS, "y": Y} | options)
