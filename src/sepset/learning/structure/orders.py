"""Iterated local search over orders of the variables, after BOSS (Andrews et al. 2023) and FLOP (Wienöbst et al. 2025).

Each variable takes its parents from those before it. A *move* slides one variable through the whole order and
leaves it where the graph scores best. A *round* forces a few neighbours to other places, moves the variables around
them until none gains, and is undone if the graph got worse.
"""

import math
import time
from typing import NamedTuple

import numpy as np

from sepset.learning.structure.cache import NOBODY, Cache, Sets, copy_set, holds, toggle
from sepset.learning.structure.rules import Graph, Rules, graph_of, list_gains, order_of, parent_lists
from sepset.runtime.arrays import Flags, Floats, Ints, Records
from sepset.runtime.compilation import lean_kernel, subroutine, undispatched
from sepset.runtime.progress import Progress
from sepset.runtime.random import uniform

_ANYWHERE = -1
_MOVES_A_CALL = 500
_MOST_KICKS = 4

_CONTROL = np.dtype(
    [
        ("key", np.int64),  # of its random stream,
        ("draws", np.int64),  # and the position in that
        ("settled", np.int64),  # how many variables have had their first parents chosen
        ("head", np.int64),  # of the queue of variables to move
        ("tail", np.int64),
        ("kicks", np.int64),  # forced moves left in this round
        ("kicked", np.int64),  # the variable of the next one
        ("rounds", np.int64),
        ("work", np.int64),  # parent sets looked at, by the moves that were made,
        ("looked", np.int64),  # and by the one being tried
        ("tolerance", np.float64),
    ]
)


class Effort(NamedTuple):
    work: float  # no round starts after this many looks at a parent set
    hopeless: float  # a variable slides no further once the graph has lost this much
    lookahead: int  # how many later moves note the sets that they would need; it changes no result


class _Network(NamedTuple):
    order: Ints
    parents: Ints
    scores: Floats  # of each variable
    gains: Floats  # by child and other variable: what it gains if that joins or leaves its parents


class _Search(NamedTuple):
    now: _Network
    best: _Network
    ranks: Ints  # twice each variable's place in the order, so that a sliding one can stand between two
    touched: Flags  # the variables whose parents may differ between `now` and `best`
    tried: Ints  # the parents of each variable, were the sliding one to pass it; then two rows for that one
    tried_scores: Floats
    tried_gains: Floats  # two rows
    queue: Ints
    queued: Flags
    spare: Ints  # three rows
    control: Records


def search_orders(cache: Cache, rules: Rules, start: Graph, effort: Effort, key: int, deadline: float) -> Graph:
    count = cache.variables
    order = np.array(order_of(start))
    now = _Network(order, parent_lists(start), np.zeros(count), np.empty((count, count)))
    search = _Search(
        now=now,
        best=_Network(order.copy(), now.parents.copy(), np.full(count, -math.inf), np.empty((count, count))),
        ranks=2 * np.argsort(order),
        touched=np.ones(count, np.bool_),
        tried=np.zeros((count + 2, now.parents.shape[1]), np.int64),
        tried_scores=np.empty(count),
        tried_gains=np.empty((2, count)),
        queue=order.copy(),
        queued=np.ones(count, np.bool_),
        spare=np.empty((3, count + 1), np.int64),
        control=np.zeros(1, _CONTROL),
    )
    control, done = search.control[0], 0
    control["key"], control["tail"], control["tolerance"] = key, count, cache.tolerance
    with Progress("Searching", effort.work) as progress:
        while _advance(cache.sets, rules, search, effort) and time.monotonic() < deadline:
            cache.fill()
            progress.advance(control["work"] - done)
            done = int(control["work"])
    return graph_of((search.best if control["rounds"] else now).parents)


