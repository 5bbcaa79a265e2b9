"""The chain engine against enumeration and a sweep row by row, with blocks so small that seams abound."""

import collections
import itertools
import tracemalloc

import numpy as np
import pytest
from chain_oracle import every_path, logs, path_weight, row_by_row
from scipy import stats
from scipy.special import logsumexp

import sepset
from sepset.inference.chain import answers, blocks, lifting, seams
from sepset.inference.chain.transitions import Moves, Transitions
from sepset.runtime.arrays import starts_of

pytestmark = pytest.mark.kernels


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch, request):
    if "whole_blocks" not in request.node.name:
        monkeypatch.setattr(blocks, "_CELLS", 1)
        monkeypatch.setattr(blocks, "_USUAL_ROWS", 300)
        monkeypatch.setattr(blocks, "_MARGIN", 6)
        monkeypatch.setattr(seams, "_WAVE", 3)


def problem_of(start, table, scores, lengths):
    moves = Moves(table > -np.inf)

    def evidence(block, out):
        out += scores[block.rows].T

    chains = blocks.Chains(starts_of(lengths), len(start))
    return seams.Problem(chains, Transitions(moves, start, table[moves.sources, moves.targets]), evidence)


def random_chain(kind, count, length, generator):
    """Log weights that are no probabilities. The first state always keeps a path open."""
    start, table = generator.normal(size=count), generator.normal(size=(count, count))
    scores = generator.normal(size=(length, count))
    if kind == "sticky":
        table, scores = table + 12 * np.eye(count), scores / 10
    elif kind == "frozen":
        table = logs(np.eye(count))
    elif kind == "left to right":
        table, scores = table + logs(np.eye(count) + np.eye(count, k=1)), 5 * scores
    elif kind == "extreme":
        start, table, scores = 300 * start, 300 * table, 1000 * scores
    elif kind == "zeros":
        for values in (start, table, scores):
            values[..., 1:][generator.random(values[..., 1:].shape) < 0.4] = -np.inf
    return start, table, scores


KINDS = ["mixing", "sticky", "frozen", "left to right", "extreme", "zeros"]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("count", "lengths"), [(1, [40]), (2, [1]), (2, [1500]), (3, [0, 3, 0, 0, 700, 1, 1, 450, 0]), (9, [17, 900, 2])]
)
def test_every_answer_equals_a_sweep_row_by_row(kind, count, lengths):
    start, table, scores = random_chain(kind, count, sum(lengths), np.random.default_rng(count))
    check_every_answer(start, table, scores, lengths, 1e-9 if kind == "extreme" else 1e-40)


def check_every_answer(start, table, scores, lengths, slack=1e-40):
    problem, spans = problem_of(start, table, scores, lengths), list(itertools.pairwise(starts_of(lengths)))
    parts = [row_by_row(start, table, scores[first:stop]) for first, stop in spans if first < stop]
    gains, filtered, smoothed, moves, best = zip(*parts)
    close = {"rtol": 1e-8, "atol": slack}

    np.testing.assert_allclose(answers.row_gains(problem), np.concatenate(gains), rtol=1e-9, atol=1e-9)
    assert answers.log_total(problem) == pytest.approx(np.concatenate(gains).sum(), rel=1e-12)
    np.testing.assert_allclose(answers.filtered(problem).probabilities, np.concatenate(filtered), **close)
    np.testing.assert_allclose(answers.smoothed(problem)[1], np.concatenate(smoothed), **close)
    expected = answers.expected(problem, lambda _, posteriors: posteriors.sum(axis=1))
    np.testing.assert_allclose(problem.transitions.moves.table(expected.moves), sum(moves), **close)
    np.testing.assert_allclose(expected.starts, sum(each[0] for each in smoothed), **close)
    np.testing.assert_allclose(expected.own, np.concatenate(smoothed).sum(axis=0), **close)
    weight, path = answers.best_paths(problem)
    own = sum(path_weight(start, table, scores[first:stop], path[first:stop]) for first, stop in spans)
    assert weight == pytest.approx(sum(best), rel=1e-12) and own == pytest.approx(sum(best), rel=1e-12)


def one_way_chain(relapse, seed):
    """Four states in turn. For `relapse` rows, the evidence speaks for one that has been left."""
    generator, states = np.random.default_rng(seed), np.arange(4).repeat(400)
    states[generator.integers(900, 1300) :][:relapse] = 0
    scores = generator.normal(size=(len(states), 4)) + 8 * np.eye(4)[states]
    return logs(np.eye(4)[0]), logs(np.eye(4) + np.eye(4, k=1) / 400), scores, [len(states)]


@pytest.mark.parametrize("relapse", [0, 5, 15, 25, 30, 35, 60, 200])
def test_a_one_way_chain_is_exact_whether_or_not_it_can_be_lifted(relapse):
    check_every_answer(*one_way_chain(relapse, relapse))


