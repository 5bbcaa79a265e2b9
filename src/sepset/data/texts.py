"""A folder of texts as counts of words."""

import collections
import dataclasses
import os
import re
import unicodedata
from collections.abc import Collection
from pathlib import Path
from typing import Any

from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS, CountVectorizer

from sepset.data.letters import MARKS
from sepset.runtime.errors import DataError
from sepset.runtime.files import FilePath, extension, read_text
from sepset.runtime.progress import Progress
from sepset.runtime.threads import spans

ENDINGS = (".txt", ".text", ".md", ".rst", "")
_PASSAGE_WORDS = 300  # after stop words; a book is about too many things to be one document
_FEW_PASSAGES = 20
_COMMON_SHARE = 0.85

_LETTERS = rf"(?:[^\W\d_]+[{MARKS}]*)+"
_WORD = re.compile(rf"{_LETTERS}(?:'{_LETTERS})*")
_CONTRACTION = re.compile(r"^(?:[cdjlmnst]|qu)'|'(?:s|d|m|ll|re|ve)$")


@dataclasses.dataclass
class Corpus:
    """`counts` has a row for each passage, and `owners` gives each passage's position in `files`."""

    files: list[str]
    skipped: list[str]
    words: list[str]
    counts: Any
    owners: list[int]


def words_in(text: str, stop_words: Collection[str] = ()) -> list[str]:
    found = _WORD.findall(unicodedata.normalize("NFKC", text).lower().replace("\u2019", "'"))
    words = (_CONTRACTION.sub("", word) if "'" in word else word for word in found)
    return [word for word in words if len(word) > 1 and word not in stop_words and not word.endswith("n't")]


def _text_of(path: Path) -> str:
    """Nothing for a file of another kind. One without an ending may be of any."""
    if extension(path) not in ENDINGS or not path.is_file():
        return ""
    try:
        text = read_text(path, DataError)
    except DataError:
        if extension(path):
            raise
        return ""
    return "" if "\0" in text else text


def read_corpus(folder: FilePath, stop_words: Collection[str] | None = None) -> Corpus:
    """Every text below the folder. The default stop words are English. Hidden files are passed over."""
    if not os.path.isdir(folder):
        raise DataError(f"{folder} is no folder")
    corpus, passages = Corpus([], [], [], None, []), []
    names = sorted(
        path.relative_to(folder) for path in Path(folder).rglob("*") if path.is_symlink() or not path.is_dir()
    )
    spellings: dict[str, str] = {}  # one string for all of a word's occurrences
    with Progress("Reading", len(names)) as progress:
        for name in (name for name in names if not any(part.startswith(".") for part in name.parts)):
            words = words_in(_text_of(folder / name), ENGLISH_STOP_WORDS if stop_words is None else stop_words)
            words = list(map(spellings.setdefault, words, words))
            for span in spans(len(words), _PASSAGE_WORDS) if words else ():
                passages.append(words[span])
                corpus.owners.append(len(corpus.files))
            (corpus.files if words else corpus.skipped).append(name.as_posix())
            progress.advance(1)
    if not passages:
        raise DataError(
            f"{folder} has no text with words in it; the files read are .txt, .text, .md, .rst and those with no ending"
        )
    spread = collections.Counter(word for passage in passages for word in set(passage))
    least, most = (1, len(passages)) if len(passages) < _FEW_PASSAGES else (2, _COMMON_SHARE * len(passages))
    corpus.words = sorted([word for word, count in spread.items() if least <= count <= most] or spread)
    corpus.counts = CountVectorizer(analyzer=iter, vocabulary=corpus.words).transform(passages)
    return corpus
