"""Families of whole numbers, whose maximum likelihood has a closed form."""

import functools
import math
from typing import Any, ClassVar, Self

import numpy as np
from scipy import special

from sepset.families.arguments import NON_NEGATIVE, PROBABILITY, checked_parameter, checked_trials, numbers
from sepset.families.base import ExponentialFamily
from sepset.families.linear import SparseCounts
from sepset.families.observations import Observations
from sepset.families.support import Integers
from sepset.runtime.arrays import Floats
from sepset.runtime.errors import ModelError


class _CountFromZero(ExponentialFamily):
    """T(x) = x, and h(0) = 1, so that the zeros of a sparse matrix cost nothing."""

    domain = ((-math.inf, math.inf),)
    takes_sparse_rows = True

    def sufficient_statistics(self, x: Floats) -> Floats:
        return numbers(x)[..., None]

    def observe(self, rows: Any, complete: bool) -> Observations:
        return super().observe(rows, complete) if isinstance(rows, np.ndarray) else SparseCounts(self, rows, complete)

    def _sparse_log_carrier(self, rows: Any) -> Any:
        return type(rows)((self.log_carrier(rows.data), rows.indices, rows.indptr), rows.shape).sum(axis=1)


class Binomial(_CountFromZero):
    """Successes in a fixed number of trials. η is the log-odds."""

    setting_names: ClassVar[tuple[str, ...]] = ("trials",)
    parameter_ranks: ClassVar = {"probability": 0}
    trials: int
    probability: Floats

    def __init__(self, trials: int | None = None, probability: Any = 0.5) -> None:
        self._set(trials=checked_trials(trials, "Binomial"))
        self._set_parameters(probability=checked_parameter(probability, "probability", PROBABILITY))

    @functools.cached_property
    def support(self) -> Integers:  # type: ignore[override]
        return Integers(0, self.trials)

    def log_carrier(self, x: Floats) -> Floats:
        x = numbers(x)
        return -math.log1p(self.trials) - special.betaln(1 + x, 1 + self.trials - x)

    def log_partition(self, natural: Floats) -> Floats:
        """Here and below, NumPy's `exp` is several times as fast as `logaddexp` and `expit`."""
        return self.trials * (np.maximum(natural, 0) + np.log1p(np.exp(-np.abs(natural))))[..., 0]

    def log_partition_gradient(self, natural: Floats) -> Floats:
        with np.errstate(over="ignore"):
            return self.trials / (1 + np.exp(-natural))

    def log_partition_hessian(self, natural: Floats) -> Floats:
        odds = np.exp(-np.abs(natural))
        return (self.trials * odds / (1 + odds) ** 2)[..., None]

    def draw(self, shape: tuple[int, ...], generator: np.random.Generator) -> Any:
        return generator.binomial(self.trials, self.probability, shape)

    @functools.cached_property
    def mean(self) -> Any:
        return self.trials * self.probability

    @functools.cached_property
    def variance(self) -> Any:
        return self.mean * (1 - self.probability)

    def cdf(self, x: Any) -> Any:
        x = np.floor(numbers(x))
        inner = special.betaincc(x + 1, self.trials - x, self.probability)
        return np.where(x < 0, 0.0, np.where(x >= self.trials, 1.0, inner))[()]

    def _natural(self) -> Floats:
        return special.logit(self.probability)[..., None]

    def _parameters_at(self, natural: Floats) -> dict[str, Any]:
        return {"probability": special.expit(natural[..., 0])}

    def _exponent(self, statistics: Floats) -> Floats:
        """With a probability of 1, η·T - A would be ∞ - ∞."""
        successes = statistics[..., 0]
        failures = special.xlog1py(self.trials - successes, -self.probability)
        return np.asarray(special.xlogy(successes, self.probability) + failures)

    def _estimate(self, statistics: Any) -> Self:
        share = statistics.mean[..., 0] / self.trials
        return self._with(probability=np.where(abs(share - 1) < 1e-15, 1.0, share)[()])  # sums differ by rounding

    def _rows_with_each_outcome(self) -> float:
        return 2 / self.trials


