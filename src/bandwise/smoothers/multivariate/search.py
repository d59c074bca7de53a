"""The search over several bandwidths: a scan, BFGS on approximate scores, then on exact ones."""

import numpy as np

from bandwise._utils.progress import Progress
from bandwise._utils.typing import Floats
from bandwise.numerics.bfgs import OptimizerState, minimize_in_box
from bandwise.numerics.scalar_search import Objective, SearchResult, add_tolerance
from bandwise.smoothers.multivariate.loops import UNORDERED
from bandwise.smoothers.multivariate.smoother import MAX_LOG_STEP, ProductKernelSmoother

MAX_MULTISTART_POINTS = 1000  # Up to here cv often has several minima, and starts are cheap.
EXTRA_START_COUNT, MAX_RESTARTS = 3, 3  # These bound the cost of a multistart search.
EXCLUSION_TOLERANCE = 0.01  # A smaller relative gain from a covariate is estimation error.
COARSE_TOL, FINE_TOL, EXACT_TOL = 2e-4, 2e-7, 1e-10  # Relative, for the successive descents
SMALL_LAMBDA = 0.03  # The transform of λ is logarithmic above this, and linear below.
MARGIN = 1e-4  # Keeps θ's bounds off h = ∞ and λ = 0, where differences of logs are undefined.
WIDE_STEP = 0.15  # In θ; spans many jumps of the uniform kernel's criterion.
MIN_SEPARATION = 0.1  # In θ; closer minima are reported as one.
MAX_EXCLUDED_THETA = 1.5  # A bandwidth under a quarter of the span is not tested for exclusion.
COORDINATE_STEPS = np.array([[-30], [-0.7], [0.7], [1.4], [2.8]])  # h times ∞, 2, 1/2, 1/4 and 1/16
SD_PER_WIDTH = 0.4  # 1 / √(2π): a Gaussian with the same peak and area as a uniform window


class BandwidthTransform:
    """A bounded parameter θ: 0 where a covariate is smoothed out, and about -log h elsewhere.

    In log bandwidths, a flat kernel and λ = 0 both lie at the end of a plateau that stalls a
    descent. In θ they are bounds, at which the gradient is still informative.
    """

    def __init__(self, smoother: ProductKernelSmoother) -> None:
        self.space = space = smoother.space
        self.low, self.high = smoother.get_search_range()
        # An unordered λ weights all other categories at once, so it is scaled by their number.
        counts = np.array([max(len(values) - 1, 1) for values in space.distinct_values])
        self.other_levels = np.where(space.kinds == UNORDERED, counts, 1)
        self.offset, self.floor = SMALL_LAMBDA / self.other_levels, MARGIN / self.other_levels
        min_widths = np.where(space.is_continuous, np.minimum(self.low, space.spans), 0)
        self.upper = np.where(space.is_constant, 0, self.to_theta(min_widths))

    def to_theta(self, widths: Floats) -> Floats:
        """θ for bandwidths in which an ordered λ refers to the median spacing of the levels."""
        ratio = self.space.spans / np.where(self.space.is_continuous, widths, 1)
        level = np.log((1 + self.offset) / (widths + self.offset))
        return np.where(self.space.is_continuous, np.log(np.hypot(1, ratio)), level)

    def to_bandwidths(self, points: Floats) -> Floats:
        widths = self.space.spans / np.sqrt(np.expm1(2 * points) + MARGIN)
        lambdas = (1 + self.offset) * np.exp(-points) - self.offset + self.floor
        lambdas = np.clip(lambdas / (1 + self.floor), 0, 1) ** (1 / self.space.spacings)
        return np.where(self.space.is_continuous, widths, lambdas)

    def compute_log_slopes(self, point: Floats) -> Floats:
        """-d log h / dθ, with an ordered λ referring to the median spacing of the levels."""
        level = (1 + self.offset) * np.exp(-point)
        widths = np.exp(2 * point) / (np.expm1(2 * point) + MARGIN)
        lambdas = level / (level - self.offset + self.floor)
        return np.where(self.space.is_continuous, widths, lambdas)


