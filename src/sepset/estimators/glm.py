"""Generalised linear models, with standard errors or the Laplace posterior."""

import contextlib
import math
import warnings
from collections.abc import Mapping
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from scipy import special, stats
from sklearn.exceptions import ConvergenceWarning

from sepset.data.columns import Columns
from sepset.estimators.base import FLAG, Estimator, check_argument, checked_level
from sepset.estimators.targets import (
    Classifier,
    Regressor,
    classes_of,
    explained_share,
    refuse_misaligned,
    row_weights,
    target_column,
    target_numbers,
)
from sepset.families import ExponentialFamily
from sepset.families.arguments import POSITIVE, number_column
from sepset.families.support import Integers, Interval
from sepset.learning.choice import checked_family, member_for
from sepset.learning.regression.design import Design, centred
from sepset.learning.regression.newton import Collinear, NotFinite, Optimum, Problem
from sepset.learning.regression.responses import ClassResponse, Response, response_for
from sepset.runtime.arrays import MISSING, Floats
from sepset.runtime.errors import DataError, ModelError, NoMaximum
from sepset.runtime.memory import require_memory
from sepset.runtime.sparse import dense
from sepset.runtime.threads import serial_blas, spans

_POSTERIOR_DRAWS = 512
_MOST_DISPERSIONS = 100


