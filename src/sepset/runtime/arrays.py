"""The array types that pass between modules."""

import itertools
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Flags = NDArray[np.bool_]
Codes = NDArray[np.int32]  # state positions, a row for each variable and a column for each case
Shorts = NDArray[np.int16]  # the same, where many cases are held
Records = NDArray[Any]  # a structured array; kernels read its fields as attributes

MISSING = -1  # the code of a cell that is not observed


def constant(values: Any) -> Floats:
    """Contiguous doubles that cannot be written to. Numba would compile a kernel twice, for both kinds."""
    view = np.asarray(values, np.float64, "C").view()
    view.setflags(write=False)
    return view


def aligned_zeros(size: int) -> Floats:
    """Vector loads are fastest within one cache line."""
    cells = np.zeros(size + 8)
    return cells[-cells.ctypes.data // 8 % 8 :][:size]


def starts_of(sizes: Iterable[int]) -> Ints:
    """Where pieces of these sizes start when laid end to end, and where the last one stops."""
    if isinstance(sizes, np.ndarray):
        starts = np.zeros(len(sizes) + 1, np.int64)
        sizes.cumsum(out=starts[1:])
        return starts
    return np.array([0, *itertools.accumulate(sizes)], np.int64)


def unmasked(values: Any) -> Any:
    """A masked array with NaN for its masked cells, and anything else as it is."""
    if type(values) is np.ndarray or not np.ma.is_masked(values):
        return values
    return np.ma.filled(values.astype(np.float64 if values.dtype.kind in "fiub" else object), np.nan)
