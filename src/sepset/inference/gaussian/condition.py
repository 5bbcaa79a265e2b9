"""The posterior of the hidden continuous variables, case by case, where every switch has a state.

Each node is an equation with an error of variance one. Those of the hidden nodes, children first, already form a
triangular system; those of the observed nodes are rotated into it. No covariance is inverted or squared on the way,
so nodes that are nearly deterministic keep their digits.
"""

import math
from typing import NamedTuple

import numpy as np

from sepset.inference.gaussian.flat import FlatGaussian
from sepset.runtime.arrays import Codes, Floats, Ints
from sepset.runtime.compilation import kernel, subroutine, vector_kernel
from sepset.runtime.memory import require_memory
from sepset.runtime.progress import Progress
from sepset.runtime.threads import parallel_map, spans

NO_NODES = np.empty(0, np.int64)
_TASK_PRODUCTS = 10**7
_LOG_ROOT_TWO_PI = math.log(2 * math.pi) / 2


class Posterior(NamedTuple):
    log_densities: Floats  # of each case's observed values
    values: Floats  # by case and variable: the observed value, or else the mean, or a draw
    covariances: Floats  # by case and pair


def condition(
    model: FlatGaussian,
    nodes: Ints,
    codes: Codes,
    values: Floats,
    pairs: tuple[Ints, Ints] = (NO_NODES, NO_NODES),
    noise: Floats | None = None,
) -> Posterior:
    """Only `nodes` count, which are listed parents first, and hold every hidden input of theirs.

    `values` has a row for each case, with NaN for a hidden variable. Standard normal `noise` of its shape gives draws.
    """
    count = len(values)
    hidden = int(np.isnan(values[:, nodes]).sum(axis=1).max(initial=0))
    require_memory(16 * hidden**2, f"a case with {hidden:,} unobserved continuous variables")
    require_memory(8 * count * len(pairs[0]), "the covariances")
    posterior = Posterior(np.empty(count), np.array(values, order="C"), np.empty((count, len(pairs[0]))))
    errors = np.empty((0, 0)) if noise is None else np.ascontiguousarray(noise)

    def solve(cases: slice) -> None:
        own = Posterior(*(array[cases] for array in posterior))
        _condition(model, nodes, np.ascontiguousarray(codes[:, cases]), own, *pairs, errors[cases], hidden)
        progress.advance(len(own.values))

    with Progress("Conditioning", count) as progress:
        parallel_map(solve, spans(count, _TASK_PRODUCTS // (hidden**2 * (1 + hidden // 8) + 20 * len(nodes) + 1)))
    return posterior


@kernel
def _condition(
    model: FlatGaussian,
    nodes: Ints,
    codes: Codes,
    out: Posterior,
    firsts: Ints,
    seconds: Ints,
    noise: Floats,
    most: int,
) -> None:
    ranks, hidden = np.full(out.values.shape[1], -1), np.empty(most, np.int64)
    system, roots = np.empty((most + 1, most + 1)), np.empty((most if len(firsts) else 0, most))
    for case in range(len(out.values)):
        values, size = out.values[case], 0
        for node in nodes[::-1]:
            ranks[node] = size if math.isnan(values[node]) else -1
            if ranks[node] >= 0:
                hidden[size], size = node, size + 1
        log_density = 0.0
        for node in hidden[:size]:
            log_density -= _equation(model, node, codes, case, values, ranks, system[ranks[node], : size + 1])
        spare = system[size, : size + 1]
        for node in nodes:
            if ranks[node] < 0:
                log_density -= _equation(model, node, codes, case, values, ranks, spare) + _LOG_ROOT_TWO_PI
                for rank in range(size):
                    if spare[rank]:
                        _rotate(system[rank, rank : size + 1], spare[rank:])
                log_density -= spare[size] ** 2 / 2
        for rank in range(size - 1, -1, -1):
            row = system[rank]
            total = row[size] + (noise[case, hidden[rank]] if len(noise) else 0.0)
            for later in range(rank + 1, size):
                total -= row[later] * spare[later]
            values[hidden[rank]] = spare[rank] = total / row[rank]
            log_density -= math.log(row[rank])
            if len(firsts):
                _invert_row(row[:size], rank, roots)
        out.log_densities[case] = log_density
        for pair in range(len(firsts)):
            one, other, total = ranks[firsts[pair]], ranks[seconds[pair]], 0.0
            for rank in range(max(one, other) if min(one, other) >= 0 else size, size):
                total += roots[one, rank] * roots[other, rank]
            out.covariances[case, pair] = total


@subroutine
def _equation(
    model: FlatGaussian, node: int, codes: Codes, case: int, values: Floats, ranks: Ints, row: Floats
) -> float:
    """Write the hidden variables' factors, and last the right side. Returns the log of the node's deviation."""
    cell = 0
    for switch in model.switches[model.first_switch[node] : model.first_switch[node + 1]]:
        cell = cell * model.cards[switch] + codes[switch, case]
    inputs = model.inputs[model.first_input[node] : model.first_input[node + 1]]
    parameters = model.parameters[model.first_parameter[node] + cell * (len(inputs) + 2) :]
    right, deviation = parameters[len(inputs)], parameters[len(inputs) + 1]
    for rank in range(len(row)):
        row[rank] = 0.0
    for place in range(len(inputs) + 1):
        variable, factor = (inputs[place], -parameters[place]) if place < len(inputs) else (node, 1.0)
        if ranks[variable] < 0:
            right -= factor * values[variable]
        else:
            row[ranks[variable]] = factor / deviation
    row[len(row) - 1] = right / deviation
    return math.log(deviation)


@vector_kernel
def _rotate(row: Floats, spare: Floats) -> None:
    """Givens' rotation, which leaves a zero at the front of `spare`."""
    length = math.hypot(row[0], spare[0])
    cosine, sine = row[0] / length, spare[0] / length
    for place in range(len(row)):
        row[place], spare[place] = cosine * row[place] + sine * spare[place], cosine * spare[place] - sine * row[place]


@vector_kernel
def _invert_row(row: Floats, rank: int, roots: Floats) -> None:
    """A row of the system's inverse, from those below it. The covariance is that inverse times its transpose."""
    for place in range(rank, len(row)):
        roots[rank, place] = (place == rank) / row[rank]
    for later in range(rank + 1, len(row)):
        if row[later]:
            target, source, factor = roots[rank, later:], roots[later, later : len(row)], row[later] / row[rank]
            for place in range(len(source)):
                target[place] -= factor * source[place]
