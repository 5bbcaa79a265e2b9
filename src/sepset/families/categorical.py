"""Draws from a list of outcomes: one draw with a label, or the counts of many."""

import functools
import math
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from scipy import sparse, special

from sepset.families.arguments import PROBABILITY, checked_parameter, checked_trials, numbers
from sepset.families.base import ExponentialFamily
from sepset.families.counts import Binomial
from sepset.families.linear import PartedObservations, SparseCounts
from sepset.families.observations import Observations
from sepset.families.support import Integers, Vectors
from sepset.families.symbols import IndicatorObservations, SymbolObservations
from sepset.model.frozen import by_label
from sepset.model.labels import Label, LabelIndex, checked_label, label_array, plain, sorted_labels
from sepset.runtime.arrays import Floats, constant, unmasked
from sepset.runtime.errors import DataError, ModelError, UnknownLabel

_SUM_TOLERANCE = 1e-5


class GivenPart(NamedTuple):
    """What each component makes of vectors with missing cells, by component, row and cell."""

    log_prob: Floats  # of the observed cells
    statistics: Floats  # the mean of T(x)
    cells: Floats  # the mean of x


class _Outcomes(ExponentialFamily):
    """T(x) counts each outcome, and η holds their log probabilities: one more than is needed, and A(η) = 0."""

    parameter_ranks: ClassVar = {"probabilities": 1}
    probabilities: Floats
    trials: int

    def _set_probabilities(self, given: Any) -> None:
        probabilities = checked_parameter(given, "probabilities", PROBABILITY, rank=1)
        sums = probabilities.sum(axis=-1, keepdims=True)
        if (faulty := abs(sums - 1) > _SUM_TOLERANCE).any():
            raise ModelError(f"probabilities must sum to 1, not {sums[faulty][0]:.6g}")
        self._set_parameters(probabilities=probabilities / np.where(abs(sums - 1) > 1e-12, sums, 1.0))

    @property
    def domain(self) -> Sequence[tuple[float, float]]:  # type: ignore[override]
        return _unbounded(self.probabilities.shape[-1])

    @property
    def free_parameters(self) -> int:
        return len(self.domain) - 1

    def log_partition(self, natural: Floats) -> Floats:
        highest = natural.max(axis=-1)
        return np.asarray(self.trials * (highest + np.log(np.exp(natural - highest[..., None]).sum(axis=-1))))

    def log_partition_gradient(self, natural: Floats) -> Floats:
        return self.trials * special.softmax(natural, axis=-1)

    def log_partition_hessian(self, natural: Floats) -> Floats:
        shares = special.softmax(natural, axis=-1)
        return self.trials * shares[..., None] * (np.eye(len(self.domain)) - shares[..., None, :])

    def _natural(self) -> Floats:
        return np.log(self.probabilities)

    def _parameters_at(self, natural: Floats) -> dict[str, Any]:
        return {"probabilities": special.softmax(natural, axis=-1)}

    def _estimate(self, statistics: Any) -> Self:
        draws = statistics.total.sum(axis=-1, keepdims=True)
        self._refuse(draws[..., 0] == 0, "all the counts are zero")
        return self._with(probabilities=statistics.total / draws)

    def _rows_with_each_outcome(self) -> float:
        """An estimate reads only the counts."""
        return 0.0


class Categorical(_Outcomes):
    """One of several states. `probabilities` may map each state to its own; by default, states count from 0."""

    setting_names = ("states",)
    trials = 1
    states: tuple[Label, ...]

    def __init__(self, probabilities: Any = None, states: Sequence[Label] | None = None) -> None:
        if isinstance(probabilities := by_label(probabilities), Mapping):
            states = list(probabilities) if states is None else states
            if set(states) != set(probabilities):
                raise ModelError("the keys of probabilities must be the states")
            probabilities = [probabilities[state] for state in states]
        if probabilities is None and (states is None or not len(states)):
            raise ModelError("a Categorical needs its probabilities, or its states")
        self._set_probabilities(np.full(len(states), 1 / len(states)) if probabilities is None else probabilities)  # type: ignore[arg-type]
        count = self.probabilities.shape[-1]
        self._set(
            states=tuple(checked_label(state, "a state") for state in (range(count) if states is None else states))
        )
        if len(self.index.labels) != count:
            raise ModelError(f"there are {len(self.states)} states, but {count} probabilities")

    @functools.cached_property
    def index(self) -> LabelIndex:
        return LabelIndex(self.states, "states")

    @functools.cached_property
    def support(self) -> Integers:  # type: ignore[override]
        """The states' positions."""
        return Integers(0, len(self.states) - 1)

    def sufficient_statistics(self, x: Any) -> Floats:
        return (self._numbers(x)[..., None] == np.arange(len(self.states))).astype(np.float64)

    def draw(self, shape: tuple[int, ...], generator: np.random.Generator) -> Any:
        bounds, chances = np.cumsum(self.probabilities, axis=-1), generator.random(shape)
        positions = np.zeros(shape, np.int64)
        for state in range(len(self.states) - 1):
            positions += chances * bounds[..., -1] >= bounds[..., state]
        return self.labels(positions)

    def labels(self, positions: Any) -> Any:
        """The states at these positions."""
        return label_array(self.states)[positions]

    def position(self, value: object, loose: bool = False) -> int:
        if len(found := self.index.matches(value, loose)) != 1:
            raise UnknownLabel(f"{plain(value)!r} is no state. {self.index.advice(value, 'states', loose)}")
        return found[0]

    def entropy(self) -> Any:
        return special.entr(self.probabilities).sum(axis=-1)

    def observe(self, rows: Floats, complete: bool) -> Observations:
        """The rows hold the states' positions."""
        return (SymbolObservations if rows.shape[1] == 1 else IndicatorObservations)(self, rows, complete)

    @classmethod
    def _for_data(cls, x: Any) -> Self:
        if not (states := sorted_labels(_distinct(x)[0])):
            raise DataError("there is nothing to estimate from: x has no labels")
        return cls(states=states)

    def _numbers(self, x: Any) -> Floats:
        values, picks = _distinct(x)
        return constant(np.array([*map(self.position, values), self.index.exact.get(None, math.nan)])[picks])

    def _log_prob(self, x: Floats) -> Floats:
        shape = np.broadcast_shapes(x.shape, self.batch_shape)
        table = np.broadcast_to(self.natural_parameters, (*shape, len(self.states)))
        return np.take_along_axis(table, np.broadcast_to(x, shape).astype(np.int64)[..., None], axis=-1)[..., 0]

    def _grids(self) -> Any:
        raise DataError(
            "a Categorical's states are labels, which have no mean, variance or order; see its probabilities"
        )


