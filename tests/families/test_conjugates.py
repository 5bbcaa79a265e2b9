"""Conjugate updates against textbook posteriors, and predictives against SciPy's compound distributions."""

import numpy as np
import pytest
from scipy import stats

import sepset
from sepset import families as f

SCATTER = np.array([[2.0, 0.5], [0.5, 1.0]])
PREDICTIVES = {
    "bernoulli": (f.Bernoulli, f.Beta(2, 3), stats.bernoulli(0.4)),
    "binomial": (f.Binomial(10), f.Beta(2, 3), stats.betabinom(10, 2, 3)),
    "geometric": (f.Geometric, f.Beta(6, 3), stats.betanbinom(1, 6, 3, loc=1)),
    "poisson": (f.Poisson, f.Gamma(3, 2), stats.nbinom(3, 2 / 3)),
    "exponential": (f.Exponential, f.Gamma(5, 2), stats.lomax(5, scale=2)),
    "gamma": (f.Gamma(shape=2), f.Gamma(6, 3), stats.betaprime(2, 6, scale=3)),
    "categorical": (f.Categorical, f.Dirichlet([1, 2, 5]), stats.rv_discrete(values=(range(3), [1 / 8, 2 / 8, 5 / 8]))),
    "gaussian": (f.Gaussian, f.NormalInverseWishart(1, 2, 7, 3), stats.t(7, 1, (3 / 7 * 1.5) ** 0.5)),
    "multivariate": (
        f.MultivariateGaussian,
        f.NormalInverseWishart([1, -1], 2, 8, SCATTER),
        stats.multivariate_t([1, -1], SCATTER * 1.5 / 7, df=7),
    ),
}
every_pair = pytest.mark.parametrize(("family", "prior", "twin"), PREDICTIVES.values(), ids=PREDICTIVES)


@every_pair
def test_the_predictive_equals_scipys(family, prior, twin):
    belief, x = f.Conjugate(family, prior), twin.rvs(size=100, random_state=0)
    expected = twin.logpmf(x) if belief.family.support.discrete else twin.logpdf(x)
    np.testing.assert_allclose(belief.log_prob(x), expected, rtol=1e-10)
    drawn, reference = belief.sample(20_000, seed=0), twin.rvs(size=20_000, random_state=1)
    assert stats.ks_2samp(drawn.reshape(20_000, -1).sum(1), reference.reshape(20_000, -1).sum(1)).pvalue > 1e-4


@every_pair
def test_evidence_is_the_product_of_predictives(family, prior, twin):
    first = belief = f.Conjugate(family, prior)
    x, total = twin.rvs(size=12, random_state=2), 0.0
    for row in range(len(x)):
        total, belief = total + belief.log_prob(x[row]), belief.update(x[row : row + 1])
    assert first.log_evidence(x) == pytest.approx(total, rel=1e-10)
    np.testing.assert_allclose(first.update(x).log_prob(x), belief.log_prob(x), rtol=1e-10)


def test_counts_of_a_dirichlet_multinomial():
    x = np.array([[1, 0, 3], [2, 2, 2]])
    belief = f.Conjugate(f.Multinomial, f.Dirichlet([1, 2, 5]))
    np.testing.assert_allclose(belief.log_prob(x), stats.dirichlet_multinomial([1, 2, 5], x.sum(1)).logpmf(x))
    assert belief.update(x).parameters == f.Dirichlet([4, 4, 10])


def test_a_coin():
    assert f.Conjugate(f.Bernoulli, f.Beta(1, 1)).update([1, 1, 0], [1, 2, 0.5]).parameters == f.Beta(4, 1.5)


def test_priors_that_are_not_conjugate_are_refused():
    with pytest.raises(sepset.ModelError, match="is a Gamma"):
        f.Conjugate(f.Poisson, f.Beta())
    with pytest.raises(sepset.ModelError, match="no standard conjugate prior"):
        f.Conjugate(f.Beta, f.Gamma())
