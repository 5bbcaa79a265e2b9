"""The hot loop of learning: count a set of variables against every state of every variable, in one pass.

Each row holds a bit for each state. The rows of one cell of the set are chained together, and their weights are
added up in vector registers, under those bits. Weights are whole multiples of a unit, so no sum is ever rounded,
and counts do not depend on how rows are split among threads or machines.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sepset.runtime import tallies
from sepset.runtime.arrays import Codes, Floats, Ints, Shorts
from sepset.runtime.compilation import kernel, lean_kernel, subroutine, vector_kernel

_BLOCK = 8192  # rows; their bits stay in the cache while each cell's chain is followed
_WORDS = tallies.COUNTERS // 64
_CACHED_WORDS = 2**17
_END = -1

_unsigned = np.uint64


class Packed(NamedTuple):
    """Complete rows, ready to count. A row stands once for each byte of its weight that is not zero."""

    codes: Shorts
    bits: NDArray[np.uint64]  # by group of 256 states, and then by row
    digits: NDArray[np.uint16]
    blocks: Ints  # where each starts; its digits sum to less than 2**16
    units: Floats  # what a digit of each block weighs
    cards: Ints
    totals: Floats  # of each state
    modes: Ints  # each variable's commonest state


def weight_unit(lightest: float, heaviest: float) -> float:
    """Weights are rounded to multiples of it: whole ones not at all, and others to seven digits of the heaviest,
    or to two of the lightest if that is finer."""
    top = math.frexp(heaviest)[1]
    return 2.0 ** min(max(min(top - 24, math.frexp(lightest)[1] - 8), top - 48), 0)


def packed(codes: Shorts, weights: Floats, cards: Ints) -> Packed:
    """`weights` are multiples of a `weight_unit`."""
    picks, digits, blocks, units = _split_weights(weights)
    if len(picks) != len(weights) or (units != units[:1]).any():
        codes = codes.take(picks, axis=1)
    states = int(cards.sum())
    bits = np.zeros((-(-states // tallies.COUNTERS), _WORDS * len(picks)), np.uint64)
    _set_bits(codes, cards, bits, np.empty(_BLOCK, np.uint64))
    rows = Packed(codes, bits, digits, blocks, units, cards, np.zeros(states), np.full(len(cards), -1))
    totals = np.empty(states)
    count_sets(rows, np.zeros((1, 1), np.int64), totals)
    _find_modes(totals, cards, rows.modes)
    return rows._replace(totals=totals)


@subroutine
def cells_of(cards: Ints, listed: Ints) -> int:
    """The cells of a table over a set's discrete variables, which are numbered first."""
    cells = 1
    for variable in listed[1 : listed[0] + 1]:
        cells *= cards[variable] if variable < len(cards) else 1
    return cells


@kernel
def count_sets(rows: Packed, members: Ints, counts: Floats) -> None:
    """For each set in turn, a row of `counts` for each cell, the last variable fastest, and a column for each state.

    The cell of the commonest states is not counted: it is what the others leave of the totals.
    """
    states, start = len(rows.totals), 0
    cells, links = np.empty(_BLOCK, np.int32), np.empty(_BLOCK, np.int32)
    shorts = np.empty(tallies.COUNTERS, np.uint16)
    for listed in members:
        variables, size = listed[1 : listed[0] + 1], cells_of(rows.cards, listed)
        table, heads = counts[start : start + size * states], np.empty(size, np.int32)
        table[:] = 0.0
        start += len(table)
        commonest = 0 if rows.modes[0] >= 0 else _END
        for variable in variables:
            commonest = commonest * rows.cards[variable] + rows.modes[variable]
        for block in range(len(rows.units) if size > 1 or commonest == _END else 0):
            first, length = rows.blocks[block], rows.blocks[block + 1] - rows.blocks[block]
            find_cells(rows.codes, rows.cards, variables, first, cells[:length])
            _chain(cells[:length], heads, links)
            if commonest != _END:
                heads[commonest] = _END
            for group in range(len(rows.bits)):
                bits, lane = rows.bits[group, _WORDS * first :], group * tallies.COUNTERS
                if rows.bits.size > _CACHED_WORDS:
                    _fetch(bits[: _WORDS * length], rows.digits[first : first + length], shorts)
                used = shorts[: min(states - lane, tallies.COUNTERS)]
                _add_chains(bits, rows.digits[first:], rows.units[block], heads, links, used, table[lane:], states)
        if commonest != _END:
            _complete(table, commonest, rows.totals)


@vector_kernel
def find_cells(codes: Shorts, cards: Ints, variables: Ints, first: int, cells: Codes | Ints) -> None:
    """Each row's cell in a table over the variables, for the rows from `first` on. It is negative if one is missing."""
    for row in range(len(cells)):
        cells[row] = 0
    for variable in variables:
        states, card = codes[variable, first:], np.int32(cards[variable])
        for row in range(len(cells)):
            cells[row] = cells[row] * card + states[row] if states[row] >= 0 else -1


