"""Sequences as users give them: rows laid end to end, and their lengths."""

from collections.abc import Mapping
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd

from sepset.data.states import symbols_of
from sepset.model.labels import Label, plain
from sepset.runtime.arrays import MISSING, Ints, starts_of, unmasked
from sepset.runtime.errors import DataError


def as_rows(X: Any) -> Any:
    """A text is a column of its characters, and a flat list or array a column of its values."""
    if type(X) is np.ndarray and X.ndim == 2:
        return X
    X = X.compute() if hasattr(X, "__dask_graph__") else X
    if isinstance(X, pd.Series) or nw.dependencies.is_into_series(X):
        X = X.to_numpy()
    elif isinstance(X, str):
        X = np.array(list(X), object)
    elif isinstance(X, list | tuple | range):
        try:
            cells = np.array(X)
        except ValueError:
            raise DataError(
                "X must have a row for each step. Lay sequences end to end, and give their lengths (lengths)."
            ) from None
        X = np.array(X, object) if cells.dtype.kind == "U" else cells  # NumPy would spell numbers that stand by text
    if isinstance(X, np.ndarray) and X.ndim == 3:
        raise DataError("X has three axes; give X.reshape(-1, X.shape[2]), and lengths=[X.shape[1]] * len(X)")
    return unmasked(X)[:, None] if isinstance(X, np.ndarray) and X.ndim == 1 else X


def as_new_rows(X: Any, width: int) -> Any:
    """As `as_rows`, but one row may also come alone: as a value, a flat list of `width` cells, or a mapping."""
    if isinstance(X, Mapping) or (isinstance(X, pd.Series) and width > 1):
        return pd.DataFrame([dict(X.items())])
    if not (isinstance(X, str) or np.ndim(X)):
        X = [X]
    rows = as_rows(X)
    return rows.T if width > 1 and np.ndim(X) == 1 else rows


def sequence_starts(lengths: Any, rows: int) -> Ints:
    """Each sequence's first row, and then the number of rows. Without lengths, all rows are one sequence."""
    if lengths is None:
        return np.array([0, rows])
    try:
        sizes = np.asarray(lengths)
    except ValueError:
        sizes = np.empty(())
    if sizes.ndim != 1 or sizes.dtype.kind not in "iuf":
        raise DataError("lengths must be a list with each sequence's number of rows")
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
