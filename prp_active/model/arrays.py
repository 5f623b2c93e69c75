"""The array types that the layers pass to each other."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

type Floats = NDArray[np.floating[Any]]
type Indexes = NDArray[np.intp]


def standardised(values: Floats) -> Floats:
    """Like `scipy.stats.zscore`, but all zeros for equal values, and safe from overflow."""
    if values.min() == values.max():
        return np.zeros(len(values))
    scaled = values / np.abs(values).max()
    return np.asarray((scaled - scaled.mean()) / scaled.std())
