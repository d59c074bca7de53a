"""Each command gives what the Python function gives, on the real data."""

import io
import json
import shlex
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyreadstat
import pytest

import bandwise as bw
from bandwise.cli import main
from bandwise.cli.io import delimited, parquet
from tests.paths import DATA

WAGE = pl.read_csv(DATA / "wage1.csv", infer_schema_length=None)
MEN, WOMEN = (WAGE.filter(gender=gender) for gender in ("male", "female"))
PREDICT = "predict men.csv --x exper --y wage --target women.csv"

pytestmark = pytest.mark.usefixtures("anywhere")


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("wage1", "mcycle", "airquality", "economics", "apistrat", "apipop", "jfk_weather"):
        shutil.copy(DATA / f"{name}.csv", tmp_path)
    MEN.write_csv("men.csv")
    WOMEN.write_csv("women.csv")


@pytest.fixture
def run(capsys):
    def run_command(line, status=0):
        returned = main(shlex.split(line))
        output = capsys.readouterr()
        assert returned == status, output.err
        return output

    return run_command


@pytest.fixture
def result(run):
    return lambda line: json.loads(run(f"{line} --json").out, parse_constant=pytest.fail)


def read_csv(path):
    return pl.read_csv(path, infer_schema_length=None, try_parse_dates=True)


def is_picture(path):
    return Path(path).read_bytes().startswith(b"\x89PNG")


def test_predict(run, result):
    fit = bw.smooth("exper", "wage", data=MEN, target=WOMEN)
    printed = run(f"{PREDICT} --out p.csv --interval --derivative 1 --level 0.9").out
    assert str(fit.summary()) in printed
    assert str(fit.mean(level=0.9)) in printed
    out = read_csv("p.csv")
    assert out.select(WOMEN.columns).equals(WOMEN)
    np.testing.assert_allclose(out["prediction"], fit.predict())
    np.testing.assert_allclose(out["derivative"], fit.predict(derivative=1))
    np.testing.assert_allclose(out.select("lower", "upper").to_numpy().T, fit.interval(level=0.9))
    assert result(PREDICT)["mean"]["se"] == pytest.approx(fit.mean().se)


def test_without_out_the_rows_go_to_stdout_and_the_summary_to_stderr(run):
    output = run(PREDICT)
    assert read_csv(io.StringIO(output.out)).columns == [*WOMEN.columns, "prediction"]
    assert "Mean of wage" in output.err


def test_predict_with_weights_and_several_covariates(result):
    line = "predict apistrat.csv --x meals --x stype --y api00 --weights pw --target apipop.csv"
    printed = result(f"{line} --fixed-target --derivative 1 --out p.parquet")
    source, target = read_csv("apistrat.csv"), read_csv("apipop.csv")
    fit = bw.smooth(["meals", "stype"], "api00", data=source, target=target, weights="pw")
    assert printed["estimator"] == "guided"
    assert printed["mean"]["se"] == pytest.approx(fit.mean(fixed_target=True).se)
    slopes = pl.read_parquet("p.parquet")["derivative_meals"]
    np.testing.assert_allclose(slopes, fit.predict(derivative=1)[:, 0])


@pytest.mark.parametrize(
    ("name", "x", "y", "flags", "options"),
    [
        ("mcycle", ["times"], "accel", "--bandwidth cv", {"bandwidth": "cv"}),
        ("mcycle", ["times"], "accel", "--local --degree auto", {"local": True, "degree": "auto"}),
        (
            "economics",
            ["date"],
            "psavert",
            "--bandwidth 400 --degree 2",
            {"bandwidth": 400, "degree": 2},
        ),
        ("jfk_weather", ["time"], "temp", "--kernel biweight", {"kernel": "biweight"}),
        ("jfk_weather", ["wind_dir"], "temp", "--period 360", {"period": 360}),
        (
            "wage1",
            ["exper", "numdep", "educ"],
            "wage",
            "--bandwidth numdep=0.3 --bandwidth exper=4 --bandwidth educ=0.5"
            " --categorical numdep --ordered educ",
            {"bandwidth": [4, 0.3, 0.5], "categorical": "numdep", "ordered": "educ"},
        ),
    ],
)
def test_fit(result, name, x, y, flags, options):
    printed = result(f"fit {name}.csv --x {' --x '.join(x)} --y {y} {flags} --out out.csv")
    fit = bw.smooth(x, y, data=read_csv(f"{name}.csv"), **options)
    assert printed["bandwidth"] == pytest.approx(fit.bandwidth)
    np.testing.assert_allclose(read_csv("out.csv")["residual"], fit.residuals, atol=1e-9)


