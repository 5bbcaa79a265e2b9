"""A data frame as the state codes and numbers of a model's variables, and those as a frame."""

import functools
from collections.abc import Collection, Mapping, Sequence
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from sepset.data.cells import codes_of, match_columns, spelt_like
from sepset.data.column import Column, Fault
from sepset.data.kinds import Cells, wrapped
from sepset.data.numerals import DOUBT_ADVICE
from sepset.model.labels import Label, LabelIndex, label_array
from sepset.model.networks import Network
from sepset.model.variable import Name, Variable
from sepset.runtime.arrays import MISSING, Floats
from sepset.runtime.errors import DataError
from sepset.runtime.threads import parallel_map

OnFault = Literal["error", "missing"]
States = NDArray[np.signedinteger]

UNKNOWN_ADVICE = "To take such cells as empty, set on_unknown to 'missing'."
THREADED_ROWS = 4000
_MOST_NAME_COMPARISONS = 250_000


def check_choice(name: str, choice: OnFault) -> None:
    if choice not in ("error", "missing"):
        raise DataError(f"{name} must be 'error' or 'missing', not {choice!r}")


def read_column(column: Column, variable: Variable, on_unknown: OnFault, advice: str = UNKNOWN_ADVICE) -> NDArray[Any]:
    """A discrete variable's codes, or a continuous one's numbers."""
    fault: Fault | None
    cells, fault = column.codes(variable) if variable.states else column.finite_numbers()
    if fault and on_unknown == "error":
        raise DataError(
            fault.message(f"{column.frame.place(fault.row)}, column {column.name!r}")
            + ("" if DOUBT_ADVICE in fault.cause else f" {advice}")
        )
    return cells


class CodedFrame:
    """A frame's columns as codes and as `values`, by the position of their variable. Other columns are passed over."""

    def __init__(self, model: Network, frame: Any, on_unknown: OnFault, unread: Collection[int] = ()) -> None:
        check_choice("on_unknown", on_unknown)
        self._model = model
        self.frame = wrapped(frame)
        self.length = len(frame)
        places = find_columns(
            model, [Column(self.frame, at, model.missing) for at in range(len(self.frame.names))], unread
        )
        self._sources = {position: column for position, column in places.items() if position not in unread}

        def read(position: int) -> NDArray[Any]:
            return read_column(self._sources[position], model.scope[position], on_unknown)

        # Arrow and Polars let go of the GIL while they find a column's distinct values.
        found = parallel_map(read, self._sources) if self.length > THREADED_ROWS else map(read, self._sources)
        self.columns: dict[int, States] = {}
        self.values: dict[int, Floats] = {}
        for position, cells in zip(self._sources, found, strict=True):
            (self.columns if model.scope[position].states else self.values)[position] = cells

    def evidence(self, row: int) -> dict[Name, Label]:
        """Of the discrete variables."""
        cells = ((self._model.scope[position], codes[row]) for position, codes in self.columns.items())
        return {variable.name: variable.states[code] for variable, code in cells if code != MISSING}

    def filled(self, states: Mapping[int, States], values: Mapping[int, Floats]) -> Any:
        """The frame with the given variables' missing cells filled in. Every other cell keeps its value."""
        changed: dict[int, Cells | Floats] = {self._sources[at].position: numbers for at, numbers in values.items()}
        for position, codes in states.items():
            positions, cells = self._sources[position].cells
            given = self.columns[position] != MISSING
            example = cells[positions[given.argmax()]] if given.any() else None
            fillings = [spelt_like(example, state) for state in self._model.scope[position].states]
            picks = np.where(given | (codes == MISSING), positions, len(cells) + codes)
            changed[self._sources[position].position] = Cells(picks, cells + fillings)
        return self.frame.replaced(changed)


def find_columns(model: Network, columns: Sequence[Column], unread: Collection[int] = ()) -> dict[int, Column]:
    """Each variable's column. One is not taken as unobserved if the index holds it, or a column that looks like it."""
    places = match_columns(model, [column.name for column in columns])
    settled = {*places, *unread}
    absent = LabelIndex((name for at, name in enumerate(model.variables) if at not in settled), "names")
    for name in columns[0].frame.index_names:
        if absent.matches(name, loose=True):
            raise DataError(f"{name!r} is in the frame's index; reset_index() makes it a column, to be read")
    spare = [columns[at] for at in sorted(set(range(len(columns))) - set(places.values()))]
    for column in spare if len(spare) * len(absent.labels) <= _MOST_NAME_COMPARISONS else ():
        for name in absent.nearest(column.name, cutoff=0.8)[:1]:
            if _could_hold(column, model.scope[model.index.exact[name]]):
                raise DataError(
                    f"the column {column.name!r} names no variable, but looks like {name!r}; "
                    "rename it if it is that, and drop it if it is not"
                )
    return {position: columns[at] for position, at in places.items()}


def _could_hold(column: Column, variable: Variable) -> bool:
    if not variable.states:
        numbers, fault = column.numbers()
        return bool(np.count_nonzero(~np.isnan(numbers)) >= (fault.cells if fault else 1))
    codes, errors = codes_of(variable, column.cells.values, column.frame.decimal)
    return sum(code != MISSING for code in codes) >= max(len(errors), 1)


def labelled_frame(variables: Sequence[Variable], cells: Sequence[Any] | States) -> pd.DataFrame:
    """A pandas frame from each variable's codes or numbers. Text is categorical; numbers and bools are plain."""
    columns: dict[Name, Any] = {}
    for variable, column in zip(variables, cells, strict=True):
        kinds = set(map(type, variable.states))
        if not kinds:
            columns[variable.name] = column
        elif kinds == {str}:
            columns[variable.name] = pd.Categorical.from_codes(
                column, dtype=_text_type(variable.states), validate=False
            )
        else:
            columns[variable.name] = label_array(variable.states).take(column)
    return pd.DataFrame(columns, copy=False)


@functools.lru_cache(256)
def _text_type(states: tuple[Label, ...]) -> pd.CategoricalDtype:
    return pd.CategoricalDtype(list(states))
