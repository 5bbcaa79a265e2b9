"""Sequences as users give them: rows laid end to end, and their lengths."""

import os
import re
from collections.abc import Mapping, Sequence
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd

from sepset.data.cells import column_index, column_position
from sepset.data.column import Column
from sepset.data.kinds import is_frame, wrapped
from sepset.data.states import symbols_of
from sepset.data.tables import PARQUET_ENDINGS, SHEET_ENDINGS
from sepset.model.labels import Label, LabelIndex, plain
from sepset.runtime.arrays import MISSING, Ints, starts_of, unmasked
from sepset.runtime.errors import DataError

_ENDINGS = (".csv", ".tsv", ".tab", ".txt", ".json", *SHEET_ENDINGS, *PARQUET_ENDINGS)
_FILE_NAME = re.compile(rf".{{1,255}}({'|'.join(map(re.escape, _ENDINGS))})(\.gz)?", re.IGNORECASE)


def read_sequences(X: Any, lengths: Any, fitting: bool = False) -> tuple[Any, Any]:
    """The rows and their lengths, which may be given as the name of a column of ids. That column is dropped.

    A series keeps its name, unless a model is to be fitted to it: it is then checked against the model's column.
    """
    if type(X) is np.ndarray and X.ndim == 2 and not isinstance(lengths, str):
        return X, lengths
    X = X.compute() if hasattr(X, "__dask_graph__") else X
    if isinstance(lengths, pd.Series) and lengths.index.name in getattr(X, "columns", ()):
        lengths = lengths.index.name  # as from value_counts, whose order is not that of the rows
    if isinstance(lengths, str):
        X, lengths = _by_id(X, lengths)
    if isinstance(X, pd.DataFrame | pd.Series) and isinstance(X.index, pd.DatetimeIndex | pd.PeriodIndex):
        _refuse_time_going_back(X.index, sequence_starts(lengths, len(X)))
    named = isinstance(X, pd.Series) and isinstance(X.name, str) and not fitting
    return X.to_frame() if named else _as_rows(X), lengths


def as_new_rows(X: Any, names: Sequence[Any] | None, width: int) -> Any:
    """Rows for a tracker, where one may also come alone: as a value, a flat list of `width` cells, or a mapping.

    What a mapping lacks is missing.
    """
    if isinstance(X, Mapping) or (isinstance(X, pd.Series) and (width > 1 or X.index.isin(names or ()).any())):
        X = [dict(X.items())]
    if isinstance(X, list) and X and all(isinstance(row, Mapping) for row in X):
        frame, index = pd.DataFrame(X, range(len(X))), LabelIndex(names or (), "the columns")
        given = {at for name in frame.columns for at in index.matches(name, loose=True)}
        if len(given) < len(frame.columns):  # a key may be misspelt
            return frame
        return frame.reindex(
            columns=[*frame.columns, *(name for at, name in enumerate(index.labels) if at not in given)]
        )
    rows = read_sequences(X if np.iterable(X) else [X], None)[0]
    return rows.T if isinstance(rows, np.ndarray) and width > 1 and rows.shape == (width, 1) else rows


