"""A Markov network's pseudo-likelihood: that of each variable given its neighbours. It needs no inference.

Rows that agree on a variable's neighbours are one case for it, so the work shrinks to a small sparse matrix.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy import sparse

from sepset.learning.networks.sample import Rows, kinds_of
from sepset.learning.networks.statistics import Tables
from sepset.runtime import elementary
from sepset.runtime.arrays import MISSING, Floats, Ints, Shorts
from sepset.runtime.compilation import kernel
from sepset.runtime.memory import require_memory


class Conditionals(NamedTuple):
    """A line for each state of each case. A row is left out for a variable if it lacks that or a neighbour."""

    terms: sparse.csr_array  # which of the tables' cells add up to each line's logit
    counts: Floats  # how often the line's state was seen in its case
    starts: Ints  # of the cases
    firsts: Ints  # by variable and row: the first line of the row's case, or MISSING; empty unless asked for
    rows: Rows

    @staticmethod
    def of(tables: Tables, with_rows: bool, rows: Rows) -> "Conditionals":
        rows, lines = rows.merged(), 0
        holders: list[list[int]] = [[] for _ in rows.codes]
        for table, scope in enumerate(tables.scopes):
            for variable in scope:
                holders[variable].append(table)
        firsts = np.full((len(holders) * with_rows, len(rows.weights)), MISSING)
        cells, counts, widths = list[Ints](), [], []
        for variable, own in enumerate(holders):
            near, card = sorted({v for table in own for v in tables.scopes[table]} - {variable}), tables.cards[variable]
            known = np.flatnonzero(rows.codes[[variable, *near]].min(axis=0) != MISSING)
            examples, cases = kinds_of(rows.codes[near].take(known, axis=1))
            require_memory(
                32 * (sum(each.size for each in cells) + len(examples) * card * len(own)), "the pseudo-likelihood"
            )
            cells.append(
                np.stack([_cells(tables, table, variable, rows.codes, known[examples]) for table in own], axis=-1)
            )
            counts.append(
                np.bincount(cases * card + rows.codes[variable, known], rows.weights[known], len(examples) * card)
            )
            widths.append(np.full(len(examples), card))
            if with_rows:
                firsts[variable, known] = lines + cases * card
            lines += len(counts[-1])
        pointers = np.concatenate(
            [[0], *(np.full(len(each), len(own)) for each, own in zip(counts, holders, strict=True))]
        ).cumsum()
        terms = sparse.csr_array(
            (np.ones(pointers[-1]), np.concatenate(cells, axis=None), pointers), (lines, tables.first_cell[-1])
        )
        sizes = np.concatenate(widths)
        return Conditionals(terms, np.concatenate(counts), sizes.cumsum() - sizes, firsts, rows)

    def chances(self, logs: Floats) -> tuple[float, Floats, Floats]:
        """The log pseudo-likelihood; and of each line, its probability and its count less the expected one."""
        chances = self.terms @ logs
        residuals = np.empty(len(chances))
        return _normalise(chances, self.counts, self.starts, residuals), chances, residuals


def value_and_gradient(logs: Floats, conditionals: Conditionals) -> Floats:
    """In one array, so that parts add up. `logs` are the logarithms of the tables' cells."""
    value, _, residuals = conditionals.chances(logs)
    return np.concatenate([[value], conditionals.terms.T @ residuals])


def _cells(tables: Tables, table: int, variable: int, codes: Shorts, examples: Ints) -> Ints:
    """For each example and each state of the variable, the table's cell."""
    cells = np.zeros((len(examples), tables.cards[variable]), np.int64)
    for member in tables.scopes[table]:
        cells *= tables.cards[member]
        cells += np.arange(cells.shape[1]) if member == variable else codes[member, examples, None]
    return cells + tables.first_cell[table]


@kernel
def _normalise(logits: Floats, counts: Floats, starts: Ints, residuals: Floats) -> float:
    value = 0.0
    for case in range(len(starts)):
        lines = range(starts[case], starts[case + 1] if case + 1 < len(starts) else len(logits))
        top, total, seen = -math.inf, 0.0, 0.0
        for line in lines:
            top = max(top, logits[line])
        for line in lines:
            value += counts[line] * (logits[line] - top)
            logits[line] = elementary.exp(logits[line] - top)
            total, seen = total + logits[line], seen + counts[line]
        value -= seen * elementary.log(total)
        for line in lines:
            logits[line] /= total
            residuals[line] = counts[line] - seen * logits[line]
    return value
