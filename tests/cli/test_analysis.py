import json
import warnings
from pathlib import Path

import numpy as np
import pytest

import sepset

COMMUTE = "example:commute"


def test_decide_and_its_policy_read_back(run):
    Path("policy.json").write_text(run("decide example:oil --json"))
    assert json.loads(run("decide example:oil --policy policy.json --json"))["expected_utility"] == pytest.approx(22.5)
    assert "expected utility 20" in run("decide example:oil -e test=no")
    assert "try decide" in run("query example:oil", fails=True) and "(utility)" in run("info example:oil")
    assert json.loads(run("next example:oil --json"))["observations"][0]["value"] == pytest.approx(32.5)


@pytest.mark.parametrize(
    "table", ["action,no,yes\ntake,1,1\nleave,0,2.5\n", "Losses\n\n;Yes;No\r\ntake;1;1\r\nleave;2,5;0\r\n"]
)
def test_a_loss_table(run, table):
    Path("loss.csv").write_text(table)
    Path("rows.csv").write_text("late,wet_coat\nyes,yes\nno,no\n")
    found = json.loads(run(f"decide {COMMUTE} -t rain --loss loss.csv --json"))
    assert (found["action"], found["risk"]) == ("leave", 0.625)
    rows = json.loads(run(f"decide {COMMUTE} -t rain --loss loss.csv --rows rows.csv --reject 0.9 --json"))
    assert [row["action"] for row in rows] == [None, "leave"]
    flip = json.loads(run(f"sensitivity {COMMUTE} -t rain --loss loss.csv --json"))["flips"][0]
    assert (flip["threshold"], flip["action"]) == (pytest.approx(0.6), "take")


def test_decide_keeps_ids_and_its_loss_file(run):
    Path("loss.csv").write_text("action,no,yes\ntake,1,1\nleave,0,2.5\n")
    Path("rows.csv").write_text("id,wet_coat\nk1,yes\nk2,damp\n")
    command = f"decide {COMMUTE} -t rain --loss loss.csv --rows rows.csv --on-unknown missing --keep id"
    assert [(row["id"], row["action"]) for row in json.loads(run(f"{command} --json"))] == [
        ("k1", "take"),
        ("k2", "leave"),
    ]
    assert "would be lost" in run(f"{command} -o loss.csv", fails=True)


def test_an_effect_given_a_set_of_states(run):
    run(f"sample {COMMUTE} -n 50000 --seed 0 -o rows.csv")
    command = f"effect {COMMUTE} -x overslept -y late -e traffic=heavy,jammed --json"
    exact, counted = (json.loads(run(command + more))["effects"][0]["outcome"] for more in ("", " --rows rows.csv"))
    assert counted == pytest.approx(exact, abs=0.02)
    h, x, z, y = (sepset.Variable(name, ["p", "q"]) for name in "hxzy")
    nodes = [
        sepset.Table(own, np.full([2] * (len(given) + 1), 0.5), given)
        for own, given in ((h, []), (x, [h]), (z, [h, x]), (y, [z]))
    ]
    sepset.save(sepset.BayesianNetwork(nodes), "model.json")
    assert "P(y | z)" in run("effect model.json -x x -y y --hidden h -e z=p")
    assert "not identifiable" in run("effect model.json -x x -y y --hidden h -e z=p,q", fails=True)


def test_json_equals_the_library(run, commute):
    evidence, options = {"late": "yes", "wet_coat": "yes"}, "-e late=yes -e wet_coat=yes --json"
    assert json.loads(run(f"why {COMMUTE} -t rain {options}"))["findings"][0]["weight"] is None  # it is infinite
    found = json.loads(run(f"next {COMMUTE} -t traffic --cost overslept=1 {options}"))["observations"]
    assert found == [
        own._asdict() for own in sepset.most_informative(commute, "traffic", evidence, costs={"overslept": 1})
    ]
    found = json.loads(run(f"sensitivity {COMMUTE} -t traffic=heavy {options}"))["parameters"][0]
    assert found["derivative"] == sepset.sensitivity(commute, "traffic", "heavy", evidence).largest()[0].derivative
    assert json.loads(run(f"query {COMMUTE} --do wet_coat=yes --json"))["marginals"]["rain"]["yes"] == pytest.approx(
        0.25
    )


def test_effects_from_a_model_and_from_rows(run):
    run(f"sample {COMMUTE} -n 50000 --seed 0 -o rows.csv")
    exact, counted = (
        json.loads(run(f"effect {COMMUTE} -x traffic -y late --hidden rain --json {more}"))
        for more in ("", "--rows rows.csv")
    )
    found = {own["setting"]: dict(zip(counted["columns"], own["outcome"])) for own in counted["effects"]}
    assert exact["backdoor"] == [] and found["light"]["yes"] == pytest.approx(
        exact["effects"][0]["outcome"][1], abs=0.01
    )
    Path("bow.net").write_text(
        'node u {states = ("a");} node x {states = ("a");} node y {states = ("a");} potential (u) {data = 1;} '
        "potential (x | u) {data = 1;} potential (y | x u) {data = 1;}"
    )
    assert "not identifiable" in run("effect bow.net -x x -y y --hidden u", fails=True)


def test_a_loss_table_whose_states_are_numbers(run):
    sepset.save(sepset.BayesianNetwork([sepset.Table(sepset.Variable("vote", [0, 1]), [0.6, 0.4])]), "m.json")
    Path("loss.csv").write_text("action;0;1\ncall;1;0\nskip;0;3\n")
    assert json.loads(run("decide m.json -t vote --loss loss.csv --json"))["action"] == "call"


def test_an_effect_says_when_it_rests_on_an_arbitrary_direction(run, commute):
    rows = sepset.sample(commute, 2000, seed=0)[["rain", "wet_coat"]]
    sepset.save(sepset.update(sepset.learn(rows), rows), "learned.json")
    with pytest.warns(UserWarning, match="which way 'rain' is linked with 'wet_coat'"):
        sepset.effect(sepset.load("learned.json"), "rain", "wet_coat")
    with warnings.catch_warnings(action="error"):
        sepset.effect(sepset.fit([("rain", "wet_coat")], rows), "rain", "wet_coat")
