import numpy as np
import pandas as pd
import polars as pl
import pytest
from own_families import OwnPoisson, Rayleigh
from scipy import optimize, sparse, special, stats
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score
from sklearn.mixture import GaussianMixture

import sepset
from sepset import Mixture
from sepset import families as f

pytestmark = [pytest.mark.kernels, pytest.mark.filterwarnings("error")]

PAIRS = {
    "bernoulli": f.Bernoulli([[0.1] * 12, [0.8] * 12]),
    "binomial": f.Binomial(9, [[0.1, 0.2], [0.7, 0.9]]),
    "categorical": f.Categorical([[[0.8, 0.1, 0.1]] * 6, [[0.1, 0.2, 0.7]] * 6]),
    "multinomial": f.Multinomial(20, [[0.6, 0.3, 0.05, 0.05], [0.1, 0.2, 0.3, 0.4]]),
    "poisson": f.Poisson([[1, 2], [9, 12]]),
    "geometric": f.Geometric([[0.8] * 4, [0.1] * 4]),
    "exponential": f.Exponential([[10] * 3, [0.3] * 3]),
    "gamma": f.Gamma([[3, 3], [20, 9]], 2),
    "chi_squared": f.ChiSquared([[2, 3], [25, 20]]),
    "beta": f.Beta([[2, 2], [9, 9]], [[9, 9], [2, 2]]),
    "dirichlet": f.Dirichlet([[12, 3, 3, 2], [2, 4, 9, 9]]),
    "gaussian": f.Gaussian([[0, 0], [5, 5]], [[1, 2], [1, 0.5]]),
    "multivariate": f.MultivariateGaussian([[0, 0], [5, 5]], [[[1, 0.7], [0.7, 1]], [[1, -0.5], [-0.5, 2]]]),
    "own": Rayleigh([[[-5.0]] * 3, [[-0.05]] * 3]),
}


