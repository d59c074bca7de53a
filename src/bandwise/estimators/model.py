"""The fitted model, and the protocols through which the layers above read its estimator."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np

from bandwise._utils.errors import warn_unsupported
from bandwise._utils.typing import Floats, Interval, Mask
from bandwise._utils.validation import require_finite
from bandwise.data.aggregation import AggregatedSample
from bandwise.data.array_view import ArrayView, gather_field
from bandwise.data.rows import RowBatch, RowSource, collect_rows
from bandwise.data.schema import Schema
from bandwise.data.statistics import SampleStatistics
from bandwise.data.survey import EncodedDesign
from bandwise.estimators.bounds import UNBOUNDED
from bandwise.estimators.extent import BandExtent
from bandwise.estimators.importance import Importance
from bandwise.estimators.kernel import KernelEstimator
from bandwise.estimators.linearization import LinearizedMean, LinearizedRows
from bandwise.numerics.arrays import find_nan_rows, take_rows
lazy from bandwise.estimators.cells import find_support_gaps


class Estimator(Protocol):
    """An estimate of the regression function of standardised y. `x_eval` has shape (n, d)."""

    @property
    def name(self) -> str: ...

    @property
    def effective_df(self) -> float | None:
        """The effective degrees of freedom, if the fit has computed them."""

    @property
    def kernel_fit(self) -> KernelEstimator | None:
        """The kernel fit that the estimator consists of, if any, for output about bandwidths."""

    @property
    def degrees(self) -> Sequence[int]:
        """Its polynomial degrees, the highest of which limits the order of a derivative."""

    @property
    def max_support_checks(self) -> int:
        """How many points `find_unsupported` can check in the time that a summary may take."""

    def predict(self, x_eval: Floats) -> Floats: ...
    def predict_derivative(self, x_eval: Floats, order: int) -> Floats: ...
    def find_unsupported(self, x_eval: Floats) -> Mask: ...
    def list_notes(self) -> list[str]: ...
    def compute_importance(self) -> Importance | None: ...

    def make_portable(self, derivative: int) -> Estimator:
        """A copy without the source's rows, which can still predict this derivative."""

    def with_pilot(self) -> BandEstimator:
        """The estimator with its pilot, which is fitted here unless the estimator has one."""


class BandEstimator(Estimator, Protocol):
    """An estimator that also has a model of its errors."""

    @property
    def design_effect(self) -> float: ...

    def predict_limits(self, x_eval: Floats, critical_value: float) -> Floats:
        """The limits that lie so many standard errors away, as two rows. x is complete."""

    def measure_band(self, x_eval: Floats) -> BandExtent: ...
    def predict_response_variance(self, x_eval: Floats) -> Floats: ...


class PilotEstimator(BandEstimator, Protocol):
    """A kernel estimator with its pilot, whose means are linear in y."""

    def predict_pilot(self, x_eval: Floats) -> Floats: ...
    def predict_error_variance(self, x_eval: Floats) -> Floats: ...
    def linearize_mean(self, population: AggregatedSample) -> LinearizedMean: ...
    def linearize_rows(self, mean: LinearizedMean, x: Floats) -> LinearizedRows: ...


@dataclass(frozen=True, eq=False)
class Sample:
    """The source or a target: its rows, their statistics, and their aggregated points."""

    rows: RowSource
    statistics: SampleStatistics
    points: AggregatedSample
    # For a guided fit: the usable rows or a subsample, which the points are; and the range of x.
    subsample: RowBatch | None = None
    ranges: Floats | None = None
    design: EncodedDesign | None = None  # Of the usable rows, if one was declared

    @property
    def is_in_memory(self) -> bool:
        """False for batches, and for a portable model, whose rows are empty."""
        rows = self.rows
        return isinstance(rows, ArrayView) or (isinstance(rows, RowBatch) and len(rows.y) > 0)


class DesignEffect(NamedTuple):
    """How a sampling design changes the errors of a fit. Unlike the design, it needs no rows."""

    variance_ratio: float  # Of a band
    degrees_of_freedom: float
    mean_variance_ratio: float  # Of the population's mean, to that from independent rows


@dataclass(frozen=True, eq=False)
class FittedModel[E: Estimator = Estimator]:
    schema: Schema
    source: Sample
    target: Sample | None
    estimator: E
    bounds: Interval = UNBOUNDED  # Of the response. A kernel fit does not keep to them.
    design_effect: DesignEffect | None = None  # Added with the pilot, if the source has a design

    @property
    def population(self) -> Sample:
        return self.target or self.source

    @cached_property
    def importance(self) -> Importance | None:
        """Only summaries and plots need it, and it costs many predictions."""
        return self.estimator.compute_importance()

    @property
    def mean_bounds(self) -> Interval:
        """The bounds that means keep to. An explicit kernel fit is linear in y, and has none."""
        return UNBOUNDED if self.estimator.kernel_fit else self.bounds

    def encode_x(self, x: Any) -> Floats:
        """Convert the user's `x` to shape (n, d). None stands for the population's rows."""
        if x is None:
            return gather_field(self.population.rows, "x")
        if len(x := self.schema.encode_x(x)):
            require_finite([np.fmin.reduce(x, axis=None), np.fmax.reduce(x, axis=None)], "x")
        return x

    def predict(self, x_eval: Floats) -> Floats:
        """Predict in the units of y."""
        values = self.estimator.predict(x_eval)
        values *= self.source.statistics.y_scale
        values += self.source.statistics.y_offset
        return self.clip_to_bounds(values)

    def clip_to_bounds(self, values: Floats) -> Floats:
        """Undo, in place, the rounding by which a default estimator's values may pass a bound."""
        if self.estimator.kernel_fit is None and self.bounds != UNBOUNDED:
            np.clip(values, *self.bounds, out=values)
        return values

    def rescale_y[T: (float, Floats)](self, standardized: T) -> T:
        return self.source.statistics.y_offset + self.source.statistics.y_scale * standardized

    def check_population_support(self, population: Sample) -> None:
        if population is not self.source and population.is_in_memory:
            self.check_support(collect_rows(population.rows).x, includes_cells=True)

    def check_support(self, x_eval: Floats, *, includes_cells: bool = False) -> Mask:
        """Return which points are unsupported, with a `SupportWarning` that names the causes.

        With `includes_cells`, so is a point in a cell of categories where the source has no row.
        """
        is_unsupported, causes = self.estimator.find_unsupported(x_eval), list[str]()
        includes_cells &= not self.schema.is_univariate
        if self.source.is_in_memory and (includes_cells or is_unsupported.any()):
            is_known, is_unsupported = ~find_nan_rows(x_eval), is_unsupported.copy()
            is_unsupported[is_known], causes = find_support_gaps(
                self.schema.covariates,
                collect_rows(self.source.rows).x,
                take_rows(x_eval, is_known),
                is_unsupported[is_known],
                includes_cells,
            )
        warn_unsupported(int(np.count_nonzero(is_unsupported)), len(x_eval), causes)
        return is_unsupported


type BandModel = FittedModel[BandEstimator]
type PilotModel = FittedModel[PilotEstimator]
