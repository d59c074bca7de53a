"""The samples that the commands start from, in memory or in batches."""

from argparse import Namespace
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import polars as pl

from bandwise._utils.errors import InputError
from bandwise.cli.arguments import (
    get_covariates,
    get_design,
    get_estimator,
    get_fit_options,
    get_response,
    get_specified,
)
from bandwise.cli.inputs import (
    get_design_roles,
    get_domain_roles,
    get_numeric_roles,
    open_source,
    open_target,
)
from bandwise.cli.io.column import Role
from bandwise.cli.io.table import TableFile
from bandwise.data.batches import Batches

MAX_LOADED_ROWS = 5_000_000
IN_MEMORY_OPTIONS = (
    "simultaneous",
    "by",
    "cluster",
    "balance",
    "decompose",
    "statistics",
    "partial_dependence",
)


class FileBatches(Batches):
    def read_first(self) -> Any:
        """Prefer a batch with a value in every column: a column without values has no type."""
        typed_frames = (frame for frame in self.read() if all(column.count() for column in frame))
        frame = next(typed_frames, None)
        return super().read_first() if frame is None else frame


@dataclass(frozen=True)
class FileSample:
    """A file, and its requested columns in a form that `smooth` takes."""

    table: TableFile
    data: pl.DataFrame | Batches

    def iter_frames(self) -> Iterator[pl.DataFrame]:
        return self.data.read() if isinstance(self.data, Batches) else iter([self.data])

    def read_first_frame(self) -> pl.DataFrame:
        """Return a frame that shows the columns' types."""
        return self.data.read_first() if isinstance(self.data, Batches) else self.data


def read_samples(args: Namespace) -> tuple[FileSample, FileSample | None]:
    """The source, and the target if there is one."""
    roles = get_design_roles(args)
    if args.target is None:  # The target is then the source's own rows, reweighted.
        roles |= _get_population_roles(args) | get_numeric_roles(args, "target_weights")
    roles[get_response(args)] = "number"
    source = read_sample(args, open_source(args, args.file, roles))
    if args.target is None:
        return source, None
    return source, read_target(args, source.read_first_frame())


def read_target(args: Namespace, source: pl.DataFrame | Mapping[str, pl.Series]) -> FileSample:
    table = open_target(args, args.target, source, others=_get_population_roles(args))
    return read_sample(args, table)


def _get_population_roles(args: Namespace) -> dict[str, Role]:
    return get_domain_roles(args) | get_design_roles(args, "target_")


def build_smooth_arguments(
    args: Namespace, source: FileSample, target: FileSample | None
) -> dict[str, Any]:
    return {
        "x": get_covariates(args),
        "y": get_response(args),
        "data": source.data,
        "target": target.data if target else None,
        **get_specified(args, "target_weights"),
        **({"design": design} if (design := get_design(args)) else {}),
        **get_fit_options(args),
    }


def read_sample(args: Namespace, table: TableFile) -> FileSample:
    """Stream the file if it is large or --stream asks for that, and otherwise load its columns."""
    if args.stream or (args.stream is None and table.raw_table.row_count > MAX_LOADED_ROWS):
        batches = FileBatches(table.iter_batches)
        if (conflict := _find_stream_conflict(args, batches)) is None:
            return FileSample(table, batches)
        if args.stream:
            raise InputError(f"--stream cannot be combined with {conflict}")
    return FileSample(table, table.read_columns())


def _find_stream_conflict(args: Namespace, batches: Batches) -> str | None:
    """Return what needs the rows in memory, if anything does."""
    if get_design(args) or get_design(args, "target_"):
        return "a sampling design"
    for name in IN_MEMORY_OPTIONS:
        if getattr(args, name, None):
            return f"--{name.replace('_', '-')}"
    if (plot_kind := getattr(args, "plot_kind", "fits")) != "fits":
        return f"--plot-kind {plot_kind}"
    if (args.kernel or "gaussian").lower() != "gaussian":
        return "a kernel other than the Gaussian"
    is_univariate = len(args.x) == 1 and not (args.categorical or args.ordered)
    if is_univariate:
        dtype = batches.read_first()[args.x[0]].dtype
        is_univariate = dtype.is_numeric() or dtype.is_temporal()
    estimator = get_estimator(args)
    if args.command == "effect" and estimator == "kernel":
        return "an effect by the kernel estimator"
    if not is_univariate and (estimator == "kernel" or getattr(args, "compare", False)):
        return "the kernel estimator on several or categorical covariates"
    return None
