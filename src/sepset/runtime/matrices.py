"""Small dense matrices inside kernels. BLAS would start threads of its own beneath each of ours."""

import math
from typing import Any

from sepset.runtime.arrays import Floats
from sepset.runtime.compilation import inlined, subroutine
from sepset.runtime.simd import WIDTH, add_product, cell, load, repeat, store

_SINGULAR = 1e-13  # a pivot this small a share of its diagonal cell is rounding error


@inlined
def four_products(
    left: Floats, start: int, down: int, across: int, rows: int, right: Floats, first: int, step: int, terms: int
) -> tuple[Any, Any, Any, Any]:
    """Four rows of a matrix product, WIDTH columns wide, from flat arrays.

    Row r is the sum over t of left[start + r·down + t·across] times the vector at right[first + t·step].
    Where fewer than four `rows` are left, the last is repeated.
    """
    second, third, fourth = min(1, rows - 1) * down, min(2, rows - 1) * down, min(3, rows - 1) * down
    a = b = c = d = repeat(0.0)
    for term in range(terms):
        vector, at = load(right, first + term * step), start + term * across
        a = add_product(a, repeat(cell(left, at)), vector)
        b = add_product(b, repeat(cell(left, at + second)), vector)
        c = add_product(c, repeat(cell(left, at + third)), vector)
        d = add_product(d, repeat(cell(left, at + fourth)), vector)
    return a, b, c, d


@inlined
def add_to(values: Floats, start: int, vector: Any, factor: float) -> None:
    """values[start : start + WIDTH] += vector * factor"""
    store(values, start, add_product(load(values, start), vector, repeat(factor)), WIDTH)


@subroutine
def factorise(matrix: Floats, size: int) -> int:
    """Cholesky's factor of the leading block, in its lower triangle. The first dependent row, or else -1."""
    for row in range(size):
        for column in range(row + 1):
            rest = matrix[row, column]
            for term in range(column):
                rest -= matrix[row, term] * matrix[column, term]
            if column < row:
                matrix[row, column] = rest / matrix[column, column]
            elif _SINGULAR * matrix[row, row] < rest < math.inf:
                matrix[row, row] = math.sqrt(rest)
            else:
                return row
    return -1


@subroutine
def invert_factor(factor: Floats, size: int, inverse: Floats) -> float:
    """Write the inverse of a lower triangular factor. Returns the logarithm of the factor's determinant."""
    log_determinant = 0.0
    for row in range(size):
        for column in range(size):
            inverse[row, column] = 0.0
        reciprocal = inverse[row, row] = 1 / factor[row, row]
        for term in range(row):
            scale = factor[row, term] * reciprocal
            for column in range(term + 1):
                inverse[row, column] -= scale * inverse[term, column]
        log_determinant += math.log(factor[row, row])
    return log_determinant


@subroutine
def invert(matrix: Floats, size: int, scratch: Floats) -> float:
    """Invert the positive definite leading block in place. The logarithm of its determinant, or else NaN."""
    if factorise(matrix, size) >= 0:
        return math.nan
    log_determinant = 2 * invert_factor(matrix, size, scratch)
    for row in range(size):
        for column in range(row + 1):
            matrix[row, column] = 0.0
        for term in range(row, size):
            for column in range(row + 1):
                matrix[row, column] += scratch[term, row] * scratch[term, column]
        for column in range(row):
            matrix[column, row] = matrix[row, column]
    return log_determinant
