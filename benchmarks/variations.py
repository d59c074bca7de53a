"""Every option and shape of x at a million rows, over the plain Gaussian case; growth with n.

Every job times the kernel estimator, with `bandwidth="risk"` unless it names another selector.
"""

import warnings
from functools import partial

import numpy as np

import bandwise as bw
from benchmarks.tables import print_table
from benchmarks.timing import format_duration, measure_peak_bytes, time_jobs

SHAPES = {
    "uniform": lambda rng, n: rng.random(n),
    "lognormal": lambda rng, n: rng.lognormal(0, 1, n) / 5,
    "tied": lambda rng, n: rng.integers(0, 80, n) / 80,
    "clustered": lambda rng, n: rng.normal(rng.choice([0.1, 0.6, 500], n), 0.08),
}
KERNELS = ("epanechnikov", "biweight", "triweight", "triangular", "tricube", "uniform")
OPTIONS = {
    "plain": {},
    **{f"degree {d}": {"degree": d} for d in (0, 2, 3, "auto")},
    "weights": {"weights": True},
    "dates": {"dates": True},
    "period": {"period": 1.0},
    "local": {"local": True},
    "local, degree auto": {"local": True, "degree": "auto"},
    **{name: {"bandwidth": name} for name in ("cv", "aicc", "gcv", "rice", "plugin", "detail")},
    "bootstrap": {"bandwidth": "bootstrap", "degree": 0},
    **{name: {"kernel": name} for name in KERNELS},
    "tricube, degree 3, weights": {"kernel": "tricube", "degree": 3, "weights": True},
    "epanechnikov, cv": {"kernel": "epanechnikov", "bandwidth": "cv"},
}


def build_job(shape, n, targets, weights=False, dates=False, bandwidth="risk", **options):
    rng = np.random.default_rng(n)
    x, at = SHAPES[shape](rng, n), SHAPES[shape](rng, targets)
    phase = 2 * np.pi * x if "period" in options else 5 * np.log1p(np.abs(x - 500 * (x > 250) + 1))
    y = np.sin(phase) + 0.4 * rng.standard_normal(n)
    if weights:
        options["weights"] = rng.lognormal(0, 0.5, n)
    if dates:
        x, at = (np.datetime64("2020", "us") + (1e12 * v).astype("m8[us]") for v in (x, at))
    return lambda: bw.smooth(x, y, target=at, bandwidth=bandwidth, **options).predict()


def time_options_and_shapes(targets, n=1_000_000):
    rows, plain = [], build_job("uniform", n, targets)
    for name, options in OPTIONS.items():
        jobs = {shape: build_job(shape, n, targets, **options) for shape in SHAPES}
        times = time_jobs(jobs | {"plain": plain})
        base = times.pop("plain")
        rows.append([name, *(f"{time / base:.1f}" for time in times.values())])
    print_table([f"{targets:,} targets; plain `risk` takes {format_duration(base)}", *SHAPES], rows)


def time_predictions(n=1_000_000):
    rows, knots = [], np.linspace(0, 1, 1000)
    for shape, draw in SHAPES.items():
        x, at = draw(np.random.default_rng(0), n), draw(np.random.default_rng(1), n)
        fit = bw.smooth(
            x, np.sin(5 * x) + np.random.default_rng(2).standard_normal(n), bandwidth="risk"
        )
        interpolate = partial(np.interp, at, np.quantile(at, knots), knots)
        time, interp = time_jobs({0: partial(fit.predict, at), 1: interpolate}).values()
        rows.append([shape, format_duration(time), f"{time / interp:.2f}"])
    print_table(["1,000,000 predictions, `risk`", "time", "over np.interp on 1,000 knots"], rows)


def time_extreme_skew(n=1_000_000):
    """A curve in log x needs a bandwidth of 2e-5 of the range, at which most bins are unbinned."""
    rng, rows = np.random.default_rng(14), []
    u, at, errors = rng.random(n), rng.random(1000), 0.4 * rng.standard_normal(n)
    x, y = np.exp(14 * u), np.sin(5 * u) + errors
    cases = {
        "plain": (u, y, at),
        "curve in x": (x, np.sin(5 * x / x.max()) + errors, np.exp(14 * at)),
        "curve in log x": (x, y, np.exp(14 * at)),
    }

    def fit_and_predict(bandwidth, x, y, target):
        return bw.smooth(x, y, target=target, bandwidth=bandwidth).predict()

    for bandwidth in ("auto", "risk"):
        jobs = {name: partial(fit_and_predict, bandwidth, *case) for name, case in cases.items()}
        plain, *skewed = time_jobs(jobs, budget=2).values()
        rows.append([bandwidth, format_duration(plain), *(f"{t / plain:.1f}x" for t in skewed)])
    print_table(["x = exp(14 u)", *cases], rows)


def measure_scaling():
    rows = []
    for shape in SHAPES:
        small, large = (build_job(shape, n, n) for n in (1_000_000, 10_000_000))
        times = time_jobs({"small": small, "large": large}, budget=2)
        time, memory = (
            times["large"] / times["small"],
            measure_peak_bytes(large) / measure_peak_bytes(small),
        )
        rows.append([shape, f"{time:.1f}", f"{memory:.1f}"])
    print_table(["1e7 over 1e6 rows and targets, `risk`", "time", "memory"], rows)


if __name__ == "__main__":
    warnings.simplefilter("ignore", bw.SupportWarning)
    time_options_and_shapes(1000)
    time_options_and_shapes(1_000_000)
    time_predictions()
    time_extreme_skew()
    measure_scaling()
