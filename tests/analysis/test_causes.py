import itertools

import numpy as np
import oracle
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import sepset
from sepset import BayesianNetwork, Continuous, LinearGaussian, Table, Variable

generators = st.integers(0, 2**32).map(np.random.default_rng)
FRONT_DOOR = [("u", "x"), ("u", "y"), ("x", "m"), ("m", "y")]
NAPKIN = [("a", "w"), ("a", "x"), ("b", "w"), ("b", "y"), ("w", "z"), ("z", "x"), ("x", "y")]


def network_of(arcs, rng, names=()):
    variables = {name: Variable(name, [0, 1]) for name in (*names, *itertools.chain(*arcs))}
    parents = {name: [variables[one] for one, other in arcs if other == name] for name in variables}
    return BayesianNetwork(
        Table(variables[n], oracle.random_rows(rng, [2] * (len(own) + 1), 0), own) for n, own in parents.items()
    )


def random_causes(rng):
    seen, hidden = [f"v{at}" for at in range(rng.integers(2, 7))], [f"h{at}" for at in range(rng.integers(5))]
    arcs = [pair for pair in itertools.combinations(seen, 2) if rng.random() < 0.45]
    arcs += [(own, str(other)) for own in hidden for other in rng.choice(seen, 2, replace=False)]
    hidden += [seen.pop(rng.integers(len(seen)))] if len(seen) > 4 else []
    return network_of(arcs, rng, [*seen, *hidden]), rng.permutation(seen).tolist(), hidden


def truth(model, treatment, given, outcome):
    """By the truncated product."""
    tables = [(f.values, model.positions(f.variables)) for f in model.factors if f.variables[-1] not in treatment]
    table = oracle.summed_to(model, oracle.product(model.scope, tables), [*treatment, *given, *outcome])
    return table / table.sum(axis=tuple(range(-len(outcome), 0)), keepdims=True)


def identifiable(model, treatment, outcome, hidden):
    """By Huang and Valtorta's criterion, on sets alone."""

    def closure(start, allowed, arcs):
        while more := {one for one, other in arcs if other in start and one in allowed} - start:
            start = start | more
        return start

    seen = set(model.variables) - set(hidden)

    def above(members, scope):
        return closure(set(members), scope | set(hidden), model.arcs) & seen

    def district(members, scope):
        sources = closure(set(scope), set(hidden), model.arcs) - seen
        arcs = [(one, other) for one, other in model.arcs if one in sources]
        return closure(set(members), scope | sources, arcs + [arc[::-1] for arc in arcs]) & seen

    relevant = above(outcome, seen - set(treatment))
    for member in relevant:
        piece, scope = district([member], relevant), seen
        while (smaller := district(piece, above(piece, scope))) != scope:
            scope = smaller
        if scope != piece:
            return False
    return True


@given(rng=generators)
def test_identified_effects_equal_the_truth(rng):
    model, names, hidden = random_causes(rng)
    sizes = np.cumsum(rng.integers([1, 1, 0], 3) if len(names) > 3 else [1, 1, rng.integers(2)])
    treatment, outcome, seen = (own.tolist() for own in np.split(np.array(names), sizes)[:3])
    try:
        estimand = sepset.identify(model, treatment, outcome, hidden, seen)
    except sepset.NotIdentifiable:
        assert not identifiable(model, treatment, outcome + seen, hidden)
        return
    assert seen or identifiable(model, treatment, outcome, hidden)
    assert not any(name in str(estimand) for name in hidden)
    np.testing.assert_allclose(estimand.evaluate(model).values, truth(model, treatment, seen, outcome), atol=1e-10)


@given(rng=generators)
def test_doors_are_found_whenever_they_exist(rng):
    model, (x, y, *others), hidden = random_causes(rng)

    def cut(sources):
        return network_of([arc for arc in model.arcs if arc[0] not in sources], rng, model.variables)

    def leads(graph, start, goal):
        return start == goal or any(leads(graph, child, goal) for child in graph.children(start))

    def back(own):
        return not any(leads(model, x, z) for z in own) and sepset.d_separated(cut([x]), x, y, own)

    def front(own):
        clear = not own or (sepset.d_separated(cut([x]), x, own) and sepset.d_separated(cut(own), own, y, [x]))
        return clear and not leads(cut(own), x, y)

    subsets = [set(own) for size in range(len(others) + 1) for own in itertools.combinations(others, size)]
    for find, valid in ((sepset.backdoor_set, back), (sepset.frontdoor_set, front)):
        found = find(model, x, y, hidden)
        assert (found is None) == (not any(map(valid, subsets)))
        assert found is None or (valid(found) and not any(valid(found - {own}) for own in found))


