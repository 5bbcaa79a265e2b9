"""The forward and backward sweeps over one block, with sixteen stretches of it side by side.

A lane starts from a guess at what the lane before it ends with. The sweep is then done again from the real ends,
until it meets its old values, as it does once the chain has forgotten the guess or a new sequence starts. Each
round settles at least one more lane, so the result is that of a sweep row by row.
"""

import math
from typing import Any

from sepset.inference.chain.lifting import LEAST_TOTAL, LIFT, LOG_LIFT
from sepset.inference.chain.tables import Tables
from sepset.inference.chain.transitions import FLOOR, Edges
from sepset.runtime.arrays import Floats, Ints
from sepset.runtime.compilation import inlined, lean_kernel, undispatched, vector_kernel
from sepset.runtime.elementary import exp, log
from sepset.runtime.matrices import four_products
from sepset.runtime.simd import WIDTH, add_product, cell, count_up_to, if_above, larger, load, repeat, store

SCALED, LOGARITHMIC, BEST = range(3)  # sums of scaled numbers, sums of logarithms, and maxima of logarithms
AGREEMENT = 1e-13
NEGLIGIBLE = 1e-60  # a smaller posterior is zero

_SAFE = 1e-50  # while predictions and totals are zero or above this, FLOOR changes no digit of them
_LOWEST = -1e300


@inlined
def _log_or_zero(x: Any) -> Any:
    return if_above(x, 0.0, log(x), -math.inf)


@inlined
def _propagate(edges: Edges, arithmetic: int, lanes: Floats, count: int) -> None:
    """The second half of `lanes` becomes, for each state, the total over its moves of weight times the first half."""
    if arithmetic == SCALED and len(edges.matrix):
        for first in range(0, count, 4):
            a, b, c, d = four_products(edges.matrix, first * count, count, 1, count - first, lanes, 0, WIDTH, count)
            store(lanes, (count + first) * WIDTH, a, WIDTH)
            store(lanes, (count + first + 1) * WIDTH, b, WIDTH)
            store(lanes, (count + first + 2) * WIDTH, c, WIDTH)
            store(lanes, (count + first + 3) * WIDTH, d, WIDTH)
        return
    for state in range(count):
        start, stop, total = cell(edges.starts, state), cell(edges.starts, state + 1), repeat(0.0)
        if arithmetic == SCALED:
            for edge in range(start, stop):
                weight = repeat(cell(edges.weights, edge))
                total = add_product(total, load(lanes, cell(edges.others, edge) * WIDTH), weight)
        else:
            best = repeat(-math.inf)
            for edge in range(start, stop):
                best = larger(load(lanes, cell(edges.others, edge) * WIDTH) + cell(edges.logs, edge), best)
            if arithmetic == LOGARITHMIC and stop > start + 1:
                for edge in range(start, stop):
                    total = total + exp(load(lanes, cell(edges.others, edge) * WIDTH) + cell(edges.logs, edge) - best)
                best = best + _log_or_zero(total)
            total = best
        store(lanes, (count + state) * WIDTH, total, WIDTH)


@inlined
def _excess(new: Any, old: Any, slack: float) -> Any:
    """Above zero in the lanes that differ by more than rounding."""
    least = 0.0 - larger(if_above(new, 0.0, 0.0 - new, new), if_above(old, 0.0, 0.0 - old, old))
    return larger(new - old, old - new) - (least + slack) * AGREEMENT


@inlined
def _shares_of_largest(scores: Floats, column: int, scaled: bool) -> Any:
    """Make one vector of columns relative to their largest scores, and return those."""
    count, size = scores.shape
    peak = repeat(_LOWEST)
    for state in range(count):
        peak = larger(load(scores, state * size + column), peak)
    for state in range(count):
        gap = larger(load(scores, state * size + column) - peak, -math.inf)
        share = if_above(gap, -math.inf, larger(exp(gap), FLOOR), 0.0) if scaled else gap
        store(scores, state * size + column, share, WIDTH)
    return peak


