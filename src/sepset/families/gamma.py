"""The gamma family, and its two one-parameter subfamilies."""

import functools
import math
from typing import Any, ClassVar, Self

import numpy as np
from scipy import special

from sepset.families.arguments import NON_NEGATIVE, POSITIVE, checked_parameter, numbers
from sepset.families.base import ExponentialFamily
from sepset.families.centred import ROUNDING, CentredFamily
from sepset.families.statistics import Moments
from sepset.runtime.arrays import Floats, constant
from sepset.runtime.compilation import lean_kernel
from sepset.runtime.elementary import digamma_gap

_STIRLING_FROM = 1e3


class Gamma(CentredFamily):
    """T(x) = (log x, x), η = (shape, -rate) and h(x) = 1/x. SciPy's scale is 1/rate."""

    support = POSITIVE
    domain = ((0.0, math.inf), (-math.inf, 0.0))
    parameter_ranks: ClassVar = {"shape": 0, "rate": 0}
    logarithmic = True
    shape: Floats
    rate: Floats

    def __init__(self, shape: Any = 1.0, rate: Any = 1.0) -> None:
        self._set_parameters(
            shape=checked_parameter(shape, "shape", POSITIVE), rate=checked_parameter(rate, "rate", POSITIVE)
        )

    def sufficient_statistics(self, x: Floats) -> Floats:
        return np.stack([np.log(numbers(x)), numbers(x)], axis=-1)

    def log_carrier(self, x: Floats) -> Floats:
        return -np.log(numbers(x))

    def log_partition(self, natural: Floats) -> Floats:
        return np.asarray(special.gammaln(natural[..., 0]) - natural[..., 0] * np.log(-natural[..., 1]))

    def log_partition_gradient(self, natural: Floats) -> Floats:
        shape, rate = natural[..., 0], -natural[..., 1]
        return np.stack([special.digamma(shape) - np.log(rate), shape / rate], axis=-1)

    def log_partition_hessian(self, natural: Floats) -> Floats:
        shape, rate = natural[..., 0], -natural[..., 1]
        cells = [special.polygamma(1, shape), 1 / rate, 1 / rate, shape / rate**2]
        return np.stack(cells, axis=-1).reshape(*shape.shape, 2, 2)

    def draw(self, shape: tuple[int, ...], generator: np.random.Generator) -> Any:
        """A small shape puts much of the mass below the least double, and zero is outside the support."""
        return np.maximum(generator.gamma(self.shape, 1 / self.rate, shape), math.ulp(0.0))

    @functools.cached_property
    def mean(self) -> Any:
        return self.shape / self.rate

    @functools.cached_property
    def variance(self) -> Any:
        return self.mean / self.rate

    def cdf(self, x: Any) -> Any:
        return special.gammainc(self.shape, self.rate * np.maximum(numbers(x), 0))

    def entropy(self) -> Any:
        return (self.shape - 1) * self._expected_deviance() + np.log(self.mean) - self._peak_and_sharpness()[0]

    def _natural(self) -> Floats:
        return np.stack([self.shape, -self.rate], axis=-1)

    def _parameters_at(self, natural: Floats) -> dict[str, Any]:
        return {"shape": natural[..., 0], "rate": -natural[..., 1]}

    def _deviance(self, x: Floats, centre: Floats) -> Floats:
        ratio = np.clip(x / centre, math.ulp(0.0), np.finfo(np.float64).max)
        return np.asarray((ratio - 1) - np.log(ratio))

    def _peak_and_sharpness(self) -> tuple[Floats, Floats]:
        """The peak is a·log(a) - a - log Γ(a), which for a large shape only Stirling's series keeps."""
        shape, large = self.shape, np.maximum(self.shape, _STIRLING_FROM)
        series = np.log(large / (2 * math.pi)) / 2 - (1 - 1 / (30 * large * large)) / (12 * large)
        return np.where(shape < _STIRLING_FROM, shape * (np.log(shape) - 1) - special.gammaln(shape), series), shape

    def _mean_statistics(self, centre: Floats, spread: Floats) -> Floats:
        return np.stack([np.log(centre) - spread, centre], axis=-1)

    def _statistics_with_mean(self, mean: Floats) -> Moments:
        centre = checked_parameter(mean[..., 1], "the mean of x", POSITIVE)
        return Moments(self, np.ones(centre.shape), centre, np.log(centre) - mean[..., 0])

    def _expected_deviance(self) -> Floats:
        gaps = np.empty(self.batch_shape)
        _write_gaps(constant(self.shape).ravel(), gaps.reshape(-1))
        return gaps

    def _estimate(self, statistics: Any) -> Self:
        shape = np.array(statistics.spread, order="C")
        if not _solve_for_shapes(shape.reshape(-1)):
            self._refuse(np.isnan(shape), "they are all the same, so the variance would be zero")
        return self._with(shape=shape[()], rate=shape[()] / statistics.centre)


