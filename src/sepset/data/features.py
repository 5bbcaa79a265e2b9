"""Sequences of tokens with features, in any form that sklearn-crfsuite takes or as arrays, as one matrix."""

import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from sepset.data.attributes import SEPARATOR, Attributes
from sepset.data.estimator_input import Columns
from sepset.data.kinds import is_frame
from sepset.model.labels import plain
from sepset.runtime.arrays import Floats, Ints, starts_of, unmasked
from sepset.runtime.errors import DataError
from sepset.runtime.sparse import is_sparse

_BATCH = 1024  # tokens whose names are held at a time
_MAX_DEPTH = 16
_LARGEST = 1e100
_UNUSABLE = f"NaN, or larger than {_LARGEST:g}"


class Entries(NamedTuple):
    """Compressed rows, one for each token."""

    starts: Ints
    columns: Any  # of 32 bits
    values: Floats

    @staticmethod
    def of(matrix: Any) -> "Entries":
        return Entries(matrix.indptr.astype(np.int64), matrix.indices.astype(np.int32), matrix.data.astype(np.float64))


class Tokens(NamedTuple):
    starts: Ints  # of the sequences
    rows: Entries | Floats
    width: int
    named: bool  # or else they came as matrices

    def place(self, row: int) -> str:
        return _place(self.starts, row)


def read_tokens(X: Any, attributes: Attributes) -> Tokens:
    sequences = _listed(X, "X must be a list of sequences")
    if sequences and hasattr(sequences[0], "columns"):
        sequences = [_records(each) if is_frame(each) else each for each in sequences]
    if any(map(_is_matrix, itertools.islice(filter(_length, sequences), 1))):
        return _from_matrices(sequences)
    if not set(map(type, sequences)) <= {list, tuple}:
        sequences = [_listed(each, f"sequence {at} must be a list of tokens") for at, each in enumerate(sequences)]
    starts, tokens = starts_of(map(len, sequences)), list(itertools.chain.from_iterable(sequences))
    sizes, columns, values = np.empty(len(tokens), np.int64), list[Any](), list[Floats]()
    for first in range(0, max(len(tokens), 1), _BATCH):
        batch = tokens[first : first + _BATCH]
        try:
            found, weights = _plain_features(batch, attributes)
            usable = _first_unusable(weights) is None
        except (TypeError, OverflowError):
            usable = False
        if not usable:
            batch = [list(_flattened(token, "", _place(starts, row))) for row, token in enumerate(batch, first)]
            found = attributes.columns([name for token in batch for name, _ in token])
            weights = np.array([weight for token in batch for _, weight in token], np.float64)
        sizes[first : first + _BATCH] = list(map(len, batch))
        columns.append(found)
        values.append(weights)
    entries = Entries(starts_of(sizes), np.concatenate(columns), np.concatenate(values))
    return Tokens(starts, entries, len(attributes.names), named=True)


def label_cells(y: Any, starts: Ints) -> Any:
    """The labels of all sequences, end to end."""
    sequences = _listed(y, "y must be a list with each sequence's labels")
    if len(sequences) != len(starts) - 1:
        raise DataError(f"X has {len(starts) - 1:,} sequences, but y has {len(sequences):,}")
    cells: list[Any] = []
    for at, (labels, stop) in enumerate(zip(sequences, starts[1:].tolist(), strict=True)):
        cells += labels if isinstance(labels, list | str) else _listed(labels, f"y[{at}] must be a list of labels")
        if len(cells) != stop:
            raise DataError(f"sequence {at} has {stop - starts[at]} tokens, but {len(cells) - starts[at]} labels")
    return np.fromiter(cells, object, len(cells))


def _records(frame: Any) -> list[dict[Any, Any]]:
    """An empty cell among text is no feature. Among numbers it is NaN, and so is refused."""
    table = Columns(frame, least_rows=0)
    columns = [
        table.numbers([at])[:, 0].tolist() if table.is_numeric(at) else table.cells(at).to_list()
        for at in range(table.width)
    ]
    return [dict(zip(table.names or (), row, strict=True)) for row in zip(*columns, strict=True)]


def _plain_features(tokens: list[Any], attributes: Attributes) -> tuple[Any, Floats]:
    """Of tokens that are all flat mappings, or all lists of names. Any others raise a TypeError."""
    kinds = set(map(type, tokens))
    if kinds == {dict}:
        return attributes.of_mappings(tokens)
    if not kinds <= {list, tuple}:
        raise TypeError
    columns = attributes.columns(list(itertools.chain.from_iterable(tokens)))
    return columns, np.ones(len(columns))


