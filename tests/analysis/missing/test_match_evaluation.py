"""Donor identifiers, and the evaluation of a match against formulas written out."""

import json

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit

import bandwise as bw

pytestmark = pytest.mark.filterwarnings("ignore::bandwise.SupportWarning")


def build_surveys(row_count=2000):
    rng = np.random.default_rng(0)
    donor, recipient = (pd.DataFrame({"x": rng.normal(size=row_count)}) for _ in range(2))
    donor["income"] = 0.8 * donor.x + 0.6 * rng.normal(size=row_count)
    donor["owner"] = np.where(rng.random(row_count) < expit(2 * donor.x), "yes", "no")
    donor["key"] = [f"d{i}" for i in range(row_count)]
    recipient["spending"] = 0.6 * recipient.x + 0.8 * rng.normal(size=row_count)
    recipient["car"] = np.where(rng.random(row_count) < expit(recipient.x), "yes", "no")
    return donor, recipient


DONOR, RECIPIENT = build_surveys()
Y = ["income", "owner"]


def run_match(**options):
    return bw.match(
        "x", Y, **{"donor": DONOR, "recipient": RECIPIENT, "draws": 1, "seed": 0} | options
    )


@pytest.fixture(scope="module")
def matched():
    return run_match(donor_id="key")[0]


@pytest.fixture(scope="module")
def evaluation(matched):
    return bw.evaluate_match("x", Y, donor=DONOR, matched=matched, donor_id="key")


def test_donor_id_is_the_donor_s_column_or_its_row(matched):
    assert (DONOR.set_index("key").loc[matched.key, Y].to_numpy() == matched[Y]).all(axis=None)
    (numbered,) = run_match(donor_id="donor_row")
    assert list(DONOR.key[numbered.donor_row]) == list(matched.key)


def test_distances_and_associations(matched, evaluation):
    distributions = evaluation.distributions.set_index("column")
    assert distributions.distance["income"] == pytest.approx(
        stats.ks_2samp(DONOR.income, matched.income).statistic
    )
    shares = [(frame.owner == "yes").mean() for frame in (DONOR, matched)]
    assert distributions.distance["owner"] == pytest.approx(abs(shares[0] - shares[1]))
    assert distributions.matched_sd["income"] == pytest.approx(matched.income.std(ddof=0))
    associations = evaluation.associations.set_index(["first", "second"])
    assert associations.donor["income", "x"] == pytest.approx(DONOR.income.corr(DONOR.x))
    assert associations.matched["owner", "income"] == pytest.approx(
        matched.income.corr(matched.owner == "yes")
    )


def test_weights_and_cramer_s_v():
    rng = np.random.default_rng(0)
    donor = pd.DataFrame({"a": rng.choice(list("abc"), 90), "b": rng.choice(list("wxyz"), 90)})
    repeats = rng.integers(1, 4, 90)
    repeated = donor.loc[donor.index.repeat(repeats)].reset_index(drop=True)
    result = bw.evaluate_match("a", "b", donor=donor, matched=repeated, weights=repeats)
    expected = stats.contingency.association(pd.crosstab(repeated.a, repeated.b))
    assert list(result.associations.loc[0, ["donor", "matched"]]) == pytest.approx([expected] * 2)
    assert list(result.distributions.distance) == pytest.approx([0, 0])
    assert result.reuse is None and not len(result.bounds)


def test_bounds_are_those_of_the_true_model(evaluation):
    bounds = evaluation.bounds.fillna("").set_index(["y", "y_level", "z", "z_level"])
    limits = bounds[["lower", "independent", "upper"]]
    # The covariate accounts for 0.8 × 0.6, and the errors for up to 0.6 × 0.8 on either side.
    assert list(limits.loc["income", "", "spending", ""]) == pytest.approx(
        [0, 0.48, 0.96], abs=0.05
    )
    p, q = expit(2 * RECIPIENT.x), expit(RECIPIENT.x)
    expected = [np.maximum(p + q - 1, 0).mean(), (p * q).mean(), np.minimum(p, q).mean()]
    assert list(limits.loc["owner", "yes", "car", "yes"]) == pytest.approx(expected, abs=0.025)


def test_bounds_allow_a_level_that_the_donors_lack(matched):
    donor = DONOR.assign(region=np.resize(["north", "south"], len(DONOR)))
    matched = matched.assign(region=np.resize(["north", "south", "island"], len(matched)))
    result = bw.evaluate_match(
        ["x", "region"], "income", donor=donor, matched=matched, z="spending"
    )
    limits = result.bounds.loc[0, ["lower", "independent", "upper"]]
    assert list(limits) == pytest.approx([0, 0.48, 0.96], abs=0.05)


def test_reuse_counts_the_donors(matched, evaluation):
    uses = matched.key.value_counts()
    effective = uses.sum() ** 2 / (uses**2).sum()
    expected = {"donors": 2000, "used": len(uses), "max_uses": uses.max()}
    assert evaluation.reuse == pytest.approx(expected | {"effective_donors": effective})


def test_summary_json_and_plot(evaluation):
    assert "Effective number of donors" in evaluation.summary()
    assert "income, spending" in evaluation.summary()
    values = json.loads(json.dumps(evaluation.to_dict(), allow_nan=False))
    assert values["bounds"][0]["upper"] == evaluation.bounds.upper[0]
    titles = [ax.get_title() or ax.get_xlabel() for ax in evaluation.plot()]
    assert titles == [*Y, "Associations", *["Never observed together"] * 2, "Reuse of donors"]
    plt.close("all")


def test_several_draws_are_evaluated_together():
    frames = run_match(draws=2)
    result = bw.evaluate_match("x", Y, donor=DONOR, matched=frames, z=[])
    assert result.distributions.matched_mean[0] == pytest.approx(pd.concat(frames).income.mean())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"donor_id": "key", "draws": 0}, "donor_id needs draws"),
        ({"donor_id": "car"}, "already has a column 'car'"),
        ({"donor_id": "key", "donor": DONOR.assign(key="a")}, "distinct value in every row"),
    ],
)
def test_donor_id_refusals(options, message):
    with pytest.raises(bw.InputError, match=message):
        run_match(**options)


def test_evaluation_refusals(matched):
    for frames, message in (
        (RECIPIENT, "unknown column 'income'"),
        ([matched, matched[:5]], "same number of rows"),
        (matched.assign(income=np.nan), "matched has no value of income"),
    ):
        with pytest.raises(bw.InputError, match=message):
            bw.evaluate_match("x", Y, donor=DONOR, matched=frames)
