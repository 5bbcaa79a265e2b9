"""Labels that mark chunks: B-NP begins one, I-NP goes on with it, and O is outside any."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any

_TAG = re.compile(r"([BIESLU])(?:[-_](.+))?|O", re.IGNORECASE)


def are_chunk_tags(labels: Collection[Any]) -> bool:
    """A few that are not count as outside any chunk."""
    named = sum(_parts(label)[0] in "BI" and bool(_parts(label)[1]) for label in labels)
    strays = len(stray_tags(labels))
    return named > strays or (not strays and any(_parts(label)[0] in "BI" for label in labels) and "O" in labels)


def stray_tags(labels: Iterable[Any]) -> list[Any]:
    return [label for label in labels if not _TAG.fullmatch(str(label))]


def forbidden_by_bio(labels: Sequence[Any]) -> list[tuple[Any, Any]]:
    """The pairs in which the second label goes on with a chunk that is not open. None stands for the start."""
    return [
        (source, target)
        for target in labels
        for source in (None, *labels)
        if _parts(target)[0] in "IEL" and not _goes_on(source, target)
    ]


def chunks_in(labels: Sequence[Any]) -> Iterator[tuple[str, int, int]]:
    """Each chunk's kind, start and stop. As in the CoNLL tasks, an I that goes on with nothing begins a chunk."""
    start = 0
    for stop in range(1, len(labels) + 1):
        if stop == len(labels) or not _goes_on(labels[stop - 1], labels[stop]):
            mark, kind = _parts(labels[start])
            if mark != "O":
                yield kind, start, stop
            start = stop


def _goes_on(label: Any, following: Any) -> bool:
    (mark, kind), (next_mark, next_kind) = _parts(label), _parts(following)
    return mark in "BI" and next_mark in "IEL" and kind == next_kind


def _parts(label: Any) -> tuple[str, str]:
    match = _TAG.fullmatch(str(label))
    return (match[1].upper(), match[2] or "") if match and match[1] else ("O", "")
