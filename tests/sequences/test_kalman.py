import fractions

import numpy as np
import pandas as pd
import pytest
from scipy import optimize
from statsmodels.datasets import nile
from statsmodels.tsa.statespace.kalman_smoother import KalmanSmoother

import sepset
from sepset import KalmanFilter
from sepset.inference.kalman import passes

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def random_parameters(count, width, correlated, generator):
    def covariance(size, rank):
        factor = generator.normal(size=(size, rank))
        return factor @ factor.T / rank

    return {
        "transition": 0.9 * np.linalg.qr(generator.normal(size=(count, count)))[0],
        "transition_offset": generator.normal(size=count),
        "transition_covariance": covariance(count, max(count - 1, 1)),
        "observation": generator.normal(size=(width, count)),
        "observation_offset": generator.normal(size=width),
        "observation_covariance": 0.5 * np.eye(width) + correlated * covariance(width, 2),
        "initial_mean": generator.normal(size=count),
        "initial_covariance": covariance(count, count + 2),
    }


def statsmodels_results(model, X):
    width, count = model.observation_.shape
    peer = KalmanSmoother(width, count, count, tolerance=0)
    peer.bind(np.ascontiguousarray(X))
    peer["design"], peer["obs_intercept"] = model.observation_, model.observation_offset_
    peer["transition"], peer["state_intercept"] = model.transition_, model.transition_offset_
    peer["obs_cov"], peer["state_cov"] = model.observation_covariance_, model.transition_covariance_
    peer["selection"] = np.eye(count)
    peer.initialize_known(model.initial_mean_.copy(), model.initial_covariance_.copy())
    return peer.smooth()


@pytest.mark.kernels
@pytest.mark.parametrize("count, width, correlated", [(1, 1, False), (3, 4, True), (18, 2, False), (35, 3, True)])
@pytest.mark.parametrize("short_stretches", [False, True])
def test_estimates_equal_those_of_statsmodels(count, width, correlated, short_stretches, monkeypatch):
    if short_stretches:
        monkeypatch.setattr(passes, "_STRETCH_CELLS", 1)
        monkeypatch.setattr(passes, "_KEPT_CELLS", 1)
    generator, lengths = np.random.default_rng(count), [500, 0, 1, 2, 97]
    model = KalmanFilter.from_parameters(**random_parameters(count, width, correlated, generator))
    X = model.sample(600, lengths, seed=0)[0]
    X[400:][generator.random((200, width)) < 0.3] = X[0] = np.nan
    peers = [statsmodels_results(model, rows) for rows in np.split(X, np.cumsum(lengths)) if len(rows)]
    for found, kind in ((model.filter(X, lengths), "filtered"), (model.smooth(X, lengths), "smoothed")):
        for ours, name in zip(found, ("state", "state_cov")):
            np.testing.assert_allclose(ours, np.concatenate([getattr(p, f"{kind}_{name}").T for p in peers]), atol=1e-9)
    np.testing.assert_allclose(
        np.delete(model.score_sequences(X, lengths), 1), [peer.llf for peer in peers], rtol=1e-10
    )


@pytest.mark.kernels
def test_a_vague_start_costs_no_digits():
    """A straight line is a regression, which fractions solve exactly."""
    model = KalmanFilter.from_parameters(
        transition=[[1, 1], [0, 1]],
        transition_covariance=0,
        observation=[1, 0],
        observation_covariance=1,
        initial_covariance=1e7,
    )
    a, b, c = 10 + fractions.Fraction(1, 10**7), 45, 285 + fractions.Fraction(1, 10**7)
    exact = np.array([[c, -b], [-b, a]]) / (a * c - b * b)
    np.testing.assert_allclose(model.smooth(np.arange(10.0) % 3).covariance[0], exact.astype(float), rtol=1e-7)
    with pytest.raises(sepset.DataError, match=r"step 0: .* lower initial_covariance"):
        KalmanFilter.from_parameters(**model.get_params() | {"initial_covariance": 1e20}).smooth(np.arange(10.0))


