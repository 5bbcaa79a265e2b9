"""A denoising diffusion model: ancestral and DDIM sampling, guidance, and inpainting."""

import dataclasses
import itertools
import math
from typing import Any, ClassVar

import torch
from torch import Tensor

from sepset.estimators.base import check_argument
from sepset.families.support import Integers, Interval
from sepset.neural.transport import QUARTER, Transport
from sepset.runtime.progress import Progress

_RETURNS = 5  # how often inpainting takes each step, so that the gaps come to agree with the cells that are known


@dataclasses.dataclass(kw_only=True, eq=False, repr=False)
class Diffusion(Transport):
    """`network` gives velocities. `score_samples` is the likelihood of DDIM sampling, as its steps grow small."""

    layers: int = 3

    _schedule: ClassVar = {"averaged": True, "least_interval": 150}
    _forgets_context: ClassVar = 0.15

    def sample(
        self,
        n_samples: int = 1,
        y: Any = None,
        seed: Any = None,
        *,
        method: str = "ancestral",
        steps: int = 100,
        guidance: float = 1.0,
    ) -> Any:
        """`guidance` above 1 pushes the samples beyond what is typical of y. `method` may also be "ddim"."""
        self._check_fitted()
        check_argument("method", method, ("ancestral", "ddim"))
        check_argument("guidance", guidance, Interval())

        def draw(slots: Tensor, given: Tensor) -> Tensor:
            return self._denoised(
                slots.new_full((len(slots), self._encoding.size), math.nan),
                given,
                steps,
                method == "ancestral",
                guidance,
            )

        return self._drawn(draw, n_samples, seed, self._given(y, n_samples), batch=1024)

    def impute(self, X: Any, y: Any = None, seed: Any = None, *, steps: int = 100) -> Any:
        """X with its gaps painted in: an approximate draw, given each row's other cells."""
        table, rows, _ = self._rows(X, gaps=True)
        arrays, generator = (rows, self._given(y, len(rows))), self._generator(seed)
        painted = self._mapped(
            lambda own, given: self._denoised(own, given, steps, True, 1.0), *arrays, seed=generator, batch=1024
        )
        return self._encoding.filled(table, rows, painted)

    def _denoised(self, rows: Tensor, given: Tensor, steps: int, ancestral: bool, guidance: float) -> Tensor:
        check_argument("steps", steps, Integers(1))
        module, gaps = self.module_, rows.isnan()
        known, context, state = module.cells.smooth(rows)[0], module.flat_context(given), torch.randn_like(rows)
        turns, no_context = 1 if gaps.all() else _RETURNS, module.flat_context(given * math.nan)
        with Progress("Denoising", steps) as progress:
            for time, then in itertools.pairwise((1 - at / steps) ** 1.5 for at in range(steps + 1)):
                (kept, lost), (next_kept, next_lost) = (
                    (math.cos(QUARTER * own), math.sin(QUARTER * own)) for own in (time, then)
                )
                fresh = next_lost * math.sqrt(1 - (kept * next_lost / next_kept / lost) ** 2) * ancestral
                for turn in range(turns):
                    if turn:
                        state = kept / next_kept * state + math.sqrt(1 - (kept / next_kept) ** 2) * torch.randn_like(
                            state
                        )
                    state = (
                        state if turns == 1 else torch.where(gaps, state, kept * known + lost * torch.randn_like(state))
                    )
                    velocity = module.velocity(state, rows.new_tensor(time), context)
                    if guidance != 1:
                        velocity = torch.lerp(
                            module.velocity(state, rows.new_tensor(time), no_context), velocity, guidance
                        )
                    clean, noise = kept * state - lost * velocity, lost * state + kept * velocity
                    state = (
                        next_kept * clean
                        + math.sqrt(max(next_lost**2 - fresh**2, 0)) * noise
                        + fresh * torch.randn_like(state)
                    )
                progress.advance(1)
        return module.cells.sharp(state)
