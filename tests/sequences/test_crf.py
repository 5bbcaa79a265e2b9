import itertools

import numpy as np
import pandas as pd
import pycrfsuite
import pytest
from chain_oracle import every_path
from scipy import optimize, sparse
from scipy.special import logsumexp

import sepset
from sepset import ChainCRF
from sepset.data.attributes import Attributes
from sepset.data.features import read_tokens
from sepset.inference.chain.transitions import Moves
from sepset.learning.fields.likelihood import Likelihood

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def sentences(count=60, labels="abcde", seed=0):
    generator, X, y = np.random.default_rng(seed), [], []
    for length in generator.integers(1, 8, count):
        states = generator.integers(2, size=length).cumsum() % len(labels)
        words, sizes = (3 * states + generator.integers(7, size=length)), states + generator.normal(size=length)
        X.append([{"w": f"é{w}", "size": float(s), "odd": bool(w % 2), "bias": 1} for w, s in zip(words, sizes)])
        y.append([labels[state] for state in states])
    return X, y


@pytest.mark.parametrize("l1, every", [(0, False), (0, True), (0.5, False)])
def test_the_model_equals_crfsuites(l1, every, tmp_path):
    X, y = sentences()
    settings = {"c1": l1, "c2": 0.3, "epsilon": 1e-9, "delta": 1e-12, "feature.possible_states": every}
    trainer = pycrfsuite.Trainer(params=settings | {"feature.minfreq": -1e9}, verbose=False)
    for pair in zip(X, y):
        trainer.append(*pair)
    trainer.train(str(tmp_path / "model"))
    (peer := pycrfsuite.Tagger()).open(str(tmp_path / "model"))
    ours = ChainCRF(0.3, l1, all_possible_states=every, all_possible_transitions=False, max_iter=999, tol=0).fit(X, y)
    assert ours.converged_
    assert ours.state_features_ == pytest.approx(
        {**dict.fromkeys(ours.state_features_, 0), **peer.info().state_features}, abs=1e-3
    )
    assert ours.transition_features_ == pytest.approx(peer.info().transitions, abs=1e-3)
    for sequence in sentences(10, seed=1)[0]:
        assert ours.predict_single(sequence) == peer.tag(sequence)
        expected = {label: peer.marginal(label, 0) for label in "abcde"}
        assert ours.predict_marginals_single(sequence)[0] == pytest.approx(expected, abs=1e-3)


@pytest.mark.kernels
@pytest.mark.parametrize("dense", [False, True])
@pytest.mark.parametrize("count, hidden", [(3, 0), (3, 0.4), (35, 0.4)])
def test_the_gradient_equals_finite_differences(dense, count, hidden):
    generator, X = np.random.default_rng(0), [*sentences(12)[0], []]
    tokens = read_tokens([generator.normal(size=(len(x), 2)) for x in X] if dense else X, Attributes())
    labels = generator.integers(1, count, size=tokens.starts[-1])
    labels[generator.random(len(labels)) < hidden] = -1
    allowed = np.arange(count * count).reshape(count, count) != 1
    likelihood = Likelihood(tokens, labels, Moves(allowed), np.zeros(count), None)
    free = likelihood.scales(1.0, True) > 0
    point, directions = generator.normal(size=len(free)) * free, generator.normal(size=(5, len(free))) * free
    slopes = optimize.approx_fprime(np.zeros(5), lambda steps: likelihood(point + steps @ directions)[0], 1e-7)
    np.testing.assert_allclose(directions @ likelihood(point)[1], slopes, rtol=1e-4, atol=1e-3)


