"""L-BFGS for a smooth function with L2 and L1 penalties; with L1, in its orthant-wise form (Andrew and Gao).

SciPy's takes no L1 and no scales, and on a million weights its own steps cost more than the function. Here the
two-loop recursion works on the products of the history's rows, so a step reads them only twice.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from sepset.learning.em import Run
from sepset.runtime.arrays import Floats, Ints, aligned_zeros
from sepset.runtime.compilation import inlined, vector_kernel
from sepset.runtime.progress import Progress
from sepset.runtime.threads import parallel_sum, spans

_MEMORY = 10
_SLOPE = 2 * _MEMORY  # its row in the history, after the steps and the changes of the gradient
_PERIOD = 10  # steps over which a gain is measured
_ENOUGH = 1e-4  # of the fall that the slope promises
_SLACK, _LEAST_L2 = 300.0, 0.05
_MOST_TRIALS = 60
_TASK, _TILE = 2**17, 2048


class _Search(NamedTuple):
    point: Floats
    gradient: Floats  # with that of the L2 penalty
    trial: Floats
    direction: Floats
    units: Floats
    history: Any  # in those units, and in single precision: it only shapes the direction
    l1: float
    l2: float


def minimise(
    function: Callable[[Floats], tuple[float, Floats]], scales: Floats, l1: float, l2: float, max_iter: int, tol: float
) -> Run[Floats]:
    """function(x) + l1·|x|₁ + l2·|x|², from zero. `scales` guess the inverse Hessian's diagonal; a zero fixes a cell.

    It has converged once some steps together gain less than the share `tol`, and the slope allows little more.
    """
    size, trace, slots = len(scales), list[float](), list[int]()
    history = np.zeros((_SLOPE + 1, size), np.float32)
    search = _Search._make([*(aligned_zeros(size) for _ in range(4)), np.sqrt(scales), history, l1, l2])
    products = np.zeros((_SLOPE + 1, _SLOPE + 1))

    def summed(kernel: Callable[..., None], shape: Any, *arguments: Any) -> Floats:
        def part(span: slice) -> Floats:
            kernel(search, span.start, span.stop, *arguments, sums := np.zeros(shape))
            return sums

        return parallel_sum(part, spans(size, _TASK))

    def accept(gradient: Floats) -> None:
        slot = slots.pop(0) if len(slots) == _MEMORY else min(set(range(_MEMORY)) - set(slots))
        rows = np.array([slot, _MEMORY + slot, _SLOPE])
        products[rows] = summed(_accept, (3, _SLOPE + 1), gradient, rows)
        products[:, rows] = products[rows].T
        if products[slot, _MEMORY + slot] > 0:  # with labels summed out, the function may not be convex
            slots.append(slot)

    def gain_left() -> float:
        """A penalty of l2 bounds it. Slow steps alone may only mean that the scales are poor."""
        stretch = np.maximum(1 / (4 * max(l2, _LEAST_L2) * np.where(scales > 0, scales, 1.0)), 1.0)
        return float(np.square(history[_SLOPE], dtype=np.float64) @ stretch)

    value, gradient = function(search.point)
    accept(gradient)
    with Progress("Training", max_iter) as progress:
        for _ in range(max_iter):
            promise, length = summed(_aim, 1, _factors(products, slots))[0], 1.0
            for _ in range(_MOST_TRIALS if -promise > 1e-15 * abs(value) else 0):
                change, penalty = summed(_try, 2, length)
                found, gradient = function(search.trial)
                if found + penalty < value + _ENOUGH * min(change, 0.0):
                    break
                length /= 2 if slots else 8
            else:  # no step gains more than rounding
                if not slots:
                    return Run(search.point, trace or [value], True)
                slots.clear()
                continue
            accept(gradient)
            trace.append(value := float(found + penalty))
            if (
                len(trace) > _PERIOD
                and trace[-_PERIOD - 1] - value < tol * value
                and gain_left() < _SLACK * tol * value
            ):
                return Run(search.point, trace, True)
            progress.advance(1)
    return Run(search.point, trace or [value], False)


def _factors(products: Floats, slots: list[int]) -> Floats:
    """The direction, as a sum of the history's rows."""
    factors, shares = -np.eye(1, _SLOPE + 1, _SLOPE)[0], {}
    for slot in reversed(slots):
        shares[slot] = factors @ products[slot] / products[slot, _MEMORY + slot]
        factors[_MEMORY + slot] -= shares[slot]
    for slot in slots[-1:]:
        factors *= products[slot, _MEMORY + slot] / products[_MEMORY + slot, _MEMORY + slot]
    for slot in slots:
        factors[slot] += shares[slot] - factors @ products[_MEMORY + slot] / products[slot, _MEMORY + slot]
    return factors


