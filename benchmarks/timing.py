"""Timers for Python and for the peers in R, on the same rows."""

import json
import os
import subprocess
import sys
import tempfile
import time
import tracemalloc
from pathlib import Path

import numpy as np

# Each selects a bandwidth, fits, and predicts at `at`.
R_PEERS = {
    "KernSmooth": "f <- KernSmooth::locpoly(x, y, degree = 1, "
    "bandwidth = KernSmooth::dpill(x, y)); approx(f$x, f$y, at)",
    "lokern": "lokern::glkerns(x, y, x.out = sort(at), x.inOut = FALSE)",
    "bam": "predict(mgcv::bam(y ~ s(x, bs = 'cr'), discrete = TRUE), data.frame(x = at))",
    "np": "options(np.messages = FALSE); np::npreg(np::npregbw(xdat = x, ydat = y, "
    "regtype = 'll'), txdat = x, tydat = y, exdat = at)",
}
# A child inherits its parent's peak memory, so a small process starts the job and measures it.
MEASURE = """
import resource, subprocess, sys
subprocess.run([sys.executable, *sys.argv[1:]], check=True)
peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
print(peak * (1 if sys.platform == "darwin" else 1024))
"""


def time_jobs(jobs, budget=0.6):
    """Each job's fastest run, as other load only ever adds time.

    The jobs take turns, so that all meet the same load, for about `budget` seconds each.
    """
    best, spent, turns = dict.fromkeys(jobs, np.inf), 0.0, 0
    while spent < len(jobs) * (budget if turns >= 4 else 15):
        for name, job in jobs.items():
            turn = time.perf_counter()
            while (start := time.perf_counter()) - turn < budget / 8:
                job()
                best[name] = min(best[name], time.perf_counter() - start)
            spent += start - turn
        turns += 1
    return best


def time_job(job, budget=0.6):
    return time_jobs({"job": job}, budget)["job"]


def time_long_job(job, min_seconds=1.0):
    """The fastest of the runs that fill `min_seconds`. A slow job runs once, so warm it up."""
    times = []
    while sum(times) < min_seconds:
        start = time.perf_counter()
        job()
        times.append(time.perf_counter() - start)
    return min(times)


def measure_peak_bytes(job):
    tracemalloc.start()
    job()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def measure_process(*arguments):
    """The output lines of Python run with these arguments, its time, and its peak memory in MB."""
    start = time.perf_counter()
    command = [sys.executable, "-c", MEASURE, *map(str, arguments)]
    *lines, peak = subprocess.run(command, check=True, capture_output=True).stdout.splitlines()
    return lines, format_duration(time.perf_counter() - start), f"{int(peak) / 1e6:.0f}"


def limit_child_threads():
    """Give child processes one thread each: several with a thread per core are much slower."""
    os.environ.update(OPENBLAS_NUM_THREADS="1", OMP_NUM_THREADS="1", NUMBA_NUM_THREADS="1")


def run_r(script, timeout=None, **arrays):
    """Run R with each array as a numeric vector, and return the JSON of its last value."""
    with tempfile.TemporaryDirectory() as directory:
        lines = []
        for name, values in arrays.items():
            np.asarray(values, float).tofile(Path(directory, name))
            lines.append(f"{name} <- readBin('{name}', 'double', {np.size(values)})")
        lines.append(f"out <- {{{script}}}")
        lines.append("writeLines(jsonlite::toJSON(out, digits = NA, na = 'null'), 'out.json')")
        Path(directory, "job.R").write_text("\n".join(lines))
        command = ["Rscript", "job.R"]
        subprocess.run(command, cwd=directory, check=True, capture_output=True, timeout=timeout)
        return json.loads(Path(directory, "out.json").read_text())


def time_r_expressions(peers, budget=0.6, timeout=None, **arrays):
    """As `time_job`, for a dict of R expressions. A peer that fails takes infinitely long."""
    script = f"""
    once <- function(job) {{ start <- Sys.time(); job(); as.numeric(Sys.time() - start, "secs") }}
    timed <- function(job) tryCatch({{
      times <- once(job)
      while (sum(times[-1]) < {budget} && times[1] < 5 && length(times) < 200)
        times <- c(times, once(job))
      min(times)
    }}, error = function(e) NA)
    c({", ".join(f"timed(function() {{ {code} }})" for code in peers.values())})"""
    times = run_r(script, timeout, **arrays)
    return {name: time or np.inf for name, time in zip(peers, times, strict=True)}


def format_duration(time):
    if not np.isfinite(time):
        return "fails"
    return f"{time * 1e3:.3g} ms" if time < 1 else f"{time:.3g} s"
