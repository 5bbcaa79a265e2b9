"""A summary of a column's numbers that has a bounded size, and is the same however the rows are split."""

import math
from typing import NamedTuple

import numpy as np

from sepset.runtime.arrays import Floats, Ints
from sepset.runtime.compilation import kernel

_MOST_BUCKETS = 1024
_LEEWAY = 0.08  # of a bin's rows; a cut may miss its place by so many, to be a rounder number
_MAGNITUDE = 2**63 - 1


class Histogram(NamedTuple):
    """Numbers share a bucket if their doubles agree in all but the last `shift` bits: the fewest that will do."""

    lows: Floats  # of each bucket, rising
    highs: Floats
    counts: Ints
    shift: int
    whole: bool
    repeats: bool  # whether any number was seen twice in one piece of the table

    @staticmethod
    def of(numbers: Floats, counts: Ints | None = None) -> "Histogram":
        """Of the finite numbers. With `counts`, each stands for so many."""
        if counts is None:
            numbers = np.sort(numbers)
            counts = np.ones(len(numbers), np.int64)
        else:
            order = np.argsort(numbers)
            numbers, counts = numbers[order], counts[order]
        finite = slice(numbers.searchsorted(-math.inf, "right"), numbers.searchsorted(math.inf))
        return Histogram(*_coarsened(numbers[finite], numbers[finite], counts[finite], 0))

    def merged(self, other: "Histogram") -> "Histogram":
        lows, highs, counts = (np.concatenate(pair) for pair in zip(self[:3], other[:3], strict=True))
        order = np.argsort(lows)
        buckets = _coarsened(lows[order], highs[order], counts[order], max(self.shift, other.shift))[:4]
        return Histogram(*buckets, self.whole and other.whole, self.repeats or other.repeats)

    @property
    def total(self) -> int:
        return int(self.counts.sum())

    @property
    def distinct(self) -> float:
        return math.inf if self.shift else len(self.counts)

    def edges(self, bins: int) -> list[float]:
        """Round numbers that cut it into nearly equal parts. A very common value gets a bin to itself."""
        counts = self.counts.astype(np.float64)
        for _ in range(bins):
            counts = np.minimum(counts, counts.sum() / bins)
        below = counts.cumsum()[:-1]
        goals = counts.sum() * np.arange(1, bins if len(below) else 0) / bins
        cuts = {}
        for goal in goals:
            misses = np.abs(below - goal)
            near = np.flatnonzero(misses <= max(misses.min(), _LEEWAY * counts.sum() / bins))
            cut = _roundest(self.highs[near[0]], self.lows[near[-1] + 1])
            cuts[int(self.lows.searchsorted(cut))] = cut  # two cuts in one gap would leave a bin empty
        return [-math.inf, *sorted(cuts.values()), math.inf]


def _roundest(above: float, most: float) -> float:
    """The number with the fewest digits that is above the first, and no more than the second."""
    if above < 0 <= most:
        return 0.0
    coarsest = math.floor(math.log10(max(abs(above), abs(most))))
    for power in range(coarsest, coarsest - 16, -1):
        for middle in (above / 2 + most / 2, most):
            if above < (rounded := round(float(middle), -power)) <= most:
                return rounded
    return float(most)


@kernel
def _coarsened(lows: Floats, highs: Floats, counts: Ints, shift: int) -> tuple[Floats, Floats, Ints, int, bool, bool]:
    gaps = np.zeros(65, np.int64)  # how many neighbours first differ in each bit
    widths = np.empty(len(lows), np.int8)
    whole, repeats, before = True, False, 0
    for place in range(len(lows)):
        bits = np.float64(lows[place]).view(np.int64) * (lows[place] != 0)
        bits ^= (bits >> 63) & _MAGNITUDE
        differing = bits ^ before
        # A double's exponent is the length of a whole number, once that is short enough not to be rounded.
        top, extra = (differing >> 32, 32) if differing >> 32 else (differing, 0)
        length = (np.float64(top).view(np.int64) >> 52) - 1022 + extra if differing > 0 else 0
        widths[place] = 64 if differing < 0 or not place else length
        gaps[widths[place]] += 1
        whole &= lows[place] == np.floor(lows[place])
        repeats |= counts[place] > 1 or not widths[place]
        before = bits
    buckets = len(lows)
    for bit in range(64):
        buckets -= gaps[bit]
        if bit >= shift and buckets <= _MOST_BUCKETS:
            shift = bit
            break
    new_lows, new_highs, new_counts = np.empty(buckets), np.empty(buckets), np.zeros(buckets, np.int64)
    bucket = -1
    for place in range(len(lows)):
        if widths[place] > shift:
            bucket += 1
            new_lows[bucket] = new_highs[bucket] = lows[place]
        new_highs[bucket] = max(new_highs[bucket], highs[place])
        new_counts[bucket] += counts[place]
    return new_lows, new_highs, new_counts, shift, whole, repeats
