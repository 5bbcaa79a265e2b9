"""Derivatives of a log-partition function, and the solution of A'(η) = mean, where a family has no formula."""

import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from sepset.runtime.arrays import Flags, Floats

if TYPE_CHECKING:
    from sepset.families.base import ExponentialFamily

Domain = Sequence[tuple[float, float]]

_RELATIVE_STEP = 1e-3  # balances the stencil's error, of the fourth order, against rounding
_STENCIL = ((1, 2 / 3), (2, -1 / 12))
_MOST_STEPS = 500  # near a bound, a step only doubles or halves the distance
_MOST_HALVINGS = 60
_LARGEST_TERM = 1e10  # beyond it, rounding hides the likelihood's changes


def inner_point(domain: Domain, depth: float = 1.0) -> Floats:
    def inside(low: float, high: float) -> float:
        if math.isfinite(low):
            return low + depth * ((high - low) / 2 if math.isfinite(high) else 1)
        return high - depth if math.isfinite(high) else 1 - depth

    return np.array([inside(low, high) for low, high in domain], np.float64)


def bounded_log_partition(family: "ExponentialFamily", natural: Floats) -> Floats:
    """A(η), and infinity outside the domain."""
    low, high = np.array(family.domain, np.float64).T
    with np.errstate(all="ignore"):
        values = family.log_partition(natural)
    return np.where(((low < natural) & (natural < high)).all(axis=-1) & np.isfinite(values), values, math.inf)


def derivative(function: Callable[[Floats], Floats], natural: Floats, domain: Domain) -> Floats:
    """Central differences along a new last axis, with steps in proportion to the room that the domain leaves."""
    natural = np.asarray(natural, np.float64)
    low, high = np.array(domain, np.float64).T
    room = np.minimum(natural - low, high - natural)
    steps = _RELATIVE_STEP * np.where(np.isfinite(room), room, np.maximum(np.abs(natural), 1.0))
    slopes = []
    for axis, direction in enumerate(np.eye(len(domain))):
        shift = steps * direction
        rise = sum(share * (function(natural + n * shift) - function(natural - n * shift)) for n, share in _STENCIL)
        slopes.append((np.transpose(rise) / steps[..., axis].T).T)
    return np.stack(slopes, axis=-1)


def solve_for_mean(family: "ExponentialFamily", mean: Floats) -> tuple[Floats, Flags]:
    """Newton's method on the convex A(η) - η·mean. Returns η, and where there is no minimum.

    Where the minimum is approached at infinity, as for counts that are all zero, η stops within rounding of it.
    """
    batch, mean = mean.shape[:-1], mean.reshape(-1, mean.shape[-1])
    natural = np.tile(family.natural_parameters.reshape(-1, mean.shape[-1])[0], (len(mean), 1))
    solved, active = np.zeros(len(mean), np.bool_), np.arange(len(mean))
    first_sizes = np.abs(natural * mean).sum(axis=-1)  # large only because the start is far off
    with np.errstate(all="ignore"):
        for _ in range(_MOST_STEPS):
            point, target = natural[active], mean[active]
            step, decrement = _newton_step(family, point, target)
            size = 1 + np.abs(point * target).sum(axis=-1)
            # This close, rounding hides the gain of a step, which is the last and is taken on trust.
            close = (decrement >= 0) & (decrement < 1e-13 * size)
            natural[active], moved = _line_search(family, point, target, step, np.where(close, math.inf, 0.0))
            solved[active] = close & (size < _LARGEST_TERM)
            if not len(active := active[moved & ~close & (size < _LARGEST_TERM + 2 * first_sizes[active])]):
                break
    return natural.reshape(*batch, -1), ~solved.reshape(batch)


def _newton_step(family: "ExponentialFamily", natural: Floats, mean: Floats) -> tuple[Floats, Floats]:
    gradient, hessian = family.log_partition_gradient(natural) - mean, family.log_partition_hessian(natural)
    scale = 1 / np.sqrt(np.diagonal(hessian, axis1=-2, axis2=-1))
    correlation = np.nan_to_num(hessian * scale[:, :, None] * scale[:, None, :], posinf=0.0, neginf=0.0)
    # Statistics may be redundant, as a category's indicators are; the step then leaves that direction alone.
    step = -scale * np.einsum("nij,nj->ni", np.linalg.pinv(correlation, 1e-13, hermitian=True), scale * gradient)
    return step, -(step * gradient).sum(axis=-1)


def _line_search(
    family: "ExponentialFamily", natural: Floats, mean: Floats, step: Floats, slack: Floats
) -> tuple[Floats, Flags]:
    def objective(point: Floats) -> Floats:
        return np.asarray(bounded_log_partition(family, point) - (point * mean).sum(axis=-1))

    low, high = np.array(family.domain, np.float64).T
    reach = (np.where(step > 0, high - natural, natural - low) / np.abs(step)).min(axis=-1, keepdims=True)
    step = step * np.where(reach <= 1, 0.9 * reach, 1.0)
    before, result, moved = objective(natural), natural.copy(), np.zeros(len(natural), np.bool_)
    for halvings in range(_MOST_HALVINGS):
        trial = natural + step / 2**halvings
        better = ~moved & (objective(trial) < before + slack)
        result[better] = trial[better]
        if (moved := moved | better).all():
            break
    return result, moved
