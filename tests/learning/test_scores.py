"""Scores against their textbook formulas, and searches against every graph."""

import itertools
import math

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special, stats
from scipy.sparse import csgraph

import sepset
from sepset.learning.networks.learning import learner_for
from sepset.learning.networks.scoring import CellLimits, Scores
from sepset.learning.networks.search import SCORES
from sepset.learning.structure import cache, trees

pytestmark = pytest.mark.kernels
generators = st.integers(0, 2**32).map(np.random.default_rng)


def regret(rows, cells):
    share = cells / rows
    c = 0.5 + math.sqrt(1 + 4 / share) / 2
    return (rows * (math.log(share) + (share + 2) * math.log(c) - 1 / c) - math.log(c + 2 / share) / 2) * (cells > 1)


def local_score(score, frame, weights, child, parents):
    codes = [frame[name].cat.codes for name in (*parents, child)]
    counts = np.zeros([len(frame[name].cat.categories) for name in (*parents, child)])
    np.add.at(counts, tuple(codes), weights)
    counts, rows = counts.reshape(-1, counts.shape[-1]), weights.sum()
    totals, (q, r) = counts.sum(axis=1), counts.shape
    if score == "bdeu":
        cells = special.gammaln(counts + 1 / (q * r)) - special.gammaln(1 / (q * r))
        return cells.sum() - (special.gammaln(totals + 1 / q) - special.gammaln(1 / q)).sum()
    likelihood = special.xlogy(counts, counts).sum() - special.xlogy(totals, totals).sum()
    return likelihood - (q * (r - 1) * math.log(rows) / 2 if score == "bic" else regret(rows, q * r) - regret(rows, q))


def random_frame(rng, count, rows, most_states=4):
    cards = rng.integers(2, most_states + 1, count)
    codes = rng.integers(cards, size=(rows, count))
    for column in range(1, count):
        sources = codes[:, rng.integers(column, size=2)].sum(axis=1) % cards[column]
        codes[:, column] = np.where(rng.random(rows) < 0.5, sources, codes[:, column])
    return pd.DataFrame({f"v{at:03}": pd.Categorical(codes[:, at], range(cards[at])) for at in range(count)})


def scores_of(frame, score, **options):
    sample = learner_for(frame, options).sample
    return Scores(sample, sample.parts, SCORES[score], 1.0, 0.0, CellLimits(10**4, 10**4, 256)), sample.scope.variables


@settings(max_examples=25)
@given(rng=generators, score=st.sampled_from(["bic", "bdeu", "qnml"]))
def test_discrete_scores(rng, score):
    frame = random_frame(rng, rng.choice([3, 100]), rng.choice([50, 9000]))
    weights = [np.ones(len(frame)), rng.integers(1, 70_000, len(frame)), rng.uniform(0.1, 9, len(frame))][
        rng.integers(3)
    ]
    scores, names = scores_of(frame, score, weights=weights)
    child, other, *parents = rng.permutation(len(names))[: rng.integers(2, 6)].tolist()
    gains = scores.cache.gains([(child, parents)])[0]

    def expected(positions):
        return local_score(score, frame, weights, names[child], [names[p] for p in positions])

    margin = 1e-9 * weights.sum() * (1 if weights[0] == int(weights[0]) else 300)
    assert scores.cache.changes([parents])[0, child] == pytest.approx(expected(parents), abs=margin)
    for changed in [other, *parents]:
        assert gains[changed] == pytest.approx(expected({*parents} ^ {changed}) - expected(parents), abs=margin)


def test_bic_equals_pyagrums(rows):
    import pyagrum

    learned, peer = sepset.learn(rows, method="hill-climb", score="bic"), pyagrum.BNLearner(rows.astype(str))
    peer.useScoreBIC().useNoPrior()
    bits = sum(peer.score(name, list(learned.parents(name))) for name in learned.variables)
    assert learned.report.score == pytest.approx(bits * math.log(2), rel=1e-9)


@settings(max_examples=20)
@given(rng=generators)
def test_gaussian_bic(rng):
    frame = pd.DataFrame(rng.normal(size=(200, 6)) @ rng.normal(size=(6, 6)) * 10.0 ** rng.integers(-4, 5, 6) + 1e3)
    scores, _ = scores_of(frame, "bic")
    child, other, *parents = rng.permutation(6)[: rng.integers(2, 6)].tolist()

    def expected(positions):
        centred = (frame - frame.mean()).to_numpy()
        design = centred[:, sorted(positions)] / centred[:, sorted(positions)].std(axis=0)
        errors = centred[:, child] - design @ np.linalg.lstsq(design, centred[:, child])[0]
        return stats.norm.logpdf(errors, scale=errors.std()).sum() - (len(positions) + 2) * math.log(200) / 2

    assert scores.cache.changes([parents])[0, child] == pytest.approx(expected(parents), abs=1e-3)
    for changed in [other, *parents]:
        gain = expected({*parents} ^ {changed}) - expected(parents)
        assert scores.cache.gains([(child, parents)])[0, changed] == pytest.approx(gain, abs=1e-3)


