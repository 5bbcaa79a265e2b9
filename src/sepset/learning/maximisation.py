"""The maximisation step of a mixture, with the two guards that keep its estimates usable.

Counts are smoothed by pseudo-counts. And a component that shrinks onto a few rows, or onto equal values, has a
likelihood without bound; from then on it is *held*: it is estimated as if it had one more, typical, row.
"""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from sepset.families import Gaussian, MultivariateGaussian
from sepset.families.centred import flat
from sepset.families.statistics import Moments, Statistics, Totals, along
from sepset.learning.chunks import Components, Rows, Sums
from sepset.learning.layout import Block
from sepset.runtime.arrays import Flags, Floats
from sepset.runtime.errors import DataError, NoMaximum

_TINY = 1e-300
_NO_WEIGHT = 1e-10  # rows
_FADED = 1e-9  # of a typical variance


@dataclasses.dataclass
class Overall:
    """All the rows as one component. `unit` is the weight that counts as one row."""

    sums: Sums
    unit: float
    log_carrier: float = 0.0

    @property
    def weight(self) -> float:
        return float(self.sums.counts[0])


class Guard:
    """The estimates of one block. `overall` and `clustered` are first statistics: of all rows, and of a first guess."""

    def __init__(
        self, block: Block, overall: Statistics[Any], clustered: Any, smoothing: float, whole: Overall
    ) -> None:
        self.family, self._unit = block.family, whole.unit
        self.overall, self._pseudo_counts = overall, pseudo_counts(overall.family, smoothing)
        self._typical: Any = self._smoothed(overall)
        if isinstance(overall, Moments):  # clusters may lie far apart, so a typical row has the spread within one
            within = (clustered.weight * clustered.spread).sum(axis=0) / np.maximum(clustered.weight.sum(axis=0), _TINY)
            useless = flat(np.ones(()) if overall.family.logarithmic else overall.centre, within)
            self._typical = dataclasses.replace(overall, spread=np.where(useless, overall.spread, within))
        self.typical = self._joined(self._typical)
        # A spread needs a row more than it has dimensions, and with no more than that it can be as small as any.
        spreads = not self.family.support.discrete and self.family.free_parameters > 1
        size = len(block.columns) if isinstance(self.family, MultivariateGaussian) else 1
        self._least = whole.unit * (size + 1.5 if spreads else _NO_WEIGHT)
        self._fades = size > 1 and overall.weight.min() < whole.weight * (1 - 1e-12)

    def first_members(self, clustered: Statistics[Any], soft: bool) -> Any:
        """With `soft`, whatever occurs in any row is possible in every component: EM can never leave a zero."""
        held = np.ones(clustered.weight.shape, np.bool_) if soft and isinstance(clustered, Totals) else None
        members = self._estimate(
            clustered, self._typical, held, min(self._least, (2.5 if soft else _NO_WEIGHT) * self._unit)
        )[0]
        if type(members) is type(self.family):
            return members
        return self.family._with(mean=members.mean, covariance=_diagonal(members.variance))

    def estimate(self, statistics: Statistics[Any], held: Flags | None) -> tuple[Any, Flags | None, float]:
        """The members, where they are held, and their log prior."""
        found = self._estimate(statistics, self.typical, held, self._least)
        if self._fades:  # filled cells bring the last variance with them, so it never gets to zero
            precisions = found[0].whitening.matrices.diagonal(axis1=1, axis2=2) ** 2
            if (faded := (_FADED * precisions * self._typical.spread).max(axis=1) > 1).any():
                return self._estimate(statistics, self.typical, faded if held is None else faded | held, self._least)
        return found

    def _estimate(self, statistics: Any, typical: Any, held: Any, least: float) -> tuple[Any, Flags | None, float]:
        if statistics.weight.min() < least:
            held = (statistics.weight < least) | (False if held is None else held)
        smoothed = self._smoothed(statistics)
        while True:
            made_up = None if held is None else typical.reweighted(held * self._unit)
            if isinstance(made_up, Moments):
                made_up.centre = np.where(
                    along(statistics.weight, made_up.centre, statistics.weight) > 0, statistics.centre, made_up.centre
                )
            try:
                members = (smoothed if made_up is None else smoothed + made_up).estimate()
                break
            except NoMaximum as error:
                failed = np.reshape(error.where, (*statistics.weight.shape, -1)).any(axis=-1)
                if held is not None and not (failed & ~held).any():
                    raise
                held = failed if held is None else held | failed
        log_prior = 0.0
        if made_up is not None:
            log_prior += self._unit * float(
                members._mean_exponent(made_up if isinstance(made_up, Moments) else typical)[held].sum()
            )
        return members, held, log_prior + self.log_smoothing_prior(members)

    def log_smoothing_prior(self, members: Any) -> float:
        if self._pseudo_counts is None:
            return 0.0
        (weight, count), natural = self._pseudo_counts, members.natural_parameters
        return float(count * natural.sum() - (weight and weight * members.log_partition(natural).sum()))

    def _smoothed(self, statistics: Any) -> Any:
        if self._pseudo_counts is None:
            return statistics
        weight, count = self._pseudo_counts
        return Totals(statistics.family, statistics.weight + weight, statistics.total + count)

    def _joined(self, statistics: Any) -> Any:
        """A vector's statistics, from those of its cells."""
        if not (isinstance(self.family, MultivariateGaussian) and isinstance(statistics.family, Gaussian)):
            return statistics
        return Moments(self.family, statistics.weight.max(axis=1), statistics.centre, _diagonal(statistics.spread))


class Maximiser:
    """Steps of EM for a mixture."""

    def __init__(self, blocks: Sequence[Block], overall: Overall, clustered: Sums, smoothing: float) -> None:
        self.overall = overall
        parts = zip(blocks, overall.sums.statistics, clustered.statistics, strict=True)
        self.guards = [Guard(*part, smoothing, overall) for part in parts]

    def first_components(self, clustered: Sums, soft: bool) -> Components:
        pairs = zip(self.guards, clustered.statistics, strict=True)
        members = [guard.first_members(statistics, soft) for guard, statistics in pairs]
        counts = np.maximum(clustered.counts, self.overall.unit) if soft else clustered.counts
        log_prior = sum(map(Guard.log_smoothing_prior, self.guards, members))
        return Components(_log_shares(counts), members, [None] * len(members), log_prior)

    def step(self, rows: Rows, components: Components) -> tuple[float, Components]:
        sums = rows.sum(lambda chunk: chunk.expected_sums(components))
        if not math.isfinite(sums.log_likelihood):
            raise DataError("a row lies too far from every component for its likelihood to be a double")
        objective = (sums.log_likelihood + components.log_prior + self.overall.log_carrier) / self.overall.weight
        return objective, self.maximised(sums, components)

    def maximised(self, sums: Sums, before: Components) -> Components:
        estimates = map(Guard.estimate, self.guards, sums.statistics, before.held)
        result = Components(_log_shares(sums.counts), [], [])
        for members, held, log_prior in estimates:
            result.members.append(members)
            result.held.append(held)
            result.log_prior += log_prior
        return result


def pseudo_counts(family: Any, smoothing: float) -> tuple[float, float] | None:
    """The weight, and the sum of each statistic, of rows in which each outcome occurs `smoothing` times."""
    rows = family._rows_with_each_outcome() if smoothing else None
    return None if rows is None else (smoothing * rows, smoothing)


def _log_shares(counts: Floats) -> Floats:
    return np.log(counts / counts.sum() + _TINY)


def _diagonal(variances: Floats) -> Floats:
    return variances[..., None] * np.eye(variances.shape[-1])
