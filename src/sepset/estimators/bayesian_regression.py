"""Linear regression whose noise and prior variances are those of greatest evidence."""

import math
import warnings
from typing import Any, ClassVar, Self

import numpy as np

from sepset.data.estimator_input import Columns
from sepset.estimators.base import FLAG, Estimator, GaussianPredictions
from sepset.estimators.targets import Regressor, refuse_misaligned, row_weights, target_numbers
from sepset.families import MultivariateGaussian
from sepset.families.centred import flat
from sepset.runtime.arrays import Floats
from sepset.runtime.errors import DataError, NoMaximum

_REACH = 36.0  # of the penalty's logarithm beyond the design's spectrum, where it has all or no effect
_GRID = np.linspace(0, 1, 129)
_ZOOMS = 5


class BayesianLinearRegression(Regressor, GaussianPredictions, Estimator):
    """The coefficients have one Gaussian prior about 0, and the intercept a flat one. See docs/regression.md."""

    _limits: ClassVar = {"fit_intercept": FLAG}
    _shapes: ClassVar = {
        "coef_": "d", "covariance_": "dd", "_origin": "d", "_level": "", "_level_variance": "",
        "noise_variance_": "", "prior_variance_": "", "log_evidence_": "",
    }  # fmt: skip

    def __init__(self, *, fit_intercept: bool = True) -> None:
        self.fit_intercept = fit_intercept

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        self._start_fit()
        refuse_misaligned(X, y=y, sample_weight=sample_weight)
        table = Columns(X, least_rows=2)
        values = target_numbers(y, table.length, type(self).__name__)
        weights = row_weights(sample_weight, table.length)
        family = MultivariateGaussian.standard(table.width + 1)
        table.refuse_non_finite(rows := table.numbers())
        moments: Any = family.statistics(np.column_stack([rows, values]), weights)
        if not np.isfinite(moments.spread).all():
            raise DataError("X or y is spread too widely for its variance to be a double; divide it by a constant")
        total = float(moments.weight)
        count = max(total, table.length if weights is None else int(np.count_nonzero(weights))) - self.fit_intercept
        centre = moments.centre * self.fit_intercept
        if count <= 0 or flat(centre[-1], (moments.centre - centre)[-1] ** 2 + moments.spread[-1, -1]):
            raise NoMaximum("no maximum exists: y has only one value, so the noise would have no variance")
        root = _root(total * (moments.spread + np.outer(moments.centre - centre, moments.centre - centre)))
        left, singular, right = np.linalg.svd(root[:, :-1])
        singular[np.count_nonzero(root.any(axis=1)) :] = 0.0
        singular[singular < 1e-15 * singular[0]] = 0.0
        spectrum, projections = singular**2, left.T @ root[:, -1]
        penalty, self.noise_variance_, self.log_evidence_ = _best_penalty(spectrum, projections**2, count)
        self.coef_ = (singular * projections[:-1] / (spectrum + penalty)) @ right
        self.covariance_ = (right.T * (self.noise_variance_ / (spectrum + penalty))) @ right
        self.prior_variance_ = self.noise_variance_ / penalty
        self._origin, self._level = centre[:-1], float(centre[-1])
        self._level_variance = self.fit_intercept * self.noise_variance_ / total
        if count <= table.width and penalty < 1e-6 * spectrum[math.ceil(count) - 1]:
            warnings.warn(
                "The rows are too few to tell noise from signal, and intervals will be too narrow.", stacklevel=2
            )
        self._finish_fit(table.names, table.width)
        return self

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """The predictive mean of y, and with `return_std` its standard deviation, noise included."""
        table = self._columns(X)
        table.refuse_non_finite(rows := table.numbers())
        means = (rows := rows - self._origin) @ self.coef_ + self._level
        if not return_std:
            return means
        return means, np.sqrt(
            ((rows @ self.covariance_) * rows).sum(axis=1) + self._level_variance + self.noise_variance_
        )

    @property
    def intercept_(self) -> float:
        self._check_fitted()
        return float(self._level - self._origin @ self.coef_)

    @property
    def coef_std_(self) -> Floats:
        self._check_fitted()
        return np.sqrt(self.covariance_.diagonal())


def _root(scatter: Floats) -> Floats:
    """A few rows with the same sums of products. Correlations come first, so that no column's scale costs digits."""
    scale = np.sqrt(np.where(scatter.diagonal() > 0, scatter.diagonal(), 1.0))
    variances, axes = np.linalg.eigh(scatter / scale / scale[:, None])
    return np.sqrt(np.where(variances > 1e-15 * len(scale), variances, 0.0))[:, None] * axes.T * scale


def _best_penalty(spectrum: Floats, squares: Floats, count: float) -> tuple[float, float, float]:
    """The ratio of the noise variance to the prior's, that noise variance, and the log evidence.

    For a given ratio the noise variance has a closed form. The evidence may have several peaks, so a grid finds
    the highest. `squares` are those of y along each of the design's axes, and last across all of them.
    """
    top = spectrum[0] or 1.0
    low, high = math.log(spectrum[spectrum > 0].min(initial=top)) - _REACH, math.log(top) + _REACH
    for _ in range(_ZOOMS):
        logs = low + (high - low) * _GRID
        gains = 1 + spectrum / np.exp(logs)[:, None]
        noises = ((squares[:-1] / gains).sum(axis=1) + squares[-1]) / count
        evidences = -(count * (np.log(2 * math.pi * noises) + 1) + np.log(gains).sum(axis=1)) / 2
        best = int(evidences.argmax())
        low, high = logs[max(best - 1, 0)], logs[min(best + 1, len(logs) - 1)]
    return math.exp(logs[best]), float(noises[best]), float(evidences[best])
