import numpy as np
import pandas as pd
import polars as pl
import pytest
from chain_oracle import every_path, logs
from hmmlearn import hmm
from own_families import Weibull
from scipy import sparse, stats
from scipy.special import logsumexp

import sepset
from sepset import HiddenMarkovModel as Model
from sepset.families import (
    BUILT_IN,
    Bernoulli,
    Beta,
    Binomial,
    Categorical,
    ChiSquared,
    Dirichlet,
    Exponential,
    Gamma,
    Gaussian,
    Geometric,
    Multinomial,
    MultivariateGaussian,
    Poisson,
)

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
START, TABLE = [0.6, 0.4], [[0.9, 0.1], [0.2, 0.8]]
WEATHER = Model.from_parameters(
    {"dry": 0.6, "wet": 0.4},
    TABLE,
    {"plan": Categorical([[0.7, 0.3], [0.2, 0.8]], ["walk", "read"]), "mm": Poisson([0.5, 6])},
)
EMISSIONS = {
    "bernoulli": Bernoulli([[0.1, 0.2, 0.9], [0.9, 0.8, 0.1]]),
    "binomial": Binomial(10, [0.2, 0.7]),
    "categorical": Categorical([[0.8, 0.1, 0.1], [0.05, 0.15, 0.8]]),
    "multinomial": Multinomial(6, [[0.7, 0.2, 0.1], [0.1, 0.3, 0.6]]),
    "poisson": Poisson([2, 9]),
    "geometric": Geometric([0.7, 0.08]),
    "exponential": Exponential([1, 0.05]),
    "gamma": Gamma([3, 20], [2, 3]),
    "chi_squared": ChiSquared([2, 12]),
    "beta": Beta([2, 8], [7, 2]),
    "dirichlet": Dirichlet([[8, 2, 2], [2, 2, 8]]),
    "gaussian": Gaussian([0, 0], [1, 40]),
    "multivariate_gaussian": MultivariateGaussian([[0, 0], [1, 1]], [[[1, 0.9], [0.9, 1]], [[1, -0.9], [-0.9, 1]]]),
}


@pytest.mark.kernels
@pytest.mark.parametrize("name", BUILT_IN)
def test_every_family_scores_rightly_and_is_learned(name):
    planted = Model.from_parameters(START, TABLE, batch := EMISSIONS[name])
    X = planted.sample(3000, seed=0)[0]
    scores = np.array([np.reshape(batch[state].log_prob(X[:5]), (5, -1)).sum(axis=1) for state in (0, 1)]).T
    weights = every_path(logs(START), logs(TABLE), scores)
    assert planted.score(X[:5]) == pytest.approx(logsumexp(list(weights.values())))
    best = sorted(weights, key=weights.get, reverse=True)[:3]
    assert [(pytest.approx(weights[path]), list(path)) for path in best] == [
        (w, list(p)) for w, p in planted.top_k(X[:5], 3)
    ]
    family = Binomial(10) if name == "binomial" else name
    assert Model(2, family, random_state=0).fit(X).score(X) > planted.score(X) - 1


def test_a_family_of_ones_own_and_sparse_rows():
    life = np.random.default_rng(0).weibull(2, 600) * np.tile([1] * 30 + [20] * 30, 10)
    assert np.count_nonzero(np.diff(Model(2, Weibull(power=2.0), random_state=0).fit(life).predict(life))) == 19
    X = Model.from_parameters(START, TABLE, EMISSIONS["multinomial"]).sample(500, seed=0)[0]
    scores = [Model(2, "multinomial", random_state=0).fit(rows).score(rows) for rows in (X, sparse.csr_array(X))]
    assert scores[0] == pytest.approx(scores[1], abs=0.1)


@pytest.mark.parametrize("kind", ["categorical", "diag", "full"])
def test_answers_and_steps_equal_hmmlearns(kind):
    emission = EMISSIONS[{"diag": "gaussian", "full": "multivariate_gaussian"}.get(kind, kind)]
    X = Model.from_parameters(START, TABLE, emission).sample(400, lengths := [150, 1, 249], seed=0)[0]
    every = ("start", "transitions", "emission")
    ours = Model(2, emission, start=START, transitions=TABLE, refine=every, smoothing=0, max_iter=5, tol=0)
    if kind == "categorical":
        peer = hmm.CategoricalHMM(2, n_iter=5, tol=-1, init_params="")
        peer.emissionprob_ = emission.probabilities
    else:
        peer = hmm.GaussianHMM(2, kind, n_iter=5, tol=-1, init_params="", covars_prior=0)
        peer.means_ = emission.mean.reshape(2, -1)
        peer.covars_ = emission.covariance if kind == "full" else emission.variance[:, None]
    peer.startprob_, peer.transmat_ = START, TABLE
    ours.fit(X, lengths), peer.fit(X, lengths)
    for name in ("startprob_", "transmat_", *(["emissionprob_"] if kind == "categorical" else ["means_", "covars_"])):
        np.testing.assert_allclose(getattr(ours, name), getattr(peer, name), atol=1e-9)
    for method in ("score", "predict", "predict_proba", "bic", "aic"):
        np.testing.assert_allclose(getattr(ours, method)(X, lengths), getattr(peer, method)(X, lengths), atol=1e-7)
    for method in ("decode", "score_samples"):
        for one, other in zip(getattr(ours, method)(X, lengths), getattr(peer, method)(X, lengths)):
            np.testing.assert_allclose(one, other, atol=1e-7)


