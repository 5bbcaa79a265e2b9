"""The automata against `re`, jsonschema and outlines-core's own index of tokens."""

import itertools
import json
import re
import time

import jsonschema
import numpy as np
import outlines_core
import pytest

import sepset
from sepset.decoding import condition
from sepset.decoding.constraints import texts
from sepset.decoding.constraints.automaton import automaton_of
from sepset.decoding.constraints.schemas import documents
from sepset.decoding.constraints.texts import START, demands_of, texts_of
from sepset.decoding.constraints.vocabulary import Vocabulary


def judge(**constraint):
    automaton = texts_of(demands_of(constraint))

    def accepts(text):
        state = START
        for byte in text.encode():
            state = automaton.moves[state, automaton.classes[byte]]
        return bool(automaton.accepting[state])

    return accepts


def strings(alphabet, longest):
    return ["".join(own) for length in range(longest + 1) for own in itertools.product(alphabet, repeat=length)]


@pytest.mark.parametrize(
    "pattern",
    [
        "a|ab",
        "a*?b??",
        "^a$|^(b|1)\\Z",
        r"\w\W?",
        r"\d+\s",
        r"(?a)\w+",
        "(?i)[a-k]é?",
        "(?i:k)b",
        "[^a]{,2}",
        ".",
        "(?s).",
        "",
        "(?x) a b # c",
        re.compile("AB", re.I),
        r"[a\-\]]",
        "(a|)(|b)+",
    ],
)
def test_a_pattern_means_what_it_does_to_re(pattern):
    accepts = judge(regex=pattern)
    for text in strings("ab1 \n-Éé²٣\u0301\u212a😀", 3):
        assert accepts(text) == bool(re.fullmatch(pattern, text)), text


def test_words_are_whole_and_all_constraints_hold():
    accepts = judge(regex=".{2,}", required=["a", "b a"], forbidden=["ab", "é", "猫"])
    for text in strings("ab AÉ猫", 6):
        wanted = re.search(r"\bb a\b", text) and not re.search(r"(?i)\b(ab|é)\b|猫", text)
        assert accepts(text) == bool(wanted), text


def test_a_long_count_after_a_letter_that_it_may_hold():
    accepts = judge(regex="a.{300}.*")
    assert accepts("a" * 301) and not accepts("a" * 300)


def test_choices_are_plain_text():
    accepts = judge(choices=["a.", "", "a.*", "(é"])
    assert [own for own in strings("a.*(é", 3) if accepts(own)] == ["", "a.", "(é", "a.*"]


@pytest.mark.parametrize(
    ("constraint", "message"),
    [
        ({"regex": "(a"}, "position 0"),
        ({"regex": r"(a)\1"}, "reference"),
        ({"regex": "(?=a)."}, "look-ahead"),
        ({"regex": r"\ba"}, "inside the text"),
        ({"regex": "a^b"}, "inside the text"),
        ({"regex": b"a"}, "must be text"),
        ({"choices": []}, "empty"),
        ({"required": [" "]}, "list of words"),
        ({"schema": "{"}, "not valid"),
        ({"schema": {"maxItems": -1}}, "maxItems cannot be -1"),
        ({"schema": {"pattern": r"\p{L}"}}, "#: the pattern"),
        ({"schema": {"const": 1, "anyOf": [{"const": True}]}}, "both"),
        ({"choices": ["a\0"]}, "NUL"),
        ({"schema": {"properties": {"a": {"minimum": "n/a"}}}}, '#/properties/a: minimum cannot be "n/a"'),
        ({"schema": {"enum": "ab"}}, '#: enum cannot be "ab"'),
        ({"schema": {"properties": {"a": {"multipleOf": 2}}}}, "#/properties/a: 'multipleOf'"),
        ({"schema": {"oneOf": [{"type": "integer"}, {"type": "number"}]}}, "oneOf"),
        ({"schema": {"$ref": "https://example.org/a"}}, "names nothing"),
        ({"schema": {"type": "integer", "minimum": 1.2, "maximum": 1.8}}, "no document"),
        ({"schema": {"maxLength": 3, "anyOf": [{"maxLength": 5}]}}, "both"),
    ],
)
def test_what_cannot_be_enforced_is_refused(constraint, message):
    with pytest.raises(sepset.DataError, match=message):
        judge(**constraint)


def test_an_underscore_ends_a_word_and_a_wide_space_is_a_space():
    assert judge(required="cat")("_cat_") and not judge(forbidden="cat")("_cat_")
    assert list(map(judge(schema={"pattern": r"\S+"}), ['"aéb"', '"a\xa0b"'])) == [True, False]


@pytest.mark.parametrize("pattern", ["(a{1000}){1000}", "[ab]*a[ab]{40}", "(" * 5000 + ")" * 5000])
def test_a_huge_automaton_is_refused_quickly(pattern, monkeypatch):
    monkeypatch.setattr(texts, "_SECONDS", 0.5)
    start = time.monotonic()
    with pytest.raises(sepset.TooLarge):
        judge(regex=pattern)
    assert time.monotonic() - start < 5


