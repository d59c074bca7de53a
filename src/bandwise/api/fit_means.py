"""The methods of `Fit` that estimate the means of populations."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from bandwise._utils.errors import InputError
from bandwise._utils.typing import ColumnLike, CovariatesLike, Floats
from bandwise._utils.validation import require_finite, validate_level
from bandwise.api.estimate import Estimate, build_estimate
from bandwise.api.estimate_table import EstimateTable, build_estimate_table, list_domain_notes
from bandwise.api.handle import ModelHandle
from bandwise.api.inputs import FrameReference, read_design
from bandwise.data.alignment import align_rows
from bandwise.data.columns import Column, read_column
from bandwise.data.covariate import Covariate
from bandwise.data.encoding import encode_column
from bandwise.data.groups import encode_domains, read_groups
from bandwise.data.rows import RowBatch, collect_all_rows, collect_rows
from bandwise.data.schema import Schema, get_covariate_index
from bandwise.data.survey import SurveyDesign
from bandwise.data.tables import as_frame, collect_columns
from bandwise.estimators.model import FittedModel, Sample
from bandwise.estimators.pipeline import build_target
lazy from bandwise.analysis.population import Domains, PopulationEstimator
lazy from bandwise.inference.score import compute_equality_p_value

# By default a continuous covariate takes so many values, evenly spaced between these quantiles.
DEPENDENCE_POINTS, DEPENDENCE_QUANTILES = 20, (0.025, 0.975)


class MeanMethods:
    _handle: ModelHandle
    _input_columns: Sequence[Any]
    _frame: FrameReference  # Of the target, or else of the source

    def mean(
        self,
        x: CovariatesLike | None = None,
        *,
        weights: ColumnLike | None = None,
        level: float = 0.95,
        fixed_target: bool = False,
        by: ColumnLike | None = None,
        target_design: SurveyDesign | None = None,
    ) -> Estimate | EstimateTable:
        """Estimate a population's mean response, corrected for the bias of the fit.

        Without a target this is the source's weighted mean of y, with its design-based error.

        Parameters
        ----------
        x, weights : array-like or frame, array-like or column name, optional
            The population's covariates, and its sampling weights.
        level : float, default 0.95
        fixed_target : bool, default False
            Condition on `x`, as for a census or a scenario, so that its rows add no sampling error.
        by : column name or array-like, optional
            The domain of each of the population's rows. A row without one is in no domain.
        target_design : SurveyDesign, optional
            How the population's rows were sampled, independently of the source.

        Returns
        -------
        Estimate, or with `by` an EstimateTable whose labels are the sorted domains
        """
        estimator, column = self._prepare_population(
            x, weights, level, fixed_target, target_design, by
        )
        model, population = self._handle.model, estimator.population
        schema, title = model.schema, f"Mean of {model.schema.response}"
        model.check_population_support(population)
        if column is None:
            result = estimator.estimate_means(None)
            return build_estimate(result, estimator.unit, level, title, schema.library)
        rows = _gather_rows(population, "by")
        labels, codes = encode_domains(column, np.flatnonzero(rows.find_usable()))
        result = estimator.estimate_means(Domains(codes, len(labels)))
        if not fixed_target:
            result = result.mask_single_units(codes, estimator.population_design)
        return build_estimate_table(
            labels,
            result,
            estimator.unit,
            level,
            p_value=compute_equality_p_value(*result, level),
            title=title,
            label_name=column.name,
            notes=list_domain_notes(result),
            library=schema.library,
        )

    def estimate_partial_dependence(
        self,
        column: str | int,
        values: Any = None,
        *,
        x: CovariatesLike | None = None,
        weights: ColumnLike | None = None,
        level: float = 0.95,
        fixed_target: bool = False,
        target_design: SurveyDesign | None = None,
    ) -> EstimateTable:
        """Estimate the population's mean response with one covariate set to each of `values`.

        This is a scenario, and under unconfoundedness a dose-response curve. The intervals are
        pointwise, and `covariance` gives the standard error of any contrast.

        Parameters
        ----------
        column : column name or position
        values : array-like, optional
            By default every level of a category, or 20 values over the central 95% of a number.
        x, weights, level, fixed_target, target_design
            As for `mean`.
        """
        schema = self._handle.model.schema
        covariate = schema.covariates[j := get_covariate_index(column, schema.names)]
        estimator, _ = self._prepare_population(x, weights, level, fixed_target, target_design)
        points = estimator.population.points.x
        if values is None:
            codes = _choose_values(covariate, collect_rows(estimator.population.rows).x[:, j])
        else:
            values = [values] if isinstance(values, str) else values
            codes = _encode_values(read_column(values, "values"), covariate)
        typical = np.tile(
            points[np.abs(points - np.median(points, 0)).sum(1).argmin()], (len(codes), 1)
        )
        typical[:, j] = codes
        self._handle.model.check_support(typical)
        return build_estimate_table(
            covariate.decode(codes).tolist(),
            estimator.estimate_partial_dependence(j, codes),
            estimator.unit,
            level,
            title=f"Mean of {schema.response}",
            label_name=covariate.name,
            is_curve=covariate.is_continuous and covariate.temporal_type in (None, "date"),
            library=schema.library,
        )

    def _prepare_population(
        self,
        x: Any,
        weights: Any,
        level: float,
        fixed_target: bool,
        design: SurveyDesign | None,
        by: Any = None,
    ) -> tuple[PopulationEstimator, Column | None]:
        """Return the estimator, and the column of domains if there is one."""
        validate_level(level)
        model = self._handle.model
        frame, arguments = (
            self._frame.value if x is None else x,
            {"by": by, "target_design": design},
        )
        if x is None:
            own = [model.encode_x(None)] if weights is not None else []
            _, weights = align_rows({"x": [*own, *self._input_columns], "weights": weights})
        if by is not None or design is not None:
            arguments = {"x": frame, **arguments, "weights": weights}
            frame, by, design, weights = align_rows(arguments, columns=model.schema.keys)
            x = None if x is None else frame
        population = read_population(model, x, weights)
        frame = as_frame(frame)
        if design is not None:
            if population is model.source:
                raise InputError("target_design requires a target; give the source's as design")
            if fixed_target:
                raise InputError("target_design cannot be combined with fixed_target=True")
            rows = _gather_rows(population, "target_design")
            population = replace(
                population, design=read_design(design, frame, rows, "target_design")
            )
        column = None if by is None else _read_domains(by, frame, model.schema, population)
        if model.source.design is None:  # The pilot then says whether the rows are independent.
            model = self._handle.add_pilot()
        build_mean_model = self._handle.build_mean_model
        return PopulationEstimator(model, build_mean_model, population, fixed_target, level), column


def read_population(model: FittedModel, x: Any, weights: Any) -> Sample:
    """Return the rows `x`, or else the model's own population, with new `weights` if given."""
    schema, is_guided = model.schema, model.estimator.name == "guided"
    if x is not None:
        return build_target(schema, schema.encode_target(x, weights), is_guided)
    if isinstance(weights, str):
        raise InputError(f"weights={weights!r} names a column: give its frame as x")
    if weights is not None:
        return build_target(schema, schema.attach_weights(model.encode_x(None), weights), is_guided)
    return model.population