@undispatched
@lean_kernel
def _advance(sets: Sets, rules: Rules, search: _Search, effort: Effort) -> bool:
    """Make some moves, and stop at the first that needs a set which is not scored. False once the search is over."""
    control, count = search.control[0], len(search.ranks)
    for variable in range(control.settled, count):
        copy_set(search.now.parents[variable], search.tried[variable])
        score = _choose_parents(sets, rules, search, variable, search.tried[variable], search.tried_gains[0])
        if variable == control.settled and not math.isnan(score):
            _adopt(sets, rules, search, variable, search.tried[variable], False)
            control.settled += 1
    for _ in range(_MOVES_A_CALL if control.settled == count else 0):
        if not control.kicks and control.head == control.tail:
            _end_round(search)
            if control.work >= effort.work:
                return False
            control.kicks, control.kicked = 1 + int(_draw(search) * _MOST_KICKS), int(_draw(search) * count)
            _shuffle(search)
        draws, neighbour, goal = control.draws, NOBODY, _ANYWHERE
        variable = control.kicked if control.kicks else search.queue[control.head % count]
        if control.kicks:
            neighbour = _any_neighbour(search, variable)
            goal = search.ranks[neighbour] // 2 if _draw(search) < 0.5 else int(_draw(search) * count)
        if not _move(sets, rules, search, effort, variable, goal, True):
            for later in range(control.head + 1, min(control.tail, control.head + 1 + effort.lookahead)):
                _move(sets, rules, search, effort, search.queue[later % count], _ANYWHERE, False)
            control.draws = draws
            break
        if control.kicks:
            control.kicks, control.kicked = control.kicks - 1, neighbour
        else:
            control.head, search.queued[variable] = control.head + 1, False
    return True


@subroutine
def _draw(search: _Search) -> float:
    control = search.control[0]
    control.draws += 1
    return uniform(control.key, control.draws)


@subroutine
def _shuffle(search: _Search) -> None:
    """Draw another order that the graph agrees with, so that unrelated variables do not block the same moves for ever.

    Each variable gets a random turn, and either pulls its ancestors forward to it or pushes its descendants back.
    """
    now, ranks, count = search.now, search.ranks, len(search.ranks)
    turns, starts, before = search.spare[0], search.spare[1], search.spare[2, :count]
    pulling, starts[0] = _draw(search) < 0.5, 0
    for variable in range(count):
        turns[variable], starts[variable + 1], before[variable] = int(_draw(search) * count), 0, now.order[variable]
    for place in range(count):
        child = before[count - 1 - place if pulling else place]
        for parent in now.parents[child, 1 : now.parents[child, 0] + 1]:
            if pulling:
                turns[parent] = min(turns[parent], turns[child])
            else:
                turns[child] = max(turns[parent], turns[child])
        starts[turns[child] + 1] += 1
    for turn in range(count):
        starts[turn + 1] += starts[turn]
    for variable in before:
        now.order[starts[turns[variable]]], ranks[variable] = variable, 2 * starts[turns[variable]]
        starts[turns[variable]] += 1


@subroutine
def _any_neighbour(search: _Search, variable: int) -> int:
    """A parent or a child, at random; or else the variable itself."""
    parents, neighbour, seen = search.now.parents, variable, 0
    for other in range(len(parents)):
        if holds(parents[variable], other) or holds(parents[other], variable):
            seen += 1
            neighbour = other if _draw(search) * seen < 1 else neighbour
    return neighbour


