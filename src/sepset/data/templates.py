"""A tagger's features: of each word and its neighbours, and of further columns such as parts of speech."""

import re
from collections.abc import Callable, Iterator, Sequence

import numpy as np
import pandas as pd

from sepset.data.attributes import SEPARATOR, Attributes
from sepset.data.features import Entries, Tokens
from sepset.runtime.arrays import Ints

_Windows = Sequence[tuple[int, ...]]
_View = tuple[str, Ints, list[str], _Windows]

# Saved taggers name these features, so a change to one needs a new name.
_WORD_WINDOWS = [(-2,), (-1,), (0,), (1,), (2,), (-1, 0), (0, 1)]
_COLUMN_WINDOWS = [tuple(range(first, first + size)) for size in (1, 2, 3) for first in range(-2, 4 - size)]
_NEAR = [(-1,), (0,), (1,)]
_RUN = re.compile(r"(.)\1+", re.DOTALL)


def tokens_with_features(columns: Sequence[Sequence[str]], starts: Ints, attributes: Attributes) -> Tokens:
    """The words come first. Each feature is spelt once for each of its distinct values, not for each token."""
    length, found = int(starts[-1]), []
    owners = np.arange(len(starts) - 1).repeat(np.diff(starts))
    neighbours = {}
    for offset in range(-2, 3):
        rows = np.arange(length) + offset
        neighbours[offset] = np.where((starts[owners] <= rows) & (rows < starts[owners + 1]), rows, length)
    for name, codes, texts, windows in _views(columns):
        codes, texts = np.append(codes, len(texts)), [*texts, ""]  # for what lies beyond the sentence
        for window in windows:
            parts, picks = [codes[neighbours[offset]] for offset in window], np.zeros(length, np.int64)
            for part in parts:
                picks = pd.factorize(picks * len(texts) + part)[0]
            examples = np.empty(picks.max(initial=-1) + 1, np.int64)
            examples[picks] = np.arange(length)
            values = list(
                map(" ".join, zip(*(map(texts.__getitem__, p[examples].tolist()) for p in parts), strict=True))
            )
            found.append(attributes.columns([f"{name}[{','.join(map(str, window))}]"] * len(values), values)[picks])
    entries = Entries(len(found) * np.arange(length + 1), np.column_stack(found).ravel(), np.ones(len(found) * length))
    return Tokens(starts, entries, len(attributes.names), named=True)


def _views(columns: Sequence[Sequence[str]]) -> Iterator[_View]:
    """A name, each token's position among some texts, those texts, and the offsets to read them at."""
    picks, words = _distinct(columns[0])

    def view(name: str, function: Callable[[str], str], windows: _Windows) -> _View:
        codes, texts = _distinct(list(map(function, words)))
        return name, codes[picks], texts, windows

    yield view("bias", lambda _: "", [(0,)])
    yield view("word", str.lower, _WORD_WINDOWS)
    yield view("shape", _shape, [*_NEAR, (-1, 0), (0, 1)])
    for size in (1, 2, 3, 4):
        yield view(f"prefix{size}", lambda word: word[:size].lower(), [(0,)])  # noqa: B023
        yield view(f"suffix{size}", lambda word: word[-size:].lower(), _NEAR if size in (2, 3) else [(0,)])  # noqa: B023
    for number, column in enumerate(columns[1:], 1):
        yield f"feature{number}", *_distinct(column), _COLUMN_WINDOWS


def _distinct(cells: Sequence[str]) -> tuple[Ints, list[str]]:
    positions = {cell: position for position, cell in enumerate(dict.fromkeys(cells))}
    texts = [cell.replace(SEPARATOR, r"\0") for cell in positions]
    return np.fromiter(map(positions.__getitem__, cells), np.int64, len(cells)), texts


def _shape(word: str) -> str:
    """'Xx-d' for 'Covid-19'."""
    marks = (
        "X" if mark.isupper() else "x" if mark.isalpha() else "d" if mark.isdigit() else mark for mark in word[:40]
    )
    return _RUN.sub(r"\1", "".join(marks))
