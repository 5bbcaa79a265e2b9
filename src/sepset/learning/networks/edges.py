"""A pairwise Markov network's edges, by pseudo-likelihood with an L1 penalty on each edge as a whole.

States are coded by contrasts of mean zero and variance one, so that all edges are on one scale. Between balanced
binary variables an edge's size is then the Ising model's coupling.
"""

import functools
import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import linalg, sparse

from sepset.learning.networks.markov import PRIOR_PRECISION, fit_markov, marginal_shares, refuse_continuous
from sepset.learning.networks.pseudolikelihood import Conditionals, value_and_gradient
from sepset.learning.networks.sample import Sample
from sepset.learning.networks.statistics import Tables
from sepset.learning.networks.training import Stopping
from sepset.learning.partitions import Partitions
from sepset.learning.structure.rules import Rules
from sepset.model.networks import MarkovNetwork
from sepset.runtime.arrays import MISSING, Floats, Ints
from sepset.runtime.errors import NotConverged, warn
from sepset.runtime.memory import require_memory
from sepset.runtime.progress import Progress
from sepset.runtime.threads import spans

_MOST_ROUNDS, _MOST_STEPS = 40, 2000
_SETTLED = 0.02  # of a gradient's standard error
_BLOCK_CELLS = 2**20

Edge = tuple[int, int]