@subroutine
def _move(
    sets: Sets, rules: Rules, search: _Search, effort: Effort, variable: int, goal: int, in_earnest: bool
) -> bool:
    """Slide the variable to the place `goal`, or to one of the best. False, and no change, if a set is not scored."""
    control, now, ranks, tried = search.control[0], search.now, search.ranks, search.tried
    count, tolerance = len(ranks), control.tolerance
    own, own_gains, chosen = tried[count], search.tried_gains[0], tried[count + 1]
    home = best_place = ranks[variable] // 2
    control.looked = 1
    if math.isnan(list_gains(sets, rules, variable, now.parents[variable], own_gains)):  # the cache has let them go
        return False
    best_gain, ties, known = 0.0, 1, True
    copy_set(now.parents[variable], chosen)
    for step in (-1, 1):
        copy_set(now.parents[variable], own)
        gains, own_gain, others_gain = now.gains[variable], 0.0, 0.0
        end = (count if step > 0 else -1) if goal == _ANYWHERE else goal + step
        for place in range(home + step, end, step):
            other = now.order[place]
            if rules.required[other, variable] or rules.required[variable, other]:
                break
            ranks[variable] = 2 * place + step
            if gains[other] > tolerance if step > 0 else holds(own, other):
                if step < 0:
                    toggle(own, other)
                gains = own_gains
                own_gain = _choose_parents(sets, rules, search, variable, own, gains) - now.scores[variable]
                known &= not math.isnan(own_gain)
            search.tried_scores[other] = math.inf
            if holds(now.parents[other], variable) if step > 0 else now.gains[other, variable] > tolerance:
                copy_set(now.parents[other], tried[other])
                if step > 0:
                    toggle(tried[other], variable)
                score = _choose_parents(sets, rules, search, other, tried[other], search.tried_gains[1])
                search.tried_scores[other], others_gain = score, others_gain + score - now.scores[other]
                known &= not math.isnan(score)
            gain = own_gain + others_gain
            if goal == _ANYWHERE and (gain < -effort.hopeless or not (known or effort.lookahead)):
                break
            if goal != _ANYWHERE or gain > best_gain + tolerance:
                best_gain, ties = gain, 0
            if gain >= best_gain - tolerance:
                ties += 1
                if _draw(search) * ties < 1:
                    best_place = place
                    copy_set(own, chosen)
        ranks[variable] = 2 * home
    if not (known and in_earnest):
        return False

    control.work += control.looked
    unsettling = goal != _ANYWHERE or best_gain > tolerance
    step = 1 if best_place > home else -1
    for place in range(home + step, best_place + step, step):
        other = now.order[place - step] = now.order[place]
        ranks[other] = 2 * (place - step)
        if search.tried_scores[other] < math.inf:
            _adopt(sets, rules, search, other, tried[other], unsettling)
    now.order[best_place], ranks[variable] = variable, 2 * best_place
    if best_place != home:
        _adopt(sets, rules, search, variable, chosen, unsettling)
    return True


@subroutine
def _choose_parents(sets: Sets, rules: Rules, search: _Search, child: int, parents: Ints, gains: Floats) -> float:
    """Add or drop one parent at a time while that gains. The child's score, or NaN if a set is not scored."""
    control, ranks = search.control[0], search.ranks
    while True:
        control.looked += 1
        score = list_gains(sets, rules, child, parents, gains)
        best, best_gain = NOBODY, control.tolerance
        for other in range(0 if math.isnan(score) else len(ranks)):
            if gains[other] > best_gain and ranks[other] < ranks[child]:
                best, best_gain = other, gains[other] + control.tolerance
        if best == NOBODY:
            return score
        toggle(parents, best)


@subroutine
def _adopt(sets: Sets, rules: Rules, search: _Search, child: int, parents: Ints, unsettling: bool) -> None:
    now = search.now
    if unsettling:
        for listed in (now.parents[child], parents):
            for parent in listed[1 : listed[0] + 1]:
                _enqueue(search, parent)
        _enqueue(search, child)
    copy_set(parents, now.parents[child])
    now.scores[child], search.touched[child] = list_gains(sets, rules, child, parents, now.gains[child]), True


@subroutine
def _enqueue(search: _Search, variable: int) -> None:
    control = search.control[0]
    if not search.queued[variable]:
        search.queued[variable], search.queue[control.tail % len(search.queue)] = True, variable
        control.tail += 1


@subroutine
def _end_round(search: _Search) -> None:
    """Keep the round's graph unless it is worse, and otherwise go back."""
    control, count = search.control[0], len(search.ranks)
    gain = 0.0
    for variable in range(count):
        gain += search.now.scores[variable] - search.best.scores[variable]
    source, target = (search.now, search.best) if gain >= -control.tolerance else (search.best, search.now)
    for place in range(count):
        variable = target.order[place] = source.order[place]
        search.ranks[variable] = 2 * place
        if search.touched[variable]:
            search.touched[variable], target.scores[variable] = False, source.scores[variable]
            copy_set(source.parents[variable], target.parents[variable])
            for other in range(count):
                target.gains[variable, other] = source.gains[variable, other]
    control.rounds += 1
