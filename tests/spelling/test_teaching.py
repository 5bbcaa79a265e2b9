import functools
import itertools

import numpy as np
import pytest

import sepset

WORDS = ["cab", "cab", "ab", "a", "bad", "dab", "add", "toolong", "Cab"]


@pytest.mark.parametrize("length, noise", [(1, 0.25), (3, 0.25), (4, 0.6)])
def test_on_the_chain_dynamic_programming_equals_brute_force(length, noise):
    model = sepset.FixedWords(length, "abcd", noise)
    chain, names = model.chain(WORDS), [letter.name for letter in model.clean]
    tables = [chain.node(name).probabilities for name in names]
    prior = functools.reduce(lambda joint, table: joint[..., None] * table, tables)
    for typed in itertools.islice(map("".join, itertools.product("abcd*", repeat=length)), 0, None, 7):
        expected, evidence = model.search(prior, typed, prior.size), model.evidence(typed)
        total, shares = sepset.log_probability(chain, evidence), dict(expected)
        found = sepset.top_k(chain, evidence, k=4)
        np.testing.assert_allclose([np.exp(best.log_score - total) for best in found], [p for _, p in expected[:4]])
        assert shares[model.word(sepset.most_probable(chain, evidence).assignment)] == pytest.approx(expected[0][1])
        assert sepset.marginals(chain, evidence)["x1"]["a"] == pytest.approx(
            sum(p for w, p in expected if w[:1] == "a")
        )


def test_the_noise_and_the_table():
    model = sepset.FixedWords(2)
    assert (model.channel[0, 0], model.channel[0, 26]) == (0.75 + 0.25 / 27, 0.25 / 27)
    assert model.table(WORDS, smoothing=0)[0, [1, 26]].tolist() == [0.5, 0.5]
    generator = np.random.default_rng(0)
    kept = np.mean([model.mistyped("ab", generator)[:1] == "a" for _ in range(2000)])
    assert kept == pytest.approx(model.channel[0, 0], abs=0.03)
    with pytest.raises(sepset.TooLarge):
        sepset.FixedWords(12).table(WORDS)
    with pytest.raises(sepset.DataError, match="'abc' is not up to 2"):
        model.evidence("abc")
