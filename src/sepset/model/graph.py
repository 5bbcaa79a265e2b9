"""Questions that a network's graph answers without its numbers."""

import itertools
from collections.abc import Container, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from sepset.model.diagrams import InfluenceDiagram
from sepset.model.dynamic import DynamicNetwork
from sepset.model.labels import plain
from sepset.model.networks import BayesianNetwork, Names, Network, checked_network
from sepset.model.nodes import Table
from sepset.model.variable import Name, Variable
from sepset.runtime.errors import DataError, ModelError, listing

Arcs = Iterable[tuple[Name, Name]]


class EquivalenceClass(NamedTuple):
    """What all graphs with the same independences share: `arcs` point one way in all, `edges` do not."""

    arcs: frozenset[tuple[Name, Name]]
    edges: frozenset[frozenset[Name]]


class Outline(NamedTuple):
    """What a picture of a model shows. A node is "chance", "continuous", "decision" or "utility"."""

    kinds: dict[Name, str]
    links: list[tuple[Name, Name]]
    directed: bool
    titles: Mapping[Name, str]
    places: Mapping[Name, tuple[float, float]]


def outline(model: Any) -> Outline:
    """Of a dynamic network, one slice with its parents in the slice before."""
    if isinstance(model, DynamicNetwork):
        return outline(model.step)._replace(titles=model.first.titles)
    network = model.chances if isinstance(model, InfluenceDiagram) else checked_network(model)
    kinds: dict[Name, str] = {own.name: "chance" if own.states else "continuous" for own in network.scope}
    if isinstance(model, InfluenceDiagram):
        kinds |= dict.fromkeys(model.decisions, "decision") | {own.name: "utility" for own in model.utilities}
    if directed := isinstance(network, BayesianNetwork):
        links = list(model.arcs)
    else:
        pairs = dict.fromkeys(pair for scope in scopes_of(network) for pair in itertools.combinations(sorted(scope), 2))
        links = [(network.variables[one], network.variables[other]) for one, other in pairs]
    return Outline(kinds, links, directed, model.titles, model.places)


def d_separated(model: BayesianNetwork, first: Names, second: Names, given: Names = ()) -> bool:
    """Whether the graph makes the two sets of variables independent, given the third."""
    families = scopes_of(_directed(model, "d-separation"))
    sources, goals, blocked = disjoint(model, first, second, given)
    kept = ancestors(model.parent_positions, sources | goals | blocked)
    return reached([families[position] for position in kept], sources, blocked).isdisjoint(goals)


def separated(model: Network, first: Names, second: Names, given: Names = ()) -> bool:
    """Whether `given` cuts every path between the two sets. In a Bayesian network this is d-separation."""
    if isinstance(model, BayesianNetwork):
        return d_separated(model, first, second, given)
    scopes, (sources, goals, blocked) = scopes_of(model), disjoint(model, first, second, given)
    return reached(scopes, sources, blocked).isdisjoint(goals)


def markov_blanket(model: Network, name: Name) -> frozenset[Name]:
    """The variables that, once observed, make `name` independent of all others."""
    scopes = scopes_of(model)
    centre = model.position(name)
    near = {position for scope in scopes if centre in scope for position in scope}
    return frozenset(model.variables[position] for position in near - {centre})


def moral_graph(model: Network) -> dict[Name, frozenset[Name]]:
    """Each variable's neighbours: those with which it shares a node's family, or a factor."""
    scopes = scopes_of(model)
    names = model.variables
    neighbours: dict[Name, set[Name]] = {name: set() for name in names}
    for scope in scopes:
        for one, other in itertools.permutations(scope, 2):
            neighbours[names[one]].add(names[other])
    return {name: frozenset(near) for name, near in neighbours.items()}


