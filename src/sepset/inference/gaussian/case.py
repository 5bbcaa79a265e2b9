"""One case of a network with continuous variables.

Nodes that share a hidden continuous variable form a group, which is solved for each state of its hidden switches.
The density of a group's evidence is then a likelihood over those switches, and the rest is a discrete question.
"""

import dataclasses
import itertools
import math
from collections.abc import Collection, Iterable, Set
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from sepset.inference import queries
from sepset.inference.evidence import Evidence, Likelihood, findings_in
from sepset.inference.exact.planner import Limits
from sepset.inference.gaussian.condition import NO_NODES, Posterior, condition
from sepset.inference.gaussian.flat import split_of
from sepset.model.networks import BayesianNetwork, Names, Network
from sepset.model.nodes import Table
from sepset.model.variable import Continuous, Name, Variable
from sepset.runtime.arrays import Codes, Floats, Ints
from sepset.runtime.errors import TooLarge, listing

MOST_COMPONENTS = 2**20
_WIDEST_LOGS = 600.0  # a likelihood whose logarithms span more would underflow
_MOST_COPIES = 64


@dataclasses.dataclass
class Group:
    nodes: Ints  # parents first
    switches: list[int]  # those that are not observed


class Case:
    """A model and evidence."""

    def __init__(self, model: Network, evidence: Evidence | None, limits: Limits) -> None:
        self.model, self.split, self.limits = model, split_of(model), limits
        self.keywords = {"max_memory": limits.memory, "time_limit": limits.seconds}  # for the discrete questions
        self.values = np.full(len(model.continuous), math.nan)
        self.findings: dict[Name, Any] = {}
        self.states: dict[int, int] = {}
        self.observed: set[int] = set()
        for position, finding in findings_in(model, evidence).items():
            variable, slot = model.scope[position], self.split.slots[position]
            if isinstance(variable, Continuous):
                self.values[slot] = variable.number(finding)
            else:
                self.findings[variable.name] = finding
                if isinstance(finding, Set | Likelihood):
                    continue
                self.states[slot] = variable.position(finding)
            self.observed.add(position)

    def targets(self, names: Names | None) -> tuple[list[int], list[Name], list[int]]:
        """Their positions; the discrete ones' names; and the continuous ones' numbers."""
        scope = self.model.scope
        unobserved = (position for position in range(len(scope)) if position not in self.observed)
        positions = list(unobserved if names is None else self.model.positions(names))
        discrete = [scope[position].name for position in positions if scope[position].states]
        return positions, discrete, [self.split.slots[at] for at in positions if not scope[at].states]

    def groups(self, targets: Iterable[int], together: Collection[int] = ()) -> list[Group]:
        """Of the targets, the evidence and their ancestors. The nodes `together` share one."""
        split, hidden = self.split, np.isnan(self.values)
        needed, links = ~hidden, list(itertools.pairwise(together))
        needed[list(targets)] = True
        for node in split.flat.order[::-1].tolist():
            if needed[node]:
                needed[split.inputs(node)] = True
                links += [(node, parent) for parent in split.inputs(node) if hidden[parent]]
        ends = np.array(links, np.int64).reshape(-1, 2).T
        labels = csgraph.connected_components(sparse.coo_array((np.ones(len(links)), ends), (len(hidden),) * 2))[1]
        members: dict[int, list[int]] = {}
        for node in split.flat.order[needed[split.flat.order]].tolist():
            members.setdefault(labels[node], []).append(node)
        return list(map(self._group, members.values()))

    def solve(self, group: Group, pairs: tuple[Ints, Ints] = (NO_NODES, NO_NODES)) -> Posterior:
        """For each state of the group's switches, the last fastest."""
        cards = self.split.flat.cards[group.switches].tolist()
        if (count := math.prod(cards)) * len(self.values) > 16 * MOST_COMPONENTS or count > MOST_COMPONENTS:
            raise TooLarge(
                f"an exact answer is a mixture of {count:,} Gaussians, one for each state of "
                f"{listing(self.names(group))}. Observe some of these, or of the continuous variables."
            )
        codes = self.codes(count)
        codes[group.switches] = np.indices(cards).reshape(len(cards), count)
        return condition(self.split.flat, group.nodes, codes, np.tile(self.values, (count, 1)), pairs)

    def codes(self, count: int) -> Codes:
        codes = np.zeros((len(self.split.flat.cards), count), np.int32)
        codes[list(self.states)] = np.array(list(self.states.values()), np.int32)[:, None]
        return codes

    def names(self, group: Group) -> list[Name]:
        return [self.split.discrete.variables[switch] for switch in group.switches if self.split.discrete]

    def _group(self, nodes: list[int]) -> Group:
        switches = {switch for node in nodes for switch in self.split.switches(node)}
        return Group(np.array(nodes, np.int64), sorted(switches - self.states.keys()))


