"""Names for the values that pass between the layers, and to the extension."""

from collections.abc import Hashable
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

type Array = NDArray[Any]
type Floats = NDArray[np.float64]
type Indices = NDArray[np.intp]
type Mask = NDArray[np.bool_]
type Names = tuple[Hashable, ...]

# What a user passes as data: an array-like, a sparse matrix, or a frame or column of any library.
type Data = Any

type Missing = Literal["raise", "drop"] | None
type Cov = Literal["auto", "classical", "HC0", "HC1", "HC2", "HC3", "HAC"] | None
type Output = Literal["score", "probability", "log_probability", "label"]

# Sparse rows: where each starts (int64), and the columns (int32) and values (float64) of entries.
type CsrArrays = tuple[Array, Array, Floats]

# The values of a result's fields, by name.
type Fields = dict[str, Any]

# The factors of a covariance, in the order of cpp/bindings/inference.hpp. The first entry is the
# number of clusters.
type Covariance = tuple[
    int,
    bool,
    Floats,
    Floats,
    Floats,
    Floats,
    Floats | None,
    float,
    Floats | None,
    Floats | None,
    Floats | None,
    Floats | None,
    LevelCovariance | None,
]
type LevelCovariance = tuple[
    int, bool, Floats, Floats, Floats, Floats, Floats | None, Floats | None
]
