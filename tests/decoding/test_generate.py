"""Tiny transformers, whose outputs can be enumerated."""

import json
import math
import re

import languages
import numpy as np
import pytest
import tokenizers
import torch
import transformers
from click.testing import CliRunner

import sepset
from sepset import decoding
from sepset.cli import main
from sepset.decoding import speculation

TOKENIZER, LENGTH = languages.tokenizer(), 5


def generate(network, prompt="a", **options):
    return decoding.generate(network, TOKENIZER, prompt, **{"max_tokens": LENGTH, "seed": 0} | options)


@pytest.fixture(scope="module")
def cases():
    return list(languages.biased_cases(3, LENGTH))


@pytest.mark.kernels
def test_with_enough_particles_a_run_is_exact(cases):
    network, pattern, valid = cases[0]
    found = generate(network, regex=pattern, particles=700, n=1500)
    assert np.allclose([own.log_probability for own in found], math.log(sum(valid.values())), atol=1e-4)
    assert (
        all(own.effective_size > 1e4 for own in found)
        and languages.fit(languages.by_text(valid), [own.text for own in found]) > 1e-3
    )
    (found,) = generate(network, choices=["ab", "abc"])
    assert found.exact and found.effective_size == math.inf


def test_the_error_falls_with_particles_and_with_a_look_ahead(cases):
    errors = np.zeros(4)
    for network, pattern, valid in cases:
        guide = decoding.distill(network, TOKENIZER, "a", n=2000, max_tokens=LENGTH, seed=0)
        for at, (particles, lookahead) in enumerate([(1, None), (4, None), (4, guide), (64, None)]):
            found = generate(network, regex=pattern, particles=particles, lookahead=lookahead, n=6000)
            errors[at] += languages.distance(languages.by_text(valid), [own.text for own in found]) / len(cases)
    assert errors[0] > errors[1] > errors[2] and errors[3] < 0.03


@pytest.mark.parametrize("guided", [False, True])
def test_the_estimate_is_unbiased_and_knows_its_variance(cases, guided):
    network, pattern, valid = cases[1]
    guide = sepset.MarkovChain(2).fit([0, 1, 2, 2, 0, 3, 5]) if guided else None
    found = generate(network, regex=pattern, particles=8, n=20_000, lookahead=guide)
    ratios = np.exp([own.log_probability for own in found]) / sum(valid.values())
    assert ratios.mean() == pytest.approx(1, abs=4 * ratios.std() / len(found) ** 0.5) and not any(
        own.exact for own in found
    )
    assert (
        0.7 < np.mean(ratios**2 / [own.effective_size for own in found]) / ratios.var() < 30
    )  # it errs on the safe side


def test_truncated_sampling_under_a_constraint():
    network, warp = languages.model(3), transformers.TopKLogitsWarper(3)
    valid = languages.meeting(languages.outputs(network, [0], LENGTH, lambda logits: warp(None, logits / 2)), ".*c")
    found = generate(network, regex=".*c", top_k=3, temperature=2, particles=81, n=2000)
    assert languages.fit(languages.by_text(valid), [own.text for own in found]) > 1e-3
    with pytest.raises(sepset.ImpossibleEvidence, match="as it is sampled"):
        generate(network, regex=".*c", forbidden=generate(network, temperature=0)[0].text, top_k=1)


def test_an_impossible_constraint_fails_before_the_model_is_called():
    network = languages.model(0)
    network.register_forward_pre_hook(lambda *_: pytest.fail("called"))
    with pytest.raises(sepset.ImpossibleEvidence, match="at least 6 tokens"):
        generate(network, regex="c{6}")


def test_a_mask_gives_valid_texts_in_maskings_shares(cases):
    network, pattern, _ = cases[0]
    mask, prompts = decoding.Mask(TOKENIZER, regex=pattern, max_tokens=LENGTH), torch.zeros(2000, 1, dtype=torch.int64)
    options = {"max_new_tokens": LENGTH, "logits_processor": [mask], "pad_token_id": 5}
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        found = [
            languages.text(own[1:]) for own in network.generate(prompts, do_sample=True, top_k=0, **options).tolist()
        ]
    assert (
        languages.fit(languages.by_text(languages.masked(languages.outputs(network, [0], LENGTH), pattern)), found)
        > 1e-3
    )
    beams = network.generate(torch.tensor([[1, 2]]), num_beams=3, num_return_sequences=3, **options)
    assert all(re.fullmatch(pattern, languages.text(own[2:])) for own in beams.tolist())


