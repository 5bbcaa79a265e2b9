"""Fits where the numbers are hard, on the boundary, or have no answer."""

import numpy as np
import pytest
from own_families import OwnPoisson, Rayleigh
from scipy import stats

import sepset
from sepset import families as f

pytestmark = pytest.mark.kernels


def test_data_near_a_billion_keep_their_variance():
    noise = np.random.default_rng(0).standard_normal((300_000, 2)).round(3)
    x = 1e9 + noise
    merged = sum(f.Gaussian.statistics(part[:, 0]) for part in np.array_split(x, 7)).estimate()
    for member in (f.Gaussian.fit(x[:, 0]), merged):
        assert member.variance == pytest.approx(noise[:, 0].var(), rel=1e-7)
        np.testing.assert_allclose(
            member.log_prob(x[:5, 0]), stats.norm(member.mean, noise[:, 0].std()).logpdf(x[:5, 0]), 1e-6
        )
    np.testing.assert_allclose(f.MultivariateGaussian.fit(x).covariance, np.cov(noise.T, bias=True), atol=1e-7)
    assert f.Gamma.fit(x[:, 0]).variance == pytest.approx(noise[:, 0].var(), rel=1e-5)
    assert f.Gaussian(1e9, 1).kl_divergence(f.Gaussian(1e9 + 1, 1)) == pytest.approx(0.5)


@pytest.mark.parametrize("shape", [0.02, 0.5, 3.0, 1e4])
def test_gamma_and_beta_equal_scipys_fits(shape):
    x = stats.gamma(shape, scale=3).rvs(size=500, random_state=0)
    expected, _, scale = stats.gamma.fit(x, floc=0)
    np.testing.assert_allclose(list(f.Gamma.fit(x).parameters.values()), [expected, 1 / scale], rtol=1e-7)
    x = stats.beta(shape, 2).rvs(size=500, random_state=0)
    np.testing.assert_allclose(list(f.Beta.fit(x).parameters.values()), stats.beta.fit(x, floc=0, fscale=1)[:2], 1e-6)


@pytest.mark.parametrize(
    ("family", "value", "other"),
    [(f.Bernoulli, 1, 0), (f.Bernoulli, 0, 1), (f.Binomial(4), 4, 3), (f.Poisson, 0, 1), (f.Geometric, 1, 2)],
)
def test_an_estimate_on_the_boundary_is_valid(family, value, other):
    member = family.fit([value] * 7)
    assert member.log_prob([value, other]).tolist() == [0, -np.inf]
    assert member.entropy() == 0 and member.kl_divergence(member) == 0
    assert (member.sample(20, seed=0) == value).all()


def test_ones_own_family_gets_within_rounding_of_the_boundary():
    assert OwnPoisson.fit([0, 0, 0]).log_prob(0) == pytest.approx(0, abs=1e-12)


@pytest.mark.parametrize(
    ("family", "x"),
    [
        (f.Gaussian, [0.1] * 9),
        (f.Gaussian, [1e9 + 0.1] * 9),
        (f.Gamma, [0.3] * 9),
        (f.Beta, [0.3] * 9),
        (f.Exponential, [0, 0]),
        (f.Dirichlet, [[0.2, 0.8]] * 3),
        (f.MultivariateGaussian, [[1, 2], [2, 4], [3, 6]]),
    ],
)
def test_data_with_no_maximum(family, x):
    with pytest.raises(sepset.NoMaximum, match=f"no {family.__name__} fits"):
        family.fit(x)


@pytest.mark.parametrize(
    ("family", "bad"),
    [(f.Gamma, 0), (f.Beta, 1), (f.Poisson, 1.5), (f.Bernoulli, 2), (f.Gaussian, np.inf), (Rayleigh, -1)],
)
def test_values_outside_the_support(family, bad):
    good = family().sample(2, seed=0)
    with pytest.raises(sepset.DataError, match=r"x\[2\] = .* is outside the support"):
        family.fit([*good, bad])
    assert family().log_prob(bad) == -np.inf
    with pytest.raises(sepset.DataError, match=r"x\[1\] is missing"):
        family.fit([good[0], None])


def test_categories_keep_their_labels():
    member = f.Categorical.fit(["b", "a", "b", "b"])
    assert member.states == ("a", "b") and member.log_prob("b") == pytest.approx(np.log(0.75))
    with pytest.raises(sepset.DataError, match="'c' is no state"):
        member.log_prob("c")


def test_a_wrong_log_partition_is_noticed():
    class Wrong(Rayleigh):
        def log_partition(self, natural):
            return -np.log(-natural[..., 0])

    with pytest.raises(sepset.ModelError, match=r"integrates to 0\.5"):
        Wrong.fit([1.0, 2.0])


def test_an_infinite_moment_gets_no_number():
    class Pareto(f.ExponentialFamily):
        support, domain = f.Interval(1), ((-np.inf, -1),)

        def sufficient_statistics(self, x):
            return np.log(x)[..., None]

        def log_partition(self, natural):
            return -np.log(-1 - natural[..., 0])

    assert Pareto([-3.0]).mean == pytest.approx(2)
    with pytest.raises(sepset.ModelError, match="infinite"):
        _ = Pareto([-3.0]).variance


@pytest.mark.parametrize("scale", [1e-20, 1e5, 1e20])
def test_ones_own_family_fits_in_any_units(scale):
    assert Rayleigh.fit(scale * np.array([1, 2, 3])).natural_parameters[0] * scale**2 == pytest.approx(-3 / 14)


def test_a_masked_cell_is_missing():
    with pytest.raises(sepset.DataError, match=r"x\[2\] is missing"):
        f.Poisson.fit(np.ma.masked_equal([1, 2, 999], 999))
