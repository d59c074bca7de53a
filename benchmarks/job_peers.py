"""The fastest peer for each job, on the arrays of a workload. Each uses its defaults."""

import multiprocessing
import subprocess
import warnings
from functools import partial

import lightgbm
import numpy as np
from doubleml import DoubleMLData, DoubleMLIRM
from statsmodels.stats.oaxaca import OaxacaBlinder

from benchmarks.timing import R_PEERS, time_long_job, time_r_expressions
from benchmarks.workloads import PROBABILITIES

TIMEOUT_SECONDS = 20
BOOTSTRAP_COUNT = 100  # The default of R's oaxaca; statsmodels' own is 5,000.
# The frame is built within the timed expression, as bandwise's reading of its input is timed.
FRAME = """
data <- as.data.frame(matrix(x, length(y), byrow = TRUE))
for (j in categorical) data[[j]] <- factor(data[[j]])
terms <- sprintf("s(%s, bs = '%s')", names(data), ifelse(sapply(data, is.factor), "re", "cr"))
data$y <- ifelse(group == 0, y, NA)
"""
BAM = """
fit <- mgcv::bam(reformulate(terms, "y"), data = data, discrete = TRUE, drop.unused.levels = FALSE)
predict(fit, data[group == 1, ], se.fit = TRUE)
"""
MICE = "mice::mice(data, m = {}, maxit = 1, printFlag = FALSE)"
R_JOBS = {
    "band": ("bam", BAM),
    "impute": ("mice", MICE.format(5)),
    "match": ("mice", MICE.format(1)),
}


def predict_with_lightgbm(arrays, **options):
    data = lightgbm.Dataset(*arrays.source, categorical_feature=arrays.categorical)
    return lightgbm.train({"verbose": -1, **options}, data).predict(arrays.target)


def predict_quantiles_with_lightgbm(arrays):
    return [predict_with_lightgbm(arrays, objective="quantile", alpha=p) for p in PROBABILITIES]


def estimate_with_doubleml(arrays):
    options = {"num_leaves": 15, "verbose": -1}
    learners = lightgbm.LGBMRegressor(**options), lightgbm.LGBMClassifier(**options)
    data = DoubleMLData.from_arrays(arrays.x, arrays.y, arrays.group)
    return DoubleMLIRM(data, *learners, score="ATTE").fit()


def decompose_with_statsmodels(arrays):
    columns = [arrays.group, np.delete(arrays.x, arrays.categorical, axis=1)]
    columns += [arrays.x[:, [j]] == np.unique(arrays.x[:, j])[1:] for j in arrays.categorical]
    model = OaxacaBlinder(arrays.y, np.column_stack(columns), 0, hasconst=False)
    return model.two_fold(std=True, n=BOOTSTRAP_COUNT)


PYTHON_JOBS = {
    "predict": ("LightGBM", predict_with_lightgbm),
    "quantiles": ("LightGBM", predict_quantiles_with_lightgbm),
    "effect": ("DoubleML", estimate_with_doubleml),
    "decomposition": ("statsmodels", decompose_with_statsmodels),
}


def time_peers(arrays):
    """Return each job's peer and its time, which is None past the timeout."""
    times = {job: (name, _time_python_job(run, arrays)) for job, (name, run) in PYTHON_JOBS.items()}
    times["mean"] = times["effect"]  # The doubly robust mean of the controls' outcome
    columns = {"x": arrays.x, "y": arrays.y, "group": arrays.group}
    for job, (name, script) in R_JOBS.items():
        categorical = np.add(arrays.categorical, 1)
        times[job] = name, _time_r_job(FRAME + script, **columns, categorical=categorical)
    if arrays.x.shape[1] == 1:
        for name in ("KernSmooth", "bam"):
            x, y = arrays.source
            time = _time_r_job(R_PEERS[name], x=x, y=y, at=arrays.target)
            if time and time < times["predict"][1]:
                times["predict"] = name, time
    return times


def _time_python_job(run, arrays):
    with multiprocessing.Pool(1, warnings.simplefilter, ["ignore"]) as pool:
        pool.apply(np.sum, [0])  # Starts the process before the timeout runs
        try:
            return pool.apply_async(time_long_job, [partial(run, arrays)]).get(TIMEOUT_SECONDS)
        except multiprocessing.TimeoutError:
            return None


def _time_r_job(script, **arrays):
    try:
        return time_r_expressions({"job": script}, timeout=TIMEOUT_SECONDS, **arrays)["job"]
    except subprocess.TimeoutExpired:
        return None
