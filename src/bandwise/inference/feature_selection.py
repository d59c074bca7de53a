"""Which features the weights behind a mean balance, and how strictly.

Shrinkage that is right for prediction biases a mean, where many small terms confound it together.
So the pilot's terms return here with far less of it, beside terms that the pilot left out.
"""

from dataclasses import replace
from itertools import combinations

import numpy as np

from bandwise._utils.typing import Floats
from bandwise.data.observations import Observations
from bandwise.data.subsample import order_rows
from bandwise.estimators.guided import GuidedSurface, SurfaceAverage
from bandwise.inference.features import KERNEL_SIZES, BalancingFeatures
from bandwise.pilots.terms.basis import LEVEL, LINE, Basis, Factor, Term
from bandwise.pilots.terms.coordinates import WARPED_LIMIT, Coordinates
from bandwise.pilots.terms.dictionary import MAX_TERM_LEVELS
from bandwise.pilots.terms.pilot import TermPilot, TermSpecification, search_term_pilot

# A pilot term's prior variance here, over its posterior second moment.
PRIOR_INFLATION = 10.0
# Pilot terms are kept down to this prior variance, in sampling variances, and up to this number.
MIN_SIGNAL, MAX_PILOT_TERMS = 0.5, 160
# The share of an imbalance that is left in a line or level, and in a product of two or a term of
# the propensity, when the source has ample rows along it.
LINE_SHRINKAGE, PRODUCT_SHRINKAGE = 0.01, 0.05
# Products of pairs are balanced up to this number, if there are so many rows for each.
MAX_PAIRS, ROWS_PER_PAIR = 120, 6
# Rows of each sample that the propensity is fitted to, and that show the features' sizes.
PROPENSITY_ROWS, SIZING_ROWS = 5000, 2000
# A kernel feature is shrunk as if so many more rows at its node had a residual of 0.
KERNEL_PRIOR_ROWS = 1.0
FLAT_PRIOR_VARIANCE = 1e6  # Of the intercept and the prediction, which are not shrunk
# A term of the propensity is balanced if its squared t statistic exceeds this.
MIN_PROPENSITY_SQUARED_T = 2.0
# The kernel's nodes span these quantiles of the target's scores, and at least these widths.
NODE_QUANTILES, MIN_SCORE_RANGES = [0.02, 0.98], [0.5, 0.01]


def select_features(
    model: SurfaceAverage, source: Observations, target: Observations | None
) -> BalancingFeatures:
    """The samples are in a pseudo-random order. Without a target there is no propensity."""
    first, x = model.surfaces[0], source.x[:SIZING_ROWS]
    count = float(source.effective_weights.sum())
    plain, line_count = _build_plain_basis(first.pilot.coordinates, first.transform(x), count)
    selected = [_select_pilot_terms(model, surface, x, count) for surface in model.surfaces]
    bases, pilot_variances = zip(*selected, strict=True)
    no_priors = np.zeros(0), np.zeros(0), np.zeros(0, np.int64)
    features = BalancingFeatures(
        model, plain, bases, None, Basis.from_terms([]), np.zeros((2, 2)), *no_priors
    )
    kernel_sizes = []
    if target is not None:
        features, kernel_sizes = _add_propensity(features, source, target), KERNEL_SIZES

    # Each block's size, fixed prior variance, share of an imbalance that is left, and resolution
    level_priors = _list_level_priors(model, x)
    blocks = [
        (2, FLAT_PRIOR_VARIANCE, np.inf, 0),
        (line_count, 0, LINE_SHRINKAGE, 0),
        (len(plain) - line_count, 0, PRODUCT_SHRINKAGE, 0),
        *((1, variance, np.inf, 0) for variance in np.concatenate(pilot_variances)),
        (len(features.propensity_basis), 0, PRODUCT_SHRINKAGE, 0),
        *((size, 1 / KERNEL_PRIOR_ROWS, np.inf, k) for k, size in enumerate(kernel_sizes, 1)),
        *((size, variance, np.inf, 0) for size, variance in level_priors),
    ]
    table = np.array(blocks)
    fixed, shrinkage, resolutions = table[:, 1:].repeat(table[:, 0].astype(int), axis=0).T
    sizes = features.evaluate(x).dense.var(axis=1)
    sizes = np.pad(sizes, (0, len(fixed) - len(sizes))) + 1 / count
    return replace(
        features,
        fixed_variances=fixed.copy(),
        relative_variances=1 / (shrinkage * sizes),
        resolutions=resolutions.astype(np.int64),
    )


