"""CoNLL and CoNLL-U files: a line for each token, and an empty one after each sentence."""

import collections
import itertools
import os
import re
from collections.abc import Iterator, Sequence

import numpy as np

from sepset.runtime.arrays import Ints
from sepset.runtime.errors import DataError, listing
from sepset.runtime.files import FilePath, read_text

Field = int | str  # a column's number from 1, or its name in CoNLL-U

UNIVERSAL = ("id", "form", "lemma", "upos", "xpos", "feats", "head", "deprel", "deps", "misc")
NO_LABEL = "_"
LAYOUT = "Each token needs a line of its own, with spaces or tabs between its columns, not commas or semicolons."

_NUMBER, _NO_WORD = re.compile(r"\d+([-.]\d+)?"), re.compile(r"\d+[-.]\d+")  # the latter: a range, or an empty node
_REMARK = re.compile(r'"?#\s*(\w[\w.:-]*\s*=|new(doc|par)\b|(begin|end) document)')
_TITLE = re.compile(rf"(?i)({'|'.join(UNIVERSAL)}|word|token|text|pos|tag|label|chunk|ner?|entity|sent)[\w #.-]*")


class TokenFile:
    """`columns` has each column's cells, `starts` each sentence's first token, and `word` the words' likely column."""

    def __init__(self, path: FilePath) -> None:
        if not isinstance(path, str | os.PathLike):
            raise DataError(f"expected the path of a CoNLL file, not a {type(path).__name__}; ChainCRF takes lists")
        lines = read_text(path, DataError).removesuffix("\n").split("\n")
        doubled = not any(lines[1::2]) and not all(lines[::2])  # as line ends of \r\r\n leave them
        self.path, self._lines = path, lines[::2] if doubled else lines
        self._tags: set[str] = set()
        if not (rows := self._rows()):
            raise DataError(f"{path} has no tokens")
        self._places = np.fromiter(rows, np.int64, len(rows))
        self.columns: list[Sequence[str]] = list(zip(*rows.values(), strict=True))
        self.width = len(self.columns)
        self.starts: Ints = np.append(np.flatnonzero(np.diff(self._sentences(), prepend=-1)), len(rows))
        self.word = next((at for at in range(self.width - 1) if not self._is_index(at)), self.width - 1)
        if self.width == 1 and 2 * sum(bool(re.search(r".[,;].", cell)) for cell in self.columns[0]) > len(rows):
            raise DataError(f"{path} has one column, of such as {self.columns[0][0]!r:.60}. {LAYOUT}")

    def position(self, field: Field, role: str) -> int:
        """From 0."""
        if isinstance(field, str) and not field.isdecimal():
            if field.lower() not in UNIVERSAL:
                raise DataError(f"{field!r} is neither a column's number ({role}) nor one of {listing(UNIVERSAL, 10)}")
            if not self.is_universal:
                raise DataError(f"{self.path} is not CoNLL-U, and has no column {field!r}; give its number ({role})")
            return UNIVERSAL.index(field.lower())
        if not 1 <= int(field) <= self.width:
            raise DataError(f"{self.path} has {_columns(self.width)}, and so no column {field} to read ({role})")
        return int(field) - 1

    def field(self, position: int) -> Field:
        return UNIVERSAL[position] if self.is_universal else position + 1

    def place(self, token: int) -> str:
        return f"{self.path}: line {self._places[token] + 1}"

    def with_labels(self, labels: Sequence[str], field: Field) -> Iterator[str]:
        """The file's lines. CoNLL-U has the labels in the named field; any other file gets a last column."""
        lines = list(self._lines)
        for place, label in zip(self._places.tolist(), labels, strict=True):
            cells = self._cells(lines[place], self.width)
            if self.is_universal:
                at = UNIVERSAL.index(field if isinstance(field, str) else "misc")
                cells[at] = label if isinstance(field, str) else f"{cells[at]}|Tag={label}".removeprefix("_|")
                lines[place] = "\t".join(cells)
            else:
                lines[place] = "\t".join([*cells, label]) if self._tabs else f"{lines[place].rstrip()} {label}"
        return (line + "\n" for line in lines)

    def _rows(self) -> dict[int, list[str]]:
        """The tokens' cells, by line."""
        lines = {at: line for at, line in enumerate(self._lines) if _has_cells(line)}
        plain = [line for line in lines.values() if not line.startswith("#") and not _REMARK.match(line)]
        self._tabs = all("\t" in line for line in plain) and any("\t" in line.strip() for line in plain)
        widths = collections.Counter(map(len, map(self._cells, plain)))
        width = max(widths, key=lambda width: (widths[width], width), default=0)
        rows = {at: self._cells(line, width) for at, line in lines.items()}
        for at in [
            at for at, line in lines.items() if line.startswith(("#", '"#')) and self._is_remark(at, rows, width)
        ]:
            del rows[at]
        for at, cells in rows.items():
            if len(cells) != width:
                raise DataError(
                    f"{self.path}: line {at + 1} has {_columns(len(cells))}, but most have {width}. {LAYOUT}"
                )
        for at, cells in list(itertools.islice(rows.items(), 1)):
            if (
                width > 1
                and all(map(_TITLE.fullmatch, cells))
                and sum(own[-1] == cells[-1] for own in rows.values()) == 1
            ):
                del rows[at]
        firsts = [cells[0] for cells in rows.values()]
        numbered = width > 1 and all(map(_NUMBER.fullmatch, firsts)) and not {"0", "1"}.isdisjoint(firsts[:3])
        self.is_universal = numbered and width == len(UNIVERSAL)
        return {at: cells for at, cells in rows.items() if not (numbered and _NO_WORD.fullmatch(cells[0]))}

    def _is_remark(self, at: int, rows: dict[int, list[str]], width: int) -> bool:
        """'#' may also be a word. It then has as many columns as the others, and follows one or has their tags."""
        cells = rows[at]
        if len(cells) != width or _REMARK.match(self._lines[at]):
            return True
        if cells[0] != "#" or cells[1:2] in ([], ["#"]) or (at - 1 in rows and not rows[at - 1][0].startswith("#")):
            return False
        self._tags = self._tags or {cell for own in rows.values() if own[0] != "#" for cell in own[1:]}
        return cells[-1] not in self._tags or (width > 2 and cells[1] not in self._tags)

    def _cells(self, line: str, width: int = 0) -> list[str]:
        """Only spaces and tabs separate: a word may hold other white space. Between tabs, a cell may be empty."""
        if not self._tabs:
            return line.split() if line.isascii() else re.split(r"[ \t]+", line.strip(" \t"))
        cells = line.split("\t")
        while len(cells) > width and not cells[-1].strip():
            cells.pop()
        return [cell.strip(" ") for cell in cells] if " " in line else cells

    def _sentences(self) -> Ints:
        """A number for each token's sentence. Where empty lines are lost, the first column may still tell."""
        numbers, firsts = np.cumsum([not _has_cells(line) for line in self._lines])[self._places], self.columns[0]
        if self.is_universal:
            return np.asarray(numbers + np.cumsum([cell == "1" for cell in firsts]))
        if numbers[0] == numbers[-1] and self.width > 2:
            ids = np.cumsum([cell not in (before, "") for before, cell in itertools.pairwise(["", *firsts])])
            if ids[-1] == len(set(firsts) - {""}) <= len(ids) / 2:
                return ids
        return numbers

    def _is_index(self, position: int) -> bool:
        """Whether the column numbers the tokens, or names their sentence or document."""
        cells, inner = self.columns[position], np.delete(np.arange(self.starts[-1] + 1), self.starts).tolist()
        if self.is_universal:
            return position == 0
        if inner and all(cell.isdecimal() and len(cell) < 19 for cell in cells):
            return sum(int(cells[at]) - int(cells[at - 1]) in (0, 1) for at in inner) > 0.8 * len(inner)
        return len(inner) > 1 and all(cells[at] in (cells[at - 1], "") for at in inner)


def _has_cells(line: str) -> bool:
    return bool(line.strip()) and not line.startswith("-DOCSTART-")


def _columns(count: int) -> str:
    return f"{count} column{'s' * (count != 1)}"
