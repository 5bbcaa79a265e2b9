"""A word bigram model, as the log of P(word | word before) over P(word)."""

import functools
from collections.abc import Mapping, Sequence
from itertools import repeat
from typing import Any

import numpy as np

from sepset.runtime.errors import DataError
from sepset.spelling.lexicon import Lexicon, checked_count, english_pairs, english_words, folded

_LISTED_SHARE = 0.7  # of all the pairs in a text; a list leaves the rare ones out
_MOST_LISTED = 0.9  # of the words that follow any one


class Context:
    """Unlisted pairs share what the listed ones leave. A word that no pair has on that side tells nothing."""

    def __init__(self, lexicon: Lexicon, firsts: Sequence[str], seconds: Sequence[str], counts: Sequence[Any]) -> None:
        self._numbers, size, self.has_pairs = lexicon.numbers, len(lexicon.words), bool(counts)
        first, second = (np.fromiter(map(self._numbers.get, own, repeat(-1)), np.int64) for own in (firsts, seconds))
        self._follows: list[int] = np.bincount(second[second >= 0], minlength=size).tolist()
        known, chances = (first >= 0) & (second >= 0), lexicon.counts / lexicon.counts.sum()
        first, second, weights = first[known], second[known], np.array(counts, np.float64)[known]
        listed, covered = (np.bincount(first, own, size) for own in (weights, chances[second]))
        totals = np.maximum(listed.sum() / _LISTED_SHARE * chances, listed / _MOST_LISTED)
        backoffs = np.log((1 - listed / np.where(listed > 0, totals, 1)) / np.maximum(1 - covered, 1 - _MOST_LISTED))
        gains = np.log(weights / (totals[first] * chances[second]))
        self._backoffs: list[float] = np.minimum(backoffs, 0).tolist()
        self._gains: dict[int, float] = dict(zip((first * size + second).tolist(), gains.tolist(), strict=True))

    def gain(self, first: str | None, second: str | None) -> float:
        before, after = self._numbers.get(first or ""), self._numbers.get(second or "")
        if before is None or after is None or not self._follows[after]:
            return 0.0
        return self._gains.get(before * len(self._follows) + after, self._backoffs[before])

    def lists(self, first: str, second: str) -> bool:
        """Of two words of the lexicon."""
        return self._numbers[first] * len(self._follows) + self._numbers[second] in self._gains

    @staticmethod
    def of(lexicon: Lexicon, counts: Mapping[tuple[str, str], float]) -> "Context":
        return Context(lexicon, [pair[0] for pair in counts], [pair[1] for pair in counts], list(counts.values()))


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
    return Context(english_words(), *english_pairs())
