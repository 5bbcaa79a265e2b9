"""Exponential families: p(x | η) = h(x) exp(η·T(x) - A(η))."""

from sepset.families.base import ExponentialFamily
from sepset.families.categorical import Categorical, Multinomial
from sepset.families.conjugate import Conjugate, NormalInverseWishart
from sepset.families.counts import Bernoulli, Binomial, Geometric, Poisson
from sepset.families.dirichlet import Beta, Dirichlet
from sepset.families.gamma import ChiSquared, Exponential, Gamma
from sepset.families.gaussian import Gaussian, MultivariateGaussian
from sepset.families.statistics import Statistics
from sepset.families.support import Integers, Interval, Vectors

BUILT_IN: dict[str, type[ExponentialFamily]] = {
    "bernoulli": Bernoulli,
    "binomial": Binomial,
    "categorical": Categorical,
    "multinomial": Multinomial,
    "poisson": Poisson,
    "geometric": Geometric,
    "exponential": Exponential,
    "gamma": Gamma,
    "chi_squared": ChiSquared,
    "beta": Beta,
    "dirichlet": Dirichlet,
    "gaussian": Gaussian,
    "multivariate_gaussian": MultivariateGaussian,
}

__all__ = [
    "BUILT_IN",
    "Bernoulli",
    "Beta",
    "Binomial",
    "Categorical",
    "ChiSquared",
    "Conjugate",
    "Dirichlet",
    "Exponential",
    "ExponentialFamily",
    "Gamma",
    "Gaussian",
    "Geometric",
    "Integers",
    "Interval",
    "Multinomial",
    "MultivariateGaussian",
    "NormalInverseWishart",
    "Poisson",
    "Statistics",
    "Vectors",
]
