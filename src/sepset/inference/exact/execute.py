"""Running a program: load its leaves, do its steps, read the answers.

Tables hold plain numbers, each table with its own power of two. Every table's non-zero cells are kept
between 2**-480 and 2**480, so no product or sum of two tables can underflow or overflow, and a zero is a true
zero. When a table's cells span more than that, the run is done again in logarithms.
"""

import math
from typing import NamedTuple

import numpy as np

from sepset.inference.exact.contract import contract, log_add
from sepset.inference.exact.flat import FlatModel
from sepset.inference.exact.schedule import Program
from sepset.inference.exact.tiles import Tiles, contract_in_tiles
from sepset.inference.exact.tree import ONE
from sepset.runtime.arrays import Codes, Floats, Ints, Records
from sepset.runtime.compilation import inlined, lean_kernel, subroutine, vector_kernel

# Bounds on a table's non-zero cells, and the power of two by which its cells are to be multiplied.
SCALE = np.dtype([("low", np.float64), ("high", np.float64), ("exponent", np.int64)])
_LOW, _HIGH = 2.0**-480, 2.0**480
_COPIED_RUN = 128

_unsigned = np.uint64


class Findings(NamedTuple):
    """The values that a run takes. A variable's code is its state, or MISSING."""

    codes: Codes
    weights: Floats  # of every state; read for WEIGHTED variables
    states: Ints  # for each variable, its states in play


class Workspace(NamedTuple):
    cells: Floats
    scales: Records
    digits: Ints
    tenant: Ints  # one number: the serial of the program whose resident leaves are in place, or 0


@lean_kernel
def solve(
    model: FlatModel,
    program: Program,
    findings: Findings,
    case: int,
    space: Workspace,
    tiles: Tiles | None,
    answers: Floats,
) -> bool:
    """The whole run for the program's lanes, which start at column `case`. Returns whether it used logarithms."""
    logarithmic = False
    while not (
        load_leaves(model, program, findings, case, space, logarithmic)
        and run_steps(program, space, tiles, logarithmic, 0, len(program.steps), False)
    ):
        logarithmic = True
    read_answers(model, program, findings, case, space, logarithmic, answers)
    return logarithmic


@lean_kernel
def load_leaves(
    model: FlatModel, program: Program, findings: Findings, case: int, space: Workspace, logarithmic: bool
) -> bool:
    """Copy each leaf's cells in play to the workspace, in the program's layout. False if out of range."""
    cells, codes = space.cells, findings.codes
    cells[program.tables[ONE].offset] = 0.0 if logarithmic else 1.0
    space.scales[ONE].low = space.scales[ONE].high = 1.0
    space.scales[ONE].exponent = 0
    last_case = codes.shape[1] - 1  # spare lanes repeat it
    warm = space.tenant[0] == program.serial != 0 and not logarithmic
    space.tenant[0] = 0
    for number in range(1, len(program.leaves) + 1):
        leaf, table = program.leaves[number - 1], program.tables[number]
        if warm and table.resident:
            continue
        values = cells[table.offset : table.offset + table.size]
        if leaf < 0:
            first, card = model.first_state[~leaf], program.cards[~leaf]
            for live in range(card):
                state = findings.states[first + live]
                for lane in range(table.lanes):
                    code = codes[~leaf, min(case + lane, last_case)]
                    weight = findings.weights[first + (code if card == 1 else state)]
                    values[live * table.lanes + lane] = weight * ((card == 1) | (code < 0) | (code == state))
        else:
            _copy_factor(model, program, findings, case, number, values)
        space.scales[number].exponent = 0
        for i in range(table.size if logarithmic else 0):
            values[i] = math.log(values[i])
        if not (logarithmic or _bring_into_range(values, space.scales, number)):
            return False
    space.tenant[0] = 0 if logarithmic else program.serial
    return True


@subroutine
def _copy_factor(
    model: FlatModel, program: Program, findings: Findings, case: int, number: int, values: Floats
) -> None:
    """The table's front first lists where its fast axes' cells are in the model. That list is overwritten last."""
    factor, table, places = program.leaves[number - 1], program.tables[number], values.view(np.int64)
    for lane in range(table.lanes):
        places[lane] = slice_start(model, program, findings, factor, min(case + lane, findings.codes.shape[1] - 1))
    listed = table.lanes
    for i in range(listed if table.start == table.stop else 0):
        values[i] = model.cells[places[i]]
    for slot in range(table.stop - 1, table.start - 1, -1):
        variable = program.scopes[slot]
        stride = stride_of(model, factor, variable)
        states, card = findings.states[model.first_state[variable] :], program.cards[variable]
        if slot > table.start:
            for live in range(card - 1, -1, -1):
                shift = stride * states[live]
                for i in range(listed):
                    places[_unsigned(live * listed + i)] = places[i] + shift
            listed *= card
            continue
        # Short runs keep the model's cells in the cache while the slowest axis passes over them.
        for start in range(0, listed, _COPIED_RUN):
            for live in range(card - 1, -1, -1):
                source, target = model.cells[stride * states[live] :], values[live * listed :]
                for i in range(_unsigned(start), _unsigned(min(start + _COPIED_RUN, listed))):
                    target[i] = source[_unsigned(places[i])]


