"""A short list of the words that may explain a typed one: a weighted edit distance, to 64 words at a time.

Words with the same first letter and nearly the same length come first. They set a bound, which most other blocks
fail at once or after a few letters.
"""

from typing import Any, NamedTuple

import numpy as np

from sepset.runtime.arrays import Ints
from sepset.runtime.byte_lanes import LANES, TABLE, if_equal, lanes_up_to, least, load, look_up, plus, repeat, store
from sepset.runtime.compilation import inlined, lean_kernel, subroutine
from sepset.runtime.simd import bit_count, cell
from sepset.spelling.alignment import OTHER_COST
from sepset.spelling.index import GRAIN, Index, aligned_bytes
from sepset.spelling.letters import LONGEST_WORD
from sepset.spelling.lexicon import Spelt
from sepset.spelling.ranking import unmatched

MOST_FOUND = 16

_SWAP, _GAP = 5 * GRAIN, 3 * GRAIN  # what a swap is taken to cost, and each letter by which two lengths differ

# Rows of lanes in the room: three rows of the table, the costs of gaps, and three rows for each typed letter.
_ROW = (LONGEST_WORD + 3) * LANES
_GAPS, _LETTERS, _ADDED, _REPLACED, _END = 3 * _ROW, 5 * _ROW, 6 * _ROW, 7 * _ROW, 8 * _ROW
_NO_GAP = _GAPS + _ROW


class Reach(NamedTuple):
    """A search keeps the words that cost up to `beam` times the least plus `slack`, and none above `most`."""

    beam: float
    slack: float
    most: float


class Room(NamedTuple):
    """A search's memory. What it finds is in `words`, by their rough `totals`."""

    lanes: Any
    words: Ints
    totals: Ints

    @staticmethod
    def new() -> "Room":
        lanes, gaps = aligned_bytes(_END), abs(np.arange(_GAPS - _NO_GAP, _LETTERS - _NO_GAP) // LANES)
        lanes[:_GAPS], lanes[_GAPS:_LETTERS], lanes[_LETTERS:] = 255, np.minimum(_GAP * gaps, 255), 255
        return Room(lanes, np.zeros(MOST_FOUND + 1, np.int64), np.zeros(MOST_FOUND + 1, np.int64))


@lean_kernel
def search(index: Index, lexicon: Spelt, typed: Any, beam: float, slack: float, most: float, room: Room) -> int:
    """How many other words are within the reach. `typed` has both marks."""
    size, first = len(typed) - 2, np.int64(index.codes[typed[1]])
    _read(index, typed, room.lanes)
    bound, count, zero, own_start = int(GRAIN * most), 0, repeat(0), repeat(first)
    for turn in range(4 * LONGEST_WORD):
        later, gap = divmod(turn, 2 * LONGEST_WORD)
        length, gap = size + (gap + 1) // 2 * (1 if gap % 2 else -1), _GAP * ((gap + 1) // 2)
        if gap > bound or not 0 < length <= LONGEST_WORD:
            continue
        at = index.first_cells[length] - (2 * length + 1) * LANES
        for block in range(index.first_blocks[length], index.first_blocks[length + 1]):
            at += (2 * length + 1) * LANES
            letters = load(index.cells, at + LANES)
            if (cell(index.cells, at + LANES) <= first <= cell(index.cells, at + 2 * LANES - 1)) == later:
                continue
            start = if_equal(letters, own_start, zero, look_up(index.started, first * TABLE, letters))
            if not lanes_up_to(plus(plus(load(index.cells, at), start), repeat(gap)), repeat(bound)):
                continue
            near, totals = _compare(index.cells, at, length, size, bound, room.lanes)
            while near:
                lane = bit_count(~near & (near - np.uint64(1)))
                near &= near - np.uint64(1)
                word, total = index.words[block * LANES + lane], int(room.lanes[totals + lane])
                if index.shared_codes:
                    foreign = unmatched(lexicon.units[lexicon.starts[word] : lexicon.starts[word + 1]], typed)
                    total = max(total, index.cells[at + lane] + int(GRAIN * OTHER_COST / 2) * foreign)
                if index.cells[at + lane] < total <= bound:
                    count = _keep(room, count, word, total)
                    bound = min(bound, int(beam * room.totals[0] + GRAIN * slack))
                    bound = min(bound, room.totals[count - 1] - 1) if count == MOST_FOUND else bound
    while count and room.totals[count - 1] > beam * room.totals[0] + GRAIN * slack:
        count -= 1
    return count


@subroutine
def _read(index: Index, typed: Any, lanes: Any) -> None:
    for place in range(1, len(typed) - 1):
        before, letter, after = index.codes[typed[place - 1]], index.codes[typed[place]], index.codes[typed[place + 1]]
        added = min(index.added[0, before, letter], index.added[1, letter, after])
        store(lanes, _LETTERS + place * LANES, repeat(letter))
        store(lanes, _ADDED + place * LANES, repeat(max(added, 1)))
        for other in range(TABLE):
            lanes[_REPLACED + place * LANES + other] = max(index.replaced[letter, other], 1)


@inlined
def _compare(cells: Any, at: int, length: int, size: int, bound: int, lanes: Any) -> tuple[Any, int]:
    """The lanes of a block that stay within the bound, and where their totals are."""
    older, old, new = LANES, _ROW + LANES, 2 * _ROW + LANES
    total, previous, limit, never = load(cells, at), repeat(255), repeat(bound), repeat(255)
    store(lanes, old, total)
    for column in range(LANES, (size + 1) * LANES, LANES):
        total = plus(total, load(lanes, _ADDED + column))
        store(lanes, old + column, total)
    lowest = plus(load(cells, at), load(lanes, _NO_GAP + (length - size) * LANES))
    for row in range(length):
        letters, dropped = load(cells, at + (2 * row + 1) * LANES), load(cells, at + (2 * row + 2) * LANES)
        gaps, diagonal = _NO_GAP + (length - 1 - row - size) * LANES, load(lanes, old)
        total, swap, by_swap = plus(diagonal, dropped), never, plus(lowest, repeat(_SWAP))
        store(lanes, new, total)
        lowest = plus(total, load(lanes, gaps))
        for column in range(LANES, (size + 1) * LANES, LANES):
            above, letter = load(lanes, old + column), load(lanes, _LETTERS + column)
            paired = if_equal(letters, letter, diagonal, plus(diagonal, look_up(lanes, _REPLACED + column, letters)))
            paired = if_equal(previous, letter, least(paired, swap), paired)
            total = least(least(paired, plus(above, dropped)), plus(total, load(lanes, _ADDED + column)))
            store(lanes, new + column, total)
            swap = if_equal(letters, letter, plus(load(lanes, older + column - LANES), repeat(_SWAP)), never)
            diagonal, lowest = above, least(lowest, plus(total, load(lanes, gaps + column)))
        if not lanes_up_to(least(lowest, by_swap), limit):
            return np.uint64(0), 0
        older, old, new, previous = old, new, older, letters
    return lanes_up_to(total, limit), old + size * LANES


@subroutine
def _keep(room: Room, count: int, word: int, total: int) -> int:
    place = count
    while place and room.totals[place - 1] > total:
        room.words[place], room.totals[place] = room.words[place - 1], room.totals[place - 1]
        place -= 1
    room.words[place], room.totals[place] = word, total
    return min(count + 1, MOST_FOUND)
