"""Samples on which intervals that assume independent normal errors fail."""

import numpy as np
import pandas as pd
import pytest
from numpy.random import default_rng
from scipy import stats
from scipy.special import expit

import bandwise as bw
from tests.suite.inference_settings import estimate_effect, run_setting, summarize_runs

pytestmark = pytest.mark.filterwarnings("ignore::bandwise.SupportWarning")


def contains_value(interval, value):
    return interval[0] <= value <= interval[1]


@pytest.mark.parametrize(
    ("name", "runs"),
    [
        ("cluster sample, plain mean", 100),
        ("cluster sample, effect", 12),
        ("panel, not declared", 12),
        ("rare events, plain mean", 100),
        ("rare events, effect, 1 covariate", 40),
        ("lognormal, mean, 1 covariate", 60),
    ],
)
def test_intervals_cover(name, runs):
    """A short run of benchmarks/coverage.py. Each bound allows for 3 standard errors of it."""
    _, coverage, _, _, se_ratio, *_ = summarize_runs([run_setting(name, s) for s in range(runs)])
    assert coverage >= 0.95 - 3 * np.sqrt(0.95 * 0.05 / runs)
    assert abs(np.log(se_ratio)) < 0.1 + 3 / np.sqrt(2 * runs)


def test_category_with_many_levels_is_fully_adjusted_for():
    error, se, *_ = run_setting("400 levels", 0)
    assert abs(error) < 3 * se < 0.2


def test_squared_index_confounder_is_adjusted_for():
    scores = []
    for seed in range(4):
        rng = default_rng(seed)
        x = rng.normal(size=(1000, 10))
        confounder = x.sum(axis=1) ** 2 / 10
        is_treated = rng.random(1000) < expit(0.7 * confounder - 1)
        effect = estimate_effect(x, confounder + rng.normal(size=1000) + is_treated, is_treated)
        assert effect.se < 0.3 < effect.gap - 1
        scores.append((effect.estimate - 1) / effect.se)
    assert abs(np.mean(scores)) < 1.5


def test_panel_rows_share_an_error():
    rng = default_rng(0)
    person, x = np.repeat(np.arange(100), 6), rng.normal(size=(100, 3))
    y = np.sin(x[person, 0]) + rng.normal(size=100)[person] + 0.3 * rng.normal(size=600)
    fit = bw.smooth(x[person], y, target=rng.normal(size=(300, 3)).clip(-2, 2))
    # 100 independent errors of variance 1 give 0.1, where 600 would give 0.04.
    assert 0.08 < fit.mean(fixed_target=True).se < 0.15


def test_independent_replicates_are_not_duplicates():
    cells = np.array([(a, b) for a in range(6) for b in range(5)], float)
    x = np.repeat(cells, np.resize((20, 30), 30), axis=0)
    y = np.sin(x[:, 0]) + default_rng(0).normal(size=len(x))
    assert bw.smooth(x, y).mean(fixed_target=True).se == pytest.approx(len(y) ** -0.5, rel=0.15)


def test_no_events_in_a_small_group_are_not_significant():
    rng = default_rng(0)
    x, is_treated, y = rng.uniform(size=1030), np.arange(1030) < 30, np.zeros(1030)
    y[30 + rng.choice(1000, 40, replace=False)] = 1  # Fisher's exact p is 0.63.
    effect = estimate_effect(x, y, is_treated)
    assert contains_value(effect.interval, 0) and contains_value(effect.ratio.interval, 1)


@pytest.mark.parametrize("event_count", [0, 3, 40, 200])
def test_interval_of_a_proportion_is_near_wilsons(event_count):
    y = np.arange(200) < event_count
    mean = bw.smooth(default_rng(0).random(200), y).mean()
    expected = stats.binomtest(event_count, 200).proportion_ci(method="wilson")
    assert mean.interval == pytest.approx(tuple(expected), abs=0.003)


def test_counterfactual_rate_is_a_probability():
    rng, is_treated = default_rng(3), np.arange(400) < 150
    x = np.c_[rng.normal(size=400) + 2.0 * is_treated, rng.normal(size=400) + is_treated]
    effect = estimate_effect(x, rng.random(400) < expit(x @ [1.5, 1]), is_treated)
    assert 0 <= effect.counterfactual <= 1 and contains_value(effect.interval, 0)
    assert effect.means.interval[0].min() >= 0 and effect.means.interval[1].max() <= 1