@undispatched
@lean_kernel
def forward(
    edges: Edges,
    shift: float,
    log_start: Floats,
    firsts: Ints,
    arithmetic: int,
    warm: bool,
    lifted: bool,
    tables: Tables,
) -> bool:
    """False, as soon as scaled numbers could lose a digit. If `warm`, the lanes' filtered ends are good guesses."""
    scores, predicted, filtered, _, links, gains, totals, lanes = tables
    (count, size), scaled = scores.shape, arithmetic == SCALED
    one, zero, lift = (1.0, 0.0, LIFT) if scaled else (0.0, -math.inf, LOG_LIFT)
    rounds, settled = 0, False
    for state in range(count):
        for column in firsts:
            scores[state, column] += log_start[state]
    while not settled:
        for state in range(count):
            store(lanes, state * WIDTH, repeat(one), WIDTH)
            if rounds or warm:
                store(lanes, state * WIDTH + 1, load(filtered, (state + 1) * size - WIDTH), WIDTH - 1)
        for column in range(0, size, WIDTH):
            if not rounds:
                store(gains, column, _shares_of_largest(scores, column, scaled), WIDTH)
            _propagate(edges, arithmetic, lanes, count)
            link, change, least = load(links, column), repeat(0.0), repeat(1.0)
            total = repeat(zero)
            for state in range(count):
                at = state * size + column
                prediction = if_above(link, 0.0, load(lanes, (count + state) * WIDTH), one)
                if lifted:
                    prediction = if_above(prediction, zero, larger(prediction, lift), zero)
                if rounds:
                    change = larger(_excess(prediction, load(predicted, at), 1.0 - one), change)
                store(predicted, at, prediction, WIDTH)
                if scaled:
                    joint = prediction * load(scores, at)
                    total, least = total + joint, if_above(prediction, 0.0, _smaller(prediction, least), least)
                else:
                    joint = prediction + load(scores, at)
                    total = larger(joint, total)
                store(lanes, state * WIDTH, joint, WIDTH)
            if rounds and count_up_to(change, 0.0) == WIDTH:
                settled = True
                break
            least, safe = (repeat(1.0), LEAST_TOTAL) if lifted else (least, _SAFE)
            if scaled and count_up_to(if_above(total, 0.0, _smaller(total, least), least), safe):
                return False
            if arithmetic == LOGARITHMIC:
                shares = repeat(0.0)
                for state in range(count):
                    shares = shares + exp(load(lanes, state * WIDTH) - total)
                total = total + _log_or_zero(shares)
            store(totals, column, total, WIDTH)
            scale = 1.0 / larger(total, FLOOR) if scaled else larger(total, _LOWEST)
            for state in range(count):
                joint = load(lanes, state * WIDTH)
                joint = joint * scale if scaled else joint - scale
                store(lanes, state * WIDTH, joint, WIDTH)
                store(filtered, state * size + column, joint, WIDTH)
        rounds += 1
        settled |= rounds == WIDTH
    for column in range(0, size, WIDTH):
        total = _log_or_zero(load(totals, column)) if scaled else load(totals, column)
        store(gains, column, load(gains, column) + total + if_above(load(links, column), 0.0, shift, 0.0), WIDTH)
    return True


@inlined
def _smaller(left: Any, right: Any) -> Any:
    return if_above(left, right, right, left)


@inlined
def _ratio(posterior: Any, prediction: Any, scaled: bool) -> Any:
    if scaled:
        return if_above(prediction, 0.0, posterior / prediction, 0.0)
    return if_above(posterior, 0.0, log(posterior) - larger(prediction, _LOWEST), -math.inf)


@undispatched
@lean_kernel
def backward(edges: Edges, arithmetic: int, tables: Tables, pin: int, pinned: Floats, with_ratios: bool) -> None:
    """Posteriors, in place of the scores. Those of the column `pin`, if there is one, are given.

    Each row's posterior is a stochastic map of the next one's, so no error grows.
    """
    posteriors, predicted, filtered, ratios, links, _, totals, lanes = tables
    (count, size), scaled = posteriors.shape, arithmetic == SCALED
    zero = 0.0 if scaled else -math.inf
    for rounds in range(WIDTH):
        link = repeat(0.0)
        if rounds:  # each lane goes on from the start of the next
            store(totals, 0, load(links, 0), WIDTH)
            totals[WIDTH] = 0.0
            link = load(totals, 1)
            for state in range(count):
                ratio = _ratio(load(posteriors, state * size), load(predicted, state * size), scaled)
                store(totals, 0, ratio, WIDTH)
                store(lanes, state * WIDTH, load(totals, 1), WIDTH)
        for column in range(size - WIDTH, -1, -WIDTH):
            _propagate(edges, arithmetic, lanes, count)
            total, change = repeat(0.0), repeat(0.0)
            for state in range(count):
                at, later = state * size + column, load(lanes, (count + state) * WIDTH)
                if with_ratios:
                    store(ratios, at, if_above(link, 0.0, load(lanes, state * WIDTH), zero), WIDTH)
                if scaled:
                    share = load(filtered, at) * if_above(link, 0.0, later, 1.0)
                else:
                    share = exp(load(filtered, at) + if_above(link, 0.0, later, 0.0))
                store(lanes, (count + state) * WIDTH, share, WIDTH)
                total = total + share
            store(totals, 0, 1.0 / larger(total, FLOOR), WIDTH)
            if column <= pin < column + WIDTH:
                totals[pin - column] = 1.0
                for state in range(count):
                    lanes[(count + state) * WIDTH + pin - column] = pinned[state]
            for state in range(count):
                at, share = state * size + column, load(lanes, (count + state) * WIDTH) * load(totals, 0)
                share = if_above(share, NEGLIGIBLE, share, 0.0)
                if rounds:
                    change = larger(_excess(share, load(posteriors, at), 1e-30), change)
                store(posteriors, at, share, WIDTH)
                store(lanes, state * WIDTH, _ratio(share, load(predicted, at), scaled), WIDTH)
            if rounds and count_up_to(change, 0.0) == WIDTH:
                return
            link = load(links, column)


@vector_kernel
def add_up_moves(edges: Edges, arithmetic: int, filtered: Floats, ratios: Floats, counts: Floats) -> None:
    """The expected count of each move out of each state."""
    for state in range(len(filtered)):
        for edge in range(edges.starts[state], edges.starts[state + 1]):
            here, there, total = filtered[state], ratios[edges.others[edge]], 0.0
            if arithmetic == SCALED:
                for column in range(len(here)):
                    total += here[column] * there[column]
                total *= edges.weights[edge]
            else:
                for column in range(len(here)):
                    total += exp(here[column] + edges.logs[edge] + there[column])
            counts[edge] = total
