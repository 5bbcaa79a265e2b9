"""PC-stable (Colombo and Maathuis 2014): edges fall to tests of independence, whose outcomes direct the rest."""

import itertools
import time
from collections.abc import Callable, Iterator, Sequence

import numpy as np
from scipy import special

from sepset.learning.structure.cache import Cache
from sepset.learning.structure.rules import Graph, Rules, cell_count, graph_from
from sepset.runtime.arrays import Flags, Floats, Ints
from sepset.runtime.errors import TooLarge
from sepset.runtime.progress import Progress

_BATCH = 2048

_Test = tuple[int, tuple[int, ...]]  # a variable and what is given; it is tested against all others at once
_Tester = Callable[[Iterator[_Test]], Iterator[tuple[_Test, Floats]]]


def pc_stable(cache: Cache, rules: Rules, cards: Ints, most_cells: int, alpha: float, deadline: float) -> Graph:
    """A graph of the class that the tests point to. The cache scores likelihood, and all variables are of one kind."""

    def tested(tests: Iterator[_Test]) -> Iterator[tuple[_Test, Floats]]:
        # A test that is too large to count is not made, and so removes no edge.
        tests = (test for test in tests if cell_count(cards, (test[0], *test[1])) <= most_cells)
        while batch := list(itertools.islice(tests, _BATCH)):
            if time.monotonic() > deadline:
                raise TooLarge("the tests need more time than they may have (time_limit); set max_parents")
            yield from zip(batch, _p_values(cache, cards, batch), strict=True)

    linked, separators = _skeleton(tested, rules, alpha)
    return _directed(linked, _colliders(tested, linked, separators, alpha, rules.max_parents), rules)


def _p_values(cache: Cache, cards: Ints, tests: Sequence[_Test]) -> Floats:
    """Of the likelihood ratio."""
    freedom = np.ones((len(tests), 1))
    if len(cards):
        freedom = np.outer([(cards[x] - 1.0) * cell_count(cards, given) for x, given in tests], cards - 1)
    return special.chdtrc(np.maximum(freedom, 1), np.maximum(2 * cache.gains(tests), 0))


def _skeleton(tested: _Tester, rules: Rules, alpha: float) -> tuple[Flags, dict[tuple[int, int], tuple[int, ...]]]:
    linked, fixed = rules.allowed | rules.allowed.T, rules.required | rules.required.T
    separators = {}
    with Progress("Testing", rules.max_parents + 1) as progress:
        for size in range(rules.max_parents + 1):
            neighbours = graph_from(linked)  # as they are before any test of this size
            if max(map(len, neighbours)) <= size:
                break
            tests = (
                (x, given)
                for x, near in enumerate(neighbours)
                if len(near) > size
                for given in itertools.combinations(near, size)
            )
            for (x, given), p_values in tested(tests):
                for y in np.flatnonzero((p_values > alpha) & linked[x] & ~fixed[x]).tolist():
                    if y not in given:
                        linked[x, y] = linked[y, x] = False
                        separators[min(x, y), max(x, y)] = given
            progress.advance(1)
    return linked, separators


def _colliders(
    tested: _Tester, linked: Flags, separators: dict[tuple[int, int], tuple[int, ...]], alpha: float, largest: int
) -> list[tuple[int, int, int]]:
    """Each x -> z <- y, the surest first: z is outside the set that separates x and y best.

    The sets that compete are subsets of the neighbours of x or y, at most one larger than the first one found.
    """
    neighbours = graph_from(linked)
    triples = [
        (x, z, y)
        for z, near in enumerate(neighbours)
        for x, y in itertools.combinations(near, 2)
        if (x, y) in separators
    ]
    best = {(x, y): (alpha, separators[x, y]) for x, _, y in triples}
    partners: dict[int, list[int]] = {}
    for x, y in best:
        partners.setdefault(x, []).append(y)
        partners.setdefault(y, []).append(x)
    tests = (
        (x, given)
        for x, others in partners.items()
        for size in range(1 + min(1 + max(len(separators[min(x, y), max(x, y)]) for y in others), largest))
        for given in itertools.combinations(neighbours[x], size)
    )
    for (x, given), p_values in tested(tests):
        for y in partners[x]:
            pair = min(x, y), max(x, y)
            if len(given) <= len(separators[pair]) + 1 and best[pair][0] + 1e-9 < p_values[y] < 1:
                best[pair] = p_values[y], given
    found = [(x, z, y) for x, z, y in triples if z not in best[x, y][1]]
    return sorted(found, key=lambda triple: -round(best[triple[0], triple[2]][0], 9))


def _directed(linked: Flags, colliders: list[tuple[int, int, int]], rules: Rules) -> Graph:
    """Direct what the rules and colliders ask, short of a cycle, and the rest so as to make no new collider.

    The second part is Dor and Tarsi's: take away a variable that may be a sink. Where tests conflict, none may be;
    then the one that makes the fewest new colliders goes.
    """
    count = len(linked)
    arcs, descends = np.zeros((count, count), np.bool_), np.eye(count, dtype=np.bool_)

    def direct(child: int, parents: list[int]) -> None:
        if rules.allowed[child, parents].all() and not descends[parents, child].any():
            arcs[child, parents] = True
            descends[descends[:, child]] |= descends[parents].any(axis=0)

    for child, parent in [*np.argwhere(rules.required).tolist(), *np.argwhere(linked & ~rules.allowed.T).tolist()]:
        direct(child, [parent])
    for x, z, y in colliders:
        direct(z, [x, y])

    left = np.ones(count, np.bool_)

    def new_colliders(sink: int) -> int:
        near = np.flatnonzero(linked[sink] & left)
        return int(np.count_nonzero(~linked[near[~arcs[sink, near], None], near])) - int(
            np.count_nonzero(~arcs[sink, near])
        )

    for _ in range(count):
        sinks = np.flatnonzero(left & ~arcs[left].any(axis=0))[::-1].tolist()
        sink = next((sink for sink in sinks if not new_colliders(sink)), None)
        sink = min(sinks, key=new_colliders) if sink is None else sink
        left[sink] = False
        arcs[sink] = linked[sink] & left & rules.allowed[sink]
    return graph_from(arcs)
