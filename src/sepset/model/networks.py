"""Bayesian and Markov networks. They validate themselves once and hold no algorithm."""

import copy
import functools
import graphlib
import types
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self

from sepset.model.factor import Factor, distinct_variables
from sepset.model.frozen import Frozen, float_array
from sepset.model.labels import Label, LabelIndex, checked_label
from sepset.model.nodes import Node
from sepset.model.variable import Name, Variable, checked_variables
from sepset.runtime.errors import DataError, ModelError, UnknownLabel

Names = Name | Iterable[Name]


class Network(Frozen):
    """A distribution over named variables."""

    name: str
    variables: tuple[Name, ...]
    scope: tuple[Variable, ...]  # the same variables, with their states
    index: LabelIndex
    continuous: tuple[int, ...]  # the positions of the variables that have no states
    derived: dict[str, Any]  # what other layers work out once for a model; no part of its value
    missing: tuple[Label, ...] = ()  # further marks of an empty cell in its tables; nor are these
    learned: bool = False  # whether a search chose its arcs, which then need not be causes; nor is this
    report: Any = None  # how `fit` or `learn` made it; nor is this
    titles: Mapping[Name, str] = types.MappingProxyType({})  # what a picture shows in place of a name; nor these
    places: Mapping[Name, tuple[float, float]] = types.MappingProxyType({})  # centres, rightwards and downwards

    def _set_scope(self, scope: Iterable[Variable], name: str) -> None:
        scope = tuple(scope)
        if not scope:
            raise ModelError("a network needs at least one variable")
        names = tuple(variable.name for variable in scope)
        index = LabelIndex(names, "the names of a network's variables")
        continuous = tuple(position for position, variable in enumerate(scope) if not variable.states)
        self._set(name=str(name), variables=names, scope=scope, index=index, continuous=continuous, derived={})

    def position(self, name: Name) -> int:
        """Where the variable stands in `variables`."""
        matches = self.index.matches(name.name if isinstance(name, Variable) else name)
        if len(matches) != 1:
            raise UnknownLabel(f"the model has no variable {name!r}. {self.index.advice(name, 'variables')}")
        return matches[0]

    def positions(self, names: Names | None) -> tuple[int, ...]:
        """The positions of one name or several. A set comes out in the model's order."""
        if names is None:
            return ()
        if isinstance(names, str) or not isinstance(names, Iterable):
            return (self.position(names),)
        if isinstance(names, Mapping):
            raise DataError(f"a list of variables belongs here, not a mapping; is {names!r:.60} meant as the evidence?")
        positions = [self.position(name) for name in names]
        if len(set(positions)) < len(positions):
            repeated = next(position for position in positions if positions.count(position) > 1)
            raise DataError(f"{self.variables[repeated]!r} is named twice")
        return tuple(sorted(positions) if isinstance(names, set | frozenset) else positions)

    def variable(self, name: Name) -> Variable:
        return self.scope[self.position(name)]

    def states(self, name: Name) -> tuple[Label, ...]:
        return self.variable(name).states

    def with_origin(self, missing: Iterable[Label], report: object = None, learned: bool = False) -> Self:
        other = copy.copy(self)
        marks = tuple(checked_label(mark, "a mark of a missing cell") for mark in missing)
        other._set(missing=marks, report=report, learned=learned)
        return other

    def with_drawing(self, titles: Mapping[Any, str] | None = None, places: Mapping[Any, Any] | None = None) -> Self:
        """With these titles and places for its nodes. None keeps what it has."""
        other, points = copy.copy(self), {}
        for name, place in (self.places if places is None else places).items():
            point = float_array(place, f"the place of {name!r}")
            if point.shape != (2,) or not abs(point).max() < 1e9:
                raise ModelError(f"the place of {name!r} must be two finite numbers, not {place!r}")
            points[self._node_name(name)] = tuple(point.tolist())
        texts = {
            self._node_name(name): str(title) for name, title in (self.titles if titles is None else titles).items()
        }
        other._set(titles=texts, places=points)
        return other

    def _node_name(self, name: Name) -> Name:
        return self.variables[self.position(name)]

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "derived": {}}


class Scope(Network):
    """Variables whose distribution is yet to be learned."""

    def __init__(self, variables: Iterable[Variable]) -> None:
        self._set_scope(variables, "")


