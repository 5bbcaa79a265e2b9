"""The filter and the smoother over a stretch of rows.

A row's cells are taken one at a time, so a missing one is skipped and no matrix is inverted. Covariances do not
depend on the values: once they settle, they are reused until another pattern of missing cells comes.
"""

import math
from typing import NamedTuple

import numpy as np

from sepset.inference.kalman.algebra import (
    clear,
    combine,
    combine_rows,
    copy,
    dot,
    multiply,
    read_in,
    settled,
    solve,
    subtract_both_outers,
    subtract_outer,
    write_out,
)
from sepset.inference.kalman.system import Padded
from sepset.runtime.arrays import Flags, Floats, Ints
from sepset.runtime.compilation import kernel, subroutine

_LOG_TWO_PI = math.log(2 * math.pi)
_RESOLVED = 1e-13  # a variance below this share of those that it was worked out from is rounding error
_CANCELLING = 100.0  # a variance that shrinks more in smoothing would lose four digits


class Trail(NamedTuple):
    """What the filter leaves for each row. The smoother replaces the means and covariances."""

    means: Floats
    covariances: Floats
    log_likelihoods: Floats
    surprises: Floats  # each observed cell's innovation over its variance
    slots: Ints  # where the row's gains are
    gains: Floats  # by slot and observed cell: the gain, and last the innovation's precision


class _Sensors(NamedTuple):
    """One pattern's observed cells, less what the earlier ones tell of their noise."""

    observed: Flags
    columns: Ints
    lower: Floats  # with `variances`, the LDLᵀ factors of their covariance
    variances: Floats
    loadings: Floats


@kernel
def _new_sensors(system: Padded) -> _Sensors:
    width, wide = system.observation.shape
    lower = np.empty((0 if system.independent else width, width))
    return _Sensors(
        np.zeros(width, np.bool_), np.empty(width, np.int64), lower, np.empty(width), np.empty((width, wide))
    )


@subroutine
def _adapt(system: Padded, row: Floats, sensors: _Sensors) -> int:
    """To the row's pattern. Returns the number of observed cells, or -1 if the pattern is the one before."""
    observed, columns, lower, variances, loadings = sensors
    same, count = True, 0
    for column in range(len(row)):
        same &= observed[column] == (row[column] == row[column])
    if same:
        return -1
    for column in range(len(row)):
        observed[column] = row[column] == row[column]
        if observed[column]:
            noise = system.observation_covariance[column]
            columns[count], variances[count] = column, noise[column]
            copy(system.observation[column], loadings[count])
            for earlier in range(count if len(lower) else 0):
                rest = noise[columns[earlier]]
                for term in range(earlier):
                    rest -= lower[count, term] * lower[earlier, term] * variances[term]
                lower[count, earlier] = share = rest / variances[earlier] if variances[earlier] > 0 else 0.0
                variances[count] -= share * rest
                combine(loadings[count], -share, loadings[earlier], loadings[count])
            variances[count] *= variances[count] > _RESOLVED * noise[column]
            count += 1
    return count


@subroutine
def _predict(system: Padded, covariance: Floats, scratch: Floats, out: Floats) -> None:
    count = len(covariance)
    multiply(system.transition, covariance, count, False, scratch)
    multiply(scratch, system.transposed, count, True, out)
    combine(out, 1.0, system.transition_covariance, out)


@kernel
def forward(system: Padded, rows: Floats, firsts: Flags, mean: Floats, covariance: Floats, trail: Trail) -> int:
    """From the state after the row before, which moves on. Returns a row whose variance is lost, or else -1."""
    (count, wide), sensors, cells = covariance.shape, _new_sensors(system), np.empty(rows.shape[1])
    matrices, vectors = np.zeros((3, count, wide)), np.zeros((2, wide))
    predicted, before, scratch, pull, gain = matrices[0], matrices[1], matrices[2], vectors[0], vectors[1]
    seen, slot, steady, peak = 0, -1, False, 0.0
    for row in range(len(rows)):
        adapted = _adapt(system, rows[row], sensors)
        seen, steady = seen if adapted < 0 else adapted, steady and adapted < 0 and not firsts[row]
        if firsts[row]:
            copy(system.initial_mean, mean)
            copy(system.initial_covariance, predicted)
        else:
            combine_rows(mean, system.transposed, count, pull)
            combine(pull, 1.0, system.transition_offset, mean)
            if not steady:
                _predict(system, covariance, scratch, predicted)
                steady = row > 0 and adapted < 0 and settled(predicted, before, count)
        if not steady:
            slot, peak = slot + 1, -seen * _LOG_TWO_PI / 2
            copy(predicted, before)
            copy(predicted, covariance)
            for at in range(seen):
                loading, source, least, first = sensors.loadings[at], 0.0, sensors.variances[at], 0.0
                combine_rows(loading, covariance, count, pull)
                variance = dot(loading, pull) + sensors.variances[at]
                for state in range(count):
                    source += loading[state] ** 2 * before[state, state]
                    least += loading[state] ** 2 * system.transition_covariance[state, state]
                    first += loading[state] ** 2 * system.initial_covariance[state, state]
                # Rounding here must be small beside any later row's variance.
                if not (
                    _RESOLVED * (source if least else first + source) < min(least or variance, variance) < math.inf
                ):
                    return row
                clear(gain)
                combine(gain, 1 / variance, pull, gain)
                subtract_outer(pull, gain, count, covariance)
                write_out(gain, 1, count, trail.gains[slot, at])
                trail.gains[slot, at, count], peak = 1 / variance, peak - math.log(variance) / 2
        log_likelihood = peak
        for at in range(seen):
            cells[at] = rows[row, sensors.columns[at]] - system.observation_offset[sensors.columns[at]]
            for earlier in range(at if len(sensors.lower) else 0):
                cells[at] -= sensors.lower[at, earlier] * cells[earlier]
            innovation = cells[at] - dot(sensors.loadings[at], mean)
            trail.surprises[row, at] = surprise = innovation * trail.gains[slot, at, count]
            log_likelihood -= surprise * innovation / 2
            read_in(trail.gains[slot, at], 1, count, gain)
            combine(mean, innovation, gain, mean)
        trail.slots[row], trail.log_likelihoods[row] = slot, log_likelihood
        write_out(mean, 1, count, trail.means[row])
        write_out(covariance, count, count, trail.covariances[row])
    return -1


