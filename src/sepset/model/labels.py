"""Labels of variables and states, and how a value that a user wrote finds its label."""

import decimal
import difflib
import functools
import math
import re
import unicodedata
from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import numpy as np

from sepset.runtime.errors import ModelError, listing

Label = str | int | float | bool | None

_NUMBER = re.compile(r"[+-]?(\d{1,99}\.?\d*|\.\d+)([eE][+-]?\d+)?", re.ASCII)
_INVISIBLE = dict.fromkeys(map(ord, "\u00ad\u200b\u2060\ufeff"))
# As in wet_coat, Wet Coat and R's wet.coat. Between digits a break has meaning.
_WORD_BREAK = re.compile(r"(?<=[^\W\d_])[\s_.-]+(?=[^\W\d_])|(?<=[^\W\d_])[\s_]+(?=\d)|(?<=\d)[\s_]+(?=[^\W\d_])")


def plain(value: Any) -> Any:
    """A NumPy scalar or a Decimal as the Python value that it stands for."""
    if isinstance(value, np.float32 | np.float16 | decimal.Decimal):
        return float(str(value))
    return value.item() if isinstance(value, np.generic) else value


def checked_label(value: object, role: str) -> Label:
    label = plain(value)
    if label is None or isinstance(label, str | int) or (isinstance(label, float) and math.isfinite(label)):
        return label
    raise ModelError(f"{role} must be a string, a finite number, a bool or None, not {value!r}")


def sorted_labels(labels: Iterable[Label]) -> list[Label]:
    """Numbers in order, and then text."""
    return sorted(labels, key=lambda label: (0, label) if isinstance(label, int | float) else (1, str(label)))


def label_array(labels: Sequence[Label]) -> Any:
    """An array of the labels' own type, if they share one."""
    array = np.array(labels, None if len(set(map(type, labels))) == 1 else object)
    return array if array.tolist() == list(labels) else np.array(labels, object)  # NumPy rounds, and drops a last NUL


def as_number(value: object) -> int | float | None:
    """The number that a value is or spells. A bool is none."""
    if isinstance(value, str):
        if not _NUMBER.fullmatch(value):
            return None
        return int(value) if value.lstrip("+-").isdecimal() else float(value)
    return value if isinstance(value, int | float) and not isinstance(value, bool) else None


def visible(text: str) -> str:
    """Without the differences that mean nothing: in spaces, in how Unicode spells a letter, and a full stop."""
    text = " ".join((text if text.isascii() else unicodedata.normalize("NFKC", text).translate(_INVISIBLE)).split())
    return text.removesuffix(".") if text[-2:-1].isalpha() else text


def _meaning(value: object, loose: bool) -> Hashable:
    """What 1, 1.0 and "1" have in common, and True and "TRUE"; if `loose`, also "Wet coat" and "wet_coat"."""
    if not isinstance(value, str):
        number = as_number(value)
        return _meaning(str(value), loose) if number is None else number
    text = _WORD_BREAK.sub("", visible(value)).casefold() if loose else unicodedata.normalize("NFC", value)
    if text.lower() in ("true", "false"):
        return text.lower()
    number = as_number(text)
    return text if number is None else number


class LabelIndex:
    """The positions of distinct labels."""

    def __init__(self, labels: Iterable[Label], role: str) -> None:
        self.labels = tuple(labels)
        self.exact: dict[Any, int] = {label: position for position, label in enumerate(self.labels)}
        if len(self.exact) < len(self.labels):
            first = next(label for position, label in enumerate(self.labels) if self.exact[label] != position)
            again = self.labels[self.exact[first]]
            clash = f"{first!r} occurs twice" if repr(first) == repr(again) else f"{first!r} equals {again!r}"
            raise ModelError(f"{role} must differ, but {clash}")

    def matches(self, value: object, loose: bool = False) -> list[int]:
        """The positions of the labels that `value` may mean. An equal label is the only match."""
        value = plain(value)
        if not (value is None or isinstance(value, str | int | float)):
            return []
        if value in self.exact:
            return [self.exact[value]]
        if loose and isinstance(value, str) and value.strip() in self.exact:
            return [self.exact[value.strip()]]
        return (self._by_loose_meaning if loose else self._by_meaning).get(_meaning(value, loose), [])

    def nearest(self, value: object, cutoff: float = 0.6) -> list[Label]:
        """The labels that `value` may be a misspelling of."""
        spellings: dict[str, list[Label]] = {}
        for label in self.labels:
            spellings.setdefault(str(label).casefold(), []).append(label)
        close = difflib.get_close_matches(str(value)[:200].casefold(), spellings, n=3, cutoff=cutoff)
        return [label for spelling in close for label in spellings[spelling]]

    def advice(self, value: object, kind: str, loose: bool = False) -> str:
        """What to tell someone whose value matches no label, or several."""
        if several := self.matches(value, loose):
            return f"It could be any of {listing(self.labels[position] for position in several)}."
        nearest = self.nearest(value)
        guess = f"Did you mean {' or '.join(map(repr, nearest))}? " if nearest else ""
        return f"{guess}The {kind} are {listing(self.labels)}."

    @functools.cached_property
    def _by_meaning(self) -> dict[Hashable, list[int]]:
        return self._grouped(loose=False)

    @functools.cached_property
    def _by_loose_meaning(self) -> dict[Hashable, list[int]]:
        return self._grouped(loose=True)

    def _grouped(self, loose: bool) -> dict[Hashable, list[int]]:
        groups: dict[Hashable, list[int]] = {}
        for position, label in enumerate(self.labels):
            groups.setdefault(_meaning(label, loose), []).append(position)
            if isinstance(label, bool):  # it equals 0 or 1, so their text finds it too
                groups.setdefault(int(label), []).append(position)
        return groups
