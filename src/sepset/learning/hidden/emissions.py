"""A hidden Markov model's parameters, and rows as the evidence that they give of its states."""

import dataclasses
import functools
import math
import threading

import numpy as np

from sepset.inference.chain.blocks import Block, Chains
from sepset.inference.chain.seams import Problem
from sepset.inference.chain.transitions import Moves, Transitions
from sepset.learning.chunks import Chunk, Components, Part, Sums, normalise
from sepset.learning.training import weighted_carrier
from sepset.runtime.arrays import Floats, Ints

_NO_COUNTS = np.empty(0)  # where each state is one component


@dataclasses.dataclass
class Hidden:
    """State k of K emits from the components k, K + k, 2K + k and so on. The weights of all sum to 1."""

    start: Floats
    moves: Moves
    chances: Floats  # of the moves
    components: Components
    log_prior: float = 0.0  # of the start and the moves

    @functools.cached_property
    def transitions(self) -> Transitions:
        with np.errstate(divide="ignore"):
            return Transitions(self.moves, np.log(self.start), np.log(self.chances))

    @property
    def mix_weights(self) -> Floats:
        """By state and component."""
        return len(self.start) * np.exp(self.components.log_weights).reshape(-1, len(self.start)).T


class Steps:
    """Sequences of rows. Their scores lack the carriers. With `keep`, each block's rows are made ready only once."""

    def __init__(self, part: Part, starts: Ints, moves: Moves, keep: bool = False, onward: bool = False) -> None:
        self.part, self._keep, self._current = part, keep, threading.local()
        self._mixed = part.component_count > moves.count
        self.chains = Chains(starts, moves.count, len(moves.sources), onward, part.component_count)

    def problem(self, model: Hidden, entry: Floats | None = None) -> Problem:
        return Problem(self.chains, model.transitions, functools.partial(self._add_scores, model.components), entry)

    def sums(self, components: Components, block: Block, posteriors: Floats) -> Sums:
        """For the block that this thread scored last."""
        if self._mixed:
            posteriors = (self._current.shares * posteriors).reshape(-1, block.size)
        counts = posteriors.sum(axis=1) if self._mixed else _NO_COUNTS
        return Sums(0.0, counts, self._current.chunk.statistics(posteriors, components))

    def _add_scores(self, components: Components, block: Block, scores: Floats) -> None:
        self._current.chunk = chunk = block.kept or self.part.picked(block.rows).whole()
        block.kept = chunk if self._keep else None
        if self._mixed:
            shares, totals = chunk.scores(components).reshape(-1, scores.size), np.empty((2, scores.size))
            normalise(shares, np.ones(scores.size), -math.inf, np.empty(len(shares)), totals)
            scores += totals[0].reshape(scores.shape) + math.log(len(scores))
            self._current.shares = shares.reshape(-1, *scores.shape)
        else:
            chunk.add_exponents(components, scores)
        chunk.rule_out_others(scores)


def log_carrier(part: Part) -> float:
    return part.sum(weighted_carrier) if any(block.family.has_carrier for block in part.blocks) else 0.0


def log_carriers(part: Part) -> Floats:
    return np.concatenate(part.map(Chunk.log_carrier))
