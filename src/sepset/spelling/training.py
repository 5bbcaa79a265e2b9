"""A channel from (typed, intended) pairs, on top of an earlier one."""

import collections
import itertools
import math
import zlib
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy import sparse, special

from sepset.learning.quasi_newton import minimise
from sepset.runtime.arrays import Flags, Floats, starts_of
from sepset.runtime.threads import serial_blas
from sepset.spelling.alignment import OTHER_COST, Sheet, align
from sepset.spelling.channel import DOUBTS, Channel
from sepset.spelling.doubt import signs_of
from sepset.spelling.finder import Finder, Found
from sepset.spelling.letters import END, LONGEST_PIECE, START, marked
from sepset.spelling.lexicon import Lexicon
from sepset.spelling.ranking import COST, DENSE, FEATURES, RARITY, Features, describe

Pair = tuple[str, str]
Tally = tuple[dict[Pair, float], dict[str, float]]

_FOLDS = 4
_DISCOUNT, _UNSEEN, _EARLIER = 0.7, 20.0, 400.0  # off each count; and the uses of a piece that each prior is worth
_LEAST_SAVING = 0.3
_MOST_RANKED, _LEAST_DOUBTED = 10_000, 200
_L2 = 8.0


def untrained() -> Channel:
    weights = np.zeros(FEATURES)
    weights[COST], weights[RARITY] = -0.8, -0.5
    return Channel([], [], np.empty(0), weights, np.zeros(DOUBTS))


def trained(earlier: Channel, lexicon: Lexicon, pairs: Sequence[Pair]) -> Channel:
    """The ranking learns from what rules find for words that they were not counted on."""
    uses = collections.Counter(intended for _, intended in pairs)
    # A word is not often misspelt for being listed often.
    shares = {word: (3 / (count + 2)) ** 0.4 for word, count in uses.items()}
    folds: list[list[Pair]] = [[] for _ in range(_FOLDS)]
    for pair in pairs:
        folds[zlib.adler32(marked(pair[1:]).tobytes()) % 251 % _FOLDS].append(pair)
    tallies, known = [_tallied(own, shares) for own in folds], lexicon.numbers
    step = math.ceil(len(pairs) / _MOST_RANKED) if earlier.intended else 1
    asked = [[pair for pair in own[::step] if pair[1] in known and pair[0] not in known] for own in folds]
    channel, ranked = _with_rules(earlier, tallies), list(itertools.chain(*asked))
    if ranked:
        finders = [Finder(lexicon, _with_rules(earlier, tallies[:at] + tallies[at + 1 :])) for at in range(_FOLDS)]
        founds, designs, truths = zip(*map(_candidates, finders, asked), strict=True)
        found = Found._make(map(np.concatenate, zip(*founds, strict=True)))
        weights, design = np.array([shares[intended] for _, intended in ranked]), sparse.vstack(designs)
        with serial_blas():
            channel.weights = _fitted_ranking(earlier.weights, design, np.hstack(truths), weights, found)
            if len(ranked) >= _LEAST_DOUBTED and len(lexicon.words) >= 50 * _LEAST_DOUBTED:
                channel.doubts = _fitted_doubts(channel, lexicon, ranked, weights, found)
    return channel


def _tallied(pairs: Sequence[Pair], shares: dict[str, float]) -> Tally:
    """How often each piece was typed as another, with up to three steps of context; and how often it was meant."""
    changes: dict[Pair, float] = collections.defaultdict(float)
    meant: dict[str, float] = collections.defaultdict(float)
    sheet = Sheet.new()
    for typed, intended in pairs:
        words, share = (START + intended + END, START + typed + END), shares[intended]
        if max(typed + intended) > "\uffff":  # these letters take two places, and are left to the edits without rules
            continue
        cuts = [
            (0, 0),
            *map(tuple, sheet.steps[: align(marked([intended]), marked([typed]), sheet)][::-1].cumsum(0).tolist()),
        ]
        for at, (row, column) in enumerate(cuts):
            for last_row, last_column in cuts[at + 1 : at + 1 + LONGEST_PIECE]:
                piece = words[0][row:last_row], words[1][column:last_column]
                if piece[0] != piece[1] and max(map(len, piece)) <= LONGEST_PIECE:
                    changes[piece] += share
    for intended, count in collections.Counter(intended for _, intended in pairs).items():
        word, share = START + intended + END, count * shares[intended]
        meant[""] += share * (len(word) - 1)
        for size in range(1, LONGEST_PIECE + 1):
            for at in range(len(word) + 1 - size):
                meant[word[at : at + size]] += share
    return changes, meant


def _summed(tallies: Sequence[dict[Any, float]]) -> dict[Any, float]:
    total: dict[Any, float] = collections.defaultdict(float)
    for tally in tallies:
        for key, count in tally.items():
            total[key] += count
    return total


