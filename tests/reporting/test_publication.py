"""Tables for publication: their digits, their layout, and users' text in LaTeX and Markdown."""

import shutil
import subprocess
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from markdown_it import MarkdownIt

import bandwise as bw
from bandwise.cli import main
from bandwise.reporting.publication import format_labels, format_to_error
from tests.paths import DATA

pytestmark = pytest.mark.filterwarnings("ignore::bandwise.SupportWarning")

WAGES = pd.read_csv(DATA / "wage1.csv")
TEXTS = [
    r"\input{x} 5% & $a_b$ #1 ~^",
    "[1] *a* _b_ `c` a|b <i>x</i> &amp;",
    "* a -- b ''c''",
    "1. [link](x) ![y](z) ~~s~~ \\",
    "- Größe λ ≤ 3 × 2",
]


@pytest.fixture(scope="module")
def effect():
    return bw.counterfactual("educ", "wage", data=WAGES, group="gender", treated="female")


def make_estimate(label, estimate=1.0, se=0.1):
    return bw.Estimate(estimate, se, (estimate - 2 * se, estimate + 2 * se), 0.95, label)


def parse_markdown(text):
    html = MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(text)
    return ElementTree.fromstring(f"<body>{html}</body>")


def list_markdown_rows(text):
    return [[cell.text or "" for cell in row] for row in parse_markdown(text).iter("tr")]


@pytest.mark.parametrize(
    ("value", "se", "expected"),
    [
        (8048.4, 1118.2, ("8,048", "1,118")),
        (-0.20694, 0.0183, ("-0.207", "0.018")),
        (3.4567, 0.0996, ("3.46", "0.10")),
        (1e6 + 0.01234, 0.002, ("1,000,000.0123", "0.0020")),
        (-0.0001, 0.5, ("0.00", "0.50")),
        (1.2347e-20, 2.1e-22, ("1.235e-20", "2.1e-22")),
        (2.5, 0.0, ("2.5", "0")),
        (2.5, np.nan, ("2.5", "n/a")),
    ],
)
def test_digits_follow_the_standard_error(value, se, expected):
    assert (format_to_error(value, se), format_to_error(se, se)) == expected


def test_labels_are_distinct_and_years_are_not_grouped():
    assert format_labels([2019, 2020.0, 25_000.0, "a\nb"]) == ["2019", "2020", "25000", "a b"]
    assert format_labels([1.00001, 1.00002]) == ["1.00001", "1.00002"]


def test_latex_of_an_estimate():
    assert make_estimate("Mean of net_tfa", -1.2345, 0.25).to_latex(caption="A", label="tab:a") == (
        "\\begin{table}[htbp]\n\\centering\n\\caption{A}\n\\label{tab:a}\n"
        "\\begin{tabular}{lrrr}\n\\toprule\n"
        "                 & Estimate & Std. error &        95\\% interval \\\\\n\\midrule\n"
        "Mean of net\\_tfa &  $-$1.23 &       0.25 & {[}$-$1.73, $-$0.73] \\\\\n"
        "\\bottomrule\n\\end{tabular}\n\\end{table}\n"
    )
    with pytest.raises(bw.InputError, match="label must"):
        make_estimate("a").to_latex(label="a}b")


def test_an_estimate_table_has_its_labels_and_its_test():
    estimate, se = np.array([1.0, 250.0]), np.array([0.1, 20.0])
    table = bw.EstimateTable(
        labels=[2019, 2020],
        estimate=estimate,
        se=se,
        interval=(estimate - 1.645 * se, estimate + 1.645 * se),
        covariance=np.diag(se**2),
        level=0.9,
        label_name="year",
        p_value=1e-5,
    )
    assert list_markdown_rows(table.to_markdown()) == [
        ["year", "Estimate", "Std. error", "90% interval"],
        ["2019", "1.00", "0.10", "[0.84, 1.16]"],
        ["2020", "250", "20", "[217, 283]"],
        ["Equality, p-value", "< 0.001", "", ""],
    ]


def test_an_effect_has_its_estimates_and_its_group_sizes(effect):
    rows = {row[0]: row[1:] for row in list_markdown_rows(effect.to_markdown())}
    interval = "[{:.2f}, {:.2f}]".format(*effect.interval)
    assert rows["Effect on the treated"] == [f"{effect.estimate:.2f}", f"{effect.se:.2f}", interval]
    assert rows["Counterfactual mean"][0] == f"{effect.control_mean:.2f}"
    assert (rows["Treated rows"][0], rows["Control rows"][0]) == ("252", "274")


def test_each_part_of_a_gap_has_the_digits_of_its_own_error(effect):
    result = effect.compare_distributions([0.5])
    header, row = list_markdown_rows(result.to_markdown())[:2]
    assert header[4:] == ["Raw gap", "Explained", "Std. error"] and row[0] == "0.5"
    assert result.to_markdown().count("The estimate is the unexplained part") == 1
    explained, se = result.explained[0], result.explained_se[0]
    assert row[5:] == [format_to_error(explained, se), format_to_error(se, se)]