@pytest.mark.parametrize("answer", [answers.best_paths, answers.smoothed])
def test_lifting_is_given_up_only_when_the_evidence_goes_back(answer, monkeypatch):
    monkeypatch.setattr(answers, "lifted_first", lambda problem, answer: answer(problem._replace(lifted=True)))
    problem = problem_of(*one_way_chain(0, 0))
    assert seams.worth_lifting(problem)
    answer(problem)
    with pytest.raises(lifting.LiftMatters):
        answer(problem_of(*one_way_chain(200, 0)))


@pytest.mark.parametrize("kind", KINDS)
def test_totals_and_ranked_paths_equal_enumeration(kind):
    lengths = [5, 0, 1, 4]
    start, table, scores = random_chain(kind, 3, sum(lengths), np.random.default_rng(1))
    problem = problem_of(start, table, scores, lengths)
    totals = answers.sequence_sums(answers.row_gains(problem), problem.chains.starts)
    for (first, stop), total, ranked in zip(
        itertools.pairwise(problem.chains.starts), totals, answers.ranked_paths(problem, 60)
    ):
        weights = every_path(start, table, scores[first:stop])
        assert total == pytest.approx(logsumexp(list(weights.values())))
        possible = sorted((weight for weight in weights.values() if weight > -np.inf), reverse=True)
        np.testing.assert_allclose(ranked.log_weights, possible[:60])
        np.testing.assert_allclose([weights[tuple(path)] for path in ranked.paths], ranked.log_weights)
        assert len(set(map(tuple, ranked.paths))) == len(ranked.paths)


@pytest.mark.parametrize("kind", ["mixing", "zeros", "left to right"])
@pytest.mark.parametrize("far_off", [0, 500], ids=["scaled", "logarithmic"])
def test_drawn_paths_follow_the_posterior(kind, far_off):
    start, table, scores = random_chain(kind, 3, 4, np.random.default_rng(2))
    table[:, 2] -= far_off
    weights = every_path(start, table, scores / 5)
    drawn = answers.drawn_paths(problem_of(start, table, scores / 5, [4]), np.arange(4000) * 7919)
    seen, shares = collections.Counter(map(tuple, drawn.tolist())), np.exp(list(weights.values()))
    assert all(weights[path] > -100 for path in seen)
    low, high = stats.binom(4000, shares / shares.sum()).interval(1 - 1e-5)
    assert all(low[at] <= seen[path] <= high[at] for at, path in enumerate(weights))


@pytest.mark.parametrize("kind", KINDS)
def test_drawn_paths_do_not_depend_on_the_seams(kind, monkeypatch):
    chain = random_chain(kind, 3, 2000, np.random.default_rng(3))
    cut = answers.drawn_paths(problem_of(*chain, [2000]), np.arange(3))
    monkeypatch.undo()
    np.testing.assert_array_equal(cut, answers.drawn_paths(problem_of(*chain, [2000]), np.arange(3)))


def test_a_state_comes_back_from_beyond_a_doubles_range():
    scores = np.log([[0.6, 0.4]] * 2000 + [[0.4, 0.6]] * 2002)
    problem = problem_of(np.zeros(2), logs(np.eye(2)), scores, [4002])
    np.testing.assert_allclose(answers.smoothed(problem)[1][:, 1], 9 / 13, rtol=1e-9)
    assert answers.best_paths(problem)[1].all()


def test_the_first_impossible_step_is_named():
    scores = np.zeros((1500, 2))
    scores[20, 0] = scores[900, 1] = -np.inf  # only a sweep from the start sees the clash
    scores[1400] = -np.inf
    problem = problem_of(np.zeros(2), logs(np.eye(2)), scores, [10, 1490])
    assert answers.log_total(problem) == -np.inf
    assert answers.sequence_sums(answers.row_gains(problem), problem.chains.starts).tolist() == [np.log(2), -np.inf]
    for answer in (answers.smoothed, answers.filtered, answers.best_paths, lambda it: answers.ranked_paths(it, 2)):
        with pytest.raises(sepset.ImpossibleEvidence, match="step 890 of sequence 1 is impossible"):
            answer(problem)


def test_whole_blocks_keep_memory_bounded():
    table = np.full((4, 4), np.log(0.25))
    problem = problem_of(table[0], table, np.broadcast_to(0.0, (3_000_000, 4)), [3_000_000])
    answers.expected(problem_of(table[0], table, np.zeros((1, 4)), [1]), lambda *_: None)
    tracemalloc.start()
    moves, peak = answers.expected(problem, lambda *_: None).moves, tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    np.testing.assert_allclose(moves, 2_999_999 / 16)
    assert peak < 3_000_000 * 8
