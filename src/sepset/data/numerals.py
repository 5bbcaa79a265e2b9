"""Numbers as people write them: with a decimal comma, marks between thousands, a currency or a percent sign."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from sepset.model.labels import as_number, plain

# In any column these are missing, unless a model's variable has such a state.
MISSING_MARKS = frozenset({"", "?", "na", "n/a", "#n/a", "nan", "null", "<na>"})
_NO_NUMBER = MISSING_MARKS | {"-", "--", "\N{EN DASH}", "\N{EM DASH}", ".", "n.a.", "none", "missing", "unknown"}
_CODE = re.compile(r"0\d+")
_ORNAMENT = re.compile(r"^([+-]?)[$€£¥]\s?|\s?[$€£¥%]$")
_DOUBTFUL = re.compile(r"[+-]?[1-9]\d{0,2}([,.])\d{3}")
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}([,.'\s])\d{3}(?:\1\d{3})*(?:(?!\1)([,.])\d+)?")
_DECIMAL = re.compile(r"[+-]?\d*([,.])\d+(?:[eE][+-]?\d+)?")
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
    decimals, groups = marks_in(text for text in texts if text)
    if decimal.stated or not (decimals or groups):
        decimals, groups = ({decimal.mark}, {_OTHER_MARK[decimal.mark]}) if decimal.mark else ({"."}, set())
    elif not decimals and len(groups) == 1:
        decimals = {_OTHER_MARK[mark] for mark in groups}

    def number_of(cell: object, text: str | None) -> float | None:
        if text is None:
            return math.nan if cell is None else as_number(plain(cell))
        if doubtful := _DOUBTFUL.fullmatch(text):
            if doubtful[1] in groups - decimals:
                return as_number(text.replace(doubtful[1], ""))
            return as_number(text.replace(",", ".")) if decimals == {doubtful[1]} else None
        if grouped := _GROUPED.fullmatch(text):
            text = text.replace(grouped[1], "")
        return math.nan if text.casefold() in _NO_NUMBER else as_number(text.replace(",", "."))

    return list(map(number_of, cells, texts))


def marks_in(texts: Iterable[str]) -> tuple[set[str], set[str]]:
    """The marks that some text surely uses for decimals, and those that some surely uses between thousands."""
    decimals, groups = set(), set()
    for text in texts:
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
    return f"the {doubtful[1]!r} in {cell!r} could mark decimals or thousands (decimal)." if doubtful else ""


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
    return _ORNAMENT.sub(r"\1", cell.strip().replace("\N{MINUS SIGN}", "-")) or cell.strip()
