import json
import math
import re
from pathlib import Path

import numpy as np
import oracle
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import sepset
from sepset import BayesianNetwork, Table, Variable
from sepset.formats import bif, native, uai

generators = st.integers(0, 2**32).map(np.random.default_rng)
AWKWARD = ["été", "<5", "M. Work", "[0, 2.5)", "None", "NA", "a;b", "{x}", "// no", " pad ", "table", ""]


def through(module, model):
    return module.read("".join(module.write(model)))


def labelled(states):
    x, y = Variable("M. Work", states), Variable("été | (2)", states)
    return BayesianNetwork([Table(x, np.full(len(x), 1 / len(x))), Table(y, np.eye(len(x)), [x])], "a name")


@given(rng=generators)
def test_every_format_keeps_every_number(rng):
    model, _ = oracle.random_model(rng)
    assert through(native, model) == model
    for module in [uai, bif] if isinstance(model, BayesianNetwork) else [uai]:
        again = through(module, model)
        assert type(again) is type(model)
        for one, other in zip(model.factors, again.factors, strict=True):
            assert model.positions(one.variables) == again.positions(other.variables)
            assert one.values.tobytes() == other.values.tobytes()


@pytest.mark.parametrize("name", ["m.json", "M.JSON.gz", "m.bif", "m.bif.gz"])
def test_awkward_labels(tmp_path, name):
    sepset.save(labelled(AWKWARD), tmp_path / name)
    assert sepset.load(tmp_path / name) == labelled(AWKWARD)


@pytest.mark.parametrize("states", [[1, "1", 2.0, None, "None", 'q"\n\ud800'], [True, "True", 0], [2**70, 1e-320]])
def test_the_native_format_keeps_types(tmp_path, states):
    sepset.save(labelled(states), tmp_path / "m.json")
    again = sepset.load(tmp_path / "m.json").states("M. Work")
    assert [(type(state), state) for state in again] == [(type(state), state) for state in states]


@pytest.mark.parametrize("model", [labelled([1, "1"]), labelled(['a"b']), oracle.grid(2, 2)])
def test_what_bif_cannot_hold_is_not_written(tmp_path, model):
    with pytest.raises(sepset.ModelError, match="BIF"):
        sepset.save(model, tmp_path / "m.bif")
    assert not list(tmp_path.iterdir())


def test_files_of_format_version_1_still_open():
    net = sepset.load(Path(__file__).with_name("version_1_bayesian.json"))
    assert net.variable("age").edges == (0, 40, math.inf) and net.states("fit") == (False, True)
    assert [type(node).__name__ for node in net.nodes] == ["Table", "Deterministic", "NoisyMax"]
    assert sepset.marginals(net, {"age": 63.2})["fit"][True] == pytest.approx(1 - 0.9 * 0.5)
    field = sepset.load(Path(__file__).with_name("version_1_markov.json"))
    assert sepset.joint(field, [0, "b"])[1, "x"] == pytest.approx(0.3)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda d: d.update(version=2), "version 2"),
        (lambda d: d.update(kind="os.system"), "no model of the kind"),
        (lambda d: d.pop("format"), "no sepset model"),
        (lambda d: d["nodes"].pop(), "'late' has no node"),
        (lambda d: d["nodes"][1].pop("parents"), "entry 2 of \"nodes\": 'parents'"),
        (lambda d: d["nodes"][3]["probabilities"].pop(), "entry 4 .*12 numbers"),
    ],
)
def test_faults_in_the_native_format(commute, change, message):
    document = json.loads("".join(native.write(commute)))
    change(document)
    with pytest.raises(sepset.ModelError, match=message):
        native.read(json.dumps(document))


@pytest.mark.parametrize("module", [bif, native, uai])
@pytest.mark.filterwarnings("error")
@given(rng=generators)
def test_a_damaged_file_gives_a_model_or_a_model_error(module, rng):
    words = re.findall(r"[\w.]+|.", "".join(module.write(oracle.random_network(rng, 4)[0])), re.DOTALL)
    strays = ["", "{", "}", "(", ")", "[]", ";", '"', "-1", "1e999", "nan", "null", "true", "{}", "/*", "9" * 30]
    for _ in range(20):
        damaged = list(words)
        for place in rng.integers(len(words), size=rng.integers(1, 3)):
            damaged[place] = str(rng.choice(strays if rng.random() < 0.6 else words))
        try:
            model = module.read("".join(damaged))
        except sepset.ModelError as error:
            assert str(error)
        else:
            assert all(np.isfinite(factor.values).all() for factor in model.factors)


def test_a_fitted_network_of_version_1_opens():
    model = sepset.load(Path(__file__).with_name("version_1_fitted.json"))
    assert model.missing == (-999,) and model.parents("y") == ("x",)
    assert sepset.marginals(model, {"kind": "b"})["x"].mean == pytest.approx(7)
    updated = sepset.update(model, pd.DataFrame({"kind": ["b"], "x": [12.0], "y": [0.0]}))
    assert updated.node("x").intercept.tolist() == pytest.approx([1.5, 8])


def test_bif_says_when_peers_cannot_read_its_labels(tmp_path):
    model = BayesianNetwork([Table(Variable.binned("age", [0, 18, 120]), [0.2, 0.8])])
    with pytest.warns(UserWarning, match="bifxml"):
        sepset.save(model, tmp_path / "model.bif")
    assert sepset.load(tmp_path / "model.bif").states("age") == model.states("age")


def test_a_layout_of_networkx_survives_whole_pixels(commute, tmp_path):
    networkx = pytest.importorskip("networkx")
    networkx.set_node_attributes(graph := sepset.to_networkx(commute), networkx.circular_layout(graph, 0.4), "pos")
    sepset.save(sepset.from_networkx(graph), tmp_path / "model.net")
    assert len(set(sepset.load(tmp_path / "model.net").places.values())) == len(commute.variables)
