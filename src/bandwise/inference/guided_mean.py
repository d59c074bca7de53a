"""The doubly robust mean of a population under a guided fit."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from bandwise._utils.typing import Floats
from bandwise.data.observations import Observations
from bandwise.data.rows import RowBatch, RowSource
from bandwise.data.subsample import order_rows
from bandwise.estimators.defaults import GuidedEstimator
from bandwise.estimators.encoding import EncodedSource, RowEncoder, encode_covariates
from bandwise.estimators.model import FittedModel, Sample
from bandwise.inference.correction import MeanCorrection, PopulationSums, sum_population
from bandwise.inference.influence import MeanSummary, RowTerms
from bandwise.inference.pilot_path import predict_term_path


@dataclass(frozen=True)
class GuidedMeanModel:
    """See `MeanModel`."""

    correction: MeanCorrection
    encoder: RowEncoder
    source_rows: RowSource

    @classmethod
    def from_model(cls, model: FittedModel, correction: MeanCorrection | None = None) -> Self:
        """Unless it is given, the correction is fitted, at the bandwidth that suits the target."""
        statistics, rows = model.source.statistics, model.source.rows
        encoder = RowEncoder(model.schema.covariates, statistics.y_offset, statistics.y_scale)
        return cls(correction or _fit_correction(model, encoder), encoder, rows)

    @cached_property
    def standalone_correction(self) -> MeanCorrection:
        """The correction with the sums that give standard errors without the source's rows."""
        return self.correction.add_meat(EncodedSource(self.source_rows, self.encoder))

    @property
    def y_offset(self) -> float:
        return self.encoder.y_offset

    @property
    def y_scale(self) -> float:
        return self.encoder.y_scale

    def summarize_sample(self, sample: Sample) -> tuple[PopulationSums, float]:
        sums = sum_population(self.correction.features, EncodedSource(sample.rows, self.encoder))
        assert sample.subsample is not None
        rows = self.encoder.encode_rows(sample.subsample)
        shares = rows.weights / rows.weights.sum()
        predictions = self.correction.predict_population(rows)[1]
        values = shares * (predictions - shares @ predictions)
        return sums, float(values @ values) * len(values) / sample.statistics.n

    def predict_population(self, rows: Observations) -> tuple[PopulationSums, Floats]:
        return self.correction.predict_population(self._encode(rows))

    def summarize_means(self, populations: Sequence[PopulationSums]) -> MeanSummary:
        return self.correction.summarize_means(populations)

    def compute_covariance(self, populations: Sequence[PopulationSums]) -> Floats:
        return self.standalone_correction.compute_covariance(populations)

    def predict_path(self, stages: Sequence[Floats]) -> Floats:
        encoded = [encode_covariates(self.encoder.covariates, x) for x in stages]
        return predict_term_path(self.correction.features.model, encoded)

    def compute_row_terms(
        self, rows: Observations, populations: Sequence[PopulationSums]
    ) -> RowTerms:
        return self.correction.compute_row_terms(self._encode(rows), populations)

    def _encode(self, rows: Observations) -> Observations:
        encoded = self.encoder.encode_rows(RowBatch(rows.x, rows.y, rows.weights))
        return encoded._replace(clusters=rows.clusters)


def _fit_correction(model: FittedModel, encoder: RowEncoder) -> MeanCorrection:
    estimator, target = model.estimator, None
    assert isinstance(estimator, GuidedEstimator) and estimator.sample is not None
    if model.target and model.target.subsample:
        rows = encoder.encode_rows(model.target.subsample)
        target = rows.take(order_rows(rows.x, np.zeros(rows.x.shape[1], np.int64)))
    source = EncodedSource(model.source.rows, encoder)
    return MeanCorrection.fit(estimator.model, estimator.sample, target, source)
