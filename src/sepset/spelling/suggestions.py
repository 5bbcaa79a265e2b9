"""What each typed word may stand for, and how likely that is before any context."""

import math
from typing import NamedTuple

import numpy as np

from sepset.spelling.doubt import signs_of
from sepset.spelling.finder import Finder
from sepset.spelling.search import Reach

_REAL_WORD_COST = 5.5  # nats against a typo that happens to be a word, beyond its rules' cost
_TYPO_COST = 3.0  # and against any other
_NEAR = Reach(1.0, 11.0, 11.0)


class Options(NamedTuple):
    """Each log is about ln P(intended word) + ln P(typed word | intended word)."""

    kept: float  # for the word as it was typed
    words: list[str]
    logs: list[float]
    costs: list[float]  # of the rules alone
    missed: float  # for all that the search did not find


def options_for(finder: Finder, words: list[str]) -> dict[str, Options]:
    """The words are folded and searchable."""
    lexicon = finder.lexicon
    known, unknown = ([word for word in words if (word in lexicon.numbers) == flag] for flag in (True, False))
    options, found = {}, finder.find(known, _NEAR)
    logs = lexicon.logs[found.words] - found.costs - _REAL_WORD_COST
    for word, count, numbers, own in zip(
        known, found.counts.tolist(), found.words.tolist(), logs.tolist(), strict=True
    ):
        others = [lexicon.words[number] for number in numbers[:count]]
        options[word] = Options(lexicon.log_probability(word), others, own[:count], [0.0] * count, -math.inf)
    if unknown:
        found = finder.find(unknown)
        odds, best = signs_of(lexicon, unknown, found) @ finder.channel.doubts, found.best()
        totals = np.logaddexp.reduce(found.scores, axis=1)
        levels = np.where(
            found.counts > 0, lexicon.logs[found.words[best]] - found.costs[best], lexicon.logs.min() - 10
        )
        for row, (word, count) in enumerate(zip(unknown, found.counts.tolist(), strict=True)):
            level = levels[row] - _TYPO_COST
            *own, missed = (found.scores[row, : count + 1] - totals[row] + level).tolist()
            others = [lexicon.words[number] for number in found.words[row, :count]]
            options[word] = Options(float(level + odds[row]), others, own, found.costs[row, :count].tolist(), missed)
    return options