@pytest.mark.kernels
def test_paths_and_their_probabilities_equal_enumeration():
    X, y = sentences(labels="abc")
    model = ChainCRF(forbidden=[("b", "a"), (None, "c")]).fit(X, y)
    sequence = [["w:é1"], ["w:é9", "bias"], [], ["unseen"]]
    weights = model.state_features_
    scores = np.array([[sum(weights.get((name, label), 0) for name in token) for label in "abc"] for token in sequence])
    scores[-1] += model.ends_[1]
    paths = every_path(model.ends_[0], model.transitions_, scores)
    total = logsumexp(list(paths.values()))
    chances = {"".join("abc"[s] for s in path): weight - total for path, weight in paths.items() if weight > -np.inf}
    assert not any("ba" in path or path[0] == "c" for path in chances)
    ranked = model.top_k([[], sequence], 100)
    assert ranked[0] == [(0, [])] and {"".join(labels): weight for weight, labels in ranked[1]} == pytest.approx(
        chances
    )
    second = logsumexp([weight for path, weight in chances.items() if path[1] == "b"])
    assert model.log_probability([sequence] * 2, [[None, "b", None, None], "baaa"]).tolist() == pytest.approx(
        [second, -np.inf]
    )
    drawn = model.sample([sequence] * 3000, seed=0)
    assert np.mean([labels[1] == "b" for labels in drawn]) == pytest.approx(np.exp(second), abs=0.03)


@pytest.mark.kernels
def test_every_form_of_features_gives_one_model():
    X, y = sentences()
    expected = np.vstack(ChainCRF(all_possible_states=True, tol=0).fit(X, y).predict_proba(X))
    frames = list(map(pd.DataFrame, X))
    table = pd.get_dummies(pd.concat(frames)).to_numpy(float)
    arrays = np.split(table, np.cumsum(list(map(len, X)))[:-1])

    def nested(token):
        return {
            "w": {token["w"]},
            "n": {"size": [np.float64(token["size"])], 7: np.bool_(token["odd"])},
            "b\0": b"x",
            "no": None,
        }

    forms = [frames, arrays, [a.tolist() for a in arrays], list(map(sparse.csr_array, arrays))]
    for form in [*forms, [tuple(map(nested, x)) for x in X]]:
        model = ChainCRF(all_possible_states=True, tol=0).fit(iter(form), map(np.array, y))
        np.testing.assert_allclose(np.vstack(model.predict_proba(form)), expected, atol=1e-4)
    model = ChainCRF().fit([[{"a": "b"}], [{"c": True}]], [[1], [2]])
    assert model.predict([[["a:b"]], [["c"]], [{"a": {"b": 1}}], [{"c": 1, "a": "z"}], []]) == [[1], [2], [1], [2], []]


def test_units_do_not_slow_the_fit():
    X, y = sentences()
    for token in itertools.chain(*X):
        token["size"] *= 1e6
    assert ChainCRF().fit(X, y).converged_


def test_l1_drops_attributes_and_the_strongest_are_listed():
    X, y = sentences()
    full, lean = ChainCRF().fit(X, y), ChainCRF(l1=3).fit(X, y)
    assert len(lean.attributes_) < len(full.attributes_) / 2 and lean.score(X, y) > 0.6
    (attribute, label), weight = max(full.state_features_.items(), key=lambda item: abs(item[1]))
    assert full.strongest(3).iloc[0].tolist() == [attribute, label, weight]
    assert set(full.strongest(label="b")["label"]) == {"b"}
    assert ChainCRF(l1=1e6).fit(X, y).predict_proba(X[:1])[0] == pytest.approx(0.2)


def test_bio_forbids_chunks_that_never_began():
    model = ChainCRF(forbidden="bio").fit([[["a"], ["b"], ["c"]]] * 5, [["B-NP", "I-NP", "O"]] * 5)
    assert model.predict([[["b"], ["b"]]]) == [["B-NP", "I-NP"]]
    with pytest.raises(sepset.DataError, match="sequence 1, token 1: the labels up to here need a forbidden move"):
        model.fit([[["a"], ["b"]]] * 2, [["B-NP", "I-NP"], ["O", "I-NP"]])


