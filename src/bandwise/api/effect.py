"""The result of `counterfactual`."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np

from bandwise._utils.typing import AxesLike, ColumnKeys, EagerFrame, FilePath, Floats
from bandwise.analysis.balance import BalanceTable, compute_balance_table
from bandwise.analysis.effects import EffectAnalysis, EffectStatistics, estimate_ratio
from bandwise.api.effect_distributions import DistributionMethods
from bandwise.api.estimate import Estimate, build_estimate
from bandwise.api.estimate_table import EstimateTable, build_estimate_table, list_domain_notes
from bandwise.api.fit import Fit, build_fit, build_fit_group, get_bandwidth_interval
from bandwise.api.result import Result, to_json_value
from bandwise.data.columns import Column
from bandwise.data.frames import build_frame
from bandwise.data.groups import encode_domains
from bandwise.data.schema import Schema
from bandwise.inference.score import compute_equality_p_value
from bandwise.reporting.table import Summary
lazy from bandwise.analysis.decomposition import decompose_gap
lazy from bandwise.analysis.propensity import estimate_propensity
lazy from bandwise.data.grouped_batches import GroupEncoder
lazy from bandwise.reporting import effect_report
lazy from bandwise.reporting.effect import list_effect_estimates, summarize_effect
lazy from bandwise.reporting.fit_report import build_report
lazy from bandwise.reporting.html_report import open_report
lazy from bandwise.reporting.panels import Group
lazy from bandwise.reporting.plots.estimates import plot_balance, plot_overlap
lazy from bandwise.reporting.publication import Estimates


@dataclass(frozen=True, eq=False, repr=False)
class Effect(DistributionMethods, Result, EffectStatistics):
    """The result of `counterfactual`. Differences are treated minus control.

    Attributes
    ----------
    estimate, se, interval, level
        The mean effect on the estimand's rows, its standard error and its confidence interval.
    treated_mean, control_mean : float
        E[Y(1)] and E[Y(0)] over those rows. Their difference is the estimate.
    means : EstimateTable
        The same two, with their standard errors and intervals.
    ratio : Estimate
        `treated_mean` over `control_mean`: the risk ratio, if y is 0 or 1.
    subgroups : EstimateTable or None
        The effect at each level of `by`; its `p_value` tests that they are equal.
    observed, counterfactual : float
        The mean of y over those rows, and the mean that they would have in the other group.
    gap, explained, unexplained : float
        The raw difference of means, the part due to the covariates, and the rest: the estimate.
    unsupported : float
        The weighted fraction of those rows that lie outside the other group's support.
    fits : dict
        The `Fit` of each group that was fitted, by the group's label.
    n_treated, n_control, dropped, clusters : int
        The numbers of rows used, of those dropped for a missing value, and of clusters.
    effective_n_treated, effective_n_control : float
        Kish's effective sample size of each group under `weights`.
    """

    means: EstimateTable
    ratio: Estimate
    subgroups: EstimateTable | None
    fits: dict[Any, Fit]
    _analysis: EffectAnalysis
    _row_count: int
    _encoder: GroupEncoder | None  # For data in batches
    _library: str | None

    _attributes = tuple(field.name for field in fields(EffectStatistics))

    @cached_property
    def units(self) -> Floats:
        """Each row's prediction from the other group's fit; NaN outside the estimand."""
        units = np.full(self._row_count, np.nan)
        for fit in self._analysis.fits:
            target = self._analysis.comparison.samples[fit.target_group]
            units[target.rows] = fit.model.predict(target.observations.x)
        return units

    @cached_property
    def weights(self) -> Floats:
        """Each row's weight in the estimate, sampling weight included; 0 for an unused row.

        Each group's weights sum to the total sampling weight of the estimand's rows. A weight is
        negative where the fit extrapolates.
        """
        comparison, weights = self._analysis.comparison, np.zeros(self._row_count)
        samples = comparison.samples
        total = sum(samples[g].observations.weights.sum() for g in comparison.estimand_groups)
        for g, sample in enumerate(samples):
            weights[sample.rows] = total * comparison.compute_balancing_weights(g)
        return weights

    def compute_balance(self) -> EagerFrame:
        """Return the covariates' standardised mean differences, before and after reweighting.

        Returns
        -------
        frame
            A row for each continuous covariate and for each level of a category, with the columns
            ``covariate``, ``treated_mean``, ``control_mean``, ``before`` and ``after``. A periodic
            covariate has rows for its cosine and sine. The mean of a date is in days since 1970.
        """
        return build_frame(compute_effect_balance(self)._asdict(), self._library)

    def compute_propensity(self) -> Floats:
        """Fit and return each row's probability of being treated; NaN for an unused row."""
        samples, scores = self._analysis.comparison.samples, np.full(self._row_count, np.nan)
        groups = [sample.observations for sample in samples]
        rows = np.concatenate([sample.rows for sample in samples])
        scores[rows] = estimate_propensity(self._schema.covariates, groups)
        return scores

    def decompose_gap(self) -> EstimateTable:
        """Return each covariate's part of `explained`, in the order of x.

        The covariates move from the controls' distribution to the treated group's one at a time.
        Where they interact, the parts depend on that order.
        """
        comparison, schema = self._analysis.comparison, self._schema
        explained = self.explained / comparison.unit
        parts = decompose_gap(comparison, schema.covariates, explained, self.level)
        return build_estimate_table(
            schema.names,
            parts,
            comparison.unit,
            self.level,
            title=f"Explained part of the gap in {schema.response}",
            label_name="covariate",
            reference=0.0,
            library=self._library,
        )

    def summary(self) -> Summary:
        subgroups = self.subgroups.summary() if self.subgroups else None
        return summarize_effect(self._analysis, self.ratio.estimate, self.ratio.interval, subgroups)

    def to_dict(self) -> dict[str, Any]:
        """Return the attributes as JSON-compatible values, with `ratio` and `subgroups` nested."""
        return super().to_dict() | to_json_value({"ratio": self.ratio, "subgroups": self.subgroups})

    def plot(self, ax: AxesLike | None = None, *, along: ColumnKeys | None = None) -> AxesLike:
        """Draw both groups' rows and the fits that they are compared by, as `Fit.plot` does."""
        return effect_report.plot_effect(self, self._list_groups(), ax, along)

    def plot_balance(self, ax: AxesLike | None = None) -> AxesLike:
        """Draw the standardised mean differences of `compute_balance`."""
        table = compute_effect_balance(self)
        return plot_balance(ax, table.covariate, table.before, table.after)

    def plot_overlap(self, ax: AxesLike | None = None) -> AxesLike:
        """Draw each group's propensity scores, as sampled and under `weights`."""
        scores, groups = self.compute_propensity(), []
        samples, values = self._analysis.comparison.samples, (self.control, self.treated)
        sizes = self.effective_n_control, self.effective_n_treated
        for sample, value, size in zip(samples, values, sizes, strict=True):
            label = f"{self.group} = {value} (effective size {size:,.0f} of {len(sample.rows):,})"
            weights = sample.observations.weights, self.weights[sample.rows]
            groups.append((label, scores[sample.rows], *weights))
        return plot_overlap(ax, groups)

    def report(self, path: FilePath) -> None:
        """Write a self-contained HTML page with the summary, the diagnostics and the plots.

        An effect estimated by partition omits balance and overlap, which would load the rows.
        """
        with open_report(path) as render:
            sections = []
            if self._analysis.is_in_memory:
                sections.append(effect_report.build_balance_section(compute_effect_balance(self)))
                sections.append(effect_report.build_propensity_section(self.plot_overlap))
            if table := self.subgroups:
                sections.insert(0, effect_report.build_subgroup_section(table.plot, len(table)))
            intervals = list(map(get_bandwidth_interval, self.fits.values()))
            render(build_report(self.summary(), self._list_groups(), intervals, sections))

    def _list_groups(self) -> list[Group]:
        fitted = [build_fit_group(fit, f"{self.group} = {key}") for key, fit in self.fits.items()]
        other_label = f"{self.group} = {self._analysis.fits[0].target_label}"
        return effect_report.list_effect_groups(fitted, other_label)

    def _list_estimates(self) -> Estimates:
        parts = self.means._list_estimates(), self.ratio._list_estimates()
        subgroups = self.subgroups._list_estimates() if self.subgroups else None
        return list_effect_estimates(self._analysis, *parts, subgroups)

    def _get_columns(self) -> Mapping[str, Any]:
        return {**super()._get_columns(), "ratio": [self.ratio.estimate]}