def _as_rows(X: Any) -> Any:
    """A text is a column of its characters, and a flat list or array a column of its values."""
    if isinstance(X, pd.DataFrame):
        return X
    if isinstance(X, pd.Series) or nw.dependencies.is_into_series(X):
        X = X.to_numpy()
    elif isinstance(X, os.PathLike) or (isinstance(X, str) and _FILE_NAME.fullmatch(X)):
        raise DataError(
            f"X looks like a file's name; give sepset.TableFile({os.fspath(X)!r}).read(), or list(X) for letters"
        )
    elif isinstance(X, str | bytes):
        X = np.array(list(X), object if isinstance(X, str) else np.int64)
    elif isinstance(X, list | tuple | range):
        try:
            cells = np.array(X)
        except ValueError:
            raise DataError(
                "X must have a row for each step. Lay sequences end to end, and give their lengths (lengths)."
            ) from None
        # NumPy would spell the numbers that stand by text, and round huge whole ones.
        changed = cells.dtype.kind == "U" or (cells.dtype.kind == "f" and (abs(cells) > 2**53).any())
        X = np.array(X, object) if changed else cells
    elif np.isscalar(X):
        raise DataError(f"X must be the rows of a sequence, not the single value {X!r}")
    if isinstance(X, np.ndarray) and X.ndim == 3:
        raise DataError("X has three axes; give X.reshape(-1, X.shape[2]), and lengths=[X.shape[1]] * len(X)")
    return unmasked(X)[:, None] if isinstance(X, np.ndarray) and X.ndim == 1 else X


def _by_id(X: Any, name: str) -> tuple[Any, Ints]:
    if not is_frame(X):
        raise DataError(f"lengths names the column {name!r}, but X is no data frame")
    frame = wrapped(X)
    column = Column(frame, column_position(column_index(frame.names), name))
    ids, values = column.cells
    if ids.min(initial=0) == MISSING:
        raise DataError(f"{frame.place(int(ids.argmin()))}, column {name!r}: the sequence's id is missing")
    starts = np.flatnonzero(np.diff(ids, prepend=MISSING))
    if (again := pd.Index(ids[starts]).duplicated()).any():
        row = int(starts[again.argmax()])
        raise DataError(
            f"{frame.place(row)}: the sequence {plain(values[ids[row]])!r} goes on after others; sort X by {name!r}"
        )
    rest = (
        X.drop(columns=column.name) if isinstance(X, pd.DataFrame) else nw.from_native(X).drop(column.name).to_native()
    )
    return rest, np.diff(starts, append=len(ids))


def _refuse_time_going_back(times: Any, starts: Ints) -> None:
    if len(back := np.setdiff1d(np.flatnonzero(times[1:] < times[:-1]) + 1, starts)):
        raise DataError(
            f"the index goes back in time, from {times[back[0] - 1]} to {times[back[0]]}. Sort the rows, divide them "
            "into sequences (lengths), or drop the index if their order is right."
        )


def sequence_starts(lengths: Any, rows: int) -> Ints:
    """Each sequence's first row, and then the number of rows. Without lengths, all rows are one sequence."""
    if lengths is None:
        return np.array([0, rows])
    try:
        sizes = np.asarray(lengths)
    except ValueError:
        sizes = np.empty(())
    if sizes.ndim != 1 or sizes.dtype.kind not in "iuf":
        raise DataError("lengths must be a list with each sequence's number of rows, or the name of a column of ids")
    if sizes.dtype.kind == "f" or sizes.min(initial=0) < 0 or sizes.max(initial=0) > rows:
        if not (usable := (sizes >= 0) & (sizes == np.floor(sizes))).all():
            at = int(usable.argmin())
            raise DataError(f"lengths[{at}] is {plain(sizes[at])}, but a length is a whole number from 0")
        sizes = sizes.astype(np.float64)
    starts = starts_of(np.minimum(sizes, rows + 1).astype(np.int64) if sizes.dtype.kind == "f" else sizes)
    if starts[-1] != rows:
        raise DataError(f"the lengths add up to {sizes.sum():,.0f}, but there are {rows:,} rows")
    return starts


def coded_labels(cells: Any, name: str) -> tuple[list[Label], Ints]:
    """The distinct labels in order, just as they are spelt, and each cell's position: MISSING for None and NaN."""
    try:
        picks, values = pd.factorize(cells)
    except TypeError:
        raise DataError(f"{name} must hold single labels") from None
    positions = {label: position for position, label in enumerate(symbols_of(values.tolist(), name))}
    return list(positions), np.array([*(positions.get(value, MISSING) for value in values.tolist()), MISSING])[picks]
