"""The names of a CRF's attributes, and the columns that tokens' features have among them.

A feature whose value is text is the attribute "key:value", and weighs 1. Any other is "key", and weighs its value.
Names are told apart by a hash of 64 bits: spelling each and finding it in a dict would take most of a tagger's time.
"""

import array
import contextlib
import itertools
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from sepset.runtime.arrays import Floats
from sepset.runtime.compilation import inlined, kernel, lean_kernel

UNKNOWN = -1  # the column of an attribute that is not there
SEPARATOR, NO_TEXT = "\0", "\1"  # between names, and in place of a number

_TEXT = itertools.repeat(str)
_PRIME, _BASIS, _MIXER = np.uint64(0x100000001B3), np.uint64(0xCBF29CE484222325), np.uint64(0x9E3779B97F4A7C15)


class Attributes:
    """Without `names`, each new name gets the next column."""

    def __init__(self, names: Sequence[str] | None = None) -> None:
        self.names: list[str] = []
        self._slots, self._grows = np.zeros((16, 2), np.uint64), True  # a hash, and its column plus one
        if names is not None:
            self.columns(list(names))
            self._grows = False

    def columns(self, keys: list[str], texts: list[str] | None = None) -> Any:
        """Raises a TypeError unless all are plain text."""
        hashes, columns = np.empty(len(keys), np.uint64), np.empty(len(keys), np.int32)
        if keys and not _write_hashes(_joined(keys), _joined(texts or []), texts is not None, hashes):
            raise TypeError
        if not self._grows:
            _find(self._slots, hashes, UNKNOWN, columns)
            return columns
        if 2 * (count := len(self.names)) + 2 * len(keys) > len(self._slots):
            self._slots = _enlarged(self._slots, 1 << (2 * (count + len(keys))).bit_length())
        _find(self._slots, hashes, count, columns)
        fresh = np.flatnonzero(np.diff(np.maximum.accumulate(np.append(count - 1, columns)))).tolist()
        self.names += (keys[at] if not texts or texts[at] == NO_TEXT else f"{keys[at]}:{texts[at]}" for at in fresh)
        return columns

    def of_mappings(self, tokens: list[dict[Any, Any]]) -> tuple[Any, Floats]:
        """Each feature's column and weight. Values that are neither text nor numbers raise a TypeError."""
        keys = list(itertools.chain.from_iterable(tokens))
        values = list(itertools.chain.from_iterable(map(dict.values, tokens)))
        with contextlib.suppress(TypeError):
            weights = np.asarray(array.array("d", values))
            return self.columns(keys), weights
        numeric = list(itertools.compress(itertools.count(), map(operator.is_not, map(type, values), _TEXT)))
        weights = np.ones(len(values))
        weights[numeric] = array.array("d", map(values.__getitem__, numeric))
        for at in numeric:
            values[at] = NO_TEXT
        return self.columns(keys, values), weights


def _joined(names: list[str]) -> bytes:
    return f"{SEPARATOR.join(names)}{SEPARATOR}".encode(errors="surrogatepass")


@lean_kernel
def _write_hashes(keys: bytes, texts: bytes, with_texts: bool, hashes: Any) -> bool:
    """FNV-1a of each name. Whether there were just as many names as hashes."""
    key_at = text_at = 0
    for number in range(len(hashes)):
        own = _BASIS
        while keys[key_at]:
            own, key_at = (own ^ np.uint64(keys[key_at])) * _PRIME, key_at + 1
        if with_texts and texts[text_at] == 1 and not texts[text_at + 1]:
            text_at += 1
        elif with_texts:
            own = (own ^ np.uint64(ord(":"))) * _PRIME
            while texts[text_at]:
                own, text_at = (own ^ np.uint64(texts[text_at])) * _PRIME, text_at + 1
        hashes[number], key_at, text_at = own, key_at + 1, text_at + 1
    return key_at == len(keys) and (text_at == len(texts) or not with_texts)


@lean_kernel
def _find(slots: Any, hashes: Any, count: int, columns: Any) -> None:
    """A new hash gets the column `count`, and so on, unless that is UNKNOWN."""
    for number in range(len(hashes)):  # these reads overlap, and bring the slots into the cache
        columns[number] = slots[_home(slots, hashes[number]), 1]
    for number in range(len(hashes)):
        slot = _slot(slots, hashes[number])
        if not slots[slot, 1] and count != UNKNOWN:
            count += 1
            slots[slot, 0], slots[slot, 1] = hashes[number], count
        columns[number] = np.int64(slots[slot, 1]) - 1


@kernel
def _enlarged(slots: Any, size: int) -> Any:
    larger = np.zeros((size, 2), np.uint64)
    for old in range(len(slots)):
        if slots[old, 1]:
            slot = _slot(larger, slots[old, 0])
            larger[slot, 0], larger[slot, 1] = slots[old, 0], slots[old, 1]
    return larger


@inlined
def _home(slots: Any, own: Any) -> Any:
    return np.int64((own * _MIXER) >> np.uint64(32)) & (len(slots) - 1)


@inlined
def _slot(slots: Any, own: Any) -> Any:
    """That of the hash, or else the free one for it."""
    slot = _home(slots, own)
    while slots[slot, 1] and slots[slot, 0] != own:
        slot = (slot + 1) & (len(slots) - 1)
    return slot
