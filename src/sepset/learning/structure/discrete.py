"""Scores of sets of discrete variables, from their counts."""

import math
from typing import NamedTuple

import numpy as np

from sepset.learning.structure.cache import holds
from sepset.learning.structure.counting import Packed, cells_of, count_sets
from sepset.runtime import elementary
from sepset.runtime.arrays import Floats, Ints
from sepset.runtime.compilation import inlined, kernel, subroutine, vector_kernel

LIKELIHOOD, BIC, BDEU, QNML = range(4)


class Criterion(NamedTuple):
    kind: int
    rows: float  # the sum of their weights
    sample_size: float  # BDeu's
    most_cells: int  # of a set that a search may go on to


@kernel
def count_and_score(criterion: Criterion, rows: Packed, members: Ints, changes: Floats) -> None:
    """One set at a time, so that its counts are still in the cache."""
    most = 1
    for listed in members:
        most = max(most, cells_of(rows.cards, listed))
    counts = np.empty(most * len(rows.totals))
    for number in range(len(members)):
        count_sets(rows, members[number : number + 1], counts)
        score_counts(criterion, rows.cards, members[number : number + 1], counts, changes[number : number + 1])


@kernel
def score_counts(criterion: Criterion, cards: Ints, members: Ints, counts: Floats, changes: Floats) -> None:
    """Fill in `Sets.changes` for the discrete variables, from what `count_sets` gives."""
    states = start = 0
    for card in cards:
        states += card
    sums, priors = np.empty(states), np.empty(states)
    complexities = np.empty(32)  # for each small number of states of the variable that joins
    for number in range(len(members)):
        listed = members[number]
        size, cells = listed[0], cells_of(cards, listed)
        totals = np.zeros(cells)
        first = 0
        for variable in range(len(cards)):
            for lane in range(first, first + cards[variable]):
                sums[lane], priors[lane] = 0.0, criterion.sample_size / (cells * cards[variable])
            first += cards[variable]
        own = -_complexity(criterion, cells)
        for cell in range(cells):
            row, start = counts[start : start + states], start + states
            for state in range(cards[0]):
                totals[cell] += row[state]
            if totals[cell]:
                own += _fit(criterion.kind, totals[cell], criterion.sample_size / cells)
                _add_fits(criterion.kind, row, priors, sums)

        for card in range(len(complexities)):
            complexities[card] = math.nan
        first = 0
        for variable in range(len(cards)):
            card, change = cards[variable], -math.inf
            if cells * card <= criterion.most_cells or not size:
                known = min(card, len(complexities) - 1)
                if math.isnan(complexities[known]):
                    complexities[known] = _complexity(criterion, cells * card)
                change = -own - complexities[known]
                complexities[len(complexities) - 1] = math.nan  # it stands for all larger numbers
                for lane in range(first, first + card):
                    change += sums[lane]
            if not holds(listed, variable):
                changes[number, variable] = change
            first += card

        stride = cells
        for place in range(1, size + 1):
            card = cards[listed[place]]
            stride //= card
            change = -own - _complexity(criterion, cells // card)
            for outer in range(0, cells, stride * card):
                for inner in range(outer, outer + stride):
                    total = 0.0
                    for state in range(card):
                        total += totals[inner + state * stride]
                    change += _fit(criterion.kind, total, criterion.sample_size * card / cells)
            changes[number, listed[place]] = change


@vector_kernel
def _add_fits(kind: int, counts: Floats, priors: Floats, sums: Floats) -> None:
    if kind == BDEU:
        for lane in range(len(counts)):
            sums[lane] += _fit(BDEU, counts[lane], priors[lane])
    else:
        for lane in range(len(counts)):
            sums[lane] += _log_likelihood(counts[lane])


@subroutine
def _fit(kind: int, count: float, prior: float) -> float:
    """One cell's term in f."""
    if kind != BDEU:
        return _log_likelihood(count)
    return math.lgamma(count + prior) - math.lgamma(prior) if count else 0.0


@inlined
def _log_likelihood(count: float) -> float:
    return count * elementary.log(count if count else 1.0)


@subroutine
def _complexity(criterion: Criterion, cells: int) -> float:
    """qNML's regret is by Szpankowski and Weinberger's approximation, as in its definition."""
    if criterion.kind == BIC:
        return cells * math.log(criterion.rows) / 2
    if criterion.kind != QNML or cells == 1:
        return 0.0
    share = cells / criterion.rows
    c = 0.5 + 0.5 * math.sqrt(1 + 4 / share)
    each = math.log(share) + (share + 2) * math.log(c) - 1 / c
    return criterion.rows * each - 0.5 * math.log(c + 2 / share)
