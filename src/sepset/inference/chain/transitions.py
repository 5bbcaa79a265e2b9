"""The moves between a chain's states and their weights, as the flat arrays that kernels read."""

import math
from typing import NamedTuple

import numpy as np

from sepset.runtime.arrays import Flags, Floats, Ints, starts_of
from sepset.runtime.compilation import lean_kernel

FLOOR = 1e-120  # a weight or a likelihood above zero is never less, so a zero is always a true one

_LEAST_DENSE = 7  # states


class Edges(NamedTuple):
    """The moves into each state, or those out of it. The largest weight of all is 1."""

    starts: Ints
    others: Ints  # the state at each move's other end
    weights: Floats
    logs: Floats
    matrix: Floats  # the weights again, a row for each state; empty where the list is quicker


class Moves:
    """Which moves are allowed, from a table by source and target. They are numbered in that table's order."""

    def __init__(self, allowed: Flags) -> None:
        self.count = len(allowed)
        self.sources, self.targets = (ends.copy() for ends in allowed.nonzero())
        self.dense = self.count >= _LEAST_DENSE and 3 * len(self.sources) > self.count**2
        by_target = self.targets.argsort(kind="stable")
        self.inward = starts_of(allowed.sum(axis=0)), self.sources[by_target], by_target
        self.outward = starts_of(allowed.sum(axis=1)), self.targets, np.arange(len(by_target))

    def table(self, values: Floats) -> Floats:
        """From a value for each move. It is zero where there is none."""
        table = np.zeros((self.count, self.count))
        table[self.sources, self.targets] = values
        return table


class Transitions:
    """A log weight for each first state and for each move. They need not be those of probabilities."""

    def __init__(self, moves: Moves, log_start: Floats, logs: Floats) -> None:
        self.moves, self.count, self.log_start = moves, moves.count, np.array(log_start, np.float64)
        self.shift = float(logs.max(initial=-1e300))  # what the edges' logs lack
        self.inward, self.outward = (
            Edges(starts, others, np.empty(len(logs)), np.empty(len(logs)), np.zeros(moves.count**2 * moves.dense))
            for starts, others, _ in (moves.inward, moves.outward)
        )
        _weigh(logs, self.shift, moves.inward[2], self.inward)
        _weigh(logs, self.shift, moves.outward[2], self.outward)

    @staticmethod
    def of(start: Floats, table: Floats) -> "Transitions":
        """From weights that are no logarithms."""
        moves = Moves(table > 0)
        return Transitions(moves, logs_of(start), np.log(table[moves.sources, moves.targets]))


def logs_of(weights: Floats) -> Floats:
    with np.errstate(divide="ignore"):
        return np.log(weights)


@lean_kernel
def _weigh(logs: Floats, shift: float, order: Ints, edges: Edges) -> None:
    count = len(edges.starts) - 1
    for state in range(count):
        for edge in range(edges.starts[state], edges.starts[state + 1]):
            edges.logs[edge] = own = logs[order[edge]] - shift
            edges.weights[edge] = max(math.exp(own), FLOOR) if own > -math.inf else 0.0
            if len(edges.matrix):
                edges.matrix[state * count + edges.others[edge]] = edges.weights[edge]
