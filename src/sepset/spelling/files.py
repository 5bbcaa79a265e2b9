"""Lists of words and of typos, as people keep them."""

import re
from collections.abc import Iterator

from sepset.model.labels import as_number
from sepset.runtime.errors import DataError
from sepset.runtime.files import FilePath, read_text

_PAIR_TITLES = {"typed", "typo", "misspelling", "wrong"}, {"intended", "correct", "correction", "right", "word"}
_COUNT_TITLES = {"word", "term"}, {"count", "frequency"}
_HEADER_WITHIN = 10


def read_pairs(path: FilePath) -> list[tuple[str, str]]:
    """A line has the typed and the intended word. Or one has `$word`, and the next ones its misspellings."""
    pairs, intended = [], None
    for number, cells in _rows(path, _PAIR_TITLES):
        if len(cells) == 1 and cells[0].startswith("$"):
            intended = cells[0][1:]
        elif len(cells) == 1 and intended:
            pairs.append((cells[0], intended))
        elif len(cells) == 2:
            pairs.append((cells[0], cells[1]))
        else:
            raise DataError(
                f"{path}: line {number} must have a typed and an intended word, not {' '.join(cells)!r:.60}"
            )
    return pairs


def read_counts(path: FilePath) -> dict[str, float]:
    """A line has a word, and perhaps its count."""
    counts: dict[str, float] = {}
    for number, (word, *rest) in _rows(path, _COUNT_TITLES):
        count = as_number(rest[0]) if len(rest) == 1 else None if rest else 1
        if count is None or count < 0:
            raise DataError(
                f"{path}: line {number} must have a word and perhaps its count, not {' '.join([word, *rest])!r:.60}"
            )
        counts[word] = counts.get(word, 0) + count
    return counts


def _rows(path: FilePath, titles: tuple[set[str], set[str]]) -> Iterator[tuple[int, list[str]]]:
    """A header says which two cells to take, and what stands above it is a title."""
    lines = enumerate(read_text(path, DataError).split("\n"), 1)
    rows = [(number, cells) for number, line in lines if not line.startswith("#") and (cells := _cells(line))]
    for at, (_, header) in enumerate(rows[:_HEADER_WITHIN]):
        places = [place for names in titles for place, cell in enumerate(header) if cell.lower() in names]
        if len(places) == 2 and all(any(cell.lower() in names for cell in header) for names in titles):
            for number, cells in rows[at + 1 :]:
                whole = len(cells) == len(header) or (len(header) > 2 and max(places) == 1 < len(cells))
                if len(cells) > 1 and not whole:
                    raise DataError(f"{path}: line {number} has {len(cells)} cells, and the header {len(header)}")
                yield number, [cells[place] for place in places] if whole else cells
            return
    yield from rows


def _cells(line: str) -> list[str]:
    return [cell.strip('"') for cell in re.split(r"->|[\s,;]+", line) if cell.strip('"')]
