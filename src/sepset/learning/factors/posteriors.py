"""The Gaussian posterior of each row's factors. Symmetric matrices are packed as their lower triangles."""

import functools
from typing import Any

import numpy as np

from sepset.runtime.arrays import Floats
from sepset.runtime.compilation import lean_kernel
from sepset.runtime.matrices import invert


def posteriors(precisions: Floats, pulls: Floats) -> tuple[Floats, Floats, Floats]:
    """Means, covariances, and the precisions' log determinants. One precision may serve all rows."""
    covariances, log_determinants = np.array(precisions, order="C"), np.empty(len(precisions))
    _invert_each(covariances, log_determinants, np.empty(precisions.shape[1:]))
    means = pulls @ covariances[0] if len(covariances) == 1 else np.einsum("nij,nj->ni", covariances, pulls)
    return means, covariances, log_determinants


def second_moments(means: Floats, covariances: Floats | None = None) -> Floats:
    """The packed mean of (1, z)(1, z)ᵀ for each row."""
    rows, columns = _triangle(means.shape[1] + 1)
    padded = np.insert(means, 0, 1.0, axis=1)
    moments = padded.take(rows, axis=1) * padded.take(columns, axis=1)
    if covariances is not None:
        inner = np.flatnonzero(columns)
        moments[:, inner] += covariances[:, rows[inner] - 1, columns[inner] - 1]
    return moments


def unpacked(packed: Floats, size: int) -> Floats:
    high, low = np.maximum.outer(*[np.arange(size)] * 2), np.minimum.outer(*[np.arange(size)] * 2)
    return packed.take(high * (high + 1) // 2 + low, axis=-1)


@functools.lru_cache(8)
def _triangle(size: int) -> Any:
    return np.tril_indices(size)


@lean_kernel
def _invert_each(matrices: Floats, log_determinants: Floats, scratch: Floats) -> None:
    for row in range(len(matrices)):
        log_determinants[row] = invert(matrices[row], len(scratch), scratch)
