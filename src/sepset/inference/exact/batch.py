"""One question for many cases, each of which may lack different cells.

Either one plan serves all cases, side by side in the vector lanes, with a missing cell as a likelihood of all
ones; or each case is planned for the cells that it has, without leaving compiled code. The cost model chooses.
"""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sepset.inference.exact import answers, runner
from sepset.inference.exact.counts import add_counts
from sepset.inference.exact.engine import Engine, Request
from sepset.inference.exact.execute import Findings, Workspace, solve
from sepset.inference.exact.flat import FlatModel
from sepset.inference.exact.order import greedy_order
from sepset.inference.exact.planner import Limits, sketch
from sepset.inference.exact.schedule import WHOLE, Program, schedule
from sepset.inference.exact.simplify import (
    COMPLETION,
    FREE,
    GRADIENTS,
    MARGINALS,
    OBSERVED,
    SAMPLE,
    TOTAL,
    WEIGHTED,
    Question,
    simplify,
)
from sepset.inference.exact.tiles import Tiles
from sepset.inference.exact.trace import CHOICE, trace_best, trace_samples
from sepset.inference.exact.tree import build_tree
from sepset.inference.exact.witness import mark_doubts
from sepset.runtime.arrays import MISSING, Codes, Flags, Floats, Ints
from sepset.runtime.compilation import kernel
from sepset.runtime.memory import require_memory
from sepset.runtime.progress import Progress
from sepset.runtime.random import generator_for, stream_keys
from sepset.runtime.threads import parallel_map, thread_count

Columns = Mapping[int, NDArray[np.signedinteger]]  # the codes of each variable that has a column

_LANES = 128
_BLOCK_NANOSECONDS = 5e6
_BLOCK_CODES = 2**18
_PLANNING_NANOSECONDS = 50.0  # for each variable of each factor
_COSTLY_NANOSECONDS = 5e5  # a case beyond this gets a search of its own
_CASE_CELLS = 2**21
_ROUND_COUNTS = 2**23  # cells; the blocks of a round hold their counts until it ends
_MANY_CASES = 10_000


class Cases(NamedTuple):
    columns: Columns
    length: int
    weights: Floats = np.empty(0)  # for GRADIENTS
    positions: Ints = np.empty(0, np.int64)  # for SAMPLE: each case's place in the random streams of `seed`
    seed: int = 0
    # Each variable's share of missing cells. If given, it alone picks the route: a case is then drawn the same
    # way whatever other cases come with it.
    gaps: Floats | None = None


class Batch(NamedTuple):
    answers: Floats  # a column for each case, as `read_answers` fills it
    completions: Codes  # for COMPLETION and SAMPLE, a row for each target
    counts: Floats  # for GRADIENTS, the weighted sum of the cases' posteriors, laid out as the model's cells


class _Tally(NamedTuple):
    weights: Floats
    counts: Floats


class _Draws(NamedTuple):
    cases: Ints
    positions: Ints
    keys: Ints


