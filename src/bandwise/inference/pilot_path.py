"""The pilot's predictions while the covariates change one at a time.

Only the terms in the changed covariate are evaluated again, so the whole path costs a few
predictions, whatever the number of covariates.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from bandwise._utils.typing import Floats, Ints
from bandwise.estimators.guided import SurfaceAverage
from bandwise.pilots.terms.surface import TermSurface


def predict_term_path(model: SurfaceAverage, stages: Sequence[Floats]) -> Floats:
    """See `MeanModel.predict_path`."""
    means, covariate_count = [], stages[0].shape[1]
    for surface in model.surfaces:
        pilot, coordinates = surface.pilot, list(map(surface.transform, stages))
        # The covariate behind each coordinate. A group's code has none, and never changes.
        owners = list(range(len(pilot.coordinates.offset) - len(surface.cycles)))
        owners = 2 * [*owners, *(cycle.covariate for cycle in surface.cycles)]
        total = np.zeros(1)
        for member, weight in zip(pilot.surfaces, pilot.weights, strict=True):
            path = _iterate_predictors(member, coordinates, np.array(owners), covariate_count)
            predictors = surface.limit_predictor(np.array(list(path)))
            total = total + weight * pilot.link.compute_mean(predictors)
        means.append(surface.convert_units(total))
    return np.tensordot(model.weights, means, 1)


def _iterate_predictors(
    member: TermSurface, stages: Sequence[Floats], owners: Ints, covariate_count: int
) -> Iterator[Floats]:
    z, basis = stages[0].copy(), member.basis
    term_owners = np.append(owners[basis.factor_rows], -1)[basis.term_factors]
    sums = basis.combine(z, member.coefficients)
    yield member.complete_components(z, sums).predictor
    for j in range(covariate_count):
        indices, rows = np.flatnonzero((term_owners == j).any(axis=1)), np.flatnonzero(owners == j)
        terms, coefficients = basis.select(indices), member.coefficients[indices]
        others = sums - terms.combine(z, coefficients)
        for stage in stages[1:]:
            z[rows] = stage[rows]
            sums = others + terms.combine(z, coefficients)
            yield member.complete_components(z, sums).predictor
