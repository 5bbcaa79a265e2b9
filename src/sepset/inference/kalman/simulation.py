"""Draws of states and rows from a state-space model."""

import numpy as np

from sepset.inference.kalman.system import System, units_of
from sepset.runtime.arrays import Floats, Ints
from sepset.runtime.compilation import vector_kernel
from sepset.runtime.errors import DataError


def simulate(system: System, starts: Ints, generator: np.random.Generator) -> tuple[Floats, Floats]:
    def drawn(mean: Floats, covariance: Floats, count: int) -> Floats:
        units = units_of(covariance)
        shape = covariance / units / units[:, None]
        return mean + units * generator.multivariate_normal(0 * mean, shape, count, check_valid="ignore", method="eigh")

    length, firsts = int(starts[-1]), np.unique(starts)
    states = drawn(system.transition_offset, system.transition_covariance, length)
    states[firsts[:-1]] = drawn(system.initial_mean, system.initial_covariance, len(firsts) - 1)
    _move(np.array(system.transition, order="C"), firsts, states)
    if not np.isfinite(states).all():
        raise DataError("the state outgrows a double")
    return states @ system.observation.T + drawn(
        system.observation_offset, system.observation_covariance, length
    ), states


@vector_kernel
def _move(transition: Floats, starts: Ints, states: Floats) -> None:
    for sequence in range(len(starts) - 1):
        for row in range(starts[sequence] + 1, starts[sequence + 1]):
            for state in range(len(transition)):
                total = 0.0
                for source in range(len(transition)):
                    total += transition[state, source] * states[row - 1, source]
                states[row, state] += total
