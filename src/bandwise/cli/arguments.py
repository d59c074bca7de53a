"""Parsed options as arguments of the Python functions."""

from argparse import Namespace
from typing import Any

from bandwise._utils.errors import InputError
lazy from bandwise.data.survey import SurveyDesign
lazy from bandwise.estimators.options import FitOptions

DESIGN_CODES, DESIGN_NUMBERS = ("strata", "clusters"), ("population_size", "replicate_weights")


def get_specified(args: Namespace, *names: str) -> dict[str, Any]:
    """Return the options that were given, so that only the Python function defines defaults."""
    return {name: value for name in names if (value := getattr(args, name, None)) is not None}


def get_covariates(args: Namespace) -> str | list[str]:
    return args.x[0] if len(args.x) == 1 else args.x


def get_response(args: Namespace) -> str:
    if len(args.y) > 1:
        raise InputError(f"bandwise {args.command} takes one --y")
    return args.y[0]


def get_orders(args: Namespace) -> dict[str, list[str]]:
    """The ordered columns, each with its levels from low to high if the user listed them."""
    pairs = ((item, "") if item in args.x else item.partition("=")[::2] for item in args.ordered)
    return {name: [each.strip() for each in levels.split(",") if each] for name, levels in pairs}


def get_fit_options(args: Namespace) -> dict[str, Any]:
    """The options of `smooth` that the commands share."""
    options = get_specified(args, "weights", "degree", "kernel", "local", "estimator", "bounds")
    if args.bandwidth:
        options["bandwidth"] = _parse_column_values(args.bandwidth, "--bandwidth")
    if args.period:
        options["period"] = _parse_column_values(args.period, "--period")
    if args.categorical:
        options["categorical"] = args.categorical
    if args.ordered:
        options["ordered"] = list(get_orders(args))
    return options


def get_estimator(args: Namespace) -> str:
    """The estimator that the options name or imply, or "auto"."""
    options = get_fit_options(args)
    degree, kernel, local = map(options.get, ("degree", "kernel", "local"))
    bandwidth, estimator = options.get("bandwidth", "auto"), options.get("estimator", "auto")
    resolved = FitOptions.from_arguments(degree, kernel, bandwidth, None, local, (), (), estimator)
    return resolved.estimator


def get_design(args: Namespace, prefix: str = "") -> SurveyDesign | None:
    """`prefix` is "target_" for the design of the target."""
    names = (*DESIGN_CODES, *DESIGN_NUMBERS, "replicate_scale")
    values: dict[str, Any] = {name: getattr(args, prefix + name, None) for name in names}
    return SurveyDesign(**values) if any(v is not None for v in values.values()) else None


def _parse_column_values(items: list[str], flag: str) -> Any:
    """One value, a list in the order of the covariates, or a dict by column."""
    names, _, texts = zip(*(item.rpartition("=") for item in items), strict=True)
    values = [parse_number_or_text(text) for text in texts]
    if all(names):
        return dict(zip(names, values, strict=True))
    if any(names):
        raise InputError(f"name the column in every {flag}, or in none")
    return values[0] if len(values) == 1 else values


def parse_number_or_text(text: str) -> float | str:
    try:
        return float(text)
    except ValueError:
        return text
