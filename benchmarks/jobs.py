"""What each job costs beside the fit and its predictions, and how that grows with the rows."""

import tempfile
import warnings

import bandwise as bw
from benchmarks.tables import print_table
from benchmarks.timing import format_duration, measure_peak_bytes, time_long_job
from benchmarks.workloads import COMMANDS, FrameWorkload, Shape, simulate_tables

REFERENCE_SHAPE = Shape(200_000, 10)
GROWTH_ROWS, GROWTH_COVARIATES = (100_000, 1_000_000), (1, 10)


def list_jobs(shape, directory):
    workload = FrameWorkload(simulate_tables(shape), directory)
    jobs = workload.list_jobs() | workload.list_filling_jobs()
    return [jobs[name] for name in COMMANDS]


def measure_growth(covariate_count, directory):
    """Return each job's ratios of time and of peak allocated memory, and that peak in MB."""
    small, large = (
        [
            (time_long_job(job), measure_peak_bytes(job))
            for job in list_jobs(Shape(row_count, covariate_count), directory)
        ]
        for row_count in GROWTH_ROWS
    )
    pairs = zip(small, large, strict=True)
    return [f"{b[0] / a[0]:.1f}x, {b[1] / a[1]:.1f}x ({b[1] / 1e6:,.0f} MB)" for a, b in pairs]


def main():
    warnings.simplefilter("ignore", bw.SupportWarning)
    with tempfile.TemporaryDirectory() as directory:
        for covariate_count in GROWTH_COVARIATES:  # Compiles, or loads the cache
            for job in list_jobs(Shape(1000, covariate_count), directory):
                job()
        times = [time_long_job(job, 3) for job in list_jobs(REFERENCE_SHAPE, directory)]
        costs = [f"{format_duration(time)} ({time / times[0]:.1f}x)" for time in times]
        growth = [measure_growth(count, directory) for count in GROWTH_COVARIATES]
    header = ["Job", str(REFERENCE_SHAPE), *(f"Growth, by {d}" for d in GROWTH_COVARIATES)]
    print_table(header, zip(COMMANDS, costs, *growth, strict=True))


if __name__ == "__main__":
    main()
