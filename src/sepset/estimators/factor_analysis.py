"""Factor analysis and probabilistic PCA, with missing cells summed out."""

import math
import warnings
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, Self

import numpy as np

from sepset.data.estimator_input import Columns
from sepset.estimators.base import EM_SHAPES, Transformer
from sepset.families import Gaussian
from sepset.families.arguments import NON_NEGATIVE, checked_size
from sepset.families.centred import flat
from sepset.families.support import Integers, Interval
from sepset.learning.factors.analysis import LEAST_NOISE, Factors, Scatter, fit_complete, fit_incomplete
from sepset.runtime.arrays import Floats
from sepset.runtime.errors import DataError, ModelError, NoMaximum, listing
from sepset.runtime.memory import require_memory
from sepset.runtime.random import Seed, generator_for
from sepset.runtime.threads import parallel_map, parallel_sum, serial_blas, spans


class FactorAnalysis(Transformer):
    """A Gaussian whose columns share a few factors, and each have their own noise. See docs/factors.md."""

    _limits: ClassVar = {
        "n_components": Integers(1),
        "rotation": (None, "varimax"),
        "max_iter": Integers(1),
        "tol": NON_NEGATIVE,
    }
    _shapes: ClassVar = {"mean_": "d", "components_": "kd", "noise_variance_": "d", **EM_SHAPES}
    _takes_missing_cells = True
    _isotropic: ClassVar[bool] = False

    def __init__(
        self, n_components: int = 2, *, rotation: str | None = None, max_iter: int = 1000, tol: float = 1e-6
    ) -> None:
        self.n_components = n_components
        self.rotation = rotation
        self.max_iter = max_iter
        self.tol = tol

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = False
        return tags

    def fit(self, X: Any, y: Any = None) -> Self:
        self._start_fit()
        table = Columns(X, least_rows=2)
        if self.n_components > table.width:
            raise DataError(f"n_components is {self.n_components}, more than the columns: n_features = {table.width}")
        require_memory(64 * table.width * max(min(table.length, table.width), self.n_components**2), "the fit")
        (rows, missing), settings = _rows(table), (int(self.n_components), self._isotropic, self.max_iter, self.tol)
        with serial_blas(math.inf if missing else table.width * min(table.length, table.width) ** 2):
            if missing:
                means, variances = _column_moments(table, rows)
                run = fit_incomplete(rows, means, self._checked_variances(table, means, variances), *settings)
            else:
                scatter = Scatter(rows)
                variances = self._checked_variances(table, scatter.mean, scatter.variances)
                run = fit_complete(scatter, *settings)
        model = run.model.oriented()
        loadings = model.loadings @ _varimax(model.loadings) if self.rotation else model.loadings
        largest = np.take_along_axis(loadings, (abs(loadings) / np.sqrt(model.noise)[:, None]).argmax(axis=0)[None], 0)
        self.mean_, self.noise_variance_ = np.array(model.mean), model.noise
        self.components_ = np.ascontiguousarray((loadings * np.where(largest < 0, -1, 1)).T)
        self._finish_fit(table.names, table.width)
        self._keep_trace(run)
        if not self._isotropic and len(exact := np.flatnonzero(model.noise < 10 * LEAST_NOISE * variances)):
            names = listing(exact.tolist() if table.names is None else [table.names[at] for at in exact])
            warnings.warn(
                f"The factors leave the column {names} no noise (a Heywood case); fewer may do.", stacklevel=2
            )
        return self

    def transform(self, X: Any) -> Floats:
        """The mean of each row's factors, given its observed cells."""
        return self._by_chunk(self._columns(X), lambda model, rows: model.infer(rows)[0])

    def factor_covariances(self, X: Any) -> Floats:
        """How unsure `transform` is: a matrix for each row."""
        size = self._n_features_out
        return self._by_chunk(
            self._columns(X), lambda model, rows: np.broadcast_to(model.infer(rows)[1], (len(rows), size, size))
        )

    def inverse_transform(self, X: Any) -> Floats:
        """The mean row for each row of factors."""
        factors = Columns(X)
        factors.align(None, self._n_features_out, type(self).__name__)
        return factors.numbers() @ self.components_ + self.mean_

    def score_samples(self, X: Any) -> Floats:
        """The log density of each row's observed cells."""
        return self._by_chunk(self._columns(X), lambda model, rows: model.infer(rows)[2])

    def score(self, X: Any, y: Any = None) -> float:
        return float(self.score_samples(X).mean())

    def impute(self, X: Any) -> Any:
        """X with each missing cell set to its mean given the row."""

        def filled(model: Factors, rows: Floats) -> Floats:
            return np.where(np.isnan(rows), model.infer(rows)[0] @ self.components_ + self.mean_, rows)

        table = self._columns(X)
        rows, gaps = self._by_chunk(table, filled), np.flatnonzero(np.isnan(table.numbers()).any(axis=0))
        return table.filled({column: rows[:, column] for column in gaps.tolist()}, {})

    def sample(self, n_samples: int = 1, seed: Seed = None) -> Floats:
        size, generator = self._n_features_out, generator_for(seed)
        noise = generator.standard_normal(checked_size(n_samples, self.mean_.shape)) * np.sqrt(self.noise_variance_)
        return generator.standard_normal((n_samples, size)) @ self.components_ + self.mean_ + noise

    def get_covariance(self) -> Floats:
        self._check_fitted()
        return self.components_.T @ self.components_ + np.diag(self.noise_variance_)

    @property
    def explained_variance_ratio_(self) -> Floats:
        """Each factor's share of the columns' variance. The rest is noise."""
        self._check_fitted()
        squares = np.square(self.components_).sum(axis=1)
        return squares / (squares.sum() + self.noise_variance_.sum())

    def _checked_variances(self, table: Columns, means: Floats, variances: Floats) -> Floats:
        if not (finite := np.isfinite(variances)).all():
            raise DataError(f"{table.title(int(finite.argmin()))} is spread too widely for its variance to be a double")
        if not self._isotropic and (constant := flat(means, variances)).any():
            raise NoMaximum(f"no maximum exists: {table.title(int(constant.argmax()))} has only one value")
        return variances

    def _by_chunk(self, table: Columns, function: Callable[[Factors, Floats], Floats]) -> Floats:
        model, rows = Factors(self.mean_, self.components_.T, self.noise_variance_), _rows(table)[0]
        with serial_blas():
            return np.concatenate(parallel_map(lambda span: function(model, rows[span]), model.chunks(len(rows))))

    def _restore(self, state: Mapping[str, Any]) -> None:
        super()._restore(state)
        if not (self.noise_variance_ > 0).all():
            raise ModelError("the noise variances must be above 0")


