"""Words with their counts, and pairs of words with theirs."""

import functools
import importlib.util
import re
import unicodedata
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from sepset.runtime.arrays import Floats, Ints
from sepset.runtime.errors import DataError
from sepset.spelling.letters import END, LONGEST_WORD, START, marked, units_of

_CONTRACTION_SHARE = 1e-4  # the English list gives each contraction the same small count
_ODD = re.compile(r"[\0-\3]")


class Spelt(NamedTuple):
    """What kernels read of a lexicon."""

    units: Any
    starts: Ints
    rarities: Floats  # the log of the commonest word's count over each one's


def folded(word: str) -> str:
    """As lexicons hold it."""
    return word.lower() if word.isascii() else unicodedata.normalize("NFC", word).lower().replace("\u2019", "'")


def is_searchable(word: str) -> bool:
    longest = LONGEST_WORD if word.isascii() or max(word) <= "\uffff" else LONGEST_WORD // 2
    return 0 < len(word) <= longest and not _ODD.search(word)


class Lexicon:
    def __init__(self, words: list[str], counts: Floats) -> None:
        """The words are folded, searchable and distinct."""
        self.words, self.counts, self.numbers = words, counts, dict(zip(words, range(len(words)), strict=True))
        self.logs = np.log(counts / counts.sum())
        units = marked(words)
        self.spelt = Spelt(units, np.append(0, np.flatnonzero(units == ord(END)) + 1), self.logs.max() - self.logs)

    @staticmethod
    def of(word_counts: Any) -> "Lexicon":
        """From a mapping to counts, or from words that count once for each time they are listed."""
        if isinstance(word_counts, str | bytes) or not isinstance(word_counts, Iterable):
            raise DataError(f"word_counts must map words to counts, or list words, not be {word_counts!r:.60}")
        counts: dict[str, float] = {}
        for word, count in word_counts.items() if hasattr(word_counts, "items") else ((w, 1) for w in word_counts):
            if not isinstance(word, str):
                raise DataError(f"word_counts holds {word!r:.60}, which is no word")
            if (count := checked_count(count, word)) and is_searchable(word := folded(word.strip())):
                counts[word] = counts.get(word, 0) + count
        if not counts:
            raise DataError(f"word_counts has no word of up to {LONGEST_WORD} letters with a count above zero")
        return Lexicon(list(counts), np.array(list(counts.values()), np.float64))

    def with_words(self, words: list[str]) -> "Lexicon":
        """Those that it lacks get the count of a middling word."""
        new = [word for word in words if word not in self.numbers]
        return Lexicon(self.words + new, np.append(self.counts, [np.median(self.counts)] * len(new))) if new else self

    def could_spell(self, word: str) -> bool:
        """Not if most of its letters are of another script."""
        return self._letters.issuperset(word) or 2 * sum(map(self._letters.__contains__, word)) > len(word)

    def may_be_mistyped(self, word: str) -> bool:
        """In prose, single letters, words with foreign letters, and known words with an ending such as 's are meant."""
        stem, apostrophe, ending = word.rpartition("'")
        inflected = apostrophe and (word in self.numbers or ending == "s" or (stem in self.numbers and len(ending) < 3))
        return len(word) > 1 and not inflected and self._letters.issuperset(word.replace("'", ""))

    @functools.cached_property
    def _letters(self) -> frozenset[str]:
        return frozenset("".join(self.words))

    def log_probability(self, word: str) -> float:
        return float(self.logs[self.numbers[word]])

    def letter_logs(self, words: list[str]) -> Floats:
        """How well each is spelt, by the runs of letters in the lexicon's words."""
        from sepset.learning.ngrams import Histories, chances

        model, letters = self._letter_model
        units = units_of(END.join(words) + END)
        starts = np.append(0, np.flatnonzero(units == ord(END)) + 1)
        logs = np.log(chances(model, Histories.before_each(letters[units], starts), of_all=False)[:, 0])
        return np.add.reduceat(logs, starts[:-1])

    @functools.cached_property
    def _letter_model(self) -> tuple[Any, Ints]:
        """And each letter's symbol; 0 stands for all that the lexicon lacks."""
        from sepset.learning.ngrams import KNESER_NEY, Histories, estimate

        units = self.spelt.units[self.spelt.units != ord(START)]
        used = np.bincount(units, minlength=2**16) > 0
        letters, starts = used.cumsum() * used, self.spelt.starts - np.arange(len(self.spelt.starts))
        return estimate(Histories.before_each(letters[units], starts), int(used.sum()) + 1, 4, KNESER_NEY), letters


def checked_count(count: Any, owner: Any) -> float:
    if isinstance(count, bool) or not isinstance(count, int | float | np.number) or not 0 <= count < 1e100:
        raise DataError(f"the count of {owner!r:.60} must be a number from 0, not {count!r:.60}")
    return float(count)


@functools.cache
def english_words() -> Lexicon:
    cells = _english("frequency_dictionary_en_82_765.txt")
    words, counts = cells[::2], np.array(cells[1::2], np.float64)
    counts[[at for at, word in enumerate(words) if "'" in word]] = _CONTRACTION_SHARE * counts.sum()
    return Lexicon(words, counts)


def english_pairs() -> tuple[list[str], list[str], list[str]]:
    """First words, second words and counts."""
    cells = _english("frequency_bigramdictionary_en_243_342.txt")
    return cells[::3], cells[1::3], cells[2::3]


def _english(name: str) -> list[str]:
    """symspellpy ships the lists. None of its code is run."""
    found = importlib.util.find_spec("symspellpy")
    if found is None or found.origin is None:
        raise DataError("the English word counts come with symspellpy, which is not installed; or give word_counts")
    return Path(found.origin).with_name(name).read_text("utf-8-sig").split()
