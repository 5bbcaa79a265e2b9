"""Kernels that Python calls without Numba's dispatch must always be given the same types."""

import numba
import numpy as np
import oracle
import pytest

import sepset
from sepset.inference.chain import paths, sweeps
from sepset.inference.exact import execute, order, schedule, simplify, tree
from sepset.learning.structure import climbing, discrete, gaussian, orders


@pytest.mark.kernels
@pytest.mark.skipif(not numba.config.BOUNDSCHECK, reason="types are looked at only with NUMBA_BOUNDSCHECK=1")
def test_each_kernel_is_compiled_once(commute):
    for model in (commute, oracle.grid(12, 12)):
        sepset.top_k(model, {model.variables[0]: set(model.scope[0].states)})
        sepset.marginals(model, max_memory=sepset.plan(model).memory * 1.0)
        sepset.impute(model, sepset.sample(model, 200, seed=0).mask(lambda frame: frame != frame.shift(1)))
    for kernel in (simplify.simplify, order.greedy_order, tree.build_tree, schedule.schedule):
        assert len(kernel.signatures) == 1
    assert len(execute.solve.signatures) == 2  # with and without tiles


@pytest.mark.kernels
@pytest.mark.skipif(not numba.config.BOUNDSCHECK, reason="types are looked at only with NUMBA_BOUNDSCHECK=1")
def test_each_kernel_of_the_searches_is_compiled_once(commute):
    frame = sepset.sample(commute, 300, seed=0).assign(
        x=np.arange(300) ** 0.5, y=np.arange(300) % 7 / 3 + np.arange(300)
    )
    for table in (
        frame,
        frame[["rain"]],
        frame[["x"]],
        frame[["x", "y"]],
        frame.mask(np.eye(*frame.shape, dtype=bool)),
    ):
        for options in (
            {},
            {"method": "hill-climb", "weights": np.full(300, 0.3)},
            {"continuous": "gaussian", "effort": 1},
        ):
            sepset.learn(table, **options)
    sepset.learn(frame, required=[("rain", "late")], tiers=["rain", "late"], max_parents=np.int32(2), query_time=1e-9)
    for kernel in (
        climbing._advance,
        orders._advance,
        discrete.count_and_score,
        gaussian.score_spread,
        simplify.simplify,
    ):
        assert len(kernel.signatures) == 1


@pytest.mark.kernels
@pytest.mark.skipif(not numba.config.BOUNDSCHECK, reason="types are looked at only with NUMBA_BOUNDSCHECK=1")
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_each_kernel_of_the_chains_is_compiled_once():
    X = np.arange(70_000) ** 2 % 5
    for count in (1, np.int32(2), 8):
        model = sepset.HiddenMarkovModel(count, max_iter=2, random_state=0).fit(X, np.array([69_999, 1], np.int32))
        for method in (model.predict, model.predict_proba, model.sample_states, model.forecast):
            method(X), method(X[:1])
    sepset.ChainCRF(max_iter=2).fit([[["a"], ["b"]]], [[0, None]]).sample([[["a"]]])
    for kernel in (sweeps.forward, sweeps.backward, paths.trace):
        assert len(kernel.signatures) == 1