def test_two_clusters_in_each_group_leave_two_degrees_of_freedom():
    rng, cluster = default_rng(1), np.repeat(np.arange(4), 20)
    x = np.tile(np.linspace(0, 1, 20), 4)
    y = x + rng.normal(size=4)[cluster] + rng.normal(0, 0.3, 80)
    effect = estimate_effect(x, y, cluster < 2, cluster=cluster, bandwidth=1.0)
    critical_value = (effect.interval[1] - effect.estimate) / effect.se
    assert critical_value == pytest.approx(stats.t.ppf(0.975, 2), abs=0.05)


def test_support_warning_names_the_empty_cell_and_the_column():
    rng = default_rng(0)
    data = pd.DataFrame(rng.integers(2, size=(600, 3)), columns=["sex", "race", "quit"])
    data = data.assign(age=rng.uniform(20, 60, 600), y=rng.normal(size=600))
    data = data.query("quit == 1 or sex == 0 or race == 0").reset_index(drop=True)
    data.loc[data.query("quit == 1 and sex == 0").index[:3], "age"] = 200
    treated = data.query("quit == 1")
    count = len(treated.query("sex == 1 and race == 1"))
    with pytest.warns(bw.SupportWarning, match=rf"sex = 1 and race = 1 \({count}\); age above 59"):
        effect = bw.counterfactual(["sex", "race", "age"], "y", data=data, group="quit", treated=1)
    assert effect.unsupported == pytest.approx((count + 3) / len(treated))


def test_skewness_adds_a_bounded_margin_at_few_degrees_of_freedom():
    """Two rows stand for the half of the population that has a = 0, once b is set to 1."""
    rng = default_rng(0)
    data = pd.DataFrame({"x": rng.normal(size=2000), "a": np.arange(2000) % 2})
    data["b"] = data.a * rng.integers(2, size=2000)
    data.loc[[0, 2], "b"] = 1
    data["y"] = np.exp(0.5 * data.x + 1.3 * rng.normal(size=2000))
    table = bw.smooth(["x", "a", "b"], "y", data=data).estimate_partial_dependence("b")
    # Student's quantile at 1 degree of freedom, plus the most that skewness may add
    max_z = stats.t.ppf(0.975, 1) + stats.norm.ppf(0.975) ** 2
    assert (np.abs(np.array(table.interval) - table.estimate) < max_z * table.se).all()


@pytest.mark.parametrize("jitter", [0, 0.02])
def test_clustered_copies_of_rows_keep_the_standard_error(jitter):
    rng, row = default_rng(10), np.repeat(np.arange(300), 4)
    x = rng.normal(size=(300, 3))
    is_treated = rng.random(300) < expit(0.7 * x[:, 0] - 0.3)
    y = np.sin(x[:, 0]) + x[:, 2] + is_treated + rng.normal(size=300)
    noise = jitter * rng.normal(size=(1200, 4))
    copied = estimate_effect(
        x[row] + noise[:, :3], y[row] + noise[:, 3], is_treated[row], cluster=row
    )
    assert copied.se == pytest.approx(estimate_effect(x, y, is_treated).se, rel=0.25)


@pytest.mark.parametrize("seed", range(8))
def test_a_few_nonzero_amounts_get_an_error_near_that_of_their_plain_mean(seed):
    rng = np.random.default_rng(seed)
    x, target = rng.normal(size=(2, 300, 3))
    y = np.where(np.arange(300) < 5, 2.0, 0.0)
    fit, plain_se = bw.smooth(x, y, target=target), y.std() / 300**0.5
    assert 0.5 * plain_se < fit.mean().se < 3 * plain_se
    assert fit.interval(x)[1].mean() < 0.5


@pytest.mark.parametrize(("row_count", "is_significant"), [(8, False), (300, True)])
def test_a_domain_without_events_differs_only_if_it_is_large(row_count, is_significant):
    y, domains = np.arange(300 + row_count) < 30, np.repeat(["a", "b"], [300, row_count])
    table = bw.smooth(default_rng(0).random(len(y)), y).mean(by=domains)
    exact = stats.fisher_exact([[30, 270], [0, row_count]]).pvalue
    assert (table.p_value < 1e-4 and exact < 1e-4) if is_significant else table.p_value > 0.2
