"""bandwise sizer"""

from argparse import Namespace

import bandwise as bw
from bandwise.cli.arguments import get_covariates, get_fit_options, get_response, get_specified
from bandwise.cli.inputs import open_source
from bandwise.cli.outputs import Outputs


def run_command(args: Namespace, outputs: Outputs) -> None:
    data = open_source(args, args.file, {get_response(args): "number"}).read_columns()
    options = get_specified(args, "bandwidths", "points", "level") | get_fit_options(args)
    result = bw.sizer(get_covariates(args), get_response(args), data=data, **options)
    outputs.write_result(result)
