"""One covariate's kernel, factored through a few nodes: K(t, x) = Σ_g gather(t, g) spread(x, g)."""

import math
from typing import NamedTuple, Protocol

import numpy as np
from numpy.polynomial import chebyshev

from bandwise._utils.typing import Floats, Ints
from bandwise.smoothers.multivariate.loops import UNORDERED
from bandwise.smoothers.multivariate.space import CovariateSpace

MAX_DISCRETE_VALUES = 24  # Up to a Gaussian stencil's width, the values are cheaper nodes.
STENCIL_RADIUS = 5  # In bandwidths; a shorter span needs fewer Chebyshev nodes than one stencil.
MIN_PERIOD = 14  # In bandwidths; the kernel's kink at half of this is below 1e-10.


class Spacing(NamedTuple):
    """A stencil that extends five bandwidths, which truncates weights at 1e-11 of the peak."""

    step: float  # In bandwidths
    radius: int  # In steps
    min_variance: float


# Relative errors are 1e-8 and 1e-13. Data concentrated within a bandwidth need the fine spacing.
DEFAULT_SPACING, FINE_SPACING = Spacing(0.5, 10, 0.05), Spacing(0.4, 13, 1e-5)


class Axis(Protocol):
    size: int  # The number of nodes
    width: int  # The nodes of one cell, which start at `stride` times its index
    stride: int
    min_variance: float  # The local variance along this axis that an accurate slope requires

    def locate_cells(self, x: Floats) -> Ints: ...

    def compute_spread(self, x: Floats, cell: int) -> Floats:
        """Weights of shape (points, width)."""

    def mix_nodes(self, lines: Floats) -> Floats:
        """Transform axis 1 of `lines` (before, size, after), between spreading and gathering."""

    def compute_gather(self, t: Floats, cell: int, powers: int) -> Floats:
        """Weights of shape (points, powers, width), for K times each power of the distance."""


