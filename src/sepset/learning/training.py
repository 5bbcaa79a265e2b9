"""A table to fit a mixture to, from an estimator's arguments."""

import functools
import itertools
from typing import Any

import numpy as np

from sepset.data.estimator_input import Columns
from sepset.families.statistics import Statistics
from sepset.learning.choice import choose_layout, survey_of
from sepset.learning.chunks import Chunk, Part, Rows, Sums
from sepset.learning.layout import Layout
from sepset.learning.maximisation import Overall
from sepset.learning.partitions import Partitions
from sepset.runtime.arrays import Floats, Ints
from sepset.runtime.errors import DataError


class TrainingTable:
    def __init__(self, X: Any, family: Any, correlated: bool, verbatim: bool = False) -> None:
        parts = Partitions.of(X)
        self._tables = parts.map(functools.partial(Columns, least_rows=0 if parts.lazy else 1))
        surveys = self._tables.collect(functools.partial(survey_of, family=family))
        self._lengths = [survey.length for survey in surveys]
        self.length = sum(self._lengths)
        if not self.length:
            raise DataError("X has no rows")
        self.layout = choose_layout(surveys, family, correlated, verbatim)

    def rows(self, count: int, weights: Floats | None, labels: Ints | None = None, passes: bool = True) -> Rows:
        """For `count` components, and for many `passes` or only one."""
        spans = list(itertools.starmap(slice, itertools.pairwise([0, *itertools.accumulate(self._lengths)])))
        lists = ([None if values is None else values[span] for span in spans] for values in (weights, labels))
        parts = self._tables.map(functools.partial(_encoded, self.layout, count, passes), spans, *lists)
        if not parts.lazy:
            return Rows.of(parts.collect(lambda part: part)[0])
        return Rows(parts.kept(24 * self.length * self.layout.width) if passes else parts, self._lengths)

    def overall(self, sums: Sums, weights: Floats | None) -> Overall:
        """Weights count rows, unless they are scaled to less than 1 on average."""
        return Overall(sums, 1.0 if weights is None else min(float(weights.sum()) / np.count_nonzero(weights), 1.0))

    def faults(self, overall: Overall) -> dict[int, DataError]:
        """The columns that no member of their family fits, and why."""
        faults: dict[int, DataError] = {}
        for block, statistics in zip(self.layout.blocks, overall.sums.statistics, strict=True):
            # One at a time, only where the whole block fails.
            for at in range(statistics.weight.size) if _fault(statistics) else ():
                if error := _fault(statistics[(0, at)[: statistics.weight.ndim]]):
                    error.args = (f"column {self.layout.name(block.columns[at])!r}: {error}",)
                    faults[block.columns[at]] = error
        return faults


def all_in_one(chunk: Chunk) -> Sums:
    return chunk.first_sums(1, None)


def weighted_carrier(chunk: Chunk) -> float:
    return float((chunk.log_carrier() * chunk.weights).sum())


def _fault(statistics: Statistics[Any]) -> DataError | None:
    try:
        statistics.estimate()
    except DataError as error:
        return error
    return None


def _encoded(layout: Layout, count: int, keep: bool, table: Columns, span: slice, weights: Any, labels: Any) -> Part:
    table.first_row = span.start
    part = Part(layout.blocks, layout.encode(table, "error"), table.length, count, weights, labels)
    return part.keep_chunks() if keep else part
