"""A saved fit, and a target file whose columns are read as the fit's source was."""

from argparse import Namespace
from datetime import UTC, datetime, time, timedelta
from typing import Any

import polars as pl

import bandwise as bw
from bandwise._utils.errors import InputError
from bandwise.api.fit import get_model
from bandwise.cli.arguments import get_design, get_fit_options
from bandwise.cli.samples import FileSample, read_target
from bandwise.data.covariate import Covariate
from bandwise.estimators.model import FittedModel
lazy from bandwise.api.storage import UnsavedRows


def load_fit_and_target(args: Namespace) -> tuple[bw.Fit, FileSample]:
    if args.x or args.y or get_fit_options(args) or get_design(args):
        raise InputError("--model fixes the columns, weights, design and smoothing options")
    if bool(args.file) == bool(args.target):
        raise InputError("--model takes one file to predict for, as --target FILE")
    schema = get_model(fit := bw.load_fit(args.model)).schema
    columns = [_build_example_column(covariate) for covariate in schema.covariates]
    args.x, args.target = schema.names, args.target or args.file
    return fit, read_target(args, {column.name: column for column in columns})


def has_means(model: FittedModel) -> bool:
    """An adaptive fit to streamed rows is saved without them, and its means need them."""
    is_adaptive = model.estimator.name == "adaptive"
    return not (is_adaptive and isinstance(model.source.rows, UnsavedRows))


def _build_example_column(covariate: Covariate) -> pl.Series:
    if not covariate.is_continuous:
        return pl.Series(covariate.name, covariate.levels, strict=False)
    examples: dict[str | None, Any] = {
        "date": datetime(2000, 1, 1, tzinfo=UTC if covariate.is_zoned else None),
        "duration": timedelta(0),
        "time of day": time(0),
    }
    return pl.Series(covariate.name, [examples.get(covariate.temporal_type, 0.0)])
