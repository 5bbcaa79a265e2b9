"""Variables: discrete ones with labelled states, and continuous ones."""

import copy
import itertools
import math
from collections.abc import Iterable, Sequence, Set
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from sepset.model.frozen import Frozen, float_array
from sepset.model.labels import Label, LabelIndex, as_number, checked_label, plain
from sepset.runtime.arrays import Ints
from sepset.runtime.errors import DataError, ModelError, UnknownLabel

Name = str | int

MAX_STATES = 10**6
MAX_MAGNITUDE = 1e140  # of a continuous value; sums of squares then stay finite


class Variable(Frozen):
    """A name and its states, in order. With `edges`, state i is the bin [edges[i], edges[i + 1])."""

    name: Name
    states: tuple[Label, ...]
    edges: tuple[float, ...] | None
    index: LabelIndex

    def __init__(self, name: Name, states: Iterable[Label], edges: Sequence[float] | None = None) -> None:
        name = checked_name(name)
        if isinstance(states, str | set | frozenset) or not isinstance(states, Iterable):
            raise ModelError(f"the states of {name!r} must be a list of labels, not {states!r}")
        role = f"the states of {name!r}"
        labels = [
            state if type(state) is str else checked_label(state, f"a state of {name!r}")
            for state in itertools.islice(states, MAX_STATES + 1)
        ]
        if not 1 <= len(labels) <= MAX_STATES:
            raise ModelError(f"{name!r} must have from 1 to {MAX_STATES:,} states")
        index = LabelIndex(labels, role)
        bins = None if edges is None else _checked_edges(name, labels, edges)
        self._set(name=name, states=index.labels, edges=bins, index=index)

    @staticmethod
    def binned(name: Name, edges: Sequence[float]) -> "Variable":
        """A variable whose states are the bins between `edges`, labelled as in '[0, 2.5)'."""
        edges = list(edges)
        marks = [repr(float(edge)).removesuffix(".0") for edge in edges]
        labels = [f"[{low}, {high})" for low, high in itertools.pairwise(marks)]
        if labels and math.isfinite(edges[-1]):
            labels[-1] = labels[-1][:-1] + "]"
        return Variable(name, labels, edges)

    def renamed(self, name: Name) -> Self:
        other = copy.copy(self)
        other._set(name=checked_name(name))
        return other

    def position(self, value: object, loose: bool = False) -> int:
        """The position of the state that `value` labels or, as a number, falls in.

        With `loose`, letter case and spaces do not count where that leaves one state.
        """
        matches = self.index.matches(value, loose)
        if len(matches) == 1:
            return matches[0]
        number = as_number(value.strip() if isinstance(value, str) else plain(value))
        if self.edges is None or number is None:
            advice = self.index.advice(value, "states", loose)
            raise UnknownLabel(f"{self.name!r} has no state {plain(value)!r}. {advice}")
        if not self.edges[0] <= number <= self.edges[-1]:
            low, high = self.edges[0], self.edges[-1]
            raise UnknownLabel(f"{number!r} is outside the bins of {self.name!r}, {low!r} to {high!r}")
        return int(self.bins(float(number)))

    def bins(self, numbers: ArrayLike) -> Ints:
        """The positions of the bins that numbers within the edges fall in."""
        if self.edges is None:
            raise ModelError(f"{self.name!r} has no bins")
        return np.asarray(np.searchsorted(self.edges[1:-1], np.asarray(numbers), side="right"))

    def __len__(self) -> int:
        return len(self.states)

    def _identity(self) -> tuple[Any, ...]:
        return self.name, self.states, tuple(map(type, self.states)), self.edges

    def __hash__(self) -> int:
        return hash(self.name)

    def __repr__(self) -> str:
        edges = "" if self.edges is None else f", edges={list(self.edges)}"
        return f"Variable({self.name!r}, {list(self.states)!r}{edges})"


class Continuous(Variable):
    """A variable whose values are real numbers. It has no states."""

    def __init__(self, name: Name) -> None:
        self._set(name=checked_name(name), states=(), edges=None, index=LabelIndex((), "states"))

    def position(self, value: object, loose: bool = False) -> int:
        raise UnknownLabel(f"{self.name!r} is continuous, and so has no state {plain(value)!r}.")

    def number(self, value: object) -> float:
        """The finite number that `value` is or spells."""
        number = as_number(value.strip() if isinstance(value, str) else plain(value))
        if number is None or not abs(number) <= MAX_MAGNITUDE:
            raise DataError(f"{self.name!r} is continuous, and takes a finite number, not {plain(value)!r}")
        return float(number)

    def __repr__(self) -> str:
        return f"Continuous({self.name!r})"


def checked_variables(variables: Iterable[Variable], role: str) -> tuple[Variable, ...]:
    """The variables of one table, which must be discrete and distinct, and come in an order."""
    if isinstance(variables, Variable):
        variables = (variables,)
    if isinstance(variables, Set) or not isinstance(variables, Iterable):
        raise ModelError(f"{role} must be a list of Variable objects, not {variables!r}")
    scope = tuple(variables)
    names = set()
    for variable in scope:
        if not isinstance(variable, Variable):
            raise ModelError(f"{role} must be Variable objects, not {variable!r}")
        if not variable.states:
            raise ModelError(f"{role} must be discrete, but {variable.name!r} is continuous")
        if variable.name in names:
            raise ModelError(f"{variable.name!r} occurs twice in {role}")
        names.add(variable.name)
    return scope


def describe_cell(variables: Sequence[Variable], positions: Iterable[Any]) -> str:
    """As in "rain='yes', wind='low'"."""
    return ", ".join(f"{v.name}={v.states[i]!r}" for v, i in zip(variables, positions, strict=True))


def checked_name(given: object) -> Name:
    name = plain(given)
    if not isinstance(name, str | int) or isinstance(name, bool):
        raise ModelError(f"a variable's name must be a string or an integer, not {name!r}")
    return name


def _checked_edges(name: Name, labels: list[Label], edges: Sequence[float]) -> tuple[float, ...]:
    values = float_array(edges, f"the bin edges of {name!r}")
    if values.shape != (len(labels) + 1,) or not (values[:-1] < values[1:]).all():
        raise ModelError(f"{name!r} has {len(labels)} states, so it needs {len(labels) + 1} rising bin edges")
    if any(not isinstance(label, str) or as_number(label) is not None for label in labels):
        raise ModelError(f"the bins of {name!r} need labels that are not numbers: a number finds its bin")
    return tuple(values.tolist())
