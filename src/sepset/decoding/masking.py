"""Plain masking, for transformers' own `generate`."""

from typing import Any, Unpack

import numpy as np
import torch
from torch import Tensor
from transformers import LogitsProcessor

from sepset.decoding.constraints.automaton import automaton_of
from sepset.decoding.constraints.texts import DEAD, START, Constraint, demands_of
from sepset.decoding.constraints.vocabulary import vocabulary_of
from sepset.runtime.errors import DataError, ImpossibleEvidence


class Mask(LogitsProcessor):  # type: ignore[misc]
    """Bars each token after which the constraint could not be met within `max_tokens`. The texts are valid, but their
    shares are not the model's given the constraint. One mask serves one call of `generate` at a time."""

    def __init__(
        self, tokenizer: Any, *, max_tokens: int, stop: str = "limit", **constraint: Unpack[Constraint]
    ) -> None:
        if tokenizer.eos_token_id is None:
            raise DataError("a mask needs a tokenizer with a token that ends the text (eos_token)")
        self._end, size = tokenizer.eos_token_id, max(tokenizer.get_vocab().values()) + 1
        self._automaton = automaton_of(
            demands_of(constraint), vocabulary_of(tokenizer, (self._end,), size), max_tokens, stop
        )
        self._states: dict[bytes, tuple[int, int]] = {}  # by prompt and text: the state, and the tokens that are left

    def __call__(self, input_ids: Tensor, scores: Tensor) -> Tensor:
        rows, automaton = input_ids.cpu().numpy(), self._automaton
        if not all(row.tobytes() in self._states or row[:-1].tobytes() in self._states for row in rows):
            self._states = {row.tobytes(): (START, automaton.max_tokens) for row in rows}
        barred, width = np.ones(scores.shape, np.bool_), min(scores.shape[1], len(automaton.classes))
        finished = []
        for at, (row, own) in enumerate(zip(rows, barred, strict=True)):
            state, left = self._followed(row)
            if state in (DEAD, automaton.done) or left <= 0:  # a finished row, or a beam that was already barred
                finished.append(at)
            else:
                (~automaton.can_finish(left - 1))[automaton.targets([state])[0]].take(
                    automaton.classes[:width], out=own[:width]
                )
        masked = scores.masked_fill(torch.from_numpy(barred).to(scores.device), -torch.inf)
        if finished:
            ends = scores[finished, self._end]
            masked[finished, self._end] = ends.where(ends > -torch.inf, 0.0)
        if masked.amax(1).min() == -torch.inf:
            raise ImpossibleEvidence(
                "the model or another processor, such as min_new_tokens, bars every token that the constraint allows"
            )
        return masked

    def _followed(self, row: Any) -> tuple[int, int]:
        if (key := row.tobytes()) not in self._states:
            (state, left), classes = self._states[row[:-1].tobytes()], self._automaton.classes
            self._states[key] = (
                int(self._automaton.moves[state, classes[row[-1]]]) if row[-1] < len(classes) else DEAD,
                left - 1,
            )
        return self._states[key]
