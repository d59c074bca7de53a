"""The errors about a fitted mean: how their scale varies, and how far their tails are clipped."""

import math
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from bandwise._utils.typing import Floats
from bandwise.pilots.links import Link
from bandwise.pilots.robust import Winsorizer
from bandwise.pilots.terms.basis import Basis, Term
from bandwise.pilots.terms.dictionary import Dictionary

# Weights use the variance plus this share of its mean, so that no region takes over the fit.
VARIANCE_FLOOR_SHARE = 0.05
# Nor is any region given up: the error there counts in a mean squared error all the more.
MAX_WORKING_SCALE = 3.0
# A covariate's factor enters the scale when its χ² exceeds this plus twice the log of their number.
MIN_SCALE_CHI_SQUARED, MAX_SCALE_TERMS = 3.0, 12
# In a scoring step an absolute residual counts as at most this many times its expectation.
MAX_RESIDUAL_RATIO = 7.0
# The variance of |normal error| / its mean is 0.57; this leaves a margin for chance.
MIN_RATIO_VARIANCE = 0.4
_KNOT_RANKS = np.linspace(0, 1, 9)


@dataclass(frozen=True)
class ErrorModel:
    """log E|error| is linear in functions of the mean and in a few terms; or y is Bernoulli."""

    link: Link
    is_binary: bool
    winsorizer: Winsorizer = field(default_factory=Winsorizer)
    mean_knots: Floats = field(default_factory=lambda: np.zeros(0))  # Quantiles of the mean
    basis: Basis = field(default_factory=lambda: Basis.from_terms([]))
    coefficients: Floats = field(default_factory=lambda: np.zeros(0))
    log_limits: tuple[float, float] = (0.0, 0.0)

    def predict_scale(self, z: Floats, mean: Floats) -> Floats:
        """Return the errors' scale: the sd if y is binary, and else one with a mean square of 1."""
        if self.is_binary:
            return np.sqrt((mean - self.link.lower) * (self.link.upper - mean))
        if not len(self.coefficients):
            return np.ones(len(mean))
        features = self._compute_mean_features(mean)
        logs = self.coefficients[: len(features)] @ features
        if len(self.basis):
            logs += self.basis.combine(z, self.coefficients[len(features) :])[0]
        return np.exp(np.clip(logs, *self.log_limits))

    def predict_working_scale(self, z: Floats, mean: Floats) -> Floats:
        """Return the scale by which the fit divides its residuals."""
        return self.limit_scale(self.predict_scale(z, mean))

    def limit_scale(self, scale: Floats) -> Floats:
        if self.is_binary:
            return scale
        scale = np.minimum(scale, MAX_WORKING_SCALE)
        return np.sqrt((scale * scale + VARIANCE_FLOOR_SHARE) / (1 + VARIANCE_FLOOR_SHARE))

    def refit_scale(
        self, dictionary: Dictionary, z: Floats, y: Floats, mean: Floats, weights: Floats
    ) -> Self:
        """Take two scoring steps of a gamma regression of the absolute residuals."""
        sizes, logs = np.abs(y - mean), np.log(self.predict_scale(z, mean))
        if self.is_binary or not sizes.max() > 0:
            return self
        knots = np.sort(mean)[(_KNOT_RANKS * (len(mean) - 1)).astype(int)]
        model = replace(self, mean_knots=knots)
        features, root = model._compute_mean_features(mean), np.sqrt(weights)
        ratios = sizes * np.exp(-logs)
        typical = np.partition(ratios, rank := int(0.9 * len(ratios)))[rank] + 1e-3 * ratios.mean()
        sizes /= np.average(np.minimum(ratios, 30 * typical), weights=weights)
        shrunk, design = slice(1, len(features)), features * root
        for step in range(2):
            change = np.minimum(sizes * np.exp(-logs), MAX_RESIDUAL_RATIO) - 1
            working = (logs + change) * root
            variance = max(np.average(change**2, weights=weights), MIN_RATIO_VARIANCE)
            if not step:
                ridge = design @ design.T + np.eye(len(design))
                unexplained = working - np.linalg.solve(ridge, design @ working) @ design
                basis = Basis.from_terms(_screen_scale_terms(dictionary, z, unexplained, root))
                features = np.vstack([features, basis.evaluate(z)])
                design = features * root
                gram = design @ design.T
            penalty, rhs = np.full(len(gram), 10 * variance), design @ working
            penalty[0] = 1e-6
            for _ in range(4):  # MacKay's fixed point for the ridge on the functions of the mean
                covariance = np.linalg.inv(gram + np.diag(penalty))
                coefficients = covariance @ rhs
                df = np.sum(1 - (penalty * covariance.diagonal())[shrunk])
                penalty[shrunk] = variance * (df + 0.1) / (np.sum(coefficients[shrunk] ** 2) + 1e-6)
            logs = np.clip(coefficients @ features, -12, 12)
        shift = math.log(np.average(np.exp(2 * logs), weights=weights)) / 2
        coefficients[0] -= shift
        limits = float(logs.min() - shift), float(logs.max() - shift)
        return replace(model, basis=basis, coefficients=coefficients, log_limits=limits)

    def _compute_mean_features(self, mean: Floats) -> Floats:
        """Return 1, the mean's rank and its square, and functions that are logs in a tail."""
        knots = self.mean_knots
        spread = knots[-2] - knots[1] + 1e-3 * (knots[-1] - knots[0])
        if spread < 1e-6:
            return np.ones((1, len(mean)))
        rank = (np.interp(mean, knots, _KNOT_RANKS) - 0.5) * 12**0.5
        tail = np.arcsinh((mean - knots[len(knots) // 2]) * (2 / spread))
        features = [np.ones(len(mean)), rank, rank * rank - 1, tail, np.abs(tail)]
        for bound in (self.link.lower, self.link.upper):
            if np.isfinite(bound):
                features.append(np.log(np.abs(mean - bound) / spread + 0.01))
        return np.array(features)


def _screen_scale_terms(
    dictionary: Dictionary, z: Floats, residuals: Floats, root: Floats
) -> list[Term]:
    terms: list[Term] = [
        (factor,)
        for marginal in dictionary.marginals
        for factor in marginal.smooth_factors[: int(np.sum(marginal.frequencies <= 3))]
    ]
    sums, columns = np.zeros((3, len(terms))), np.array([residuals, root], np.float32)
    for rows, values in Basis.from_terms(terms).iterate_chunks(z, root, np.float32):
        sums[:2] += columns[:, rows] @ values.T
        sums[2] += np.einsum("ij,ij->i", values, values)
    variances = np.maximum(sums[2] - sums[1] ** 2 / (root @ root), 1e-4 * sums[2] + 1e-12)
    statistics = sums[0] ** 2 / variances / (residuals @ residuals / (root @ root) + 1e-12)
    threshold = MIN_SCALE_CHI_SQUARED + 2 * math.log(len(terms) + 1)
    best = np.argsort(-statistics)[:MAX_SCALE_TERMS]
    return [terms[k] for k in best if statistics[k] > threshold]
