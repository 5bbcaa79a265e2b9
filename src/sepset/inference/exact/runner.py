"""Running plans: workspaces, threads for large steps, and one run for each slice of a conditioned plan."""

import itertools
import math
import threading
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from sepset.inference.exact.contract import MAX_AXES, contract
from sepset.inference.exact.execute import SCALE, Findings, Workspace, load_leaves, read_answers, run_steps, solve
from sepset.inference.exact.flat import FlatModel
from sepset.inference.exact.schedule import Program
from sepset.inference.exact.tiles import contract_in_tiles, new_tiles
from sepset.runtime.arrays import Floats, Ints, aligned_zeros
from sepset.runtime.compilation import undispatched
from sepset.runtime.errors import TooLarge
from sepset.runtime.progress import Progress
from sepset.runtime.threads import parallel_map, thread_count

PAUSE_NANOSECONDS = 3e7  # between returns to Python, for Ctrl-C and progress
_SHARED_NANOSECONDS = 8e5  # a shorter step is done before a second thread would wake
SINGLE_CALL_NANOSECONDS = 1.5e7  # such a call may have to use logarithms, and cannot be stopped
_LOGARITHM_SLOWDOWN = 50
_TILED_PRODUCTS = 10_000
_KEPT_CELLS = 2**24  # fresh memory costs more to touch than a step does to fill it

_solve, solve_in_tiles = undispatched(solve), undispatched(solve)


class Run(NamedTuple):
    """A finished run. Its tables last until its thread starts another."""

    findings: Findings
    space: Workspace
    logarithmic: bool
    answers: Floats  # one column, as `read_answers` fills it

    @property
    def log_total(self) -> float:
        return self.answers.item(-1)


def _vacant() -> Ints:
    return np.zeros(1, np.int64)


class _Scratch(threading.local):
    def __init__(self) -> None:
        self.space = Workspace(np.empty(1024), np.empty(256, SCALE), np.empty(MAX_AXES, np.int64), _vacant())
        self.tiles = new_tiles()


scratch = _Scratch()


def workspace(cells: int, tables: int) -> Workspace:
    """Room for a program, kept for this thread's next run unless it is very large."""
    space = scratch.space
    if len(space.scales) < tables:
        space = scratch.space = space._replace(scales=np.empty(tables, SCALE), tenant=_vacant())
    if len(space.cells) < cells:
        space = scratch.space = space._replace(cells=np.empty(0), tenant=_vacant())  # free the old one first
        space = space._replace(cells=aligned_zeros(cells), tenant=_vacant())
        if cells <= _KEPT_CELLS:
            scratch.space = space
    return space


def run(model: FlatModel, program: Program, findings: Findings, allowed: float, space: Workspace | None = None) -> Run:
    """One run for one case. It is refused if it turns out to need logarithms and so more than `allowed` ns."""
    space = space or workspace(program.cells, len(program.tables))
    answers = np.empty((program.answer_rows, 1))
    if program.nanoseconds < SINGLE_CALL_NANOSECONDS and program.longest_step < _SHARED_NANOSECONDS:
        if program.products < _TILED_PRODUCTS:
            return Run(findings, space, _solve(model, program, findings, 0, space, None, answers), answers)
        return Run(findings, space, solve_in_tiles(model, program, findings, 0, space, scratch.tiles, answers), answers)
    logarithmic = False
    while not (
        load_leaves(model, program, findings, 0, space, logarithmic) and _run_in_stages(program, space, logarithmic)
    ):
        logarithmic = True
        if (nanoseconds := _LOGARITHM_SLOWDOWN * program.nanoseconds) > allowed:
            raise TooLarge(
                "a table's values span over 289 orders of magnitude, so an exact answer needs logarithms, and "
                f"{nanoseconds / allowed:.2g} times the time allowed (time_limit). "
                "If a tiny value stands for zero, write 0."
            )
    read_answers(model, program, findings, 0, space, logarithmic, answers)
    return Run(findings, space, logarithmic, answers)


def slices(
    model: FlatModel, program: Program, conditioned: dict[int, int], findings: Findings, allowed: float
) -> Iterator[Run]:
    """A run for each combination of the conditioned variables' states.

    `conditioned` maps each such variable to its number of states in play.
    """
    space = workspace(program.cells, len(program.tables))
    variables = list(conditioned)
    states = [findings.states[model.first_state[v] :][:card].tolist() for v, card in conditioned.items()]
    count = math.prod(conditioned.values())
    with Progress("Computing", count) as progress:
        for combination in itertools.product(*states):
            codes = findings.codes.copy()
            codes[variables, 0] = combination
            yield run(model, program, findings._replace(codes=codes), allowed / count, space)
            progress.advance(1)


def _run_in_stages(program: Program, space: Workspace, logarithmic: bool) -> bool:
    """Runs of small steps take one call each, and a large step is shared out. False if out of range."""
    times = program.steps["nanoseconds"] * (_LOGARITHM_SLOWDOWN if logarithmic else 1)
    elapsed = np.concatenate([[0.0], times.cumsum()])
    large = np.flatnonzero(times > _SHARED_NANOSECONDS)
    pauses = np.flatnonzero(np.diff(elapsed // PAUSE_NANOSECONDS))
    cuts = np.unique(np.concatenate([[0, len(times)], large, large + 1, pauses])).tolist()
    with Progress("Computing", elapsed[-1]) as progress:
        for first, last in itertools.pairwise(cuts):
            nanoseconds = elapsed[last] - elapsed[first]
            shared = bool(times[first] > _SHARED_NANOSECONDS)
            if shared:
                _share_step(program, first, space.cells, logarithmic, nanoseconds)
            if not run_steps(program, space, scratch.tiles, logarithmic, first, last, shared):
                return False
            progress.advance(nanoseconds)
    return True


def _share_step(program: Program, number: int, cells: Floats, logarithmic: bool, nanoseconds: float) -> None:
    threads = min(thread_count(), int(2 * nanoseconds / _SHARED_NANOSECONDS))
    parts = threads * math.ceil(nanoseconds / threads / PAUSE_NANOSECONDS)

    def compute(part: int) -> None:
        step = program.tables, program.steps, program.axes, number, cells, scratch.space.digits
        if logarithmic or not program.steps["tiled"][number]:
            contract(*step, logarithmic, part, parts)
        else:
            contract_in_tiles(*step, scratch.tiles, part, parts)

    parallel_map(compute, range(parts))
