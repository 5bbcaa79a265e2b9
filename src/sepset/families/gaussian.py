"""Gaussians of one variable and of several."""

import functools
import math
from collections.abc import Sequence
from typing import Any, ClassVar, Self

import numpy as np
from scipy import special

from sepset.families import multivariate
from sepset.families.arguments import POSITIVE, checked_parameter, numbers
from sepset.families.centred import CentredFamily, flat
from sepset.families.observations import Observations
from sepset.families.statistics import Moments
from sepset.families.support import Interval, Vectors
from sepset.runtime.arrays import Floats
from sepset.runtime.errors import DataError, ModelError, NoMaximum
from sepset.runtime.memory import require_memory

_TOO_WIDE = "they lie too far apart for their variance to be a double; divide them by a constant"


class Gaussian(CentredFamily):
    """T(x) = (x, x²) and η = (mean/variance, -1/(2·variance))."""

    support = Interval()
    domain = ((-math.inf, math.inf), (-math.inf, 0.0))
    parameter_ranks: ClassVar = {"mean": 0, "variance": 0}

    def __init__(self, mean: Any = 0.0, variance: Any = 1.0) -> None:
        self._set_parameters(
            mean=checked_parameter(mean, "mean", Interval()), variance=checked_parameter(variance, "variance", POSITIVE)
        )

    def sufficient_statistics(self, x: Floats) -> Floats:
        return self._mean_statistics(numbers(x), np.zeros(()))

    def log_partition(self, natural: Floats) -> Floats:
        linear, square = natural[..., 0], natural[..., 1]
        return np.asarray(np.log(-math.pi / square) / 2 - linear**2 / (4 * square))

    def log_partition_gradient(self, natural: Floats) -> Floats:
        return self._mean_statistics(*self._parameters_at(natural).values())

    def log_partition_hessian(self, natural: Floats) -> Floats:
        mean, variance = self._parameters_at(natural).values()
        cells = [variance, 2 * mean * variance, 2 * mean * variance, variance * (2 * variance + 4 * mean**2)]
        return np.stack(cells, axis=-1).reshape(*mean.shape, 2, 2)

    def draw(self, shape: tuple[int, ...], generator: np.random.Generator) -> Any:
        return generator.normal(self.mean, np.sqrt(self.variance), shape)

    def cdf(self, x: Any) -> Any:
        return special.ndtr((numbers(x) - self.mean) / np.sqrt(self.variance))

    def entropy(self) -> Any:
        return 0.5 - self._peak_and_sharpness()[0]

    def _natural(self) -> Floats:
        return np.stack([self.mean / self.variance, -0.5 / self.variance], axis=-1)

    def _parameters_at(self, natural: Floats) -> dict[str, Any]:
        variance = -0.5 / natural[..., 1]
        return {"mean": natural[..., 0] * variance, "variance": variance}

    def _deviance(self, x: Floats, centre: Floats) -> Floats:
        return np.square(x - centre)

    def _peak_and_sharpness(self) -> tuple[Floats, Floats]:
        return -0.5 * np.log(2 * math.pi * self.variance), 0.5 / self.variance

    def _mean_statistics(self, centre: Floats, spread: Floats) -> Floats:
        return np.stack([centre, centre**2 + spread], axis=-1)

    def _statistics_with_mean(self, mean: Floats) -> Moments:
        return Moments(self, np.ones(mean.shape[:-1]), mean[..., 0], mean[..., 1] - mean[..., 0] ** 2)

    def _expected_deviance(self) -> Floats:
        return np.asarray(self.variance)

    def _estimate(self, statistics: Any) -> Self:
        if not np.isfinite(statistics.spread).all():
            raise DataError(f"no Gaussian fits the values: {_TOO_WIDE}")
        self._refuse(flat(statistics.centre, statistics.spread), "they are all the same, so the variance would be zero")
        return self._with(mean=statistics.centre[()], variance=statistics.spread[()])


