"""Blocks on threads, and the seams where a sequence runs from one block into the next.

A block first learns what lies beyond a seam from its margin alone. Both sides work out the messages at the seam,
and where they differ, the block is done again from its neighbour's. Only those messages outlive a block.
"""

import contextlib
import functools
import itertools
import math
import operator
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import numpy as np

from sepset.inference.chain.blocks import Block, Chains, step_at
from sepset.inference.chain.lifting import LEAST_WEIGHT, LiftMatters
from sepset.inference.chain.sweeps import AGREEMENT, LOGARITHMIC, SCALED, forward
from sepset.inference.chain.tables import tables_for
from sepset.inference.chain.transitions import Transitions, logs_of
from sepset.runtime.arrays import Flags, Floats
from sepset.runtime.errors import DataError, ImpossibleEvidence
from sepset.runtime.progress import Progress
from sepset.runtime.simd import WIDTH
from sepset.runtime.threads import parallel_map

Result = TypeVar("Result")
Evidence = Callable[[Block, Floats], None]  # adds each state's log-likelihood to a table of the block's columns

# Blocks whose results are held at a time, whatever the number of threads. The first few show whether guesses work.
_FIRST_WAVE, _WAVE = 4, 32
_LEAST_LIFTED = 100  # rows in a sequence
_MOST_GAIN = 1e11  # in size; rounding then changes the odds of two states by more than a hundred-thousandth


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
    rough: bool = False  # whether rows may have scores so large that rounding blurs their states
    lifted: bool = False  # see `lifting`; whoever sets it checks the answer


class Seam(NamedTuple):
    """The messages at a block's first own row, and at the row after its last; None where no sequence is cut."""

    first: Any
    after: Any


class Known(NamedTuple):
    """A block's true entry; and from an earlier sweep, the arithmetic that it needs and what its lanes end with."""

    entry: Floats | None
    arithmetic: int | None = None
    ends: Floats | None = None


class Sweep:
    """A block after its forward sweep. Its tables last until its thread starts another."""

    def __init__(self, problem: Problem, block: Block, arithmetic: int, known: Known) -> None:
        self.block, self.transitions, self._entry = block, problem.transitions, known.entry
        self.tables = tables_for(problem.transitions.count, block.size)
        self.arithmetic = arithmetic if known.arithmetic is None else known.arithmetic
        self.lifted = problem.lifted
        if not self._run(problem.evidence, known.ends):
            if self.lifted:
                raise LiftMatters
            self.arithmetic = LOGARITHMIC
            self._run(problem.evidence, None)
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

    def first_row(self, columns: Flags) -> int | None:
        return int(self.block.rows[columns].min()) if columns.any() else None

    def _run(self, evidence: Evidence, ends: Floats | None) -> bool:
        block, transitions, tables, firsts = self.block, self.transitions, self.tables, self.block.firsts
        tables.scores.fill(0.0)
        evidence(block, tables.scores)
        block.write_links(tables.links)
        if self._entry is not None:
            column = block.column(block.own.start)
            tables.scores[:, column] += self._entry
            tables.links[column], firsts = 0.0, firsts[firsts != column]
        if ends is not None:
            tables.filtered[:, -WIDTH:] = ends
        start, warm = transitions.log_start, ends is not None
        return forward(transitions.inward, transitions.shift, start, firsts, self.arithmetic, warm, self.lifted, tables)


def forwards(problem: Problem, arithmetic: int, read: Callable[[Sweep], Result]) -> list[Result]:
    """What `read` makes of each block. It may be called again for a block, and the last call counts."""

    def attempt(block: Block, entry: Floats | None) -> tuple[Seam, Result]:
        sweep = Sweep(problem, block, arithmetic, Known(entry))
        return sweep.seam, read(sweep)

    if len(problem.chains.blocks) == 1:  # kept short for small calls
        return [attempt(problem.chains.blocks[0], problem.entry)[1]]
    results, entry, guessing = [], problem.entry, _worth_guessing(problem)
    with Progress("Filtering", problem.chains.length) as progress:
        for wave in _waves(problem.chains.blocks):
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
            guessing &= 2 * misses <= len(wave)
    return results


