"""One face for pandas, Polars and Arrow frames: columns as their distinct values, and results of the same kind."""

import collections
import functools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import narwhals as nw
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from sepset.data.numerals import DecimalMark, marks_in
from sepset.runtime.arrays import Floats
from sepset.runtime.errors import DataError

# In a pandas frame's attrs: what its index counts, if not rows; and the fields of its `DecimalMark`.
ROW_NOUN, DECIMAL = "sepset.row_noun", "sepset.decimal"
_DOUBLES = {np.dtype(np.float64)}
_GLANCE = 512  # cells


class Cells(NamedTuple):
    """A column: its distinct values, and each row's position among them, or -1 for a null."""

    positions: NDArray[np.integer]
    values: list[Any]

    def to_list(self) -> list[Any]:
        return list(np.array([*self.values, None], object)[self.positions])

    def counts(self) -> collections.Counter[Any]:
        counts = np.bincount(np.add(self.positions, 1, dtype=np.intp), minlength=len(self.values) + 1)
        return collections.Counter(dict(zip(self.values, counts[1:].tolist(), strict=True)))

    def in_use(self) -> list[Any]:
        return [self.values[position] for position in np.unique(self.positions).tolist() if position >= 0]


class PandasFrame:
    """pandas is read directly: its column names need not be text, and Narwhals would cost more than the job."""

    def __init__(self, frame: pd.DataFrame) -> None:
        self._frame = frame
        self.decimal = DecimalMark(*frame.attrs.get(DECIMAL, ()))
        self.names: list[Any] = frame.columns.tolist()

    @functools.cached_property
    def _arrays(self) -> list[Any]:
        return [column.array for _, column in self._frame.items()]

    @property
    def index_names(self) -> list[Any]:
        return [name for name in self._frame.index.names if name is not None]

    def place(self, row: int) -> str:
        return f"{self._frame.attrs.get(ROW_NOUN, 'row')} {self._frame.index[row : row + 1].tolist()[0]!r}"

    def cells(self, column: int) -> Cells:
        array = self._arrays[column]
        if isinstance(array, pd.Categorical):
            return Cells(array.codes, array.categories.tolist())
        positions, values = array.factorize()
        return Cells(positions, _as_written(values) if self.is_single_precision(column) else values.tolist())

    def is_numeric(self, column: int) -> bool:
        return bool(self._arrays[column].dtype.kind in "fiu")

    def is_categorical(self, column: int) -> bool:
        return isinstance(self._arrays[column], pd.Categorical)

    def is_single_precision(self, column: int) -> bool:
        dtype = self._arrays[column].dtype
        return bool(dtype.kind == "f" and dtype.itemsize <= 4)

    def is_temporal(self, column: int) -> bool:
        return bool(self._arrays[column].dtype.kind in "Mm")

    def spelt_floats(self, column: int) -> Floats | None:
        """Text that Arrow holds, as a file's is, if it is made of many plain numbers and of empty cells."""
        array = self._arrays[column]
        if not isinstance(array, pd.arrays.ArrowExtensionArray) or array.dtype.kind not in "OU":
            return None
        text = pa.chunked_array(pa.array(array))
        try:
            if len(text[:_GLANCE].unique()) < _GLANCE / 8 or pc.any(pc.match_substring_regex(text, r"^0\d")).as_py():
                return None
            # Unless a cell shows that the mark is one of decimals, it spoils the cells that have it.
            mark = next(iter(marks_in(filter(None, text[:_GLANCE].to_pylist()))[0]), "")
            if mark != "." or (self.decimal.mark == "," and self.decimal.stated):
                text = pc.replace_substring(text, ".", "point")
            if mark == "," and not (self.decimal.mark == "." and self.decimal.stated):
                text = pc.replace_substring(text, ",", ".")
            return np.asarray(pc.if_else(pc.is_in(text, pa.array(["", "?", "NA"])), None, text).cast(pa.float64()))
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError, pa.ArrowTypeError):
            return None

    def holds_text(self, column: int, text: str) -> bool:
        return not self.is_numeric(column) and bool((self._arrays[column] == text).any())

    def as_pandas(self) -> pd.DataFrame:
        return self._frame

    def as_matrix(self) -> Floats | None:
        """If all columns are doubles; there is then often no need for a copy."""
        return self._frame.to_numpy() if set(self._frame.dtypes.tolist()) == _DOUBLES else None

    def floats(self, column: int) -> Floats:
        array = self._arrays[column]
        plain = isinstance(array, pd.arrays.NumpyExtensionArray)
        return np.asarray(array if plain else array.to_numpy(np.float64, na_value=np.nan), np.float64)

    def numbers(self, names: Sequence[str], columns: Floats) -> Any:
        return pd.DataFrame(columns.T, self._frame.index, list(names), copy=False)

    def columns(self, columns: Mapping[str, NDArray[Any]]) -> Any:
        return pd.DataFrame(columns, self._frame.index)

    def series(self, name: str, values: Floats) -> Any:
        return pd.Series(values, self._frame.index, name=name)

    def replaced(self, changed: Mapping[int, Cells | Floats]) -> Any:
        arrays = (self._like(a, changed[at]) if at in changed else a.copy() for at, a in enumerate(self._arrays))
        columns = {at: pd.Series(array, dtype=array.dtype, copy=False) for at, array in enumerate(arrays)}
        return pd.DataFrame(columns).set_axis(self._frame.columns, axis="columns").set_axis(self._frame.index)

    @staticmethod
    def _like(before: Any, cells: Cells | Floats) -> Any:
        if not isinstance(cells, Cells):
            return cells
        dtype, used = before.dtype, cells.in_use()
        if isinstance(dtype, pd.CategoricalDtype):
            categories = dict.fromkeys([*dtype.categories, *(value for value in used if value is not None)])
            dtype = pd.CategoricalDtype(list(categories), dtype.ordered)
        elif len(set(map(type, used))) > 1:
            dtype = object
        elif before.isna().all():
            dtype = None
        return pd.Series(cells.to_list(), dtype=dtype).array