def solve_cases(engine: Engine, operation: int, targets: tuple[int, ...], cases: Cases, limits: Limits) -> Batch:
    columns, count, flat = cases.columns, cases.length, engine.flat
    known = bytearray(len(flat.cards))
    for variable, codes in columns.items():
        gaps = np.count_nonzero(codes == MISSING) / max(count, 1) if cases.gaps is None else cases.gaps[variable]
        known[variable] = FREE if gaps == 1 else WEIGHTED if gaps else OBSERVED
    request = Request(operation, targets, bytes(known), limits)
    question = engine.question(request)
    rows = 1 + (int(flat.cards[question.targets].sum()) if operation == MARGINALS else 0)
    require_memory(8 * rows * count, f"the result for {count:,} rows")
    counting, completing = operation == GRADIENTS, operation in (COMPLETION, SAMPLE)
    completions = np.empty((len(targets) * completing, count), np.int32)
    batch = Batch(np.empty((rows, count)), completions, np.zeros(len(flat.cells) * counting))
    if not count:
        return batch

    def findings_of(start: int, stop: int) -> Findings:
        codes = engine.blank.codes.repeat(stop - start, axis=1)
        for variable, column in columns.items():
            if engine.flat.cards[variable] > 1:
                codes[variable] = column[start:stop]
        return engine.blank._replace(codes=codes)

    def store(start: int, findings: Findings, values: Floats) -> None:
        batch.answers[:, start : start + values.shape[1]] = values
        if completing:
            batch.completions[:, start : start + values.shape[1]] = findings.codes[question.targets]

    if cases.gaps is None:
        probes = [findings_of(case, case + 1).codes[:, 0] != MISSING for case in {count * n // 5 for n in range(5)}]
    else:
        probes = list(np.random.default_rng(0).random((5, len(known))) >= cases.gaps)
    program, nanoseconds = _choose_program(engine, request, probes, count if cases.gaps is None else _MANY_CASES)
    # Sums must not depend on the number of threads.
    size = int(
        min(_BLOCK_NANOSECONDS / nanoseconds, _BLOCK_CODES / len(known), count / (4 if counting else thread_count()))
    )
    size = max(size, 16) if program is None else (size // _LANES + 1) * _LANES
    cells = int(min(_CASE_CELLS, math.inf if limits.memory is None else limits.memory / 8))
    # Nor must the route, as routes break ties differently.
    workspace_bytes = 8 * (cells if program is None else program.cells) + 1
    threads = thread_count() if limits.admits(workspace_bytes * thread_count()) else limits.bytes // workspace_bytes
    tables = 10 * (len(flat.has_zero) + len(known))
    keys = stream_keys(generator_for(cases.seed), tables) if operation == SAMPLE else None

    def solve_block(start: int) -> tuple[list[int], Floats]:
        """Returns the cases that are left over, and the others' counts."""
        findings = findings_of(start, stop := min(start + size, count))
        values, solved = np.empty((rows, stop - start)), np.ones(stop - start, np.bool_)
        tally = _Tally(cases.weights[start:stop].copy(), np.zeros(len(flat.cells))) if counting else None
        draws = None if keys is None else _Draws(np.arange(stop - start), cases.positions[start:stop], keys)
        if program is None:
            space = runner.workspace(cells, tables)
            _solve_each(flat, question, findings, space, runner.scratch.tiles, cells, values, solved, tally, draws)
        else:
            _solve_in_lanes(flat, program, findings, operation, values, tally, draws)
        store(start, findings, values)
        progress.advance(int(solved.sum()))
        return (start + np.flatnonzero(~solved)).tolist(), tally.counts if tally else batch.counts

    with Progress("Answering", count) as progress:
        # Rounds start small, so that a case that is hopeless is refused soon.
        starts, round_size = range(0, count, size), 2 if program is None else count
        while starts:
            round_size = min(round_size, max(_ROUND_COUNTS // (len(batch.counts) + 1), thread_count()))
            for left_over, counts in parallel_map(solve_block, starts[:round_size], threads):
                batch.counts[:] += counts  # empty unless counting
                for case in left_over:
                    findings = findings_of(case, case + 1)
                    store(case, findings, _solve_alone(engine, request, findings, cases, case, batch))
                    progress.advance(1)
            starts, round_size = starts[round_size:], 4 * round_size
    return batch


def _choose_program(engine: Engine, request: Request, probes: list[Flags], count: int) -> tuple[Program | None, float]:
    """The program for all cases, or None if a plan for each is cheaper; and the time that a case takes."""
    apart = 5e3 + _PLANNING_NANOSECONDS * len(engine.flat.scopes)
    together = sketch(engine.flat, engine.question(request, _LANES))
    # In lanes the fixed cost of a step is shared, and every loop vectorises.
    if together.nanoseconds / 10 > apart:
        apart += float(
            np.median([sketch(engine.flat, engine.question(_for_case(request, p))).nanoseconds for p in probes])
        )
    if together.nanoseconds < min(30 * apart, runner.SINGLE_CALL_NANOSECONDS):
        program = engine.general_plan(request, _LANES, together).program
        if program is not None:
            nanoseconds = program.nanoseconds / min(count, _LANES) / 2
            if nanoseconds < max(apart, 1e5 / count) and program.nanoseconds < 3 * runner.SINGLE_CALL_NANOSECONDS:
                return program, nanoseconds + 10
    return None, min(apart, _COSTLY_NANOSECONDS)


def _for_case(request: Request, observed: Flags) -> Request:
    has_column = np.frombuffer(request.known, np.uint8) != FREE
    return request._replace(known=np.where(has_column & observed, OBSERVED, FREE).astype(np.uint8).tobytes())


def _solve_in_lanes(
    model: FlatModel,
    program: Program,
    findings: Findings,
    operation: int,
    values: Floats,
    tally: _Tally | None,
    draws: _Draws | None,
) -> None:
    space = runner.workspace(program.cells, len(program.tables))
    choices = np.empty(len(program.steps), CHOICE)
    for case in range(0, values.shape[1], program.lanes):
        logarithmic = runner.solve_in_tiles(model, program, findings, case, space, runner.scratch.tiles, values)
        lanes = slice(case, case + program.lanes)
        if operation == COMPLETION:
            trace_best(model, program, findings, case, space, logarithmic, findings.codes, choices, len(choices))
        if tally:
            add_counts(model, program, findings, case, space, logarithmic, tally.weights[lanes], tally.counts)
        if draws:
            places = draws.cases[lanes], draws.positions[lanes], draws.keys
            trace_samples(model, program, findings, space, logarithmic, findings.codes, *places)


@kernel
def _solve_each(
    model: FlatModel,
    question: Question,
    findings: Findings,
    space: Workspace,
    tiles: Tiles,
    cells: int,
    values: Floats,
    solved: Flags,
    tally: _Tally | None,
    draws: _Draws | None,
) -> None:
    """Plan and run each case that is cheap, and flag the others as not solved."""
    variables = len(model.cards)
    known, cards = np.empty(variables, np.int64), np.empty(variables, np.int64)
    doubted = np.zeros(len(model.has_zero), np.bool_)
    doubting = FlatModel(*model[:-2], doubted, model.directed)  # as if the other factors had no zeros
    own = Question(question.operation, question.targets, known, cards, 1)
    for case in range(len(solved)):
        for variable in range(variables):
            observed = question.known[variable] != FREE and findings.codes[variable, case] != MISSING
            known[variable], cards[variable] = (OBSERVED, 1) if observed else (FREE, model.cards[variable])
        solved[case] = False
        problem = simplify(model, own)
        if question.operation == MARGINALS and len(problem.leaves) > 8:
            mark_doubts(model, problem, cards, findings.codes, case, doubted)
            problem = simplify(doubting, own)
        order, narrow = greedy_order(problem, cards, 0, findings.weights[:0])
        if not narrow:
            continue
        tree = build_tree(problem, own, order, order[:0])
        if tree.nanoseconds > _COSTLY_NANOSECONDS + 200.0 * tree.leaves:
            continue
        program = schedule(model, own, problem, tree, WHOLE, 0)
        if program.cells > cells or len(program.tables) > len(space.scales):
            continue
        logarithmic = solve(model, program, findings, case, space, tiles, values)
        if question.operation == COMPLETION:
            choices = np.empty(len(program.steps), CHOICE)
            trace_best(model, program, findings, case, space, logarithmic, findings.codes, choices, len(choices))
        if tally is not None:
            add_counts(model, program, findings, case, space, logarithmic, tally.weights[case : case + 1], tally.counts)
        if draws is not None:
            one, position = draws.cases[case : case + 1], draws.positions[case : case + 1]
            trace_samples(model, program, findings, space, logarithmic, findings.codes, one, position, draws.keys)
        solved[case] = True


def _solve_alone(engine: Engine, request: Request, findings: Findings, cases: Cases, case: int, batch: Batch) -> Floats:
    """One costly case, with everything that a single query gets. Only TOTAL and GRADIENTS report the true log total."""
    job = engine.prepare(_for_case(request, findings.codes[:, 0] != MISSING), findings)
    values = np.zeros((len(batch.answers), 1))
    if request.operation == MARGINALS:
        posterior = answers.marginals(engine, job)
        values[:, 0] = -math.inf if posterior is None else [*posterior, 0.0]
    elif request.operation == TOTAL:
        values[-1] = answers.log_total(engine, job)
    elif request.operation == GRADIENTS:
        values[-1], counts = answers.expected_counts(engine, job)
        batch.counts[:] += cases.weights[case] * counts
    else:
        if request.operation == SAMPLE:
            codes = answers.samples(engine, job, 1, np.random.default_rng([cases.seed, cases.positions[case]]))
        else:
            codes = next((best[:, None] for _, best in answers.best(engine, job, 1)), None)
        if codes is None:
            values[-1] = -math.inf
        else:
            findings.codes[:] = codes
    return values
