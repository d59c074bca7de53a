"""What a fitted model says of a population: its mean, by domain, or with a covariate varied."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bandwise._utils.typing import Floats, Ints
from bandwise.data.observations import Observations
from bandwise.data.rows import collect_all_rows, collect_rows
from bandwise.data.survey import EncodedDesign
from bandwise.estimators.model import FittedModel, Sample
from bandwise.inference.influence import (
    Inference,
    MeanModel,
    PredictedMeans,
    SampledRows,
    build_domain_weights,
    predict_means,
    summarize_predicted_means,
)
from bandwise.inference.mean import (
    SampledComponent,
    build_population_component,
    estimate_observed_means,
    estimate_predicted_means,
)
from bandwise.inference.sampling import (
    build_sampled_rows,
    build_tie_design,
    find_tied_rows,
    have_correlated_errors,
    is_binary_response,
)
from bandwise.inference.variance import Variance

# More independent rows than this are read through sums alone, and get symmetric intervals.
MAX_ROWS_FOR_INFLUENCE = 200_000


class Domains(NamedTuple):
    codes: Ints  # For each usable row; -1 if it is in no domain
    size: int


@dataclass(frozen=True)
class PopulationEstimator:
    """Results have y divided by `unit`."""

    model: FittedModel
    build_mean_model: Callable[[], MeanModel]
    population: Sample
    fixed_target: bool
    level: float

    @property
    def unit(self) -> float:
        return self.model.source.statistics.y_scale

    @cached_property
    def source_design(self) -> EncodedDesign | None:
        """The declared design, or that of a panel which the source evidently is."""
        source = self.model.source
        if source.design or not _has_few_rows(source) or self.model.estimator.name != "guided":
            return source.design
        x, y, _ = collect_rows(source.rows)
        if (ties := find_tied_rows(x)) is None:
            return None
        is_panel = have_correlated_errors(ties, y - self.model.predict(x))
        return build_tie_design(ties) if is_panel else None

    @cached_property
    def population_design(self) -> EncodedDesign | None:
        """The population's own design, or the source's if it is the source with other weights."""
        source, population = self.model.source, self.population
        if population is source:
            return self.source_design
        if population.design or not (source.design and source.is_in_memory):
            return population.design
        if not population.is_in_memory or population.statistics.n > source.statistics.n:
            return None
        own, other = collect_all_rows(source.rows), collect_all_rows(population.rows)
        if not np.array_equal(own.x, other.x, equal_nan=True):
            return None
        is_fitted, is_averaged = own.find_usable(), other.find_usable()
        if (is_averaged & ~is_fitted).any():  # The design has only the rows that were fitted.
            return None
        is_kept = is_averaged[is_fitted]
        return source.design if is_kept.all() else source.design.take(is_kept)

    @cached_property
    def source_rows(self) -> SampledRows | None:
        source = self.model.source
        return _collect_sampled_rows(source, self.source_design) if _has_few_rows(source) else None

    @cached_property
    def mean_model(self) -> MeanModel:
        return self.build_mean_model()

    def estimate_means(self, domains: Domains | None) -> Inference:
        codes, count = domains or (None, 1)
        source, is_source = self.model.source, self.population is self.model.source
        is_plain = is_source and not self.fixed_target and (domains or _has_few_rows(source))
        # Serial correlation that was detected, and not declared, is known to the model alone.
        if is_plain and (
            self.source_design or self.model.estimator.with_pilot().design_effect == 1
        ):
            design = self.source_design or EncodedDesign.from_row_count(source.statistics.n)
            rows = self.source_rows or _collect_sampled_rows(source, None)
            return self._clip_to_bounds(
                estimate_observed_means(rows, design, codes, count, self.unit, self.level)
            )
        if codes is None and not _has_few_rows(self.population):
            summary, squares = self.mean_model.summarize_sample(self.population)
            means = summarize_predicted_means(
                self.mean_model, self.source_rows, [summary], self.unit
            )
            df = self.population.statistics.n - 1
            squares *= (self.mean_model.y_scale / self.unit) ** 2 * (1 + 1 / max(df, 1))
            variance = Variance(np.array([[squares]]), np.array([max(df, 1.0)]))
            return self._combine_errors(means, variance)
        population = _collect_sampled_rows(self.population, None).observations
        indices: list[Ints | slice] = [slice(None)]
        if codes is not None:
            indices = [np.flatnonzero(codes == code) for code in range(count)]
        means = self._predict_means(map(population.take, indices))
        predictions = np.zeros((len(population.y), count))
        for code, index in enumerate(indices):
            predictions[index, code] = means.predictions[code]
        weights = build_domain_weights(population.weights, codes, count)
        return self._combine_errors(means, self._build_population_error(weights, predictions))

    def estimate_partial_dependence(self, column: int, values: Floats) -> Inference:
        population = _collect_sampled_rows(self.population, None).observations
        if population.x.shape[1] == 1:  # Every row is then the same.
            population = population.take(slice(1))
        is_column = np.arange(population.x.shape[1]) == column
        means = self._predict_means(
            population._replace(x=np.where(is_column, value, population.x)) for value in values
        )
        weights = build_domain_weights(population.weights, None, len(values))
        error = self._build_population_error(weights, np.transpose(means.predictions))
        return self._combine_errors(means, error if len(population.y) > 1 else None)

    def _predict_means(self, populations: Iterable[Observations]) -> PredictedMeans:
        return predict_means(self.mean_model, self.source_rows, populations, self.unit)

    def _build_population_error(self, weights: Floats, predictions: Floats) -> SampledComponent:
        design = self.population_design
        component = build_population_component(np.arange(len(weights)), weights, predictions)
        return SampledComponent(component, design or EncodedDesign.from_row_count(len(weights)))

    def _combine_errors(
        self, means: PredictedMeans, population: SampledComponent | Variance | None
    ) -> Inference:
        count, design = self.model.source.statistics.n, self.source_design
        if self.source_rows is None and (effect := self.model.design_effect):
            means = means._replace(covariance=effect.mean_variance_ratio * means.covariance)
            count, design = round(effect.degrees_of_freedom) + 1, None
        population = None if self.fixed_target else population
        return self._clip_to_bounds(
            estimate_predicted_means(means, design, count, population, self.level)
        )

    def _clip_to_bounds(self, result: Inference) -> Inference:
        return result.clip(*np.divide(self.model.mean_bounds, self.unit))


def _has_few_rows(sample: Sample) -> bool:
    """Whether each row gets an influence value, as a design requires."""
    is_few = sample.design is not None or sample.statistics.n <= MAX_ROWS_FOR_INFLUENCE
    return is_few and sample.is_in_memory


def _collect_sampled_rows(sample: Sample, design: EncodedDesign | None) -> SampledRows:
    batch = collect_rows(sample.rows)
    return build_sampled_rows(batch, np.arange(len(batch.y)), design, is_binary_response(batch.y))