@inlined
def slice_start(model: FlatModel, program: Program, findings: Findings, factor: int, case: int) -> int:
    """Where in the model's cells the factor has the case's states of its sliced variables, and the others' first."""
    place = 0
    for slot in range(model.first_slot[factor], model.first_slot[factor + 1]):
        variable = model.scopes[slot]
        place *= model.cards[variable]
        if program.cards[variable] == 1:
            place += findings.codes[variable, case]
    return int(model.first_cell[factor] + place)


@inlined
def stride_of(model: FlatModel, factor: int, variable: int) -> int:
    stride, slot = 1, model.first_slot[factor + 1] - 1
    while model.scopes[slot] != variable:
        stride *= model.cards[model.scopes[slot]]
        slot -= 1
    return stride


@lean_kernel
def run_steps(
    program: Program, space: Workspace, tiles: Tiles | None, logarithmic: bool, first: int, last: int, computed: bool
) -> bool:
    """Do the steps from `first` up to `last`, or only scale them if `computed`. False if out of range.

    Without `tiles`, Numba leaves their kernel out, which saves small models a third of the compiling.
    """
    tables, steps, axes = program.tables, program.steps, program.axes
    for number in range(first, last):
        step = steps[number]
        pending = not computed
        if tiles is not None:  # noqa: SIM102 - Numba drops a branch only on this very test
            if pending and not logarithmic and step.tiled:
                contract_in_tiles(tables, steps, axes, number, space.cells, space.digits, tiles, 0, 1)
                pending = False
        if pending:
            contract(tables, steps, axes, number, space.cells, space.digits, logarithmic, 0, 1)
        left, right, out = space.scales[step.left], space.scales[step.right], space.scales[step.out]
        out.exponent = left.exponent + right.exponent
        if logarithmic:
            continue
        # These bounds cost nothing. Only when they grow too loose are the cells looked at.
        out.low, out.high = left.low * right.low, left.high * right.high * step.terms
        if out.low < _LOW or out.high > _HIGH:
            table = tables[step.out]
            if not _bring_into_range(space.cells[table.offset : table.offset + table.size], space.scales, step.out):
                return False
    return True


@vector_kernel
def _bring_into_range(values: Floats, scales: Records, number: int) -> bool:
    """Measure the table and, if need be, centre it by a power of two, which rounds nothing."""
    # Doubles order as their bits do, and a loop over integers vectorises. Zero wraps round to the top.
    bits = values.view(np.int64)
    least, most = _unsigned(2**63), 0
    for i in range(len(bits)):
        least, most = min(least, _unsigned(bits[i] - 1)), max(most, bits[i])
    low = np.int64(least + _unsigned(1)).view(np.float64) if most else 1.0
    high = np.int64(most).view(np.float64) if most else 1.0
    if low < _LOW or high > _HIGH:
        shift = min(-int(math.log2(low) + math.log2(high)) // 2, 1000)
        factor = math.ldexp(1.0, shift)
        for i in range(len(values)):
            values[i] *= factor
        low, high = low * factor, high * factor
        scales[number].exponent -= shift
    scales[number].low, scales[number].high = low, high
    return bool(low >= _LOW and high <= _HIGH)


@lean_kernel
def read_answers(
    model: FlatModel,
    program: Program,
    findings: Findings,
    case: int,
    space: Workspace,
    logarithmic: bool,
    answers: Floats,
) -> None:
    """Fill a column of `answers` for each lane: the targets' marginals in turn, and last the log total."""
    cells = space.cells
    for lane in range(min(program.lanes, answers.shape[1] - case)):
        column = case + lane
        product, log_total, exponent = 1.0, 0.0, 0
        for root in program.roots:
            total = _lane_total(cells, program.tables, root, lane, logarithmic)
            exponent += space.scales[root].exponent
            if logarithmic:
                log_total += total
            else:
                product *= total
                if not _LOW < product < _HIGH:
                    product, log_total = 1.0, log_total + math.log(product)
        answers[-1, column] = log_total + math.log(product) + exponent * math.log(2.0)

        row = 0
        for pair in range(0, len(program.marginals), 2):
            target, number = program.marginals[pair], program.marginals[pair + 1]
            for state in range(model.cards[target]):
                answers[row + state, column] = number == ONE and state == findings.codes[target, column]
            if number != ONE:
                table = program.tables[number]
                total = _lane_total(cells, program.tables, number, lane, logarithmic)
                for live in range(program.cards[target]):
                    value = cells[table.offset + live * table.lanes + lane]
                    state = findings.states[model.first_state[target] + live]
                    answers[row + state, column] = math.exp(value - total) if logarithmic else value / total
            row += model.cards[target]


@subroutine
def _lane_total(cells: Floats, tables: Records, number: int, lane: int, logarithmic: bool) -> float:
    table = tables[number]
    first = table.offset + (lane if table.lanes > 1 else 0)
    total = float(cells[first])
    for cell in range(first + table.lanes, table.offset + table.size, table.lanes):
        total = log_add(total, cells[cell]) if logarithmic else total + cells[cell]
    return total
