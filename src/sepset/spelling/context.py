"""A word bigram model, as the log of P(word | word before) over P(word)."""

import collections
import functools
import math
from collections.abc import Mapping
from typing import Any

from sepset.runtime.errors import DataError
from sepset.spelling.lexicon import Lexicon, checked_count, english_pairs, english_words, folded

_LISTED_SHARE = 0.7  # of all the pairs in a text; a list leaves the rare ones out
_MOST_LISTED = 0.9  # of the words that follow any one


class Context:
    """Unlisted pairs share what the listed ones leave. A word that no pair has on that side tells nothing."""

    def __init__(self, lexicon: Lexicon, counts: Mapping[tuple[str, str], float]) -> None:
        chances = dict(zip(lexicon.words, (lexicon.counts / lexicon.counts.sum()).tolist(), strict=True))
        self._chances, self._counts = chances, counts
        self.has_pairs = bool(counts)
        listed: dict[str, float] = collections.defaultdict(float)
        covered: dict[str, float] = collections.defaultdict(float)
        for (first, second), count in counts.items():
            if first in chances and second in chances:
                listed[first] += count
                covered[first] += chances[second]
        self._seconds, total = {second for _, second in counts}, sum(listed.values()) / _LISTED_SHARE
        self._totals = {word: max(total * chances[word], count / _MOST_LISTED) for word, count in listed.items()}
        self._backoffs = {
            word: math.log((1 - listed[word] / own) / max(1 - covered[word], 1 - _MOST_LISTED))
            for word, own in self._totals.items()
        }

    def gain(self, first: str | None, second: str | None) -> float:
        if first not in self._totals or second not in self._seconds or second not in self._chances:
            return 0.0
        if count := self._counts.get((first, second)):
            return math.log(count / (self._totals[first] * self._chances[second]))
        return min(self._backoffs[first], 0.0)

    def lists(self, first: str, second: str) -> bool:
        return (first, second) in self._counts


def checked_pairs(pair_counts: Any) -> dict[tuple[str, str], float]:
    if not hasattr(pair_counts, "items"):
        raise DataError(f"pair_counts must map (word, next word) pairs to counts, not be {pair_counts!r:.60}")
    counts: dict[tuple[str, str], float] = {}
    for pair, count in pair_counts.items():
        if not (isinstance(pair, tuple) and len(pair) == 2 and all(isinstance(word, str) for word in pair)):
            raise DataError(f"pair_counts holds {pair!r:.60}, which is no pair of words")
        if checked_count(count, pair):
            key = folded(pair[0]), folded(pair[1])
            counts[key] = counts.get(key, 0.0) + float(count)
    return counts


@functools.cache
def english_context() -> Context:
    return Context(english_words(), english_pairs())