class Adjoint(NamedTuple):
    """What later rows say of the next row's predicted state: the gradient of their log-likelihood, its curvature
    with the sign turned, and that row's smoothed covariance."""

    slope: Floats
    curvature: Floats
    smoothed: Floats


@kernel
def backward(system: Padded, rows: Floats, lasts: Flags, later: Adjoint, trail: Trail, sums: Floats) -> None:
    """The modified Bryson-Frazier smoother, which also suits states that the past decides.

    For EM, `sums` gets two sums over moves: of the curvature N, and of N · transition · filtered covariance.
    """
    (slope, curvature, smoothed), sensors = later, _new_sensors(system)
    count, wide = curvature.shape
    matrices, vectors = np.zeros((9, count, wide)), np.zeros((3, wide))
    filtered, before, crossed, half, scratch = matrices[0], matrices[1], matrices[2], matrices[3], matrices[4]
    pull, gain, mean = vectors[0], vectors[1], vectors[2]
    seen, steady = 0, False
    for row in range(len(rows) - 1, -1, -1):
        adapted, slot = _adapt(system, rows[row], sensors), trail.slots[row]
        seen, alike = seen if adapted < 0 else adapted, row + 1 < len(rows) and slot == trail.slots[row + 1]
        if lasts[row]:
            clear(slope)
            clear(curvature)
        steady = alike and not lasts[row] and (steady or settled(curvature, before, count))
        if not steady:
            read_in(trail.covariances[row], count, count, filtered)
            copy(curvature, before)
            multiply(before, system.transition, count, False, half)
            multiply(system.transposed, half, count, True, curvature)
            if len(sums):
                multiply(half, filtered, count, False, crossed)
            multiply(filtered, curvature, count, False, half)
            multiply(half, filtered, count, True, scratch)
            combine(filtered, -1.0, scratch, scratch)
            if lasts[row] or not _cancels(system, filtered, scratch):
                copy(scratch, smoothed)
            else:
                _from_next(system, filtered, matrices[5:], smoothed)
        if len(sums):
            combine(sums[0], 1.0, before, sums[0])
            combine(sums[1], 1.0, crossed, sums[1])
        combine_rows(slope, system.transition, count, pull)
        copy(pull, slope)
        combine_rows(slope, filtered, count, pull)
        read_in(trail.means[row], 1, count, mean)
        combine(mean, 1.0, pull, mean)
        write_out(mean, 1, count, trail.means[row])
        write_out(smoothed, count, count, trail.covariances[row])
        for at in range(seen - 1, -1, -1):
            loading = sensors.loadings[at]
            read_in(trail.gains[slot, at], 1, count, gain)
            combine(slope, trail.surprises[row, at] - dot(gain, slope), loading, slope)
            if not steady:
                combine_rows(gain, curvature, count, pull)
                combine(pull, -(dot(gain, pull) + trail.gains[slot, at, count]) / 2, loading, pull)
                subtract_both_outers(loading, pull, count, curvature)


@subroutine
def _cancels(system: Padded, filtered: Floats, smoothed: Floats) -> bool:
    """As it does after a vague start, until the rows have told of every state."""
    found = False
    for state in range(len(filtered)):
        own = filtered[state, state]
        shrinks = own > _CANCELLING * smoothed[state, state] or smoothed[state, state] > own * (1 + 1e-9)
        found |= shrinks and own > 1e-6 * system.transition_covariance[state, state]
    return found


@subroutine
def _from_next(system: Padded, filtered: Floats, matrices: Floats, smoothed: Floats) -> None:
    """Rauch, Tung and Striebel's step back from the next covariance, as a sum of squares."""
    count, gain, flipped, scratch, square = len(filtered), matrices[0], matrices[1], matrices[2], matrices[3]
    _predict(system, filtered, flipped, square)
    solve(square, count, flipped, scratch[0])
    _transpose(flipped, gain)
    combine(smoothed, 1.0, system.transition_covariance, smoothed)
    multiply(gain, smoothed, count, False, scratch)
    multiply(scratch, flipped, count, True, smoothed)
    multiply(gain, system.transition, count, False, square)
    for state in range(count):
        square[state, state] -= 1.0
    _transpose(square, flipped)
    multiply(square, filtered, count, False, scratch)
    multiply(scratch, flipped, count, True, square)
    combine(smoothed, 1.0, square, smoothed)


@subroutine
def _transpose(matrix: Floats, out: Floats) -> None:
    for row in range(len(matrix)):
        for column in range(len(matrix)):
            out[column, row] = matrix[row, column]
