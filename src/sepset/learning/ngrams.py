"""The next symbol given those before it: a context's own shares, plus some weight on the next shorter context."""

from typing import Any, NamedTuple

import numpy as np

from sepset.runtime.arrays import Floats, Ints
from sepset.runtime.compilation import kernel, subroutine
from sepset.runtime.memory import require_memory
from sepset.runtime.random import uniform
from sepset.runtime.threads import parallel_map, spans

KNESER_NEY = "kneser-ney"

_TASK_CELLS = 2**17


class Ngrams(NamedTuple):
    """Context 0 is empty, and backs off to equal chances. The symbol `size` stands before a sequence's start."""

    size: int  # of the alphabet
    order: int
    contexts: Ints  # sorted keys of the others: the shorter context times (size + 1), plus the oldest symbol
    backoffs: Floats
    grams: Ints  # sorted keys: the context times size, plus the symbol
    shares: Floats


class Histories(NamedTuple):
    """Each has the `lengths` symbols that stand before its place."""

    symbols: Ints
    places: Ints
    lengths: Ints

    @staticmethod
    def before_each(symbols: Ints, starts: Ints) -> "Histories":
        places = np.arange(len(symbols))
        return Histories(symbols, places, places - starts[:-1].repeat(np.diff(starts)))


def _ranks(keys: Ints) -> tuple[Ints, Ints]:
    """Each key's place among the distinct ones, and those in order."""
    if keys.max(initial=0) < 2 * len(keys):
        used = np.bincount(keys) > 0
        return (used.cumsum() - 1)[keys], np.flatnonzero(used)
    import pandas as pd

    return pd.factorize(keys, sort=True)


def estimate(rows: Histories, size: int, order: int, smoothing: float | str) -> Ngrams:
    """By interpolated Kneser-Ney, or with a number added to each count of the longest contexts."""
    ids, keys, total = np.zeros(len(rows.symbols), np.int64), [np.empty(0, np.int64)], 1
    grams, counts, shorter, at_start = list[Ints](), list[Ints](), ids, np.empty(0, np.bool_)
    for length in range(order + 1):
        if length:
            oldest = np.where(rows.lengths < length, size, np.roll(rows.symbols, length))
            ids, distinct = _ranks(ids * (size + 1) + oldest)
            ids, total, keys = ids + total, total + len(distinct), [*keys, distinct]
        if smoothing == KNESER_NEY or length == order:
            picks, distinct = _ranks(ids * size + rows.symbols)
            examples = np.empty(len(distinct), np.int64)
            examples[picks] = rows.places
            if counts:  # a shorter gram counts the symbols that it follows, unless nothing can precede it
                counts[-1] = np.where(at_start, counts[-1], np.bincount(shorter[examples]))
            grams.append(distinct)
            counts.append(np.bincount(picks))
            shorter, at_start = picks, rows.lengths[examples] < length
    backoffs, shares = np.ones(total), []
    for own, seen in zip(grams, counts, strict=True):
        owners = own // size
        totals = np.bincount(owners, seen)[owners]
        if isinstance(smoothing, str):
            ones, twos = np.count_nonzero(seen == 1), np.count_nonzero(seen == 2)
            discount = min(max(ones / (ones + 2 * twos), 0.1), 0.9) if ones else 0.5
            shares.append((seen - discount) / totals)
            backoffs[owners] = discount * np.bincount(owners)[owners] / totals
        else:
            shares.append(seen / (totals + smoothing * size))
            backoffs[owners] = smoothing * size / (totals + smoothing * size)
    return Ngrams(size, order, np.concatenate(keys), backoffs, np.concatenate(grams), np.concatenate(shares))


def is_sound(model: Ngrams) -> bool:
    count, owners = len(model.contexts) + 1, model.grams // model.size
    ordered = all((np.diff(keys, prepend=-1) > 0).all() for keys in (model.contexts, model.grams))
    if not (ordered and len(model.backoffs) == count > owners.max(initial=0)):
        return False
    totals = np.bincount(owners, model.shares, count) + model.backoffs
    bare = np.bincount(owners, minlength=count) == 0
    positive = (model.shares >= 0).all() and (model.backoffs >= 0).all() and (model.backoffs[bare] == 1).all()
    return bool(positive and np.allclose(totals, 1))


