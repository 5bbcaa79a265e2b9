"""Where EM starts: k-means on a sample of the rows, under whichever scaling of the columns EM gets on best with."""

import functools

import numpy as np

from sepset.learning.chunks import Components, Part, Rows, Sums
from sepset.learning.em import run_em
from sepset.learning.kmeans import cluster
from sepset.learning.maximisation import Maximiser
from sepset.runtime.arrays import Floats, Ints

_LEAST_SAMPLE = 8192
_SEEDINGS = 2
_TRIAL_STEPS = 5


class Features:
    """Rows as points to cluster, under one or two scalings."""

    def __init__(self, columns: Floats, weights: Floats | None, generator: np.random.Generator) -> None:
        weights = np.ones(columns.shape[1]) if weights is None else weights
        self._scalings, self._order = _scaled(columns, weights, generator)
        self._weights, self._generator = weights[self._order], generator

    @staticmethod
    def of(sample: Part, generator: np.random.Generator) -> "Features":
        pairs = zip(sample.blocks, sample.encoded, strict=True)
        columns = np.concatenate([block.family.observe(*rows).features(generator).T for block, rows in pairs])
        return Features(columns, sample.weights, generator)

    def labellings(self, count: int, seedings: int) -> list[Ints]:
        """For each scaling the best of some runs of k-means, unless it only repeats the first."""
        found: list[Ints] = []
        for columns in self._scalings:
            runs = (cluster(columns, self._weights, count, self._generator) for _ in range(seedings))
            labels = np.empty(len(self._order), np.int64)
            labels[self._order] = min(runs, key=lambda run: np.float32(run[0]))[1]  # rounding breaks no tie
            if not found or np.count_nonzero(np.bincount(found[0] * count + labels)) > count:
                found.append(labels)
        return found


class Starts:
    def __init__(self, rows: Rows, width: int, count: int, generator: np.random.Generator) -> None:
        self._count, self._sample = count, rows.sample(sample_size(count, width), generator)
        self._features = Features.of(self._sample, generator)

    def guesses(self, restart: bool = False) -> list[Sums]:
        """The first statistics of one or two ways to cluster the sample.

        A restart takes the first seeding that comes, as the best of several would often be the same again.
        """
        found = self._features.labellings(self._count, 1 if restart else _SEEDINGS)
        return list(map(self._sample.first_sums, found))

    def best(self, guesses: list[Sums], maximiser: Maximiser) -> Components:
        starts = [maximiser.first_components(guess, soft=True) for guess in guesses]
        if len(starts) == 1:
            return starts[0]
        step = functools.partial(maximiser.step, Rows.of(self._sample))
        return max(starts, key=lambda start: run_em(step, start, _TRIAL_STEPS, 0.0).objective)


def sample_size(count: int, width: int) -> int:
    return max(_LEAST_SAMPLE, 8 * count * min(width, 128))


def _scaled(columns: Floats, weights: Floats, generator: np.random.Generator) -> tuple[list[Floats], Ints]:
    """The features in units of their own spread, and where spreads differ also in one unit for all; and their order.

    Rows are sorted along a random direction, whose cells are dealt to the columns by their skew. So neither the
    order of rows or columns, nor repeats in place of weights, change the clusters.
    """
    missing = np.isnan(columns)
    shares = np.where(missing, 0.0, weights)
    shares /= np.maximum(shares.sum(axis=1, keepdims=True), 1e-300)
    columns = np.where(missing, 0.0, columns)
    columns = np.where(missing, 0.0, columns - (shares * columns).sum(axis=1, keepdims=True))
    spreads = np.sqrt((shares * columns * columns).sum(axis=1, keepdims=True))
    units = np.where(spreads > 0, spreads, 1.0)
    standard = columns / units
    by_shape = (shares * standard * standard * standard * (1 + 0.1 * standard)).sum(axis=1).argsort()
    order = np.einsum("ij,i->j", standard, generator.standard_normal(len(columns))[by_shape.argsort()]).argsort()
    columns[missing] = np.nan
    columns = np.ascontiguousarray(columns.take(order, axis=1))
    return [columns / units, *([columns / units.max()] if spreads.max() > 1.2 * spreads.min() else [])], order
