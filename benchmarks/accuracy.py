"""Error over that of the best global bandwidth, beside mgcv and lokern; and on real data."""

import warnings
from pathlib import Path

import numpy as np
import polars as pl
from scipy.signal import lfilter

import bandwise as bw
from benchmarks.tables import print_table
from benchmarks.timing import limit_child_threads, run_r
from tests.suite import accuracy, other_curves

BANDWISE_OPTIONS = {
    "bandwise": {},
    "kernel, risk": {"bandwidth": "risk"},
    "kernel, local and degree auto": {"local": True, "degree": "auto"},
    "kernel, cv": {"bandwidth": "cv"},
    "degree 0, bootstrap": {"degree": 0, "bandwidth": "bootstrap"},
    "degree 0, cv": {"degree": 0, "bandwidth": "cv"},
}
GAM = "predict(mgcv::gam(y ~ s(x, {}), method = 'REML'), data.frame(x = at))"
PEERS = {
    "mgcv": GAM.format("k = min(10, length(unique(x)) - 1)"),
    "mgcv, 40 knots": GAM.format("k = min(40, length(unique(x)) - 1)"),
    "mgcv, adaptive": GAM.format("bs = 'ad', k = min(40, length(unique(x)) - 1)"),
    "lokern, local": "lokern::lokerns(x, y, x.out = sort(at), x.inOut = FALSE)$est"
    "[rank(at, ties.method = 'first')]",
}
REAL = {
    "mcycle": ("times", "accel"),
    "cps71": ("age", "logwage"),
    "faithful": ("waiting", "eruptions"),
    "airquality": ("Temp", "Ozone"),
    "wage1": ("exper", "lwage"),
    "jfk_weather": ("day_of_year", "temp"),
    "apistrat": ("meals", "api00"),
}


def generate_predictions(samples):
    """Each method's predictions for a list of (x, y, at)."""
    for name, options in BANDWISE_OPTIONS.items():
        yield name, [bw.smooth(x, y, target=at, **options).predict() for x, y, at in samples]
    xs, ys, ats = (np.concatenate(parts) for parts in zip(*samples, strict=True))
    sizes = {"n": [len(x) for x, _, _ in samples], "m": [len(at) for _, _, at in samples]}
    for name, code in PEERS.items():
        script = f"""
        parts <- function(values, sizes) split(values, rep(seq_along(sizes), sizes))
        one <- function(x, y, at) tryCatch(as.numeric({code}), error = function(e) NA * at)
        unname(parallel::mcMap(one, parts(xs, n), parts(ys, n), parts(ats, m)))"""
        yield name, [np.array(p, float) for p in run_r(script, xs=xs, ys=ys, ats=ats, **sizes)]


def compare_on_simulations(smooth, uneven, seeds):
    cases = list(accuracy.generate_problems(smooth, seeds=seeds))
    split = len(cases)
    cases += accuracy.generate_problems(uneven, seeds=seeds, designs=["same"])
    limits, rows = [accuracy.compute_oracle_error(p) for p in cases], []
    for name, predicted in generate_predictions([(p.x, p.y, p.target) for p in cases]):
        errors = [p.compute_error(values) for p, values in zip(cases, predicted, strict=True)]
        first, second = (
            list(accuracy.compute_error_ratios(cases[part], errors[part], limits[part]).values())
            for part in (slice(split), slice(split, None))
        )
        rows.append([name, *(f"{v:.3f}" for v in (*first, np.exp(np.log(first).mean()), *second))])
    print_table(["", *accuracy.DESIGNS, "geometric mean", "uneven"], rows)


def compare_on_correlated_errors(runs=100):
    """AR(1) errors along x: error over that of the best bandwidth for all runs."""
    curves = accuracy.SMOOTH | {"line": other_curves.DEVELOPMENT["line"]}
    at, grid, rows = np.linspace(0.02, 0.98, 100), np.geomspace(0.005, 4, 30), []
    for n, rho in ((500, 0.4), (500, 0.7), (2000, 0.7)):
        rng = np.random.default_rng(n)
        x = np.sort(rng.random(n))
        matrices = [accuracy.compute_local_linear_weights(x, at, h) for h in grid]
        shocks = rng.normal(0, 0.2, (runs, n + 50))
        noise = lfilter([(1 - rho**2) ** 0.5], [1, -rho], shocks)[:, 50:]
        rows.append([f"n = {n:,}, correlation {rho}"])
        for curve in curves.values():
            ys = curve(x) + noise
            bandwise_error = np.mean(
                [(bw.smooth(x, y, target=at).predict() - curve(at)) ** 2 for y in ys]
            )
            best = min(np.mean((ys @ matrix.T - curve(at)) ** 2) for matrix in matrices)
            rows[-1].append(f"{bandwise_error / best:.2f}")
    print_table(["", *curves], rows)


def compare_on_real_data(folds=10, repeats=3):
    """Held-out squared error, over that of the default."""
    errors = {}
    for file, names in REAL.items():
        path = Path(__file__).parents[1] / "tests" / "data" / f"{file}.csv"
        x, y = (
            pl.read_csv(path, infer_schema_length=None)[list(names)].drop_nulls().to_numpy().T * 1.0
        )
        rng = np.random.default_rng(0)
        orders = [rng.permutation(len(x)) % folds for _ in range(repeats)]
        held = [order == fold for order in orders for fold in range(folds)]
        truth = np.concatenate([y[out] for out in held])
        for name, predicted in generate_predictions([(x[~out], y[~out], x[out]) for out in held]):
            errors.setdefault(name, []).append(np.mean((np.concatenate(predicted) - truth) ** 2))
    rows = [[name, *np.round(np.divide(e, errors["bandwise"]), 3)] for name, e in errors.items()]
    print_table(["", *REAL], rows)


if __name__ == "__main__":
    warnings.simplefilter("ignore", bw.SupportWarning)
    limit_child_threads()
    compare_on_simulations(accuracy.SMOOTH, accuracy.UNEVEN, range(8))
    compare_on_simulations(other_curves.HELD_OUT, other_curves.HELD_OUT_UNEVEN, range(500, 508))
    compare_on_correlated_errors()
    compare_on_real_data()
