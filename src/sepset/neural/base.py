"""What the neural estimators share: their settings, the way to the training loop, and their saved state."""

import copy
import dataclasses
import functools
import math
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
import safetensors
import safetensors.torch
import torch
from sklearn.exceptions import ConvergenceWarning
from torch import Tensor, nn

from sepset.data.frames import OnFault
from sepset.estimators.base import Estimator, check_argument
from sepset.families.support import Integers, Interval
from sepset.neural.encoding import Encoding
from sepset.neural.noise import EvenNoise
from sepset.neural.training import Schedule, seeded, train
from sepset.runtime.arrays import Floats
from sepset.runtime.errors import DataError, ModelError, SepsetError, Unreliable
from sepset.runtime.memory import require_memory
from sepset.runtime.progress import Progress

LEAST_ROWS = 10
SMEARS = 16  # draws of a whole number from its unit, for a score

_MOST_HELD, _BATCH = 5000, 4096


@dataclasses.dataclass(kw_only=True, eq=False, repr=False)
class Neural(Estimator):
    """A subclass makes its `module_` in `_build`, from what `_parts` names, and says in `_loss` what that minimises."""

    network: Any = None
    hidden: int = 128
    layers: int = 2
    max_steps: int = 20_000
    batch_size: int = 256
    learning_rate: float = 2e-3
    validation: float = 0.1
    patience: int = 4
    device: str | None = None
    random_state: Any = None

    _limits: ClassVar[Mapping[str, Any]] = {
        "hidden": Integers(1, 8192),
        "layers": Integers(0, 64),
        "max_steps": Integers(1),
        "batch_size": Integers(1),
        "learning_rate": Interval(0),
        "validation": Interval(0, 1),
        "patience": Integers(1),
    }
    _shapes: ClassVar[Mapping[str, str | None]] = {"trace_": "t", "n_iter_": None, "converged_": None}
    _parts: ClassVar[Mapping[str, type]] = {"_encoding": Encoding}  # fitted dataclasses, or None
    _schedule: ClassVar[Mapping[str, Any]] = {}

    def _build(self) -> nn.Module:
        raise NotImplementedError

    def _loss(self, module: Any, *batch: Tensor) -> Tensor:
        raise NotImplementedError

    def _judge(self, module: Any, *batch: Tensor) -> Tensor:
        return self._loss(module, *batch)

    def _own_network(self) -> Any:
        """A copy, so that fitting leaves the argument as it was."""
        parts = self.network if isinstance(self.network, list | tuple) else [self.network]
        if not all(isinstance(own, nn.Module) for own in parts):
            raise DataError(f"network must be a torch.nn.Module, as docs/neural.md describes, not {self.network!r}")
        return copy.deepcopy(self.network)

    def _own_pair(self, roles: str) -> Any:
        count = len(self.network) if hasattr(self.network, "__len__") else 1
        check_argument(f"the number of networks, {roles},", count, (2,))
        return self._own_network()

    def _train(self, arrays: Sequence[Any], generator: np.random.Generator, names: Any, width: int) -> list[Tensor]:
        """Returns the rows that were held out."""
        if (count := len(arrays[0])) < LEAST_ROWS:
            raise DataError(f"{type(self).__name__} needs at least {LEAST_ROWS} rows, not {count}")
        device, order = self._chosen_device(), generator.permutation(count)
        cut = min(max(round(self.validation * count), 2), _MOST_HELD, count - 2)
        held, rows = ([_tensor(own[picks], device) for own in arrays] for picks in (order[:cut], order[cut:]))
        schedule = Schedule(self.max_steps, self.batch_size, self.learning_rate, self.patience, **self._schedule)
        with seeded(int(generator.integers(2**62)), device):
            self.module_: Any = self._built().to(device)
            self._prepare(*rows)
            try:
                self._check_network(*held)
                trace, self.n_iter_, converged = train(self.module_, self._loss, self._judge, rows, held, schedule)
                self._check_network(*held)
            except torch.OutOfMemoryError:
                raise
            except (RuntimeError, TypeError, ValueError) as error:
                if not isinstance(self.network, nn.Module | list | tuple) or isinstance(error, SepsetError):
                    raise
                raise DataError(
                    f"your network does not fit its place, which docs/neural.md describes: {error}"
                ) from error
        self.trace_, self.converged_ = np.array(trace), bool(converged)
        self._finish_fit(names, width)
        if not converged:
            message = (
                f"{type(self).__name__} was still gaining when it stopped at step {self.n_iter_:,}. Raise max_steps."
            )
            warnings.warn(message, ConvergenceWarning, stacklevel=4)
        return held

    def _prepare(self, *rows: Tensor) -> None:
        """A last look at the module and the rows, before training."""

    def _check_network(self, *rows: Tensor) -> None:
        """Refuses a user's network that would run, but give wrong answers. Training may make it one."""

    def _built(self) -> nn.Module:
        require_memory(
            200 * self.layers * self.hidden**2, f"a network of {self.layers} layers of {self.hidden:,} units"
        )
        return self._build()

    def _chosen_device(self) -> torch.device:
        try:
            return torch.empty(0, device=self.device or ("cuda" if torch.cuda.is_available() else "cpu")).device
        except (RuntimeError, AssertionError, TypeError) as error:
            raise DataError(f"the device {self.device!r} cannot be used: {error}") from None

    def _mapped(self, function: Callable[..., Tensor], *arrays: Any, seed: Any = 0, batch: int = _BATCH) -> Any:
        """`function` of the rows, batch by batch. With the default seed, its result is the same each time."""
        self._check_fitted()
        device, parts = next(self.module_.parameters()).device, []
        seed = int(self._generator(seed).integers(2**62))
        with seeded(seed, device), torch.no_grad(), Progress("Computing", len(arrays[0])) as progress:
            for start in range(0, len(arrays[0]), batch := max(batch, 1)):
                parts.append(function(*(_tensor(own[start : start + batch], device) for own in arrays)).cpu().numpy())
                progress.advance(batch)
        found = np.concatenate(parts)
        if np.isnan(found).any():
            raise Unreliable(
                f"the network gives no number for row {np.argwhere(np.isnan(found))[0, 0]}; it may be far from all "
                "that was fitted"
            )
        return found.astype(np.float64) if found.dtype.kind == "f" else found

    def _state(self) -> dict[str, Any]:
        parts = {
            name.strip("_"): (own := getattr(self, name, None)) and dataclasses.asdict(own) for name in self._parts
        }
        state = super()._state() | parts
        weights = {name: own.cpu().contiguous().clone() for name, own in self.module_.state_dict().items()}
        return state | {"weights": safetensors.torch.save(weights)}

    def _restore(self, state: Mapping[str, Any]) -> None:
        for name, kind in self._parts.items():
            setattr(self, name, state[name.strip("_")] and kind(**state[name.strip("_")]))
        super()._restore(state)
        with seeded(0, torch.device("cpu")):
            self.module_ = self._built()
        try:
            self.module_.load_state_dict(safetensors.torch.load(state["weights"]))
        except (RuntimeError, safetensors.SafetensorError) as error:
            raise ModelError(f"the weights do not fit the network: {' '.join(str(error).split())[:300]}") from None
        self.module_.eval().to("cuda" if torch.cuda.is_available() and self.device != "cpu" else "cpu")


