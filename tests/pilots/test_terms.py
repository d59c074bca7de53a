"""The parts of the term pilot, against plain formulas."""

import itertools

import numpy as np
import pytest

from bandwise.numerics.linalg import factorize_low_rank, invert_positive_definite
from bandwise.pilots import trees
from bandwise.pilots.cycles import find_cycle
from bandwise.pilots.links import Link
from bandwise.pilots.robust import Winsorizer
from bandwise.pilots.terms import basis
from bandwise.pilots.terms.sampler import Pool, average_models
from bandwise.smoothers.lattice import Stencil, filter_lattice


def test_terms_equal_their_formulas():
    rng = np.random.default_rng(0)
    z = np.vstack([rng.normal(size=(2, 5000)), rng.integers(-1, 3, 5000)])
    a, b, code = z
    expected = {
        (): np.ones(5000),
        ((0, basis.CUBE, -1.0, 2.0),): np.clip(a, -1, 2) ** 3,
        ((0, basis.STEP_DOWN, 0.2, 0.0), (1, basis.HINGE_UP, 0.5, 1.0)): (a <= 0.2)
        * np.clip(b - 0.5, 0, 1),
        ((0, basis.WAVE, 1.3, 0.1), (1, basis.HINGE_DOWN, 0.0, 9.0), (2, basis.LEVEL, 1.0, 0.25)): (
            2**0.5 * np.cos(2 * np.pi * (1.3 * a + 0.1)) * np.maximum(-b, 0)
        )
        * ((code == 1) - 0.25)
        * (code >= 0),
    }
    terms = basis.Basis.from_terms(list(expected))
    values = np.array(list(expected.values()))
    np.testing.assert_allclose(terms.evaluate(z), values, atol=1e-8)
    np.testing.assert_allclose(
        terms.combine(z, np.arange(4.0))[0], np.arange(4) @ values, atol=1e-7
    )
    np.testing.assert_allclose(terms.select(np.array([2])).evaluate(z), values[[2]], atol=1e-8)


@pytest.mark.parametrize("size", [0, 1, 40, 150])
def test_inverse_and_log_determinant_equal_lapack(size):
    root = np.random.default_rng(size).normal(size=(size + 5, size))
    matrix = root.T @ root
    inverse, log_determinant = invert_positive_definite(matrix)
    np.testing.assert_allclose(inverse, np.linalg.inv(matrix), atol=1e-9)
    assert log_determinant == pytest.approx(np.linalg.slogdet(matrix)[1])


def test_low_rank_factor_finds_the_rank():
    root = np.random.default_rng(0).normal(size=(4, 20))
    factor = factorize_low_rank(root.T @ root, 1e-9)
    assert len(factor) == 4
    np.testing.assert_allclose(factor.T @ factor, root.T @ root, atol=1e-9)


def test_sampler_approximates_the_enumeration_of_all_models():
    """A tight cap fixes each prior variance, so the posterior over 16 models is known."""
    rng = np.random.default_rng(3)
    x = rng.normal(size=(200, 4))
    x[:, 1] = 0.95 * x[:, 0] + 0.3 * x[:, 1]
    y = 0.3 * x[:, 0] + 0.2 * x[:, 2] + rng.normal(size=200)
    gram, rhs, variance, cost = x.T @ x, x.T @ y, 0.01, 2.0
    models = np.array(list(itertools.product([False, True], repeat=4)))
    means, logs = np.zeros(models.shape), np.zeros(len(models))
    for k, used in enumerate(models):
        precision = gram[np.ix_(used, used)] + np.eye(used.sum()) / variance
        means[k, used] = np.linalg.solve(precision, rhs[used])
        logs[k] = (means[k] @ rhs - np.linalg.slogdet(variance * precision)[1]) / 2
    probabilities = np.exp(logs - cost * models.sum(axis=1))
    probabilities /= probabilities.sum()
    pool = Pool(gram, rhs, y @ y, 200.0, np.full(4, cost), np.zeros(4), np.full(4, variance))
    average = average_models(pool, np.zeros(4), True, 6000, rng)
    np.testing.assert_allclose(average.inclusion, probabilities @ models, atol=0.12)
    np.testing.assert_allclose(average.mean, probabilities @ means, atol=0.025)


@pytest.mark.parametrize("bounds", [(0, 1), (2, np.inf), (-np.inf, 5), (-np.inf, np.inf)])
def test_link_has_its_inverse_and_slope(bounds):
    link, predictor = Link(*bounds, scale=2.0), np.linspace(-6, 8, 50)
    mean = link.compute_mean(predictor)
    assert (bounds[0] < mean).all() and (mean < bounds[1]).all()
    np.testing.assert_allclose(link.compute_predictor(mean), predictor, atol=1e-8)
    slope = (link.compute_mean(predictor + 1e-6) - link.compute_mean(predictor - 1e-6)) / 2e-6
    np.testing.assert_allclose(link.compute_slope(predictor), slope, atol=1e-7)


