import numba
import numpy as np
from scipy import special

from sepset.runtime import elementary


def applied(function, values):
    return numba.njit(lambda values: [function(value) for value in values])(values)


def test_exp_and_log_are_within_rounding():
    x = np.linspace(-707, 708, 20_001)
    np.testing.assert_allclose(applied(elementary.exp, x), np.exp(x), rtol=5e-16)
    assert applied(elementary.exp, np.array([-np.inf, -800.0, 0.0])) == [0, 0, 1]
    x = np.concatenate([np.exp(x), 1 + x * 1e-12, [5e-324]])
    np.testing.assert_allclose(applied(elementary.log, x), np.log(x), rtol=5e-16)


def test_the_digamma_gap():
    x = np.geomspace(1e-6, 100, 500)
    expected = np.stack([np.log(x) - special.digamma(x), special.polygamma(1, x) - 1 / x], axis=1)
    np.testing.assert_allclose(applied(elementary.digamma_gap, x), expected, rtol=1e-11)
