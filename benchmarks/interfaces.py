"""Each job through each interface, beside the fastest peer, for tables of several shapes.

`python -m benchmarks.interfaces 5000,20 5000,10,300` runs other rows, covariates and levels.
"""

import sys
import tempfile
import warnings

import dask.dataframe as dd
import numpy as np

import bandwise as bw
from benchmarks.job_peers import TIMEOUT_SECONDS, time_peers
from benchmarks.tables import print_table
from benchmarks.timing import format_duration, time_long_job
from benchmarks.workloads import (
    COMMANDS,
    ArrayWorkload,
    FrameWorkload,
    Shape,
    list_command_jobs,
    simulate_tables,
)

SHAPES = [
    Shape(200, 1),
    Shape(1_000_000, 1),
    Shape(200, 3),
    Shape(3000, 10),
    Shape(30_000, 10, 2000),
    Shape(1_000_000, 10),
    Shape(30_000, 50),
    Shape(5000, 200),
]
MIN_SECONDS_PER_CELL = 0.5


def list_interface_jobs(tables, directory):
    """Return the jobs that each interface supports."""
    arrays, polars = ArrayWorkload(tables, directory), FrameWorkload(tables, directory)
    frames = {name: table.to_pandas() for name, table in tables.items()}
    partitions = {name: dd.from_pandas(f, npartitions=4).persist() for name, f in frames.items()}
    pandas = FrameWorkload(frames, directory)
    return {
        "pandas": pandas.list_jobs() | pandas.list_filling_jobs(),
        "polars": polars.list_jobs() | polars.list_filling_jobs(),
        "arrays": arrays.list_jobs(),
        "scikit-learn": {"predict": arrays.predict_with_regressor},
        "Dask": FrameWorkload(partitions, directory).list_jobs(),
        "command": list_command_jobs(tables, directory),
    }


def format_peer(name, peer_time, time):
    if peer_time is None:
        return f"{name}, over {TIMEOUT_SECONDS / time:.3g}x"
    return f"{name}, {peer_time / time:.2g}x" if np.isfinite(peer_time) else f"{name} fails"


def time_shape(shape, directory):
    tables = simulate_tables(shape)
    interfaces = list_interface_jobs(tables, directory)
    peers = time_peers(ArrayWorkload(tables, directory))

    def build_row(job):
        times = {
            interface: time_long_job(jobs[job], MIN_SECONDS_PER_CELL)
            for interface, jobs in interfaces.items()
            if job in jobs
        }
        cells = [format_duration(times[name]) if name in times else "" for name in interfaces]
        return [job, *cells, format_peer(*peers[job], times["pandas"]) if job in peers else ""]

    print_table([str(shape), *interfaces, "peer over pandas"], map(build_row, COMMANDS))


def main(shapes):
    warnings.simplefilter("ignore", bw.SupportWarning)
    with tempfile.TemporaryDirectory() as directory:
        for shape in (Shape(300, 1), Shape(300, 3, 40)):  # Compiles, or loads the cache
            interfaces = list_interface_jobs(simulate_tables(shape), directory)
            for interface in ("pandas", "scikit-learn", "Dask"):
                for job in interfaces[interface].values():
                    job()
        for shape in shapes:
            time_shape(shape, directory)


if __name__ == "__main__":
    main([Shape(*map(int, text.split(","))) for text in sys.argv[1:]] or SHAPES)
