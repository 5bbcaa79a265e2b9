"""What a mixture and naive Bayes share: each row comes from one of some weighted components."""

import math
from typing import Any

import numpy as np
from scipy import special

from sepset.data.estimator_input import Columns
from sepset.estimators.columnwise import Columnwise
from sepset.families import ExponentialFamily
from sepset.learning.choice import takes_sparse_rows
from sepset.learning.chunks import Chunk
from sepset.runtime.arrays import Floats
from sepset.runtime.errors import DataError


class Mixed(Columnwise):
    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = takes_sparse_rows(self.family)
        return tags

    @property
    def components_(self) -> dict[Any, ExponentialFamily]:
        """For each column, a batch with a member for each component. A vector goes by the tuple of its columns."""
        self._check_fitted()
        return self._layout.by_column(self._components.members)

    def predict_proba(self, X: Any) -> Floats:
        table, part = self._part(X)
        return np.concatenate(part.map(lambda chunk: self._shares(table, chunk).T))

    def predict_log_proba(self, X: Any) -> Floats:
        table, part = self._part(X)
        return np.concatenate(part.map(lambda chunk: special.log_softmax(self._scores(table, chunk), axis=0).T))

    def _most_probable(self, X: Any) -> Any:
        table, part = self._part(X)
        return np.concatenate(part.map(lambda chunk: self._scores(table, chunk).argmax(axis=0)))

    def _scores(self, table: Columns, chunk: Chunk) -> Floats:
        scores = chunk.scores(self._components)
        _refuse_impossible_rows(table, chunk, scores.max(axis=0))
        return scores

    def _shares(self, table: Columns, chunk: Chunk) -> Floats:
        shares, log_likelihoods = chunk.posterior(self._components)
        _refuse_impossible_rows(table, chunk, log_likelihoods)
        return shares


def _refuse_impossible_rows(table: Columns, chunk: Chunk, highest: Floats) -> None:
    if not highest.min(initial=0) > -math.inf:
        row = chunk.span.start + int(np.argmin(highest > -math.inf))
        raise DataError(
            f"{table.place(row)} is impossible under every component: it has an outcome that the training rows "
            "lacked, which smoothing above 0 allows, or a number far too large"
        )
