"""The best graph of all, by dynamic programming over sets of variables (Silander and Myllymäki 2006)."""

import math
import time

import numpy as np

from sepset.learning.structure.cache import Cache
from sepset.learning.structure.rules import Graph, Rules
from sepset.runtime.arrays import Flags, Floats, Ints
from sepset.runtime.compilation import lean_kernel, vector_kernel
from sepset.runtime.errors import TooLarge
from sepset.runtime.memory import require_memory
from sepset.runtime.progress import Progress
from sepset.runtime.threads import parallel_map

MAX_VARIABLES = 24
_BATCH = 1024


def best_graph(cache: Cache, rules: Rules, cards: Ints, most_cells: int, deadline: float) -> Graph:
    """A set is a number here, with a bit for each variable."""
    count = cache.variables
    if count > MAX_VARIABLES:
        raise TooLarge(f"an exact search takes at most {MAX_VARIABLES} variables, not {count}; choose another method")
    require_memory(4 * (count + 12) << count, f"an exact search over {count} variables")
    cells = np.ones(1)
    for card in (states := [*cards.tolist(), *[1] * (count - len(cards))]):
        cells = np.concatenate([cells, card * cells])
    scores = _all_scores(cache, rules.max_parents + 1, cells * min(states) <= most_cells, deadline)
    bits = 1 << np.arange(count)
    allowed, required = (rules.allowed @ bits).tolist(), (rules.required @ bits).tolist()
    best = np.empty((count, 1 << count - 1))

    def choose(child: int) -> None:
        _best_parents(scores, child, allowed[child], required[child], rules.max_parents, best[child])

    parallel_map(choose, range(count))
    totals, sinks = np.zeros(1 << count), np.zeros(1 << count, np.int64)
    _best_sinks(best, cache.tolerance, totals, sinks)
    graph: Graph = [()] * count
    left = (1 << count) - 1
    while left:
        child = int(sinks[left])
        parents = left = left ^ 1 << child
        for bit in bits.tolist():
            if best[child, _without(parents & ~bit, child)] >= best[child, _without(left, child)] - cache.tolerance:
                parents &= ~bit
        graph[child] = tuple(np.flatnonzero(parents & bits).tolist())
    return graph


def _all_scores(cache: Cache, largest: int, may_grow: Flags, deadline: float) -> Floats:
    """f of each set, or -inf. A scored set gives all those with one more variable, so only a few need scoring."""
    count = cache.variables
    scores, covered = np.full(1 << count, math.nan), np.zeros(1 << count, np.bool_)
    scores[0], bits = 0.0, 1 << np.arange(count)
    sizes = np.bitwise_count(np.arange(1 << count))
    with Progress("Scoring", int(may_grow.sum())) as progress:
        for size in range(min(largest, count)):
            level = np.flatnonzero((sizes == size) & (may_grow | (size == 0)))
            open_sets = level[scores[level] > -math.inf]
            chosen = open_sets[: _choose_covers(open_sets, count, covered)]
            for start in range(0, len(chosen), _BATCH):
                if time.monotonic() > deadline:
                    raise TooLarge("an exact search needs more time than it may have (time_limit); set max_parents")
                sets = chosen[start : start + _BATCH, None]
                changes = cache.changes([bit for bit in range(count) if one >> bit & 1] for one in sets[:, 0].tolist())
                joining = sets & bits == 0
                scores[(sets | bits)[joining]] = (scores[sets] + changes)[joining]
            progress.advance(len(level))
    return np.nan_to_num(scores, nan=-math.inf, neginf=-math.inf)


@lean_kernel
def _choose_covers(sets: Ints, count: int, covered: Flags) -> int:
    """Move to the front some sets that leave no set of one more variable uncovered. Returns how many they are."""
    chosen = 0
    for least in (count // 3, count // 6, 1):
        for place in range(chosen, len(sets)):
            one, fresh = sets[place], 0
            for bit in range(count):
                fresh += not (one >> bit & 1 or covered[one | 1 << bit])
            if fresh >= max(least, 1):
                for bit in range(count):
                    covered[one | 1 << bit] = True
                sets[place], sets[chosen], chosen = sets[chosen], one, chosen + 1
    return chosen


@lean_kernel
def _without(one: int, child: int) -> int:
    """The set's number among those that lack the child."""
    return one >> child + 1 << child | one & (1 << child) - 1


@vector_kernel
def _best_parents(scores: Floats, child: int, allowed: int, required: int, most: int, best: Floats) -> None:
    """The child's best score with parents from each set of the other variables."""
    for number in range(len(best)):
        parents = number >> child << child + 1 | number & (1 << child) - 1
        size, rest = 0, parents
        while rest:
            size, rest = size + 1, rest & rest - 1
        fits = size <= most and not parents & ~allowed and parents & required == required
        whole = scores[parents | 1 << child]
        best[number] = whole - scores[parents] if fits and whole > -math.inf else -math.inf
    step = 1
    while step < len(best):
        for start in range(0, len(best), 2 * step):
            fewer, more = best[start:], best[start + step : start + 2 * step]
            for place in range(step):
                more[place] = max(more[place], fewer[place])
        step *= 2


@lean_kernel
def _best_sinks(best: Floats, tolerance: float, totals: Floats, sinks: Ints) -> None:
    """For each set, the best score of a graph over it, and a variable that has no children there."""
    for one in range(1, len(totals)):
        totals[one] = -math.inf
        for child in range(len(best) - 1, -1, -1):
            if one >> child & 1:
                total = totals[one ^ 1 << child] + best[child, _without(one, child)]
                if total > totals[one] + tolerance:
                    totals[one], sinks[one] = total, child