def equivalence_class(graph: BayesianNetwork | Arcs) -> EquivalenceClass:
    """The completed partially directed graph of a network or a list of arcs, by Chickering's (1995) labelling."""
    graph = graph if isinstance(graph, Network) else bare_network(graph)
    order = _directed(graph, "an equivalence class").topological_order
    rank = {position: number for number, position in enumerate(order)}
    parents = [set(positions) for positions in graph.parent_positions]
    compelled: list[set[int]] = [set() for _ in order]  # the parents whose arcs cannot turn
    for child in order:
        if parents[child]:
            latest = max(parents[child], key=rank.__getitem__)
            collider = parents[child] - parents[latest] - {latest}
            passed_on = compelled[latest] - parents[child]
            compelled[child] = parents[child] if collider or passed_on else compelled[latest]
    names = graph.variables
    arcs = frozenset((names[parent], names[child]) for child in order for parent in compelled[child])
    return EquivalenceClass(arcs, frozenset(frozenset(arc) for arc in graph.arcs if arc not in arcs))


def shd(first: BayesianNetwork | Arcs, second: BayesianNetwork | Arcs) -> int:
    """The structural Hamming distance: for how many pairs of variables two equivalence classes differ."""
    links = []
    for graph in (first, second):
        arcs, edges = equivalence_class(graph)
        links.append({frozenset(arc): arc for arc in arcs} | dict.fromkeys(edges, ()))
    return sum(links[0].get(pair) != links[1].get(pair) for pair in links[0].keys() | links[1].keys())


def checked_arcs(arcs: Any, role: str) -> list[tuple[Name, Name]]:
    listed = list(arcs) if isinstance(arcs, Iterable) and not isinstance(arcs, str) else [arcs]
    for arc in listed:
        if isinstance(arc, str | set | frozenset) or not hasattr(arc, "__len__") or len(arc) != 2:
            raise DataError(f"{role} must be a list of (parent, child) pairs, but holds {arc!r}")
    return [(plain(parent), plain(child)) for parent, child in listed]


def bare_network(arcs: Arcs) -> BayesianNetwork:
    """A network of one-state variables. One more, which no arc can name, lets the list be empty."""
    parents: dict[Name, dict[Variable, None]] = {"\0": {}}
    for parent, child in checked_arcs(arcs, "a graph, unless it is a network,"):
        parents.setdefault(parent, {})
        parents.setdefault(child, {})[Variable(parent, [0])] = None
    return BayesianNetwork(
        Table(Variable(name, [0]), np.ones([1] * (len(own) + 1)), list(own)) for name, own in parents.items()
    )


def _directed(model: Network, question: str) -> BayesianNetwork:
    if not isinstance(model, BayesianNetwork):
        raise ModelError(f"{question} needs a Bayesian network, not a {type(model).__name__}")
    return model


def scopes_of(model: Network) -> Sequence[Sequence[int]]:
    model = checked_network(model)
    if isinstance(model, BayesianNetwork):
        return [(*parents, child) for child, parents in enumerate(model.parent_positions)]
    return model.scope_positions


def disjoint(model: Network, *groups: Names) -> list[set[int]]:
    sets = [set(model.positions(group)) for group in groups]
    for one, other in itertools.combinations(sets, 2):
        if shared := sorted(one & other):
            raise DataError(f"the sets must not overlap, but two hold {listing(model.variables[p] for p in shared)}")
    return sets


def reached(scopes: Sequence[Sequence[int]], sources: set[int], blocked: set[int]) -> set[int]:
    """Where paths through shared scopes lead from the sources. They end at a blocked variable."""
    holders: dict[int, list[int]] = {}
    for number, scope in enumerate(scopes):
        for position in scope:
            holders.setdefault(position, []).append(number)
    seen, crossed, frontier = set(sources), set(), list(sources)
    while frontier:
        for number in holders.get(frontier.pop(), ()):
            if number not in crossed:
                crossed.add(number)
                frontier += set(scopes[number]) - seen - blocked
                seen.update(scopes[number])
    return seen


def ancestors(parents: Sequence[Iterable[int]], members: Iterable[int], done: Container[int] = ()) -> set[int]:
    """With the members themselves, and without going on from those that are `done`."""
    found, frontier = set(members), list(members)
    while frontier:
        frontier += (more := {at for at in parents[frontier.pop()] if at not in found and at not in done})
        found |= more
    return found


def descendants(model: BayesianNetwork, members: Iterable[int], done: Container[int] = ()) -> set[int]:
    return ancestors(model.child_positions, members, done)
