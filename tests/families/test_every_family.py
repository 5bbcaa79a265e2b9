"""One suite for all families, generated from a table of members and their twins in SciPy."""

import copy
import pickle

import numpy as np
import pytest
from own_families import Rayleigh, TwoSidedCount, VonMises, Weibull
from scipy import stats

import sepset
from sepset import families as f

pytestmark = pytest.mark.kernels

COVARIANCE = np.array([[2.0, 0.6, -0.3], [0.6, 1.0, 0.2], [-0.3, 0.2, 0.5]])
TWINS = {
    f.Bernoulli: (lambda p: stats.bernoulli(p), [(0.3,), (0.9,)]),
    f.Binomial: (stats.binom, [(12, 0.3), (12, 0.85)]),
    f.Categorical: (lambda p: stats.rv_discrete(values=(range(3), p)), [([0.2, 0.5, 0.3],), ([0.6, 0.1, 0.3],)]),
    f.Multinomial: (stats.multinomial, [(7, [0.2, 0.5, 0.3]), (7, [0.6, 0.1, 0.3])]),
    f.Poisson: (stats.poisson, [(3.5,), (40.0,)]),
    f.Geometric: (stats.geom, [(0.3,), (0.8,)]),
    f.Exponential: (lambda rate: stats.expon(scale=1 / rate), [(2.5,), (0.01,)]),
    f.Gamma: (lambda shape, rate: stats.gamma(shape, scale=1 / rate), [(2.5, 3.0), (0.4, 0.02)]),
    f.ChiSquared: (stats.chi2, [(3.5,), (40.0,)]),
    f.Beta: (stats.beta, [(2.0, 5.0), (0.7, 1.6)]),
    f.Dirichlet: (stats.dirichlet, [([2.0, 5.0, 1.5],), ([0.8, 0.9, 3.0],)]),
    f.Gaussian: (lambda mean, variance: stats.norm(mean, variance**0.5), [(1.5, 4.0), (-3.0, 0.2)]),
    f.MultivariateGaussian: (stats.multivariate_normal, [([1.0, -2.0, 0.5], COVARIANCE), ([0.0, 0.3, 1.0], np.eye(3))]),
    Rayleigh: (lambda n: stats.rayleigh(scale=(-2 * n[0]) ** -0.5), [([-0.125],), ([-3.0],)]),
    VonMises: (lambda n: stats.vonmises(np.hypot(*n), np.arctan2(n[1], n[0])), [([2.0, 0.0],), ([0.5, 0.0],)]),
    TwoSidedCount: (lambda n: stats.dlaplace(-n[0]), [([-0.8],), ([-0.2],)]),
}
CASES = [pytest.param(family, at, id=f"{family.__name__}-{at}") for family in TWINS for at in range(2)]
every_member = pytest.mark.parametrize(("family", "at"), CASES)
every_family = pytest.mark.parametrize("family", TWINS)


def pair(family, at):
    twin, arguments = TWINS[family]
    return family(*arguments[at]), twin(*arguments[at])


def log_density(twin, x):
    if hasattr(twin, "alpha"):
        return twin.logpdf(x.T)
    return twin.logpmf(x) if hasattr(twin, "pmf") and not hasattr(getattr(twin, "dist", 0), "pdf") else twin.logpdf(x)


def batch_of_both(family):
    one, other = pair(family, 0)[0], pair(family, 1)[0]
    return one.with_natural_parameters([one.natural_parameters, other.natural_parameters]), one, other


def assert_mean(values, expected):
    """Within five standard errors."""
    assert np.all(abs(values.mean(axis=0) - expected) <= 5 * values.std(axis=0) / len(values) ** 0.5 + 1e-9)


def test_the_table_has_every_built_in_family():
    assert set(f.BUILT_IN.values()) <= set(TWINS)


@every_member
def test_density_and_entropy_equal_scipys(family, at):
    member, twin = pair(family, at)
    x = twin.rvs(size=200, random_state=0)
    np.testing.assert_allclose(member.log_prob(x), log_density(twin, x), rtol=1e-10, atol=1e-12)
    np.testing.assert_allclose(member.entropy(), twin.entropy(), rtol=1e-7)
    if family is not f.Categorical and not member.support.rank:
        np.testing.assert_allclose(member.cdf(x), twin.cdf(x), atol=1e-5)
        np.testing.assert_allclose(member.cdf([-np.inf, np.inf]), [0, 1])
        np.testing.assert_allclose(
            [member.mean, member.variance], [twin.mean(), twin.expect(lambda x: (x - twin.mean()) ** 2)], 1e-5, 1e-9
        )


@every_member
def test_the_parts_make_up_the_density(family, at):
    member, twin = pair(family, at)
    x, natural = twin.rvs(size=50, random_state=0), member.natural_parameters
    parts = member.log_carrier(x) + member.sufficient_statistics(x) @ natural - member.log_partition(natural)
    np.testing.assert_allclose(parts, log_density(twin, x), rtol=1e-9, atol=1e-10)


