"""Numbers as people write them: with a decimal comma, marks between thousands, a currency or a percent sign."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from sepset.model.labels import as_number, plain

_SHEET_ERRORS = {"#n/a", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"}
NEVER_LABELS = frozenset({"", "?", "nan", "<na>", "\\n", *_SHEET_ERRORS})
MISSING_MARKS = NEVER_LABELS | {"na", "n/a", "null"}  # in any column, unless a model's variable has such a state
NO_NUMBER = MISSING_MARKS | {"-", "--", "\N{EN DASH}", "\N{EM DASH}", ".", "n.a.", "missing", "unknown"}
NO_MEASUREMENT = NO_NUMBER | {"none"}  # among counts it may mean zero
DOUBT_ADVICE = "Say which mark is that of decimals (decimal)."
EITHER = "either"  # as a table's decimal mark: it is separated by semicolons, and no cell tells
_CODE = re.compile(r"0\d+")
_ORNAMENT = re.compile(r"^([+-]?)[$€£¥]\s?|\s?[$€£¥%]$")
_DOUBTFUL = re.compile(r"[+-]?[1-9]\d{0,2}([,.])\d{3}")
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}([,.'\s])\d{3}(?:\1\d{3})*(?:(?!\1)([,.])\d+)?")
_DECIMAL = re.compile(r"[+-]?\d*([,.])\d+(?:[eE][+-]?\d+)?")
_UNITS = frozenset("$€£¥%")
_IN_BRACKETS = re.compile(r"^\((.*\d.*)\)$")  # as accountants write a loss
_OTHER_MARK = {",": ".", ".": ","}
_FEW_NUMBERS = 10


class DecimalMark(NamedTuple):
    """What a table as a whole says of its numbers."""

    mark: str = ""
    stated: bool = False  # by the user, and not only by the look of other cells


def numbers_of(cells: Sequence[Any], decimal: DecimalMark = DecimalMark()) -> list[float | None]:  # noqa: B008
    """What each of a column's distinct cells spells: a number, NaN for a mark of a missing cell, or else None.

    In `1,234` and `1.234` the mark may be of decimals or of thousands. The column's other cells decide, or the table's.
    """
    texts = [_bare(cell) if isinstance(cell, str) else None for cell in cells]
    decimals, groups = _marks_of_column([cell for cell in cells if isinstance(cell, str)], decimal)
    mixed_units = len(units_in(cells)) > 1

    def number_of(cell: object, text: str | None) -> float | None:
        if text is None:
            return math.nan if cell is None else as_number(plain(cell))
        if mixed_units and units_in([cell]):
            return None
        if doubtful := _DOUBTFUL.fullmatch(text):
            if doubtful[1] in groups - decimals:
                return as_number(text.replace(doubtful[1], ""))
            return as_number(text.replace(",", ".")) if decimals == {doubtful[1]} else None
        if grouped := _GROUPED.fullmatch(text):
            text = text.replace(grouped[1], "")
        return math.nan if text.casefold() in NO_MEASUREMENT else as_number(text.replace(",", "."))

    return list(map(number_of, cells, texts))


def _marks_of_column(cells: list[str], table: DecimalMark) -> tuple[set[str], set[str]]:
    """The marks of decimals, and of thousands."""
    decimals, groups = marks_in(cells)
    if table.stated or (table.mark in _OTHER_MARK and not decimals and not groups):
        return {table.mark}, {_OTHER_MARK[table.mark]}
    if decimals or groups:
        return decimals or {_OTHER_MARK[mark] for mark in groups}, groups
    if units_in(cells) & {"$", "£"}:
        return {"."}, {","}
    # Beside 500 and 900, 2.979 is likelier to be thousands than not.
    whole = [text for text in map(_bare, cells) if text.isdecimal()]
    return set() if table.mark == EITHER or (whole and all(len(text) == 3 for text in whole)) else {"."}, set()


def units_in(cells: Iterable[Any]) -> set[str]:
    return {unit for cell in cells if isinstance(cell, str) for unit in _UNITS.intersection(cell)}


def marks_in(texts: Iterable[str]) -> tuple[set[str], set[str]]:
    """The marks that some text surely uses for decimals, and those that some surely uses between thousands."""
    decimals, groups = set(), set()
    for text in map(_bare, texts):
        if ("," in text or "." in text) and not _DOUBTFUL.fullmatch(text):
            if found := _DECIMAL.fullmatch(text):
                decimals.add(found[1])
            elif found := _GROUPED.fullmatch(text):
                groups.add(found[1])
                decimals.add(found[2])
    return decimals & _OTHER_MARK.keys(), groups & _OTHER_MARK.keys()


def doubt_about(cell: object) -> str:
    """Why a cell that looks like a number was not read as one; or else nothing."""
    doubtful = isinstance(cell, str) and _DOUBTFUL.fullmatch(_bare(cell))
    return f"the {doubtful[1]!r} in {cell!r} could mark decimals or thousands. {DOUBT_ADVICE}" if doubtful else ""


def has_digit(cell: object) -> bool:
    return any(map(str.isdigit, str(cell)))


def is_code(cell: object) -> bool:
    """Digits with a leading zero, such as a postal code, are a label."""
    return isinstance(cell, str) and bool(_CODE.fullmatch(cell.strip()))


def spell_numbers(cells: Mapping[Any, int]) -> bool:
    """A few other texts among many numbers are mistakes, to be named when the column is read."""
    numbers = numbers_of(list(cells))
    good = sum(number is not None and number == number for number in numbers)
    odd = [cell for cell, number in zip(cells, numbers, strict=True) if number is None]
    doubtful = sum(bool(doubt_about(cell)) for cell in odd)
    if any(map(is_code, cells)) or not good + doubtful:
        return False
    return len(odd) == doubtful or good + doubtful > max(_FEW_NUMBERS, 4 * (len(odd) - doubtful))


def _bare(cell: str) -> str:
    text = cell.strip()
    if text[:1].isdigit() and text[-1].isdigit():
        return text
    return _ORNAMENT.sub(r"\1", _IN_BRACKETS.sub(r"-\1", text).replace("\N{MINUS SIGN}", "-")) or text
