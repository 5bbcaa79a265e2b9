"""What solving a diagram returns: a rule for each decision."""

import functools
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from sepset.model.labels import Label
from sepset.model.nodes import Deterministic
from sepset.model.variable import Name, Variable
from sepset.runtime.arrays import Flags, Floats, Ints
from sepset.runtime.errors import DataError, listing
from sepset.runtime.extras import Displayed

if TYPE_CHECKING:
    import pandas as pd

_TIE = 1e-12  # relative; what rounding alone sets apart
_SHOWN = 32


class Rule(Deterministic):
    """The best choice for each case of the `parents`, which are the earlier findings and choices that matter.

    `worths` has a further axis for the choices. It holds the expected sum of the utilities that the decision affects.
    """

    worths: Floats
    impossible: Flags  # cases whose choice means nothing

    def __init__(self, variable: Variable, parents: Sequence[Variable], worths: Floats, impossible: Flags) -> None:
        self._set(variable=variable, parents=tuple(parents), worths=worths, impossible=impossible)

    @functools.cached_property
    def outcomes(self) -> Ints:  # type: ignore[override]
        return first_best(self.worths)

    def __getitem__(self, case: Any) -> Label:
        """By the parents' states in order, or by a mapping that may hold other findings too."""
        names = [parent.name for parent in self.parents]
        if hasattr(case, "keys"):
            case = tuple(case[name] for name in names if name in case)
        if len(labels := case if isinstance(case, tuple) else (case,)) != len(names):
            raise DataError(
                f"the rule for {self.variable.name!r} takes the states of {listing(names) or 'nothing: ()'}"
            )
        return self.variable.states[self.outcomes[tuple(map(Variable.position, self.parents, labels))]]

    __iter__ = None

    def rows(self) -> Iterator[tuple[tuple[Label, ...], Label, list[float]]]:
        """Each case, but for those known to be impossible, with its choice and the worths of all choices."""
        cases = itertools.product(*(parent.states for parent in self.parents))
        worths = self.worths.reshape(-1, len(self.variable))
        for case, choice, own, never in zip(cases, self.outcomes.flat, worths, self.impossible.flat, strict=True):
            if not never:
                yield case, self.variable.states[choice], own.tolist()

    def to_frame(self) -> "pd.DataFrame":
        import pandas as pd

        names = [*(own.name for own in (*self.parents, self.variable))]
        names += [f"{self.variable.name}={state}" for state in self.variable.states]
        return pd.DataFrame([[*case, choice, *worths] for case, choice, worths in self.rows()], columns=names)

    def __repr__(self) -> str:
        lines = []
        for case, choice, _ in itertools.islice(self.rows(), _SHOWN):
            known = ", ".join(f"{own.name}={state!r}" for own, state in zip(self.parents, case, strict=True))
            lines.append(f"{f'if {known}: ' if known else ''}{self.variable.name}={choice!r}")
        more = int((~self.impossible).sum()) - len(lines)
        return "\n".join(lines + [f"and {more:,} more cases"] * bool(more))


@dataclass(frozen=True, repr=False)
class Solution(Displayed):
    """`policy` has a rule for each decision that the evidence leaves open, first to last."""

    expected_utility: float
    policy: dict[Name, Rule]

    def __repr__(self) -> str:
        return "\n".join([f"expected utility {self.expected_utility:.10g}", *map(repr, self.policy.values())])


def first_best(worths: Floats) -> Ints:
    """Along the last axis."""
    best = worths.max(axis=-1, keepdims=True)
    return np.asarray((worths >= best - _TIE * abs(best)).argmax(axis=-1))
