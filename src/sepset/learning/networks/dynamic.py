"""A dynamic network's parameters, each tied over all the slices that it serves.

They are those of one static graph: the nodes of a later slice, flat roots for the previous variables, and a leaf
for each node that only the first slice has.
"""

import functools
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from sepset.data.frames import OnFault
from sepset.data.sequences import sequence_starts
from sepset.inference.chain.answers import expected
from sepset.inference.chain.blocks import Block
from sepset.inference.dynamic.chain import Unfolded
from sepset.inference.dynamic.questions import unfold
from sepset.inference.dynamic.record import Cells, empty, read_cells
from sepset.inference.gaussian.flat import split_of
from sepset.learning.em import Run
from sepset.learning.moments import Moments
from sepset.learning.networks.parameters import Parameters, log_likelihood_of
from sepset.learning.networks.sample import Rows, Sample, canonical
from sepset.learning.networks.statistics import Families, Statistics
from sepset.learning.networks.training import Fitted, Stopping, Training
from sepset.learning.partitions import Partitions
from sepset.model.dynamic import DynamicNetwork
from sepset.model.networks import BayesianNetwork, Network
from sepset.model.variable import Name
from sepset.runtime.arrays import Floats
from sepset.runtime.errors import DataError


def opening(name: Name) -> str:
    return f"{name}, in the first slice"


def tied_network(model: DynamicNetwork) -> BayesianNetwork:
    leaves = (
        node.over({node.variable.name: node.variable.renamed(opening(node.variable.name))}) for node in model.initial
    )
    return BayesianNetwork([*model.step.nodes, *leaves])


class DynamicTraining(Training):
    """`prior_for` gives the families' prior."""

    def __init__(
        self,
        model: DynamicNetwork,
        frame: Any,
        lengths: Any,
        on_unknown: OnFault,
        prior_for: Callable[[Families], Statistics],
    ) -> None:
        (coded, cells), tied = read_cells(model, frame, on_unknown), tied_network(model)
        families = Families.of(tied, scope := canonical(tied.scope))
        self._shape, (self._chain, self._record) = model, unfold(model, cells, sequence_starts(lengths, coded.length))
        rows = _rows(scope, self._side_by_side(cells), np.ones(self._record.length))
        super().__init__(
            Sample(scope, scope.variables, (), Partitions([rows], lazy=False), ()), families, prior_for(families)
        )
        self._known = self._prior + self._typical_rows()
        if model.lags and self._record.firsts.all():
            raise DataError("no sequence has two rows, so nothing tells how one slice follows another")

    def run(
        self, stopping: Stopping, generator: np.random.Generator, n_init: int = 1, own: Parameters | None = None
    ) -> Run[Fitted]:
        if self.sample.summary.incomplete:
            return super().run(stopping, generator, n_init, own)
        return self.improve(self._plain_start, stopping)  # complete rows are counted by the step, too

    def network(self, parameters: Parameters) -> DynamicNetwork:
        shape = self._shape
        tied = self.estimator.network(parameters, self.families.scope.variables)
        initial = [tied.node(opening(v.name)).over({opening(v.name): v}) for v in (n.variable for n in shape.initial)]
        return DynamicNetwork(map(tied.node, shape.variables), initial, shape.name)

    def _side_by_side(self, cells: Cells) -> dict[Name, Any]:
        """The static graph's columns, for the starts."""
        shape, firsts = self._shape, self._record.firsts
        blanks = {variable.name: empty(variable, len(firsts)) for variable in shape.first.scope}
        lagged = {lag: np.where(firsts, blanks[name], np.roll(cells[name], 1)) for lag, name in shape.lags.items()}
        names = [node.variable.name for node in shape.initial]
        return cells | lagged | {opening(name): np.where(firsts, cells[name], blanks[name]) for name in names}

    def _typical_rows(self) -> Statistics:
        """One sequence has one first row, which gives no variance. So those nodes, and the roots, get a row more."""
        families, shape = self.families, self._shape
        own = {opening(node.variable.name): node.variable.name for node in shape.initial} | shape.lags
        names, moments = families.scope.variables[families.first :], []
        spreads = self._spreads[[names.index(own.get(name, name)) for name in names]]
        for node, members in enumerate(families.members):
            typical = Moments(np.zeros((families.cells(node), len(members) + 1, len(members) + 1)))
            if names[node] in own:
                typical.weights[:] = 1.0
                typical.matrices[:, 1:, 0] = typical.means[:] = spreads[members, 0]
                typical.scatter[:] = np.diag(spreads[members, 1] ** 2)
            moments.append(typical)
        return Statistics(np.zeros_like(self._prior.counts), moments)

    def _step(self, fitted: Fitted) -> tuple[float, Fitted]:
        chain = Unfolded(self.network(fitted.parameters), self._chain.known)
        found = expected(chain.problem(self._record), functools.partial(self._expected, chain))
        statistics, moves = self._known + found.own, chain.transitions.moves
        tables = self.families.tables.split(statistics.counts)
        for node in chain.moving:
            cells = chain.cells_of(node, moves.sources, moves.targets)
            np.add.at(tables[self.families.scope.position(node.variable.name)], cells, found.moves)
        objective = found.log_total + log_likelihood_of(self._known, fitted.parameters)
        return objective / self._record.length, Fitted(self.estimator.estimate(statistics), statistics)

    def _expected(self, chain: Unfolded, block: Block, posteriors: Floats) -> Statistics:
        """Of the nodes that do not move."""
        examples, picks = self._record.distinct(block.rows)
        weights = np.array([np.bincount(picks, own, len(examples)) for own in posteriors], np.float64)
        scope, total = self.families.scope, self.families.counted(_rows(self.families.scope, {}, np.empty(0)))
        tables = self.families.tables.split(total.counts)
        positions = {id(node): scope.position(node.variable.name) for node in chain.model.nodes}
        positions |= {id(node): scope.position(opening(node.variable.name)) for node in chain.model.initial}
        for cases in chain.cases(self._record, examples, weights > 0):
            network, families = cases.network, Families.of(cases.network, cases.network)
            cells = {network.variables[position]: own for position, own in cases.cells.items()}
            found = families.expected(split_of(network), _rows(network, cells, weights[cases.states, cases.places]))
            parts: list[Any] = [*families.tables.split(found.counts), *found.moments]
            for node, part in zip(network.nodes, parts, strict=True):
                if id(node) in positions and node.variable.states:
                    tables[positions[id(node)]] += part
                elif id(node) in positions:
                    total.moments[positions[id(node)] - self.families.first] += part
        return total


def _rows(scope: Network, cells: Mapping[Name, Any], weights: Floats) -> Rows:
    discrete = len(scope.scope) - len(scope.continuous)
    codes, values = np.empty((discrete, len(weights)), np.int16), np.empty((len(scope.continuous), len(weights)))
    for name, own in zip(scope.variables if cells else (), [*codes, *values], strict=False):
        own[:] = cells[name]
    return Rows(codes, values, weights, np.arange(len(weights)))
