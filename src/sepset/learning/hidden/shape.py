"""What is settled of a hidden Markov model before a fit: its states, its moves, and the parameters that are given."""

import dataclasses
import functools
import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from sepset.inference.chain.transitions import Moves
from sepset.learning.chunks import Components
from sepset.learning.layout import Layout
from sepset.model.frozen import by_label, float_array
from sepset.model.labels import Label
from sepset.model.nodes import Table
from sepset.model.variable import Variable
from sepset.runtime.arrays import Floats
from sepset.runtime.errors import DataError, ModelError, listing
from sepset.runtime.memory import require_memory
from sepset.runtime.sparse import dense

PARTS = ("start", "transitions", "emission")
AUTO, LEFT_TO_RIGHT = "auto", "left-to-right"

_MOST_STATES_TRIED = 64


@dataclasses.dataclass
class Shape:
    """Parameters that are given stay as they are, unless they are `refined`."""

    states: Sequence[Label]
    mixed: int  # components for each state
    start: Floats | None
    table: Floats | None
    members: list[Any]  # for each block of columns, or None
    refined: Collection[str]
    left_to_right: bool

    @property
    def count(self) -> int:
        return len(self.states)

    @functools.cached_property
    def moves(self) -> Moves:
        require_memory((16 if self.left_to_right else 200) * self.count**2, f"a model of {self.count:,} states")
        if self.left_to_right:
            return Moves(np.eye(self.count) + np.eye(self.count, k=1) > 0)
        return Moves(np.ones((self.count, self.count), np.bool_) if self.table is None else self.table > 0)

    @functools.cached_property
    def firsts(self) -> Floats:
        """1 for each state that may come first."""
        if self.start is not None:
            return np.sign(self.start)
        return np.eye(1, self.count)[0] if self.left_to_right else np.ones(self.count)

    @property
    def learns_start(self) -> bool:
        return self.start is None or "start" in self.refined

    @property
    def learns_moves(self) -> bool:
        return self.table is None or "transitions" in self.refined

    def learns(self, block: int) -> bool:
        return self.members[block] is None or "emission" in self.refined

    def free_parameters(self, components: Components) -> int:
        batches = (members for block, members in enumerate(components.members) if self.learns(block))
        return int(
            self.learns_start * (self.firsts.sum() - 1)
            + self.learns_moves * (len(self.moves.sources) - self.count)
            + self.count * (self.mixed - 1)
            + sum(members.free_parameters * math.prod(members.batch_shape) for members in batches)
        )


def shapes_for(
    n_states: Any, mixed: int, start: Any, table: Any, refined: Collection[str], layout: Layout, seen: list[Label]
) -> list[Shape]:
    """One shape, or several to choose from. `seen` has the labels of the rows whose states are known."""
    members = _given_members(layout)
    if left_to_right := isinstance(table, str):
        if table != LEFT_TO_RIGHT:
            raise DataError(f"transitions must be a table, {LEFT_TO_RIGHT!r} or None, not {table!r}")
        table = None
    labelled = isinstance(table, pd.DataFrame) and table.index.is_unique and table.columns.is_unique
    if hasattr(table, "columns") and not labelled:
        raise ModelError("as a frame, transitions must be of pandas, with each state once in its index and columns")
    start, table = by_label(start), table.to_dict("index") if labelled else dense(table)
    named = next((list(given) for given in (start, table) if isinstance(given, Mapping)), None)
    sizes = {"start": start, "transitions": table}
    sizes = {name: _length(given, name) for name, given in sizes.items() if given is not None}
    sizes |= {f"emission {at + 1}": batch.batch_shape[0] for at, batch in enumerate(members) if batch is not None}
    if mixed > 1 and any(batch is not None for batch in members):
        raise DataError("n_mix above 1 goes only with emissions that are learned from the start")
    counts = _counts(n_states, sizes, len(seen))
    shapes = []
    for count in counts:
        states = Variable("state", _states(count, named, seen, positional=bool(sizes) or left_to_right))
        given = (None if start is None else checked_start(start, states)), checked_table(table, states)
        shapes.append(Shape(states.states, mixed, *given, members, refined, left_to_right))
    return shapes


def checked_start(start: Any, states: Variable) -> Floats:
    return np.array(Table(Variable("start", states.states), start).probabilities)


def checked_table(table: Any, states: Variable) -> Any:
    return None if table is None else Table(Variable("transitions", states.states), table, [states]).probabilities


def _length(given: Any, name: str) -> int:
    return len(given if isinstance(given, Mapping) else np.atleast_1d(float_array(given, name)))


def _counts(n_states: Any, sizes: dict[str, int], seen: int) -> list[int]:
    if len(set(sizes.values())) > 1:
        raise ModelError(f"the parameters differ in their number of states: {sizes}")
    if isinstance(n_states, str) and n_states == AUTO:
        return [*sizes.values()][:1] or ([seen] if seen else list(range(1, _MOST_STATES_TRIED + 1)))
    counts = list(n_states) if isinstance(n_states, Iterable) else [n_states]
    if not counts or not all(isinstance(n, Integral) and not isinstance(n, bool) and int(n) > 0 for n in counts):
        raise DataError(f"n_states takes a whole number from 1, a list of them, or {AUTO!r}, not {n_states!r}")
    if sizes and set(counts) != set(sizes.values()):
        raise ModelError(f"n_states is {n_states!r}, but the parameters have other numbers of states: {sizes}")
    return sorted(set(map(int, counts)))


def _states(count: int, named: list[Label] | None, seen: list[Label], positional: bool) -> Sequence[Label]:
    states = named or range(count)
    if not (strays := [label for label in seen if isinstance(label, bool) > bool(named) or label not in states]):
        return states
    if named or positional:
        advice = "" if named else " To name them, give start as a mapping from states to probabilities."
        raise DataError(f"states holds {listing(strays)}, but the model's states are {listing(states)}.{advice}")
    if len(seen) > count:
        raise DataError(
            f"states holds {len(seen)} labels ({listing(seen)}), but n_states is {count}. "
            "Where a row's state is unknown, give None or NaN."
        )
    return [*seen, *(f"unlabelled {number + 1}" for number in range(count - len(seen)))]


def _given_members(layout: Layout) -> list[Any]:
    """For each block whose family is a batch, that batch by state and column; the block keeps one member."""
    found = []
    for block in layout.blocks:
        members, batch = block.family, block.family.batch_shape
        if batch[1:] not in ((), () if block.is_vector else (len(block.columns),)):
            raise ModelError(
                f"the emission of the columns {listing(map(layout.name, block.columns))} needs a member for each "
                f"state, not a batch of the shape {batch}"
            )
        if len(batch) == 1 and not block.is_vector:
            members = members[:, np.newaxis]._broadcast((batch[0], len(block.columns)))
        block.family = block.family[(0,) * len(batch)] if batch else block.family
        found.append(members if batch else None)
    return found
