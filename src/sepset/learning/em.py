"""The one EM loop. A model supplies its step; the loop keeps the trace, and judges convergence."""

import dataclasses
import math
import time
from collections.abc import Callable
from typing import Generic, TypeVar

from sepset.runtime.progress import Progress

Model = TypeVar("Model")

_ROUNDING = 1e-13


@dataclasses.dataclass
class Run(Generic[Model]):
    """`trace` holds the objective, for each row, of the model that each step began with."""

    model: Model
    trace: list[float]
    converged: bool

    @property
    def objective(self) -> float:
        return self.trace[-1]


def run_em(
    step: Callable[[Model], tuple[float, Model]],
    model: Model,
    max_iter: int,
    tol: float,
    goal: float = math.inf,
    deadline: float = math.inf,
) -> Run[Model]:
    """`step` returns a model's objective, and a better model. A trial ends early once it passes its `goal`.

    A gain below `tol` is convergence only if it is no larger than the one before: leaving a saddle starts slowly.
    """
    trace: list[float] = []
    gain = 0.0
    with Progress("EM", max_iter) as progress:
        for _ in range(max_iter):
            objective, model = step(model)
            trace.append(objective)
            if len(trace) > 1:
                before, gain = gain, abs(objective - trace[-2])
                if gain < tol and gain <= max(before, _ROUNDING * (1 + abs(objective))):
                    return Run(model, trace, True)
            if objective > goal or time.monotonic() > deadline:
                break
            progress.advance(1)
    return Run(model, trace, False)
