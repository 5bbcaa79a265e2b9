"""Mixtures of any families."""

import functools
import math
from collections.abc import Mapping
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.base import DensityMixin, clone

from sepset.data.cells import column_index, column_position
from sepset.data.frames import OnFault
from sepset.estimators import conditioning
from sepset.estimators.base import EM_SHAPES
from sepset.estimators.columnwise import finished, warn_of_held
from sepset.estimators.mixed import Mixed
from sepset.estimators.targets import refuse_misaligned, row_weights
from sepset.families.arguments import NON_NEGATIVE, checked_size
from sepset.families.support import Integers
from sepset.learning.chunks import Chunk, Components, Rows
from sepset.learning.em import Run, run_em
from sepset.learning.layout import Layout
from sepset.learning.maximisation import Maximiser, Overall
from sepset.learning.starts import Starts
from sepset.learning.training import TrainingTable, all_in_one, weighted_carrier
from sepset.learning.variational import Variational
from sepset.runtime.arrays import Floats, Ints
from sepset.runtime.errors import DataError
from sepset.runtime.memory import require_memory
from sepset.runtime.random import Seed


class Mixture(DensityMixin, Mixed):  # type: ignore[misc]
    """Clusters, and a density, for columns of any families. Missing cells are summed out.

    With `method="variational"`, `n_components` is the most that may be used. See docs/mixtures.md.
    """

    _limits: ClassVar = {
        "n_components": Integers(1),
        "covariance_type": ("full", "diag"),
        "method": ("em", "variational"),
        "smoothing": NON_NEGATIVE,
        "max_iter": Integers(1),
        "tol": NON_NEGATIVE,
        "n_init": Integers(1),
        "on_unknown": ("error", "missing"),
    }
    _shapes: ClassVar = EM_SHAPES

    def __init__(
        self,
        n_components: int = 1,
        family: Any = "auto",
        *,
        covariance_type: str = "full",
        method: str = "em",
        smoothing: float = 1e-3,
        max_iter: int = 100,
        tol: float = 1e-4,
        n_init: int = 1,
        on_unknown: OnFault = "error",
        random_state: Any = None,
    ) -> None:
        self.n_components = n_components
        self.family = family
        self.covariance_type = covariance_type
        self.method = method
        self.smoothing = smoothing
        self.max_iter = max_iter
        self.tol = tol
        self.n_init = n_init
        self.on_unknown = on_unknown
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        self._start_fit()
        refuse_misaligned(X, sample_weight=sample_weight)
        table = TrainingTable(X, self.family, correlated=self.covariance_type == "full")
        count, weights = int(self.n_components), row_weights(sample_weight, table.length)
        if table.length < max(count, 2):
            raise DataError(f"{count} components need more rows than n_samples = {table.length}")
        size = sum(block.size for block in table.layout.blocks)
        require_memory(256 * count * size, f"a mixture of {count:,} components")
        rows = table.rows(count, weights)
        overall = table.overall(rows.sum(all_in_one), weights)
        for error in table.faults(overall).values():
            raise error
        overall.log_carrier = rows.sum(weighted_carrier)
        run = self._best_run(table.layout, rows, overall)
        self._keep_trace(run)
        components = run.model.only(np.argsort(-run.model.log_weights, kind="stable"))
        warn_of_held(table.layout, components)
        self._adopt(table.layout, finished(components, overall))
        return self

    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None) -> Ints:
        return self.fit(X, sample_weight=sample_weight).predict(X)

    def predict(self, X: Any) -> Ints:
        """Each row's most probable component."""
        return self._most_probable(X)

    def score_samples(self, X: Any) -> Floats:
        """The log density of each row's observed cells."""
        part = self._part(X)[1]
        return np.concatenate(part.map(lambda chunk: chunk.posterior(self._components)[1] + chunk.log_carrier()))

    def score(self, X: Any, y: Any = None) -> float:
        """The mean of `score_samples`."""
        return float(self._some_scores(X).mean())

    def bic(self, X: Any) -> float:
        """The Bayesian information criterion; lower is better."""
        scores = self._some_scores(X)
        return float(self.n_parameters_ * math.log(len(scores)) - 2 * scores.sum())

    def aic(self, X: Any) -> float:
        return float(2 * self.n_parameters_ - 2 * self._some_scores(X).sum())

    def sample(self, n_samples: int = 1, seed: Seed = None) -> tuple[Any, Ints]:
        """Rows, in a pandas frame if the columns have names, and their components. `seed` overrides `random_state`."""
        weights, generator = self.weights_, self._generator(seed)
        picks = generator.choice(len(weights), checked_size(n_samples, (self._layout.width,))[0], p=weights)
        return self._drawn_rows(picks, generator), picks

    def impute(self, X: Any) -> Any:
        """X with each missing cell set to its mean given the row, rounded for counts, or its most probable label."""
        table, part = self._part(X)
        return conditioning.imputed(table, part, self._layout, self._components, functools.partial(self._shares, table))

    def regress(self, X: Any, targets: Any, return_std: bool = False) -> Any:
        """The mean of each target given the row's other cells; a column of labels gives its states' probabilities.

        X may lack the targets' columns, and never has them read.
        """
        self._check_fitted()
        columns = [self._position(name) for name in (targets if isinstance(targets, list | tuple) else [targets])]
        table, part = self._part(X, set(columns))
        shares = functools.partial(self._shares, table)
        means, variances = conditioning.moments(part, self._components, shares, columns, return_std)
        names = [
            title
            for column in columns
            for title in (
                [f"{self._layout.name(column)}={state}" for state in self._layout.variables[column].states]
                if column in self._layout.variables
                else [self._layout.name(column)]
            )
        ]
        result = table.result(names, np.concatenate(means))
        return (result, table.result(names, np.sqrt(np.concatenate(variances)))) if return_std else result

    def condition(self, evidence: Mapping[Any, Any]) -> Self:
        """The mixture over the other columns, given a value for each of some."""
        self._check_fitted()
        given = {self._position(name): value for name, value in evidence.items()}
        row = pd.DataFrame([[given.get(column) for column in range(self._layout.width)]], columns=self._names)
        table, part = self._part(row)
        result: Self = clone(self).set_params(family="auto")
        chunk = Chunk(part, slice(0, 1))
        result._adopt(
            *conditioning.given(self._layout, self._components, chunk, self._scores(table, chunk), set(given))
        )
        result.trace_, result.n_iter_, result.converged_ = self.trace_, self.n_iter_, self.converged_
        return result

    @property
    def weights_(self) -> Floats:
        self._check_fitted()
        return np.exp(self._components.log_weights)

    @property
    def n_components_(self) -> int:
        return len(self.weights_)

    @property
    def n_parameters_(self) -> int:
        self._check_fitted()
        own = (members.free_parameters * math.prod(members.batch_shape) for members in self._components.members)
        return self.n_components_ - 1 + sum(own)

    @property
    def means_(self) -> Floats:
        """By component and column, over the columns of numbers."""
        return self._by_numeric_column("mean")

    @property
    def covariances_(self) -> Floats:
        """As in scikit-learn: a matrix for each component, or with `covariance_type="diag"` its diagonal."""
        return self._by_numeric_column("variance") if self.covariance_type == "diag" else self._covariances()

    def _some_scores(self, X: Any) -> Floats:
        if not len(scores := self.score_samples(X)):
            raise DataError("X has no rows")
        return scores

    def _position(self, name: Any) -> int:
        if (column := column_position(column_index(self._names, self.n_features_in_), name)) in self._layout.left_out:
            raise DataError(f"the column {name!r} was left out of the model")
        return column

    def _best_run(self, layout: Layout, rows: Rows, overall: Overall) -> Run[Components]:
        starts = Starts(rows, layout.width, int(self.n_components), self._generator())
        guesses = starts.guesses()
        maximiser = Maximiser(layout.blocks, overall, guesses[0], self.smoothing * overall.unit)

        def run(attempt: int) -> Run[Components]:
            start = starts.best(starts.guesses(restart=True) if attempt else guesses, maximiser)
            if self.method == "variational":
                return Variational(maximiser, int(self.n_components)).run(rows, start, self.max_iter, self.tol)
            return run_em(functools.partial(maximiser.step, rows), start, self.max_iter, self.tol)

        return max(map(run, range(self.n_init)), key=lambda run: run.objective)
