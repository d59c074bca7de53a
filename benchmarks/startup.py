"""How long each command takes on 500 rows: warm, and compiling as the first after installation."""

import os
import subprocess
import sys
import tempfile
import time

from benchmarks.tables import print_table
from benchmarks.timing import format_duration, time_long_job
from benchmarks.workloads import COMMANDS, Shape, list_command_jobs, simulate_tables

SHAPES = Shape(250, 1), Shape(250, 10, 5)  # Each has twice as many rows in its two groups.
MIN_WARM_SECONDS = 2


def time_first_use(job):
    """Return the time that compiling adds with an empty cache, and the time with a full one."""
    with tempfile.TemporaryDirectory() as cache_directory:
        os.environ["NUMBA_CACHE_DIR"], start = cache_directory, time.perf_counter()
        job()
        cold, warm = time.perf_counter() - start, time_long_job(job, MIN_WARM_SECONDS)
    return format_duration(cold - warm), format_duration(warm)


def time_python(*arguments):
    command = [sys.executable, *arguments]
    return time_long_job(lambda: subprocess.run(command, check=True, capture_output=True))


def main():
    os.environ["PYTHONDONTWRITEBYTECODE"] = ""  # An installed package has its bytecode.
    header, columns = ["Job"], []
    for shape in SHAPES:
        with tempfile.TemporaryDirectory() as directory:
            jobs = list_command_jobs(simulate_tables(shape), directory)
            columns += zip(*map(time_first_use, jobs.values()), strict=True)
        header += [f"Compiling, by {shape.covariate_count}", "Warm"]
    print_table(header, zip(COMMANDS, *columns, strict=True))
    usage, numpy = time_python("-m", "bandwise", "--help"), time_python("-c", "import numpy")
    print(f"`bandwise --help` takes {usage / numpy:.2f} times as long as `import numpy`.\n")


if __name__ == "__main__":
    main()