@inlined
def _slope(x: float, gradient: float, l1: float) -> float:
    """The subgradient of least size."""
    return gradient + (l1 if x > 0 else -l1 if x < 0 else -max(min(gradient, l1), -l1))


@vector_kernel
def _accept(search: _Search, start: int, stop: int, fresh: Floats, rows: Ints, products: Floats) -> None:
    """Move to the trial, write three rows of the history, and add up their products with all rows."""
    for first in range(start, stop, _TILE):
        tile = slice(first, min(first + _TILE, stop))
        point, trial, gradient, units = (
            search.point[tile],
            search.trial[tile],
            search.gradient[tile],
            search.units[tile],
        )
        history, given = search.history, fresh[tile]
        step, change, slope = history[rows[0], tile], history[rows[1], tile], history[rows[2], tile]
        for at in range(len(point)):
            own = given[at] + 2 * search.l2 * trial[at]
            step[at] = (trial[at] - point[at]) / (units[at] if units[at] > 0 else 1.0)
            change[at], slope[at] = (own - gradient[at]) * units[at], _slope(trial[at], own, search.l1) * units[at]
            point[at], gradient[at] = trial[at], own
        for row in range(len(history)):
            other, a, b, c = history[row, tile], 0.0, 0.0, 0.0
            for at in range(len(other)):
                wide = np.float64(other[at])
                a, b, c = a + wide * step[at], b + wide * change[at], c + wide * slope[at]
            products[0, row] += a
            products[1, row] += b
            products[2, row] += c


@vector_kernel
def _aim(search: _Search, start: int, stop: int, factors: Floats, promise: Floats) -> None:
    """Write the direction. With L1, a weight leaves zero only downhill."""
    for first in range(start, stop, _TILE):
        tile = slice(first, min(first + _TILE, stop))
        direction, point, gradient = search.direction[tile], search.point[tile], search.gradient[tile]
        for at in range(len(direction)):
            direction[at] = 0.0
        for row in range(len(factors)):
            other, factor = search.history[row, tile], factors[row]
            for at in range(len(other) if factor else 0):
                direction[at] += factor * other[at]
        units, total = search.units[tile], 0.0
        for at in range(len(direction)):
            slope, own = _slope(point[at], gradient[at], search.l1), direction[at] * units[at]
            direction[at] = own = 0.0 if (search.l1 > 0) & (point[at] == 0) & (own * slope >= 0) else own
            total += own * slope
        promise[0] += total


@vector_kernel
def _try(search: _Search, start: int, stop: int, length: float, sums: Floats) -> None:
    """Write the trial, and add up the change that the slope promises, and the penalty. With L1, no sign flips."""
    point, trial = search.point[start:stop], search.trial[start:stop]
    direction, gradient, change, penalty = search.direction[start:stop], search.gradient[start:stop], 0.0, 0.0
    for at in range(len(point)):
        x = point[at] + length * direction[at]
        trial[at] = x = 0.0 if (search.l1 > 0) & (x * point[at] < 0) else x
        change += _slope(point[at], gradient[at], search.l1) * (x - point[at])
        penalty += search.l1 * abs(x) + search.l2 * x * x
    sums[0], sums[1] = change, penalty
