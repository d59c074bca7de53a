"""The functions of x that the weights behind a mean must balance, and their values at rows."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bandwise._utils.typing import Floats, Ints
from bandwise.estimators.guided import GuidedSurface, SurfaceAverage
from bandwise.pilots.links import Link
from bandwise.pilots.terms.basis import Basis
from bandwise.pilots.terms.pilot import TermPilot
from bandwise.pilots.terms.surface import Components

# The Gaussian kernel's nodes along the propensity and along the prediction, from the widest
# bandwidth to the narrowest. A bandwidth is the spacing of its nodes over `NODE_SPACING`.
KERNEL_NODE_COUNTS, NODE_SPACING = ((3, 2), (5, 3), (9, 2)), 1.3
KERNEL_SIZES = [along * across + 1 for along, across in KERNEL_NODE_COUNTS]


class FeatureValues(NamedTuple):
    """Dense features, then an indicator for each level of each high-cardinality covariate."""

    dense: Floats  # (features, n)
    indicators: Ints  # (covariates, n): indices among all features; `size` for an unseen level
    size: int
    member_means: Floats  # (members, n), in the standardised y of the first surface
    mean: Floats
    precision: Floats  # The inverse of the working error variance
    error_variance: Floats

    def combine(self, coefficients: Floats) -> Floats:
        """Return coefficients @ ψ, for a vector or for rows of them."""
        total = coefficients[..., : len(self.dense)] @ self.dense
        if len(self.indicators):
            padded = np.concatenate([coefficients, 0 * coefficients[..., :1]], axis=-1)
            total += sum(padded[..., indices] for indices in self.indicators)
        return total

    def sum(self, weights: Floats) -> Floats:
        """Return Σ weight ψ."""
        total = np.zeros(self.size + 1)
        total[: len(self.dense)] = self.dense @ weights
        for indices in self.indicators:
            total += np.bincount(indices, weights, self.size + 1)
        return total[:-1]

    def compute_gram(self, weights: Floats) -> Floats:
        count, size = len(self.dense), self.size + 1
        gram, scaled = np.zeros((size, size)), self.dense * np.sqrt(weights)
        gram[:count, :count] = scaled @ scaled.T
        for indices in self.indicators:
            cross = np.array(
                [np.bincount(indices, weights * row, size)[count:] for row in self.dense]
            )
            gram[:count, count:] += cross
            gram[count:, :count] += cross.T
            for others in self.indicators:
                np.add.at(gram, (indices, others), weights)
        return gram[:-1, :-1]


class _MemberFits(NamedTuple):
    z: Floats
    means: Floats  # (members, n), in the standardised y of the first surface
    best: Components  # Of the member with the largest weight
    link: Link

    def compute_slopes(self) -> Floats:
        return self.best.slopes * self.link.compute_slope(self.best.predictor)


@dataclass(frozen=True)
class BalancingFeatures:
    model: SurfaceAverage
    plain: Basis  # Lines, levels and pairs, in the coordinates of the first surface
    pilot_bases: tuple[Basis, ...]  # For each surface, of its weightiest member
    propensity: TermPilot | None  # Its predictor is the log density ratio, up to a constant.
    propensity_basis: Basis
    score_ranges: Floats  # (2, 2): the ends of the propensity's predictor and of the prediction
    # The prior variance of each coefficient over the error variance is fixed + relative / n.
    fixed_variances: Floats
    relative_variances: Floats
    resolutions: Ints  # 0, or for a kernel feature the number of its bandwidth from the widest

    def evaluate(self, x: Floats) -> FeatureValues:
        pilot, sizes = self.model.surfaces[0].pilot, self.block_sizes
        dense = np.empty((sum(sizes), len(x)))
        head, plain, *pilot_blocks, propensity, kernel = np.split(dense, np.cumsum(sizes[:-1]))
        fits = [self._fit_members(surface, x) for surface in self.model.surfaces]
        for fit, basis, out in zip(fits, self.pilot_bases, pilot_blocks, strict=True):
            basis.evaluate(fit.z, fit.compute_slopes(), out=out)
        z, member_means = fits[0].z, np.concatenate([fit.means for fit in fits])
        head[0], head[1] = 1, (mean := self.member_weights @ member_means)
        self.plain.evaluate(z, out=plain)

        errors, inside = pilot.errors, pilot.link.compute_mean(pilot.link.compute_predictor(mean))
        scale = errors.predict_scale(z, inside)
        # Weights that followed a rare outcome's variance would rest on the rows without events.
        variance = np.ones(len(x)) if errors.is_binary else errors.limit_scale(scale) ** 2
        if self.propensity is not None:
            propensity_z = self.propensity.coordinates.transform(x)
            self.propensity_basis.evaluate(propensity_z, out=propensity)
            scores = np.array([self.propensity.predict_predictor(propensity_z), mean])
            self._evaluate_kernel(scores, variance, kernel)

        intercepts = pilot.best_surface.intercepts
        starts = np.cumsum([len(dense), *(len(each.effects) for each in intercepts)])
        codes = np.array([each.get_codes(z) for each in intercepts], np.int64).reshape(-1, len(x))
        indicators = np.where(codes < 0, starts[-1], codes + starts[:-1, None])
        error_variance = self.model.surfaces[0].compute_error_variance(scale)
        return FeatureValues(
            dense, indicators, int(starts[-1]), member_means, mean, 1 / variance, error_variance
        )

    def predict_mean(self, x: Floats) -> Floats:
        """Return the `mean` of `evaluate` alone."""
        means = [self._fit_members(surface, x).means for surface in self.model.surfaces]
        return self.member_weights @ np.concatenate(means)

    def standardize(self, y: Floats) -> Floats:
        pilot = self.model.surfaces[0].pilot
        return (y - pilot.y_offset) / pilot.y_scale

    @property
    def block_sizes(self) -> list[int]:
        """Of the dense features: 1 and the prediction, the three kinds of basis, and the kernel."""
        bases = self.plain, *self.pilot_bases, self.propensity_basis
        return [2, *map(len, bases), 0 if self.propensity is None else sum(KERNEL_SIZES)]

    @property
    def member_weights(self) -> Floats:
        pairs = zip(self.model.surfaces, self.model.weights, strict=True)
        return np.concatenate([share * surface.pilot.weights for surface, share in pairs])

    def _fit_members(self, surface: GuidedSurface, x: Floats) -> _MemberFits:
        z, pilot = surface.transform(x), surface.pilot
        parts = [member.predict_components(z) for member in pilot.surfaces]
        predictors = surface.limit_predictor(np.array([part.predictor for part in parts]))
        means = self.standardize(surface.convert_units(pilot.link.compute_mean(predictors)))
        return _MemberFits(z, means, parts[int(pilot.weights.argmax())], pilot.link)

    def _evaluate_kernel(self, scores: Floats, factors: Floats, out: Floats) -> None:
        """Write `factors` times each bandwidth's kernels, and the density ratio up to a cap."""
        low, high = self.score_ranges.T[:, :, None]
        positions = np.clip((scores - low) / (high - low), -0.5, 1)
        blocks = zip(KERNEL_NODE_COUNTS, np.split(out, np.cumsum(KERNEL_SIZES[:-1])), strict=True)
        for level, (counts, block) in enumerate(blocks, start=1):
            along, across = map(_evaluate_nodes, positions, counts, strict=True)
            np.multiply(
                along[:, None], factors * across, out=block[:-1].reshape(*counts, len(factors))
            )
            cap = low[0] + (high[0] - low[0]) * level / len(KERNEL_NODE_COUNTS)
            block[-1] = 3 * factors * np.exp(np.minimum(scores[0] - cap, 0))


def _evaluate_nodes(positions: Floats, count: int) -> Floats:
    """Return the Gaussian kernel at `count` nodes that span positions from 0 to 1."""
    distances = NODE_SPACING * (positions * (count - 1) - np.arange(count)[:, None])
    return np.exp(-0.5 * distances**2)
