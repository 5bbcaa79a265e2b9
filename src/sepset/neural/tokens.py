"""Sequences as rows of token numbers, and the causal networks that read them."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from sepset.model.labels import Label, LabelIndex, checked_label, label_array, sorted_labels
from sepset.runtime.arrays import Ints
from sepset.runtime.errors import DataError
from sepset.runtime.memory import require_memory

PADDING, MAX_LENGTH = -1, 4096

_HEAD = 16  # units


def are_sequences(X: Any) -> bool:
    """Strings, lists of labels, or a two-dimensional array of integers. Frames and floats are tables."""
    if isinstance(X, np.ndarray | Tensor):
        X = np.asarray(X.cpu()) if isinstance(X, Tensor) else X
        return bool((X.ndim == 2 and X.dtype.kind in "iu") or (X.ndim == 1 and X.dtype.kind in "UO"))
    if hasattr(X, "columns") or not hasattr(X, "__len__") or isinstance(X, str):
        return False
    kinds = {kind for own in X if hasattr(own, "__len__") for kind in set(map(type, _plain_list(own)))}
    return bool(kinds) and all(issubclass(kind, str | int | np.integer | np.bool_) for kind in kinds)


@dataclasses.dataclass
class Vocabulary:
    """Where the sequences differed in length, one more token, the last, ends each."""

    tokens: list[Label]
    length: int  # the longest, with any end
    ends: bool
    form: str  # "text", "array" or "lists"

    @classmethod
    def of(cls, X: Any) -> Self:
        sequences = _listed(X)
        lengths, tokens = (
            set(map(len, sequences)),
            sorted_labels({checked_label(x, "a token") for x in set().union(*sequences)}),
        )
        form = (
            "text"
            if all(isinstance(own, str) for own in sequences)
            else "array"
            if getattr(X, "ndim", 1) == 2
            else "lists"
        )
        return cls(tokens, max(lengths) + (len(lengths) > 1), len(lengths) > 1, form)

    @property
    def size(self) -> int:
        return len(self.tokens) + self.ends

    def encoded(self, X: Any, ended: bool = True) -> Ints:
        sequences, index, ends = _listed(X), LabelIndex(self.tokens, "the tokens"), self.ends and ended
        longest = max(map(len, sequences)) + ends
        require_memory(16 * len(sequences) * longest, f"{len(sequences):,} sequences of up to {longest:,} tokens")
        rows = np.full((len(sequences), max(longest, 1)), PADDING)
        for number, (row, own) in enumerate(zip(rows, sequences, strict=True)):
            try:
                row[: len(own) + ends] = [*map(index.exact.__getitem__, own), *[len(self.tokens)] * ends]
            except KeyError as error:
                raise DataError(
                    f"sequence {number} has the token {error}, which the fit never saw. "
                    f"{index.advice(error.args[0], 'tokens')}"
                ) from None
        return rows

    def decoded(self, rows: Ints) -> Any:
        if self.form == "array":
            return label_array(self.tokens).take(rows)
        lists = [
            [self.tokens[at] for at in own[: (*own, len(self.tokens)).index(len(self.tokens))]] for own in rows.tolist()
        ]
        return ["".join(map(str, own)) for own in lists] if self.form == "text" else lists


def _plain_list(sequence: Any) -> Any:
    return sequence.tolist() if hasattr(sequence, "tolist") else sequence


def _listed(X: Any) -> list[Any]:
    if hasattr(X, "columns") or isinstance(X, Mapping):  # it would be read as its names
        raise DataError("this model takes sequences, not a table; give a list of them, or one column")
    try:
        sequences = list(map(_plain_list, [] if isinstance(X, str) else X))
        longest = max(map(len, sequences))
        set().union(*sequences)
    except (TypeError, ValueError):
        raise DataError("X must be a list of sequences: strings, or lists of labels") from None
    if longest > MAX_LENGTH:
        raise DataError(f"a sequence has {longest:,} tokens, and the limit is {MAX_LENGTH:,}; cut it into pieces")
    return sequences


class Attention(nn.Module):
    """Causal self-attention, whose heads favour near tokens by degrees. `cache` is a list that it fills and reads."""

    def __init__(self, hidden: int, layers: int, dropout: float) -> None:
        super().__init__()
        self.heads = math.gcd(hidden, 2 ** max(hidden // _HEAD, 1).bit_length() // 2)
        self.blocks = nn.ModuleList(
            nn.ModuleDict(
                {
                    "asks": nn.Sequential(nn.LayerNorm(hidden), nn.Linear(hidden, 3 * hidden)),
                    "joins": nn.Sequential(nn.Linear(hidden, hidden), nn.Dropout(dropout)),
                    "thinks": nn.Sequential(
                        nn.LayerNorm(hidden), nn.Linear(hidden, 2 * hidden), nn.GELU(), nn.Linear(2 * hidden, hidden)
                    ),
                }
            )
            for _ in range(layers)
        )
        self.last = nn.LayerNorm(hidden)

    def forward(self, state: Tensor, cache: list[Any] | None = None, weights: list[Tensor] | None = None) -> Tensor:
        past, length = cache[0].shape[-2] if cache else 0, state.shape[1]
        places = torch.arange(past + length, device=state.device)
        gaps, slopes = (
            places[past:, None] - places,
            2 ** (-8 * torch.arange(self.heads, device=state.device) / self.heads) * 0.5,
        )
        bias = (-slopes[:, None, None] * gaps).masked_fill(gaps < 0, -math.inf)[None]
        for at, block in enumerate(self.blocks):
            parts: Any = block
            found = parts.asks(state).unflatten(-1, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
            queries, pairs = found[0], torch.cat([cache[at], found[1:]], -2) if cache and past else found[1:]
            if cache is not None:
                cache[at : at + 1] = [pairs]
            if weights is not None:
                weights.append((queries @ pairs[0].mT / queries.shape[-1] ** 0.5 + bias).softmax(-1))
            mixed = nn.functional.scaled_dot_product_attention(queries, pairs[0], pairs[1], bias)
            state = state + parts.joins(mixed.transpose(1, 2).flatten(2))
            state = state + parts.thinks(state)
        return self.last(state)


class Recurrent(nn.Module):
    def __init__(self, hidden: int, layers: int, dropout: float) -> None:
        super().__init__()
        self.lstm, self.dropout = nn.LSTM(hidden, hidden, max(layers, 1), batch_first=True), nn.Dropout(dropout)

    def forward(self, state: Tensor, cache: list[Any] | None = None) -> Tensor:
        state, memory = self.lstm(state, cache[0] if cache else None)
        if cache is not None:
            cache[:] = [memory]
        return self.dropout(state)


BODIES = {"attention": Attention, "lstm": Recurrent}


class Reader(nn.Module):
    """Tokens' embeddings and those of their places, through a body. The last token number stands before each
    sequence."""

    def __init__(self, tokens: int, length: int, hidden: int, body: nn.Module) -> None:
        super().__init__()
        self.embedding, self.places, self.body = (
            nn.Embedding(tokens + 1, hidden),
            nn.Embedding(length + 1, hidden),
            body,
        )
        nn.init.normal_(self.embedding.weight, std=0.5)
        nn.init.normal_(self.places.weight, std=0.1)

    def forward(self, rows: Tensor, start: int = 0, **options: Any) -> Tensor:
        """The states after no token, one token, and so on. From a later `start`, only those after these tokens."""
        tokens = (
            rows.clamp(min=0)
            if start
            else nn.functional.pad(rows.clamp(min=0), (1, 0), value=self.embedding.num_embeddings - 1)
        )
        places = torch.arange(start, start + tokens.shape[1], device=rows.device).clamp(
            max=self.places.num_embeddings - 1
        )
        return self.body(self.embedding(tokens) + self.places(places), **options)

    def pooled(self, rows: Tensor) -> Tensor:
        real = nn.functional.pad(rows != PADDING, (1, 0), value=True)[..., None]
        return (self(rows) * real).sum(1) / real.sum(1)


def trimmed(rows: Tensor) -> Tensor:
    return rows[:, : max(int((rows != PADDING).any(0).sum()), 1)]
