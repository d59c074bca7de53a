"""The probabilities of classes, as nested dichotomies: a binary tree of logistic regressions."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from bandwise._utils.typing import Floats, Ints
from bandwise.data.observations import Observations
from bandwise.estimators.distribution.regression import Regression
from bandwise.pilots.terms.pilot import TermSpecification

# A dichotomy gets a regression if its rarer side has this many rows; else it is a constant.
MIN_SIDE_ROWS = 4
# The largest dichotomies get one, which bounds the time for a response with many categories.
MAX_REGRESSIONS = 40
MAX_THOROUGH_CLASSES = 3  # With more, each regression has a short search, for the same reason.
# The commonest levels of a categorical covariate that count when similar classes are grouped.
MAX_GROUPING_LEVELS = 32


@dataclass(frozen=True)
class Dichotomy:
    sides: Ints  # For each class: 1 or -1, or 0 if it is outside this dichotomy
    share: float  # Of side 1
    regression: Regression | None

    def predict(self, x: Floats) -> Floats:
        if self.regression is None:
            return np.full(len(x), self.share)
        return np.clip(self.regression.predict_mean(x), 0, 1)


@dataclass(frozen=True)
class ClassModel:
    class_count: int
    dichotomies: tuple[Dichotomy, ...]  # Each comes after the one that it subdivides.

    @classmethod
    def fit(
        cls,
        rows: Observations,
        specification: TermSpecification,
        search_rows: int,
        is_ordered: bool,
    ) -> Self:
        """`rows.y` has codes from 0, each of which occurs."""
        codes = rows.y.astype(np.int64)
        counts, dichotomies = np.bincount(codes), list[Dichotomy]()
        if len(counts) == 1:
            return cls(1, ())
        is_thorough = specification.is_thorough and len(counts) <= MAX_THOROUGH_CLASSES
        specification = specification._replace(bounds=(0.0, 1.0), is_thorough=is_thorough)
        centroids = None if is_ordered else _compute_centroids(rows.x, codes, specification)
        # Unordered classes are taken as they first occur, so that their names do not matter.
        groups = [np.arange(len(counts))]
        if not is_ordered:
            groups = [np.argsort(np.unique(codes, return_index=True)[1])]
        while groups:
            group = groups.pop(int(np.argmax([counts[each].sum() for each in groups])))
            halves = _split_classes(group, counts, centroids)
            groups += [half for half in halves if len(half) > 1]
            sides = np.zeros(len(counts), np.int64)
            sides[halves[0]], sides[halves[1]] = -1, 1
            subset, regression = _select_rows(rows, sides), None
            rarer_count = min(counts[half].sum() for half in halves)
            if rarer_count >= MIN_SIDE_ROWS and len(dichotomies) < MAX_REGRESSIONS:
                regression = Regression.fit(subset, specification, search_rows)[0]
            share = float(np.average(subset.y, weights=subset.weights))
            dichotomies.append(Dichotomy(sides, share, regression))
        return cls(len(counts), tuple(dichotomies))

    def predict_probabilities(self, x: Floats) -> Floats:
        """Return an array of shape (n, classes)."""
        probabilities = np.ones((self.class_count, len(x)))
        for dichotomy in self.dichotomies:
            share = dichotomy.predict(x)
            probabilities[dichotomy.sides > 0] *= share
            probabilities[dichotomy.sides < 0] *= 1 - share
        return probabilities.T

    def draw_posterior(self, rows: Observations, rng: np.random.Generator) -> Self:
        def draw_dichotomy(dichotomy: Dichotomy) -> Dichotomy:
            subset = _select_rows(rows, dichotomy.sides)
            if not len(subset.y):
                return dichotomy
            if dichotomy.regression is not None:
                regression = dichotomy.regression.draw_posterior(subset, rng)
                return replace(dichotomy, regression=regression)
            counts = np.bincount(subset.y.astype(np.int64), subset.effective_weights, 2)
            return replace(dichotomy, share=float(rng.dirichlet(counts + 1e-9)[1]))

        return replace(self, dichotomies=tuple(map(draw_dichotomy, self.dichotomies)))


def _select_rows(rows: Observations, sides: Ints) -> Observations:
    row_sides = sides[rows.y.astype(np.int64)]
    rows = rows._replace(y=(row_sides > 0).astype(float))
    return rows if sides.all() else rows.take(np.flatnonzero(row_sides))


def _compute_centroids(x: Floats, codes: Ints, specification: TermSpecification) -> Floats:
    """Return each class's means of the standardised covariates and indicators of levels."""
    counts, means = np.bincount(codes), []
    for column, level_count in zip(x.T, specification.level_counts, strict=True):
        features = column[None]
        if level_count:
            common = np.argsort(-np.bincount(column.astype(np.int64)))[:MAX_GROUPING_LEVELS]
            features = (column == common[:, None]).astype(float)
        for feature in features:
            shares = (feature - feature.min()) / (np.ptp(feature) or 1)
            means.append(np.bincount(codes, shares - shares.mean()) / counts / (shares.std() or 1))
    return np.column_stack(means)


def _split_classes(group: Ints, counts: Ints, centroids: Floats | None) -> tuple[Ints, Ints]:
    """Cut ordered classes at their median, and others where their centroids differ most."""
    positions = np.arange(len(group), dtype=float)
    if centroids is not None and len(group) > 2:
        centered = centroids[group] - np.average(centroids[group], 0, counts[group])
        axis = np.linalg.svd(centered * np.sqrt(counts[group])[:, None], full_matrices=False)[2][0]
        positions = centered @ axis
        positions *= np.sign(positions[0]) or 1
        order = np.argsort(positions, kind="stable")
        group, positions = group[order], positions[order]
    sizes = counts[group].astype(float)
    below = np.cumsum(sizes)[:-1]
    gains = below * (sizes.sum() - below)
    if centroids is not None:  # The variance between the two sides
        gains = np.cumsum(sizes * positions)[:-1] ** 2 / gains + 1e-12 * gains / gains.max()
    cut = int(gains.argmax()) + 1
    return group[:cut], group[cut:]
