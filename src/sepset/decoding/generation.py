"""`generate`: it checks its arguments, and picks particles, speculation or a plain batch."""

import dataclasses
import math
import os
import re
import warnings
from collections.abc import Mapping
from typing import Any, Unpack

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from sepset.decoding.constraints.automaton import LENGTHS, automaton_of
from sepset.decoding.constraints.texts import Constraint, demands_of
from sepset.decoding.constraints.vocabulary import Vocabulary, vocabulary_of
from sepset.decoding.drafts import MAX_DRAFT, Assistant, Drafter, Lookup
from sepset.decoding.drawing import Sampling
from sepset.decoding.messages import Messages
from sepset.decoding.particles import Outcome, outcomes
from sepset.decoding.reader import Language, Reader, evaluating, load
from sepset.decoding.sources import source_of
from sepset.decoding.speculation import side_by_side, speculated
from sepset.estimators.base import check_argument
from sepset.estimators.hidden_markov import HiddenMarkovModel
from sepset.families.support import Integers
from sepset.runtime.errors import DataError, ImpossibleEvidence, ModelError, Unreliable
from sepset.runtime.memory import require_memory
from sepset.runtime.random import Seed, generator_for
from sepset.runtime.threads import spans

_BATCH_BYTES, _ATTEMPTS = 2**30, 10
_LOOKUPS = ("auto", "ngram", "prompt")


@dataclasses.dataclass(frozen=True)
class Text:
    """Unless it is `exact`, its distribution only nears the conditional as its run's `effective_size` grows."""

    text: str
    tokens: list[int] = dataclasses.field(repr=False)  # with any that ended it
    log_probability: float = 0.0  # its run's estimate of ln P(constraint)
    effective_size: float = math.inf
    exact: bool = True

    def __str__(self) -> str:
        return self.text


def generate(
    model: Any,
    tokenizer: Any = None,
    prompt: Any = "",
    *,
    max_tokens: int = 50,
    n: int = 1,
    temperature: float = 1.0,
    top_k: int | None = None,
    top_p: float | None = None,
    stop: str = "limit",
    particles: int = 16,
    lookahead: Any = None,
    draft: Any = "auto",
    draft_length: int | None = None,
    seed: Seed = None,
    **constraint: Unpack[Constraint],
) -> list[Text]:
    """`n` independent continuations of the prompt, given any constraint. See docs/decoding.md.

    `model` may be a name or a folder, and `prompt` a text, token numbers or a chat's messages.
    """
    check_argument("max_tokens", max_tokens, LENGTHS)
    check_argument("n", n, Integers(1, 10**7))
    check_argument("particles", particles, Integers(1, 10**6))
    check_argument("draft_length", draft_length, (None,) if draft_length is None else Integers(1, MAX_DRAFT))
    sampling, generator, demands = Sampling(temperature, top_k, top_p), generator_for(seed), demands_of(constraint)
    chosen_draft = draft_length is not None or not (draft is None or draft == "auto")
    if demands and (chosen_draft or not temperature):
        raise DataError("a constraint takes no draft, and a temperature above 0; for greedy decoding, use Mask")
    if not demands and (lookahead is not None or stop != "limit"):
        raise DataError("lookahead and stop serve a constraint, and none is given")
    job = _Job.of(model, tokenizer, prompt, max_tokens, sampling, generator)
    if demands:
        automaton = automaton_of(demands, job.vocabulary, max_tokens, stop)
        guide = None if lookahead is None else Messages(source_of(lookahead, job.language.size), automaton)
        with evaluating(job.language.model):
            return job.constrained(automaton, guide, n, particles)
    if isinstance(draft, str | os.PathLike) and draft not in _LOOKUPS:
        draft = load(draft)[0]
    with evaluating(job.language.model, draft):
        if chosen_draft or (n == 1 and draft is not None and job.language.can_rewind):
            found = [job.speculated(draft, draft_length) for _ in range(n)]
        else:
            found = job.plain(n)
    return [Text(job.vocabulary.text(own), own) for own in found]


def distill(
    model: Any,
    tokenizer: Any = None,
    prompt: Any = "",
    *,
    n_states: int = 16,
    n: int = 512,
    max_tokens: int = 32,
    seed: Seed = None,
    **sampling: Any,
) -> HiddenMarkovModel:
    """A look-ahead for `generate`: a hidden Markov model over token numbers, fitted to `n` continuations of the
    prompt."""
    generator = generator_for(seed)
    texts = generate(model, tokenizer, prompt, n=n, max_tokens=max_tokens, seed=generator, **sampling)
    student = HiddenMarkovModel(n_states, "categorical", max_iter=60, random_state=int(generator.integers(2**32)))
    with warnings.catch_warnings(
        action="ignore", category=ConvergenceWarning
    ):  # more steps would learn the sample by heart
        return student.fit(np.concatenate([own.tokens for own in texts])[:, None], [len(own.tokens) for own in texts])


