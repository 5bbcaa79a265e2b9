"""Latent Dirichlet allocation by collapsed Gibbs sampling, averaged over the later sweeps.

Documents and words are each dealt into groups. Blocks that share neither group touch different counts, and are
sampled at once. Only the topics' totals are common to all; each block works on a copy, read every few words.
"""

import dataclasses
import functools
import itertools
from typing import Any

import numpy as np
from scipy import special

from sepset.runtime.arrays import Floats, Ints
from sepset.runtime.compilation import lean_kernel
from sepset.runtime.progress import Progress
from sepset.runtime.random import stream_keys, uniform
from sepset.runtime.simd import WIDTH, add_product, cell, count_up_to, load, repeat, running_sums, store
from sepset.runtime.threads import parallel_map

_GROUP_TOKENS = 100_000
_MOST_GROUPS = 64
_STRANDS = 8
_WINDOW = 256  # tokens, at most, between two readings of the totals
_REVIEW = 5  # sweeps between two updates of the priors
_FIRST_PRIORS = 0.3, 0.1  # larger than is usually learned, so that words move freely at first
_WARM_SWEEPS = 80
_LIMITS = 1e-4, 1e3  # of a learned prior


@dataclasses.dataclass
class Topics:
    """`counts` has each topic's mean count of each word, with the prior."""

    counts: Floats
    document_prior: Floats
    word_prior: float
    trace: list[float]


