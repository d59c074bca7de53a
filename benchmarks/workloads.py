"""Simulated tables of any shape, and each job as users run it. Every job includes its fit."""

import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl
from scipy.special import expit

import bandwise as bw

PROBABILITIES = [0.1, 0.5, 0.9]
COMMANDS = {
    "predict": "predict source.parquet --target target.parquet --out out.parquet",
    "band": "predict source.parquet --target target.parquet --interval --out out.parquet",
    "mean": "mean source.parquet --target target.parquet",
    "quantiles": "predict source.parquet --target target.parquet --out out.parquet --quantiles "
    + " ".join(map(str, PROBABILITIES)),
    "effect": "effect groups.parquet --group group --treated 1",
    "decomposition": "effect groups.parquet --group group --treated 1 --decompose",
    "impute": "impute incomplete.parquet --draws 5 --seed 0 --out out.parquet",
    "match": "match source.parquet --recipient target.parquet --draws 1 --seed 0 --out out.parquet",
    "report": "fit source.parquet --target target.parquet --report report.html",
}


class Shape(NamedTuple):
    """The source has about `row_count` rows, and so has the target."""

    row_count: int
    covariate_count: int
    level_count: int = 0  # Of the last covariate, if it is categorical

    def __str__(self):
        levels = f", {self.level_count:,} levels" if self.level_count else ""
        return f"{self.row_count:,} by {self.covariate_count}{levels}"

    @property
    def names(self):
        return [f"x{j}" for j in range(self.covariate_count)]


def simulate_tables(shape):
    """Normal, uniform and lognormal covariates, of which the first six matter."""
    rng, size = np.random.default_rng(shape), 2 * shape.row_count
    draws = (rng.standard_normal, rng.random, lambda n: rng.lognormal(0, 0.6, n))
    x = [draws[j % 3](size) for j in range(shape.covariate_count)]
    a, b, c, d, e, f = (x[j % len(x)] for j in range(6))
    y = np.tanh(2 * a) + b * np.tanh(d) + np.log1p(c * c) + 0.4 * (e > 0.7) + 0.2 * f
    y += (0.5 + 0.4 * expit(a)) * rng.standard_t(8, size)
    group = (rng.random(size) < expit(0.6 * a + 0.8 * (b - b.mean()))).astype(int)
    frame = pl.DataFrame(dict(zip(shape.names, x, strict=True)))
    if shape.level_count:
        codes = rng.integers(shape.level_count, size=size)
        y += rng.normal(0, 0.4, shape.level_count)[codes]
        frame = frame.with_columns(pl.Series(shape.names[-1], codes).cast(str) + " Ltd")
    groups = frame.with_columns(y=y + 0.5 * group, group=group)
    return {
        "source": groups.filter(group=0).drop("group"),
        "target": groups.filter(group=1).select(shape.names),
        "groups": groups,
        "incomplete": groups.with_columns(y=pl.when(group=0).then("y")).drop("group"),
    }


class FrameWorkload:
    def __init__(self, tables, directory):
        self.tables, self.directory = tables, directory
        self.names = list(tables["target"].columns)

    def fit_source(self):
        return bw.smooth(self.names, "y", data=self.tables["source"], target=self.tables["target"])

    def estimate_effect(self):
        groups = self.tables["groups"]
        return bw.counterfactual(self.names, "y", data=groups, group="group", treated=1)

    def list_jobs(self):
        return {
            "predict": lambda: self.fit_source().predict(),
            "band": lambda: self.fit_source().interval(),
            "mean": lambda: self.fit_source().mean(),
            "quantiles": lambda: self.fit_source().predict_quantiles(probabilities=PROBABILITIES),
            "effect": self.estimate_effect,
            "decomposition": lambda: self.estimate_effect().decompose_gap(),
            "report": lambda: self.fit_source().report(Path(self.directory, "report.html")),
        }

    def list_filling_jobs(self):
        """These take only frames in memory."""
        names, tables = self.names, self.tables
        samples = {"donor": tables["source"], "recipient": tables["target"]}
        return {
            "impute": lambda: bw.impute(names, "y", data=tables["incomplete"], draws=5, seed=0),
            "match": lambda: bw.match(names, "y", **samples, draws=1, seed=0),
        }


class ArrayWorkload(FrameWorkload):
    """Categories are integer codes."""

    def __init__(self, tables, directory):
        super().__init__(tables, directory)
        dtypes = tables["target"].dtypes
        self.categorical = [j for j, dtype in enumerate(dtypes) if dtype == pl.String]
        codes = pl.col(pl.String).rank("dense")
        self.x = tables["groups"].select(self.names).with_columns(codes).to_numpy(order="c")
        self.y, self.group = (tables["groups"][name].to_numpy() for name in ("y", "group"))
        self.source = self.x[self.group == 0], self.y[self.group == 0]
        self.target = self.x[self.group == 1]

    def fit_source(self):
        return bw.smooth(*self.source, target=self.target, categorical=self.categorical)

    def estimate_effect(self):
        options = {"group": self.group, "treated": 1, "categorical": self.categorical}
        return bw.counterfactual(self.x, self.y, **options)

    def predict_with_regressor(self):
        regressor = bw.KernelRegressor(categorical=self.categorical)
        return regressor.fit(*self.source, target=self.target).predict(self.target)


def list_command_jobs(tables, directory):
    """Each job is a whole process, which reads and writes Parquet files."""
    for name, table in tables.items():
        table.write_parquet(Path(directory, f"{name}.parquet"))
    columns = [*(f"--x={name}" for name in tables["target"].columns), "--y=y"]

    def build_job(command):
        arguments = [sys.executable, "-m", "bandwise", *command.split(), *columns]
        return lambda: subprocess.run(arguments, cwd=directory, check=True, capture_output=True)

    return {name: build_job(command) for name, command in COMMANDS.items()}
