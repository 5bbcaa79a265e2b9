"""Products of padded matrices inside kernels. `count` is the number of states."""

import math

import numpy as np

from sepset.runtime.arrays import Floats
from sepset.runtime.compilation import inlined, subroutine
from sepset.runtime.matrices import four_products
from sepset.runtime.simd import WIDTH, add_product, cell, lane_sum, load, load_first, repeat, store

_ROUNDING = 1e-15


@subroutine
def multiply(left: Floats, right: Floats, count: int, symmetric: bool, out: Floats) -> None:
    """Of a product that is known to be `symmetric`, only half is worked out."""
    wide = out.shape[1]
    for first in range(0, count, WIDTH):
        for top in range(first if symmetric else 0, count, 4):
            rows = four_products(left, top * wide, wide, 1, count - top, right, first, wide, count)
            store(out, top * wide + first, rows[0], WIDTH)
            store(out, min(top + 1, count - 1) * wide + first, rows[1], WIDTH)
            store(out, min(top + 2, count - 1) * wide + first, rows[2], WIDTH)
            store(out, min(top + 3, count - 1) * wide + first, rows[3], WIDTH)
    for row in range(count if symmetric else 0):
        own = out[row]
        for column in range(row + 1, count):
            own[np.uint64(column)] = cell(out, column * wide + row)


@inlined
def combine_rows(factors: Floats, matrix: Floats, count: int, out: Floats) -> None:
    """out = factors @ matrix"""
    wide = matrix.shape[1]
    for first in range(0, wide, WIDTH):
        total = repeat(0.0)
        for row in range(count):
            total = add_product(total, load(matrix, row * wide + first), repeat(cell(factors, row)))
        store(out, first, total, WIDTH)


@inlined
def dot(left: Floats, right: Floats) -> float:
    total = repeat(0.0)
    for first in range(0, len(left), WIDTH):
        total = add_product(total, load(left, first), load(right, first))
    return lane_sum(total)


@inlined
def combine(left: Floats, factor: float, right: Floats, out: Floats) -> None:
    """out = left + factor · right, for vectors or matrices."""
    for first in range(0, out.size, WIDTH):
        store(out, first, add_product(load(left, first), load(right, first), repeat(factor)), WIDTH)


@inlined
def copy(source: Floats, out: Floats) -> None:
    for first in range(0, out.size, WIDTH):
        store(out, first, load(source, first), WIDTH)


@inlined
def clear(out: Floats) -> None:
    for first in range(0, out.size, WIDTH):
        store(out, first, repeat(0.0), WIDTH)


@inlined
def subtract_outer(left: Floats, right: Floats, count: int, matrix: Floats) -> None:
    for row in range(count):
        combine(matrix[row], -cell(left, row), right, matrix[row])


@inlined
def subtract_both_outers(one: Floats, other: Floats, count: int, matrix: Floats) -> None:
    wide = matrix.shape[1]
    for row in range(count):
        for first in range(0, wide, WIDTH):
            both = load(one, first) * cell(other, row) + load(other, first) * cell(one, row)
            store(matrix, row * wide + first, load(matrix, row * wide + first) - both, WIDTH)


@inlined
def write_out(source: Floats, rows: int, count: int, out: Floats) -> None:
    """To an array without padding."""
    wide = source.shape[-1]
    for row in range(rows):
        for first in range(0, count, WIDTH):
            store(out, row * count + first, load(source, row * wide + first), count - first)


@inlined
def read_in(source: Floats, rows: int, count: int, out: Floats) -> None:
    wide = out.shape[-1]
    for row in range(rows):
        for first in range(0, count, WIDTH):
            store(out, row * wide + first, load_first(source, row * count + first, count - first), WIDTH)


@subroutine
def solve(matrix: Floats, count: int, right: Floats, diagonal: Floats) -> None:
    """Replace `right` by a solution, and use up the covariance `matrix`. Directions without variance are skipped.

    An inverse would lose twice as many digits.
    """
    for row in range(count):
        diagonal[row] = matrix[row, row]
    for pivot in range(count):
        if not matrix[pivot, pivot] > _ROUNDING * diagonal[pivot]:
            matrix[pivot, pivot] = math.inf
        for row in range(pivot + 1, count if matrix[pivot, pivot] < math.inf else 0):
            share = -matrix[pivot, row] / matrix[pivot, pivot]
            combine(matrix[row], share, matrix[pivot], matrix[row])
            combine(right[row], share, right[pivot], right[row])
    for pivot in range(count - 1, -1, -1):
        for row in range(pivot + 1, count):
            combine(right[pivot], -matrix[pivot, row], right[row], right[pivot])
        for column in range(count):
            right[pivot, column] /= matrix[pivot, pivot]


@subroutine
def settled(new: Floats, old: Floats, count: int) -> bool:
    """Whether two symmetric matrices are equal but for rounding, in the units of their diagonal."""
    for row in range(count):
        for column in range(row, -1, -1):
            change = new[row, column] - old[row, column]
            if not change * change <= (_ROUNDING * (count + 2)) ** 2 * abs(new[row, row] * new[column, column]):
                return False
    return True
