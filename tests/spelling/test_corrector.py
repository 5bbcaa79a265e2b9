import gzip
import json
import subprocess
import sys
import zlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import sepset
from sepset import TypoCorrector
from sepset.spelling.files import read_pairs
from sepset.spelling.sentences import Reading, best_readings

RUSSIAN = {"молоко": 50, "малина": 20, "корова": 30, "карета": 10, "собака": 40, "ворона": 20, "варона": 0}


@pytest.fixture(scope="module")
def english():
    return TypoCorrector()


@pytest.mark.parametrize("seed", range(5))
def test_decoding_equals_enumeration(seed):
    generator = np.random.default_rng(seed)
    gains, follows = generator.normal(size=(5, 5)), generator.random(6) < 0.8
    lattice = [
        [Reading(generator.normal(), *generator.integers(5, size=2), (), span) for span in (1, 1, min(2, 6 - at))]
        for at in range(6)
    ]

    def gain(first, second):
        return 0.0 if first is None else gains[first, second]

    def paths(at, last):
        if at == 6:
            yield 0.0, []
        for reading in lattice[at] if at < 6 else ():
            for total, rest in paths(at + reading.span, reading.last):
                yield total + reading.log + follows[at] * gain(last, reading.first), [(at, reading), *rest]

    assert best_readings(lattice, follows, gain) == max(paths(0, None))[1]


@pytest.mark.kernels
@pytest.mark.parametrize(
    "typed, intended",
    [
        ("speling", "spelling"),
        ("Fysics", "Physics"),
        ("RECIEVE", "RECEIVE"),
        ("jsut", "just"),
        ("form", "form"),
        ("neighborhood", "neighborhood"),
        ("молоко", "молоко"),
        ("", ""),
    ],
)
def test_single_words(english, typed, intended):
    assert english.correct(typed) == intended


@pytest.mark.parametrize(
    "typed, intended",
    [
        ("I recieved teh letter form my freind.", "I received the letter from my friend."),
        ("Teh cat sat onthe mat;\r\n  it was an ele phant.\n", "The cat sat on the mat;\r\n  it was an elephant.\n"),
        ("We dont know (yet) -- a well-knwon “wrod”!", "We don't know (yet) -- a well-known “word”!"),
        ("We have no acress to it.", "We have no access to it."),
        ("They walked acress the road.", "They walked across the road."),
    ],
)
def test_sentences(english, typed, intended):
    assert english.correct(typed) == intended


@pytest.mark.parametrize(
    "text",
    [
        "See https://exampel.com/speling, me@exampel.com, /usr/speling and speling.txt.",
        "Call `the speling` or my_speling or mySpeling, at 12speling, <a clas=speling> #speling SPELING",
        "Text\n\n```\nthe speling\n```\n\n    the speling\n\nx = speling\nprint(speling)\n",
        "Her neighbor's favorite café, in Tromsø, sells blockchain stuff.\t \u00a0\n",
        "Mr. Szymanowicz met O'Hara; they\u2019d travelled.",
    ],
)
def test_all_else_passes_through(english, text):
    assert english.correct(text) == text


@pytest.mark.parametrize("piece", ["a", "a-", "`", "<", "a'", "(", "_", " ", "e\u0301"])
def test_a_very_long_token_passes_through(english, piece):
    assert english.correct(text := piece * 100_000 + "1") == text
    assert english.correct(text := piece * 100_000) == text and english.suggest(text)[0].probability == 1


def test_suggestions_weigh_the_word_itself(english):
    assert english.suggest("speling")[0] == ("spelling", pytest.approx(0.95, abs=0.05))
    assert english.suggest("Blockchain")[0] == ("Blockchain", pytest.approx(0.95, abs=0.05))
    found = dict(english.suggest("acress", 20))
    assert {"actress", "across", "access", "acress"} <= set(found) and 0.8 < sum(found.values()) <= 1


