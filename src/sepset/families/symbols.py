"""Observations of categorical columns. The rows hold the states' positions."""

from typing import Any

import numpy as np
from scipy import sparse

from sepset.families.linear import SparseObservations
from sepset.families.observations import Observations
from sepset.families.statistics import Totals
from sepset.runtime.arrays import Floats, constant, starts_of
from sepset.runtime.compilation import lean_kernel, vector_kernel


class IndicatorObservations(SparseObservations):
    def __init__(self, family: Any, rows: Floats, complete: bool) -> None:
        present, count = ~np.isnan(rows), len(family.states)
        places = (rows + count * np.arange(rows.shape[1]))[present].astype(np.int32)
        entries = np.ones(len(places)), places, starts_of(present.sum(axis=1))
        super().__init__(family, rows, complete, sparse.csr_array(entries, (len(rows), count * rows.shape[1])))


class SymbolObservations(Observations):
    """One column, whose scores need no sum and can be looked up."""

    def add_exponents(self, members: Any, scores: Floats) -> None:
        _add_looked_up(constant(members.natural_parameters[:, 0]), constant(self.rows[:, 0]), scores)

    def statistics(self, weights: Floats, members: Any) -> Totals[Any]:
        total = np.zeros((len(weights), 1, len(self.family.states)))
        _add_by_symbol(weights, constant(self.rows[:, 0]), total[:, 0])
        return Totals(self.family, total.sum(axis=2), total)

    def features(self, generator: np.random.Generator) -> Floats:
        return IndicatorObservations(self.family, self.rows, self.complete).features(generator)


@vector_kernel
def _add_looked_up(table: Floats, symbols: Floats, scores: Floats) -> None:
    for component in range(len(scores)):
        score, logs = scores[component], table[component]
        for row in range(len(symbols)):
            if symbols[row] == symbols[row]:
                score[row] += logs[np.uint32(np.int32(symbols[row]))]


@lean_kernel
def _add_by_symbol(weights: Floats, symbols: Floats, totals: Floats) -> None:
    """Two components at a time, as each sum must wait for the last one of its symbol."""
    for first in range(0, len(weights), 2):
        second = min(first + 1, len(weights) - 1)
        ours, theirs, total, other = weights[first], weights[second], totals[first], totals[second]
        for row in range(len(symbols)):
            if symbols[row] == symbols[row]:
                symbol = np.uint32(np.int32(symbols[row]))
                total[symbol] += ours[row]
                if second > first:
                    other[symbol] += theirs[row]
