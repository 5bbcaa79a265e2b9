"""Every question on random models, against enumeration, by each route that the engine can take."""

import contextlib
import math

import numpy as np
import oracle
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import sepset
from sepset.data.frames import CodedFrame
from sepset.inference import queries
from sepset.inference.exact import answers, batch, engine, runner, search, split
from sepset.inference.exact.planner import Limits
from sepset.inference.exact.simplify import GRADIENTS, SAMPLE

pytestmark = pytest.mark.kernels
generators = st.integers(0, 2**32).map(np.random.default_rng)


def in_logarithms(patch):
    patch.setattr(runner, "_SHARED_NANOSECONDS", 40)
    load = runner.load_leaves
    patch.setattr(runner, "load_leaves", lambda *arguments: arguments[-1] and load(*arguments))


def with_pruned_states(patch):
    patch.setattr(engine.Engine, "_may_gain_from_values", lambda _, first: first.question.operation != GRADIENTS)
    patch.setattr(engine, "_WORTHWHILE_GAIN", 0)


def annealed(patch):
    patch.setattr(engine, "_REUSED_EFFORT", 500)
    patch.setattr(search, "_LEAST_BUDGET", 0)
    patch.setattr(search, "_COLDNESS", (0.1, 2))
    patch.setattr(search, "_cheaper", lambda tree, other: other)


def in_threads(patch):
    patch.setattr(runner, "_SHARED_NANOSECONDS", 40)
    patch.setattr(runner, "PAUSE_NANOSECONDS", 25)


def short_of_memory(patch):
    """Each plan gets the least memory with which it can run."""
    make_plan = engine.make_plan

    def leanest(model, first, limits, effort):
        plan = make_plan(model, first, limits, effort)
        for _ in range(3):
            tighter = make_plan(model, first, Limits(plan.memory - 1), effort)
            plan = plan if tighter.program is None else tighter
        return plan

    patch.setattr(engine, "make_plan", leanest)


def pruned_and_short_of_memory(patch):
    with_pruned_states(patch)
    short_of_memory(patch)


def in_parts(patch):
    patch.setattr(split, "_COSTLY_NANOSECONDS", 0)
    patch.setattr(split, "_WORTHWHILE_GAIN", 1e-9)


def plain(patch):
    pass


@pytest.fixture(
    scope="module",
    params=[
        plain,
        in_logarithms,
        with_pruned_states,
        annealed,
        in_threads,
        in_parts,
        short_of_memory,
        pruned_and_short_of_memory,
    ],
)
def route(request):
    with pytest.MonkeyPatch.context() as patch:
        request.param(patch)
        yield


def cases(rng, rounds=3):
    """One model, with new values for the same observed variables, so that its plan is used again."""
    model, joint = oracle.random_model(rng)
    kinds = oracle.random_kinds(rng, model)
    for _ in range(rounds):
        evidence, weighted = oracle.random_evidence(rng, model, joint, kinds)
        unobserved = [name for name in model.variables if kinds.get(name) != "state"]
        outcome = contextlib.nullcontext() if weighted.any() else pytest.raises(sepset.ImpossibleEvidence)
        yield model, joint, evidence, weighted, unobserved, outcome


def log(value):
    return math.log(value) if value else -math.inf


@given(rng=generators)
def test_marginals(route, rng):
    targets = None
    for number, (model, _, evidence, weighted, unobserved, outcome) in enumerate(cases(rng, 4)):
        targets = oracle.some_names(rng, model) if number == 2 else targets
        with outcome:
            posterior = sepset.marginals(model, evidence, targets)
            assert list(posterior) == (targets or unobserved)
            for name in posterior:
                expected = oracle.summed_to(model, weighted, [name]) / weighted.sum()
                np.testing.assert_allclose(np.asarray(posterior[name]), expected, rtol=1e-10)


