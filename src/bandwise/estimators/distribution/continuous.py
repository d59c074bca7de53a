"""The part of a response that is no point mass: transform(y) = location + scale × residual."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
lazy from scipy.special import ndtr, ndtri

from bandwise._utils.typing import Floats
from bandwise.data.observations import Observations
from bandwise.estimators.distribution.domain import CROWDED_ROWS, ResponseDomain
from bandwise.estimators.distribution.influence import ErrorInfluence
from bandwise.estimators.distribution.location_scale import (
    LocationScale,
    LocationScaleFit,
    RegressionMethod,
)
from bandwise.estimators.distribution.shape import ShapeModel
from bandwise.estimators.distribution.transform import (
    LogTransform,
    ResponseTransform,
    list_transforms,
)
from bandwise.pilots.terms.pilot import TermSpecification

# Rows that suffice to choose the transform, and to start the scoring steps.
START_ROWS = 3000
# With fewer rows than these, y is not transformed; and least squares is not refined.
MIN_TRANSFORM_ROWS, MIN_SCORING_ROWS = 30, 150
# Residuals below this share of the range of y are rounding errors, with no density to exploit.
EXACT_FIT_SHARE = 1e-4
# The density is averaged over this share of the residuals' interquartile range on each side.
DENSITY_WINDOW = 0.2
ONE_SD_PROBABILITY = 0.68  # That a normal error is within one sd of 0
MAX_NORMAL_SCORE, MAX_RESIDUAL = 8.5, 1e12  # Finite stand-ins for a probability of 0 or 1


@dataclass(frozen=True)
class ContinuousDistribution:
    """The distributions at n points. Arguments have shape (k,) or (n, k), and results (n, k)."""

    model: ContinuousModel
    location: Floats
    scale: Floats
    scores: list[Floats]

    def compute_quantiles(self, probabilities: Floats) -> Floats:
        model, z = self.model, np.clip(ndtri(probabilities), -MAX_NORMAL_SCORE, MAX_NORMAL_SCORE)
        errors = self.scale[:, None] * model.shape.compute_residuals(self.scores, z)
        return model.domain.project(model.transform.invert(self.location[:, None] + errors))

    def compute_cdf(self, thresholds: Floats) -> Floats:
        residuals = self._standardize_response(self.model.domain.find_cuts(thresholds))
        return np.asarray(ndtr(self.model.shape.compute_normal_scores(self.scores, residuals)))

    def compute_log_density(self, y: Floats) -> Floats:
        """Return a smoothed log density, up to a function of y."""
        shape, residuals = self.model.shape, self._standardize_response(y)
        window = DENSITY_WINDOW * np.ptp(shape.compute_pooled_quartiles())
        low, high = (
            shape.compute_normal_scores(self.scores, residuals + w) for w in (-window, window)
        )
        slopes = np.maximum(high - low, 1e-300) / self.scale[:, None]
        return np.asarray(np.log(slopes) - (low + high) ** 2 / 8)

    def _standardize_response(self, y: Floats) -> Floats:
        residuals = (self.model.transform.apply(y) - self.location[:, None]) / self.scale[:, None]
        return np.clip(residuals, -MAX_RESIDUAL, MAX_RESIDUAL)


@dataclass(frozen=True)
class ContinuousModel:
    periods: Floats  # Of each covariate; 0 for none
    domain: ResponseDomain
    transform: ResponseTransform
    regressions: LocationScale
    shape: ShapeModel
    # The errors' sd over that of new rows' residuals, which also hold the estimation error
    error_share: float

    @classmethod
    def fit(
        cls, rows: Observations, specification: TermSpecification, masses: Floats, search_rows: int
    ) -> Self:
        """`rows` are in a pseudo-random order, and have none of the `masses`."""
        domain = ResponseDomain.from_sample(rows.y, masses, specification.bounds)
        first = rows.take(slice(START_ROWS))
        method = RegressionMethod.from_rows(first, specification, search_rows)
        domain, start = _choose_transform(rows, method, domain)
        rows, fit = rows._replace(y=start.transform.apply(rows.y)), start.fit
        # Divided by the range first, since the squares of a large y overflow.
        is_exact = np.std((start.rows.y - fit.location) / (np.ptp(rows.y) or 1)) <= EXACT_FIT_SHARE
        if specification.is_thorough and len(rows.y) >= MIN_SCORING_ROWS and not is_exact:
            fit = _take_scoring_steps(start, rows, method)
        elif specification.is_thorough or domain.step or len(rows.y) > START_ROWS:
            final = method.make_thorough() if specification.is_thorough else method
            fit = LocationScaleFit.from_least_squares(rows, final)
        residuals, weights = fit.compute_residuals(rows.y), rows.effective_weights
        scores = _list_scores(rows.x, fit.location, fit.scale, specification.periods)
        level_counts = np.append(specification.level_counts, [0, 0])
        shape = ShapeModel.fit(residuals, weights, scores, level_counts)
        # An in-sample residual is too small by the factor by which a left-out one is too large.
        ratio = np.abs((rows.y - fit.location) / fit.scale).sum() / (np.abs(residuals).sum() or 1)
        error_share = float(np.sqrt(ratio or 1))
        return cls(specification.periods, domain, start.transform, fit.model, shape, error_share)

    def predict(self, x: Floats) -> ContinuousDistribution:
        location, scale = self.regressions.predict(x)
        scores = _list_scores(x, location, scale, self.periods)
        return ContinuousDistribution(self, location, scale, scores)

    def draw_posterior(self, rows: Observations, rng: np.random.Generator) -> Self:
        rows = rows._replace(y=self.transform.apply(rows.y))
        shape = replace(self.shape, pooled=self.error_share * self.shape.pooled)
        regressions = self.regressions.draw_posterior(rows, rng)
        return replace(self, regressions=regressions, shape=shape, error_share=1.0)


class _Start(NamedTuple):
    """A least-squares fit to the first rows, with y jittered within its grid and transformed."""

    transform: ResponseTransform
    rows: Observations
    fit: LocationScaleFit


def _choose_transform(
    rows: Observations, method: RegressionMethod, domain: ResponseDomain
) -> tuple[ResponseDomain, _Start]:
    """Maximise the likelihood, with the residuals' density estimated from their spacings."""
    first = rows.take(slice(START_ROWS))
    y = first.y + domain.step * (np.random.default_rng(0).random(len(first.y)) - 0.5)

    def fit_start(transform: ResponseTransform) -> _Start:
        transformed = first._replace(y=transform.apply(y))
        fit = LocationScaleFit.from_least_squares(transformed, method)
        return _Start(transform, transformed, fit)

    def compute_loss(start: _Start) -> float:
        residuals, lag = np.sort(start.fit.compute_residuals(start.rows.y)), int(len(y) ** 0.5 / 2)
        entropy = np.mean(np.log(residuals[lag:] - residuals[:-lag] + 1e-12))
        log_jacobians = np.log(start.fit.scale) - start.transform.compute_log_slope(y)
        return float(entropy + np.mean(log_jacobians))

    identity = fit_start(LogTransform())
    if len(y) < MIN_TRANSFORM_ROWS:
        return domain, identity
    residual_sd = np.quantile(np.abs(identity.fit.compute_residuals(y)), ONE_SD_PROBABILITY)
    sds = identity.fit.scale[np.argsort(y)] * residual_sd
    end_sds = np.median([sds[:CROWDED_ROWS], sds[-CROWDED_ROWS:]], axis=1)
    domain = domain.add_crowded_limits(rows.y, end_sds)
    others = map(fit_start, list_transforms(rows.y, domain))
    return domain, min([identity, *others], key=compute_loss)


def _take_scoring_steps(
    start: _Start, rows: Observations, method: RegressionMethod
) -> LocationScaleFit:
    """Refit the scale to the first rows, and then the location and the scale to all."""
    residuals = start.fit.compute_residuals(start.rows.y)
    steps = ErrorInfluence.from_residuals(residuals).evaluate(residuals)[2]
    fit = start.fit.refit_scale(start.rows, method, steps)
    influence = ErrorInfluence.from_residuals(fit.compute_residuals(start.rows.y))
    fit = fit.extend_rows(rows.x).refit_location(rows, method, influence)
    residuals = fit.compute_residuals(rows.y)
    steps = ErrorInfluence.from_residuals(residuals[: method.search_rows]).evaluate(residuals)[1]
    return fit.refit_scale(rows, method, steps)


def _list_scores(x: Floats, location: Floats, scale: Floats, periods: Floats) -> list[Floats]:
    """Return the variables along which the shape may change."""
    columns = [c % period if period else c for c, period in zip(x.T, periods, strict=True)]
    return columns if len(columns) == 1 else [*columns, location, np.log(scale)]
