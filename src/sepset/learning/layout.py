"""Which family models which columns, and a table's cells in the form that each family takes."""

import dataclasses
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from sepset.data.estimator_input import Columns
from sepset.data.frames import OnFault
from sepset.families.base import ExponentialFamily
from sepset.families.categorical import Categorical
from sepset.model.labels import Label
from sepset.model.variable import Variable
from sepset.runtime.errors import DataError, listing
from sepset.runtime.sparse import is_sparse


@dataclasses.dataclass
class Block:
    """One vector's cells, or independent columns of one family. Columns of labels hold their states' positions."""

    family: Any
    columns: Sequence[int]

    @property
    def is_vector(self) -> bool:
        return bool(self.family.support.rank)

    @property
    def size(self) -> int:
        """About how many numbers one component has for these columns."""
        return int(
            len(self.columns) * (1 if self.is_vector else self.family.free_parameters) + self.family.free_parameters
        )


@dataclasses.dataclass
class Layout:
    """A column that is in no block is left out."""

    names: list[Label] | None
    width: int
    blocks: list[Block]
    variables: dict[int, Variable]  # of the columns that hold labels

    @property
    def columns(self) -> list[int]:
        return sorted(column for block in self.blocks for column in block.columns)

    @property
    def left_out(self) -> set[int]:
        if sum(len(block.columns) for block in self.blocks) == self.width:
            return set()
        return set(range(self.width)).difference(self.columns)

    def name(self, column: int) -> Any:
        return column if self.names is None else self.names[column]

    def without(self, columns: Collection[int]) -> "Layout":
        """No column may be part of a vector."""
        blocks = [Block(block.family, [at for at in block.columns if at not in columns]) for block in self.blocks]
        variables = {column: variable for column, variable in self.variables.items() if column not in columns}
        return Layout(self.names, self.width, [block for block in blocks if block.columns], variables)

    def encode(self, table: Columns, on_unknown: OnFault) -> list[tuple[Any, bool]]:
        """Each block's rows, and whether none of their cells is missing."""
        return [self._encoded(block, table, on_unknown) for block in self.blocks]

    def labels(self, column: int, positions: Any) -> Any:
        return Categorical(states=self.variables[column].states).labels(positions)

    def by_column(self, members: Sequence[ExponentialFamily]) -> dict[Any, ExponentialFamily]:
        """Each column's batch of members, by its name. A vector goes by the tuple of its columns' names."""
        found: dict[int, tuple[Any, Any]] = {}
        for block, batch in zip(self.blocks, members, strict=True):
            if block.is_vector:
                found[block.columns[0]] = tuple(map(self.name, block.columns)), batch
                continue
            for at, column in enumerate(block.columns):
                member: Any = batch[:, at]
                if column in self.variables:
                    member = Categorical(member.probabilities, self.variables[column].states)
                found[column] = self.name(column), member
        return dict(found[column] for column in sorted(found))

    def _encoded(self, block: Block, table: Columns, on_unknown: OnFault) -> tuple[Any, bool]:
        family = block.family
        if isinstance(family, Categorical):
            if table.is_matrix_of_numbers and all(self.variables[at].states == family.states for at in block.columns):
                rows: Any = table.numbers(block.columns)  # the labels are their own positions
                outside, missing = family.support.survey(rows)
                if not outside:
                    return rows, not missing
            rows = np.stack([table.positions(at, self.variables[at], on_unknown) for at in block.columns], axis=1)
            return rows, not np.isnan(rows).any()
        rows = table.numbers(block.columns, family.takes_sparse_rows and getattr(family.support, "total", None) is None)
        cells = getattr(family.support, "cells", family.support)
        if is_sparse(rows):
            if not cells.survey(rows.data)[0]:
                return rows, True
            entry = cells.outside(rows.data).argmax()
            row, at = np.searchsorted(rows.indptr, entry, side="right") - 1, rows.indices[entry]
        else:
            outside, missing = family.support.survey(rows)
            if not outside:
                return rows, not missing
            if not cells.outside(rows).any():
                row, names = family.support.outside(rows).argmax(), listing(map(self.name, block.columns))
                raise DataError(
                    f"{table.place(row)}: the columns {names} sum to {np.nansum(rows[row]):g}, which is outside "
                    f"the support of {type(family).__name__}: {family.support}"
                )
            row, at = np.argwhere(cells.outside(rows))[0]
        raise DataError(
            f"{table.place(int(row), block.columns[at])}: {rows[row, at]:g} is outside the support of "
            f"{type(family).__name__}: {cells}"
        )