def _flattened(token: Any, prefix: str, place: str, depth: int = 0) -> Iterator[tuple[str, float]]:
    if depth > _MAX_DEPTH:
        raise DataError(f"{place}: features are nested more than {_MAX_DEPTH} deep")
    if isinstance(token, Mapping):
        for key, value in token.items():
            name = prefix + _text(key)
            if isinstance(value, str | bytes):
                yield f"{name}:{_text(value)}", 1.0
            elif isinstance(value, Real | np.bool_):
                if not abs(number := plain(value)) <= _LARGEST:
                    raise DataError(f"{place}: the feature {name!r} is {_UNUSABLE}")
                yield name, number
            elif value is not None and value is not pd.NA:
                yield from _flattened(value, name + ":", place, depth + 1)
    elif isinstance(token, Iterable) and not isinstance(token, str | bytes):
        names = sorted(token, key=str) if isinstance(token, set | frozenset) else list(token)
        if (
            prefix and names and all(isinstance(cell, Real) for cell in names) and any(map(_is_float, names))
        ):  # as of an embedding
            yield from _flattened(dict(enumerate(names)), prefix, place, depth + 1)
        elif all(isinstance(name, str | bytes) for name in names):
            yield from ((prefix + _text(name), 1.0) for name in names)
        else:
            raise DataError(f"{place}: a list of features must hold their names, not {names!r:.80}")
    else:
        raise DataError(f"{place}: features must be a mapping or a list of names, not {token!r:.80}")


def _is_float(cell: Any) -> bool:
    return isinstance(cell, float | np.floating)


def _text(name: Any) -> str:
    text = name.decode(errors="backslashreplace") if isinstance(name, bytes) else str(name)
    return text.replace(SEPARATOR, r"\0")


def _listed(given: Any, demand: str) -> list[Any]:
    if type(given) is list:
        return given
    if (
        not np.iterable(given)
        or isinstance(given, str | Mapping | set)
        or hasattr(given, "columns")
        or is_sparse(given)
    ):
        raise DataError(f"{demand}, not a {type(given).__name__}")
    return list(given.tolist() if getattr(given, "ndim", None) == 1 and hasattr(given, "tolist") else given)


def _length(sequence: Any) -> int:
    return int(sequence.shape[0] if getattr(sequence, "shape", ()) else hasattr(sequence, "__len__") and len(sequence))


def _is_matrix(sequence: Any) -> bool:
    if is_sparse(sequence) or (isinstance(sequence, np.ndarray) and sequence.dtype.kind in "fiub"):
        return True
    token = sequence[0] if isinstance(sequence, Sequence) else None
    return isinstance(token, list | tuple | np.ndarray) and len(token) > 0 and isinstance(token[0], Real | np.bool_)


def _from_matrices(sequences: list[Any]) -> Tokens:
    starts, matrices = starts_of(map(_length, sequences)), list[Any]()
    for at, sequence in enumerate(sequences):
        if starts[at] < starts[at + 1] or not hasattr(sequence, "__len__"):
            try:
                if np.iscomplexobj(sequence):
                    raise TypeError
                matrices.append(sequence if is_sparse(sequence) else np.asarray(unmasked(sequence), np.float64))
            except (TypeError, ValueError):
                raise DataError(f"sequence {at} must hold numbers, in rows of equal length") from None
            if matrices[-1].ndim != 2 or matrices[-1].shape[1] != matrices[0].shape[1]:
                raise DataError(
                    f"sequence {at} has the shape {matrices[-1].shape}, but each needs a row for each token, "
                    "and the same columns"
                )
    stacked = sparse.vstack(list(map(sparse.csr_array, matrices)), "csr") if any(map(is_sparse, matrices)) else None
    rows, width = (
        np.ascontiguousarray(np.concatenate(matrices)) if stacked is None else Entries.of(stacked),
        matrices[0].shape[1],
    )
    values = rows.values if isinstance(rows, Entries) else rows.ravel()
    if (entry := _first_unusable(values)) is not None:
        row = int(rows.starts.searchsorted(entry, "right")) - 1 if isinstance(rows, Entries) else entry // width
        raise DataError(f"{_place(starts, row)}: a feature is {_UNUSABLE}")
    return Tokens(starts, rows, width, named=False)


def _first_unusable(values: Floats) -> int | None:
    if values.min(initial=0) >= -_LARGEST and values.max(initial=0) <= _LARGEST:
        return None
    return int(np.argmin(abs(values) <= _LARGEST))


def _place(starts: Ints, row: int) -> str:
    sequence = int(starts.searchsorted(row, "right")) - 1
    return f"sequence {sequence}, token {row - starts[sequence]}"
