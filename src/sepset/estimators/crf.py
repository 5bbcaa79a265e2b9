"""A conditional random field on a chain of labels."""

import itertools
import math
from collections.abc import Collection, Mapping
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from scipy import sparse

from sepset.data.attributes import UNKNOWN, Attributes
from sepset.data.chunk_tags import forbidden_by_bio
from sepset.data.features import Entries, Tokens, label_cells, read_tokens
from sepset.data.sequences import coded_labels
from sepset.estimators.base import EM_SHAPES, FLAG, Estimator, check_argument
from sepset.estimators.targets import refuse_misaligned
from sepset.families.arguments import NON_NEGATIVE
from sepset.families.support import Integers
from sepset.inference.chain import answers
from sepset.inference.chain.seams import Problem
from sepset.inference.chain.transitions import Moves, Transitions
from sepset.learning.fields.likelihood import Likelihood, chains_of
from sepset.learning.fields.weights import Design, Pairs
from sepset.learning.quasi_newton import minimise
from sepset.model.labels import Label, LabelIndex
from sepset.model.variable import Variable
from sepset.runtime.arrays import MISSING, Floats, Ints, aligned_zeros, starts_of
from sepset.runtime.errors import DataError, ModelError, UnknownLabel, listing, warn
from sepset.runtime.memory import require_memory
from sepset.runtime.random import Seed, generator_for, stream_keys
from sepset.runtime.threads import serial_blas