class Exponential(ExponentialFamily):
    """T(x) = x and η = -rate."""

    support = NON_NEGATIVE
    domain = ((-math.inf, 0.0),)
    parameter_ranks: ClassVar = {"rate": 0}
    rate: Floats

    def __init__(self, rate: Any = 1.0) -> None:
        self._set_parameters(rate=checked_parameter(rate, "rate", POSITIVE))

    def sufficient_statistics(self, x: Floats) -> Floats:
        return numbers(x)[..., None]

    def log_partition(self, natural: Floats) -> Floats:
        return -np.log(-natural[..., 0])

    def log_partition_gradient(self, natural: Floats) -> Floats:
        return -1 / natural

    def log_partition_hessian(self, natural: Floats) -> Floats:
        return natural[..., None] ** -2

    def draw(self, shape: tuple[int, ...], generator: np.random.Generator) -> Any:
        return generator.exponential(1 / self.rate, shape)

    @functools.cached_property
    def mean(self) -> Any:
        return 1 / self.rate

    @functools.cached_property
    def variance(self) -> Any:
        return self.rate**-2

    def cdf(self, x: Any) -> Any:
        return -np.expm1(-self.rate * np.maximum(numbers(x), 0))

    def entropy(self) -> Any:
        return 1 - np.log(self.rate)

    def _natural(self) -> Floats:
        return -self.rate[..., None]

    def _parameters_at(self, natural: Floats) -> dict[str, Any]:
        return {"rate": -natural[..., 0]}

    def _estimate(self, statistics: Any) -> Self:
        mean = statistics.mean[..., 0]
        self._refuse(mean < 1e-300, "they are all zero, so the rate would be infinite")
        return self._with(rate=1 / mean)


class ChiSquared(ExponentialFamily):
    """T(x) = log x, η = degrees/2 and h(x) = exp(-x/2)/x. The degrees of freedom need not be whole."""

    support = POSITIVE
    domain = ((0.0, math.inf),)
    parameter_ranks: ClassVar = {"degrees": 0}
    degrees: Floats

    def __init__(self, degrees: Any = 1.0) -> None:
        self._set_parameters(degrees=checked_parameter(degrees, "degrees", POSITIVE))

    def sufficient_statistics(self, x: Floats) -> Floats:
        return np.log(numbers(x))[..., None]

    def log_carrier(self, x: Floats) -> Floats:
        return -numbers(x) / 2 - np.log(numbers(x))

    def log_partition(self, natural: Floats) -> Floats:
        return np.asarray(special.gammaln(natural[..., 0]) + natural[..., 0] * math.log(2))

    def log_partition_gradient(self, natural: Floats) -> Floats:
        return special.digamma(natural) + math.log(2)

    def log_partition_hessian(self, natural: Floats) -> Floats:
        return special.zeta(2, natural)[..., None]

    def draw(self, shape: tuple[int, ...], generator: np.random.Generator) -> Any:
        return self._as_gamma.draw(shape, generator)

    @functools.cached_property
    def mean(self) -> Any:
        return self.degrees

    @functools.cached_property
    def variance(self) -> Any:
        return 2 * self.degrees

    def cdf(self, x: Any) -> Any:
        return self._as_gamma.cdf(x)

    def entropy(self) -> Any:
        return self._as_gamma.entropy()

    @functools.cached_property
    def _as_gamma(self) -> Gamma:
        return Gamma(self.degrees / 2, 0.5)

    def _natural(self) -> Floats:
        return self.degrees[..., None] / 2

    def _parameters_at(self, natural: Floats) -> dict[str, Any]:
        return {"degrees": 2 * natural[..., 0]}


@lean_kernel
def _write_gaps(shapes: Floats, gaps: Floats) -> None:
    for at in range(len(shapes)):
        gaps[at] = digamma_gap(shapes[at])[0]


@lean_kernel
def _solve_for_shapes(values: Floats) -> bool:
    """Replace each spread by the shape that solves log a - ψ(a) = spread, or else by NaN. Whether all have one.

    Newton's method runs on the reciprocals of both sides, which are nearly linear in a.
    """
    solved = True
    for at in range(len(values)):
        spread = values[at]
        if not ROUNDING < spread < math.inf:
            values[at], solved = math.nan, False
            continue
        shape = 0.75 / spread  # the solution lies between 1/(2·spread) and 1/spread
        for _ in range(20):
            gap, slope = digamma_gap(shape)
            step = (gap / spread - 1) * gap / slope
            shape += step
            if abs(step) < 1e-9 * shape:
                break
        values[at] = shape
    return solved
