"""A fitted sum of terms: additive terms ± exp(terms of the exponent) + random intercepts."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bandwise._utils.typing import Floats, Ints
from bandwise.pilots.terms.basis import Basis

MIN_EXPONENT = -20.0


@dataclass(frozen=True)
class RandomIntercepts:
    """An effect for each code in one row of the coordinates. An unseen code has an effect of 0."""

    row: int
    effects: Floats
    variances: Floats  # Posterior ones
    prior_variance: float

    def get_codes(self, z: Floats) -> Ints:
        return z[self.row].astype(np.int64)

    def predict(self, z: Floats) -> Floats:
        return np.append(self.effects, 0)[self.get_codes(z)]

    def predict_variance(self, z: Floats) -> Floats:
        return np.append(self.variances, self.prior_variance)[self.get_codes(z)]


class Components(NamedTuple):
    """The linear predictor, and the signed exponential within it with its exponent."""

    predictor: Floats
    exponential: Floats
    exponent: Floats

    @property
    def slopes(self) -> Floats:
        """The derivatives of the predictor in the additive part and in the exponent."""
        return np.array([np.ones(len(self.predictor)), self.exponential])


@dataclass(frozen=True)
class TermSurface:
    basis: Basis
    coefficients: Floats
    covariance_root: Floats  # R'R is the posterior covariance of the coefficients.
    sign: float = 0.0  # Of the exponential; 0 if there is none
    max_exponent: float = 0.0
    intercepts: tuple[RandomIntercepts, ...] = ()

    def predict_components(self, z: Floats) -> Components:
        return self.complete_components(z, self.basis.combine(z, self.coefficients))

    def complete_components(self, z: Floats, sums: Floats) -> Components:
        """`sums` has the additive terms and those of the exponent, as `Basis.combine` gives."""
        predictor, exponent = sums
        for intercepts in self.intercepts:
            predictor = predictor + intercepts.predict(z)
        if not self.sign:
            return Components(predictor, exponent, exponent)
        exponent = np.clip(exponent, MIN_EXPONENT, self.max_exponent)
        exponential = self.sign * np.exp(exponent)
        return Components(predictor + exponential, exponential, exponent)

    def compute_loadings(self, z: Floats, components: Components) -> Floats:
        """Return L, of shape (rank, n), such that L'L is the posterior covariance of the terms."""
        return self.covariance_root @ self.basis.evaluate(z, components.slopes)

    def predict_variance(self, z: Floats, components: Components) -> Floats:
        root, parts = self.covariance_root.astype(np.float32), []
        for _, values in self.basis.iterate_chunks(z, components.slopes, np.float32):
            loadings = root @ values
            parts.append(np.einsum("ij,ij->j", loadings, loadings))
        variance = np.concatenate(parts).astype(float)
        return variance + sum(intercepts.predict_variance(z) for intercepts in self.intercepts)
