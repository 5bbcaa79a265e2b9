"""Making a chain forget that otherwise never would, such as one that runs left to right.

Predictions that are possible are lifted to LIFT. That only adds paths, and each added one goes through a lifted cell.
So if those cells have no posterior, or are off the best path, the answer is the chain's own.
"""

import math

import numpy as np

from sepset.inference.chain.blocks import Block
from sepset.inference.chain.tables import Tables
from sepset.runtime.arrays import Floats, Ints
from sepset.runtime.compilation import lean_kernel
from sepset.runtime.simd import WIDTH, if_above, larger, load, repeat, store

LIFT = 1e-100
LOG_LIFT = math.log(LIFT)
LEAST_TOTAL = 1e-20  # above it, a cell whose likelihood was raised to the floor is filtered to LIFT at most
LEAST_WEIGHT = 1e-80  # of a move; above it, no prediction underflows to a false zero


class LiftMatters(Exception):
    """The chain must be swept as it is."""


def check_posteriors(block: Block, tables: Tables) -> None:
    _write_lifted_posteriors(tables)
    _refuse_any(block, tables.totals[: block.size])


def check_path(block: Block, tables: Tables, path: Ints) -> None:
    _mark_lifted_steps(tables.predicted, path, tables.totals)
    _refuse_any(block, tables.totals[: block.size])


def _refuse_any(block: Block, by_column: Floats) -> None:
    """The row after the block's own counts too: the next block is given its prediction, and cannot see the lift."""
    by_row = np.empty((min(block.own.stop + 1, block.span.stop) - block.own.start, 1))
    block.read(by_column[None], by_row)
    if by_row.any():
        raise LiftMatters


@lean_kernel
def _write_lifted_posteriors(tables: Tables) -> None:
    count, size = tables.scores.shape
    for column in range(0, size, WIDTH):
        most = repeat(0.0)
        for at in range(column, count * size, size):
            most = if_above(load(tables.predicted, at), LIFT, most, larger(load(tables.scores, at), most))
            most = if_above(load(tables.filtered, at), LIFT, most, larger(load(tables.scores, at), most))
        store(tables.totals, column, most, WIDTH)


@lean_kernel
def _mark_lifted_steps(predicted: Floats, path: Ints, marks: Floats) -> None:
    steps = len(path) // WIDTH
    for step in range(steps):
        for lane in range(WIDTH):
            column = step * WIDTH + lane
            marks[column] = predicted[path[lane * steps + step], column] <= LOG_LIFT
