"""Names for the values that pass between the layers, and to the extension."""

from collections.abc import Hashable
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Floats: TypeAlias = NDArray[np.float64]
Indices: TypeAlias = NDArray[np.intp]
Mask: TypeAlias = NDArray[np.bool_]
Names: TypeAlias = tuple[Hashable, ...]

# What a user passes as data: an array-like, a sparse matrix, or a frame or column of any library.
Data: TypeAlias = Any

Missing: TypeAlias = Literal["raise", "drop"] | None
Cov: TypeAlias = Literal["auto", "classical", "HC0", "HC1", "HC2", "HC3"] | None
Output: TypeAlias = Literal["score", "probability", "log_probability", "label"]

# Sparse rows: where each starts (int64), and the columns (int32) and values (float64) of entries.
CsrArrays: TypeAlias = tuple[Array, Array, Floats]

# The values of a result's fields, by name.
Fields: TypeAlias = dict[str, Any]

# The factors of a covariance, in the order of cpp/bindings/inference.hpp. The first entry is the
# number of clusters.
Covariance: TypeAlias = tuple[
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
]
