import itertools

import numpy as np
import pytest
from scipy import optimize, sparse, special

import sepset
from sepset import LatentDirichletAllocation, RestrictedBoltzmannMachine
from sepset.learning.topics.gibbs import Sampler

pytestmark = pytest.mark.kernels


def planted(size, documents, length=100, words=200):
    random = np.random.default_rng(0)
    topics, shares = random.dirichlet([0.05] * words, size), random.dirichlet([0.2] * size, documents)
    return random.multinomial(length, shares @ topics), topics, shares


@pytest.mark.parametrize("size", [3, 18])  # within one vector, and across two
def test_the_sampler_visits_states_as_often_as_the_posterior_says(size):
    counts = sparse.csr_array([[1.0, 1.0], [1.0, 0.0]])
    sampler = Sampler(counts, size, np.random.default_rng(0))
    sampler.run(1, 0.3, 0.4)

    def height(topics):
        by_document, by_word = np.zeros((2, 2, size))
        np.add.at(by_document, (sampler._documents, topics), 1)
        np.add.at(by_word, (sampler._words, topics), 1)
        words = special.gammaln(by_word + 0.4).sum() - special.gammaln(by_word.sum(axis=0) + 0.8).sum()
        return special.gammaln(by_document + 0.3).sum() + words

    def features(topics):
        return [topics[0] == topics[1], topics[0] == topics[2], topics[1] == topics[2], topics[0] == size - 1]

    states = list(itertools.product(range(size), repeat=3))
    expected = special.softmax(list(map(height, states))) @ np.array(list(map(features, states)))
    visits = [features(sampler._topics) for _ in range(20_000) if sampler._sweep() is None]
    np.testing.assert_allclose(np.mean(visits, axis=0), expected, atol=0.015)


@pytest.mark.parametrize(("size", "documents"), [(5, 400), (8, 2500)])  # the larger is sampled in blocks
def test_planted_topics_and_priors_are_recovered(size, documents):
    X, topics, shares = planted(size, documents)
    model = LatentDirichletAllocation(size, random_state=0).fit(X)
    distances = abs(topics[:, None] - model.topics_).sum(axis=2) / 2
    order = optimize.linear_sum_assignment(distances)[1]
    assert distances[range(size), order].max() < 0.06 and abs(model.transform(X)[:, order] - shares).mean() < 0.03
    assert model.doc_topic_prior_.mean() == pytest.approx(0.2, rel=0.2)
    assert model.components_.sum() == pytest.approx(
        X.sum() + model.components_.size * model.topic_word_prior_, rel=1e-3
    )


def test_one_topic_has_the_perplexity_of_word_frequencies():
    X = np.full((50, 8), 5)
    assert LatentDirichletAllocation(1).fit(X).perplexity(X) == pytest.approx(8)


def test_an_empty_document_gets_the_prior():
    model = LatentDirichletAllocation(3, random_state=0).fit(np.vstack([planted(3, 50)[0], np.zeros(200)]))
    np.testing.assert_allclose(
        model.transform(np.zeros((1, 200)))[0], model.doc_topic_prior_ / model.doc_topic_prior_.sum()
    )


def test_the_machines_probabilities_sum_to_one():
    model = RestrictedBoltzmannMachine(4, random_state=0).fit(planted(3, 100, 10, 3)[0])
    sequences = np.eye(3)[list(itertools.product(range(3), repeat=5))].sum(axis=1)
    assert np.exp(model.score_samples(sequences)).sum() == pytest.approx(1)


def test_the_machine_learns():
    X = planted(5, 500)[0]
    model, frequencies = RestrictedBoltzmannMachine(8, random_state=0).fit(X[:400]), X[:400].sum(axis=0) + 1
    plain = (X[400:] @ np.log(frequencies / frequencies.sum())).sum() / X[400:].sum()
    assert min(model.score(X[400:]), model.score_samples(X[400:]).sum() / X[400:].sum()) > plain + 0.3


def test_weights_are_no_counts():
    with pytest.raises(sepset.DataError, match=r"row 1, column 0 holds 0\.3"):
        LatentDirichletAllocation().fit([[1, 2], [0.3, 1]])
