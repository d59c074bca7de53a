"""The file of a saved fit. A change to a stored class needs a new version, and a migration here."""

import os
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, NoReturn

import numpy as np

from bandwise._utils.archive import ArchiveFormat
from bandwise._utils.errors import InputError, warn_user
from bandwise._utils.typing import FilePath, Interval
from bandwise.analysis.population import PopulationEstimator
from bandwise.api.handle import ModelHandle
from bandwise.api.stored_classes import STORED_CLASSES
from bandwise.data.aggregation import AggregatedSample
from bandwise.data.rows import RowBatch, collect_all_rows
from bandwise.data.schema import Schema
from bandwise.data.statistics import SampleStatistics
from bandwise.data.survey import EncodedDesign
from bandwise.estimators.conditional import ResponseDistribution
from bandwise.estimators.defaults import GuidedEstimator
from bandwise.estimators.kernel import KernelEstimator
from bandwise.estimators.model import DesignEffect, Estimator, FittedModel, Sample
from bandwise.estimators.options import FitOptions
from bandwise.estimators.pipeline import fit_kernel_model, prepare_data
from bandwise.inference.correction import MeanCorrection
from bandwise.inference.design_effect import estimate_design_effect
from bandwise.inference.guided_mean import GuidedMeanModel
from bandwise.selectors import SELECTORS

FORMAT_VERSION = 1


class SavedRows(NamedTuple):
    """A kernel fit is a function of its rows, and so are the means of an adaptive one."""

    source: RowBatch
    target: RowBatch | None
    design: EncodedDesign | None
    options: dict[str, Any]  # Those that repeat the kernel fit


class SavedFit(NamedTuple):
    schema: Schema
    statistics: SampleStatistics
    bounds: Interval
    design_effect: DesignEffect | None
    estimator: Estimator | None  # None for a kernel fit
    distribution: ResponseDistribution
    correction: MeanCorrection | None
    rows: SavedRows | None


@dataclass(frozen=True)
class UnsavedRows:
    """Stands for the source's rows in a fit whose file does not hold them."""

    def reduce(self, *arguments: Any) -> NoReturn:
        raise InputError(
            "this call needs the source's rows, which the saved fit does not hold; "
            "predictions, bands, conditional quantiles and means need x"
        )

    x = y = w = property(reduce)


_FORMAT = ArchiveFormat("bandwise fit", FORMAT_VERSION, (SavedFit, SavedRows, *STORED_CLASSES))


def save_model(handle: ModelHandle, path: FilePath) -> None:
    model, rows, correction = handle.model, None, None
    estimator, kernel_fit = model.estimator, model.estimator.kernel_fit
    if isinstance(estimator, GuidedEstimator):
        correction = _build_saved_correction(handle)
        estimator = replace(estimator, importance=model.importance)
    elif model.source.is_in_memory and model.population.is_in_memory:
        target = collect_all_rows(model.target.rows) if model.target else None
        options = _list_kernel_options(kernel_fit) if kernel_fit else {}
        rows = SavedRows(collect_all_rows(model.source.rows), target, model.source.design, options)
    elif kernel_fit:
        raise InputError("a kernel fit to Dask or streamed rows cannot be saved: use the default")
    saved = SavedFit(
        model.schema,
        model.source.statistics,
        model.bounds,
        handle.add_pilot().design_effect if model.source.design else model.design_effect,
        None if kernel_fit else estimator.make_portable(0),
        handle.add_distribution(),
        correction,
        rows,
    )
    _FORMAT.write_value(os.fspath(path), saved)
    if rows:
        warn_user(
            f"the saved {model.estimator.name} fit holds its {len(rows.source.y):,} single "
            "observations; a fit with estimator='guided' is saved without them"
        )


def load_model(path: FilePath) -> tuple[FittedModel, dict[str, Any]]:
    """Return the model, and the results of its further steps by their names in `ModelHandle`."""
    saved = _FORMAT.read_value(os.fspath(path))
    if not isinstance(saved, SavedFit):
        raise InputError(f"{path} holds no fit")
    schema, rows = saved.schema, saved.rows
    steps: dict[str, Any] = {"distribution": saved.distribution, "correction": saved.correction}
    model: FittedModel
    if rows is None:
        assert saved.estimator is not None
        points = AggregatedSample.from_rows(np.empty((0, len(schema.names))), *np.empty((2, 0)))
        source = Sample(UnsavedRows(), saved.statistics, points)
        model = FittedModel(schema, source, None, saved.estimator)
        return replace(model, bounds=saved.bounds, design_effect=saved.design_effect), steps
    arguments = schema, rows.source, rows.target, FitOptions(**rows.options)
    if saved.estimator is None:
        model = fit_kernel_model(*arguments)
    else:
        data = prepare_data(*arguments)
        model = FittedModel(schema, data.source, data.target, saved.estimator, saved.bounds)
    return replace(model, source=replace(model.source, design=rows.design)), steps


def _list_kernel_options(fit: KernelEstimator) -> dict[str, Any]:
    """A local fit also depends on the bandwidths of other degrees, so its selector runs again."""
    options: dict[str, Any] = {"kernel": fit.kernel.name, "local": fit.is_local}
    name = fit.selection.selector.name if fit.selection and fit.is_local else None
    options["bandwidth"] = name if name in SELECTORS else fit.bandwidth
    return options | {"degree": "auto" if len(fit.degrees) > 1 else fit.degree}


def _build_saved_correction(handle: ModelHandle) -> MeanCorrection:
    """The variance from a panel that was detected, and not declared, is folded into the sums."""
    model, mean_model = handle.model, handle.build_mean_model()
    assert isinstance(mean_model, GuidedMeanModel)
    estimator = PopulationEstimator(model, handle.build_mean_model, model.source, True, 0.95)
    correction = mean_model.standalone_correction
    assert correction.meat is not None
    if model.source.design or (design := estimator.source_design) is None:
        return correction
    ratio = estimate_design_effect(handle.add_pilot(), mean_model, design).mean_variance_ratio
    return replace(correction, meat=ratio * correction.meat)