class ProbabilisticPCA(FactorAnalysis):
    """Factor analysis with one noise variance for all columns. Its components lie along the principal axes."""

    _isotropic = True


def _rows(table: Columns) -> tuple[Floats, bool]:
    """The numbers, and whether any is missing."""
    if not isinstance(table.matrix, np.ndarray | None):
        raise DataError(
            "a sparse X is not taken, as its zeros could be values or gaps; make it dense, with NaN for gaps"
        )
    infinite, missing = Interval().survey(rows := table.numbers())
    if infinite:
        table.refuse_non_finite(rows, missing_allowed=True)
    return rows, missing


def _column_moments(table: Columns, rows: Floats) -> tuple[Floats, Floats]:
    def of_span(span: slice) -> Any:
        return Gaussian().observe(rows[span], complete=False).statistics(np.ones((1, len(rows[span]))), None)

    columns = parallel_sum(of_span, spans(len(rows), max(2**17 // table.width, 256)))[0]
    if not columns.weight.all():
        raise DataError(f"{table.title(int(columns.weight.argmin()))} is empty")
    return columns.centre, columns.spread


def _varimax(loadings: Floats) -> Floats:
    """The rotation under which squared loadings vary most, with each column's scaled to length 1, as Kaiser did."""
    unit = loadings / np.maximum(np.linalg.norm(loadings, axis=1, keepdims=True), 1e-300)
    rotation, before = np.eye(loadings.shape[1]), 0.0
    for _ in range(1000):
        turned = unit @ rotation
        left, sizes, right = np.linalg.svd(unit.T @ (turned**3 - turned * np.square(turned).mean(axis=0)))
        rotation, gain, before = left @ right, sizes.sum() - before, sizes.sum()
        if gain <= 1e-12 * before:
            break
    return rotation