@every_member
def test_derivatives_of_the_log_partition_are_moments(family, at):
    member, twin = pair(family, at)
    terms, natural = member.sufficient_statistics(twin.rvs(size=40_000, random_state=1)), member.natural_parameters
    gradient, hessian = member.log_partition_gradient(natural), member.log_partition_hessian(natural)
    assert_mean(terms, gradient)
    assert_mean((terms - gradient)[:, :, None] * (terms - gradient)[:, None, :], hessian)
    # More sharply than any sample can, against differences of A itself.
    np.testing.assert_allclose(gradient, f.ExponentialFamily.log_partition_gradient(member, natural), 1e-7, 1e-9)
    np.testing.assert_allclose(hessian, f.ExponentialFamily.log_partition_hessian(member, natural), 1e-6, 1e-8)


@every_member
def test_samples_have_the_members_moments(family, at):
    member, twin = pair(family, at)
    x = member.sample(40_000, seed=0)
    assert_mean(member.sufficient_statistics(x), member.mean_parameters)
    assert_mean(-log_density(twin, x), twin.entropy())
    if family is not f.Categorical:
        assert_mean(x, member.mean)
        assert_mean((x - member.mean) ** 2, member.variance)
    assert np.array_equal(x, member.sample(40_000, seed=0))


@every_member
def test_natural_and_mean_parameters_name_the_same_member(family, at):
    member, other = pair(family, at)[0], pair(family, 1 - at)[0]
    for rebuilt in (
        other.with_natural_parameters(member.natural_parameters),
        other.with_mean_parameters(member.mean_parameters),
    ):
        for name, value in member.parameters.items():
            np.testing.assert_allclose(rebuilt.parameters[name], value, rtol=1e-7, atol=1e-9)


@every_member
def test_the_fit_matches_the_mean_statistics(family, at):
    member, twin = pair(family, at)
    x, weights = twin.rvs(size=300, random_state=2), np.random.default_rng(0).integers(0, 4, 300)
    fitted = member.fit(x, weights)
    expected = np.average(member.sufficient_statistics(x), axis=0, weights=weights)
    np.testing.assert_allclose(fitted.mean_parameters, expected, rtol=1e-8, atol=1e-10)
    repeated = (member if family is f.Binomial else family).fit(np.repeat(x, weights, axis=0))
    np.testing.assert_allclose(repeated.log_prob(x), fitted.log_prob(x), rtol=1e-7)


@every_member
def test_statistics_of_parts_add_up(family, at):
    member, twin = pair(family, at)
    x, weights = twin.rvs(size=300, random_state=3), np.random.default_rng(0).random(300)
    whole = member.statistics(x, weights)
    parts = sum(member.statistics(x[a:b], weights[a:b]) for a, b in [(0, 0), (0, 1), (1, 120), (120, 300), (300, 300)])
    np.testing.assert_allclose(parts.weight, whole.weight, rtol=1e-13)
    np.testing.assert_allclose(parts.mean, whole.mean, rtol=1e-12)


@every_family
def test_divergence_is_the_mean_log_ratio(family):
    (one, twin), (other, other_twin) = pair(family, 0), pair(family, 1)
    x = twin.rvs(size=40_000, random_state=4)
    assert_mean(log_density(twin, x) - log_density(other_twin, x), one.kl_divergence(other))
    assert one.kl_divergence(one) == 0


@every_family
def test_batches_broadcast(family):
    batch, one, other = batch_of_both(family)
    x = one.sample(5, seed=0)
    assert batch.batch_shape == (2,) and batch.sample((4, 3), seed=0).shape == (4, 3, 2, *x.shape[1:])
    table = np.stack([one.log_prob(x), other.log_prob(x)], axis=1)
    np.testing.assert_allclose(batch.log_prob(x[:, None]), table)
    np.testing.assert_allclose(batch[:, None].log_prob(x), table.T)
    np.testing.assert_allclose(batch.log_prob(x[:2]), table.diagonal())
    np.testing.assert_allclose(batch.entropy(), [one.entropy(), other.entropy()])
    np.testing.assert_allclose(batch.kl_divergence(other), [one.kl_divergence(other), 0], atol=1e-12)
    np.testing.assert_allclose(
        batch.log_partition_hessian(batch.natural_parameters)[1],
        other.log_partition_hessian(other.natural_parameters),
        atol=1e-8,
    )
    assert_mean(one.sufficient_statistics(batch.sample(20_000, seed=0)), batch.mean_parameters)
    with pytest.raises(sepset.DataError, match="does not broadcast"):
        batch.log_prob(x)


@every_family
def test_members_are_values(family):
    member = pair(family, 0)[0]
    assert member == copy.deepcopy(member) == pickle.loads(pickle.dumps(member)) != pair(family, 1)[0]
    assert repr(member).startswith(family.__name__)
    with pytest.raises(AttributeError):
        member.support = None


def test_a_setting_of_ones_own_family_is_kept():
    x = stats.weibull_min(3.0, scale=2.0).rvs(size=500, random_state=0)
    fitted = Weibull(power=3.0).fit(x)
    scale = stats.weibull_min.fit(x, fc=3.0, floc=0)[2]
    assert fitted.power == 3 and (-fitted.natural_parameters[0]) ** (-1 / 3) == pytest.approx(scale, rel=1e-4)
