import numpy as np
import pandas as pd
import pytest
from own_families import OwnPoisson
from scipy import sparse
from sklearn import naive_bayes
from sklearn.datasets import load_digits, load_wine

import sepset
from sepset import NaiveBayes

pytestmark = pytest.mark.kernels


@pytest.mark.parametrize(
    ("family", "peer", "prepare"),
    [
        ("gaussian", naive_bayes.GaussianNB(var_smoothing=0), np.asarray),
        ("multinomial", naive_bayes.MultinomialNB(), np.rint),
        ("multinomial", naive_bayes.MultinomialNB(), lambda X: sparse.csr_matrix(np.rint(X))),
        ("bernoulli", naive_bayes.BernoulliNB(), lambda X: X.mean(axis=0) < X),
        ("categorical", naive_bayes.CategoricalNB(), lambda X: X.argsort(axis=0) % np.arange(2, 15)),
    ],
)
def test_probabilities_equal_scikit_learns(family, peer, prepare):
    X, y = load_wine(return_X_y=True)
    X, weights = prepare(X), np.random.default_rng(0).uniform(1, 3, len(y))
    ours = NaiveBayes(family).fit(X, y, weights)
    np.testing.assert_allclose(ours.predict_log_proba(X), peer.fit(X, y, weights).predict_log_proba(X), 1e-8, 1e-9)
    np.testing.assert_allclose(ours.predict_proba(X), peer.predict_proba(X), atol=1e-10)


def test_a_missing_cell_counts_as_an_absent_column():
    X, y = load_wine(return_X_y=True, as_frame=True)
    X["kind"] = np.where(X.ash > 2.4, "high", "low")
    without = NaiveBayes({"kind": None, "hue": None}).fit(X, y).predict_proba(X)
    np.testing.assert_allclose(NaiveBayes().fit(X, y).predict_proba(X.assign(kind="?", hue=None)), without)


@pytest.mark.parametrize("mark", [None, np.nan, -1])
def test_unlabelled_rows_improve_the_classes(mark):
    truth = np.arange(2000) % 2
    X = np.random.default_rng(0).normal(truth[:, None], 1, (2000, 12))
    y = [*truth[:8].tolist(), *[mark] * 1992]
    model = NaiveBayes(unlabelled=-1).fit(X, y)
    assert model.classes_.tolist() == [0, 1] and model.converged_ and np.diff(model.trace_).min() > 0
    assert model.score(X, truth) > 0.95 > NaiveBayes().fit(X[:8], truth[:8]).score(X, truth) + 0.1


def test_constant_pixels_do_no_harm():
    X, y = load_digits(return_X_y=True)
    ours, theirs = (
        model.fit(X[::2], y[::2]).score(X[1::2], y[1::2]) for model in (NaiveBayes(), naive_bayes.GaussianNB())
    )
    assert ours >= theirs


def test_states_are_those_that_a_person_would_name():
    frame = pd.DataFrame(
        {
            "answer": ["Yes", "yes", " YES", "Yes", "None", "?"],
            "gene": ["AA", "Aa", "aa"] * 2,
            "rooms": [1, 2, 3, None, 1, 2],
        }
    )
    with pytest.warns(UserWarning, match="column 'gene'.* differ only in letter case"):
        model = NaiveBayes("categorical").fit(frame, [0, 1] * 3)
    assert (
        repr([batch.states for batch in model.components_.values()])
        == "[('None', 'Yes'), ('AA', 'Aa', 'aa'), (1, 2, 3)]"
    )


def test_an_unseen_state_is_named_and_can_be_summed_out():
    frame = pd.DataFrame({"pet": ["cat", "dog", "dog"] * 3000})
    model, frame = NaiveBayes().fit(frame, frame.pet == "cat"), frame.copy()
    frame.loc[7777, "pet"] = "dgo"
    with pytest.raises(sepset.DataError, match=r"row 7777, column 'pet': .* 'dgo'.* set on_unknown"):
        model.predict(frame)
    np.testing.assert_allclose(model.set_params(on_unknown="missing").predict_proba(frame)[7777], [2 / 3, 1 / 3])


def test_an_impossible_row_gets_no_probabilities():
    model = NaiveBayes("bernoulli", smoothing=0).fit([[1, 0], [0, 1]], ["a", "b"])
    with pytest.raises(sepset.DataError, match="row 1 is impossible"):
        model.predict_proba([[1, 0], [1, 1]])


def test_the_titanic_as_it_comes(data):
    frame = pd.read_csv(data / "tables" / "titanic_train.csv")
    with pytest.warns(UserWarning, match="is left out"):
        model = NaiveBayes().fit(frame[::2].drop(columns="Survived"), frame.Survived[::2])
    assert "Name" not in model.components_ and model.score(frame[1::2], frame.Survived[1::2]) > 0.74


def test_a_score_reads_y_as_the_fit_does():
    X, y = [[0], [0.2], [0.1], [9], [9.5], [5], [5]], ["Yes", "yes", "Yes", "no", "NO", "?", None]
    model = NaiveBayes().fit(X[:5], y[:5])
    assert model.score(X, y) == 1 and model.score(X[:2], ["yes", "maybe"]) == 0.5
    np.testing.assert_allclose(model.components_[0].variance, [np.var([9, 9.5]), np.var([0, 0.2, 0.1])])


def test_bins_and_postal_codes_are_labels():
    frame = pd.DataFrame({"age": pd.cut([1, 5, 1, 5], [0, 3, 9]), "code": ["02134", "90210"] * 2})
    states = [batch.states for batch in NaiveBayes().fit(frame, [0, 1, 0, 1]).components_.values()]
    assert states == [("(0, 3]", "(3, 9]"), ("02134", "90210")]


def test_ones_own_family_equals_the_built_in_one():
    y = np.arange(200) % 2
    X = np.random.default_rng(0).poisson(2 + 3 * y[:, None], (200, 3))
    own, built_in = (NaiveBayes(family, smoothing=0).fit(X, y) for family in (OwnPoisson, "poisson"))
    np.testing.assert_allclose(own.predict_proba(X), built_in.predict_proba(X), atol=1e-8)


def test_decimal_commas_are_numbers():
    model = NaiveBayes().fit(pd.DataFrame({"x": ["1,5", "2,25", "NA", "7", "8,5"]}), [0, 0, 0, 1, 1])
    assert model.components_["x"].mean.tolist() == [1.875, 7.75]
