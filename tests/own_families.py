"""Families as a user would add them: no derivatives, no sampler, no closed form."""

import numpy as np
from scipy import special

from sepset.families import ExponentialFamily, Integers, Interval


class Rayleigh(ExponentialFamily):
    support = Interval(0)
    domain = ((-np.inf, 0),)

    def sufficient_statistics(self, x):
        return x[..., None] ** 2

    def log_partition(self, natural):
        return -np.log(-2 * natural[..., 0])

    def log_carrier(self, x):
        return np.log(x)


class VonMises(ExponentialFamily):
    support = Interval(-np.pi, np.pi, closed=True)
    domain = ((-np.inf, np.inf), (-np.inf, np.inf))

    def sufficient_statistics(self, x):
        return np.stack([np.cos(x), np.sin(x)], axis=-1)

    def log_partition(self, natural):
        length = np.hypot(natural[..., 0], natural[..., 1])
        return np.log(2 * np.pi * special.i0e(length)) + length


class TwoSidedCount(ExponentialFamily):
    support = Integers()
    domain = ((-np.inf, 0),)

    def sufficient_statistics(self, x):
        return abs(x[..., None])

    def log_partition(self, natural):
        return -np.log(np.tanh(-natural[..., 0] / 2))


class Weibull(ExponentialFamily):
    support = Interval(0)
    domain = ((-np.inf, 0),)
    setting_names = ("power",)

    def sufficient_statistics(self, x):
        return x[..., None] ** self.power

    def log_partition(self, natural):
        return -np.log(-self.power * natural[..., 0])

    def log_carrier(self, x):
        return (self.power - 1) * np.log(x)


class OwnPoisson(ExponentialFamily):
    support = Integers(0)
    domain = ((-np.inf, np.inf),)

    def sufficient_statistics(self, x):
        return x[..., None]

    def log_partition(self, natural):
        return np.exp(natural[..., 0])

    def log_carrier(self, x):
        return -special.gammaln(x + 1)
