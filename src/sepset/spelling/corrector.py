"""`TypoCorrector`: words, suggestions and whole texts."""

import functools
import math
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from sepset.formats import native
from sepset.runtime.errors import DataError, ModelError
from sepset.spelling.channel import Channel
from sepset.spelling.finder import Finder
from sepset.spelling.lexicon import Lexicon, english_words, folded, is_searchable
from sepset.spelling.prose import cased_like, has_plain_case, words_in
from sepset.spelling.variants import other_spellings

if TYPE_CHECKING:
    from sepset.spelling.context import Context
    from sepset.spelling.sentences import Change

ENGLISH = Path(__file__).with_name("english.json")


class Suggestion(NamedTuple):
    word: str
    probability: float


class TypoCorrector:
    """Finds the words that were meant. See docs/spelling.md.

    `word_counts` maps words to counts, or lists them; `pair_counts` maps (word, next word) to counts, for context.
    Both are English by default. `extra_words` are also right, though rare.
    """

    def __init__(self, word_counts: Any = None, pair_counts: Any = None, *, extra_words: Iterable[str] = ()) -> None:
        self._english = word_counts is None
        self._lexicon = english_words() if word_counts is None else Lexicon.of(word_counts)
        self._extra = [] if isinstance(extra_words, tuple | list) and not extra_words else Lexicon.of(extra_words).words
        self._lexicon = self._lexicon.with_words(self._extra)
        self._finder, self._pairs = Finder(self._lexicon, _english_channel()), None
        if pair_counts is not None:
            from sepset.spelling.context import checked_pairs

            self._pairs = checked_pairs(pair_counts)

    @property
    def word_counts(self) -> dict[str, float]:
        return dict(zip(self._lexicon.words, self._lexicon.counts.tolist(), strict=True))

    def __contains__(self, word: str) -> bool:
        """Whether the lexicon has it."""
        return folded(_checked(word)) in self._lexicon.numbers

    def fit(self, pairs: Iterable[tuple[str, str]], from_scratch: bool = False) -> Self:
        """Learn from (typed, intended) pairs, on top of what English typos teach unless `from_scratch`."""
        from sepset.spelling.training import trained, untrained

        if isinstance(pairs, str) or not isinstance(pairs, Iterable):
            raise DataError(f"fit takes a list of (typed, intended) pairs, not {pairs!r:.60}")
        rows = (
            pairs.items() if isinstance(pairs, Mapping) else np.asarray(pairs) if hasattr(pairs, "columns") else pairs
        )
        usable = []
        for number, pair in enumerate(rows):
            if isinstance(pair, str) or not np.iterable(pair) or [isinstance(word, str) for word in pair] != [True] * 2:
                raise DataError(f"pair {number} must be a typed and an intended word, not {pair!r:.60}")
            typed, intended = (folded(word.strip()) for word in pair)
            usable += [(typed, intended)] * (typed != intended and is_searchable(typed) and is_searchable(intended))
        if not usable:
            raise DataError("no pair has a typed word that differs from its intended one")
        known = [sum(pair[side] in self._lexicon.numbers for pair in usable) for side in range(2)]
        if known[0] > 2 * known[1]:
            raise DataError(
                "the lexicon has far more of the typed words than of the intended ones: are the pairs reversed?"
            )
        earlier = untrained() if from_scratch else _english_channel()
        self._finder = Finder(self._lexicon, trained(earlier, self._lexicon, sorted(usable)))
        return self

    def correct(self, text: str) -> str:
        """A single word that the lexicon lacks becomes its best suggestion. In longer text, a word changes only if
        that is likelier than its being right, given its neighbours."""
        if not _checked(text).isalpha():
            return with_changes(text, self.changes(text))
        word = folded(text)
        if word in self._lexicon.numbers or not self._is_open(word):
            return text
        best = self._finder.best(word)
        return text if best < 0 else cased_like(text, self._lexicon.words[best])

    def suggest(self, word: str, n: int = 5) -> list[Suggestion]:
        """The `n` likeliest words that were meant, with the typed one among them if it may be right."""
        from sepset.spelling.suggestions import options_for

        if isinstance(n, bool) or not isinstance(n, int | np.integer) or n < 1:
            raise DataError(f"n must be a whole number from 1, not {n!r}")
        key = folded(typed := _checked(word).strip())
        if not self._is_open(key):
            return [Suggestion(typed, 1.0)]
        own = options_for(self._finder, [key])[key]
        total = np.logaddexp.reduce([own.kept, own.missed, *own.logs])
        logs = zip([typed, *(cased_like(typed, other) for other in own.words)], [own.kept, *own.logs], strict=True)
        return [Suggestion(other, math.exp(log - total)) for other, log in sorted(logs, key=lambda pair: -pair[1])[:n]]

    def changes(self, text: str) -> list["Change"]:
        """What `correct` would replace in a text: each `start`, `stop`, `typed` and `corrected`."""
        from sepset.spelling.sentences import changes_in
        from sepset.spelling.suggestions import options_for

        words, lexicon = list(words_in(_checked(text))), self._lexicon
        distinct = {folded(word) for word in {word.text for word in words} if has_plain_case(word)}
        doubted = sorted(word for word in distinct if self._is_open(word) and lexicon.may_be_mistyped(word))
        return list(changes_in(text, words, options_for(self._finder, doubted), lexicon, self._context))

    def _is_open(self, word: str) -> bool:
        """Whether to look for other readings."""
        known = self._lexicon.numbers
        if not (is_searchable(word) and self._lexicon.could_spell(word)):
            return False
        return not (self._english and any(other != word and other in known for other in other_spellings(word)))

    @functools.cached_property
    def _context(self) -> "Context":
        from sepset.spelling.context import Context, english_context

        return (
            english_context() if self._english and self._pairs is None else Context.of(self._lexicon, self._pairs or {})
        )

    # As the store saves an estimator

    def get_params(self) -> dict[str, Any]:
        counts = None if self._english else self.word_counts
        return {"word_counts": counts, "pair_counts": self._pairs, "extra_words": self._extra}

    def _state(self) -> dict[str, Any]:
        return self._finder.channel.state()

    def _restore(self, state: Mapping[str, Any]) -> None:
        self._finder = Finder(self._lexicon, Channel.restored(state))

    def __repr__(self) -> str:
        return f"<TypoCorrector: {len(self._lexicon.words):,} words, {len(self._finder.channel.costs):,} rules>"


def with_changes(text: str, changes: Iterable["Change"]) -> str:
    pieces, end = list[str](), 0
    for change in changes:
        pieces += text[end : change.start], change.corrected
        end = change.stop
    return "".join(pieces) + text[end:]


def _checked(text: Any) -> str:
    if not isinstance(text, str):
        raise DataError(f"expected a word or a text, not a {type(text).__name__}")
    return text


@functools.cache
def _english_channel() -> Channel:
    return Channel.restored(native.parse_json(ENGLISH.read_text("utf-8"), ModelError)["fitted"])