class Descent:
    """A criterion as a function of θ, with a record of its evaluations."""

    def __init__(
        self, score: Objective, smoother: ProductKernelSmoother, progress: Progress
    ) -> None:
        self.score, self.transform, self.progress = score, BandwidthTransform(smoother), progress
        self.is_discontinuous = smoother.kernel.is_compact and smoother.kernel.outer_power == 0
        self.evaluated: list[Floats] = []
        self.scores: list[Floats] = []

    def score_bandwidths(
        self, bandwidths: Floats, *, approximate: bool, record: int | None = None
    ) -> Floats:
        scores = self.score(bandwidths, approximate=approximate)
        scores = np.where(np.isnan(scores), np.inf, scores)
        self.evaluated.append(bandwidths[:record])
        self.scores.append(scores[:record])
        self.progress.advance()
        return scores

    def score_points(self, points: Floats, *, approximate: bool = True) -> Floats:
        return self.score_bandwidths(self.transform.to_bandwidths(points), approximate=approximate)

    def run_bfgs(
        self, start: OptimizerState, tolerance: float, *, approximate: bool = True
    ) -> OptimizerState:
        differentiate = self._compute_secant if self.is_discontinuous else self._compute_gradient

        def evaluate_objective(point: Floats) -> tuple[float, Floats]:
            with np.errstate(invalid="ignore", divide="ignore"):
                value, gradient = differentiate(point, approximate)
            return value, np.where(np.isfinite(gradient), gradient, 0)

        return minimize_in_box(evaluate_objective, start, self.transform.upper, tolerance)

    def _compute_gradient(self, point: Floats, approximate: bool) -> tuple[float, Floats]:
        """Finite differences small enough to share one summation; central unless approximate."""
        count, step = len(point), 0.9 * MAX_LOG_STEP
        signs = np.vstack([np.zeros(count), np.eye(count)])
        if not approximate:
            signs = np.vstack([signs, -np.eye(count)])
        factors = np.exp(-step * signs / self.transform.space.spacings)
        rows = self.transform.to_bandwidths(point) * factors
        scores = self.score_bandwidths(rows, approximate=approximate, record=1)
        forward = scores[1 : count + 1]
        differences = forward - scores[0] if approximate else (forward - scores[-count:]) / 2
        return scores[0], differences / step * self.transform.compute_log_slopes(point)

    def _compute_secant(self, point: Floats, approximate: bool) -> tuple[float, Floats]:
        """Wide central differences, for the piecewise constant criterion of the uniform kernel."""
        steps = WIDE_STEP * np.eye(len(point))
        above, below = np.minimum(point + steps, self.transform.upper), np.maximum(point - steps, 0)
        scores = self.score_points(np.vstack([point, above, below]), approximate=approximate)
        higher, lower = scores[1:].reshape(2, -1)
        return scores[0], (higher - lower) / (above - below).diagonal()


def minimize_multivariate(
    score: Objective,
    smoother: ProductKernelSmoother,
    *,
    is_multimodal: bool = True,
    refine_exactly: bool = True,
) -> SearchResult:
    """Minimise `score`. If `is_multimodal`, use more starts and refine on exact scores."""
    count = len(smoother.points.w)
    use_multistart = is_multimodal and refine_exactly and count <= MAX_MULTISTART_POINTS
    with Progress("choosing bandwidths") as progress:
        descent = Descent(score, smoother, progress)
        starts = _choose_starts(descent, count, use_multistart)
        tolerance = FINE_TOL if use_multistart else COARSE_TOL
        ends = [descent.run_bfgs(start, tolerance) for start in starts]
        result = best = min(ends, key=lambda end: end.value)
        if use_multistart:
            result = _refine_exactly(descent, _restart_by_coordinate(descent, best), EXACT_TOL)
        elif is_multimodal and refine_exactly:
            result = _refine_exactly(descent, best, FINE_TOL)
        bandwidth = _snap_to_bounds(descent, result, 0 if is_multimodal else EXCLUSION_TOLERANCE)
    others = [end.point for end in ends if _are_distinct(end.point, result.point)]
    others = [p for i, p in enumerate(others) if all(_are_distinct(p, q) for q in others[:i])]
    minima = np.vstack([bandwidth, *map(descent.transform.to_bandwidths, others)])
    space, upper = smoother.space, descent.transform.upper
    at_edge = bool((space.is_continuous & ~space.is_constant & (result.point >= upper)).any())
    grid, scores = np.vstack(descent.evaluated), np.hstack(descent.scores)
    return SearchResult(bandwidth, grid, scores, minima, at_edge)


