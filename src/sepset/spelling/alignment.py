"""How one word turns into another: the steps between them, and what a channel's rules make those cost."""

import math
from typing import Any, NamedTuple

import numpy as np

from sepset.runtime.arrays import Floats, Ints
from sepset.runtime.compilation import inlined, kernel, lean_kernel, subroutine
from sepset.runtime.simd import cell
from sepset.spelling.letters import LONGEST_PIECE, LONGEST_WORD

OTHER_COST, SWAP_COST = 9.5, 6.5  # of an edit of one letter, and of a swap of two, that has no rule

_SIZE = LONGEST_WORD + 3
_VOWELS = np.uint64(sum(1 << (ord(vowel) & 63) for vowel in "aeiouy"))
_RULE = np.dtype([("key", np.uint32), ("cost", np.float32)])


class Sheet(NamedTuple):
    """Room to compare two words."""

    table: Ints
    steps: Ints  # the alignment from its end: how many letters of the intended and of the typed word each step takes
    costs: Floats  # of the steps before each

    @staticmethod
    def new() -> "Sheet":
        return Sheet(np.zeros((_SIZE, _SIZE), np.int64), np.zeros((2 * _SIZE, 2), np.int64), np.zeros(2 * _SIZE))


@inlined
def bit_of(letter: int) -> Any:
    return np.uint64(1) << np.uint64(letter & 63)


@inlined
def _is_vowel(letter: int) -> bool:
    """In other alphabets this picks a few letters at random, which does no harm."""
    return bool(bit_of(letter) & _VOWELS)


@inlined
def mixed(first: Any, second: Any) -> Any:
    """A hash, whose high bits are the best."""
    return (np.uint64(first) * np.uint64(0x9E3779B97F4A7C15) + np.uint64(second)) * np.uint64(0xBF58476D1CE4E5B9)


@inlined
def _substitution(one: int, other: int) -> int:
    """Edits cost 5, and a vowel for a consonant 7."""
    return 0 if one == other else 5 if _is_vowel(one) == _is_vowel(other) else 7


@inlined
def _swapped(intended: Any, typed: Any, row: int, column: int) -> bool:
    return bool(
        row > 2
        and column > 2
        and cell(intended, row - 1) == cell(typed, column - 2) != cell(typed, column - 1) == cell(intended, row - 2)
    )


@lean_kernel
def align(intended: Any, typed: Any, sheet: Sheet) -> int:
    """Writes the steps of least cost between two words with their marks, and returns how many there are."""
    table, rows, columns = sheet.table, len(intended) - 1, len(typed) - 1
    for column in range(1, columns + 1):
        table[1, column] = 5 * (column - 1)
    for row in range(2, rows + 1):
        table[row, 1] = best = 5 * (row - 1)
        for column in range(2, columns + 1):
            paired = _substitution(cell(intended, row - 1), cell(typed, column - 1))
            above = (row - 1) * _SIZE + column
            best = min(min(cell(table, above) + 5, cell(table, above - 1) + paired), best + 5)
            best = min(best, cell(table, above - _SIZE - 2) + 5) if _swapped(intended, typed, row, column) else best
            table[np.uint64(row), np.uint64(column)] = best
    row, column, count = rows, columns, 1
    sheet.steps[0, 0] = sheet.steps[0, 1] = 1
    while row or column:
        down = across = 1
        if row > 1 and table[row, column] == table[row - 1, column] + 5:
            across = 0
        elif column > 1 and table[row, column] == table[row, column - 1] + 5:
            down = 0
        elif _swapped(intended, typed, row, column) and table[row, column] == table[row - 2, column - 2] + 5:
            down = across = 2
        sheet.steps[count, 0], sheet.steps[count, 1] = down, across
        row, column, count = row - down, column - across, count + 1
    return count


def hashed_rules(intended: Any, typed: Any, costs: Floats) -> Any:
    """A table of packed pieces, at most a quarter full."""
    rules = np.zeros(4 << len(costs).bit_length(), _RULE)
    _enter(rules, intended, typed, costs)
    return rules


@inlined
def _slot(rules: Any, intended: Any, typed: Any) -> tuple[Any, Any]:
    """Where the rule is, or would be; and its key, which is never 0."""
    bits = mixed(mixed(intended, 0) >> np.uint64(7), typed ^ typed >> np.uint64(29))
    last, key = np.uint64(len(rules) - 1), np.uint32(bits >> np.uint64(12) | np.uint64(1))
    slot = bits >> np.uint64(40) & last
    while rules[slot].key and rules[slot].key != key:
        slot = (slot + np.uint64(1)) & last
    return slot, key


@kernel
def _enter(rules: Any, intended: Any, typed: Any, costs: Floats) -> None:
    for at in range(len(costs)):
        slot, key = _slot(rules, intended[at], typed[at])
        rules[slot].key, rules[slot].cost = key, costs[at]


@subroutine
def cost_of(intended: Any, typed: Any, steps: int, rules: Any, sheet: Sheet) -> float:
    """The cheapest way to cut the sheet's steps into pieces: -ln P(typed | intended), as Brill and Moore have it."""
    row, column, since_edit, sheet.costs[0] = 0, 0, LONGEST_PIECE, 0.0
    for done in range(1, steps + 1):
        down, across = sheet.steps[steps - done, 0], sheet.steps[steps - done, 1]
        same = down == across == 1 and intended[row] == typed[column]
        row, column, since_edit = row + down, column + across, since_edit + 1 if same else 0
        best = sheet.costs[done - 1] + (0.0 if same else SWAP_COST if down == 2 else OTHER_COST)
        first_row, first_column, meant, seen = row, column, np.uint64(0), np.uint64(0)
        for back in range(min(LONGEST_PIECE, done) if since_edit < LONGEST_PIECE else 0):
            for _ in range(cell(sheet.steps, 2 * (steps - done + back))):
                first_row -= 1
                meant = meant << np.uint64(16) | np.uint64(cell(intended, first_row))
            for _ in range(cell(sheet.steps, 2 * (steps - done + back) + 1)):
                first_column -= 1
                seen = seen << np.uint64(16) | np.uint64(cell(typed, first_column))
            if back >= since_edit and max(row - first_row, column - first_column) <= LONGEST_PIECE:
                rule = rules[_slot(rules, meant, seen)[0]]
                best = min(best, sheet.costs[done - 1 - back] + (rule.cost if rule.key else math.inf))
        sheet.costs[done] = best
    return float(sheet.costs[steps])
