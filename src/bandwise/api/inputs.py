"""The reading of arguments that several public functions share."""

from typing import Any, NamedTuple

import numpy as np

from bandwise._utils.errors import InputError
from bandwise._utils.typing import Ints
from bandwise.data.alignment import align_rows
from bandwise.data.batches import Batches
from bandwise.data.partitions import Partitions, is_dask
from bandwise.data.rows import RowBatch, RowSource
from bandwise.data.schema import Schema, as_list, read_source
from bandwise.data.survey import EncodedDesign, SurveyDesign, validate_design
from bandwise.data.survey_encoding import encode_design, list_design_columns
from bandwise.data.tables import as_frame, collect_columns
from bandwise.estimators.options import FitOptions


def read_samples(
    x: Any, y: Any, data: Any, target: Any, weights: Any, target_weights: Any, options: FitOptions
) -> tuple[Schema, RowSource, RowSource | None]:
    """The schema, the source's rows and the target's rows."""
    period, categorical, ordered = options.period, options.categorical, options.ordered
    arguments = {"data": data, "x": x, "y": y, "weights": weights}
    if target is None:  # Its weights then belong to the source's rows.
        arguments["target_weights"] = target_weights
        data, x, y, weights, target_weights = align_rows(arguments, lazy=True)
    else:
        data, x, y, weights = align_rows(arguments, lazy=True)
    schema, rows = read_source(x, y, data, weights, period, categorical, ordered)
    if target is None and target_weights is not None:  # The source's own rows, reweighted
        target = x if data is None or schema.keys is None else data
    return schema, rows, None if target is None else schema.encode_target(target, target_weights)


def read_design(
    design: SurveyDesign, data: Any, rows: RowSource, name: str, used: Ints | None = None
) -> EncodedDesign:
    """Encode `design` for the usable `rows`; or for all, if only those that are `used` count."""
    validate_design(design, name)
    if not isinstance(rows, RowBatch):
        raise InputError(f"{name} requires rows in memory, not in batches or Dask partitions")
    is_used = rows.find_usable() if used is None else np.bincount(used, None, len(rows.y)) > 0
    if not is_used.any():
        raise InputError(f"{name} has no rows: all have a missing value or a weight of 0")
    names = list_design_columns(design)
    frame = collect_columns(as_frame(data), names) if names else None
    encoded = encode_design(design, frame, rows.w, is_used)
    return encoded.take(is_used) if used is None else encoded


class FrameReference(NamedTuple):
    """The caller's frame, for columns that are named later. It is not pickled."""

    value: Any = None

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return FrameReference, ()


def read_batch(x: Any, y: Any, data: Any, w: Any, options: FitOptions) -> tuple[Schema, RowBatch]:
    schema, rows, _ = read_samples(x, y, data, None, w, None, options)
    if not isinstance(rows, RowBatch):
        raise InputError(f"data must be a frame in memory, got {type(data).__name__}")
    return schema, rows


def open_batches(data: Any, x: Any, y: Any, group: Any, weights: Any) -> Batches | None:
    """Return `data` as batches, if it is out of core and the other arguments name its columns."""
    if not (is_dask(data) or isinstance(data, Batches)) or is_dask(x):
        return None
    names = [*as_list(x), y, group, *([] if weights is None else [weights])]
    if not all(isinstance(name, str) for name in names):
        return None
    return Partitions.from_collection(data, names) if is_dask(data) else data
