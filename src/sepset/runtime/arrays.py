"""The array types that pass between modules."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Flags = NDArray[np.bool_]
Codes = NDArray[np.int32]  # state positions, a row for each variable and a column for each case
Records = NDArray[Any]  # a structured array; kernels read its fields as attributes

MISSING = -1  # the code of a cell that is not observed


def constant(values: Any) -> Floats:
    """Contiguous doubles that cannot be written to. Numba would compile a kernel twice, for both kinds."""
    view = np.asarray(values, np.float64, "C").view()
    view.setflags(write=False)
    return view
