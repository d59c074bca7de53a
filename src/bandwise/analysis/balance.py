"""How alike two groups' covariates are, before and after reweighting."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bandwise._utils.typing import Floats
from bandwise.data.covariate import Covariate
from bandwise.data.observations import Observations


class BalanceTable(NamedTuple):
    """A row for each continuous covariate, and for each level of a categorical one."""

    covariate: list[str]
    treated_mean: Floats
    control_mean: Floats
    before: Floats  # Treated minus control, over the pooled standard deviation before reweighting
    after: Floats


def compute_balance_table(
    covariates: Sequence[Covariate], groups: list[Observations], balancing_weights: list[Floats]
) -> BalanceTable:
    """The control group comes first. Of two levels, only the second is listed."""
    labels: list[str] = []
    blocks, epochs = [], []
    for j, covariate in enumerate(covariates):
        pairs = zip(groups, balancing_weights, strict=True)
        moments = np.array([_compute_moments(group, w, j, covariate) for group, w in pairs])
        if covariate.period:
            labels += [f"cos({covariate.name})", f"sin({covariate.name})"]
        elif covariate.is_continuous:
            labels.append(covariate.name)
        else:
            levels = np.flatnonzero(moments[:, 0].any(axis=0))
            levels = levels[1:] if len(levels) == 2 else levels
            is_indicator = covariate.levels == (0, 1) and levels.tolist() == [1]
            names = [f"{covariate.name} = {covariate.levels[level]}" for level in levels]
            labels += [covariate.name] if is_indicator else names
            moments = moments[:, :, levels]
        blocks.append(moments)
        epochs += [0.0 if covariate.period else float(covariate.epoch)] * moments.shape[2]
    means, sds, adjusted = np.concatenate(blocks, axis=2).swapaxes(0, 1)
    pooled_sd = np.hypot(*sds) / np.sqrt(2)
    differences = np.array([means[1] - means[0], adjusted[1] - adjusted[0]])
    is_constant = (differences[0] == 0) & (pooled_sd == 0)
    with np.errstate(divide="ignore", invalid="ignore"):
        before, after = np.where(is_constant, 0, differences / pooled_sd)
    return BalanceTable(labels, means[1] + epochs, means[0] + epochs, before, after)


def compute_effective_sample_size(weights: Floats) -> float:
    """Return Kish's number of equally weighted rows that would give a mean the same variance."""
    shares = weights / weights.sum()
    return float(1 / (shares @ shares))


def _compute_moments(
    group: Observations, balancing_weights: Floats, column: int, covariate: Covariate
) -> Floats:
    """Return the mean, the standard deviation and the reweighted mean, as three rows."""
    values = group.x[:, column]
    before, after = (w / w.sum() for w in (group.weights, balancing_weights))
    if period := covariate.period:
        angles = 2 * np.pi * ((values + covariate.epoch % period) % period / period)
        waves = np.cos(angles), np.sin(angles)
        return np.hstack([_compute_numeric_moments(wave, before, after) for wave in waves])
    if covariate.is_continuous:
        return _compute_numeric_moments(values, before, after)
    codes, count = values.astype(np.intp), len(covariate.levels)
    shares, adjusted = (np.bincount(codes, weights, count) for weights in (before, after))
    shares, adjusted = shares / shares.sum(), adjusted / adjusted.sum()  # A sole level's are 1.
    return np.array([shares, np.sqrt(shares * (1 - shares)), adjusted])


def _compute_numeric_moments(values: Floats, before: Floats, after: Floats) -> Floats:
    shifted = values - values[0]  # A constant has exactly no variance.
    unit = np.abs(shifted).max() or 1.0  # The squares must not overflow or underflow.
    sd = unit * np.sqrt(before @ ((shifted - before @ shifted) / unit) ** 2)
    return np.array([[values[0] + before @ shifted], [sd], [values[0] + after @ shifted]])
