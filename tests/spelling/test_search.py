import functools
import itertools
import math

import numpy as np
import pytest

from sepset import TypoCorrector
from sepset.spelling.alignment import OTHER_COST, SWAP_COST
from sepset.spelling.channel import Channel
from sepset.spelling.finder import Finder
from sepset.spelling.index import RARITY_SHARE
from sepset.spelling.lexicon import Lexicon
from sepset.spelling.search import Reach
from sepset.spelling.training import untrained

pytestmark = pytest.mark.kernels


def least_cost(rules, intended, typed, swap=SWAP_COST):
    """Over every way to cut both words into pieces."""
    intended, typed = f"\2{intended}\3", f"\2{typed}\3"

    @functools.cache
    def rest(row, column):
        found = [0.0 if (row, column) == (len(intended), len(typed)) else math.inf]
        for down, across in itertools.product(range(len(intended) - row + 1), range(len(typed) - column + 1)):
            one, other = intended[row : row + down], typed[column : column + across]
            cost = 0.0 if one == other else rules.get((one, other), math.inf)
            if row and (one + other).isalpha():
                cost = min(cost, OTHER_COST if max(down, across) == 1 else math.inf)
                cost = min(cost, swap if down == 2 and one == other[::-1] else math.inf)
            found += [cost + rest(row + down, column + across)] if (down or across) and cost < math.inf else []
        return min(found)

    return rest(0, 0)


def finder_of(counts, rules):
    blank, pieces = untrained(), map(list, zip(*rules))
    return Finder(Lexicon.of(counts), Channel(*pieces, np.array(list(rules.values())), blank.weights, blank.doubts))


@pytest.mark.parametrize("seed", range(4))
def test_the_short_list_has_every_word_within_reach(seed):
    """Its rough costs are exact for rules of one letter, but for rounding and for a price of its own on swaps."""
    generator = np.random.default_rng(seed)

    def word(most):
        return "".join(generator.choice(list("abcdя"), generator.integers(1, most + 1)))

    rules = {(word(1), word(1)): generator.integers(12, 32) / 4 for _ in range(12)} | {("", "c"): 5.0, ("b", ""): 3.25}
    finder = finder_of({"a" + word(5): generator.integers(1, 100) for _ in range(250)}, rules)
    lexicon, typed = finder.lexicon, ["a" + word(6) for _ in range(5)]
    found, priors = finder.find(typed, Reach(1.0, 3.0, 40.0)), np.rint(4 * RARITY_SHARE * lexicon.spelt.rarities) / 4
    for row, text in enumerate(typed):
        totals = priors + [least_cost(rules, own, text, 5.0) or math.inf for own in lexicon.words]
        listed = totals[found.words[row, : found.counts[row]]]
        assert listed.tolist() == np.sort(totals[totals <= totals.min() + 3])[:16].tolist()


@pytest.mark.parametrize("typed", ["fysics", "fysix", "phyiscs", "phisicks", "hysics", "physicss", "pzysics"])
def test_rules_cost_what_enumeration_finds(typed):
    rules = {("ph", "f"): 2.0, ("\2ph", "\2f"): 1.5, ("cs\3", "x\3"): 3.0, ("y", "i"): 2.5, ("c", "ck"): 4.0}
    found = finder_of(["physics"], rules).find([typed], Reach(1.0, 0.0, 60.0))
    assert found.costs[0, 0] == pytest.approx(least_cost(rules, "physics", typed))


def test_an_alphabet_of_thousands():
    generator = np.random.default_rng(0)
    words = ["".join(map(chr, own)) for own in 0x4E00 + generator.integers(9000, size=(20_000, 3))]
    corrector = TypoCorrector(words)
    assert [corrector.correct(word[:2] + "\u9f00" + word[2]) for word in words[:200]] == words[:200]


def test_the_longest_words():
    word = "abcdefgh" * 6
    assert TypoCorrector([word, "a"]).correct(word[:-1] + "a") == word
