"""How far a learned network can be trusted: the bootstrap for its arcs, and cross-validation for its predictions."""

import collections
import functools
import math
from typing import Any

import numpy as np
import pandas as pd

from sepset.inference.exact.planner import Limits
from sepset.inference.queries import log_normaliser, whole_number
from sepset.inference.rows import log_likelihoods
from sepset.learning.networks.learning import MARKOV, Learner, learner_for
from sepset.learning.networks.sample import Rows
from sepset.model.graph import equivalence_class
from sepset.model.networks import Network
from sepset.runtime.arrays import Floats, Ints
from sepset.runtime.errors import DataError
from sepset.runtime.progress import Progress
from sepset.runtime.random import Seed, generator_for, uniforms
from sepset.runtime.threads import parallel_map

_POISSON_SHARES = np.cumsum([1 / math.e / math.factorial(count) for count in range(16)])


def arc_confidence(frame: Any, n: int = 100, *, seed: Seed = 0, **options: Any) -> pd.DataFrame:
    """How often each pair is linked in networks learned from `n` resamples. `options` are those of `learn`.

    `strength` is the share of them with a link. `direction` is the share of those links that lead from `parent` to
    `child`, where one whose direction the data cannot tell counts half.
    """
    return confidence_of(learner_for(frame, options), whole_number(n, "n", least=1), generator_for(seed))


def confidence_of(learner: Learner, count: int, generator: np.random.Generator) -> pd.DataFrame:
    sample = learner.sample
    if learner.search.method == MARKOV:
        raise DataError(f"the method {MARKOV!r} finds no arcs")

    def resampled(own: np.random.Generator) -> dict[Any, float]:
        """A row is drawn a Poisson number of times, which each machine can do for its own rows."""
        while not (
            drawn := sample.reweighted(functools.partial(_poisson_counts, int(own.integers(2**63))))
        ).summary.rows:
            pass
        graph = learner.search.run(drawn, own).graph
        arcs, edges = equivalence_class((parent, child) for child, parents in enumerate(graph) for parent in parents)
        progress.advance(1)
        undirected = {(one, other): 0.5 for edge in edges for one in edge for other in edge - {one}}
        return dict.fromkeys(arcs, 1.0) | undirected

    totals: collections.Counter[tuple[int, int]] = collections.Counter()
    with Progress("Resampling", count) as progress:
        for votes in parallel_map(resampled, generator.spawn(count), 1 if sample.parts.lazy else math.inf):
            totals.update(votes)
    names = sample.scope.variables
    rows = [
        (names[parent], names[child], (votes + totals[child, parent]) / count, votes / (votes + totals[child, parent]))
        for (parent, child), votes in sorted(totals.items())
        if (votes, child) > (totals[child, parent], parent)
    ]
    return pd.DataFrame(sorted(rows, key=lambda row: -row[2]), columns=["parent", "child", "strength", "direction"])


def cross_validate(frame: Any, folds: int = 5, *, seed: Seed = 0, **options: Any) -> "pd.Series[float]":
    """For each fold, the mean log-likelihood of its rows under a network learned from the others.

    `options` are those of `learn`. The variables, and so their bins, are chosen once, from all rows.
    """
    return held_out_scores(learner_for(frame, options), whole_number(folds, "folds", least=2), generator_for(seed))


def held_out_scores(learner: Learner, folds: int, generator: np.random.Generator) -> "pd.Series[float]":
    sample, key, scores = learner.sample, int(generator.integers(2**63)), []
    if sample.summary.rows < folds:
        raise DataError(f"{folds} folds need as many rows, and the table has {sample.summary.rows}")
    with Progress("Cross-validating", folds) as progress:
        for fold in range(folds):
            training, held_out = (
                sample.reweighted(functools.partial(_in_fold, key, folds, fold, side)) for side in (False, True)
            )
            network = learner.network(training, generator)
            total = held_out.parts.sum(
                functools.partial(_log_likelihood, network, network.positions(sample.scope.variables))
            )
            scores.append(total / held_out.summary.weight - log_normaliser(network, Limits()))
            progress.advance(1)
    return pd.Series(scores, pd.RangeIndex(folds, name="fold"), name="log_likelihood")


def _poisson_counts(key: int, positions: Ints) -> Floats:
    return np.searchsorted(_POISSON_SHARES, uniforms(key, positions)).astype(np.float64)


def _in_fold(key: int, folds: int, fold: int, inside: bool, positions: Ints) -> Floats:
    """Each run of `folds` rows is dealt to all folds, from a random one on, so that the folds are of one size."""
    dealt = (positions + (uniforms(key, positions // folds) * folds).astype(np.int64)) % folds
    return ((dealt == fold) == inside).astype(np.float64)


def _log_likelihood(network: Network, positions: tuple[int, ...], rows: Rows) -> float:
    cells = dict(zip(positions, [*rows.codes, *rows.values], strict=True))
    return float(rows.weights @ log_likelihoods(network, cells, len(rows.weights), Limits()))
