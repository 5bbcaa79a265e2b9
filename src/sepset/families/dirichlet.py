"""Shares of a whole: the Dirichlet family, and the beta family of two shares."""

import functools
import math
from collections.abc import Sequence
from typing import Any, ClassVar, Self

import numpy as np
from scipy import special

from sepset.families.arguments import POSITIVE, checked_parameter, numbers
from sepset.families.base import ExponentialFamily
from sepset.families.categorical import GivenPart
from sepset.families.linear import PartedObservations
from sepset.families.observations import Observations
from sepset.families.support import Interval, Vectors
from sepset.runtime.arrays import Floats
from sepset.runtime.compilation import lean_kernel
from sepset.runtime.elementary import digamma_gap
from sepset.runtime.errors import DataError, ModelError

_LEAST_GAP = 1e-12  # of the geometric means' sum from 1: a total concentration near 10¹²
_EULER = 0.5772156649015329


class _Shares(ExponentialFamily):
    """T(x) holds the shares' logarithms, η their concentrations, and h(x) is 1 over their product."""

    def log_carrier(self, x: Floats) -> Floats:
        return np.asarray(-self.sufficient_statistics(x).sum(axis=-1))

    def log_partition(self, natural: Floats) -> Floats:
        return np.asarray(special.gammaln(natural).sum(axis=-1) - special.gammaln(natural.sum(axis=-1)))

    def log_partition_gradient(self, natural: Floats) -> Floats:
        return np.asarray(special.digamma(natural) - special.digamma(natural.sum(axis=-1, keepdims=True)))

    def log_partition_hessian(self, natural: Floats) -> Floats:
        shared = np.asarray(special.zeta(2, natural.sum(axis=-1)))[..., None, None]
        return np.asarray(special.zeta(2, natural)[..., None] * np.eye(natural.shape[-1]) - shared)

    def entropy(self) -> Any:
        return (self.mean_parameters.sum(axis=-1) - self._exponent(self.mean_parameters))[()]

    def _estimate(self, statistics: Any) -> Self:
        mean = statistics.mean
        natural = np.empty(mean.shape)
        rows = np.ascontiguousarray(mean).reshape(-1, mean.shape[-1])
        if not _solve_for_concentrations(rows, natural.reshape(rows.shape), np.empty((2, rows.shape[1]))):
            self._refuse(np.isnan(natural[..., 0]), "they are all the same, or too close together to tell apart")
        return self._with(**self._parameters_at(natural))


class Beta(_Shares):
    """A number between 0 and 1."""

    support = Interval(0, 1)
    domain = ((0.0, math.inf), (0.0, math.inf))
    parameter_ranks: ClassVar = {"a": 0, "b": 0}
    a: Floats
    b: Floats

    def __init__(self, a: Any = 1.0, b: Any = 1.0) -> None:
        self._set_parameters(a=checked_parameter(a, "a", POSITIVE), b=checked_parameter(b, "b", POSITIVE))

    def sufficient_statistics(self, x: Floats) -> Floats:
        x = numbers(x)
        logs = np.empty((2, *x.shape))  # each statistic is contiguous, as kernels want it
        np.log(x, out=logs[0, ...])
        np.log1p(-x, out=logs[1, ...])
        return logs.transpose(*range(1, logs.ndim), 0)

    def draw(self, shape: tuple[int, ...], generator: np.random.Generator) -> Any:
        return np.clip(generator.beta(self.a, self.b, shape), math.ulp(0.0), math.nextafter(1.0, 0.0))

    @functools.cached_property
    def mean(self) -> Any:
        return self.a / (self.a + self.b)

    @functools.cached_property
    def variance(self) -> Any:
        return self.mean * self.b / (self.a + self.b) / (self.a + self.b + 1)

    def cdf(self, x: Any) -> Any:
        return special.betainc(self.a, self.b, np.clip(numbers(x), 0, 1))

    def _natural(self) -> Floats:
        return np.stack([self.a, self.b], axis=-1)

    def _parameters_at(self, natural: Floats) -> dict[str, Any]:
        return {"a": natural[..., 0][()], "b": natural[..., 1][()]}


