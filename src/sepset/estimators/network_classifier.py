"""A classifier that learns a Bayesian network over the class and the columns of X."""

from collections.abc import Mapping
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from sepset.data.estimator_input import Columns
from sepset.data.frames import OnFault
from sepset.estimators.base import Estimator
from sepset.estimators.targets import Classifier, classes_of, refuse_misaligned, row_weights, target_column
from sepset.inference.rows import predict
from sepset.learning.networks.learning import learn
from sepset.learning.networks.search import METHODS, TAN
from sepset.model.networks import BayesianNetwork
from sepset.model.variable import Variable
from sepset.runtime.arrays import MISSING, Floats
from sepset.runtime.errors import DataError, ModelError


class NetworkClassifier(Classifier, Estimator):
    """X is read as `learn` reads a table, so it may have labels, numbers and missing cells. So may y lack labels.

    `options` are further arguments of `learn`. The network is `network_`, and its variable `target_` is the class.
    """

    _limits: ClassVar = {"method": METHODS, "on_unknown": ("error", "missing")}
    _shapes: ClassVar = {"classes_": None, "network_": None, "target_": None}
    _takes_missing_cells = True

    def __init__(
        self,
        method: str = TAN,
        *,
        options: Mapping[str, Any] | None = None,
        on_unknown: OnFault = "error",
        random_state: Any = 0,
    ) -> None:
        self.method = method
        self.options = options
        self.on_unknown = on_unknown
        self.random_state = random_state

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        self._start_fit()
        refuse_misaligned(X, y=y, sample_weight=sample_weight)
        table = Columns(X)
        classes, labels = classes_of(target_column(y, table.length, "NetworkClassifier"))
        frame = table.as_pandas()
        for column in range(table.width):
            if not table.is_numeric(column):
                table.cells(column)  # refuses cells that are not single values, which `learn` would leave out
        target = str(getattr(y, "name", None) or "").strip() or "class"
        while target in [str(name).strip() for name in frame.columns]:
            target += "_"
        frame[target] = np.array([*classes.tolist(), None], object)[np.where(labels == MISSING, len(classes), labels)]
        options = dict(self.options or {})
        if taken := options.keys() & {"method", "seed", "weights", "target", "on_unknown"}:
            raise DataError(f"options may not hold {taken.pop()!r}, which the classifier sets")
        options["columns"] = {**(options.get("columns") or {}), target: Variable(target, classes.tolist())}
        self.network_: BayesianNetwork = learn(
            frame,
            method=self.method,
            target=target if self.method == TAN else None,
            seed=self._generator(),
            weights=row_weights(sample_weight, table.length),
            on_unknown=self.on_unknown,
            **options,
        )
        self.classes_, self.target_ = classes, target
        self._finish_fit(table.names, table.width)
        return self

    def predict_proba(self, X: Any) -> Floats:
        frame = self._columns(X).as_pandas()
        frame.columns = pd.Index(range(self.n_features_in_) if self._names is None else self._names, dtype=object)
        frame[self.target_] = None  # so that the table has a variable's column, even if all of X was left out
        return predict(self.network_, frame, [self.target_], on_unknown=self.on_unknown).to_numpy(copy=True)

    def predict(self, X: Any) -> Any:
        positions = self.predict_proba(X).argmax(axis=1)
        return self.classes_[positions]

    def _restore(self, state: Mapping[str, Any]) -> None:
        super()._restore(state)
        if self.network_.states(self.target_) != tuple(self.classes_.tolist()):
            raise ModelError("the classes must be the states of the target")
        if len(self.network_.variables) > self.n_features_in_ + 1:
            raise ModelError("the network has more variables than X has columns")
