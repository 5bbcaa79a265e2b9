"""rating = mean + user's bias + item's bias + user's factors · item's factors + noise, by variational Bayes.

Each user and each item has a Gaussian posterior over its bias and factors. The priors' variances are learned too,
so there is no penalty to tune, and needless factors die away.
"""

import dataclasses
import math
from typing import Any

import numpy as np
from scipy import linalg, sparse
from sklearn.utils.extmath import randomized_svd

from sepset.learning.factors.posteriors import posteriors, second_moments, unpacked
from sepset.runtime.arrays import Floats, Ints
from sepset.runtime.sparse import row_view
from sepset.runtime.threads import parallel_map, spans

_LEAST_VARIANCE = 1e-8  # of the ratings' own
_CHUNK_CELLS = 2**17


@dataclasses.dataclass
class Side:
    """Users, or items. Along the axis of factors, the bias comes first."""

    means: Floats
    covariances: Floats
    prior: Floats  # variances
    log_determinant: float = 0.0  # the sum of the covariances'

    @property
    def second_moment(self) -> Floats:
        return self.means.T @ self.means / len(self.means) + self.covariances.mean(axis=0)

    def mapped(self, matrix: Floats) -> "Side":
        """With the factors changed by a matrix, and the prior that then suits them best."""
        full = linalg.block_diag(np.ones((1, 1)), matrix)
        covariances = np.einsum("ai,nij,bj->nab", full, self.covariances, full, optimize=True, order="C")
        log_determinant = self.log_determinant + 2 * len(self.means) * np.linalg.slogdet(matrix).logabsdet
        side = Side(self.means @ full.T, covariances, self.prior, log_determinant)
        side.prior = np.maximum(side.second_moment.diagonal(), _LEAST_VARIANCE)
        return side

    def divergence(self) -> float:
        """From the prior."""
        each = (self.second_moment.diagonal() / self.prior + np.log(self.prior) - 1).sum()
        return float(len(self.means) * each - self.log_determinant) / 2


@dataclasses.dataclass
class Factorisation:
    users: Side
    items: Side
    noise: float


class Ratings:
    """Standardised ratings. A pair may be rated more than once."""

    def __init__(self, users: Ints, items: Ints, values: Floats, shape: tuple[int, int], size: int) -> None:
        self._count, self._squares, self._size = len(values), float(np.square(values).sum()), size
        self._totals = sparse.csr_array((values, (users, items)), shape)
        self.counts = sparse.csr_array((np.ones(len(values)), (users, items)), shape)
        self._by_user = self._chunks(self.counts, self._totals)
        self._by_item = self._chunks(self.counts.T.tocsr(), self._totals.T.tocsr())

    def start(self, generator: np.random.Generator) -> Factorisation:
        """Items start on the leading singular vectors."""
        (users, items), size = self.counts.shape, self._size
        axes = randomized_svd(self._totals, size, n_iter=3, random_state=generator.integers(2**31))[2]
        means = np.zeros((items, size + 1))
        means[:, 1 : len(axes) + 1] = axes.T * math.sqrt(items)
        variances = np.append(0.25, np.ones(size))
        sides = (
            Side(at, np.zeros((len(at), size + 1, size + 1)), variances) for at in (np.zeros((users, size + 1)), means)
        )
        return Factorisation(*sides, 0.5)  # type: ignore[call-arg, arg-type]

    def step(self, model: Factorisation) -> tuple[float, Factorisation]:
        """Returns the lower bound on the log evidence, for each rating, of the new model."""
        users, _ = self._updated(self._by_user, model.users.prior, model.items, model.noise)
        items, error = self._updated(self._by_item, model.items.prior, users, model.noise)
        noise = max(error / self._count, _LEAST_VARIANCE)
        # Only the factors' product counts. The best basis has white items and uncorrelated users (Ilin and Raiko).
        root = np.linalg.cholesky(items.second_moment[1:, 1:])
        axes = np.linalg.eigh(root.T @ users.second_moment[1:, 1:] @ root)[1][:, ::-1]
        users, items = users.mapped((root @ axes).T), items.mapped(np.linalg.inv(root @ axes))
        bound = (
            -(self._count * math.log(2 * math.pi * noise) + error / noise) / 2 - users.divergence() - items.divergence()
        )
        return bound / self._count, Factorisation(users, items, noise)

    def _chunks(self, counts: Any, totals: Any) -> list[tuple[Any, Any]]:
        size = min(max(_CHUNK_CELLS // (self._size + 2) ** 2, 1), max(counts.shape[0] * 2**14 // self._count, 1))
        return [(row_view(counts, span), row_view(totals, span)) for span in spans(counts.shape[0], size)]

    def _updated(self, chunks: list[Any], prior: Floats, other: Side, noise: float) -> tuple[Side, float]:
        """One side given the other, and the expected sum of squared errors."""
        moments, padded = second_moments(other.means, other.covariances), np.insert(other.means, 0, 1.0, axis=1)
        design = np.delete(np.arange(self._size + 2), 1)  # of (1, bias, factors), what this side multiplies

        def of_chunk(chunk: tuple[Any, Any]) -> tuple[Floats, Floats, float, float]:
            sums, products = unpacked(chunk[0] @ moments, self._size + 2), chunk[1] @ padded
            grams, pulls = sums[:, design[:, None], design], products[:, design] - sums[:, design, 1]
            means, covariances, log_determinants = posteriors(grams / noise + np.diag(1 / prior), pulls / noise)
            fit = (
                np.einsum("nij,nij", grams, covariances + means[:, :, None] * means[:, None, :])
                - 2 * (means * pulls).sum()
            )
            return means, covariances, -log_determinants.sum(), fit + (sums[:, 1, 1] - 2 * products[:, 1]).sum()

        means, covariances, log_determinants, errors = zip(*parallel_map(of_chunk, chunks), strict=True)
        side = Side(np.concatenate(means), np.concatenate(covariances), prior, sum(log_determinants))
        return side, self._squares + sum(errors)
