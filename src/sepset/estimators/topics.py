"""Topic models of word counts."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse, special

from sepset.data.estimator_input import Columns
from sepset.estimators.base import Transformer, check_argument
from sepset.families.arguments import POSITIVE
from sepset.families.support import Integers, Interval
from sepset.learning.topics.boltzmann import Machine, train
from sepset.learning.topics.folding import topic_shares
from sepset.learning.topics.gibbs import Sampler
from sepset.runtime.arrays import Floats
from sepset.runtime.errors import DataError, ModelError, TooLarge
from sepset.runtime.memory import require_memory
from sepset.runtime.threads import spans

_MOST_ENUMERATED = 16
_COUNTS = Integers(0)


class _TopicModel(Transformer):
    """X has a row of counts for each document, as scikit-learn's `CountVectorizer` makes them."""

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only = tags.input_tags.categorical = True  # the second stands for whole numbers
        return tags

    def fit(self, X: Any, y: Any = None) -> Self:
        self._start_fit()
        counts = _counts(table := Columns(X))
        if not (words := counts.sum()):
            raise DataError("X has no words: all its counts are zero")
        size = 48 * sum(counts.shape) * (self.n_components + 16) + 32 * words
        require_memory(size, f"{self.n_components:,} topics of {words:,.0f} words")
        self.trace_, self.n_iter_ = np.array(self._learn(counts)), self.max_iter
        self._finish_fit(table.names, table.width)
        return self

    def transform(self, X: Any) -> Floats:
        return self._topics_of(_counts(self._columns(X)))

    def score(self, X: Any, y: Any = None) -> float:
        """The mean log-probability of a word from one half of a document, given its other half.

        The halves are random, and the same for the same X.
        """
        seen = _counts(self._columns(X))
        hidden, seen = seen.copy(), seen.copy()
        seen.data = np.random.default_rng(0).binomial(seen.data.astype(np.int64), 0.5).astype(np.float64)
        hidden.data -= seen.data
        if not hidden.sum():
            raise DataError("X has too few words to hold half of them out")
        topics, total = self._topics_of(seen), 0.0
        for span in spans(len(topics), 2**22 // seen.shape[1]):
            entries = hidden[span].tocoo()
            total += (entries.data * np.log(self._word_probabilities(topics[span])[entries.row, entries.col])).sum()
        return float(total / hidden.sum())

    def perplexity(self, X: Any) -> float:
        """exp(-score); lower is better."""
        return math.exp(-self.score(X))

    def top_words(self, n: int = 10, vocabulary: Sequence[Any] | None = None) -> list[list[Any]]:
        """Each topic's strongest words: from `vocabulary`, or else the columns' names or positions."""
        self._check_fitted()
        check_argument("n", n, Integers(1))
        words = list(self._names or range(self.n_features_in_)) if vocabulary is None else vocabulary
        if isinstance(words, Mapping) or len(words) != self.n_features_in_:
            raise DataError(f"vocabulary must list the {self.n_features_in_:,} words in the order of the columns")
        words = list(words)
        return [[words[at] for at in np.argsort(-row, kind="stable")[:n]] for row in self.components_]

    def _learn(self, counts: Any) -> list[float]:
        raise NotImplementedError

    def _topics_of(self, counts: Any) -> Floats:
        raise NotImplementedError

    def _word_probabilities(self, topics: Floats) -> Floats:
        raise NotImplementedError


class LatentDirichletAllocation(_TopicModel):
    """Each document is a blend of topics, which `transform` returns. A prior that is None is learned.

    `max_iter` sweeps of Gibbs sampling are always made. See docs/topics.md.
    """

    _limits: ClassVar = {"n_components": Integers(1), "max_iter": Integers(1)}
    _shapes: ClassVar = {
        "components_": "kd",
        "doc_topic_prior_": "k",
        "topic_word_prior_": "",
        "trace_": "t",
        "n_iter_": None,
    }

    def __init__(
        self,
        n_components: int = 10,
        *,
        doc_topic_prior: float | None = None,
        topic_word_prior: float | None = None,
        max_iter: int = 200,
        random_state: Any = None,
    ) -> None:
        self.n_components = n_components
        self.doc_topic_prior = doc_topic_prior
        self.topic_word_prior = topic_word_prior
        self.max_iter = max_iter
        self.random_state = random_state

    @property
    def topics_(self) -> Floats:
        """Each topic's probability of each word."""
        self._check_fitted()
        return self.components_ / self.components_.sum(axis=1, keepdims=True)

    def _learn(self, counts: Any) -> list[float]:
        for name in ("doc_topic_prior", "topic_word_prior"):
            if getattr(self, name) is not None:
                check_argument(name, getattr(self, name), Interval(1e-6, 1e6, closed=True))
        sampler = Sampler(counts, int(self.n_components), self._generator())
        topics = sampler.run(self.max_iter, self.doc_topic_prior, self.topic_word_prior)
        self.components_, self.doc_topic_prior_, self.topic_word_prior_ = (
            topics.counts,
            topics.document_prior,
            topics.word_prior,
        )
        return topics.trace

    def _topics_of(self, counts: Any) -> Floats:
        return topic_shares(counts, self.topics_.T, self.doc_topic_prior_)

    def _word_probabilities(self, topics: Floats) -> Floats:
        return (topics / self.components_.sum(axis=1)) @ self.components_

    def _restore(self, state: Mapping[str, Any]) -> None:
        super()._restore(state)
        if not (self.components_.size and (self.components_ > 0).all() and (self.doc_topic_prior_ > 0).all()):
            raise ModelError("the topics' counts and priors must be above 0")


class RestrictedBoltzmannMachine(_TopicModel):
    """p(x) ∝ Σ_h exp(xᵀWh), with biases. Topics multiply, and `transform` gives the chance that each is on.

    `components_` is Wᵀ. `max_iter` passes over the documents are always made. See docs/topics.md.
    """

    _limits: ClassVar = {"n_components": Integers(1), "learning_rate": POSITIVE, "max_iter": Integers(1)}
    _shapes: ClassVar = {
        "components_": "kd",
        "intercept_visible_": "d",
        "intercept_hidden_": "k",
        "trace_": "t",
        "n_iter_": None,
    }

    def __init__(
        self, n_components: int = 10, *, learning_rate: float = 0.015, max_iter: int = 30, random_state: Any = None
    ) -> None:
        self.n_components = n_components
        self.learning_rate = learning_rate
        self.max_iter = max_iter
        self.random_state = random_state

    def score_samples(self, X: Any) -> Floats:
        """The exact log-probability of each document's sequence of words, given its length."""
        counts = _counts(self._columns(X))
        if len(self.components_) > _MOST_ENUMERATED:
            raise TooLarge(
                f"the exact likelihood is a sum over 2^n_components states, for up to {_MOST_ENUMERATED}; see score"
            )
        return self._machine().log_likelihoods(counts)

    def _learn(self, counts: Any) -> list[float]:
        machine, trace = train(counts, int(self.n_components), self.max_iter, self.learning_rate, self._generator())
        self.components_ = np.ascontiguousarray(machine.weights.T)
        self.intercept_visible_, self.intercept_hidden_ = machine.word_biases, machine.topic_biases
        return trace

    def _machine(self) -> Machine:
        return Machine(self.components_.T, self.intercept_visible_, self.intercept_hidden_)

    def _topics_of(self, counts: Any) -> Floats:
        return special.expit(self._machine().inputs(counts))

    def _word_probabilities(self, topics: Floats) -> Floats:
        return special.softmax(self._machine().word_logits(topics), axis=1)


def _counts(table: Columns) -> Any:
    table.refuse_non_finite(numbers := table.numbers(keep_sparse=True))
    counts = sparse.csr_array(numbers)
    if _COUNTS.survey(counts.data)[0]:
        entries, at = counts.tocoo(), _COUNTS.outside(counts.data).argmax()
        cause = (
            "Negative values in data are no counts"
            if entries.data[at] < 0
            else "A topic model takes whole counts, not tf-idf"
        )
        raise DataError(
            f"{table.place(int(entries.row[at]), int(entries.col[at]))} holds {entries.data[at]:g}. {cause}."
        )
    return counts
