"""Several covariates, means and effects in batches give what the same rows give in memory."""

import json
import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

import bandwise as bw
from bandwise.analysis import batched_effects, effects
from bandwise.api.fit import get_model
from bandwise.cli import main
from bandwise.cli.io import delimited, parquet
from bandwise.data.batches import Batches
from bandwise.data.grouped_batches import GroupedBatches
from bandwise.data.schema import read_source

NAMES = ["a", "b", "region"]

pytestmark = pytest.mark.filterwarnings("ignore::bandwise.SupportWarning")


def make_frame(row_count):
    """Sorted, so that the first batch has one region and one group."""
    rng = np.random.default_rng(0)
    a, b = rng.uniform(-1, 1, (2, row_count))
    region = rng.choice(list("NES"), row_count)
    group = np.where(rng.random(row_count) < 0.4 + 0.25 * a, "t", "c")
    y = 5 + 2 * a + (region == "S") + (group == "t") * (1 + 3 * b) + rng.normal(size=row_count)
    group[::50], y[::97] = "other", np.nan
    frame = pd.DataFrame({"a": a, "b": b, "region": region, "g": group, "y": y})
    frame["w"] = rng.integers(0, 4, row_count)
    frame.loc[::201, "g"] = None
    return frame.sort_values(["region", "g"], ignore_index=True)


def read_covariates(data, names, **declared):
    categorical, ordered = declared.get("categorical"), declared.get("ordered")
    return read_source(names, "y", data, None, None, categorical, ordered)[0].covariates


@pytest.fixture
def forbid_loading(monkeypatch):
    monkeypatch.setattr(batched_effects, "MAX_ROWS_FOR_INFLUENCE", 0)
    monkeypatch.setattr(GroupedBatches, "load_rows", lambda _: pytest.fail("rows were loaded"))


def test_kinds_and_levels_do_not_depend_on_the_batches():
    index = np.arange(9000)
    frame = pl.DataFrame(
        {
            "late_third_value": np.where(index < 8999, index % 2, 2),
            "late_second_value": index // 8500,
            "text": [None] * 3000 + ["b"] * 3000 + ["a"] * 3000,
            "flag": index > 4000,
            "code": 12 - index // 1000,
            "day": np.datetime64("2020-01-01") + (9000 - index),
            "y": index,
        }
    )
    names, batches = frame.columns[:-1], Batches(lambda: frame.iter_slices(1000))
    for declared in ({}, {"categorical": "code"}, {"ordered": "code"}):
        expected = read_covariates(frame, names, **declared)
        assert read_covariates(batches, names, **declared) == expected
    with pytest.raises(bw.InputError, match="categories; the limit is 2,000"):
        read_covariates(batches, names, categorical="day")


def test_a_column_that_changes_its_type_is_refused():
    frames = [pl.DataFrame({"a": v, "b": [1, 2], "y": [1, 2]}) for v in ([1, 2], ["x", "y"])]
    with pytest.raises(bw.InputError, match="a holds number values in one batch of rows, and text"):
        read_covariates(Batches(lambda: iter(frames)), ["a", "b"])


@pytest.mark.parametrize(("names", "expected"), [(["a", "b"], 2), (NAMES, 3)])
def test_passes_of_a_fit_are_few_and_none_keeps_the_rows(names, expected):
    frame, completed = pl.from_pandas(make_frame(600)), []

    def read_frames():
        yield from frame.iter_slices(250)
        completed.append(True)

    fit = bw.smooth(names, "y", data=Batches(read_frames))
    fit.summary(), fit.to_dict(), fit.interval(frame)
    assert len(completed) == expected
    fit.mean()
    assert "loaded" not in vars(get_model(fit).source.rows)


def test_equal_weights_do_not_change_a_mean():
    frame = make_frame(600).assign(w=50.0)
    weighted, expected = (
        bw.smooth(NAMES, "y", data=frame, weights=w, target=frame[frame.a > 0]).mean()
        for w in ("w", None)
    )
    assert_allclose(weighted.interval, expected.interval, atol=1e-3 * expected.se)