@pytest.mark.parametrize(
    "X, y, message",
    [
        ([[["a"], ["b"]]], [["x"]], "sequence 0 has 2 tokens, but 1 labels"),
        ([[["a"]]], [["x"], ["y"]], "1 sequences, but y has 2"),
        ([["the", "cat"]], [["x", "y"]], "sequence 0, token 0: features must be"),
        ([{"a": 1}], ["x"], "sequence 0 must be a list of tokens"),
        ([[{"a": 1}, {"a": np.nan}]], [["x", "y"]], "sequence 0, token 1: the feature 'a' is NaN"),
        ([[{"a": 10**400}]], [["x"]], "larger than"),
        ([np.ones((1, 2)), np.ones((1, 3))], [["x"], ["y"]], r"sequence 1 has the shape \(1, 3\)"),
        ([np.array([[1.0], [np.inf]])], [["x", "y"]], "token 1: a feature is"),
        (np.ones((3, 2)), [0, 1, 0], "each needs a row for each token"),
        ([[["a"]]], [[None]], "no token has a label"),
        ([], [], "no token has a label"),
    ],
)
def test_bad_input_is_named(X, y, message):
    with pytest.raises(sepset.DataError, match=message):
        ChainCRF().fit(X, y)


def test_new_tokens_must_be_of_the_fitted_kind():
    model = ChainCRF().fit([np.eye(2)], [["x", "y"]])
    assert model.predict([np.empty((0, 2))]) == [[]] and model.predict([]) == []
    for X, message in (([np.eye(3)], "3 features"), ([[["a"]]], "fitted to arrays")):
        with pytest.raises(sepset.DataError, match=message):
            model.predict(X)


@pytest.mark.parametrize("fault", ["outlier", "offset", "tiny"])
def test_slow_steps_are_not_taken_for_convergence(fault):
    generator = np.random.default_rng(0)
    X = np.dstack([generator.normal(size=(50, 10, 2)), np.ones((50, 10))])
    y = (X[..., 0] + generator.normal(0, 0.5, (50, 10)) > 0).astype(int)
    model = ChainCRF(l2=0 if fault == "tiny" else 1, max_iter=300)
    usual = model.fit(X, y).trace_[-1]
    if fault == "outlier":
        X[0, 0, 0] = 1e6 * (2 * y[0, 0] - 1)
    else:
        X = X * 1e-6 if fault == "tiny" else X * [1, 1, 1e4] + [1e4, 0, 0]
    assert model.fit(X, y).trace_[-1] < 1.05 * usual and model.converged_


def test_odd_arguments_are_not_misread():
    X, y = [[{"w": "1"}, {"w": "2"}]], [["a", "b"]]
    assert ChainCRF(all_possible_states=np.True_).fit(X, y).weights_.nnz == 4
    assert ChainCRF().fit([pd.DataFrame({"w": ["1", None]}), []], [*y, []]).attributes_ == ["w:1"]
    closed = ChainCRF(forbidden=[("b", "a"), ("b", "b"), ("a", "a")]).fit(X, y)
    for call, message in (
        (lambda: ChainCRF(forbidden=zip("a", "a")).fit(X, y), "forbidden takes"),
        (lambda: closed.log_probability([[{}] * 3], ["aba"]), "step 2 is impossible"),
        (lambda: ChainCRF().fit(X, y).top_k([[{"w:1": 1e18}, {}]], 2), "rounding"),
        (lambda: ChainCRF().fit([pd.DataFrame(X[0])], [pd.Series(y[0], [1, 0])]), "different orders"),
        (lambda: ChainCRF().fit([np.eye(2), None], [*y, []]), "sequence 1"),
    ):
        with pytest.raises(sepset.SepsetError, match=message):
            call()
    with pytest.warns(UserWarning, match="none of the model's attributes"):
        ChainCRF().fit(X, y).predict([[{"word": "1"}]])
