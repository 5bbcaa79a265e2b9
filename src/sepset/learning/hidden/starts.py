"""Where Baum-Welch starts: some ways to sort a sample's rows into states, of which the most promising goes on.

States may differ in their values, in what comes before and after them, or only in how values mix over a while.
Each of these has its own clustering.
"""

import functools
from typing import Any, NamedTuple

import numpy as np
from scipy import ndimage, optimize

from sepset.families import Categorical
from sepset.learning.chunks import Part, Sums
from sepset.learning.em import run_em
from sepset.learning.hidden.baum_welch import BaumWelch
from sepset.learning.hidden.emissions import Hidden, Steps
from sepset.learning.hidden.shape import Shape
from sepset.learning.kmeans import cluster
from sepset.learning.starts import Features, sample_size
from sepset.runtime.arrays import MISSING, Floats, Ints, starts_of

_STRETCHES = 32
_CONTEXTS = 48  # the commonest symbols; all others count as one
_DIMENSIONS = 12
_WINDOW = 15
_FINE_SYMBOLS = 48
_FEW_STATES = 12
_BLUR = 0.2  # of each count, spread over all states: EM is slow to leave a value near zero


class Guess(NamedTuple):
    sums: Sums
    starts: Floats
    moves: Floats


class HiddenStarts:
    def __init__(self, part: Part, starts: Ints, shape: Shape, generator: np.random.Generator) -> None:
        self._shape, self._generator = shape, generator
        size = sample_size(part.component_count, sum(len(block.columns) for block in part.blocks))
        self._whole = part.length <= size or part.labels is not None
        if not self._whole:
            rows, starts = _stretches(starts, size, bool(shape.firsts.all()) and not shape.left_to_right, generator)
            part = part.picked(rows)
        self._sample, self._starts = part, starts

    def guesses(self, restart: bool) -> list[Guess]:
        count, sample = self._shape.count, self._sample
        known = self._known_states()
        if known is not None and len(np.unique(known[known != MISSING])) == count and not restart:
            return [self._guess(known)]
        if count == 1 or all(members is not None for members in self._shape.members):
            return [
                self._guess(np.arange(sample.length) % count)._replace(moves=np.ones(len(self._shape.moves.sources)))
            ]
        found = [self._renumbered(states, known) for states in self._clusterings(restart)]
        if (self._shape.moves.sources <= self._shape.moves.targets).all():
            found.insert(0, self._evenly(restart))
        return list(map(self._guess, found))

    def best(self, guesses: list[Guess], baum_welch: BaumWelch, trial_steps: int) -> Hidden:
        models = [baum_welch.first_model(*guess) for guess in guesses]
        if len(models) == 1:
            return models[0]
        step = functools.partial(baum_welch.step, self._steps, 0.0)
        trials = ((run_em(step, model, trial_steps, 0.0), model) for model in models)
        trial, model = max(trials, key=lambda pair: pair[0].objective)
        return trial.model if self._whole else model  # a fit to a sample may rule out other rows

    @functools.cached_property
    def _steps(self) -> Steps:
        return Steps(self._sample, self._starts, self._shape.moves, keep=True)

    @functools.cached_property
    def _features(self) -> Features:
        return Features.of(self._sample, self._generator)

    @functools.cached_property
    def _followers(self) -> Ints:
        """The rows that go on from the one before."""
        return np.delete(np.arange(self._sample.length + 1), self._starts)

    def _known_states(self) -> Ints | None:
        """By the labels, or else by the columns whose emissions are given."""
        if self._sample.labels is not None or all(members is None for members in self._shape.members):
            return self._sample.labels
        scores = np.zeros((self._shape.count, self._sample.length))
        for observations, members in zip(self._sample.whole().observations, self._shape.members, strict=True):
            if members is not None:
                observations.add_exponents(members, scores)
        return np.where(scores.max(axis=0) > scores.min(axis=0), scores.argmax(axis=0), MISSING)

    def _evenly(self, restart: bool) -> Ints:
        """Each sequence in as many parts as there are states: equal ones, or for a restart random ones."""
        lengths = np.diff(self._starts)
        shares = (np.arange(self._sample.length) - self._starts[:-1].repeat(lengths) + 0.5) / lengths.repeat(lengths)
        widths = self._generator.gamma(3.0, size=self._shape.count) if restart else np.ones(self._shape.count)
        return np.searchsorted(widths.cumsum() / widths.sum(), shares)

    def _clusterings(self, restart: bool) -> list[Ints]:
        count, sample, generator = self._shape.count, self._sample, self._generator
        found: list[Ints] = []
        if len(sample.blocks) == 1 == len(sample.blocks[0].columns) and isinstance(
            sample.blocks[0].family, Categorical
        ):
            symbols = np.nan_to_num(sample.encoded[0][0][:, 0] + 1).astype(np.int64)
        else:
            found = self._features.labellings(count, 1 if restart else 2)
            if (finer := 2 * sample.component_count + 4) > _FINE_SYMBOLS:
                return found
            symbols = self._features.labellings(finer, 1)[0]
        places = _by_context(symbols, self._followers, min(count, _DIMENSIONS))
        # Beside the symbol's own place, its neighbours' tell apart states that share symbols.
        nearby = places + 0.3 * ndimage.uniform_filter1d(places, 3)
        for points in (nearby, ndimage.uniform_filter1d(places, _WINDOW)):
            found.append(cluster(points, np.ones(sample.length), count, generator)[1])
        if restart:  # clusters are often the same again
            favourites = generator.integers(count, size=(symbols.max() + 1, 2))
            return [
                favourites[symbols, generator.integers(2, size=len(symbols))],
                found[generator.integers(len(found))],
            ]
        return found

    def _renumbered(self, states: Ints, known: Ints | None) -> Ints:
        """So that they agree as far as can be with the known states, or else with the given transitions."""
        count, table = self._shape.count, self._shape.table
        if self._shape.left_to_right:
            table = self._shape.moves.table(np.full(2 * count - 1, 0.5))
        if known is not None:
            agreement = _pairs(states[known != MISSING], known[known != MISSING], count)
            return np.where(known != MISSING, known, optimize.linear_sum_assignment(agreement, True)[1][states])
        if table is None:
            return states
        moves = _pairs(states[self._followers - 1], states[self._followers], count)
        options: Any = {"maximize": True, "rng": self._generator}
        method: Any = "2opt" if count <= _FEW_STATES else "faq"
        tries = (optimize.quadratic_assignment(moves, np.log(table + 1e-3), method, options) for _ in range(4))
        return max(tries, key=lambda found: found.fun).col_ind[states]

    def _guess(self, states: Ints) -> Guess:
        count, moves, sample = self._shape.count, self._shape.moves, self._sample
        sums = sample.first_sums(self._components(states))
        if sample.labels is None:
            for at, statistics in enumerate(sums.statistics):
                if isinstance(statistics.family, Categorical):
                    blurred = statistics.pooled().reweighted(_BLUR * statistics.weight)
                    sums.statistics[at] = statistics + blurred
        pairs = _pairs(states[self._followers - 1] + 1, states[self._followers] + 1, count + 1)[1:, 1:]
        counts = pairs + (1 + _BLUR * pairs.sum(axis=1, keepdims=True)) / count
        return Guess(sums, np.ones(count), counts[moves.sources, moves.targets])

    def _components(self, states: Ints) -> Ints:
        """Each state's rows, clustered among themselves."""
        count, components = self._shape.count, states.copy()
        for state in range(count if self._shape.mixed > 1 else 0):
            if len(rows := np.flatnonzero(states == state)):
                features = Features.of(self._sample.picked(rows), self._generator)
                components[rows] += count * features.labellings(self._shape.mixed, 1)[0]
        return components


