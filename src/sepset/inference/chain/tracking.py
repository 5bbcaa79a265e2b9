"""One sequence, filtered as its rows arrive. Only the prediction for the next row is kept."""

from collections.abc import Callable

import numpy as np

from sepset.inference.chain.answers import filtered
from sepset.inference.chain.blocks import Chains
from sepset.inference.chain.seams import ImpossibleStep, Problem
from sepset.inference.chain.transitions import Transitions
from sepset.runtime.arrays import Floats
from sepset.runtime.memory import require_memory


class ChainTracker:
    """`steps` counts the rows so far, and `log_likelihood` is theirs. An update that fails changes nothing."""

    def __init__(self) -> None:
        self.steps, self.log_likelihood = 0, 0.0
        self._entry: Floats | None = None

    def _advance(self, problem_from: Callable[[Floats | None], Problem], log_carrier: float = 0.0) -> Floats:
        try:
            found = filtered(problem_from(self._entry))
        except ImpossibleStep as error:
            raise ImpossibleStep.at(f"step {self.steps + error.row}", error.row) from None
        self._entry, self.steps = found.onward, self.steps + len(found.probabilities)
        self.log_likelihood += found.log_total + log_carrier
        return found.probabilities

    def _ahead(self, transitions: Transitions, steps: int) -> Floats:
        require_memory(32 * steps * transitions.count, f"a forecast of {steps:,} steps")
        chains = Chains(np.array([0, steps]), transitions.count)
        return filtered(Problem(chains, transitions, lambda block, scores: None, self._entry)).probabilities
