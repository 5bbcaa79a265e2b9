"""Each token of a sequence, or each cell of a row, given those before it."""

import dataclasses
import itertools
import math
from typing import Any, ClassVar, Self

import numpy as np
import torch
from scipy import special, stats
from sklearn.base import TransformerMixin
from torch import Tensor, nn

from sepset.estimators.base import check_argument
from sepset.families.support import Integers, Interval
from sepset.neural.base import SMEARS, Scored, Tabular
from sepset.neural.encoding import Encoding
from sepset.neural.tokens import (
    BODIES,
    MAX_LENGTH,
    PADDING,
    Attention,
    Reader,
    Recurrent,
    Vocabulary,
    are_sequences,
    trimmed,
)
from sepset.runtime.arrays import Floats, Ints
from sepset.runtime.errors import DataError

_BINS = 48  # of a number: equally likely slices of the standard Gaussian, which keep its shape within them
_TOKENS_AT_ONCE = 2**14


class _Predictor(nn.Module):
    """In a table, each column has `cards` tokens of its own, from its `firsts` on."""

    firsts: Tensor
    barred: Tensor

    def __init__(self, reader: Reader, tokens: int, hidden: int, firsts: list[int], cards: list[int]) -> None:
        super().__init__()
        self.reader, self.head, numbers = reader, nn.Linear(hidden, tokens), torch.arange(tokens)
        self.register_buffer("firsts", torch.tensor(firsts, dtype=torch.int64), persistent=False)
        own = (numbers >= self.firsts[:, None]) & (numbers < (self.firsts + torch.tensor(cards))[:, None])
        self.register_buffer("barred", torch.where(own, 0.0, -math.inf), persistent=False)

    def logits(self, states: Tensor, start: int = 0) -> Tensor:
        found: Tensor = self.head(states)
        return found + self.barred[start : start + states.shape[1]] if len(self.barred) else found

    def forward(self, rows: Tensor) -> Tensor:
        rows = trimmed(rows)
        logits = self.logits(self.reader(rows[:, :-1])).flatten(0, 1)
        return (
            -nn.functional.cross_entropy(logits, rows.flatten(), reduction="none", ignore_index=PADDING)
            .view_as(rows)
            .sum(1)
        )