def _select_pilot_terms(
    model: SurfaceAverage, surface: GuidedSurface, x: Floats, count: float
) -> tuple[Basis, Floats]:
    """Return the terms of `surface` that may matter to a mean, and their prior variances."""
    pilot, z = surface.pilot, surface.transform(x)
    member, unit = pilot.best_surface, (pilot.y_scale / model.surfaces[0].pilot.y_scale) ** 2
    parts = member.predict_components(z)
    values = member.basis.evaluate(z, parts.slopes * pilot.link.compute_slope(parts.predictor))
    moments = member.coefficients**2 + np.square(member.covariance_root).sum(axis=0)
    variances = PRIOR_INFLATION * unit * moments / _get_error_variance(model)
    signals = variances * values.var(axis=1) * count
    kept = np.argsort(-signals, kind="stable")[: MAX_PILOT_TERMS // len(model.surfaces)]
    kept = kept[signals[kept] > MIN_SIGNAL]
    return member.basis.select(kept), variances[kept]


def _add_propensity(
    features: BalancingFeatures, source: Observations, target: Observations
) -> BalancingFeatures:
    propensity = _fit_propensity(features.model.surfaces[0].pilot.coordinates, source, target)
    member = propensity.best_surface
    squared_t = member.coefficients**2 / (np.square(member.covariance_root).sum(axis=0) + 1e-12)
    basis = member.basis.select(np.flatnonzero(squared_t > MIN_PROPENSITY_SQUARED_T))

    def predict_scores(rows: Observations) -> Floats:
        x = rows.x[:SIZING_ROWS]
        log_ratios = propensity.predict_predictor(propensity.coordinates.transform(x))
        return np.array([log_ratios, features.predict_mean(x)])

    # The nodes cover the target, as far as the source has rows there.
    low, high = np.quantile(predict_scores(target), NODE_QUANTILES, axis=1)
    high = np.minimum(high, predict_scores(source).max(axis=1))
    ranges = np.column_stack([np.minimum(low, high - MIN_SCORE_RANGES), high])
    return replace(features, propensity=propensity, propensity_basis=basis, score_ranges=ranges)


def _list_level_priors(model: SurfaceAverage, x: Floats) -> list[tuple[int, float]]:
    """Return the number of levels and their prior variance, for each random intercept."""
    first = model.surfaces[0]
    member = first.pilot.best_surface
    predictor = member.predict_components(first.transform(x)).predictor
    factor = PRIOR_INFLATION * first.pilot.link.compute_slope(predictor).mean() ** 2
    factor /= _get_error_variance(model)
    return [(len(each.effects), factor * each.prior_variance) for each in member.intercepts]


def _get_error_variance(model: SurfaceAverage) -> float:
    """Return the error variance that the precisions are relative to."""
    first = model.surfaces[0]
    return 1.0 if first.pilot.errors.is_binary else max(first.error_variance, 1e-7)


def _build_plain_basis(coordinates: Coordinates, z: Floats, count: float) -> tuple[Basis, int]:
    """Return lines and levels, then squares and pairs if they are few; and the first count."""
    lines: list[Factor] = []
    for j, level_count in enumerate(coordinates.level_counts.tolist()):
        if not level_count:
            low, high = float(z[j].min()), float(z[j].max())
            lines.append((j, LINE, 2 * low - high, 2 * high - low))
        elif len(levels := np.unique(z[j])) <= MAX_TERM_LEVELS:
            lines += [(j, LEVEL, level, float(np.mean(z[j] == level))) for level in levels.tolist()]
    numeric: list[Factor] = [
        (len(z) // 2 + j, LINE, -WARPED_LIMIT, WARPED_LIMIT)
        for j in np.flatnonzero(coordinates.level_counts == 0).tolist()
    ]
    binary = {f[0]: f for f in lines if coordinates.level_counts[f[0]] == 2}
    squares: list[Term] = [(f, f) for f in numeric]
    pairs: list[Term] = [*squares, *combinations([*numeric, *binary.values()], 2)]
    limit = min(MAX_PAIRS, count / ROWS_PER_PAIR)
    products = pairs if len(pairs) <= limit else squares if len(squares) <= limit / 4 else []
    return Basis.from_terms([*((f,) for f in lines), *products]), len(lines)


def _fit_propensity(
    coordinates: Coordinates, source: Observations, target: Observations
) -> TermPilot:
    samples = [rows.take(slice(PROPENSITY_ROWS)) for rows in (source, target)]
    x, width = np.vstack([rows.x for rows in samples]), source.x.shape[1]
    is_target = np.repeat([0.0, 1.0], [len(rows.y) for rows in samples])
    weights = np.concatenate([rows.weights / rows.weights.mean() for rows in samples])
    level_counts = coordinates.level_counts[:width]
    # No weights can balance an unseen level.
    is_seen = ((x >= 0) | (level_counts == 0)).all(axis=1)
    rows = Observations(x, is_target, weights).take(np.flatnonzero(is_seen))
    rows = rows.take(order_rows(np.column_stack([rows.x, rows.y]), np.append(level_counts, 0)))
    specification = TermSpecification(
        level_counts, coordinates.periods[:width], (0.0, 1.0), is_thorough=False
    )
    return search_term_pilot(rows, specification).pilot
