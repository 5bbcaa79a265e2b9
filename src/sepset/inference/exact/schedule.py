"""A tree as a straight-line program: the pass to the roots, the pass back, and a place for every table.

The pass back computes adjoints, the derivatives of the total by each table. A table times its adjoint is
the posterior over its scope, and a leaf's adjoint is the gradient. No step divides.
"""

import math
from typing import NamedTuple

import numpy as np

from sepset.inference.exact.flat import FlatModel
from sepset.inference.exact.layout import AXIS, MAX_HOLES, lay_out_axes, place_tables
from sepset.inference.exact.simplify import GRADIENTS, MARGINALS, MAX, SUM, TRACED, Problem, Question
from sepset.inference.exact.tree import ONE, Tree
from sepset.runtime.arrays import Ints, Records
from sepset.runtime.compilation import kernel, subroutine

WHOLE = math.inf  # as `segment_cells`: keep every table until the pass back has used it

_TABLE = np.dtype(
    [
        ("offset", np.int64),
        ("size", np.int64),
        ("lanes", np.int64),  # 1 if the table is the same for all cases
        ("start", np.int64),  # its scope's place in `Program.scopes`
        ("stop", np.int64),
        ("last_use", np.int64),
        ("resident", np.int64),  # a leaf that no finding changes, and that stays in place for the next run
    ]
)
_STEP = np.dtype(
    [
        ("out", np.int64),
        ("left", np.int64),
        ("right", np.int64),
        ("reduction", np.int64),
        ("start", np.int64),  # in `Program.axes`: where the axes that it reduces start,
        ("kept", np.int64),  # and those of its result
        ("stop", np.int64),
        ("terms", np.int64),
        ("tiled", np.int64),
        ("nanoseconds", np.float64),
    ]
)


class Program(NamedTuple):
    """Each step is out = reduction(left * right). Table 0 is the number one, and the leaves come next."""

    tables: Records
    steps: Records
    axes: Records  # the fastest first
    scopes: Ints  # variables
    leaves: Ints
    roots: Ints  # the tables whose sums multiply to the total
    marginals: Ints  # pairs of a target and its table; ONE if it is sliced
    adjoints: Ints  # of each leaf, for GRADIENTS
    cards: Ints
    serial: int  # tells programs apart; 0 for one that runs only once
    lanes: int
    answer_rows: int  # the states of the targets with marginals, and one for the total
    cells: int
    products: float
    longest_step: float
    nanoseconds: float


@kernel
def schedule(
    model: FlatModel, question: Question, problem: Problem, tree: Tree, segment_cells: float, serial: int
) -> Program:
    """To save memory, the pass back redoes the steps of one segment of `segment_cells` cells at a time."""
    nodes, count, lanes = tree.nodes, len(tree.nodes), question.lanes
    targets = question.targets[: len(question.targets) * (question.operation == MARGINALS)]
    tables = np.empty(3 * count + len(targets), _TABLE)
    steps = np.empty(3 * count + len(targets), _STEP)
    # By node: the table with its value, its adjoint's table (-1 if not needed), and its segment.
    values, adjoints, segments = np.empty(count, np.int64), np.empty(count, np.int64), np.empty(count, np.int64)
    roots = np.empty(count, np.int64)
    root_count = segment = 0
    filled = 0.0
    for number in range(count):
        node, table = nodes[number], tables[number]
        table.start, table.stop, table.lanes = node.start, node.stop, 1
        if number > tree.leaves:
            table.lanes = max(tables[node.left].lanes, tables[node.right].lanes)
            _set_step(steps, number - tree.leaves - 1, number, node.left, node.right, node.reduction == MAX)
            if filled > segment_cells:
                segment, filled = segment + 1, 0.0
            filled += node.size * table.lanes
        elif number and lanes > 1 and _depends_on_case(model, question, problem.leaves[number - 1]):
            table.lanes = lanes
        values[number], segments[number] = number, segment
        adjoints[number] = ONE if number and question.operation == GRADIENTS else -1
        if number and not node.parent:
            roots[root_count] = number
            root_count += 1

    marginals = np.empty(2 * len(targets), np.int64)
    first_reader, next_reader = np.empty(count, np.int64), np.empty(len(targets), np.int64)
    _choose_sources(
        tree, targets, adjoints, first_reader, next_reader, marginals, np.empty(3 * len(question.cards), np.int64)
    )

    made, emitted = _add_pass_back(
        tree, lanes, tables, steps, segments, values, adjoints, first_reader, next_reader, marginals
    )

    tables, steps = tables[:made], steps[:emitted]
    scopes = np.empty(len(tree.scopes), np.int64)
    for slot in range(len(scopes)):
        scopes[slot] = tree.order[tree.scopes[slot]]
    traced = question.operation in TRACED
    axis_count, products, longest_step, nanoseconds = 0, 0.0, 0.0, 0.0
    for number in range(made):
        table = tables[number]
        table.size, table.last_use = table.lanes, emitted
        for slot in range(table.start, table.stop):
            table.size *= question.cards[scopes[slot]]
        if number <= tree.leaves:
            nanoseconds += 30.0 + table.size
    for number in range(emitted):
        step = steps[number]
        if not traced:
            tables[step.left].last_use = tables[step.right].last_use = number
        for operand in (step.left, step.right, step.out):
            axis_count += tables[operand].stop - tables[operand].start
        axis_count += lanes > 1
    for number in range(1, tree.leaves + 1):
        table, leaf = tables[number], problem.leaves[number - 1]
        whole = leaf >= 0 and table.lanes == 1 and table.size == model.first_cell[leaf + 1] - model.first_cell[leaf]
        table.resident = whole and question.operation == MARGINALS and segment_cells == WHOLE
        table.last_use = emitted if table.resident else table.last_use
        if question.operation == GRADIENTS:
            table.last_use = tables[adjoints[number]].last_use = emitted

    axes = np.empty(axis_count, AXIS)
    axis_count = 0
    for number in range(emitted):
        axis_count = lay_out_axes(tree, question.cards, tables, steps, number, axes, axis_count)
        products += float(tables[steps[number].out].size) * steps[number].terms
        longest_step = max(longest_step, steps[number].nanoseconds)
        nanoseconds += steps[number].nanoseconds
    cells = place_tables(tables, steps, tree.leaves, np.empty(2 * MAX_HOLES, np.int64))
    answer_rows = 1
    for target in targets:
        answer_rows += model.cards[target]
    return Program(
        tables, steps, axes[:axis_count], scopes, problem.leaves, roots[:root_count], marginals,
        adjoints[1 : tree.leaves + 1], question.cards, serial, lanes, answer_rows, cells,
        products, longest_step, nanoseconds,
    )  # fmt: skip


