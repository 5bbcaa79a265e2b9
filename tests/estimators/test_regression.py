import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from own_families import OwnPoisson
from scipy import optimize, sparse, special, stats
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import BayesianRidge, LogisticRegression, Ridge
from threadpoolctl import threadpool_info

import sepset
from sepset import BayesianLinearRegression, GLMClassifier, GLMRegressor

pytestmark = [pytest.mark.kernels, pytest.mark.filterwarnings("error")]

MODELS = {
    "gaussian": (sm.families.Gaussian(), lambda random, eta: random.normal(eta, 2)),
    "bernoulli": (sm.families.Binomial(), lambda random, eta: random.binomial(1, special.expit(eta))),
    "poisson": (sm.families.Poisson(), lambda random, eta: random.poisson(np.exp(eta))),
    "gamma": (sm.families.Gamma(sm.families.links.Log()), lambda random, eta: random.gamma(2, np.exp(eta))),
}


def problem(family="gaussian", rows=300):
    random = np.random.default_rng(0)
    X = random.standard_normal((rows, 3)) * [1, 10, 0.1] + [0, 5, 1]
    return X, MODELS[family][1](random, X @ [0.5, -0.05, 2] - 1.5)


def classes(count, rows=400):
    X, y = problem(rows=rows)
    return X, np.digitize(y, np.quantile(y, np.linspace(0, 1, count + 1)[1:-1]))


@pytest.mark.parametrize("rows", [300, 40_000])  # the larger starts from a sample
@pytest.mark.parametrize("family", MODELS)
@pytest.mark.parametrize("extras", [False, True])
def test_coefficients_and_errors_equal_statsmodels(family, rows, extras):
    (X, y), random = problem(family, rows), np.random.default_rng(1)
    weights, offset = (random.integers(0, 4, rows), random.random(rows)) if extras else (None, None)
    ours = GLMRegressor(family).fit(X, y, weights, offset)
    theirs = sm.GLM(y, sm.add_constant(X), MODELS[family][0], offset, freq_weights=weights).fit(
        tol=1e-13, use_t=family in ("gaussian", "gamma")
    )
    table = ours.summary()
    np.testing.assert_allclose(table.estimate, theirs.params, rtol=1e-6)
    np.testing.assert_allclose(table["std"], theirs.bse, rtol=1e-5)
    np.testing.assert_allclose(table[["lower", "upper"]], theirs.conf_int(), atol=1e-5)
    np.testing.assert_allclose(table.p, theirs.pvalues, atol=1e-6)
    np.testing.assert_allclose(ours.predict(X, offset), theirs.fittedvalues, atol=1e-5, rtol=1e-6)
    if not extras and family != "gaussian":
        assert ours.predict_distribution(X).log_prob(y).sum() == pytest.approx(theirs.llf)


def test_intervals_of_the_mean_equal_statsmodels():
    X, y = problem("poisson")
    expected = sm.GLM(y, X, sm.families.Poisson()).fit(tol=1e-13).get_prediction(X).conf_int(alpha=0.2)
    np.testing.assert_allclose(
        GLMRegressor("poisson", fit_intercept=False).fit(X, y).predict_interval(X, 0.8), expected, 1e-6
    )


@pytest.mark.parametrize(("count", "rows"), [(2, 400), (4, 400), (3, 40_000)])
def test_classes_equal_statsmodels(count, rows):
    X, y = classes(count, rows)
    ours, theirs = GLMClassifier().fit(X, y), sm.MNLogit(y, sm.add_constant(X)).fit(disp=0)
    np.testing.assert_allclose(np.c_[ours.intercept_, ours.coef_], theirs.params.T, rtol=1e-6)
    np.testing.assert_allclose(np.c_[ours.intercept_std_, ours.coef_std_], theirs.bse.T, rtol=1e-5)
    np.testing.assert_allclose(ours.predict_proba(X), theirs.predict(), atol=1e-8)


@pytest.mark.parametrize("count", [2, 4])
def test_a_prior_is_scikit_learns_penalty(count):
    X, y = classes(count)
    theirs = LogisticRegression(C=0.3, solver="newton-cholesky", tol=1e-12).fit(X, y)
    for rows in (X, sparse.csr_matrix(X)):
        np.testing.assert_allclose(
            GLMClassifier(prior_variance=0.3).fit(rows, y).predict_proba(rows), theirs.predict_proba(X), atol=1e-7
        )