@dataclasses.dataclass(kw_only=True, eq=False, repr=False)
class Autoregressive(Scored, TransformerMixin, Tabular):  # type: ignore[misc]
    """X holds strings, lists of labels or rows of integers; or is a table, or images.

    `network` is "attention", "lstm", or a causal module from states by sequence, step and `hidden` unit to the same.
    """

    network: Any = "attention"
    hidden: int = 64
    batch_size: int = 64
    learning_rate: float = 3e-3
    dropout: float = 0.0

    _limits: ClassVar = {**Tabular._limits, "dropout": Interval(-1e-300, 1)}
    _parts: ClassVar = {"_encoding": Encoding, "_vocabulary": Vocabulary}
    _schedule: ClassVar = {"averaged": True}

    def fit(self, X: Any, y: Any = None) -> Self:
        self._start_fit()
        generator, self._vocabulary = self._generator(), Vocabulary.of(X) if are_sequences(X) else None
        if self._vocabulary:
            self._encoding = None  # type: ignore[assignment]
            self._train([self._vocabulary.encoded(X)], generator, None, 1)
        else:
            self._train(
                [self._binned(self._learn_encoding(X, generator))],
                generator,
                self._encoding.names,
                self._encoding.width,
            )
        return self

    def score_samples(self, X: Any, draws: int = SMEARS) -> Floats:
        """ln p: exact, but for a table's whole numbers, which take `draws`. If the fitted sequences differed in length,
        it includes ending where each does."""

        def logs(tokens: Ints) -> Any:
            return self._mapped(self.module_, tokens, batch=_TOKENS_AT_ONCE // tokens.shape[1])

        def log_densities(rows: Floats) -> Any:
            within_bins = stats.norm.logpdf(rows[:, : len(self._encoding.numbers)]) + math.log(_BINS)
            return logs(self._binned(rows)) + within_bins.sum(axis=1)

        self._check_fitted()
        check_argument("draws", draws, Integers(1, 2**16))
        return logs(self._tokens(X)) if self._vocabulary else self._scores(X, log_densities, draws)

    def transform(self, X: Any) -> Floats:
        """The mean of each sequence's states."""
        rows = self._tokens(X)
        return self._mapped(self.module_.reader.pooled, rows, batch=_TOKENS_AT_ONCE // rows.shape[1])

    def attention(self, X: Any) -> Floats:
        """The weights by sequence, layer, head, step that looks and step looked at. Step 0 stands before the first
        token."""
        rows = self._tokens(X)
        if not (isinstance(self.module_.reader.body, Attention) and self.layers):
            raise DataError("only the network 'attention' has such weights")

        def looked(own: Tensor) -> Tensor:
            self.module_.reader(own, weights=(weights := list[Tensor]()))
            return torch.stack(weights, 1)

        return self._mapped(looked, rows, batch=16)

    @property
    def embeddings_(self) -> dict[Any, Floats]:
        """By token; in a table, by column and state or bin."""
        self._check_fitted()
        if self._vocabulary:
            keys: list[Any] = self._vocabulary.tokens
        else:
            own = self._encoding
            pairs = zip(
                [*own.numbers, *own.labels],
                [*[range(_BINS)] * len(own.numbers), *own.states[: len(own.cards)]],
                strict=False,
            )
            keys = [
                state if own.image else (own.names[at] if own.names else at, state)
                for at, states in pairs
                for state in states
            ]
        return dict(
            zip(keys, self.module_.reader.embedding.weight.detach().cpu().numpy().astype(np.float64), strict=False)
        )

    def sample(self, n_samples: int = 1, seed: Any = None, *, max_length: int | None = None) -> Any:
        """Sequences are cut at `max_length`: by default their fitted length, or if they end by themselves, four times
        it."""
        self._check_fitted()
        check_argument("n_samples", n_samples, Integers(1))
        check_argument(
            "max_length", max_length, (None,) if max_length is None or self._encoding else Integers(1, MAX_LENGTH)
        )
        generator, own = self._generator(seed), self._vocabulary
        length = max_length or (min(own.length * (4 if own.ends else 1), MAX_LENGTH) if own else self._encoding.size)
        rows = self._mapped(
            lambda slots: self._draw(slots, length),
            np.empty((n_samples, 0), np.int64),
            seed=generator,
            batch=4 * _TOKENS_AT_ONCE // length,
        )
        if own:
            return own.decoded(rows)
        codes, count = (rows - self.module_.firsts.cpu().numpy()).astype(np.float64), len(self._encoding.numbers)
        codes[:, :count] = special.ndtri((codes[:, :count] + generator.uniform(1e-12, 1, (n_samples, count))) / _BINS)
        return self._encoding.decoded(codes)

    def _draw(self, rows: Tensor, length: int) -> Tensor:
        module, cache = self.module_, list[Any]()
        end = len(self._vocabulary.tokens) if self._vocabulary and self._vocabulary.ends else PADDING
        for step in range(length):
            if isinstance(module.reader.body, Attention | Recurrent):
                states = module.reader(rows[:, -1:], step, cache=cache)
            else:
                states = module.reader(rows)[:, -1:]
            rows = torch.cat([rows, module.logits(states, step)[:, 0].softmax(-1).multinomial(1)], 1)
            if end != PADDING and (rows == end).any(1).all():
                break
        return nn.functional.pad(rows, (0, length - rows.shape[1]), value=end)

    def _tokens(self, X: Any) -> Ints:
        self._check_fitted()
        return self._vocabulary.encoded(X) if self._vocabulary else self._binned(self._rows(X)[1])

    def _binned(self, rows: Floats) -> Ints:
        numbers = rows[:, : len(self._encoding.numbers)]
        codes = np.hstack([np.minimum(special.ndtr(numbers) * _BINS, _BINS - 1), rows[:, numbers.shape[1] :]])
        return codes.astype(np.int64) + self._columns_tokens()[0]

    def _columns_tokens(self) -> tuple[list[int], list[int]]:
        """Each column's first token, and their number. Pixels share theirs."""
        cards = [_BINS] * len(self._encoding.numbers) + self._encoding.cards
        return [0] * len(cards) if self._encoding.image else [0, *itertools.accumulate(cards[:-1])], cards

    def _build(self) -> nn.Module:
        firsts, cards = ([], []) if self._vocabulary else self._columns_tokens()
        tokens, length = (
            (self._vocabulary.size, self._vocabulary.length)
            if self._vocabulary
            else (firsts[-1] + cards[-1], len(cards))
        )
        if isinstance(self.network, str):
            check_argument("network", self.network, tuple(BODIES))
        body = (
            BODIES[self.network](self.hidden, self.layers, self.dropout)
            if isinstance(self.network, str)
            else self._own_network()
        )
        return _Predictor(Reader(tokens, length, self.hidden, body), tokens, self.hidden, firsts, cards)

    def _check_network(self, *rows: Tensor) -> None:
        if isinstance(self.network, str):
            return
        body, length = self.module_.reader.body.eval(), rows[0].shape[1]
        states = torch.randn(3, length, self.hidden, device=rows[0].device)
        with torch.no_grad():
            if getattr(found := body(states), "shape", None) != states.shape:
                raise DataError("your network must keep its input's shape")
            for cut in {min(own, length) for own in (1, 2, 3, length // 2 + 1, max(length - 1, 1))}:
                if not torch.allclose(body(states[1:2, :cut]), found[1:2, :cut], 1e-3, 1e-3):
                    raise DataError(
                        "your network must be causal: it may look neither at later steps nor at other sequences"
                    )

    def _loss(self, module: Any, *batch: Tensor) -> Tensor:
        return -module(batch[0]).mean()
