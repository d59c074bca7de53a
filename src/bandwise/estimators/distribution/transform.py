"""Increasing transforms of a response: the identity, a log, a logit and an inverse sinh."""

from dataclasses import dataclass

import numpy as np

from bandwise._utils.typing import Floats
from bandwise.estimators.distribution.domain import CROWDED_ROWS, ResponseDomain

MAX_EXPONENT = 700.0  # exp overflows past 709.
# The inverse sinh is tried if the central 98% of y span so many interquartile ranges. For a normal
# variable they span 3.4. It is linear over this share of that range.
MIN_HEAVY_TAIL_RATIO, LINEAR_SHARE = 8.0, 0.25


@dataclass(frozen=True)
class LogTransform:
    """log(y − lower) − log(upper − y), without the term of an infinite pole; or the identity."""

    lower: float = -np.inf
    upper: float = np.inf

    def apply(self, y: Floats) -> Floats:
        if self.lower == -np.inf and self.upper == np.inf:
            return y
        y = np.clip(y, self.lower, self.upper)
        with np.errstate(divide="ignore"):
            left = np.log(y - self.lower) if self.lower > -np.inf else 0
            return np.asarray(left - (np.log(self.upper - y) if self.upper < np.inf else 0))

    def invert(self, t: Floats) -> Floats:
        if self.lower == -np.inf and self.upper == np.inf:
            return t
        t = np.clip(t, -MAX_EXPONENT, MAX_EXPONENT)
        if self.upper == np.inf:
            return self.lower + np.exp(t)
        if self.lower == -np.inf:
            return self.upper - np.exp(-t)
        return self.lower + (self.upper - self.lower) / (1 + np.exp(-t))

    def compute_log_slope(self, y: Floats) -> Floats:
        slope = 1 / (y - self.lower) + 1 / (self.upper - y)
        return np.log(np.where(slope > 0, slope, 1))


@dataclass(frozen=True)
class AsinhTransform:
    """For a response with heavy tails and no limit, such as net wealth."""

    center: float
    scale: float

    def apply(self, y: Floats) -> Floats:
        return np.arcsinh((y - self.center) / self.scale)

    def invert(self, t: Floats) -> Floats:
        return self.center + self.scale * np.sinh(np.clip(t, -MAX_EXPONENT / 2, MAX_EXPONENT / 2))

    def compute_log_slope(self, y: Floats) -> Floats:
        return -np.log(np.hypot(y - self.center, self.scale))


type ResponseTransform = LogTransform | AsinhTransform


def list_transforms(y: Floats, domain: ResponseDomain) -> list[ResponseTransform]:
    """Return the candidates other than the identity."""
    ordered, count = np.sort(y), min(CROWDED_ROWS, len(y) - 1)
    # A pole keeps a typical spacing away from the extreme value, which is then no outlier. On a
    # grid it lies beyond that value's cell.
    margin = 0.75 * domain.step + 1e-9 * np.ptp(y)
    first_spacing, last_spacing = (ordered[[count, -1]] - ordered[[0, -1 - count]]) / count
    lower = float(min(domain.lower - margin, ordered[0] - first_spacing))
    upper = float(max(domain.upper + margin, ordered[-1] + last_spacing))
    poles = sorted({(lower, np.inf), (-np.inf, upper), (lower, upper)} - {(-np.inf, np.inf)})
    if poles:
        return [LogTransform(*pair) for pair in poles]
    low, first, third, high = np.quantile(ordered, [0.01, 0.25, 0.75, 0.99])
    if not high - low > MIN_HEAVY_TAIL_RATIO * (third - first) > 0:
        return []
    lag = len(y) // 4
    densest = int(np.argmin(ordered[lag:] - ordered[:-lag]))
    center, scale = ordered[densest + lag // 2], LINEAR_SHARE * (third - first)
    return [AsinhTransform(float(center), float(scale))]
