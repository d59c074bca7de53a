"""The fits that an effect needs: each group's model, with the other group as its target."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bandwise._utils.errors import InputError
from bandwise._utils.typing import Floats, Interval
from bandwise._utils.validation import require_finite
from bandwise.data.observations import Observations
from bandwise.data.rows import RowBatch, RowSource, collect_rows
from bandwise.data.schema import Schema
from bandwise.data.survey import EncodedDesign
from bandwise.estimators.bounds import UNBOUNDED, check_bounds
from bandwise.estimators.model import FittedModel
from bandwise.estimators.options import FitOptions
from bandwise.estimators.pipeline import build_guided_source, choose_estimator, fit_model
from bandwise.inference.sampling import is_binary_response
lazy from bandwise.analysis.arms import Arm, fit_arms
lazy from bandwise.estimators.default_fitting import build_guided_estimator
lazy from bandwise.estimators.defaults import GuidedEstimator
lazy from bandwise.estimators.encoding import RowEncoder, build_specification, encode_covariates
lazy from bandwise.estimators.guided import GuidedSurface, SurfaceAverage

MAX_DF_SHARE = 0.5  # Of a group's rows, where its residuals are scaled up for the fit


class ResponseRange(NamedTuple):
    """Of both groups' y."""

    minimum: float
    maximum: float
    is_binary: bool

    @classmethod
    def from_batches(cls, batches: Sequence[RowBatch]) -> ResponseRange:
        responses = [batch.y for batch in batches if len(batch.y)]
        minimum = min((float(y.min()) for y in responses), default=np.inf)
        maximum = max((float(y.max()) for y in responses), default=-np.inf)
        return cls(minimum, maximum, all(map(is_binary_response, responses)))

    def merge(self, other: ResponseRange) -> ResponseRange:
        ends = min(self.minimum, other.minimum), max(self.maximum, other.maximum)
        return ResponseRange(*ends, self.is_binary and other.is_binary)

    @property
    def unit(self) -> float:
        """y is divided by this, so that its squares cannot overflow."""
        return self.maximum - self.minimum or 1.0

    def resolve_bounds(self, bounds: object, name: str) -> Interval:
        require_finite([self.minimum, self.maximum], name)
        if bounds is not None:
            return check_bounds(bounds, name, self.minimum, self.maximum)
        return UNBOUNDED if self.minimum < 0 else (0.0, 1.0 if self.is_binary else np.inf)


class GroupData(NamedTuple):
    """Index 0 is the control group, and 1 the treated."""

    schema: Schema
    labels: Sequence[object]
    rows: Sequence[RowSource]
    bounds: Interval  # Of both groups' responses
    designs: Sequence[EncodedDesign | None] = (None, None)


def fit_groups(data: GroupData, fitted: list[int], options: FitOptions) -> dict[int, FittedModel]:
    estimator = choose_estimator(data.schema, options)
    if estimator == "guided":
        return _fit_guided_groups(data, fitted)
    if estimator != "kernel":
        options = replace(options, bounds=data.bounds)
    models = {}
    for g in fitted:
        with _add_group_to_errors(data.labels[g]):
            rows, target_rows = data.rows[g], data.rows[1 - g]
            models[g] = fit_model(data.schema, rows, target_rows, options, data.designs[g])
    return models


def compute_residuals(
    data: GroupData, group: int, models: Mapping[int, FittedModel], options: FitOptions
) -> Floats:
    """Return a group's residuals about its own regression, scaled up for the degrees of freedom.

    If the group has no model, the other's fit to both groups together spares fitting one.
    """
    batch, model = collect_rows(data.rows[group]), models.get(group, models.get(1 - group))
    assert model is not None
    estimator, row_count = model.estimator, len(batch.y)
    if group not in models and estimator.name == "guided" and (pooled := _get_pooled(model)):
        x = encode_covariates(data.schema.covariates, batch.x)
        fitted = model.rescale_y(replace(pooled, group_code=float(group)).predict(x))
        df, row_count = pooled.pilot.effective_df, row_count + model.source.statistics.n
    else:
        model = models.get(group) or fit_groups(data, [group], options)[group]
        fitted, df = model.predict(batch.x), model.estimator.effective_df or 0
    return scale_residuals(batch.y - fitted, df, row_count)


def scale_residuals(residuals: Floats, df: float, row_count: int) -> Floats:
    return residuals / np.sqrt(1 - min(df / row_count, MAX_DF_SHARE))


def _get_pooled(model: FittedModel) -> GuidedSurface | None:
    assert isinstance(model.estimator, GuidedEstimator)
    return next((s for s in model.estimator.model.surfaces if s.group_code is not None), None)


@contextmanager
def _add_group_to_errors(label: object) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"in the group {label!r}, {error}") from None


def _fit_guided_groups(data: GroupData, fitted: list[int]) -> dict[int, FittedModel]:
    schema, bounds, samples = data.schema, data.bounds, []
    for label, rows, design in zip(data.labels, data.rows, data.designs, strict=True):
        with _add_group_to_errors(label):
            samples.append(build_guided_source(schema, rows, design))
    # The groups are fitted together, so both are in the units of the one whose y spreads more.
    widest = max(samples, key=lambda s: s.statistics.y_max - s.statistics.y_min).statistics
    encoder = RowEncoder(schema.covariates, widest.y_offset, widest.y_scale)
    lower, upper = ((end - encoder.y_offset) / encoder.y_scale for end in bounds)
    specification = build_specification(schema.covariates, (lower, upper), data.designs[0])
    control, treated = (encoder.encode_sample(sample) for sample in samples)
    models: dict[int, FittedModel] = {}
    for g, arm in zip(fitted, fit_arms((control, treated), specification, fitted), strict=True):
        source, target = samples[g], replace(samples[1 - g], design=None)
        statistics = source.statistics
        offset = (encoder.y_offset - statistics.y_offset) / statistics.y_scale
        model, own = _convert_units(arm, offset, encoder.y_scale / statistics.y_scale)
        estimator = build_guided_estimator(schema, source, target, own, model)
        models[g] = FittedModel(schema, source, target, estimator, bounds)
    return models


def _convert_units(arm: Arm, offset: float, scale: float) -> Arm:
    """Return the same arm for the response offset + scale × y."""

    def convert_surface(surface: GuidedSurface) -> GuidedSurface:
        pilot = surface.pilot
        y_offset, y_scale = offset + scale * pilot.y_offset, scale * pilot.y_scale
        return replace(surface, pilot=replace(pilot, y_offset=y_offset, y_scale=y_scale))

    surfaces, own = tuple(map(convert_surface, arm.model.surfaces)), arm.own
    rows: Observations = own.rows._replace(y=offset + scale * own.rows.y)
    own = own._replace(surface=surfaces[0], rows=rows, outliers=offset + scale * own.outliers)
    return Arm(SurfaceAverage(surfaces, arm.model.weights), own)
