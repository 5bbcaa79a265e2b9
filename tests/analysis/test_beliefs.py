"""Actions under a loss, what to observe next, and why."""

import math

import numpy as np
import oracle
import pandas as pd
import polars as pl
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from scipy import integrate, optimize, stats

import sepset
from sepset import BayesianNetwork, Continuous, LinearGaussian, Table, Variable
from sepset.analysis import information

generators = st.integers(0, 2**32).map(np.random.default_rng)
UMBRELLA = {"take": {"yes": 1, "no": 1}, "leave": {"yes": 3, "no": 0}}


@pytest.mark.parametrize("loss", [UMBRELLA, pd.DataFrame(UMBRELLA).T, {"take": [1, 1], "leave": [0, 3]}])
def test_a_loss_table(commute, loss):
    assert sepset.best_action({"yes": 0.25, "no": 0.75}, UMBRELLA) == ("leave", 0.75, False, {"take": 1, "leave": 0.75})
    assert sepset.best_action(sepset.marginals(commute)["rain"], loss)[:2] == ("leave", pytest.approx(0.75))
    assert sepset.best_action({"no": 0.5, "yes": 0.5}, loss, reject=0.9)[:3] == (None, 0.9, True)


@pytest.mark.parametrize("kind", [pd.DataFrame, pl.DataFrame])
def test_each_row_gets_its_action(commute, kind):
    rows = {"late": ["yes", "no", None], "wet_coat": ["yes", "no", None]}
    found = sepset.best_actions(commute, kind(rows), UMBRELLA, target="rain", reject=0.9)
    assert (
        type(found) is kind
        and list(found["action"])[1:] == ["leave"] * 2
        and list(found["rejected"]) == [True, False, False]
    )
    assert found["risk"][2] == pytest.approx(0.75)


def test_any_classifier():
    from sklearn.linear_model import LogisticRegression

    X, y = np.linspace(-2, 2, 40)[:, None], np.where(np.arange(40) % 7 < np.arange(40) / 6, "yes", "no")
    model = LogisticRegression().fit(X, y)
    assert sepset.best_actions(model, X).action.tolist() == model.predict(X).tolist()
    assert ((sepset.best_actions(model, X, UMBRELLA).action == "take") == (model.predict_proba(X)[:, 1] > 1 / 3)).all()


@pytest.mark.parametrize(
    ("options", "loss"),
    [
        ({"loss": "squared"}, np.square),
        ({"loss": "absolute"}, abs),
        ({"quantile": 0.9}, lambda x: np.maximum(0.9 * x, -0.1 * x)),
    ],
)
def test_continuous_losses_equal_quadrature(options, loss):
    kind, x, y = Variable("kind", [0, 1]), Continuous("x"), Continuous("y")
    mixed = BayesianNetwork(
        [Table(kind, [0.7, 0.3]), LinearGaussian(x, [0, 5], [1, 4], switches=[kind]), LinearGaussian(y, 0, 9, {x: 1})]
    )
    for model in (mixed, BayesianNetwork([LinearGaussian(x, 2, 3), mixed.node("y")])):
        density = sepset.marginals(model, {"y": 2.0})["x"]

        def risk(action, density=density):
            return integrate.quad(lambda value: loss(value - action) * density.pdf(value), -20, 30, points=[action])[0]

        best = optimize.minimize_scalar(risk, bounds=(-5, 10))
        assert sepset.best_action(density, **options)[:2] == pytest.approx((best.x, best.fun), abs=1e-4)
        row = sepset.best_actions(model, pd.DataFrame({"y": [2.0]}), target="x", **options).iloc[0]
        draws = sepset.sample(model, 100_000, {"y": 2.0}, seed=0)["x"]
        assert (row.action, row.risk) == pytest.approx((best.x, best.fun), abs=1e-4)
        assert sepset.best_action(draws, **options)[:2] == pytest.approx((best.x, best.fun), abs=0.1)


@pytest.mark.parametrize(
    ("posterior", "loss", "message"),
    [
        ({"no": 0.5, "yes": 0.5}, {"take": {"yes": 1}}, "for each of 'no', 'yes'"),
        ({"no": 0.5, "yes": 0.2}, None, "sums to 0.7"),
        ({"no": 0.5, "yes": 0.5}, "squared", "needs numbers"),
        ([3, 7], UMBRELLA, "'squared', 'absolute'"),
        ([3, 7], None, "'squared', 'absolute'"),
    ],
)
def test_faulty_losses(posterior, loss, message):
    with pytest.raises(sepset.DataError, match=message):
        sepset.best_action(posterior, loss)


