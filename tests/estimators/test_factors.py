import numpy as np
import pytest
from scipy import optimize, sparse, stats
from sklearn import decomposition
from sklearn.datasets import load_breast_cancer, load_wine
from statsmodels.multivariate.factor_rotation import rotate_factors

import sepset
from sepset import FactorAnalysis, MatrixFactorization, ProbabilisticPCA

pytestmark = pytest.mark.kernels


def planted(rows=300, width=7):
    random = np.random.default_rng(0)
    signal = random.standard_normal((rows, 2)) @ random.standard_normal((2, width))
    return signal + random.standard_normal((rows, width)) * random.uniform(0.5, 1, width) + 3


@pytest.mark.parametrize("X", [planted(), planted(20, 60)], ids=["tall", "wide"])
def test_factor_analysis_equals_scikit_learns(X):
    ours, theirs = (
        FactorAnalysis(2).fit(X),
        decomposition.FactorAnalysis(2, tol=1e-10, max_iter=9999, svd_method="lapack").fit(X),
    )
    np.testing.assert_allclose(ours.get_covariance(), theirs.get_covariance(), atol=1e-3)
    np.testing.assert_allclose(abs(ours.transform(X)), abs(theirs.transform(X)), atol=1e-3)
    assert ours.converged_ and ours.trace_[-1] == pytest.approx(ours.score(X))


def test_the_columns_units_do_not_matter():
    X = load_wine().data
    plain, scaled = FactorAnalysis(2).fit(X), FactorAnalysis(2).fit(X / X.std(axis=0) + 1e6)
    np.testing.assert_allclose(plain.noise_variance_ / X.var(axis=0), scaled.noise_variance_, rtol=1e-4)


def test_probabilistic_pca_equals_scikit_learns():
    X = planted()
    expected = decomposition.PCA(2).fit(X).get_covariance() * 299 / 300
    np.testing.assert_allclose(ProbabilisticPCA(2).fit(X).get_covariance(), expected)


def test_varimax_equals_statsmodels():
    loadings = FactorAnalysis(2).fit(planted()).components_.T
    rotation = rotate_factors(loadings / np.linalg.norm(loadings, axis=1, keepdims=True), "varimax", tol=1e-8)[1]
    ours = FactorAnalysis(2, rotation="varimax").fit(planted()).components_.T
    np.testing.assert_allclose(np.sort(abs(ours)), np.sort(abs(loadings @ rotation)), atol=1e-4)


@pytest.mark.parametrize("kind", [FactorAnalysis, ProbabilisticPCA])
def test_missing_cells_are_summed_out_and_the_fit_is_a_maximum(kind):
    X = planted()
    X[:100, :2] = X[80:200, 4] = X[-1] = np.nan
    model = kind(2, tol=1e-13, max_iter=9999).fit(X)

    def heights(point):
        loadings, result = point[7:21].reshape(2, 7), np.zeros(300)
        covariance = loadings.T @ loadings + np.diag(model.noise_variance_ + point[21:])
        for rows in (slice(0, 80), slice(80, 100), slice(100, 200), slice(200, 299)):
            seen = ~np.isnan(X[rows][0])
            result[rows] = stats.multivariate_normal(point[:7][seen], covariance[seen][:, seen]).logpdf(X[rows, seen])
        return result

    point = np.concatenate([model.mean_, model.components_.ravel(), np.zeros(7 if kind is FactorAnalysis else 1)])
    np.testing.assert_allclose(model.score_samples(X), heights(point), atol=1e-10)
    assert abs(optimize.approx_fprime(point, lambda point: heights(point).mean())).max() < 1e-4
    assert np.diff(model.trace_).min() > -1e-12
    covariance = model.get_covariance()
    expected = model.mean_[:2] + covariance[:2, 2:] @ np.linalg.solve(covariance[2:, 2:], X[0, 2:] - model.mean_[2:])
    np.testing.assert_allclose(model.impute(X)[0], [*expected, *X[0, 2:]])
    np.testing.assert_allclose(model.factor_covariances(X)[-1], np.eye(2))
    np.testing.assert_allclose(np.cov(model.sample(100_000, seed=0).T), covariance, atol=0.1)


