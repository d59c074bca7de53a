"""Quantiles of populations and effects on distributions, against simulated truth."""

import json

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from numpy.random import default_rng
from scipy import stats

import bandwise as bw
from bandwise.cli import main
from bandwise.inference.statistics import WeightedDistribution
from tests.paths import DATA
from tests.suite.quantile_problems import compute_statistics, compute_true_effects, draw_two_groups

pytestmark = pytest.mark.filterwarnings("ignore::bandwise.SupportWarning")
matplotlib.use("agg")
PROBABILITIES = [0.1, 0.5, 0.9]
STATISTICS = [*PROBABILITIES, "variance", "gini"]


def draw_observed(seed, size, covariate_count=1):
    x, group, control, treated, _, _ = draw_two_groups(default_rng(seed), size, covariate_count)
    return x, np.where(group, treated, control), group


def compare_groups(x, y, group, **options):
    return bw.counterfactual(x, y, group=group, treated=True, **options).compare_distributions(
        STATISTICS
    )


@pytest.mark.parametrize("statistic", ["variance", "gini"])
def test_influence_function_is_the_derivative_in_a_weight(statistic):
    rng = default_rng(0)
    y, weights = rng.poisson(5, 50).astype(float), rng.dirichlet(np.ones(50))
    result = WeightedDistribution.from_values(y, weights, 50).compute_statistic(statistic)
    index = STATISTICS.index(statistic)
    values = [
        compute_statistics(y, weights + 1e-7 * row, PROBABILITIES)[index] for row in np.eye(50)
    ]
    assert result.estimate == pytest.approx(compute_statistics(y, weights, PROBABILITIES)[index])
    np.testing.assert_allclose(
        result.influence(y), (np.array(values) - result.estimate) / 1e-7, atol=1e-4
    )


