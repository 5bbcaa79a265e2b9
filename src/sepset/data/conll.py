"""CoNLL and CoNLL-U files: a line for each token, and an empty one after each sentence."""

import collections
import re
from collections.abc import Iterator, Sequence

import numpy as np

from sepset.runtime.arrays import Ints
from sepset.runtime.errors import DataError, listing
from sepset.runtime.files import FilePath, read_text

Field = int | str  # a column's number from 1, or its name in CoNLL-U

UNIVERSAL = ("id", "form", "lemma", "upos", "xpos", "feats", "head", "deprel", "deps", "misc")
NO_LABEL = "_"

_NO_WORD = re.compile(r"\d+[-.]\d+")  # in CoNLL-U, a range of words or an empty node
_REMARK = re.compile(r"#\s*(\w[\w.:-]*\s*=|new(doc|par)\b|(begin|end) document)")


class TokenFile:
    """`columns` has each column's cells, `starts` each sentence's first token, and `word` the words' column."""

    def __init__(self, path: FilePath) -> None:
        self.path, self._lines = path, read_text(path, DataError).removesuffix("\n").split("\n")
        rows = self._rows()
        if not rows:
            raise DataError(f"{path} has no tokens")
        self._places = np.fromiter(rows, np.int64, len(rows))
        self.width = len(next(iter(rows.values())))
        self.columns: list[Sequence[str]] = list(zip(*rows.values(), strict=True))
        breaks = np.cumsum([not line.strip() or line.startswith("-DOCSTART-") for line in self._lines])[self._places]
        self.starts: Ints = np.append(np.flatnonzero(np.diff(breaks, prepend=-1)), len(rows))
        numbered = self.width > 1 and all(map(str.isdecimal, self.columns[0])) and self.columns[0][0] in "01"
        self.word = int(numbered)

    def position(self, field: Field, role: str) -> int:
        """From 0."""
        if isinstance(field, str) and not field.isdecimal():
            if field.lower() not in UNIVERSAL:
                raise DataError(f"{field!r} is neither a column's number ({role}) nor one of {listing(UNIVERSAL, 10)}")
            if not self.is_universal:
                raise DataError(f"{self.path} is not CoNLL-U, and has no column {field!r}; give its number ({role})")
            return UNIVERSAL.index(field.lower())
        if not 1 <= int(field) <= self.width:
            raise DataError(
                f"{self.path} has {self.width} column{'s' * (self.width > 1)}, and no number {field} ({role})"
            )
        return int(field) - 1

    def field(self, position: int) -> Field:
        return UNIVERSAL[position] if self.is_universal else position + 1

    def place(self, token: int) -> str:
        return f"{self.path}: line {self._places[token] + 1}"

    def with_labels(self, labels: Sequence[str], field: Field) -> Iterator[str]:
        """The file's lines. CoNLL-U has the labels in the named field; any other file gets a last column."""
        lines = list(self._lines)
        for place, label in zip(self._places.tolist(), labels, strict=True):
            if self.is_universal:
                cells, at = self._cells(lines[place]), UNIVERSAL.index(field if isinstance(field, str) else "misc")
                own = label if isinstance(field, str) else f"{cells[at]}|Tag={label}".removeprefix("_|")
                lines[place] = "\t".join([*cells[:at], own, *cells[at + 1 :]])
            else:
                lines[place] = lines[place].rstrip() + (self._separator or " ") + label
        return (line + "\n" for line in lines)

    def _rows(self) -> dict[int, list[str]]:
        """The tokens' cells by line. '#' may be a word, so a comment is known by its shape."""
        lines = {at: line for at, line in enumerate(self._lines) if line.strip() and not line.startswith("-DOCSTART-")}
        plain = [line for line in lines.values() if not line.startswith("#")]
        self._separator = "\t" if all("\t" in line.strip() for line in plain) else None
        rows = {at: self._cells(line) for at, line in lines.items()}
        widths = collections.Counter(len(cells) for cells in rows.values() if not cells[0].startswith("#"))
        width = max(widths, key=widths.__getitem__, default=0)
        self.is_universal = width == len(UNIVERSAL) and bool(re.match(r"\s*1[\s-]|\s*0\.1\s", plain[0]))
        for at, cells in list(rows.items()):
            if cells[0].startswith("#") and (self.is_universal or len(cells) != width or _REMARK.match(lines[at])):
                del rows[at]
            elif len(cells) != width:
                raise DataError(
                    f"{self.path}: line {at + 1} has {len(cells)} column{'s' * (len(cells) > 1)}, but most have "
                    f"{width}. Each token needs a line of its own, with spaces or tabs between the columns."
                )
            elif self.is_universal and _NO_WORD.fullmatch(cells[0]):
                del rows[at]
        return rows

    def _cells(self, line: str) -> list[str]:
        """Only spaces and tabs separate: a word may hold other white space."""
        if self._separator:
            return [cell.strip(" ") for cell in line.rstrip(" \t").split("\t")]
        return line.split() if line.isascii() else re.split(r"[ \t]+", line.strip(" \t"))