@given(rng=generators)
def test_mutual_information_equals_enumeration(rng):
    model, joint = oracle.random_model(rng)
    evidence, joint = oracle.random_evidence(rng, model, joint, oracle.random_kinds(rng, model))
    assume(joint.any())
    target = oracle.some_names(rng, model)[0]
    for found in sepset.most_informative(model, target, evidence):
        pair = oracle.summed_to(model, joint, [target, found.variable])
        expected = sum(stats.entropy(own, base=2) for own in (pair.sum(0), pair.sum(1))) - stats.entropy(
            pair.ravel(), base=2
        )
        assert found.value == pytest.approx(expected, abs=1e-10)


def test_a_ranking_takes_a_pass_for_each_state_and_counts_costs(commute, monkeypatch):
    passes = []
    monkeypatch.setattr(
        information, "marginals", lambda *own, **more: passes.append(1) or sepset.marginals(*own, **more)
    )
    assert sepset.most_informative(commute, "traffic")[0].variable == "late" and len(passes) == 3
    assert sepset.most_informative(commute, "traffic", costs={"late": 1})[-1].variable == "late"


def test_why(commute):
    evidence = {"late": "yes", "traffic": "light"}
    found, table = (
        sepset.why(commute, "overslept", evidence, state="yes"),
        sepset.joint(commute, ["late", "traffic", "overslept"]),
    )
    together = table.marginal("late", "traffic")
    expected = math.log(table.marginal("late")["yes"] * table.marginal("traffic")["light"] / together["yes", "light"])
    assert found.conflict == pytest.approx(expected) and found.prior == pytest.approx(0.08)
    late, traffic = found.findings
    assert (late.variable, late.without, late.weight) == (
        "late",
        pytest.approx(0.08),
        pytest.approx(math.log(0.6 / 0.02)),
    )
    assert traffic.alone == pytest.approx(0.08) and traffic.conflict == pytest.approx(expected)


def test_a_huge_penalty_does_not_blur_the_other_actions():
    assert sepset.best_action({"a": 0.5, "b": 0.5}, {"wait": [9, 9], "go": [1, 1], "never": [1e15] * 2}).action == "go"
    x, d = Variable("x", ["a", "b"]), Variable("d", ["p", "q", "never"])
    nodes = [Table(x, [0.4, 0.6]), sepset.Decision(d), sepset.Utility("u", [[1, 0, -1e15], [0, 1, -1e15]], [x, d])]
    assert sepset.solve(diagram := sepset.InfluenceDiagram(nodes)).policy["d"][()] == "q"
    assert sepset.value_of_information(diagram)[0].value == pytest.approx(0.4)


def test_probabilities_are_not_taken_for_draws():
    net = BayesianNetwork([Table(Variable("n", [0, 10, 20]), [0.1, 0.2, 0.7])])
    assert sepset.best_action(sepset.joint(net, ["n"]), "squared").action == pytest.approx(16)
    with pytest.raises(sepset.DataError, match="look like probabilities"):
        sepset.best_action(pd.Series({0: 0.1, 10: 0.2, 20: 0.7}), "squared")
    with pytest.raises(sepset.DataError, match="one variable's"):
        sepset.best_action(sepset.marginals(net))


def test_evidence_in_the_place_of_names_is_refused(commute):
    with pytest.raises(sepset.DataError, match="meant as the evidence"):
        sepset.joint(commute, {"late": "yes"})


def test_actions_for_rows_take_the_options_of_predict():
    x, y = Variable("x", ["a", "b"]), Variable("y", ["p", "q"])
    net = BayesianNetwork([Table(x, [1, 0]), Table(y, [[0.2, 0.8], [0.5, 0.5]], [x])])
    rows, options = pd.DataFrame({"x": ["b", "odd"]}), {"on_unknown": "missing", "on_impossible": "missing"}
    found = sepset.best_actions(net, rows, target="y", **options)
    assert found.action.isna().tolist() == found.risk.isna().tolist() == [True, False] and found.action[1] == "q"
