"""The values that a family's members can take."""

import functools
import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from sepset.runtime.arrays import Flags, Floats, constant
from sepset.runtime.compilation import inlined, vector_kernel
from sepset.runtime.threads import parallel_map, spans

_CHUNK_CELLS = 2**20
_SIMPLEX_TOLERANCE = 5e-3  # shares written to three places


class Support:
    """`rank` is 0 where a value is a number, and 1 where it is a vector."""

    rank: ClassVar[int] = 0
    discrete: ClassVar[bool] = False

    def outside(self, x: Floats) -> Flags:
        """Which values cannot occur. A missing cell, NaN, could be anything."""
        raise NotImplementedError

    def survey(self, x: Floats) -> tuple[bool, bool]:
        """Whether any value is outside, and whether any cell is missing."""
        return bool(self.outside(x).any()), bool(np.isnan(x).any())


@dataclass(frozen=True)
class Interval(Support):
    """The real numbers between two bounds, which belong to it if it is `closed`."""

    lower: float = -math.inf
    upper: float = math.inf
    closed: bool = False

    def outside(self, x: Floats) -> Flags:
        flags = np.empty(np.shape(x), np.bool_)
        _mark_outside(constant(x).ravel(), *self._ends, self.discrete, flags.reshape(-1))
        return flags

    def survey(self, x: Floats) -> tuple[bool, bool]:
        values = x.ravel("K")
        if values.dtype != np.float64 or values.flags.writeable:
            values = constant(values)
        if len(values) <= _CHUNK_CELLS:
            return _survey(values, *self._ends, self.discrete)
        outside, missing = zip(
            *parallel_map(lambda span: self.survey(values[span]), spans(len(values), _CHUNK_CELLS)), strict=True
        )
        return any(outside), any(missing)

    def holds(self, number: float) -> bool:
        return self._ends[0] <= number <= self._ends[1] and not (self.discrete and number % 1)

    @functools.cached_property
    def _ends(self) -> tuple[float, float]:
        """The least and the greatest double inside."""
        low, high = float(self.lower), float(self.upper)
        return (
            low if self.closed and math.isfinite(low) else math.nextafter(low, math.inf),
            high if self.closed and math.isfinite(high) else math.nextafter(high, -math.inf),
        )

    def __str__(self) -> str:
        start, end = ("from", "up to") if self.closed else ("above", "below")
        limits = [f"{word} {at:g}" for word, at in ((start, self.lower), (end, self.upper)) if math.isfinite(at)]
        noun = "whole numbers" if self.discrete else "numbers" if len(limits) == 2 else "finite numbers"
        return f"{noun} {(' ' if self.closed else ' and ').join(limits)}".strip()


@dataclass(frozen=True)
class Integers(Interval):
    """The whole numbers from one bound up to another."""

    closed: bool = True
    discrete: ClassVar[bool] = True


@dataclass(frozen=True)
class Vectors(Support):
    """Vectors of `length` cells, each from an interval. With a `total`, their cells add up to that."""

    length: int
    cells: Interval = Interval()
    total: float | None = None
    rank: ClassVar[int] = 1

    @property
    def discrete(self) -> bool:  # type: ignore[override]
        return self.cells.discrete

    def outside(self, x: Floats) -> Flags:
        faulty: Flags = np.asarray(self.cells.outside(x).any(axis=-1))
        if self.total is None:
            return faulty
        tolerance = 0.0 if self.discrete else _SIMPLEX_TOLERANCE
        with np.errstate(invalid="ignore"):
            excess, partial = np.nansum(x, axis=-1) - self.total, np.isnan(x).any(axis=-1)
        too_much = excess > 0 if self.discrete else excess >= 0  # no share is left for the missing cells
        return faulty | np.where(partial, too_much, np.abs(excess) > tolerance)

    def survey(self, x: Floats) -> tuple[bool, bool]:
        return self.cells.survey(x) if self.total is None else super().survey(x)

    def __str__(self) -> str:
        return f"vectors of {self.length} {self.cells}" + ("" if self.total is None else f" that sum to {self.total:g}")


@inlined
def _is_outside(value: float, least: float, greatest: float, whole: bool) -> bool:
    return (value < least) | (value > greatest) | (whole & (np.floor(value) < value))


@vector_kernel
def _mark_outside(values: Floats, least: float, greatest: float, whole: bool, flags: Flags) -> None:
    for at in range(len(values)):
        flags[at] = _is_outside(values[at], least, greatest, whole)


@vector_kernel
def _survey(values: Floats, least: float, greatest: float, whole: bool) -> tuple[bool, bool]:
    inside, outside, missing = 0, False, False
    for at in range(len(values)):
        inside += (
            (least <= values[at]) & (values[at] <= greatest) & ((np.floor(values[at]) == values[at]) | (not whole))
        )
    for at in range(len(values) if inside < len(values) else 0):
        outside |= _is_outside(values[at], least, greatest, whole)
        missing |= values[at] != values[at]
    return outside, missing
