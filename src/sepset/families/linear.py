"""Observations whose log-likelihood is a matrix product: natural parameters times sufficient statistics."""

import functools
import math
from typing import Any

import numpy as np

from sepset.families.observations import Observations
from sepset.families.statistics import Totals
from sepset.runtime.arrays import Floats, Ints, constant
from sepset.runtime.compilation import vector_kernel
from sepset.runtime.errors import DataError, ModelError
from sepset.runtime.simd import WIDTH, add_product, load_first, repeat, store

_SKETCH_COLUMNS = 128


class LinearObservations(Observations):
    """T(x) is worked out once, with zeros for missing cells."""

    def __init__(self, family: Any, rows: Floats, complete: bool) -> None:
        super().__init__(family, rows, complete)
        values = rows[None] if family.support.rank else np.ascontiguousarray(rows.T)
        with np.errstate(invalid="ignore"):
            terms = np.asarray(family.sufficient_statistics(values), np.float64)
        if terms.shape != (*values.shape[:2], len(family.domain)):
            raise ModelError(
                f"{family.family_name}.sufficient_statistics must return its {len(family.domain)} statistics "
                "along a new last axis"
            )
        if not complete:
            terms = np.where(self._counted[:, :, None] > 0, terms, 0.0)
        self._terms = constant(terms.swapaxes(1, 2).reshape(len(terms) * len(family.domain), len(rows)))

    def add_exponents(self, members: Any, scores: Floats) -> None:
        natural = members.natural_parameters.reshape(len(scores), -1)
        if not np.isfinite(natural).all():  # on the boundary
            terms = self._terms.T.reshape(len(self.rows), len(self._counted), -1)
            for component, score in enumerate(scores):
                score += np.where(self._counted.T > 0, members[component]._exponent(terms), 0.0).sum(axis=1)
            return
        _add_product(constant(natural), self._terms, scores)
        log_partitions = members.log_partition(members.natural_parameters).reshape(len(scores), -1)
        if self.complete:
            scores -= log_partitions.sum(axis=1, keepdims=True)
        else:
            _add_product(constant(-log_partitions), self._counted, scores)

    def statistics(self, weights: Floats, members: Any) -> Totals[Any]:
        columns = len(self._terms) // len(self.family.domain)
        weight = weights.sum(axis=1)[:, None].repeat(columns, 1) if self.complete else _dots(weights, self._counted)
        total = _dots(weights, self._terms).reshape(len(weights), columns, -1)
        statistics = Totals(self.family, weight, total)
        return statistics[:, 0] if self.family.support.rank else statistics

    def features(self, generator: np.random.Generator) -> Floats:
        """Above a bound, spreads mostly grow with the mean, and k-means would only split the highest cluster."""
        support = self.family.support
        if not support.rank and math.isfinite(support.lower) and math.isinf(support.upper):
            return self.family._evenly_spread(self.rows - support.lower)
        return np.where(self._counted.repeat(len(self.family.domain), axis=0) > 0, self._terms, math.nan).T

    @functools.cached_property
    def _counted(self) -> Floats:
        """Where a value is whole. Vectors that are missing in part are for a subclass to count."""
        if not self.family.support.rank:
            return constant(self.exposure)
        whole = ~np.isnan(self.rows).any(axis=1)
        if type(self) is LinearObservations and (self.exposure[0] > whole).any():
            raise DataError(f"{self.family.family_name} cannot sum out part of a vector; a row must have all or none")
        return constant(whole[None])


class PartedObservations(LinearObservations):
    """Vectors of shares, of which the missing ones can be lumped together. The family's `_given_part` says how."""

    def __init__(self, family: Any, rows: Floats, complete: bool) -> None:
        super().__init__(family, rows, complete)
        self._parted = np.flatnonzero([] if complete else ~np.isnan(rows).all(axis=1) & (self._counted[0] == 0))
        self.needs_members = len(self._parted) > 0

    def add_exponents(self, members: Any, scores: Floats) -> None:
        super().add_exponents(members, scores)
        if len(self._parted):
            scores[:, self._parted] += members._given_part(self.rows[self._parted]).log_prob

    def statistics(self, weights: Floats, members: Any) -> Totals[Any]:
        statistics = super().statistics(weights, members)
        if not len(self._parted):
            return statistics
        members = self.family._broadcast((len(weights),)) if members is None else members
        shares, expected = weights[:, self._parted], members._given_part(self.rows[self._parted]).statistics
        return statistics + Totals(self.family, shares.sum(axis=1), np.einsum("kn,kns->ks", shares, expected))

    def conditional_moments(self, members: Any) -> tuple[Floats, Floats | None]:
        means = members.mean[:, None, :].repeat(len(self.rows), axis=1)
        means[:, self._parted] = members._given_part(self.rows[self._parted]).cells
        return means, None

    def features(self, generator: np.random.Generator) -> Floats:
        return np.asarray(np.sqrt(self.rows / np.maximum(self.exposure.T, 1)))


