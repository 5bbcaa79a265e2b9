"""A restricted Boltzmann machine on word counts x, with binary topics h: p(x) ∝ Σ_h exp(xᵀWh + xᵀb + n·aᵀh).

This is Salakhutdinov and Hinton's replicated softmax: given h, a document's n words are drawn from one softmax.
"""

import dataclasses
import itertools
from typing import Any

import numpy as np
from scipy import sparse, special

from sepset.runtime.arrays import Floats
from sepset.runtime.progress import Progress
from sepset.runtime.threads import spans

_BATCH = 64
_LEAST_UPDATES = 20  # in an epoch, so that a small corpus is learned too
_DECAYS = 0.9, 0.999  # Adam's


@dataclasses.dataclass
class Machine:
    weights: Floats  # by word and topic
    word_biases: Floats
    topic_biases: Floats

    def inputs(self, counts: Any) -> Floats:
        """Each topic's log-odds, given each document."""
        return counts @ self.weights + counts.sum(axis=1)[:, None] * self.topic_biases

    def word_logits(self, topics: Floats) -> Floats:
        return topics @ self.weights.T + self.word_biases

    def log_likelihoods(self, counts: Any) -> Floats:
        """Of each document's words in order, given its length: exactly, by a sum over every h."""
        states = np.array(list(itertools.product([0.0, 1.0], repeat=len(self.topic_biases))))
        pieces = spans(len(states), 2**20 // len(self.word_biases))
        each = np.concatenate([special.logsumexp(self.word_logits(states[span]), axis=1) for span in pieces])
        each += states @ self.topic_biases
        lengths, picks = np.unique(counts.sum(axis=1), return_inverse=True)
        log_partitions = np.array([special.logsumexp(length * each) for length in lengths])
        return counts @ self.word_biases + np.logaddexp(0, self.inputs(counts)).sum(axis=1) - log_partitions[picks]


def train(
    counts: Any, size: int, epochs: int, rate: float, generator: np.random.Generator
) -> tuple[Machine, list[float]]:
    """Contrastive divergence, by Adam in single precision. The trace is each epoch's fit of rebuilt words."""
    documents, words = counts.shape
    frequencies = counts.sum(axis=0) + 1
    # One array, so that one update serves all: the last row and column are the biases.
    joined = np.zeros((words + 1, size + 1), np.float32)
    joined[:-1, :-1] = 0.01 * generator.standard_normal((words, size))
    joined[:-1, -1] = np.log(frequencies / frequencies.sum())
    machine, counts = Machine(joined[:-1, :-1], joined[:-1, -1], joined[-1, :-1]), counts.astype(np.float32)
    total = float(counts.sum())
    rate *= (100 * documents / total) ** 0.5  # the fewer its words, the more each must weigh in a document
    batches = spans(documents, min(_BATCH, -(-documents // _LEAST_UPDATES)))
    drift, spread, updates, trace = np.zeros_like(joined), np.zeros_like(joined), 0, []
    with Progress("Contrastive divergence", epochs * len(batches)) as progress:
        for _ in range(epochs):
            shuffled, height = counts[generator.permutation(documents)], 0.0
            for span in batches:
                gradient, own = _contrast(machine, shuffled[span], generator)
                height, updates = height + own, updates + 1
                drift += (1 - _DECAYS[0]) * (gradient - drift)
                spread += (1 - _DECAYS[1]) * (gradient * gradient - spread)
                left = 1 - (updates - 1) / (epochs * len(batches))
                joined += rate * left * (1 - _DECAYS[1] ** updates) ** 0.5 * drift / (np.sqrt(spread) + _damping(span))
                progress.advance(1)
            trace.append(height / total)
    return Machine(*(np.array(part, np.float64) for part in vars(machine).values())), trace


def _damping(span: slice) -> float:
    """Without it a rare word, whose gradient is all but always zero, would move as fast as a common one."""
    return 0.01 * (span.stop - span.start)


def _contrast(machine: Machine, counts: Any, generator: np.random.Generator) -> tuple[Any, float]:
    """The data's statistics less those of documents rebuilt from their topics; and the rebuilding's log-likelihood."""
    lengths, chances = counts.sum(axis=1), special.expit(machine.inputs(counts))
    logits = machine.word_logits((generator.random(chances.shape) < chances).astype(np.float32))
    logits -= logits.max(axis=1, keepdims=True)
    bounds = np.exp(logits).cumsum(axis=1)
    entries = counts.tocoo()
    height = (entries.data * logits[entries.row, entries.col]).sum() - (lengths * np.log(bounds[:, -1])).sum()
    drawn = [
        row.searchsorted(generator.random(int(n), np.float32) * row[-1]) for row, n in zip(bounds, lengths, strict=True)
    ]
    starts = np.append(0, lengths.astype(np.int64).cumsum())
    rebuilt = sparse.csr_array((np.ones(starts[-1], np.float32), np.concatenate(drawn), starts), counts.shape)
    topics = np.insert(np.concatenate([chances, special.expit(machine.inputs(rebuilt))]), chances.shape[1], 1, axis=1)
    topics[len(chances) :] *= -1
    gradient = sparse.vstack([counts, rebuilt], "csr").T @ topics
    return np.vstack([gradient, gradient.sum(axis=0)]), float(height)
