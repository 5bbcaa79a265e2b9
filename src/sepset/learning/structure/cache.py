"""The scores of the sets of variables that a search has looked at, and of all their neighbours.

A kernel that asks for an unknown set only notes it, and gives up its step. Python then scores all noted sets in
one pass over the data, wherever that lies, and calls the kernel again.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from sepset.runtime.arrays import Floats, Ints
from sepset.runtime.compilation import inlined, lean_kernel, subroutine

MAX_PARENTS = 47
UNKNOWN = -1
NOBODY = -1
HELD, SCORED = range(2)

_MOST_BYTES = 2**27
_STEP_ROOM = 4096  # sets; no one step of a search needs more at a time, apart from those that it can do without


class Sets(NamedTuple):
    """A set goes by its key: the exclusive or of its members' keys."""

    keys: Ints  # of each variable
    slots: Ints  # a hash table of pairs: a set's key, and its number plus one
    members: Ints  # a row for each set: its size, and then its variables, rising
    changes: Floats  # for each set and variable: what f gains if the variable joins or leaves; -inf if too large
    totals: Ints  # how many sets are HELD, and how many of them are SCORED


Scorer = Callable[[Ints, Floats], None]  # fills in the `changes` of the sets with these `members`


class Cache:
    """What is cached decides only how long a search takes, never what it finds."""

    def __init__(self, variables: int, scorer: Scorer, tolerance: float, arc_penalty: float) -> None:
        self.variables = variables
        self.tolerance = tolerance  # scores closer than this differ only by rounding
        self._scorer, self._arc_penalty = scorer, arc_penalty
        self._most = max(_MOST_BYTES // (8 * variables), 4 * variables + _STEP_ROOM)
        self._keys = np.random.default_rng(0).integers(1, 2**63, variables)
        self.sets = self._empty(16 * variables)

    def fill(self) -> bool:
        """Score the sets that were noted. False if there were none, and so no step was given up."""
        held, scored = self.sets.totals.tolist()
        if held > scored:
            members, changes = self.sets.members[scored:held], self.sets.changes[scored:held]
            self._scorer(members, changes)
            if self._arc_penalty:
                _charge_for_arcs(members, changes, self._arc_penalty)
            self.sets.totals[SCORED] = held
        if held == len(self.sets.members):
            self._make_room()
        return held > scored

    def changes(self, sets: Iterable[Sequence[int]]) -> Floats:
        """A row of `Sets.changes` for each set."""
        listed = listed_sets(sets, self.sets.members.shape[1])
        changes, done = np.empty((len(listed), self.variables)), 0
        while (done := _copy_changes(self.sets, listed, changes, done)) < len(listed):
            self.fill()
        return changes

    def gains(self, families: Sequence[tuple[int, Sequence[int]]]) -> Floats:
        """For each child with its parents, what it gains if each other variable joins or leaves them."""
        whole = self.changes((*parents, child) for child, parents in families)
        given = self.changes(parents for _, parents in families)
        return np.subtract(whole, given, out=whole, where=whole > -np.inf)

    def score(self, graph: Sequence[Sequence[int]]) -> float:
        return float(self.changes(graph).trace())

    def _empty(self, capacity: int) -> Sets:
        slots = np.zeros(4 << capacity.bit_length(), np.int64)
        members = np.empty((capacity, min(self.variables, MAX_PARENTS + 1) + 1), np.int64)
        return Sets(self._keys, slots, members, np.empty((capacity, self.variables)), np.zeros(2, np.int64))

    def _make_room(self) -> None:
        """At its greatest size, the cache keeps the newer half."""
        old, held = self.sets, len(self.sets.members)
        kept = held if held < self._most else held // 2
        self.sets = new = self._empty(min(4 * held, self._most))
        _note_all(new, old.members[held - kept :])
        new.changes[:kept], new.totals[SCORED] = old.changes[held - kept :], kept


def listed_sets(sets: Iterable[Sequence[int]], width: int) -> Ints:
    """In the layout of `Sets.members`."""
    return np.array([[len(s), *s, *[0] * (width - len(s) - 1)] for s in sets], np.int64).reshape(-1, width)


@subroutine
def find(sets: Sets, listed: Ints, joined: int) -> int:
    """The number of a set with one more variable, or with NOBODY more. UNKNOWN until it is scored."""
    key = sets.keys[joined] if joined != NOBODY else 0
    for place in range(1, listed[0] + 1):
        key ^= sets.keys[listed[place]]
    slots = sets.slots
    slot = key & (len(slots) - 2)
    while slots[slot + 1] and slots[slot] != key:
        slot = (slot + 2) & (len(slots) - 2)
    if slots[slot + 1]:
        return slots[slot + 1] - 1 if slots[slot + 1] <= sets.totals[SCORED] else UNKNOWN
    if sets.totals[HELD] < len(sets.members):
        noted = sets.members[sets.totals[HELD]]
        noted[0] = 0
        for place in range(1, listed[0] + 1):
            toggle(noted, listed[place])
        if joined != NOBODY:
            toggle(noted, joined)
        sets.totals[HELD] += 1
        slots[slot], slots[slot + 1] = key, sets.totals[HELD]
    return UNKNOWN


@subroutine
def toggle(listed: Ints, variable: int) -> None:
    """Take the variable out of a set in the layout of `Sets.members`, or put it in."""
    size, place = listed[0], 1
    while place <= size and listed[place] < variable:
        place += 1
    if place <= size and listed[place] == variable:
        for later in range(place, size):
            listed[later] = listed[later + 1]
        listed[0] = size - 1
    else:
        for later in range(size, place - 1, -1):
            listed[later + 1] = listed[later]
        listed[place], listed[0] = variable, size + 1


@inlined
def holds(listed: Ints, variable: int) -> bool:
    found = False
    for place in range(1, listed[0] + 1):
        found |= listed[place] == variable
    return found


@inlined
def copy_set(source: Ints, target: Ints) -> None:
    for place in range(source[0] + 1):
        target[place] = source[place]


@lean_kernel
def _charge_for_arcs(members: Ints, changes: Floats, penalty: float) -> None:
    """f pays the penalty for each pair of a set's variables, and so a node pays it for each parent."""
    for number in range(len(members)):
        size = members[number, 0]
        for variable in range(changes.shape[1]):
            changes[number, variable] -= size * penalty
        for variable in members[number, 1 : size + 1]:
            changes[number, variable] += (2 * size - 1) * penalty


@lean_kernel
def _note_all(sets: Sets, listed: Ints) -> None:
    for number in range(len(listed)):
        find(sets, listed[number], NOBODY)


@lean_kernel
def _copy_changes(sets: Sets, listed: Ints, changes: Floats, done: int) -> int:
    """Copy from the set `done` on. Returns the first that is not scored yet."""
    for number in range(done, min(len(listed), done + len(sets.members) // 4)):
        found = find(sets, listed[number], NOBODY)
        if found != UNKNOWN and number == done:
            for variable in range(changes.shape[1]):
                changes[number, variable] = sets.changes[found, variable]
            done += 1
    return done
