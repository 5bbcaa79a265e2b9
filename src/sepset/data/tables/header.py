"""Which of a table's first lines names its columns."""

import collections
import itertools
from collections.abc import Sequence
from typing import NamedTuple

from sepset.data.numerals import DecimalMark, doubt_about, marks_in, numbers_of
from sepset.model.labels import LabelIndex, as_number
from sepset.model.variable import Name
from sepset.runtime.errors import DataError

SEARCHED_LINES = 100
_ENOUGH_ROWS = 8  # to tell that a column's cells recur

Record = tuple[int, list[str]]  # the line on which it starts, from 1, and its cells


class Options(NamedTuple):
    separator: str | None = None
    header: int | None = None
    sheet: str | int | None = None
    decimal: str | None = None
    names: LabelIndex | None = None  # of a model's variables


class Header(NamedTuple):
    """If the table has none, its columns are numbered from 0, and `line` is that of its first row."""

    line: int
    names: Sequence[Name]
    absent: bool = False


def find_header(records: list[Record], options: Options) -> Header | None:
    """`records` are the first that are not empty. None if no line names one of a model's variables."""
    if not records:
        raise DataError("no header was found: the table is empty")
    if options.header:
        given = [Header(line, cells) for line, cells in records if line == options.header]
        if not given:
            raise DataError(f"line {options.header} is empty, and so cannot be the header")
        return given[0]
    candidates = [number for number, (line, _) in enumerate(records) if line <= SEARCHED_LINES]
    fitting = [number for number in candidates if _fits(records, number)] or [0]
    if options.header == 0:
        return _numbered(records[fitting[0]])
    if (names := options.names) is None:
        return _by_look(records, fitting)
    if any(as_number(name) is not None for name in names.labels):  # any row of numbers could pass for their header
        header = _by_look(records, fitting)
        return header if any(names.matches(name, loose=True) for name in header.names) else None
    named = [n for n in candidates if any(names.matches(cell, loose=True) for cell in records[n][1])]
    return next((Header(*records[number]) for number in [*(n for n in named if n in fitting), *named]), None)


def no_header(options: Options) -> DataError:
    assert options.names is not None
    return DataError(f"no header was found that names a variable. {options.names.advice('', 'variables')}")


def decimal_mark(records: list[Record], options: Options) -> DecimalMark:
    if options.decimal:
        return DecimalMark(options.decimal, stated=True)
    decimals, _ = marks_in({cell.strip() for _, cells in records for cell in cells})
    return DecimalMark(decimals.pop() if len(decimals) == 1 else "")


def notes_on(header: Header, records: list[Record]) -> list[str]:
    titles = sum(line < header.line for line, _ in records)
    notes = [f"passed over {titles} line(s) above the {'first row' if header.absent else 'header'}"] * bool(titles)
    return notes + ["there is no header, so the columns are numbered from 0"] * header.absent


def _fits(records: list[Record], number: int) -> bool:
    """Whether the record is as wide as the rows below it, give or take a last separator, and is no padded title."""
    cells = records[number][1]
    widths = collections.Counter(len(row) for _, row in records[number + 1 :]).most_common(1)
    width = widths[0][0] if widths else len(cells) * (number == 0)
    if len(cells) != width:
        longer = cells if len(cells) > width else records[min(number + 1, len(records) - 1)][1]
        if abs(width - len(cells)) > (len(cells) > 1) or longer[-1].strip():
            return False
    index = len(cells) == 2 and not cells[0].strip()  # pandas and R leave the name of an index empty
    return _filled(cells) >= min(2, _filled_columns(records[number + 1 :][:_ENOUGH_ROWS])) or index


def _filled(cells: list[str]) -> int:
    return sum(map(bool, map(str.strip, cells)))


def _filled_columns(records: list[Record]) -> int:
    return max((_filled(cells) for _, cells in records), default=0)


def _numbered(record: Record) -> Header:
    return Header(record[0], range(len(record[1])), absent=True)


def _by_look(records: list[Record], fitting: list[int]) -> Header:
    """The first line that fills most columns, unless it looks like the rows below it."""
    used = _filled_columns(records)
    first = next((n for n in fitting if 2 * _filled(records[n][1]) > used or used == 2), fitting[0])
    line, cells = records[first]
    like, unlike = _resemblance(records[first:])
    if like > unlike:
        spelt = [as_number(cell.strip()) for cell in cells if cell.strip()]
        if any(type(number) is not int for number in spelt) or len(set(spelt)) < len(spelt):
            return _numbered(records[first])
        if len(spelt) < 3 or any(b != a + 1 for a, b in itertools.pairwise(spelt)):  # type: ignore[operator]
            raise DataError(f"line {line} could be a header or a row: set header to {line}, or to 0 if there is none")
    elif first + 1 in fitting and _is_second_header(records[first + 1 :]):
        below = records[first + 1][0]
        if below == line + 1:
            raise DataError(
                f"the lines {line} and {below} both look like a header. If the first is a title, set header to "
                f"{below}; if the second is a row, set header to {line}; and if it holds units, delete it"
            )
        return Header(*records[first + 1])
    return Header(line, cells)


def _is_second_header(records: list[Record]) -> bool:
    like, unlike = _resemblance(records)
    return not like and 2 * unlike > len(records[0][1]) > 1


def _resemblance(records: list[Record]) -> tuple[int, int]:
    """In how many columns the first record is like the others, and in how many it is not.

    Only columns of numbers, and columns whose cells recur, can tell.
    """
    (_, first), like, unlike = records[0], 0, 0
    rows = [cells for _, cells in records[1:] if abs(len(cells) - len(first)) <= 1]
    # Where tables were pasted together, the header recurs as a whole, and that says nothing.
    columns = zip(*([cells for cells in rows if cells != first] or rows), strict=False)
    for cell, column in zip(map(str.strip, first), columns, strict=False):
        others = collections.Counter(map(str.strip, column))
        texts = [cell, *itertools.islice(others, _ENOUGH_ROWS)]
        own, *numbers = (0.0 if doubt_about(text) else x for text, x in zip(texts, numbers_of(texts), strict=True))
        if own is not None and own != own:
            continue
        if None not in numbers and any(number == number for number in numbers):
            similar = own is not None
        elif len(column) >= max(_ENOUGH_ROWS, 4 * len(others)):
            similar = cell.casefold() in map(str.casefold, others)
        else:
            continue
        like, unlike = like + similar, unlike + (not similar)
    return like, unlike