def _read_domains(by: Any, frame: Any, schema: Schema, population: Sample) -> Column:
    rows = _gather_rows(population, "by")
    if isinstance(by, str) and frame is None and by in schema.names:
        j = schema.names.index(by)
        frame = {by: schema.covariates[j].decode(rows.x[:, j])}
    frame = collect_columns(frame, [by]) if isinstance(by, str) else None
    return read_groups(by, "by", frame, len(rows.y))


def _gather_rows(population: Sample, argument: str) -> RowBatch:
    if not population.is_in_memory:
        raise InputError(f"{argument} requires the population's rows in memory: pass them as x")
    return collect_all_rows(population.rows)


def _choose_values(covariate: Covariate, column: Floats) -> Floats:
    if not covariate.is_continuous:
        return np.arange(len(covariate.levels), dtype=float)
    low, high = np.quantile(column, DEPENDENCE_QUANTILES, method="nearest")
    distinct = np.unique(column[(low <= column) & (column <= high)])
    is_few = len(distinct) <= DEPENDENCE_POINTS
    return distinct if is_few else np.linspace(low, high, DEPENDENCE_POINTS)


def _encode_values(column: Column, covariate: Covariate) -> Floats:
    codes = encode_column(column, covariate)
    require_finite(codes, "values")
    if not len(codes) or np.isnan(codes).any():
        raise InputError("values must have at least one value, and no missing value")
    if not covariate.is_continuous and codes.min() < 0:
        examples = ", ".join(map(repr, covariate.levels[:6]))
        raise InputError(f"values must be levels of {covariate.name}, such as {examples}")
    return codes
