"""What a family needs to know of weighted data. Statistics of parts add up to those of the whole."""

import dataclasses
from typing import TYPE_CHECKING, Any, Generic, Self, TypeVar

import numpy as np

from sepset.runtime.arrays import Floats
from sepset.runtime.errors import DataError

if TYPE_CHECKING:
    from sepset.families.base import ExponentialFamily

Family = TypeVar("Family", bound="ExponentialFamily")


@dataclasses.dataclass(eq=False)
class Statistics(Generic[Family]):
    """`weight` is the rows' total weight, in an array with a cell for each member of a batch."""

    family: Family
    weight: Floats

    @property
    def mean(self) -> Floats:
        """The weighted mean of T(x)."""
        raise NotImplementedError

    def estimate(self) -> Family:
        """The member of greatest likelihood: the one whose mean parameters equal `mean`."""
        if np.count_nonzero(self.weight) < self.weight.size if self.weight.ndim else not self.weight:
            raise DataError("there is nothing to estimate from: no value has any weight")
        return self.family._estimate(self)

    def reweighted(self, weight: Any) -> Self:
        """The same averages, as if they came from rows of another total weight. It may add leading axes."""
        raise NotImplementedError

    def pooled(self) -> Self:
        """The sum over the batch's first axis."""
        return sum((self[member] for member in range(1, len(self.weight))), self[0])

    def __getitem__(self, index: Any) -> Self:
        """Part of a batch."""
        raise NotImplementedError

    def __add__(self, other: Self) -> Self:
        if not isinstance(other, Statistics):
            return NotImplemented
        if not self.family.same_family(other.family):
            raise DataError(
                f"these statistics are of different families, {self.family.family_name} and "
                f"{other.family.family_name}; take both from one member, as in Categorical(states=...).statistics(x)"
            )
        return self._merged(other)

    def __radd__(self, other: int) -> Self:
        return self if other == 0 else NotImplemented  # so that sum() works

    def _merged(self, other: Self) -> Self:
        raise NotImplementedError


@dataclasses.dataclass(eq=False)
class Totals(Statistics[Family]):
    """The weighted sum of T(x)."""

    total: Floats

    @property
    def mean(self) -> Floats:
        return self.total / self.weight[..., None]

    def reweighted(self, weight: Any) -> Self:
        weight = weight + np.zeros_like(self.weight)
        return type(self)(self.family, weight, self.mean * weight[..., None])

    def __getitem__(self, index: Any) -> Self:
        return type(self)(self.family, self.weight[index], self.total[index])

    def _merged(self, other: Self) -> Self:
        return type(self)(self.family, self.weight + other.weight, self.total + other.total)


@dataclasses.dataclass(eq=False)
class Moments(Statistics[Any]):
    """The mean of x, and the mean deviance from it: a Gaussian's variance.

    Sums of x² would cancel for data far from zero. Parts merge as in Chan's formula for the variance, which
    holds for every Bregman divergence.
    """

    centre: Floats
    spread: Floats

    @property
    def mean(self) -> Floats:
        return np.asarray(self.family._mean_statistics(self.centre, self.spread))

    def reweighted(self, weight: Any) -> Self:
        weight = weight + np.zeros_like(self.weight)
        centre, spread = (part + 0 * along(weight, part, self.weight) for part in (self.centre, self.spread))
        return type(self)(self.family, weight, centre, spread)

    def __getitem__(self, index: Any) -> Self:
        return type(self)(self.family, self.weight[index], self.centre[index], self.spread[index])

    def _merged(self, other: Self) -> Self:
        weight = self.weight + other.weight
        divisor = np.where(weight > 0, weight, 1.0)
        shares = self.weight / divisor, other.weight / divisor
        ours, theirs = (along(share, self.centre, self.weight) for share in shares)
        gap = other.centre - self.centre
        centre = np.where(ours > theirs, self.centre + theirs * gap, other.centre - ours * gap)
        spread: Any = 0.0
        for share, part in zip(shares, (self, other), strict=True):
            # The centre of no rows is arbitrary, and may be too far off to square.
            origin = np.where(along(share, self.centre, self.weight) > 0, part.centre, centre)
            about_centre = part.spread + self.family._deviance(origin, centre)
            spread = spread + along(share, self.spread, self.weight) * about_centre
        return type(self)(self.family, weight, centre, spread)


def along(factors: Floats, values: Floats, batch: Floats) -> Floats:
    """`factors`, with the further axes that `values` has beyond those of `batch`."""
    return factors[(..., *[None] * (values.ndim - batch.ndim))]
