"""bandwise predict"""

import warnings
from argparse import Namespace
from collections.abc import Iterator

import polars as pl

import bandwise as bw
from bandwise._utils.errors import InputError
from bandwise._utils.validation import read_probabilities
from bandwise.api.fit import get_model
from bandwise.cli.arguments import get_design, get_specified
from bandwise.cli.outputs import Outputs
from bandwise.cli.samples import FileSample, build_smooth_arguments, read_samples
from bandwise.cli.saved_fit import has_means, load_fit_and_target
from bandwise.data.batches import Batches


def run_command(args: Namespace, outputs: Outputs) -> None:
    if args.quantiles:
        read_probabilities(args.quantiles, "--quantiles")
    options = get_specified(args, "level", "fixed_target", "by")
    if args.model:
        fit, target = load_fit_and_target(args)
        options |= {"x": target.data, "weights": args.target_weights}
    else:
        fit, target = _fit_source(args)
    parts = {}
    if has_means(get_model(fit)):
        parts["mean"] = fit.mean(**options, target_design=get_design(args, "target_"))
    outputs.write_extended(target.table, _iter_predictions(args, fit, target))
    outputs.write_report(fit)
    if args.quantiles:
        outputs.write_plot(fit, "plot_quantiles", probabilities=args.quantiles)
    else:
        outputs.write_plot(fit)
    outputs.add_result(fit, **parts)


def _fit_source(args: Namespace) -> tuple[bw.Fit, FileSample]:
    required = {"file": args.file, "--x": args.x, "--y": args.y, "--target": args.target}
    if missing := [name for name, value in required.items() if not value]:
        raise InputError(f"without --model, these arguments are required: {', '.join(missing)}")
    source, target = read_samples(args)
    assert target is not None
    return bw.smooth(**build_smooth_arguments(args, source, target)), target


def _iter_predictions(args: Namespace, fit: bw.Fit, target: FileSample) -> Iterator[pl.DataFrame]:
    if not isinstance(target.data, Batches):
        yield _predict_columns(args, fit, target.data)
        return
    for frame in target.iter_frames():
        with warnings.catch_warnings(record=True) as caught:
            columns = _predict_columns(args, fit, frame)
        for warning in caught:
            # A count for one batch would mean nothing to the user.
            message = "some evaluation points are outside the support of x, and are extrapolated"
            is_unsupported = warning.category is bw.SupportWarning
            warnings.warn(message if is_unsupported else warning.message, stacklevel=1)
        yield columns


def _predict_columns(args: Namespace, fit: bw.Fit, frame: pl.DataFrame) -> pl.DataFrame:
    columns = {"prediction": fit.predict(frame)}
    if args.interval or args.simultaneous:
        options = get_specified(args, "level", "simultaneous")
        columns["lower"], columns["upper"] = fit.interval(frame, **options)
    if args.quantiles:
        quantiles = fit.predict_quantiles(frame, probabilities=args.quantiles)
        columns |= {f"quantile_{p}": quantiles[:, j] for j, p in enumerate(args.quantiles)}
    if args.derivative:
        slopes = fit.predict(frame, derivative=args.derivative)
        if slopes.ndim == 1:
            columns["derivative"] = slopes
        else:
            names = get_model(fit).schema.continuous_names
            columns |= {f"derivative_{name}": slopes[:, j] for j, name in enumerate(names)}
    return pl.DataFrame(columns, nan_to_null=True)
