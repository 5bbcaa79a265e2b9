"""From a frame, a Dask frame or a file to a sample: a first pass to choose the variables, and a second to code them."""

import collections
import contextlib
import dataclasses
import functools
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from sepset.data.cells import column_index, column_position
from sepset.data.column import Column
from sepset.data.frames import THREADED_ROWS, OnFault, check_choice, find_columns, read_column
from sepset.data.kinds import wrapped
from sepset.data.roles import EMPTY, IGNORE, LABELS, Role, checked_wishes, choose_roles
from sepset.data.survey import Survey, shared_marks
from sepset.data.tables import as_file
from sepset.learning.networks.sample import Rows, Sample, canonical
from sepset.learning.partitions import Partitions, Stream
from sepset.model.labels import LabelIndex, plain
from sepset.model.networks import Network, Scope
from sepset.model.variable import Name, Variable
from sepset.runtime.arrays import MISSING, Floats
from sepset.runtime.errors import ColumnNotice, DataError, TooLarge, listing, warn
from sepset.runtime.files import naming
from sepset.runtime.threads import parallel_map

Item = TypeVar("Item")
Result = TypeVar("Result")

MAX_STATES = 2**15 - 1
_HEAVIEST = 1e15
_UNNAMED = "unnamed column"
_ADVICE = "To take such cells as empty, list them as missing (missing), or set on_unknown to 'missing'."


@dataclasses.dataclass(frozen=True)
class Reading:
    """How to read a table's cells. docs/tables.md describes each field."""

    columns: Mapping[Any, Any] | None = None
    continuous: str = "auto"
    missing: Any = ()
    weights: Any = None
    on_unknown: OnFault = "error"

    @property
    def marks(self) -> tuple[Any, ...]:
        listed = isinstance(self.missing, Iterable) and not isinstance(self.missing, str)
        marks = map(plain, self.missing if listed else [self.missing])
        return tuple(dict.fromkeys(mark for mark in marks if mark is not None and mark == mark))