def build_axis(space: CovariateSpace, j: int, bandwidth: float, cells: float) -> Axis | None:
    """The cheapest exact axis for covariate `j` with about `cells` cells, or None."""
    values, span, period = space.distinct_values[j], space.spans[j], space.periods[j]
    if not space.is_continuous[j]:
        return CategoricalAxis(values, bandwidth, space.kinds[j] == UNORDERED)
    if len(values) <= MAX_DISCRETE_VALUES:
        return DiscreteAxis(values, bandwidth, min(bandwidth, span), period)
    if period and period < MIN_PERIOD * bandwidth:
        return None
    if not period and span <= STENCIL_RADIUS * bandwidth:
        return ChebyshevAxis(space.low[j], span, bandwidth)
    iqr = values[3 * len(values) // 4] - values[len(values) // 4]
    spacing = DEFAULT_SPACING if iqr > 2 * bandwidth else FINE_SPACING
    return GaussianGridAxis(space.low[j], span, bandwidth, cells, spacing, bool(period))


class GaussianGridAxis:
    """A Gaussian is the convolution of two narrower ones, which the trapezoid rule sums exactly."""

    def __init__(
        self, low: float, span: float, h: float, cells: float, spacing: Spacing, is_periodic: bool
    ) -> None:
        self.low, self.span, self.is_periodic = low, span, is_periodic
        self.radius, self.min_variance = spacing.radius, spacing.min_variance
        self.steps = math.ceil(span / max(spacing.step * h, 1e-9 * span))
        self.stride = max(math.ceil(self.steps / math.ceil(cells)), 4)
        self.step, self.last = span / self.steps / h, (self.steps - 1) // self.stride
        self.width = self.stride + 2 * self.radius
        self.size = self.last * self.stride + self.width

    def locate_cells(self, x: Floats) -> Ints:
        return np.clip(self._to_steps(x) // self.stride, 0, self.last).astype(np.int64)

    def compute_spread(self, x: Floats, cell: int) -> Floats:
        return self._compute_weights(x, cell)[1] * (self.step * (2 / np.pi) ** 0.5)

    def mix_nodes(self, lines: Floats) -> Floats:
        if not self.is_periodic:
            return lines
        node = np.arange(self.size) % self.steps
        return (node == node[:, None]).astype(float) @ lines

    def compute_gather(self, t: Floats, cell: int, powers: int) -> Floats:
        # Under the product of both narrow Gaussians, a node has mean (t + x) / 2, variance h² / 4.
        u, weights = self._compute_weights(t, cell)
        return np.stack([weights, 2 * u * weights, (4 * u * u - 1) * weights][:powers], axis=1)

    def _to_steps(self, x: Floats) -> Floats:
        position = (x - self.low) / self.span
        return (position % 1 if self.is_periodic else position) * self.steps

    def _compute_weights(self, x: Floats, cell: int) -> tuple[Floats, Floats]:
        nodes = np.arange(self.width) + (cell * self.stride - self.radius + 0.5)
        u = (nodes - self._to_steps(x)[:, None]) * self.step
        # The clip keeps products of weights from becoming subnormal, which is slow.
        return u, np.exp(-np.minimum(u * u, 60))


class DiscreteAxis:
    """An axis whose nodes are the covariate's few distinct values."""

    min_variance = 1e-5

    def __init__(self, nodes: Floats, h: float, unit: float, period: float = 0.0) -> None:
        self.nodes, self.h, self.unit, self.period = nodes, h, unit, period
        self.size = self.width = self.stride = len(nodes)

    def locate_cells(self, x: Floats) -> Ints:
        return np.zeros(len(x), np.int64)

    def compute_spread(self, x: Floats, cell: int) -> Floats:
        return (x[:, None] == self.nodes).astype(float)

    def mix_nodes(self, lines: Floats) -> Floats:
        return lines

    def compute_gather(self, t: Floats, cell: int, powers: int) -> Floats:
        differences = self.nodes - t[:, None]
        if self.period:
            differences -= self.period * np.floor(differences / self.period + 0.5)
        differences = np.clip(differences, -11 * self.h, 11 * self.h)
        weights, u = np.exp(-0.5 * (differences / self.h) ** 2), differences / self.unit
        return np.stack([weights, u * weights, u * u * weights][:powers], axis=1)


class ChebyshevAxis(DiscreteAxis):
    """A wide kernel is a polynomial across the data, so Chebyshev nodes interpolate it."""

    def __init__(self, low: float, span: float, h: float) -> None:
        self.low, self.span = low, span
        count = math.ceil(5 + 9 * (span / h / 2) ** 0.5 + 3 * span / h / 2)
        nodes = chebyshev.chebpts1(count)
        self.to_nodes = np.linalg.inv(chebyshev.chebvander(nodes, count - 1))
        super().__init__((nodes + 1) / 2 * span, h, min(h, span))

    def compute_spread(self, x: Floats, cell: int) -> Floats:
        u = (x - self.low) / self.span * 2 - 1
        return chebyshev.chebvander(u, self.size - 1) @ self.to_nodes

    def compute_gather(self, t: Floats, cell: int, powers: int) -> Floats:
        return super().compute_gather(t - self.low, cell, powers)


class CategoricalAxis:
    """One node and one cell per category. An unseen category gathers zero."""

    min_variance = 0.0

    def __init__(self, values: Floats, bandwidth: float, is_unordered: bool) -> None:
        self.values, self.bandwidth, self.is_unordered = values, bandwidth, is_unordered
        self.size, self.width, self.stride = len(values), 1, 1

    def locate_cells(self, x: Floats) -> Ints:
        return np.minimum(np.searchsorted(self.values, x), self.size - 1)

    def compute_spread(self, x: Floats, cell: int) -> Floats:
        return (x[:, None] == self.values[cell]).astype(float)

    def mix_nodes(self, lines: Floats) -> Floats:
        if self.is_unordered:  # The kernel matrix λ + (1 - λ) I takes time linear in the levels.
            return self.bandwidth * lines.sum(axis=1, keepdims=True) + (1 - self.bandwidth) * lines
        weights = self.bandwidth ** abs(self.values - self.values[:, None])
        return np.tensordot(np.where(weights > 1e-30, weights, 0), lines, (1, 1)).swapaxes(0, 1)

    def compute_gather(self, t: Floats, cell: int, powers: int) -> Floats:
        return self.compute_spread(t, cell)[:, None]
