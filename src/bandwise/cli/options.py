"""The options that several commands share."""

from argparse import (
    Action,
    ArgumentError,
    ArgumentParser,
    ArgumentTypeError,
    Namespace,
    _ActionsContainer,
)
from typing import Any

from bandwise.cli.arguments import parse_number_or_text


class _StoreOnce(Action):
    def __call__(
        self, parser: ArgumentParser, namespace: Namespace, value: Any, flag: str | None = None
    ) -> None:
        if (previous := getattr(namespace, self.dest)) not in (None, value):
            raise ArgumentError(self, f"takes one column, got {previous!r} and {value!r}")
        setattr(namespace, self.dest, value)


def add_single_column(parser: _ActionsContainer, flag: str, description: str) -> None:
    """Add an option that refuses a second column, which argparse would let replace the first."""
    parser.add_argument(flag, action=_StoreOnce, metavar="COLUMN", help=description)


def add_columns(
    parser: ArgumentParser, response: str = "the response", required: bool = True
) -> None:
    add_list(parser, "--x", "a covariate; repeat it for several", required=required)
    add_list(parser, "--y", response, required=required)
    parser.add_argument("--weights", metavar="COLUMN", help="sampling weights")


def add_list(parser: _ActionsContainer, flag: str, help: str, required: bool = False) -> None:
    parser.add_argument(
        flag, action="append", default=[], metavar="COLUMN", required=required, help=help
    )


def add_fit_options(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("smoothing")
    group.add_argument(
        "--estimator",
        help="auto (default), adaptive, guided or kernel; "
        "--bandwidth, --degree, --kernel and --local select kernel",
    )
    group.add_argument(
        "--bounds",
        type=_parse_bounds,
        metavar="LOW,HIGH",
        help="of the response, such as 0,100; an empty side has no bound "
        "(default: 0,1 for a 0/1 response, and 0, for a non-negative one)",
    )
    group.add_argument(
        "--bandwidth",
        action="append",
        metavar="H",
        help="a selector (auto, cv, aicc, ...) or a number; for several covariates repeat it, "
        "in the order of --x or as COLUMN=H (default: auto)",
    )
    add_window_options(group, "0 to 3, or auto to let the data choose (default: 1)")
    group.add_argument(
        "--local", action="store_true", default=None, help="let the bandwidth vary along x"
    )
    add_list(group, "--categorical", "a covariate of unordered codes")
    group.add_argument(
        "--ordered",
        action="append",
        default=[],
        metavar="COLUMN[=LOW,...,HIGH]",
        help="a covariate of ordered codes; for words, give their order",
    )


def add_window_options(group: _ActionsContainer, degrees: str) -> None:
    group.add_argument("--degree", type=_parse_degree, help=degrees)
    group.add_argument("--kernel", help="gaussian (default), epanechnikov, biweight, ...")
    group.add_argument(
        "--period",
        action="append",
        metavar="[COLUMN=]P",
        help="the period of a circular covariate, such as 24 for hours",
    )


def add_design_options(parser: ArgumentParser, prefix: str = "") -> None:
    """`prefix` is "target-" for the design of the target."""
    group = parser.add_argument_group(
        "sampling design of the target" if prefix else "sampling design"
    )
    add_single_column(group, f"--{prefix}strata", "the first stage's strata")
    group.add_argument(
        f"--{prefix}clusters",
        action="append",
        metavar="COLUMN",
        help="the sampling units; repeat it for each stage",
    )
    group.add_argument(
        f"--{prefix}population-size",
        action="append",
        type=parse_number_or_text,
        metavar="COLUMN",
        help="the number of units that a stage drew from, or its column; repeat it for each stage",
    )
    group.add_argument(
        f"--{prefix}replicate-weights",
        action="extend",
        nargs="+",
        metavar="COLUMN",
        help="in place of the options above",
    )
    group.add_argument(
        f"--{prefix}replicate-scale",
        type=float,
        metavar="C",
        help="the factor of each squared deviation (default: inferred from the weights)",
    )


def add_read_options(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("reading files")
    group.add_argument("--encoding", type=_check_encoding, help="of text files (default: utf-8)")
    group.add_argument("--sheet", help="of a workbook (default: the one with the columns)")
    group.add_argument("--decimal", choices=".,", metavar="MARK", help="the decimal mark: . or ,")
    group.add_argument(
        "--date-format", metavar="PATTERN", help="a strftime pattern, such as %%d/%%m/%%Y"
    )
    group.add_argument(
        "--missing",
        action="append",
        default=[],
        metavar="WORD",
        help="another word or code that means missing, such as -99",
    )
    group.add_argument(
        "--codes", action="store_true", help="ignore the value labels of Stata and SPSS"
    )


def add_outputs(
    parser: ArgumentParser, rows: str, plot: bool = False, report: bool = False
) -> None:
    group = parser.add_argument_group("output")
    group.add_argument("--json", action="store_true", help="print the result alone, as JSON")
    group.add_argument(
        "--out",
        metavar="PATH",
        help=f"write {rows} (.csv, .tsv, .parquet, .xlsx, .dta, .sav, or - for stdout)",
    )
    group.add_argument("--table", metavar="PATH", help="write the result for a paper (.tex, .md)")
    if plot:
        group.add_argument("--plot", metavar="PATH", help="draw the result (.png, .svg, .pdf)")
    if report:
        group.add_argument("--report", metavar="PATH", help="write a self-contained HTML page")


def add_suffix(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--suffix", default="", help="append this to the names of the columns that are added"
    )


def add_level(parser: ArgumentParser) -> None:
    parser.add_argument("--level", type=float, help="of intervals (default: 0.95)")


def add_draws(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--draws",
        type=int,
        default=0,
        metavar="M",
        help="M random completions, stacked and numbered in a column draw (default: 0, for means)",
    )
    parser.add_argument("--seed", type=int, help="makes the draws repeatable")


def _parse_degree(text: str) -> int | str:
    return int(text) if text.lstrip("-").isdecimal() else text


def _parse_bounds(text: str) -> tuple[float | None, float | None]:
    try:
        lower, upper = (float(end) if end.strip() else None for end in text.split(","))
    except ValueError:
        raise ArgumentTypeError(f"expected LOW,HIGH such as 0,100 or 0, but got {text!r}") from None
    return lower, upper


def _check_encoding(name: str) -> str:
    try:
        "".encode(name)
    except LookupError:
        raise ArgumentTypeError(f"unknown encoding {name!r}") from None
    return name