def test_the_chain_of_2000_steps():
    model = Model.from_parameters([0.5, 0.5], [[0.9, 0.1], [0.2, 0.8]], Categorical([[0.7, 0.3], [0.3, 0.7]]))
    assert model.score([0, 1] * 1000) == pytest.approx(-1532.010186, abs=1e-6)


def test_the_default_start_finds_the_loaded_die():
    planted = Model.from_parameters(START, [[0.95, 0.05], [0.1, 0.9]], Categorical([[1 / 6] * 6, [0.1] * 5 + [0.5]]))
    for seed in range(3):
        X = planted.sample(20_000, seed=seed)[0]
        assert Model(2, "categorical", max_iter=60, random_state=seed).fit(X).score(X) > planted.score(X) - 2


def test_restarts_keep_the_best_run():
    generator = np.random.default_rng(0)
    emission = Categorical(generator.dirichlet(np.full(10, 0.3), 4))
    X = Model.from_parameters([0.25] * 4, generator.dirichlet(np.full(4, 0.3), 4), emission).sample(3000, seed=0)[0]
    one, many = (Model(6, "categorical", n_init=n, max_iter=40, random_state=0).fit(X).trace_[-1] for n in (1, 8))
    assert many > one


@pytest.mark.parametrize("scale, shift", [(1e-4, 0), (1, 1e9)])
def test_units_change_no_path(scale, shift):
    X = Model.from_parameters(START, TABLE, Gaussian([0, 4], 1)).sample(500, seed=0)[0]
    paths = [Model(2, random_state=0).fit(rows).predict(rows) for rows in (X, X * scale + shift)]
    np.testing.assert_array_equal(*paths)


def test_mixtures_in_each_state():
    generator = np.random.default_rng(0)
    states = np.tile([0] * 25 + [1] * 25, 60)
    X = np.array([[0, 20], [10, 30]])[states, (generator.random(3000) < 0.3) * 1] + generator.normal(size=3000)
    model = Model(2, n_mix=2, random_state=0).fit(X)
    assert sorted(np.sort(model.means_[..., 0].round()).tolist()) == [[0, 20], [10, 30]]
    np.testing.assert_allclose(np.sort(model.mix_weights_), [[0.3, 0.7]] * 2, atol=0.03)
    assert np.diff(model.trace_).min() > -1e-8
    densities = stats.norm.pdf(X[:5, None, None], model.means_[..., 0], model.covars_[..., 0, 0] ** 0.5)
    weights = every_path(logs(model.startprob_), logs(model.transmat_), logs((densities * model.mix_weights_).sum(2)))
    assert model.score(X[:5]) == pytest.approx(logsumexp(list(weights.values())))
    assert model.sample(40_000, seed=0)[0].mean() == pytest.approx(model.forecast(X, 400).mean.iloc[-1, 0], abs=0.7)


def test_mixed_columns_with_missing_cells_from_any_frame():
    frame, states = WEATHER.sample(4000, seed=0)
    frame = frame.mask(np.random.default_rng(0).random(frame.shape) < 0.2)
    model = Model(2, {"mm": "poisson"}, random_state=0).fit(frame)
    assert sorted(model.emissions_["mm"].mean) == pytest.approx([0.5, 6], rel=0.1)
    assert model.score(pl.from_pandas(frame[["mm", "plan"]])) == model.score(frame)
    assert (WEATHER.predict(frame) == states).mean() > 0.9
    np.testing.assert_allclose(
        WEATHER.predict_proba(frame[:2].mask(np.ones((2, 2), bool))), [START, np.dot(START, TABLE)]
    )


def test_labelled_states_are_counted():
    model = Model(emission="categorical", smoothing=0).fit(list("xxyyxy"), [4, 2], states=list("aabbba"))
    assert model.states_.tolist() == ["a", "b"] and model.converged_
    np.testing.assert_allclose(model.startprob_, [0.5, 0.5])
    np.testing.assert_allclose(model.transmat_, [[0.5, 0.5], [0.5, 0.5]])
    np.testing.assert_allclose(model.emissionprob_, [[2 / 3, 1 / 3], [1 / 3, 2 / 3]])


