"""What flows and diffusions share: a context, smooth rows, and the path from a row to noise.

At time t a row x has become cos(a) x + sin(a) noise, with a = t π / 2. A network learns its mean velocity by a. That
denoises; and followed as an ordinary differential equation, it carries the rows' distribution to the standard Gaussian.
"""

import dataclasses
import math
from typing import Any, ClassVar, Self

import numpy as np
import torch
import zuko
from torch import Tensor, nn

from sepset.estimators.base import check_argument
from sepset.estimators.targets import refuse_misaligned
from sepset.families.support import Integers
from sepset.neural.base import SMEARS, Scored, Tabular
from sepset.neural.cells import Cells, log_normal
from sepset.neural.encoding import Encoding
from sepset.neural.networks import Velocity
from sepset.neural.noise import EvenNoise
from sepset.runtime.arrays import Floats
from sepset.runtime.errors import DataError

QUARTER = math.pi / 2

_JUDGED_TIMES = 4


class Mover(nn.Module):
    def __init__(self, cells: Cells, context: Cells | None, marks: bool, network: nn.Module) -> None:
        super().__init__()
        self.cells, self.context, self.marks, self.network = cells, context, marks, network

    def flat_context(self, rows: Tensor) -> Tensor:
        return rows if self.context is None else self.context.marked(rows) if self.marks else self.context.flat(rows)

    def velocity(self, smooth: Tensor, times: Tensor, context: Tensor) -> Tensor:
        found: Tensor = self.network(self.cells.shaped(smooth), times.expand(len(smooth)), context)
        return found.reshape(smooth.shape)

    def equation(self, context: Tensor) -> Any:
        """The transform from smooth rows to noise."""
        return zuko.transforms.FreeFormJacobianTransform(
            lambda time, smooth: QUARTER * self.velocity(smooth, time, context),
            *context.new_tensor([0, 1]),
            atol=1e-4,
            rtol=1e-4,
        )


@dataclasses.dataclass(kw_only=True, eq=False, repr=False)
class Transport(Scored, Tabular):
    _parts: ClassVar = {"_encoding": Encoding, "_context": Encoding}
    _forgets_context: ClassVar[float] = 0.0  # for this share of the rows in training

    def fit(self, X: Any, y: Any = None) -> Self:
        """With y, which has labels or numbers in one column or several, the model is of X given y."""
        self._start_fit()
        refuse_misaligned(X, y=y)
        rows = self._learn_encoding(X, generator := self._generator())
        self._context = None if y is None else Encoding.of(_as_columns(y))
        self._train([rows, self._given(y, len(rows))], generator, self._encoding.names, self._encoding.width)
        return self

    def score_samples(self, X: Any, y: Any = None, draws: int = SMEARS) -> Floats:
        """ln p(row | y). With labels or whole numbers it is a lower bound in the mean, which more `draws` tighten."""
        self._check_fitted()
        check_argument("draws", draws, Integers(1, 2**16))
        cells, labels = self.module_.cells, len(self._encoding.cards)
        turns = draws if labels and not self._encoding.wholes else 1

        def weighed(rows: Tensor, given: Tensor) -> Tensor:
            context, noise = self.module_.flat_context(given), EvenNoise(rows.cpu().numpy(), turns, labels)
            pairs = (cells.smooth(rows, rows.new_tensor(noise[at])) for at in range(turns))
            return torch.stack([self._log_density(smooth, context) - logs for smooth, logs in pairs]).logsumexp(0)

        def log_densities(rows: Floats) -> Any:
            return self._mapped(weighed, rows, self._given(y, len(rows)), batch=2**13 // cells.size) - math.log(turns)

        return self._scores(X, log_densities, draws)

    def _log_density(self, smooth: Tensor, context: Tensor) -> Tensor:
        noise, volume = self.module_.equation(context).call_and_ladj(smooth)
        return log_normal(noise) + volume

    def _given(self, y: Any, count: int) -> Floats:
        """One value of y serves all rows."""
        if y is None and (self._context is None or self._forgets_context):
            return np.full((count, 0 if self._context is None else self._context.size), math.nan)
        if self._context is None or y is None:
            raise DataError(
                f"this {type(self).__name__} was fitted with{'out' * (y is not None)} y, and must be asked so"
            )
        rows = self._context.encoded(self._context.table(_as_columns(y), "y"), bool(self._forgets_context))[0]
        if len(rows) not in (1, count):
            raise DataError(f"y has {len(rows):,} rows, where {count:,} are needed, or one for all")
        return np.broadcast_to(rows, (count, rows.shape[1]))

    def _build(self) -> nn.Module:
        cells, context = Cells(self._encoding), Cells(self._context) if self._context else None
        marks = bool(self._forgets_context)
        width = 0 if context is None else context.width + context.numbers * marks
        return Mover(
            cells, context, marks, self._default(cells, width) if self.network is None else self._own_network()
        )

    def _default(self, cells: Cells, context: int) -> nn.Module:
        return Velocity(cells.planes, cells.size, context, self.hidden, self.layers)

    def _loss(self, module: Any, *batch: Tensor) -> Tensor:
        rows, given = batch if module.training else (own.repeat(_JUDGED_TIMES, 1) for own in batch)
        if self._forgets_context and given.shape[1]:
            given = given.masked_fill(torch.rand(len(rows), 1, device=rows.device) < self._forgets_context, math.nan)
        smooth, context = module.cells.smooth(rows)[0], module.flat_context(given)
        times, noise = torch.rand(len(rows), device=rows.device) ** 1.5, torch.randn_like(smooth)
        kept, lost = (QUARTER * times[:, None]).cos(), (QUARTER * times[:, None]).sin()
        misses = module.velocity(kept * smooth + lost * noise, times, context) - (kept * noise - lost * smooth)
        return misses.square().sum(1).mean()


def _as_columns(y: Any) -> Any:
    if hasattr(y, "columns") or np.ndim(y) > 1:
        return y
    values = np.atleast_1d(
        np.asarray(y, object if isinstance(y, list) and any(isinstance(own, str) for own in y) else None)
    )
    return values[:, None]