def test_states_that_the_past_decides():
    """A moving average without noise, whose filtered variance falls to zero."""
    model = KalmanFilter.from_parameters(
        transition=[[0, 0], [1, 0]],
        transition_covariance=[1, 0],
        observation=[1, 0.5],
        observation_covariance=0,
        initial_covariance=1,
    )
    X = model.sample(200, seed=0)[0]
    found, peer = model.smooth(X), statsmodels_results(model, X)
    np.testing.assert_allclose(found.mean, peer.smoothed_state.T, atol=1e-9)
    np.testing.assert_allclose(found.covariance, peer.smoothed_state_cov.T, atol=1e-9)


@pytest.mark.parametrize("correlated", [False, True])
def test_em_never_falls_and_ends_where_the_gradient_is_zero(correlated):
    generator = np.random.default_rng(0)
    planted = random_parameters(1, 3, correlated, generator) | {"transition_covariance": np.eye(1)}
    X = KalmanFilter.from_parameters(**planted).sample(600, lengths := [10] * 60, seed=0)[0]
    X[generator.random(X.shape) < 0.2] = np.nan
    learned = [name for name in planted if name not in ("observation_offset", "transition_covariance")]
    model = KalmanFilter(**planted, refine=learned, tol=1e-9, max_iter=3000).fit(X, lengths)
    assert np.diff(model.trace_).min() > -1e-9
    found = {name: getattr(model, f"{name}_") for name in planted}
    for name in learned:
        step = (
            np.eye(3) + 0.3 * correlated
            if name == "observation_covariance"
            else generator.normal(size=found[name].shape)
        )

        def score(size, name=name, step=step):
            return KalmanFilter.from_parameters(**found | {name: found[name] + size * step}).score(X, lengths)

        assert abs(optimize.approx_fprime([0.0], score, 1e-7)[0]) < 0.02, name


def test_the_level_of_the_nile():
    """Durbin and Koopman's estimates."""
    flow = nile.load().data["volume"]
    for shift in (0, 1e9):
        model = KalmanFilter(transition=1, observation=1, tol=1e-7).fit(flow + shift)
        assert model.observation_covariance_[0, 0] == pytest.approx(15099, rel=0.01)
        assert model.transition_covariance_[0, 0] == pytest.approx(1469.1, rel=0.02)


def test_a_model_that_is_all_free_reaches_the_planted_likelihood():
    planted = KalmanFilter.from_parameters(
        **random_parameters(3, 5, False, np.random.default_rng(1)) | {"transition_offset": 0}
    )
    frame = pd.DataFrame(planted.sample(3000, seed=0)[0], columns=list("abcde"))
    model = KalmanFilter(3, max_iter=200).fit(frame)
    assert model.score(frame[list("edcba")]) > planted.score(frame) and np.diff(model.trace_).min() > -1e-8


def test_tracking_forecasts_and_imputation():
    generator = np.random.default_rng(0)
    model = KalmanFilter.from_parameters(**random_parameters(2, 3, True, generator))
    X, tracker = model.sample(30, seed=0)[0], model.tracker()
    X[generator.random(X.shape) < 0.3] = np.nan
    means = [tracker.update(rows).mean for rows in (X[:0], X[0], X[1:20], X[20:])]
    np.testing.assert_allclose(np.vstack(means), model.filter(X).mean)
    assert (tracker.steps, tracker.log_likelihood) == (30, pytest.approx(model.score(X)))
    peer = statsmodels_results(model, np.vstack([X, np.full((2, 3), np.nan)]))
    np.testing.assert_allclose(model.forecast(X, 2).mean, peer.forecasts.T[30:])
    np.testing.assert_allclose(tracker.forecast(2).covariance, peer.forecasts_error_cov.T[30:])
    filled, gaps = model.impute(X), np.isnan(X)
    np.testing.assert_array_equal(filled[~gaps], X[~gaps])

    def score(cells):  # a Gaussian's mean is its mode
        filled[gaps] = cells
        return model.score(filled)

    assert abs(optimize.approx_fprime(filled[gaps], score)).max() < 1e-4