def chances(model: Ngrams, rows: Histories, of_all: bool) -> Floats:
    """After each history, the chance of every symbol, or of the one that stands at its place."""
    out = np.empty((len(rows.places), model.size if of_all else 1))
    tasks = spans(len(out), _TASK_CELLS // out.shape[1] + 1)
    parallel_map(lambda span: _write_chances(model, rows, span.start, of_all, out[span]), tasks)
    return out


def as_tables(model: Ngrams) -> tuple[int, Floats, Ints]:
    """As a machine whose states are the contexts: its first one, and by state and symbol the chance and the next."""
    count, symbols = len(model.backoffs), np.arange(model.size)
    require_memory(48 * count * model.size, f"a table of {count:,} contexts by {model.size:,} symbols")
    table, followers = np.zeros((count, model.size)), np.empty((count, model.size), np.int64)
    table.flat[model.grams], keys = model.shares, np.append(model.contexts, np.iinfo(np.int64).max)

    def longer(contexts: Any, oldest: Any) -> Any:
        """Each with that symbol before it, if that is known."""
        at = keys.searchsorted(wanted := contexts * (model.size + 1) + oldest)
        return np.where(keys[at] == wanted, at + 1, contexts)

    table[0], followers[0], first, start = table[0] + model.backoffs[0] / model.size, longer(0, symbols), 0, 1
    for _ in range(model.order):
        stop = keys.searchsorted(start * (model.size + 1)) + 1
        shorter, oldest = np.divmod(keys[start - 1 : stop - 1], model.size + 1)
        table[start:stop] += model.backoffs[start:stop, None] * table[shorter]
        own = followers[shorter]  # one that is shorter than these contexts has lost a symbol, and cannot grow
        followers[start:stop] = np.where(own >= start, longer(own, oldest[:, None]), own)
        first, start = int(longer(first, model.size)), int(stop)
    return first, table, followers


def draw(model: Ngrams, rows: Histories, key: int) -> None:
    """Write a symbol at each place, in order."""
    bounds = np.append(0.0, model.shares.cumsum())
    for span in spans(len(rows.places), _TASK_CELLS):
        _draw(model, bounds, rows, span.start, span.stop, key)


@subroutine
def _first_from(values: Ints | Floats, least: float, low: int, high: int) -> int:
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if values[middle] < least else (low, middle)
    return low


@subroutine
def _known_contexts(model: Ngrams, rows: Histories, row: int, found: Ints) -> int:
    """Write them from the empty one up, and return how many there are."""
    found[0], at = 0, 0
    for length in range(1, model.order + 1):
        oldest = rows.symbols[rows.places[row] - length] if length <= rows.lengths[row] else model.size
        key = found[length - 1] * (model.size + 1) + oldest
        at = _first_from(model.contexts, key, at, len(model.contexts))
        if at == len(model.contexts) or model.contexts[at] != key:
            return length
        found[length] = at + 1
    return model.order + 1


@kernel
def _write_chances(model: Ngrams, rows: Histories, first: int, of_all: bool, out: Floats) -> None:
    found = np.empty(model.order + 1, np.int64)
    for row in range(len(out)):
        own, weight, low = out[row], 1.0, 0 if of_all else rows.symbols[rows.places[first + row]]
        for symbol in range(len(own)):
            own[symbol] = 0.0
        for length in range(_known_contexts(model, rows, first + row, found) - 1, -1, -1):
            key = found[length] * model.size + low
            at = _first_from(model.grams, key, 0, len(model.grams))
            while at < len(model.grams) and model.grams[at] < key + len(own):
                own[model.grams[at] - key] += weight * model.shares[at]
                at += 1
            weight *= model.backoffs[found[length]]
        for symbol in range(len(own)):
            own[symbol] += weight / model.size


@kernel
def _draw(model: Ngrams, bounds: Floats, rows: Histories, first: int, stop: int, key: int) -> None:
    found = np.empty(model.order + 1, np.int64)
    for row in range(first, stop):
        chance, length = uniform(key, 2 * row), _known_contexts(model, rows, row, found) - 1
        while length >= 0 and chance < model.backoffs[found[length]]:
            chance, length = chance / model.backoffs[found[length]], length - 1
        chance = uniform(key, 2 * row + 1)
        symbol = int(chance * model.size)
        if length >= 0:
            low = _first_from(model.grams, found[length] * model.size, 0, len(model.grams))
            high = _first_from(model.grams, (found[length] + 1) * model.size, low, len(model.grams))
            at = _first_from(bounds, bounds[low] + chance * (bounds[high] - bounds[low]), low + 1, high)
            symbol = model.grams[at - 1] % model.size
        rows.symbols[rows.places[row]] = symbol
