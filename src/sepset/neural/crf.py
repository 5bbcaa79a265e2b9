"""A chain CRF as a layer over any encoder. The chain engine gives its value and its gradient in one pass."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from sepset.estimators.base import check_argument
from sepset.families.support import Integers
from sepset.inference.chain import answers
from sepset.inference.chain.blocks import Chains
from sepset.inference.chain.seams import Problem
from sepset.inference.chain.transitions import Moves, Transitions
from sepset.runtime.arrays import Flags, Floats, Ints, starts_of
from sepset.runtime.errors import DataError


class CRF(nn.Module):
    """Scores are by sequence, step and label. A `mask` marks the real steps, wherever they are.

    `allowed[before, after]` is false for moves that may not occur. The work is done on the processor, in double
    precision.
    """

    def __init__(self, n_labels: int, allowed: Any = None) -> None:
        super().__init__()
        check_argument("n_labels", n_labels, Integers(1, 4096))
        self._allowed = np.ones((n_labels, n_labels), np.bool_) if allowed is None else np.array(allowed, np.bool_)
        if self._allowed.shape != (n_labels, n_labels):
            raise DataError(f"allowed must have the shape {(n_labels, n_labels)}, not {self._allowed.shape}")
        self._moves = Moves(self._allowed)
        self.transitions = nn.Parameter(torch.zeros(n_labels, n_labels))
        self.start, self.end = nn.Parameter(torch.zeros(n_labels)), nn.Parameter(torch.zeros(n_labels))

    def forward(self, scores: Tensor, labels: Tensor, mask: Tensor | None = None, reduction: str = "sum") -> Tensor:
        """ln P(labels), over the sequences: their "sum" or "mean", or with "none", which is slower, each one's."""
        check_argument("reduction", reduction, ("sum", "mean", "none"))
        real = self._real(scores, mask)
        if labels.shape != scores.shape[:2]:
            raise DataError(f"labels must have the shape {tuple(scores.shape[:2])}, not {tuple(labels.shape)}")
        given, weights = labels.cpu().numpy(), (self.transitions, self.start, self.end)
        if reduction == "none":
            rows = (slice(at, at + 1) for at in range(len(scores)))
            return torch.stack([_log_likelihood(self, real[own], given[own], scores[own], *weights) for own in rows])
        total: Tensor = _log_likelihood(self, real, given, scores, *weights)
        return total / len(scores) if reduction == "mean" else total

    def decode(self, scores: Tensor, mask: Tensor | None = None) -> list[list[int]]:
        """The best labels of each sequence's real steps."""
        problem = self._problem(self._real(scores, mask), scores, self.transitions, self.start, self.end)[0]
        path = answers.best_paths(problem)[1] if problem.chains.length else np.empty(0, np.int64)
        return [own.tolist() for own in np.split(path, problem.chains.starts[1:-1])]

    def marginals(self, scores: Tensor, mask: Tensor | None = None) -> Tensor:
        """Each label's probability, and zeros where a step is not real. They carry no gradient."""
        real, found = self._real(scores, mask), np.zeros(scores.shape)
        if real.any():
            found[real] = answers.smoothed(self._problem(real, scores, self.transitions, self.start, self.end)[0])[1]
        return torch.from_numpy(found).to(scores)

    def _real(self, scores: Tensor, mask: Tensor | None) -> Flags:
        if (
            scores.dim() != 3
            or scores.shape[2] != len(self.start)
            or (mask is not None and mask.shape != scores.shape[:2])
        ):
            raise DataError(
                f"scores must be by sequence, step and each of {len(self.start)} labels, and a mask by the first two"
            )
        return np.ones(scores.shape[:2], np.bool_) if mask is None else mask.cpu().numpy().astype(np.bool_, copy=False)

    def _problem(self, real: Flags, *tensors: Tensor) -> tuple[Problem, Floats, Ints]:
        """And the real steps' scores, to which the end's are added; and the last steps."""
        scores, transitions, start, end = (
            own.detach().cpu().to(torch.promote_types(own.dtype, torch.float32)).numpy() for own in tensors
        )
        rows, starts, moves = scores[real].astype(np.float64), starts_of(real.sum(axis=1)), self._moves
        rows[lasts := starts[1:][starts[1:] > starts[:-1]] - 1] += end
        if not (rows.max(initial=0) < np.inf and np.isfinite(transitions.sum() + start.sum())):
            raise DataError("the scores or the layer's weights hold NaN or infinity; the training may have diverged")
        weights = Transitions(moves, start, transitions[self._allowed].astype(np.float64))
        chains = Chains(starts, moves.count, len(moves.sources))
        return Problem(chains, weights, lambda block, table: block.add(rows[block.span], table)), rows, lasts


class _LogLikelihood(torch.autograd.Function):
    """The gradient is the counts that the labels have, less those expected."""

    @staticmethod
    def forward(context: Any, layer: CRF, real: Flags, labels: Ints, *tensors: Tensor) -> Tensor:
        (problem, rows, lasts), count, path = (
            layer._problem(real, *tensors),
            layer._moves.count,
            labels[real].astype(np.int64),
        )
        context.gradients = [
            np.zeros(own.shape, np.float64 if own.dtype == torch.float64 else np.float32) for own in tensors
        ]
        context.like = [(own.device, own.dtype) for own in tensors]
        if not len(path):
            return tensors[0].new_zeros(())
        if path.min() < 0 or path.max() >= count or (path != labels[real]).any():
            raise DataError(
                f"a label must be a whole number from 0 to {count - 1}, unless the mask leaves its step out"
            )
        steps, firsts, pairs = np.arange(len(path)), np.append(0, lasts[:-1] + 1), path[:-1] * count + path[1:]
        pairs[lasts[:-1]] = count * count
        moved = np.bincount(pairs, minlength=count * count + 1)[:-1].reshape(count, count)
        if moved[~layer._allowed].any():
            raise DataError(
                f"the labels have the move {np.argwhere(moved * ~layer._allowed)[0].tolist()}, which is not allowed"
            )
        weights, shares = problem.transitions, np.empty_like(rows)
        score = rows[steps, path].sum() + weights.log_start[path[firsts]].sum() + moved[layer._allowed] @ weights.logs
        found = answers.expected(problem, lambda block, posteriors: block.read(posteriors, shares[block.own]))
        shares[steps, path] -= 1
        context.gradients[0][real] = -shares
        context.gradients[1][:] = moved - layer._moves.table(found.moves)
        context.gradients[2][:], context.gradients[3][:] = -shares[firsts].sum(axis=0), -shares[lasts].sum(axis=0)
        return tensors[0].new_tensor(score - found.log_total)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(context: Any, weight: Tensor) -> tuple[Tensor | None, ...]:
        scale = float(weight)
        return (
            None,
            None,
            None,
            *(
                torch.from_numpy(own * scale).to(*like)
                for own, like in zip(context.gradients, context.like, strict=True)
            ),
        )


_log_likelihood: Any = _LogLikelihood.apply
