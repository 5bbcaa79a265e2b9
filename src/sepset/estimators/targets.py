"""What comes with X, a value for each row: classes, numbers and weights. And scores against them."""

import math
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils.validation import column_or_1d

from sepset.data.kinds import Cells
from sepset.data.states import states_of
from sepset.families.arguments import checked_weights, number_column
from sepset.families.support import Interval
from sepset.model.labels import LabelIndex
from sepset.runtime.arrays import MISSING, Floats, Ints, unmasked
from sepset.runtime.errors import DataError


class Classifier(ClassifierMixin):  # type: ignore[misc]
    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of the labelled rows that are predicted rightly. y is read as in `fit`."""
        refuse_misaligned(X, y=y, sample_weight=sample_weight)
        predicted = self.predict(X)
        classes, labels = classes_of(target_column(y, len(predicted), "score"), getattr(self, "unlabelled", None))
        index, weights = LabelIndex(self.classes_.tolist(), "the classes"), row_weights(sample_weight, len(labels))
        known = np.array([next(iter(index.matches(label, loose=True)), MISSING) for label in classes.tolist()])
        right, labelled = known[labels] == pd.Index(self.classes_).get_indexer(predicted), labels != MISSING
        return float(np.average(right[labelled], weights=None if weights is None else weights[labelled]))


class Regressor(RegressorMixin):  # type: ignore[misc]
    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R²"""
        return explained_share(X, y, self.predict(X), sample_weight)


def explained_share(X: Any, y: Any, predicted: Floats, sample_weight: Any) -> float:
    refuse_misaligned(X, y=y, sample_weight=sample_weight)
    values = target_numbers(y, len(predicted), "score")
    return float(r2_score(values, predicted, sample_weight=row_weights(sample_weight, len(values))))


def refuse_misaligned(X: Any, **companions: Any) -> None:
    """Rows pair up by position. With pandas, the same index in another order suggests that they were not meant to."""
    for name, other in companions.items() if isinstance(X, pd.DataFrame | pd.Series) else ():
        differs = (
            isinstance(other, pd.DataFrame | pd.Series) and len(other) == len(X) and not other.index.equals(X.index)
        )
        if differs and X.index.is_unique and X.index.isin(other.index).all():
            raise DataError(
                f"X and {name} have the same index in different orders. Give {name}.loc[X.index] to pair rows by "
                f"index, or {name}.to_numpy() to pair them by position."
            )


def target_numbers(y: Any, count: int, model: str, support: Interval = Interval()) -> Floats:  # noqa: B008
    return number_column(target_column(y, count, model), count, "y", support)


def row_weights(sample_weight: Any, count: int) -> Floats | None:
    if sample_weight is None:
        return None
    weights = checked_weights(sample_weight, count, "sample_weight")
    if not weights.any():
        raise DataError("sample_weight must have a weight above zero")
    return weights


def target_column(y: Any, count: int, model: str, name: str = "y") -> Any:
    if y is None:
        raise DataError(f"{model} requires y to be passed, but the target y is None")
    values = y if type(y) is np.ndarray else np.asarray(unmasked(y))
    if isinstance(y, list | tuple) and values.dtype.kind == "U" and not all(isinstance(cell, str) for cell in y):
        values = np.array(y, object)  # NumPy spelt the numbers, and NaN
    if not values.ndim and name != "y":
        raise DataError(f"{name} must have a label for each row, not be {y!r:.60}")
    try:
        values = values if values.ndim == 1 else column_or_1d(values, warn=True)
    except ValueError as error:
        raise DataError(str(error)) from None
    if len(values) != count:
        raise DataError(f"X has {count:,} rows, but {name} has {len(values):,}")
    return values


def classes_of(y: Any, unlabelled: Any = None) -> tuple[Any, Ints]:
    """The classes in order, and each row's position among them: MISSING where it has no label."""
    picks, values = pd.factorize(y)
    values = [None if unlabelled is not None and value == unlabelled else value for value in values.tolist()]
    if any(isinstance(value, float) and math.isinf(value) for value in values):
        raise DataError("Input y contains infinity")
    if any(isinstance(value, float) and not value.is_integer() for value in values):
        raise DataError("Unknown label type: continuous. y must hold classes, not measurements.")
    if not (states := states_of(Cells(picks, values).counts(), "y")):
        raise DataError("Input y contains NaN only: no row has a label")
    index = LabelIndex(states, "the classes")
    codes = [next(iter(index.matches(value, loose=True)), MISSING) for value in values]
    kind = y.dtype if y.dtype.kind in "iubU" else None if len({type(state) for state in states}) == 1 else object
    return np.array(states, object if isinstance(states[0], str) and y.dtype == object else kind), np.array(
        [*codes, MISSING]
    )[picks]
