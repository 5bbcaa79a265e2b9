"""p(class | x) from a network for tables, images or sequences, calibrated on the rows that were held out."""

import dataclasses
import math
from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np
from scipy import optimize, special
from torch import Tensor, nn

from sepset.data.frames import OnFault
from sepset.estimators import targets
from sepset.estimators.base import check_argument
from sepset.families.support import Interval
from sepset.neural import networks
from sepset.neural.base import UNKNOWN, Tabular
from sepset.neural.cells import Cells, with_gaps
from sepset.neural.encoding import Encoding
from sepset.neural.tokens import BODIES, Reader, Vocabulary, are_sequences, trimmed
from sepset.runtime.arrays import MISSING, Floats
from sepset.runtime.errors import DataError

_ENOUGH_GAPS = 20  # for a column to teach what its own gaps mean


@dataclasses.dataclass(kw_only=True, eq=False, repr=False)
class Classifier(targets.Classifier, Tabular):
    """`network` gives logits. "attention" and "lstm" take sequences, as `Autoregressive` does. Rows without a class are
    left out."""

    on_unknown: OnFault = "error"
    dropout: float = 0.1

    _limits: ClassVar = {**Tabular._limits, "on_unknown": UNKNOWN, "dropout": Interval(-1e-300, 1)}
    _shapes: ClassVar = {**Tabular._shapes, "classes_": None, "temperature_": ""}
    _parts: ClassVar = {"_encoding": Encoding, "_vocabulary": Vocabulary}

    @property
    def _takes_missing_cells(self) -> bool:  # type: ignore[override]
        """Only the default network for tables is told where the gaps are."""
        return self.network is None and not getattr(getattr(self, "_encoding", None), "image", None)

    def fit(self, X: Any, y: Any) -> Self:
        self._start_fit()
        targets.refuse_misaligned(X, y=y)
        if sequential := isinstance(self.network, str):
            check_argument("network", self.network, tuple(BODIES))
            if not are_sequences(X):
                raise DataError(f"the network {self.network!r} takes strings, lists of labels or rows of integers")
        generator, self._vocabulary = self._generator(), Vocabulary.of(X) if sequential else None
        self._encoding = None  # type: ignore[assignment]
        rows = self._vocabulary.encoded(X) if self._vocabulary else self._learn_encoding(X, generator)
        self.classes_, labels = targets.classes_of(targets.target_column(y, len(rows), "Classifier"))
        if len(self.classes_) < 2:
            raise DataError("y has only one class")
        shape = (None, 1) if sequential else (self._encoding.names, self._encoding.width)
        held, truths = self._train(
            [own[labels != MISSING] for own in (rows, labels.astype(np.int64))], generator, *shape
        )
        self.temperature_ = _temperature(self._logits(held.cpu().numpy(), self._thinned), truths.cpu().numpy())
        return self

    def predict_proba(self, X: Any) -> Floats:
        self._check_fitted()
        rows = self._vocabulary.encoded(X) if self._vocabulary else self._rows(X)[1]
        return special.softmax(self._logits(rows) / self.temperature_, axis=1)

    def predict(self, X: Any) -> Any:
        picks = self.predict_proba(X).argmax(axis=1)
        return self.classes_[picks]

    def _logits(self, rows: Any, prepared: Callable[[Tensor], Tensor] = lambda own: own) -> Floats:
        return self._mapped(lambda own: self._forward(self.module_, prepared(own)), rows, batch=4 * self.batch_size)

    def _thinned(self, rows: Tensor) -> Tensor:
        return rows.where(self.module_.has_gaps, with_gaps(rows)) if self._takes_missing_cells else rows

    def _build(self) -> nn.Module:
        if own := self._vocabulary:
            reader = Reader(
                own.size, own.length, self.hidden, BODIES[self.network](self.hidden, self.layers, self.dropout)
            )
            return nn.ModuleDict({"reader": reader, "network": nn.Linear(self.hidden, len(self.classes_))})
        cells = Cells(self._encoding)
        sizes = cells.width + cells.numbers, len(self.classes_), self.hidden, self.layers, self.dropout
        return nn.ModuleDict(
            {
                "cells": cells,
                "network": networks.reader(cells.planes, *sizes) if self.network is None else self._own_network(),
            }
        )

    def _prepare(self, *rows: Tensor) -> None:
        self.module_.has_gaps = rows[0].isnan().sum(0) >= _ENOUGH_GAPS

    def _loss(self, module: Any, *batch: Tensor) -> Tensor:
        logits = self._forward(module, self._thinned(batch[0]))
        if logits.shape != (len(batch[0]), len(self.classes_)):
            raise DataError(
                f"your network must give {len(self.classes_)} logits for each row, not {tuple(logits.shape[1:])}"
            )
        return nn.functional.cross_entropy(logits, batch[1])

    def _forward(self, module: Any, rows: Tensor) -> Tensor:
        if self._vocabulary:
            return module.network(module.reader.pooled(trimmed(rows)))
        cells = module.cells
        return module.network(cells.marked(rows) if self._takes_missing_cells else cells.shaped(cells.flat(rows)))


def _temperature(logits: Floats, truths: Any) -> float:
    """A weak prior about 1 keeps it finite where every held row is classified rightly."""

    def loss(log: float) -> float:
        return 2 * log**2 - float(
            special.log_softmax(logits / math.exp(log), axis=1)[np.arange(len(truths)), truths].sum()
        )

    return math.exp(optimize.minimize_scalar(loss, bounds=(-5, 5)).x)
