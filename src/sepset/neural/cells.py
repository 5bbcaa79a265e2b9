"""Encoded rows in the forms that networks take and give."""

import itertools
import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from sepset.neural.encoding import Encoding

LOG_ROOT = math.log(2 * math.pi) / 2
_THINNED = 0.25  # of the rows
_EDGE = 1e-6  # of a probability in single precision


def log_normal(values: Tensor) -> Tensor:
    """The standard Gaussian's log density, summed over the last axis."""
    return -(values.square().sum(-1) / 2 + LOG_ROOT * values.shape[-1])


def with_gaps(rows: Tensor) -> Tensor:
    """Some rows lose some cells, so that a network learns to take gaps."""
    rates = (torch.rand(len(rows), 1, device=rows.device) - 1 + _THINNED) * (0.7 / _THINNED)
    return rows.masked_fill(torch.rand_like(rows) < rates, math.nan)


class Cells(nn.Module):
    """In a *flat* row, a number stands as it is, a label with two states is ±1, any other is one-hot, and a gap is 0.

    A *smooth* row has a real number for each cell: a label is a draw from its state's slice of the standard Gaussian.
    """

    slots: Tensor  # by column of many states, and state: its place in a flat row
    padding: Tensor
    cuts: Tensor  # by column of labels: the shares below each state, and then ones

    def __init__(self, encoding: Encoding) -> None:
        super().__init__()
        self.numbers, self.size, self.planes = len(encoding.numbers), encoding.size, encoding.planes
        many = [card for card in encoding.cards if card > 2]
        self.singles = self.size - len(many)
        *starts, self.width = itertools.accumulate(many, initial=self.singles)
        states, most = torch.arange(max(many, default=1)), max(encoding.cards, default=1)
        real = states < torch.tensor(many)[:, None]
        cuts = [[0.0, *itertools.accumulate(own[:-1])] + [1.0] * (most + 1 - len(own)) for own in encoding.shares]
        self.register_buffer(
            "slots", (torch.tensor(starts, dtype=torch.int64)[:, None] + states) * real, persistent=False
        )
        self.register_buffer("padding", torch.where(real, 0.0, -math.inf), persistent=False)
        self.register_buffer("cuts", torch.tensor(cuts).reshape(-1, most + 1), persistent=False)

    def shaped(self, rows: Tensor) -> Tensor:
        return rows.unflatten(-1, self.planes) if self.planes else rows

    def flat(self, rows: Tensor) -> Tensor:
        if self.numbers == self.size:
            return rows.nan_to_num()
        singles = torch.cat([rows[:, : self.numbers], 2 * rows[:, self.numbers : self.singles] - 1], 1).nan_to_num()
        if self.singles == self.size:
            return singles
        codes = rows[:, self.singles :]
        places = self.slots[:, 0] + codes.nan_to_num().long()
        return functional.pad(singles, (0, self.width - self.singles)).scatter_(
            1, places, (codes == codes).to(rows.dtype)
        )

    def marked(self, rows: Tensor) -> Tensor:
        """Flat, and then 1 for each number that is missing: a gap would else look like the mean."""
        return torch.cat([self.flat(rows), rows[:, : self.numbers].isnan()], 1)

    def log_likelihood(self, outputs: Tensor, log_scales: Tensor, rows: Tensor) -> Tensor:
        """Of the cells that are there. `outputs` are means and logits, laid out as flat rows, with any leading axes."""
        cells, parts = rows.nan_to_num(), []
        if self.numbers:
            misses = (cells[..., : self.numbers] - outputs[..., : self.numbers]) * (-log_scales).exp()
            parts.append(-misses.square() / 2 - (log_scales + LOG_ROOT))
        if self.singles > self.numbers:
            pairs = slice(self.numbers, self.singles)
            parts.append(functional.logsigmoid(outputs[..., pairs] * (2 * cells[..., pairs] - 1)))
        if self.size > self.singles:
            logs = (outputs[..., self.slots] + self.padding).log_softmax(-1)
            parts.append(logs.gather(-1, cells[..., self.singles :, None].long().expand(*logs.shape[:-1], 1))[..., 0])
        return (torch.cat(parts, -1) * (rows == rows)).sum(-1)

    def expectations(self, outputs: Tensor) -> Tensor:
        """Means and probabilities, laid out as the outputs."""
        many = (outputs[..., self.slots] + self.padding).softmax(-1)[..., self.padding == 0]
        return torch.cat([outputs[..., : self.numbers], outputs[..., self.numbers : self.singles].sigmoid(), many], -1)

    def chosen(self, expectations: Tensor, scales: Tensor | None = None) -> Tensor:
        """Rows of means and likeliest labels; or, given the numbers' `scales`, of draws."""
        numbers, pairs = expectations[:, : self.numbers], expectations[:, self.numbers : self.singles]
        many = expectations[:, self.slots] * (self.padding == 0)
        if scales is not None:
            numbers, pairs = numbers + scales * torch.randn_like(numbers), pairs.bernoulli()
            many = many / torch.empty_like(many).exponential_()
        return torch.cat([numbers, (pairs > 0.5).to(numbers.dtype), many.argmax(-1).to(numbers.dtype)], 1)

    def smooth(self, rows: Tensor, noise: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """And the log density with which the labels' numbers were drawn, from uniform `noise`. A gap stays NaN."""
        if self.numbers == self.size:
            return rows, rows.new_zeros(len(rows))
        codes, columns = rows[:, self.numbers :], torch.arange(len(self.cuts), device=rows.device)
        low, high = (self.cuts[columns, codes.nan_to_num().long() + shift] for shift in (0, 1))
        shares = low + (high - low) * (torch.rand_like(low) if noise is None else noise)
        drawn = torch.special.ndtri(shares.clamp(_EDGE, 1 - _EDGE))
        return torch.cat([rows[:, : self.numbers], drawn + 0 * codes], 1), log_normal(drawn) - (high - low).log().sum(1)

    def sharp(self, smooth: Tensor) -> Tensor:
        shares = torch.special.ndtr(smooth[:, self.numbers :]).clamp(max=1 - _EDGE)
        codes = torch.searchsorted(self.cuts, shares.T.contiguous(), right=True).T - 1
        return torch.cat([smooth[:, : self.numbers], codes.to(smooth.dtype)], 1)
