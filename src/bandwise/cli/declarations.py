"""The commands and their options. `bandwise NAME` calls `run_command` in commands/NAME.

The docstring of `_declare_NAME` is the command's help: its purpose, and then its examples.
"""

from argparse import ArgumentParser, BooleanOptionalAction
from collections.abc import Callable

from bandwise.cli import options

_FILE_HELP = "CSV, TSV, Parquet, Excel, Stata or SPSS; - is standard input"


def _add_stream_option(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--stream",
        action=BooleanOptionalAction,
        help="read the files in batches (default: past 5 million rows, where that is possible)",
    )


def _add_sample_options(parser: ArgumentParser, takes_model: bool = False) -> None:
    nargs = "?" if takes_model else None
    parser.add_argument("file", nargs=nargs, help=f"the source sample: {_FILE_HELP}")
    options.add_columns(parser, required=not takes_model)
    parser.add_argument("--target", metavar="FILE", help="the population to predict for")
    parser.add_argument("--target-weights", metavar="COLUMN", help="the target's sampling weights")
    _add_stream_option(parser)
    options.add_suffix(parser)
    options.add_design_options(parser)
    options.add_fit_options(parser)
    options.add_read_options(parser)


def _declare_fit(parser: ArgumentParser) -> None:
    """Fit a curve, and say how its bandwidth was chosen.

    bandwise fit mcycle.csv --x times --y accel --plot curve.png
    """
    _add_sample_options(parser)
    parser.add_argument("--save", metavar="PATH", help="write the fit, for predict --model")
    parser.add_argument("--compare", action="store_true", help="tabulate and plot every selector")
    options.add_outputs(parser, "the rows with fitted and residual", plot=True, report=True)


def _declare_predict(parser: ArgumentParser) -> None:
    """Predict for each row of a target sample, and estimate its mean.

    bandwise predict men.csv --x exper --y wage --target women.csv --out predicted.csv
    bandwise predict --model wages.npz --target women.csv --out predicted.csv
    """
    _add_sample_options(parser, takes_model=True)
    parser.add_argument(
        "--model", metavar="PATH", help="a fit from fit --save, in place of the source and columns"
    )
    parser.add_argument("--derivative", type=int, metavar="K", help="add the K-th derivative")
    parser.add_argument(
        "--quantiles", type=float, nargs="+", metavar="P", help="add quantiles; --plot draws them"
    )
    parser.add_argument("--interval", action="store_true", help="add the limits lower and upper")
    parser.add_argument(
        "--simultaneous", action="store_true", help="add limits that hold at all rows together"
    )
    _add_mean_options(parser)
    options.add_outputs(parser, "the target with a prediction", plot=True, report=True)
    parser.set_defaults(writes_rows=True)


def _declare_mean(parser: ArgumentParser) -> None:
    """Estimate a population's mean: overall, by domain, or with a covariate varied.

    bandwise mean schools.csv --x meals --y api00 --weights pw --clusters dnum --by stype
    """
    _add_sample_options(parser)
    _add_mean_options(parser)
    parser.add_argument(
        "--partial-dependence", metavar="COLUMN", help="set this covariate to each of --values"
    )
    parser.add_argument("--values", nargs="+", metavar="VALUE", help="default: its levels or range")
    options.add_outputs(parser, "a row for each estimate", plot=True)


def _add_mean_options(parser: ArgumentParser) -> None:
    options.add_level(parser)
    parser.add_argument(
        "--fixed-target", action="store_true", help="the target is a census or a scenario"
    )
    options.add_single_column(parser, "--by", "estimate the mean in each of its domains")
    options.add_design_options(parser, "target-")


def _declare_effect(parser: ArgumentParser) -> None:
    """Estimate a treatment effect, or split the gap between two groups.

    bandwise effect wage1.csv --x educ --x exper --y wage --group gender --treated female
    """
    parser.add_argument("file", help=_FILE_HELP)
    options.add_columns(parser)
    parser.add_argument("--group", metavar="COLUMN", required=True, help="tells the groups apart")
    parser.add_argument("--treated", metavar="VALUE", required=True, help="the treated group")
    parser.add_argument("--control", metavar="VALUE", help="the controls, among several groups")
    parser.add_argument("--estimand", help="att (default), atc or ate")
    options.add_single_column(parser, "--cluster", "short for one --clusters")
    options.add_single_column(parser, "--by", "add the effect in each of its subgroups")
    parser.add_argument("--fixed-target", action="store_true", help="condition on the covariates")
    parser.add_argument(
        "--balance", action="store_true", help="add the balance table, and to --out the weights"
    )
    parser.add_argument("--decompose", action="store_true", help="add each covariate's part")
    parser.add_argument(
        "--statistics",
        nargs="+",
        metavar="S",
        help="split the gaps in these quantiles, variance or gini",
    )
    parser.add_argument(
        "--plot-kind",
        choices=("fits", "balance", "overlap", "subgroups", "decomposition", "distributions"),
        default="fits",
        metavar="KIND",
        help="what --plot draws: fits (default), balance, overlap, subgroups, decomposition "
        "or distributions",
    )
    _add_stream_option(parser)
    options.add_design_options(parser)
    options.add_level(parser)
    options.add_suffix(parser)
    options.add_fit_options(parser)
    options.add_read_options(parser)
    options.add_outputs(parser, "the rows with their counterfactual", plot=True, report=True)


