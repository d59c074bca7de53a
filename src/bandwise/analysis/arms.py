"""The outcome models of two groups. Each is fitted by itself, and both are fitted together.

A separate fit cannot use what the other group shows of the shared structure, and a pooled fit can
mistake a difference between the groups for it. Each fails where the other holds, so they are
averaged, and the spread between them enters the standard error.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bandwise._utils.typing import Floats
from bandwise.data.observations import Observations
from bandwise.estimators.guided import GuidedSurface, SurfaceAverage
from bandwise.estimators.guided_fitting import SEARCH_ROWS, GuidedFit, fit_guided_surface
from bandwise.numerics.blas import limit_blas_threads
from bandwise.numerics.threads import parallel_map
from bandwise.pilots.terms.pilot import TermSpecification

# Of two fits, the one whose penalised squared error on the group is lower by this many error
# variances per degree of freedom gets e times the weight.
TEMPERATURE_PER_DF = 0.6
# Cp's penalty of 2 is raised for the choice of terms, and an outlier counts as 5 sd.
DF_PENALTY, MAX_SQUARED_RESIDUAL = 3, 25
# Rows that suffice to compare them.
MAX_WEIGHTING_ROWS = 5000


class Arm(NamedTuple):
    model: SurfaceAverage
    own: GuidedFit


@limit_blas_threads()
def fit_arms(
    groups: tuple[Observations, Observations], specification: TermSpecification, fitted: list[int]
) -> list[Arm]:
    """Return the models of the groups numbered in `fitted`. The groups may be subsamples.

    A group with more than `SEARCH_ROWS` rows shows the structure by itself, and is not pooled.
    Nor is a group with a constant y: it has no error variance to scale the pooled terms' priors by.
    """
    jobs = [(groups[g], specification) for g in fitted]
    pooled = [g for g in fitted if len(groups[g].y) <= SEARCH_ROWS and np.ptp(groups[g].y) > 0]
    if pooled:
        jobs.insert(0, _pool_groups(groups, specification))
    fits = parallel_map(lambda job: fit_guided_surface(*job), jobs)
    arms = []
    for g, own in zip(fitted, fits[-len(fitted) :], strict=True):
        surfaces = [own.surface]
        if g in pooled:
            surfaces.append(replace(fits[0].surface, group_code=float(g)))
        arms.append(Arm(SurfaceAverage(tuple(surfaces), _weight_surfaces(surfaces, own.rows)), own))
    return arms


def _pool_groups(
    groups: tuple[Observations, Observations], specification: TermSpecification
) -> tuple[Observations, TermSpecification]:
    control, treated = groups
    x = np.vstack(
        [np.column_stack([rows.x, np.full(len(rows.y), g)]) for g, rows in enumerate(groups)]
    )
    weights = np.concatenate([rows.weights / rows.weights.mean() for rows in groups])
    codes = [rows.clusters for rows in groups if rows.clusters is not None]
    clusters = np.concatenate(codes) if codes else None
    pooled = Observations(x, np.append(control.y, treated.y), weights, clusters)
    return pooled, specification.append_covariate(2)._replace(group=x.shape[1] - 1)


def _weight_surfaces(surfaces: list[GuidedSurface], rows: Observations) -> Floats:
    """Weight by Mallows' Cp on the group's rows, tempered, since it ignores the choice of terms."""
    if len(surfaces) == 1:
        return np.ones(1)
    rows = rows.take(slice(MAX_WEIGHTING_ROWS))
    weights = rows.effective_weights
    variance = np.mean([surface.predict_error_variance(rows.x) for surface in surfaces], axis=0)
    variance += 0.05 * variance.mean() + 1e-300
    losses: list[float] = []
    dfs: list[float] = []
    for surface in surfaces:
        z, pilot = surface.transform(rows.x), surface.pilot
        predictor = pilot.predict_predictor(z)
        residuals = rows.y - surface.convert_units(pilot.link.compute_mean(predictor))
        slopes = pilot.y_scale * pilot.link.compute_slope(predictor)
        spread = pilot.predict_variance(z) * slopes**2
        dfs.append(float(weights @ np.minimum(spread / variance, 1)))
        squares = np.minimum(residuals**2 / variance, MAX_SQUARED_RESIDUAL)
        losses.append(float(weights @ squares) + DF_PENALTY * dfs[-1])
    shares = np.exp((min(losses) - np.array(losses)) / max(TEMPERATURE_PER_DF * min(dfs), 2))
    return shares / shares.sum()
