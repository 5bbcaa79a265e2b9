"""A data frame as the state codes of a model's variables, and codes as a frame."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from sepset.data.cells import codes_of, match_columns, spelt_like
from sepset.data.kinds import Cells, wrapped
from sepset.model.labels import Label, LabelIndex
from sepset.model.networks import Network
from sepset.model.variable import Name, Variable
from sepset.runtime.arrays import MISSING
from sepset.runtime.errors import DataError
from sepset.runtime.threads import parallel_map

OnFault = Literal["error", "missing"]
Column = NDArray[np.signedinteger]

UNKNOWN_ADVICE = "To take such cells as empty, set on_unknown to 'missing'."
_THREADED_ROWS = 4000
_MOST_NAME_COMPARISONS = 250_000


def check_choice(name: str, choice: OnFault) -> None:
    if choice not in ("error", "missing"):
        raise DataError(f"{name} must be 'error' or 'missing', not {choice!r}")


class CodedFrame:
    """A frame's columns as codes, by the position of their variable. Other columns are passed over."""

    def __init__(self, model: Network, frame: Any, on_unknown: OnFault, unread: Collection[int] = ()) -> None:
        check_choice("on_unknown", on_unknown)
        self._model = model
        self.frame = wrapped(frame)
        self.length = len(frame)
        self._places = match_columns(model, self.frame.names)
        self._refuse_overlooked_variables({*self._places, *unread})
        read = [position for position in self._places if position not in unread]
        # Arrow and Polars let go of the GIL while they find a column's distinct values.
        encoded = parallel_map(self._encode, read) if self.length > _THREADED_ROWS else map(self._encode, read)
        self.columns: dict[int, Column] = {}
        for position, (codes, fault) in zip(read, encoded, strict=True):
            if fault and on_unknown == "error":
                raise DataError(fault)
            self.columns[position] = codes

    def evidence(self, row: int) -> dict[Name, Label]:
        cells = ((self._model.scope[position], codes[row]) for position, codes in self.columns.items())
        return {variable.name: variable.states[code] for variable, code in cells if code != MISSING}

    def with_states(self, completed: Mapping[int, Column]) -> Any:
        """The frame with the given variables' missing cells filled in. Every other cell keeps its value."""
        changed = {}
        for position, codes in completed.items():
            positions, values = self._cells(self._places[position])
            given = self.columns[position] != MISSING
            example = values[positions[given.argmax()]] if given.any() else None
            fillings = [spelt_like(example, state) for state in self._model.scope[position].states]
            picks = np.where(given | (codes == MISSING), positions, len(values) + codes)
            changed[self._places[position]] = Cells(picks, values + fillings)
        return self.frame.replaced(changed)

    def _cells(self, column: int) -> Cells:
        try:
            return self.frame.cells(column)
        except (TypeError, NotImplementedError):
            name = self.frame.names[column]
            raise DataError(f"the column {name!r} holds cells that are not single values of a usual type") from None

    def _encode(self, position: int) -> tuple[Column, str]:
        """The codes, with MISSING for a cell that is no state, and a message about any such cells."""
        variable, column = self._model.scope[position], self._places[position]
        positions, values = self._cells(column)
        codes, errors = codes_of(variable, values)
        encoded: Any = np.array([*codes, MISSING], np.int8 if len(variable) < 127 else np.int32).take(positions)
        if not errors or not len(rows := np.flatnonzero(np.isin(positions, list(errors)))):
            return encoded, ""
        others = f" The column has {len(rows) - 1:,} more such cells." if len(rows) > 1 else ""
        return encoded, (
            f"{self.frame.place(rows[0])}, column {self.frame.names[column]!r}: {errors[positions[rows[0]]]}{others} "
            + UNKNOWN_ADVICE
        )

    def _refuse_overlooked_variables(self, settled: set[int]) -> None:
        """A variable is not taken as unobserved if the index holds it, or a column that looks like it does."""
        absent = LabelIndex((name for at, name in enumerate(self._model.variables) if at not in settled), "names")
        for name in self.frame.index_names:
            if absent.matches(name, loose=True):
                raise DataError(f"{name!r} is in the frame's index; reset_index() makes it a column, to be read")
        spare = sorted(set(range(len(self.frame.names))) - set(self._places.values()))
        for column in spare if len(spare) * len(absent.labels) <= _MOST_NAME_COMPARISONS else ():
            for name in absent.nearest(self.frame.names[column], cutoff=0.8)[:1]:
                codes, errors = codes_of(self._model.scope[self._model.index.exact[name]], self._cells(column).values)
                if sum(code != MISSING for code in codes) >= max(len(errors), 1):
                    raise DataError(
                        f"the column {self.frame.names[column]!r} names no variable, but looks like {name!r}; "
                        "rename it if it is that, and drop it if it is not"
                    )


def labelled_frame(variables: Sequence[Variable], codes: Column) -> pd.DataFrame:
    """A pandas frame from a row of codes for each variable. Text is categorical; numbers and bools are plain."""
    columns: dict[Name, Any] = {}
    text_types: dict[tuple[Label, ...], pd.CategoricalDtype] = {}
    for variable, column in zip(variables, codes, strict=True):
        kinds = set(map(type, variable.states))
        if kinds == {str}:
            if variable.states not in text_types:
                text_types[variable.states] = pd.CategoricalDtype(list(variable.states))
            columns[variable.name] = pd.Categorical.from_codes(
                column, dtype=text_types[variable.states], validate=False
            )
        else:
            columns[variable.name] = np.array(variable.states, None if len(kinds) == 1 else object).take(column)
    return pd.DataFrame(columns, copy=False)
