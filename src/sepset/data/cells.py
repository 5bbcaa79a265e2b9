"""Which column holds which variable, and which state a cell means."""

import math
from collections.abc import Sequence
from typing import Any

from sepset.data.numerals import MISSING_MARKS, NO_MEASUREMENT, NO_NUMBER, DecimalMark, doubt_about, numbers_of
from sepset.model.labels import Label, LabelIndex, as_number, plain
from sepset.model.networks import Network
from sepset.model.variable import Variable
from sepset.runtime.arrays import MISSING
from sepset.runtime.errors import DataError, UnknownLabel, listing


def match_columns(model: Network, names: Sequence[Any]) -> dict[int, int]:
    """The column of each variable that has one. Letter case and spaces count only where they must."""
    columns: dict[int, int] = {}
    for column, name in enumerate(names):
        matches = model.index.matches(name, loose=True) or model.index.matches(str(name))
        if len(matches) > 1:
            raise DataError(f"the column {name!r} is ambiguous. {model.index.advice(name, 'variables', loose=True)}")
        for position in matches:
            if columns.setdefault(position, column) != column:
                both = f"{names[columns[position]]!r} and {name!r}"
                raise DataError(f"the columns {both} both name the variable {model.variables[position]!r}")
    if not columns:
        raise DataError(
            f"no column names a variable of the model. The columns are {listing(names) or 'none'}; "
            f"the variables are {listing(model.variables)}."
        )
    return columns


def column_position(index: LabelIndex, name: Any) -> int:
    if len(found := index.matches(name, loose=True)) != 1:
        raise DataError(f"{name!r} is no column. {index.advice(name, 'columns', loose=True)}")
    return found[0]


def column_index(names: Sequence[Label] | None, width: int = 0) -> LabelIndex:
    """Columns without names go by their position."""
    return LabelIndex(range(width) if names is None else names, "columns")


def codes_of(
    variable: Variable,
    cells: Sequence[Any],
    decimal: DecimalMark = DecimalMark(),  # noqa: B008
) -> tuple[list[int], dict[int, str]]:
    """The code of each of a column's distinct cells; and, by position, why some are no state."""
    exact = variable.index.exact
    if all(type(cell) in (str, int) and cell in exact for cell in cells):
        return [exact[cell] for cell in cells], {}
    codes, errors = [], {}
    for place, (cell, number) in enumerate(zip(map(plain, cells), numbers_of(cells, decimal), strict=True)):
        try:
            codes.append(_code_of(variable, cell, number))
        except UnknownLabel as error:
            codes.append(MISSING)
            errors[place] = str(error)
    return codes, errors


def _code_of(variable: Variable, cell: object, number: float | None) -> int:
    if cell is None or (isinstance(cell, float) and math.isnan(cell)):
        return MISSING
    if not isinstance(cell, str):
        return variable.position(cell)
    if variable.index.matches(cell, loose=True):
        return variable.position(cell, loose=True)
    counts = type(variable.states[0]) in (int, float) and type(variable.states[-1]) in (int, float)
    if cell.strip().casefold() in (NO_MEASUREMENT if variable.edges else NO_NUMBER if counts else MISSING_MARKS):
        return MISSING
    if variable.edges and number is None:
        raise UnknownLabel(doubt_about(cell) or f"{cell!r} is neither a number nor a bin of {variable.name!r}.")
    numeric = number is not None and (variable.edges or variable.index.matches(number))
    return variable.position(number if numeric else cell, loose=True)


def spelt_like(example: object, state: Label) -> Label:
    """The state in the type of a column's cells, where it has such a spelling: "2" among floats is 2.0."""
    if isinstance(example, str):
        return str(state)
    if isinstance(example, bool):
        return {"true": True, "false": False}.get(str(state).lower(), state)
    number = as_number(state)
    if number is not None and isinstance(example, int | float) and type(example)(number) == number:
        return type(example)(number)
    return state
