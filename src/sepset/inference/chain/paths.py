"""Paths from a finished forward sweep: back from each end, by the best move or by a random one."""

import math

import numpy as np

from sepset.inference.chain.sweeps import BEST, SCALED
from sepset.inference.chain.tables import Tables
from sepset.inference.chain.transitions import Edges
from sepset.runtime.arrays import Floats, Ints
from sepset.runtime.compilation import inlined, kernel, lean_kernel, subroutine, undispatched
from sepset.runtime.elementary import exp
from sepset.runtime.random import uniform
from sepset.runtime.simd import WIDTH, cell


@inlined
def _best(edges: Edges, filtered: Floats, column: int, successor: int) -> int:
    """The state that leads to the successor, which at a sequence's end is the number of states."""
    size, best, chosen = filtered.shape[1], -math.inf, 0
    for edge in range(cell(edges.starts, successor), cell(edges.starts, successor + 1)):
        state = cell(edges.others, edge)
        score = cell(filtered, state * size + column) + cell(edges.logs, edge)
        chosen += (state - chosen) & -np.int64(score > best)  # a branch would often be guessed wrongly
        best = max(best, score)
    return chosen


@subroutine
def _drawn(edges: Edges, arithmetic: int, tables: Tables, column: int, successor: int, chance: float) -> int:
    start, stop = edges.starts[successor], edges.starts[successor + 1]
    highest, total, chosen, shares = -math.inf, 0.0, 0, tables.lanes
    for edge in range(start, stop):
        share = tables.filtered[edges.others[edge], column]
        share = share * edges.weights[edge] if arithmetic == SCALED else share + edges.logs[edge]
        shares[edge - start], highest = share, max(highest, share)
    for at in range(stop - start):
        shares[at] = shares[at] if arithmetic == SCALED else exp(shares[at] - highest)
        total += shares[at]
    total *= chance
    for edge in range(start, stop):
        if shares[edge - start] > 0 and total >= 0:
            chosen = edges.others[edge]
        total -= shares[edge - start]
    return chosen


@undispatched
@lean_kernel
def trace(
    edges: Edges, arithmetic: int, tables: Tables, first: int, key: int, pin: int, state: int, path: Ints
) -> None:
    """A state for each of the block's rows, which count from `first`. The row `pin`, if there is one, has `state`.

    All lanes first go back from their own ends together. Then each is mended from the lane after it, until it meets
    its old path. A row's random number depends on its position alone, so drawn paths meet as well.
    """
    filtered, links, steps = tables.filtered, tables.links, len(path) // WIDTH
    for step in range(steps - 1, -1, -1):
        for lane in range(WIDTH):
            row, column = lane * steps + step, step * WIDTH + lane
            successor = cell(path, row + 1) if step + 1 < steps and cell(links, column + WIDTH) else len(filtered)
            if row == pin:
                chosen = state
            elif arithmetic == BEST:
                chosen = _best(edges, filtered, column, successor)
            else:
                chosen = _drawn(edges, arithmetic, tables, column, successor, uniform(key, first + row))
            path[np.uint64(row)] = chosen
    for lane in range(WIDTH - 2, -1, -1):
        for step in range(steps - 1, -1, -1):
            row, column, before = lane * steps + step, step * WIDTH + lane, path[lane * steps + step]
            if row == pin or not links[column + WIDTH if step + 1 < steps else lane + 1]:
                break
            if arithmetic == BEST:
                path[row] = _best(edges, filtered, column, path[row + 1])
            else:
                path[row] = _drawn(edges, arithmetic, tables, column, path[row + 1], uniform(key, first + row))
            if path[row] == before:
                break


@kernel
def rank(
    edges: Edges, filtered: Floats, number: int, stop: int, found: int, turns: Ints, paths: Ints, losses: Floats
) -> int:
    """The paths of one sequence from rank `number` to `stop`, and how far each falls short of the best.

    `filtered` has the maxima by row and state. Each further path follows a better one back to some row, takes
    another state there, and goes on in the best way. `turns` keeps the best of these: the path that is left, the
    row, and the state. Takes and returns the number of paths that are known to be possible.
    """
    (length, count), by_state = filtered.shape, filtered.reshape(-1, 1)
    turns[0, 0], turns[0, 1], losses[0] = 0, length, 0.0
    while number < min(found, stop):
        parent, turn, path = turns[number, 0], turns[number, 1], paths[number]
        for row in range(length - 1, -1, -1):
            if row >= turn:
                path[row] = turns[number, 2] if row == turn else paths[parent, row]
                continue
            successor, own = path[row + 1] if row + 1 < length else count, by_state[row * count : (row + 1) * count]
            path[row], best = _best(edges, own, 0, successor), 0.0
            for second in range(2):
                for edge in range(edges.starts[successor], edges.starts[successor + 1]):
                    state, score = edges.others[edge], own[edges.others[edge], 0] + edges.logs[edge]
                    if state == path[row]:
                        best = score
                    elif second and score > -math.inf:
                        found = _keep(turns, losses, found, losses[number] + (best - score), number, row, state)
        number += 1
    return found


@subroutine
def _keep(turns: Ints, losses: Floats, found: int, loss: float, parent: int, row: int, state: int) -> int:
    """Insert a turn in order, after its parent and all that are as good."""
    place = found
    while place > parent + 1 and losses[place - 1] > loss:
        if place < len(losses):
            losses[place] = losses[place - 1]
            for field in range(3):
                turns[place, field] = turns[place - 1, field]
        place -= 1
    if place < len(losses):
        losses[place], turns[place, 0], turns[place, 1], turns[place, 2] = loss, parent, row, state
    return min(found + 1, len(losses))