def test_data_without_noise():
    X = planted()
    with pytest.raises(sepset.NoMaximum, match="leave no noise"):
        ProbabilisticPCA(2).fit(X[:, :2] @ X[:2])
    with pytest.warns(UserWarning, match="column 0, 7 no noise"):
        FactorAnalysis(2).fit(np.c_[X, X[:, 0]])


@pytest.fixture(scope="module")
def ratings():
    random = np.random.default_rng(0)
    pairs = np.argwhere(random.random((300, 100)) < 0.4)[random.permutation(11_000)]
    users, items = random.standard_normal((300, 4))[pairs[:, 0]], random.standard_normal((100, 4))[pairs[:, 1]]
    return pairs, 50 + users[:, 0] + items[:, 0] + (users * items)[:, 1:].sum(axis=1) + random.normal(
        0, 0.5, len(pairs)
    )


def test_planted_ratings_are_recovered_with_honest_intervals(ratings):
    pairs, y = ratings
    model = MatrixFactorization(8, random_state=0).fit(pairs[2000:], y[2000:])
    lower, upper = model.predict_interval(pairs[:2000], 0.9).T
    assert ((lower < y[:2000]) & (y[:2000] < upper)).mean() == pytest.approx(0.9, abs=0.025)
    assert np.std(model.predict(pairs[:2000]) - y[:2000]) < 0.58 and model.noise_variance_ == pytest.approx(
        0.25, rel=0.1
    )
    assert (model.user_factors_.std(axis=0) > 0.1).sum() == 3 and np.diff(model.trace_).min() > 0
    assert np.ravel(model.predict([[-1, -1]], return_std=True)) == pytest.approx([y.mean(), y.std()], rel=0.1)


def test_a_sparse_matrix_is_its_entries_and_rated_items_are_not_recommended(ratings):
    pairs, y = ratings
    model = MatrixFactorization(3, random_state=0).fit(sparse.csr_array((y, pairs.T)))
    np.testing.assert_allclose(
        model.predict(pairs), MatrixFactorization(3, random_state=0).fit(pairs, y).predict(pairs)
    )
    unrated = sorted(set(range(100)) - set(pairs[pairs[:, 0] == 5, 1].tolist()))
    means = dict(zip(unrated, model.predict([[5, item] for item in unrated])))
    assert list(model.recommend(5, 1000)) == sorted(means, key=means.get, reverse=True)


def test_ids_are_read_as_labels(ratings):
    pairs, y = ratings
    clean = np.array([[f"user {user}", f"film {item}"] for user, item in pairs], object)
    model = MatrixFactorization(3, random_state=0).fit(np.where(np.arange(len(y))[:, None] % 3, clean, clean + " "), y)
    assert len(model.items_) == 100 and (model.predict(np.char.title(clean.astype(str))) == model.predict(clean)).all()


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("count", [2, 4, 6])
def test_no_lower_peak_than_scikit_learns(count):
    X = stats.zscore(load_breast_cancer().data)
    assert FactorAnalysis(count).fit(X).score(X) >= decomposition.FactorAnalysis(count).fit(X).score(X)


def test_explained_variance_and_rows_from_factors():
    model, peer = ProbabilisticPCA(2).fit(X := planted()), decomposition.PCA(2).fit(planted())
    signal = peer.explained_variance_ - peer.noise_variance_
    np.testing.assert_allclose(model.explained_variance_ratio_, signal / X.var(axis=0, ddof=1).sum())
    shrunk = peer.transform(X) * signal / peer.explained_variance_
    np.testing.assert_allclose(model.inverse_transform(model.transform(X)), peer.inverse_transform(shrunk))
