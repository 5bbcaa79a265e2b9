"""Families whose density falls with a deviance from the mean: Gaussian and gamma.

Far from zero, η·T(x) and A(η) are huge and cancel. These families measure from the mean instead.
"""

import math
from typing import Any, Self

import numpy as np

from sepset.families.base import ExponentialFamily
from sepset.families.observations import Observations
from sepset.families.statistics import Moments
from sepset.runtime.arrays import Floats, Ints, constant
from sepset.runtime.compilation import inlined, vector_kernel
from sepset.runtime.elementary import log

ROUNDING = 1e-30  # a spread below this share of the centre's square comes from rounding, not from the data
_NO_SCRATCH = np.empty(0, np.int64), np.empty((2, 0))


class CentredFamily(ExponentialFamily):
    """log p(x) = log h(x) + peak - sharpness · deviance(x, mean)"""

    logarithmic = False  # whether the deviance is the gamma's, or else the square

    def observe(self, rows: Floats, complete: bool) -> Observations:
        return _CentredObservations(self, rows, complete)

    def _deviance(self, x: Floats, centre: Floats) -> Floats:
        raise NotImplementedError

    def _peak_and_sharpness(self) -> tuple[Floats, Floats]:
        raise NotImplementedError

    def _mean_statistics(self, centre: Floats, spread: Floats) -> Floats:
        """The mean of T(x), given the mean of x and its mean deviance."""
        raise NotImplementedError

    def _log_prob(self, x: Floats) -> Floats:
        peak, sharpness = self._peak_and_sharpness()
        return self.log_carrier(x) + (peak - sharpness * self._deviance(x, self.mean))

    def _mean_exponent(self, statistics: Any) -> Floats:
        peak, sharpness = self._peak_and_sharpness()
        return np.asarray(peak - sharpness * (statistics.spread + self._deviance(statistics.centre, self.mean)))

    def _expected_statistics(self) -> Moments:
        return Moments(self, np.ones(self.batch_shape), self.mean, self._expected_deviance())

    def _expected_deviance(self) -> Floats:
        raise NotImplementedError

    def _estimate(self, statistics: Any) -> Self:
        raise NotImplementedError


def flat(mean: Floats, variance: Floats) -> Any:
    """Where a variance is within the rounding of its mean."""
    return np.sqrt(np.maximum(variance, 0)) <= math.sqrt(ROUNDING) * np.abs(mean) + 1e-150


class _CentredObservations(Observations):
    def __init__(self, family: CentredFamily, rows: Floats, complete: bool) -> None:
        super().__init__(family, rows, complete)
        self._columns = constant(rows.T)

    def add_exponents(self, members: CentredFamily, scores: Floats) -> None:
        peak, sharpness = map(constant, members._peak_and_sharpness())
        _add_exponents(self._columns, constant(members.mean), peak, sharpness, members.logarithmic, scores)

    def statistics(self, weights: Floats, members: Any) -> Moments:
        moments, few = np.empty((3, len(weights), len(self._columns))), len(self.rows) // 4
        scratch = (np.empty(few, np.int64), np.empty((2, few))) if len(self._columns) > 1 else _NO_SCRATCH
        _write_moments(self._columns, weights, self.family.logarithmic, *scratch, moments)
        return Moments(self.family, moments[0], moments[1], moments[2])

    def features(self, generator: np.random.Generator) -> Floats:
        return np.log(self.rows) if self.family.logarithmic else self.rows


@inlined
def _gamma_deviance(x: float, reciprocal_mean: float) -> float:
    ratio = x * reciprocal_mean
    return (ratio - 1) - log(ratio)


@vector_kernel
def _add_exponents(
    columns: Floats, means: Floats, peaks: Floats, sharpnesses: Floats, logarithmic: bool, scores: Floats
) -> None:
    for column in range(len(columns)):
        x = columns[column]
        for component in range(len(scores)):
            score, mean = scores[component], means[component, column]
            peak, sharpness = peaks[component, column], sharpnesses[component, column]
            if logarithmic:
                for row in range(len(x)):
                    exponent = peak - sharpness * _gamma_deviance(x[row], 1 / mean)
                    score[row] += exponent if x[row] == x[row] else 0.0
            else:
                for row in range(len(x)):
                    exponent = peak - sharpness * squared_gap(x[row], mean)
                    score[row] += exponent if x[row] == x[row] else 0.0