@pytest.mark.usefixtures("forbid_loading")
@pytest.mark.parametrize(
    "options",
    [{"weights": "w"}, {"estimand": "ate"}, {"estimand": "atc", "fixed_target": True}],
)
@pytest.mark.parametrize("names", [NAMES, "a"], ids=["guided", "adaptive"])
def test_an_effect_from_sums_equals_that_in_memory(names, options):
    frame = make_frame(3000)
    effect, expected = (
        bw.counterfactual(names, "y", data=data, group="g", treated="t", control="c", **options)
        for data in (dd.from_pandas(frame, npartitions=7), frame)
    )
    assert_allclose(effect.means.estimate, expected.means.estimate, atol=0.01 * expected.se)
    assert_allclose(effect.interval, expected.interval, atol=0.1 * expected.se)
    assert_allclose(effect.means.covariance, expected.means.covariance, rtol=0.01, atol=1e-5)
    assert effect.se == pytest.approx(expected.se, rel=0.005)
    for name in ("gap", "observed", "unsupported", "effective_n_treated", "effective_n_control"):
        assert getattr(effect, name) == pytest.approx(getattr(expected, name), rel=1e-3)
    for name in ("n_treated", "n_control", "dropped"):
        assert getattr(effect, name) == getattr(expected, name)
    assert str(effect).count("\n") == str(expected).count("\n")


@pytest.mark.parametrize("options", [{"weights": "w"}, {"estimand": "ate", "bandwidth": "risk"}])
def test_binned_rows_in_memory_give_the_effect_of_their_influence_values(options, monkeypatch):
    arguments = {"data": make_frame(90_000), "group": "g", "treated": "t", "control": "c"}
    expected = bw.counterfactual("a", "y", **arguments, **options)
    monkeypatch.setattr(effects, "MAX_ROWS_FOR_INFLUENCE", 0)
    monkeypatch.delattr(effects.GroupComparison, "estimate_means")
    effect = bw.counterfactual("a", "y", **arguments, **options)
    assert_allclose(effect.interval, expected.interval, atol=0.02 * expected.se)
    assert_allclose(effect.means.covariance, expected.means.covariance, rtol=0.01, atol=1e-7)
    assert effect.effective_n_control == pytest.approx(expected.effective_n_control, rel=0.01)


def make_groups(row_count):
    rng = np.random.default_rng(0)
    a, b = rng.uniform(-1, 1, (2, row_count))
    group = (rng.random(row_count) < 0.5 + 0.25 * a).astype(int)
    y = 5 + np.sin(3 * a) + group + rng.normal(size=row_count)
    return pl.DataFrame({"a": a, "b": b, "g": group, "y": y})


