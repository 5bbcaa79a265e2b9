"""Linear Gaussian state-space models."""

import copy
from collections.abc import Mapping
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from sepset.data.estimator_input import Columns
from sepset.data.sequences import as_new_rows, read_sequences, sequence_starts
from sepset.estimators.base import EM_SHAPES, Estimator, check_argument, checked_names
from sepset.families.arguments import NON_NEGATIVE, checked_parameter, checked_size
from sepset.families.support import Integers, Interval
from sepset.inference.chain.answers import sequence_sums
from sepset.inference.kalman.passes import Estimates, Series
from sepset.inference.kalman.simulation import simulate
from sepset.inference.kalman.system import AXES, System, units_of
from sepset.learning.em import run_em
from sepset.learning.state_space import Training
from sepset.runtime.arrays import Floats, constant
from sepset.runtime.errors import DataError, ModelError, listing
from sepset.runtime.memory import require_memory
from sepset.runtime.random import Seed, generator_for
from sepset.runtime.threads import serial_blas

_COVARIANCES = tuple(name for name in AXES if name.endswith("covariance"))


class KalmanFilter(Estimator):
    """A hidden vector that moves linearly, and is seen through noise. See docs/kalman.md.

    `fit` learns the parameters that are not given. X holds all sequences end to end; missing cells are NaN.
    """

    _limits: ClassVar = {"max_iter": Integers(1), "tol": NON_NEGATIVE}
    _shapes: ClassVar = EM_SHAPES | {f"{name}_": axes for name, axes in AXES.items()}  # type: ignore[operator]
    _read_only: ClassVar = [f"{name}_" for name in AXES]
    _takes_missing_cells: ClassVar[bool] = True

    def __init__(
        self,
        n_states: int | None = None,
        *,
        transition: Any = None,
        transition_offset: Any = None,
        transition_covariance: Any = None,
        observation: Any = None,
        observation_offset: Any = None,
        observation_covariance: Any = None,
        initial_mean: Any = None,
        initial_covariance: Any = None,
        refine: Any = (),
        diagonal: Any = ("observation_covariance",),
        max_iter: int = 1000,
        tol: float = 1e-3,
    ) -> None:
        self.n_states = n_states
        self.transition = transition
        self.transition_offset = transition_offset
        self.transition_covariance = transition_covariance
        self.observation = observation
        self.observation_offset = observation_offset
        self.observation_covariance = observation_covariance
        self.initial_mean = initial_mean
        self.initial_covariance = initial_covariance
        self.refine = refine
        self.diagonal = diagonal
        self.max_iter = max_iter
        self.tol = tol

    @classmethod
    def from_parameters(cls, **parameters: Any) -> Self:
        """A model that needs no fit. The offsets and the initial mean are zero unless they are given."""
        model = cls(**parameters)
        model._start_fit()
        lengths, given = model._given(None)
        given = {name: np.zeros(lengths[axes]) for name, axes in AXES.items() if len(axes) == 1} | given
        if absent := AXES.keys() - given.keys():
            raise ModelError(f"from_parameters also needs {listing(sorted(absent))}; fit can learn them")
        model.trace_, model.n_iter_, model.converged_ = np.empty(0), 0, True
        model._keep(System(**given), None)
        return model

    def fit(self, X: Any, lengths: Any = None) -> Self:
        self._start_fit()
        X, lengths = read_sequences(X, lengths, fitting=True)
        table = Columns(X)
        (sizes, given), refined = self._given(table.width), checked_names("refine", self.refine, tuple(AXES))
        series, count = _series(table, lengths, sizes["n"]), sizes["n"]
        require_memory(400 * (count + table.width) ** 2, f"a model of {count:,} states and {table.width:,} columns")
        # Few sequences say nothing of how their starts vary.
        kept = {"transition_offset", *["observation_offset"] * ("observation" in given)}
        kept |= {"initial_mean", "initial_covariance"} if len(np.unique(series.starts)) - 1 <= 2 * count + 2 else set()
        learned = (AXES.keys() - given.keys() - kept) | refined
        for column, cells in enumerate(series.rows.T):
            if len(known := cells[~np.isnan(cells)]) < 2 or (not np.ptp(known) and "observation_covariance" in learned):
                raise DataError(f"{table.title(column)} needs at least two different values to learn from")
        diagonal = checked_names("diagonal", self.diagonal, _COVARIANCES)
        diagonal -= {name for name in diagonal & given.keys() if np.triu(given[name], 1).any()}
        training = Training(series, learned, diagonal)
        with serial_blas():
            run = run_em(training.step, training.start(count, given), self.max_iter, self.tol)
        self._keep_trace(run)
        self._keep(run.model, table.names)
        return self

    def filter(self, X: Any, lengths: Any = None) -> Estimates:
        """Each row's state, given the rows up to it."""
        series = self._series(X, lengths)
        series.filter(self._system, found := series.empty_estimates())
        return found

    def smooth(self, X: Any, lengths: Any = None) -> Estimates:
        """Each row's state, given all of its sequence."""
        series = self._series(X, lengths)
        series.smooth(self._system, found := series.empty_estimates())
        return found

    def score(self, X: Any, lengths: Any = None) -> float:
        """The log-likelihood of all the sequences."""
        return float(self.score_sequences(X, lengths).sum())

    def score_sequences(self, X: Any, lengths: Any = None) -> Floats:
        series = self._series(X, lengths)
        return sequence_sums(series.filter(self._system), series.starts)

    def impute(self, X: Any, lengths: Any = None) -> Any:
        """X with each missing cell set to its mean given the sequence."""
        rows = self._series(X, lengths).rows
        table, system = self._columns(X if hasattr(X, "columns") else rows, least_rows=0), self._system
        expected = self.smooth(X, lengths).mean @ system.observation.T + system.observation_offset
        gaps = np.isnan(rows)
        errors, parted = np.where(gaps, 0.0, rows - expected), np.flatnonzero(gaps.any(axis=1))
        for span, maps in () if system.independent else system.noise_maps(~gaps[parted]):
            expected[parted[span]] += (maps @ errors[parted[span], :, None])[..., 0]
        rows = np.where(gaps, expected, rows)
        filled = table.filled({column: rows[:, column] for column in np.flatnonzero(gaps.any(axis=0)).tolist()}, {})
        if isinstance(X, pd.Series):
            return pd.Series(filled[:, 0], X.index, name=X.name)
        return filled[:, 0] if np.ndim(X) == 1 else filled

    def sample(self, n_samples: int = 1, lengths: Any = None, seed: Seed = None) -> tuple[Floats, Floats]:
        """New rows and their states. They are one sequence, unless `lengths` divides them."""
        self._check_fitted()
        count = checked_size(n_samples, (2 * sum(self._system.observation.shape),))[0]
        return simulate(self._system, sequence_starts(lengths, count), generator_for(seed))

    def tracker(self) -> "KalmanTracker":
        self._check_fitted()
        return KalmanTracker(self)

    def forecast(self, X: Any, steps: int = 1) -> Estimates:
        """The rows that follow the sequence X."""
        tracker = self.tracker()
        tracker.update(read_sequences(X, None)[0])
        return tracker.forecast(steps)

    def _given(self, width: int | None) -> tuple[dict[str, int], dict[str, Floats]]:
        """The length of each kind of axis, and the parameters. A number stands for a multiple of the identity."""
        given = {
            name: checked_parameter(own, name, Interval()) for name in AXES if (own := getattr(self, name)) is not None
        }
        if "observation" in given and given["observation"].ndim == 1:
            given["observation"] = given["observation"][None]
        lengths = {} if width is None else {"d": width}
        if self.n_states is not None:
            check_argument("n_states", self.n_states, Integers(1))
            lengths["n"] = int(self.n_states)
        for name, values in given.items():
            if not values.size:
                raise ModelError(f"{name} is empty")
            if values.ndim == 1 and name in _COVARIANCES:
                values = given[name] = np.diag(values)
            if values.ndim and values.shape != tuple(map(lengths.setdefault, AXES[name], (*values.shape, 0))):
                wanted = tuple(lengths[axis] for axis in AXES[name])
                raise ModelError(f"{name} has the shape {values.shape}, but the states and columns need {wanted}")
        lengths.setdefault("n", lengths.get("d", 1) if "observation" in given else 1)
        lengths.setdefault("d", lengths["n"])
        require_memory(64 * (lengths["n"] + lengths["d"]) ** 2, f"a model of {lengths['n']:,} states")
        for name, values in given.items():
            shape = [lengths[axis] for axis in AXES[name]]
            values = (
                values if values.ndim else values * (np.eye(shape[0], shape[1]) if len(shape) == 2 else np.ones(shape))
            )
            given[name] = _checked_covariance(values, name) if name in _COVARIANCES else values
        return lengths, given

    def _series(self, X: Any, lengths: Any) -> Series:
        X, lengths = read_sequences(X, lengths)
        return _series(self._columns(X, least_rows=0), lengths, len(self._system.transition))

    def _keep(self, system: System, names: Any) -> None:
        self._system = system
        self.__dict__.update({f"{name}_": constant(getattr(system, name)) for name in AXES})
        self._finish_fit(names, len(system.observation))

    def _restore(self, state: Mapping[str, Any]) -> None:
        super()._restore(state)
        found = {name: checked_parameter(getattr(self, f"{name}_"), name, Interval(), 1) for name in AXES}
        self._keep(
            System(**found | {name: _checked_covariance(found[name], name) for name in _COVARIANCES}), self._names
        )


