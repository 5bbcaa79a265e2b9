"""The typo corrector: accuracy and speed against symspellpy, prose with and without typos, and calibration."""

import collections
import gzip
import importlib.resources
import random
import re
import tempfile
import zlib
from pathlib import Path

import numpy as np
from commands import SEPSET, cost
from harness import DATA, isolated, once, print_header, print_row, ratio_text, seconds, seconds_text

LISTS = {"Wikipedia": "wikipedia.dat", "Birkbeck": "missp.dat.gz"}


def held_out(name, corrector):
    from sepset.spelling.files import read_pairs

    pairs = dict.fromkeys((a.lower(), b.lower()) for a, b in read_pairs(DATA / "text" / "misspellings" / LISTS[name]))
    return [(a, b) for a, b in pairs if (a + b).isalpha() and zlib.crc32(b.encode()) % 5 == 0 and b in corrector]


def ours():
    import sepset

    return sepset.TypoCorrector().correct


def symspell():
    from symspellpy import SymSpell, Verbosity

    peer = SymSpell(max_dictionary_edit_distance=2, prefix_length=7)
    peer.load_dictionary(importlib.resources.files("symspellpy") / "frequency_dictionary_en_82_765.txt", 0, 1)
    return lambda word: peer.lookup(word, Verbosity.TOP, include_unknown=True)[0].term


def first_answer(make):
    return once(lambda: make()("speling"))[0]


def typos(_):
    correct, peer = ours(), symspell()
    print_header("typos", "pairs", "right", "symspellpy", "a word", "symspellpy", "ratio")
    for name in LISTS:
        typed, meant = zip(
            *((a, b) for a, b in held_out(name, correct.__self__) if a not in correct.__self__), strict=True
        )
        times, found = zip(
            *(seconds(lambda f=f, typed=typed: list(map(f, typed))) for f in (correct, peer)), strict=True
        )
        shares = (f"{np.mean(np.array(own) == meant):.1%}" for own in found)
        each = (seconds_text(own / len(typed)) for own in times)
        print_row(name, f"{len(typed):,}", *shares, *each, ratio_text(times[1] / times[0]))
    print_header("from a new process", "to the first answer", "peak memory")
    for name, make in {"sepset": ours, "symspellpy": symspell}.items():
        times, peaks = zip(*(isolated(first_answer, make) for _ in range(5)), strict=True)
        print_row(name, seconds_text(np.median(times)), f"{max(peaks) / 1e6:.0f} MB")


def unpacked(*parts):
    return gzip.decompress(DATA.joinpath(*parts).read_bytes()).decode("utf-8", "replace")


def news():
    """CoNLL-2000's test part, with its tokens joined again."""
    sentences = unpacked("sequences", "conll2000", "test.txt.gz").strip().split("\n\n")
    text = "\n".join(" ".join(line.split()[0] for line in own.splitlines()) for own in sentences)
    return re.sub(r" (n't|'s|'re|'ve|'ll|'d|'m|[.,;:?!%]|'')", r"\1", text).replace("`` ", '"').replace("''", '"')


def planted(text, pairs):
    """Each word is misspelt up to three times. Returns the text, and each typo's place, itself and its word."""
    misspellings, generator, used = collections.defaultdict(list), random.Random(0), collections.Counter()
    for typed, meant in pairs:
        misspellings[meant].append(typed)
    result, end, truths = "", 0, []
    for word in re.finditer(r"(?<= )[a-z]+(?=[ ,.])", text):
        if word[0] in misspellings and used[word[0]] < 3 and word.start() - end > 30:
            used[word[0]] += 1
            result, end = result + text[end : word.start()], word.end()
            truths.append((len(result), generator.choice(misspellings[word[0]]), word[0]))
            result += truths[-1][1]
    return result + text[end:], truths


def prose(_):
    import sepset

    ways = {"with context": sepset.TypoCorrector(), "without": sepset.TypoCorrector(pair_counts={})}
    english, web = (
        ways["with context"],
        unpacked("sequences", "ud_ewt", "en_ewt-ud-test.conllu.gz").strip().split("\n\n"),
    )
    texts = {
        "news": news(),
        "web text": "\n".join(
            re.search("# text = (.*)", own)[1] for own in web if not re.search("Typo=|CorrectSpace", own)
        ),
        "a novel": unpacked("text", "gutenberg", "chesterton-brown.txt.gz"),
    }
    print_header("text", "words", *ways)
    for name, text in texts.items():
        words = len(text.split())
        print_row(
            f"changes in 1,000 words of {name}",
            f"{words:,}",
            *(f"{1000 * len(own.changes(text)) / words:.2f}" for own in ways.values()),
        )
    for name in LISTS:
        text, truths = planted(texts["news"], held_out(name, english))
        found = [{change.start: change.corrected for change in own.changes(text)} for own in ways.values()]
        for kind, chosen in {"": truths, ", those that are words": [t for t in truths if t[1] in english]}.items():
            shares = (f"{np.mean([own.get(at) == meant for at, _, meant in chosen]):.1%}" for own in found)
            print_row(f"{name} typos in news mended{kind}", len(chosen), *shares)

    print_header("command", "time", "peak memory")
    with tempfile.TemporaryDirectory() as folder:
        for work in ("with nothing compiled yet", "later"):
            print_row(f"`correct speling`, {work}", *cost(*SEPSET, "correct", "speling", SEPSET_CACHE_DIR=folder))
        for times in (1, 10):
            (path := Path(folder, "text.txt")).write_text(texts["a novel"] * times)
            print_row(f"`correct` on {times * len(texts['a novel'].split()):,} words", *cost(*SEPSET, "correct", path))


def calibration(_):
    """Typos from both lists, and as many right words that are taken out of the lexicon."""
    import sepset

    english = sepset.TypoCorrector()
    counts, generator = english.word_counts, random.Random(0)
    pairs = [generator.sample([p for p in held_out(name, english) if p[0] not in english], 450) for name in LISTS]
    right = set(generator.sample(sorted(counts, key=counts.get)[: len(counts) // 2], 900))
    corrector = sepset.TypoCorrector({word: count for word, count in counts.items() if word not in right})
    cases = [*pairs[0], *pairs[1], *((word, word) for word in sorted(right))]
    said = np.array([(share, word == meant) for typed, meant in cases for word, share in corrector.suggest(typed, 20)])
    print_header("probability", "suggestions", "their mean", "share that is right")
    for low, high in zip(edges := [0, 0.1, 0.3, 0.5, 0.7, 0.9], [*edges[1:], 1], strict=True):
        own = said[(low < said[:, 0]) & (said[:, 0] <= high)]
        print_row(f"{low} to {high}", f"{len(own):,}", *(f"{mean:.3f}" for mean in own.mean(axis=0)))