def learn_markov(
    sample: Sample,
    rules: Rules,
    l1: float | None,
    prior_weight: float,
    stopping: Stopping,
    generator: np.random.Generator,
) -> MarkovNetwork:
    """Without `l1`, a mild penalty finds candidates, and a second one, scaled by their unpenalised sizes, keeps those
    that pass the extended BIC. The edges that are left are fitted afresh."""
    refuse_continuous(sample)
    count, weight, lasso = len(sample.cards), max(sample.summary.weight, 2.0), _Lasso(sample)
    required = rules.required | rules.required.T
    allowed = np.triu((rules.allowed & rules.allowed.T | required) & (lasso.freedom > 0))
    mild = 2 * (np.sqrt(lasso.freedom) - 1 + math.sqrt(1 + 1.5 * math.log(count))) / math.sqrt(weight)
    penalties = np.where(required, 0.0, mild if l1 is None else l1 * np.sqrt(lasso.freedom))
    edges: list[Edge] = []
    with Progress("Finding edges", _MOST_ROUNDS) as progress:
        for _ in range(_MOST_ROUNDS):
            tried, edges = edges, list(lasso.solve({edge: penalties[edge] for edge in edges}))
            excess = np.where(allowed, lasso.slopes() - penalties - 4 * _SETTLED / math.sqrt(weight) * ~required, -1.0)
            excess[tuple(np.array(tried, np.int64).reshape(-1, 2).T)] = -1.0
            best = np.argsort(-excess.round(9), axis=None, kind="stable")[: max(count, len(edges) // 2)]
            if not (fresh := [divmod(pair, count) for pair in best.tolist() if excess.flat[pair] >= 0]):
                break
            edges = sorted(edges + fresh)
            progress.advance(1)
        else:
            warn(
                f"edges were still being found after {_MOST_ROUNDS} rounds; a higher penalty (l1) ends sooner",
                NotConverged,
            )
    if l1 is None:
        prices = np.where(required, 0.0, 2 * (lasso.freedom * math.log(weight) + 2 * math.log(count)) / weight)
        edges = list(
            lasso.solve({edge: prices[edge] / size for edge, size in lasso.solve(dict.fromkeys(edges, 0.0)).items()})
        )
    edges = sorted({*edges, *((one, other) for one, other in np.argwhere(np.triu(required)).tolist())})
    return fit_markov(sample, None, edges, prior_weight, stopping, generator, "edges by pseudo-likelihood with L1; ")


class _Lasso:
    """It keeps each solution, for its `slopes` and as the start of the next."""

    _parts: Partitions[Conditionals]
    _logs: Floats

    def __init__(self, sample: Sample) -> None:
        self._sample, shares = sample, marginal_shares(sample)
        require_memory(32 * int(sample.cards.sum()) ** 2, "comparing all pairs of states")
        self._contrasts = [linalg.null_space(np.sqrt(p)[None]) / np.sqrt(p)[:, None] for p in shares]
        self._solution: dict[tuple[int, ...], Floats] = {
            (v,): (p * np.log(p)) @ self._contrasts[v] for v, p in enumerate(shares)
        }
        self.freedom = np.outer(sample.cards - 1, sample.cards - 1)

    def solve(self, penalties: Mapping[Edge, float]) -> dict[Edge, float]:
        """The size of each of these edges that is not zero at the optimum. By FISTA, with restarts."""
        weight, count = self._sample.summary.weight, len(self._contrasts)
        scopes: list[tuple[int, ...]] = [*((v,) for v in range(count)), *penalties]
        blocks = [
            *self._contrasts,
            *(np.kron(self._contrasts[one], self._contrasts[other]) for one, other in penalties),
        ]
        basis, sizes = _along_diagonal(blocks), [block.shape[1] for block in blocks]
        owners, prices = np.arange(len(scopes)).repeat(sizes), np.array([0.0] * count + list(penalties.values()))
        self._parts = self._sample.parts.map(
            functools.partial(Conditionals.of, Tables(self._sample.scope, scopes), True)
        ).kept(0)

        def loss(point: Floats) -> tuple[float, Floats]:
            found = self._parts.sum(functools.partial(value_and_gradient, basis @ point))
            return (PRIOR_PRECISION * (point @ point) / 2 - found[0]) / weight, (
                PRIOR_PRECISION * point - found[1:] @ basis
            ) / weight

        def norms(point: Floats) -> Floats:
            return np.sqrt(np.bincount(owners, point**2, len(scopes)))

        ahead = point = np.concatenate(
            [self._solution.get(scope, np.zeros(size)) for scope, size in zip(scopes, sizes, strict=True)]
        )
        step, momentum = 1.0, 0
        for _ in range(_MOST_STEPS):
            value, gradient = loss(ahead)
            while True:
                moved = ahead - step * gradient
                moved *= np.maximum(1 - step * prices / np.maximum(norms(moved), 1e-300), 0)[owners]
                change = moved - ahead
                if loss(moved)[0] <= value + gradient @ change + change @ change / (2 * step) + 1e-12:
                    break
                step /= 2
            momentum = 0 if change @ (moved - point) < 0 else momentum + 1
            ahead, point = moved + momentum / (momentum + 3) * (moved - point), moved
            if np.abs(change).max(initial=0) < step * _SETTLED / math.sqrt(weight):
                break
            step *= 1.1
        self._solution, self._logs = (
            dict(zip(scopes, np.split(point, np.cumsum(sizes)[:-1]), strict=True)),
            basis @ point,
        )
        return {edge: size for edge, size in zip(penalties, norms(point)[count:].tolist(), strict=True) if size}

    def slopes(self) -> Floats:
        """For each pair, the length of the gradient by its edge at the last solution."""
        cards = self._sample.cards
        products = self._parts.sum(functools.partial(_residuals_by_states, cards, self._logs))
        basis = _along_diagonal(self._contrasts)
        owners = sparse.csr_array(np.eye(len(cards)).repeat(cards - 1, axis=0))
        return (
            np.sqrt(owners.T @ (basis.T @ (products + products.T) @ basis) ** 2 @ owners) / self._sample.summary.weight
        )


def _along_diagonal(blocks: list[Any]) -> Any:
    return sparse.block_diag(list(map(sparse.coo_array, blocks)), "csr")


def _residuals_by_states(cards: Ints, logs: Floats, conditionals: Conditionals) -> Floats:
    """For each two states: how much more often than expected the rows that have the second have the first."""
    rows, chances = conditionals.rows, np.append(conditionals.chances(logs)[1], 0.0)
    owners = np.arange(len(cards)).repeat(cards)
    states = (np.arange(len(owners)) - (cards.cumsum() - cards)[owners])[:, None]
    products = np.zeros((len(owners), len(owners)))
    for some in spans(len(rows.weights), _BLOCK_CELLS // len(owners) + 1):
        seen, firsts = (rows.codes[owners, some] == states).astype(np.float64), conditionals.firsts[owners, some]
        counted = firsts != MISSING
        products += ((seen - chances[np.where(counted, firsts + states, -1)]) * counted * rows.weights[some]) @ seen.T
    return products
