"""What a first pass learns of a column. Surveys of a table's pieces add up, and have a bounded size."""

import collections
import dataclasses
import decimal
import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from sepset.data.column import Column, OddCells
from sepset.data.histogram import Histogram
from sepset.data.kinds import PandasFrame
from sepset.data.numerals import DecimalMark, is_code, numbers_of

_MOST_CELLS = 4096  # distinct ones
_EXAMPLES = 50
_PLAIN = (str, int, float, type(None), decimal.Decimal, np.number, np.bool_)
_SHARED_MARKS = {"NA", "N/A", "n/a", "n.a.", "NULL", "null", "."}


@dataclasses.dataclass
class Survey:
    # The distinct cells that are not in `numbers`.
    cells: collections.Counter[Any] = dataclasses.field(default_factory=collections.Counter)
    numbers: Histogram | None = None
    marks: frozenset[str] = frozenset()  # of missing cells, which were seen among `numbers`
    crowded: int = 0  # how many cells of text were too various to keep
    declared: bool = False  # the column's type is categorical, and `cells` is in the order of its categories
    unusable: str = ""  # what it holds, if neither labels nor numbers
    decimal_mark: DecimalMark = dataclasses.field(default_factory=DecimalMark)
    keeps_all: bool = False  # the user has said that the cells are labels
    weighted: bool = False  # a row may stand for many, so that a few cells which occur once are no sign of ids

    @staticmethod
    def of(column: Column, keeps_all: bool, weighted: bool) -> "Survey":
        frame, position = column.frame, column.position
        survey = Survey(
            declared=frame.is_categorical(position), decimal_mark=frame.decimal, keeps_all=keeps_all, weighted=weighted
        )
        if not (keeps_all or survey.declared):
            if frame.is_temporal(position):
                return Survey(unusable="dates or times")
            if (numbers := column.plain_numbers) is not None:
                survey.numbers = Histogram.of(numbers)
                rounded = frame.is_single_precision(position) or np.abs(survey.numbers.lows).max(initial=0) >= 2**53
                if survey.numbers.shift or not rounded:
                    if isinstance(frame, PandasFrame) and frame.holds_text(position, "NA"):
                        survey.marks = frozenset({"NA"})
                    return survey
                survey.numbers = None  # its cells have the numbers as they were written
        try:
            survey.cells = column.cells.counts()
        except OddCells:
            return Survey(unusable="cells that are not single values")
        if odd := next((kind for kind in set(map(type, survey.cells)) if not issubclass(kind, _PLAIN)), None):
            return Survey(unusable=f"cells of the type {odd.__name__}")
        return survey._bounded()

    def __add__(self, other: "Survey") -> "Survey":
        cells = self.cells.copy()
        cells.update(other.cells)
        numbers = (
            self.numbers.merged(other.numbers) if self.numbers and other.numbers else self.numbers or other.numbers
        )
        crowded, unusable = self.crowded + other.crowded, self.unusable or other.unusable
        sums = dataclasses.replace(self, cells=cells, numbers=numbers, crowded=crowded, unusable=unusable)
        return dataclasses.replace(sums, marks=self.marks | other.marks)._bounded()

    def as_numbers(self) -> "Survey":
        """With the cells that spell numbers moved to `numbers`, and marks of missing numbers dropped."""
        if not self.cells:
            return self
        spelt = [
            None if is_code(cell) else x
            for cell, x in zip(self.cells, numbers_of(list(self.cells), self.decimal_mark), strict=True)
        ]
        counts = np.fromiter(self.cells.values(), np.int64, len(spelt))
        numbers = Histogram.of(np.where(counts > 0, np.array(spelt, np.float64), np.nan), counts)
        others = {
            cell: count for (cell, count), x in zip(self.cells.items(), spelt, strict=True) if x is None and count
        }
        numbers = numbers.merged(self.numbers) if self.numbers else numbers
        marks = self.marks | _SHARED_MARKS.intersection(+self.cells)
        return dataclasses.replace(self, cells=collections.Counter(others), numbers=numbers, marks=marks)

    def _bounded(self) -> "Survey":
        if self.keeps_all or len(self.cells) <= _MOST_CELLS:
            return self
        if any(
            number is not None
            for number in numbers_of(list(itertools.islice(self.cells, _EXAMPLES)), self.decimal_mark)
        ):
            self = self.as_numbers()
        self.cells = +self.cells  # without the categories that are not in use
        if len(self.cells) > _MOST_CELLS:
            examples = collections.Counter(dict(itertools.islice(self.cells.items(), _EXAMPLES)))
            self.cells, self.crowded = examples, self.crowded + self.cells.total() - examples.total()
        return self


def shared_marks(surveys: Sequence[Survey]) -> list[str]:
    """What columns of numbers have for a missing cell, and columns of labels have too. It means the same there."""
    among_numbers, among_labels = set[str](), set[str]()
    for survey in surveys:
        if survey.marks or not _SHARED_MARKS.isdisjoint(survey.cells):
            spelt = survey.as_numbers()
            (among_numbers if spelt.numbers and spelt.numbers.total and not spelt.cells else among_labels).update(
                spelt.marks
            )
    return sorted(among_numbers & among_labels)