@given(rng=generators)
def test_joint(route, rng):
    for model, _, evidence, weighted, _, outcome in cases(rng):
        names = oracle.some_names(rng, model, least=0)
        with outcome:
            posterior = sepset.joint(model, names, evidence)
            np.testing.assert_allclose(posterior, oracle.summed_to(model, weighted, names) / weighted.sum(), rtol=1e-10)


@given(rng=generators)
def test_log_partition_and_log_probability(route, rng):
    for model, joint, evidence, weighted, _, _ in cases(rng):
        assert sepset.log_partition(model, evidence) == pytest.approx(log(weighted.sum()), abs=1e-10)
        if joint.any():
            assert sepset.log_probability(model, evidence) == pytest.approx(
                log(weighted.sum() / joint.sum()), abs=1e-10
            )
        else:
            with pytest.raises(sepset.ImpossibleEvidence, match="no assignment"):
                sepset.log_probability(model, evidence)


@given(rng=generators)
def test_top_k_and_marginal_map(route, rng):
    for number, (model, _, evidence, weighted, unobserved, outcome) in enumerate(cases(rng)):
        over, k = oracle.some_names(rng, model) if number == 2 else None, int(rng.integers(1, 30))
        names = over or unobserved
        scores = oracle.summed_to(model, weighted, names)
        with outcome:
            found = sepset.top_k(model, evidence, k, over=over)
            expected = np.log(np.sort(scores[scores > 0])[::-1][:k])
            np.testing.assert_allclose([each.log_score for each in found], expected, atol=1e-10)
            cells = [tuple(model.states(name).index(each.assignment[name]) for name in names) for each in found]
            assert len(set(cells)) == len(cells)
            np.testing.assert_allclose([log(scores[cell]) for cell in cells], expected, atol=1e-10)
            assert sepset.most_probable(model, evidence, over) == found[0]


@given(rng=generators)
def test_samples(route, rng):
    for model, _, evidence, weighted, _, outcome in cases(rng, 1):
        with outcome:
            frame = sepset.sample(model, 600, evidence, seed=rng)
            cells = [pd.Index(model.states(name)).get_indexer(frame[name]) for name in model.variables]
            counts = np.bincount(np.ravel_multi_index(cells, weighted.shape), minlength=weighted.size)
            counts = counts.reshape(weighted.shape)
            assert not counts[weighted == 0].any()
            for names in ([name] for name in model.variables), [oracle.some_names(rng, model)[:3]]:
                for group in names:
                    share = np.minimum(oracle.summed_to(model, weighted, group) / weighted.sum(), 1)
                    low, high = stats.binom.interval(1 - 1e-9, 600, share)
                    seen = oracle.summed_to(model, counts, group)
                    assert (low <= seen).all() and (seen <= high).all()


@given(rng=generators)
def test_expected_counts(route, rng):
    model, joint = oracle.random_markov_network(rng, most=6)
    evidence, weights = oracle.random_evidence(rng, model, np.ones_like(joint), oracle.random_kinds(rng, model))
    log_total, counts = answers.expected_counts(*queries.prepare(model, GRADIENTS, (), evidence, Limits()))
    total = (joint * weights).sum()
    assert log_total == pytest.approx(log(total))
    expected = [oracle.summed_to(model, joint * weights, factor.variables) / (total or 1) for factor in model.factors]
    expected = np.concatenate([[], *expected], axis=None)
    np.testing.assert_allclose(counts[: len(expected)], expected, rtol=1e-9)


@pytest.fixture(scope="module", params=["in lanes", "each planned", "each alone"])
def batch_route(request):
    def choose(chosen_engine, asked, probes, count):
        return chosen_engine.general_plan(asked, batch._LANES).program if request.param == "in lanes" else None, 1e5

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(batch, "_choose_program", choose)
        if request.param == "each alone":
            patch.setattr(batch, "_CASE_CELLS", 0)
        yield 70 if request.param == "in lanes" else 12


