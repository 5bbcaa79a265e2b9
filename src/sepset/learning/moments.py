"""Weighted means and scatter of some continuous variables, for each cell of some discrete ones.

They are kept as one matrix for each cell: its weight in the corner, the means along the first row and column, and
the scatter about those means in the rest. Nothing is ever summed about zero, which would lose a far-off mean's digits.
"""

import math

import numpy as np

from sepset.runtime.arrays import Codes, Floats, Ints
from sepset.runtime.compilation import kernel, vector_kernel
from sepset.runtime.threads import spans

_BLOCK_CELLS = 2**20


class Moments:
    def __init__(self, matrices: Floats) -> None:
        self.matrices = matrices
        self.weights, self.means, self.scatter = matrices[:, 0, 0], matrices[:, 0, 1:], matrices[:, 1:, 1:]

    @staticmethod
    def of(values: Floats, variables: Ints, weights: Floats, cells: Codes, count: int) -> "Moments":
        """`values` has a row for each variable. Each case lies in one of `count` cells."""
        total = None
        for rows in spans(len(weights), max(_BLOCK_CELLS // len(variables), 4096)):
            block = Moments(np.zeros((count, len(variables) + 1, len(variables) + 1)))
            centred, starts = _centred(values, variables, weights, cells, rows.start, rows.stop, block.matrices)
            for cell in np.flatnonzero(block.weights).tolist():
                own = centred[:, starts[cell] : starts[cell + 1]]
                block.scatter[cell] = own @ own.T
            total = block if total is None else total + block
        assert total is not None
        return total

    def __add__(self, other: "Moments") -> "Moments":
        total = Moments(self.matrices + other.matrices)
        share = (other.weights / np.where(total.weights > 0, total.weights, 1.0))[:, None]
        step = other.means - self.means
        total.matrices[:, 1:, 0] = total.means[:] = self.means + share * step
        total.scatter += (self.weights[:, None] * share * step)[:, :, None] * step[:, None]
        return total

    def __reduce__(self) -> tuple[type, tuple[Floats]]:
        return Moments, (self.matrices,)  # the other attributes are views of it

    def of_variables(self, places: list[int]) -> "Moments":
        picks = [0, *(place + 1 for place in places)]
        return Moments(self.matrices[:, picks][:, :, picks])

    def scaled(self, factors: Floats | float) -> "Moments":
        """As if each cell's cases weighed so many times as much."""
        scaled = Moments(self.matrices.copy())
        scaled.weights *= factors
        scaled.scatter *= np.reshape(factors, (-1, 1, 1))
        return scaled

    def pooled(self) -> "Moments":
        """All cells as one."""
        pooled = Moments(self.matrices.sum(axis=0, keepdims=True))
        centre = self.means[self.weights.argmax()]
        pooled.matrices[0, 1:, 0] = pooled.means[0] = centre + self.weights @ (self.means - centre) / (
            pooled.weights[0] or 1.0
        )
        steps = self.means - pooled.means
        pooled.scatter += (steps.T * self.weights) @ steps
        return pooled


@kernel
def _centred(
    values: Floats, variables: Ints, weights: Floats, cells: Codes, first: int, last: int, matrices: Floats
) -> tuple[Floats, Ints]:
    """The cases by cell, less their means and times the roots of their weights; and where each cell starts."""
    starts, order = np.zeros(len(matrices) + 2, np.int64), np.empty(last - first, np.int64)
    for case in range(first, last):
        starts[cells[case] + 2] += 1
        matrices[cells[case], 0, 0] += weights[case]
    for cell in range(len(matrices)):
        starts[cell + 2] += starts[cell + 1]
    own_weights, roots = np.empty(last - first), np.empty(last - first)
    for case in range(first, last):
        place = starts[cells[case] + 1]
        order[place], own_weights[place], roots[place] = case, weights[case], math.sqrt(weights[case])
        starts[cells[case] + 1] += 1
    centred = np.empty((len(variables), last - first))
    for cell in range(len(matrices)):
        start, stop = starts[cell], starts[cell + 1]
        for place in range(len(variables) if matrices[cell, 0, 0] else 0):
            total = _centre(
                values[variables[place]],
                order[start:stop],
                own_weights[start:stop],
                roots[start:stop],
                centred[place, start:stop],
            )
            matrices[cell, 0, place + 1] = matrices[cell, place + 1, 0] = total
    return centred, starts


@vector_kernel
def _centre(values: Floats, order: Ints, weights: Floats, roots: Floats, centred: Floats) -> float:
    """Returns the mean. It is found about the first value, so that a constant's scatter is exactly zero."""
    origin, total, weight = values[order[0]], 0.0, 0.0
    for place in range(len(order)):
        centred[place] = values[np.uint64(order[place])] - origin
    for place in range(len(order)):
        total, weight = total + weights[place] * centred[place], weight + weights[place]
    for place in range(len(order)):
        centred[place] = (centred[place] - total / weight) * roots[place]
    return float(origin + total / weight)
