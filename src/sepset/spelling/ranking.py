"""A log-linear score for each word that the search finds, from its cost, its rarity and its single edits."""

import math
from typing import Any, NamedTuple

import numpy as np

from sepset.runtime.arrays import Floats, Ints
from sepset.runtime.compilation import inlined, lean_kernel, subroutine
from sepset.runtime.simd import bit_count, cell
from sepset.spelling.alignment import Sheet, align, bit_of, cost_of, mixed
from sepset.spelling.letters import LONGEST_WORD

# Saved correctors hold a weight for each of these features, so neither they nor their hash may change.
DENSE, FEATURES = 16, 2**16
COST, RARITY = 0, 2  # the features that are 1.25 times these

_MOST_FEATURES = DENSE + 6 + 10 * (LONGEST_WORD + 2)


class Features(NamedTuple):
    """Room for one word's."""

    places: Ints
    values: Floats
    sheet: Sheet

    @staticmethod
    def new() -> "Features":
        return Features(np.arange(_MOST_FEATURES), np.ones(_MOST_FEATURES), Sheet.new())


@inlined
def _add(places: Ints, count: int, kind: int, first: int, second: int) -> int:
    places[np.uint64(count)] = DENSE + np.int64(mixed(first, second * 16 + kind) >> np.uint64(33)) % (FEATURES - DENSE)
    return count + 1


@inlined
def _piece(word: Any, start: int, size: int) -> int:
    return int(0 if not size else word[start] if size == 1 else word[start] + 65536 * np.int64(word[start + 1]))


@subroutine
def unmatched(word: Any, other: Any) -> int:
    """The letters of one that the other has too few of."""
    used, count = np.uint64(0), 0
    for letter in word:
        free = np.uint64(0)
        for at in range(len(other)):
            free |= np.uint64(cell(other, at) == letter) << np.uint64(at)
        free &= ~used
        used, count = used | (free & ~(free - np.uint64(1))), count + (free == 0)
    return count


@lean_kernel
def describe(intended: Any, typed: Any, rarity: float, rules: Any, features: Features) -> tuple[int, float]:
    """Writes the features, and returns how many there are and the rules' cost. No intended word stands for one that
    the search missed."""
    places, values, sheet = features
    for place in range(DENSE):
        values[place] = 0.0
    if not len(intended):
        values[14], values[15] = 10.0, 10 * math.log(len(typed))
        return DENSE, 0.0
    steps, row, column = align(intended, typed, sheet), len(intended), len(typed)
    cost, count, edits, length = cost_of(intended, typed, steps, rules, sheet), DENSE, 0, len(intended) - 2.0
    for step in range(steps):
        down, across = sheet.steps[step, 0], sheet.steps[step, 1]
        row, column = row - down, column - across
        if down != 1 or across != 1 or intended[row] != typed[column]:
            edit, edits = _piece(intended, row, down) << 32 | _piece(typed, column, across), edits + 1
            count = _add(places, _add(places, count, 0, edit, 0), 1, edit, intended[row - 1])
            count = _add(places, count, 2, edit, intended[row + down])
            count = _add(places, count, 3, edit, 2 * typed[column - 1] + (typed[column - 1] == intended[row - 1]))
            count = _add(places, count, 4, 3 * down + across, 8 * min(steps - step, 4) + min(step, 3))
    count = _add(places, count, 5, max(min(len(intended) - len(typed), 4), -4) + 4, 0)
    count = _add(places, _add(places, count, 6, min(edits, 4), 0), 7, int(rarity), 0)
    count = _add(places, count, 8, intended[1] == typed[1], intended[-2] == typed[-2])
    count = _add(places, count, 9, _piece(intended, len(intended) - 3, 2), 0)
    letters = others = np.uint64(0)
    for letter in intended:
        letters |= bit_of(letter)
    for letter in typed:
        others |= bit_of(letter)
    lost = unmatched(intended, typed)
    values[0], values[1], values[2], values[3] = 1.25 * cost, 5 * math.sqrt(cost), 1.25 * rarity, rarity * rarity / 10
    values[4], values[5], values[6] = cost * rarity / 10, 1.25 * length, 5 * math.log(length)
    values[7], values[8], values[9] = 5 * edits, 5 * math.sqrt(edits), 15 * edits / length
    values[10], values[11], values[12] = 5 * cost / length, 5 * lost, 5 * (lost + len(typed) - len(intended))
    values[13] = 5 * bit_count(letters ^ others)
    return count, cost


@subroutine
def score(
    intended: Any, typed: Any, rarity: float, rules: Any, weights: Floats, features: Features
) -> tuple[float, float]:
    """And the rules' cost."""
    (count, cost), total = describe(intended, typed, rarity, rules, features), 0.0
    for at in range(count):
        total += cell(features.values, at) * cell(weights, cell(features.places, at))
    return total, cost