def _declare_impute(parser: ArgumentParser) -> None:
    """Fill in missing values: by default in every incomplete column, from all the others.

    bandwise impute airquality.csv --draws 20 --seed 1 --out draws.csv
    """
    parser.add_argument("file", help=_FILE_HELP)
    parser.add_argument(
        "--derived",
        action="append",
        default=[],
        metavar="COLUMN=FORMULA",
        help="compute this column from the completed ones, as in bmi=wgt/hgt^2",
    )
    parser.add_argument(
        "--convergence", action="store_true", help="--plot the chain, not the imputed values"
    )
    _add_completion_options(parser, "a column to fill in", required=False)


def _declare_match(parser: ArgumentParser) -> None:
    """Bring columns from a donor survey to a recipient.

    bandwise match --donor a.csv --recipient b.csv --x age --y income --out matched.csv
    """
    parser.add_argument("file", nargs="?", help="the donor, in place of --donor")
    parser.add_argument("--donor", metavar="FILE", help=_FILE_HELP)
    parser.add_argument("--recipient", metavar="FILE", required=True, help="gains the columns")
    options.add_list(parser, "--by", "match only within its classes; repeat it for several")
    parser.add_argument("--target-weights", metavar="COLUMN", help="the recipient's weights")
    parser.add_argument(
        "--donor-id", metavar="COLUMN", help="add the donor's column, or else its row's index"
    )
    parser.add_argument(
        "--evaluate", action="store_true", help="compare the result with the donor, as --plot does"
    )
    _add_completion_options(parser, "a column to bring", required=True)


def _declare_pool(parser: ArgumentParser) -> None:
    """Combine the estimates from multiply imputed data sets by Rubin's rules.

    bandwise pool fits.csv --term term --estimates estimate --se std.error --complete-df 150
    """
    parser.add_argument("file", help=f"a row for each imputation: {_FILE_HELP}")
    options.add_list(parser, "--estimates", "an estimate; repeat it for several", required=True)
    options.add_list(parser, "--variances", "the squared standard error of each")
    options.add_list(parser, "--se", "the standard error of each, in place of --variances")
    parser.add_argument("--term", metavar="COLUMN", help="names the estimate that a row holds")
    parser.add_argument(
        "--complete-df", type=float, metavar="DF", help="of one analysis (default: infinite)"
    )
    options.add_level(parser)
    options.add_read_options(parser)
    options.add_outputs(parser, "the pooled estimates", plot=True)


def _add_completion_options(parser: ArgumentParser, response: str, required: bool) -> None:
    options.add_columns(parser, f"{response}; repeat it for several", required)
    options.add_draws(parser)
    options.add_suffix(parser)
    options.add_fit_options(parser)
    options.add_read_options(parser)
    options.add_outputs(parser, "the completed rows", plot=True)
    parser.set_defaults(writes_rows=True)


def _declare_sizer(parser: ArgumentParser) -> None:
    """Map where the curve significantly rises or falls, at every bandwidth.

    bandwise sizer mcycle.csv --x times --y accel --plot map.png
    """
    parser.add_argument("file", help=_FILE_HELP)
    options.add_columns(parser)
    parser.add_argument(
        "--bandwidths", type=float, nargs="+", metavar="H", help="the map's rows (default: 21)"
    )
    parser.add_argument("--points", type=int, help="evaluation points along x (default: 400)")
    options.add_level(parser)
    options.add_window_options(parser, "1 (default) to 3")
    options.add_read_options(parser)
    options.add_outputs(parser, "the map", plot=True)


def _declare_study(parser: ArgumentParser) -> None:
    """Compare selectors with the best bandwidth, by simulation.

    bandwise study --selectors cv detail --figures marron
    """
    parser.add_argument("--runs", type=int, help="the number of samples (default: 100)")
    parser.add_argument("--seed", type=int, help="(default: 0)")
    parser.add_argument(
        "--selectors", nargs="+", action="extend", metavar="NAME", help="(default: cv)"
    )
    parser.add_argument(
        "--sizes", type=int, nargs="+", metavar="N", help="measure the rate at these"
    )
    parser.add_argument("--figures", metavar="DIR", help="draw ten runs that are picked by rule")
    group = parser.add_argument_group("what is simulated (default: Marron's example)")
    group.add_argument("--n", type=int, help="the rows of a sample")
    group.add_argument("--curve", metavar="FORMULA", help="the true mean, such as 'sin(2*pi*x)'")
    group.add_argument("--noise", metavar="FORMULA", help="the errors' standard deviation")
    group.add_argument("--design", help="regular, uniform, central, left or right")
    group.add_argument("--target", metavar="DESIGN", help="where the error is measured")
    group.add_argument("--degree", type=int, help="0 to 3")
    group.add_argument("--kernel", help="biweight, gaussian, ...")
    group.add_argument("--period", help="a number, none or auto")
    group.add_argument("--raw", action="store_true", help="Priestley and Chao's unscaled weights")
    group.add_argument(
        "--search", type=float, nargs=2, metavar=("LOW", "HIGH"), help="the bandwidths searched"
    )
    options.add_outputs(parser, "a row for each run", plot=True)


def _declare_demo(parser: ArgumentParser) -> None:
    """Predict what job trainees would earn, from a population survey.

    bandwise demo
    """
    options.add_outputs(parser, "the trainees with a prediction", plot=True, report=True)
    parser.set_defaults(plot="bandwise-demo.png")


COMMANDS: dict[str, Callable[[ArgumentParser], None]] = {
    "fit": _declare_fit,
    "predict": _declare_predict,
    "mean": _declare_mean,
    "effect": _declare_effect,
    "impute": _declare_impute,
    "match": _declare_match,
    "pool": _declare_pool,
    "sizer": _declare_sizer,
    "study": _declare_study,
    "demo": _declare_demo,
}