class Multinomial(_Outcomes):
    """How often each outcome came up in a number of trials.

    With `any_total`, a row may have any number of trials, as texts have of words, and its probability is that
    given its own total. `trials` then sets only the size of samples and moments.
    """

    setting_names = ("trials", "any_total")
    takes_sparse_rows = True
    any_total: bool

    def __init__(self, trials: int | None = None, probabilities: Any = None, any_total: bool = False) -> None:
        self._set(trials=checked_trials(trials, "Multinomial"), any_total=bool(any_total))
        self._set_probabilities(probabilities)

    @functools.cached_property
    def support(self) -> Vectors:  # type: ignore[override]
        return Vectors(self.probabilities.shape[-1], Integers(0), None if self.any_total else self.trials)

    def sufficient_statistics(self, x: Floats) -> Floats:
        return numbers(x)

    def log_carrier(self, x: Floats) -> Floats:
        x = numbers(x)
        return np.asarray(special.gammaln(x.sum(axis=-1) + 1) - special.gammaln(x + 1).sum(axis=-1))

    def draw(self, shape: tuple[int, ...], generator: np.random.Generator) -> Any:
        return generator.multinomial(self.trials, self.probabilities, shape)

    @functools.cached_property
    def mean(self) -> Any:
        return self.trials * self.probabilities

    @functools.cached_property
    def variance(self) -> Any:
        return self.mean * (1 - self.probabilities)

    @property
    def covariance(self) -> Floats:
        return self.log_partition_hessian(self.natural_parameters)

    def entropy(self) -> Any:
        factorials = Binomial(self.trials, self.probabilities).expectation(lambda x, _: special.gammaln(x + 1))
        return (self.trials * special.entr(self.probabilities) + factorials).sum(axis=-1) - math.lgamma(self.trials + 1)

    def observe(self, rows: Any, complete: bool) -> Observations:
        return (_DenseCounts if isinstance(rows, np.ndarray) else SparseCounts)(self, rows, complete)

    @classmethod
    def _for_data(cls, x: Any) -> Self:
        rows = numbers(x)
        if rows.ndim != 2 or not rows.size:
            raise DataError("Multinomial is fitted to rows of counts")
        totals = np.nan_to_num(rows, posinf=0, neginf=0).sum(axis=1)
        uniform = np.full(rows.shape[1], 1 / rows.shape[1])
        return cls(max(round(totals.mean()), 1), uniform, any_total=bool(np.ptp(totals) or not totals[0]))

    def _sparse_log_carrier(self, rows: Any) -> Any:
        factorials = sparse.csr_array((special.gammaln(rows.data + 1), rows.indices, rows.indptr), rows.shape)
        return special.gammaln(rows.sum(axis=1) + 1) - factorials.sum(axis=1)

    def _given_part(self, rows: Floats) -> GivenPart:
        """The missing outcomes are one outcome, whose count is known only if the total is."""
        seen, missing = np.nan_to_num(rows), np.isnan(rows)
        shares, count = self.probabilities[:, None, :], seen.sum(axis=1)
        hidden, visible = (shares * missing).sum(axis=-1), (shares * ~missing).sum(axis=-1)
        log_prob = special.xlogy(seen, shares).sum(axis=-1) - special.gammaln(seen + 1).sum(axis=1)
        if self.any_total:
            visible = np.where(visible > 0, visible, 1.0)
            log_prob, scale = log_prob + special.gammaln(count + 1) - count * np.log(visible), count / visible
        else:
            rest = self.trials - count
            log_prob = log_prob + math.lgamma(self.trials + 1) - special.gammaln(rest + 1) + special.xlogy(rest, hidden)
            scale = rest / np.where(hidden > 0, hidden, 1.0)
        cells = np.where(missing, shares * scale[..., None], seen)
        return GivenPart(log_prob, cells, cells)


class _DenseCounts(PartedObservations):
    @functools.cached_property
    def exposure(self) -> Floats:
        """A row draws once for each of its counts."""
        return np.nansum(self.rows, axis=1)[None]


@functools.lru_cache(64)
def _unbounded(count: int) -> Sequence[tuple[float, float]]:
    return ((-math.inf, math.inf),) * count


def _distinct(x: Any) -> tuple[list[Any], Any]:
    """The distinct labels, and each cell's position among them; -1 for None and NaN."""
    import pandas as pd

    cells = np.asarray(unmasked(x), None if hasattr(x, "dtype") else object)
    try:
        picks, values = pd.factorize(cells.ravel())
    except TypeError:
        raise DataError("x must hold labels, in rows of equal length") from None
    return [plain(value) for value in values], picks.reshape(cells.shape)
