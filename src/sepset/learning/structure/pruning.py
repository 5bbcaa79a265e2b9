"""Fewer arcs, where a graph has too many parents or would be too costly to query."""

import heapq
import math

import numpy as np

from sepset.inference.exact.flat import FlatModel
from sepset.inference.exact.planner import sketch
from sepset.inference.exact.simplify import MARGINALS, Question
from sepset.learning.structure.cache import Cache
from sepset.learning.structure.rules import Graph, Rules, cell_count, order_of
from sepset.runtime.arrays import Ints, starts_of
from sepset.runtime.progress import Progress

_COMPONENT_NANOSECONDS = 2e3  # for each Gaussian of a mixture, and each of its variables
_TRIES = 8  # for each variable


def within_parent_limit(cache: Cache, rules: Rules, graph: Graph, cards: Ints, most_cells: int) -> Graph:
    """Each variable keeps its required parents, and those that gain most on their own."""
    pruned = rules.least_graph()
    for (child, parents), gains in zip(
        enumerate(graph), cache.gains([(child, ()) for child in range(len(graph))]), strict=True
    ):
        for parent in sorted(set(parents) - set(pruned[child]), key=lambda parent: (-round(gains[parent], 6), parent)):
            cells = cell_count(cards, (child, parent, *pruned[child]))
            if len(pruned[child]) < rules.max_parents and cells <= most_cells:
                pruned[child] = tuple(sorted((*pruned[child], parent)))
    return pruned


def narrowed(cache: Cache, rules: Rules, graph: Graph, cards: Ints, seconds: float) -> Graph:
    """A graph with the same order, built up by the best arcs that keep all its marginals within the time."""
    ranks = np.argsort(order_of(graph))
    allowed, pruned = rules.allowed & (ranks[:, None] > ranks) & ~rules.required, rules.least_graph()
    offers: list[tuple[float, int, int]] = []

    def offer(child: int) -> None:
        gains = np.where(allowed[child], cache.gains([(child, pruned[child])])[0], -math.inf).round(6)
        if gains.max() > cache.tolerance and len(pruned[child]) < rules.max_parents:
            heapq.heappush(offers, (-gains.max(), child, int(gains.argmax())))

    for child in range(len(graph)):
        offer(child)
    refusals = 0
    with Progress("Narrowing", _TRIES * len(graph)) as progress:
        while offers and refusals < _TRIES * len(graph):
            _, child, parent = heapq.heappop(offers)
            before, allowed[child, parent] = pruned[child], False
            pruned[child] = tuple(sorted((*before, parent)))
            if query_seconds(pruned, cards) > seconds:
                pruned[child], refusals = before, refusals + 1
                progress.advance(1)
            offer(child)
    return pruned


def query_seconds(graph: Graph, cards: Ints) -> float:
    """By the engine's cost model, for its first plan, which a search for a better one only improves."""
    count = len(cards)
    scopes = [(*parents, child) for child, parents in enumerate(graph[:count])]
    nanoseconds = 0.0
    for members, switches in _continuous_groups(graph, count):
        nanoseconds += _COMPONENT_NANOSECONDS * len(members) * (cell_count(cards, switches) - 1)
        scopes.append(tuple(switches))
    if not count:
        return 0.0
    flat = FlatModel(
        cards=cards,
        first_state=starts_of(cards.tolist()),
        first_slot=starts_of(map(len, scopes)),
        scopes=np.array([variable for scope in scopes for variable in scope], np.int64),
        first_cell=np.zeros(len(scopes) + 1, np.int64),
        cells=np.empty(0),
        has_zero=np.zeros(len(scopes), np.bool_),
        directed=False,
    )
    question = Question(MARGINALS, np.arange(count), np.zeros(count, np.int64), cards, 1)
    return (nanoseconds + sketch(flat, question).nanoseconds) / 1e9


def _continuous_groups(graph: Graph, first: int) -> list[tuple[set[int], set[int]]]:
    """The continuous variables that arcs connect, with their discrete parents."""
    groups = {node: ({node}, {p for p in graph[node] if p < first}) for node in range(first, len(graph))}
    for node in groups:
        for parent in graph[node]:
            if parent >= first and (kept := groups[parent]) is not (merged := groups[node]):
                kept[0].update(merged[0])
                kept[1].update(merged[1])
                groups.update(dict.fromkeys(merged[0], kept))
    return [group for node, group in groups.items() if node == min(group[0])]
