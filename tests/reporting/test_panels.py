"""With many covariates, levels or outliers, the panels show what matters and stay legible."""

from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot as plt
from numpy.testing import assert_allclose

import bandwise as bw
from tests.reporting.helpers import find_artist

pytestmark = pytest.mark.filterwarnings("ignore::bandwise.SupportWarning")

RNG = np.random.default_rng(0)
ROW_COUNT = 600
DATA = pd.DataFrame(RNG.uniform(-1, 1, (ROW_COUNT, 12)), columns=[f"x{j}" for j in range(12)])
DATA["y"] = 4 * DATA.x11 + 4 * DATA.x5 * DATA.x2**2 + RNG.normal(0, 0.2, ROW_COUNT)


@pytest.fixture(scope="module")
def fit():
    return bw.smooth(list(DATA.columns[:12]), "y", data=DATA)


def test_the_most_important_covariates_come_first_and_the_caption_names_the_rest(fit):
    names = [ax.get_xlabel() for ax in fit.plot()]
    assert names[:3] == ["x11", "x5", "x2"] and len(names) == 9
    caption = " ".join(plt.gcf().get_supxlabel().split())
    assert "9 most important of 12" in caption
    assert ", ".join(name for name in DATA.columns[:12] if name not in names) in caption


def test_along_and_the_number_of_axes_choose_the_panels(fit):
    assert [ax.get_xlabel() for ax in fit.plot(along=["x0", 11])] == ["x0", "x11"]
    assert "most important" not in plt.gcf().get_supxlabel()
    first, second = fit.plot(plt.subplots(1, 2)[1])
    assert (first.get_xlabel(), second.get_xlabel()) == ("x11", "x5")
    assert "2 most important of 12" in " ".join(first.get_title("right").split())


@pytest.mark.parametrize("options", [{}, {"bandwidth": [0.3, 0.15]}], ids=["guided", "kernel"])
def test_a_panel_averages_over_the_target(options):
    # A slice at the median of x2 would be flat in x5.
    data, target = DATA.assign(y=DATA.y - 4 * DATA.x11), DATA[DATA.x2.abs() < 0.8]
    ax = bw.smooth(["x5", "x2"], "y", data=data, target=target, **options).plot(along="x5")
    x, y = find_artist(ax, "partial dependence").get_data()
    assert_allclose(y, 4 * x * np.mean(target.x2**2), atol=0.2)


def test_the_curve_and_its_band_are_the_estimated_partial_dependence(fit):
    ax = fit.plot(along="x11")
    x, y = find_artist(ax, "partial dependence").get_data()
    expected = fit.estimate_partial_dependence("x11", x)
    assert_allclose(y, expected.estimate, atol=1e-9)
    outline = find_artist(ax, "95% band").get_paths()[0].vertices
    assert_allclose(np.unique(outline[:, 1]), np.unique(expected.interval), atol=0.01)


def test_the_band_of_a_large_source_comes_from_a_subsample(monkeypatch):
    monkeypatch.setattr("bandwise.reporting.traces.MAX_INFLUENCE_ROWS", ROW_COUNT // 2)
    target = DATA.iloc[:400].assign(x2=0.0, x5=0.0)  # So the population adds little error.
    fit = bw.smooth(["x11", "x5", "x2"], "y", data=DATA, target=target)
    ax = fit.plot(along="x11")
    x = find_artist(ax, "partial dependence").get_xdata()
    outline = find_artist(ax, "95% band").get_paths()[0].vertices
    widths = [np.ptp(outline[outline[:, 0] == value, 1]) for value in x]
    lower, upper = fit.estimate_partial_dependence("x11", x).interval
    assert_allclose(widths, upper - lower, rtol=0.2)


def test_a_gross_outlier_does_not_bend_the_curve():
    data = DATA.assign(y=DATA.y.mask(DATA.index == 7, 9999))
    ax = bw.smooth(["x11", "x5", "x2"], "y", data=data).plot(along="x11")
    x, y = find_artist(ax, "partial dependence").get_data()
    assert_allclose(y, 4 * x + np.mean(4 * DATA.x5 * DATA.x2**2), atol=0.2)


def test_a_large_kernel_fit_gets_its_mean_prediction_within_a_band():
    x = np.random.default_rng(1).uniform(-1, 1, (2500, 2))
    y = x[:, 0] + x[:, 1] ** 2 + np.random.default_rng(2).normal(0, 0.1, 2500)
    ax = bw.smooth(x, y, bandwidth=[0.3, 0.1]).plot(along=0)
    grid, values = find_artist(ax, "partial dependence").get_data()
    assert_allclose(values, grid + 1 / 3, atol=0.06)
    band = find_artist(ax, "95% band").get_paths()[0]
    assert band.contains_points(np.column_stack([grid, grid + 1 / 3])[1:-1]).mean() > 0.8


@pytest.mark.parametrize("x", [["x11"], ["x11", "x0"]])
def test_outliers_do_not_set_the_axes(x):
    data = DATA.copy()
    data.loc[0, "y"], data.loc[1, "x11"] = 60, 500
    ax = bw.smooth(x, "y", data=data).plot(along="x11")
    (low, high), (left, right) = ax.get_ylim(), ax.get_xlim()
    assert -15 < low < -4 and 4 < high < 12 and -1.2 < left < -0.9 and 0.9 < right < 1.2
    assert "of the points lie beyond the axes" in ax.figure.get_supxlabel()


@pytest.mark.parametrize(("level_count", "along"), [(3, None), (200, None), (200, "firm")])
def test_category_labels_do_not_overlap(level_count, along):
    codes = np.where(np.arange(ROW_COUNT) < 100, 1, np.arange(ROW_COUNT) % level_count)
    data = DATA.assign(firm=[f"International Manufacturing Company {code:03}" for code in codes])
    axes = np.ravel(bw.smooth(["x11", "firm"], "y", data=data).plot(along=along))
    axes[-1].figure.draw_without_rendering()
    ax = next(ax for ax in axes if ax.get_xlabel().startswith("firm"))
    labels = ax.get_xticklabels()
    boxes = [label.get_window_extent() for label in labels]
    assert all(left.x1 <= right.x0 for left, right in pairwise(boxes))
    texts = {label.get_text() for label in labels}
    assert len(texts) >= min(level_count, 12) and any(text.endswith("001") for text in texts)
    assert ("most frequent of 200" in ax.get_xlabel()) == (level_count == 200)


def test_date_labels_do_not_overlap_in_a_narrow_panel():
    data = DATA.assign(date=pd.Timestamp("2021") + pd.to_timedelta(450 * DATA.x0, "D"))
    ax = bw.smooth(["x11", "x1", "date"], "y", data=data).plot(along=["date", "x11", "x1"])[0]
    ax.figure.draw_without_rendering()
    boxes = [label.get_window_extent() for label in ax.get_xticklabels()]
    assert len(boxes) > 1 and all(left.x1 + 4 < right.x0 for left, right in pairwise(boxes))


def test_an_indicator_gets_a_marker_for_each_value():
    data = DATA.assign(owner=(DATA.x11 > 0) * 1)
    ax = bw.smooth(["x0", "owner"], "y", data=data).plot(along="owner")
    assert [label.get_text() for label in ax.get_xticklabels()] == ["0", "1"]
    means = find_artist(ax, "partial dependence").get_ydata()
    assert_allclose(means, data.groupby("owner").y.mean(), atol=0.2)
