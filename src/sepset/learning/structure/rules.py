"""Which graphs a search may return."""

import graphlib
import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from sepset.learning.structure.cache import MAX_PARENTS, NOBODY, UNKNOWN, Sets, find, listed_sets
from sepset.model.graph import Arcs, checked_arcs
from sepset.model.networks import Names, Network
from sepset.model.variable import Name, Variable
from sepset.runtime.arrays import Flags, Floats, Ints
from sepset.runtime.compilation import vector_kernel
from sepset.runtime.errors import DataError, ModelError, UnknownLabel

Graph = list[tuple[int, ...]]  # each variable's parents


class Rules(NamedTuple):
    """The matrices go by child, and then by parent. A required arc is allowed, and its reverse is not."""

    allowed: Flags
    required: Flags
    max_parents: int

    def least_graph(self) -> Graph:
        return graph_from(self.required)

    def forbidding(self, arcs: Flags) -> "Rules":
        return self._replace(allowed=self.allowed & ~arcs | self.required)

    def only(self, graph: Graph) -> "Rules":
        return self.forbidding(np.array([~np.isin(np.arange(len(graph)), parents) for parents in graph]))


def rules_for(
    scope: Network, required: Arcs, forbidden: Arcs, tiers: Iterable[Names], max_parents: int | None
) -> Rules:
    """No arc leads from a later tier to an earlier one, nor from a continuous variable to a discrete one."""
    count, names = len(scope.scope), scope.variables
    allowed, needed = ~np.eye(count, dtype=np.bool_), np.zeros((count, count), np.bool_)
    allowed[: count - len(scope.continuous), count - len(scope.continuous) :] = False
    for parent, child in checked_arcs(forbidden, "forbidden"):
        allowed[position_in(scope, child), position_in(scope, parent)] = False
    levels = np.full(count, np.nan)
    for level, tier in enumerate(tiers):
        for name in [tier] if isinstance(tier, str | int) else tier:
            if levels[position_in(scope, name)] >= 0:
                raise DataError(f"{name!r} is in two tiers")
            levels[position_in(scope, name)] = level
    allowed &= ~(levels[:, None] < levels)
    for parent, child in checked_arcs(required, "required"):
        if not allowed[arc := (position_in(scope, child), position_in(scope, parent))]:
            cause = (
                "a discrete variable has no continuous parents"
                if scope.scope[arc[0]].states and not scope.scope[arc[1]].states
                else "it is forbidden, or goes against the tiers, or is a loop"
            )
            raise DataError(f"the arc {parent!r} -> {child!r} is required, but {cause}")
        needed[arc] = True
    rules = Rules(allowed & ~needed.T, needed, min(MAX_PARENTS, count if max_parents is None else max_parents))
    if needed.any():
        if (most := int(needed.sum(axis=1).max())) > rules.max_parents:
            name = names[int(needed.sum(axis=1).argmax())]
            raise DataError(
                f"{name!r} has {most} required parents, but may have only {rules.max_parents} (max_parents)"
            )
        refuse_cycle(scope, rules.least_graph(), "the required arcs")
    return rules


def refuse_cycle(scope: Network, graph: Graph, role: str) -> None:
    try:
        order_of(graph)
    except graphlib.CycleError as error:
        cycle = " -> ".join(repr(scope.variables[position]) for position in error.args[1])
        raise ModelError(f"{role} form a cycle: {cycle}") from None


def refuse_continuous_parent(parent: Variable, child: Variable) -> None:
    if child.states and not parent.states:
        names = f"{child.name!r} cannot have the continuous parent {parent.name!r}"
        raise DataError(f"the discrete variable {names}; reverse the arc, or bin the parent (columns)")


def position_in(scope: Network, name: Name) -> int:
    """Names are found as a table's headers are."""
    if len(found := scope.index.matches(name, loose=True)) != 1:
        raise UnknownLabel(
            f"{name!r} is no column that is modelled. {scope.index.advice(name, 'variables', loose=True)}"
        )
    return found[0]


@vector_kernel
def list_gains(sets: Sets, rules: Rules, child: int, parents: Ints, gains: Floats) -> float:
    """What the child gains if each other variable joins or leaves its parents. Returns its score, or else NaN."""
    given, whole = find(sets, parents, NOBODY), find(sets, parents, child)
    if given == UNKNOWN or whole == UNKNOWN:
        return math.nan
    allowed, more, fewer, room = (
        rules.allowed[child],
        sets.changes[whole],
        sets.changes[given],
        parents[0] < rules.max_parents,
    )
    for other in range(len(gains)):
        gains[other] = more[other] - fewer[other] if room & allowed[other] & (more[other] > -math.inf) else -math.inf
    for parent in parents[1 : parents[0] + 1]:
        gains[parent] = -math.inf if rules.required[child, parent] else more[parent] - fewer[parent]
    return float(fewer[child])


def cell_count(cards: Ints, variables: Iterable[int]) -> int:
    """Of a table over those of the variables that are discrete, which are numbered first."""
    return math.prod(int(cards[variable]) for variable in variables if variable < len(cards))


def order_of(graph: Graph) -> list[int]:
    """Parents first."""
    return list(graphlib.TopologicalSorter(dict(enumerate(graph))).static_order())


def graph_from(arcs: Flags) -> Graph:
    graph: Graph = [()] * len(arcs)
    for child, parent in np.argwhere(arcs).tolist():
        graph[child] += (parent,)
    return graph


def parent_lists(graph: Graph) -> Ints:
    """In the layout of `Sets.members`, with room for any number of parents that a search may give."""
    return listed_sets(map(sorted, graph), min(len(graph), MAX_PARENTS + 1) + 1)


def graph_of(parents: Ints) -> Graph:
    return [tuple(listed[1 : listed[0] + 1]) for listed in parents.tolist()]
