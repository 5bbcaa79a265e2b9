"""Rows of data in the form that a family's kernels want, made once and used in every round of EM.

A batch of members has a first axis of K components. For a family of numbers it has a second, of the rows'
columns, which are independent; a family of vectors takes each row as one value. Scores and weights have a row
for each component, so that rows of data lie side by side in the vector lanes.
"""

import functools
from typing import Any

import numpy as np

from sepset.families.statistics import Statistics
from sepset.runtime.arrays import Floats


class Observations:
    needs_members = False  # whether `first_statistics` are only a guess at `statistics`

    def __init__(self, family: Any, rows: Any, complete: bool) -> None:
        self.family = family
        self.rows = rows
        self.complete = complete

    def add_exponents(self, members: Any, scores: Floats) -> None:
        """Add each row's log-likelihood under each component, but for its carrier. Missing cells are summed out."""
        raise NotImplementedError

    def statistics(self, weights: Floats, members: Any) -> Statistics[Any]:
        """Each component's statistics. `members` fill in the missing cells of a vector."""
        raise NotImplementedError

    def first_statistics(self, weights: Floats) -> Statistics[Any]:
        """Statistics to start from, which need no members. Those of a Gaussian vector are of its single cells."""
        return self.statistics(weights, None)

    @functools.cached_property
    def log_carrier(self) -> Floats:
        """What `add_exponents` leaves out of each row: the same for every component."""
        with np.errstate(invalid="ignore"):
            carriers = self.family.log_carrier(self.rows)
        if self.family.support.rank:
            return np.where(np.isnan(self.rows).any(axis=1), 0.0, carriers)
        return np.asarray(np.where(np.isnan(self.rows), 0.0, carriers).sum(axis=1))

    @functools.cached_property
    def exposure(self) -> Floats:
        """How often each row draws from each column's member: once, unless the cell is missing."""
        present = ~np.isnan(self.rows.T)
        return np.array(present.any(axis=0)[None] if self.family.support.rank else present, np.float64, order="C")

    def conditional_moments(self, members: Any) -> tuple[Floats, Floats | None]:
        """The mean and, if it is known, the variance of each missing cell, by component, row and column."""
        return members.mean[:, None, :], members.variance[:, None, :]

    def features(self, generator: np.random.Generator) -> Floats:
        """Rows of numbers whose distances suggest first clusters. Missing cells are NaN."""
        return np.asarray(self.rows)
