"""What a sampling design does to the error of a fit, as a few numbers."""

import numpy as np

from bandwise.data.observations import Observations
from bandwise.data.rows import collect_rows
from bandwise.data.subsample import order_rows
from bandwise.data.survey import EncodedDesign
from bandwise.estimators.model import BandModel, DesignEffect
from bandwise.inference.influence import MeanModel, predict_means
from bandwise.inference.sampling import build_sampled_rows
from bandwise.inference.variance import compute_variance
from bandwise.numerics.sampling import sample_indices

PROBE_COUNT = 16  # Points at which the variance is computed with and without the design
# Clusters matter most where the rows are dense, and a band must also hold there.
PROBE_QUANTILE = 0.8
MAX_POPULATION_POINTS = 5000


def estimate_design_effect(
    model: BandModel, mean_model: MeanModel, design: EncodedDesign
) -> DesignEffect:
    """Return the design's variance over that which the model's own band assumes.

    The fit at a point is the mean of a population of one row. Few clusters show its variance
    poorly, so one ratio is taken from several points.
    """
    batch = collect_rows(model.source.rows)
    source = build_sampled_rows(batch, np.arange(len(batch.y)), design, is_binary=False)
    order = order_rows(batch.x, np.zeros(batch.x.shape[1], np.int64))
    probes = [source.observations.take(np.array([row])) for row in order[:PROBE_COUNT]]
    points = model.population.points
    points = points.take(sample_indices(len(points.x), MAX_POPULATION_POINTS))
    population = Observations(points.x, np.zeros(len(points.x)), points.w)
    means = predict_means(mean_model, source, [*probes, population], mean_model.y_scale)
    assert means.source is not None
    covariance, df = compute_variance([means.source], design)
    actual, independent = covariance.diagonal(), means.source.sum_squares
    assumed = model.estimator.design_effect * independent
    if model.estimator.name == "guided" and design.clusters is not None:  # It fits their effects.
        clustered = EncodedDesign.from_clusters(design.clusters)
        assumed = compute_variance([means.source], clustered).covariance.diagonal()
    ratios = list(map(_compute_ratio, actual[:-1], assumed[:-1], strict=True))
    band_ratio = np.quantile(ratios, PROBE_QUANTILE)
    mean_ratio = _compute_ratio(actual[-1], independent[-1])
    return DesignEffect(float(band_ratio), float(df.max()), mean_ratio)


def _compute_ratio(actual: float, assumed: float) -> float:
    return float(actual / assumed) if assumed > 0 else 1.0
