"""A block's tables, in memory that each thread keeps for its next block."""

import threading
from typing import NamedTuple

import numpy as np

from sepset.runtime.arrays import Floats, aligned_zeros
from sepset.runtime.simd import WIDTH

_KEPT_CELLS = 2**23


class Tables(NamedTuple):
    """By state and column. Unless SCALED, all but the posteriors and their ratios hold logarithms."""

    scores: Floats  # log-likelihoods, then shares of each column's largest, and in the end posteriors
    predicted: Floats  # given the rows before
    filtered: Floats  # and given the row itself
    ratios: Floats  # the next row's posterior over its prediction
    links: Floats  # by column, as are the next two
    gains: Floats  # what each row adds to the log total
    totals: Floats
    lanes: Floats  # two vectors for each state


class _Scratch(threading.local):
    def __init__(self) -> None:
        self._cells = np.empty(0)
        self._tables: dict[tuple[int, int], Tables] = {}

    def tables(self, count: int, size: int) -> Tables:
        """Kept for this thread's next block, unless they are very large."""
        if (count, size) in self._tables:
            return self._tables[count, size]
        needed, cells = (4 * count + 3) * size + (2 * count + 8) * WIDTH, self._cells
        if len(cells) < needed:
            cells = aligned_zeros(needed + needed // 8)
        ends = np.cumsum([*[count * size] * 4, size, size, size + WIDTH])
        pieces = np.split(cells[:needed], ends)
        tables = Tables._make([*(piece.reshape(count, size) for piece in pieces[:4]), *pieces[4:]])
        if len(cells) <= _KEPT_CELLS:
            known = self._tables if cells is self._cells and len(self._tables) < 64 else {}
            self._cells, self._tables = cells, known | {(count, size): tables}
        return tables


_scratch = _Scratch()


def tables_for(count: int, size: int) -> Tables:
    return _scratch.tables(count, size)
