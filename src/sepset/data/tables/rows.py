"""Rows of text as frames, with every line accounted for."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from sepset.data.kinds import DECIMAL, ROW_NOUN
from sepset.data.numerals import DecimalMark, has_digit
from sepset.data.tables.header import Header
from sepset.runtime.arrays import Flags, Ints

_FOOTER_ROWS = 12
_TOTAL = re.compile(r"(?i)(grand |sub)?(totals?|totaal|sum|summe|gesamt|average|mean)\W*")
_REMARK = re.compile(r"(?i)(sources?|notes?|quelle)\s*:|[*©]")


class TextRows(NamedTuple):
    cells: Any  # an Arrow table of text
    lines: Ints

    @staticmethod
    def of(rows: Sequence[Sequence[str]], lines: Sequence[int], width: int) -> "TextRows":
        columns = [pa.array(column, pa.string()) for column in (zip(*rows, strict=True) if rows else [()] * width)]
        return TextRows(pa.table(columns, list(map(str, range(width)))), np.array(lines, np.int64))

    def part(self, rows: Ints | Flags) -> "TextRows":
        return TextRows(self.cells.take(np.arange(len(self.lines))[rows]), self.lines[rows])

    def equal_to(self, cells: Iterable[str]) -> Flags:
        equal = np.ones(len(self.lines), np.bool_)
        for column, cell in zip(self.cells.itercolumns(), cells, strict=False):
            if not equal.any():
                break
            equal &= np.asarray(pc.equal(pc.utf8_trim_whitespace(column), cell.strip()))
        return equal


def framed(
    pieces: Iterable[TextRows], header: Header, decimal: DecimalMark, noun: str, notices: list[str]
) -> Iterator[pd.DataFrame]:
    """Empty rows are kept, as cases of which nothing is known, unless they come after the last row with content."""
    width = len(header.names)

    def frame_of(rows: TextRows) -> pd.DataFrame:
        frame: pd.DataFrame = rows.cells.to_pandas(types_mapper=pd.ArrowDtype)
        frame.columns, frame.index = pd.Index(list(header.names), dtype=object), pd.Index(rows.lines)
        frame.attrs = {ROW_NOUN: noun, DECIMAL: list(decimal)}
        return frame

    # A line of few numbers, or one label, may well be a row too.
    distinctive = not header.absent and any(map(str.isalpha, "".join(map(str, header.names)))) and width > 1
    waiting: list[TextRows] = []
    kept: list[Ints] = []
    repeats, found = 0, False
    for rows in _without_footer(pieces, noun, notices):
        if distinctive and (repeated := _repeats(rows, list(map(str, header.names)))).any():
            rows, repeats = rows.part(~repeated), repeats + int(repeated.sum())
        empty = rows.equal_to([""] * width)
        end = 0 if empty.all() else len(empty) - int(empty[::-1].argmin())
        if end:
            kept += [each.lines for each in waiting] + [rows.lines[:end][empty[:end]]]
            yield from map(frame_of, [*waiting, rows if end == len(empty) else rows.part(np.arange(end))])
            waiting, found = [], True
        waiting += [rows.part(np.arange(end, len(empty)))] if end < len(empty) else []
    if not found:
        yield frame_of(TextRows.of([], [], width))
    if waiting:
        notices.append(f"passed over {sum(len(rows.lines) for rows in waiting):,} empty row(s) at the end")
    if kept and len(lines := np.concatenate(kept)):
        notices.append(f"{len(lines):,} row(s) have only empty cells and are kept, the first on {noun} {lines[0]}")
    if repeats:
        notices.append(f"passed over {repeats:,} repeat(s) of the header")


def _repeats(rows: TextRows, names: list[str]) -> Flags:
    """The rows that equal the header, unless its cells are labels too, as `milk` is beside `no milk`."""
    repeated = rows.equal_to(names)
    return repeated & (repeated.sum() == rows.equal_to(names[:1]).sum() if repeated.any() else False)


def _without_footer(pieces: Iterable[TextRows], noun: str, notices: list[str]) -> Iterator[TextRows]:
    held = None
    for rows in pieces:
        if held is not None:
            yield held
        held = rows
    if held is None:
        return
    if footer := _footer(held):
        notices.append(f"passed over {len(footer)} row(s) of totals or notes, from {noun} {held.lines[min(footer)]} on")
        held = held.part(np.delete(np.arange(len(held.lines)), footer))
    yield held


def _footer(rows: TextRows) -> list[int]:
    """The last rows, while each starts with a text that no other row has: a total of numbers, or a lone remark."""
    start, found = max(len(rows.lines) - _FOOTER_ROWS, 0), []
    tail = zip(*(column.to_pylist() for column in rows.cells.slice(start).columns), strict=True)
    filled = {
        row: own
        for row, cells in enumerate(tail, start)
        if (own := {at: c.strip() for at, c in enumerate(cells) if c.strip()})
    }
    order = list(filled)
    lone = [len(filled[row]) == 1 < rows.cells.num_columns - 1 and 0 in filled[row] for row in order]
    # Lone cells count as remarks by their wording, or if they all follow a gap.
    block = max((place for place, alone in enumerate(lone) if not alone), default=len(order))
    gap = block + 1 < len(order) and rows.lines[order[block + 1]] > rows.lines[order[block]] + 1
    for place in reversed(range(len(order))):
        (column, text), *others = filled[order[place]].items()
        remark = not others and (_REMARK.match(text) or (gap and place > block and " " in text))
        total = _TOTAL.fullmatch(text) and others and all(has_digit(cell) or cell == "-" for _, cell in others)
        unique = pc.sum(pc.equal(pc.utf8_trim_whitespace(rows.cells[column]), text)).as_py() == 1
        if not (unique and (remark or total)):
            break
        found.append(order[place])
    return found
