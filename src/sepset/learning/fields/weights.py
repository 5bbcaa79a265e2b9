"""The weights that tie attributes to labels, and their products with tokens."""

import copy
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from sepset.data.features import Entries, Tokens
from sepset.inference.chain.blocks import Block
from sepset.inference.chain.seams import Evidence
from sepset.learning.chunks import rule_out_others
from sepset.runtime.arrays import Floats, Ints, aligned_zeros, starts_of
from sepset.runtime.compilation import inlined, kernel, lean_kernel
from sepset.runtime.simd import WIDTH, add_product, cell, load, load_first, repeat, store
from sepset.runtime.threads import parallel_sum, serial_blas, spans

_WHOLE_SHARE = 0.15  # of a whole row's places; an attribute with so many labels is quicker with one
_SHARED_WORK = 2**20


class Pairs:
    """Where each (attribute, label) pair has its weight in one array.

    Attributes with many labels come first, each with a whole row that fills some vectors. The others have only
    their own pairs.
    """

    def __init__(self, used: Any, all_whole: bool = False) -> None:
        """`used` has an entry for each pair that needs a place, in compressed rows."""
        self._pattern, sizes = (used.indices, used.indptr), np.diff(used.indptr).astype(np.int64)
        self.width, self.count = used.shape
        self.stride = -(-self.count // WIDTH) * WIDTH
        whole = (sizes >= _WHOLE_SHARE * self.stride) | all_whole
        singles = starts_of(np.where(whole, 0, sizes)) + self.stride * np.count_nonzero(whole)
        starts = np.where(whole, self.stride * (whole.cumsum() - 1), singles[:-1])
        offsets = np.where(whole.repeat(sizes), used.indices, np.arange(used.nnz) - used.indptr[:-1].repeat(sizes))
        self.places, self.size = starts.repeat(sizes) + offsets, int(singles[-1])  # of those entries, and in all
        self.spans = np.column_stack([starts, np.where(whole, -1, sizes)])
        self.labels = np.zeros(self.size, np.int32)
        self.labels[self.places] = used.indices

    def matrix(self, weights: Floats) -> Any:
        """By attribute and label, without the zeros."""
        matrix = sparse.csr_array((weights[self.places], *self._pattern), (self.width, self.count), copy=True)
        matrix.eliminate_zeros()
        return matrix


class _Terms(NamedTuple):
    """For each token, its whole rows and then its single weights. Loops over these have few branches to guess."""

    starts: Ints  # two for each token
    places: Any
    labels: Any
    values: Floats  # empty if all are 1


class Design:
    """Tokens, tied to the places of their weights. For an array of tokens, all attributes must have whole rows."""

    def __init__(self, tokens: Tokens, pairs: Pairs) -> None:
        self._pairs, self._starts, rows = pairs, tokens.starts, tokens.rows
        self._rows = _Terms(*_terms_of(rows, pairs.spans, pairs.labels)) if isinstance(rows, Entries) else rows

    def mapped(self, function: Callable[[Floats], Floats]) -> "Design":
        """With other values. The function must keep 0 and 1."""
        rows, other = self._rows, copy.copy(self)
        other._rows = rows._replace(values=function(rows.values)) if isinstance(rows, _Terms) else function(rows)
        return other

    def evidence(self, weights: Floats, last: Floats, labels: Ints | None = None) -> Evidence:
        """The tokens' scores, with `last` at each sequence's end. A label that is not MISSING rules out all others."""
        return functools.partial(self._add_scores, weights, last, labels)

    def totals(self, shares: Floats) -> Floats:
        """For each place, the sum over tokens of the attribute's value times the label's share."""
        work = len(self._rows.places) if isinstance(self._rows, _Terms) else self._rows.size
        parts = 2 * int(np.clip(work // (16 * self._pairs.size + 1), 1, 4)) if 8 * work > _SHARED_WORK else 1
        return parallel_sum(functools.partial(self._totals, shares), spans(len(shares), -(-len(shares) // parts)))

    def _add_scores(self, weights: Floats, last: Floats, labels: Ints | None, block: Block, scores: Floats) -> None:
        rows, span, stride = self._rows, block.span, self._pairs.stride
        if isinstance(rows, _Terms):
            _write_scores(rows, span.start, weights, own := np.empty((span.stop - span.start, stride)))
        else:
            with serial_blas(rows[span].size * stride):
                own = rows[span] @ weights.reshape(-1, stride)[:, : self._pairs.count]
        _add_at_ends(self._starts[self._starts.searchsorted(span.start, "right") :], span.start, last, own)
        block.add(own, scores)
        if labels is not None:
            rule_out_others(labels[block.rows], scores)

    def _totals(self, shares: Floats, span: slice) -> Floats:
        totals = aligned_zeros(self._pairs.size)
        if isinstance(self._rows, _Terms):
            _add_totals(self._rows, span.start, shares[span], totals)
        else:
            totals.reshape(-1, self._pairs.stride)[:, : self._pairs.count] = self._rows[span].T @ shares[span]
        return totals


@kernel
def _terms_of(entries: Entries, spans: Ints, labels: Any) -> tuple[Ints, Any, Any, Floats]:
    size, ones = 0, True
    for entry in range(len(entries.values)):
        if entries.columns[entry] >= 0 and entries.values[entry] != 0:
            size += abs(spans[entries.columns[entry], 1])
            ones &= entries.values[entry] == 1
    starts, values = np.empty(2 * len(entries.starts) - 1, np.int64), np.empty(0 if ones else size)
    places, own_labels, size = np.empty(size, np.uint32), np.empty(size, np.uint32), 0
    for half in range(len(starts) - 1):
        starts[half] = size
        for entry in range(entries.starts[half // 2], entries.starts[half // 2 + 1]):
            if entries.columns[entry] >= 0 and entries.values[entry] != 0:
                first, count = spans[entries.columns[entry], 0], spans[entries.columns[entry], 1]
                for place in range(first, first + (count if half % 2 else -count)):
                    places[size], own_labels[size] = place, labels[place]
                    if not ones:
                        values[size] = entries.values[entry]
                    size += 1
    starts[-1] = size
    return starts, places, own_labels, values


@inlined
def _value(terms: _Terms, term: int) -> float:
    return cell(terms.values, term) if len(terms.values) else 1.0


@lean_kernel
def _write_scores(terms: _Terms, first_row: int, weights: Floats, scores: Floats) -> None:
    """Two vectors of labels at a time, where there are two."""
    stride = scores.shape[1]
    for row in range(len(scores)):
        bounds, own = terms.starts[2 * (first_row + row) :], scores[row]
        for first in range(0, stride, 2 * WIDTH):
            second, low, high = min(first + WIDTH, stride - WIDTH), repeat(0.0), repeat(0.0)
            for term in range(bounds[0], bounds[1]):
                place, value = cell(terms.places, term), repeat(_value(terms, term))
                low = add_product(low, load(weights, place + first), value)
                high = add_product(high, load(weights, place + second), value)
            store(own, first, low, WIDTH)
            store(own, second, high, WIDTH)
        for term in range(bounds[1], bounds[2]):
            own[cell(terms.labels, term)] += _value(terms, term) * weights[cell(terms.places, term)]


@lean_kernel
def _add_at_ends(starts: Ints, first_row: int, last: Floats, scores: Floats) -> None:
    """`starts` are those after the first row."""
    before = first_row
    for start in starts:
        if start > first_row + len(scores):
            break
        for label in range(len(last) if start > before else 0):
            scores[start - 1 - first_row, label] += last[label]
        before = start


@lean_kernel
def _add_totals(terms: _Terms, first_row: int, shares: Floats, totals: Floats) -> None:
    count = shares.shape[1]
    for row in range(len(shares)):
        bounds, own = terms.starts[2 * (first_row + row) :], shares[row]
        for first in range(0, count, WIDTH):
            some = load_first(own, first, count - first)
            for term in range(bounds[0], bounds[1]):
                place = cell(terms.places, term) + first
                store(totals, place, add_product(load(totals, place), some, repeat(_value(terms, term))), WIDTH)
        for term in range(bounds[1], bounds[2]):
            totals[cell(terms.places, term)] += _value(terms, term) * own[cell(terms.labels, term)]