@pytest.mark.parametrize(
    "options, X, message",
    [
        ({"transition": np.eye(2), "observation": [1, 0, 0]}, [1.0, 2, 3], r"observation has the shape \(1, 3\)"),
        ({"transition_covariance": [[1, 2], [2, 1]]}, [1.0, 2, 3], "variance below zero"),
        ({}, [1.0, np.inf, 3], "row 1, column 0 is infinite"),
        ({}, [[1.0, 5], [2, 5], [3, 5]], "column 1 needs at least two different values"),
        ({"diagonal": "transition"}, [1.0, 2, 3], "diagonal must be one of"),
        ({"transition": 1e200, "observation": 1}, [1.0, 2, 3], "outgrows a double"),
    ],
)
def test_bad_input_is_named(options, X, message):
    with pytest.raises(sepset.SepsetError, match=message):
        KalmanFilter(**options).fit(X)


@pytest.mark.kernels
@pytest.mark.parametrize("with_constant", [False, True])
def test_smoothed_variances_settle_as_the_start_gets_vaguer(with_constant):
    def first_covariance(vague):
        count = 2 + with_constant
        model = KalmanFilter.from_parameters(
            transition=np.eye(count) + np.eye(count, k=1),
            observation=np.eye(1, count),
            transition_covariance=[0.1, 0.01, 0][:count],
            observation_covariance=1,
            initial_covariance=[vague, vague, 0][:count],
        )
        return model.smooth(np.zeros(60)).covariance[0]

    for vague in (1e8, 1e10, 1e12):
        np.testing.assert_allclose(first_covariance(vague), first_covariance(1e6), atol=1e-6 + 1e-15 * vague)


def test_a_gap_that_outgrows_the_digits_is_refused():
    noises = {f"{name}_covariance": 1 for name in ("transition", "observation", "initial")}
    model = KalmanFilter.from_parameters(transition=1.1, observation=1, **noises)
    assert model.filter([1, *[None] * 100, 1]).covariance[-1].item() == pytest.approx(1, abs=1e-6)
    with pytest.raises(sepset.DataError, match=r"step 401: .* long gap"):
        model.filter([1, *[None] * 400, 1])


def test_each_state_has_its_own_unit():
    generator, units = np.random.default_rng(0), np.array([1e5, 1, 1e-5])
    X = generator.normal(size=(500, 3)).cumsum(axis=0) + generator.normal(size=(500, 3))
    plain, scaled = (KalmanFilter(transition=1, observation=1).fit(rows) for rows in (X, X * units))
    np.testing.assert_allclose(
        scaled.transition_covariance_ / units / units[:, None], plain.transition_covariance_, 1e-5
    )
    covariance = (0.5 + 0.5 * np.eye(3)) * np.outer(units[[1, 2, 0]], units[[1, 2, 0]])
    noises = {f"{name}_covariance": covariance for name in ("transition", "observation", "initial")}
    states = KalmanFilter.from_parameters(transition=0, observation=1, **noises).sample(20_000, seed=0)[1]
    np.testing.assert_allclose(np.cov(states.T), covariance, rtol=0.05)
    steep = KalmanFilter(transition=[[1, 1], [0, 1]], observation=[1, 0]).fit(1000 * np.arange(500) + X[:, 0])
    assert steep.observation_covariance_.item() == pytest.approx(1, abs=0.3)


def test_series_keep_their_names_and_dates():
    flow = pd.Series([1.0, 3, None, 4, 8], pd.date_range("2020-01-01", periods=5), name="flow")
    model = KalmanFilter(transition=1, observation=1).fit(flow.to_frame())
    assert model.impute(flow).index.equals(flow.index) and model.impute(flow).notna().all()
    assert model.tracker().update({}).mean.tolist() == [model.initial_mean_.tolist()]
    for call, message in (
        (lambda: model.smooth(flow.rename("level")), "lacks the column 'flow'"),
        (lambda: model.smooth(flow[::-1]), "goes back in time"),
        (lambda: model.forecast(10), "not the single value 10"),
    ):
        with pytest.raises(sepset.DataError, match=message):
            call()
    with pytest.raises(AttributeError, match="from_parameters"):
        model.transition_ = np.eye(1)
