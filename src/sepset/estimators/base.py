"""What every estimator shares: checks of its arguments, and the fitted state that a file keeps."""

import warnings
from collections.abc import Collection, Mapping, Sequence
from numbers import Integral, Real
from typing import Any, ClassVar

import numpy as np
from scipy import special
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.exceptions import ConvergenceWarning, NotFittedError

from sepset.data.estimator_input import Columns
from sepset.families.support import Interval
from sepset.learning.em import Run
from sepset.model.labels import Label, LabelIndex
from sepset.runtime.arrays import Floats
from sepset.runtime.errors import DataError, ModelError, SepsetError, listing
from sepset.runtime.random import generator_for

FLAG = (False, True)


class NotFitted(SepsetError, NotFittedError):  # type: ignore[misc]
    pass


class Estimator(BaseEstimator):  # type: ignore[misc]
    """`_limits` has each parameter's interval or choices.

    `_shapes` has the attributes that `fit` sets. For an array of numbers it gives a letter for each axis, and axes
    of one letter have one length: `d` is the number of columns. Kernels rely on that, so loading checks it.
    """

    _limits: ClassVar[Mapping[str, Interval | tuple[Any, ...]]] = {}
    _shapes: ClassVar[Mapping[str, str | None]] = {}
    _read_only: ClassVar[Collection[str]] = ()  # fitted attributes that users may expect to set
    _takes_missing_cells: ClassVar[bool] = False
    _names: list[Label] | None
    n_features_in_: int

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan, tags.input_tags.sparse = self._takes_missing_cells, True
        return tags

    def __setattr__(self, name: str, value: Any) -> None:
        if name in self._read_only:
            advice = "; from_parameters makes a model with your own" * hasattr(self, "from_parameters")
            raise AttributeError(f"{name} cannot be set{advice}")
        super().__setattr__(name, value)

    def __sklearn_is_fitted__(self) -> bool:
        return "_names" in vars(self)

    @property
    def feature_names_in_(self) -> Any:
        names = getattr(self, "_names", None)
        if names is None or not all(isinstance(name, str) for name in names):
            raise AttributeError("feature_names_in_ exists after a fit to a frame whose columns have text for names")
        return np.array(names, object)

    def _start_fit(self) -> None:
        """A fit that fails leaves no mixture of old and new behind: the estimator is then not fitted."""
        self.__dict__.pop("_names", None)
        self._check_parameters()

    def _finish_fit(self, names: list[Label] | None, width: int) -> None:
        self._names, self.n_features_in_ = names, width

    def _keep_trace(self, run: Run[Any]) -> None:
        self.trace_, self.n_iter_, self.converged_ = np.array(run.trace), len(run.trace), run.converged
        self._warn_unless_converged(run.trace)

    def _warn_unless_converged(self, trace: Sequence[float] = ()) -> None:
        if not self.converged_:
            gain = f"; its last step gained {abs(trace[-1] - trace[-2]):.2g}" if len(trace) > 1 else ""
            message = f"{type(self).__name__} had not converged when it stopped at step {self.n_iter_}{gain}."
            warnings.warn(f"{message} Raise max_iter.", ConvergenceWarning, stacklevel=4)

    def _check_parameters(self) -> None:
        for name, allowed in self._limits.items():
            check_argument(name, getattr(self, name), allowed)

    def _check_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():
            raise NotFitted(f"This {type(self).__name__} is not fitted yet. Call 'fit' first.")

    def _columns(
        self, X: Any, unread: Collection[int] = (), targets: Collection[int] = (), least_rows: int = 1
    ) -> Columns:
        """New rows for the fitted model."""
        self._check_fitted()
        table = Columns(X, least_rows)
        table.align(self._names, self.n_features_in_, type(self).__name__, unread, targets)
        return table

    def _generator(self, seed: Any = None) -> np.random.Generator:
        seed = self.random_state if seed is None else seed
        return generator_for(seed.randint(2**31) if isinstance(seed, np.random.RandomState) else seed)

    def _state(self) -> dict[str, Any]:
        self._check_fitted()
        return {name.strip("_"): getattr(self, name) for name in ("_names", "n_features_in_", *self._shapes)}

    def _restore(self, state: Mapping[str, Any]) -> None:
        self._check_parameters()
        lengths = {"d": state["n_features_in"]}
        if state["names"] is not None and len(LabelIndex(state["names"], "the columns").labels) != lengths["d"]:
            raise ModelError("there must be a name for each column")
        for name, axes in self._shapes.items():
            value = state[name.strip("_")]
            if axes is not None:
                value = np.array(value, np.float64, order="C")
                if value.ndim != len(axes) or value.shape != tuple(map(lengths.setdefault, axes, value.shape)):
                    raise ModelError(f"{name} has the shape {value.shape}, which does not match the rest")
                if np.isnan(value).any():
                    raise ModelError(f"{name} holds NaN")
            self.__dict__[name] = value if axes != "" else float(value)
        self._finish_fit(state["names"], state["n_features_in"])


class Transformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Estimator):  # type: ignore[misc]
    """`transform` gives a column for each row of `components_`."""

    components_: Floats

    @property
    def _n_features_out(self) -> int:
        self._check_fitted()
        return len(self.components_)


class GaussianPredictions:
    """For an estimator whose `predict` takes `return_std`."""

    def predict_interval(self: Any, X: Any, level: float = 0.95) -> Floats:
        """For each row, the bounds between which a new y falls with the probability `level`."""
        means, deviations = self.predict(X, return_std=True)
        margins = deviations * special.ndtri((1 + checked_level(level)) / 2)
        return np.stack([means - margins, means + margins], axis=1)


EM_SHAPES: Mapping[str, str | None] = {"trace_": "t", "n_iter_": None, "converged_": None}


def check_argument(name: str, value: Any, allowed: Interval | tuple[Any, ...]) -> None:
    if isinstance(allowed, Interval):
        number = isinstance(value, Integral if allowed.discrete else Real) and not isinstance(value, bool)
        if not (number and allowed.holds(value)):
            raise DataError(f"{name} takes {allowed}, not {value!r}")
    elif not ((value is None or np.isscalar(value)) and value in allowed):
        raise DataError(f"{name} must be one of {listing(allowed)}, not {value!r}")


def checked_names(name: str, given: Any, allowed: tuple[str, ...]) -> set[str]:
    """From one name or several."""
    names = list(given) if isinstance(given, list | tuple | set | frozenset) else [given]
    for each in names:
        check_argument(name, each, allowed)
    return set(names)


def checked_level(level: float) -> float:
    check_argument("level", level, Interval(0, 1))
    return level