def test_a_mask_that_leaves_one_row_no_token_says_so():
    mask = decoding.Mask(TOKENIZER, choices=["a", "bb"], max_tokens=3)
    mask(torch.tensor([[0], [0]]), scores := torch.zeros(2, 6))
    scores[:, TOKENIZER.eos_token_id] = -torch.inf
    with pytest.raises(sepset.ImpossibleEvidence):
        mask(torch.tensor([[0, TOKENIZER.convert_tokens_to_ids(own)] for own in "ab"]), scores)


def warped(logits):
    return transformers.TopPLogitsWarper(0.95)(None, transformers.TopKLogitsWarper(4)(None, logits / 1.5))


def speculative_fit(draft, count):
    network, prompt = languages.model(1), [0, 1, 0, 2, 0, 1]
    options = {"temperature": 1.5, "top_k": 4, "top_p": 0.95, "draft": draft, "draft_length": draft and 2}
    found = generate(network, prompt, max_tokens=3, n=count, **options)
    return languages.fit(languages.outputs(network, prompt, 3, warped), [tuple(own.tokens) for own in found])


@pytest.mark.parametrize("draft", ["ngram", languages.model(2), None], ids=["ngram", "model", "none"])
def test_samples_have_the_targets_distribution(draft):
    assert speculative_fit(draft, 1000) > 1e-3


def test_that_test_fails_a_wrong_rule(monkeypatch):
    def without_the_residual(draft, chances, generator):
        kept = 0
        while (
            kept < len(draft.tokens)
            and generator.random() * draft.chances[kept][draft.tokens[kept]] < chances[kept, draft.tokens[kept]]
        ):
            kept += 1
        return [*draft.tokens[:kept], int(speculation.drawn(chances[kept : kept + 1], generator)[0])]

    monkeypatch.setattr(speculation, "verified", without_the_residual)
    assert speculative_fit(languages.model(2), 1000) < 1e-6


def test_block_verification_is_exact_and_keeps_more_than_token_by_token():
    target, own, generator, draws, lengths = (
        np.array([1 / 3, 2 / 3]),
        np.array([2 / 3, 1 / 3]),
        np.random.default_rng(0),
        [],
        [],
    )
    for _ in range(8000):
        draft = speculation.Draft((generator.random(2) < own[1]).astype(int).tolist(), [own, own])
        lengths.append(len(tokens := speculation.verified(draft, np.tile(target, (3, 1)), generator)) - 1)
        draws.append(tuple([*tokens, *(generator.random(2) < target[1]).astype(int).tolist()][:3]))
    assert languages.fit({bits: target[list(bits)].prod() for bits in np.ndindex(2, 2, 2)}, draws) > 1e-3
    assert np.mean(lengths) == pytest.approx(11 / 9, abs=0.04)  # token by token keeps 10 / 9


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("gpt2", {}),
        ("mistral", {"sliding_window": 4, "num_key_value_heads": 1, "intermediate_size": 8}),
        ("bloom", {}),
        ("mamba", {"state_size": 4}),
    ],
)
def test_greedy_output_is_the_models_own(kind, options):
    pieces = [chr(97 + at) for at in range(26)]
    network, tokenizer, prompt = (
        languages.model(6, 27, kind, **options),
        languages.tokenizer(pieces),
        [0, 1, 2, 0, 1, 3, 4],
    )
    expected = network.generate(torch.tensor([prompt]), max_new_tokens=40, do_sample=False, pad_token_id=26)[
        0, len(prompt) :
    ].tolist()
    drafts = [{}, {"n": 2}] + [
        {"draft": own, "draft_length": 3} for own in ("ngram", "prompt", network, languages.model(5, 27))
    ] * (kind != "mamba")
    for choice in drafts:
        assert (
            decoding.generate(network, tokenizer, prompt, max_tokens=40, temperature=0, **choice)[0].tokens == expected
        )
    (found,) = decoding.generate(network, tokenizer, prompt, regex="[abc]{3}", max_tokens=3)
    chances = languages.outputs(network, prompt, 3)
    assert len(expected) > 20 and found.log_probability == pytest.approx(
        math.log(sum(p for own, p in chances.items() if max(own) < 3)), abs=1e-4
    )