@pytest.mark.parametrize("bounds", [(0, 0), (-37, 1203), (0.25, 99.5), (-120, -7), (None, 10), (19, None)])
@pytest.mark.parametrize(
    "keys", [("minimum", "maximum"), ("exclusiveMinimum", "maximum"), ("minimum", "exclusiveMaximum")]
)
def test_bounds_hold_to_the_digit(bounds, keys):
    schema = {"type": "number"} | {key: own for key, own in zip(keys, bounds) if own is not None}
    schema = {"anyOf": [schema, {"type": "null"}]}
    pattern, valid = re.compile(documents(schema)), jsonschema.Draft202012Validator(schema).is_valid
    near = [own + step for own in bounds if own is not None for step in range(-2, 3)]
    for number in [*range(-140, 1300, 7), *near, *(round(own + step, 2) for own in near for step in (-0.01, 0.01))]:
        assert bool(pattern.fullmatch(json.dumps(number))) == valid(number), number


PET = {"type": "object", "properties": {"kind": {"const": "cat"}, 'a"b': {"type": "boolean"}}, "required": ["kind"]}
TREE = {"type": "object", "properties": {"children": {"type": "array", "items": {"$ref": "#"}, "maxItems": 2}}}
SCHEMAS = [
    (PET, {"kind": "cat", 'a"b': True}),
    (TREE, {"children": [{}, {"children": []}]}),
    (
        {"oneOf": [{"$ref": "#/$defs/cat"}, PET | {"properties": {"kind": {"enum": ["dog"]}}}], "$defs": {"cat": PET}},
        {"kind": "dog"},
    ),
    (
        {"properties": {name: {"type": "integer", "minimum": 0} for name in "abc"}, "required": ["b", "z"]},
        {"b": 0, "c": 12, "z": [1]},
    ),
    ({"prefixItems": [{"type": "null"}], "items": {"type": "number"}, "minItems": 2, "maxItems": 3}, [None, -1.5e-20]),
    (
        {"type": "array", "items": {"type": ["string", "null"], "minLength": 1, "maxLength": 2}, "minItems": 1},
        ["\n", None],
    ),
    ({"type": "string", "pattern": r"^.\d[^a]$"}, "x1y"),
    ({"type": "string", "enum": ["a", 1, "long"], "maxLength": 2}, "a"),
    ({"type": "object", "additionalProperties": {"type": "boolean"}}, {"a": True, "": False}),
    ({"type": "array", "items": False}, []),
    ({}, {"a": [1, "b"]}),
    ({"format": "date"}, "2024-02-29"),
    ({"format": "uuid"}, "123e4567-e89b-12d3-a456-426614174000"),
    ({"format": "email"}, "a.b@example.org"),
]


@pytest.mark.parametrize(("schema", "example"), SCHEMAS)
def test_random_documents_fit_their_schema(schema, example):
    symbols = [*map(chr, range(9, 127)), "é", "end"]
    noise = sepset.MarkovChain(0, smoothing=1e6, symbols=symbols).fit(["a"])
    drawn = [
        own
        for length in (45, 38)
        for own in condition(noise, schema=schema, max_tokens=length, end="end").sample(100, 0)
    ]
    validator = jsonschema.Draft202012Validator(schema, format_checker=jsonschema.FormatChecker())
    for text in drawn:
        validator.validate(json.loads(text))
    assert judge(schema=schema)(json.dumps(example)) and validator.is_valid(example)


@pytest.mark.kernels
@pytest.mark.parametrize("pattern", ["(ab|c)*é[a-c]{2,5}", r"[^b\x00]+b?", "ab"])
def test_tokens_move_as_in_outlines_cores_own_index(pattern):
    pieces = [*(own.encode() for own in strings("abcé", 3)[1:]), b"\xc3", b"\xa9a", b""]
    pieces += [bytes([own]) for own in range(256) if bytes([own]) not in pieces]
    end = pieces.index(b"")
    index = outlines_core.Index(
        rf"(?:{pattern})\z", outlines_core.Vocabulary(end, {own: [at] for at, own in enumerate(pieces) if own})
    )
    ours, pairs = (
        automaton_of(demands_of({"regex": pattern}), Vocabulary(pieces, (end,)), 50, "limit"),
        [(START, index.get_initial_state())],
    )
    for state, theirs in pairs:
        targets = ours.targets([state])[0][ours.classes]
        assert np.flatnonzero(targets).tolist() == sorted(index.get_allowed_tokens(theirs))
        reached = {(targets[own], index.get_next_state(theirs, own)) for own in np.flatnonzero(targets) if own != end}
        pairs += sorted(reached - {*pairs})
