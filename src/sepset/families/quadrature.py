"""A distribution over numbers as masses on a grid, for what its family has no formula for."""

import math
from collections.abc import Callable

import numpy as np
from scipy import special

from sepset.families.support import Interval
from sepset.runtime.arrays import Floats
from sepset.runtime.errors import ModelError, TooLarge

_POINTS = 2**15 + 1
_MOST_INTEGERS = 10**7
_NEGLIGIBLE = 45.0  # in the logarithm, below the highest point
_WIDEST = 700.0  # a little less than the logarithm of the greatest double
_MASS_TOLERANCE = 1e-3


class Grid:
    """The grid is even on a scale that stretches the support over the whole line, and covers only the mass."""

    def __init__(self, log_prob: Callable[[Floats], Floats], support: Interval, family: str) -> None:
        self._log_prob, self._support = log_prob, support
        line = self._zoomed()
        points, log_stretch = self._on_support(line)
        if support.discrete:
            if points[-1] - points[0] > _MOST_INTEGERS:
                raise TooLarge(f"this {family} is spread over more than {_MOST_INTEGERS:,} values, too many to sum")
            points = np.arange(points[0], points[-1] + 1)
            masses = np.exp(log_prob(points))
        else:
            masses = np.nan_to_num(np.exp(log_prob(points) + log_stretch)) * (line[1] - line[0])
        if not abs(masses.sum() - 1) < _MASS_TOLERANCE:
            raise ModelError(
                f"the density of this {family} integrates to {masses.sum():.4g}, not 1: its log_partition may be "
                "wrong, or its mass too narrow to find"
            )
        self.points: Floats = points[masses > 0]
        self.masses: Floats = masses[masses > 0] / masses.sum()
        self._below = np.cumsum(self.masses) - (0 if support.discrete else self.masses / 2)

    def mean_of(self, values: Floats) -> float:
        """Of a value at each point. What is left at an open end of the grid shows a tail too heavy to cut off."""
        terms = self.masses * values
        ends = terms[[0, -1]][np.isinf([self._support.lower, self._support.upper]) & (self.masses[[0, -1]] < 1e-15)]
        if np.abs(ends).sum() > 1e-7 * np.abs(terms).sum() > 1e-15:
            raise ModelError("this moment is infinite, or its tail too heavy to integrate; define it in the family")
        return float(terms.sum())

    def cdf(self, x: Floats) -> Floats:
        if self._support.discrete:
            return np.append(0.0, self._below)[np.searchsorted(self.points, x, side="right")]
        return np.interp(x, self.points, self._below, 0.0, 1.0)

    def quantile(self, share: Floats) -> Floats:
        if self._support.discrete:
            return self.points[np.searchsorted(self._below[:-1], share)]
        return np.interp(share, self._below, self.points)

    def _zoomed(self) -> Floats:
        line = np.linspace(-_WIDEST, _WIDEST, _POINTS)
        for _ in range(8):
            points, log_stretch = self._on_support(line)
            heights = np.nan_to_num(self._log_prob(points) + log_stretch, nan=-math.inf, posinf=-math.inf)
            kept = np.flatnonzero(heights >= heights.max() - _NEGLIGIBLE)
            line = np.linspace(line[max(kept[0] - 1, 0)], line[min(kept[-1] + 1, _POINTS - 1)], _POINTS)
            if kept[-1] - kept[0] > _POINTS / 2:
                break
        return line

    def _on_support(self, line: Floats) -> tuple[Floats, Floats]:
        """The points, and the logarithm of their derivative by the position on the line."""
        low, high = self._support.lower, self._support.upper
        if math.isfinite(low) and math.isfinite(high):
            points = low + (high - low) * special.expit(line)
            log_stretch = math.log(high - low) + special.log_expit(line) + special.log_expit(-line)
        elif math.isfinite(low):
            points, log_stretch = low + np.exp(line), line
        elif math.isfinite(high):
            points, log_stretch = high - np.exp(-line), -line
        else:
            points, log_stretch = np.sinh(line), np.log(np.cosh(line))
        if self._support.discrete:  # huge counts overflow in a carrier, and are no whole numbers anyway
            return np.clip(np.rint(points), -(2.0**52), 2.0**52), np.zeros(len(line))
        return points, log_stretch
