"""Sequences in stretches that fit the cache. The smoother keeps the last, and filters the others again."""

import functools
import itertools
import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from sepset.inference.chain.blocks import step_at
from sepset.inference.kalman.sweeps import Adjoint, Trail, backward, forward
from sepset.inference.kalman.system import System
from sepset.runtime.arrays import Floats, Ints, constant
from sepset.runtime.errors import DataError
from sepset.runtime.memory import require_memory
from sepset.runtime.progress import Progress
from sepset.runtime.threads import parallel_map, parallel_sum

_STRETCH_CELLS, _KEPT_CELLS = 2**19, 2**24
_LEAST_ROWS, _MOST_PRODUCTS = 64, 2**30  # the second keeps Ctrl-C quick

State = tuple[Floats, Floats]  # padded: the mean and covariance after a row


class Estimates(NamedTuple):
    """A Gaussian for each row."""

    mean: Floats
    covariance: Floats

    @property
    def std(self) -> Floats:
        return np.sqrt(np.maximum(self.covariance.diagonal(axis1=1, axis2=2), 0.0))


class Smoothed(NamedTuple):
    """One stretch. `next_mean` is that of the row after it, and `sums` are those of `backward`."""

    span: slice
    trail: Trail
    next_mean: Floats
    sums: Floats


class Series:
    """`first_step` is the number of earlier rows that the first sequence goes on from."""

    def __init__(self, rows: Floats, starts: Ints, count: int, first_step: int = 0) -> None:
        self.rows, self.starts, self._count, self._first_step = constant(rows), starts, count, first_step
        self.firsts = np.zeros(len(rows) + 1, np.bool_)
        self.firsts[starts], self.firsts[0] = True, not first_step
        cells = (count + rows.shape[1]) * (count + 2)
        size = max(_STRETCH_CELLS // cells, min(_LEAST_ROWS, _MOST_PRODUCTS // (count * cells)), 2)
        self._kept = max(_KEPT_CELLS // (size * cells), 1)
        cuts = np.arange(0, len(rows), size)
        nearest = starts[starts.searchsorted(cuts, "right") - 1]
        cuts = np.append(np.where(cuts - nearest < size // 2, nearest, cuts), len(rows))
        self._runs: list[list[slice]] = []  # each starts with a sequence, and so needs no other
        for start, stop in itertools.pairwise(cuts.tolist()):
            self._runs += [[]] * bool(self.firsts[start] or not start)
            self._runs[-1].append(slice(start, stop))

    def empty_estimates(self) -> Estimates:
        length, count = len(self.rows), self._count
        require_memory(8 * length * count * (count + 1), f"the covariances of {count:,} states at {length:,} steps")
        return Estimates(np.empty((length, count)), np.empty((length, count, count)))

    def filter(self, system: System, out: Estimates | None = None, state: State | None = None) -> Floats:
        """Each row's log-likelihood given those before. A given `state` moves on to the last row."""
        log_likelihoods = np.empty(len(self.rows))

        def run(spans: list[slice]) -> None:
            own = state or self._blank(system)
            for span in spans:
                log_likelihoods[span] = self._forward(system, span, own, out).log_likelihoods
                progress.advance(span.stop - span.start)

        with Progress("Filtering", len(self.rows)) as progress:
            parallel_map(run, self._runs)
        return log_likelihoods

    def smooth(self, system: System, out: Estimates | None, use: Callable[[Smoothed], Any] | None = None) -> Any:
        """The sum of what `use` makes of each stretch."""

        def run(spans: list[slice]) -> Any:
            state, entries, trails, total = self._blank(system), [], dict[int, Trail](), list[Any]()
            for number, span in enumerate(spans):
                entries.append((state[0].copy(), state[1].copy()))
                trails[number] = self._forward(system, span, state, out)
                trails.pop(number - self._kept, None)
                progress.advance(span.stop - span.start)
            later, next_mean = Adjoint(*self._blank(system), np.zeros_like(state[1])), np.zeros(self._count)
            for number, span in reversed(list(enumerate(spans))):
                trail = trails.pop(number, None) or self._forward(system, span, entries[number], out)
                sums = np.zeros((2 * bool(use), *state[1].shape))
                backward(system.padded, self.rows[span], self.firsts[1:][span], later, trail, sums)
                if use:
                    found = use(Smoothed(span, trail, next_mean, sums[..., : self._count]))
                    total, next_mean = [functools.reduce(operator.add, total, found)], trail.means[0].copy()
                progress.advance(2 * (span.stop - span.start))
            return total[0] if use else 0

        with Progress("Smoothing", 3 * len(self.rows)) as progress:
            return parallel_sum(run, self._runs)

    def _blank(self, system: System) -> State:
        return np.zeros_like(system.padded.initial_mean), np.zeros_like(system.padded.initial_covariance)

    def _forward(self, system: System, span: slice, state: State, out: Estimates | None) -> Trail:
        length, count, width = span.stop - span.start, self._count, self.rows.shape[1]
        own = (np.empty((length, count)), np.empty((length, count, count))) if out is None else (a[span] for a in out)
        rest = np.empty((length, width)), np.empty(length, np.int64), np.empty((length, width, count + 1))
        trail = Trail(*own, np.empty(length), *rest)  # type: ignore[call-arg]
        if (lost := forward(system.padded, self.rows[span], self.firsts[span], *state, trail)) >= 0:
            raise DataError(
                f"{self._place(span.start + lost)}: a cell's variance given the earlier ones is zero, or so "
                "large beside the noise that rounding would swamp later ones. Give the observations some noise, "
                "lower initial_covariance, or start a new sequence after a long gap."
            )
        if not (
            np.isfinite(state[0]).all() and np.isfinite(state[1]).all() and np.isfinite(trail.log_likelihoods).all()
        ):
            raise DataError(f"the state outgrows a double between the rows {span.start} and {span.stop}")
        return trail

    def _place(self, row: int) -> str:
        return step_at(self.starts, row) if not self._first_step else f"step {self._first_step + row}"