def test_words_take_the_order_that_is_given(result):
    data = read_csv("apistrat.csv").with_columns(pl.col("stype").cast(pl.Enum(["E", "M", "H"])))
    printed = result("fit apistrat.csv --x meals --x stype --y api00 --ordered stype=E,M,H")
    fit = bw.smooth(["meals", "stype"], "api00", data=data)
    assert printed["importance"] == pytest.approx(fit.to_dict()["importance"])


def test_estimator_and_bounds(result):
    line = "fit apistrat.csv --x api00 --y meals --estimator guided --bounds 0,100 --out out.csv"
    assert result(line)["estimator"] == "guided"
    fit = bw.smooth(
        "api00", "meals", data=read_csv("apistrat.csv"), estimator="guided", bounds=(0, 100)
    )
    np.testing.assert_allclose(read_csv("out.csv")["fitted"], fit.fitted)


def test_compare_plot_and_report(result):
    printed = result("fit mcycle.csv --x times --y accel --compare --plot c.png --report r.html")
    cv = bw.select_bandwidth("times", "accel", data=read_csv("mcycle.csv"), method="cv")
    assert printed["compare"]["bandwidth"]["cv"] == pytest.approx(cv.bandwidth)
    assert is_picture("c.png")
    assert "accel" in Path("r.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("suffix", ["xlsx", "parquet", "dta", "sav", "tsv", "csv"])
def test_every_format_gives_the_same_fit(result, suffix):
    writers = {
        "xlsx": WAGE.write_excel,
        "parquet": WAGE.write_parquet,
        "dta": lambda path: pyreadstat.write_dta(WAGE.to_pandas(), path),
        "sav": lambda path: pyreadstat.write_sav(WAGE.to_pandas(), path),
        "tsv": lambda path: WAGE.write_csv(path, separator="\t"),
        "csv": lambda path: WAGE.write_csv(path, separator=";", decimal_comma=True),
    }
    writers[suffix](f"w.{suffix}")
    printed = result(f"fit w.{suffix} --x exper --x gender --y wage --out out.parquet")
    fit = bw.smooth(["exper", "gender"], "wage", data=WAGE)
    assert printed["importance"] == pytest.approx(fit.to_dict()["importance"])
    assert pl.read_parquet("out.parquet").select(WAGE.columns).rows() == WAGE.rows()


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_streaming_equals_the_fit_in_memory(result, monkeypatch, suffix):
    for module in (delimited, parquet):
        monkeypatch.setattr(module, "compute_batch_size", lambda width: 40_000 // width)
    rng = np.random.default_rng(0)
    for name, x in {"a": np.sort(rng.random(90_000)), "b": rng.beta(2, 5, 50_000)}.items():
        y = np.sin(6 * x) + rng.normal(0, 0.3, len(x))
        x[::97] = np.nan
        frame = pl.DataFrame({"id": range(len(x)), "x": x, "y": y, "w": rng.random(len(x))})
        getattr(frame, f"write_{suffix}")(f"{name}.{suffix}")
    line = f"predict a.{suffix} --target b.{suffix} --x x --y y --weights w --target-weights w"
    streamed, in_memory = (
        result(f"{line} --{how} --out {how}.parquet") for how in ("stream", "no-stream")
    )
    assert (
        (streamed["n"], streamed["dropped"])
        == (in_memory["n"], in_memory["dropped"])
        == (89_072, 928)
    )
    assert streamed["bandwidth"] == pytest.approx(in_memory["bandwidth"], rel=1e-6)
    assert streamed["mean"]["estimate"] == pytest.approx(in_memory["mean"]["estimate"], abs=1e-6)
    a, b = pl.read_parquet("stream.parquet"), pl.read_parquet("no-stream.parquet")
    assert a["id"].to_list() == list(range(50_000))
    np.testing.assert_allclose(a["prediction"], b["prediction"], atol=1e-6)


def test_effect(result):
    line = "effect wage1.csv --x educ --x exper --y wage --group gender --treated female"
    printed = result(f"{line} --cluster tenure --out e.csv --plot e.png --report e.html")
    effect = bw.counterfactual(
        ["educ", "exper"], "wage", data=WAGE, group="gender", treated="female", cluster="tenure"
    )
    assert (printed["estimate"], printed["se"]) == pytest.approx((effect.estimate, effect.se))
    np.testing.assert_allclose(read_csv("e.csv")["counterfactual"], effect.units)
    assert is_picture("e.png")


@pytest.mark.parametrize(
    ("file", "treated"),
    [("01.csv", "1"), ("tf.csv", "1"), ("tf.csv", "TRUE"), ("g.dta", "1"), ("g.dta", "f")],
)
def test_a_group_is_matched_however_it_is_coded(result, file, treated):
    data = WAGE.with_columns(gender=pl.col("gender") == "female")
    data.write_csv("tf.csv")
    data.cast({"gender": pl.Float64}).write_csv("01.csv")
    coded = pd.read_csv("01.csv")
    pyreadstat.write_dta(coded, "g.dta", variable_value_labels={"gender": {0: "m", 1: "f"}})
    printed = result(f"effect {file} --x exper --y wage --group gender --treated {treated}")
    assert printed["gap"] == pytest.approx(WOMEN["wage"].mean() - MEN["wage"].mean())


def test_impute_changes_only_the_missing_cells(result):
    Path("air.csv").write_text("Temp;Ozone;id\n" + "".join(
        f"{temp};{'NA' if ozone is None else f'{ozone},50'};00{i}\n"
        for i, (temp, ozone) in enumerate(read_csv("airquality.csv").select("Temp", "Ozone").rows())
    ))  # fmt: skip
    assert result("impute air.csv --x temp --y ozone --out out.csv")["filled"] == {"ozone": 37}
    before, after = (Path(name).read_text().splitlines() for name in ("air.csv", "out.csv"))
    assert all(old == new or "NA" in old for old, new in zip(before, after, strict=True))
    data = read_csv("airquality.csv").with_columns(pl.col("Ozone") + 0.5)
    filled = pl.read_csv("out.csv", separator=";", decimal_comma=True)["Ozone"]
    np.testing.assert_allclose(filled, bw.impute("Temp", "Ozone", data=data)["Ozone"])


def test_draws_are_stacked(run):
    run("impute airquality.csv --x Temp --x Wind --y Ozone --draws 3 --seed 1 --out out.parquet")
    draws = bw.impute(["Temp", "Wind"], "Ozone", data=read_csv("airquality.csv"), draws=3, seed=1)
    out = pl.read_parquet("out.parquet")
    assert out["draw"].to_list() == [1] * 153 + [2] * 153 + [3] * 153
    assert out.drop("draw").rows() == pl.concat(draws).rows()


def test_match(run):
    recipient = WOMEN.select("exper", "married")
    recipient.write_csv("r.csv")
    line = "match --donor men.csv --recipient r.csv --x exper --y wage --y occupation --by married"
    out = read_csv(io.StringIO(run(line).out))
    expected = bw.match(
        "exper", ["wage", "occupation"], donor=MEN, recipient=recipient, by="married"
    )
    np.testing.assert_allclose(out["wage"], expected["wage"])
    assert out["occupation"].equals(expected["occupation"])


def test_matched_codes_keep_their_zeros(run):
    MEN.with_columns(zip=pl.col("tenure").cast(pl.String).str.zfill(5)).write_csv("d.csv")
    run("match d.csv --recipient women.csv --x exper --y zip --draws 1 --seed 0 --out out.csv")
    assert (pl.read_csv("out.csv", infer_schema=False)["zip"].str.len_chars() == 5).all()


def test_sizer(result):
    printed = result("sizer mcycle.csv --x times --y accel --points 100 --out m.csv --plot m.png")
    expected = bw.sizer("times", "accel", data=read_csv("mcycle.csv"), points=100).status
    np.testing.assert_array_equal(np.array(printed["status"], float), expected)
    np.testing.assert_array_equal(read_csv("m.csv")["status"], expected.ravel())
    assert is_picture("m.png")


def test_study(result):
    flags = "--runs 12 --seed 3 --selectors cv gcv --n 40 --noise 0.02 --period 1"
    printed = result(f"study {flags} --out runs.csv --figures pictures")
    study = bw.study(runs=12, seed=3, selectors=("cv", "gcv"), n=40, noise=0.02)
    assert printed["h_mase"] == pytest.approx(study.h_mase)
    np.testing.assert_allclose(read_csv("runs.csv")["h_gcv"], study.h["gcv"])
    assert [is_picture(path) for path in Path("pictures").iterdir()] == [True] * 10


def test_demo(run):
    lalonde = read_csv(DATA / "lalonde.csv")
    survey, trainees = (lalonde.filter(sample=name) for name in ("cps", "treated"))
    fit = bw.smooth("re75", "re78", data=survey, target=trainees, bandwidth="risk")
    assert str(fit.mean()) in run("demo").out
    assert is_picture("bandwise-demo.png")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("predcit", "did you mean 'predict'?"),
        (f"{PREDICT} --bandwith 2", "did you mean '--bandwidth'?"),
        (f"{PREDICT} --kernel gausian", "did you mean 'gaussian'?"),
        (f"{PREDICT} --bandwidth aic", "did you mean 'aicc'?"),
        (f"{PREDICT} --weights tenur", "men.csv: unknown column 'tenur': did you mean 'tenure'?"),
        (f"{PREDICT} --degree 7", "degree must be"),
        (f"{PREDICT} --derivative 4", "derivative must be"),
        (f"{PREDICT} --bounds 0,5", "outside bounds"),
        (f"{PREDICT} --level high", "--level"),
        (f"{PREDICT} --encoding utf-9", "unknown encoding"),
        (f"{PREDICT} --y educ", "one --y"),
        (f"{PREDICT} --stream --kernel uniform", "Gaussian"),
        (f"{PREDICT} --plot plot.pgn", "did you mean '.png'?"),
        (f"{PREDICT} --report women.csv", "is an input"),
        ("predict men.csv --x exper --y wage", "--target"),
        ("predict - --x exper --y wage --target -", "standard input"),
        ("fit absent.csv --x a --y b", "absent.csv: No such file"),
        ("fit men.csv --x exper --y race", "row 2, column 'race': 'white' is not a number"),
        ("effect wage1.csv --x educ --y wage --group gender --treated femal", "'female'"),
        ("match men.csv --recipient women.csv --x exper --y wage", "--suffix"),
    ],
)
def test_an_error_is_one_line_and_touches_no_file(run, line, message):
    Path("old.csv").write_text("precious")
    before = sorted(Path().iterdir())
    output = run(f"{line} --out old.csv", status=2)
    [error] = (line for line in output.err.splitlines() if "compiling" not in line)
    assert error.startswith("bandwise: error: ")
    assert message in error
    assert not output.out
    assert sorted(Path().iterdir()) == before
    assert Path("old.csv").read_text() == "precious"


@pytest.mark.parametrize("how", ["--stream", "--no-stream"])
def test_a_warning_is_one_line_said_once(run, how):
    Path("far.csv").write_text("exper\n5\n500\n")
    output = run(
        f"predict men.csv --x exper --y wage --target far.csv --interval --out p.csv {how}"
    )
    [warning] = (line for line in output.err.splitlines() if "compiling" not in line)
    assert warning.startswith("bandwise: warning: ")
    assert "outside the support" in warning


@pytest.mark.parametrize(
    ("command", "flag"),
    [
        ("mean", "--strata"),
        ("mean", "--by"),
        ("effect --group gender --treated female", "--cluster"),
    ],
)
def test_a_second_column_does_not_replace_the_first(run, command, flag):
    output = run(f"{command} wage1.csv --x exper --y wage {flag} educ {flag} married", status=2)
    assert f"{flag}: takes one column, got 'educ' and 'married'" in output.err


def test_values_of_a_boolean_covariate_may_be_digits(result):
    WAGE.with_columns(senior=pl.col("tenure") > 5).write_csv("seniority.csv")
    line = "mean seniority.csv --x educ --x senior --y wage --partial-dependence senior --values"
    assert result(f"{line} 1 0") == result(f"{line} true false")