def test_a_mixed_score_is_one_function_of_sets_and_near_bic(mixed):
    frame = sepset.sample(mixed, 3000, seed=0)
    scores, names = scores_of(frame, "bic", continuous="gaussian")
    sets = [one for size in range(5) for one in itertools.combinations(range(5), size)]
    changes = scores.cache.changes(sets)
    for one, row in zip(sets, changes):
        for joining in set(range(5)) - set(one):
            assert scores.cache.changes([(*one, joining)])[0, joining] == pytest.approx(-row[joining], abs=1e-6)
    graph = [[names.index(parent) for parent in mixed.parents(name)] for name in names]
    likelihood = sepset.log_likelihood(sepset.fit(mixed, frame, prior=None), frame).sum()
    assert scores.cache.score(graph) == pytest.approx(likelihood - (1 + 4 + 4 + 9 + 3) * math.log(3000) / 2, abs=20)


@settings(max_examples=25)
@given(rng=generators, score=st.sampled_from(["bic", "bdeu", "qnml"]))
def test_exact_search_finds_the_best_of_all_graphs(rng, score):
    frame = random_frame(rng, 5, 400, most_states=3)
    names, most = list(frame), int(rng.integers(1, 5))
    required, forbidden = (
        [tuple(pair)] * rng.integers(2) for pair in rng.permutation(names)[:4].reshape(2, 2).tolist()
    )
    local = {
        (child, parents): local_score(score, frame, np.ones(400), child, parents)
        for child in names
        for size in range(most + 1)
        for parents in itertools.combinations([name for name in names if name != child], size)
        if all(p in parents for p, c in required if c == child) and not any((p, child) in forbidden for p in parents)
    }
    best = max(
        sum(
            max(
                (x for (c, parents), x in local.items() if c == child and {*parents} <= {*order[:at]}),
                default=-math.inf,
            )
            for at, child in enumerate(order)
        )
        for order in itertools.permutations(names)
    )
    options = {"score": score, "required": required, "forbidden": forbidden, "max_parents": most}
    exact = sepset.learn(frame, method="exact", **options)
    assert sum(local[name, exact.parents(name)] for name in names) == pytest.approx(best) == exact.report.score
    for method in ("orders", "hill-climb"):
        found = sepset.learn(frame, method=method, **options)
        assert sum(local[name, found.parents(name)] for name in names) == pytest.approx(found.report.score)
        assert found.report.score <= best + 1e-6


@settings(max_examples=10)
@given(rng=generators)
def test_chow_liu_and_tan_are_spanning_trees_of_greatest_information(rng):
    frame = random_frame(rng, 7, 500)
    for target in (None, "v003"):
        names, hub = [name for name in frame if name != target], [target] * bool(target)

        def gain(one, other, hub=hub):
            entropies = [
                stats.entropy(frame.value_counts(hub + x)) if hub + x else 0 for x in ([one], [other], [one, other], [])
            ]
            return entropies[0] + entropies[1] - entropies[2] - entropies[3]

        best = -csgraph.minimum_spanning_tree([[-gain(a, b) if a != b else 0 for a in names] for b in names]).sum()
        tree = sepset.learn(frame, method="tan" if target else "chow-liu", target=target)
        assert sum(gain(*arc) for arc in tree.arcs if arc[0] != target) == pytest.approx(best)
        assert all(len(tree.parents(name)) <= 1 + len(hub) and {*hub} <= {*tree.parents(name)} for name in names)


@given(rng=generators)
def test_the_best_branching_equals_enumeration(rng):
    weights = np.where(rng.random((4, 5)) < 0.2, -np.inf, rng.integers(-3, 9, (4, 5)))
    weights[:, -1] = 0

    def total(parents):
        tops = parents
        for _ in parents:
            tops = [[*parents, 4][top] for top in tops]
        return weights[range(4), parents].sum() if set(tops) == {4} else -np.inf

    assert total(trees._best_branching(weights)) == max(map(total, map(list, itertools.product(range(5), repeat=4))))


def test_a_small_cache_changes_nothing(monkeypatch):
    frame = random_frame(np.random.default_rng(0), 30, 500)
    expected = sepset.learn(frame)
    monkeypatch.setattr(cache, "_MOST_BYTES", 0)
    monkeypatch.setattr(cache, "_STEP_ROOM", 400)
    assert sepset.learn(frame) == expected
