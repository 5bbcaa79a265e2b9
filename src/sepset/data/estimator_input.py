"""An estimator's X, be it an array, a sparse matrix or a data frame, as numbers and labels by column."""

import collections
import math
import os
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils import check_array

from sepset.data.cells import spelt_like
from sepset.data.column import Column
from sepset.data.frames import UNKNOWN_ADVICE, OnFault
from sepset.data.kinds import Cells, Frame, PandasFrame, is_frame, wrapped
from sepset.model.labels import Label, LabelIndex, plain
from sepset.model.variable import Variable
from sepset.runtime.arrays import MISSING, Floats, unmasked
from sepset.runtime.errors import DataError
from sepset.runtime.memory import require_memory
from sepset.runtime.sparse import dense, is_sparse

_ABSENT = -1


class Columns:
    """Columns go by their position in the fitted model, once `align` has found them."""

    def __init__(self, X: Any, least_rows: int = 1) -> None:
        X = X.compute() if hasattr(X, "__dask_graph__") else X
        X = X.to_frame() if isinstance(X, pd.Series) else X
        self.first_row = 0  # of a partition, in the whole
        self.frame: Frame | None = None
        self.matrix: Any = None
        self.names: list[Label] | None = None
        self.is_frame = is_frame(X)
        if self.is_frame:
            self.frame = wrapped(X)
            self.names = [name if isinstance(name, str | int) else str(name) for name in map(plain, self.frame.names)]
            if repeated := [name for name, count in collections.Counter(self.names).items() if count > 1]:
                raise DataError(f"two columns are named {repeated[0]!r}")
            if X.shape[0] < least_rows or not X.shape[1]:
                _as_matrix(np.empty(X.shape), least_rows)
        elif (X := _as_matrix(X, least_rows)).dtype.kind in "fiub":
            self.matrix = X
        else:
            self.frame = PandasFrame(pd.DataFrame(X, dtype=object).infer_objects())
        self.length, self.width = X.shape
        self._order: Sequence[int] = range(self.width)

    def align(
        self,
        names: Sequence[Label] | None,
        width: int,
        model: str,
        unread: Collection[int] = (),
        targets: Collection[int] = (),
    ) -> None:
        """Find a model's columns: by name where both sides have names.

        `unread` columns and `targets` count as empty. A frame may lack both, and an array may lack all the targets.
        """
        unread = {*unread, *targets}
        if names is None or self.names is None:
            if self.width not in (width, width - len(targets)):
                raise DataError(f"X has {self.width} features, but {model} is expecting {width} features as input.")
            if unread:
                given = [column for column in range(width) if self.width == width or column not in targets]
                places = {column: at for at, column in enumerate(given) if column not in unread}
                self._order = [places.get(column, _ABSENT) for column in range(width)]
                self.names, self.width = None, width
            return
        if names == self.names and not unread:
            return
        index, order = LabelIndex(self.names, "columns"), []
        for column, name in enumerate(names):
            found = [_ABSENT] if column in unread else index.matches(name, loose=True)
            if len(found) != 1 or (
                found[0] != _ABSENT and self.names[found[0]] != name and self.names[found[0]] in names
            ):
                raise DataError(f"X lacks the column {name!r}. {index.advice(name, 'columns', loose=True)}")
            order += found
        self._order, self.names, self.width = order, list(names), width

    def title(self, column: int) -> str:
        return f"column {column if self.names is None else self.names[column]!r}"

    def place(self, row: int, column: int | None = None) -> str:
        labelled = isinstance(self.frame, PandasFrame) and self.is_frame
        start = self.frame.place(row) if labelled and self.frame else f"row {self.first_row + row}"
        return start if column is None else f"{start}, {self.title(column)}"

    @property
    def is_matrix_of_numbers(self) -> bool:
        return self.frame is None and self.matrix.dtype.kind != "b"

    def is_numeric(self, column: int) -> bool:
        return self.is_matrix_of_numbers if self.frame is None else self.frame.is_numeric(self._order[column])

    def is_categorical(self, column: int) -> bool:
        return self.frame is not None and self.frame.is_categorical(self._order[column])

    def numbers(self, columns: Sequence[int] | None = None, keep_sparse: bool = False) -> Any:
        """Doubles by row and column, with NaN for a missing cell. The result may share X's memory."""
        columns = range(self.width) if columns is None else columns
        whole = isinstance(self._order, range) and len(columns) == self.width and list(columns) == list(self._order)
        if whole and isinstance(self.frame, PandasFrame) and (doubles := self.frame.as_matrix()) is not None:
            return doubles
        if self.frame is not None:
            table = np.empty((len(columns), self.length))
            for at, column in enumerate(columns):
                table[at] = self._floats(column)
            return table.T
        places = [] if whole else [self._order[column] for column in columns]
        matrix = (self.matrix if whole else self.matrix[:, places]).astype(np.float64, copy=False)
        if is_sparse(matrix):
            if keep_sparse and _ABSENT not in places and not math.isnan(matrix.data.min(initial=0)):
                return matrix
            require_memory(8 * math.prod(matrix.shape), "holding the sparse matrix with its zeros")
            matrix = matrix.toarray()
        if _ABSENT in places:
            matrix[:, np.equal(places, _ABSENT)] = math.nan
        return matrix

    def refuse_non_finite(self, numbers: Any, missing_allowed: bool = False) -> None:
        """Name the first of these numbers, which are the table's, that is infinite or missing."""
        entries = numbers.tocoo() if is_sparse(numbers) else None
        values = numbers if entries is None else entries.data
        if (faulty := np.isinf(values) if missing_allowed else ~np.isfinite(values)).any():
            at = tuple(np.argwhere(faulty)[0].tolist())
            place = self.place(*at) if entries is None else self.place(int(entries.row[at]), int(entries.col[at]))
            if np.isinf(values[at]):
                raise DataError(f"{place} is infinite")
            raise DataError(f"{place} is missing (NaN), which this model cannot sum out; Mixture.impute can fill it in")

    def cells(self, column: int) -> Cells:
        return self._column(column).cells

    def positions(self, column: int, variable: Variable, on_unknown: OnFault | None) -> Floats:
        """Each cell's position among the states, or NaN. None is for a model that has no `on_unknown` to advise."""
        codes, fault = self._column(column).codes(variable)
        if fault and on_unknown != "missing":
            raise DataError(fault.message(self.place(fault.row, column)) + f" {UNKNOWN_ADVICE}" * bool(on_unknown))
        return np.where(codes == MISSING, math.nan, codes)

    def filled(self, numbers: Mapping[int, Floats], labels: Mapping[int, tuple[Any, Any]]) -> Any:
        """A copy of X with whole new columns of `numbers`, and with `labels` at some rows: (rows, their labels)."""
        if self.frame is None:
            matrix = np.array(self.numbers())
            for column, values in numbers.items():
                matrix[:, column] = values
            for column, (rows, values) in labels.items():
                matrix[rows, column] = values
            return matrix
        changed: dict[int, Cells | Floats] = {self._order[column]: values for column, values in numbers.items()}
        for column, (rows, fillings) in labels.items():
            positions, cells = self.cells(column)
            given = np.delete(positions, rows)
            picks, states = pd.factorize(fillings)
            positions = positions.astype(np.int64)
            positions[rows] = len(cells) + picks
            spelt = [spelt_like(plain(cells[given[0]]) if len(given) else None, plain(state)) for state in states]
            changed[self._order[column]] = Cells(positions, cells + spelt)
        result = self.frame.replaced(changed)
        return result if self.is_frame else result.to_numpy(object)

    def as_pandas(self) -> pd.DataFrame:
        """A new frame with the columns in the model's order, under their names or else their numbers."""
        if self.frame is None:
            frame = pd.DataFrame(dense(self.matrix))
        else:
            frame = self.frame.as_pandas().iloc[:, list(self._order)]
        return frame.set_axis(pd.Index(self.names or range(self.width), dtype=object), axis="columns")

    def result(self, names: Sequence[Any], columns: Floats) -> Any:
        """A table with these columns, of the kind that came in."""
        return self.frame.numbers(names, columns) if self.frame and self.is_frame else columns.T

    def _column(self, column: int) -> Column:
        if self._order[column] == _ABSENT:
            return Column(PandasFrame(pd.DataFrame(np.full(self.length, math.nan))), 0)
        if self.frame is None:
            return Column(PandasFrame(pd.DataFrame(dense(self.matrix[:, [self._order[column]]]))), 0)
        return Column(self.frame, self._order[column])

    def _floats(self, column: int) -> Floats:
        numbers, fault = self._column(column).numbers()
        if fault:
            raise DataError(fault.message(self.place(fault.row, column)))
        return numbers


def _as_matrix(X: Any, least_rows: int) -> Any:
    if type(X) is np.ndarray and X.ndim == 2 and X.dtype.kind in "fiub" and X.shape[0] >= least_rows and X.shape[1]:
        return X
    if not is_sparse(X := unmasked(X)) and (
        isinstance(X, str | Mapping | os.PathLike) or nw.dependencies.is_polars_lazyframe(X)
    ):
        raise DataError(f"X must be an array or a data frame in memory, not a {type(X).__name__}")
    try:
        matrix = check_array(X, "csr", dtype=None, ensure_all_finite=False, ensure_min_samples=least_rows)
    except (TypeError, ValueError) as error:
        raise DataError(str(error)) from None
    if not is_sparse(matrix):  # in a list, NumPy would spell the numbers that stand beside text
        return np.array(X, object) if matrix.dtype.kind == "U" and isinstance(X, list) else matrix
    if not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    return sparse.csr_array(matrix)