def estimate_in_batches(names, frame, **options):
    batches = Batches(lambda: frame.iter_slices(len(frame) // 3))
    return bw.counterfactual(names, "y", data=batches, group="g", treated=1, **options)


@pytest.mark.usefixtures("forbid_loading")
@pytest.mark.parametrize(("names", "row_count"), [(["a", "b"], 3000), ("a", 50_000)])
def test_poor_overlap_gives_the_degrees_of_freedom_in_memory(names, row_count):
    frame = make_groups(row_count).with_columns(a=pl.col("a") + 3 * pl.col("g"))
    effect = estimate_in_batches(names, frame)
    expected = bw.counterfactual(names, "y", data=frame, group="g", treated=1)
    assert expected.effective_n_control < 2
    assert_allclose(effect.interval, expected.interval, atol=0.1 * expected.se)


@pytest.mark.usefixtures("forbid_loading")
@pytest.mark.parametrize("slope", [0.7, 3])
def test_a_response_without_noise_has_a_standard_error_near_zero(slope):
    frame = make_groups(50_000).with_columns(y=slope * pl.col("a") + pl.col("g"))
    effect = estimate_in_batches("a", frame, estimand="ate")
    assert_allclose([*effect.interval, effect.se], [1, 1, 0], atol=1e-4)


@pytest.mark.usefixtures("forbid_loading")
def test_the_report_of_an_effect_does_not_load_the_rows(tmp_path):
    estimate_in_batches("a", make_groups(600)).report(path := tmp_path / "effect.html")
    text = path.read_text(encoding="utf-8")
    assert "<h2" in text
    assert "Overlap by propensity" not in text


def test_a_position_in_an_error_is_relative_to_the_batch():
    frame = make_groups(600).with_columns(w=np.where(np.arange(600) == 405, -1, 1))
    with pytest.raises(bw.InputError, match=r"in one batch of rows, weights .* position 5 has -1"):
        estimate_in_batches("a", frame, weights="w")


def test_a_streamed_column_may_be_missing_in_the_first_batch(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(delimited, "compute_batch_size", lambda width: 100)
    frame = make_groups(600).with_columns(day=np.datetime64("2020-01-01") + np.arange(600))
    frame = frame.with_columns(pl.when(pl.int_range(600) >= 250).then("day"))
    frame.write_csv("source.csv")
    frame.tail(200).write_parquet("target.parquet")
    results = []
    for mode in ("stream", "no-stream"):
        line = f"mean source.csv --x day --y y --target target.parquet --json --{mode}"
        assert main(line.split()) == 0
        results.append(json.loads(capsys.readouterr().out))
    streamed, expected = results
    assert streamed["estimate"] == pytest.approx(expected["estimate"], abs=0.01 * expected["se"])


def test_values_per_row_are_loaded_on_request(monkeypatch):
    monkeypatch.setattr(batched_effects, "MAX_ROWS_FOR_INFLUENCE", 0)
    frame = make_frame(600)
    effect, expected = (
        bw.counterfactual(NAMES, "y", data=data, group="g", treated="t", control="c")
        for data in (dd.from_pandas(frame, npartitions=3), frame)
    )
    assert_allclose(pickle.loads(pickle.dumps(effect)).units, expected.units, atol=1e-3)
    assert_allclose(effect.weights, expected.weights, atol=1e-3)
    assert len(effect.fits["c"].to_frame()) == effect.n_treated


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"treated": "t"}, "more than two groups"),
        ({"treated": "tt", "control": "c"}, "unknown value of g"),
        ({"treated": 0, "group": "id"}, "more than 2,000 groups"),
        ({"treated": "N", "group": "region"}, "cannot be a covariate too"),
    ],
)
def test_bad_groups_are_named(options, message):
    data = dd.from_pandas(make_frame(2100).assign(id=range(2100)), npartitions=3)
    with pytest.raises(bw.InputError, match=message):
        bw.counterfactual(NAMES, "y", data=data, **{"group": "g", **options})


@pytest.mark.usefixtures("forbid_loading")
@pytest.mark.parametrize(
    ("suffix", "line", "column"),
    [
        ("csv", "effect {} --group g --treated t --control c", "counterfactual"),
        ("parquet", "predict {0} --target {0} --target-weights w", "prediction"),
    ],
)
def test_commands_stream_several_covariates(suffix, line, column, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(parquet, "compute_batch_size", lambda width: 300)
    monkeypatch.setattr(delimited, "compute_batch_size", lambda width: 300)
    frame = pl.from_pandas(make_frame(1500)).with_columns(flag=pl.col("b") > 0)
    getattr(frame, f"write_{suffix}")(path := f"rows.{suffix}")
    results = []
    for mode in ("stream", "no-stream"):
        options = f"--x a --x flag --x region --y y --json --{mode} --out {mode}.parquet"
        assert main(f"{line.format(path)} {options}".split()) == 0
        printed = json.loads(capsys.readouterr().out)
        results.append(
            printed.get("mean", printed) | dict(pl.read_parquet(f"{mode}.parquet").to_dict())
        )
    streamed, expected = results
    assert streamed["estimate"] == pytest.approx(expected["estimate"], abs=0.01 * expected["se"])
    assert streamed["se"] == pytest.approx(expected["se"], rel=0.02)
    assert_allclose(streamed[column], expected[column], atol=0.1 * expected["se"])


@pytest.mark.usefixtures("forbid_loading")
def test_a_group_with_constant_y_supports_its_range_of_x():
    frame = make_groups(600).with_columns(y=3 + pl.col("y") * pl.col("g"))
    assert estimate_in_batches("a", frame).unsupported < 0.02
