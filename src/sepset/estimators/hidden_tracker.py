"""A hidden Markov model's belief about one sequence as its rows arrive, and its forecasts."""

import copy
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from sepset.data.sequences import as_new_rows
from sepset.estimators.base import check_argument
from sepset.families import Categorical
from sepset.families.support import Integers
from sepset.inference.chain.tracking import ChainTracker
from sepset.learning.hidden.emissions import Steps, log_carrier
from sepset.runtime.arrays import Floats


class Forecast(NamedTuple):
    """By step ahead. In `mean` and `std`, a column of labels has a column for each label, as in "sky=clear"."""

    states: Floats
    mean: pd.DataFrame
    std: pd.DataFrame


class HiddenTracker(ChainTracker):
    def __init__(self, model: Any) -> None:
        super().__init__()
        self._model = copy.copy(model)  # the estimator may be fitted again

    def update(self, X: Any) -> Floats:
        """Take one row or several. Returns P(state | all rows so far) for each."""
        hidden, layout = self._model._hidden, self._model._layout
        is_symbol = isinstance(X, str) and any(variable.index.matches(X) for variable in layout.variables.values())
        part = self._model._part(as_new_rows([X] if is_symbol else X, layout.names, layout.width))[1]
        steps = Steps(part, np.array([0, part.length]), hidden.moves, onward=True)
        return self._advance(lambda entry: steps.problem(hidden, entry), log_carrier(part))

    def forecast(self, steps: int = 1) -> Forecast:
        check_argument("steps", steps, Integers(0))
        hidden, layout = self._model._hidden, self._model._layout
        states = self._ahead(hidden.transitions, steps)
        shares = (states[:, None] * hidden.mix_weights.T).reshape(steps, hidden.mix_weights.size)
        means, variances = dict[Any, Floats](), dict[Any, Floats]()
        for name, members in layout.by_column(hidden.components.members).items():
            if isinstance(members, Categorical):
                names, own = [f"{name}={state}" for state in members.states], members.probabilities
                spread = own * (1 - own)
            else:
                names = list(name) if members.support.rank else [name]
                own, spread = (moment.reshape(-1, len(names)) for moment in (members.mean, members.variance))
            for column, title in enumerate(names):
                means[title] = shares @ own[:, column]
                variances[title] = (shares * (spread[:, column] + (own[:, column] - means[title][:, None]) ** 2)).sum(1)
        return Forecast(states, pd.DataFrame(means), pd.DataFrame(variances) ** 0.5)
