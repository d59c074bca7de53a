"""The plots of a fit and of a selection. Importing this loads matplotlib."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from bandwise._utils.typing import Interval
from bandwise.data.schema import Schema, as_list
from bandwise.estimators.kernel import BandwidthSelection
from bandwise.reporting.panels import Group, build_panels, select_columns
from bandwise.reporting.plots.canvas import add_caption, add_note, plot_views
from bandwise.reporting.plots.criterion import draw_criterion
from bandwise.reporting.plots.curves import draw_curves, find_visible_points
from bandwise.reporting.plots.y_range import compute_y_range
from bandwise.reporting.table import format_percent
from bandwise.reporting.views import Panel, Profile

# With several covariates each point of a profile costs a pass over the rows, so grids are short.
LAMBDA_GRID = np.linspace(0, 1, 11) ** 2
PROFILE_POINTS, PROFILE_BELOW, PROFILE_SPANS = 14, 6, 3  # From h / 6 to 3 times the range of x
MAX_NAMED_OMITTED = 5  # More names would not fit on a line.


def list_fit_groups(source: Group) -> list[Group]:
    target = source.model and source.model.target
    return [source, Group("target", target)] if target else [source]


def plot_groups(groups: Sequence[Group], ax: Any, along: Any, caption: str = "") -> Any:
    """`caption` goes below a new figure."""
    assert groups[0].model is not None
    columns = select_columns(groups, along, ax)
    y_range = compute_y_range(panels := build_panels(groups, columns))
    axes = plot_views(partial(draw_curves, y_range), panels, ax)
    names = [] if as_list(along) else groups[0].model.schema.names
    omitted = describe_omitted_covariates(names, columns), describe_hidden_points(panels, y_range)
    annotate_panels(axes, ax is None, caption, " ".join(omitted).strip())
    return axes


def annotate_panels(axes: Any, is_new_figure: bool, caption: str, note: str) -> None:
    """The user's own figure gets only `note`, above its first panel."""
    if is_new_figure:
        add_caption(np.ravel(axes)[0].figure, caption, note)
    else:
        add_note(np.ravel(axes)[0], note)


def describe_omitted_covariates(names: Sequence[str], columns: Sequence[int]) -> str:
    if not (omitted := [name for j, name in enumerate(names) if j not in columns]):
        return ""
    sentence = f"The {len(columns)} most important of {len(names)} covariates are shown"
    if len(omitted) <= MAX_NAMED_OMITTED:
        sentence += f", without {', '.join(omitted)}"
    return f"{sentence}; along=... selects others."


def describe_hidden_points(panels: Sequence[Panel], y_range: Interval) -> str:
    fraction = max(_compute_hidden_fraction(panel, y_range) for panel in panels)
    prefix = "Up to " if len(panels) > 1 else ""
    return (
        f"{prefix}{format_percent(fraction, 2)} of the points lie beyond the axes."
        if fraction
        else ""
    )


def _compute_hidden_fraction(panel: Panel, y_range: Interval) -> float:
    """The points of a level that is not shown do not count, since the axis label reports it."""
    masks = [np.ones(0, bool)]
    for x, y in (layer.scatter for layer in panel.layers if layer.scatter):
        is_counted = panel.covariate.is_continuous | (x >= 0)
        masks.append(~find_visible_points(panel, x, y, y_range)[is_counted])
    is_hidden = np.concatenate(masks)
    return float(is_hidden.sum() / max(len(is_hidden), 1))


def plot_profiles(profiles: Sequence[Profile], ax: Any) -> Any:
    return plot_views(draw_criterion, profiles, ax)


def build_profiles(
    schema: Schema,
    selection: BandwidthSelection,
    interval: Interval | None,
    columns: Sequence[int] = (),
) -> Sequence[Profile]:
    """The criterion as searched; with several covariates, along each one through the choice."""
    (bandwidth, grid, _, minima, _), selector = selection.search, selection.selector
    if schema.is_univariate:
        curve = grid[:, 0], selection.scores, bandwidth[0], minima[:, 0]
        return [Profile(schema.covariates[0], selector.name, *curve, interval)]
    context, profiles = selection.context, []
    objective, lows = selector.build_objective(context), context.smoother.get_search_range()[0]
    for j in columns or range(len(bandwidth)):
        covariate, h = schema.covariates[j], bandwidth[j]
        grid, span = LAMBDA_GRID, np.ptp(context.smoother.points.x[:, j]) or h
        if covariate.is_continuous:
            low = max(min(h, span / 4) / PROFILE_BELOW, min(lows[j], span / 4))
            grid = np.geomspace(low, PROFILE_SPANS * span, PROFILE_POINTS)
        grid = np.union1d(grid, h)
        candidates = np.where(np.arange(len(bandwidth)) == j, grid[:, None], bandwidth)
        scores = selector.rescale_scores(objective(candidates, approximate=True), context.y_scale)
        profiles.append(Profile(covariate, selector.name, grid, scores, h, np.empty(0), None))
    return profiles