class _Linear(Estimator):
    """Coefficients and their covariance are kept about an origin among the rows, where they are well conditioned."""

    _limits: ClassVar = {"fit_intercept": FLAG, "max_iter": Integers(1)}
    _shapes: ClassVar[Mapping[str, str | None]] = {
        "_origin": "d", "_coefficients": "mp", "_covariance": "mpmp", "dispersion_": "", "_degrees": "",
        "n_iter_": None, "converged_": None,
    }  # fmt: skip
    prior_variance: float | None

    @property
    def covariance_(self) -> Floats:
        """Of the intercept and the coefficients, in that order; with several outputs, one after the other."""
        covariance = self._known_covariance().copy()
        covariance[:, 0] -= np.einsum("apbq,p->abq", covariance[:, 1:], self._origin)
        covariance[..., 0] -= covariance[..., 1:] @ self._origin
        return covariance.reshape(self._coefficients.size, -1)

    def summary(self, level: float = 0.95) -> pd.DataFrame:
        """Each coefficient with its standard error and interval; and, without a prior, the p-value of its being 0."""
        estimates, errors = (table[:, not self.fit_intercept :].ravel() for table in self._tables())
        names = ["intercept"] * self.fit_intercept + list(self._names or range(self.n_features_in_))
        index = (
            pd.Index(names) if len(self._coefficients) == 1 else pd.MultiIndex.from_product([self.classes_[1:], names])
        )
        margin = self._quantile(level) * errors
        table: dict[str, Any] = {
            "estimate": estimates,
            "std": errors,
            "lower": estimates - margin,
            "upper": estimates + margin,
        }
        if self.prior_variance is None:
            with np.errstate(all="ignore"):
                table["p"] = 2 * special.stdtr(self._degrees, -abs(np.nan_to_num(estimates / errors)))
        return pd.DataFrame(table, index)

    def _tables(self) -> tuple[Floats, Floats]:
        """The estimates and their standard errors, by output, with the intercept first."""
        errors = np.sqrt(self.covariance_.diagonal()).reshape(self._coefficients.shape)
        return self._estimates(), errors

    def _estimates(self) -> Floats:
        self._check_fitted()
        estimates = self._coefficients.copy()
        estimates[:, 0] -= estimates[:, 1:] @ self._origin
        return estimates

    def _quantile(self, level: float) -> float:
        return float(special.stdtrit(self._degrees, (1 + checked_level(level)) / 2))

    def _fit(self, table: Columns, response: Response, y: Floats, sample_weight: Any, offset: Any) -> None:
        if self.prior_variance is not None:
            check_argument("prior_variance", self.prior_variance, POSITIVE)
        shape = response.outputs, table.width + 1
        require_memory(128 * math.prod(shape) ** 2, f"the covariance of {math.prod(shape):,} coefficients")
        numbers, weights = table.numbers(keep_sparse=True), row_weights(sample_weight, table.length)
        offset = None if offset is None else number_column(offset, table.length, "offset", Interval())
        rows, origin = centred(numbers) if self.fit_intercept else (numbers, np.zeros(table.width))
        design = Design(rows, y, weights, offset)
        if weights is not None and not weights.all():  # a row of no weight must not move, or overflow, anything
            table.refuse_non_finite(numbers)
            design = design.only(weights > 0)
        start, free = np.zeros(shape), np.arange(math.prod(shape)).reshape(shape)[:, not self.fit_intercept :].ravel()
        if self.fit_intercept:
            start[:, 0] = response.first_intercepts(y, weights) - (0.0 if offset is None else offset.mean())
        problem = Problem(response, free, None, self.max_iter)
        try:
            with serial_blas() if rows.size > 2**16 else contextlib.nullcontext():
                self._estimate(design, problem, start)
        except NotFinite:
            table.refuse_non_finite(numbers)
            raise DataError(
                "the likelihood is not finite at the start: X or y is too large, or needs an intercept"
            ) from None
        except Collinear as error:
            raise NoMaximum(
                f"no single maximum exists: {table.title(error.column)} is constant, or a linear function of the "
                f"columns before it, in these {table.length:,} samples. Drop it, or "
                f"{'set' if self.prior_variance is None else 'lower'} prior_variance."
            ) from None
        self._origin = origin
        self._finish_fit(table.names, table.width)
        if not self.converged_:
            message = f"{type(self).__name__} had not converged when it stopped at step {self.n_iter_}. Raise max_iter."
            warnings.warn(message, ConvergenceWarning, stacklevel=3)

    def _estimate(self, design: Design, problem: Problem, start: Floats) -> None:
        """A prior's pull depends on the dispersion, and that on the fit; so the two are found in turns."""
        response, size, pulled = problem.response, start.size, self.prior_variance is not None
        rows, assumed, least = max(design.weight, design.length), 1.0, 0.0  # weights may average less than 1
        if response.dispersed and pulled:
            total = design.evaluate(response, start, curved=False).squares / rows or 1.0
            # Where rows are plenty, start low: a prior that is too narrow could pass the signal off as noise.
            assumed, least = total / (1e3 if rows > 2 * size else 1), 1e-9 * total
        for _ in range(_MOST_DISPERSIONS):
            if self.prior_variance is not None:
                problem.precision = _prior_precision(*start.shape) * (assumed / self.prior_variance)
            optimum: Optimum = problem.solve(design, start)
            grams, covariance = problem.information(design, optimum), np.zeros((size, size))
            covariance[np.ix_(problem.free, problem.free)] = problem.factored(grams).inverse()
            left = (
                rows - len(problem.free) + (0 if problem.precision is None else np.vdot(covariance, problem.precision))
            )
            dispersion = optimum.point.squares / max(left, 1e-6) if response.dispersed else 1.0
            if not pulled or abs(max(dispersion, least) / assumed - 1) < 1e-7:
                break
            assumed, start = max(dispersion, least), optimum.coefficients
        # With no row to spare, the dispersion is unknown; but where the prior settles the fit, so it does the spread.
        dispersion = dispersion if left > 0.5 or not response.dispersed else assumed if pulled else math.inf
        self._coefficients, self.dispersion_ = optimum.coefficients, float(dispersion)
        self._covariance = (covariance * np.nan_to_num(dispersion, posinf=0)).reshape(start.shape * 2)
        self._degrees = float(max(left, 1)) if response.dispersed else math.inf
        self.n_iter_, self.converged_ = optimum.steps, optimum.converged

    def _known_covariance(self) -> Floats:
        self._check_fitted()
        if math.isinf(self.dispersion_):
            raise NoMaximum("there are no standard errors: the model has a coefficient for every row")
        return self._covariance

    def _centred_rows(self, X: Any) -> Any:
        table = self._columns(X)
        table.refuse_non_finite(rows := table.numbers(keep_sparse=not self._origin.any()))
        return rows - self._origin if self._origin.any() else rows

    def _predictors(self, rows: Any, offset: Any = None) -> Floats:
        predictors = self._coefficients[:, 1:] @ rows.T + self._coefficients[:, :1]
        return predictors if offset is None else predictors + number_column(offset, rows.shape[0], "offset", Interval())

    def _predictor_covariances(self, rows: Any) -> Floats:
        """By row and two outputs."""
        rows = np.insert(dense(rows), 0, 1.0, axis=1)
        return np.einsum("nabq,nq->nab", np.tensordot(rows, self._known_covariance(), (1, 1)), rows)

    def _restore(self, state: Mapping[str, Any]) -> None:
        super()._restore(state)
        if self._coefficients.shape != (len(getattr(self, "classes_", "ab")) - 1, self.n_features_in_ + 1):
            raise ModelError("the coefficients do not match the columns and classes")


