"""What the engine can say of sequences: totals, distributions of states, expected counts, and paths."""

import contextlib
import dataclasses
import itertools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from sepset.inference.chain.blocks import Block
from sepset.inference.chain.lifting import LiftMatters, check_path, check_posteriors
from sepset.inference.chain.paths import rank, trace
from sepset.inference.chain.seams import (
    ImpossibleStep,
    Problem,
    Seam,
    Sweep,
    both_ways,
    forwards,
    lifted_first,
    possible,
    worth_lifting,
)
from sepset.inference.chain.sweeps import BEST, NEGLIGIBLE, SCALED, add_up_moves, backward
from sepset.runtime.arrays import Floats, Ints
from sepset.runtime.memory import require_memory
from sepset.runtime.progress import Progress
from sepset.runtime.threads import serial_blas

MAX_RANKED = 10_000

_RANKED_WORK = 2**24  # moves that are looked at between two returns to Python
_NO_PIN, _NOTHING = -1, np.empty(0)


@dataclasses.dataclass
class Expected:
    """The expected count of each first state and of each move, and what the caller made of the posteriors."""

    log_total: float
    starts: Floats
    moves: Floats
    own: Any

    def __add__(self, other: "Expected") -> "Expected":
        own = None if self.own is None else self.own + other.own
        return Expected(self.log_total + other.log_total, self.starts + other.starts, self.moves + other.moves, own)


class Filtered(NamedTuple):
    probabilities: Floats  # by row and state
    log_total: float
    onward: Floats | None  # the entry of rows that go on from these, if the chains were laid out for that


class Ranked(NamedTuple):
    paths: Ints  # best first
    log_weights: Floats


def log_total(problem: Problem) -> float:
    if worth_lifting(problem):  # going back to check the lift costs less than one lane in logarithms
        with contextlib.suppress(LiftMatters, ImpossibleStep):
            return _read_smoothed(problem._replace(lifted=True, rough=True), lambda *_: None)
    return sum(forwards(problem, SCALED, lambda sweep: sweep.log_total), 0.0)


def row_gains(problem: Problem, checked: bool = False) -> Floats:
    """What each row adds to the log total: with probabilities, its log-likelihood given the rows before it.

    With `checked`, a row is refused as it would be for an answer about its states.
    """
    gains = np.empty((problem.chains.length, 1))

    def read(sweep: Sweep) -> None:
        (possible(problem, sweep) if checked else sweep).block.read(sweep.tables.gains[None], gains[sweep.block.own])

    forwards(problem, SCALED, read)
    return gains[:, 0]


def sequence_sums(gains: Floats, starts: Ints) -> Floats:
    sums, filled = np.zeros(len(starts) - 1), starts[:-1] < starts[1:]
    sums[filled] = np.add.reduceat(gains, starts[:-1][filled])
    return sums


def read_filtered(problem: Problem, use: Callable[[Block, Floats], None]) -> tuple[float, Floats | None]:
    """`use` gets each block's distributions given the rows up to each. Returns the last two fields of `Filtered`."""

    def read(sweep: Sweep) -> tuple[float, Floats | None]:
        block, table = possible(problem, sweep).block, sweep.tables.filtered
        if sweep.arithmetic != SCALED:
            np.exp(table, out=table)
        table *= table > NEGLIGIBLE
        use(block, table)
        return sweep.log_total, sweep.log_prediction(block.own.stop) if block.onward else None

    found = forwards(problem, SCALED, read)
    return sum(total for total, _ in found), found[-1][1] if found else problem.entry


def read_smoothed(problem: Problem, use: Callable[[Block, Floats], None]) -> float:
    """`use` gets each block's distributions given whole sequences. Returns the log total."""
    return lifted_first(problem, lambda own: _read_smoothed(own, use))


def _read_smoothed(problem: Problem, use: Callable[[Block, Floats], None]) -> float:
    def finish(sweep: Sweep, after: Floats | None) -> tuple[Seam, float]:
        seam = _go_back(sweep, after, with_ratios=False)
        use(sweep.block, sweep.tables.scores)
        return seam, sweep.log_total

    return both_ways(problem, SCALED, finish) or 0.0


def filtered(problem: Problem) -> Filtered:
    out = _by_row_and_state(problem)
    return Filtered(out, *read_filtered(problem, lambda block, table: block.read(table, out[block.own])))


def smoothed(problem: Problem) -> tuple[float, Floats]:
    out = _by_row_and_state(problem)
    return read_smoothed(problem, lambda block, table: block.read(table, out[block.own])), out


