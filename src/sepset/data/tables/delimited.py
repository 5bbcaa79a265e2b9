"""CSV, TSV and their like. The standard library's strict parser says what a file means; Arrow's takes the blocks
on which the two cannot differ, which are nearly all."""

import collections
import contextlib
import csv
import io
import itertools
import os
from collections.abc import Callable, Iterator
from typing import Any

import clevercsv
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from sepset.data.numerals import DecimalMark, numbers_of
from sepset.data.tables.header import (
    SEARCHED_LINES,
    Header,
    Options,
    Record,
    decimal_mark,
    find_header,
    no_header,
    notes_on,
)
from sepset.data.tables.rows import TextRows, framed
from sepset.data.tables.writing import GUARD, unguarded
from sepset.runtime.errors import DataError, TooLarge, byte_size
from sepset.runtime.files import FilePath, text_blocks
from sepset.runtime.progress import Progress
from sepset.runtime.threads import thread_count

_SEPARATORS = list(",;\t| ")
_NO_SEPARATOR = "\x1f"
_BLOCK_BYTES = 2**23
_LONGEST_LINE = 2**26
_SNIFFED_CHARACTERS = 8000


def read_pieces(path: FilePath, options: Options, notices: list[str]) -> Iterator[pd.DataFrame]:
    blocks = _whole_lines(text_blocks(path, DataError, _BLOCK_BYTES, options.encoding, notices))
    first = next(blocks, "")
    head = first.split("\n", max(2 * SEARCHED_LINES, options.header or 0) + 1)
    head = [line + "\n" for line in head[:-1]]
    separator, header, records = _layout(head, options)
    notices += notes_on(header, records)
    start = header.line
    if not header.absent:
        reader = _reader(head[header.line - 1 :], separator)
        next(reader)
        start += reader.line_num
    body = itertools.chain([first[sum(map(len, head[: start - 1])) :]], blocks)
    with Progress("Reading", os.path.getsize(path)) as progress:
        pieces = _Parser(separator, header, start).pieces(body, progress)
        yield from framed(pieces, header, decimal_mark(records, options, separator), "line", notices)


def _whole_lines(blocks: Iterator[str]) -> Iterator[str]:
    rest = ""
    for block in blocks:
        text, end, rest = (rest + block).rpartition("\n")
        if "\0" in block:
            raise DataError("it holds null bytes, and so is damaged, no text, or in another encoding (encoding)")
        if len(rest) > _LONGEST_LINE:
            raise TooLarge(f"a line is longer than {byte_size(_LONGEST_LINE)}, the limit")
        if len(block) < _BLOCK_BYTES / 4 and rest:  # the file ends without a line end
            text, end, rest = text + end + rest, "\n", ""
        if end:
            yield text + end
    if rest:
        yield rest + "\n"


def _reader(lines: list[str] | io.StringIO, separator: str, strict: bool = False) -> Any:
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def _records(head: list[str], separator: str) -> list[Record]:
    reader, records, line = _reader(head, separator), [], 1
    with contextlib.suppress(csv.Error):  # the strict parser will name the line
        for cells in reader:
            records += [(line, list(map(unguarded, cells)))] * any(map(str.strip, cells))
            line = reader.line_num + 1
    return records


def _layout(head: list[str], options: Options) -> tuple[str, Header, list[Record]]:
    """The separator, the header, and the first records."""
    separator = options.separator
    if separator is None:
        lines = [line for line in head if line.strip()]
        count = max(int(np.searchsorted(np.cumsum(list(map(len, lines))), _SNIFFED_CHARACTERS)), 3)
        dialect = clevercsv.Sniffer().sniff("".join(lines[-count:]), delimiters=_SEPARATORS) if lines else None
        separator = (dialect and dialect.delimiter) or _NO_SEPARATOR
    records = _records(head, separator)
    if options.separator is None and records and _is_one_column(records, separator):
        records = _records(head, separator := _NO_SEPARATOR)
    header = find_header(records, options)
    if header is None:
        raise no_header(options)
    return separator, header, records


