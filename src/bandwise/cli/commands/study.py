"""bandwise study"""

from argparse import Namespace

import bandwise as bw
from bandwise._utils.errors import InputError
from bandwise.cli.arguments import get_specified
from bandwise.cli.outputs import Outputs


def run_command(args: Namespace, outputs: Outputs) -> None:
    options = get_specified(args, "runs", "seed", "selectors", "n", "sizes", "search", "raw")
    options |= get_specified(args, "curve", "design", "noise", "target", "degree", "kernel")
    if args.period:
        options["period"] = _parse_period(args.period)
    study = bw.study(**options)
    outputs.write_result(study)
    if args.figures:
        study.figures(args.figures)
        outputs.add_message(f"Wrote the figures in {args.figures}")


def _parse_period(text: str) -> float | str | None:
    keywords = {"none": None, "auto": "auto"}
    try:
        return keywords[text.lower()] if text.lower() in keywords else float(text)
    except ValueError:
        raise InputError(f"--period must be a number, none or auto, not {text!r}") from None