def test_winsorizer_drops_an_outlier_and_keeps_a_skewed_mean():
    rng, weights = np.random.default_rng(0), np.ones(5000)
    outlying, skewed = np.append(rng.normal(size=4999), 1e6), rng.lognormal(size=5000) - np.exp(0.5)
    assert abs(Winsorizer.from_residuals(outlying, weights, 20).transform(outlying).mean()) < 0.05
    transformed = Winsorizer.from_residuals(skewed, weights, 20).transform(skewed)
    assert transformed.mean() == pytest.approx(skewed.mean(), abs=0.04)


def test_trees_do_not_learn_from_a_level_per_row():
    rng = np.random.default_rng(0)
    z, noise = np.array([rng.random(2000), np.arange(2000.0)]), rng.normal(0, 0.5, 2000)
    truth = (z[0] > 0.3) * 2.0
    arguments = np.ones(2000), np.arange(2000)
    model, held_out = trees.fit_boosted_trees(
        z[:1], np.array([0]), truth + noise, *arguments, is_probe=False
    )
    assert np.std(model.predict(z[:1]) - truth) < 0.25
    held_out = trees.fit_boosted_trees(z, np.array([0, 2000]), noise, *arguments, is_probe=False)[1]
    assert abs(np.corrcoef(held_out, noise)[0, 1]) < 0.1


def grow_reference_tree(bins, weights, residuals, depth):
    """Return a tree's fitted values, from an exhaustive search for each split."""

    def score_leaf(mask):
        return (weights[mask] @ residuals[mask]) ** 2 / (weights[mask].sum() + trees.LEAF_PENALTY)

    splits = [
        left
        for column in bins.T
        for left in (column <= cut for cut in np.unique(column))
        if depth and min(weights[left].sum(), weights[~left].sum()) >= trees.MIN_LEAF_WEIGHT
    ]
    left = max(splits, key=lambda mask: score_leaf(mask) + score_leaf(~mask), default=None)
    if left is None or score_leaf(left) + score_leaf(~left) <= score_leaf(slice(None)):
        return np.full(len(bins), weights @ residuals / (weights.sum() + trees.LEAF_PENALTY))
    fitted = np.empty(len(bins))
    for side in (left, ~left):
        fitted[side] = grow_reference_tree(bins[side], weights[side], residuals[side], depth - 1)
    return fitted


def test_a_tree_equals_an_exhaustive_search():
    rng, bin_counts = np.random.default_rng(1), np.array([12, 2, 30, 7])
    bins, columns = rng.integers(bin_counts, size=(700, 4)).astype(np.uint8), np.array([2, 0, 1])
    y = np.sin(bins[:, 0]) * bins[:, 1] + np.cos(bins[:, 2] / 3) + rng.normal(0, 0.3, 700)
    weights, residuals = rng.uniform(0.5, 2, 700) * (rng.random(700) < 0.8), y.copy()
    trees._grow_tree(bins, bin_counts, columns, weights, 1.0, residuals)
    expected = grow_reference_tree(bins[:, columns], weights, y, trees.DEPTH)
    assert (y - residuals)[weights > 0] == pytest.approx(expected[weights > 0])


def test_cycle_is_detected_only_where_there_is_one():
    x, noise = np.arange(500.0)[:, None] / 24, np.random.default_rng(0).normal(size=500)
    assert find_cycle(x, np.array([0]), noise) is None
    assert find_cycle(x, np.array([0]), noise + 2 * (np.arange(500) % 7 == 3)).length == 7


def test_lattice_sums_approximate_the_gaussian_kernel():
    rng, bandwidths = np.random.default_rng(0), np.array([0.1, 0.2])
    scores, values = rng.random((2, 300)), rng.normal(size=300)
    distances = (scores[:, None] - scores[:, :, None]) / bandwidths[:, None, None]
    stencil = Stencil.from_scores(scores)
    actual = stencil.gather(filter_lattice(stencil.spread(values), bandwidths))
    np.testing.assert_allclose(actual, np.exp(-0.5 * (distances**2).sum(0)) @ values, atol=0.06)
    alone = stencil.gather(filter_lattice(stencil.spread(np.eye(300)[0]), bandwidths))
    assert stencil.compute_own_weights(bandwidths)[0] == pytest.approx(alone[0])
