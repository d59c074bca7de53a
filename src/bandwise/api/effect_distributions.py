"""`Effect.compare_distributions` and its result."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from bandwise._utils.errors import InputError, make_name_error
from bandwise._utils.typing import AxesLike, Floats
from bandwise._utils.validation import read_probabilities
from bandwise.analysis.effects import EffectAnalysis
from bandwise.api.estimate_table import EstimateTable, export_inference
from bandwise.data.schema import Schema
from bandwise.estimators.bounds import UNBOUNDED
lazy from bandwise.analysis.distributions import compare_distributions
lazy from bandwise.estimators.conditional import ResponseDistribution, fit_response_distribution
lazy from bandwise.inference.statistics import STATISTIC_NAMES, Statistic
lazy from bandwise.reporting.plots.decomposition import DecompositionView, plot_decomposition
lazy from bandwise.reporting.publication import Estimates, format_to_error


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class DistributionComparison(EstimateTable):
    """Gaps in statistics of the response, treated minus control, each split in two.

    Attributes
    ----------
    labels : list of length k
        The probabilities and names of the statistics.
    estimate, se, interval, covariance
        Of the unexplained parts: the effects on the statistics over the estimand's rows.
    gap, explained, explained_se : ndarray of shape (k,)
        The raw differences, their parts that are due to the covariates, and the errors of those.
    """

    gap: Floats
    explained: Floats
    explained_se: Floats
    _explained_interval: tuple[Floats, Floats]
    _response: str

    _extra_columns = ("gap", "explained", "explained_se")

    @property
    def unexplained(self) -> Floats:
        return self.estimate

    def plot(self, ax: AxesLike | None = None) -> AxesLike:
        """Draw the gap and both parts across the quantiles, with pointwise bands.

        With fewer than two probabilities, draw the effects as a forest plot.
        """
        rows = sorted((label, i) for i, label in enumerate(self.labels) if isinstance(label, float))
        if len(rows) < 2:
            return super().plot(ax)
        probabilities, order = map(np.array, zip(*rows, strict=True))
        explained = np.array([self.explained, *self._explained_interval])[:, order]
        unexplained = np.array([self.estimate, *self.interval])[:, order]
        view = DecompositionView(
            self._response, self.level, probabilities, self.gap[order], explained, unexplained
        )
        return plot_decomposition(ax, view)

    def _list_estimates(self) -> Estimates:
        se = self.explained_se
        columns = [
            ("Raw gap", list(map(format_to_error, self.gap, np.maximum(self.se, se), strict=True))),
            ("Explained", list(map(format_to_error, self.explained, se, strict=True))),
            ("Std. error", list(map(format_to_error, se, se, strict=True))),
        ]
        return super()._list_estimates()._replace(extra_columns=columns)


class DistributionMethods:
    _analysis: EffectAnalysis

    @property
    def _schema(self) -> Schema:
        return self._analysis.fits[0].model.schema

    def compare_distributions(
        self, statistics: float | str | Sequence[float | str]
    ) -> DistributionComparison:
        """Split the gaps in quantiles, the variance or the Gini coefficient of the response.

        The unexplained part is the statistic of Y(1) less that of Y(0) over the estimand's rows,
        such as a quantile treatment effect. The explained part is the rest of the raw gap.

        Parameters
        ----------
        statistics : sequence of probabilities, "variance" and "gini"
            The Gini coefficient requires a response without negative values.
        """
        comparison, effect = self._analysis.comparison, self._analysis.statistics
        labels, schema = read_statistics(statistics), self._schema
        y_min = min(sample.observations.y.min() for sample in comparison.samples)
        if "gini" in labels and y_min < 0:
            raise InputError(
                "the Gini coefficient requires non-negative values, "
                f"but {schema.response} has {y_min:g}"
            )
        gap, explained, unexplained = compare_distributions(
            comparison, self._add_distribution, labels, effect.level
        )
        explained_fields = export_inference(explained)
        return DistributionComparison(
            labels=list(labels),
            **export_inference(unexplained),
            level=effect.level,
            title=f"Effect on the distribution of {schema.response} ({effect.estimand.upper()})",
            label_name="statistic",
            reference=0.0,
            notes=("The estimate is the unexplained part: the gap less the explained part.",),
            library=schema.library,
            gap=gap.estimates,
            explained=explained.estimates,
            explained_se=explained_fields["se"],
            _explained_interval=explained_fields["interval"],
            _response=schema.response,
        )

    @cached_property
    def _distributions(self) -> dict[int, ResponseDistribution]:
        return {}

    def _add_distribution(self, group: int) -> ResponseDistribution:
        """Fit a group's conditional distribution on the first request, and keep it."""
        if group not in self._distributions:
            comparison, schema = self._analysis.comparison, self._schema
            rows = comparison.samples[group].observations
            lower, upper = comparison.bounds  # If inferred from the other group, they may not hold.
            is_within = lower <= rows.y.min() and rows.y.max() <= upper
            bounds = comparison.bounds if is_within else UNBOUNDED
            self._distributions[group] = fit_response_distribution(schema.covariates, rows, bounds)
        return self._distributions[group]


def read_statistics(statistics: Any) -> list[Statistic]:
    is_single = isinstance(statistics, str) or not hasattr(statistics, "__iter__")
    labels: list[Any] = []
    for each in [statistics] if is_single else statistics:
        if not isinstance(each, str):
            labels += read_probabilities(each, "probabilities in statistics").tolist()
        elif each.lower() in STATISTIC_NAMES:
            labels.append(each.lower())
        else:
            raise make_name_error("statistic", each, STATISTIC_NAMES)
    if not labels:
        raise InputError("statistics is empty: give probabilities, 'variance' or 'gini'")
    return labels
