"""Periodic patterns with too many cycles for a spline to follow efficiently, such as a week's."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from bandwise._utils.typing import Floats, Ints
from bandwise.numerics.arrays import wrap_periodic
from bandwise.numerics.bspline import Spline, SplineBasis
from bandwise.numerics.piecewise import PiecewiseCubic

MIN_CYCLE_COUNT = 6  # Fewer cycles over the data are part of the trend.
MIN_POINT_COUNT = 30
MAX_PATTERN_COUNT = 3  # As for a day, a week and a year
MAX_HARMONIC = 96
MAX_PEAK_HARMONIC = 16  # The highest peak is at most this harmonic of the fundamental frequency.
MAX_GRID_SIZE = 1 << 18  # Cells of a periodogram; this bounds the cost.
MAX_CELLS_PER_POINT = 32  # Beyond this x is too clustered for a periodogram on a grid.
BACKGROUND_SIZE = 32  # Independent periodogram ordinates whose median estimates the error spectrum
# A peak must exceed the log of the number of frequencies by this, in units of the error spectrum.
# That allows for the noise in the median: under one sample in 1,000 has such a peak by chance.
PEAK_MARGIN = 14.0
HARMONIC_PENALTY = 2.0  # Harmonic h is kept if its power exceeds this plus log h.
# The error in the period and the choice of harmonics add as much error as this many
# coefficients do.
OMITTED_COEFFICIENT_COUNT = 2.5
CYCLES_PER_ENVELOPE_KNOT, ENVELOPE_KNOT_RANGE = 4, (10, 400)  # An amplitude varies slowly.
BREAKPOINTS_PER_CYCLE = 32  # Of the highest harmonic, for four digits


class SeasonalPattern(NamedTuple):
    """A periodic function times a slowly varying amplitude."""

    period: float
    cycle: PiecewiseCubic  # Over one period from 0
    envelope: PiecewiseCubic
    cycle_variance: float  # Averaged over the period
    envelope_variance: PiecewiseCubic
    parameter_count: int

    def evaluate(self, x: Floats, derivative: int = 0) -> Floats:
        phase = wrap_periodic(x, 0.0, self.period)
        values = np.zeros(len(x))
        for order in range(derivative + 1):  # Leibniz's rule
            cycle = self.cycle.evaluate(phase, derivative - order)
            values += math.comb(derivative, order) * cycle * self.envelope.evaluate(x, order)
        return values

    def compute_variance(self, x: Floats) -> Floats:
        cycle = self.cycle.evaluate(wrap_periodic(x, 0.0, self.period))
        amplitude = np.maximum(self.envelope.evaluate(x) ** 2, 1)
        return self.cycle_variance * amplitude + cycle**2 * self.envelope_variance.evaluate(x)


@dataclass(frozen=True)
class Harmonics:
    """The frequencies of one pattern."""

    period: float
    orders: Ints
    omitted_power: float = 0.0  # Of the harmonics too weak to keep, in units of the error spectrum

    def build_design(self, x: Floats) -> Floats:
        angles = np.outer(2 * np.pi * x / self.period, self.orders)
        return np.hstack([np.cos(angles), np.sin(angles)])

    def refine_period(self, x: Floats, weights: Floats, weighted_residuals: Floats) -> Self:
        """Take Gauss-Newton steps on the frequency, from within a fraction of a cycle of it."""
        harmonics, span = self, x[-1] - x[0]
        time = (x - np.average(x, weights=weights)) / span
        for _ in range(3):
            design = harmonics.build_design(x)
            cosines, sines = np.split(_solve_ridge(design, weights, weighted_residuals)[0], 2)
            slope = design @ np.append(self.orders * sines, -self.orders * cosines)
            design = np.column_stack([design, 2 * np.pi * time * slope])
            step = _solve_ridge(design, weights, weighted_residuals)[0][-1]
            cycle_count = span / harmonics.period + np.clip(step, -0.25, 0.25)
            harmonics = replace(harmonics, period=float(span / cycle_count))
        return harmonics

    def fit_pattern(
        self, x: Floats, weights: Floats, weighted_residuals: Floats
    ) -> SeasonalPattern:
        """Fit the cycle, then its amplitude, to detrended residuals with precisions `weights`."""
        design = self.build_design(x)
        center = weights @ design / weights.sum()  # The level belongs to the trend.
        design -= center
        coefficients, covariance = _solve_ridge(design, weights, weighted_residuals)
        envelope, envelope_variance = self._fit_envelope(
            x, weights, weighted_residuals, design @ coefficients
        )
        phases = np.linspace(0, self.period, BREAKPOINTS_PER_CYCLE * self.orders.max() + 1)
        table = self.build_design(phases)
        curvature = table @ (-coefficients * np.tile(2 * np.pi * self.orders, 2) ** 2)
        cycle = (table - center) @ coefficients
        variance = np.vecdot(design @ covariance, design).mean()
        variance *= 1 + (OMITTED_COEFFICIENT_COUNT + 2 * self.omitted_power) / len(coefficients)
        return SeasonalPattern(
            self.period,
            PiecewiseCubic.from_values(phases, cycle, np.array([curvature[:-1], curvature[1:]])),
            envelope,
            float(variance),
            envelope_variance,
            len(coefficients) + 1,
        )

    def _fit_envelope(
        self, x: Floats, weights: Floats, weighted_residuals: Floats, cycle: Floats
    ) -> tuple[PiecewiseCubic, PiecewiseCubic]:
        """Return the spline that multiplies the fitted `cycle`, and its variance."""
        knot_count = (x[-1] - x[0]) / self.period / CYCLES_PER_ENVELOPE_KNOT
        knots = np.linspace(x[0], x[-1], int(np.clip(knot_count, *ENVELOPE_KNOT_RANGE)))
        basis = SplineBasis(knots)
        design = basis.build_design(x)
        system = design.build_system(weights * cycle**2, weighted_residuals * cycle, basis.size)
        system[:, [0, 4]] += 1e-9 * system[:, 0].mean() + 1e-12  # Solvable for a zero cycle
        spline = Spline.fit_reml(basis, system, basis.penalty_weights)
        variance = np.maximum(basis.build_design(knots).compute_quadratic(spline.covariance), 0)
        envelope = PiecewiseCubic.from_spline(basis, spline.coefficients)
        return envelope, PiecewiseCubic.from_values(knots, variance)


def find_harmonics(
    x: Floats, w: Floats, wy: Floats, resolution: float = 0.0
) -> tuple[list[Harmonics], Floats]:
    """Return the patterns that stand out of the periodogram, and their sum at sorted `x`.

    `w` and `wy` are sums of weights and weighted responses. Periods under twice `resolution`, or
    twice the median spacing of `x`, are not searched.
    """
    patterns: list[Harmonics] = []
    total = np.zeros(len(x))
    if len(x) < MIN_POINT_COUNT:
        return patterns, total
    gaps, span = np.diff(x), x[-1] - x[0]
    spacing = max(float(_select_median(gaps)), resolution)
    if not MIN_POINT_COUNT - 2 < span / spacing < min(MAX_GRID_SIZE, MAX_CELLS_PER_POINT * len(x)):
        return patterns, total
    cells = np.rint((x - x[0]) / spacing).astype(np.int64)
    basis = SplineBasis(np.linspace(x[0], x[-1], MIN_CYCLE_COUNT))
    design = basis.build_design(x)
    while len(patterns) < MAX_PATTERN_COUNT:
        system = design.build_system(w, wy - w * total, basis.size)
        trend = Spline.from_penalty(basis, system, np.zeros(MIN_CYCLE_COUNT)).coefficients
        residuals = wy - w * (total + design.multiply(trend))
        if not np.abs(residuals).max() > 1e-6 * np.abs(wy).max():
            break
        series = np.bincount(cells, residuals).astype(float)
        frequency = _find_peak(series)
        if frequency is None:
            break
        peak = Harmonics(spacing / frequency, np.ones(1, np.int64)).refine_period(x, w, residuals)
        harmonics = _select_harmonics(series, spacing, peak.period)
        if harmonics is None:
            break
        patterns.append(harmonics.refine_period(x, w, residuals))
        precision = len(x) / np.sum(residuals**2 / np.maximum(np.abs(w), 1e-3 * w.mean()))
        total += patterns[-1].fit_pattern(x, precision * w, precision * residuals).evaluate(x)
    return patterns, total


def _compute_periodogram(series: Floats, oversampling: int) -> tuple[Floats, Floats, Floats]:
    """Return frequencies in cycles per cell, the power, and the power of the errors alone."""
    size = 1 << (oversampling * len(series) - 1).bit_length()
    transform = np.fft.rfft(series, size)
    power = transform.real**2 + transform.imag**2
    block_size = min(BACKGROUND_SIZE * size // len(series), len(power))
    starts = np.linspace(0, len(power) - block_size, -(-len(power) // block_size)).astype(int)
    blocks = power[starts[:, None] + np.arange(0, block_size, oversampling)]
    medians = _select_median(blocks)
    indices = np.arange(len(power))
    background = np.interp(indices, starts + block_size / 2, medians) / np.log(2)
    # A median that is low by chance would make a peak of its neighbours.
    floor = _select_median(medians) / np.log(2) + 1e-300
    return indices / size, power, np.maximum(background, floor)


def _select_median(values: Floats) -> Floats:
    """Return the upper median along the last axis, which is faster than `np.median`."""
    middle = values.shape[-1] // 2
    return np.partition(values, middle)[..., middle]


def _find_peak(series: Floats) -> float | None:
    """Return the frequency of the strongest spectral line, if there is one."""
    frequencies, power, background = _compute_periodogram(series, 2)
    threshold = np.log(len(series)) + PEAK_MARGIN
    has_enough_cycles = frequencies * len(series) > MIN_CYCLE_COUNT - 1
    candidates = np.flatnonzero((power > threshold * background) & has_enough_cycles)
    cycle = len(power) * 2 / len(series)  # Indices per cycle over the range
    for index in candidates[np.argsort(-power[candidates])][:BACKGROUND_SIZE]:
        # A trend or a local feature has a broad spectrum: a line stands out on both of its sides.
        radius = min(BACKGROUND_SIZE / 2 * cycle, 0.6 * index)
        offsets = np.arange(int(1.5 * cycle), int(radius) + 1)
        sides = (index - offsets, len(power) - 1 - np.abs(len(power) - 1 - index - offsets))
        if power[index] > threshold * max(np.median(power[side]) for side in sides) / np.log(2):
            return float(frequencies[index])
    return None


def _select_harmonics(series: Floats, spacing: float, peak_period: float) -> Harmonics | None:
    """Return the pattern of which the peak is a harmonic, or None if it recurs too seldom."""
    frequencies, power, background = _compute_periodogram(series, 8)
    ratios, best_gain, best = power / background, -np.inf, None
    for multiple in range(1, MAX_PEAK_HARMONIC + 1):
        fundamental = spacing / peak_period / multiple
        count = min(int((0.5 + 0.5 / len(series)) / fundamental), MAX_HARMONIC)
        orders = np.arange(1, max(count, multiple) + 1)
        strengths = np.interp(orders * fundamental, frequencies, ratios)
        gains = strengths - HARMONIC_PENALTY - np.log(orders)
        gains[multiple - 1] = max(gains[multiple - 1], 1)
        # A longer period has more harmonics to fit noise with, so it must gain as a new peak would.
        gain = np.maximum(gains, 0).sum() - PEAK_MARGIN * np.log2(multiple)
        if gain <= best_gain:
            continue
        if fundamental * len(series) > MIN_CYCLE_COUNT - 1:
            omitted_power = max(float(np.sum(strengths[gains <= 0] - 1)), 0)
            best_gain = gain
            best = Harmonics(multiple * peak_period, orders[gains > 0], omitted_power)
            continue
        lines = fundamental * np.array([1, multiple])
        fundamental_power, peak_power = np.interp(lines, frequencies, power)
        if fundamental_power > peak_power and fundamental * len(series) > 2:
            return None  # The peak is an overtone of the trend, such as a few jumps.
    return best


def _solve_ridge(design: Floats, weights: Floats, weighted_y: Floats) -> tuple[Floats, Floats]:
    """Return coefficients and covariance. The ridge removes columns that a lattice aliases."""
    gram = (design.T * weights) @ design
    ridge = 1e-4 * np.maximum(gram.diagonal(), gram.diagonal()[0]) + 1e-300
    covariance = np.linalg.inv(gram + np.diag(ridge))
    return covariance @ (weighted_y @ design), covariance
