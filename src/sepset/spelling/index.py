"""A lexicon laid out for the search, with rough costs of single edits from a channel's rules.

Costs are bytes, in GRAINs of a nat. A block has words of one length in its lanes: a row of their own costs, and for
each place a row of letters and a row of what it costs to leave them out.
"""

from typing import Any, NamedTuple

import numpy as np

from sepset.runtime.arrays import Floats, Ints, aligned_zeros, starts_of
from sepset.runtime.byte_lanes import LANES, TABLE
from sepset.runtime.compilation import kernel
from sepset.spelling.alignment import OTHER_COST
from sepset.spelling.letters import END, LONGEST_PIECE, LONGEST_WORD, START
from sepset.spelling.lexicon import Spelt

GRAIN = 4
RARITY_SHARE = 0.45  # of a word's rarity counts in its cost, as people misspell rare words more often

_CODES = 256
_START, _END, _FOREIGN = range(_CODES - 3, _CODES)
_OUT_OF_CONTEXT = 2.0  # a rule is also tried without its context, for so much more
_NEW_START, _ANY_START = 2.0, 8.0  # more for another first letter, as people seldom get it wrong; and the most


class Index(NamedTuple):
    codes: Any  # a byte for each letter, the commonest first
    cells: Any
    words: Any  # of each block's lanes
    first_blocks: Ints  # for each length
    first_cells: Ints
    replaced: Any  # by the typed letter and the intended one's place in a TABLE
    started: Any  # the same for the first letters of two words
    added: Any  # by the letter before and the added one; then by the added one and the letter after
    shared_codes: bool


def indexed(lexicon: Spelt, intended: Any, typed: Any, costs: Floats) -> Index:
    """The rules' pieces are packed."""
    uses = np.bincount(lexicon.units, minlength=2**16)
    uses[[ord(START), ord(END)]] = 0
    letters = np.flatnonzero(uses)
    letters, codes = letters[np.argsort(-uses[letters], kind="stable")], np.full(2**16, _FOREIGN, np.uint8)
    ranks = np.arange(len(letters))
    codes[letters], codes[[ord(START), ord(END)]] = np.where(ranks < _START, ranks, 128 + ranks % 125), (_START, _END)
    meant, seen = (np.where(own > 0, codes[own], np.int64(-1)) for own in (_units(intended), _units(typed)))
    replaced, started, dropped, added = _single_edits(meant, seen, costs)

    lengths, own_costs = np.diff(lexicon.starts) - 2, _grains(RARITY_SHARE * lexicon.rarities)
    order = np.argsort(own_costs, kind="stable")
    for key in codes[lexicon.units[lexicon.starts[:-1] + 1]], lengths.astype(np.uint8):
        order = order[np.argsort(key[order], kind="stable")]
    blocks = -(-np.bincount(lengths, minlength=LONGEST_WORD + 1) // LANES)
    first_blocks, first_cells = starts_of(blocks), starts_of(blocks * (2 * np.arange(len(blocks)) + 1) * LANES)
    cells, words = aligned_bytes(first_cells[-1]), np.zeros(first_blocks[-1] * LANES, np.int32)
    cells[:] = 255
    index = Index(codes, cells, words, first_blocks, first_cells, replaced, started, added, len(letters) > _START)
    _lay_out(lexicon, order, own_costs, dropped, index)
    return index


def aligned_bytes(size: int) -> Any:
    return aligned_zeros(size // 8).view(np.uint8)


def _units(pieces: Any) -> Any:
    return pieces.view("<u2").reshape(-1, LONGEST_PIECE)


def _grains(costs: Any) -> Any:
    return np.rint(np.minimum(GRAIN * costs, 200)).astype(np.uint8)


def _single_edits(meant: Ints, seen: Ints, costs: Floats) -> tuple[Any, Any, Any, Any]:
    """From the rules' letters, which have -1 after their ends."""
    sizes, other_sizes = (meant >= 0).sum(axis=1), (seen >= 0).sum(axis=1)

    def table(chosen: Any, rows: Ints, columns: Ints, prices: Floats = costs) -> Floats:
        found = np.full((_CODES, _CODES), OTHER_COST)
        np.minimum.at(found, (rows[chosen], columns[chosen]), prices[chosen])
        return found

    def in_table(found: Floats) -> Any:
        return _grains(found.reshape(_CODES, -1, TABLE).min(axis=1))

    def extra(longer: Ints, size: Ints, shorter: Ints, other_size: Ints) -> Any:
        alone = table((size == 1) & (other_size == 0), longer[:, 0], longer[:, 0]).diagonal()
        after, before = (
            table((size == 2) & (other_size == 1) & (longer[:, at] == shorter[:, 0]), *longer.T[:2]) for at in range(2)
        )
        return _grains(np.stack([np.minimum(after, alone), before]))

    replaced = table((sizes == 1) & (other_sizes == 1), seen[:, 0], meant[:, 0])
    for at in range(2):
        beside = (sizes == 2) & (other_sizes == 2) & (meant[:, 1 - at] == seen[:, 1 - at])
        replaced = np.minimum(replaced, table(beside, seen[:, at], meant[:, at], costs + _OUT_OF_CONTEXT))
    opening = (meant[:, 0] == _START) & (np.minimum(sizes, other_sizes) > 1)
    started = np.minimum(np.minimum(replaced + _NEW_START, _ANY_START), table(opening, seen[:, 1], meant[:, 1]))
    pair = (meant, sizes), (seen, other_sizes)
    return in_table(replaced), in_table(started), extra(*pair[0], *pair[1]), extra(*pair[1], *pair[0])


@kernel
def _lay_out(lexicon: Spelt, order: Ints, own_costs: Any, dropped: Any, index: Index) -> None:
    length = place = 0
    for word in order:
        start, size = lexicon.starts[word], lexicon.starts[word + 1] - lexicon.starts[word] - 2
        length, place = size, place + 1 if size == length else 0
        at = index.first_cells[length] + place // LANES * (2 * length + 1) * LANES + place % LANES
        index.words[index.first_blocks[length] * LANES + place], index.cells[at] = word, own_costs[word]
        before, letter = index.codes[lexicon.units[start]], index.codes[lexicon.units[start + 1]]
        for row in range(length):
            after = index.codes[lexicon.units[start + row + 2]]
            index.cells[at + (2 * row + 1) * LANES] = letter
            index.cells[at + (2 * row + 2) * LANES] = min(dropped[0, before, letter], dropped[1, letter, after])
            before, letter = letter, after