class Sampler:
    """The tables of counts include their priors, and are padded with topics that are never drawn."""

    def __init__(self, counts: Any, size: int, generator: np.random.Generator) -> None:
        self._size, self._generator, self._tokens = size, generator, int(counts.sum())
        self._groups = groups = min(2 ** int(np.log2(max(self._tokens / _GROUP_TOKENS, 1))), _MOST_GROUPS)
        self._lengths = counts.sum(axis=1)
        entries = counts.tocsc().tocoo()
        (documents, document_groups), (self._places, word_groups) = (
            _dealt(counts.sum(axis=at), groups) for at in (1, 0)
        )
        blocks = (document_groups[entries.row] * groups + word_groups[entries.col]).astype(np.int16)
        order, repeats = np.argsort(blocks, kind="stable"), entries.data.astype(np.int64)
        self._documents = documents[entries.row[order]].repeat(repeats[order])
        self._words = self._places[entries.col[order]].repeat(repeats[order])
        self._starts = np.append(0, np.bincount(blocks, repeats, groups**2).cumsum()).astype(np.int64)
        for start, stop in itertools.pairwise(self._starts):  # neighbours with one word would wait for each other
            for cells in (self._documents, self._words):
                strands = cells[start : stop - (stop - start) % _STRANDS]
                strands[:] = strands.reshape(_STRANDS, -1).T.ravel()
        self._topics = generator.integers(size, size=self._tokens, dtype=np.int32)
        wide = -(-size // WIDTH) * WIDTH
        self._by_document, self._by_word = (
            _aligned(
                np.bincount(rows.astype(np.int64) * wide + self._topics, minlength=length * wide).reshape(-1, wide)
            )
            for rows, length in zip((self._documents, self._words), counts.shape, strict=True)
        )
        self._totals = self._by_word.sum(axis=0)[:size]
        self._document_prior, self._word_prior = np.zeros(size), 0.0

    def run(self, sweeps: int, document_prior: float | None, word_prior: float | None) -> Topics:
        """A prior that is None is learned, by Minka's fixed point."""
        self._set_priors(np.full(self._size, document_prior or _FIRST_PRIORS[0]), word_prior or _FIRST_PRIORS[1])
        total, samples, trace = np.zeros(self._by_word.shape), 0, []
        with Progress("Gibbs sampling", sweeps) as progress:
            for left in reversed(range(sweeps)):
                self._sweep()
                if left % _REVIEW == 0:
                    learn = sweeps - left > min(0.4 * sweeps, _WARM_SWEEPS)
                    trace.append(self._review(learn and document_prior is None, learn and word_prior is None))
                if left <= sweeps / 2 and left % 2 == 0:
                    total += self._by_word
                    samples += 1
                progress.advance(1)
        return Topics(
            np.ascontiguousarray(total[self._places, : self._size].T / samples),
            self._document_prior,
            self._word_prior,
            trace,
        )

    def _sweep(self) -> None:
        for shift, keys in enumerate(stream_keys(self._generator, self._groups**2).reshape(self._groups, -1)):
            changes = parallel_map(functools.partial(self._sample, shift, keys), range(self._groups))
            self._totals += sum(changes)

    def _sample(self, shift: int, keys: Ints, group: int) -> Floats:
        block = group * self._groups + (group + shift) % self._groups
        span = slice(*self._starts[block : block + 2])
        totals = (before := self._totals + len(self._by_word) * self._word_prior).copy()
        window = min(self._tokens // (64 * self._size) + 1, _WINDOW)
        tables = self._by_document, self._by_word, totals, _aligned(np.zeros((4, 2 * self._by_word.shape[1])))
        _sample(self._documents[span], self._words[span], self._topics[span], *tables, keys[group], window)
        return np.rint(totals - before)

    def _set_priors(self, document_prior: Floats, word_prior: float) -> None:
        self._by_document += np.pad(document_prior - self._document_prior, (0, -self._size % WIDTH))
        self._by_word += word_prior - self._word_prior
        self._document_prior, self._word_prior = document_prior, word_prior

    def _review(self, learn_documents: bool, learn_words: bool) -> float:
        """Returns log p(words, topics) for each word. Counts enter through how many of them pass 0, 1, 2, ..."""
        alpha, beta, words = self._document_prior, self._word_prior, len(self._by_word)
        in_documents = _tails(self._by_document, alpha, int(self._lengths.max()))
        in_words = _tails(self._by_word, np.full(self._size, beta), int(self._totals.max()), pooled=True)[0]
        steps, word_steps = np.arange(in_documents.shape[1]), np.arange(len(in_words))
        lengths = np.bincount(self._lengths.astype(np.int64))[:0:-1].cumsum()[::-1]
        for _ in range(5):
            if learn_documents:
                ratios = (in_documents / (steps + alpha[:, None])).sum(axis=1) / (lengths / (steps + alpha.sum())).sum()
                alpha = np.clip(alpha * ratios, *_LIMITS)
            if learn_words:
                below = words * (special.digamma(self._totals + words * beta) - special.digamma(words * beta)).sum()
                beta = float(np.clip(beta * (in_words / (word_steps + beta)).sum() / below, *_LIMITS))
        self._set_priors(alpha, beta)
        height = (in_documents * np.log(steps + alpha[:, None])).sum() - (lengths * np.log(steps + alpha.sum())).sum()
        height += (in_words * np.log(word_steps + beta)).sum()
        return (
            float(height - (special.gammaln(self._totals + words * beta) - special.gammaln(words * beta)).sum())
            / self._tokens
        )


def _dealt(sizes: Floats, groups: int) -> tuple[Any, Ints]:
    """Each row's new place and its group. Groups are of like size, and lie together, so threads share no cache line."""
    ranks = np.argsort(np.argsort(-sizes, kind="stable")) % (2 * groups)
    dealt = np.minimum(ranks, 2 * groups - 1 - ranks)
    return np.argsort(np.argsort(dealt, kind="stable")).astype(np.int32), dealt


def _aligned(values: Any) -> Floats:
    """A copy whose vectors each start on a cache line."""
    room = np.empty(values.size + 8)
    copy = room[-room.ctypes.data % 64 // 8 :][: values.size].reshape(values.shape)
    copy[:] = values
    return copy


def _tails(table: Floats, priors: Floats, most: int, pooled: bool = False) -> Floats:
    """By topic, or for all together: how many counts exceed 0, 1, ..., most - 1."""
    histograms = np.zeros((1 if pooled else len(priors), most + 1))
    _count_counts(table, priors, histograms)
    return histograms[:, :0:-1].cumsum(axis=1)[:, ::-1]


@lean_kernel
def _count_counts(table: Floats, priors: Floats, histograms: Floats) -> None:
    for row in range(len(table)):
        for topic in range(len(priors)):
            count = table[row, topic] - priors[topic]
            if count > 0.5:
                histograms[min(topic, len(histograms) - 1), int(count + 0.5)] += 1


@lean_kernel
def _sample(
    documents: Any,
    words: Any,
    topics: Any,
    by_document: Floats,
    by_word: Floats,
    totals: Floats,
    scratch: Floats,
    key: int,
    window: int,
) -> None:
    """A topic is drawn in two steps, neither with a branch: its lane, and then its vector.

    The token's own count is taken off in registers: a vector load would stall on a cell that was just written.
    """
    size, wide = len(totals), by_word.shape[1]
    reciprocals, partial, lanes, unit = scratch[0], scratch[1], scratch[2], scratch[3]
    unit[wide] = 1.0
    for start in range(0, len(topics), window):
        totals[topics[start]] -= 1
        for topic in range(size):
            reciprocals[topic] = 1 / totals[topic]
        totals[topics[start]] += 1
        for token in range(start, min(start + window, len(topics))):
            document, word, old = np.uint32(documents[token]), np.uint32(words[token]), np.uint32(topics[token])
            sums = repeat(0.0)
            for first in range(0, wide, WIDTH):
                own = load(unit, wide - old + first)
                shares = (load(by_document, document * wide + first) - own) * load(reciprocals, first)
                sums = add_product(sums, shares, load(by_word, word * wide + first) - own)
                store(partial, first, sums, WIDTH)
            sums = running_sums(sums)
            store(lanes, WIDTH, sums, WIDTH)
            goal = uniform(key, token) * cell(lanes, 2 * WIDTH - 1)
            lane = drawn = min(count_up_to(sums, goal), WIDTH - 1)
            goal -= cell(lanes, WIDTH - 1 + lane)
            for first in range(0, wide - WIDTH, WIDTH):
                drawn += WIDTH * (cell(partial, first + lane) <= goal)
            new = np.uint32(drawn) if drawn < size else old  # rounding may pass the last topic
            topics[token] = new
            by_document[document, old] -= 1
            by_word[word, old] -= 1
            totals[old] -= 1
            by_document[document, new] += 1
            by_word[word, new] += 1
            totals[new] += 1