class SparseObservations(Observations):
    """Statistics that are mostly zero, as compressed rows: counts of words, or the indicators of categories."""

    def __init__(self, family: Any, rows: Any, complete: bool, terms: Any = None) -> None:
        super().__init__(family, rows, complete)
        self._terms = rows if terms is None else terms
        starts, places = self._terms.indptr.astype(np.int64), self._terms.indices.astype(np.int32, copy=False)
        self._arrays = starts, np.require(places, requirements=["C", "W"]), constant(self._terms.data)

    def add_exponents(self, members: Any, scores: Floats) -> None:
        table, log_partitions = _coefficients(members)
        _add_sparse_product(table, *self._arrays, scores, np.empty(WIDTH))
        scores -= log_partitions[:, None]

    def statistics(self, weights: Floats, members: Any) -> Totals[Any]:
        total = np.zeros((len(weights), self._terms.shape[1]))
        _add_sparse_totals(weights, *self._arrays, total)
        if self.family.support.rank:
            return Totals(self.family, weights.sum(axis=1), total)
        columns = self.rows.shape[1]
        weight = weights.sum(axis=1)[:, None].repeat(columns, 1) if self.complete else weights @ self.exposure.T
        return Totals(self.family, weight, total.reshape(len(weights), columns, -1))

    def features(self, generator: np.random.Generator) -> Floats:
        """Roots of counts, or of a vector's shares; in many dimensions, a random projection of them."""
        totals = np.maximum(self._terms.sum(axis=1), 1)[:, None] if self.family.support.rank else 1.0
        terms = self._terms.multiply(1 / totals).sqrt().tocsr()
        if terms.shape[1] <= _SKETCH_COLUMNS:
            return np.asarray(terms.toarray())
        return np.asarray(terms @ generator.standard_normal((terms.shape[1], _SKETCH_COLUMNS), np.float32))


class SparseCounts(SparseObservations):
    """Rows that come as a sparse matrix, for families in which T(x) = x and h(0) = 1."""

    def add_exponents(self, members: Any, scores: Floats) -> None:
        if np.isfinite(_coefficients(members)[1]).all():
            super().add_exponents(members, scores)
        else:  # a probability of 1 makes a zero impossible
            LinearObservations(self.family, self.rows.toarray(), True).add_exponents(members, scores)

    @functools.cached_property
    def log_carrier(self) -> Floats:
        return np.asarray(self.family._sparse_log_carrier(self.rows))

    @functools.cached_property
    def exposure(self) -> Floats:
        """A multinomial row draws once for each of its counts."""
        return np.asarray(self.rows.sum(axis=1))[None] if self.family.support.rank else np.ones(self.rows.shape[::-1])


def _coefficients(members: Any) -> tuple[Floats, Floats]:
    """η with components in the lanes, and each component's A. Every chunk of rows needs them, so they are kept."""
    if "_coefficients" not in vars(members):
        count = members.batch_shape[0]
        natural = members.natural_parameters.reshape(count, -1)
        table = natural.T.flatten()
        vars(members)["_coefficients"] = (
            table,
            members.log_partition(members.natural_parameters).reshape(count, -1).sum(1),
        )
    return vars(members)["_coefficients"]


def _dots(weights: Floats, terms: Floats) -> Floats:
    totals = np.empty((len(weights), len(terms)))
    _write_dots(weights, terms, totals)
    return totals


@vector_kernel
def _write_dots(weights: Floats, terms: Floats, totals: Floats) -> None:
    for term in range(len(terms)):
        for component in range(len(weights)):
            total = 0.0
            for row in range(terms.shape[1]):
                total += weights[component, row] * terms[term, row]
            totals[component, term] = total


@vector_kernel
def _add_product(coefficients: Floats, terms: Floats, scores: Floats) -> None:
    """Four terms at a time, which saves most loads and stores of the scores."""
    fours = len(terms) // 4 * 4
    for term in range(0, fours, 4):
        a, b, c, d = terms[term], terms[term + 1], terms[term + 2], terms[term + 3]
        for component in range(len(scores)):
            score, factors = scores[component], coefficients[component, term:]
            p, q, r, s = factors[0], factors[1], factors[2], factors[3]
            for row in range(len(score)):
                score[row] += p * a[row] + q * b[row] + r * c[row] + s * d[row]
    for term in range(fours, len(terms)):
        for component in range(len(scores)):
            score, a, p = scores[component], terms[term], coefficients[component, term]
            for row in range(len(score)):
                score[row] += p * a[row]


@vector_kernel
def _add_sparse_product(
    table: Floats, starts: Ints, places: Ints, values: Floats, scores: Floats, lanes: Floats
) -> None:
    count = len(scores)
    for row in range(scores.shape[1]):
        for first in range(0, count, WIDTH):
            total = repeat(0.0)
            for entry in range(starts[row], starts[row + 1]):
                if values[entry] != 0:  # a stored zero must not meet an infinite parameter
                    total = add_product(
                        total, repeat(values[entry]), load_first(table, places[entry] * count + first, count - first)
                    )
            store(lanes, 0, total, WIDTH)
            for lane in range(min(WIDTH, count - first)):
                scores[first + lane, row] += lanes[lane]


@vector_kernel
def _add_sparse_totals(weights: Floats, starts: Ints, places: Ints, values: Floats, totals: Floats) -> None:
    for row in range(weights.shape[1]):
        own_places, own_values = places[starts[row] : starts[row + 1]], values[starts[row] : starts[row + 1]]
        for component in range(len(weights)):
            total, weight = totals[component], weights[component, row]
            if weight != 0:
                for entry in range(len(own_places)):
                    total[np.uint32(own_places[entry])] += weight * own_values[entry]
