"""Variational Bayes for a mixture. It keeps only the components that raise a lower bound on the evidence.

A family with a conjugate prior has its parameters integrated out. Any other keeps point estimates, and pays for
them as in BIC.
"""

import functools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import special

from sepset.families import Beta, Conjugate, Dirichlet, Gamma, Multinomial, NormalInverseWishart, Poisson
from sepset.families.conjugate import prior_type
from sepset.learning.chunks import Components, Rows, Sums
from sepset.learning.em import Run, run_em
from sepset.learning.maximisation import Guard, Maximiser
from sepset.runtime.arrays import Ints

_TRIAL_STEPS = 20
_EMPTY = 0.5  # rows


class Variational(Maximiser):
    """`most` components may be used."""

    def __init__(self, start: Maximiser, most: int) -> None:
        self.overall, self.guards, self._most = start.overall, start.guards, most
        self._priors = list(map(_prior, self.guards))
        self._normalisers = [None if prior is None else prior.log_normaliser() for prior in self._priors]

    def run(self, rows: Rows, start: Components, max_iter: int, tol: float) -> Run[Components]:
        """Steps alone take very long to empty a needless component, so the mixture is also tried with fewer."""
        step = functools.partial(self.step, rows)
        run = run_em(step, step(start)[1], max_iter, tol)
        while len(run.model.log_weights) > 1:
            for kept in _fewer(np.argsort(run.model.log_weights)):
                trial = run_em(step, step(run.model.only(kept))[1], _TRIAL_STEPS, tol / 10, goal=run.objective)
                if trial.objective > run.objective:
                    break
            else:
                break
            settled = run_em(step, trial.model, max_iter, tol)
            run = Run(settled.model, run.trace + settled.trace, settled.converged)
        return run

    def maximised(self, sums: Sums, before: Components) -> Components:
        alive = sums.counts >= min(_EMPTY * self.overall.unit, sums.counts.max())
        counts, concentration = sums.counts[alive], 1 / self._most
        log_weights = special.digamma(counts + concentration) - special.digamma(counts.sum() + 1)
        evidence = (special.gammaln(counts + concentration) - math.lgamma(concentration)).sum()
        # Each part of the bound is what the statistics' evidence exceeds their mean log-likelihood by: -KL(q ‖ p).
        result = Components(log_weights, [], [], evidence - math.lgamma(counts.sum() + 1) - counts @ log_weights)
        result.offsets = []
        for at, held in enumerate(before.held):
            statistics: Any = sums.statistics[at][alive]
            prior = self._priors[at]
            if prior is None:
                members, held, _ = self.guards[at].estimate(statistics, None if held is None else held[alive])
                offsets = np.zeros(statistics.weight.shape)
                result.log_prior -= offsets.size * members.free_parameters * math.log1p(self.overall.weight) / 2
            else:
                posterior = prior.update(statistics)
                members, offsets = posterior.expected_member()
                draws = statistics.total.sum(axis=-1) if isinstance(members, Multinomial) else statistics.weight
                with np.errstate(invalid="ignore"):
                    fit = np.where(statistics.weight > 0, statistics.weight * members._mean_exponent(statistics), 0.0)
                result.log_prior += (posterior.log_normaliser() - self._normalisers[at] - fit - offsets * draws).sum()
            result.members.append(members)
            result.held.append(held)
            result.offsets.append(offsets)
        return result


def _fewer(ascending: Ints) -> Iterator[Ints]:
    """Without each component, the smallest first; and as overfitted ones may each hold their ground, without many."""
    for place in range(len(ascending)):
        yield np.delete(ascending, place)
    count = (len(ascending) - 1) // 2
    while count:
        yield ascending[-count:]
        count //= 2


def _prior(guard: Guard) -> Conjugate | None:
    """Worth about one row, on the data's own scale."""
    family, kind = guard.family, prior_type(type(guard.family))
    typical: Any = guard.typical[0]
    if kind is None or isinstance(family, Gamma):
        return None
    if kind is NormalInverseWishart:
        # Means range as widely as all the data, and spreads are like those within the first clusters.
        within = typical.spread.diagonal() if family.support.rank else typical.spread
        ratios = np.minimum(within / guard.overall.spread[0], 1.0)  # type: ignore[attr-defined]
        strength, size = (ratios.min(), len(ratios)) if family.support.rank else (ratios, 1)
        return Conjugate(family, NormalInverseWishart(typical.centre, strength, size + 2, typical.spread))
    if kind is Gamma:
        mean = np.maximum(typical.mean[..., 0], 1e-10 if isinstance(family, Poisson) else 1e-300)
        return Conjugate(family, Gamma(1, 1 / mean if isinstance(family, Poisson) else mean))
    return Conjugate(family, Beta(0.5, 0.5) if kind is Beta else Dirichlet(np.full(len(family.domain), 0.5)))