@given(rng=generators)
def test_do_equals_the_truncated_product_also_given_a_descendant(rng):
    model, (x, y, *others), _ = random_causes(rng)
    found, expected = sepset.effect(model, x, y, dict.fromkeys(others[:1], 1)), truth(model, [x], others[:1], [y])
    expected = expected[:, 1] if others else expected
    np.testing.assert_allclose([found[0], found[1]], expected)
    assert found.average(1, 0)[1] == pytest.approx(expected[1, 1] - expected[0, 1])


def test_formulas_and_refusals():
    assert str(sepset.identify(FRONT_DOOR, "x", "y", "u")) == "P(y | do(x)) = Σ[m] P(m | x) (Σ[x'] P(x') P(y | x', m))"
    assert sepset.frontdoor_set(FRONT_DOOR, "x", "y", "u") == {"m"} and sepset.backdoor_set(FRONT_DOOR, "x", "y") == {
        "u"
    }
    napkin = network_of(NAPKIN, np.random.default_rng(0))
    found = sepset.identify(NAPKIN, "x", "y", ["a", "b"]).evaluate(napkin)
    np.testing.assert_allclose(found.values, truth(napkin, ["x"], [], ["y"]))
    with pytest.raises(sepset.NotIdentifiable, match="what 'x' does to 'y' from what the hidden 'u'"):
        sepset.identify([("z", "x"), ("x", "y"), ("u", "x"), ("u", "y")], "x", "y", "u")


def test_simpsons_paradox():
    """The kidney stones of Charig and others (1986)."""
    counts = {
        ("open", "small"): (81, 87),
        ("open", "large"): (192, 263),
        ("keyhole", "small"): (234, 270),
        ("keyhole", "large"): (55, 80),
    }
    rows = [(*case, at < cured) for case, (cured, count) in counts.items() for at in range(count)]
    frame = pd.DataFrame(rows, columns=["surgery", "stone", "cured"])
    arcs = [("stone", "surgery"), ("stone", "cured"), ("surgery", "cured")]
    model, estimand = sepset.fit(arcs, frame, prior=None), sepset.identify(arcs, "surgery", "cured")
    seen = {own: sepset.marginals(model, {"surgery": own})["cured"][True] for own in ("open", "keyhole")}
    expected = 357 / 700 * 81 / 87 + 343 / 700 * 192 / 263
    assert (
        seen["open"] < seen["keyhole"]
        and sepset.effect(model, "surgery", "cured").average("open", "keyhole")[True] > 0.05
    )
    assert estimand.evaluate(frame)["open", True] == pytest.approx(expected)
    with pytest.raises(sepset.DataError, match=r"never occur, such as .*large"):
        estimand.evaluate(frame[(frame.surgery == "open") | (frame.stone == "small")])


def test_gaussian_interventions():
    z, x, y, w = map(Continuous, "zxyw")
    nodes = [(z, 1, 2, {}), (x, 0, 1, {z: 3}), (y, 5, 1, {x: 2, z: -4}), (w, 0, 3, {y: 1})]
    model = BayesianNetwork(LinearGaussian(*node) for node in nodes)
    assert sepset.effect(model, "x", "y").average(1, 0) == pytest.approx(2)
    cut = sepset.do(sepset.do(model, {"x": -7}), {"x": 1e6 + 0.5})
    found, mean = sepset.marginals(cut, {"w": 0}), 5 + 2 * (1e6 + 0.5) - 4
    assert (found["y"].mean, found["y"].variance) == pytest.approx((mean * 3 / 36, 33 * 3 / 36), rel=1e-9)
    assert found["x"].mean == 1e6 + 0.5 and found["x"].std < 1e-50 and set(sepset.sample(cut, 5)["x"]) == {1e6 + 0.5}
    assert sepset.marginals(cut, {"x": 1e6 + 0.5})["y"].mean == pytest.approx(mean, rel=1e-12)


def test_a_confounder_of_many_numbered_states_is_not_binned():
    site, x, y = sepset.Variable("site", range(30)), *(sepset.Variable(name, ["no", "yes"]) for name in "xy")
    rows = np.array([[0.9, 0.1], [0.1, 0.9]] * 15)
    net = sepset.BayesianNetwork(
        [
            sepset.Table(site, [1 / 30] * 30),
            sepset.Table(x, rows, [site]),
            sepset.Table(y, np.stack([rows, rows], 1), [site, x]),
        ]
    )
    table, by_arcs = sepset.sample(net, 50_000, seed=0), sepset.identify(net.arcs, "x", "y")
    for found in (sepset.identify(net, "x", "y").evaluate(table), by_arcs.evaluate(table, columns={"site": "labels"})):
        np.testing.assert_allclose(found.values, 0.5, atol=0.02)
    with pytest.raises(sepset.DataError, match="'site' looks like a measurement"):
        by_arcs.evaluate(table)
