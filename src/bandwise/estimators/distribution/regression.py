"""One regression on the terms that a search found, and draws from its posterior on new rows."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from bandwise._utils.typing import Floats
from bandwise.data.observations import Observations, map_batches
from bandwise.estimators.distribution.posterior import Posterior
from bandwise.estimators.guided_residuals import LEVERAGE_FACTOR, MAX_LEVERAGE
from bandwise.pilots.terms.pilot import TermPilot, TermSpecification, search_term_pilot


@dataclass(frozen=True)
class Regression:
    """A term pilot as it was fitted, or a draw from its posterior."""

    pilot: TermPilot
    posterior: Posterior
    scale_factor: float = 1.0

    @classmethod
    def fit(
        cls, rows: Observations, specification: TermSpecification, search_rows: int
    ) -> tuple[Self, Floats]:
        """Return the regression and each row's leverage. `rows` are in a pseudo-random order."""
        search = search_term_pilot(rows.take(slice(search_rows)), specification)
        if len(rows.y) > search_rows:
            search = search.refit(rows, rows.compute_weight_scale())
        posterior, leverages = Posterior.from_fit(search.pilot, rows)
        return cls(search.pilot, posterior), np.minimum(LEVERAGE_FACTOR * leverages, MAX_LEVERAGE)

    def predict(self, x: Floats) -> tuple[Floats, Floats]:
        """Return the mean and the errors' scale."""
        pilot = self.pilot

        def predict_batch(rows: Floats) -> Floats:
            z = pilot.coordinates.transform(rows)
            mean = pilot.link.compute_mean(pilot.predict_predictor(z))
            return np.array([mean, pilot.errors.predict_scale(z, mean)])

        mean, scale = map_batches(predict_batch, x)
        return pilot.y_offset + pilot.y_scale * mean, self.scale_factor * pilot.y_scale * scale

    def predict_mean(self, x: Floats) -> Floats:
        pilot = self.pilot
        predictor = map_batches(
            lambda rows: pilot.predict_predictor(pilot.coordinates.transform(rows)), x
        )
        return pilot.y_offset + pilot.y_scale * pilot.link.compute_mean(predictor)

    def draw_posterior(self, rows: Observations, rng: np.random.Generator) -> Self:
        pilot, scale_factor = self.posterior.draw(rows, rng)
        return replace(self, pilot=pilot, scale_factor=scale_factor)
