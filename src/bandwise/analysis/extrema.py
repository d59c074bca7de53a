"""Peaks and valleys: where a significant rise and a significant fall follow each other."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from bandwise._utils.typing import Floats, Ints


class Feature(NamedTuple):
    """A significant peak or valley: its `kind` and location `x`, and where it was detected."""

    kind: str
    x: float
    between: tuple[float, float]  # The last significant slope before it, and the first after
    bandwidths: tuple[float, float]  # The smallest and the largest at which it is significant


def find_features(
    x: Floats, bandwidths: Floats, status: Floats, slopes: Floats, period: float | None
) -> list[Feature]:
    """Track each extremum from small bandwidths to large, and locate it in its narrowest row."""
    features: list[Feature] = []
    for row in np.argsort(bandwidths):
        for extremum in _find_extrema(x, float(bandwidths[row]), status[row], slopes[row], period):
            distances = {
                i: _compute_distance(previous.x, extremum.x, period)
                for i, previous in enumerate(features)
                if _is_continuation(previous, extremum, period)
            }
            if not distances:
                features.append(extremum)
                continue
            nearest = min(distances, key=distances.__getitem__)
            extent = features[nearest].bandwidths[0], extremum.bandwidths[1]
            narrower = min(features[nearest], extremum, key=_compute_width)
            features[nearest] = narrower._replace(bandwidths=extent)
    return sorted((_wrap_feature(f, x[0], period) for f in features), key=lambda f: f.x)


def find_most_detailed_row(bandwidths: Floats, status: Floats) -> tuple[int, Ints]:
    """The row with most sign changes, and the first and last index of each significant run.

    Ties go to the lower quartile of the bandwidths, since large ones blur a slope's extent.
    """
    signs = np.nan_to_num(status)
    counts = np.array([np.count_nonzero(np.diff(row[row != 0], prepend=0)) for row in signs])
    tied_rows = [row for row in np.argsort(bandwidths) if counts[row] == counts.max()]
    row = int(tied_rows[len(tied_rows) // 4])
    changes = np.flatnonzero(np.diff(signs[row], prepend=0, append=0))
    runs = np.column_stack([changes[:-1], changes[1:] - 1])
    return row, runs[signs[row, runs[:, 0]] != 0]


def _find_extrema(
    x: Floats, bandwidth: float, status: Floats, slope: Floats, period: float | None
) -> Iterator[Feature]:
    count = len(x)
    if period:
        x, status, slope = np.append(x, x + period), np.tile(status, 2), np.tile(slope, 2)
    # NaN cells count too, so that no extremum spans a gap in the data.
    decided = np.flatnonzero(status != 0)
    is_turning = (status[decided[:-1]] * status[decided[1:]] == -1) & (decided[:-1] < count)
    for before, after in zip(decided[:-1][is_turning], decided[1:][is_turning], strict=True):
        ascent = status[before] * slope[before : after + 1]
        vertex = before + np.argmax(ascent.cumsum() - ascent / 2)
        kind = "peak" if status[before] > 0 else "valley"
        ends = float(x[before]), float(x[after])
        yield Feature(kind, float(x[vertex]), ends, (bandwidth, bandwidth))


def _is_continuation(previous: Feature, extremum: Feature, period: float | None) -> bool:
    """Whether `extremum` continues `previous`, which smoothing moves by up to two bandwidths."""
    if previous.kind != extremum.kind or previous.bandwidths[1] == extremum.bandwidths[1]:
        return False
    distance = _compute_distance(sum(previous.between) / 2, sum(extremum.between) / 2, period)
    half_width = (_compute_width(previous) + _compute_width(extremum)) / 2
    return distance <= half_width + 2 * extremum.bandwidths[0]


def _compute_width(feature: Feature) -> float:
    return feature.between[1] - feature.between[0]


def _compute_distance(first: float, second: float, period: float | None) -> float:
    distance = first - second
    return abs((distance + period / 2) % period - period / 2 if period else distance)


def _wrap_feature(feature: Feature, start: float, period: float | None) -> Feature:
    if not period or feature.x < start + period:
        return feature
    before, after = feature.between
    return feature._replace(x=feature.x - period, between=(before - period, after - period))