def test_a_linear_prior_is_on_the_scale_of_the_coefficients():
    X, y = problem()
    model = GLMRegressor(prior_variance=0.5).fit(X, y)
    np.testing.assert_allclose(model.coef_, Ridge(model.dispersion_ / 0.5).fit(X, y).coef_, rtol=1e-6)
    assert model.dispersion_ == pytest.approx(4, rel=0.2)


def test_the_laplace_posterior():
    X, y = classes(2, 40)
    model, design = GLMClassifier(prior_variance=2.0).fit(X, y), sm.add_constant(X)
    point = np.append(model.intercept_, model.coef_)
    np.testing.assert_allclose(
        np.linalg.inv(model.covariance_), np.diag([0, 0.5, 0.5, 0.5]) - sm.Logit(y, design).hessian(point), 1e-6
    )
    averaged = stats.norm(design[0] @ point, (design[0] @ model.covariance_ @ design[0]) ** 0.5).expect(special.expit)
    assert model.predictive_proba(X)[0, 1] == pytest.approx(averaged, abs=1e-3)


def test_ones_own_family_has_a_linear_model():
    X, y = problem("poisson")
    own, built_in = (GLMRegressor(family).fit(X, y) for family in (OwnPoisson, "poisson"))
    np.testing.assert_allclose(own.summary(), built_in.summary(), atol=1e-6)
    np.testing.assert_allclose(own.predict(X), built_in.predict(X), rtol=1e-6)


@pytest.mark.parametrize("family", MODELS)
def test_a_shift_of_a_billion_changes_no_slope(family):
    X, y = problem(family)
    plain, moved = (GLMRegressor(family).fit(rows, y) for rows in (X, X + 1e9))
    np.testing.assert_allclose([moved.coef_, moved.coef_std_], [plain.coef_, plain.coef_std_], rtol=1e-5)
    np.testing.assert_allclose(moved.predict_interval(X + 1e9), plain.predict_interval(X), atol=1e-4)


@pytest.mark.parametrize("rows", [50, 40_000])
@pytest.mark.parametrize("case", ["wholly", "in part", "three classes", "zero counts"])
def test_separable_data_have_no_maximum(case, rows):
    X, y = problem("poisson" if case == "zero counts" else "bernoulli", rows)
    if case == "wholly":
        y = X[:, 0] > 0
    elif case == "three classes":
        y[X[:, 0] > 1] = 2
    else:
        X[:, 2], y[:3] = np.arange(rows) < 3, 0
    model = GLMRegressor("poisson") if case == "zero counts" else GLMClassifier()
    with pytest.raises(sepset.NoMaximum, match=r"no maximum exists.*prior_variance"):
        model.fit(X, y)
    assert model.set_params(prior_variance=10.0).fit(X, y).converged_


def test_one_overlapping_pair_is_enough_for_a_maximum():
    x, y = np.linspace(-1, 1, 400), np.arange(400) >= 200
    y[[199, 200]] = True, False
    slope = optimize.brentq(lambda slope: x @ (y - special.expit(slope * x)), 1, 1e4)
    assert GLMClassifier().fit(x[:, None], y).coef_[0, 0] == pytest.approx(slope)


def test_faults_are_named():
    X, y = problem()
    frame = pd.DataFrame(X, columns=list("abc"))
    with pytest.raises(sepset.NoMaximum, match="column 'd' is constant, or a linear function"):
        GLMRegressor().fit(frame.assign(d=frame.a - 3 * frame.b), y)
    with pytest.raises(sepset.DataError, match="row 4, column 'b' is missing"):
        GLMRegressor().fit(frame.assign(b=frame.b.mask(frame.index == 4)), y)
    with pytest.raises(sepset.DataError, match=r"y in row 1 is 0\.5, outside the support"):
        GLMRegressor("poisson").fit(X[:3], [1, 0.5, 2])
    with pytest.raises(sepset.DataError, match="spread too widely"):
        BayesianLinearRegression().fit(X * 1e200, y)
    with pytest.warns(ConvergenceWarning):
        assert not GLMClassifier(max_iter=2).fit(X, y > 0).converged_


