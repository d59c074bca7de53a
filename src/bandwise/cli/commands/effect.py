"""bandwise effect"""

from argparse import Namespace
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import polars as pl

import bandwise as bw
from bandwise._utils.errors import InputError
from bandwise.analysis.balance import BalanceTable
from bandwise.api.effect import compute_effect_balance, predict_frame_units
from bandwise.api.effect_distributions import read_statistics
from bandwise.api.result import Result, to_json_value
from bandwise.cli.arguments import (
    get_covariates,
    get_design,
    get_fit_options,
    get_response,
    get_specified,
    parse_number_or_text,
)
from bandwise.cli.inputs import get_design_roles, get_domain_roles, open_source
from bandwise.cli.io.column import Role
from bandwise.cli.outputs import Outputs
from bandwise.cli.samples import FileSample, read_sample
from bandwise.data.batches import Batches


@dataclass(frozen=True, repr=False)
class _Balance(Result):
    table: BalanceTable

    _attributes = ("table",)

    def summary(self) -> bw.Summary:
        rows = list(zip(*self.table, strict=True))
        return bw.Summary("Standardised mean differences", [bw.Table(rows, self.table._fields)])

    def to_dict(self) -> dict[str, Any]:
        return to_json_value(self.table)


def run_command(args: Namespace, outputs: Outputs) -> None:
    if args.plot_kind == "subgroups" and not args.by:
        raise InputError("--plot-kind subgroups requires --by")
    if args.plot_kind == "distributions" and not args.statistics:
        raise InputError("--plot-kind distributions requires --statistics")
    statistics = args.statistics and read_statistics(map(parse_number_or_text, args.statistics))
    roles: dict[str, Role] = {args.cluster: "code"} if args.cluster else {}
    roles |= get_domain_roles(args) | get_design_roles(args)
    roles |= {args.group: "group", get_response(args): "number"}
    sample = read_sample(args, open_source(args, args.file, roles))
    options = get_specified(args, "group", "estimand", "cluster", "level", "by", "fixed_target")
    options |= {"data": sample.data, "design": get_design(args)}
    options |= _resolve_groups(args, sample) | get_fit_options(args)
    effect = bw.counterfactual(get_covariates(args), get_response(args), **options)
    parts: dict[str, Any] = {}
    if args.balance:
        parts["balance"] = _Balance(compute_effect_balance(effect))
    if args.decompose or args.plot_kind == "decomposition":
        parts["decomposition"] = effect.decompose_gap()
    if statistics:
        parts["distributions"] = effect.compare_distributions(statistics)
    if outputs.out:
        outputs.write_extended(sample.table, _iter_added_columns(effect, sample, args.balance))
    outputs.write_report(effect)
    if args.plot_kind in ("balance", "overlap"):
        outputs.write_plot(effect, f"plot_{args.plot_kind}")
    else:
        results = {"fits": effect, "subgroups": effect.subgroups} | parts
        outputs.write_plot(results[args.plot_kind])
    outputs.add_result(effect, **parts)


def _iter_added_columns(
    effect: bw.Effect, sample: FileSample, has_weights: bool
) -> Iterator[pl.DataFrame]:
    is_streamed = isinstance(sample.data, Batches)
    for frame in sample.iter_frames():
        units = predict_frame_units(effect, frame) if is_streamed else effect.units
        columns = {"counterfactual": units}
        if has_weights:  # --balance excludes streaming.
            columns["balancing_weight"] = effect.weights
        yield pl.DataFrame(columns, nan_to_null=True)


def _resolve_groups(args: Namespace, sample: FileSample) -> dict[str, Any]:
    """Return the arguments `treated` and `control` as values of the group column."""
    levels = {v for frame in sample.iter_frames() for v in frame[args.group].drop_nulls().unique()}
    codebook = sample.table.get_codebook(args.group)
    labels = codebook.labels if codebook else {}
    specified = get_specified(args, "treated", "control")
    return {name: _resolve_level(text, levels, labels) for name, text in specified.items()}


def _resolve_level(text: str, levels: set[Any], labels: dict[Any, str]) -> Any:
    """The value in `levels` that the user typed: 1 may mean 1.0, true, or the label of code 1."""
    if text in levels:
        return text
    if isinstance(value := parse_number_or_text(text), str):
        return {str(level).casefold(): level for level in levels}.get(text.strip().casefold(), text)
    return next((level for level in levels if level in (value, labels.get(value))), text)
