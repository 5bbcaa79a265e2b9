"""A variational autoencoder, with a likelihood for each kind of column."""

import dataclasses
import math
from typing import Any, ClassVar, Self

import torch
from sklearn.base import TransformerMixin
from torch import Tensor, nn

from sepset.data.frames import OnFault
from sepset.estimators.base import check_argument
from sepset.families.support import Integers
from sepset.neural import networks
from sepset.neural.base import SMEARS, UNKNOWN, Scored, Tabular
from sepset.neural.cells import Cells, log_normal, with_gaps
from sepset.neural.noise import EvenNoise
from sepset.runtime.arrays import Floats
from sepset.runtime.errors import DataError

_LEAST_SCALE = 0.02  # of a column's own; one that the others decide would otherwise drive the likelihood to infinity
_DRAWS_AT_ONCE = 2**14


class _Autoencoder(nn.Module):
    def __init__(self, cells: Cells, encoder: nn.Module, decoder: nn.Module, thinned: bool = False) -> None:
        super().__init__()
        self.cells, self.encoder, self.decoder, self.thinned = cells, encoder, decoder, thinned
        self.noise = nn.Parameter(torch.full([cells.numbers], -0.4))

    @property
    def log_scales(self) -> Tensor:
        return ((5 * self.noise).exp() + _LEAST_SCALE).log()

    def posterior(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        """The means, and the logarithms of the standard deviations."""
        marked = self.thinned and not self.cells.planes
        inputs = self.cells.marked(rows) if marked else self.cells.shaped(self.cells.flat(rows))
        means, logs = self.encoder(inputs).chunk(2, 1)
        return means, logs.clamp(-12, 4)

    def weighed(self, rows: Tensor, draws: int) -> tuple[Tensor, Tensor]:
        """The decoder's outputs and the log importance weights, by draw and row."""
        means, logs = self.posterior(rows)
        noise = torch.special.ndtri(rows.new_tensor(EvenNoise(rows.cpu().numpy(), draws, means.shape[1])[:]))
        latents = means + logs.exp() * noise
        outputs = self.decoder(latents.flatten(0, 1)).reshape(*latents.shape[:2], self.cells.width)
        return outputs, self.cells.log_likelihood(outputs, self.log_scales, rows) + log_normal(latents) - log_normal(
            noise
        ) + logs.sum(1)


@dataclasses.dataclass(eq=False, repr=False)
class VAE(Scored, TransformerMixin, Tabular):  # type: ignore[misc]
    """Each row has `n_components` latent Gaussians. Missing cells are summed out. `network` is an encoder and a
    decoder."""

    n_components: int = 16
    _: dataclasses.KW_ONLY
    on_unknown: OnFault = "error"
    hidden: int = 256

    _limits: ClassVar = {**Tabular._limits, "n_components": Integers(1, 4096), "on_unknown": UNKNOWN}
    _takes_missing_cells: ClassVar = True
    _schedule: ClassVar = {"averaged": True}

    def fit(self, X: Any, y: Any = None) -> Self:
        self._start_fit()
        rows = self._learn_encoding(X, generator := self._generator())
        self._train([rows], generator, self._encoding.names, self._encoding.width)
        return self

    def score_samples(self, X: Any, draws: int = 256) -> Floats:
        """ln p(row), weighted over `draws`: a lower bound in the mean, which more draws tighten."""
        self._check_fitted()
        check_argument("draws", draws, Integers(1, _DRAWS_AT_ONCE))
        smears = min(draws, SMEARS) if self._encoding.wholes else 1
        each = math.ceil(draws / smears)

        def log_densities(rows: Floats) -> Any:
            return self._mapped(
                lambda own: self.module_.weighed(own, each)[1].logsumexp(0), rows, batch=_DRAWS_AT_ONCE // each
            )

        return self._scores(X, log_densities, smears) - math.log(each)

    def transform(self, X: Any) -> Floats:
        """The mean of each row's latents."""
        rows = self._rows(X)[1]
        return self._mapped(lambda own: self.module_.posterior(own)[0], rows)

    def impute(self, X: Any, draws: int = 256) -> Any:
        """X with each gap filled, given the row's other cells: by the likeliest label, or by a mean on the network's
        scale."""
        check_argument("draws", draws, Integers(1, _DRAWS_AT_ONCE))
        (table, rows, _), cells = self._rows(X), self.module_.cells

        def guess(own: Tensor) -> Any:
            outputs, logs = self.module_.weighed(own, draws)
            return cells.chosen((logs.softmax(0)[..., None] * cells.expectations(outputs)).sum(0))

        return self._encoding.filled(table, rows, self._mapped(guess, rows, batch=_DRAWS_AT_ONCE // draws))

    def sample(self, n_samples: int = 1, seed: Any = None) -> Any:
        def draw(slots: Tensor) -> Any:
            module = self.module_
            outputs = module.decoder(torch.randn(len(slots), self.n_components, device=slots.device)).flatten(1)
            return module.cells.chosen(module.cells.expectations(outputs), module.log_scales.exp())

        return self._drawn(draw, n_samples, seed)

    def _check_network(self, *rows: Tensor) -> None:
        """Too few outputs would be broadcast."""
        module, few = self.module_.eval(), rows[0][:2]
        if [own.shape for own in module.posterior(few)] != [(2, self.n_components)] * 2:
            raise DataError(f"your encoder must give {2 * self.n_components} numbers for each row, two for each latent")
        if module.decoder(few.new_zeros(2, self.n_components)).flatten(1).shape != (2, module.cells.width):
            raise DataError(f"your decoder must give {module.cells.width} numbers for each row")

    def _build(self) -> nn.Module:
        cells, sizes = Cells(self._encoding), (self.hidden, self.layers)
        if self.network is not None:
            return _Autoencoder(cells, *self._own_pair("an encoder and a decoder"))
        thinned = self.layers > 0  # a linear encoder cannot serve rows with and without gaps alike
        encoder = networks.reader(cells.planes, cells.width + cells.numbers * thinned, 2 * self.n_components, *sizes)
        return _Autoencoder(
            cells, encoder, networks.writer(cells.planes, self.n_components, cells.width, *sizes), thinned
        )

    def _loss(self, module: Any, *batch: Tensor) -> Tensor:
        rows = with_gaps(batch[0]) if module.training and module.thinned else batch[0]
        means, logs = module.posterior(rows)
        outputs = module.decoder(means + (scales := logs.exp()) * torch.randn_like(means)).flatten(1)
        divergence = ((means.square() + scales.square() - 1) / 2 - logs).sum(1)
        return (divergence - module.cells.log_likelihood(outputs, module.log_scales, rows)).mean()