@pytest.mark.parametrize("rows", [8, 100])
def test_evidence_is_maximised(rows):
    random = np.random.default_rng(3)
    X = random.standard_normal((rows, 12))
    y = X @ random.normal(0, 0.4, 12) + random.standard_normal(rows)

    def evidence(logs):
        return stats.multivariate_normal(cov=np.exp(logs[0]) * np.eye(rows) + np.exp(logs[1]) * X @ X.T).logpdf(y)

    ours = BayesianLinearRegression(fit_intercept=False).fit(X, y)
    assert ours.log_evidence_ == pytest.approx(evidence(np.log([ours.noise_variance_, ours.prior_variance_])))
    assert ours.log_evidence_ >= -optimize.minimize(lambda logs: -evidence(logs), [0, 0]).fun - 1e-5
    if rows > 12:
        theirs = BayesianRidge(fit_intercept=False, tol=1e-10).fit(X, y)
        np.testing.assert_allclose(ours.predict(X, return_std=True), theirs.predict(X, return_std=True), atol=1e-4)


def test_predictive_intervals_cover():
    X, y = problem(rows=20_000)
    lower, upper = BayesianLinearRegression().fit(X[:2000] + 1e9, y[:2000] - 1e9).predict_interval(X + 1e9, 0.8).T + 1e9
    assert ((lower < y) & (y < upper)).mean() == pytest.approx(0.8, abs=0.02)


def test_no_separable_sample_is_missed():
    for seed in range(60):
        x = np.append(np.random.default_rng(seed).standard_normal([4, 20, 200][seed % 3]), [-1, 1])
        with pytest.raises(sepset.NoMaximum):
            GLMClassifier().fit(x[:, None], x > 0)


@pytest.mark.parametrize("scale", [1e-12, 1, 1e12])
def test_a_rate_as_the_predictor_in_any_units(scale):
    model = GLMRegressor("exponential").fit([[0], [0], [1], [1]], scale * np.array([1, 3, 10, 30]))
    np.testing.assert_allclose(model.predict([[0], [1]]) / scale, [2, 20])


def test_a_narrow_prior_does_not_pass_the_signal_off_as_noise():
    x, noise = np.random.default_rng(0).standard_normal((2, 5000))
    assert GLMRegressor(prior_variance=1.0).fit(x[:, None], 150 * x + noise).dispersion_ == pytest.approx(1, rel=0.1)
    assert BayesianLinearRegression().fit(x[:, None], x + 1e-5 * noise).noise_variance_ * 1e10 == pytest.approx(
        1, rel=0.1
    )


def test_a_sample_that_misleads():
    random = np.random.default_rng(84)
    X = np.c_[random.normal(size=60_000), np.zeros(60_000)]
    X[random.choice(60_000, 30, False), 1] = 1
    y = random.gamma(0.3, 1, 60_000)
    expected = sm.GLM(y, sm.add_constant(X), MODELS["gamma"][0]).fit(tol=1e-13).params[1:]
    np.testing.assert_allclose(GLMRegressor("gamma").fit(sparse.csr_array(X), y).coef_, expected, atol=1e-5)


def test_rows_and_columns_are_never_paired_by_chance():
    X, y = problem()
    frame, y = pd.DataFrame(X, columns=[1.5, 2.5, ("a", "b")]), pd.Series(y)
    model = GLMRegressor().fit(frame, y)
    np.testing.assert_allclose(model.predict(frame.iloc[:, ::-1]), model.predict(X))
    with pytest.raises(sepset.DataError, match="same index in different orders"):
        model.fit(frame[::-1], y)
    with pytest.raises(sepset.DataError, match="y in row 2 is missing"):
        model.fit(X[:4], np.ma.masked_equal([0, 1, -999, 2], -999))
    with pytest.raises(sepset.NoMaximum, match="no standard errors"):
        model.fit([[0], [1]], [1, 3]).summary()


def test_many_columns():
    random = np.random.default_rng(0)
    X, y = random.standard_normal((900, 140)), random.poisson(2, 900)
    expected = sm.GLM(y, sm.add_constant(X), sm.families.Poisson()).fit(tol=1e-13).bse[1:]
    np.testing.assert_allclose(GLMRegressor("poisson").fit(X, y).coef_std_, expected, rtol=1e-6)


def test_a_score_takes_the_offset():
    X, y, offset = [[0], [0], [1], [1]], [2, 20, 4, 40], np.log([1, 10, 1, 10])
    assert GLMRegressor("poisson").fit(X, y, offset=offset).score(X, y, offset=offset) == pytest.approx(1)


def test_a_fit_leaves_the_threads_of_blas_as_they_were():
    before = threadpool_info()
    GLMRegressor().fit(*problem(rows=40_000))
    assert threadpool_info() == before
