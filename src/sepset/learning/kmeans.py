"""First clusters for a mixture: greedy k-means++, and then Lloyd's steps. Missing cells add no distance."""

import math

import numpy as np

from sepset.runtime.arrays import Floats, Ints
from sepset.runtime.compilation import inlined, vector_kernel

_MOST_STEPS = 20
_SETTLED = 1e-3  # a share of the squared distances; EM gains the rest
_BLOCK = 512  # rows whose cells stay in the cache while each centre meets them


def cluster(columns: Floats, weights: Floats, count: int, generator: np.random.Generator) -> tuple[float, Ints]:
    """The weighted sum of squared distances, and each row's cluster. `columns` are centred on zero."""
    trials, (width, length) = 2 + int(math.log(count)), columns.shape
    centres, labels = np.empty((count + trials, width)), np.zeros(length, np.int64)
    distances = np.empty((trials + 1, length))
    _seed(columns, weights, generator.random((count, trials)), centres[:count], centres[count:], distances)
    return _settle(columns, weights, centres[:count], labels, distances, np.empty((2, count))), labels


@vector_kernel
def _write_distances(columns: Floats, centre: Floats, start: int, distances: Floats) -> None:
    for row in range(len(distances)):
        distances[row] = 0.0
    for column in range(len(centre)):
        x, origin = columns[column, start:], centre[column]
        for row in range(len(distances)):
            gap = x[row] - origin if x[row] == x[row] else 0.0
            distances[row] += gap * gap


@inlined
def _drawn(weights: Floats, distances: Floats, goal: float) -> int:
    row = 0
    while row < len(weights) - 1:
        goal -= weights[row] * distances[row]
        if goal < 0:
            break
        row += 1
    return row


@vector_kernel
def _seed(columns: Floats, weights: Floats, chances: Floats, centres: Floats, tried: Floats, distances: Floats) -> None:
    """Each centre is the best of a few rows, drawn in proportion to their squared distance from those so far."""
    nearest, total = distances[len(tried)], 0.0
    for row in range(len(weights)):
        nearest[row] = 1.0
        total += weights[row]
    for centre in range(len(centres)):
        trials = len(tried) if centre else 1
        for trial in range(trials):
            pick = _drawn(weights, nearest, chances[centre, trial] * total)
            for column in range(len(columns)):
                tried[trial, column] = columns[column, pick] if columns[column, pick] == columns[column, pick] else 0.0
        for start in range(0, len(weights), _BLOCK):
            for trial in range(trials):
                _write_distances(columns, tried[trial], start, distances[trial, start : start + _BLOCK])
        best, total = 0, math.inf
        for trial in range(trials):
            own, left = distances[trial], 0.0
            for row in range(len(weights)):
                own[row] = nearest[row] if centre > 0 and nearest[row] < own[row] else own[row]
                left += weights[row] * own[row]
            if left < total:
                best, total = trial, left
        for row in range(len(weights)):
            nearest[row] = distances[best, row]
        for column in range(len(columns)):
            centres[centre, column] = tried[best, column]


@vector_kernel
def _settle(columns: Floats, weights: Floats, centres: Floats, labels: Ints, distances: Floats, sums: Floats) -> float:
    before = total = math.inf
    for _ in range(_MOST_STEPS):
        before, total = total, 0.0
        for start in range(0, len(weights), _BLOCK):
            nearest, own = distances[0, start : start + _BLOCK], distances[1, start : start + _BLOCK]
            chosen, shares = labels[start:], weights[start:]
            for centre in range(len(centres)):
                _write_distances(columns, centres[centre], start, own)
                for row in range(len(own)):
                    closer = (centre == 0) | (own[row] < nearest[row])
                    nearest[row], chosen[row] = (own[row], centre) if closer else (nearest[row], chosen[row])
            for row in range(len(own)):
                total += shares[row] * nearest[row]
        if total >= (1 - _SETTLED) * before:
            break
        for column in range(len(columns)):
            for centre in range(len(centres)):
                sums[0, centre] = sums[1, centre] = 0.0
            for row in range(len(weights)):
                if columns[column, row] == columns[column, row]:
                    sums[0, labels[row]] += weights[row]
                    sums[1, labels[row]] += weights[row] * columns[column, row]
            for centre in range(len(centres)):
                if sums[0, centre] > 0:
                    centres[centre, column] = sums[1, centre] / sums[0, centre]
    return total