@inlined
def squared_gap(x: float, centre: float) -> float:
    return (x - centre) * (x - centre)


@inlined
def gap(x: float, centre: float) -> float:
    """A difference that is never regrouped with the sum that it enters."""
    return x - centre


@vector_kernel
def _write_moments(
    columns: Floats, weights: Floats, logarithmic: bool, picks: Ints, picked: Floats, moments: Floats
) -> None:
    """Weight, centre and spread, by component and column. A component with few rows has them copied out first."""
    for component in range(len(weights)):
        shares, count = weights[component], 0
        for row in range(len(shares) if len(picks) else 0):
            count += shares[row] != 0
        few = count < len(picks)
        if few:
            count = 0
            for row in range(len(shares)):
                picks[count], picked[0, count] = row, shares[row]
                count += shares[row] != 0
        for column in range(len(columns)):
            if few:
                for at in range(count):
                    picked[1, at] = columns[column, picks[at]]
                found = _moments(picked[1, :count], picked[0, :count], logarithmic)
            else:
                found = _moments(columns[column], shares, logarithmic)
            moments[0, component, column], moments[1, component, column], moments[2, component, column] = found


@vector_kernel
def _moments(x: Floats, shares: Floats, logarithmic: bool) -> tuple[float, float, float]:
    """Two passes, from an origin among the values: equal values then have a spread of exactly zero."""
    origin = math.nan
    for row in range(len(x)):
        if shares[row] != 0 and x[row] == x[row]:
            origin = x[row]
            break
    if origin != origin:
        return 0.0, 1.0, 0.0
    weight = offset = plain_sum = spread = uneven = 0.0
    for row in range(len(x)):
        share, value = (shares[row], x[row]) if x[row] == x[row] else (0.0, origin)
        weight += share
        offset += share * gap(value, origin)
        plain_sum += share * value
        uneven += abs(share - 1)
    # An origin of little weight may lie far off, and would then take the centre's digits.
    centre = origin + offset / weight if abs(offset) < 0.5 * abs(plain_sum) else plain_sum / weight
    if logarithmic:
        if uneven == 0:
            done, spread = _deviance_by_fours(x, 1 / centre)
            x, shares = x[done:], shares[done:]
        for row in range(len(x)):
            deviance = _gamma_deviance(x[row], 1 / centre)
            spread += shares[row] * deviance if (x[row] == x[row]) & (shares[row] != 0) else 0.0
    else:
        for row in range(len(x)):
            distance = gap(x[row] if (x[row] == x[row]) & (shares[row] != 0) else centre, centre)
            spread += shares[row] * distance * distance
    return weight, centre, spread / weight


@vector_kernel
def _deviance_by_fours(x: Floats, reciprocal_mean: float) -> tuple[int, float]:
    """One logarithm serves four values. How many were summed, and their sum: none, where that would cost digits."""
    quarter, total, underflows = len(x) // 4, 0.0, 0
    a, b, c, d = x[:quarter], x[quarter:], x[2 * quarter :], x[3 * quarter :]
    for row in range(quarter):
        ratios, product = _sum_and_product(a[row], b[row], c[row], d[row], reciprocal_mean)
        total += gap(ratios - 4, log(product))
        underflows += product < 1e-250
    return (4 * quarter, total) if underflows == 0 and total > 1e-3 * quarter else (0, 0.0)


@inlined
def _sum_and_product(a: float, b: float, c: float, d: float, scale: float) -> tuple[float, float]:
    """Of the scaled values. Regrouped, the scale's fourth power could overflow."""
    a, b, c, d = a * scale, b * scale, c * scale, d * scale
    return (a + b) + (c + d), (a * b) * (c * d)
