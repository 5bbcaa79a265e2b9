"""Naive Bayes: a mixture whose components are the classes, and are known for the rows that have a label."""

import functools
from collections.abc import Mapping
from typing import Any, ClassVar, Self

import numpy as np

from sepset.data.frames import OnFault
from sepset.estimators.base import EM_SHAPES
from sepset.estimators.mixed import Mixed
from sepset.estimators.targets import Classifier, classes_of, refuse_misaligned, row_weights, target_column
from sepset.families.arguments import NON_NEGATIVE
from sepset.families.support import Integers
from sepset.learning.chunks import Chunk, Components, Sums
from sepset.learning.em import Run, run_em
from sepset.learning.maximisation import Maximiser
from sepset.learning.training import TrainingTable, all_in_one, weighted_carrier
from sepset.runtime.arrays import MISSING, Floats, Ints
from sepset.runtime.errors import DataError, ModelError


class NaiveBayes(Classifier, Mixed):
    """A classifier with a family for each column. Missing cells are summed out, and missing labels filled in by EM.

    `smoothing` is the pseudo-count of each outcome in each class. None and NaN in y mean no label, and so does the
    value `unlabelled`. See docs/mixtures.md.
    """

    _limits: ClassVar = {
        "smoothing": NON_NEGATIVE,
        "max_iter": Integers(1),
        "tol": NON_NEGATIVE,
        "on_unknown": ("error", "missing"),
    }
    _shapes: ClassVar = {"classes_": None, **EM_SHAPES}

    def __init__(
        self,
        family: Any = "auto",
        *,
        smoothing: float = 1.0,
        unlabelled: Any = None,
        max_iter: int = 100,
        tol: float = 1e-4,
        on_unknown: OnFault = "error",
    ) -> None:
        self.family = family
        self.smoothing = smoothing
        self.unlabelled = unlabelled
        self.max_iter = max_iter
        self.tol = tol
        self.on_unknown = on_unknown

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        self._start_fit()
        refuse_misaligned(X, y=y, sample_weight=sample_weight)
        table = TrainingTable(X, self.family, correlated=False)
        weights = row_weights(sample_weight, table.length)
        classes, labels = classes_of(target_column(y, table.length, "NaiveBayes"), self.unlabelled)
        run = self._run(table, len(classes), labels, weights)
        self.classes_ = classes
        self._keep_trace(run)
        self.n_iter_ = max(self.n_iter_, 1)
        self._adopt(table.layout, run.model)
        return self

    def predict(self, X: Any) -> Any:
        positions = self._most_probable(X)
        return self.classes_[positions]

    @property
    def class_prior_(self) -> Floats:
        self._check_fitted()
        return np.exp(self._components.log_weights)

    def _run(self, table: TrainingTable, count: int, labels: Ints, weights: Floats | None) -> Run[Components]:
        """One pass counts; EM is needed only for missing labels, and for vectors whose cells are counted singly."""
        partly = bool(labels.min() == MISSING)
        rows = table.rows(count, weights, labels, passes=partly)
        clustered = rows.sum(functools.partial(_labelled_sums, count))
        if not clustered.counts.any():
            raise DataError("no row has both a label and a weight above zero")
        overall = table.overall(rows.sum(all_in_one) if partly else _pooled(clustered), weights)
        vectors = [block for block in table.layout.blocks if block.is_vector]
        if faults := table.faults(overall):  # a column that is empty or constant says nothing of the class
            for column in faults.keys() & {column for block in vectors for column in block.columns}:
                raise faults[column]
            table.layout = table.layout.without(faults)
            return self._run(table, count, labels, weights)
        maximiser = Maximiser(table.layout.blocks, overall, clustered, self.smoothing)
        start = maximiser.first_components(clustered, soft=partly or clustered.guessed)
        if not (partly or clustered.guessed):
            return Run(start, [], True)
        overall.log_carrier = rows.sum(weighted_carrier)
        return run_em(functools.partial(maximiser.step, rows), start, self.max_iter, self.tol)

    def _restore(self, state: Mapping[str, Any]) -> None:
        super()._restore(state)
        if self.classes_.shape != self.class_prior_.shape:
            raise ModelError("there must be a class for each component")


def _labelled_sums(count: int, chunk: Chunk) -> Sums:
    return chunk.first_sums(count, chunk.labels)


def _pooled(sums: Sums) -> Sums:
    return Sums(0.0, sums.counts.sum(keepdims=True), [statistics.pooled()[None] for statistics in sums.statistics])