def expected(problem: Problem, use: Callable[[Block, Floats], Any]) -> Expected:
    """`use` gets each block's posteriors, with zeros in its margins. Its results, unless None, are added up."""
    transitions, moves = problem.transitions, problem.transitions.moves

    def finish(sweep: Sweep, after: Floats | None) -> tuple[Seam, Expected]:
        block, tables, seam = sweep.block, sweep.tables, _go_back(sweep, after, with_ratios=True)
        block.clear_margins(tables.scores)
        block.clear_margins(tables.ratios, 0.0 if sweep.arithmetic == SCALED else -np.inf)
        if moves.dense and sweep.arithmetic == SCALED:
            counts = (tables.filtered @ tables.ratios.T)[moves.sources, moves.targets] * transitions.outward.weights
        else:
            counts = np.empty(len(moves.sources))
            add_up_moves(transitions.outward, sweep.arithmetic, tables.filtered, tables.ratios, counts)
        return seam, Expected(sweep.log_total, block.sum_at_starts(tables.scores), counts, use(block, tables.scores))

    with serial_blas(moves.dense * moves.count**2 * problem.chains.length):
        found = lifted_first(problem._replace(rough=True), lambda own: both_ways(own, SCALED, finish))
    assert found is not None
    return found


def best_paths(problem: Problem) -> tuple[float, Ints]:
    """The best paths' log weight, and each row's state."""
    log_weight, paths = lifted_first(problem, lambda own: _traced(own, BEST, [0]))
    return log_weight, paths[0]


def drawn_paths(problem: Problem, keys: Ints) -> Ints:
    """For each stream of random numbers, a draw of all rows' states from the posterior."""
    require_memory(8 * len(keys) * problem.chains.length, f"{len(keys):,} paths of {problem.chains.length:,} steps")
    return _traced(problem, SCALED, keys.tolist())[1]


def ranked_paths(problem: Problem, count: int) -> list[Ranked]:
    """For each sequence, its `count` best paths, or all that are possible."""
    length, out = problem.chains.length, _by_row_and_state(problem)
    require_memory(8 * count * (length + 4), f"the {count:,} best paths of {length:,} steps")
    gains = np.empty((length, 1))

    def read(sweep: Sweep) -> None:
        possible(problem, sweep).block.read(sweep.tables.filtered, out[sweep.block.own])
        sweep.block.read(sweep.tables.gains[None], gains[sweep.block.own])

    forwards(problem, BEST, read)
    found = []
    with Progress("Ranking", length) as progress:
        for start, stop in itertools.pairwise(problem.chains.starts.tolist()):
            paths, losses = np.empty((count, stop - start), np.int64), np.empty(count)
            turns, kept, done = np.empty((count, 3), np.int64), 1, 0
            while done < kept:
                first, done = done, done + _RANKED_WORK // (out[start:stop].size + count) + 1
                kept = rank(problem.transitions.inward, out[start:stop], first, done, kept, turns, paths, losses)
            found.append(Ranked(paths[:kept], gains[start:stop].sum() - losses[:kept]))
            progress.advance(stop - start)
    return found


def _by_row_and_state(problem: Problem) -> Floats:
    length, count = problem.chains.length, problem.transitions.count
    require_memory(8 * length * count, f"a table of {length:,} steps by {count:,} states")
    return np.empty((length, count))


def _go_back(sweep: Sweep, after: Floats | None, with_ratios: bool) -> Seam:
    block, tables = sweep.block, sweep.tables
    pin, pinned = (_NO_PIN, _NOTHING) if after is None else (block.column(block.own.stop), after)
    backward(sweep.transitions.outward, sweep.arithmetic, tables, pin, pinned, with_ratios)
    if sweep.lifted:
        check_posteriors(block, tables)
    return sweep.at_seams(lambda row: tables.scores[:, block.column(row)].copy())


def _traced(problem: Problem, arithmetic: int, keys: list[int]) -> tuple[float, Ints]:
    paths = np.empty((len(keys), problem.chains.length), np.int64)

    def finish(sweep: Sweep, after: Ints | None) -> tuple[Seam, float]:
        own, first = sweep.block.own, sweep.block.span.start
        path, beyond = np.empty(sweep.block.size, np.int64), np.empty(len(keys), np.int64)
        for number, key in enumerate(keys):
            pin, state = (_NO_PIN, _NO_PIN) if after is None else (own.stop - first, int(after[number]))
            trace(sweep.transitions.inward, sweep.arithmetic, sweep.tables, first, key, pin, state, path)
            if sweep.lifted:
                check_path(sweep.block, sweep.tables, path)
            paths[number, own] = path[own.start - first : own.stop - first]
            beyond[number] = path[min(own.stop - first, len(path) - 1)]
        return sweep.at_seams(lambda row: beyond if row == own.stop else paths[:, row].copy()), sweep.log_total

    return both_ways(problem, arithmetic, finish) or 0.0, paths
