"""The topics of new documents, by collapsed variational Bayes of order zero, which needs no random numbers."""

from typing import Any

import numpy as np

from sepset.runtime.arrays import Floats, Ints, constant
from sepset.runtime.compilation import vector_kernel
from sepset.runtime.threads import parallel_map, spans

_MOST_STEPS = 100
_SETTLED = 1e-3  # of a document's words, changing their topic in one step
_CHUNK_ENTRIES = 20_000


def topic_shares(counts: Any, by_word: Floats, prior: Floats) -> Floats:
    """`by_word` has each word's probability in each topic."""
    starts, words, repeats = counts.indptr.astype(np.int64), counts.indices.astype(np.int64), constant(counts.data)
    shares, by_word, prior = np.empty((counts.shape[0], len(prior))), constant(by_word), constant(prior)

    def fold(span: slice) -> None:
        own = starts[span.start : span.stop + 1]
        _fold(own, words, repeats, by_word, prior, shares[span], np.empty((np.diff(own).max() + 2, len(prior))))

    parallel_map(fold, spans(len(shares), max(len(shares) * _CHUNK_ENTRIES // (counts.nnz + 1), 1)))
    return shares / shares.sum(axis=1, keepdims=True)


@vector_kernel
def _fold(
    starts: Ints, words: Ints, repeats: Floats, by_word: Floats, prior: Floats, shares: Floats, scratch: Floats
) -> None:
    fresh, before, size = scratch[-1], scratch[-2], len(prior)
    for document in range(len(shares)):
        counts, first, length = shares[document], starts[document], 0.0
        for topic in range(size):
            counts[topic] = prior[topic]
        for entry in range(first, starts[document + 1]):
            length += repeats[entry]
            for topic in range(size):
                scratch[entry - first, topic] = 0.0
        for step in range(_MOST_STEPS):
            for topic in range(size):
                before[topic] = counts[topic]
            for entry in range(first, starts[document + 1]):
                own, chances, total = scratch[entry - first], by_word[words[entry]], 0.0
                for topic in range(size):  # at first all words go by the prior, so that their order counts for little
                    fresh[topic] = chances[topic] * (counts[topic] - own[topic] if step else prior[topic])
                    total += fresh[topic]
                scale, times = 1 / total, repeats[entry]
                for topic in range(size):
                    counts[topic] += times * (fresh[topic] * scale - own[topic])
                    own[topic] = fresh[topic] * scale
            moved = 0.0
            for topic in range(size):
                moved += abs(counts[topic] - before[topic])
            if moved <= _SETTLED * length:
                break