def _is_one_column(records: list[Record], separator: str) -> bool:
    """Then a space or a decimal comma belongs to the cells, though it looks like a separator."""
    widths = collections.Counter(len(cells) for _, cells in records)
    if widths.most_common(1)[0][0] == 1 and len(records) > 2:
        return True
    if separator == " ":
        return len(records[0][1]) == 1 or len({len(cells) for _, cells in records[len(records) // 3 :]}) > 1
    numbers = numbers_of([",".join(cells) for _, cells in records[1:]], DecimalMark(",", stated=True))
    return separator == "," and len(records[0][1]) == 1 and None not in numbers


class _Parser:
    """A separator may end every row but not the header, or the other way round. The first row settles that."""

    def __init__(self, separator: str, header: Header, line: int) -> None:
        self._separator, self._header, self._line = separator, header, line
        self._width = 0

    def pieces(self, blocks: Iterator[str], progress: Progress) -> Iterator[TextRows]:
        unfinished = ""
        for block in blocks:
            text, unfinished = unfinished + block, ""
            if (rows := self._plain_rows(text)) is None:
                rows, unfinished = self._strict_rows(text)
            if f"{self._separator} " in text or "\n " in text or text.startswith(" "):
                rows = rows._replace(cells=_each_column(rows, pc.utf8_ltrim, " "))
            if "'" in text:
                rows = rows._replace(cells=_each_column(rows, pc.replace_substring_regex, GUARD, r"\1"))
            progress.advance(len(block))
            yield rows
        if unfinished:
            raise DataError(f"line {self._line}: a quotation mark is left open")

    def _plain_rows(self, text: str) -> TextRows | None:
        """If each line is one full row, and quotation marks only enclose cells."""
        width = len(self._header.names)
        if self._separator == " " or self._width not in (0, width):
            return None
        names = list(map(str, range(width)))
        try:
            cells = pyarrow.csv.read_csv(
                pa.py_buffer(text.encode()),
                pyarrow.csv.ReadOptions(use_threads=thread_count() > 1, column_names=names),
                pyarrow.csv.ParseOptions(delimiter=self._separator),
                pyarrow.csv.ConvertOptions(check_utf8=False, column_types=dict.fromkeys(names, pa.string())),
            ).combine_chunks()
        except ValueError:
            return None
        if len(cells) != text.count("\n"):
            return None
        if '"' in text and any(pc.any(pc.match_substring_regex(column, '["\n]')).as_py() for column in cells.columns):
            return None
        self._width, self._line = width, self._line + len(cells)
        return TextRows(cells, np.arange(self._line - len(cells), self._line))

    def _strict_rows(self, text: str) -> tuple[TextRows, str]:
        """The rows, and the text of a last one that goes on in the next block."""
        reader = _reader(io.StringIO(text), self._separator, strict=True)
        rows, lines, first, rest = [], [], self._line, ""
        try:
            for row in reader:
                if len(row) > 1 or len(self._header.names) == 1 or (row and row[0].strip()):
                    self._refuse_swallowed_rows(row, first + reader.line_num - self._line)
                    rows.append(self._checked(row))
                    lines.append(self._line)
                self._line = first + reader.line_num
        except csv.Error as error:
            if "unexpected end" not in str(error):
                cause = f"{error}; is a quotation mark left open, or a cell very long?"
                raise DataError(f"line {self._line}: {cause}") from None
            rest = text.split("\n", self._line - first)[-1]
        return TextRows.of(rows, lines, len(self._header.names)), rest

    def _refuse_swallowed_rows(self, row: list[str], lines: int) -> None:
        """Two stray quotation marks make one cell of all that lies between them. Its lines are then whole rows."""
        width = len(self._header.names)
        suspect = width > 1 and lines > (1 if width > 2 else 3)
        if suspect and {line.count(self._separator) for line in self._separator.join(row).split("\n")} == {width - 1}:
            span = f"lines {self._line} to {self._line + lines - 1}"
            raise DataError(f"{span} look like rows, but quotation marks make them one; is a mark astray?")

    def _checked(self, row: list[str]) -> list[str]:
        """The row, as wide as the header."""
        names = self._header.names
        if len(row) == len(names) == self._width:
            return row
        if not any(row):
            return [""] * len(names)
        ends_bare = len(row) == len(names) + 1 and not row[-1].strip()
        ends_short = len(row) == len(names) - 1 and not str(names[-1]).strip()
        self._width = self._width or (len(row) if ends_bare or ends_short else len(names))
        if len(row) != self._width or (self._width > len(names) and not ends_bare):
            model = "first row" if self._header.absent else "header"
            raise DataError(f"line {self._line}: the row has {len(row)} cells, but the {model} has {len(names)}")
        return [*row, ""][: len(names)]


def _each_column(rows: TextRows, function: Callable[..., Any], *arguments: str) -> Any:
    return pa.table([function(column, *arguments) for column in rows.cells.columns], rows.cells.column_names)