class Bernoulli(Binomial):
    """0 or 1: one trial."""

    setting_names = ()
    trials = 1

    def __init__(self, probability: Any = 0.5) -> None:
        self._set_parameters(probability=checked_parameter(probability, "probability", PROBABILITY))

    def log_carrier(self, x: Floats) -> Floats:
        return np.zeros(np.shape(x))

    def entropy(self) -> Any:
        return -self._exponent(self.mean_parameters)


class Poisson(_CountFromZero):
    """η is the logarithm of the rate."""

    support = Integers(0)
    parameter_ranks: ClassVar = {"rate": 0}
    rate: Floats

    def __init__(self, rate: Any = 1.0) -> None:
        self._set_parameters(rate=checked_parameter(rate, "rate", NON_NEGATIVE))

    def log_carrier(self, x: Floats) -> Floats:
        return -special.gammaln(numbers(x) + 1)

    def log_partition(self, natural: Floats) -> Floats:
        return np.exp(natural[..., 0])

    def log_partition_gradient(self, natural: Floats) -> Floats:
        return np.exp(natural)

    def log_partition_hessian(self, natural: Floats) -> Floats:
        return np.exp(natural)[..., None]

    def draw(self, shape: tuple[int, ...], generator: np.random.Generator) -> Any:
        return generator.poisson(self.rate, shape)

    @functools.cached_property
    def mean(self) -> Any:
        return self.rate

    @functools.cached_property
    def variance(self) -> Any:
        return self.rate

    def cdf(self, x: Any) -> Any:
        x = np.floor(numbers(x))
        return np.where(x < 0, 0.0, special.gammaincc(x + 1, self.rate))[()]

    def _natural(self) -> Floats:
        return np.log(self.rate)[..., None]

    def _parameters_at(self, natural: Floats) -> dict[str, Any]:
        return {"rate": np.exp(natural[..., 0])}

    def _estimate(self, statistics: Any) -> Self:
        return self._with(rate=statistics.mean[..., 0][()])

    def _rows_with_each_outcome(self) -> float:
        return 0.0

    def _evenly_spread(self, heights: Floats) -> Floats:
        return np.sqrt(heights)


class Geometric(ExponentialFamily):
    """The trials up to and including the first success, as in SciPy. T(x) = x - 1 counts the failures."""

    support = Integers(1)
    domain = ((-math.inf, 0.0),)
    parameter_ranks: ClassVar = {"probability": 0}
    probability: Floats

    def __init__(self, probability: Any = 0.5) -> None:
        self._set_parameters(probability=checked_parameter(probability, "probability", PROBABILITY))
        if not self.probability.all():
            raise ModelError("probability must be above 0, or no success would ever come")

    def sufficient_statistics(self, x: Floats) -> Floats:
        return numbers(x)[..., None] - 1

    def log_partition(self, natural: Floats) -> Floats:
        return -np.log(-np.expm1(natural[..., 0]))

    def log_partition_gradient(self, natural: Floats) -> Floats:
        return 1 / np.expm1(-natural)

    def log_partition_hessian(self, natural: Floats) -> Floats:
        failures = self.log_partition_gradient(natural)
        return (failures * (1 + failures))[..., None]

    def draw(self, shape: tuple[int, ...], generator: np.random.Generator) -> Any:
        return generator.geometric(self.probability, shape)

    @functools.cached_property
    def mean(self) -> Any:
        return 1 / self.probability

    @functools.cached_property
    def variance(self) -> Any:
        return (1 - self.probability) / self.probability**2

    def cdf(self, x: Any) -> Any:
        return -np.expm1(special.xlog1py(np.maximum(np.floor(numbers(x)), 0), -self.probability))

    def entropy(self) -> Any:
        return -self._exponent(self.mean_parameters)[()]

    def _natural(self) -> Floats:
        return np.log1p(-self.probability)[..., None]

    def _parameters_at(self, natural: Floats) -> dict[str, Any]:
        return {"probability": -np.expm1(natural[..., 0])}

    def _estimate(self, statistics: Any) -> Self:
        return self._with(probability=1 / (1 + statistics.mean[..., 0]))

    def _rows_with_each_outcome(self) -> float:
        return 1.0