def _with_rules(earlier: Channel, tallies: Sequence[Tally]) -> Channel:
    """A rule stays only if it is cheaper than two shorter ones."""
    changes, meant = (_summed([own[at] for own in tallies]) for at in range(2))
    before = dict(zip(zip(earlier.intended, earlier.typed, strict=True), np.exp(-earlier.costs).tolist(), strict=True))
    known, costs = set(earlier.intended), dict[Pair, float]()
    for piece in sorted({*before, *(piece for piece, count in changes.items() if count > _DISCOUNT)}):
        prior = _EARLIER if piece[0] in known else _UNSEEN
        chance = (max(changes[piece] - _DISCOUNT, 0) + prior * before.get(piece, 0)) / (meant[piece[0]] + prior)
        if chance > math.exp(-OTHER_COST):
            costs[piece] = max(round(-math.log(chance), 2), 0.1)

    def cost(intended: str, typed: str) -> float:
        return 0.0 if intended == typed else costs.get((intended, typed), math.inf)

    def saves(intended: str, typed: str) -> bool:
        cuts = list(itertools.product(range(len(intended) + 1), range(len(typed) + 1)))[1:-1]
        apart = (cost(intended[:a], typed[:b]) + cost(intended[a:], typed[b:]) for a, b in cuts)
        return costs[intended, typed] + _LEAST_SAVING < min(apart, default=math.inf)

    kept = [piece for piece in costs if saves(*piece)]
    intended, typed = ([piece[side] for piece in kept] for side in range(2))
    return Channel(
        intended, typed, np.array([costs[piece] for piece in kept], np.float64), earlier.weights, earlier.doubts
    )


def _candidates(finder: Finder, pairs: Sequence[Pair]) -> tuple[Found, Any, Flags]:
    """Each pair's words, and last the chance that they missed: a row of features for each, and which is right."""
    found, (units, starts, rarities) = finder.find([typed for typed, _ in pairs]), finder.lexicon.spelt
    features, places, values, truths = Features.new(), [np.empty(0, np.int64)], [np.empty(0)], []
    for row, (typed, intended) in enumerate(pairs):
        words, truth, seen = (
            found.words[row, : found.counts[row]].tolist(),
            finder.lexicon.numbers[intended],
            marked([typed]),
        )
        truths += [*(word == truth for word in words), truth not in words]
        for own, rarity in [*((units[starts[at] : starts[at + 1]], rarities[at]) for at in words), (units[:0], 0.0)]:
            count, _ = describe(own, seen, rarity, finder.rules, features)
            places.append(features.places[:count].copy())
            values.append(features.values[:count].copy())
    cells = np.concatenate(values), np.concatenate(places), starts_of(map(len, places[1:]))
    return found, sparse.csr_array(cells, (len(truths), FEATURES)), np.array(truths, bool)


def _fitted_ranking(earlier: Floats, design: Any, truth: Flags, weights: Floats, found: Found) -> Floats:
    """A softmax over each pair's rows. The scores in `found` become the new ones."""
    sizes = found.counts + 1
    starts, each = starts_of(sizes)[:-1], weights.repeat(sizes)

    def loss(scores: Floats) -> tuple[float, Floats]:
        scores = scores - np.maximum.reduceat(scores, starts).repeat(sizes)
        totals = np.add.reduceat(np.exp(scores), starts)
        return float(weights @ np.log(totals) - (each * truth) @ scores), each * (
            np.exp(scores) / totals.repeat(sizes) - truth
        )

    fitted = _fitted(earlier, design, loss)
    found.scores[np.arange(found.scores.shape[1]) < sizes[:, None]] = design @ fitted
    return fitted


def _fitted_doubts(channel: Channel, lexicon: Lexicon, pairs: Sequence[Pair], weights: Floats, found: Found) -> Floats:
    """Rare words, taken out of the lexicon, stand for those that it lacks. They weigh as much as the typos."""
    rare = np.argsort(lexicon.counts, kind="stable")[: len(lexicon.words) // 2]
    taken = set(rare[:: max(len(rare) // min(len(pairs), 3000), 10)].tolist())
    kept = [at for at in range(len(lexicon.words)) if at not in taken]
    rest, right = (
        Lexicon([lexicon.words[at] for at in kept], lexicon.counts[kept]),
        [lexicon.words[at] for at in sorted(taken)],
    )
    design = np.vstack(
        [signs_of(rest, right, Finder(rest, channel).find(right)), signs_of(lexicon, [t for t, _ in pairs], found)]
    )
    truth = np.arange(len(design)) < len(right)
    each = np.append(np.full(len(right), weights.sum() / len(right)), weights)

    def loss(odds: Floats) -> tuple[float, Floats]:
        return float(each @ (np.logaddexp(0, odds) - truth * odds)), each * (special.expit(odds) - truth)

    return _fitted(channel.doubts, design, loss)


def _fitted(earlier: Floats, design: Any, loss: Callable[[Floats], tuple[float, Floats]]) -> Floats:
    """Weights near the earlier ones. Those of features that few rows have are rounded away."""

    def function(change: Floats) -> tuple[float, Floats]:
        value, slopes = loss(design @ (earlier + change))
        return value, design.T @ slopes

    scales = 1 / (2 * _L2 + np.sqrt((design * design).sum(axis=0)))
    fitted = earlier + minimise(function, scales, 0.0, _L2, 400, 1e-5).model
    return np.where(
        np.arange(len(fitted)) < DENSE, fitted.round(5), np.where(abs(fitted) < 0.015, 0.0, fitted.round(3))
    )
