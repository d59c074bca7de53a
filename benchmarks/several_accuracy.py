"""The default's error with 2, 3 and 5 covariates, beside cv, mgcv and gradient boosting.

Run `python -m benchmarks.several_accuracy [seeds]`, with Rscript and mgcv on PATH. Each figure is
a mean squared error on the target over that of cv, so lower is better.
"""

import sys
import warnings
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import combinations

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingRegressor

import bandwise as bw
from benchmarks.tables import print_table
from benchmarks.timing import limit_child_threads, run_r
from tests.suite.accuracy_several import (
    DESIGNS,
    SURFACES,
    compute_error_ratios,
    compute_errors,
    generate_problems,
)


def predict_bandwise(bandwidth, x, y, target):
    return bw.smooth(x, y, target=target, bandwidth=bandwidth).predict()


def predict_boosting(x, y, target):
    return HistGradientBoostingRegressor(random_state=0).fit(x, y).predict(target)


def build_formula(kinds, pairs):
    """A smooth or a factor for each covariate; with `pairs`, tensor products and random slopes."""
    smooth = [f"V{j}" for j, kind in enumerate(kinds, 1) if kind == "c"]
    factors = [f"V{j}" for j, kind in enumerate(kinds, 1) if kind != "c"]
    terms = [f"s({name}, bs = 'cr')" for name in smooth] + factors
    if pairs:
        terms += [
            f"ti({a}, {b}, k = {5 if len(smooth) < 4 else 4})" for a, b in combinations(smooth, 2)
        ]
        terms += [f"s({a}, {b}, bs = 're')" for a in smooth for b in factors]
    return "y ~ " + " + ".join(terms)


def compute_mgcv_errors(cases, pairs):
    arrays, calls = {}, []
    for i, case in enumerate(cases):
        kinds = SURFACES[case.cell[1]][0]
        arrays[f"x{i}"], arrays[f"y{i}"] = pd.concat([case.x, case.target]).to_numpy(float), case.y
        calls.append(f"one(x{i}, y{i}, '{kinds}', {build_formula(kinds, pairs)})")
    script = f"""
    one <- function(x, y, kinds, model) {{
      coded <- strsplit(kinds, "")[[1]] != "c"
      d <- as.data.frame(matrix(x, ncol = length(coded), byrow = TRUE))
      d[coded] <- lapply(d[coded], factor)
      source <- seq_along(y)
      fit <- mgcv::bam(model, data = cbind(d[source, ], y = y), discrete = TRUE)
      as.numeric(predict(fit, d[-source, ], discrete = FALSE))
    }}
    list({", ".join(calls)})"""
    predicted = zip(run_r(script, **arrays), cases, strict=True)
    return [np.mean((values - case.truth) ** 2) for values, case in predicted]


def main():
    warnings.simplefilter("ignore", bw.SupportWarning)
    limit_child_threads()
    cases = list(generate_problems(seeds=range(int(sys.argv[1]) if len(sys.argv) > 1 else 8)))
    with ThreadPoolExecutor(1) as pool:  # R works meanwhile.
        additive, paired = (
            pool.submit(compute_mgcv_errors, cases, pairs) for pairs in (False, True)
        )
        cv = compute_errors(partial(predict_bandwise, "cv"), cases)
        errors_by_method = {"default": compute_errors(partial(predict_bandwise, "auto"), cases)}
        errors_by_method["kernel, risk"] = compute_errors(partial(predict_bandwise, "risk"), cases)
        errors_by_method |= {
            "mgcv, additive": additive.result(),
            "mgcv, with pairs": paired.result(),
        }
    errors_by_method["gradient boosting"] = compute_errors(predict_boosting, cases)
    columns = [compute_error_ratios(cases, values, cv) for values in errors_by_method.values()]
    for design in DESIGNS:
        rows = [[name, *(f"{c[design, name]:.2f}" for c in columns)] for name in [*SURFACES, "all"]]
        print_table([f"Target: {design}", *errors_by_method], rows)


if __name__ == "__main__":
    main()
