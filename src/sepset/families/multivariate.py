"""Densities and moments of multivariate Gaussians, over many rows that may have missing cells.

Under each component, a row's missing cells are filled with their conditional mean. The density of the observed
cells is then that of the filled row, divided by the peak of the conditional density.
"""

import functools
import math
from typing import Any

import numpy as np

from sepset.families.centred import ROUNDING, gap
from sepset.families.observations import Observations
from sepset.families.statistics import Moments
from sepset.runtime.arrays import Floats, Ints, constant
from sepset.runtime.compilation import lean_kernel, vector_kernel
from sepset.runtime.matrices import add_to, factorise, four_products, invert, invert_factor
from sepset.runtime.simd import WIDTH, add_product, load, load_first, repeat, store
from sepset.runtime.threads import parallel_map, spans

_BLOCK = 48  # rows whose outer products are summed in registers; two such blocks fit the first cache
_LOG_TWO_PI = math.log(2 * math.pi)
_CHUNK_CELLS = 2**16


class Whitening:
    """For a flat list of Gaussians: the lower triangular W with Σ⁻¹ = WᵀW, and the log density at the mean."""

    def __init__(self, mean: Floats, covariance: Floats) -> None:
        size = mean.shape[-1]
        self.means = np.array(mean, order="C").reshape(-1, size)
        factors = np.array(covariance, order="C").reshape(-1, size, size)
        self.matrices, self.peaks = np.empty(factors.shape), np.empty(len(factors))
        self.dependent = np.empty(len(factors), np.int64)  # the first column that the others determine, or -1
        self.sound = _whiten(self.means, factors, self.matrices, self.peaks, self.dependent)

    @functools.cached_property
    def precisions(self) -> Floats:
        return self.matrices.mT @ self.matrices


class GaussianObservations(Observations):
    needs_members = True

    def __init__(self, family: Any, rows: Floats, complete: bool) -> None:
        super().__init__(family, constant(rows), complete)

    def add_exponents(self, members: Any, scores: Floats) -> None:
        whitening = members.whitening
        if self.complete:
            _add_log_densities(self._tiles, whitening.means, whitening.matrices, whitening.peaks, scores, self._lanes())
            return
        for component in range(len(scores)):
            one = slice(component, component + 1)
            rows, conditional_peaks, _ = self._filled(whitening, component)
            arguments = whitening.means[one], whitening.matrices[one], whitening.peaks[one]
            _add_log_densities(_tiled(rows), *arguments, scores[one], self._lanes())
            scores[component] -= conditional_peaks

    def statistics(self, weights: Floats, members: Any) -> Moments:
        if self.complete:
            return Moments(self.family, *weighted_moments(self.rows, weights))
        weights, parts = weights * self.exposure, []
        for component in range(len(weights)):
            rows, _, hidden_scatter = self._filled(members.whitening, component, weights[component])
            weight, centre, spread = weighted_moments(constant(rows), weights[component : component + 1])
            parts.append((weight, centre, spread + hidden_scatter / (weight[0] or 1.0)))
        return Moments(self.family, *map(np.concatenate, zip(*parts, strict=True)))

    def first_statistics(self, weights: Floats) -> Any:
        return self.family.cell_family.observe(self.rows, self.complete).statistics(weights, None)

    def conditional_moments(self, members: Any) -> tuple[Floats, Floats]:
        means, variances = np.zeros((2, len(members.mean), *self.rows.shape))
        for component, variance in enumerate(variances):
            means[component] = self._filled(members.whitening, component, variances=variance)[0]
        return means, variances

    def _filled(
        self, whitening: Whitening, component: int, weights: Floats | None = None, variances: Floats | None = None
    ) -> tuple[Floats, Floats, Floats]:
        """The filled rows, their conditional log peaks, and the weighted sum of their conditional covariances."""
        rows, size = self.rows.copy(), self.rows.shape[1]
        peaks, scatter = np.zeros(len(rows)), np.zeros((size, size))
        wanted = np.empty((0, size)) if variances is None else variances
        weights = np.zeros(len(rows)) if weights is None else weights
        model = whitening.means[component], whitening.precisions[component]
        _fill(rows, *self._patterns, *model, weights, peaks, scatter, wanted, np.empty((3, size, size)))
        return rows, peaks, scatter

    @functools.cached_property
    def _patterns(self) -> tuple[Ints, Ints, Ints, Ints]:
        """Rows grouped by their missing cells: the rows, where each group starts, and the same for the cells."""
        missing = np.isnan(self.rows)
        rows = np.flatnonzero(missing.any(axis=1))
        keys = np.packbits(missing[rows], axis=1)
        rows = rows[np.lexsort(keys.T)]
        changes = np.append(True, (missing[rows[1:]] != missing[rows[:-1]]).any(axis=1))[: len(rows)]
        patterns = missing[rows[changes]]
        cell_starts = np.append(0, np.cumsum(patterns.sum(axis=1)))
        return rows, np.append(np.flatnonzero(changes), len(rows)), np.nonzero(patterns)[1].copy(), cell_starts

    @functools.cached_property
    def _tiles(self) -> Floats:
        return _tiled(self.rows)

    def _lanes(self) -> Floats:
        return np.empty((self.rows.shape[1] + 1) * WIDTH)


