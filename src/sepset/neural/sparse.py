"""Sparse autoencoders: each vector of activations as the sum of a few of many features."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import torch
from scipy import sparse
from sklearn.base import TransformerMixin
from torch import Tensor, nn

from sepset.data.estimator_input import Columns
from sepset.estimators.base import check_argument
from sepset.families.support import Integers
from sepset.neural.base import Neural
from sepset.runtime.arrays import Floats
from sepset.runtime.errors import DataError
from sepset.runtime.memory import require_memory
from sepset.runtime.progress import Progress

_RARE = 0.01  # of a feature's fair share of firings; below it, the feature is dead
_REVIVAL, _RESTARTS, _CONTEXT = 1 / 16, 100, 8  # the weight of the dead features' loss; steps; tokens


class Activations(NamedTuple):
    values: Any  # a row for each token
    contexts: list[str]  # each token in brackets, after those before it


class _Dictionary(nn.Module):
    usage: Tensor  # each feature's recent firings, over its fair share
    threshold: Tensor  # what BatchTopK's cut has been of late; it stands for that in single rows

    def __init__(self, width: int, features: int, encoder: nn.Module | None) -> None:
        super().__init__()
        self.atoms, self.shift = (
            nn.Parameter(torch.randn(features, width) / width**0.5),
            nn.Parameter(torch.zeros(width)),
        )
        if encoder is None:
            encoder = nn.Linear(width, features)
            encoder.load_state_dict({"weight": self.atoms.detach() / 2, "bias": torch.zeros(features)})
        self.encoder, self.steps = encoder, 0
        self.register_buffer("usage", torch.ones(features))
        self.register_buffer("threshold", torch.zeros(()))

    @property
    def directions(self) -> Tensor:
        return nn.functional.normalize(self.atoms)


@dataclasses.dataclass(eq=False, repr=False)
class SparseAutoencoder(TransformerMixin, Neural):  # type: ignore[misc]
    """`k` of `n_components` features are active in each row, or with `kind="batch"` in the mean. `network` is the
    encoder."""

    n_components: int = 512
    k: int = 8
    kind: str = "top"
    _: dataclasses.KW_ONLY
    learning_rate: float = 5e-3

    _limits: ClassVar = {**Neural._limits, "n_components": Integers(1), "k": Integers(1), "kind": ("top", "batch")}
    _shapes: ClassVar = {**Neural._shapes, "mean_": "d", "scale_": ""}
    _parts: ClassVar = {}
    _schedule: ClassVar = {"least_interval": 100}

    def fit(self, X: Any, y: Any = None) -> Self:
        self._start_fit()
        check_argument("k", self.k, Integers(1, self.n_components))
        table = Columns(_plain(X))
        table.refuse_non_finite(rows := table.numbers())
        self.mean_ = rows.mean(axis=0)
        self.scale_ = math.sqrt(rows.var(axis=0).sum())
        if not self.scale_:
            raise DataError("every column is constant, so there is nothing to learn")
        self._train(
            [((rows - self.mean_) / self.scale_).astype(np.float32)], self._generator(), table.names, table.width
        )
        return self

    @property
    def components_(self) -> Floats:
        """Each feature's direction, of length one."""
        self._check_fitted()
        return self.module_.directions.detach().cpu().numpy().astype(np.float64)

    def transform(self, X: Any) -> Any:
        """A sparse matrix of each row's features, in the units of X."""
        table = self._columns(_plain(X))
        table.refuse_non_finite(rows := table.numbers())
        size = max(2**22 // self.n_components, 1)
        parts = ((rows[at : at + size] - self.mean_) / self.scale_ for at in range(0, len(rows), size))
        found = (self._mapped(lambda own: self._codes(self.module_, own)[0], part) for part in parts)
        return sparse.vstack([sparse.csr_array(own * self.scale_) for own in found], "csr")

    def inverse_transform(self, X: Any) -> Floats:
        return X @ self.components_ + self.mean_ + self.scale_ * self.module_.shift.detach().cpu().numpy()

    def strongest(
        self, X: Any, examples: Sequence[Any] | None = None, n: int = 5
    ) -> dict[int, list[tuple[float, Any]]]:
        """For each feature that fires, its highest values with their `examples`: the rows' numbers, or tokens in
        context."""
        check_argument("n", n, Integers(1))
        codes = self.transform(X).tocsc()
        examples = list(getattr(X, "contexts", range(codes.shape[0])) if examples is None else examples)
        if len(examples) != codes.shape[0]:
            raise DataError(f"X has {codes.shape[0]:,} rows, but there are {len(examples):,} examples")
        found = {}
        for feature in np.flatnonzero(np.diff(codes.indptr)).tolist():
            values, rows = (
                own[codes.indptr[feature] : codes.indptr[feature + 1]] for own in (codes.data, codes.indices)
            )
            found[feature] = [(float(values[at]), examples[rows[at]]) for at in np.argsort(-values, kind="stable")[:n]]
        return found

    def _build(self) -> nn.Module:
        require_memory(40 * self.n_components * len(self.mean_), f"a dictionary of {self.n_components:,} features")
        return _Dictionary(len(self.mean_), self.n_components, None if self.network is None else self._own_network())

    def _codes(self, module: Any, rows: Tensor) -> tuple[Tensor, Tensor]:
        """And all features' values, before the cut."""
        values = module.encoder(rows - module.shift)
        if self.kind == "top":
            best, places = values.topk(self.k, sorted=False)
            return torch.zeros_like(values).scatter(1, places, best.relu()), values
        cut = module.threshold
        if module.training:
            cut = values.detach().flatten().topk(self.k * len(rows), sorted=False).values.min().relu()
            module.threshold.lerp_(cut, 0.05)
        return values * (values >= cut), values

    @torch.no_grad()
    def _restart(self, module: Any, rows: Tensor) -> None:
        """A dead feature starts anew on a row that is badly explained, in place of the busiest feature there.

        That one often stands for two, and a gradient alone cannot part them.
        """
        dead, directions = (module.usage < _RARE).nonzero()[: len(rows) // 8, 0], module.directions
        codes = self._codes(module, rows)[0]
        misses = rows - module.shift - codes @ directions
        worst = misses.norm(dim=1).topk(len(dead)).indices
        busiest = ((codes[worst] > 0) * module.usage).argmax(1)
        found = nn.functional.normalize(misses[worst] + codes[worst, busiest, None] * directions[busiest])
        module.atoms[dead], module.usage[dead] = found * module.atoms.norm(dim=1).mean(), 1.0
        module.encoder.weight[dead] = found * module.encoder.weight[busiest].norm(dim=1, keepdim=True)
        if module.encoder.bias is not None:
            module.encoder.bias[dead] = module.encoder.bias[busiest]

    def _loss(self, module: Any, *batch: Tensor) -> Tensor:
        """The share of the variance that is missed. Dead features are also asked to explain what the live ones miss."""
        module.steps += module.training
        if module.training and not module.steps % _RESTARTS and isinstance(module.encoder, nn.Linear):
            self._restart(module, batch[0])
        (codes, values), directions = self._codes(module, batch[0]), module.directions
        misses = batch[0] - module.shift - codes @ directions
        loss = misses.square().sum(1).mean()
        if not module.training:
            return loss
        module.usage.lerp_((codes > 0).float().mean(0) * (self.n_components / self.k), 0.02)
        if not len(dead := (module.usage < _RARE).nonzero()[:, 0]):
            return loss
        best, places = values[:, dead].topk(min(self.k, len(dead)), sorted=False)
        spare = torch.zeros_like(values[:, dead]).scatter(1, places, best) @ directions[dead]
        return loss + _REVIVAL * (misses.detach() - spare).square().sum(1).mean()


def activations(
    model: Any, tokenizer: Any, texts: Sequence[str], layer: int = -1, max_tokens: int = 256
) -> Activations:
    """A transformers model's hidden state at each of the texts' first tokens. Layer 0 is the embeddings.

    Each text's very first token is left out, as many models give it an outsized state.
    """
    if isinstance(texts, str):
        raise DataError("texts must be a list of strings")
    states, contexts, training = [], list[str](), model.training
    try:
        with torch.no_grad(), Progress("Reading", len(texts)) as progress:
            for text in texts:
                if len(tokens := tokenizer(text)["input_ids"][:max_tokens]) > 1:
                    layers = model.eval()(
                        torch.tensor([tokens], device=model.device), output_hidden_states=True
                    ).hidden_states
                    check_argument("layer", layer, Integers(-len(layers), len(layers) - 1))
                    states.append(layers[layer][0, 1:].float().cpu().numpy())
                    words = [tokenizer.decode([token]) for token in tokens]
                    contexts += [
                        f"{''.join(words[max(at - _CONTEXT, 0) : at])}[{words[at]}]" for at in range(1, len(words))
                    ]
                progress.advance(1)
    finally:
        model.train(training)
    if not states:
        raise DataError("no text has more than one token")
    return Activations(np.concatenate(states), contexts)


def _plain(X: Any) -> Any:
    return X.values if isinstance(X, Activations) else X.detach().cpu().numpy() if isinstance(X, Tensor) else X