@dataclasses.dataclass
class _Job:
    language: Language
    vocabulary: Vocabulary
    prompt: list[int]
    max_tokens: int
    sampling: Sampling
    generator: np.random.Generator

    @staticmethod
    def of(
        model: Any, tokenizer: Any, prompt: Any, max_tokens: int, sampling: Sampling, generator: np.random.Generator
    ) -> "_Job":
        if isinstance(model, str | os.PathLike):
            model, own = load(model)
            tokenizer = own if tokenizer is None else tokenizer
        language = Language(model)
        if not hasattr(tokenizer, "convert_tokens_to_string"):
            raise DataError(
                f"the second argument must be the model's tokenizer, or None beside a name, not {tokenizer!r}"
            )
        tokens = _tokens_of(prompt, tokenizer, language)
        if language.context and len(tokens) + max_tokens - 1 > language.context:
            raise DataError(
                f"the model reads at most {language.context:,} tokens, and the prompt has {len(tokens):,}; shorten "
                f"it, or lower max_tokens ({max_tokens:,})"
            )
        vocabulary = vocabulary_of(tokenizer, _ends_of(tokenizer, language), language.size)
        return _Job(language, vocabulary, tokens, max_tokens, sampling, generator)

    def constrained(self, automaton: Any, guide: Messages | None, count: int, particles: int) -> list[Text]:
        """Where tokens have no chance, as under `top_k`, all of a run's particles may die. It is then run again."""
        found, tried = list[Outcome](), 0
        for _ in range(_ATTEMPTS):
            for size in self._batches(count - len(found), particles):
                runs = outcomes(
                    Reader(self.language),
                    self.prompt,
                    self.sampling,
                    automaton,
                    guide,
                    (size, particles),
                    self.generator,
                )
                if any(own.tokens is None and own.exact for own in runs):
                    raise ImpossibleEvidence(
                        "the model, as it is sampled, gives no chance to any text that meets the constraint"
                    )
                found, tried = found + [own for own in runs if own.tokens is not None], tried + size
            if len(found) == count:
                survival = math.log(count / tried)
                return [Text(self.vocabulary.text(own), own, log + survival, *rest) for own, log, *rest in found]  # type: ignore[arg-type]
        raise Unreliable("too few particles met the constraint; raise particles, or do without top_k and top_p")

    def speculated(self, draft: Any, length: int | None) -> list[int]:
        drafter: Drafter
        if draft is None:
            raise DataError("draft_length needs a draft")
        languages = [self.language] if isinstance(draft, str) else [self.language, Language(draft)]
        if not all(own.can_rewind for own in languages):
            raise ModelError("a model with a recurrent state cannot take a draft back; pass draft=None")
        if isinstance(draft, str):
            drafter = Lookup(self.language, length, grows=draft != "prompt", greedy=not self.sampling.temperature)
        else:
            drafter = Assistant(self.language, length, languages[1], self.sampling, self.generator)
        reader = Reader(self.language, rewinds=True)
        return speculated(
            reader, self.prompt, self.sampling, drafter, self.max_tokens, self.vocabulary.ends, self.generator
        )

    def plain(self, count: int) -> list[list[int]]:
        rest = self.max_tokens, self.vocabulary.ends, self.generator
        batches = (
            side_by_side(Reader(self.language), self.prompt, self.sampling, size, *rest)
            for size in self._batches(count, 1)
        )
        return [own for batch in batches for own in batch]

    def _batches(self, count: int, rows_each: int) -> list[int]:
        size = rows_each * self.language.bytes_of_row(len(self.prompt) + self.max_tokens)
        if rows_each > 1:
            require_memory(size, f"a run of {rows_each:,} particles")
        return [span.stop - span.start for span in spans(count, max(_BATCH_BYTES // size, 1))]


def _tokens_of(prompt: Any, tokenizer: Any, language: Language) -> list[int]:
    if isinstance(prompt, str):
        if re.search("[\ud800-\udfff]", prompt):
            raise DataError("the prompt holds bytes that are not UTF-8")
        tokens = tokenizer(prompt, verbose=False)["input_ids"]
    elif isinstance(prompt, list) and prompt and isinstance(prompt[0], Mapping):
        if not tokenizer.chat_template:
            raise DataError("this model has no template for a chat; give the prompt as text")
        tokens = tokenizer.apply_chat_template(prompt, add_generation_prompt=True, return_dict=False)
    else:
        tokens = prompt.tolist() if hasattr(prompt, "tolist") else prompt
    if not isinstance(tokens, list | tuple) or not all(
        isinstance(own, int | np.integer) and 0 <= own < language.size for own in tokens
    ):
        raise DataError(f"prompt must be one text, a chat's messages, or a list of tokens below {language.size:,}")
    first = next((own for own in (tokenizer.bos_token_id, tokenizer.eos_token_id) if own is not None), None)
    if not tokens and first is None:
        raise DataError("the prompt is empty, and the tokenizer has no token to start a text with")
    return list(map(int, tokens or [first]))


def _ends_of(tokenizer: Any, language: Language) -> tuple[int, ...]:
    """A configuration that was left at its defaults may name ordinary tokens, or none that exist."""
    named = language.model.generation_config.eos_token_id
    ends = {own for own in (named if isinstance(named, list) else [named]) if own in tokenizer.added_tokens_decoder}
    return tuple(sorted(own for own in ends | {tokenizer.eos_token_id} if own is not None and own < language.size))
