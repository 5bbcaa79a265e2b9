"""The states that a column's cells imply."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from sepset.model.labels import Label, checked_label, plain, sorted_labels, visible
from sepset.runtime.errors import ColumnNotice, DataError, ModelError, listing, warn

_EMPTY = ("", "?")
_SHORT_WORDS = {"no", "ok", "on", "ja", "sí", "up"}
_GENOTYPE = re.compile(r"(?:([^\W\d_])\1)+")


def states_of(counts: Mapping[Any, int], column: str, quietly: bool = False) -> list[Label]:
    """The distinct labels in order, from how often each cell occurs. A word keeps its commonest spelling.

    `Yes` and ` YES` are one state. Where letter case may carry meaning, as in `AA` and `Aa`, they stay apart.
    """
    labels: dict[Label, int] = {}
    for cell, count in counts.items():
        cell = cell.strip() if isinstance(cell, str) else plain(cell)
        if cell is not None and cell == cell and cell not in _EMPTY:
            label = _label(cell, column)
            labels[label] = labels.get(label, 0) + count
    if all(isinstance(label, float) for label in labels):
        return symbols_of(labels, column)
    spellings: dict[Label, dict[Label, list[Any]]] = {}  # by word, and then by letter case
    for label in sorted_labels(labels):
        seen = visible(label) if isinstance(label, str) else label
        spellings.setdefault(seen.casefold() if isinstance(seen, str) else seen, {}).setdefault(seen, []).append(label)
    groups = []
    for cases in spellings.values():
        if len(cases) == 1 or _one_word(list(map(str, cases))):
            groups.append([label for same in cases.values() for label in same])
            continue
        groups += cases.values()
        if not quietly:
            warn(f"{column}: {listing(cases)} differ only in letter case, and are kept apart", ColumnNotice)
    return sorted_labels(max(group, key=labels.__getitem__) for group in groups)


def symbols_of(cells: Iterable[Any], column: str) -> list[Label]:
    """The distinct cells in order, just as they are: in a text, a space and '?' are symbols."""
    labels: list[Any] = [_label(cell, column) for cell in cells if cell is not None and cell == cell and cell != ""]
    whole = all(isinstance(label, float) and label.is_integer() for label in labels)  # an empty cell made them floats
    return sorted_labels(map(int, labels) if whole else labels)


def _label(cell: object, column: str) -> Label:
    try:
        return checked_label(cell, "a label")
    except ModelError as error:
        raise DataError(f"{column}: {error}. Convert the column, or leave it out.") from None


def _one_word(texts: list[str]) -> bool:
    """Short labels may be symbols, as CO and Co are."""
    word = texts[0].lower()
    letters, usual = sum(map(str.isalpha, word)), set(texts) <= {word, word.upper(), word.title()}
    return word in _SHORT_WORDS or ((letters > 3 or (letters == 3 and usual)) and not _GENOTYPE.fullmatch(word))