class GLMRegressor(Regressor, _Linear):
    """Linear, Poisson or gamma regression, or that of any family with one statistic. See docs/regression.md.

    With `prior_variance`, each coefficient but the intercept has a Gaussian prior about 0.
    """

    _shapes: ClassVar = {**_Linear._shapes, "family_": None}

    def __init__(
        self,
        family: Any = "gaussian",
        *,
        prior_variance: float | None = None,
        fit_intercept: bool = True,
        max_iter: int = 100,
    ) -> None:
        self.family = family
        self.prior_variance = prior_variance
        self.fit_intercept = fit_intercept
        self.max_iter = max_iter

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        with contextlib.suppress(DataError, ModelError):
            tags.target_tags.positive_only = self._chosen_response().family.support.lower >= 0
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> Self:
        """`offset` is added to each row's linear predictor: for Poisson counts, the logarithm of the exposure."""
        self._start_fit()
        refuse_misaligned(X, y=y, sample_weight=sample_weight, offset=offset)
        table, response = Columns(X, least_rows=2), self._chosen_response()
        self.family_ = response.family
        values = target_numbers(y, table.length, "GLMRegressor", response.family.support)
        self._fit(table, response, response.statistic(values), sample_weight, offset)
        return self

    def predict(self, X: Any, offset: Any = None) -> Floats:
        """The mean of y."""
        return self._response().means(self._predictors(self._centred_rows(X), offset))

    def score(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> float:
        """R²"""
        return explained_share(X, y, self.predict(X, offset), sample_weight)

    def predict_interval(self, X: Any, level: float = 0.95, offset: Any = None) -> Floats:
        """For each row, the bounds on the mean of y that the coefficients' uncertainty leaves."""
        rows, response = self._centred_rows(X), self._response()
        predictors = self._predictors(rows, offset)
        margin = self._quantile(level) * np.sqrt(self._predictor_covariances(rows)[:, 0, 0])
        return np.stack([response.means(predictors - margin), response.means(predictors + margin)], axis=1)

    def predict_distribution(self, X: Any, offset: Any = None) -> ExponentialFamily:
        """A batch with the distribution of y for each row, at the estimated coefficients."""
        return self._response().members(self._predictors(self._centred_rows(X), offset), self.dispersion_)

    @property
    def coef_(self) -> Floats:
        return self._estimates()[0, 1:]

    @property
    def intercept_(self) -> float:
        return float(self._estimates()[0, 0])

    @property
    def coef_std_(self) -> Floats:
        return self._tables()[1][0, 1:]

    @property
    def intercept_std_(self) -> float:
        return float(self._tables()[1][0, 0])

    def _response(self) -> Response:
        self._check_fitted()
        return response_for(self.family_)

    def _chosen_response(self) -> Response:
        return response_for(member_for(checked_family(self.family), 2))


class GLMClassifier(Classifier, _Linear):
    """Logistic regression, for two classes or more. Coefficients are log-odds against the first class.

    `prior_variance` is scikit-learn's `C`. See docs/regression.md.
    """

    _shapes: ClassVar = {**_Linear._shapes, "classes_": None}

    def __init__(self, *, prior_variance: float | None = None, fit_intercept: bool = True, max_iter: int = 100) -> None:
        self.prior_variance = prior_variance
        self.fit_intercept = fit_intercept
        self.max_iter = max_iter

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        self._start_fit()
        refuse_misaligned(X, y=y, sample_weight=sample_weight)
        table = Columns(X)
        self.classes_, labels = classes_of(target_column(y, table.length, "GLMClassifier"))
        if labels.min() == MISSING:
            raise DataError(f"y is missing (NaN) in {table.place(int(labels.argmin()))}")
        if len(self.classes_) < 2:
            raise NoMaximum("no maximum exists: y has only one class")
        self._fit(table, ClassResponse(len(self.classes_)), labels.astype(np.float64), sample_weight, None)
        return self

    def predict(self, X: Any) -> Any:
        positions = np.insert(self._predictors(self._centred_rows(X)), 0, 0.0, axis=0).argmax(axis=0)
        return self.classes_[positions]

    def predict_proba(self, X: Any) -> Floats:
        """At the estimated coefficients."""
        predictors = self._predictors(self._centred_rows(X))
        return ClassResponse(len(self.classes_)).shares(predictors)[0].T

    def predict_log_proba(self, X: Any) -> Floats:
        odds = np.insert(self._predictors(self._centred_rows(X)), 0, 0.0, axis=0)
        return np.asarray(special.log_softmax(odds.T, axis=1), np.float64)

    def predictive_proba(self, X: Any) -> Floats:
        """Averaged over the Laplace posterior, so that rows far from the data get less extreme probabilities."""
        rows, response = self._centred_rows(X), ClassResponse(len(self.classes_))
        grid = stats.qmc.Sobol(response.outputs, scramble=False).random(_POSTERIOR_DRAWS) + 0.5 / _POSTERIOR_DRAWS
        noise, parts = special.ndtri(grid).T, []
        for span in spans(rows.shape[0], 2**21 // (response.outputs * (_POSTERIOR_DRAWS + self._coefficients.size))):
            variances, axes = np.linalg.eigh(self._predictor_covariances(rows[span]))
            draws = (axes * np.sqrt(np.maximum(variances, 0))[:, None]) @ noise + self._predictors(rows[span]).T[
                ..., None
            ]
            shares = response.shares(draws.swapaxes(0, 1).reshape(response.outputs, -1))[0]
            parts.append(shares.reshape(len(shares), -1, _POSTERIOR_DRAWS).mean(axis=2).T)
        return np.concatenate(parts)

    @property
    def coef_(self) -> Floats:
        """A row for each class but the first."""
        return self._estimates()[:, 1:]

    @property
    def intercept_(self) -> Floats:
        return self._estimates()[:, 0]

    @property
    def coef_std_(self) -> Floats:
        return self._tables()[1][:, 1:]

    @property
    def intercept_std_(self) -> Floats:
        return self._tables()[1][:, 0]


def _prior_precision(outputs: int, size: int) -> Floats:
    """With three classes or more, each has coefficients of unit variance, and the outputs are their differences."""
    classes = np.eye(outputs) - (1 / (outputs + 1) if outputs > 1 else 0.0)
    return np.kron(classes, np.diag(np.arange(size) > 0)).astype(np.float64)
