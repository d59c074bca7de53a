"""Sampling designs: as the user declares them, and encoded as arrays."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from bandwise._utils.errors import InputError
from bandwise._utils.typing import Floats, Ints, Mask


@dataclass(frozen=True, eq=False)
class SurveyDesign:
    """How the rows were sampled. Each column is a name in the data, or an array.

    The sampling weights are not part of the design: pass them as `weights`.

    Parameters
    ----------
    strata : column, optional
        The strata of the first stage. A stratum with one cluster, which is not its whole
        population, is compared with the overall estimate; this is conservative.
    clusters : column or list of columns, optional
        The sampling units, with a column for each stage. Identifiers may repeat across strata,
        and across the units of the stage before. By default each row is a unit.
    population_size : number, column or list of them, optional
        For the finite-population correction: the number of units that each stage drew from, in
        the row's stratum or its unit of the stage before. Values that are all at most 1 are
        sampling fractions. Without it, the first stage counts as drawn with replacement.
    replicate_weights : list of columns, frame, or array of shape (n, replicates), optional
        Complete weights, on the scale of `weights`. They replace the three arguments above.
    replicate_scale : number or array of shape (replicates,), optional
        The factor of each replicate's squared deviation from the estimate: (R - 1) / R for the
        jackknife, 1 / R for BRR and the bootstrap, 4 / R for successive differences. By default
        it is inferred from the spread of the replicate weights.

    Examples
    --------
    >>> design = SurveyDesign(strata="SDMVSTRA", clusters="SDMVPSU")
    """

    strata: Any = None
    clusters: Any = None
    population_size: Any = None
    replicate_weights: Any = None
    replicate_scale: Any = None

    def __post_init__(self) -> None:
        if self.replicate_weights is None:
            if self.replicate_scale is not None:
                raise InputError("replicate_scale requires replicate_weights")
        elif any(v is not None for v in (self.strata, self.clusters, self.population_size)):
            raise InputError(
                "replicate_weights cannot be combined with strata, clusters or population_size: "
                "the replicates already contain them"
            )


class Stage(NamedTuple):
    """One stage of sampling. The strata of a later stage are the units of the stage before."""

    row_units: Ints | None  # None if each row is a unit, in a single stratum
    unit_strata: Ints
    unit_counts: Ints  # Sampled units in each stratum, whether or not a subset has their rows
    variance_factors: Floats  # (1 - sampling fraction) × the fractions of the earlier stages


@dataclass(frozen=True)
class EncodedDesign:
    """A design as arrays. A subset of its rows is a domain: the numbers of units do not change."""

    stages: tuple[Stage, ...] = ()
    replicate_factors: Floats | None = None  # (rows, replicates): replicate over sampling weight
    replicate_scales: Floats | None = None
    is_clustered: bool = False
    notes: tuple[str, ...] = ()

    @classmethod
    def from_row_count(cls, row_count: int) -> Self:
        """Return the design of independent rows."""
        return cls((Stage(None, np.zeros(0, np.int64), np.array([row_count]), np.ones(1)),))

    @classmethod
    def from_clusters(cls, codes: Ints) -> Self:
        """Return the design of independent clusters, whose `codes` count from 0."""
        count = int(codes.max()) + 1
        stage = Stage(codes, np.zeros(count, np.int64), np.array([count]), np.ones(1))
        return cls((stage,), is_clustered=True)

    @property
    def clusters(self) -> Ints | None:
        """Each row's first-stage cluster, from 0; None if the design declares no clusters."""
        return self.stages[0].row_units if self.is_clustered else None

    @property
    def is_independent(self) -> bool:
        return bool(self.stages) and self.stages[0].row_units is None

    def is_single_cluster(self, rows: Ints) -> bool:
        """Whether `rows` lie in one first-stage unit that was not selected with certainty."""
        if self.replicate_factors is not None:
            # A cluster's rows share their factors, up to the rounding of published weights.
            factors = self.replicate_factors[rows]
            return bool(np.ptp(factors, axis=0).max() < 1e-3 * np.ptp(factors[0]))
        if self.clusters is None or np.ptp(units := self.clusters[rows]):
            return False
        first = self.stages[0]
        return bool(first.variance_factors[first.unit_strata[units[0]]] > 0)

    def take(self, index: Ints | Mask | slice) -> Self:
        stages = tuple(
            stage if stage.row_units is None else stage._replace(row_units=stage.row_units[index])
            for stage in self.stages
        )
        factors = None if self.replicate_factors is None else self.replicate_factors[index]
        return replace(self, stages=stages, replicate_factors=factors)

    def describe(self) -> str:
        if self.replicate_scales is not None:
            return f"{len(self.replicate_scales):,} replicate weights"
        first = self.stages[0]
        parts = [f"{first.unit_counts.sum():,} {'clusters' if self.is_clustered else 'rows'}"]
        if len(first.unit_counts) > 1:
            parts[0] += f" in {len(first.unit_counts):,} strata"
        if len(self.stages) > 1:
            parts.append(f"{len(self.stages)} stages")
        if (first.variance_factors < 1).any():
            parts.append("finite population")
        return ", ".join(parts)


def validate_design(design: Any, name: str = "design") -> None:
    if design is not None and not isinstance(design, SurveyDesign):
        raise InputError(f"{name} must be a bandwise.SurveyDesign, not {type(design).__name__}")