class Dirichlet(_Shares):
    """A vector of positive shares that sum to 1."""

    parameter_ranks: ClassVar = {"concentration": 1}
    concentration: Floats

    def __init__(self, concentration: Any) -> None:
        self._set_parameters(concentration=checked_parameter(concentration, "concentration", POSITIVE, rank=1))
        if len(self.domain) < 2:
            raise ModelError("a Dirichlet needs at least two shares")

    @functools.cached_property
    def support(self) -> Vectors:  # type: ignore[override]
        return Vectors(len(self.domain), POSITIVE, total=1)

    @functools.cached_property
    def domain(self) -> Sequence[tuple[float, float]]:  # type: ignore[override]
        return ((0.0, math.inf),) * self.concentration.shape[-1]

    def sufficient_statistics(self, x: Floats) -> Floats:
        """Shares that were rounded are made to sum to 1 again, or equal rows would seem to differ."""
        return np.asarray(np.log(numbers(x) / numbers(x).sum(axis=-1, keepdims=True)))

    def draw(self, shape: tuple[int, ...], generator: np.random.Generator) -> Any:
        """From gamma draws in logarithms, as those of a small concentration underflow."""
        size = (*shape, len(self.domain))
        logs = np.log(generator.standard_gamma(self.concentration + 1, size))
        logs -= generator.standard_exponential(size) / self.concentration
        return np.maximum(special.softmax(logs, axis=-1), math.ulp(0.0))

    @functools.cached_property
    def mean(self) -> Any:
        return self.concentration / self.concentration.sum(axis=-1, keepdims=True)

    @functools.cached_property
    def variance(self) -> Any:
        return self.mean * (1 - self.mean) / (self.concentration.sum(axis=-1, keepdims=True) + 1)

    @property
    def covariance(self) -> Floats:
        scaled = self.mean / (self.concentration.sum(axis=-1, keepdims=True) + 1)
        return scaled[..., None] * (np.eye(len(self.domain)) - self.mean[..., None, :])

    def observe(self, rows: Floats, complete: bool) -> Observations:
        return PartedObservations(self, rows, complete)

    @classmethod
    def _for_data(cls, x: Any) -> Self:
        if len(shape := numbers(x).shape) != 2 or shape[1] < 2:
            raise DataError("Dirichlet is fitted to rows of at least two shares")
        return cls(np.ones(shape[1]))

    def _natural(self) -> Floats:
        return self.concentration

    def _parameters_at(self, natural: Floats) -> dict[str, Any]:
        return {"concentration": natural}

    def _given_part(self, rows: Floats) -> GivenPart:
        """The missing shares are one share, which they divide by a Dirichlet of their own."""
        missing, concentration = np.isnan(rows), self.concentration[:, None, :]
        rest, lumped = 1 - np.nansum(rows, axis=1), (concentration * missing).sum(axis=-1)
        logs = np.log(np.where(missing, rest[:, None], rows))
        seen = (((concentration - 1) * logs - special.gammaln(concentration)) * ~missing).sum(axis=-1)
        hidden = (lumped - 1) * np.log(rest) - special.gammaln(lumped)
        return GivenPart(
            log_prob=seen + hidden + special.gammaln(concentration.sum(axis=-1)),
            statistics=logs + missing * (special.digamma(concentration) - special.digamma(lumped)[..., None]),
            cells=np.where(missing, concentration * (rest / lumped)[..., None], rows),
        )


@lean_kernel
def _solve_for_concentrations(means: Floats, concentrations: Floats, scratch: Floats) -> bool:
    """Solve ψ(a) - ψ(Σa) = mean log x for each row, or write NaN. Whether every row has a solution.

    The Hessian is diagonal but for a constant, so that Newton's step takes linear time.
    """
    solved, size = True, means.shape[1]
    for row in range(len(means)):
        mean, alpha, gap = means[row], concentrations[row], 1.0
        for share in range(size):
            gap -= math.exp(mean[share])
        found = gap > _LEAST_GAP
        if found:
            total = (size - 1) / (2 * gap)
            level = math.log(total) - digamma_gap(total)[0]
            for share in range(size):  # near the inverse of ψ, from its two asymptotes
                target = level + mean[share]
                alpha[share] = math.exp(target) + 0.5 if target > -2.22 else -1 / (target + _EULER)
            for _ in range(200):
                found = _newton_step(mean, alpha, scratch[0], scratch[1])
                if found:
                    break
        if not found:
            alpha[0], solved = math.nan, False
    return solved


@lean_kernel
def _newton_step(mean: Floats, alpha: Floats, gradient: Floats, curvature: Floats) -> bool:
    """Whether the step was within rounding. No concentration more than halves."""
    total = 0.0
    for share in range(len(alpha)):
        total += alpha[share]
    total_gap, total_slope = digamma_gap(total)
    numerator, denominator = 0.0, 1 / (total_slope + 1 / total)
    for share in range(len(alpha)):
        gap, slope = digamma_gap(alpha[share])
        gradient[share] = mean[share] - math.log(alpha[share] / total) + gap - total_gap
        curvature[share] = slope + 1 / alpha[share]
        numerator += gradient[share] / curvature[share]
        denominator -= 1 / curvature[share]
    largest, length = 0.0, 1.0
    for share in range(len(alpha)):
        gradient[share] = (gradient[share] + numerator / denominator) / curvature[share]
        largest = max(largest, abs(gradient[share]) / alpha[share])
        if gradient[share] < 0:
            length = min(length, -0.5 * alpha[share] / gradient[share])
    for share in range(len(alpha)):
        alpha[share] += length * gradient[share]
    return largest < 1e-9 + 1e-14 * total
