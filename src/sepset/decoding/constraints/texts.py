"""What a text must be, as one deterministic automaton over its bytes."""

import functools
import json
import os
import re
import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple, TypedDict

import numpy as np

from sepset.decoding.constraints.patterns import MAX_STATES, either, explicit, literal, too_many_states
from sepset.decoding.constraints.schemas import documents
from sepset.runtime.arrays import Codes, Flags, Ints
from sepset.runtime.errors import DataError, SepsetError

DEAD, START = 0, 1

_SECONDS = 5  # for outlines-core
_ANY = "(?s:.*)"
# A word is whole where no letter or digit of an alphabet touches it. Scripts without spaces have no such edges.
_NO_LETTER = r"(?:[^\w\u0300-\u036f]|[_\u0800-\u1dff\u2000-\U0010ffff])"


class Constraint(TypedDict, total=False):
    """All that are given must hold."""

    regex: str | re.Pattern[str] | None
    schema: Any
    choices: Iterable[str] | None
    required: Iterable[str] | None
    forbidden: Iterable[str] | None


class Demand(NamedTuple):
    pattern: str
    wanted: bool = True  # else the text may not match it
    is_search: bool = False


class Texts(NamedTuple):
    moves: Codes  # by state and class of bytes
    classes: Ints  # by byte
    accepting: Flags


def demands_of(constraint: Constraint) -> tuple[Demand, ...]:
    if unknown := [name for name in constraint if name not in Constraint.__annotations__]:
        raise TypeError(f"got an unexpected keyword argument {unknown[0]!r}")
    patterns = []
    if (regex := constraint.get("regex")) is not None:
        patterns.append(explicit(regex))
    if (schema := constraint.get("schema")) is not None:
        patterns.append(explicit(documents(schema)))
    if constraint.get("choices") is not None:
        if not (choices := _strings(constraint, "choices")):
            raise DataError("choices is empty, so no text would do")
        patterns.append(either(map(literal, choices)))
    words = [_holding([word], "", True) for word in _strings(constraint, "required")]
    if forbidden := _strings(constraint, "forbidden"):
        words.append(_holding(forbidden, "i", False))
        patterns = patterns or [explicit(_ANY)]  # whole characters
    return (*map(Demand, patterns), *words)


@functools.lru_cache(16)
def texts_of(demands: tuple[Demand, ...]) -> Texts:
    parts = []
    for demand, built in zip(demands, _built([own.pattern for own in demands]), strict=True):
        part = _minimal(built) if demand.is_search else built
        parts.append(part if demand.wanted else part._replace(accepting=~part.accepting))
    return functools.reduce(_both, parts)


def after(prefix: bytes, texts: Texts) -> Texts:
    """Each text with the prefix before it. The empty text needs none."""
    count = len(prefix)
    moves = np.insert(np.where(texts.moves, texts.moves + count, DEAD)[:, texts.classes], [START] * count, DEAD, axis=0)
    for state, byte in enumerate(prefix, START):
        moves[state, byte] = state + 1
    accepting = np.insert(texts.accepting, [START] * count, False)
    accepting[START] = texts.accepting[START]
    return _classed(moves, accepting)


def _strings(constraint: Any, name: str) -> list[str]:
    given = () if constraint.get(name) is None else constraint[name]
    strings = [given] if isinstance(given, str) or not isinstance(given, Iterable) else list(given)
    if odd := [own for own in strings if not isinstance(own, str) or not (own.strip() or name == "choices")]:
        raise DataError(f"{name} must be a list of words or texts, and has {odd[0]!r}")
    if any("\0" in own for own in strings):
        raise DataError(f"{name} holds a NUL character, which no text can")
    return sorted(set(strings))


def _holding(words: list[str], flags: str, wanted: bool) -> Demand:
    groups: dict[tuple[bool, ...], list[str]] = {}
    for word in words:
        groups.setdefault(tuple(not re.match(_NO_LETTER, word[at]) for at in (0, -1)), []).append(literal(word))
    before, behind = f"(?:{_ANY}{_NO_LETTER})?", f"(?:{_NO_LETTER}{_ANY})?"
    options = (
        f"{before if first else _ANY}(?{flags}:{'|'.join(own)}){behind if last else _ANY}"
        for (first, last), own in groups.items()
    )
    return Demand(explicit(either(options)), wanted, is_search=True)


def _built(patterns: list[str]) -> list[Texts]:
    command = [sys.executable, "-P", "-S", os.fspath(Path(__file__).with_name("builder.py"))]
    request, variables = json.dumps([MAX_STATES, patterns]), os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    try:
        done = subprocess.run(command, input=request, capture_output=True, text=True, env=variables, timeout=_SECONDS)
    except subprocess.TimeoutExpired:
        raise too_many_states(f"takes more than {_SECONDS} s to build") from None
    if done.returncode:
        raise SepsetError(f"outlines-core could not build the constraint's automaton: {done.stderr.strip()[-300:]}")
    if len(automata := json.loads(done.stdout)) < len(patterns):
        raise too_many_states()
    found = []
    for states, finals, rows in automata:
        numbers, moves = {own: at for at, own in enumerate(states, START)}, np.zeros((len(states) + 1, 257), np.int32)
        for row, (own, targets) in zip(moves[START:], rows, strict=True):
            row[own] = [numbers.get(target, DEAD) for target in targets]
        found.append(_classed(moves[:, :256], np.isin([-1, *states], finals)))
    return found


def _classed(moves: Codes, accepting: Flags) -> Texts:
    """From moves by state and byte."""
    numbers: dict[bytes, int] = {}
    classes = np.array([numbers.setdefault(column.tobytes(), len(numbers)) for column in moves.T.copy()])
    return Texts(np.ascontiguousarray(moves[:, np.unique(classes, return_index=True)[1]]), classes, accepting)


def _minimal(texts: Texts) -> Texts:
    """A search that has found its word still tracks further ones. Merging such states keeps products small."""
    groups, count = texts.accepting.astype(np.int64), 0
    groups[DEAD] = 2
    while count < len(kept := np.unique(groups, return_index=True)[1]):
        numbers: dict[bytes, int] = {}
        futures = np.column_stack([groups, groups[texts.moves]])
        groups, count = np.array([numbers.setdefault(own.tobytes(), len(numbers)) for own in futures]), len(kept)
    return Texts(groups[texts.moves[kept]].astype(np.int32), texts.classes, texts.accepting[kept])


def _both(one: Texts, other: Texts) -> Texts:
    """Only `other` may be a complement, which accepts where it is dead."""
    width = len(other.moves)
    _, examples, classes = np.unique(256 * one.classes + other.classes, return_index=True, return_inverse=True)
    left, right = one.moves[:, one.classes[examples]].astype(np.int64), other.moves[:, other.classes[examples]]
    numbers, rows, done = {DEAD: DEAD, START * width + START: START}, [], 0
    pairs = list(numbers)
    while done < len(pairs):
        (mine, theirs), done = np.divmod(pairs[done:], width), len(pairs)
        alive = (left[mine] != DEAD) & ((right[theirs] != DEAD) | other.accepting[DEAD])
        reached, picks = np.unique(alive * (left[mine] * width + right[theirs]), return_inverse=True)
        pairs += [own for own in reached.tolist() if own not in numbers]
        if len(pairs) > MAX_STATES:
            raise too_many_states()
        rows.append(np.array([numbers.setdefault(own, len(numbers)) for own in reached.tolist()], np.int32)[picks])
    mine, theirs = np.divmod(pairs, width)
    return Texts(np.concatenate(rows), classes, one.accepting[mine] & other.accepting[theirs])
