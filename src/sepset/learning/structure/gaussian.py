"""Scores of sets with continuous variables: BIC of one Gaussian for each cell of the set's discrete variables."""

import math
from typing import NamedTuple

import numpy as np

from sepset.learning.moments import Moments
from sepset.runtime import elementary
from sepset.runtime.arrays import Floats, Ints
from sepset.runtime.compilation import kernel, vector_kernel

_LOG_TWO_PI_E = math.log(2 * math.pi * math.e)
_RIDGE = 1e-11  # of a variance; a column that others add up to then has a great score, and not an infinite one


class Spread(NamedTuple):
    """Of all continuous variables, for each cell that has rows."""

    weights: Floats
    covariances: Floats
    price: float  # of one parameter in every cell

    @staticmethod
    def of(moments: Moments, price: float) -> "Spread":
        """Each cell gets one more row's worth of the covariance within all cells, so that none is singular."""
        used = moments.weights > 0
        weights, scatter = moments.weights[used], moments.scatter[used]
        covariances = (scatter + scatter.sum(axis=0) / weights.sum()) / (weights[:, None, None] + 1)
        variances = moments.pooled().scatter[0].diagonal() / weights.sum()
        np.einsum("cii->ci", covariances)[:] += _RIDGE * np.where(variances > 0, variances, 1.0)
        return Spread(weights, covariances, price * len(used))


@kernel
def score_spread(spread: Spread, members: Ints, first: int, changes: Floats, own: Floats) -> None:
    """Write the continuous variables' part of each set's f to `own` and, if `changes` has rows, their columns of it.

    Their numbers start at `first`.
    """
    count, width = spread.covariances.shape[1], members.shape[1]
    factors, residuals, inverse = np.empty((width, count)), np.empty(count), np.empty(width)
    variables, leaving = np.empty(width, np.int64), np.empty(width)
    for number in range(len(members)):
        size = 0
        for variable in members[number, 1 : members[number, 0] + 1]:
            if variable >= first:
                variables[size], leaving[size], size = variable - first, 0.0, size + 1
        own[number] = -spread.price * size * (size + 3) / 2
        for variable in range(count if len(changes) else 0):
            changes[number, first + variable] = -spread.price * (size + 2)
        for cell in range(len(spread.weights)):
            half = spread.weights[cell] / 2
            _factorise(spread.covariances[cell], variables[:size], factors, residuals)
            for place in range(size):
                own[number] -= half * (_LOG_TWO_PI_E + 2 * math.log(factors[place, variables[place]]))
            if not len(changes):
                continue
            _add_joining(residuals, half, changes[number, first:])
            # A member's variance given the others is one over the squared length of its column in the factor's inverse.
            for place in range(size):
                precision = 0.0
                for later in range(place, size):
                    total = 1.0 if later == place else 0.0
                    for between in range(place, later):
                        total -= factors[between, variables[later]] * inverse[between]
                    inverse[later] = total / factors[later, variables[later]]
                    precision += inverse[later] ** 2
                leaving[place] += half * (_LOG_TWO_PI_E - math.log(precision))
        for place in range(size if len(changes) else 0):
            changes[number, first + variables[place]] = leaving[place] + spread.price * (size + 1)


@vector_kernel
def _factorise(covariance: Floats, variables: Ints, factors: Floats, residuals: Floats) -> None:
    """The members' columns of Cholesky's factor, and every variable's variance given them."""
    for other in range(len(residuals)):
        residuals[other] = covariance[other, other]
    for place in range(len(variables)):
        variable, column = variables[place], factors[place]
        source = covariance[variable]
        for other in range(len(column)):
            column[other] = source[other]
        for earlier in range(place):
            source, share = factors[earlier], factors[earlier, variable]
            for other in range(len(column)):
                column[other] -= share * source[other]
        column[variable] = max(column[variable], _RIDGE / 2 * covariance[variable, variable])
        scale = 1 / math.sqrt(column[variable])
        for other in range(len(column)):
            column[other] *= scale
            residuals[other] -= column[other] ** 2
    for other in range(len(residuals)):
        residuals[other] = max(residuals[other], _RIDGE / 2 * covariance[other, other])


@vector_kernel
def _add_joining(residuals: Floats, half: float, changes: Floats) -> None:
    for other in range(len(residuals)):
        changes[other] -= half * (_LOG_TWO_PI_E + elementary.log(residuals[other]))
