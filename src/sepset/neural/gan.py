"""A generative adversarial network. Its recipe: a relativistic loss, a penalty on the critic's slopes, averaged
weights."""

import dataclasses
from typing import Any, ClassVar, Self

import torch
from torch import Tensor, nn

from sepset.families.support import Integers
from sepset.neural import networks
from sepset.neural.base import Tabular
from sepset.neural.cells import Cells

_PENALTY, _JUDGED_DRAWS = 0.3, 1024
_WIDTHS = (0.05, 0.2, 1.0)  # of the kernels that compare samples with rows, for each root of a dimension


@dataclasses.dataclass(eq=False, repr=False)
class GAN(Tabular):
    """It has no likelihood, and so stops by the discrepancy of its samples. `network` is a generator and a critic."""

    n_components: int = 32
    patience: int = dataclasses.field(default=6, kw_only=True)  # its judge is noisy

    _limits: ClassVar = {**Tabular._limits, "n_components": Integers(1, 4096)}
    _schedule: ClassVar = {"averaged": True, "least_interval": 200, "betas": (0.0, 0.99)}

    def fit(self, X: Any, y: Any = None) -> Self:
        self._start_fit()
        rows = self._learn_encoding(X, generator := self._generator())
        self._train([rows], generator, self._encoding.names, self._encoding.width)
        return self

    def sample(self, n_samples: int = 1, seed: Any = None) -> Any:
        return self._drawn(
            lambda slots: self.module_.cells.sharp(self._made(self.module_, len(slots), slots)), n_samples, seed
        )

    def _build(self) -> nn.Module:
        cells, sizes = Cells(self._encoding), (self.hidden, self.layers)
        if self.network is None:
            pair = (
                _kinked(networks.writer(cells.planes, self.n_components, cells.size, *sizes)),
                _kinked(networks.reader(cells.planes, cells.size, 1, *sizes)),
            )
        else:
            pair = self._own_pair("a generator and a critic")
        return nn.ModuleDict({"cells": cells, "generator": pair[0], "critic": pair[1]})

    def _made(self, module: Any, count: int, like: Tensor) -> Tensor:
        return module.generator(torch.randn(count, self.n_components, device=like.device)).reshape(
            count, module.cells.size
        )

    def _loss(self, module: Any, *batch: Tensor) -> Tensor:
        """Both players' losses in one. The generator's has the critic's slopes, and none of its weights."""
        real = module.cells.smooth(batch[0])[0]
        made = self._made(module, len(real), real)
        both = torch.cat([real, made.detach()]).requires_grad_()
        scores = module.critic(module.cells.shaped(both)).reshape(2, -1)
        (slopes,) = torch.autograd.grad(scores.sum(), both, create_graph=True)
        lead = scores[0] - scores[1]
        critic = nn.functional.softplus(-lead).mean() + _PENALTY * slopes.square().sum(1).mean()
        return critic - (made * (lead.sigmoid()[:, None] * slopes[len(real) :]).detach()).sum(1).mean()

    def _judge(self, module: Any, *batch: Tensor) -> Tensor:
        """The maximum mean discrepancy, on a scale at which small gains do not count."""
        real, made = module.cells.smooth(batch[0])[0], self._made(module, _JUDGED_DRAWS, batch[0])

        def nearness(one: Tensor, other: Tensor) -> Tensor:
            squares = torch.cdist(one, other).square() / one.shape[1]
            return sum((1 / (1 + squares / width**2)).mean() for width in _WIDTHS)  # type: ignore[return-value]

        return 100 * (nearness(real, real) + nearness(made, made) - 2 * nearness(real, made))


def _kinked(network: nn.Module) -> nn.Module:
    """With smooth activations, the players take far longer to find narrow modes and their shares."""
    for name, part in network.named_children():
        network.add_module(name, nn.LeakyReLU(0.2) if isinstance(part, nn.SiLU) else _kinked(part))
    return network