@pytest.mark.kernels
def test_own_words_and_pairs_in_another_alphabet():
    corrector = TypoCorrector(RUSSIAN | {"𐐨𐐩𐐪𐐫": 1, "корона": 30, "караван": 30})
    assert corrector.correct("Сабака") == "Собака" and corrector.correct("𐐨𐐩𐐫") == "𐐨𐐩𐐪𐐫" and "варона" not in corrector
    before = dict(corrector.suggest("корофа"))["корова"]
    corrector.fit([("форона", "ворона"), ("карафан", "караван")] * 3)
    assert corrector.correct("корофа") == "корова" and dict(corrector.suggest("корофа"))["корова"] > before + 0.2


def test_own_pairs_of_words_give_context():
    pairs = {("red", "walker"): 50, ("black", "talker"): 50}
    corrector = TypoCorrector(dict.fromkeys(["red", "black", "walker", "talker", "box"], 9), pairs)
    assert corrector.correct("red xalker, black xalker") == "red walker, black talker"


def test_extra_words_are_right():
    assert TypoCorrector(extra_words=["Speling"]).correct("the speling is worng") == "the speling is wrong"


def test_a_file_keeps_the_corrector(tmp_path):
    corrector = TypoCorrector(RUSSIAN, {("корова", "молоко"): 3}, extra_words=["кот"]).fit([("малако", "молоко")])
    sepset.save(corrector, path := tmp_path / "model.json")
    assert sepset.load(path).suggest("карова") == corrector.suggest("карова") and "кот" in sepset.load(path)
    document = json.loads(path.read_text())
    for change in (
        {"costs": []},
        {"places": [2**40]},
        {"doubts": None},
        {"typed": ["abcde"] * len(document["fitted"]["costs"])},
    ):
        path.write_text(json.dumps(document | {"fitted": document["fitted"] | change}))
        with pytest.raises(sepset.ModelError):
            sepset.load(path)


def test_a_corrector_of_version_1_opens():
    found = dict(sepset.load(Path(__file__).with_name("version_1.json")).suggest("карова"))
    assert found["корова"] == pytest.approx(0.4993786, abs=1e-6)


def test_threads_share_one_corrector(english):
    words = ["speling", "recieve", "definately", "wierd", "acommodate"] * 40
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(english.correct, words)) == list(map(english.correct, words))


def test_a_word_needs_neither_pandas_nor_scikit_learn():
    code = "import sys, sepset; sepset.TypoCorrector().correct('teh'); print({'pandas', 'sklearn'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "set()\n"


@pytest.mark.parametrize(
    "call, message",
    [
        (lambda: TypoCorrector("words.txt"), "must map words to counts"),
        (lambda: TypoCorrector({"a": -1}), "the count of 'a'"),
        (lambda: TypoCorrector({}), "has no word"),
        (lambda: TypoCorrector(["a"], {"a b": 1}), "no pair of words"),
        (lambda: TypoCorrector(RUSSIAN).fit(["ab"]), "pair 0"),
        (lambda: TypoCorrector(RUSSIAN).fit([("молоко", "малако")]), "reversed"),
        (lambda: TypoCorrector(RUSSIAN).correct(["a"]), "not a list"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(sepset.DataError, match=message):
        call()


def test_held_out_typos_and_clean_prose(english, data):
    pairs = [(a.lower(), b.lower()) for a, b in read_pairs(data / "text" / "misspellings" / "wikipedia.dat")]
    pairs = [(a, b) for a, b in pairs if zlib.crc32(b.encode()) % 5 == 0 and b in english and a not in english]
    assert np.mean([english.correct(a) == b for a, b in pairs if (a + b).isalpha()]) > 0.87
    text = gzip.decompress((data / "text" / "gutenberg" / "chesterton-brown.txt.gz").read_bytes()).decode("latin-1")
    assert len(english.changes(text[:100_000])) < 0.002 * len(text[:100_000].split())
