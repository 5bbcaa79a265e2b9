"""The random numbers by which a score sums out what a row does not show."""

from typing import Any

import numpy as np

from sepset.runtime.arrays import Floats

_PRIME, _EDGE = 2**31 - 1, 1e-6


class EvenNoise:
    """For each draw and row, `size` uniform numbers, which the draws spread evenly.

    They depend on the row's own cells alone. So a score is the same in any company, and errors cancel in a mean.
    """

    def __init__(self, rows: Any, draws: int, size: int) -> None:
        generator, bits = np.random.default_rng(0), np.nan_to_num(rows + 0.0, nan=0.5).astype(np.float32).view(np.int32)
        keys = (bits @ generator.integers(2**20, size=bits.shape[1]) + 1) % _PRIME
        self._shifts = keys[:, None] * generator.integers(_PRIME, size=size) % _PRIME / _PRIME
        self._grid = generator.random((draws, 1, size)).argsort(axis=0) / draws

    def __getitem__(self, draws: int | slice) -> Floats:
        points = self._grid[draws] + self._shifts
        return np.clip(points - (points >= 1), _EDGE, 1 - _EDGE)