@subroutine
def _add_pass_back(
    tree: Tree,
    lanes: int,
    tables: Records,
    steps: Records,
    segments: Ints,
    values: Ints,
    adjoints: Ints,
    first_reader: Ints,
    next_reader: Ints,
    marginals: Ints,
) -> tuple[int, int]:
    """A child's adjoint is its parent's times its sibling's value. Returns the numbers of tables and steps."""
    nodes, count = tree.nodes, len(tree.nodes)
    segment = segments[count - 1]
    made, emitted = count, count - tree.leaves - 1
    for number in range(count - 1, tree.leaves, -1):
        node = nodes[number]
        if segments[number] < segment:
            segment = segments[number]
            first = number
            while first > tree.leaves and segments[first] == segment:
                first -= 1
            for again in range(first + 1, number + 1):
                redone = nodes[again]
                if redone.parent and segments[redone.parent] == segment:
                    _set_table(tables, made, redone.start, redone.stop, tables[again].lanes)
                    _set_step(steps, emitted, made, values[redone.left], values[redone.right], False)
                    values[again] = made
                    made, emitted = made + 1, emitted + 1
        if adjoints[number] < 0:
            continue
        for child, sibling in ((node.left, node.right), (node.right, node.left)):
            if adjoints[child] < 0:
                continue
            _set_table(tables, made, nodes[child].start, nodes[child].stop, lanes)
            _set_step(steps, emitted, made, adjoints[number], values[sibling], False)
            adjoints[child] = made
            made, emitted = made + 1, emitted + 1
            reader = first_reader[child]
            while reader >= 0:
                slot = marginals[2 * reader + 1]
                _set_table(tables, made, slot, slot + 1, lanes)
                _set_step(steps, emitted, made, values[child], adjoints[child], False)
                marginals[2 * reader + 1] = made
                made, emitted, reader = made + 1, emitted + 1, next_reader[reader]
    return made, emitted


@subroutine
def _set_table(tables: Records, number: int, start: int, stop: int, lanes: int) -> None:
    table = tables[number]
    table.start, table.stop, table.lanes = start, stop, lanes


@subroutine
def _set_step(steps: Records, number: int, out: int, left: int, right: int, maximise: bool) -> None:
    step = steps[number]
    step.out, step.left, step.right, step.reduction = out, left, right, MAX if maximise else SUM


@subroutine
def _depends_on_case(model: FlatModel, question: Question, leaf: int) -> bool:
    if leaf < 0:
        return True
    for slot in range(model.first_slot[leaf], model.first_slot[leaf + 1]):
        if question.cards[model.scopes[slot]] == 1:
            return True
    return False


@subroutine
def _choose_sources(
    tree: Tree, targets: Ints, adjoints: Ints, first_reader: Ints, next_reader: Ints, marginals: Ints, spare: Ints
) -> None:
    """Read each marginal from the smallest table that holds the target and has an adjoint anyway.

    Marks the adjoints that are needed, lists the targets that read each node, and leaves in `marginals`
    the slot of each target in its node's scope.
    """
    nodes, variables = tree.nodes, len(spare) // 3
    source, place, settled = spare[:variables], spare[variables:], spare[2 * variables :]
    for target in targets:
        source[target] = settled[target] = 0
    for round in range(2):
        for number in range(len(nodes)):
            first_reader[number] = -1
            if len(targets) and (round == 0 or adjoints[number] == ONE):
                for slot in range(nodes[number].start, nodes[number].stop):
                    variable = tree.order[tree.scopes[slot]]
                    if round == 0 or not settled[variable] or nodes[number].size < nodes[source[variable]].size:
                        source[variable], place[variable], settled[variable] = number, slot, round
        # The first round finds the last table with each target, and marks the path from above it to the root.
        for target in targets:
            number = source[target] and (source[target] if round else nodes[source[target]].parent)
            while number and adjoints[number] < 0:
                adjoints[number] = ONE
                number = nodes[number].parent
    for reader in range(len(targets)):
        target = targets[reader]
        marginals[2 * reader], marginals[2 * reader + 1] = target, place[target] if source[target] else ONE
        if source[target]:
            next_reader[reader], first_reader[source[target]] = first_reader[source[target]], reader
