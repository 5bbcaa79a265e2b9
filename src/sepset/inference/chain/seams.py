"""Blocks on threads, and the seams where a sequence runs from one block into the next.

A block first learns what lies beyond a seam from its margin alone. Both sides work out the messages at the seam,
and where they differ, the block is done again from its neighbour's. Only those messages outlive a block.
"""

import functools
import math
import operator
import threading
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import numpy as np

from sepset.inference.chain.blocks import Block, Chains, step_at
from sepset.inference.chain.sweeps import AGREEMENT, LOGARITHMIC, SCALED, Tables, forward
from sepset.inference.chain.transitions import Transitions, logs_of
from sepset.runtime.arrays import Floats, aligned_zeros
from sepset.runtime.errors import ImpossibleEvidence
from sepset.runtime.progress import Progress
from sepset.runtime.simd import WIDTH
from sepset.runtime.threads import parallel_map

Result = TypeVar("Result")
Evidence = Callable[[Block, Floats], None]  # adds each state's log-likelihood to a table of the block's columns

_KEPT_CELLS = 2**23
_WAVE = 32  # blocks whose results are held at a time; no bit may depend on the number of threads


class ImpossibleStep(ImpossibleEvidence):
    """No path leads through `row`."""

    def __init__(self, message: str, row: int = 0) -> None:
        super().__init__(message)
        self.row = row

    @staticmethod
    def at(place: str, row: int) -> "ImpossibleStep":
        return ImpossibleStep(f"{place} is impossible: no state that the steps before it allow can produce it", row)


class Problem(NamedTuple):
    chains: Chains
    transitions: Transitions
    evidence: Evidence
    entry: Floats | None = None  # log weights that the first row has in place of the start's


class Seam(NamedTuple):
    """The messages at a block's first own row, and at the row after its last; None where no sequence is cut."""

    first: Any
    after: Any


class Sweep:
    """A block after its forward sweep. Its tables last until its thread starts another."""

    def __init__(self, problem: Problem, block: Block, arithmetic: int, entry: Floats | None) -> None:
        self.block, self.transitions, self.arithmetic = block, problem.transitions, arithmetic
        self.tables = _scratch.tables(problem.transitions.count, block.size)
        if not self._run(problem.evidence, entry):
            self.arithmetic = LOGARITHMIC
            self._run(problem.evidence, entry)
        block.release()
        block.clear_margins(self.tables.gains[None])
        self.log_total = float(self.tables.gains.sum())
        self.seam = self.at_seams(self.log_prediction)

    def at_seams(self, message: Callable[[int], Any]) -> Seam:
        own, span = self.block.own, self.block.span
        return Seam(
            message(own.start) if span.start < own.start else None, message(own.stop) if own.stop < span.stop else None
        )

    def log_prediction(self, row: int) -> Floats:
        cells = self.tables.predicted[:, self.block.column(row)]
        return (logs_of(cells) if self.arithmetic == SCALED else cells) + self.transitions.shift

    def _run(self, evidence: Evidence, entry: Floats | None) -> int:
        block, transitions, tables, firsts = self.block, self.transitions, self.tables, self.block.firsts
        tables.scores.fill(0.0)
        evidence(block, tables.scores)
        block.write_links(tables.links)
        if entry is not None:
            column = block.column(block.own.start)
            tables.scores[:, column] += entry
            tables.links[column], firsts = 0.0, firsts[firsts != column]
        return forward(transitions.inward, transitions.shift, transitions.log_start, firsts, self.arithmetic, tables)