def test_a_result_without_standard_errors_gives_its_summary():
    fit = bw.smooth("educ", "wage", data=WAGES, bandwidth=2.5)
    assert ["Bandwidth", "2.5"] in list_markdown_rows(fit.to_markdown())
    assert r"\caption{Kernel regression of wage on educ}" in fit.to_latex()


def test_results_side_by_side_share_rows_by_label():
    results = [make_estimate("a", 1.234), make_estimate("b", 20, 3), make_estimate("a", -5, 0.01)]
    assert list_markdown_rows(bw.tabulate_results(results).to_markdown()) == [
        ["", "(1)", "(2)", "(3)"],
        ["a", "1.23", "", "-5.000"],
        ["", "(0.10)", "", "(0.010)"],
        ["b", "", "20.0", ""],
        ["", "", "(3.0)", ""],
    ]
    table = bw.tabulate_results({"All": results[1]}, intervals=True)
    assert "All b 20.0 [14.0, 26.0]" in table and "Confidence intervals (95%)" in table


@pytest.mark.parametrize("results", [[], "ab", [1.5], {"fit": None}])
def test_side_by_side_requires_estimates(results):
    with pytest.raises(bw.InputError, match="results must"):
        bw.tabulate_results(results)


@pytest.mark.parametrize("text", [*TEXTS, "年齢 # a\n\nb\x00c", "---"])
def test_markdown_renders_text_unchanged(text):
    summary = bw.Summary(text, [bw.Table([(text, 1)], (text, text))], [text])
    body = parse_markdown(summary.to_markdown())
    expected = " ".join(text.replace("\x00", " ").split())
    leaves = [(node.tag, node.text) for node in body.iter() if not len(node)]
    tags = "strong", "th", "th", "td"
    assert leaves == [*((tag, expected) for tag in tags), ("td", "1"), ("p", expected)]


def test_latex_escapes_every_special_character():
    latex = make_estimate("\\{}$&#^_%~<>|\n[*--λé").to_latex()
    assert (
        r"\textbackslash{}\{\}\$\&\#\textasciicircum{}\_\%\textasciitilde{}\textless{}"
        r"\textgreater{}\textbar{} {[}{*}-{}-\ensuremath{\lambda}é &"
    ) in latex


@pytest.mark.skipif(
    not (shutil.which("pdflatex") and shutil.which("pdftotext")),
    reason="requires LaTeX and Poppler",
)
def test_latex_compiles_and_prints_text_unchanged(effect, tmp_path):
    tables = [bw.Summary("", [bw.Table([(text,) for text in TEXTS])], TEXTS[:1]), effect]
    tables.append(bw.tabulate_results([effect, make_estimate("tiny", -1e-20, 1e-22)]))
    body = "".join(table.to_latex(caption=TEXTS[0]) for table in tables)
    preamble = r"\documentclass{article}\usepackage[T1]{fontenc}\usepackage{lmodern,booktabs}"
    source = rf"{preamble}\begin{{document}}{body}\end{{document}}"
    (tmp_path / "paper.tex").write_text(source, "utf-8")
    options = {"cwd": tmp_path, "check": True, "capture_output": True, "encoding": "utf-8"}
    subprocess.run(["pdflatex", "-halt-on-error", "paper.tex"], errors="replace", **options)
    printed = subprocess.run(["pdftotext", "-layout", "paper.pdf", "-"], **options).stdout
    for text in TEXTS:
        assert "".join(text.split()) in "".join(printed.replace("’", "'").split())


@pytest.mark.parametrize(("name", "method"), [("t.tex", "to_latex"), ("t.MD", "to_markdown")])
def test_the_table_option_writes_the_result(effect, tmp_path, name, method):
    command = ["effect", str(DATA / "wage1.csv"), "--x", "educ", "--y", "wage"]
    command += ["--group", "gender", "--treated", "female", "--table", str(tmp_path / name)]
    assert main(command) == 0
    assert (tmp_path / name).read_text("utf-8") == getattr(effect, method)()


def test_the_table_option_writes_the_balance_table(tmp_path):
    command = ["effect", str(DATA / "wage1.csv"), "--x", "educ", "--y", "wage", "--balance"]
    command += ["--group", "gender", "--treated", "female", "--table", str(tmp_path / "t.md")]
    assert main(command) == 0
    header, row = list_markdown_rows((tmp_path / "t.md").read_text("utf-8"))[-2:]
    means = WAGES.groupby("gender").educ.mean()
    assert header == ["covariate", "treated_mean", "control_mean", "before", "after"]
    assert row[:3] == ["educ", f"{means['female']:.4g}", f"{means['male']:.4g}"]


def test_the_table_option_rejects_other_formats_before_reading(tmp_path, capsys):
    assert (
        main(["fit", "absent.csv", "--x", "a", "--y", "b", "--table", str(tmp_path / "t.doc")]) != 0
    )
    assert ".tex" in capsys.readouterr().err and not list(tmp_path.iterdir())
