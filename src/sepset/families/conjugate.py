"""Conjugate priors: beliefs about a family's parameters that data change only by adding to their own."""

import math
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from scipy import special

from sepset.families.arguments import POSITIVE, checked_parameter, checked_size, checked_weights
from sepset.families.base import ExponentialFamily
from sepset.families.categorical import Categorical, Multinomial
from sepset.families.counts import Binomial, Geometric, Poisson
from sepset.families.dirichlet import Beta, Dirichlet
from sepset.families.gamma import Exponential, Gamma
from sepset.families.gaussian import Gaussian, MultivariateGaussian
from sepset.families.statistics import Moments, Statistics
from sepset.model.frozen import Frozen
from sepset.runtime.arrays import Floats
from sepset.runtime.errors import DataError, ModelError
from sepset.runtime.random import Seed, generator_for


class NormalInverseWishart(Frozen):
    """Σ is inverse Wishart with `scatter` and `degrees`, and μ is Gaussian about `mean` with Σ/`strength`.

    For a Gaussian of one variable, `mean` and `scatter` are numbers: the variance is then inverse gamma, with the
    shape degrees/2 and the scale scatter/2.
    """

    mean: Floats
    strength: Floats
    degrees: Floats
    scatter: Floats

    def __init__(self, mean: Any, strength: Any, degrees: Any, scatter: Any) -> None:
        self._set(
            mean=np.array(mean, np.float64)[()],
            strength=checked_parameter(strength, "strength", POSITIVE)[()],
            degrees=checked_parameter(degrees, "degrees", POSITIVE)[()],
            scatter=np.array(scatter, np.float64)[()],
        )

    def _identity(self) -> tuple[Any, ...]:
        return tuple((part.shape, part.tobytes()) for part in vars(self).values())

    def __repr__(self) -> str:
        parts = (f"{name}={np.round(part, 6).tolist()}" for name, part in vars(self).items())
        return f"NormalInverseWishart({', '.join(parts)})"


class Conjugate(Frozen):
    """A belief, `parameters`, about which member of `family` the data come from."""

    family: Any
    parameters: Any

    def __new__(cls, family: Any = None, prior: Any = None) -> Self:
        kind = _GaussianConjugate if isinstance(prior, NormalInverseWishart) else _CountingConjugate
        return object.__new__(kind if cls is Conjugate else cls)  # type: ignore[return-value]

    def __init__(self, family: type[ExponentialFamily] | ExponentialFamily, prior: Any) -> None:
        kind = family if isinstance(family, type) else type(family)
        needed = prior_type(kind)
        if needed is None:
            raise ModelError(f"{kind.__name__} has no standard conjugate prior")
        if not isinstance(prior, needed):
            raise ModelError(f"the conjugate prior of {kind.__name__} is a {needed.__name__}, not {prior!r}")
        self._set(family=self._checked_family(family, prior), parameters=prior)

    def update(self, x: Any, weights: Any = None) -> Self:
        """The posterior, after rows of data or their statistics."""
        if isinstance(x, Statistics) and (weights is not None or not self.family.same_family(x.family)):
            raise DataError(f"these must be statistics of {self.family.family_name}, with their weights in them")
        statistics = x if isinstance(x, Statistics) else self.family.statistics(x, weights)
        posterior = object.__new__(type(self))
        posterior._set(family=self.family, parameters=self._updated(statistics))
        return posterior

    def log_evidence(self, x: Any, weights: Any = None) -> Any:
        """The log probability of all the rows together, with the parameters integrated out."""
        gain = self.update(x, weights).log_normaliser() - self.log_normaliser()
        carriers = self._log_carrier(self.family._numbers(x))
        shares = np.ones(len(carriers)) if weights is None else checked_weights(weights, len(carriers))
        return gain + np.tensordot(shares, carriers, 1)[()]

    def log_prob(self, x: Any) -> Any:
        """The log density of one new value under the predictive distribution."""
        inside = np.isfinite(self.family.log_prob(x))
        with np.errstate(all="ignore"):
            return np.where(inside, self._log_predictive(self.family._numbers(x)), -math.inf)[()]

    def sample(self, size: int | Sequence[int] = (), seed: Seed = None) -> Any:
        """New values from the predictive distribution, each from its own draw of the parameters."""
        generator = generator_for(seed)
        return self.sample_members(size, generator).sample(seed=generator)

    def sample_members(self, size: int | Sequence[int] = (), seed: Seed = None) -> Any:
        """A batch of the family's members, drawn from this belief."""
        raise NotImplementedError

    def log_normaliser(self) -> Any:
        """Data add their log evidence to it, but for their carrier."""
        raise NotImplementedError

    def expected_member(self) -> tuple[Any, Floats]:
        """The member whose η is the mean η, and what each draw's mean log-likelihood lacks of that member's."""
        raise NotImplementedError

    def _checked_family(self, family: Any, prior: Any) -> Any:
        raise NotImplementedError

    def _updated(self, statistics: Any) -> Any:
        raise NotImplementedError

    def _log_predictive(self, x: Floats) -> Floats:
        raise NotImplementedError

    def _log_carrier(self, x: Floats) -> Floats:
        return np.asarray(self.family.log_carrier(x))

    def _identity(self) -> tuple[Any, ...]:
        return self.family, self.parameters

    def __repr__(self) -> str:
        return f"Conjugate({self.family.family_name}, {self.parameters!r})"


