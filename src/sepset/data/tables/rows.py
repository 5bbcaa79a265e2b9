"""Rows of text as frames, with every line accounted for."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from sepset.data.kinds import DECIMAL, ROW_NOUN
from sepset.data.numerals import DecimalMark
from sepset.data.tables.header import Header
from sepset.runtime.arrays import Flags, Ints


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
    for rows in pieces:
        if distinctive and (repeated := rows.equal_to(map(str, header.names))).any():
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
