"""Hill climbing over arcs: add, remove or reverse the one that gains most. At a peak, a tabu list leads on."""

import math
import time
from typing import NamedTuple

import numpy as np

from sepset.learning.structure.cache import NOBODY, Cache, Sets, copy_set, toggle
from sepset.learning.structure.rules import Graph, Rules, graph_of, list_gains, parent_lists
from sepset.runtime.arrays import Flags, Floats, Ints
from sepset.runtime.compilation import inlined, lean_kernel, subroutine, undispatched
from sepset.runtime.progress import Progress

_STEP, _BEST_STEP = range(2)
_SCORE, _BEST_SCORE = range(2)
_STEPS_A_CALL = 200


class _Climb(NamedTuple):
    parents: Ints
    best: Ints  # the parents in the best graph so far
    gains: Floats  # by child and parent: of adding the arc, or of removing it
    top_gains: Floats  # of each child
    stale: Flags  # the children whose gains are not up to date
    frozen_until: Ints  # by pair of variables: the step from which it may change again
    ancestors: Ints  # a row of bits for each variable
    stack: Ints
    steps: Ints
    scores: Floats


def climb(cache: Cache, rules: Rules, start: Graph, patience: int, tenure: int, deadline: float) -> Graph:
    """The best graph seen. The climb ends after `patience` steps that find no better one."""
    count, parents = cache.variables, parent_lists(start)
    state = _Climb(
        parents=parents,
        best=parents.copy(),
        gains=np.empty((count, count)),
        top_gains=np.empty(count),
        stale=np.ones(count, np.bool_),
        frozen_until=np.zeros((count, count), np.int64),
        ancestors=np.empty((count, count // 64 + 1), np.int64),
        stack=np.empty(2 * count, np.int64),
        steps=np.zeros(2, np.int64),
        scores=np.zeros(2),
    )
    with Progress("Climbing", 2 * count + patience) as progress:
        while _advance(cache.sets, rules, state, patience, tenure, cache.tolerance) and time.monotonic() < deadline:
            cache.fill()
            progress.advance(1)
    return graph_of(state.best)


@undispatched
@lean_kernel
def _advance(sets: Sets, rules: Rules, state: _Climb, patience: int, tenure: int, tolerance: float) -> bool:
    """Take some steps. False once the climb is over."""
    steps, scores = state.steps, state.scores
    for _ in range(_STEPS_A_CALL):
        if not _update_gains(sets, rules, state):
            return True
        _find_ancestors(state)
        gain, child, parent, reverse = _best_move(state, tolerance)
        better = scores[_SCORE] + gain > scores[_BEST_SCORE] + tolerance
        if child == NOBODY or not (better or steps[_STEP] - steps[_BEST_STEP] < patience):
            return False
        toggle(state.parents[child], parent)
        state.stale[child] = True
        if reverse:
            toggle(state.parents[parent], child)
            state.stale[parent] = True
        steps[_STEP] += 1
        scores[_SCORE] += gain
        if better:
            steps[_BEST_STEP], scores[_BEST_SCORE] = steps[_STEP], scores[_SCORE]
            for variable in range(len(state.parents)):
                copy_set(state.parents[variable], state.best[variable])
        else:
            state.frozen_until[child, parent] = state.frozen_until[parent, child] = steps[_STEP] + tenure
    return True


@subroutine
def _update_gains(sets: Sets, rules: Rules, state: _Climb) -> bool:
    known = True
    for child in range(len(state.stale)):
        if not state.stale[child]:
            continue
        gains = state.gains[child]
        if math.isnan(list_gains(sets, rules, child, state.parents[child], gains)):
            known = False
            continue
        state.stale[child], state.top_gains[child] = False, -math.inf
        for gain in gains:
            state.top_gains[child] = max(state.top_gains[child], gain)
    return known


@subroutine
def _find_ancestors(state: _Climb) -> None:
    count, ancestors = len(state.parents), state.ancestors
    stack, visited = state.stack[:count], state.stack[count:]  # how many of a variable's parents were visited
    for variable in range(count):
        visited[variable] = 0
        for word in range(ancestors.shape[1]):
            ancestors[variable, word] = 0
    for root in range(count):
        stack[0], top = root, 0
        while top >= 0:
            child = stack[top]
            if visited[child] == state.parents[child, 0]:
                top -= 1
                continue
            parent = state.parents[child, visited[child] + 1]
            if visited[parent] < state.parents[parent, 0]:
                top += 1
                stack[top] = parent
                continue
            visited[child] += 1
            for word in range(ancestors.shape[1]):
                ancestors[child, word] |= ancestors[parent, word]
            ancestors[child, parent >> 6] |= 1 << (parent & 63)


@inlined
def _descends(ancestors: Ints, variable: int, ancestor: int) -> bool:
    return bool(ancestors[variable, ancestor >> 6] >> (ancestor & 63) & 1)


@subroutine
def _best_move(state: _Climb, tolerance: float) -> tuple[float, int, int, bool]:
    """Its gain, the arc's child and parent, and whether it is reversed. A frozen pair may change for a record."""
    best, step = (-math.inf, NOBODY, NOBODY, False), state.steps[_STEP]
    record = state.scores[_BEST_SCORE] - state.scores[_SCORE] + tolerance
    for child in range(len(state.parents)):
        parents, gains, frozen_until = state.parents[child], state.gains[child], state.frozen_until[child]
        for other in range(len(gains) if state.top_gains[child] > best[0] + tolerance else 0):
            gain = gains[other]
            if gain > best[0] + tolerance and (frozen_until[other] <= step or gain > record):  # noqa: SIM102
                if not _descends(state.ancestors, other, child):
                    best = gain, child, other, False
        for place in range(1, parents[0] + 1):
            parent = parents[place]
            gain = gains[parent] + state.gains[parent, child]
            if gain > best[0] + tolerance and (frozen_until[parent] <= step or gain > record):
                detour = False
                for other in parents[1 : parents[0] + 1]:
                    detour |= _descends(state.ancestors, other, parent)
                if not detour:
                    best = gain, child, parent, True
    return best
