"""The words of a text that may be corrected, and their letter case. All else passes through."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from sepset.data.letters import MARKS

_LETTERS = rf"[^\W\d_](?:[^\W\d_]|[{MARKS}])*+"
_WORD = re.compile(rf"{_LETTERS}(?:['\u2019]{_LETTERS})*+")
_QUOTES = "\"'\u2018\u2019\u201c\u201d\u201e\u00ab\u00bb*_"
# Between spaces, prose has words that dashes join, and punctuation around them. URLs, paths and code have more.
_PROSE = re.compile(
    rf"[(\[\u00bf\u00a1{_QUOTES}]*+({_WORD.pattern}(?:[-\u2013\u2014]++{_WORD.pattern})*+)"
    rf"[-\u2014)\].,;:!?\u2026{_QUOTES}]*+"
)
_CHUNK = re.compile(r"``(?:[^`]|`(?!`)){1,400}+``|`[^`]{1,400}+`|<[^<>\n]{1,400}+>|\S+")
_FENCE = re.compile(r"\s*+(```|~~~)")
_CODE = re.compile(
    r"(?:[{}]|[^a-z];)\s*+$|\s[-+*/!=<>:]?=\s|\w\((?!s\))"  # a brace or a statement's end, an assignment, a call
    r"|^\s*+(?:>>>|\$ |#include|import \S+\s*+$|from \S+ import )"
)
_TITLE = re.compile(r"\b(?:Mr|Mrs|Ms|Dr|Prof|St|[A-Z])$")  # before a full stop that ends no sentence
_LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n|$)")


class Word(NamedTuple):
    start: int
    stop: int
    text: str
    follows: bool  # only white space stands between it and the word before
    opens: bool  # a sentence may begin with it
    part: bool  # it has a hyphen on one side, and may be a piece of a word


def words_in(text: str) -> Iterator[Word]:
    fenced, indented, blank, end = False, False, True, 0
    for line in _LINE.finditer(text):
        fence, empty = bool(_FENCE.match(line[0])), not line[0].strip()
        indented = (
            indented if empty else line[0].startswith(("    ", "\t")) and (blank or indented)
        ) and line.start() > 0
        skipped, fenced, blank = fenced or fence or indented or _CODE.search(line[0]), fenced != fence, empty
        for chunk in () if skipped else _CHUNK.finditer(text, *line.span()):
            if prose := _PROSE.fullmatch(text, *chunk.span()):
                for word in _WORD.finditer(text, *prose.span(1)):
                    yield _placed(text, *word.span(), end)
                    end = word.end()


def _placed(text: str, start: int, stop: int, end: int) -> Word:
    """`end` is that of the word before."""
    gap = text[end:start]
    titled = gap == ". " and _TITLE.search(text, max(end - 5, 0), end)
    opens = not end or (any(mark in gap for mark in '.!?:"\u201c') and not titled) or gap.count("\n") > 1
    after_hyphen = text[start - 1 : start] == "-" != text[start - 2 : start - 1] or gap.rstrip() == "-"
    part = after_hyphen or text[stop : stop + 1] == "-" != text[stop + 1 : stop + 2]
    return Word(start, stop, text[start:stop], bool(end) and gap.isspace() and not opens, opens, part)


def cased_like(typed: str, word: str) -> str:
    if "\u2019" in typed:
        word = word.replace("'", "\u2019")
    if typed.isupper() and len(typed) > 1:
        return word.upper()
    return word[:1].title() + word[1:] if typed[:1].isupper() else word


def has_plain_case(word: str) -> bool:
    """Other words are abbreviations, or names from code."""
    return word[1:] == word[1:].lower()