@pytest.mark.parametrize("kept", [["dry", "wet"], ["wet"]])
def test_a_few_labels_name_the_states(kept):
    frame, states = WEATHER.sample(3000, seed=0)
    known = pd.Series(states).where(np.isin(states, kept) & (np.arange(3000) % 50 == 0))
    model = Model(2, {"mm": "poisson"}, random_state=0).fit(frame, states=known)
    assert ((model.predict(frame) == "wet") == (states == "wet")).mean() > 0.95


def test_left_to_right():
    table = [[0.9, 0.1, 0], [0, 0.8, 0.2], [0, 0, 1]]
    X = Model.from_parameters([1, 0, 0], table, Gaussian([30, -30, 0], 1)).sample(
        12_000, lengths := [30] * 400, seed=0
    )[0]
    model = Model(3, transitions="left-to-right", n_init=2, random_state=0).fit(X, lengths)
    np.testing.assert_allclose(model.transmat_, table, atol=0.02)
    assert model.startprob_.tolist() == [1, 0, 0] and np.count_nonzero(model.transmat_) == 5


def test_given_parameters_stay_and_the_others_match_them():
    table = [[0.97, 0.03, 0], [0, 0.5, 0.5], [0.2, 0, 0.8]]
    X = Model.from_parameters([1, 0, 0], table, Gaussian([[5, 0], [0, 5], [-5, 10]], 1)).sample(3000, seed=0)[0]
    for seed in range(3):
        model = Model(transitions=table, random_state=seed).fit(X)
        assert model.transmat_.tolist() == table and model.means_[:, 0].round().tolist() == [5, 0, -5]
    model = Model(emission={0: Gaussian([-5, 5, 0], 1)}, random_state=0).fit(X)
    assert model.means_[:, 0].tolist() == [-5, 5, 0] and model.means_[:, 1].round().tolist() == [10, 0, 5]


def test_the_number_of_states_is_chosen_by_bic():
    X = Model.from_parameters([1, 0, 0], 0.7 * np.eye(3) + 0.1, Gaussian([0, 4, 8], 1)).sample(2000, seed=0)[0]
    model = Model(random_state=0).fit(X)
    assert (
        model.n_states_ == 3 and list(model.bics_) == [1, 2, 3, 4, 5] and model.bics_[3] == pytest.approx(model.bic(X))
    )
    assert Model([1, 2], random_state=0).fit(X).n_states_ == 2


def test_a_tracker_equals_the_filter_and_forecasts():
    frame = WEATHER.sample(300, seed=1)[0]
    tracker = WEATHER.tracker()
    pieces = [tracker.update(frame[:0]), tracker.update(dict(frame.iloc[0])), tracker.update(frame.iloc[1])]
    with pytest.raises(sepset.DataError):
        tracker.update({"plan": "swim", "mm": 0})
    np.testing.assert_allclose(np.vstack([*pieces, tracker.update(frame[2:])]), filtered := WEATHER.filter(frame))
    assert (tracker.steps, tracker.log_likelihood) == (300, pytest.approx(WEATHER.score(frame)))
    ahead, states = tracker.forecast(2), filtered[-1] @ TABLE @ TABLE
    np.testing.assert_allclose(ahead.states[1], states)
    assert ahead.mean.loc[1].tolist() == pytest.approx(
        [states @ [0.7, 0.2], states @ [0.3, 0.8], mean := states @ [0.5, 6]]
    )
    assert ahead.std.loc[1, "mm"] ** 2 == pytest.approx(mean + states @ [0.25, 36] - mean**2)


def test_drawn_states_follow_the_posterior():
    frame = WEATHER.sample(12, seed=1)[0]
    drawn = WEATHER.sample_states(frame, [5, 7], n=4000, seed=0)
    np.testing.assert_allclose((drawn == "wet").mean(axis=0), WEATHER.predict_proba(frame, [5, 7])[:, 1], atol=0.03)


def test_symbols_are_taken_as_they_are():
    model = Model(2, "categorical", random_state=0).fit("Is it? It is. " * 20)
    assert model.symbols_.tolist() == sorted(set("Is it?."))
    assert model.tracker().update("?").shape == (1, 2)
    with pytest.raises(sepset.DataError, match=r"row 2.*'z'.*on_unknown"):
        model.predict("isz")
    assert model.set_params(on_unknown="missing").score("isz") == pytest.approx(model.score("is"))


