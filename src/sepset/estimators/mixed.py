"""What a mixture and naive Bayes share: weighted components, each with a member of a family for every column."""

import math
from collections.abc import Collection, Mapping
from typing import Any, ClassVar

import numpy as np
from scipy import special

from sepset.data.estimator_input import Columns
from sepset.data.frames import OnFault
from sepset.estimators.base import Estimator
from sepset.families import Categorical, ExponentialFamily
from sepset.learning.choice import takes_sparse_rows
from sepset.learning.chunks import Chunk, Components, Part
from sepset.learning.layout import Block, Layout
from sepset.model.variable import Variable
from sepset.runtime.arrays import Floats
from sepset.runtime.errors import DataError, ModelError, listing


class Mixed(Estimator):
    _takes_missing_cells: ClassVar[bool] = True
    _layout: Layout
    _components: Components
    on_unknown: OnFault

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

    def _part(self, X: Any, targets: Collection[int] = ()) -> tuple[Columns, Part]:
        self._check_fitted()
        self._check_parameters()
        table, count = self._columns(X, self._layout.left_out, targets, least_rows=0), len(self._components.log_weights)
        return table, Part(self._layout.blocks, self._layout.encode(table, self.on_unknown), table.length, count)

    def _scores(self, table: Columns, chunk: Chunk) -> Floats:
        scores = chunk.scores(self._components)
        _refuse_impossible_rows(table, chunk, scores.max(axis=0))
        return scores

    def _shares(self, table: Columns, chunk: Chunk) -> Floats:
        shares, log_likelihoods = chunk.posterior(self._components)
        _refuse_impossible_rows(table, chunk, log_likelihoods)
        return shares

    def _adopt(self, layout: Layout, components: Components) -> None:
        self._layout, self._components = layout, Components(components.log_weights, components.members, [])
        self._finish_fit(layout.names, layout.width)

    def _state(self) -> dict[str, Any]:
        state = super()._state()
        blocks = zip(self._layout.blocks, self._components.members, strict=True)
        return state | {
            "log_weights": self._components.log_weights,
            "blocks": [{"columns": list(block.columns), "members": members} for block, members in blocks],
            "left_out": sorted(self._layout.left_out),
            "states": {column: list(variable.states) for column, variable in self._layout.variables.items()},
        }

    def _restore(self, state: Mapping[str, Any]) -> None:
        super()._restore(state)
        log_weights = np.array(state["log_weights"], np.float64)
        if log_weights.ndim != 1 or not abs(np.exp(log_weights).sum() - 1) < 1e-6:
            raise ModelError("the components' weights must sum to 1")
        layout, batches = Layout(self._names, self.n_features_in_, [], {}), []
        states = state["states"]
        for entry in state["blocks"]:
            members, columns = entry["members"], entry["columns"]
            length = getattr(members.support, "length", None)
            if (*members.batch_shape, length)[:2] != (len(log_weights), len(columns)) or len(
                members.batch_shape
            ) != 2 - members.support.rank:
                raise ModelError(f"the members for the columns {listing(columns)} have the wrong shape")
            for column in columns if isinstance(members, Categorical) else ():
                layout.variables[column] = Variable(layout.name(column), states[column])
                if len(layout.variables[column]) != len(members.states):
                    raise ModelError(f"column {column} needs {len(members.states)} states")
            layout.blocks.append(Block(members[(0,) * len(members.batch_shape)], columns))
            batches.append(members)
        columns = sorted([*layout.columns, *state["left_out"]])
        if len(columns) != layout.width or columns != list(range(layout.width)):
            raise ModelError("each column must be in one block, or be left out")
        self._adopt(layout, Components(log_weights, batches, []))


def _refuse_impossible_rows(table: Columns, chunk: Chunk, highest: Floats) -> None:
    if not highest.min(initial=0) > -math.inf:
        row = chunk.span.start + int(np.argmin(highest > -math.inf))
        raise DataError(
            f"{table.place(row)} is impossible under every component: it has an outcome that the training rows "
            "lacked, which smoothing above 0 allows, or a number far too large"
        )
