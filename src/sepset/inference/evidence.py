"""Evidence as users write it, and as the codes and weights that an engine takes."""

import math
from collections.abc import Mapping, Sequence, Set
from typing import Any

import numpy as np

from sepset.inference.exact.engine import Engine
from sepset.inference.exact.execute import Findings
from sepset.inference.exact.simplify import OBSERVED, WEIGHTED
from sepset.model.frozen import by_label
from sepset.model.networks import Network
from sepset.model.variable import Variable
from sepset.runtime.arrays import Floats
from sepset.runtime.errors import DataError, listing

Evidence = Mapping[Any, Any]


class Likelihood:
    """Soft evidence: P(what was seen | state) for every state, by label or in state order."""

    def __init__(self, weights: Mapping[Any, float] | Sequence[float] | Floats) -> None:
        weights = by_label(weights)
        if isinstance(weights, Set | str) or (hasattr(weights, "keys") and not isinstance(weights, Mapping)):
            raise DataError(f"a Likelihood needs a mapping from states to weights, or a list, not {weights!r}")
        self._states = list(weights) if isinstance(weights, Mapping) else None
        try:
            self._weights = [
                float(weight) for weight in (weights.values() if isinstance(weights, Mapping) else weights)
            ]
        except (TypeError, ValueError, OverflowError):
            raise DataError(f"a Likelihood needs a number for each state, not {weights!r}") from None
        if not all(0 <= weight < math.inf for weight in self._weights):
            raise DataError(f"a Likelihood's weights must be finite and not negative, not {weights!r}")

    def weights(self, variable: Variable) -> list[float]:
        """In the variable's state order."""
        positions = range(len(self._weights)) if self._states is None else list(map(variable.position, self._states))
        if sorted(positions) != list(range(len(variable))):
            raise DataError(
                f"a Likelihood for {variable.name!r} needs one weight for each of {listing(variable.states)}"
            )
        return [weight for _, weight in sorted(zip(positions, self._weights, strict=True))]

    def __repr__(self) -> str:
        weights = self._weights if self._states is None else dict(zip(self._states, self._weights, strict=True))
        return f"Likelihood({weights!r})"


def encode_evidence(model: Network, engine: Engine, evidence: Evidence | None) -> tuple[bytes, Findings]:
    """What is known of each variable, which selects a plan, and the values to run it on."""
    blank = engine.blank
    known = bytearray(len(blank.codes))
    if evidence is None:
        return bytes(known), blank
    _check_kind(evidence)
    codes, weights = blank.codes.copy(), blank.weights
    cells = codes.data  # much faster than the array to write one cell of
    positions, scope = model.index.exact, model.scope
    for name, value in evidence.items():
        position = positions[name] if name in positions else model.position(name)
        if known[position]:
            raise _named_twice(model, position)
        variable = scope[position]
        try:
            cells[position, 0] = variable.index.exact[value]
        except (KeyError, TypeError):
            if isinstance(value, Set | Likelihood):
                weights = weights.copy() if weights is blank.weights else weights
                start = engine.flat.first_state[position]
                weights[start : start + len(variable)] = weights_of(variable, value)
                known[position] = WEIGHTED
                continue
            cells[position, 0] = _state(variable, value)
        known[position] = OBSERVED
    return bytes(known), Findings(codes, weights, blank.states)


def findings_in(model: Network, evidence: Evidence | None) -> dict[int, Any]:
    """What is given for each variable, by its position."""
    _check_kind(evidence := {} if evidence is None else evidence)
    findings: dict[int, Any] = {}
    for name, value in evidence.items():
        if (position := model.position(name)) in findings:
            raise _named_twice(model, position)
        findings[position] = value
    return findings


def _check_kind(evidence: object) -> None:
    if not hasattr(evidence, "items"):
        raise DataError(f"evidence must map variables to states, as in {{'rain': 'yes'}}, not be {evidence!r}")


def _named_twice(model: Network, position: int) -> DataError:
    return DataError(f"the evidence names {model.variables[position]!r} twice")


def weights_of(variable: Variable, finding: Set[Any] | Likelihood) -> list[float]:
    if isinstance(finding, Likelihood):
        return finding.weights(variable)
    allowed = set(map(variable.position, finding))
    return [float(position in allowed) for position in range(len(variable))]


def _state(variable: Variable, value: object) -> int:
    if isinstance(value, list | tuple | range | Mapping | np.ndarray):
        raise DataError(
            f"the evidence for {variable.name!r} is a {type(value).__name__}, which could mean two things: give "
            "a set for 'one of these states', or a sepset.Likelihood for a weight on each state"
        )
    return variable.position(value)
