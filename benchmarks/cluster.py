"""Ten covariates on a Dask cluster that loses a worker: memory, time, and agreement.

`python -m benchmarks.cluster 5e6` runs a smaller size. Partitions are generated as they are read.
"""

import os
import resource
import signal
import sys
import tempfile
import time
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
from dask.distributed import Client, LocalCluster

import bandwise as bw
from benchmarks.tables import print_table

PARTITION_ROWS, AGREEMENT_ROWS = 250_000, 1_000_000
NAMES = [*(f"x{j}" for j in range(9)), "region"]
TRUE_EFFECT = 1.0


def generate_partition(seed, row_count):
    rng = np.random.default_rng(seed)
    x, region = rng.uniform(-1, 1, (9, row_count)), rng.integers(0, 5, row_count)
    is_treated = rng.random(row_count) < 1 / (1 + np.exp(1 - x[0] - x[1] * x[2]))
    mean = np.sin(3 * x[0]) + x[1] * x[2] + x[3] ** 2 + 0.5 * x[4] + 0.3 * region
    y = mean + TRUE_EFFECT * is_treated + rng.normal(size=row_count)
    return pd.DataFrame(dict(zip(NAMES, [*x, region], strict=True)) | {"d": is_treated, "y": y})


def read_partition(index, log_directory, fatal_index):
    """Log the read and the worker's usage. The third read of `fatal_index` kills its worker."""
    with Path(log_directory, f"partition-{index}").open("a") as log:
        log.write(".")
        read_count = log.tell()
    record_usage(log_directory)
    if index == fatal_index and read_count == 3:
        Path(log_directory, f"killed-{os.getpid()}").touch()
        os.kill(os.getpid(), signal.SIGKILL)
    return generate_partition(index, PARTITION_ROWS)


def measure_peak_megabytes():
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak / (1e6 if sys.platform == "darwin" else 1e6 / 1024)


def record_usage(log_directory):
    Path(log_directory, f"worker-{os.getpid()}").write_text(str(measure_peak_megabytes()))


def list_jobs(data):
    """Return the jobs by name. Both estimate the controls' outcome for the treated rows."""
    options = {"data": data[~data.d], "target": data[data.d], "categorical": "region"}
    return {
        "`smooth` with a target, and `mean`": lambda: bw.smooth(NAMES, "y", **options).mean(),
        "`counterfactual`": lambda: bw.counterfactual(
            NAMES, "y", data=data, group="d", treated=True, categorical="region"
        ),
    }


def run_on_cluster(name, row_count):
    """Run one job on a new cluster, and return its result and a table row of its costs."""
    count, start = row_count // PARTITION_ROWS, time.perf_counter()
    options = {"n_workers": 2, "threads_per_worker": 1, "memory_limit": "2GB"}
    options["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with tempfile.TemporaryDirectory() as directory:
        meta = generate_partition(0, 0)
        data = dd.from_map(read_partition, range(count), args=[directory, count // 2], meta=meta)
        with LocalCluster(host="127.0.0.1", **options) as cluster, Client(cluster) as client:
            result = list_jobs(data)[name]()
            client.run(record_usage, directory)
        peaks = [float(path.read_text()) for path in Path(directory).glob("worker-*")]
        read_count = sum(path.stat().st_size for path in Path(directory).glob("partition-*"))
        lost_count = len(list(Path(directory).glob("killed-*")))
    costs = (
        f"{read_count / count:.1f}",
        f"{time.perf_counter() - start:.0f} s",
        f"{max(peaks):.0f}",
        f"{measure_peak_megabytes():.0f}",
        lost_count,
    )
    return result, costs


def main(row_count):
    names, rows = list(list_jobs(generate_partition(0, 0))), []
    for name in names:
        result, costs = run_on_cluster(name, row_count)
        rows.append((name, f"{result.estimate:.5f} ± {result.se:.5f}", *costs))
    header = ("estimate ± se", "passes", "time", "worker MB", "client MB", "workers lost")
    print_table((f"{row_count:,} rows by 10", *header), rows)

    seeds, rows = range(AGREEMENT_ROWS // PARTITION_ROWS), []
    frame = pd.concat([generate_partition(seed, PARTITION_ROWS) for seed in seeds])
    for name in names:
        expected, (result, costs) = list_jobs(frame)[name](), run_on_cluster(name, AGREEMENT_ROWS)
        difference = abs(result.estimate - expected.estimate) / expected.se
        rows.append((name, f"{difference:.1e}", f"{result.se / expected.se:.4f}", costs[-1]))
    header = ("difference / se", "ratio of se", "workers lost")
    print_table((f"{AGREEMENT_ROWS:,} rows, cluster against memory", *header), rows)


if __name__ == "__main__":
    main(int(float(sys.argv[1])) if sys.argv[1:] else 50_000_000)
