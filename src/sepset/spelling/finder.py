"""A lexicon and a channel at work: the search's short list for a typed word, scored in full."""

import threading
from typing import Any, NamedTuple

import numpy as np

from sepset.runtime.arrays import Floats, Ints
from sepset.runtime.compilation import lean_kernel, undispatched
from sepset.runtime.progress import Progress
from sepset.runtime.threads import parallel_map, spans
from sepset.spelling.alignment import hashed_rules
from sepset.spelling.channel import Channel
from sepset.spelling.index import Index, indexed
from sepset.spelling.letters import END, START, marked, packed, units_of
from sepset.spelling.lexicon import Lexicon, Spelt
from sepset.spelling.ranking import Features, score
from sepset.spelling.search import MOST_FOUND, Reach, Room, search

WIDE, QUICK = Reach(1.4, 2.0, 40.0), Reach(1.3, 1.0, 40.0)

_END = ord(END)


class Found(NamedTuple):
    """A row for each typed word. After its `counts` words, a last score is that of all that were missed."""

    counts: Ints
    words: Ints
    costs: Floats
    scores: Floats

    @staticmethod
    def new(rows: int) -> "Found":
        shape = rows, MOST_FOUND + 1
        return Found(np.zeros(rows, np.int64), np.zeros(shape, np.int64), np.zeros(shape), np.full(shape, -np.inf))

    def best(self) -> tuple[Ints, Ints]:
        """The place of each row's best word, to index with."""
        scores = np.where(np.arange(MOST_FOUND + 1) < self.counts[:, None], self.scores, -np.inf)
        return np.arange(len(scores)), scores.argmax(axis=1)


class _Tables(NamedTuple):
    lexicon: Spelt
    layout: Index
    rules: Any
    weights: Floats


class Finder:
    def __init__(self, lexicon: Lexicon, channel: Channel) -> None:
        pieces = packed(channel.intended), packed(channel.typed), channel.costs
        self.lexicon, self.channel, self.rules = lexicon, channel, hashed_rules(*pieces)
        self._tables = _Tables(lexicon.spelt, indexed(lexicon.spelt, *pieces), self.rules, channel.weights)

    def best(self, word: str) -> int:
        """The number of the best other word, or -1."""
        return _best(self._tables, units_of(START + word + END), *QUICK, *_scratch.both)

    def find(self, words: list[str], reach: Reach = WIDE) -> Found:
        found = Found.new(len(words))

        def some(span: slice) -> None:
            own = Found._make(each[span] for each in found)
            _find(self._tables, marked(words[span]), *reach, *_scratch.both, own)
            progress.advance(span.stop - span.start)

        with Progress("Searching", len(words)) as progress:
            parallel_map(some, spans(len(words), 64) if words else ())
        return found


class _Scratch(threading.local):
    def __init__(self) -> None:
        self.both = Room.new(), Features.new()


_scratch = _Scratch()


@lean_kernel
def _scored(tables: _Tables, word: int, typed: Any, features: Features) -> tuple[float, float]:
    units, starts, rarities = tables.lexicon
    return score(units[starts[word] : starts[word + 1]], typed, rarities[word], tables.rules, tables.weights, features)


@undispatched
@lean_kernel
def _best(tables: _Tables, typed: Any, beam: float, slack: float, most: float, room: Room, features: Features) -> int:
    count = search(tables.layout, tables.lexicon, typed, beam, slack, most, room)
    best, highest = room.words[0] if count else -1, -np.inf
    for at in range(count if count > 1 else 0):
        own = _scored(tables, room.words[at], typed, features)[0]
        best, highest = (room.words[at], own) if own > highest else (best, highest)
    return int(best)


@undispatched
@lean_kernel
def _find(
    tables: _Tables, units: Any, beam: float, slack: float, most: float, room: Room, features: Features, found: Found
) -> None:
    stop = 0
    for row in range(len(found.counts)):
        start, stop = stop, stop + 1
        while units[stop - 1] != _END:
            stop += 1
        typed = units[start:stop]
        found.counts[row] = count = search(tables.layout, tables.lexicon, typed, beam, slack, most, room)
        for at in range(count):
            found.words[row, at] = room.words[at]
            found.scores[row, at], found.costs[row, at] = _scored(tables, room.words[at], typed, features)
        found.scores[row, count] = score(tables.lexicon.units[:0], typed, 0.0, tables.rules, tables.weights, features)[
            0
        ]