def _stretches(starts: Ints, size: int, may_cut: bool, generator: np.random.Generator) -> tuple[Ints, Ints]:
    """About `size` rows from all over the data, and where sequences start among them."""
    tops = (np.arange(_STRETCHES) + generator.random()) * (starts[-1] / _STRETCHES)
    firsts = np.minimum(tops.astype(np.int64), starts[-1] - 1)
    stops = np.minimum(firsts + size // _STRETCHES, starts[-1])
    if not may_cut:
        firsts, stops = starts[starts.searchsorted(firsts, "right") - 1], starts[starts.searchsorted(stops)]
    firsts = np.maximum(firsts, np.append(0, stops[:-1]))
    rows = np.concatenate(list(map(np.arange, firsts, stops)))
    own = rows.searchsorted(starts[np.isin(starts, rows)])
    return rows, np.union1d(own, starts_of(np.maximum(stops - firsts, 0)))


def _by_context(symbols: Ints, followers: Ints, dimensions: int) -> Floats:
    """A point for each row, by correspondence analysis of what stands before and after its symbol."""
    counts = np.bincount(symbols)
    contexts = np.minimum((-counts).argsort(kind="stable").argsort(), _CONTEXTS)
    width, earlier, later = contexts.max() + 1, symbols[followers - 1], symbols[followers]
    cells = np.concatenate([earlier * 2 * width + contexts[later], (later * 2 + 1) * width + contexts[earlier]])
    table = np.bincount(cells, minlength=len(counts) * 2 * width).reshape(len(counts), -1)
    usual = table.sum(axis=0) / max(len(cells), 1)
    profiles = (table - table.sum(axis=1, keepdims=True) * usual) / (2 * counts[:, None] + 4) / np.sqrt(usual + 1e-9)
    axes = np.linalg.eigh((profiles.T * counts) @ profiles)[1][:, -max(dimensions - 1, 1) :]
    return np.ascontiguousarray((profiles @ axes).T[:, symbols])


def _pairs(firsts: Ints, seconds: Ints, count: int) -> Ints:
    return np.bincount(firsts * count + seconds, minlength=count * count).reshape(count, count)
