"""The best reading of a text: exact decoding over each word's readings, under a bigram model."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from sepset.runtime.progress import Progress
from sepset.spelling.context import Context
from sepset.spelling.lexicon import Lexicon, folded
from sepset.spelling.prose import Word, cased_like, has_plain_case
from sepset.spelling.suggestions import Options

# In nats. They were chosen on news text, with and without planted misspellings.
_UNKNOWN_COST = 0.5  # what speaks against an unknown word in prose, beyond its spelling
_NAME_GAIN, _OPENING_GAIN, _PART_GAIN = 10.0, 4.0, 5.0  # and for one with a capital, or with a hyphen
_SPLIT_COST, _JOIN_COST = 10.0, 9.0
_COMMON_WEIGHT, _USUAL_LOG = 0.5, -11.0  # lists of typos have each word about once, and prose as often as it is used
_FAR_WEIGHT, _USUAL_COST = 0.7, 7.0  # they also have more wild guesses than prose
_SHORT_GAIN = 2.0  # for each letter under four: such words are often abbreviations
_HOPELESS = 9.0  # no context makes up for more


class Reading(NamedTuple):
    """Of one word, or with `span` 2 of that and the next. Without `words`, it is what was typed."""

    log: float
    first: str | None  # what the context sees
    last: str | None
    words: tuple[str, ...] = ()
    span: int = 1


class Change(NamedTuple):
    start: int
    stop: int
    typed: str
    corrected: str


def changes_in(
    text: str, words: Sequence[Word], options: dict[str, Options], lexicon: Lexicon, context: Context
) -> Iterator[Change]:
    lattice, memory = [], dict[tuple[str, float], list[Reading]]()
    with Progress("Correcting", len(words)) as progress:
        for word, following in zip(words, [*words[1:], None], strict=False):
            key = folded(word.text), _benefit_of_doubt(word)
            if key not in memory:
                memory[key] = _readings(*key, options, lexicon, context)
            lattice.append(memory[key] + _joined(text, word, following, lexicon))
            progress.advance(1)
    for at, reading in best_readings(lattice, [word.follows for word in words], context.gain):
        if reading.words:
            start, stop = words[at].start, words[at + reading.span - 1].stop
            yield Change(start, stop, text[start:stop], cased_like(words[at].text, " ".join(reading.words)))


def best_readings(
    lattice: Sequence[Sequence[Reading]], follows: Sequence[bool], gain: Callable[[str | None, str | None], float]
) -> list[tuple[int, Reading]]:
    """Viterbi's algorithm. The chain engine has the same states at each step, and these differ at every word."""
    arrivals: list[list[tuple[float, Reading, int]]] = [[] for _ in range(len(lattice) + 1)]
    arrivals[0].append((0.0, Reading(0.0, None, None), 0))
    for at, readings in enumerate(lattice):
        for reading in readings:
            totals = [total + follows[at] * gain(before.last, reading.first) for total, before, _ in arrivals[at]]
            arrivals[at + reading.span].append((max(totals) + reading.log, reading, totals.index(max(totals))))
    at, path = len(lattice), []
    choice = max(range(len(arrivals[at])), key=lambda number: arrivals[at][number][0])
    while at:
        _, reading, choice = arrivals[at][choice]
        path.append((at := at - reading.span, reading))
    return path[::-1]


def _benefit_of_doubt(word: Word) -> float:
    if not has_plain_case(word.text):
        return math.inf
    capital = (_OPENING_GAIN if word.opens else _NAME_GAIN) * word.text[0].isupper()
    return capital + _PART_GAIN * word.part + _SHORT_GAIN * max(4 - len(word.text), 0)


def _readings(
    word: str, benefit: float, options: dict[str, Options], lexicon: Lexicon, context: Context
) -> list[Reading]:
    known, own = word in lexicon.numbers, options.get(word)
    if own is None or benefit == math.inf:
        return [Reading(lexicon.log_probability(word) if known else lexicon.logs.min(), word, word)]
    kept = own.kept + benefit - _UNKNOWN_COST * (not known)
    found = []
    for other, log, cost in zip(own.words, own.logs, own.costs, strict=True):
        common = 0.0 if known else _COMMON_WEIGHT * (lexicon.log_probability(other) - _USUAL_LOG)
        found.append(Reading(log + common - _FAR_WEIGHT * max(cost - _USUAL_COST, 0), other, other, (other,)))
    for cut in range(0 if known else len(word) - 1):
        first, last = word[: cut + 1], word[cut + 1 :]
        if first in lexicon.numbers and last in lexicon.numbers and _may_split(first, last, context):
            log = lexicon.log_probability(first) + lexicon.log_probability(last) + context.gain(first, last)
            found.append(Reading(log - _SPLIT_COST, first, last, (first, last)))
    least = max(kept, *(reading.log for reading in found), -math.inf) - _HOPELESS
    return [Reading(kept, word, word), *(reading for reading in found if reading.log > least)]


def _may_split(first: str, last: str, context: Context) -> bool:
    """Two words that are seldom seen together are more likely a compound."""
    return context.lists(first, last) or not context.has_pairs or (len(first) == 1 and len(last) > 2)


def _joined(text: str, word: Word, following: Word | None, lexicon: Lexicon) -> list[Reading]:
    if following is None or text[word.stop : following.start] != " " or word.part or following.part:
        return []
    whole = folded(word.text + following.text)
    if whole not in lexicon.numbers or not has_plain_case(word.text + following.text):
        return []
    return [Reading(lexicon.log_probability(whole) - _JOIN_COST, whole, whole, (whole,), 2)]