@lean_kernel
def _fetch(bits: NDArray[np.uint64], digits: NDArray[np.uint16], sink: NDArray[np.uint16]) -> None:
    """Read a block in order, which brings it to the cache. Chains jump about, and would wait for memory at each row."""
    seen = _unsigned(0)
    for word in range(0, len(bits), 8):
        seen ^= bits[_unsigned(word)]
    for row in range(0, len(digits), 32):
        seen ^= digits[_unsigned(row)]
    sink[0] = seen


@lean_kernel
def _chain(cells: Codes, heads: Codes, links: Codes) -> None:
    for cell in range(len(heads)):
        heads[cell] = _END
    for row in range(len(cells)):
        own = np.uint32(cells[row])
        links[row], heads[own] = heads[own], row


@vector_kernel
def _add_chains(
    bits: NDArray[np.uint64],
    digits: NDArray[np.uint16],
    unit: float,
    heads: Codes,
    links: Codes,
    shorts: NDArray[np.uint16],
    table: Floats,
    states: int,
) -> None:
    for cell in range(len(heads)):
        row = np.int64(heads[cell])
        if row == _END:
            continue
        tally = tallies.zeros()
        while row != _END:
            tally = tallies.add_flagged(tally, bits, _WORDS * row, digits[_unsigned(row)])
            row = np.int64(links[_unsigned(row)])
        tallies.store(shorts, tally)
        counts = table[cell * states :]
        for lane in range(len(shorts)):
            counts[lane] += unit * shorts[lane]


@vector_kernel
def _complete(table: Floats, left_out: int, totals: Floats) -> None:
    rest = table[left_out * len(totals) :]
    for cell in range(len(table) // len(totals)):
        counts = table[cell * len(totals) :]
        for state in range(len(totals) if cell != left_out else 0):
            rest[state] -= counts[state]
    for state in range(len(totals)):
        rest[state] += totals[state]


@kernel
def _split_weights(weights: Floats) -> tuple[Ints, NDArray[np.uint16], Ints, Floats]:
    """The rows, and `Packed`'s digits, blocks and units."""
    heaviest, every_bit = 0.0, 0
    for weight in weights:
        heaviest = max(heaviest, weight)
    unit = 2.0 ** (math.floor(math.log2(heaviest + 1e-300)) - 55)
    for weight in weights:
        every_bit |= int(weight / unit)
    while every_bit and not every_bit & 1:
        every_bit, unit = every_bit >> 1, 2 * unit
    room = len(weights) * (1 + int(math.log2(every_bit + 1)) // 8)
    picks, digits = np.empty(room, np.int64), np.empty(room, np.uint16)
    blocks, units = np.empty(room // 256 + 9, np.int64), np.empty(room // 256 + 9)
    count = block = 0
    while every_bit:
        load, scale = tallies.MOST, 1 / unit
        for row in range(len(weights)):
            digit = int(weights[row] * scale) & 255
            if digit:
                if load + digit > tallies.MOST or count - blocks[block - 1] == _BLOCK:
                    blocks[block], units[block] = count, unit
                    block, load = block + 1, 0
                picks[count], digits[count] = row, digit
                count, load = count + 1, load + digit
        every_bit, unit = every_bit >> 8, 256 * unit
    blocks[block] = count
    return picks[:count], digits[:count], blocks[: block + 1], units[:block]


@vector_kernel
def _set_bits(codes: Shorts, cards: Ints, bits: NDArray[np.uint64], words: NDArray[np.uint64]) -> None:
    for start in range(0, codes.shape[1], _BLOCK):
        length, first = min(_BLOCK, codes.shape[1] - start), 0
        for row in range(length):
            words[row] = 0
        for variable in range(len(cards)):
            states, last = codes[variable, start:], first + cards[variable] - 1
            for word in range(first // 64, last // 64 + 1):
                for row in range(length):
                    bit = _unsigned(states[row] + first - 64 * word)
                    words[row] |= _unsigned(bit < _unsigned(64)) << (bit & _unsigned(63))
                if last >= 64 * word + 63 or variable == len(cards) - 1:
                    finished = bits[word // _WORDS, _WORDS * start + word % _WORDS :]
                    for row in range(length):
                        finished[_WORDS * row], words[row] = words[row], 0
            first = last + 1


@lean_kernel
def _find_modes(totals: Floats, cards: Ints, modes: Ints) -> None:
    first = 0
    for variable in range(len(cards)):
        modes[variable] = 0
        for state in range(cards[variable]):
            if totals[first + state] > totals[first + modes[variable]]:
                modes[variable] = state
        first += cards[variable]