class ChainCRF(Estimator):
    """Labels for the tokens of sequences. See docs/crf.md.

    X is a list of sequences: each a list with a mapping or a list of features for each token, or an array with a
    row for each. y has a list of labels for each sequence, with None where a label is unknown.
    """

    _limits: ClassVar = {
        "l2": NON_NEGATIVE,
        "l1": NON_NEGATIVE,
        "all_possible_states": ("ambiguous", *FLAG),
        "all_possible_transitions": FLAG,
        "max_iter": Integers(1),
        "tol": NON_NEGATIVE,
    }
    _shapes: ClassVar = {**EM_SHAPES, "transitions_": "kk", "ends_": "ek"}
    _read_only: ClassVar = ("transitions_", "ends_", "weights_")
    transitions_: Floats  # by source and target; -inf where forbidden
    ends_: Floats  # each label's weight as a sequence's first, and as its last

    def __init__(
        self,
        l2: float = 1.0,
        l1: float = 0.0,
        *,
        forbidden: Any = (),
        all_possible_states: bool | str = "ambiguous",
        all_possible_transitions: bool = True,
        max_iter: int = 100,
        tol: float = 1e-5,
    ) -> None:
        self.l2 = l2
        self.l1 = l1
        self.forbidden = forbidden
        self.all_possible_states = all_possible_states
        self.all_possible_transitions = all_possible_transitions
        self.max_iter = max_iter
        self.tol = tol

    def fit(self, X: Any, y: Any) -> Self:
        self._start_fit()
        for sequence, labels in zip(X, y, strict=False) if isinstance(X, list) and isinstance(y, list) else ():
            refuse_misaligned(sequence, y=labels)
        return self._fit(read_tokens(X, attributes := Attributes()), attributes, y)

    def predict(self, X: Any) -> list[list[Any]]:
        """Each sequence's most probable labels."""
        return self._predict(self._tokens(X))

    def predict_single(self, xseq: Any) -> list[Any]:
        return self.predict([xseq])[0]

    def predict_proba(self, X: Any) -> list[Floats]:
        """For each sequence, the probabilities by token and label, in the order of `classes_`."""
        tokens = self._tokens(X)
        return split_rows(answers.smoothed(self._problem(tokens))[1], tokens.starts)

    def predict_marginals(self, X: Any) -> list[list[dict[Any, float]]]:
        """As in sklearn-crfsuite: the same probabilities, by label."""
        return [[dict(zip(self.classes_, row, strict=True)) for row in own.tolist()] for own in self.predict_proba(X)]

    def predict_marginals_single(self, xseq: Any) -> list[dict[Any, float]]:
        return self.predict_marginals([xseq])[0]

    def top_k(self, X: Any, k: int) -> list[list[tuple[float, list[Any]]]]:
        """For each sequence, its `k` most probable lists of labels, each with its log probability."""
        check_argument("k", k, Integers(1, answers.MAX_RANKED))
        problem = self._problem(self._tokens(X))
        found = zip(answers.ranked_paths(problem, k), _log_totals(problem), strict=True)
        return [
            list(zip(np.minimum(weights - total, 0.0).tolist(), self._labels[paths].tolist(), strict=True))
            for (paths, weights), total in found
        ]

    def sample(self, X: Any, seed: Seed = None) -> list[list[Any]]:
        """A draw of each sequence's labels."""
        tokens = self._tokens(X)
        (path,) = answers.drawn_paths(self._problem(tokens), stream_keys(generator_for(seed), 1))
        return split_rows(self._labels[path].tolist(), tokens.starts)

    def log_probability(self, X: Any, y: Any) -> Floats:
        """ln P(labels | sequence) for each sequence. Labels that are None are summed out."""
        tokens = self._tokens(X)
        seen, picks = coded_labels(label_cells(y, tokens.starts), "y")
        labels = np.array([*map(Variable("y", self.classes_).position, seen), MISSING])[picks]
        return np.minimum(
            _log_totals(self._problem(tokens, labels), checked=False) - _log_totals(self._problem(tokens)), 0.0
        )

    def score(self, X: Any, y: Any) -> float:
        """The share of the labelled tokens that are predicted rightly."""
        tokens = self._tokens(X)
        seen, picks = coded_labels(label_cells(y, tokens.starts), "y")
        if not seen:
            raise DataError("y has no label")
        index = LabelIndex(self.classes_, "the labels")
        labels = np.array([next(iter(index.matches(label)), MISSING) for label in seen])
        return float((labels[picks] == self._best(tokens))[picks != MISSING].mean())

    def strongest(self, n: int = 20, label: Any = None) -> pd.DataFrame:
        """The `n` weights of attributes that are largest in size, of all labels or of one."""
        check_argument("n", n, Integers(0))
        entries = self.weights_.tocoo()
        picks = np.arange(entries.nnz)
        if label is not None:
            picks = picks[entries.col == Variable("y", self.classes_).position(label)]
        picks = picks[np.argsort(-abs(entries.data[picks]), kind="stable")[:n]]
        attributes = [self.attributes_[row] for row in entries.row[picks]]
        labels = self._labels[entries.col[picks]]
        return pd.DataFrame({"attribute": attributes, "label": labels, "weight": entries.data[picks]})

    @property
    def weights_(self) -> Any:
        """A sparse matrix by attribute and label."""
        self._check_fitted()
        return self._pairs.matrix(self._weights)

    @property
    def state_features_(self) -> dict[tuple[Any, Any], float]:
        entries = self.weights_.tocoo()
        pairs = zip(map(self.attributes_.__getitem__, entries.row.tolist()), self._labels[entries.col], strict=True)
        return dict(zip(pairs, entries.data.tolist(), strict=True))

    @property
    def transition_features_(self) -> dict[tuple[Any, Any], float]:
        self._check_fitted()
        pairs = zip(itertools.product(self.classes_, repeat=2), self.transitions_.ravel().tolist(), strict=True)
        return {pair: weight for pair, weight in pairs if weight and weight > -math.inf}

    def _fit(self, tokens: Tokens, attributes: Attributes, y: Any) -> Self:
        classes, labels = coded_labels(label_cells(y, tokens.starts), "y")
        if not classes:
            raise DataError("there is nothing to learn from: no token has a label")
        require_memory(400 * len(classes) ** 2, f"a model of {len(classes):,} labels")
        log_start, allowed = self._allowed(classes)
        moves, all_pairs = (
            Moves(allowed),
            None if self.all_possible_states == "ambiguous" else bool(self.all_possible_states),
        )
        with serial_blas():
            likelihood = Likelihood(tokens, labels, moves, log_start, all_pairs)
            scales = likelihood.scales(self.l2, self.all_possible_transitions)
            run = minimise(likelihood, scales, float(self.l1), float(self.l2), self.max_iter, self.tol)
        weights, ends, logs = likelihood.split(run.model)
        table = np.where(allowed, moves.table(logs), -math.inf)
        self.__dict__.update(transitions_=table, ends_=np.array([ends[0] + log_start, ends[1]]))
        self._keep_trace(run)
        self._keep(classes, attributes.names if tokens.named else None, likelihood.pairs.matrix(weights))
        return self

    def _allowed(self, classes: list[Label]) -> tuple[Floats, Any]:
        """Each label's log weight as the first, and which may follow which."""
        allowed, labels = np.ones((len(classes) + 1, len(classes)), np.bool_), Variable("y", classes)
        by_scheme = isinstance(self.forbidden, str) and self.forbidden.lower() == "bio"
        pairs = forbidden_by_bio(classes) if by_scheme else self.forbidden
        if not isinstance(pairs, Collection) or not all(
            isinstance(pair, tuple | list) and len(pair) == 2 for pair in pairs
        ):
            raise DataError(f"forbidden takes 'bio' or a list of (label, next label) pairs, not {self.forbidden!r}")
        for source, target in pairs:
            try:
                allowed[-1 if source is None else labels.position(source), labels.position(target)] = False
            except UnknownLabel as error:
                raise DataError(f"in forbidden: {error}") from None
        return np.where(allowed[-1], 0.0, -math.inf), allowed[:-1]

    def _keep(self, classes: list[Label], attributes: list[str] | None, matrix: Any) -> None:
        """Attributes whose weights are all zero are dropped."""
        if attributes is not None:
            used = np.diff(matrix.indptr) > 0
            attributes, matrix = list(itertools.compress(attributes, used.tolist())), matrix[used]
        self.classes_, self._labels = classes, np.array(classes, object)
        self.attributes_ = range(matrix.shape[0]) if attributes is None else attributes
        self._attributes, self._named = Attributes(attributes or []), attributes is not None
        self._pairs = Pairs(matrix, all_whole=attributes is None)
        self._weights = aligned_zeros(self._pairs.size)
        self._weights[self._pairs.places] = matrix.data
        self.transitions_.flags.writeable = self.ends_.flags.writeable = False
        allowed = self.transitions_ > -math.inf
        self._transitions = Transitions(Moves(allowed), self.ends_[0], self.transitions_[allowed])
        self._finish_fit(None, matrix.shape[0])

    def _tokens(self, X: Any) -> Tokens:
        self._check_fitted()
        tokens = read_tokens(X, self._attributes)
        if tokens.starts[-1] and tokens.named != self._named:
            fitted = "named features" if self._named else "arrays"
            raise DataError(f"the model was fitted to {fitted}, and X must be of that kind")
        if not tokens.named and tokens.width != self.n_features_in_:
            raise DataError(f"X has {tokens.width} features, but ChainCRF is expecting {self.n_features_in_}")
        if (
            isinstance(tokens.rows, Entries)
            and self.attributes_
            and tokens.rows.columns.max(initial=UNKNOWN - 1) == UNKNOWN
        ):
            warn(f"X has none of the model's attributes, such as {listing(self.attributes_[:3])}")
        return tokens

    def _problem(self, tokens: Tokens, labels: Ints | None = None) -> Problem:
        evidence = Design(tokens, self._pairs).evidence(self._weights, self.ends_[1], labels)
        return Problem(chains_of(tokens, self._transitions.moves), self._transitions, evidence)

    def _best(self, tokens: Tokens) -> Ints:
        return answers.best_paths(self._problem(tokens))[1]

    def _predict(self, tokens: Tokens) -> list[list[Any]]:
        return split_rows(self._labels[self._best(tokens)].tolist(), tokens.starts)

    def _state(self) -> dict[str, Any]:
        state, matrix = super()._state(), self.weights_
        return state | {
            "classes": self.classes_,
            "attributes": self.attributes_ if self._named else None,
            "weight_counts": np.diff(matrix.indptr),
            "weight_labels": matrix.indices,
            "weights": matrix.data,
        }

    def _restore(self, state: Mapping[str, Any]) -> None:
        super()._restore(state)
        classes, attributes = list(Variable("y", state["classes"]).states), state["attributes"]
        entries = np.array(state["weights"], np.float64), state["weight_labels"], starts_of(state["weight_counts"])
        matrix = sparse.csr_array(entries, (self.n_features_in_, len(classes)))
        matrix.check_format(full_check=True)
        moves = np.append(self.transitions_, self.ends_[0])
        finite = (abs(np.concatenate([matrix.data, moves[moves != -math.inf], self.ends_[-1]])) < 1e150).all()
        if not (finite and matrix.has_canonical_format and self.ends_.shape == (2, len(classes))):
            raise ModelError("the weights must be finite, in the order of their labels, and match the labels")
        if attributes is not None and not len(set(attributes)) == len(attributes) == self.n_features_in_:
            raise ModelError("there must be a name for each attribute")
        self._keep(classes, attributes, matrix)


def split_rows(rows: Any, starts: Ints) -> list[Any]:
    return [rows[start:stop] for start, stop in itertools.pairwise(starts.tolist())]


def _log_totals(problem: Problem, checked: bool = True) -> Floats:
    return answers.sequence_sums(answers.row_gains(problem, checked), problem.chains.starts)
