"""Coverage and width of the intervals, and the effect's error beside its rivals', by simulation.

python -m benchmarks.coverage [--runs 1000] [--processes 2] [--settings TEXT ...]
"""

import argparse
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np

import bandwise as bw
from benchmarks.tables import print_table
from benchmarks.timing import limit_child_threads
from tests.suite import inference_settings
from tests.suite.simulation import SETTINGS, simulate_run, summarize_runs


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=1000, help="for each setting")
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--processes", type=int, default=2)
    parser.add_argument(
        "--settings", nargs="+", default=[""], help="run those whose name contains one of these"
    )
    return parser.parse_args()


def main():
    args = parse_arguments()
    seeds = range(args.first_seed, args.first_seed + args.runs)
    settings, names = (
        [each for each in group if any(text in str(each) for text in args.settings)]
        for group in (SETTINGS, inference_settings.SETTINGS)
    )
    ignore_warnings = partial(warnings.simplefilter, "ignore", bw.SupportWarning)
    limit_child_threads()
    with ProcessPoolExecutor(args.processes, initializer=ignore_warnings) as pool:

        def simulate_runs(run, setting):
            return list(pool.map(partial(run, setting), seeds, chunksize=10))

        if results := [
            summarize_runs(simulate_runs(simulate_run, setting)) for setting in settings
        ]:
            rows = [[key, *(np.round(result[key], 3) for result in results)] for key in results[0]]
            print_table(["", *map(str, settings)], rows)
        summaries = (
            inference_settings.summarize_runs(simulate_runs(inference_settings.run_setting, name))
            for name in names
        )
        print_table(
            ["Setting", *inference_settings.COLUMNS],
            ([n, *(round(v, 3) for v in s)] for n, s in zip(names, summaries, strict=True)),
        )


if __name__ == "__main__":
    main()
