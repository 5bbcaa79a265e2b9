"""Sequences laid end to end, and cut into blocks whose rows fill the vector lanes.

Each lane takes a sixteenth of a block's rows, wherever sequences start in it. So a block's tables have a row for
each state, and a *column* for each of its rows: first the first row of every lane, then the second, and so on.
"""

import functools
import itertools
import math
from typing import Any

import numpy as np

from sepset.runtime.arrays import Floats, Ints
from sepset.runtime.compilation import lean_kernel
from sepset.runtime.simd import WIDTH, repeat, store

_CELLS = 2**17  # of one table; a block has four
_USUAL_ROWS, _MOST_CELLS = 8192, 2**21  # with many states, lanes must still be long enough to forget their start
_MARGIN = 24  # a block has so many times the rows of each of its margins
_SHARED_WORK = 2**22  # products; more than this is worth a second thread


class Block:
    """The rows `own`, with a margin on each side where a sequence is cut. The last columns may be padding.

    With `onward`, one row of padding goes on from the last.
    """

    def __init__(self, starts: Ints, own: slice, span: slice, onward: bool = False) -> None:
        self.own, self.span, self.onward = own, span, onward
        self.steps = -(-(span.stop - span.start + onward) // WIDTH) | 1  # odd, so that rows share no cache sets
        self.size = self.steps * WIDTH
        self._starts = starts[starts.searchsorted(span.start) : starts.searchsorted(span.stop)]
        self.kept: Any = None  # for the caller: what it has made of the rows, if it will come again

    def column(self, row: int) -> int:
        lane, step = divmod(row - self.span.start, self.steps)
        return int(step * WIDTH + lane)

    @functools.cached_property
    def rows(self) -> Ints:
        """Each column's row. Padding repeats the last."""
        rows = np.empty(self.size, np.int64)
        _write_rows(self.span.start, self.span.stop - 1, rows)
        return rows

    @functools.cached_property
    def firsts(self) -> Ints:
        """The columns at which sequences start, in their order."""
        columns = np.empty(len(self._starts), np.int64)
        return columns[: _write_firsts(self._starts, self.span.start, self.steps, columns)]

    def write_links(self, links: Floats) -> None:
        """1 where a column goes on from the row before, and otherwise 0."""
        _write_links(self.firsts, self.span.stop - self.span.start + self.onward, links)

    def sum_at_starts(self, table: Floats) -> Floats:
        return np.asarray(table.take(self.firsts, axis=1).sum(axis=1))

    def clear_margins(self, table: Floats, value: float = 0.0) -> None:
        _clear(table, self.own.start - self.span.start, self.own.stop - self.span.start, value)

    def read(self, table: Floats, out: Floats) -> None:
        """Copy the table's own columns to `out`, which has a row for each of them, in order."""
        _exchange(table, self.own.start - self.span.start, out, False)

    def add(self, rows: Floats, table: Floats) -> None:
        """Add rows of the whole span, in order, to the table's columns."""
        _exchange(table, 0, rows, True)

    def release(self) -> None:
        self.__dict__.pop("rows", None)


class Chains:
    """`starts` has each sequence's first row, and then the number of rows.

    A row has the products of so many `moves`, and may bring a table of more `components` than there are states.
    """

    def __init__(self, starts: Ints, states: int, moves: int = 0, onward: bool = False, components: int = 0) -> None:
        self.starts, self.length = starts, int(starts[-1])
        size = max(_CELLS // (states + 2), min(_USUAL_ROWS, _MOST_CELLS // max(states, components)), 8 * WIDTH)
        count = math.ceil(self.length / size)
        if count > 1 or (self.length > size / 4 and self.length * (moves + 16 * states) > _SHARED_WORK):
            count += count % 2
        margin, cuts = size // _MARGIN, [(0, 0, 0)]
        for cut in (self.length * number // count for number in range(1, count + 1)):
            at = starts.searchsorted(cut, "right")
            first = int(starts[at - 1])
            cuts.append((first,) * 3 if cut - first <= margin else (cut - margin, cut, min(cut + margin, starts[at])))
        self.blocks = [
            Block(starts, slice(start, stop), slice(first, int(last)), onward and stop == self.length)
            for (first, start, _), (_, stop, last) in itertools.pairwise(cuts)
        ]


def step_at(starts: Ints, row: int) -> str:
    sequence = int(starts.searchsorted(row, "right")) - 1
    return f"step {row - starts[sequence]}" + f" of sequence {sequence}" * (len(starts) > 2)


@lean_kernel
def _write_rows(first: int, last: int, rows: Ints) -> None:
    steps = len(rows) // WIDTH
    for step in range(steps):
        own = rows[step * WIDTH :]
        for lane in range(WIDTH):
            own[lane] = min(first + lane * steps + step, last)


@lean_kernel
def _write_firsts(starts: Ints, first: int, steps: int, columns: Ints) -> int:
    lane, count, before = 0, 0, -1
    for start in starts:
        while start - first >= (lane + 1) * steps:
            lane += 1
        columns[count] = (start - first - lane * steps) * WIDTH + lane
        count, before = count + (start > before), start  # an empty sequence starts where the next does
    return count


@lean_kernel
def _write_links(firsts: Ints, length: int, links: Floats) -> None:
    steps = len(links) // WIDTH
    for column in range(0, len(links), WIDTH):
        store(links, column, repeat(1.0), WIDTH)
    links[0] = 0.0
    for column in firsts:
        links[column] = 0.0
    for row in range(length, len(links)):
        links[row % steps * WIDTH + row // steps] = 0.0


@lean_kernel
def _clear(table: Floats, start: int, stop: int, value: float) -> None:
    steps = table.shape[1] // WIDTH
    for lane in range(WIDTH):
        for state in range(len(table)):
            for step in range(min(start - lane * steps, steps)):
                table[state, step * WIDTH + lane] = value
            for step in range(max(stop - lane * steps, 0), steps):
                table[state, step * WIDTH + lane] = value


@lean_kernel
def _exchange(table: Floats, first: int, by_row: Floats, adding: bool) -> None:
    """In tiles, whose part of the table stays in the cache while each lane takes its share."""
    count, steps = len(table), table.shape[1] // WIDTH
    tile = max(128 // count, 1)
    for top in range(0, steps, tile):
        for low in range(0, count, 64):
            for lane in range(WIDTH):
                origin = lane * steps - first
                for step in range(max(top, -origin), min(top + tile, steps, len(by_row) - origin)):
                    row, column = np.uint64(origin + step), np.uint64(step * WIDTH + lane)
                    for state in range(np.uint64(low), np.uint64(min(low + 64, count))):
                        if adding:
                            table[state, column] += by_row[row, state]
                        else:
                            by_row[row, state] = table[state, column]