def weighted_moments(rows: Floats, weights: Floats) -> tuple[Floats, Floats, Floats]:
    """The total weight, the mean and the covariance of the rows, for each row of weights."""
    count, size = len(weights), rows.shape[1]
    wide = -(-size // WIDTH) * WIDTH
    weight, centre, spread = np.empty(count), np.empty((count, size)), np.empty((count, size, size))
    scratch = np.zeros((2 * _BLOCK + size + 4, wide))
    _write_moments(rows, weights, weight, centre, spread, scratch, np.empty(len(rows) + 1, np.int64))
    return weight, centre, spread


def broadcast_log_prob(whitening: Whitening, batch: tuple[int, ...], x: Floats) -> Floats:
    """Along the axes where both members and rows vary they are paired; along the others, all meet all."""
    shape, size = np.broadcast_shapes(batch, x.shape[:-1]), x.shape[-1]
    members = np.arange(math.prod(batch)).reshape((1,) * (len(shape) - len(batch)) + batch)
    x = x.reshape((1,) * (len(shape) + 1 - x.ndim) + x.shape)
    kinds = [2 if ours == 1 else 1 if theirs == 1 else 0 for ours, theirs in zip(members.shape, x.shape, strict=False)]
    order = np.argsort(kinds, kind="stable").tolist()
    pairs, components, count = (math.prod(shape[at] for at in order if kinds[at] == kind) for kind in range(3))
    members = members.transpose(order).reshape(pairs, components)
    rows, scores = x.transpose(*order, -1).reshape(pairs, count, size), np.empty((pairs, components, count))

    def score(task: tuple[int, slice]) -> None:
        pair, span = task
        part, own = np.zeros((components, span.stop - span.start)), members[pair]
        arguments = whitening.means[own], whitening.matrices[own], whitening.peaks[own]
        _add_log_densities(_tiled(rows[pair, span]), *arguments, part, np.empty((size + 1) * WIDTH))
        scores[pair, :, span] = part

    chunks = spans(count, max(_CHUNK_CELLS // size, 1024))
    parallel_map(score, [(pair, span) for pair in range(pairs) for span in chunks], len(chunks))
    return scores.reshape([shape[at] for at in order]).transpose(np.argsort(order))


def _tiled(rows: Floats) -> Floats:
    """The cells by tile of WIDTH rows, then by column, then by row."""
    tiles = np.empty((-(-len(rows) // WIDTH), rows.shape[1], WIDTH))
    _write_tiles(constant(rows), tiles)
    return tiles


@lean_kernel
def _write_tiles(rows: Floats, tiles: Floats) -> None:
    for tile in range(len(tiles)):
        for lane in range(WIDTH):
            row = rows[min(tile * WIDTH + lane, len(rows) - 1)]
            for column in range(len(row)):
                tiles[tile, column, lane] = row[column]


@lean_kernel
def _whiten(means: Floats, factors: Floats, matrices: Floats, peaks: Floats, dependent: Ints) -> bool:
    """Whether every covariance is positive definite, by more than the rounding of its mean."""
    sound, size = True, means.shape[1]
    for member in range(len(means)):
        for column in range(size):
            least = math.sqrt(ROUNDING) * abs(means[member, column]) + 1e-150
            sound &= math.sqrt(max(factors[member, column, column], 0.0)) > least
        dependent[member] = factorise(factors[member], size)
        if dependent[member] < 0:
            peaks[member] = -size * _LOG_TWO_PI / 2 - invert_factor(factors[member], size, matrices[member])
        sound &= dependent[member] < 0
    return sound


@lean_kernel
def _add_log_densities(
    tiles: Floats, means: Floats, matrices: Floats, peaks: Floats, scores: Floats, lanes: Floats
) -> None:
    size, count = means.shape[1], scores.shape[1]
    for component in range(len(scores)):
        mean, matrix = means[component], matrices[component]
        for tile in range(len(tiles)):
            for column in range(size):
                offsets = load(tiles, (tile * size + column) * WIDTH) - mean[column]
                store(lanes, column * WIDTH, offsets, WIDTH)
            squares = repeat(0.0)
            for first in range(0, size, 4):
                left = size - first
                a, b, c, d = four_products(matrix, first * size, size, 1, left, lanes, 0, WIDTH, min(first + 4, size))
                squares = add_product(squares, a, a)
                squares = add_product(squares, b, b) if left > 1 else squares
                squares = add_product(squares, c, c) if left > 2 else squares
                squares = add_product(squares, d, d) if left > 3 else squares
            densities = add_product(repeat(peaks[component]), squares, repeat(-0.5))
            if (tile + 1) * WIDTH <= count:
                add_to(scores, component * count + tile * WIDTH, densities, 1.0)
            else:
                store(lanes, size * WIDTH, densities, WIDTH)
                for row in range(tile * WIDTH, count):
                    scores[component, row] += lanes[size * WIDTH + row - tile * WIDTH]


@lean_kernel
def _write_moments(
    rows: Floats, weights: Floats, totals: Floats, centres: Floats, spreads: Floats, scratch: Floats, picks: Ints
) -> None:
    """Two passes over the rows of any weight. The first starts from the heaviest, so that ties have no spread."""
    size, wide = rows.shape[1], scratch.shape[1]
    plain, weighted = scratch[:_BLOCK], scratch[_BLOCK : 2 * _BLOCK]
    centre, sums = scratch[2 * _BLOCK], scratch[2 * _BLOCK + 1 :]
    for component in range(len(weights)):
        shares, count, total, heaviest, most = weights[component], 0, 0.0, 0, 0.0
        for row in range(len(rows)):
            picks[count] = row
            count += shares[row] != 0
            total += shares[row]
            if shares[row] > most:
                heaviest, most = row, shares[row]
        for column in range(size):
            centre[column] = rows[heaviest, column] if count else 0.0
        for first in range(0, size, WIDTH):
            origin, offset, used = load(centre, first), repeat(0.0), size - first
            for at in range(count):
                cells = load_first(rows, picks[at] * size + first, used)
                offset = add_product(offset, cells - origin, repeat(shares[picks[at]]))
            store(centre, first, add_product(origin, offset, repeat(1 / total if count else 0.0)), used)
        for start in range(0, sums.size, WIDTH):
            store(sums, start, repeat(0.0), WIDTH)
        for block in range(0, count, _BLOCK):
            length = min(_BLOCK, count - block)
            for at in range(length):
                row = picks[block + at]
                for first in range(0, size, WIDTH):
                    cells = load_first(rows, row * size + first, size - first) - load(centre, first)
                    store(plain, at * wide + first, cells, WIDTH)
                    store(weighted, at * wide + first, cells * shares[row], WIDTH)
            for first in range(0, size, WIDTH):
                for top in range(first, size, 4):
                    products = four_products(weighted, top, 1, wide, size - top, plain, first, wide, length)
                    for down in range(4):
                        add_to(sums, (top + down) * wide + first, products[down], 1.0)
        totals[component] = total
        for row in range(size):
            centres[component, row] = centre[row]
            for column in range(row + 1):
                spreads[component, row, column] = spreads[component, column, row] = sums[row, column] / (total or 1.0)


@vector_kernel
def _fill(
    rows: Floats,
    members: Ints,
    member_starts: Ints,
    cells: Ints,
    cell_starts: Ints,
    mean: Floats,
    precision: Floats,
    weights: Floats,
    peaks: Floats,
    scatter: Floats,
    variances: Floats,
    scratch: Floats,
) -> None:
    """The missing cells' conditional covariance is the inverse of their block of the precision."""
    covariance, pulls = scratch[0], scratch[2, 0]
    for pattern in range(len(member_starts) - 1):
        hidden = cells[cell_starts[pattern] : cell_starts[pattern + 1]]
        count, weight = len(hidden), 0.0
        for a in range(count):
            for b in range(a + 1):
                covariance[a, b] = precision[hidden[a], hidden[b]]
        peak = (invert(covariance, count, scratch[1]) - count * _LOG_TWO_PI) / 2
        for row in members[member_starts[pattern] : member_starts[pattern + 1]]:
            x = rows[row]
            for a in range(count):
                x[hidden[a]] = mean[hidden[a]]
            for a in range(count):
                links, pull = precision[hidden[a]], 0.0
                for column in range(len(x)):
                    pull += links[column] * gap(x[column], mean[column])
                pulls[a] = pull
            for a in range(count):
                shift = 0.0
                for b in range(count):
                    shift += covariance[a, b] * pulls[b]
                x[hidden[a]] -= shift
                if len(variances):
                    variances[row, hidden[a]] = covariance[a, a]
            peaks[row] = peak
            weight += weights[row]
        for a in range(count):
            for b in range(count):
                scatter[hidden[a], hidden[b]] += weight * covariance[a, b]