class BayesianNetwork(Network):
    """A node for each variable, with no cycle among them."""

    nodes: tuple[Node, ...]
    parent_positions: tuple[tuple[int, ...], ...]
    topological_order: tuple[int, ...]  # positions, parents first

    def __init__(self, nodes: Iterable[Node], name: str = "") -> None:
        nodes = tuple(nodes) if isinstance(nodes, Iterable) else (nodes,)
        for node in nodes:
            if not isinstance(node, Node):
                raise ModelError(f"a Bayesian network is made of nodes such as Table, not {node!r}")
        self._set_scope((node.variable for node in nodes), name)
        positions = self.index.exact
        for node in nodes:
            for parent in node.parents:
                if parent.name not in positions:
                    raise ModelError(f"{parent.name!r} is a parent of {node.variable.name!r} but has no node")
        distinct_variables([*self.scope, *(parent for node in nodes for parent in node.parents)])
        parents = tuple(tuple(positions[parent.name] for parent in node.parents) for node in nodes)
        self._set(
            nodes=nodes, parent_positions=parents, topological_order=sorted_topologically(parents, self.variables)
        )

    @functools.cached_property
    def arcs(self) -> tuple[tuple[Name, Name], ...]:
        """(parent, child) pairs."""
        return tuple((parent.name, node.variable.name) for node in self.nodes for parent in node.parents)

    @functools.cached_property
    def child_positions(self) -> tuple[tuple[int, ...], ...]:
        children: list[list[int]] = [[] for _ in self.nodes]
        for child, parents in enumerate(self.parent_positions):
            for parent in parents:
                children[parent].append(child)
        return tuple(map(tuple, children))

    def node(self, name: Name) -> Node:
        return self.nodes[self.position(name)]

    def parents(self, name: Name) -> tuple[Name, ...]:
        return tuple(parent.name for parent in self.node(name).parents)

    def children(self, name: Name) -> tuple[Name, ...]:
        return tuple(self.variables[child] for child in self.child_positions[self.position(name)])

    @property
    def factors(self) -> tuple[Factor, ...]:
        """Every node's whole table."""
        return tuple(node.factor() for node in self.nodes)

    def _identity(self) -> tuple[Any, ...]:
        return self.name, self.nodes

    def __repr__(self) -> str:
        title = f" {self.name!r}" if self.name else ""
        return f"<BayesianNetwork{title}: {len(self.nodes):,} variables, {len(self.arcs):,} arcs>"


class MarkovNetwork(Network):
    """The normalised product of any factors.

    `variables` sets the order of the variables, and may hold some that are in no factor.
    """

    factors: tuple[Factor, ...]
    scope_positions: tuple[tuple[int, ...], ...]  # of each factor

    def __init__(self, factors: Iterable[Factor], variables: Iterable[Variable] = (), name: str = "") -> None:
        factors = tuple(factors) if isinstance(factors, Iterable) else (factors,)
        for factor in factors:
            if not isinstance(factor, Factor):
                raise ModelError(f"a Markov network is made of Factor objects, not {factor!r}")
        declared = checked_variables(variables, "the network's variables")
        self._set_scope(distinct_variables([*declared, *(v for f in factors for v in f.scope)]), name)
        positions = self.index.exact
        scopes = tuple(tuple(positions[variable.name] for variable in factor.scope) for factor in factors)
        self._set(factors=factors, scope_positions=scopes)

    def _identity(self) -> tuple[Any, ...]:
        return self.name, self.scope, self.factors

    def __repr__(self) -> str:
        title = f" {self.name!r}" if self.name else ""
        return f"<MarkovNetwork{title}: {len(self.scope):,} variables, {len(self.factors):,} factors>"


def sorted_topologically(parents: Iterable[Iterable[int]], names: Sequence[Name]) -> tuple[int, ...]:
    try:
        return tuple(graphlib.TopologicalSorter(dict(enumerate(parents))).static_order())
    except graphlib.CycleError as error:
        cycle = " -> ".join(repr(names[position]) for position in error.args[1])
        raise ModelError(f"the arcs form a cycle: {cycle}") from None


def checked_network(model: object) -> BayesianNetwork | MarkovNetwork:
    if not isinstance(model, BayesianNetwork | MarkovNetwork):
        makers = {"DynamicNetwork": "; unroll makes one of it", "InfluenceDiagram": "; follow makes one of it"}
        advice = makers.get(type(model).__name__, "")
        raise ModelError(f"expected a network, such as sepset.load returns, not a {type(model).__name__}{advice}")
    return model
