"""One step of EM for a hidden Markov model."""

import functools

import numpy as np

from sepset.inference.chain.answers import expected
from sepset.learning.chunks import Components, Sums
from sepset.learning.hidden.emissions import Hidden, Steps
from sepset.learning.hidden.shape import Shape
from sepset.learning.maximisation import Maximiser
from sepset.runtime.arrays import Floats


class BaumWelch:
    """`smoothing` is added to the count of each start and move that is allowed."""

    def __init__(self, shape: Shape, maximiser: Maximiser, smoothing: float) -> None:
        self.shape, self._maximiser, self._smoothing = shape, maximiser, smoothing
        self._may_start = shape.firsts > 0

    def first_model(self, clustered: Sums, starts: Floats, moves: Floats) -> Hidden:
        """From first statistics, and counts of starts and moves of which none is zero."""
        shape, found = self.shape, self._maximiser.first_components(clustered, soft=True)
        members = [ours if given is None else given for ours, given in zip(found.members, shape.members, strict=True)]
        guards = [(guard, members[at]) for at, guard in enumerate(self._maximiser.guards) if shape.learns(at)]
        log_prior = sum(guard.log_smoothing_prior(own) for guard, own in guards)
        components = Components(self._mix_weights(clustered.counts + 1), members, found.held, log_prior)
        start = starts * shape.firsts if shape.start is None else shape.start
        chances = self._by_source(moves) if shape.table is None else shape.table[shape.table > 0]
        return self._model(start / start.sum() if shape.start is None else start, chances, components)

    def step(self, steps: Steps, log_carrier: float, model: Hidden) -> tuple[float, Hidden]:
        shape, before = self.shape, model.components
        found = expected(steps.problem(model), functools.partial(steps.sums, before))
        start, chances = model.start, model.chances
        if shape.learns_start:
            start = found.starts + self._smoothing * shape.firsts
            start /= start.sum()
        if shape.learns_moves:  # a state that is never left keeps its chances
            chances = self._by_source(found.moves + self._smoothing + 1e-200 * chances)
        log_weights = before.log_weights if shape.mixed == 1 else self._mix_weights(found.own.counts)
        components = Components(log_weights, list(before.members), list(before.held))
        for at, guard in enumerate(self._maximiser.guards):
            if shape.learns(at):
                components.members[at], components.held[at], log_prior = guard.estimate(
                    found.own.statistics[at], before.held[at]
                )
                components.log_prior += log_prior
        objective = found.log_total + log_carrier + model.log_prior + before.log_prior
        return objective, self._model(start, chances, components)

    def _model(self, start: Floats, chances: Floats, components: Components) -> Hidden:
        shape, model = self.shape, Hidden(start, self.shape.moves, chances, components)
        if self._smoothing and shape.learns_start:
            model.log_prior += self._smoothing * float(model.transitions.log_start.sum(where=self._may_start))
        if self._smoothing and shape.learns_moves:
            model.log_prior += self._smoothing * float(model.transitions.logs.sum())
        return model

    def _by_source(self, counts: Floats) -> Floats:
        sources = self.shape.moves.sources
        return counts / np.bincount(sources, counts)[sources]

    def _mix_weights(self, counts: Floats) -> Floats:
        counts = counts.reshape(-1, self.shape.count) + 1e-200
        return np.log(counts / (self.shape.count * counts.sum(axis=0))).ravel()
