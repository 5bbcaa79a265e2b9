"""Many cases of a network with continuous variables. A row stands once for each state of its missing switches."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from sepset.inference.exact.batch import Batch, Cases, solve_cases
from sepset.inference.exact.planner import Limits
from sepset.inference.exact.simplify import COMPLETION, MARGINALS, TOTAL
from sepset.inference.gaussian.case import MOST_COMPONENTS
from sepset.inference.gaussian.condition import NO_NODES, Posterior, condition
from sepset.inference.gaussian.flat import Split
from sepset.runtime.arrays import MISSING, Codes, Floats, Ints
from sepset.runtime.errors import TooLarge

_PIECE_CELLS = 2**22


class Completed(NamedTuple):
    """Some rows, with their switches filled in, in every way."""

    rows: slice
    owners: Ints  # each completion's row, counted from the first of `rows`
    starts: Ints  # each row's first completion
    codes: Codes
    posterior: Posterior
    shares: Floats  # each completion's probability, given its row
    log_likelihoods: Floats  # of each row

    def mean(self, values: Floats) -> Floats:
        """For each row, of values with a last axis for the completions."""
        return np.add.reduceat(np.where(self.shares > 0, values, 0.0) * self.shares, self.starts, axis=-1)


def completed(
    split: Split, codes: Codes, values: Floats, limits: Limits, pairs: tuple[Ints, Ints] = (NO_NODES, NO_NODES)
) -> Iterator[Completed]:
    """`codes` and `values` have a row for each variable of their kind."""
    flat, switches = split.flat, np.unique(split.flat.switches)
    ways = np.where(codes[switches] == MISSING, flat.cards[switches, None], 1).prod(axis=0, dtype=np.float64)
    if ways.max(initial=0) > MOST_COMPONENTS:
        raise TooLarge(
            f"a row lacks discrete parents of continuous variables that have {ways.max():.3g} states together; "
            f"the limit is {MOST_COMPONENTS:,}"
        )
    pieces = ways.cumsum() * (len(codes) + len(values) + len(pairs[0])) // _PIECE_CELLS
    cuts = [0, *(np.flatnonzero(np.diff(pieces)) + 1).tolist(), len(ways)] if len(ways) else []
    for rows in map(slice, cuts, cuts[1:]):
        counts = ways[rows].astype(np.int64)
        owners, starts = np.arange(len(counts)).repeat(counts), counts.cumsum() - counts
        filled, digits = codes[:, rows].take(owners, axis=1), np.arange(len(owners)) - starts[owners]
        for switch in switches.tolist():
            missing = filled[switch] == MISSING
            digits[missing], filled[switch, missing] = np.divmod(digits[missing], flat.cards[switch])
        posterior = condition(flat, flat.order, filled, values.T[rows].take(owners, axis=0), pairs)
        logs = posterior.log_densities + discrete_answers(split, TOTAL, (), filled, limits).answers[-1]
        totals = np.logaddexp.reduceat(logs, starts)
        shares = np.exp(logs - np.where(totals > -math.inf, totals, 0.0)[owners])
        yield Completed(rows, owners, starts, filled, posterior, shares, totals)


def discrete_answers(split: Split, operation: int, targets: tuple[int, ...], codes: Codes, limits: Limits) -> Batch:
    if split.engine is None:
        return Batch(np.zeros((1, codes.shape[1])), codes[:0], np.empty(0))
    return solve_cases(split.engine, operation, targets, Cases(dict(enumerate(codes)), codes.shape[1]), limits)


def predictions(split: Split, codes: Codes, values: Floats, targets: list[tuple[bool, int]], limits: Limits) -> Floats:
    """Rows of probabilities for a discrete target, and of means and deviations for another; last the log likelihoods.

    A target is whether it is discrete, and its number.
    """
    hidden = np.array([slot for discrete, slot in targets if not discrete], np.int64)
    asked = tuple(slot for discrete, slot in targets if discrete)
    answers = np.empty((2 * len(hidden) + int(split.flat.cards[list(asked)].sum()) + 1, codes.shape[1]))
    for piece in completed(split, codes, values, limits, (hidden, hidden)):
        chances = iter(
            piece.mean(discrete_answers(split, MARGINALS, asked, piece.codes, limits).answers[:-1]) if asked else ()
        )
        means = piece.mean(own := piece.posterior.values.T[hidden])
        variances = piece.mean(piece.posterior.covariances.T + (own - means[:, piece.owners]) ** 2)
        moments = zip(means, np.sqrt(variances), strict=True)
        rows: list[Floats] = []
        for discrete, slot in targets:
            rows += [next(chances) for _ in range(split.flat.cards[slot])] if discrete else next(moments)
        answers[:, piece.rows] = [*rows, piece.log_likelihoods]
    return answers


def imputations(
    split: Split, codes: Codes, values: Floats, targets: tuple[int, ...], limits: Limits
) -> tuple[Codes, Floats, Floats]:
    """The jointly best states of the targets, the continuous variables' means, and the log likelihoods.

    The targets hold every switch that some row lacks.
    """
    states, means = np.empty((len(targets), codes.shape[1]), np.int32), np.empty(values.shape)
    totals = np.empty(codes.shape[1])
    for piece in completed(split, codes, values, limits):
        means[:, piece.rows], totals[piece.rows] = piece.mean(piece.posterior.values.T), piece.log_likelihoods
        best, possible = piece.codes.copy(), piece.shares > 0
        best[list(targets)] = np.where(
            possible,
            discrete_answers(split, COMPLETION, targets, piece.codes, limits).completions,
            piece.codes[list(targets)],
        )
        scores = piece.posterior.log_densities + discrete_answers(split, TOTAL, (), best, limits).answers[-1]
        states[:, piece.rows] = best[list(targets)][
            :, np.lexsort((np.where(possible, -scores, math.inf), piece.owners))[piece.starts]
        ]
    return states, np.where(np.isnan(values), np.where(totals > -math.inf, means, math.nan), values), totals