def forwards(problem: Problem, arithmetic: int, read: Callable[[Sweep], Result]) -> list[Result]:
    """What `read` makes of each block. It may be called again for a block, and the last call counts."""

    def attempt(block: Block, entry: Floats | None) -> tuple[Seam, Result]:
        sweep = Sweep(problem, block, arithmetic, entry)
        return sweep.seam, read(sweep)

    if len(problem.chains.blocks) == 1:  # kept short for small calls
        return [attempt(problem.chains.blocks[0], problem.entry)[1]]
    results, entry, guessing = [], problem.entry, True
    with Progress("Filtering", problem.chains.length) as progress:
        for wave in _waves(problem.chains):
            given = {wave[0]: entry}
            early = wave if guessing else [block for block in wave if block.span.start == block.own.start]
            tried = dict(zip(early, parallel_map(lambda block: attempt(block, given.get(block)), early), strict=True))  # noqa: B023
            misses = 0
            for block in wave:
                if block not in tried or not (block is wave[0] or _logs_agree(entry, tried[block][0].first)):
                    tried[block], misses = attempt(block, entry), misses + 1
                entry = tried[block][0].after
                results.append(tried[block][1])
                progress.advance(block.own.stop - block.own.start)
            guessing = 2 * misses <= len(wave)
    return results


def both_ways(problem: Problem, arithmetic: int, finish: Callable[[Sweep, Any], tuple[Seam, Result]]) -> Result | None:
    """The sum of the blocks' results. `finish` goes back through a block, from the message after it if that is known.

    It may be called again for a block, and the last call counts.
    """
    blocks = problem.chains.blocks
    if len(blocks) == 1:
        return finish(possible(problem, Sweep(problem, blocks[0], arithmetic, problem.entry)), None)[1]
    try:
        return _backwards(problem, arithmetic, finish, dict.fromkeys(blocks[:1], problem.entry))
    except _BadGuess:
        afters = forwards(problem, arithmetic, lambda sweep: possible(problem, sweep).seam.after)
        entries = dict(zip(blocks, [problem.entry, *afters], strict=False))
        return _backwards(problem, arithmetic, finish, entries)


def possible(problem: Problem, sweep: Sweep) -> Sweep:
    """Sweeps from a guess may pass where they should fail, so the first fault is looked for afresh."""
    if sweep.log_total > -math.inf:
        return sweep
    row = next(row for row in forwards(problem, sweep.arithmetic, _first_impossible) if row is not None)
    raise ImpossibleStep.at(step_at(problem.chains.starts, row), row)


class _BadGuess(Exception):
    pass


def _backwards(
    problem: Problem, arithmetic: int, finish: Callable[[Sweep, Any], tuple[Seam, Result]], entries: dict[Block, Any]
) -> Result | None:
    def attempt(block: Block, after: Any) -> tuple[Seam, Seam, Result]:
        sweep = possible(problem, Sweep(problem, block, arithmetic, entries.get(block)))
        return sweep.seam, *finish(sweep, after)

    totals: list[Result] = []
    after = guess = None  # the next block's messages
    with Progress("Smoothing", problem.chains.length) as progress:
        for wave in reversed(_waves(problem.chains)):
            given = {wave[-1]: after}
            tried = parallel_map(lambda block: attempt(block, given.get(block)), wave)  # noqa: B023
            for block, (ahead, back, result) in zip(wave[::-1], tried[::-1], strict=True):
                if guess is not None and not _logs_agree(guess, ahead.after):
                    raise _BadGuess
                if after is not None and (abs(after - back.after) > 10 * AGREEMENT * (after + 1e-30)).any():
                    _, back, result = attempt(block, after)
                after, guess = back.first, None if block in entries else ahead.first
                totals = [functools.reduce(operator.add, totals, result)]
                progress.advance(block.own.stop - block.own.start)
    return totals[0] if totals else None


def _waves(chains: Chains) -> list[list[Block]]:
    return [chains.blocks[start : start + _WAVE] for start in range(0, len(chains.blocks), _WAVE)]


def _logs_agree(ours: Floats | None, theirs: Floats | None) -> bool:
    if ours is None or theirs is None:
        return True
    ours, theirs = np.maximum(ours, -1e300), np.maximum(theirs, -1e300)
    return bool((abs(ours - theirs) <= 10 * AGREEMENT * (1 + np.minimum(abs(ours), abs(theirs)))).all())


def _first_impossible(sweep: Sweep) -> int | None:
    faults = sweep.block.rows[~(sweep.tables.gains > -math.inf)]
    return int(faults.min()) if len(faults) else None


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