def planted(members, hidden=0.0, rows=1500):
    random = np.random.default_rng(0)
    X = np.concatenate([members[0].sample(rows * 2 // 3, random), members[1].sample(rows // 3, random)]).astype(float)
    X[random.random(X.shape) < hidden] = np.nan
    return X


def blobs(width=2, count=3, rows=600, seed=0):
    random = np.random.default_rng(seed)
    labels, shapes = np.arange(rows) % count, random.standard_normal((count, width, width)) / width**0.5
    X = np.einsum("nij,nj->ni", shapes[labels] + np.eye(width), random.standard_normal((rows, width)))
    return X + 12.0 * labels[:, None], labels


def log_densities(weights, means, covariances, X):
    """Of each row's observed cells, by SciPy."""
    result = np.zeros(len(X))
    for pattern in np.unique(seen := ~np.isnan(X), axis=0):
        if pattern.any():
            rows, pairs = (seen == pattern).all(axis=1), zip(means, covariances)
            each = [
                stats.multivariate_normal(m[pattern], c[pattern][:, pattern]).logpdf(X[rows][:, pattern])
                for m, c in pairs
            ]
            result[rows] = special.logsumexp(np.reshape(each, (len(weights), -1)), axis=0, b=np.c_[weights])
    return result


@pytest.mark.parametrize("hidden", [0.0, 0.2])
@pytest.mark.parametrize("members", PAIRS.values(), ids=PAIRS)
def test_every_family_is_recovered(members, hidden):
    X, family = planted(members, hidden), members[(0,) * len(members.batch_shape)]
    mixture = Mixture(2, family, covariance_type="diag", tol=1e-7, random_state=0).fit(X)
    assert mixture.converged_ and np.diff(mixture.trace_).min() > -1e-12
    assert mixture.trace_[-1] == pytest.approx(mixture.score(X), abs=1e-3)
    np.testing.assert_allclose(mixture.weights_, [2 / 3, 1 / 3], atol=0.03)
    for at, found in enumerate(mixture.components_.values()):
        assert found.kl_divergence(members if members.support.rank else members[:, at]).max() < 0.02
    variational = Mixture(5, family, covariance_type="diag", method="variational", random_state=0).fit(X)
    assert variational.n_components_ == 2


@pytest.mark.parametrize("kind", ["full", "diag"])
@pytest.mark.parametrize("width", [1, 2, 5, 17, 33])
def test_gaussians_equal_scikit_learns(kind, width):
    X = blobs(width)[0]
    ours = Mixture(3, "gaussian", covariance_type=kind, tol=1e-12, random_state=0).fit(X)
    theirs = GaussianMixture(3, covariance_type=kind, tol=1e-12, reg_covar=0, means_init=ours.means_).fit(X)
    for name in ("weights_", "means_", "covariances_"):
        np.testing.assert_allclose(getattr(ours, name), getattr(theirs, name), atol=1e-5)
    for name in ("score_samples", "predict_proba", "bic", "aic"):
        np.testing.assert_allclose(getattr(ours, name)(X), getattr(theirs, name)(X), atol=1e-4)


def test_missing_cells_are_summed_out_and_the_fit_is_a_maximum():
    X = blobs(3, 2, 200)[0]
    X[np.random.default_rng(1).random(X.shape) < 0.3] = np.nan
    mixture = Mixture(2, tol=1e-13, max_iter=1000, random_state=0).fit(X)
    np.testing.assert_allclose(
        mixture.score_samples(X), log_densities(mixture.weights_, mixture.means_, mixture.covariances_, X), atol=1e-10
    )

    def height(point):
        covariances = point[6:].reshape(2, 3, 3)
        return log_densities(mixture.weights_, point[:6].reshape(2, 3), (covariances + covariances.mT) / 2, X).mean()

    assert abs(optimize.approx_fprime(np.append(mixture.means_, mixture.covariances_), height)).max() < 1e-4


def test_part_of_a_vector_has_the_density_of_its_margin():
    counts = Mixture(1, f.Multinomial(20, [0.25] * 4), smoothing=0).fit(planted(PAIRS["multinomial"]))
    assert counts.score([[7, *[np.nan] * 3]]) == pytest.approx(stats.binom(20, counts.means_[0, 0] / 20).logpmf(7))
    shares = Mixture(1, "dirichlet").fit(planted(PAIRS["dirichlet"]))
    first, *rest = shares.components_[0, 1, 2, 3].concentration[0]
    assert shares.score([[0.3, *[np.nan] * 3]]) == pytest.approx(stats.beta(first, sum(rest)).logpdf(0.3))


@pytest.mark.parametrize("method", ["em", "variational"])
@pytest.mark.parametrize(("scale", "shift"), [(1e-4, 0), (1, 1e9), (1e60, 0)])
def test_scale_and_shift_change_no_cluster(method, scale, shift):
    x = np.random.default_rng(0).standard_normal((400, 1)) + np.repeat([[0], [10]], [250, 150], axis=0)
    plain, moved = (Mixture(2, method=method, random_state=0).fit(X) for X in (x, x * scale + shift))
    np.testing.assert_allclose((moved.means_ - shift) / scale, plain.means_, atol=1e-5)
    np.testing.assert_allclose(moved.covariances_ / scale**2, plain.covariances_, rtol=1e-5)


def test_a_column_in_large_units_does_not_hide_the_clusters():
    random, labels = np.random.default_rng(0), np.arange(500) % 2
    X = np.c_[random.normal(8 * labels), random.normal(0, 1e4, 500)]
    assert adjusted_rand_score(labels, Mixture(2, random_state=0).fit_predict(X)) == 1


@pytest.mark.parametrize("family", ["gaussian", "gamma"])
@pytest.mark.parametrize("repeats", [1, 30])
def test_no_component_collapses_on_an_outlier(family, repeats):
    x = np.append(np.random.default_rng(0).normal(10, 1, 200), [60] * repeats)[:, None]
    with pytest.warns(UserWarning, match="component 1 had too few distinct values in the column 0"):
        mixture = Mixture(2, family, random_state=0).fit(x)
    assert mixture.covariances_.min() > 0.01 and mixture.covariances_[0] == pytest.approx(x[:200].var(), rel=0.05)


def test_stopping_at_the_limit_is_not_convergence():
    with pytest.warns(ConvergenceWarning, match="had not converged"):
        mixture = Mixture(2, max_iter=3, random_state=0).fit(np.random.default_rng(0).standard_t(3, (500, 2)))
    assert not mixture.converged_ and mixture.n_iter_ == len(mixture.trace_) == 3


def test_restarts_keep_the_best():
    X = np.random.default_rng(0).random((300, 2))
    scores = [Mixture(6, n_init=count, max_iter=999, random_state=1).fit(X).trace_[-1] for count in (1, 10)]
    assert scores[1] > scores[0]


@pytest.mark.parametrize("count", [1, 2, 4])
def test_variational_bayes_finds_the_number_of_clusters(count):
    mixture = Mixture(10, method="variational", random_state=0).fit(blobs(3, count)[0])
    assert mixture.n_components_ == count and mixture.converged_ and np.diff(mixture.trace_).min() > -1e-10


def test_the_bound_for_one_component_is_the_evidence():
    x = np.random.default_rng(0).poisson(3, 50)
    evidence = f.Conjugate(f.Poisson, f.Gamma(1, 1 / x.mean())).log_evidence(x)
    assert Mixture(1, "poisson", method="variational", smoothing=0).fit(x[:, None]).trace_[-1] * 50 == pytest.approx(
        evidence
    )


def test_conditioning_is_a_ratio_of_densities():
    frame = pd.DataFrame(blobs(3, 2)[0] / [1, 1, 4], columns=list("abc")).assign(kind=["x", "y", "y"] * 200)
    mixture, grid = Mixture(2, random_state=0).fit(frame), np.linspace(-25, 35, 6001)
    rows = pd.DataFrame({"a": grid, "b": None, "c": 1.4, "kind": "x"})
    expected = mixture.score_samples(rows) - mixture.score(rows[:1].assign(a=None))
    np.testing.assert_allclose(mixture.condition({"c": 1.4, "kind": "x"}).score_samples(rows), expected, atol=1e-8)
    mean, deviation = (table.a[0] for table in mixture.regress(rows[:1], "a", return_std=True))
    masses = np.exp(expected) * (grid[1] - grid[0])
    assert [mean, deviation**2] == pytest.approx([masses @ grid, masses @ (grid - mean) ** 2])
    assert mixture.impute(rows[:1].assign(a=None)).a[0] == pytest.approx(mean)


def test_one_gaussian_regresses_as_least_squares_does():
    X = blobs(3)[0]
    expected = sepset.GLMRegressor().fit(X[:, :2], X[:, 2]).predict(X[:, :2])
    for given in (X, X[:, :2]):
        np.testing.assert_allclose(Mixture().fit(X).regress(given, 2)[:, 0], expected)


def test_samples_follow_the_model():
    frame = pd.DataFrame({"x": planted(PAIRS["gamma"])[:, 0], "kind": np.repeat(["a", "b"], [1000, 500])})
    mixture = Mixture(2, {"x": "gamma"}, random_state=0).fit(frame)
    rows, labels = mixture.sample(20_000)
    np.testing.assert_allclose(rows.x.groupby(labels).mean(), mixture.means_[:, 0], rtol=0.03)
    assert (rows.kind == np.array(["a", "b"])[labels]).mean() > 0.999 and 0.32 < labels[:5000].mean() < 0.35


@pytest.mark.parametrize("kind", [pd.DataFrame, pl.DataFrame])
def test_imputing_keeps_the_frame_and_its_cells(kind):
    cells = {
        "size": [1.0, 1.2, 0.9, None, 9.0, 9.5, 8.8, 9.1] * 5,
        "pet": ["cat", "?", "cat", "cat", "dog", "dog", None, "dog"] * 5,
    }
    filled = Mixture(2, random_state=0).fit(kind(cells)).impute(kind(cells))
    assert type(filled) is kind and list(filled["pet"]) == (["cat"] * 4 + ["dog"] * 4) * 5
    assert list(filled["size"])[:4] == [1.0, 1.2, 0.9, pytest.approx(3.1 / 3, abs=0.01)]


@pytest.mark.parametrize("family", ["multinomial", "poisson", "bernoulli"])
def test_sparse_rows_equal_dense_ones(family):
    X = planted(PAIRS[family])
    scores = [
        Mixture(2, family, tol=1e-12, random_state=0).fit(rows).score_samples(rows)
        for rows in (X, sparse.coo_matrix(X))
    ]
    np.testing.assert_allclose(*scores, rtol=1e-5)


def test_ones_own_family_equals_the_built_in_one():
    X = planted(PAIRS["poisson"], 0.1)
    own, built_in = (
        Mixture(2, family, smoothing=0, tol=1e-12, random_state=0).fit(X) for family in (OwnPoisson, "poisson")
    )
    np.testing.assert_allclose(own.score_samples(X), built_in.score_samples(X), atol=1e-5)


@pytest.mark.parametrize(
    ("family", "cells", "message"),
    [
        ("gamma", [1, 2, -3], "row 2, column 'x': -3 is outside the support of Gamma"),
        ("auto", [1, np.inf, 2], "row 1, column 'x': inf is outside"),
        ("auto", [4, 4, 4], "column 'x': no Gaussian fits the values best"),
        ("gaussian", ["1", "two", "3"], "row 1, column 'x': 'two' is not a number"),
        ("auto", [*map(str, range(30)), "12kg"], "row 30, column 'x': '12kg' is not a number"),
        ("gausian", [1, 2, 3], "is no family.*'gaussian'"),
        ("auto", ["950", "1,200", "3"], "row 1, column 'x': '1,200' is not a number"),
        ({"y": "gamma"}, [1, 2, 3], "'y' is no column"),
    ],
)
def test_faults_are_named(family, cells, message):
    with pytest.raises(sepset.DataError, match=message):
        Mixture(1, family).fit(pd.DataFrame({"x": cells}))


@pytest.mark.parametrize(
    "members",
    [
        f.Poisson([2, 20, 1000]),
        f.Exponential([1, 1e-2, 1e-4]),
        f.Geometric([0.7, 0.01, 1e-4]),
        Rayleigh([[-1e2], [-1], [-1e-2]]),
    ],
)
def test_clusters_of_very_different_spreads(members):
    X, truth = members.sample((300, 4), seed=0).transpose(2, 0, 1).reshape(900, 4), np.arange(900) // 300
    assert adjusted_rand_score(truth, Mixture(3, type(members), random_state=0).fit_predict(X)) > 0.97


@pytest.mark.parametrize("seed", range(3))
def test_variational_bayes_keeps_no_components_of_a_few_rows(seed):
    random = np.random.default_rng(seed)
    X = random.gamma(20, np.tile([[1], [5]], (150, 10)))
    assert Mixture(8, "gamma", method="variational", random_state=0).fit(X).n_components_ == 2
    assert Mixture(10, method="variational", random_state=0).fit(random.standard_normal((100, 20))).n_components_ == 1


def test_missing_cells_do_not_hide_a_collapse():
    random, zero = np.random.default_rng(0), np.arange(1000) < 400
    X = np.c_[random.normal(8 * zero), np.where(random.random(1000) < 0.1, np.nan, ~zero * random.normal(3, 1, 1000))]
    with pytest.warns(UserWarning, match="too few distinct values"):
        assert Mixture(2, random_state=0).fit(X).covariances_[1, 1, 1] > 1e-3


@pytest.mark.parametrize(
    "members", [f.Multinomial(50, [[0.08, 0.02] * 10, [0.02, 0.08] * 10]), f.Dirichlet([[9, 2] * 10, [2, 9] * 10])]
)
def test_vectors_of_which_none_is_complete(members):
    X, truth = planted(members, rows=300), np.arange(300) >= 200
    X[range(300), np.arange(300) % 20] = np.nan
    assert (Mixture(2, type(members), random_state=0).fit_predict(X) == truth).all()
    assert sepset.NaiveBayes(type(members)).fit(X, truth).score(X, truth) == 1


def test_neither_the_order_of_columns_nor_the_scale_of_weights_matters():
    X = np.random.default_rng(0).poisson([1, 3, 0.3, 2], (500, 4))
    plain, other = (
        Mixture(3, "poisson", max_iter=999, random_state=0),
        Mixture(3, "poisson", max_iter=999, random_state=0),
    )
    np.testing.assert_allclose(
        other.fit(X[:, ::-1], sample_weight=np.full(500, 1e-6)).means_[:, ::-1], plain.fit(X).means_
    )
    assert plain.predict(X[:0]).shape == (0,)
