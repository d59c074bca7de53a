"""bandwise fit"""

from argparse import Namespace

import polars as pl

import bandwise as bw
from bandwise.api.fit import get_model
from bandwise.cli.arguments import get_response
from bandwise.cli.outputs import Outputs
from bandwise.cli.samples import build_smooth_arguments, read_samples


def run_command(args: Namespace, outputs: Outputs) -> None:
    source, target = read_samples(args)
    options = build_smooth_arguments(args, source, target)
    model = get_model(fit := bw.smooth(**options))

    def compute_fitted(frame: pl.DataFrame) -> pl.DataFrame:
        values = pl.Series("fitted", model.predict(model.encode_x(frame)), nan_to_null=True)
        observed = frame[get_response(args)].cast(pl.Float64)
        return pl.DataFrame([values, (observed - values).alias("residual")])

    outputs.write_extended(source.table, map(compute_fitted, source.iter_frames()))
    outputs.write_report(fit)
    if args.save:
        fit.save(outputs.temporary_paths[args.save])
    if args.compare:
        excluded = ("bandwidth", "local", "degree", "estimator", "bounds", "design")
        shared = {name: value for name, value in options.items() if name not in excluded}
        comparison = bw.compare(**shared, degree=fit.degree)
        outputs.write_plot(comparison)
        outputs.add_result(fit, compare=comparison)
    else:
        outputs.write_plot(fit)
        outputs.add_result(fit)
