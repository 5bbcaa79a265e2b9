import collections
import itertools

import numpy as np
import pytest

import sepset
from sepset import MarkovChain

pytestmark = pytest.mark.kernels
TEXTS = ["the cat sat on the mat", "that hat is the cat's?", "", "a cat sat"]
X, LENGTHS = "".join(TEXTS), list(map(len, TEXTS))


def kneser_ney(order, context, symbol):
    """From the definition. '^' stands before each text."""
    grams = collections.Counter(("^" * order + text)[at : at + order + 1] for text in TEXTS for at in range(len(text)))
    counts = collections.Counter()
    for gram in {gram[-min(len(context) + 2, order + 1) :] for gram in grams}:
        own = gram[-len(context) - 1 :]
        raw = len(context) == order or own[0] == "^"
        counts[own] += sum(count for whole, count in grams.items() if whole.endswith(gram)) if raw else 1
    lower = kneser_ney(order, context[1:], symbol) if context else 1 / len(set(X))
    ones, twos = (list(counts.values()).count(number) for number in (1, 2))
    discount, seen = min(ones / (ones + 2 * twos), 0.9), [n for gram, n in counts.items() if gram[:-1] == context]
    return (max(counts[context + symbol] - discount, 0) + discount * len(seen) * lower) / sum(seen) if seen else lower


@pytest.mark.parametrize("order", [0, 1, 3])
def test_kneser_ney_equals_its_definition(order):
    model, text = MarkovChain(order).fit(X, LENGTHS), "the hat sits?"
    padded = "^" * order + text
    expected = [kneser_ney(order, padded[at : at + order], symbol) for at, symbol in enumerate(text)]
    assert model.score(text) == pytest.approx(np.log(expected).sum())
    assert model.perplexity(text) == pytest.approx(np.prod(expected) ** (-1 / len(text)))
    np.testing.assert_allclose(model.predict_proba(X + text, [*LENGTHS, len(text)]).sum(axis=1), 1)


def test_added_counts():
    model = MarkovChain(smoothing=1, symbols="abc").fit("aabab")
    np.testing.assert_allclose(model.transmat_, [[2 / 6, 3 / 6, 1 / 6], [2 / 4, 1 / 4, 1 / 4], [1 / 3] * 3])
    assert model.predict("ab", [1, 1]).tolist() == ["b", "a"]
    assert model.set_params(smoothing=0).fit("aabab").score_sequences("abbb", [2, 0, 2]).tolist() == [
        np.log(2 / 3),
        0,
        -np.inf,
    ]


@pytest.mark.parametrize("smoothing", ["kneser-ney", 0.5])
def test_samples_follow_the_table(smoothing):
    model = MarkovChain(2, smoothing=smoothing).fit([0, 1, 1, 2, 0, 1, 2, 2, 0, 1, 1, 0])
    drawn, counts = model.sample(200_000, after=[2, 2], seed=0), np.zeros((3, 3, 3))
    np.add.at(counts, (drawn[:-2], drawn[1:-1], drawn[2:]), 1)
    np.testing.assert_allclose(counts / counts.sum(axis=2, keepdims=True), model.transmat_, atol=0.02)
    assert "".join(MarkovChain(smoothing=0).fit("abcabc").sample(4, after="ab")) == "cabc"


def test_bad_input_is_named():
    model = MarkovChain().fit(["sun", "rain"])
    for rows, message in (
        (["sun", "rian"], "row 1: 'rian' is unknown. Did you mean 'rain'"),
        (["sun", None], "row 1 is missing"),
    ):
        with pytest.raises(sepset.DataError, match=message):
            model.score(rows)
    with pytest.raises(sepset.DataError, match="one column"):
        model.fit(list(itertools.pairwise("abc")))
    with pytest.raises(sepset.DataError, match="smoothing must be"):
        MarkovChain(smoothing="laplace").fit("ab")


@pytest.mark.parametrize("symbols", [[-1, 2**63, 2**63 + 1], ["\0", "a"], ["TRUE", "true"]])
def test_odd_symbols_stay_as_they_are(symbols):
    assert MarkovChain().fit(symbols).symbols_.tolist() == symbols


def test_a_files_name_is_not_taken_for_its_letters():
    with pytest.raises(sepset.DataError, match="TableFile"):
        MarkovChain().fit("nile.csv")