def random_rows(rng, model, joint, count):
    """A frame whose columns are full, partly filled or empty; and for each row, the joint that agrees with it."""
    gaps = {name: rng.choice([0, 0.4, 0.4, 1]) for name in oracle.some_names(rng, model)}
    rows = [{name: "state" for name, gap in gaps.items() if rng.random() >= gap} for _ in range(count)]
    evidence = [oracle.random_evidence(rng, model, joint, kinds)[0] for kinds in rows]
    return pd.DataFrame({name: pd.Series([row.get(name) for row in evidence], dtype=object) for name in gaps}), evidence


def agreeing(model, joint, evidence):
    for name, state in evidence.items():
        joint = joint * np.reshape(
            [s == state for s in model.states(name)], [-1 if n == name else 1 for n in model.variables]
        )
    return joint


@given(rng=generators)
def test_predict(batch_route, rng):
    model, joint = oracle.random_model(rng, most=7)
    frame, rows = random_rows(rng, model, joint, batch_route)
    targets = oracle.some_names(rng, model)[:2]
    result = sepset.predict(model, frame, targets, on_impossible="missing")
    assert list(result) == [f"{name}={state}" for name in targets for state in model.states(name)]
    for found, row in zip(result.to_numpy(), rows, strict=True):
        weighted = agreeing(model, joint, {name: state for name, state in row.items() if name not in targets})
        expected = np.concatenate([oracle.summed_to(model, weighted, [name]) for name in targets])
        np.testing.assert_allclose(found, expected / (weighted.sum() or np.nan), rtol=1e-10)


@given(rng=generators)
def test_log_likelihood(batch_route, rng):
    model, joint = oracle.random_model(rng, most=7)
    frame, rows = random_rows(rng, model, joint, batch_route)
    with contextlib.nullcontext() if joint.any() else pytest.raises(sepset.ImpossibleEvidence):
        found = sepset.log_likelihood(model, frame)
        np.testing.assert_allclose(
            found, [log(agreeing(model, joint, row).sum() / joint.sum()) for row in rows], atol=1e-10
        )


@given(rng=generators)
def test_impute(batch_route, rng):
    model, joint = oracle.random_model(rng, most=7)
    frame, rows = random_rows(rng, model, joint, batch_route)
    completed = sepset.impute(model, frame, on_impossible="missing")
    for found, row in zip(completed.to_dict("records"), rows, strict=True):
        scores = oracle.summed_to(model, agreeing(model, joint, row), list(frame))
        if scores.any():
            cell = tuple(model.states(name).index(found[name]) for name in frame)
            assert scores[cell] == pytest.approx(scores.max(), rel=1e-10)
        else:
            assert {name: state for name, state in found.items() if not pd.isna(state)} == row


@given(rng=generators)
def test_expected_counts_and_draws_for_rows(batch_route, rng):
    model, joint = oracle.random_markov_network(rng, most=5)
    frame, rows = random_rows(rng, model, joint, batch_route)
    posteriors = [agreeing(model, joint, row) for row in rows]
    weights = rng.uniform(size=len(rows)) * [posterior.any() for posterior in posteriors]
    columns, own = CodedFrame(model, frame, "error").columns, engine.engine_of(model)
    counts = batch.solve_cases(own, GRADIENTS, (), batch.Cases(columns, len(rows), weights), Limits()).counts
    total = sum(weight * posterior / (posterior.sum() or 1) for weight, posterior in zip(weights, posteriors))
    expected = np.concatenate([[], *(oracle.summed_to(model, total, f.variables) for f in model.factors)], axis=None)
    np.testing.assert_allclose(counts[: len(expected)], expected, atol=1e-10)
    cases = batch.Cases(columns, len(rows), positions=np.arange(len(rows)))
    drawn = batch.solve_cases(own, SAMPLE, tuple(range(joint.ndim)), cases, Limits()).completions
    assert all(posterior[tuple(cell)] > 0 for posterior, cell in zip(posteriors, drawn.T) if posterior.any())
