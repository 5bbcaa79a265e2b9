"""A table's rows as codes and numbers, wherever they lie."""

import dataclasses
import functools
import itertools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sepset.data.roles import Role
from sepset.learning.partitions import Partitions
from sepset.model.labels import Label
from sepset.model.networks import Scope
from sepset.model.variable import Name, Variable
from sepset.runtime.arrays import MISSING, Flags, Floats, Ints, Shorts
from sepset.runtime.compilation import kernel, vector_kernel
from sepset.runtime.errors import DataError
from sepset.runtime.memory import require_memory


class Rows(NamedTuple):
    """`codes` and `values` have a row for each variable of their kind, and a column for each row of the table."""

    codes: Shorts
    values: Floats
    weights: Floats
    positions: Ints  # among all the table's rows, once it is `numbered`; they address random numbers

    @property
    def size(self) -> int:
        return sum(array.nbytes for array in self)

    def where(self, kept: Flags) -> "Rows":
        return self if kept.all() else self.taken(np.flatnonzero(kept))

    def taken(self, picks: Ints) -> "Rows":
        return Rows._make(array.take(picks, axis=-1) for array in self)

    def incomplete(self) -> Flags:
        return (self.codes.min(axis=0, initial=0) == MISSING) | np.isnan(self.values).any(axis=0)

    def complete(self) -> "Rows":
        return self.where(~self.incomplete())

    def merged(self) -> "Rows":
        """Equal rows as one, with their weights summed. Rows with numbers are seldom equal, and stay as they are."""
        if len(self.values):
            return self
        picks, kinds = kinds_of(self.codes)
        if len(picks) == len(kinds):
            return self
        return self.taken(picks)._replace(weights=np.asarray(np.bincount(kinds, self.weights), np.float64))


def joined(pieces: Sequence[Rows]) -> Rows:
    return (
        pieces[0]
        if len(pieces) == 1
        else Rows(*(np.concatenate(arrays, axis=-1) for arrays in zip(*pieces, strict=True)))
    )


@dataclasses.dataclass
class Summary:
    lengths: list[int]  # of each part
    incomplete: int  # rows
    gaps: Ints  # the missing cells of each variable
    weight: float
    weight_range: tuple[float, float]

    @staticmethod
    def of(rows: Rows) -> "Summary":
        gaps, weights = np.zeros(len(rows.codes) + len(rows.values), np.int64), rows.weights
        if incomplete := np.count_nonzero(rows.incomplete()):
            gaps = np.concatenate([(rows.codes == MISSING).sum(axis=1), np.isnan(rows.values).sum(axis=1)])
        extremes = float(weights.min(initial=np.inf)), float(weights.max(initial=0))
        return Summary([len(weights)], int(incomplete), gaps, float(weights.sum()), extremes)

    def __add__(self, other: "Summary") -> "Summary":
        sums = self.incomplete + other.incomplete, self.gaps + other.gaps, self.weight + other.weight
        lightest, heaviest = zip(self.weight_range, other.weight_range, strict=True)
        return Summary(self.lengths + other.lengths, *sums, (min(lightest), max(heaviest)))

    @property
    def rows(self) -> int:
        return sum(self.lengths)

    @property
    def latent(self) -> list[int]:
        """The variables of which no row has a cell."""
        return np.flatnonzero(self.gaps == self.rows).tolist()


@dataclasses.dataclass
class Sample:
    """Rows that have a weight and a cell. The variables are in `canonical` order, whatever that of the columns."""

    scope: Scope
    shown: tuple[Name, ...]  # the user's order of them
    roles: tuple[Role, ...]
    parts: Partitions[Rows]
    missing: tuple[Label, ...]  # the marks that were taken as empty cells

    @functools.cached_property
    def summary(self) -> Summary:
        return self.parts.sum(Summary.of)

    @functools.cached_property
    def cards(self) -> Ints:
        """Of the discrete variables."""
        return np.array([len(variable) for variable in self.scope.scope if variable.states], np.int64)

    @functools.cached_property
    def incomplete_parts(self) -> Partitions[Rows]:
        return self.parts.map(_incomplete).kept(self.size(self.summary.incomplete))

    def refuse_shares(self) -> None:
        """For work that weighs rows against a prior or a penalty."""
        if self.summary.weight < min(self.summary.rows, 1.5):
            raise DataError(
                f"weights count rows, and these sum to {self.summary.weight:.3g}; scale them to the number of rows"
            )

    def size(self, rows: int) -> int:
        return rows * (2 * len(self.cards) + 8 * len(self.scope.continuous) + 16)

    def numbered(self) -> "Sample":
        """For many passes: in this process's memory as one part, or else in the cluster's."""
        parts = self.parts.map(_numbered, list(itertools.accumulate(self.summary.lengths, initial=0))[:-1])
        if not parts.lazy:
            purpose = f"holding {self.summary.rows:,} rows for a search, which a Dask frame would spread over machines,"
            require_memory(2 * self.size(self.summary.rows), purpose)
            parts = Partitions([joined(parts.collect(lambda rows: rows))], lazy=False)
        numbered = dataclasses.replace(self, parts=parts.kept(0))
        numbered.summary = self.summary
        return numbered

    def reweighted(self, factors: Callable[[Ints], Floats]) -> "Sample":
        """Each row's weight times the factor for its position."""
        return dataclasses.replace(self, parts=self.parts.map(functools.partial(_reweighted, factors)))


def canonical(variables: Sequence[Variable]) -> Scope:
    """The discrete ones first, and otherwise by name."""
    return Scope(
        sorted(variables, key=lambda variable: (not variable.states, isinstance(variable.name, str), variable.name))
    )


def _incomplete(rows: Rows) -> Rows:
    return rows.where(rows.incomplete()).merged()


def _numbered(rows: Rows, start: int) -> Rows:
    return rows._replace(positions=rows.positions + start)


def _reweighted(factors: Callable[[Ints], Floats], rows: Rows) -> Rows:
    weights = rows.weights * factors(rows.positions)
    return rows._replace(weights=weights).where(weights > 0)


@kernel
def kinds_of(codes: Shorts) -> tuple[Ints, Ints]:
    """The first row of each kind, and each row's kind. Rows are told apart by a hash of 64 bits."""
    count, room = codes.shape[1], 2
    hashes = np.zeros(count, np.uint64)
    _hash_rows(codes, hashes)
    while room < 2 * count:
        room *= 2
    slots, picks, kinds, found = np.zeros(room, np.int32), np.empty(count, np.int64), np.empty(count, np.int64), 0
    for row in range(count):
        slot = np.int64(hashes[row] >> np.uint64(24)) & (room - 1)
        while slots[slot] and hashes[picks[slots[slot] - 1]] != hashes[row]:
            slot = (slot + 1) & (room - 1)
        if not slots[slot]:
            picks[found], found = row, found + 1
            slots[slot] = found
        kinds[row] = slots[slot] - 1
    return picks[:found], kinds


@vector_kernel
def _hash_rows(codes: Shorts, hashes: NDArray[np.uint64]) -> None:
    for variable in range(len(codes)):
        states = codes[variable]
        for row in range(len(hashes)):
            mixed = (hashes[row] + np.uint64(states[row] + 2)) * np.uint64(0x9E3779B97F4A7C15)
            hashes[row] = mixed ^ mixed >> np.uint64(29)