@dataclasses.dataclass(kw_only=True, eq=False, repr=False)
class Tabular(Neural):
    """Of tables or images. `columns` gives all or some columns the role "labels", "numbers" or "ignore"."""

    columns: Any = "auto"

    def _learn_encoding(self, X: Any, generator: np.random.Generator) -> Any:
        self._encoding = Encoding.of(X, self.columns)
        table = self._encoding.table(X, type(self).__name__)
        noise = generator.random((table.length, self._encoding.wholes))
        return self._encoding.encoded(table, self._takes_missing_cells, noise=noise)[0]

    def _rows(self, X: Any, gaps: bool = False) -> tuple[Any, Any, Any]:
        """The table, its encoded rows, and their log Jacobians."""
        self._check_fitted()
        table = self._encoding.table(X, type(self).__name__)
        return table, *self._encoded(table, gaps)

    def _encoded(self, table: Any, gaps: bool = False, noise: Floats | None = None) -> tuple[Any, Floats]:
        return self._encoding.encoded(
            table, gaps or self._takes_missing_cells, getattr(self, "on_unknown", None), noise
        )

    def _scores(self, X: Any, log_densities: Callable[[Any], Floats], smears: int) -> Floats:
        """In the data's own units. A whole number's probability is the mean density over its unit."""
        table, rows, jacobians = self._rows(X)
        if not self._encoding.wholes:
            return log_densities(rows) + jacobians
        noise = EvenNoise(rows, smears, self._encoding.wholes)
        smeared = (self._encoded(table, noise=noise[at]) for at in range(smears))
        return functools.reduce(np.logaddexp, (log_densities(own) + logs for own, logs in smeared)) - math.log(smears)

    def _drawn(self, draw: Callable[..., Tensor], count: int, seed: Any, *arrays: Any, batch: int = _BATCH) -> Any:
        self._check_fitted()
        check_argument("n_samples", count, Integers(1))
        require_memory(32 * count * self._encoding.size, f"{count:,} samples")
        rows = self._mapped(draw, np.empty((count, 0)), *arrays, seed=self._generator(seed), batch=batch)
        return self._encoding.decoded(rows)


class Scored:
    def score(self: Any, X: Any, y: Any = None) -> float:
        """The mean of `score_samples`."""
        return float(np.mean(self.score_samples(X, *[y] * (getattr(self, "_context", None) is not None))))


UNKNOWN: tuple[OnFault, ...] = ("error", "missing")


def _tensor(array: Any, device: torch.device) -> Tensor:
    return torch.from_numpy(np.array(array, np.float32 if array.dtype.kind == "f" else None)).to(device)
