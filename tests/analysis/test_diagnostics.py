"""What is checked and published beside an effect, against direct computations and known truths."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy.special import expit

import bandwise as bw
from bandwise.cli import main
from tests.paths import DATA

pytestmark = pytest.mark.filterwarnings("ignore::bandwise.SupportWarning")
COVARIATES = ["a", "b", "kind"]


def simulate_study(n=1500, seed=0):
    """The effect is 1 for the kind "u" and 2 for "v". Only a and kind confound it."""
    rng = np.random.default_rng(seed)
    a, b, is_v = rng.normal(size=n), rng.normal(size=n), rng.random(n) < 0.5
    propensity = expit(0.8 * a + 0.6 * is_v - 0.8)
    g, untreated = rng.random(n) < propensity, 10 + 2 * a + np.sin(b) + is_v
    columns = {"a": a, "b": b, "kind": np.where(is_v, "v", "u"), "g": g, "propensity": propensity}
    y = untreated + g * (1 + is_v) + rng.normal(0, 0.5, n)
    return pd.DataFrame(columns).assign(y=y, untreated=untreated, effect=1 + is_v)


STUDY = simulate_study()
TREATED, CONTROLS = STUDY[STUDY.g], STUDY[~STUDY.g]


def estimate_effect(data=STUDY, x=COVARIATES, **options):
    return bw.counterfactual(x, "y", data=data, group="g", treated=True, **options)


@pytest.fixture(scope="module")
def att():
    return estimate_effect(by="kind")


@pytest.fixture(scope="module")
def ate():
    return estimate_effect(estimand="ate", by="kind")


@pytest.fixture(scope="module")
def fit():
    return bw.smooth(COVARIATES, "y", data=CONTROLS, target=TREATED)


def test_means_are_those_of_the_potential_outcomes(att, ate):
    for effect, rows in ((att, TREATED), (ate, STUDY)):
        assert effect.control_mean == pytest.approx(rows.untreated.mean(), abs=0.1)
        assert effect.treated_mean - effect.control_mean == pytest.approx(effect.estimate)
        assert effect.ratio.estimate == pytest.approx(effect.treated_mean / effect.control_mean)
        assert effect.ratio.interval[1] - effect.ratio.interval[0] == pytest.approx(
            2 * 1.97 * effect.ratio.se, rel=0.05
        )
    assert att.means.se[0] == pytest.approx(TREATED.y.sem(), rel=0.01)
    assert f"Mean if all were treated {ate.treated_mean:.2f}" in ate.summary()


def test_subgroups_average_to_the_effect_and_differ(att, ate):
    for effect, rows in ((att, TREATED), (ate, STUDY)):
        table = effect.subgroups
        assert table.labels == ["u", "v"] and table.p_value < 1e-6
        assert (abs(table.estimate - [1, 2]) < 3 * table.se).all()
        shares = rows.kind.value_counts(normalize=True).sort_index()
        assert shares @ table.estimate == pytest.approx(effect.estimate)


def test_equal_subgroups_have_uniform_p_values():
    p_values = []
    for seed in range(40):
        rng = np.random.default_rng(seed)
        x, g, by = rng.normal(size=300), rng.random(300) < 0.5, rng.integers(3, size=300)
        y = x + g + rng.normal(size=300)
        effect = bw.counterfactual(x, y, group=g, treated=True, by=by, bandwidth=1.0)
        p_values.append(effect.subgroups.p_value)
    assert np.mean(p_values) == pytest.approx(0.5, abs=0.14)


def test_weights_give_the_balance_table_and_the_effective_size(att):
    weights, balance = att.weights, att.compute_balance().set_index("covariate")
    assert_allclose(weights[STUDY.g], 1)
    assert weights[~STUDY.g].sum() == pytest.approx(len(TREATED))
    sd = np.sqrt((TREATED.a.var(ddof=0) + CONTROLS.a.var(ddof=0)) / 2)
    means = CONTROLS.a.mean(), np.average(CONTROLS.a, weights=weights[~STUDY.g])
    assert_allclose(balance.loc["a", ["before", "after"]], (TREATED.a.mean() - means) / sd)
    assert list(balance.index) == ["a", "b", "kind = v"]
    assert balance.after.abs().max() < 0.03 < 0.5 < balance.before["a"]
    assert att.effective_n_control == pytest.approx(len(TREATED) ** 2 / sum(weights[~STUDY.g] ** 2))
    reweighted = TREATED.y.mean() - np.average(CONTROLS.y, weights=weights[~STUDY.g])
    assert reweighted == pytest.approx(att.estimate, abs=att.se)


def test_propensity_is_recovered(att):
    assert np.abs(att.compute_propensity() - STUDY.propensity).mean() < 0.04


def test_decomposition_of_an_additive_model_is_each_terms_gap(att, ate):
    terms = pd.DataFrame(
        {"a": 2 * STUDY.a, "b": np.sin(STUDY.b), "kind": 1.0 * (STUDY.kind == "v")}
    )
    groups, parts = terms.groupby(STUDY.g), att.decompose_gap()
    assert parts.labels == COVARIATES
    assert_allclose(parts.estimate, groups.mean().diff().iloc[1], atol=0.04)
    assert_allclose(parts.se, np.hypot(*groups.sem().to_numpy()), rtol=0.2)
    assert parts.estimate.sum() == pytest.approx(att.explained)
    assert ate.decompose_gap().estimate.sum() == pytest.approx(ate.explained)


def test_decomposition_averages_the_pilot_over_all_rows(att, monkeypatch):
    expected = att.decompose_gap()
    monkeypatch.setattr("bandwise.analysis.decomposition.MIN_CORRECTED_PAIRS", 180)
    parts = att.decompose_gap()
    # The 200 pairs alone would err by about three of these standard errors.
    assert (np.abs(parts.estimate - expected.estimate) < 0.5 * expected.se).all()
    assert_allclose(parts.se, expected.se, rtol=0.2)


def test_the_path_of_the_pilot_equals_its_predictions():
    rng = np.random.default_rng(1)
    x = np.column_stack(
        [rng.integers(0, 140, 2000), rng.normal(size=2000), rng.integers(0, 40, 2000)]
    )
    y = np.exp(0.5 * x[:, 1] + x[:, 0] / 140) + 2 * (x[:, 0] % 7 == 2) + np.sin(x[:, 2] ** 2)
    effect = bw.counterfactual(
        x, y + rng.normal(0, 0.2, 2000), group=rng.random(2000) < 0.5, treated=True, categorical=[2]
    )
    model, stages = effect._analysis.comparison.models[0], np.split(x[:300], 3)
    features, rows = model.correction.features, stages[0].copy()
    assert all(s.cycles and s.pilot.best_surface.intercepts for s in features.model.surfaces)
    expected = [features.predict_mean(rows)]
    for j in range(3):
        for stage in stages[1:]:
            rows[:, j] = stage[:, j]
            expected.append(features.predict_mean(rows))
    assert_allclose(features.standardize(model.predict_path(stages)), expected, atol=1e-10)


def test_fixed_target_omits_the_variation_of_the_effect(att):
    fixed = estimate_effect(fixed_target=True)
    assert fixed.estimate == pytest.approx(att.estimate)
    assert att.se**2 - fixed.se**2 == pytest.approx(TREATED.effect.sem() ** 2, rel=0.3)


def test_local_bandwidth_reaches_the_estimate():
    local, plain = (estimate_effect(x="a", local=value) for value in (True, False))
    assert local.fits[False].local and 0 < abs(local.estimate - plain.estimate) < plain.se


def test_domain_means_of_a_target_average_to_its_mean(fit):
    table, truth = fit.mean(by="kind", fixed_target=True), TREATED.groupby("kind").untreated
    assert (abs(table.estimate - truth.mean()) < 3 * table.se).all()
    assert truth.size() @ table.estimate / len(TREATED) == pytest.approx(fit.mean().estimate)
    assert_allclose(pickle.loads(pickle.dumps(fit)).mean(by="kind").estimate, table.estimate)


def test_clusters_of_the_target_add_their_variance(fit):
    copies = TREATED.loc[TREATED.index.repeat(4)].reset_index()
    clustered = fit.mean(copies, target_design=bw.SurveyDesign(clusters="index"))
    assert clustered.se == pytest.approx(fit.mean().se, rel=0.03)
    assert fit.mean(copies).se < 0.7 * clustered.se


def test_partial_dependence_is_the_mean_of_a_scenario(fit):
    values = np.array([-1.0, 0.0, 1.5])
    curve = fit.estimate_partial_dependence("b", values, fixed_target=True)
    truth = (TREATED.untreated - np.sin(TREATED.b)).mean() + np.sin(values)
    assert (abs(curve.estimate - truth) < 3 * curve.se).all() and curve.se.max() < 0.1
    levels = fit.estimate_partial_dependence("kind")
    assert levels.labels == ["u", "v"] and np.diff(levels.estimate) == pytest.approx(1, abs=0.15)


def test_clusters_widen_the_band():
    rng, cluster, limits = np.random.default_rng(0), np.arange(600) // 20, []
    for _ in range(30):
        x = rng.normal(size=600)
        y = np.sin(x) + rng.normal(size=30)[cluster] + rng.normal(0, 0.5, 600)
        lower, upper = bw.smooth(x, y, design=bw.SurveyDesign(clusters=cluster)).interval([0.0])
        limits.append((lower[0], upper[0]))
    lower, upper = np.transpose(limits)
    assert np.mean((lower < 0) & (upper > 0)) >= 0.83
    # The clusters' mean error alone has a standard error of 0.18.
    assert 3.6 * 0.18 < np.median(upper - lower) < 6 * 0.18


def test_plots_show_the_numbers(att, fit):
    forest = att.subgroups.plot(Figure().add_subplot())
    assert_allclose(forest.lines[0].get_xdata(), att.subgroups.estimate)
    balance = att.plot_balance(Figure().add_subplot())
    assert balance.get_yticklabels()[0].get_text() == "a"
    overlap = att.plot_overlap(Figure().add_subplot())
    assert_allclose([abs(patch.get_data().values.sum()) for patch in overlap.patches], 1)
    curve = fit.estimate_partial_dependence("a")
    assert_allclose(curve.plot(Figure().add_subplot()).lines[0].get_ydata(), curve.estimate)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda fit: fit.mean(by="knid"), "did you mean 'kind'"),
        (lambda fit: fit.mean(by=[1, 2]), "by has length 2"),
        (lambda fit: fit.mean(target_design={"clusters": "a"}), "must be a bandwise.SurveyDesign"),
        (lambda fit: fit.estimate_partial_dependence("c"), "unknown covariate 'c'"),
        (lambda fit: fit.estimate_partial_dependence("kind", ["w"]), "levels of kind"),
        (lambda fit: fit.estimate_partial_dependence("a", [np.nan]), "no missing value"),
        (lambda _: estimate_effect(cluster="a", design=bw.SurveyDesign()), "cannot be combined"),
    ],
)
def test_invalid_arguments_name_their_cause(fit, call, message):
    with pytest.raises(bw.InputError, match=message):
        call(fit)


def test_mean_command_follows_the_design(capsys):
    command = "--x meals --y api00 --weights pw --clusters dnum --population-size fpc --by stype"
    assert main(["mean", str(DATA / "apiclus1.csv"), *command.split(), "--json"]) == 0
    expected = json.loads((DATA / "survey_reference.json").read_text())["apiclus1_by_stype"]
    assert_allclose(json.loads(capsys.readouterr().out)["se"], expected["se"], rtol=1e-6)


def test_effect_command_adds_the_diagnostics(att, tmp_path, capsys):
    STUDY.to_csv(path := tmp_path / "study.csv", index=False)
    command = "--x a --x b --x kind --y y --group g --treated true --by kind --balance --decompose"
    outputs = ["--json", "--out", str(out := tmp_path / "out.csv")]
    assert main(["effect", str(path), *command.split(), *outputs]) == 0
    result = json.loads(capsys.readouterr().out)
    assert_allclose(result["subgroups"]["estimate"], att.subgroups.estimate, atol=0.02)
    assert sum(result["decomposition"]["estimate"]) == pytest.approx(result["explained"])
    assert result["balance"]["covariate"] == ["a", "b", "kind = v"]
    assert pd.read_csv(out).balancing_weight.sum() == pytest.approx(2 * len(TREATED))


@pytest.mark.parametrize("factor", [30, 1e-200, 1e200])
def test_scale_of_the_weights_does_not_change_a_guided_effect(att, factor):
    scaled = estimate_effect(weights=np.full(len(STUDY), factor))
    assert (scaled.estimate, scaled.se) == pytest.approx((att.estimate, att.se), rel=1e-3)


@pytest.mark.parametrize("control_count", [30, 200])
@pytest.mark.parametrize("is_binary", [False, True])
def test_controls_with_a_response_of_zero_add_no_error(control_count, is_binary):
    y = (TREATED.y[:200] > 12).astype(float) if is_binary else TREATED.y[:200]
    data = pd.concat([TREATED[:200].assign(y=y), CONTROLS[:control_count].assign(y=0.0)])
    effect = estimate_effect(data)
    assert effect.control_mean == effect.counterfactual == 0 and np.isnan(effect.ratio.estimate)
    assert_allclose(effect.se, y.sem(), rtol=0.01)
    assert effect.effective_n_control > control_count / 5
    assert "trees" not in str(effect)


def test_a_subgroup_within_one_cluster_has_no_standard_error():
    data = STUDY[:400].assign(town=np.arange(400) % 20)
    subgroups = estimate_effect(data, cluster="town", by=data.town == 0).subgroups
    assert np.isnan(subgroups.se).tolist() == [False, True] and subgroups.p_value is None
    assert "one cluster" in str(subgroups)


def test_a_constant_covariate_explains_none_of_the_gap():
    effect = estimate_effect(STUDY[:400].assign(year=2020.0), ["year", *COVARIATES])
    parts = effect.decompose_gap()
    assert parts.estimate[0] == 0
    assert_allclose(parts.estimate.sum(), effect.explained)


def compute_standardized_difference(values, is_treated):
    treated, control = values[is_treated], values[~is_treated]
    return (treated.mean() - control.mean()) / np.sqrt((np.var(treated) + np.var(control)) / 2)


@pytest.mark.parametrize("unit", [1e-170, 1e160])
def test_balance_does_not_depend_on_units(unit):
    data = STUDY[:400]
    balance = estimate_effect(data.assign(a=data.a * unit)).compute_balance()
    assert_allclose(balance.before[0], compute_standardized_difference(data.a, data.g))


def test_balance_of_a_date_is_in_days_since_1970():
    data, days = STUDY[:400], (18000 + 100 * STUDY.a[:400]).round()
    balance = estimate_effect(data.assign(a=pd.to_datetime(days, unit="D"))).compute_balance()
    assert_allclose(balance.treated_mean[0], days[data.g].mean())
    assert_allclose(balance.control_mean[0], days[~data.g].mean())


def test_balance_of_a_periodic_covariate_ignores_whole_periods():
    data = STUDY[:400].assign(hour=3 * STUDY.a[:400] + 24 * (np.arange(400) % 5))
    balance = estimate_effect(data, ["hour", "b"], period={"hour": 24}).compute_balance()
    assert balance.covariate.tolist() == ["cos(hour)", "sin(hour)", "b"]
    waves = np.cos(np.pi * data.a / 4), np.sin(np.pi * data.a / 4)
    assert_allclose(balance.before[:2], [compute_standardized_difference(w, data.g) for w in waves])


def test_a_category_with_one_level_is_balanced_under_weights():
    data = STUDY[:400].assign(kind="u", w=np.random.default_rng(0).uniform(0.5, 2, 400))
    row = estimate_effect(data, weights="w").compute_balance().iloc[-1]
    assert (row.treated_mean, row.control_mean, row.before, row.after) == (1, 1, 0, 0)


def test_balance_plot_marks_a_covariate_that_separates_the_groups():
    effect = estimate_effect(STUDY[:400].assign(site=1 * STUDY.g[:400]), ["a", "site"])
    (mark,) = effect.plot_balance(Figure().add_subplot()).texts
    assert "∞" in mark.get_text() and mark.get_position()[1] == 0


def test_partial_dependence_takes_one_level_and_has_legible_dates():
    data = STUDY[:400].assign(a=pd.to_datetime((18000 + 300 * STUDY.a[:400]).round(), unit="D"))
    fit = bw.smooth(COVARIATES, "y", data=data)
    expected = fit.estimate_partial_dependence("kind").estimate[1:]
    assert_allclose(fit.estimate_partial_dependence("kind", "v").estimate, expected)
    figure = Figure(figsize=(4.5, 3))
    ax = fit.estimate_partial_dependence("a").plot(figure.add_subplot())
    figure.draw_without_rendering()
    boxes = [label.get_window_extent() for label in ax.get_xticklabels()]
    assert all(box.count_overlaps(boxes) == 1 for box in boxes)