@dataclasses.dataclass
class _Piece:
    columns: list[Column]  # without that of the weights
    weights: Floats

    @property
    def names(self) -> list[Name]:
        return [column.name for column in self.columns]

    def each(self, function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        """Threads pay only where a column's work lets go of the GIL for long."""
        plain_columns = self.columns[0].frame.is_categorical(self.columns[0].position)
        threaded = len(self.weights) > THREADED_ROWS * (25 if plain_columns else 1)
        return parallel_map(function, items) if threaded else list(map(function, items))


@dataclasses.dataclass
class _Surveyed:
    names: list[Name]
    surveys: list[Survey]
    rows: int

    def __add__(self, other: "_Surveyed") -> "_Surveyed":
        surveys = [one + another for one, another in zip(self.surveys, other.surveys, strict=True)]
        return _Surveyed(self.names, surveys, self.rows + other.rows)


def sample_by_look(
    table: Any, reading: Reading, needed: Iterable[Name] = (), latent: Sequence[Variable] = ()
) -> Sample:
    """With a variable for each column that is of use, and for each one that is `needed`; and the `latent` ones."""
    table, needed = as_file(table) or table, list(needed)
    pieces = _pieces(table, reading, None)
    with _named(table):
        found = pieces.sum(functools.partial(_survey, reading.columns, reading.weights is not None))
        if not found.rows:
            raise DataError("the table has no rows")
        if marks := shared_marks(found.surveys):
            warn(f"{listing(marks)} marks missing numbers, and so is taken as missing among labels too", ColumnNotice)
            return sample_by_look(table, dataclasses.replace(reading, missing=(*reading.marks, *marks)), needed, latent)
        wishes = checked_wishes(reading.columns, found.names, needed)
        roles = choose_roles(found.names, found.surveys, wishes, reading.continuous)
        places = {role.column: place for place, role in enumerate(roles) if role.variable is not None}
        if clashes := [variable.name for variable in latent if variable.name in found.names]:
            raise DataError(f"{listing(clashes)} is latent, but the table has such a column; drop it")
        roles = [role for role in roles if not (str(role.column).startswith(_UNNAMED) and role.note == EMPTY)]
        if not places:
            causes = "; ".join(f"{role.column!r}: {role.note}" for role in roles[:5])
            lone = len(roles) == 1 and as_file(table)
            advice = "Has it another separator (separator)?" if lone else "Each column's choice can be set (columns)."
            raise DataError(f"no column is left to model ({causes}). {advice}")
        for role in roles:
            if role.guessed and role.note:
                verdict = "is left out: " if role.variable is None else "has "
                warn(f"the column {role.column!r} {verdict}{role.note}", ColumnNotice)
        variables = [*(role.variable for role in roles if role.variable is not None), *latent]
        sample = _sample(pieces, variables, roles, places, reading)
        for position in sample.summary.latent:
            if (name := sample.scope.variables[position]) in places:
                raise DataError(f"no cell of the column {name!r} can be used; leave it out (columns)")
        return sample


def sample_for(model: Network, table: Any, reading: Reading) -> Sample:
    """With the model's variables. Those that have no column are latent."""
    if reading.columns or reading.continuous != "auto":
        raise DataError("a model settles what its variables are; columns and continuous go only with a list of arcs")
    reading = dataclasses.replace(reading, missing=(*model.missing, *reading.marks))
    pieces = _pieces(table, reading, model.index)
    with _named(table):
        return _sample(pieces, model.scope, [Role(v.name, v, guessed=False) for v in model.scope], None, reading)


def sample_with_notice(model: Network, frame: Any, reading: Reading) -> Sample:
    sample = sample_for(model, frame, reading)
    if absent := [sample.scope.variables[at] for at in sample.summary.latent]:
        warn(f"the table has no cell of {listing(absent)}, taken as latent", ColumnNotice)
    return sample


def _named(table: Any) -> Any:
    file = as_file(table)
    return naming(file.path) if file else contextlib.nullcontext()


def _pieces(table: Any, reading: Reading, names: LabelIndex | None) -> Partitions[_Piece]:
    check_choice("on_unknown", reading.on_unknown)
    piece_of = functools.partial(_piece, reading.marks, reading.weights)
    file = as_file(table)
    if (file or hasattr(table, "__dask_graph__")) and not isinstance(reading.weights, str | int | None):
        raise DataError("for a file or a Dask frame, weights must be the name of a column")
    if file is None:
        return Partitions.of(table).map(piece_of)
    frames: Callable[[], Iterator[Any]] = functools.partial(file.frames, names)
    return Stream(frames).map(piece_of).remembered(lambda piece: 24 * len(piece.columns) * len(piece.weights))


def _piece(missing: tuple[Any, ...], weights: Any, table: Any) -> _Piece:
    frame = wrapped(table)
    columns = [Column(frame, place, missing) for place in range(len(frame.names))]
    for place, column in enumerate(columns):
        column.name = _tidy_name(column.name, place)
    counts = collections.Counter(column.name for column in columns)
    if repeated := [name for name, count in counts.items() if count > 1]:
        raise DataError(f"two columns are named {repeated[0]!r}")
    if weights is None:
        numbers = np.ones(len(table))
    elif isinstance(weights, str | int):
        numbers = _checked_weights(columns.pop(column_position(column_index(list(counts)), weights)))
    else:
        if isinstance(weights, pd.Series) and isinstance(table, pd.DataFrame) and not weights.index.equals(table.index):
            raise DataError(
                "the weights have another index than the frame; give weights.to_numpy() to pair them by position"
            )
        if np.shape(weights) != (len(table),):
            raise DataError(f"weights must be a column's name, or a number for each of the {len(table):,} rows")
        numbers = _checked_weights(Column(wrapped(pd.DataFrame({"weights": np.asarray(weights)})), 0))
    if not columns:
        raise DataError("the table has no columns")
    return _Piece(columns, numbers)


def _tidy_name(name: Any, place: int) -> Name:
    name = plain(name)
    return name if type(name) is int else str(name).strip() or f"{_UNNAMED} {place + 1}"


def _checked_weights(column: Column) -> Floats:
    weights, _ = column.finite_numbers()
    if not (usable := (weights >= 0) & (weights <= _HEAVIEST)).all():
        place = column.frame.place(int(usable.argmin()))
        raise DataError(f"{place}, column {column.name!r}: a weight must be a number from 0 to {_HEAVIEST:g}")
    return np.array(weights)


def _survey(columns: Mapping[Any, Any] | None, weighted: bool, piece: _Piece) -> _Surveyed:
    def survey(job: tuple[Column, Any]) -> Survey:
        column, wish = job
        return Survey() if wish == IGNORE else Survey.of(column, wish == LABELS, weighted)

    jobs = list(zip(piece.columns, checked_wishes(columns, piece.names), strict=True))
    return _Surveyed(piece.names, piece.each(survey, jobs), len(piece.weights))


def _sample(
    pieces: Partitions[_Piece],
    variables: Sequence[Variable],
    roles: Sequence[Role],
    places: Mapping[Name, int] | None,
    reading: Reading,
) -> Sample:
    for variable in variables:
        if len(variable) > MAX_STATES:
            raise TooLarge(f"{variable.name!r} has {len(variable):,} states; the limit for learning is {MAX_STATES:,}")
    scope = canonical(variables)
    parts = pieces.map(functools.partial(_coded, scope, places, reading.on_unknown))
    parts = parts.remembered(lambda rows: rows.size) if isinstance(parts, Stream) else parts
    sample = Sample(scope, tuple(variable.name for variable in variables), tuple(roles), parts, reading.marks)
    if not sample.summary.rows:
        raise DataError("the table has no rows, or none with both a cell and a weight")
    return sample


def _coded(scope: Scope, places: Mapping[Name, int] | None, on_unknown: OnFault, piece: _Piece) -> Rows:
    """Without `places`, the variables' columns are found by name."""
    if places is None:
        sources = find_columns(scope, piece.columns)
    else:
        sources = {at: piece.columns[places[name]] for at, name in enumerate(scope.variables) if name in places}
    count, discrete = len(piece.weights), len(scope.scope) - len(scope.continuous)
    codes, values = np.empty((discrete, count), np.int16), np.empty((len(scope.continuous), count))

    def read(position: int) -> None:
        cells, empty = (codes[position], MISSING) if position < discrete else (values[position - discrete], math.nan)
        column = sources.get(position)
        cells[:] = empty if column is None else read_column(column, scope.scope[position], on_unknown, _ADVICE)

    piece.each(read, range(len(scope.scope)))
    known = (codes.max(axis=0, initial=MISSING) != MISSING) | ~np.isnan(values).all(axis=0)
    rows = Rows(codes, values, piece.weights, np.arange(count)).where(known & (piece.weights > 0))
    return rows._replace(positions=np.arange(len(rows.weights)))
