"""The sufficient statistics of a Bayesian network's nodes: counted from complete rows, or expected from any."""

import dataclasses
import functools
import itertools
import math

import numpy as np

from sepset.inference.exact.batch import Cases, solve_cases
from sepset.inference.exact.engine import Engine
from sepset.inference.exact.planner import Limits
from sepset.inference.exact.simplify import GRADIENTS
from sepset.inference.gaussian.flat import Split
from sepset.learning.moments import Moments
from sepset.learning.networks.sample import Rows
from sepset.learning.structure.counting import find_cells
from sepset.learning.structure.rules import Graph, cell_count
from sepset.model.factor import table_shape
from sepset.model.networks import BayesianNetwork, Network
from sepset.runtime.arrays import Codes, Floats, Ints, Shorts, starts_of
from sepset.runtime.compilation import kernel
from sepset.runtime.memory import require_memory
from sepset.runtime.threads import parallel_map, spans

_BLOCK = 4096  # rows
_TASK_CELLS = 2**22
_SHARED_VARIABLES = 256  # nodes with the same switches share one matrix of moments, up to this size


class Tables:
    """Tables over sets of discrete variables, end to end, as the engine lays them out."""

    def __init__(self, scope: Network, scopes: list[tuple[int, ...]]) -> None:
        self.scopes = scopes
        self.cards = np.array([len(variable) for variable in scope.scope], np.int64)
        self.shapes = [
            table_shape([scope.scope[v] for v in one], f"the table of {scope.variables[one[-1]]!r}" if one else "")
            for one in scopes
        ]
        require_memory(48 * sum(map(math.prod, self.shapes)), "fitting the model's tables")
        self.first_cell, self._first_slot = starts_of(map(math.prod, self.shapes)), starts_of(map(len, scopes))
        self._slots = np.array([variable for one in scopes for variable in one], np.int64)

    def count(self, rows: Rows) -> Floats:
        """A row counts in each table whose variables it has."""
        counts = np.zeros(self.first_cell[-1])

        def add(some: slice) -> None:
            slots, cells = self._first_slot[some.start : some.stop + 1], self.first_cell[some]
            _count(rows.codes, rows.weights, self.cards, self._slots, slots, cells, counts)

        parallel_map(add, spans(len(self.scopes), _TASK_CELLS // (len(rows.weights) + 1) + 1))
        return counts

    def split(self, cells: Floats) -> list[Floats]:
        places = itertools.pairwise(self.first_cell.tolist())
        return [cells[start:stop].reshape(shape) for (start, stop), shape in zip(places, self.shapes, strict=True)]


@dataclasses.dataclass
class Statistics:
    counts: Floats
    moments: list[Moments]  # for each continuous node: of its inputs, and last of itself
    log_likelihood: float = 0.0  # of the rows whose statistics are expected ones

    def __add__(self, other: "Statistics") -> "Statistics":
        moments = [one + another for one, another in zip(self.moments, other.moments, strict=True)]
        return Statistics(self.counts + other.counts, moments, self.log_likelihood + other.log_likelihood)


class Families:
    """Each variable with its parents. The discrete variables are numbered first."""

    def __init__(self, scope: Network, graph: Graph) -> None:
        self.scope, self.first = scope, len(scope.scope) - len(scope.continuous)
        self.tables = Tables(scope, [(*parents, child) for child, parents in enumerate(graph[: self.first])])
        self.switches = [tuple(p for p in parents if p < self.first) for parents in graph[self.first :]]
        # Of each continuous node: its inputs, and last itself, numbered among the continuous variables.
        self.members = [[v - self.first for v in (*graph[node], node) if v >= self.first] for node in scope.continuous]
        for node, switches, members in zip(scope.continuous, self.switches, self.members, strict=True):
            size = 48 * cell_count(self.tables.cards, switches) * (len(members) + 1) ** 2
            require_memory(size, f"the parameters of {scope.variables[node]!r}")

    @staticmethod
    def of(network: BayesianNetwork, scope: Network) -> "Families":
        """With the variables in the order of `scope`."""
        return Families(scope, [scope.positions(network.parents(name)) for name in scope.variables])

    def cells(self, node: int) -> int:
        return cell_count(self.tables.cards, self.switches[node])

    def counted(self, rows: Rows) -> Statistics:
        """Of complete rows."""
        return Statistics(self.tables.count(rows), self._moments(rows))

    def expected(self, model: Split, rows: Rows) -> Statistics:
        if not self.members:
            counts, logs = expected_counts(model.engine, rows.codes, rows.weights)
            return Statistics(counts, [], float(rows.weights @ logs))
        from sepset.inference.gaussian.rows import completed

        total = self.counted(rows.taken(np.empty(0, np.int64)))
        for piece in completed(model, rows.codes.astype(np.int32), rows.values, Limits(), self._pairs):
            weights = rows.weights[piece.rows][piece.owners] * piece.shares
            filled = Rows(piece.codes.astype(np.int16), piece.posterior.values.T.copy(), weights, piece.owners)
            moments, start = self._moments(filled), 0
            for node, own in enumerate(moments):
                size = len(self.members[node])
                spread = piece.posterior.covariances[:, start : (start := start + size * size)] * weights[:, None]
                cells = cells_of_rows(filled.codes, self.tables.cards, self.switches[node])
                own.scatter += np.stack(
                    [np.bincount(cells, pair, len(own.weights)) for pair in spread.T], axis=1
                ).reshape(-1, size, size)
            counts, _ = expected_counts(model.engine, filled.codes, weights)
            total += Statistics(counts, moments, float(rows.weights[piece.rows] @ piece.log_likelihoods))
        return total

    @functools.cached_property
    def _pairs(self) -> tuple[Ints, Ints]:
        pairs = np.array([pair for members in self.members for pair in itertools.product(members, members)], np.int64)
        return pairs[:, 0].copy(), pairs[:, 1].copy()

    def _moments(self, rows: Rows) -> list[Moments]:
        groups: dict[tuple[int, ...], list[tuple[list[int], set[int]]]] = {}
        for node, switches in enumerate(self.switches):
            shared = groups.setdefault(switches, [])
            if not shared or len(shared[-1][1]) > _SHARED_VARIABLES / self.cells(node):
                shared.append(([], set()))
            shared[-1][0].append(node)
            shared[-1][1].update(self.members[node])
        found: dict[int, Moments] = {}
        for switches, shared in groups.items():
            cells = cells_of_rows(rows.codes, self.tables.cards, switches)
            for nodes, variables in shared:
                places = {variable: place for place, variable in enumerate(sorted(variables))}
                whole = Moments.of(rows.values, np.array(list(places)), rows.weights, cells, self.cells(nodes[0]))
                found |= {node: whole.of_variables([places[v] for v in self.members[node]]) for node in nodes}
        return [found[node] for node in range(len(self.members))]


def cells_of_rows(codes: Shorts, cards: Ints, variables: tuple[int, ...]) -> Codes:
    cells = np.empty(codes.shape[1], np.int32)
    find_cells(codes, cards, np.array(variables, np.int64), 0, cells)
    return cells


def expected_counts(engine: Engine | None, codes: Shorts, weights: Floats) -> tuple[Floats, Floats]:
    """And each row's log-likelihood."""
    if engine is None:
        return np.empty(0), np.zeros(len(weights))
    batch = solve_cases(engine, GRADIENTS, (), Cases(dict(enumerate(codes)), len(weights), weights), Limits())
    return batch.counts, batch.answers[-1]


@kernel
def _count(
    codes: Shorts, weights: Floats, cards: Ints, slots: Ints, first_slot: Ints, first_cell: Ints, counts: Floats
) -> None:
    cells = np.empty(_BLOCK, np.int64)
    for first in range(0, len(weights), _BLOCK):
        block, own = cells[: min(_BLOCK, len(weights) - first)], weights[first:]
        for table in range(len(first_cell)):
            find_cells(codes, cards, slots[first_slot[table] : first_slot[table + 1]], first, block)
            target = counts[first_cell[table] :]
            for row in range(len(block)):
                if block[row] >= 0:
                    target[np.uint64(block[row])] += own[row]