def _choose_starts(descent: Descent, count: int, use_multistart: bool) -> list[OptimizerState]:
    """Starting points: the best of a scan of windows, and if `use_multistart` quasi-random ones."""
    transform, space = descent.transform, descent.transform.space
    finest = min((5 / count) ** (1 / max(int(space.is_continuous.sum()), 1)), 0.3)
    fractions = np.geomspace(0.95, finest, int(np.log(0.95 / finest) / 0.7) + 2)
    lambdas = 1 / (1 + transform.other_levels * (1.5 / fractions[:, None] - 1))
    widths = np.array([space.compute_widths(fraction) for fraction in fractions])
    widths = np.where(space.is_continuous, SD_PER_WIDTH * widths, lambdas)
    points = np.minimum(transform.to_theta(widths), transform.upper)
    # Fine structure along one covariate is visible only with a narrow window in that covariate.
    widths = SD_PER_WIDTH * space.compute_widths(min(15 / count, 0.3))
    widths = np.where(space.is_continuous, widths, SD_PER_WIDTH * transform.offset)
    axis_points = np.diag(np.minimum(transform.to_theta(widths), transform.upper))
    points = np.vstack([np.zeros_like(transform.upper), points, axis_points])
    scores = descent.score_points(points)
    first = np.argmax(scores <= add_tolerance(scores.min()))  # Of ties, it has the widest window.
    starts = [OptimizerState(points[first], scores.min())]
    if use_multistart:
        # A Kronecker sequence has low discrepancy.
        strides = 2 ** (np.arange(1, len(transform.upper) + 1) / (len(transform.upper) + 1))
        sequence = np.outer(np.arange(1, 13 + 4 * len(strides)), strides) % 1
        extent = np.maximum(points[len(fractions)], starts[0].point + 1)
        points = sequence * np.minimum(extent, transform.upper)
        scores = descent.score_points(points)
        best = np.argsort(scores, kind="stable")[:EXTRA_START_COUNT]
        starts += [OptimizerState(points[i], scores[i]) for i in best]
    return starts


def _restart_by_coordinate(descent: Descent, best: OptimizerState) -> OptimizerState:
    """Search along each coordinate for a lower basin, and restart from it."""
    upper = descent.transform.upper
    for _ in range(MAX_RESTARTS):
        moves = np.kron(np.eye(len(upper)), COORDINATE_STEPS)
        points = np.unique(np.clip(best.point + moves, 0, upper), axis=0)
        scores = descent.score_points(points)
        if not scores.min() + 10 * FINE_TOL * abs(scores.min()) < best.value:
            break
        best = descent.run_bfgs(OptimizerState(points[scores.argmin()], scores.min()), FINE_TOL)
    return best


def _refine_exactly(descent: Descent, best: OptimizerState, tolerance: float) -> OptimizerState:
    """Descend on exact scores, widening while an isolated row makes them infinite."""
    best = descent.run_bfgs(best, tolerance, approximate=False)
    while best.value == np.inf and best.point.max() > 0.01:
        start = OptimizerState(0.7 * best.point, np.inf)
        best = descent.run_bfgs(start, tolerance, approximate=False)
    return best


def _snap_to_bounds(descent: Descent, best: OptimizerState, tolerance: float) -> Floats:
    """The bandwidths, each moved to its bound if the score rises by at most `tolerance`."""
    transform, point = descent.transform, best.point
    bandwidth = np.where(point == 0, transform.high, transform.to_bandwidths(point))
    bandwidth = np.where((point >= transform.upper) & (point > 0), transform.low, bandwidth)
    if tolerance and np.isfinite(value := best.value):
        for j in np.argsort(point, kind="stable"):
            if 0 < point[j] < MAX_EXCLUDED_THETA:
                trial = np.where(np.arange(len(point)) == j, transform.high, bandwidth)
                score = descent.score_bandwidths(trial[None], approximate=True)[0]
                if score <= value + tolerance * abs(value):
                    bandwidth, value = trial, score
    return bandwidth


def _are_distinct(first: Floats, second: Floats) -> bool:
    return bool(abs(first - second).max() > MIN_SEPARATION)
