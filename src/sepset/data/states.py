"""The states that a column's cells imply."""

import re
from collections.abc import Mapping
from typing import Any

from sepset.model.labels import Label, checked_label, plain, sorted_labels
from sepset.runtime.errors import ColumnNotice, DataError, ModelError, listing, warn

_EMPTY = ("", "?")
_GENOTYPE = re.compile(r"(?:([^\W\d_])\1)+")


def states_of(counts: Mapping[Any, int], column: str, quietly: bool = False) -> list[Label]:
    """The distinct labels in order, from how often each cell occurs. A word keeps its commonest spelling.

    `Yes` and ` YES` are one state. Where letter case may carry meaning, as in `AA` and `Aa`, all of it counts.
    """
    labels: dict[Label, int] = {}
    for cell, count in counts.items():
        cell = cell.strip() if isinstance(cell, str) else plain(cell)
        if cell is not None and cell == cell and cell not in _EMPTY:
            try:
                label = checked_label(cell, "a label")
            except ModelError as error:
                raise DataError(f"{column}: {error}. Convert the column, or leave it out.") from None
            labels[label] = labels.get(label, 0) + count
    if all(isinstance(label, float) and label.is_integer() for label in labels):  # an empty cell made them floats
        return sorted_labels(int(label) for label in labels)  # type: ignore[arg-type]
    spellings: dict[Label, list[Any]] = {}
    for label in sorted_labels(labels):
        spellings.setdefault(label.casefold() if isinstance(label, str) else label, []).append(label)
    if doubtful := [texts for texts in spellings.values() if len(texts) > 1 and not _one_word(texts)]:
        if not quietly:
            warn(f"{column}: {listing(doubtful[0])} differ only in letter case, and are kept apart", ColumnNotice)
        return sorted_labels(labels)
    return sorted_labels(max(texts, key=labels.__getitem__) for texts in spellings.values())


def _one_word(texts: list[str]) -> bool:
    word = texts[0].lower()
    usual = {word, word.upper(), word.title(), word.capitalize()}
    return set(texts) <= usual and sum(map(str.isalpha, word)) > 1 and not _GENOTYPE.fullmatch(word)