class ArrowLikeFrame:
    """Polars, Arrow, and any other eager frame that Narwhals knows."""

    index_names: Sequence[Any] = ()
    decimal = DecimalMark()

    def __init__(self, frame: Any) -> None:
        try:
            self._frame = nw.from_native(frame, eager_only=True)
        except TypeError:
            raise DataError(f"expected a pandas, Polars or Arrow data frame, not a {type(frame).__name__}") from None
        except nw.exceptions.DuplicateError as error:
            raise DataError(str(error)) from None
        self.names: list[Any] = list(self._frame.columns)

    def place(self, row: int) -> str:
        return f"row {row}"

    def cells(self, column: int) -> Cells:
        series = self._frame.get_column(self.names[column])
        if series.dtype.is_nested() or series.dtype == nw.Object:
            raise TypeError
        if series.null_count() == len(series):
            return Cells(np.full(len(series), -1), [])
        if series.implementation.is_pyarrow():  # Narwhals' way needs kernels that Arrow lacks for string views
            encoded = series.to_native().combine_chunks().dictionary_encode()
            positions, values = encoded.indices.cast("int32").fill_null(-1).to_numpy(), encoded.dictionary.to_pylist()
        else:
            series = series.fill_nan(None) if series.dtype.is_float() else series
            values = series.drop_nulls().unique().to_list()
            coded = series.replace_strict(values, list(range(len(values))), default=-1, return_dtype=nw.Int32)
            positions = coded.fill_null(-1).to_numpy()
        return Cells(positions, _as_written(values) if series.dtype == nw.Float32 else values)

    def is_numeric(self, column: int) -> bool:
        return bool(self._frame.get_column(self.names[column]).dtype.is_numeric())

    def is_categorical(self, column: int) -> bool:
        return self._frame.get_column(self.names[column]).dtype in (nw.Categorical, nw.Enum)

    def is_single_precision(self, column: int) -> bool:
        return bool(self._frame.get_column(self.names[column]).dtype == nw.Float32)

    def is_temporal(self, column: int) -> bool:
        return bool(self._frame.get_column(self.names[column]).dtype.is_temporal())

    def spelt_floats(self, column: int) -> Floats | None:
        return None

    def as_pandas(self) -> pd.DataFrame:
        frame: pd.DataFrame = self._frame.to_pandas()
        return frame

    def floats(self, column: int) -> Floats:
        return np.asarray(self._frame.get_column(self.names[column]).cast(nw.Float64).to_numpy())

    def numbers(self, names: Sequence[str], columns: Floats) -> Any:
        frame = nw.from_dict(dict(zip(names, columns, strict=True)), backend=self._frame.implementation)
        return (frame.with_columns(nw.all().fill_nan(None)) if np.isnan(columns).any() else frame).to_native()

    def columns(self, columns: Mapping[str, NDArray[Any]]) -> Any:
        lists = {name: own.tolist() if own.dtype.kind in "OU" else own for name, own in columns.items()}
        return nw.from_dict(lists, backend=self._frame.implementation).to_native()

    def series(self, name: str, values: Floats) -> Any:
        return nw.new_series(name, values, backend=self._frame.implementation).to_native()

    def replaced(self, changed: Mapping[int, Cells | Floats]) -> Any:
        schema = self._frame.schema
        columns = [self._like(self.names[at], schema[self.names[at]], cells) for at, cells in changed.items()]
        return self._frame.with_columns(*columns).to_native()

    def _like(self, name: str, dtype: Any, cells: Cells | Floats) -> Any:
        if not isinstance(cells, Cells):
            return nw.new_series(name, cells, backend=self._frame.implementation)
        used = cells.in_use()
        if len(set(map(type, used)) - {type(None)}) > 1:  # here a column has one type, and only text can hold all
            cells = cells._replace(values=[str(value) for value in cells.values])
        series = nw.new_series(name, cells.to_list(), backend=self._frame.implementation)
        if series.dtype == nw.String:
            fits = dtype == nw.Categorical or (dtype == nw.Enum and set(used) <= set(dtype.categories))
        else:
            fits = (dtype.is_integer() and series.dtype.is_integer()) or (dtype.is_float() and series.dtype.is_float())
        return series.cast(dtype) if fits else series


Frame = PandasFrame | ArrowLikeFrame


def is_frame(X: Any) -> bool:
    """Narwhals' own test takes as long as a small job."""
    return type(X) is not np.ndarray and (isinstance(X, pd.DataFrame) or nw.dependencies.is_into_dataframe(X))


def wrapped(frame: Any) -> Frame:
    frame = pd.DataFrame(frame) if isinstance(frame, np.ndarray) and frame.ndim == 2 else frame
    return PandasFrame(frame) if isinstance(frame, pd.DataFrame) else ArrowLikeFrame(frame)


def _as_written(singles: Any) -> list[Any]:
    """Single-precision 0.7 is less than 0.7, and would fall in the bin below that edge."""
    return list(
        np.asarray(singles, np.float16 if getattr(singles, "dtype", None) == "float16" else np.float32)
        .astype(str)
        .astype(np.float64)
        .tolist()
    )
