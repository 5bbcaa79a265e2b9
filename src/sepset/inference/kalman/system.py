"""A state-space model's parameters, and the same as the padded matrices that kernels read."""

import dataclasses
import functools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from sepset.runtime.arrays import Flags, Floats
from sepset.runtime.simd import WIDTH
from sepset.runtime.threads import spans


class Padded(NamedTuple):
    """Whatever has a cell for each state has zeros after them, up to a whole number of vectors."""

    transition: Floats
    transposed: Floats
    transition_offset: Floats
    transition_covariance: Floats
    observation: Floats
    observation_offset: Floats
    observation_covariance: Floats
    initial_mean: Floats
    initial_covariance: Floats
    independent: bool  # whether the observation covariance is diagonal


@dataclasses.dataclass
class System:
    """state = transition @ previous state + offset + noise, and row = observation @ state + offset + noise."""

    transition: Floats
    transition_offset: Floats
    transition_covariance: Floats
    observation: Floats
    observation_offset: Floats
    observation_covariance: Floats
    initial_mean: Floats  # of the first row's state
    initial_covariance: Floats

    @property
    def independent(self) -> bool:
        return np.count_nonzero(self.observation_covariance) == np.count_nonzero(self.observation_covariance.diagonal())

    def noise_maps(self, observed: Flags) -> Iterator[tuple[slice, Floats]]:
        """For some rows at a time, the matrices that take the observed cells' noise to the mean of all cells' noise."""
        noise, units = self.observation_covariance, units_of(self.observation_covariance)
        for span in spans(len(observed), 2**20 // noise.size + 1):
            masks, picks = np.unique(observed[span], axis=0, return_inverse=True)
            seen = noise / units / units[:, None] * masks[:, None]
            maps = seen @ np.linalg.pinv(seen * masks[:, :, None], hermitian=True)
            yield span, (maps * units[:, None] / units)[picks]

    @functools.cached_property
    def padded(self) -> Padded:
        own = {name: padded(getattr(self, name)) for name in AXES}
        own |= {name: np.array(getattr(self, name), order="C") for name, axes in AXES.items() if axes[-1] == "d"}
        return Padded(**own, transposed=padded(self.transition.T), independent=bool(self.independent))


# A letter for each axis: n counts states, and d columns.
AXES = dict(zip(System.__annotations__, ("nn", "n", "nn", "dn", "d", "dd", "n", "nn"), strict=True))


def units_of(covariance: Floats) -> Floats:
    """Standard deviations to divide by, so that no variable's digits are lost beside another's."""
    return np.sqrt(np.maximum(covariance.diagonal(), 1e-300))


def padded(values: Floats) -> Floats:
    wide = np.zeros((*values.shape[:-1], -(-values.shape[-1] // WIDTH) * WIDTH))
    wide[..., : values.shape[-1]] = values
    return wide
