"""The best tree (Chow and Liu), and the best tree beside a class that is a parent of all (TAN)."""

import numpy as np

from sepset.learning.structure.cache import Cache
from sepset.learning.structure.rules import Graph, Rules
from sepset.runtime.arrays import Floats


def best_tree(cache: Cache, rules: Rules, hub: int | None) -> Graph:
    """Each variable has at most one parent besides the `hub`. With the likelihood for a score, it spans all it may."""
    count = cache.variables
    given = [(hub,) if hub is not None and rules.allowed[child, hub] else () for child in range(count)]
    gains = np.where(rules.allowed, cache.gains(list(enumerate(given))), -np.inf)
    required = rules.required.copy()
    if hub is not None:
        gains[hub] = gains[:, hub] = -np.inf
        required[:, hub] = False
    gains[[len(parents) >= rules.max_parents for parents in given]] = -np.inf
    # All trees with the same edges score the same. Rounding, and then the roots' weights, pick one of them.
    symmetric = np.isclose(gains, gains.T, rtol=0, atol=cache.tolerance)
    gains = np.round(np.where(symmetric, np.maximum(gains, gains.T), gains) / cache.tolerance)
    roots = -np.arange(count) / (2 * count)
    fixed = required.any(axis=1)
    gains[fixed], roots[fixed] = np.where(required[fixed], 0.0, -np.inf), -np.inf
    parents = _best_branching(np.column_stack([gains, roots]))
    return [
        tuple(sorted({*given[child], *np.flatnonzero(required[child]).tolist(), parent} - {count}))
        for child, parent in enumerate(parents)
    ]


def _best_branching(weights: Floats) -> list[int]:
    """Chu and Liu's, or Edmonds', algorithm. `weights` goes by child and parent; the last parent stands for none.

    Each group takes its best arc. A cycle becomes one group, whose arcs are worth what they gain on those they replace.
    """
    count = len(weights)
    rows = dict(enumerate(weights))  # of each group
    heads = {group: np.full(count + 1, group) for group in rows}  # the child of its best arc from each parent
    groups, above = np.arange(count + 1), dict[int, int]()
    taken: dict[int, tuple[int, int]] = {}
    rooted, fresh = {count}, count + 1
    for start in range(count):
        path = [int(groups[start])]
        while path[-1] not in rooted:
            group = path[-1]
            parent = int(np.where(groups == group, -np.inf, rows[group]).argmax())
            taken[group], rows[group] = (int(heads[group][parent]), parent), rows[group] - rows[group][parent]
            if (source := int(groups[parent])) not in path:
                path.append(source)
                continue
            cycle = path[path.index(source) :]
            stacked = np.array([rows.pop(member) for member in cycle])
            heads[fresh] = np.array([heads.pop(member) for member in cycle])[
                stacked.argmax(axis=0), np.arange(count + 1)
            ]
            rows[fresh], groups[np.isin(groups, cycle)] = stacked.max(axis=0), fresh
            above |= dict.fromkeys(cycle, fresh)
            path[-len(cycle) :], fresh = [fresh], fresh + 1
        rooted.update(path)
    parents, replaced = [count] * count, set()
    for group in sorted(taken, reverse=True):
        if group not in replaced:
            inner, parents[taken[group][0]] = taken[group]
            while inner != group:
                replaced.add(inner)
                inner = above[inner]
    return parents
