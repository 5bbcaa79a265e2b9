"""The expectation step of a mixture: rows in chunks that fit the cache, and sums over them."""

import dataclasses
import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np
from scipy import sparse

from sepset.families.statistics import Statistics
from sepset.learning.layout import Block
from sepset.learning.partitions import Partitions
from sepset.runtime.arrays import MISSING, Floats, Ints
from sepset.runtime.compilation import vector_kernel
from sepset.runtime.elementary import exp, log
from sepset.runtime.sparse import dense, is_sparse, picked_rows, row_view
from sepset.runtime.threads import parallel_map, parallel_sum, spans

Result = TypeVar("Result")

_CHUNK_CELLS = 2**17
_LEAST_ROWS = 1024
_NEGLIGIBLE = -40.0  # a share below its exponential changes no sum, and kernels skip a row of no weight


@dataclasses.dataclass
class Components:
    """A mixture: for each block, a batch of members whose first axis is the component."""

    log_weights: Floats
    members: list[Any]
    held: list[Any]  # for each block, None or where a made-up row keeps an estimate from collapsing
    log_prior: float = 0.0  # what the objective adds to the log-likelihood
    offsets: list[Floats] | None = None  # what each draw from a member adds to its score, in variational Bayes

    def only(self, picks: Any) -> "Components":
        members = [batch[picks] for batch in self.members]
        held = [None if flags is None else flags[picks] for flags in self.held]
        offsets = None if self.offsets is None else [values[picks] for values in self.offsets]
        return Components(self.log_weights[picks], members, held, self.log_prior, offsets)


@dataclasses.dataclass
class Sums:
    """`log_likelihood` lacks the carriers."""

    log_likelihood: float
    counts: Floats
    statistics: list[Statistics[Any]]
    guessed: bool = False

    def __add__(self, other: "Sums") -> "Sums":
        statistics = list(map(operator.add, self.statistics, other.statistics))
        return Sums(
            self.log_likelihood + other.log_likelihood,
            self.counts + other.counts,
            statistics,
            self.guessed or other.guessed,
        )


class Chunk:
    """`labels` holds each row's component where that is known, and otherwise MISSING."""

    def __init__(self, part: "Part", span: slice) -> None:
        self.span, self.length = span, span.stop - span.start
        self.observations = [
            block.family.observe(rows if self.length == part.length else row_view(rows, span), complete)
            for block, (rows, complete) in zip(part.blocks, part.encoded, strict=True)
        ]
        self._weights = None if part.weights is None else part.weights[span]
        self.labels = None if part.labels is None else part.labels[span]

    @functools.cached_property
    def weights(self) -> Floats:
        return np.ones(self.length) if self._weights is None else self._weights.copy()

    def scores(self, components: Components) -> Floats:
        """log p(component, row) but for the carriers, by component and row."""
        scores = components.log_weights[:, None].repeat(self.length, axis=1)
        self.add_exponents(components, scores)
        for observations, offsets in zip(self.observations, components.offsets or (), strict=False):
            scores += offsets.reshape(len(scores), -1) @ observations.exposure
        return scores

    def add_exponents(self, components: Components, scores: Floats) -> None:
        for observations, members in zip(self.observations, components.members, strict=True):
            observations.add_exponents(members, scores)

    def rule_out_others(self, scores: Floats) -> None:
        """A labelled row can have only its own component."""
        if self.labels is not None:
            rule_out_others(self.labels, scores)

    def statistics(self, shares: Floats, components: Components) -> list[Statistics[Any]]:
        pairs = zip(self.observations, components.members, strict=True)
        return [observations.statistics(shares, members) for observations, members in pairs]

    def log_carrier(self) -> Floats:
        carriers = (observations.log_carrier for observations in self.observations if observations.family.has_carrier)
        return sum(carriers, np.zeros(self.length))

    def posterior(self, components: Components) -> tuple[Floats, Floats]:
        """The components' shares in each row, and the row's log-likelihood but for its carrier."""
        shares, scratch = self.scores(components), np.empty((2, self.length))
        normalise(shares, self.weights, -math.inf, np.empty(len(shares)), scratch)
        return shares, scratch[0]

    def expected_sums(self, components: Components) -> Sums:
        shares = self.scores(components)
        self.rule_out_others(shares)
        counts = np.empty(len(shares))
        total = normalise(shares, self.weights, _NEGLIGIBLE, counts, np.empty((2, self.length)))
        return Sums(total, counts, self.statistics(shares, components))

    def first_sums(self, count: int, labels: Ints | None) -> Sums:
        """Of rows in known components, or all in one. No model is needed, and cells count as independent."""
        shares = self.weights[None] if labels is None else (labels == np.arange(count)[:, None]) * self.weights
        statistics = [each.first_statistics(shares) for each in self.observations]
        return Sums(0.0, shares.sum(axis=1), statistics, any(each.needs_members for each in self.observations))


