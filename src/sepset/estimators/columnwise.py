"""Estimators whose components each have a member of a family for every column."""

import math
import warnings
from collections.abc import Collection, Mapping
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from sepset.data.estimator_input import Columns
from sepset.data.frames import OnFault, check_choice
from sepset.estimators.base import Estimator
from sepset.families import Categorical, Multinomial
from sepset.learning.chunks import Components, Part
from sepset.learning.layout import Block, Layout
from sepset.learning.maximisation import Overall
from sepset.model.variable import Variable
from sepset.runtime.arrays import Floats, Ints
from sepset.runtime.errors import ModelError, listing


class Columnwise(Estimator):
    _takes_missing_cells: ClassVar[bool] = True
    _layout: Layout
    _components: Components
    on_unknown: OnFault

    def _part(self, X: Any, targets: Collection[int] = ()) -> tuple[Columns, Part]:
        self._check_fitted()
        check_choice("on_unknown", self.on_unknown)
        table, count = self._columns(X, self._layout.left_out, targets, least_rows=0), len(self._components.log_weights)
        return table, Part(self._layout.blocks, self._layout.encode(table, self.on_unknown), table.length, count)

    def _drawn_rows(self, picks: Ints, generator: np.random.Generator) -> Any:
        """A row from each of the picked components, in a pandas frame if the columns have names."""
        layout, counts = self._layout, np.bincount(picks, minlength=len(self._components.log_weights))
        order = np.argsort(picks, kind="stable").argsort()
        columns: dict[int, Any] = {}
        for block, members in zip(layout.blocks, self._components.members, strict=True):
            drawn = np.concatenate([members[at].sample(count, generator) for at, count in enumerate(counts)])[order]
            for column, values in zip(block.columns, drawn.T, strict=True):
                columns[column] = layout.labels(column, values) if column in layout.variables else values
        if layout.names is not None:
            return pd.DataFrame({layout.name(column): columns[column] for column in sorted(columns)})
        cells = [columns.get(column, np.full(len(picks), math.nan)) for column in range(layout.width)]
        numeric = all(values.dtype.kind in "fiub" for values in cells)
        return np.stack(cells, axis=1, dtype=None if numeric else object)

    def _covariances(self) -> Floats:
        """A matrix for each component, over the columns of numbers."""
        variances = self._by_numeric_column("variance")
        matrices, numeric = variances[:, :, None] * np.eye(variances.shape[1]), self._numeric_columns()
        for block, members in zip(self._layout.blocks, self._components.members, strict=True):
            if block.is_vector:
                at = np.searchsorted(numeric, block.columns)
                matrices[:, at[:, None], at] = members.covariance
        return matrices

    def _numeric_columns(self) -> list[int]:
        self._check_fitted()
        return [column for column in self._layout.columns if column not in self._layout.variables]

    def _by_numeric_column(self, moment: str) -> Floats:
        numeric = self._numeric_columns()
        values = np.empty((len(self._components.log_weights), len(numeric)))
        for block, members in zip(self._layout.blocks, self._components.members, strict=True):
            if block.columns[0] not in self._layout.variables:
                values[:, np.searchsorted(numeric, block.columns)] = getattr(members, moment)
        return values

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


def warn_of_held(layout: Layout, components: Components, noun: str = "component") -> None:
    held: set[int] = set()
    columns: list[int] = []
    for block, flags in zip(layout.blocks, components.held, strict=True):
        if flags is not None and not block.family.support.discrete:
            held.update(np.nonzero(flags)[0].tolist())
            columns += block.columns if block.is_vector else np.array(block.columns)[flags.any(axis=0)].tolist()
    if held:
        warnings.warn(
            f"The {noun}{'s' * (len(held) > 1)} {listing(sorted(held))} had too few distinct values in the column "
            f"{listing(map(layout.name, sorted(columns)))} for a spread, and was given one typical row more.",
            stacklevel=3,
        )


def finished(components: Components, overall: Overall) -> Components:
    """Variational weights sum to less than 1; and counts of any total are to be sampled with their mean total."""
    members = list(components.members)
    for at, statistics in enumerate(overall.sums.statistics):
        if isinstance(members[at], Multinomial) and members[at].any_total:
            members[at] = Multinomial(max(round(statistics.mean.sum()), 1), members[at].probabilities, any_total=True)
    return Components(components.log_weights - np.logaddexp.reduce(components.log_weights), members, [])