class MultivariateGaussian(CentredFamily):
    """T(x) is x and then the cells of xxᵀ, row by row. η is Σ⁻¹μ and then the cells of -Σ⁻¹/2."""

    parameter_ranks: ClassVar = {"mean": 1, "covariance": 2}
    cell_family = Gaussian()
    covariance: Floats

    def __init__(self, mean: Any, covariance: Any = None) -> None:
        mean = checked_parameter(mean, "mean", Interval(), rank=1)
        size = mean.shape[-1]
        matrix = checked_parameter(np.eye(size) if covariance is None else covariance, "covariance", Interval(), rank=2)
        if matrix.shape[-2:] != (size, size):
            raise ModelError(f"a mean of {size} cells needs a covariance of {size} by {size}, not {matrix.shape[-2:]}")
        scale = np.sqrt(np.abs(np.diagonal(matrix, axis1=-2, axis2=-1)))
        if (abs(matrix - matrix.mT) > 1e-6 * scale[..., None] * scale[..., None, :]).any():
            raise ModelError("covariance must be symmetric")
        self._set_parameters(mean=mean, covariance=(matrix + matrix.mT) / 2)
        if self.whitening.dependent.max(initial=-1) >= 0:
            raise ModelError("covariance must be positive definite: no cell may be a linear function of the others")

    @functools.cached_property
    def support(self) -> Vectors:  # type: ignore[override]
        return Vectors(self.mean.shape[-1])

    @functools.cached_property
    def domain(self) -> Sequence[tuple[float, float]]:  # type: ignore[override]
        """Within these bounds, the matrix must also be negative definite."""
        negative = np.append(np.zeros(self.support.length), np.eye(self.support.length))
        return [(-math.inf, 0.0 if flag else math.inf) for flag in negative]

    @property
    def free_parameters(self) -> int:
        return self.support.length * (self.support.length + 3) // 2

    @functools.cached_property
    def whitening(self) -> multivariate.Whitening:
        return multivariate.Whitening(self.mean, self.covariance)

    @functools.cached_property
    def variance(self) -> Any:
        return np.diagonal(self.covariance, axis1=-2, axis2=-1)

    def sufficient_statistics(self, x: Floats) -> Floats:
        return self._mean_statistics(numbers(x), np.zeros(()))

    def log_partition(self, natural: Floats) -> Floats:
        mean, covariance = self._parameters_at(natural).values()
        squares = (mean * natural[..., : self.support.length]).sum(axis=-1)
        return np.asarray(squares + np.linalg.slogdet(2 * math.pi * covariance).logabsdet) / 2

    def log_partition_gradient(self, natural: Floats) -> Floats:
        return self._mean_statistics(*self._parameters_at(natural).values())

    def log_partition_hessian(self, natural: Floats) -> Floats:
        """By Isserlis' theorem."""
        mean, covariance = self._parameters_at(natural).values()
        size, batch = self.support.length, mean.shape[:-1]
        require_memory(32 * mean.size * size**3, "the Hessian")
        third = np.einsum("...ij,...k->...ijk", covariance, mean)
        third = (third + third.mT).reshape(*batch, size, -1)
        outer = self._deviance(mean, np.zeros(()))
        fourth = np.einsum("...ik,...jl->...ijkl", covariance, covariance / 2 + outer)
        fourth = fourth + fourth.mT
        fourth = (fourth + fourth.swapaxes(-3, -4)).reshape(*batch, size**2, size**2)
        return np.block([[covariance, third], [third.mT, fourth]])

    def draw(self, shape: tuple[int, ...], generator: np.random.Generator) -> Any:
        noise = generator.standard_normal((*shape, self.support.length))
        return self.mean + np.einsum("...ij,...j->...i", np.linalg.cholesky(self.covariance), noise, optimize=True)

    def entropy(self) -> Any:
        return self.support.length / 2 - self.whitening.peaks.reshape(self.batch_shape)

    def observe(self, rows: Floats, complete: bool) -> Observations:
        return multivariate.GaussianObservations(self, rows, complete)

    @classmethod
    def _for_data(cls, x: Any) -> Self:
        if len(shape := numbers(x).shape) != 2 or not shape[1]:
            raise DataError("MultivariateGaussian is fitted to rows of vectors")
        return cls.standard(shape[1])

    @classmethod
    def standard(cls, size: int) -> Self:
        require_memory(64 * size**2, f"a covariance of {size:,} columns")
        member = object.__new__(cls)
        member._set(mean=np.zeros(size), covariance=np.eye(size))
        return member

    def _natural(self) -> Floats:
        precision = self.whitening.precisions.reshape(self.covariance.shape)
        linear = (precision @ self.mean[..., None])[..., 0]
        return np.concatenate([linear, -precision.reshape(*self.batch_shape, -1) / 2], axis=-1)

    def _parameters_at(self, natural: Floats) -> dict[str, Any]:
        linear, square = self._split(natural)
        try:
            covariance = np.linalg.inv(-square - square.mT)
        except np.linalg.LinAlgError:
            raise ModelError("the natural parameters are outside the domain: their matrix has no inverse") from None
        return {"mean": (covariance @ linear[..., None])[..., 0], "covariance": covariance}

    def _split(self, cells: Floats) -> tuple[Floats, Floats]:
        size = self.support.length
        return cells[..., :size], cells[..., size:].reshape(*cells.shape[:-1], size, size)

    def _deviance(self, x: Floats, centre: Floats) -> Floats:
        gap = x - centre
        return gap[..., :, None] * gap[..., None, :]

    def _mean_statistics(self, centre: Floats, spread: Floats) -> Floats:
        squares = self._deviance(centre, np.zeros(())) + spread
        return np.concatenate([centre, squares.reshape(*centre.shape[:-1], centre.shape[-1] ** 2)], axis=-1)

    def _statistics_with_mean(self, mean: Floats) -> Moments:
        centre, squares = self._split(mean)
        return Moments(self, np.ones(mean.shape[:-1]), centre, squares - self._deviance(centre, np.zeros(())))

    def _expected_deviance(self) -> Floats:
        return self.covariance

    def _log_prob(self, x: Floats) -> Floats:
        return multivariate.broadcast_log_prob(self.whitening, self.batch_shape, x)

    def _mean_exponent(self, statistics: Any) -> Floats:
        precision = self.whitening.precisions.reshape(self.covariance.shape)
        return np.asarray(self._log_prob(statistics.centre) - (precision * statistics.spread).sum(axis=(-1, -2)) / 2)

    def _estimate(self, statistics: Any) -> Self:
        member = self._with(mean=statistics.centre, covariance=statistics.spread)
        if member.whitening.sound:
            return member
        if not np.isfinite(statistics.spread).all():
            raise DataError(f"no MultivariateGaussian fits the rows: {_TOO_WIDE}")
        failed = flat(member.mean, member.variance)
        if failed.any():
            cause = f"column {np.argwhere(failed)[0][-1]} has only one value"
        else:
            dependent = member.whitening.dependent
            failed = np.broadcast_to(dependent.reshape(*member.batch_shape, 1) >= 0, failed.shape)
            cause = f"column {dependent.max()} is a linear function of those before it, or there are too few rows"
        raise NoMaximum(f"no MultivariateGaussian fits the rows best: {cause}", failed)
