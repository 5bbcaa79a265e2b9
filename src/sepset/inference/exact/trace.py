"""Back from the roots of a finished run, choosing states: the best ones, or ones drawn at random.

At each step, a choice is a combination of states of the variables that the step eliminates.
"""

import math

import numpy as np

from sepset.inference.exact.contract import set_odometer, turn_odometer
from sepset.inference.exact.execute import Findings, Workspace
from sepset.inference.exact.flat import FlatModel
from sepset.inference.exact.layout import LANE
from sepset.inference.exact.schedule import Program
from sepset.inference.exact.simplify import MAX
from sepset.runtime.arrays import Codes, Floats, Ints, Records
from sepset.runtime.compilation import kernel, subroutine
from sepset.runtime.random import uniform

CHOICE = np.dtype([("taken", np.int64), ("runner_up", np.int64), ("log_ratio", np.float64)])


@kernel
def trace_best(
    model: FlatModel,
    program: Program,
    findings: Findings,
    case: int,
    space: Workspace,
    logarithmic: bool,
    codes: Codes,
    choices: Records,
    free_steps: int,
) -> None:
    """Write the best states of the maximised variables to `codes`, for the lanes that start at `case`.

    Steps from `free_steps` on keep the choice they have in `choices`. Each step also notes the next best
    choice there, and the log of the factor by which it would lower the score.
    """
    picks = np.empty(len(program.cards), np.int64)
    weights = np.empty(_most_choices(program), np.float64)
    for lane in range(min(program.lanes, codes.shape[1] - case)):
        for number in range(len(program.steps) - 1, -1, -1):
            step, choice = program.steps[number], choices[number]
            choice.log_ratio = -math.inf
            if step.reduction != MAX or step.terms == 1:
                continue
            _weigh_choices(program, number, space, logarithmic, lane, picks, weights)
            if number < free_steps:
                choice.taken = 0
                for other in range(step.terms):
                    choice.taken = other if weights[other] > weights[choice.taken] else choice.taken
            taken, second = weights[choice.taken], -math.inf if logarithmic else 0.0
            for other in range(step.terms):
                if second < weights[other] and (
                    weights[other] < taken or (weights[other] == taken and other > choice.taken)
                ):
                    choice.runner_up, second = other, weights[other]
            choice.log_ratio = second - taken if logarithmic else math.log(second) - math.log(taken)
            _take_choice(model, program, findings, number, choice.taken, picks, codes, case + lane)


@kernel
def trace_samples(
    model: FlatModel,
    program: Program,
    findings: Findings,
    space: Workspace,
    logarithmic: bool,
    codes: Codes,
    cases: Ints,
    positions: Ints,
    keys: Ints,
) -> None:
    """Draw the program's variables into the columns `cases` of `codes`; with several lanes, a case from each.

    Step i draws from the stream keys[i], in which the cases have their `positions`.
    """
    picks = np.empty(len(program.cards), np.int64)
    weights = np.empty(_most_choices(program), np.float64)
    for place in range(len(cases)):
        lane = place if program.lanes > 1 else 0
        for number in range(len(program.steps) - 1, -1, -1):
            terms = program.steps[number].terms
            if terms == 1:
                continue
            _weigh_choices(program, number, space, logarithmic, lane, picks, weights)
            top, total = -math.inf, 0.0
            for choice in range(terms if logarithmic else 0):
                top = max(top, weights[choice])
            for choice in range(terms):
                total += math.exp(weights[choice] - top) if logarithmic else weights[choice]
                weights[choice] = total
            # The threshold is below the total, so a choice of weight zero is never the first to pass it.
            threshold, drawn = uniform(keys[number], positions[place]) * total, 0
            for choice in range(terms - 1):
                drawn += weights[choice] <= threshold
            _take_choice(model, program, findings, number, drawn, picks, codes, cases[place])


@subroutine
def _most_choices(program: Program) -> int:
    most = 1
    for number in range(len(program.steps)):
        most = max(most, program.steps[number].terms)
    return most


@subroutine
def _weigh_choices(
    program: Program, number: int, space: Workspace, logarithmic: bool, lane: int, picks: Ints, weights: Floats
) -> None:
    """The product for each choice, given `picks` for the variables that the step keeps."""
    step, axes, cells = program.steps[number], program.axes, space.cells
    left, right = program.tables[step.left].offset, program.tables[step.right].offset
    for index in range(step.kept, step.stop):
        pick = lane if axes[index].variable == LANE else picks[axes[index].variable]
        left, right = left + pick * axes[index].left, right + pick * axes[index].right
    set_odometer(axes, step.start, step.kept, space.digits, 0)
    for choice in range(step.terms):
        weights[choice] = cells[left] + cells[right] if logarithmic else cells[left] * cells[right]
        by_left, by_right, _ = turn_odometer(axes, step.start, step.kept, space.digits)
        left, right = left + by_left, right + by_right


@subroutine
def _take_choice(
    model: FlatModel,
    program: Program,
    findings: Findings,
    number: int,
    choice: int,
    picks: Ints,
    codes: Codes,
    case: int,
) -> None:
    step = program.steps[number]
    for index in range(step.start, step.kept):
        axis = program.axes[index]
        choice, pick = (0, choice) if index == step.kept - 1 else divmod(choice, axis.card)
        picks[axis.variable] = pick
        codes[axis.variable, case] = findings.states[model.first_state[axis.variable] + pick]
