"""Hidden Markov models with emissions from any families."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Self

import numpy as np

from sepset.data.frames import OnFault
from sepset.data.sequences import coded_labels, read_sequences, sequence_starts
from sepset.estimators.base import EM_SHAPES, check_argument, checked_names
from sepset.estimators.columnwise import Columnwise, finished, warn_of_held
from sepset.estimators.hidden_tracker import Forecast, HiddenTracker
from sepset.estimators.targets import refuse_misaligned, target_column
from sepset.families import Categorical, ExponentialFamily
from sepset.families.arguments import NON_NEGATIVE, checked_size
from sepset.families.support import Integers
from sepset.inference.chain import answers
from sepset.inference.chain.blocks import Chains
from sepset.inference.chain.seams import Problem
from sepset.inference.chain.transitions import Moves
from sepset.learning.choice import Survey, choose_layout
from sepset.learning.chunks import Components, Part
from sepset.learning.hidden.emissions import Hidden, Steps, log_carrier, log_carriers
from sepset.learning.hidden.shape import PARTS, Shape, checked_start, checked_table, shapes_for
from sepset.learning.hidden.training import Settings, TrainingSequences
from sepset.learning.layout import Layout
from sepset.learning.training import TrainingTable
from sepset.model.labels import Label, label_array
from sepset.model.variable import Variable
from sepset.runtime.arrays import Floats, Ints, constant
from sepset.runtime.errors import ModelError
from sepset.runtime.random import Seed, stream_keys
from sepset.runtime.threads import serial_blas

_PATIENCE = 2  # larger models that may be no better before the search for the number of states ends


class HiddenMarkovModel(Columnwise):
    """A chain of hidden states, each of which emits one row. See docs/hidden-markov.md.

    X holds all sequences end to end, and `lengths` says how many rows each has. Missing cells are summed out.
    """

    _limits: ClassVar = {
        "n_mix": Integers(1),
        "covariance_type": ("diag", "full"),
        "smoothing": NON_NEGATIVE,
        "max_iter": Integers(1),
        "tol": NON_NEGATIVE,
        "n_init": Integers(1),
        "on_unknown": ("error", "missing"),
    }
    _shapes: ClassVar = {**EM_SHAPES, "bics_": None, "n_parameters_": None}
    _read_only: ClassVar = ("startprob_", "transmat_", "emissionprob_", "means_", "covars_", "lambdas_", "weights_")
    _hidden: Hidden

    def __init__(
        self,
        n_states: Any = "auto",
        emission: Any = "auto",
        *,
        n_mix: int = 1,
        covariance_type: str = "diag",
        start: Any = None,
        transitions: Any = None,
        refine: Any = (),
        smoothing: float = 1e-3,
        max_iter: int = 500,
        tol: float = 1e-2,
        n_init: int = 1,
        on_unknown: OnFault = "error",
        random_state: Any = None,
    ) -> None:
        self.n_states = n_states
        self.emission = emission
        self.n_mix = n_mix
        self.covariance_type = covariance_type
        self.start = start
        self.transitions = transitions
        self.refine = refine
        self.smoothing = smoothing
        self.max_iter = max_iter
        self.tol = tol
        self.n_init = n_init
        self.on_unknown = on_unknown
        self.random_state = random_state

    @classmethod
    def from_parameters(cls, start: Any, transitions: Any, emission: Any, **options: Any) -> Self:
        """A model that needs no fit. `emission` is a batch with a member for each state, or maps columns to such."""
        model = cls(emission=emission, start=start, transitions=transitions, **options)
        model._start_fit()
        batches = list(emission.values()) if isinstance(emission, Mapping) else [emission]
        if not batches or not all(isinstance(batch, ExponentialFamily) and batch.batch_shape for batch in batches):
            raise ModelError("emission needs a member for each state, as in Gaussian(mean=[0, 5], variance=1)")
        if start is None or transitions is None or isinstance(transitions, str):
            raise ModelError("from_parameters needs the probabilities of start and transitions")
        names = None
        if isinstance(emission, Mapping):
            names = [name for key in emission for name in (key if isinstance(key, tuple) else [key])]
        width = len(names) if names else getattr(emission.support, "length", math.prod(emission.batch_shape[1:]))
        layout = choose_layout([Survey(0, width, names, {}, set())], emission, correlated=False)
        (shape,) = model._model_shapes(layout, [])
        assert shape.start is not None and shape.table is not None
        components = Components(np.full(shape.count, -math.log(shape.count)), shape.members, [])
        model.trace_, model.n_iter_, model.converged_, model.bics_, model.n_parameters_ = np.empty(0), 0, True, {}, 0
        model._keep(layout, shape.states, shape.start, shape.table, components)
        return model

    def fit(self, X: Any, lengths: Any = None, *, states: Any = None) -> Self:
        """`states` gives each row's state where it is known, and otherwise None or NaN."""
        self._start_fit()
        refuse_misaligned(X, states=states)
        X, lengths = read_sequences(X, lengths, fitting=True)
        emission = (
            "categorical"
            if isinstance(self.emission, str) and self.emission == "auto" and _is_text(X)
            else self.emission
        )
        table = TrainingTable(X, emission, self.covariance_type == "full", verbatim=True)
        seen, known = list[Label](), None
        if states is not None:
            seen, known = coded_labels(target_column(states, table.length, "fit", "states"), "states")
        starts, shapes = sequence_starts(lengths, table.length), self._model_shapes(table.layout, seen)
        sequences = TrainingSequences(table, starts, seen, known)
        settings = Settings(self.smoothing, self.max_iter, self.tol, self.n_init, self._generator())
        patience = _PATIENCE if isinstance(self.n_states, str) else math.inf
        with serial_blas():
            shape, run, self.bics_ = sequences.best(shapes, patience, settings)
        self.n_parameters_ = shape.free_parameters(run.model.components)
        self._keep_trace(run)
        warn_of_held(table.layout, run.model.components, "state" if shape.mixed == 1 else "component")
        components = finished(run.model.components, sequences.overall)
        self._keep(table.layout, shape.states, run.model.start, shape.moves.table(run.model.chances), components)
        return self

    # Whole sequences

    def score(self, X: Any, lengths: Any = None) -> float:
        """The log-likelihood of all the sequences; -inf if one is impossible."""
        problem, part = self._problem(X, lengths)
        return answers.log_total(problem) + log_carrier(part)

    def score_sequences(self, X: Any, lengths: Any = None) -> Floats:
        """Each sequence's log-likelihood."""
        problem, part = self._problem(X, lengths)
        return answers.sequence_sums(answers.row_gains(problem) + log_carriers(part), problem.chains.starts)

    def score_samples(self, X: Any, lengths: Any = None) -> tuple[float, Floats]:
        """As in hmmlearn: `score` and `predict_proba` together."""
        problem, part = self._problem(X, lengths)
        total, posteriors = answers.smoothed(problem)
        return total + log_carrier(part), posteriors

    def predict_proba(self, X: Any, lengths: Any = None) -> Floats:
        """P(state | the whole sequence), by row and state."""
        return answers.smoothed(self._problem(X, lengths)[0])[1]

    def filter(self, X: Any, lengths: Any = None) -> Floats:
        """P(state | the rows up to this one), by row and state."""
        return answers.filtered(self._problem(X, lengths)[0]).probabilities

    def predict(self, X: Any, lengths: Any = None) -> Any:
        """The states of the most probable paths."""
        return self._labelled(answers.best_paths(self._problem(X, lengths)[0])[1])

    def decode(self, X: Any, lengths: Any = None) -> tuple[float, Any]:
        """ln P(paths, X), and the paths that `predict` gives."""
        problem, part = self._problem(X, lengths)
        weight, path = answers.best_paths(problem)
        return weight + log_carrier(part), self._labelled(path)

    def top_k(self, X: Any, k: int) -> list[tuple[float, Any]]:
        """As `decode`, for the `k` best paths of one sequence, or for all that are possible."""
        check_argument("k", k, Integers(1, answers.MAX_RANKED))
        problem, part = self._problem(X, None)
        ((paths, weights),) = answers.ranked_paths(problem, k)
        return list(zip((weights + log_carrier(part)).tolist(), self._labelled(paths), strict=True))

    def sample_states(self, X: Any, lengths: Any = None, n: int = 1, seed: Seed = None) -> Any:
        """`n` draws of all rows' states, given X."""
        check_argument("n", n, Integers(0))
        problem, count = self._problem(X, lengths)[0], checked_size(n, ())[0]
        return self._labelled(answers.drawn_paths(problem, stream_keys(self._generator(seed), count)))

    def sample(self, n_samples: int = 1, lengths: Any = None, seed: Seed = None) -> tuple[Any, Any]:
        """New rows and their states. They are one sequence, unless `lengths` divides them."""
        self._check_fitted()
        count, generator = checked_size(n_samples, (self._layout.width,))[0], self._generator(seed)
        chains = Chains(sequence_starts(lengths, count), self.n_states_)
        problem = Problem(chains, self._hidden.transitions, lambda block, scores: None)
        (states,) = answers.drawn_paths(problem, stream_keys(generator, 1))
        bounds = self.mix_weights_.cumsum(axis=1)[:, :-1]
        mixed = (generator.random((count, 1)) >= bounds[states]).sum(axis=1)
        return self._drawn_rows(mixed * self.n_states_ + states, generator), self._labelled(states)

    def bic(self, X: Any, lengths: Any = None) -> float:
        """The Bayesian information criterion; lower is better."""
        return self.n_parameters_ * math.log(max(self._problem(X, lengths)[1].length, 1)) - 2 * self.score(X, lengths)

    def aic(self, X: Any, lengths: Any = None) -> float:
        return 2 * self.n_parameters_ - 2 * self.score(X, lengths)

    # One sequence as it goes on

    def tracker(self) -> HiddenTracker:
        self._check_fitted()
        return HiddenTracker(self)

    def forecast(self, X: Any, steps: int = 1) -> Forecast:
        """What follows the sequence X."""
        tracker = self.tracker()
        tracker.update(read_sequences(X, None)[0])
        return tracker.forecast(steps)

    # The parameters

    @property
    def n_states_(self) -> int:
        return len(self.startprob_)

    @property
    def startprob_(self) -> Floats:
        self._check_fitted()
        return constant(self._hidden.start)

    @property
    def transmat_(self) -> Floats:
        self._check_fitted()
        return constant(self._hidden.moves.table(self._hidden.chances))

    @property
    def mix_weights_(self) -> Floats:
        self._check_fitted()
        return self._hidden.mix_weights

    @property
    def emissions_(self) -> dict[Any, ExponentialFamily]:
        """For each column, a batch by state, and with `n_mix` by component. A vector goes by a tuple of columns."""
        self._check_fitted()
        return {name: batch[self._by_state] for name, batch in self._layout.by_column(self._components.members).items()}

    @property
    def emissionprob_(self) -> Floats:
        """By state and symbol, for a model of one categorical column."""
        return self._symbols().probabilities

    @property
    def symbols_(self) -> Any:
        return label_array(self._symbols().states)

    @property
    def means_(self) -> Floats:
        """By state, over the columns of numbers."""
        return self._by_numeric_column("mean")[self._by_state]

    @property
    def covars_(self) -> Floats:
        """A matrix for each state, even where it is diagonal."""
        return self._covariances()[self._by_state]

    @property
    def _by_state(self) -> Ints:
        components = np.arange(len(self._components.log_weights)).reshape(-1, self.n_states_).T
        return components if components.shape[1] > 1 else components[:, 0]

    def _symbols(self) -> Categorical:
        batches = list(self.emissions_.values())
        if len(batches) != 1 or not isinstance(batches[0], Categorical):
            raise AttributeError("only a model of one categorical column has symbols; see emissions_")
        return batches[0]

    def _model_shapes(self, layout: Layout, seen: list[Label]) -> list[Shape]:
        refined = checked_names("refine", self.refine, PARTS)
        return shapes_for(self.n_states, self.n_mix, self.start, self.transitions, refined, layout, seen)

    def _problem(self, X: Any, lengths: Any) -> tuple[Problem, Part]:
        X, lengths = read_sequences(X, lengths)
        part = self._part(X)[1]
        return Steps(part, sequence_starts(lengths, part.length), self._hidden.moves).problem(self._hidden), part

    def _labelled(self, states: Ints) -> Any:
        numbered = self.states_.dtype.kind == "i" and (self.states_ == np.arange(len(self.states_))).all()
        return states if numbered else self.states_[states]

    def _keep(
        self, layout: Layout, states: Sequence[Label], start: Floats, table: Floats, components: Components
    ) -> None:
        self.states_ = label_array(states)
        self._hidden = Hidden(start, Moves(table > 0), table[table > 0], components)
        self._adopt(layout, components)

    def _state(self) -> dict[str, Any]:
        own = {"state_labels": self.states_.tolist(), "start": self.startprob_, "transitions": self.transmat_}
        return super()._state() | own

    def _restore(self, state: Mapping[str, Any]) -> None:
        super()._restore(state)
        check_argument("n_parameters", self.n_parameters_, Integers(0))
        states = Variable("state", state["state_labels"])
        start, table = checked_start(state["start"], states), checked_table(state["transitions"], states)
        weights = np.exp(self._components.log_weights).reshape(-1, len(states)).sum(axis=0)
        if not np.allclose(weights * len(states), 1):
            raise ModelError("each state's components must have weights that sum to 1")
        self._keep(self._layout, states.states, start, table, self._components)


def _is_text(rows: Any) -> bool:
    """A column of single characters, among which a space is no empty cell."""
    flat = isinstance(rows, np.ndarray) and rows.shape[1:] == (1,) and rows.dtype.kind in "OU"
    return flat and all(isinstance(cell, str) and len(cell) == 1 for cell in rows[:, 0].tolist())
