"""The steps from validated samples to the models of the two default estimators."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from bandwise._utils.typing import Floats, Interval
from bandwise.data.aggregation import AggregatedSample
from bandwise.data.covariate import UNSEEN_CODE
from bandwise.data.schema import Schema
from bandwise.estimators.bounds import standardize_bounds
from bandwise.estimators.defaults import AdaptiveEstimator, GuidedEstimator
from bandwise.estimators.model import Sample
from bandwise.estimators.support import SupportRegion
from bandwise.smoothers.univariate.binning import BinnedSample
lazy from bandwise.estimators.adaptive import fit_adaptive_curve
lazy from bandwise.estimators.guided import SurfaceAverage
lazy from bandwise.estimators.guided_fitting import GuidedFit

MAX_QUOTED_OUTLIERS = 5
MIN_REPORTED_CORRELATION = 0.1  # Between the errors of rows that share their x


def fit_adaptive_estimator(bins: BinnedSample, bounds: Interval) -> AdaptiveEstimator:
    statistics, curve = bins.statistics, fit_adaptive_curve(bins, bounds)
    limits = standardize_bounds(bounds, statistics)
    offset = (curve.y_offset - statistics.y_offset) / statistics.y_scale
    curve = replace(
        curve, y_offset=offset, y_scale=curve.y_scale / statistics.y_scale, bounds=limits
    )
    return AdaptiveEstimator(curve.notes, curve)


def build_guided_estimator(
    schema: Schema,
    source: Sample,
    target: Sample | None,
    fit: GuidedFit,
    model: SurfaceAverage | None = None,
) -> GuidedEstimator:
    """`fit` is to `source`, in its standardised y. `model` may average it with other surfaces."""
    model, ranges = model or SurfaceAverage((fit.surface,), np.ones(1)), source.ranges
    assert ranges is not None
    # An ordered covariate's positions do not matter to the support, which reads continuous ones.
    support = SupportRegion.from_sample(schema.covariates, fit.rows.x, ranges)
    notes = [
        *_list_covariate_notes(schema, ranges, target.points if target else None),
        *_list_fit_notes(schema, source, fit),
    ]
    return GuidedEstimator(tuple(notes), support, schema.covariates, model, None, fit.rows)


def _list_covariate_notes(
    schema: Schema, ranges: Floats, target: AggregatedSample | None
) -> Sequence[str]:
    notes = []
    for j, covariate in enumerate(schema.covariates):
        if ranges[0, j] == ranges[1, j]:
            notes.append(
                f"{covariate.name} is constant in the data, so it has no effect on the fit."
            )
        if target is None or covariate.is_continuous:
            continue
        if count := target.counts @ (target.x[:, j] == UNSEEN_CODE):
            notes.append(
                f"{covariate.name} has a category that the data lack in {count:,.0f} of the "
                "target's rows, which are predicted as an average category."
            )
    return notes


def _list_fit_notes(schema: Schema, source: Sample, fit: GuidedFit) -> Sequence[str]:
    notes, surface, statistics = [], fit.surface, source.statistics
    if len(fit.outliers):
        values = statistics.y_offset + statistics.y_scale * fit.outliers[:MAX_QUOTED_OUTLIERS]
        quoted = ", ".join(f"{value:.7g}" for value in values)
        if len(fit.outliers) > len(values):
            quoted += ", ..."
        notes.append(
            f"Gross outliers have limited influence on predictions ({schema.response} = {quoted})."
        )
    for cycle in surface.cycles:
        period = f"{cycle.length * cycle.step:.4g}"
        notes.append(
            f"Periodic pattern detected in {schema.names[cycle.covariate]} (period {period})."
        )
    correlation = fit.search.states[0].tie_correlation
    if fit.search.sample.tie_codes is not None and correlation > MIN_REPORTED_CORRELATION:
        notes.append(
            "Observations with equal covariates share an error "
            f"(intraclass correlation {correlation:.2f})."
        )
    if surface.tree_weight:
        notes.append(
            f"Boosted trees have a weight of {surface.tree_weight:.2f}; "
            "slopes come from the smooth terms."
        )
    return notes
