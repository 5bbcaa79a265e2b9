"""Sequences of slices: each variable's cells, and which rows are alike."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from sepset.data.frames import CodedFrame, OnFault
from sepset.model.dynamic import DynamicNetwork
from sepset.model.variable import Name, Variable
from sepset.runtime.arrays import MISSING, Flags, Ints

Cells = dict[Name, Any]  # a discrete variable's codes, or a continuous one's numbers


def read_cells(model: DynamicNetwork, frame: Any, on_unknown: OnFault) -> tuple[CodedFrame, Cells]:
    """A variable without a column has empty cells."""
    coded = CodedFrame(model.first, frame, on_unknown)
    found = coded.columns | coded.values
    return coded, {
        v.name: found[at] if at in found else empty(v, coded.length) for at, v in enumerate(model.first.scope)
    }


def empty(variable: Variable, length: int) -> Any:
    return np.broadcast_to(np.int8(MISSING) if variable.states else np.nan, length)


def gaps_in(cells: Any) -> Flags:
    return np.isnan(cells) if cells.dtype.kind == "f" else cells == MISSING


class Record:
    """The `known` variables have every cell, and so also come as their previous ones.

    With `before`, the cells of an earlier row, the first sequence goes on from that.
    """

    def __init__(
        self,
        model: DynamicNetwork,
        cells: Cells,
        starts: Ints,
        known: set[Name],
        before: Mapping[Name, Any] | None = None,
    ) -> None:
        self.starts, self.length, self.cells = starts, int(starts[-1]), dict(cells)
        self.firsts = np.zeros(self.length + 1, np.bool_)
        self.firsts[starts], self.firsts[0] = True, before is None
        self.firsts = self.firsts[:-1]
        for lag, name in model.lags.items():
            if name in known:
                self.cells[lag] = np.where(self.firsts, 0, np.roll(cells[name], 1)).astype(cells[name].dtype)
                self.cells[lag][:1] = 0 if before is None else before[name]
        self._kinds = self.firsts.astype(np.int64)
        for column in self.cells.values():
            if column.strides != (0,):
                codes, values = pd.factorize(column, use_na_sentinel=False)
                self._kinds = pd.factorize(self._kinds * len(values) + codes)[0]

    def distinct(self, rows: Ints) -> tuple[Ints, Ints]:
        """One of each kind among the rows, and each row's position among those."""
        picks, kinds = pd.factorize(self._kinds[rows])
        examples = np.empty(len(kinds), np.int64)
        examples[picks] = rows
        return examples, picks
