"""The array types that signatures and kernels use."""

from typing import Any, TypeAlias

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Ints: TypeAlias = NDArray[np.integer[Any]]
Mask: TypeAlias = NDArray[np.bool_]

# X after validation: a finite float32 or float64 array, or a canonical float64 CSR array.
Features: TypeAlias = Any
Sparse: TypeAlias = sp.csr_array

# The spacing of doubles at 1. One rounding changes a value by at most half of it, relatively.
EPSILON = float(np.finfo(np.float64).eps)


def read_only(array: np.ndarray) -> np.ndarray:
    """A view for a kernel, which then need not be compiled again for read-only input."""
    view = array.view()
    view.flags.writeable = False
    return view