class Weighed:
    """The discrete part of a case. Each group's log density, or entry in `logs`, is a finding below its switches."""

    def __init__(self, case: Case, groups: list[Group], logs: list[Floats] | None = None) -> None:
        logs = [case.solve(group).log_densities for group in groups] if logs is None else logs
        self._case, self._weights = case, dict[tuple[int, ...], Floats]()
        self.network, self.evidence, self.log_scale = case.split.discrete, dict(case.findings), 0.0
        children: list[Table] = []
        for group, values in self._within_range(groups, logs):
            self.log_scale += (top := float(values.max()))
            # A likelihood too steep for one table is the product of several equal ones.
            copies = min(math.ceil((top - values[values > -math.inf].min()) / _WIDEST_LOGS), _MOST_COPIES)
            for _ in range(copies if self.network else 0):
                parents = list(map(self._case.model.variable, case.names(group)))
                chances = np.exp((values - top) / copies).reshape(list(map(len, parents)))
                child = Variable(f"\0{len(children)}", [False, True])
                children.append(Table(child, np.stack([1 - chances, chances], axis=-1), parents))
                self.evidence[child.name] = True
        if self.network and children:
            self.network = BayesianNetwork([*self.network.nodes, *children])

    def ask(self, question: Any, *arguments: Any, **keywords: Any) -> Any:
        return question(self.network, *arguments, evidence=self.evidence, **keywords, **self._case.keywords)

    def marginals(self, targets: list[Name]) -> dict[Name, Any]:
        """Always exact, as the continuous variables' posteriors are."""
        return (
            dict(queries.exact_marginals(self.network, self.evidence, targets, self._case.limits))
            if self.network
            else {}
        )

    def weights(self, group: Group) -> Floats:
        """The posterior of the group's switches."""
        if (key := tuple(group.switches)) not in self._weights:
            self._weights[key] = self.ask(queries.joint, self._case.names(group)).values.ravel() if key else np.ones(1)
        return self._weights[key]

    def _within_range(self, groups: list[Group], logs: list[Floats]) -> list[tuple[Group, Floats]]:
        """The very steepest likelihoods are multiplied first, and scaled by their greatest value that is possible."""
        mild, steep = list[tuple[Group, Floats]](), list[tuple[Group, Floats]]()
        for group, values in zip(groups, logs, strict=True):
            (mild if np.ptp(values) <= _MOST_COPIES * _WIDEST_LOGS else steep).append((group, values))
        if not steep:
            return mild
        whole = Group(NO_NODES, sorted({switch for group, _ in steep for switch in group.switches}))
        prior, cards = self.ask(queries.joint, self._case.names(whole)).values, self._case.split.flat.cards
        total = np.where(prior > 0, 0.0, -math.inf)
        for group, values in steep:
            total += values.reshape([cards[switch] if switch in group.switches else 1 for switch in whole.switches])
        return [*mild, (whole, total.ravel())]
