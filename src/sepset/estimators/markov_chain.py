"""Markov chains of any order over symbols."""

from collections.abc import Mapping
from typing import Any, ClassVar, Self

import numpy as np

from sepset.data.estimator_input import Columns
from sepset.data.sequences import read_sequences, sequence_starts
from sepset.data.states import symbols_of
from sepset.estimators.base import Estimator, check_argument
from sepset.families.arguments import checked_size
from sepset.families.support import Integers, Interval
from sepset.inference.chain.answers import sequence_sums
from sepset.inference.chain.transitions import logs_of
from sepset.learning.ngrams import KNESER_NEY, Histories, Ngrams, chances, draw, estimate, is_sound
from sepset.model.labels import label_array
from sepset.model.variable import Variable
from sepset.runtime.arrays import MISSING, Floats, Ints
from sepset.runtime.errors import DataError, ModelError
from sepset.runtime.memory import require_memory
from sepset.runtime.random import Seed, generator_for, stream_keys

MAX_ORDER = 64

_COUNTS = Interval(0, 1e100, closed=True)


class MarkovChain(Estimator):
    """Each symbol depends on the `order` symbols before it. See docs/sequences.md.

    X holds all sequences end to end, and `lengths` says how long each is.
    """

    _limits: ClassVar = {"order": Integers(0, MAX_ORDER)}
    _ngrams: Ngrams

    def __init__(self, order: int = 1, *, smoothing: float | str = KNESER_NEY, symbols: Any = None) -> None:
        self.order = order
        self.smoothing = smoothing
        self.symbols = symbols

    def fit(self, X: Any, lengths: Any = None) -> Self:
        self._start_fit()
        check_argument("smoothing", self.smoothing, (KNESER_NEY,) if isinstance(self.smoothing, str) else _COUNTS)
        table, lengths = _column(X, lengths, least_rows=1)
        if not (self.symbols is None or np.iterable(self.symbols)):
            raise DataError(f"symbols must be a list, not {self.symbols!r}")
        symbols = symbols_of(table.cells(0).values, "X") if self.symbols is None else list(self.symbols)
        self._symbols = Variable("X", symbols or [None])
        rows = self._histories(table, lengths)[0]
        require_memory(
            64 * (self.order + 1) * table.length, f"a chain of order {self.order} on {table.length:,} symbols"
        )
        self._ngrams = estimate(rows, len(symbols), int(self.order), self.smoothing)
        self._finish_fit(None, 1)
        return self

    def score(self, X: Any, lengths: Any = None) -> float:
        """The log-likelihood of all the sequences."""
        return float(self.score_sequences(X, lengths).sum())

    def score_sequences(self, X: Any, lengths: Any = None) -> Floats:
        rows, starts = self._new_rows(X, lengths)
        return sequence_sums(logs_of(chances(self._ngrams, rows, of_all=False)[:, 0]), starts)

    def perplexity(self, X: Any, lengths: Any = None) -> float:
        """Among how many equally likely symbols a guess would be as hard, on average."""
        with np.errstate(over="ignore"):
            return float(np.exp(-self.score(X, lengths) / _column(X, lengths, least_rows=1)[0].length))

    def predict_proba(self, X: Any, lengths: Any = None) -> Floats:
        """For each sequence, the chances of the symbol that comes next, in the order of `symbols_`."""
        rows, starts = self._new_rows(X, lengths)
        return self._next(Histories(rows.symbols, starts[1:].copy(), np.diff(starts)))

    def predict(self, X: Any, lengths: Any = None) -> Any:
        """For each sequence, the most probable next symbol."""
        return self.symbols_[self.predict_proba(X, lengths).argmax(axis=1)]

    def sample(self, n_samples: int = 1, after: Any = (), seed: Seed = None) -> Any:
        """The symbols of a new sequence, or those that go on from the sequence `after`."""
        given, count = self._new_rows(after, None)[0].symbols, checked_size(n_samples, (3,))[0]
        symbols, places = np.append(given, np.zeros(count, np.int64)), len(given) + np.arange(count)
        draw(self._ngrams, Histories(symbols, places, places), stream_keys(generator_for(seed), 1)[0])
        return self.symbols_[symbols[len(given) :]]

    @property
    def symbols_(self) -> Any:
        self._check_fitted()
        return label_array(self._symbols.states)

    @property
    def startprob_(self) -> Floats:
        return self.predict_proba([])[0]

    @property
    def transmat_(self) -> Floats:
        """An axis for each symbol of a context, oldest first, and a last one for the next symbol."""
        self._check_fitted()
        size, order = self._ngrams.size, self._ngrams.order
        require_memory(8 * (size + order + 2) * size**order, f"a table of order {order} over {size:,} symbols")
        contexts, lengths = np.indices((size,) * order).reshape(order, size**order), np.full(size**order, order)
        return self._next(Histories(contexts.T.flatten(), lengths.cumsum(), lengths)).reshape((size,) * (order + 1))

    def _next(self, rows: Histories) -> Floats:
        require_memory(8 * len(rows.places) * self._ngrams.size, f"the chances after {len(rows.places):,} sequences")
        return chances(self._ngrams, rows, of_all=True)

    def _new_rows(self, X: Any, lengths: Any) -> tuple[Histories, Ints]:
        self._check_fitted()
        return self._histories(*_column(X, lengths, least_rows=0))

    def _histories(self, table: Columns, lengths: Any) -> tuple[Histories, Ints]:
        picks, cells = table.cells(0)
        exact = self._symbols.index.exact
        symbols = np.array([*(MISSING if cell is None else exact.get(cell, MISSING) for cell in cells), MISSING])[picks]
        if symbols.min(initial=0) == MISSING:
            row = int(symbols.argmin())
            if picks[row] == MISSING or cells[picks[row]] in ("", None):
                raise DataError(f"{table.place(row)} is missing. End a sequence there, or use a HiddenMarkovModel.")
            advice = self._symbols.index.advice(cells[picks[row]], "symbols")
            raise DataError(f"{table.place(row)}: {cells[picks[row]]!r} is unknown. {advice} List others in symbols.")
        starts = sequence_starts(lengths, table.length)
        return Histories.before_each(symbols, starts), starts

    def _state(self) -> dict[str, Any]:
        return super()._state() | {"symbols": list(self._symbols.states), **self._ngrams._asdict()}

    def _restore(self, state: Mapping[str, Any]) -> None:
        super()._restore(state)
        self._symbols = Variable("X", state["symbols"])
        check_argument("order", state["order"], self._limits["order"])
        kinds = dict.fromkeys(("contexts", "grams"), np.int64)
        arrays = (np.array(state[name], kinds.get(name, np.float64)).ravel() for name in Ngrams._fields[2:])
        self._ngrams = model = Ngrams._make([int(state["size"]), state["order"], *arrays])
        if not (model.size == len(self._symbols) and self.n_features_in_ == 1 and is_sound(model)):
            raise ModelError("the contexts must be in order, and each one's chances must sum to 1")


def _column(X: Any, lengths: Any, least_rows: int) -> tuple[Columns, Any]:
    X, lengths = read_sequences(X, lengths)
    if (table := Columns(X, least_rows)).width != 1:
        raise DataError(f"X must be one column of symbols, not {table.width}; lay sequences end to end (lengths)")
    return table, lengths