def prior_type(family: type) -> type | None:
    pairs = [
        (Binomial | Geometric, Beta),
        (Categorical | Multinomial, Dirichlet),
        (Poisson | Exponential | Gamma, Gamma),
        (Gaussian | MultivariateGaussian, NormalInverseWishart),
    ]
    return next((prior for families, prior in pairs if issubclass(family, families)), None)


class _CountingConjugate(Conjugate):
    """The prior is an exponential family too, and the likelihood is linear in its sufficient statistics."""

    def _checked_family(self, family: Any, prior: Any) -> Any:
        if family is Gamma:
            raise ModelError("only a Gamma's rate has a conjugate prior; give the shape, as in Gamma(shape=2)")
        if isinstance(prior, Dirichlet):
            uniform = np.full(len(prior.domain), 1 / len(prior.domain))
            if isinstance(family, type):
                return Multinomial(1, uniform, any_total=True) if family is Multinomial else family(uniform)
            if len(family.domain) != len(uniform):
                raise ModelError(f"the family has {len(family.domain)} outcomes, but the prior {len(uniform)}")
            return family._with(probabilities=uniform)
        if isinstance(family, type):
            return family()
        return family if isinstance(family, Gamma) else type(family)(**family.settings)

    def _counts(self, weight: Any, total: Floats) -> Floats:
        """What rows of this weight and sum of T(x) add to the prior's natural parameters."""
        family, last = self.family, total[..., -1]
        if isinstance(self.parameters, Dirichlet):
            return total
        if isinstance(family, Binomial):
            pair = last, family.trials * weight - last
        elif isinstance(family, Geometric):
            pair = weight, last
        elif isinstance(family, Poisson):
            pair = last, -weight
        else:
            pair = weight * getattr(family, "shape", 1.0), -last
        return np.stack(np.broadcast_arrays(*pair), axis=-1)

    def _updated(self, statistics: Any) -> Any:
        total = statistics.mean * statistics.weight[..., None] if isinstance(statistics, Moments) else statistics.total
        natural = self.parameters.natural_parameters + self._counts(statistics.weight, total)
        return self.parameters._with(**self.parameters._parameters_at(natural))

    def log_normaliser(self) -> Any:
        return self.parameters.log_partition(self.parameters.natural_parameters)[()]

    def _log_carrier(self, x: Floats) -> Floats:
        if isinstance(self.family, Gamma):  # with its shape known, more of the density is constant
            return np.asarray((self.family.shape - 1) * np.log(x) - special.gammaln(self.family.shape))
        return super()._log_carrier(x)

    def _log_predictive(self, x: Floats) -> Floats:
        if isinstance(self.family, Categorical):
            return self.family._with(probabilities=self.parameters.mean)._log_prob(x)
        natural = self.parameters.natural_parameters + self._counts(1.0, self.family.sufficient_statistics(x))
        return np.asarray(self._log_carrier(x) + self.parameters.log_partition(natural) - self.log_normaliser())

    def sample_members(self, size: int | Sequence[int] = (), seed: Seed = None) -> Any:
        name = list(self.family.parameter_ranks)[-1]
        parameters = self.family.parameters | {name: self.parameters.sample(size, seed)}
        return type(self.family)(**parameters, **self.family.settings)

    def expected_member(self) -> tuple[Any, Floats]:
        family, moments = self.family, self.parameters.mean_parameters
        if isinstance(self.parameters, Dirichlet):
            return family._with(**family._parameters_at(moments)), special.logsumexp(moments, axis=-1)
        natural = (moments @ self._counts(0.0, np.ones(1)))[..., None]
        offset = moments @ self._counts(1.0, np.zeros(1)) + family.log_partition(natural)
        return family._with(**family._parameters_at(natural)), offset