def test_a_seed_fixes_the_texts_even_in_training_mode():
    network, state = languages.model(0).train(), torch.get_rng_state()
    assert (
        generate(network, regex=".*c", n=20)
        == generate(network, regex=".*c", n=20)
        != generate(network, regex=".*c", n=20, seed=1)
    )
    assert network.training and torch.equal(state, torch.get_rng_state())


def test_tokenizers_with_marked_spaces_bytes_or_whole_words():
    names = ["▁a", "a", "▁", "<0xC3>", "<0xA9>"]
    marked, words, parts = (
        languages.tokenizer(names),
        languages.tokenizer(["the", "cat", "a", "dog", "ran"]),
        tokenizers.decoders,
    )
    marked.backend_tokenizer.decoder = parts.Sequence(
        [parts.Replace("▁", " "), parts.ByteFallback(), parts.Fuse(), parts.Strip(" ", 1)]
    )
    words.backend_tokenizer.decoder = None
    for tokenizer, text in ((marked, " aé"), (words, "the dog ran")):
        (found,) = decoding.generate(languages.model(0), tokenizer, [1], choices=[text], max_tokens=5)
        assert found.text == text and tokenizer.decode(found.tokens, skip_special_tokens=True) == text.strip()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"max_tokens": 2000}, "at most 1,024"),
        ({"regex": "a", "temperature": 0}, "Mask"),
        ({"stop": "end"}, "none is given"),
        ({"prompt": [9]}, "below 6"),
        ({"draft": languages.model(0, 9)}, "share a tokenizer"),
        ({"top_p": 2}, "top_p"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(sepset.SepsetError, match=message):
        generate(languages.model(0), **options)


def test_the_command(tmp_path):
    languages.model(0).save_pretrained(tmp_path)
    TOKENIZER.save_pretrained(tmp_path)
    sepset.save(
        decoding.distill(tmp_path, n=50, max_tokens=4, n_states=2, seed=0), guide := str(tmp_path / "guide.json")
    )

    def run(*arguments):
        return CliRunner().invoke(main, ["generate", *arguments, "--max-tokens", "8"], catch_exceptions=False)

    found = json.loads(run(str(tmp_path), "a", "--regex", ".*cc", "-n", "3", "--lookahead", guide, "--json").stdout)[
        "texts"
    ]
    assert [own["text"][-2:] for own in found] == ["cc"] * 3
    assert "approximate" in run(str(tmp_path), "--regex", ".*cc", "--particles", "2").stderr
    assert (
        run(str(tmp_path), "a", "--temperature", "0", "--draft", str(tmp_path)).stdout.strip()
        == generate(languages.model(0), temperature=0, max_tokens=8)[0].text
    )
    (prompt := tmp_path / "prompt.txt").write_bytes(b"a\r\n")
    assert (
        run(str(tmp_path), "--prompt-file", str(prompt), "--seed", "1").stdout
        == run(str(tmp_path), "a", "--seed", "1").stdout
    )
    assert "raise --max-tokens" in run(str(tmp_path), "--choice", "c" * 9).stderr
    assert "could not be loaded" in run(str(tmp_path / "absent" / "model")).stderr


@pytest.mark.parametrize("name", ["distilbert/distilgpt2", "openai-community/gpt2"])
def test_public_models(name, hub):
    network, tokenizer = decoding.load(name)
    schema = {
        "properties": {"city": {"enum": ["Zürich", "東京"]}, "age": {"type": "integer", "maximum": 99}},
        "required": ["city", "age"],
    }
    (found,) = decoding.generate(network, tokenizer, "JSON:", schema=schema, max_tokens=18, particles=4, seed=0)
    assert (
        json.loads(found.text)["age"] <= 99 and tokenizer.decode(found.tokens, skip_special_tokens=True) == found.text
    )
    prompt = tokenizer("One, two, three, four. One, two, three, four. One,", return_tensors="pt").input_ids
    expected = network.generate(prompt.to(network.device), max_new_tokens=12, do_sample=False)[
        0, prompt.shape[1] :
    ].tolist()
    assert decoding.generate(network, tokenizer, prompt[0], max_tokens=12, temperature=0)[0].tokens == expected
