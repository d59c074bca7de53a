"""The variance function against textbook formulas."""

import numpy as np
import pytest

from bandwise.data.survey import EncodedDesign
from bandwise.inference.variance import Component, Variance, compute_variance


def test_independent_samples_get_welch_degrees_of_freedom():
    first, second = (
        Variance(np.array([[v]]), np.array([df])) for v, df in ((1, 1.0), (1 / 3, 2.0))
    )
    covariance, df = first.add(second)
    assert (covariance.item(), df.item()) == pytest.approx((4 / 3, 32 / 19))


def test_equal_clusters_give_the_variance_of_their_means():
    y = np.random.default_rng(0).normal(size=(8, 5))
    mean = Component(np.arange(40), np.full((40, 1), 1 / 40), (y - y.mean()).reshape(-1, 1))
    covariance, df = compute_variance([mean], EncodedDesign.from_clusters(np.arange(8).repeat(5)))
    assert (covariance.item(), df.item()) == pytest.approx((y.mean(axis=1).var(ddof=1) / 8, 7))


def test_large_samples_get_the_variance_of_overlapping_components():
    rng, count = np.random.default_rng(1), 30_000
    totals, components = np.zeros((count, 2)), []
    for rows in (rng.permutation(count)[:20_000], np.arange(5000, count)):
        weights, residuals = rng.uniform(1, 3, (len(rows), 2)), rng.normal(1, 1, (len(rows), 1))
        totals[rows] += weights * residuals
        components.append(Component(rows, weights, residuals))
    covariance, df = compute_variance(components, EncodedDesign.from_row_count(count))
    assert covariance == pytest.approx(count * np.cov(totals.T))
    assert (df > 20_000).all() and (df < count).all()
