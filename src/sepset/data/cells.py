"""Which column holds which variable, and which state a cell means."""

import math
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from sepset.model.labels import Label, as_number, plain
from sepset.model.networks import Network
from sepset.model.variable import Variable
from sepset.runtime.arrays import MISSING
from sepset.runtime.errors import DataError, UnknownLabel, listing

_MISSING_MARKS = {"", "?", "na", "n/a", "#n/a", "nan", "null", "<na>"}  # unless the variable has such a state
_DECIMAL_COMMA = re.compile(r"[+-]?\d+,\d+")
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}([,.])\d{3}")


def match_columns(model: Network, names: Sequence[Any]) -> dict[int, int]:
    """The column of each variable that has one. Letter case and spaces count only where they must."""
    columns: dict[int, int] = {}
    for column, name in enumerate(names):
        matches = model.index.matches(name, loose=True)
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


def codes_of(variable: Variable, cells: Sequence[Any]) -> tuple[list[int], dict[int, str]]:
    """The code of each of a column's distinct cells; and, by position, why some are no state."""
    if variable.edges and set(map(type, cells)) == {float}:  # a measured column has as many values as rows
        numbers = np.array(cells)
        if variable.edges[0] <= numbers.min() and numbers.max() <= variable.edges[-1]:
            return variable.bins(numbers).tolist(), {}
    texts = [cell.strip() for cell in cells if isinstance(cell, str)] if variable.edges else []
    # A comma before three digits is always in doubt; a point only in a column that also has decimal commas.
    doubtful = ",." if any(map(_DECIMAL_COMMA.fullmatch, texts)) else ","
    codes, errors = [], {}
    for number, cell in enumerate(cells):
        try:
            codes.append(_code_of(variable, cell, doubtful))
        except UnknownLabel as error:
            codes.append(MISSING)
            errors[number] = str(error)
    return codes, errors


def _code_of(variable: Variable, cell: object, doubtful: str) -> int:
    cell = plain(cell)
    if cell is None or (isinstance(cell, float) and math.isnan(cell)):
        return MISSING
    if isinstance(cell, str) and not variable.index.matches(cell, loose=True):
        text = cell.strip()
        if text.casefold() in _MISSING_MARKS:
            return MISSING
        if (thousands := _THOUSANDS.fullmatch(text)) and thousands[1] in doubtful and variable.edges:
            raise UnknownLabel(f"the {thousands[1]!r} in {text!r} could mark decimals or thousands.")
        if _DECIMAL_COMMA.fullmatch(text) and not thousands:
            number = text.replace(",", ".")
            cell = number if variable.edges or variable.index.matches(number) else cell
    return variable.position(cell, loose=True)


def numbers_of(cells: Sequence[Any]) -> list[float | None]:
    """What each of a column's distinct cells spells: a number, NaN for a mark of a missing cell, or else None."""
    texts = [cell.strip() for cell in cells if isinstance(cell, str)]
    commas = [text for text in texts if _DECIMAL_COMMA.fullmatch(text)]
    # One comma that cannot mark thousands settles them all, unless points are about as well.
    decimal_commas = not all(map(_THOUSANDS.fullmatch, commas)) and not any("." in text for text in texts)

    def number_of(cell: object) -> float | None:
        if isinstance(cell, str):
            if (text := cell.strip()).casefold() in _MISSING_MARKS:
                return math.nan
            cell = text.replace(",", ".") if decimal_commas else text
        return math.nan if cell is None else as_number(plain(cell))

    return list(map(number_of, cells))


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
