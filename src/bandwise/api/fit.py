"""The result of `smooth`."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from bandwise._utils.errors import InputError, make_modified_error
from bandwise._utils.typing import (
    AxesLike,
    ColumnKeys,
    CovariatesLike,
    EagerFrame,
    FilePath,
    Floats,
    Interval,
)
from bandwise._utils.validation import validate_level
from bandwise.api.fit_quantiles import QuantileMethods
from bandwise.api.handle import ModelHandle
from bandwise.api.inputs import FrameReference
from bandwise.api.prediction import predict_eagerly, predict_lazily
from bandwise.api.result import Result, export_bandwidth, to_json_value
from bandwise.api.selection import Selection, build_selection
from bandwise.data.array_view import gather_field
from bandwise.data.batches import BatchedRows
from bandwise.data.frames import append_column, build_frame, make_unique_name
from bandwise.data.partitions import Partitions, is_dask, select_columns
from bandwise.estimators.model import BandModel, FittedModel
from bandwise.estimators.options import FitOptions
lazy from bandwise.api.storage import load_model, save_model
lazy from bandwise.inference.bands import compute_band
lazy from bandwise.reporting import fit_plots, fit_summary
lazy from bandwise.reporting.fit_report import build_report
lazy from bandwise.reporting.html_report import open_report
lazy from bandwise.reporting.panels import Group, build_source_group
lazy from bandwise.reporting.table import Summary


@dataclass(frozen=True, eq=False, repr=False)
class Fit(QuantileMethods, Result):
    """A fitted regression function. In its methods, `x=None` means the target, or else the source.

    Attributes
    ----------
    estimator : {"kernel", "adaptive", "guided"}
    degree, kernel, local
        Of the kernel estimator; for another one, those that `bandwidth` is selected for.
    n, dropped : int
        The number of rows used, and of those dropped for a missing value.
    """

    estimator: str
    degree: int
    kernel: str
    local: bool
    n: int
    dropped: int
    _handle: ModelHandle
    _input_columns: Sequence[Any]  # The caller's series of the population's covariates, if any
    _frame: FrameReference

    _attributes = ("estimator", "degree", "kernel", "local", "n", "dropped")

    @property
    def bandwidth(self) -> float | Floats:
        """The kernel's standard deviation; with several covariates, a value for each.

        The adaptive and guided estimators have none, so it is selected by `risk` on first use.
        """
        return export_bandwidth(self._handle.add_kernel_fit().estimator.bandwidth)

    @cached_property
    def selection(self) -> Selection | None:
        """How the bandwidth was selected, or None if it was given."""
        return build_selection(self._handle)

    @cached_property
    def fitted(self) -> Floats:
        """The prediction at each row of the data; NaN where a covariate is missing."""
        return get_model(self).predict(gather_field(get_model(self).source.rows, "x"))

    @cached_property
    def residuals(self) -> Floats:
        """y minus `fitted`."""
        return gather_field(get_model(self).source.rows, "y") - self.fitted

    def predict(self, x: CovariatesLike | None = None, *, derivative: int = 0) -> Floats:
        """Evaluate the regression function, with a `SupportWarning` if that extrapolates.

        Parameters
        ----------
        x : array-like or frame, optional
            The evaluation points. A Dask frame, series or array gets a lazy result.
        derivative : int, default 0
            The order, up to the degree. Several covariates give a column for each continuous one.
        """
        model = get_model(self)
        limit = max(model.estimator.degrees)
        if isinstance(derivative, bool) or derivative not in range(limit + 1):
            raise InputError(f"derivative must be 0 to the degree, {limit}, got {derivative!r}")
        if derivative and not model.schema.continuous_names:
            raise InputError("a derivative needs a continuous covariate")
        return (predict_lazily if is_dask(x) else predict_eagerly)(x, model, int(derivative))

    def bandwidth_at(self, x: CovariatesLike | None = None) -> Floats:
        """Return the bandwidth at `x`, which varies if the fit was made with ``local=True``."""
        model = self._handle.add_kernel_fit()
        return model.schema.squeeze_axis(model.estimator.get_bandwidths(model.encode_x(x)))

    def interval(
        self, x: CovariatesLike | None = None, *, level: float = 0.95, simultaneous: bool = False
    ) -> tuple[Floats, Floats]:
        """Return lower and upper confidence limits for the regression function.

        `simultaneous` limits contain the regression function at all of `x` together.
        """
        validate_level(level)
        get_model(self).check_support(x_eval := get_model(self).encode_x(x))
        return compute_band(self._handle.add_pilot(), x_eval, level, simultaneous)

    def summary(self) -> Summary:
        return fit_summary.summarize_fit(get_model(self), get_bandwidth_interval(self))

    def to_dict(self) -> dict[str, Any]:
        """Return the attributes as JSON-compatible values, with x, y, unsupported and notes."""
        model = get_model(self)
        values = super().to_dict() | {"x": model.schema.names, "y": model.schema.response}
        # A guided fit's counterpart may cost far more than the fit did.
        is_guided = self.estimator == "guided"
        for name in ("bandwidth", "selection"):
            values[name] = None if is_guided else to_json_value(getattr(self, name))
        if importance := model.importance:
            shares = importance.covariates.tolist()
            values["importance"] = dict(zip(model.schema.names, shares, strict=True))
        values["unsupported"] = fit_summary.estimate_unsupported_fraction(model)
        return values | {"notes": fit_summary.list_fit_notes(model)}

    def to_frame(self) -> EagerFrame:
        """Return the target's covariates, or else the source's, with a column ``prediction``."""
        model = get_model(self)
        schema, rows = model.schema, model.population.rows
        name = make_unique_name("prediction", schema.names)
        batches = rows.batches if isinstance(rows, BatchedRows) and not rows.is_filtered else None
        if isinstance(batches, Partitions):
            frame = select_columns(batches.collection, schema.keys)
            if hasattr(frame, "assign"):
                return frame.assign(**{name: self.predict(frame)})
        model.check_support(x := model.encode_x(None))
        if len(self._input_columns) != len(schema.names):
            columns = {c.name: c.decode(x[:, j]) for j, c in enumerate(schema.covariates)}
            return build_frame(columns | {name: model.predict(x)}, schema.library)
        # These series may share memory with the caller's arrays, whatever their length.
        by_key = dict(zip(schema.keys or schema.names, self._input_columns, strict=True))
        if not np.array_equal(schema.encode_x(by_key), x, equal_nan=True):
            raise make_modified_error("x")
        return append_column(schema.names, self._input_columns, name, model.predict(x))

    def plot(self, ax: AxesLike | None = None, *, along: ColumnKeys | None = None) -> AxesLike:
        """Draw the data, the fit and its band, histograms of x, and a kernel fit's window.

        With several covariates, each panel has the partial dependence and partial residuals.

        Parameters
        ----------
        ax : matplotlib Axes, or one for each panel, optional
        along : column name or list of them, optional
            The covariates to draw. By default they are the most important: nine, or as many as
            `ax` holds if it has several.

        Returns
        -------
        Axes, or an array of them for several panels
        """
        return fit_plots.plot_groups(fit_plots.list_fit_groups(build_fit_group(self)), ax, along)

    def report(self, path: FilePath) -> None:
        """Write a self-contained HTML page with the summary, the plots and the diagnostics."""
        with open_report(path) as render:
            groups = fit_plots.list_fit_groups(build_fit_group(self))
            render(build_report(self.summary(), groups, [get_bandwidth_interval(self)]))

    def save(self, path: FilePath) -> None:
        """Write the fit atomically to a file that `load_fit` opens. It holds plain arrays.

        A guided fit's file has no rows. Any other holds the observations, and a warning says so.
        """
        save_model(self._handle, path)


def load_fit(path: FilePath) -> Fit:
    """Open a file that `Fit.save` wrote. Nothing in it is run.

    Raises
    ------
    InputError
        If the file is not a saved fit, is damaged, or has a newer format version.

    Examples
    --------
    >>> import tempfile
    >>> x = np.random.default_rng(0).random((200, 2))
    >>> with tempfile.TemporaryDirectory() as directory:
    ...     bw.smooth(x, x.sum(axis=1)).save(f"{directory}/fit.npz")
    ...     fit = bw.load_fit(f"{directory}/fit.npz")
    >>> fit.predict([[0.5, 0.25]]).round(2)
    array([0.75])
    """
    model, steps = load_model(path)
    fit = build_fit(model)
    fit._handle.steps.update(steps)
    return fit


def build_fit(model: FittedModel, input_columns: Sequence[Any] = (), frame: Any = None) -> Fit:
    kernel_fit, statistics = model.estimator.kernel_fit, model.source.statistics
    return Fit(
        estimator=model.estimator.name,
        degree=kernel_fit.degree if kernel_fit else FitOptions.degree,
        kernel=kernel_fit.kernel.name if kernel_fit else FitOptions.kernel,
        local=kernel_fit.is_local if kernel_fit else FitOptions.local,
        n=statistics.n,
        dropped=statistics.dropped,
        _handle=ModelHandle(model),
        _input_columns=input_columns,
        _frame=FrameReference(frame),
    )


def get_model(fit: Fit) -> FittedModel:
    return fit._handle.model


def get_pilot_model(fit: Fit) -> BandModel:
    return fit._handle.add_pilot()


def build_fit_group(fit: Fit, label: str = "source") -> Group:
    """The fit's source, as the plots take it."""
    return build_source_group(fit._handle.add_pilot(), label, fit._handle.build_mean_model)


def get_bandwidth_interval(fit: Fit) -> Interval | None:
    return fit.selection.interval if fit.estimator == "kernel" and fit.selection else None
