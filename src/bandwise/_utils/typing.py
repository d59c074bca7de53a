"""Type aliases: the arrays used internally, and the inputs that the public functions accept."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import timedelta
from os import PathLike
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray
lazy from matplotlib.axes import Axes
lazy from narwhals.typing import IntoDataFrame, IntoFrame

type Floats = NDArray[np.float64]
type Ints = NDArray[np.int64]
type Mask = NDArray[np.bool_]
type Interval = tuple[float, float]

type EagerFrame = IntoDataFrame
type Frame = IntoFrame | Mapping[str, ArrayLike]
type ColumnLike = str | ArrayLike
type CovariatesLike = str | Sequence[str] | ArrayLike | Frame
type NumbersLike = ArrayLike
type ColumnKeys = str | int | Iterable[str | int]  # Names or positions
type Degree = int | Literal["auto"]
type Length = float | timedelta | np.timedelta64  # Along one covariate
type Bounds = tuple[float | None, float | None] | None
type Period = Length | Mapping[str, Length] | Mapping[int, Length] | None
type Bandwidth = Length | Sequence[Length] | Floats | Mapping[str, Length] | Mapping[int, Length]
type FilePath = str | PathLike[str]
type AxesLike = Axes | Sequence[Axes] | NDArray[np.object_]
