"""`compare` and its result."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from bandwise._utils.typing import (
    AxesLike,
    ColumnKeys,
    ColumnLike,
    CovariatesLike,
    Floats,
    Frame,
    Interval,
    Period,
)
from bandwise.analysis.comparison import SelectorComparison, compare_selectors
from bandwise.api.fit import Fit, build_fit
from bandwise.api.inputs import read_samples
from bandwise.api.result import Result
from bandwise.estimators.options import FitOptions
from bandwise.estimators.pipeline import prepare_data
from bandwise.reporting.table import Summary
from bandwise.selectors import Selector
from bandwise.selectors.interval import estimate_bandwidth_interval
lazy from bandwise.reporting import comparison as reporting


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Result):
    """The selections of several selectors. Each attribute is a dict by the selector's name.

    Attributes
    ----------
    fits, bandwidth
        Each selector's `Fit`, and its bandwidth.
    freedom, risk, cv : dict of float
        The effective degrees of freedom, the risk relative to the lowest, and the CV error.
    skipped : dict of str
        Why each remaining selector does not apply.
    """

    fits: dict[str, Fit]
    bandwidth: dict[str, float | Floats]
    freedom: dict[str, float]
    risk: dict[str, float]
    cv: dict[str, float]
    skipped: dict[str, str]
    _result: SelectorComparison
    _library: str | None

    _attributes = ("bandwidth", "freedom", "risk", "cv", "skipped")

    def summary(self) -> Summary:
        return reporting.summarize_comparison(self._result, self._interval)

    def plot(self, ax: AxesLike | None = None) -> AxesLike:
        """Draw each selector's fit and, for one covariate, the bandwidths on the risk curve."""
        return reporting.plot_comparison(self._result, self._interval, ax)

    @cached_property
    def _interval(self) -> Interval | None:
        schema, context = self._result.schema, self._result.context
        return estimate_bandwidth_interval(context) if schema.is_univariate else None

    def _get_columns(self) -> dict[str, Any]:
        return reporting.tabulate_comparison(self._result)


def compare(
    x: CovariatesLike,
    y: ColumnLike,
    *,
    selectors: str | Selector | Sequence[str | Selector] | None = None,
    data: Frame | None = None,
    target: CovariatesLike | None = None,
    weights: ColumnLike | None = None,
    target_weights: ColumnLike | None = None,
    degree: int = 1,
    kernel: str = "gaussian",
    period: Period = None,
    categorical: ColumnKeys = (),
    ordered: ColumnKeys = (),
) -> Comparison:
    """Run several selectors on the same data. Parameters that are not listed are as for `smooth`.

    Parameters
    ----------
    selectors : sequence of str or selector, optional
        By default all that apply; the summary says why the others do not.

    Examples
    --------
    >>> list(bw.compare(range(8), [1, 3, 2, 6, 7, 5, 4, 1], selectors=["cv", "gcv"]).fits)
    ['cv', 'gcv']
    """
    options = FitOptions(degree, kernel, period=period, categorical=categorical, ordered=ordered)
    samples = read_samples(x, y, data, target, weights, target_weights, options)
    result = compare_selectors(prepare_data(*samples, options), selectors)
    fits = {name: build_fit(model) for name, model in result.models.items()}
    freedom, risk, cv = (dict(zip(fits, v.tolist(), strict=True)) for v in result.scores.values())
    bandwidth, library = {name: fit.bandwidth for name, fit in fits.items()}, result.schema.library
    return Comparison(fits, bandwidth, freedom, risk, cv, result.skipped, result, library)