def both_ways(problem: Problem, arithmetic: int, finish: Callable[[Sweep, Any], tuple[Seam, Result]]) -> Result | None:
    """The sum of the blocks' results. `finish` goes back through a block, from the message after it if that is known.

    It may be called again for a block, and the last call counts.
    """

    def read(sweep: Sweep) -> tuple[Any, int, Floats]:
        return possible(problem, sweep).seam.after, sweep.arithmetic, sweep.tables.filtered[:, -WIDTH:].copy()

    blocks = problem.chains.blocks
    if len(blocks) == 1:
        return finish(possible(problem, Sweep(problem, blocks[0], arithmetic, Known(problem.entry))), None)[1]
    if _worth_guessing(problem):
        with contextlib.suppress(_BadGuess):
            return _backwards(problem, arithmetic, finish, dict.fromkeys(blocks[:1], Known(problem.entry)))
    found = forwards(problem, arithmetic, read)
    entries = [problem.entry, *(after for after, _, _ in found)]
    known = {block: Known(entry, *own[1:]) for block, entry, own in zip(blocks, entries, found, strict=False)}
    return _backwards(problem, arithmetic, finish, known)


def lifted_first(problem: Problem, answer: Callable[[Problem], Result]) -> Result:
    """Where sequences run over many lanes and never forget, `answer` is first tried on the lifted chain."""
    if worth_lifting(problem):
        with contextlib.suppress(LiftMatters):
            return answer(problem._replace(lifted=True))
    return answer(problem)


def worth_lifting(problem: Problem) -> bool:
    chains, transitions, moves = problem.chains, problem.transitions, problem.transitions.moves
    return (
        0 < len(moves.sources) < moves.count**2
        and bool(chains.blocks)
        and chains.length > max(_LEAST_LIFTED, 2 * chains.blocks[0].steps) * (len(chains.starts) - 1)
        and not moves.may_forget
        and transitions.logs.min() - transitions.shift > math.log(LEAST_WEIGHT)
    )


def possible(problem: Problem, sweep: Sweep) -> Sweep:
    """Refuses a row that has no states to tell of."""
    if abs(sweep.log_total) < _MOST_GAIN or (problem.rough and sweep.log_total > -math.inf):
        return sweep
    if sweep.log_total > -math.inf:
        if (row := sweep.first_row(abs(sweep.tables.gains) > _MOST_GAIN)) is None:
            return sweep
        place = step_at(problem.chains.starts, row)
        raise DataError(f"{place} lies so far from what the model expects that rounding would decide its state")
    # A sweep from a guess may pass where it should fail, so the first fault is looked for afresh.
    faults = forwards(problem, sweep.arithmetic, lambda own: own.first_row(~(own.tables.gains > -math.inf)))
    row = next(row for row in faults if row is not None)
    raise ImpossibleStep.at(step_at(problem.chains.starts, row), row)


class _BadGuess(Exception):
    pass


def _backwards(
    problem: Problem, arithmetic: int, finish: Callable[[Sweep, Any], tuple[Seam, Result]], known: dict[Block, Known]
) -> Result | None:
    def attempt(block: Block, after: Any) -> tuple[Seam, Seam, Result]:
        sweep = possible(problem, Sweep(problem, block, arithmetic, known.get(block, Known(None))))
        return sweep.seam, *finish(sweep, after)

    totals: list[Result] = []
    after = guess = None  # the next block's messages
    with Progress("Smoothing", problem.chains.length) as progress:
        for wave in _waves(problem.chains.blocks[::-1]):
            given = {wave[0]: after}
            tried = parallel_map(lambda block: attempt(block, given.get(block)), wave)  # noqa: B023
            for block, (ahead, back, result) in zip(wave, tried, strict=True):
                if guess is not None and not _logs_agree(guess, ahead.after):
                    raise _BadGuess
                if after is not None and (abs(after - back.after) > 10 * AGREEMENT * (after + 1e-30)).any():
                    _, back, result = attempt(block, after)
                after, guess = back.first, None if block in known else ahead.first
                totals = [functools.reduce(operator.add, totals, result)]
                progress.advance(block.own.stop - block.own.start)
    return totals[0] if totals else None


def _worth_guessing(problem: Problem) -> bool:
    moves = problem.transitions.moves
    complete = len(moves.sources) == moves.count**2
    return (
        complete
        or problem.lifted
        or all(block.span == block.own for block in problem.chains.blocks)
        or moves.may_forget
    )


def _waves(blocks: list[Block]) -> list[list[Block]]:
    cuts = [0, *range(_FIRST_WAVE, len(blocks), _WAVE), len(blocks)]
    return [blocks[start:stop] for start, stop in itertools.pairwise(cuts) if start < stop]


def _logs_agree(ours: Floats | None, theirs: Floats | None) -> bool:
    if ours is None or theirs is None:
        return True
    ours, theirs = np.maximum(ours, -1e300), np.maximum(theirs, -1e300)
    return bool((abs(ours - theirs) <= 10 * AGREEMENT * (1 + np.minimum(abs(ours), abs(theirs)))).all())