class _GaussianConjugate(Conjugate):
    """One variable is a vector of one cell, so each formula stands once."""

    def _checked_family(self, family: Any, prior: NormalInverseWishart) -> Any:
        if family is Gaussian or isinstance(family, Gaussian):
            Gaussian(prior.mean, prior.scatter)
            return Gaussian()
        size = MultivariateGaussian(prior.mean, prior.scatter).support.length
        if (prior.degrees <= size - 1).any():
            raise ModelError(f"a prior for {size} variables needs more than {size - 1} degrees")
        return MultivariateGaussian.standard(size)

    def _as_vectors(self, mean: Floats, matrix: Floats) -> tuple[Floats, Floats]:
        return (mean, matrix) if self.family.support.rank else (mean[..., None], matrix[..., None, None])

    def _member(self, mean: Floats, covariance: Floats) -> Any:
        if self.family.support.rank:
            return MultivariateGaussian(mean, covariance)
        return Gaussian(mean[..., 0], covariance[..., 0, 0])

    def _updated(self, statistics: Moments) -> NormalInverseWishart:
        """The prior is as good as `strength` rows about its mean, and merges as they would."""
        prior, axes = self.parameters, (..., *[None] * 2 * self.family.support.rank)
        weight = prior.strength + np.zeros(np.shape(prior.mean)[: np.ndim(prior.mean) - self.family.support.rank])
        merged = Moments(self.family, weight, prior.mean, prior.scatter / prior.strength[axes]) + statistics
        degrees = prior.degrees + statistics.weight
        return NormalInverseWishart(merged.centre, merged.weight, degrees, merged.spread * merged.weight[axes])

    def log_normaliser(self) -> Any:
        prior = self.parameters
        scatter = self._as_vectors(prior.mean, prior.scatter)[1]
        size, half = scatter.shape[-1], prior.degrees / 2
        gammas = special.gammaln(half[..., None] - np.arange(size) / 2).sum(axis=-1)
        return gammas - half * np.linalg.slogdet(math.pi * scatter).logabsdet - size / 2 * np.log(prior.strength)

    def _log_predictive(self, x: Floats) -> Floats:
        """Student's t, from the Gaussian that has the same distances."""
        prior = self.parameters
        mean, scatter = self._as_vectors(prior.mean, prior.scatter)
        size, half = mean.shape[-1], (prior.degrees + 1) / 2
        gaussian = self._member(mean, scatter * (1 + 1 / prior.strength)[..., None, None])
        peak = gaussian._log_prob(gaussian.mean)
        gammas = special.gammaln(half) - special.gammaln(half - size / 2) + size / 2 * math.log(2)
        return np.asarray(peak + gammas - half * np.log1p(2 * (peak - gaussian._log_prob(x))))

    def sample_members(self, size: int | Sequence[int] = (), seed: Seed = None) -> Any:
        """By Bartlett's decomposition."""
        prior, generator = self.parameters, generator_for(seed)
        mean, scatter = self._as_vectors(prior.mean, prior.scatter)
        batch = np.broadcast_shapes(mean.shape[:-1], scatter.shape[:-2], prior.strength.shape, prior.degrees.shape)
        shape, cells = checked_size(size, batch), np.arange(mean.shape[-1])
        triangle = np.tril(generator.standard_normal((*shape, len(cells), len(cells))))
        triangle[..., cells, cells] = np.sqrt(
            generator.chisquare(prior.degrees[..., None] - cells, (*shape, len(cells)))
        )
        root = np.linalg.cholesky(scatter) @ np.linalg.inv(triangle).mT
        noise = (root @ generator.standard_normal((*shape, len(cells), 1)))[..., 0]
        return self._member(mean + noise / np.sqrt(prior.strength)[..., None], root @ root.mT)

    def expected_member(self) -> tuple[Any, Floats]:
        prior = self.parameters
        mean, scatter = self._as_vectors(prior.mean, prior.scatter)
        size, half = mean.shape[-1], prior.degrees[..., None] / 2
        log_ratio = (special.digamma(half - np.arange(size) / 2) - np.log(half)).sum(axis=-1)
        return self._member(mean, scatter / (2 * half[..., None])), (log_ratio - size / prior.strength) / 2
