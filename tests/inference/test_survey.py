"""Survey designs, against the values of R's survey package."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bandwise as bw
from tests.paths import DATA

REFERENCE = json.loads((DATA / "survey_reference.json").read_text())
STRATIFIED, ONE_STAGE, TWO_STAGE, HEALTH = (
    pd.read_csv(DATA / f"{name}.csv") for name in ("apistrat", "apiclus1", "apiclus2", "nhanes")
)
STRATIFIED["fpc"] = STRATIFIED.stype.map({"E": 4421, "H": 755, "M": 1018})
IS_OMITTED = ONE_STAGE.dnum.to_numpy()[:, None] == ONE_STAGE.dnum.unique()
JACKKNIFE = ONE_STAGE.pw.to_numpy()[:, None] * ~IS_OMITTED * 15 / 14
BOOTSTRAP = (
    pd.read_csv(DATA / "apiclus1_bootstrap.csv", index_col="dnum")
    .loc[ONE_STAGE.dnum]
    .mul(ONE_STAGE.pw.to_numpy(), axis=0)
)
SCHOOLS, PEOPLE = ("meals", "api00", "pw"), ("agecat", "HI_CHOL", "WTMEC2YR")
TWO_STAGE_DESIGN = {"clusters": ["dnum", "snum"], "population_size": ["fpc1", "fpc2"]}
HEALTH_DESIGN = {"strata": "SDMVSTRA", "clusters": "SDMVPSU"}
CASES = {
    "apistrat": (STRATIFIED, SCHOOLS, {"strata": "stype", "population_size": "fpc"}),
    "apiclus1": (ONE_STAGE, SCHOOLS, {"clusters": "dnum", "population_size": "fpc"}),
    "apiclus1_with_replacement": (ONE_STAGE, SCHOOLS, {"clusters": "dnum"}),
    "apiclus2": (TWO_STAGE, SCHOOLS, TWO_STAGE_DESIGN),
    "apiclus2_missing": (TWO_STAGE, ("meals", "enroll", "pw"), TWO_STAGE_DESIGN),
    "nhanes": (HEALTH, PEOPLE, HEALTH_DESIGN),
    "nhanes_single_cluster": (HEALTH.query("SDMVSTRA > 77 or SDMVPSU == 1"), PEOPLE, HEALTH_DESIGN),
    "jackknife": (ONE_STAGE, SCHOOLS, {"replicate_weights": JACKKNIFE, "replicate_scale": 14 / 15}),
    "bootstrap": (ONE_STAGE, SCHOOLS, {"replicate_weights": BOOTSTRAP, "replicate_scale": 1 / 19}),
}


def fit_case(name, **design_changes):
    data, (x, y, weights), design = CASES[name]
    design = bw.SurveyDesign(**design | design_changes)
    return bw.smooth(x, y, data=data, weights=weights, design=design)


@pytest.mark.parametrize("name", REFERENCE)
def test_plain_means_equal_those_of_r(name):
    case, _, by = name.partition("_by_")
    mean = fit_case(case).mean(by=by or None)
    assert_allclose(mean.estimate, REFERENCE[name]["estimate"], rtol=1e-8)
    assert_allclose(mean.se, REFERENCE[name]["se"], rtol=1e-6)


@pytest.mark.parametrize(
    ("name", "changes"),
    [
        ("apiclus1", {"population_size": 757}),
        ("apiclus1", {"population_size": 15 / 757}),
        ("apiclus1", {"clusters": ONE_STAGE.dnum.astype(str).tolist()}),
        ("apiclus2", {"clusters": TWO_STAGE[["dnum", "snum"]], "population_size": [757, "fpc2"]}),
        ("jackknife", {"replicate_scale": None}),
        ("jackknife", {"replicate_scale": np.full(15, 14 / 15)}),
    ],
)
def test_equivalent_declarations_agree(name, changes):
    assert fit_case(name, **changes).mean().se == pytest.approx(REFERENCE[name]["se"][0])


def test_summary_states_the_treatment_of_a_single_cluster():
    summary = fit_case("nhanes_single_cluster").summary()
    assert "3 of 15 strata" in summary and "stratum 77 of strata column 'SDMVSTRA'" in summary


@pytest.mark.parametrize(
    ("name", "changes", "message"),
    [
        ("apistrat", {"population_size": 60}, "is 60 in stratum 'E' of strata column 'stype'"),
        ("apistrat", {"population_size": "api00"}, "'api00' must be constant in stratum '.'"),
        ("apistrat", {"population_size": "stype"}, "stype must be numeric"),
        ("apistrat", {"strata": "type"}, "did you mean 'stype'"),
        ("apistrat", {"strata": np.arange(7)}, "strata has length 7"),
        ("apistrat", {"clusters": "stype"}, "one unit in each stratum of strata column 'stype'"),
        ("apiclus2", {"clusters": ["enroll", "snum"]}, "'enroll' has missing values"),
        ("apiclus2", {"clusters": "dnum"}, "population_size has 2 stages, but clusters has 1"),
        ("jackknife", {"clusters": "dnum"}, "cannot be combined"),
        ("jackknife", {"replicate_weights": ["pw"]}, "at least 2 columns"),
        ("jackknife", {"replicate_scale": -1}, "replicate_scale must be one non-negative"),
        ("jackknife", {"replicate_weights": JACKKNIFE * IS_OMITTED[:, :1] * 9}, "positive sum"),
        ("apistrat", {"replicate_scale": 1}, "requires replicate_weights"),
    ],
)
def test_invalid_design_names_its_cause(name, changes, message):
    with pytest.raises(bw.InputError, match=message):
        fit_case(name, **changes)


@pytest.mark.parametrize("name", ["apiclus1", "jackknife", "bootstrap"])
def test_a_domain_within_one_cluster_has_no_standard_error(name):
    is_inside = ONE_STAGE.dnum == 716
    table = fit_case(name).mean(by=is_inside)
    assert_allclose(table.estimate[1], ONE_STAGE.api00[is_inside].mean())
    assert np.isnan([table.se, *table.interval]).tolist() == [[False, True]] * 3
    assert table.p_value is None and "one cluster" in str(table)


def test_a_cluster_that_was_selected_with_certainty_keeps_its_standard_error():
    table = fit_case("apiclus1", population_size=15).mean(by=ONE_STAGE.dnum == 716)
    assert table.se.tolist() == [0, 0]


@pytest.mark.parametrize("zero_count", [0, 5])
def test_the_sample_keeps_its_clusters_under_other_weights(zero_count):
    rng, town = np.random.default_rng(0), np.arange(600) // 20
    x = rng.normal(size=30)[town] + rng.normal(0, 0.2, 600)
    y, design = 3 * x + rng.normal(0, 0.3, 600), bw.SurveyDesign(clusters=town)
    weights = rng.uniform(0.5, 2, 600) * (np.arange(600) >= zero_count)
    expected = bw.smooth(x, y, weights=weights, design=design).mean().se
    assert_allclose(bw.smooth(x, y, design=design).mean(weights=weights).se, expected, rtol=0.05)
    fit = bw.smooth(x, y, target_weights=weights, design=design)
    assert_allclose(fit.mean().se, expected, rtol=0.05)


def test_several_columns_of_strata_or_domains_are_refused():
    with pytest.raises(bw.InputError, match="strata must be one column name"):
        fit_case("apiclus1", strata=["stype", "dnum"])
    with pytest.raises(bw.InputError, match="by must be one column name"):
        fit_case("apiclus1").mean(by=["stype", "dnum"])
