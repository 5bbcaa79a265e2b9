"""Newton's method for a generalised linear model, and the proof that its maximum exists.

A Hessian costs several gradients. So on many rows, a sample supplies the start and a Hessian that serves for as
long as it converges quickly; that of all the rows is formed at the end, where the standard errors need it anyway.
"""

import contextlib
import dataclasses
import math

import numpy as np
from scipy.linalg import lapack

from sepset.learning.regression.design import Design, Point
from sepset.learning.regression.responses import Response
from sepset.runtime.arrays import Floats, Ints
from sepset.runtime.errors import DataError, NoMaximum
from sepset.runtime.progress import Progress

_SETTLED = 1e-9  # the mean squared change of the predictors, weighted by curvature
_FLAT = 1e-11  # a gain in the log-likelihood, of rows with a mean weight of 1, that is none
_SINGULAR = 1e-12  # the share of a column's squares that those before it leave unexplained
_SAMPLE_ROWS = 600  # for each column
_SLOW = 0.05  # the ratio of two steps' gains
_MOST_HALVINGS = 60


class Collinear(DataError):
    def __init__(self, column: int) -> None:
        self.column = column


class NotFinite(DataError):
    pass


class Factored:
    """A positive definite matrix, by Cholesky's factor of its correlations. `dependent` is a row, or else -1."""

    def __init__(self, matrix: Floats) -> None:
        self._scale = 1 / np.sqrt(np.maximum(matrix.diagonal(), 1e-300))
        self._factor, failed = lapack.dpotrf(matrix * self._scale * self._scale[:, None], lower=True)
        pivots = self._factor.diagonal()[: failed - 1 if failed else None].tolist()
        self.dependent = next((row for row, pivot in enumerate(pivots) if not pivot * pivot > _SINGULAR), failed - 1)

    def solve(self, vector: Floats) -> Floats:
        return self._scale * lapack.dpotrs(self._factor, self._scale * vector, lower=True)[0]

    def inverse(self) -> Floats:
        lower = lapack.dpotri(self._factor, lower=True)[0] * self._scale * self._scale[:, None]
        return lower + lower.T - np.diag(lower.diagonal())


@dataclasses.dataclass
class Optimum:
    """`grams` are those of the last Hessian, which is the optimum's to five digits or more."""

    coefficients: Floats
    point: Point
    grams: Floats
    steps: int
    converged: bool


@dataclasses.dataclass
class Problem:
    """`precision` is the prior's, over the flattened coefficients, and `free` picks those that are fitted."""

    response: Response
    free: Ints
    precision: Floats | None
    max_iter: int

    def factored(self, grams: Floats) -> Factored:
        hessian = self.response.hessian(grams)
        hessian = hessian if self.precision is None else hessian + self.precision
        return Factored(hessian if len(self.free) == len(hessian) else hessian[np.ix_(self.free, self.free)])

    def information(self, design: Design, optimum: Optimum) -> Floats:
        """The Gram matrices behind the standard errors: a gamma's are the expected ones, as in R and statsmodels."""
        return design.plain_grams() if self.response.plain_information else optimum.grams

    def solve(self, design: Design, start: Floats) -> Optimum:
        count = max(_SAMPLE_ROWS * (design.width + 1), 10_000)
        if self.response.quadratic or design.length < 3 * count:
            return self._climb(design, start, None)
        sample = design.sampled(count)
        share = sample.weight / design.weight
        precision = None if self.precision is None else self.precision * share
        # A sample may lack the rows that make the maximum exist, or have so few of them that it misleads.
        with contextlib.suppress(DataError):
            guess = dataclasses.replace(self, precision=precision, max_iter=12)._climb(sample, start, None, 1e-4)
            if guess.converged:
                point = self._at(design, guess.coefficients, False)
                point.grams = design.plain_grams() if self.response.plain_information else guess.grams / share
                if (optimum := self._climb(design, guess.coefficients, point)).converged:
                    return optimum
        return self._climb(design, start, None)

    def _at(self, design: Design, coefficients: Floats, curved: bool) -> Point:
        point = design.evaluate(self.response, coefficients, curved)
        if self.precision is not None:
            pull = (self.precision @ coefficients.ravel()).reshape(coefficients.shape)
            point.height, point.gradient = point.height - float(np.vdot(pull, coefficients)) / 2, point.gradient - pull
        return point

    def _climb(self, design: Design, coefficients: Floats, guess: Point | None, settled: float = _SETTLED) -> Optimum:
        """`guess` is the point at a sample's maximum, with Gram matrices that are near enough to step by."""
        point, thrifty = guess or self._at(design, coefficients, True), guess is not None
        fresh, gain, flat_steps = not thrifty, math.inf, 0
        with Progress("Newton's method", self.max_iter) as progress:
            for steps in range(1, self.max_iter + 1):
                if point.grams is not None:
                    grams, hessian = point.grams, self._checked(point, first=steps == 1)
                step: Floats = np.zeros(coefficients.size)
                before = gain
                step[self.free] = hessian.solve(point.gradient.ravel()[self.free])
                gain, step = float(step @ point.gradient.ravel()), step.reshape(coefficients.shape)
                curvature = grams[:, 0, 0].sum()
                unit = math.sqrt(design.weight / curvature) if self.response.has_units else 1.0  # of a predictor
                enough = settled * curvature * unit**2
                informed = fresh or self.response.plain_information
                if self.response.quadratic:
                    done = gain <= 1e-20 * point.squares or steps == 3  # the rest is rounding
                else:  # where a sample has a maximum, so have all the rows
                    done = thrifty and informed and gain <= enough * (1 if fresh else 0.1)
                if done:
                    return Optimum(coefficients + step, point, grams, steps, True)
                last = fresh and gain <= enough
                due = not informed and gain * min(gain / before or 1.0, 1.0) <= enough
                fresh = not self.response.quadratic and (not thrifty or due or gain > _SLOW * before)
                previous, (coefficients, point) = point, self._stepped(design, coefficients, step, point, fresh)
                if last and point.distance(previous) < min(300 * math.sqrt(settled), 0.2) * unit:
                    return Optimum(coefficients, point, grams if point.grams is None else point.grams, steps, True)
                # Towards a maximum at infinity, steps go on moving some predictors while they gain nothing.
                flat_steps = (
                    flat_steps + 1 if point.grams is not None and gain < _FLAT * design.weight / design.length else 0
                )
                if flat_steps == 3:
                    raise self._unbounded()
                progress.advance(1)
        return Optimum(coefficients, point, grams, self.max_iter, False)

    def _checked(self, point: Point, first: bool) -> Factored:
        if point.grams is None or not (math.isfinite(point.height) and np.isfinite(point.grams).all()):
            raise NotFinite
        if (hessian := self.factored(point.grams)).dependent < 0:
            return hessian
        raise Collinear(int(self.free[hessian.dependent]) % point.grams.shape[-1] - 1) if first else self._unbounded()

    def _stepped(
        self, design: Design, coefficients: Floats, step: Floats, point: Point, curved: bool
    ) -> tuple[Floats, Point]:
        rounding = 1e-12 * (abs(point.height) + design.weight)
        for halvings in range(_MOST_HALVINGS):
            trial = self._at(design, moved := coefficients + step / 2**halvings, curved)
            if trial.height >= point.height - rounding or self.response.quadratic:
                return moved, trial
        raise self._unbounded()

    def _unbounded(self) -> NoMaximum:
        return NoMaximum(
            f"no maximum exists: {self.response.unbounded}, so some coefficients would grow without end. "
            + ("A prior keeps them finite: set prior_variance." if self.precision is None else "Lower prior_variance.")
        )