class TestPopulationQuantiles:
    def test_source_has_its_weighted_quantiles_and_their_textbook_errors(self):
        rng = default_rng(1)
        x, y, weights = rng.random(8000), rng.normal(size=8000), rng.uniform(1, 4, 8000)
        table = bw.smooth(x, y, weights=weights).estimate_quantiles(probabilities=PROBABILITIES)
        np.testing.assert_array_equal(
            table.estimate, compute_statistics(y, weights, PROBABILITIES)[:3]
        )
        p, size = np.array(PROBABILITIES), weights.sum() ** 2 / (weights @ weights)
        expected = np.sqrt(p * (1 - p) / size) / stats.norm.pdf(stats.norm.ppf(p))
        np.testing.assert_allclose(table.se, expected, rtol=0.15)

    def test_intervals_cover_the_quantiles_of_a_shifted_target(self):
        truth, scores = stats.norm(0.7, np.hypot(0.7, 1)).ppf(PROBABILITIES), []
        for seed in range(40):
            rng = default_rng(seed)
            x = rng.normal(size=600)
            fit = bw.smooth(x, x + rng.normal(size=600), target=rng.normal(0.7, 0.7, 400))
            table = fit.estimate_quantiles(probabilities=PROBABILITIES)
            scores.append((table.estimate - truth) / table.se)
        assert abs(np.mean(scores)) < 0.35 and 0.75 < np.std(scores) < 1.25

    def test_target_weights_design_and_fixed_target(self):
        rng = default_rng(2)
        x, target = rng.normal(size=(3000, 2)), np.repeat(rng.normal(size=(60, 2)), 10, axis=0)
        fit = bw.smooth(x, 3 * x[:, 0] + rng.normal(size=3000))
        design = bw.SurveyDesign(clusters=np.arange(600) // 10)
        fixed, plain, clustered, weighted = (
            fit.estimate_quantiles(target, probabilities=0.5, **options)
            for options in (
                {"fixed_target": True},
                {},
                {"target_design": design},
                {"weights": np.exp(target[:, 0])},
            )
        )
        assert 2 * fixed.se < plain.se < clustered.se / 2
        assert weighted.estimate - plain.estimate > 1.5

    def test_target_may_have_a_level_that_the_source_lacks(self):
        rng = default_rng(5)
        source = pd.DataFrame({"x": rng.normal(size=2000), "region": rng.choice(["a", "b"], 2000)})
        target = source.assign(region=rng.choice(["a", "b", "new"], 2000, p=[0.45, 0.45, 0.1]))
        fit = bw.smooth(source, source.x + rng.normal(size=2000))
        table = fit.estimate_quantiles(target, probabilities=PROBABILITIES)
        expected = stats.norm(0, 2**0.5).ppf(PROBABILITIES)
        np.testing.assert_allclose(table.estimate, expected, atol=0.15)

    def test_quantile_inside_a_point_mass_is_that_mass(self):
        rng = default_rng(3)
        x = rng.random(1500)
        fit = bw.smooth(x, np.maximum(x - 0.5 + rng.normal(size=1500), 0))
        table = fit.estimate_quantiles(rng.random(500) ** 2, probabilities=[0.2, 0.9])
        assert (table.estimate[0], table.se[0]) == (0, 0) and table.interval[0][1] > 0


class TestComparison:
    @pytest.mark.parametrize(("estimand", "covariate_count"), [("att", 1), ("atc", 1), ("ate", 2)])
    def test_both_parts_match_the_truth(self, estimand, covariate_count):
        x, y, group = draw_observed(4, 5000, covariate_count)
        table = compare_groups(x, y, group, estimand=estimand)
        effects, explained = compute_true_effects(
            covariate_count, False, estimand, PROBABILITIES, 200_000
        )
        assert (np.abs(table.estimate - effects) < 3.5 * table.se).all()
        assert (np.abs(table.explained - explained) < 3.5 * table.explained_se).all()
        raw = [
            compute_statistics(y[rows], np.ones(rows.sum()), PROBABILITIES)
            for rows in (group, ~group)
        ]
        np.testing.assert_allclose(table.explained + table.unexplained, table.gap, atol=1e-12)
        np.testing.assert_allclose(table.gap[3:], (raw[0] - raw[1])[3:])
        np.testing.assert_allclose(table.gap[:3], (raw[0] - raw[1])[:3], atol=0.02)

    def test_standard_errors_match_the_spread_between_samples(self):
        tables = [compare_groups(*draw_observed(seed, 800)) for seed in range(30)]
        for value, error in ("estimate", "se"), ("explained", "explained_se"):
            estimates, errors = (
                [getattr(table, name) for table in tables] for name in (value, error)
            )
            ratios = np.mean(errors, axis=0) / np.std(estimates, axis=0)
            assert (ratios > 0.7).all() and (ratios < 1.45).all()

    def test_result_is_invariant_to_row_order_and_scales(self):
        (x, y, group), rng = draw_observed(5, 600), default_rng(6)
        weights, order = rng.uniform(1, 2, 600), rng.permutation(600)
        expected = compare_groups(x, y, group, weights=weights)
        table = compare_groups(
            9 * x[order], 100 * y[order], group[order], weights=7 * weights[order]
        )
        units = np.array([100, 100, 100, 1e4, 1])
        np.testing.assert_allclose(
            table.estimate / units, expected.estimate, atol=0.01 * expected.se.min()
        )
        np.testing.assert_allclose(table.se / units, expected.se, rtol=0.01)

    def test_clusters_of_copies_add_no_precision(self):
        x, y, group = draw_observed(7, 700)
        index = np.repeat(np.arange(700), 4)
        copies = compare_groups(x[index], y[index], group[index], cluster=index)
        ratios = copies.se / compare_groups(x, y, group).se  # 0.5 if the copies counted
        assert ratios.min() > 0.8 and ratios.max() < 1.6

    def test_fixed_target_leaves_little_error_in_the_explained_part(self):
        sample = draw_observed(8, 1500)
        fixed, sampled = compare_groups(*sample, fixed_target=True), compare_groups(*sample)
        np.testing.assert_allclose(fixed.estimate, sampled.estimate)
        assert fixed.explained_se[1] < 0.85 * sampled.explained_se[1]

    def test_kernel_estimator_agrees_with_the_default(self):
        sample = draw_observed(9, 2000)
        kernel, default = compare_groups(*sample, bandwidth="risk"), compare_groups(*sample)
        assert (np.abs(kernel.estimate - default.estimate) < default.se).all()

    @pytest.mark.parametrize(
        ("statistics", "message"),
        [
            (["gini"], "Gini coefficient requires non-negative values, but y has -"),
            ([0.5, 1], "strictly between 0 and 1"),
            (["varience"], "variance"),
            ([], "statistics is empty"),
        ],
    )
    def test_invalid_statistic_is_named(self, statistics, message):
        x, y, group = draw_observed(10, 100)
        effect = bw.counterfactual(x, y - 5, group=group, treated=True)
        with pytest.raises(bw.InputError, match=message):
            effect.compare_distributions(statistics)

    def test_plot_draws_the_gap_and_its_parts(self):
        table = compare_groups(*draw_observed(11, 300))
        curves = [line.get_ydata() for line in table.plot().get_lines()[1:]]
        np.testing.assert_allclose(curves, [table.gap[:3], table.explained[:3], table.estimate[:3]])
        assert list(table.to_frame()["statistic"])[-1] == "gini"
        pyplot.close("all")


def test_effect_command_adds_the_statistics(capsys):
    path = DATA / "wage1.csv"
    options = "--x exper --y wage --group gender --treated female --statistics 0.5 gini --json"
    assert main(["effect", str(path), *options.split()]) == 0
    result = json.loads(capsys.readouterr().out)["distributions"]
    effect = bw.counterfactual(
        "exper", "wage", data=pd.read_csv(path), group="gender", treated="female"
    )
    assert result["labels"] == [0.5, "gini"]
    np.testing.assert_allclose(
        result["explained"], effect.compare_distributions([0.5, "gini"]).explained
    )