@pytest.mark.parametrize("smoothing", [0, 1e-3])
def test_a_state_that_is_never_reached_leaves_a_valid_model(smoothing):
    table, every = [[0.5, 0.5, 0], [0.5, 0.5, 0], [0.2, 0.3, 0.5]], ("start", "transitions")
    X = [0, 1, 1, 0, 2] * 20
    model = Model(3, "categorical", start=[0.5, 0.5, 0], transitions=table, refine=every, smoothing=smoothing).fit(X)
    assert np.isfinite(model.score(X)) and 2 not in model.predict(X)
    np.testing.assert_allclose([model.transmat_.sum(axis=1), model.emissionprob_.sum(axis=1)], 1)


def test_an_impossible_sequence_names_its_step():
    model = Model.from_parameters([1, 0], [[0.5, 0.5], [0, 1]], Categorical(np.eye(2)))
    X, lengths = [0, 1, 0, 0, 1, 0, 1], [2, 5]
    assert model.score_sequences(X, lengths).tolist() == [np.log(0.5), -np.inf]
    for method in (model.predict, model.predict_proba, model.filter, model.sample_states):
        with pytest.raises(sepset.ImpossibleEvidence, match="step 3 of sequence 1 is impossible"):
            method(X, lengths)
    (tracker := model.tracker()).update([0, 1])
    with pytest.raises(sepset.ImpossibleEvidence, match="step 3 is"):
        tracker.update([1, 0])
    assert tracker.steps == 2


def test_empty_sequences():
    model = Model.from_parameters(START, TABLE, EMISSIONS["poisson"])
    assert model.score([]) == 0 and model.predict([], []).shape == (0,) and model.predict_proba([], [0]).shape == (0, 2)
    assert model.score_sequences([3], [0, 1, 0]).tolist() == [0, model.score([3]), 0]
    assert model.forecast([], 1).states[0].tolist() == pytest.approx(START) and model.sample(0)[0].shape == (0, 1)


@pytest.mark.parametrize(
    "options, arguments, message",
    [
        ({}, {"lengths": [3, 2]}, "add up to 5, but there are 6 rows"),
        ({}, {"lengths": [7, -1]}, r"lengths\[1\] is -1"),
        ({}, {"lengths": [2.5, 3.5]}, r"lengths\[0\] is 2.5"),
        ({}, {"lengths": [2**63 - 1, 2**63 - 1, 8]}, "add up to"),
        ({}, {"lengths": 6}, "must be a list"),
        ({}, {"X": [[1, 2], [3]]}, "end to end"),
        ({}, {"X": np.ones((2, 3, 1))}, "three axes"),
        ({}, {"X": []}, "0 sample"),
        ({}, {"X": [1.0] * 6}, "all the same"),
        ({}, {"states": list("abcabc")}, "3 labels"),
        ({}, {"states": [0, 1]}, "states has 2"),
        ({"transitions": TABLE}, {"states": list("ababab")}, "give start as a mapping"),
        ({"n_states": 7}, {}, "need more than 6 rows"),
        ({"n_states": 0}, {}, "n_states takes"),
        ({"n_states": 3, "start": START}, {}, "other numbers of states"),
        ({"transitions": [[0.5, 0.4], [0.5, 0.5]]}, {}, "sums to 0.9"),
        ({"transitions": "ergodic"}, {}, "left-to-right"),
        ({"refine": "means"}, {}, "refine must be one of"),
        ({"emission": "poisson"}, {}, "row 0, column 0: 0.5 is outside"),
    ],
)
def test_bad_input_is_named(options, arguments, message):
    with pytest.raises(sepset.SepsetError, match=message):
        Model(**{"n_states": 2} | options).fit(**{"X": [0.5, 1, 2, 7, 8, 9]} | arguments)


def test_a_column_of_ids_divides_the_rows():
    frame = WEATHER.sample(60, seed=0)[0].assign(id=[7] * 10 + [3] * 50)
    expected = Model(2, random_state=0).fit(frame.drop(columns="id"), [10, 50])
    for rows, lengths in ((frame, "id"), (pl.from_pandas(frame), "ID"), (frame, frame["id"].value_counts())):
        assert Model(2, random_state=0).fit(rows, lengths).score(rows, lengths) == expected.score(frame, [10, 50])
    with pytest.raises(sepset.DataError, match="row 0: the sequence 7 goes on after others"):
        expected.score(frame.iloc[[1, 20, 0]], "id")


def test_a_text_keeps_its_spaces_by_default():
    assert Model(2, random_state=0).fit("01 10? " * 20).symbols_.tolist() == [" ", "0", "1", "?"]


def test_a_row_beyond_a_doubles_digits_is_refused():
    model = Model.from_parameters(START, TABLE, Gaussian([0, 5], 1))
    assert model.predict([0, 1e5, 0]).tolist() == [0, 1, 0] and model.score([1e20]) == pytest.approx(-5e39)
    with pytest.raises(sepset.DataError, match="step 1 lies so far"):
        model.predict([0, 1e20, 0])
    with pytest.raises(sepset.TooLarge):
        model.forecast([0], 10**12)
