"""Rows with their missing cells drawn from a model: the expectation step of structural EM.

A search needs the expected counts of any set of variables, which draws give and one plan cannot. A row's draws depend
only on its position in the table, so a cluster gives the same ones as one machine.
"""

import functools

import numpy as np

from sepset.inference.exact.batch import Cases, solve_cases
from sepset.inference.exact.planner import Limits
from sepset.inference.exact.simplify import SAMPLE
from sepset.inference.gaussian.flat import Split
from sepset.learning.networks.sample import Rows, Sample, joined
from sepset.learning.partitions import Partitions
from sepset.runtime.arrays import Floats
from sepset.runtime.random import uniforms

_ENOUGH_DRAWS = 2**14
_MOST_COPIES = 16


def completed_parts(sample: Sample, model: Split, seed: int) -> Partitions[Rows]:
    """A few incomplete rows are each drawn many times, and share their weight: in halves, which rounds nothing."""
    summary = sample.summary
    copies = min(1 << max((_ENOUGH_DRAWS // summary.incomplete).bit_length() - 1, 0), _MOST_COPIES)
    gaps = summary.gaps[: len(sample.cards)] / (summary.incomplete + 1)
    return sample.parts.map(functools.partial(_completed, model, gaps, copies, seed)).kept(0)


def _completed(model: Split, gaps: Floats, copies: int, seed: int, rows: Rows) -> Rows:
    incomplete = rows.incomplete()
    drawn = rows.taken(np.flatnonzero(incomplete).repeat(copies))
    drawn.weights[:] /= copies
    drawn.positions[:] = drawn.positions * copies + np.arange(len(drawn.weights)) % copies
    if len(drawn.values):
        _draw_switches_and_values(model, seed, drawn)
    if model.engine is not None and gaps.any():
        cases = Cases(dict(enumerate(drawn.codes)), len(drawn.weights), positions=drawn.positions, seed=seed, gaps=gaps)
        drawn.codes[:] = solve_cases(model.engine, SAMPLE, tuple(range(len(gaps))), cases, Limits()).completions
    return joined([rows.where(~incomplete), drawn])


def _draw_switches_and_values(model: Split, seed: int, rows: Rows) -> None:
    """Once these are drawn, the continuous variables say nothing more of the other discrete ones."""
    from scipy import special

    from sepset.inference.gaussian.condition import condition
    from sepset.inference.gaussian.rows import completed

    width = len(rows.values) + 1
    for piece in completed(model, rows.codes.astype(np.int32), rows.values, Limits()):
        chances = uniforms(seed, (rows.positions[piece.rows, None] * width + np.arange(width)).ravel()).reshape(
            -1, width
        )
        before = piece.shares.cumsum() - piece.shares
        passed = (before - before[piece.starts][piece.owners] < chances[piece.owners, 0]) & (piece.shares > 0)
        codes = piece.codes[:, np.maximum.reduceat(np.where(passed, np.arange(len(passed)), 0), piece.starts)]
        noise = special.ndtri(chances[:, 1:])
        rows.codes[:, piece.rows] = codes
        rows.values[:, piece.rows] = condition(
            model.flat, model.flat.order, codes, rows.values.T[piece.rows], noise=noise
        ).values.T