def compute_effect_balance(effect: Effect) -> BalanceTable:
    comparison = effect._analysis.comparison
    groups = [sample.observations for sample in comparison.samples]
    weights = [comparison.compute_balancing_weights(g) for g in (0, 1)]
    return compute_balance_table(effect._schema.covariates, groups, weights)


def predict_frame_units(effect: Effect, frame: Any) -> Floats:
    """Return `units` for one batch of the data."""
    assert effect._encoder is not None
    rows, indices = effect._encoder.split_frame(frame)
    units = np.full(len(rows.y), np.nan)
    for fit in effect._analysis.fits:
        if len(index := indices[fit.target_group]):
            units[index] = fit.model.predict(rows.x[index])
    return units


def build_effect(
    schema: Schema,
    analysis: EffectAnalysis,
    by: Column | None,
    row_count: int,
    encoder: GroupEncoder | None,
) -> Effect:
    level = analysis.statistics.level
    means = build_estimate_table(
        ["treated", "control"],
        analysis.means.take([1, 0]),
        analysis.unit,
        level,
        title=f"Mean of {schema.response}",
        label_name="outcome",
        library=schema.library,
    )
    return Effect(
        **vars(analysis.statistics),
        means=means,
        ratio=build_estimate(estimate_ratio(analysis.means), 1, level, "Ratio", schema.library),
        subgroups=_estimate_subgroups(analysis, by, schema) if by else None,
        fits={fit.source_label: build_fit(fit.model) for fit in analysis.fits},
        _analysis=analysis,
        _row_count=row_count,
        _library=schema.library,
        _encoder=encoder,
    )


def _estimate_subgroups(analysis: EffectAnalysis, column: Column, schema: Schema) -> EstimateTable:
    comparison, level = analysis.comparison, analysis.statistics.level
    rows = [comparison.samples[g].rows for g in comparison.estimand_groups]
    labels, codes = encode_domains(column, np.concatenate(rows))
    domains = dict(zip(comparison.estimand_groups, np.split(codes, [len(rows[0])]), strict=False))
    result = comparison.estimate_subgroups(domains, len(labels), level)
    if not analysis.statistics.fixed_target:
        result = result.mask_single_units(codes, comparison.design.take(np.concatenate(rows)))
    notes = list_domain_notes(result)
    if column.name not in schema.names:
        notes.append(
            f"{column.name} is not a covariate, so each level is compared with all rows of the "
            "other group. Add it to x if it affects the response."
        )
    return build_estimate_table(
        labels,
        result,
        comparison.unit,
        level,
        p_value=compute_equality_p_value(*result, level),
        title=f"Effect on {schema.response}",
        label_name=column.name,
        reference=0.0,
        notes=notes,
        library=schema.library,
    )
