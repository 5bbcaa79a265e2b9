"""One column of a frame, as labels, as a variable's codes, or as numbers. Every verb and estimator reads through it."""

import datetime
import functools
from collections.abc import Callable, Collection
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from sepset.data.cells import codes_of
from sepset.data.kinds import Cells, Frame
from sepset.data.numerals import doubt_about, numbers_of
from sepset.model.labels import LabelIndex, as_number, plain
from sepset.model.variable import MAX_MAGNITUDE, Variable
from sepset.runtime.arrays import MISSING, Flags, Floats
from sepset.runtime.errors import DataError

_SPELT = (pd.Interval, datetime.date, datetime.time, datetime.timedelta, pd.Period)  # these are labels by their text


class OddCells(DataError, TypeError):
    """scikit-learn expects a TypeError."""


class Fault(NamedTuple):
    """The first of a column's cells that could not be read, and how many there are."""

    row: int
    cause: str
    cells: int

    def message(self, place: str) -> str:
        return f"{place}: {self.cause}" + f" The column has {self.cells - 1:,} more such cells." * (self.cells > 1)


class Column:
    """Cells that mean one of the marks in `missing` count as empty."""

    def __init__(self, frame: Frame, position: int, missing: Collection[Any] = ()) -> None:
        self.frame, self.position, self.name = frame, position, frame.names[position]
        self._missing = missing

    @functools.cached_property
    def cells(self) -> Cells:
        try:
            positions, values = self.frame.cells(self.position)
        except (TypeError, NotImplementedError):
            cause = "holds cells that are not single values of a usual type"
            advice = "the argument must be made of single strings and numbers"
            raise OddCells(f"the column {self.name!r} {cause}: {advice}") from None
        if values and isinstance(values[0], _SPELT):
            values = list(map(str, values))
        if self._missing:
            marks = LabelIndex(set(self._missing), "the marks of missing cells")
            values = [None if marks.matches(value, loose=True) else value for value in values]
        return Cells(positions, values)

    @functools.cached_property
    def plain_numbers(self) -> Floats | None:
        """If the cells need no look one by one: by their type, or as text of many numbers and nothing else."""
        frame, position = self.frame, self.position
        numbers = frame.floats(position) if frame.is_numeric(position) else frame.spelt_floats(position)
        marks = [mark for mark in map(as_number, self._missing) if mark is not None]
        return np.where(np.isin(numbers, marks), np.nan, numbers) if marks and numbers is not None else numbers

    def codes(self, variable: Variable) -> tuple[NDArray[Any], Fault | None]:
        """MISSING stands for an empty cell, and for one that is no state."""
        kind = np.int8 if len(variable) < 127 else np.int32
        if variable.edges and (numbers := self._written_numbers()) is not None:
            outside = (numbers < variable.edges[0]) | (numbers > variable.edges[-1])
            codes = np.where(np.isnan(numbers) | outside, MISSING, variable.bins(numbers)).astype(kind)
            return codes, _fault(outside, lambda row: codes_of(variable, [numbers[row]])[1][0])
        positions, values = self.cells
        found, errors = codes_of(variable, values, self.frame.decimal)
        fault = _fault(np.isin(positions, list(errors)), lambda row: errors[positions[row]]) if errors else None
        if found == list(range(len(found))) and positions.dtype == kind:
            return positions, fault
        return np.array([*found, MISSING], kind).take(positions), fault

    def numbers(self) -> tuple[Floats, Fault | None]:
        """NaN stands for an empty cell, and for one that is no number."""
        if self.plain_numbers is not None:
            return self.plain_numbers, None
        positions, values = self.cells
        numbers = numbers_of([int(v) if isinstance(v, bool | np.bool_) else v for v in values], self.frame.decimal)

        def cause(row: int) -> str:
            cell = plain(values[positions[row]])
            return f"{cell!r} is not a number" + (f": {doubt}" if (doubt := doubt_about(cell)) else ".")

        odd = [place for place, number in enumerate(numbers) if number is None]
        return np.array([*numbers, None], np.float64)[positions], _fault(np.isin(positions, odd), cause)

    def finite_numbers(self) -> tuple[Floats, Fault | None]:
        numbers, fault = self.numbers()
        if (huge := np.abs(numbers) > MAX_MAGNITUDE).any():
            fault = fault or _fault(huge, lambda row: f"{numbers[row]} is too large for a continuous variable.")
            numbers = np.where(huge, np.nan, numbers)
        return numbers, fault

    def _written_numbers(self) -> Floats | None:
        return None if self.frame.is_single_precision(self.position) else self.plain_numbers


def _fault(faulty: Flags, cause: Callable[[int], str]) -> Fault | None:
    if not faulty.any():
        return None
    return Fault(row := int(faulty.argmax()), cause(row), int(faulty.sum()))