class KalmanTracker:
    """One sequence, filtered as its rows arrive. `steps` counts them, and `log_likelihood` is theirs."""

    def __init__(self, model: KalmanFilter) -> None:
        self._model, self.steps, self.log_likelihood = copy.copy(model), 0, 0.0
        self._state = model._system.padded.initial_mean, model._system.padded.initial_covariance

    def update(self, X: Any) -> Estimates:
        """Take one row or several. Returns the state given all rows so far, for each."""
        table = self._model._columns(as_new_rows(X, self._model._names, self._model.n_features_in_), least_rows=0)
        found, self._state, log_likelihood = self._after(_numbers(table))
        self.steps, self.log_likelihood = self.steps + table.length, self.log_likelihood + log_likelihood
        return found

    def forecast(self, steps: int = 1) -> Estimates:
        """The next rows."""
        check_argument("steps", steps, Integers(0))
        system, width = self._model._system, self._model.n_features_in_
        require_memory(24 * steps * width**2, f"a forecast of {steps:,} steps")
        (mean, covariance), loadings = self._after(np.full((steps, width), np.nan))[0], system.observation
        return Estimates(
            mean @ loadings.T + system.observation_offset,
            loadings @ covariance @ loadings.T + system.observation_covariance,
        )

    def _after(self, rows: Floats) -> tuple[Estimates, tuple[Floats, Floats], float]:
        system, state = self._model._system, (self._state[0].copy(), self._state[1].copy())
        series = Series(rows, np.array([0, len(rows)]), len(system.transition), self.steps)
        log_likelihoods = series.filter(system, found := series.empty_estimates(), state)
        return found, state, float(log_likelihoods.sum())


def _numbers(table: Columns) -> Floats:
    table.refuse_non_finite(rows := table.numbers(), missing_allowed=True)
    return rows


def _series(table: Columns, lengths: Any, count: int) -> Series:
    return Series(_numbers(table), sequence_starts(lengths, table.length), count)


def _checked_covariance(matrix: Floats, name: str) -> Floats:
    units = units_of(matrix)
    with np.errstate(over="ignore"):
        scaled = (matrix / units / units[:, None]).clip(-2, 2)
    if abs(scaled - scaled.T).max() > 1e-6 or np.linalg.eigvalsh(scaled).min() < -1e-8:
        raise ModelError(f"{name} must be symmetric, and give no direction a variance below zero")
    return (matrix + matrix.T) / 2