@dataclasses.dataclass
class Part:
    """Rows that lie in one place. `encoded` has each block's rows, and whether they are complete."""

    blocks: Sequence[Block]
    encoded: Sequence[tuple[Any, bool]]
    length: int
    component_count: int
    weights: Floats | None = None
    labels: Ints | None = None
    _chunks: Sequence[Chunk] = ()

    def keep_chunks(self) -> "Part":
        """For many passes. Otherwise each pass makes its chunks afresh, and holds only a few."""
        self._chunks = parallel_map(functools.partial(Chunk, self), self._spans())
        return self

    def sum(self, function: Callable[[Chunk], Result]) -> Result:
        if self._chunks:
            return parallel_sum(function, self._chunks)
        return parallel_sum(lambda span: function(Chunk(self, span)), self._spans())

    def map(self, function: Callable[[Chunk], Result]) -> list[Result]:
        return parallel_map(lambda span: function(Chunk(self, span)), self._spans())

    def first_sums(self, labels: Ints) -> Sums:
        return self.sum(lambda chunk: chunk.first_sums(self.component_count, labels[chunk.span]))

    def _spans(self) -> list[slice]:
        cells = sum(rows.nnz // 8 if is_sparse(rows) else rows.size for rows, _ in self.encoded)
        size = _CHUNK_CELLS // (self.component_count + cells // max(self.length, 1) + 1)
        if any(is_sparse(rows) for rows, _ in self.encoded):  # each chunk's statistics are as wide as the matrix
            size = max(size, min(self.length // 8, 2**22 // self.component_count))
        return spans(self.length, max(size, _LEAST_ROWS))

    def picked(self, rows: Ints) -> "Part":
        encoded = [(picked_rows(cells, rows), complete) for cells, complete in self.encoded]
        weights = None if self.weights is None else self.weights[rows]
        labels = None if self.labels is None else self.labels[rows]
        return Part(self.blocks, encoded, len(rows), self.component_count, weights, labels)

    def whole(self) -> Chunk:
        return Chunk(self, slice(0, self.length))


class Rows:
    """All the rows to fit to."""

    def __init__(self, parts: Partitions[Part], lengths: Sequence[int], here: Part | None = None) -> None:
        self._parts, self._starts, self.here = parts, np.cumsum([0, *lengths]), here
        self.length = sum(lengths)

    @staticmethod
    def of(part: Part) -> "Rows":
        return Rows(Partitions([part], lazy=False), [part.length], part)

    def sum(self, function: Callable[[Chunk], Result]) -> Result:
        if self.here is not None:
            return self.here.sum(function)
        return functools.reduce(operator.add, self._parts.collect(lambda part: part.sum(function)))

    def sample(self, size: int, generator: np.random.Generator) -> Part:
        """At most `size` rows, which are the same however the data are partitioned."""
        if self.here is not None and self.length <= size:
            return self.here
        rows = np.arange(self.length) if self.length <= size else np.sort(generator.choice(self.length, size, False))
        groups = np.split(rows, np.searchsorted(rows, self._starts[1:-1]))
        parts = self._parts.collect(
            Part.picked, [rows - start for rows, start in zip(groups, self._starts, strict=False)]
        )
        encoded = [
            (_stacked([cells for cells, _ in pieces]), all(complete for _, complete in pieces))
            for pieces in zip(*(part.encoded for part in parts), strict=True)
        ]
        weights = None if parts[0].weights is None else _stacked([part.weights for part in parts])
        return Part(parts[0].blocks, encoded, len(rows), parts[0].component_count, weights).keep_chunks()


def rule_out_others(labels: Ints, scores: Floats) -> None:
    scores[(labels != MISSING) & (labels != np.arange(len(scores))[:, None])] = -math.inf


def _stacked(pieces: list[Any]) -> Any:
    if all(map(is_sparse, pieces)):
        return sparse.vstack(pieces, "csr")
    return np.concatenate([dense(piece) for piece in pieces])


@vector_kernel
def normalise(scores: Floats, weights: Floats, floor: float, counts: Floats, scratch: Floats) -> float:
    """Turn each row's scores into shares of its weight, and count each component's. Scores are by component.

    Returns the weighted sum of the rows' log totals, which are left in scratch[0].
    """
    highest, sums = scratch[0], scratch[1]
    for row in range(len(weights)):
        highest[row], sums[row] = -math.inf, 0.0
    for component in range(len(scores)):
        score = scores[component]
        for row in range(len(weights)):
            highest[row] = score[row] if score[row] > highest[row] else highest[row]
    for component in range(len(scores)):
        score = scores[component]
        for row in range(len(weights)):
            distance = score[row] - highest[row]
            score[row] = exp(distance) if distance > floor else 0.0
            sums[row] += score[row]
    total = 0.0
    for row in range(len(weights)):
        possible = sums[row] > 0
        highest[row] += log(sums[row]) if possible else 0.0
        total += weights[row] * (highest[row] if weights[row] > 0 else 0.0)
        sums[row] = weights[row] / sums[row] if possible else 0.0
    for component in range(len(scores)):
        score, count = scores[component], 0.0
        for row in range(len(weights)):
            score[row] *= sums[row]
            count += score[row]
        counts[component] = count
    return total
