"""The moves between a chain's states and their weights, as the flat arrays that kernels read."""

import functools
import math
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from sepset.runtime.arrays import Flags, Floats, Ints, starts_of
from sepset.runtime.compilation import lean_kernel

FLOOR = 1e-120  # a weight or a likelihood above zero is never less, so a zero is always a true one

_LEAST_DENSE = 7  # states


class Edges(NamedTuple):
    """The moves into each state, or those out of it. The largest weight of all is 1.

    Those into the states are followed by one of weight 1 from each state into a sequence's end.
    """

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
        sizes, sources = (
            np.append(allowed.sum(axis=0), self.count),
            np.append(self.sources[by_target], range(self.count)),
        )
        self.inward = starts_of(sizes), sources, by_target
        self.outward = starts_of(allowed.sum(axis=1)), self.targets, np.arange(len(by_target))

    @functools.cached_property
    def may_forget(self) -> bool:
        """Unless each state leads to every other, the odds of some rest on the whole past."""
        starts, targets, _ = self.outward
        graph: Any = sparse.csr_array((np.ones(len(targets)), targets, starts), (self.count, self.count))
        return bool(csgraph.connected_components(graph, connection="strong")[0] == 1)

    def table(self, values: Floats) -> Floats:
        """From a value for each move. It is zero where there is none."""
        table = np.zeros((self.count, self.count))
        table[self.sources, self.targets] = values
        return table


class Transitions:
    """A log weight for each first state and for each move. They need not be those of probabilities."""

    def __init__(self, moves: Moves, log_start: Floats, logs: Floats) -> None:
        self.moves, self.count, self.log_start = moves, moves.count, np.array(log_start, np.float64)
        self.logs, self.shift = logs, float(logs.max(initial=-1e300))  # the shift is what the edges' logs lack
        self.inward = self._edges(*moves.inward)

    @functools.cached_property
    def outward(self) -> Edges:
        return self._edges(*self.moves.outward)

    def _edges(self, starts: Ints, others: Ints, order: Ints) -> Edges:
        matrix = np.zeros(self.count**2 * self.moves.dense)
        edges = Edges(starts, others, np.empty(len(others)), np.empty(len(others)), matrix)
        _weigh(self.count, self.logs, self.shift, order, edges)
        return edges


def logs_of(weights: Floats) -> Floats:
    with np.errstate(divide="ignore"):
        return np.log(weights)


@lean_kernel
def _weigh(count: int, logs: Floats, shift: float, order: Ints, edges: Edges) -> None:
    for edge in range(len(order), len(edges.others)):
        edges.logs[edge], edges.weights[edge] = 0.0, 1.0
    for state in range(count):
        for edge in range(edges.starts[state], edges.starts[state + 1]):
            edges.logs[edge] = own = logs[order[edge]] - shift
            edges.weights[edge] = max(math.exp(own), FLOOR) if own > -math.inf else 0.0
            if len(edges.matrix):
                edges.matrix[state * count + edges.others[edge]] = edges.weights[edge]
