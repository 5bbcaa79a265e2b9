"""Sequences to fit a hidden Markov model to, with restarts and a choice among shapes."""

import dataclasses
import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sepset.inference.chain.answers import log_total
from sepset.learning.em import Run, run_em
from sepset.learning.hidden.baum_welch import BaumWelch
from sepset.learning.hidden.emissions import Hidden, Steps
from sepset.learning.hidden.shape import Shape
from sepset.learning.hidden.starts import HiddenStarts
from sepset.learning.maximisation import Maximiser
from sepset.learning.training import TrainingTable, all_in_one, weighted_carrier
from sepset.model.labels import Label
from sepset.runtime.arrays import MISSING, Ints
from sepset.runtime.errors import DataError
from sepset.runtime.memory import require_memory

_MOST_TRIAL_STEPS = 12


class Settings(NamedTuple):
    smoothing: float
    max_iter: int
    tol: float
    n_init: int
    generator: np.random.Generator


class Choice(NamedTuple):
    shape: Shape
    run: Run[Hidden]
    bics: dict[int, float]  # by number of states, if there was a choice


class TrainingSequences:
    """`known` holds each row's position among the labels `seen`, or MISSING."""

    def __init__(self, table: TrainingTable, starts: Ints, seen: list[Label], known: Ints | None) -> None:
        rows = table.rows(1, None, passes=False)
        assert rows.here is not None
        self._part, self._starts, self._seen, self._known = rows.here, starts, seen, known
        self.overall, self._log_carrier = table.overall(rows.sum(all_in_one), None), rows.sum(weighted_carrier)
        self._faults = table.faults(self.overall)

    def best(self, shapes: Sequence[Shape], patience: float, settings: Settings) -> Choice:
        """By BIC. The search ends once so many larger shapes in a row were no better."""
        if len(shapes) == 1:
            return Choice(shapes[0], self._fitted(shapes[0], settings)[1], {})
        best, bics = None, dict[int, float]()
        for shape in shapes:
            if best and (shape.count * shape.mixed > self._part.length or shape.count - best[0].count > patience):
                break
            steps, run = self._fitted(shape, settings)
            log_likelihood = log_total(steps.problem(run.model)) + self._log_carrier
            penalty = shape.free_parameters(run.model.components) * math.log(self._part.length)
            bics[shape.count] = penalty - 2 * log_likelihood
            best = best if best and bics[best[0].count] <= bics[shape.count] else (shape, run)
        assert best is not None
        return Choice(*best, bics)

    def _fitted(self, shape: Shape, settings: Settings) -> tuple[Steps, Run[Hidden]]:
        self._check(shape)
        positions = np.array([*map(shape.states.index, self._seen), MISSING])
        labels = positions[self._known] if self._seen else None
        part = dataclasses.replace(self._part, component_count=shape.count * shape.mixed, labels=labels)
        starts = HiddenStarts(part, self._starts, shape, settings.generator)
        guesses = starts.guesses(restart=False)
        maximiser = Maximiser(part.blocks, self.overall, guesses[0].sums, settings.smoothing)
        baum_welch, steps = (
            BaumWelch(shape, maximiser, settings.smoothing),
            Steps(part, self._starts, shape.moves, True),
        )
        step = functools.partial(baum_welch.step, steps, self._log_carrier)
        trial_steps = min(settings.max_iter // 8 + 1, _MOST_TRIAL_STEPS)

        def run(attempt: int) -> Run[Hidden]:
            start = starts.best(starts.guesses(restart=True) if attempt else guesses, baum_welch, trial_steps)
            return run_em(step, start, settings.max_iter, settings.tol)

        return steps, max(map(run, range(settings.n_init)), key=lambda run: run.objective)

    def _check(self, shape: Shape) -> None:
        count, length = shape.count * shape.mixed, self._part.length
        learned = [block for at, block in enumerate(self._part.blocks) if shape.learns(at)]
        if learned and length < count:
            raise DataError(f"{count:,} {'states' if shape.mixed == 1 else 'components'} need more than {length} rows")
        for column in (column for block in learned for column in block.columns if column in self._faults):
            raise self._faults[column]
        require_memory(256 * count * sum(block.size for block in learned), f"a model of {shape.count:,} states")
