"""The states of a column that holds labels, and what a user should know of them."""

import collections
import math
from collections.abc import Mapping
from typing import Any

from sepset.data.numerals import MISSING_MARKS, NEVER_LABELS, NO_NUMBER, has_digit, is_code, numbers_of
from sepset.data.states import states_of
from sepset.data.survey import Survey
from sepset.model.labels import Label, as_number
from sepset.model.variable import Name
from sepset.runtime.errors import listing

_SHOWN = 4


def levels_of(name: Name, cells: Mapping[Any, int], survey: Survey) -> tuple[list[Label], list[str]]:
    """The states, or none if the column is empty; and notes on them."""
    words = {cell: cell.strip().casefold() for cell in cells if isinstance(cell, str)}
    spelt = _spelt_numbers([cell for cell in cells if cell is not None and words.get(cell) not in NO_NUMBER], survey)
    labels: collections.Counter[Any] = collections.Counter()
    for cell, count in cells.items():
        if cell is not None and words.get(cell) not in (NO_NUMBER if spelt else NEVER_LABELS):
            labels[spelt.get(cell, cell)] += count
    states = states_of(labels, f"column {name!r}", quietly=True) if labels.total() else []
    if survey.declared and set(states) <= set(cells):
        states = [cell for cell in cells if cell in states]
    texts = [state for state in states if isinstance(state, str)]
    cases, numbers = collections.Counter(map(str.casefold, texts)), collections.Counter(spelt.values())
    others = [text for text in texts if as_number(text) is None and not survey.declared]  # categories are meant
    remarks = {
        "merged with another spelling": [
            *sorted({label.strip() for label in labels if isinstance(label, str)} - set(texts)),
            *sorted({str(cell).strip() for cell in spelt if numbers[spelt[cell]] > 1} - set(map(str, states))),
        ],
        "kept apart, as letter case may carry meaning": [text for text in texts if cases[text.casefold()] > 1],
        "kept as a label, unless listed as missing": [text for text in others if text.casefold() in MISSING_MARKS],
        "as text among numbers": others if 2 * len(others) < len(states) else [],
    }
    return states, [f"{listing(found, _SHOWN)} {remark}" for remark, found in remarks.items() if found]


def _spelt_numbers(cells: list[Any], survey: Survey) -> dict[Any, Label]:
    """The number of each cell, if all are numbers: a file's 1 and 1.0 are then one state, as in a frame.

    Where 1.1 stands beside 1.10, they are codes.
    """
    if survey.declared or not all(map(has_digit, cells)) or any(map(is_code, cells)):
        return {}
    numbers = [
        number for number in numbers_of(cells, survey.decimal_mark) if number is not None and math.isfinite(number)
    ]
    if len(numbers) < len(cells):
        return {}
    if all(number == int(number) for number in numbers):
        return dict(zip(cells, map(int, numbers), strict=True))
    distinct = len(set(numbers)) == len({str(cell).strip().replace(",", ".") for cell in cells})
    return dict(zip(cells, map(float, numbers), strict=True)) if distinct else {}
