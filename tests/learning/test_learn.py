import time

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import sepset

METHODS = ["orders", "hill-climb", "pc", "exact"]


@pytest.mark.kernels
@pytest.mark.parametrize("method", METHODS)
def test_the_true_class_is_found(network, rows, method):
    options = {"alpha": 0.001} if method == "pc" else {}
    assert sepset.shd(sepset.learn(rows, method=method, **options), network) == 0


@pytest.mark.kernels
@pytest.mark.parametrize("method", ["orders", "hill-climb", "exact"])
@pytest.mark.parametrize("share", [0, 0.1])
def test_conditional_gaussian_structure(mixed, with_gaps, method, share):
    frame = with_gaps(sepset.sample(mixed, 3000, seed=0), share)
    learned = sepset.learn(frame, method=method, continuous="gaussian")
    assert set(map(frozenset, learned.arcs)) == set(map(frozenset, mixed.arcs))


@pytest.mark.parametrize("method", METHODS)
def test_a_table_of_measurements_is_gaussian(method):
    rng = np.random.default_rng(0)
    a, b = rng.normal(size=(2, 2000))
    c = a - b + rng.normal(size=2000)
    frame = pd.DataFrame({"a": a * 1e-6, "b": b + 1e9, "c": c, "d": 2 * c + rng.normal(size=2000)})
    learned = sepset.learn(frame, method=method)
    assert set(learned.arcs) == {("a", "c"), ("b", "c"), ("c", "d")}
    np.testing.assert_allclose(learned.node("c").coefficients, [1e6, -1], rtol=0.1)


def test_columns_that_add_up_and_more_columns_than_rows():
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(12, 30)))
    assert np.isfinite(sepset.log_likelihood(sepset.learn(frame), frame)).all()
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 2))).assign(total=lambda f: f[0] + f[1])
    total = sepset.marginals(sepset.learn(frame), {0: 1.5, 1: 2.0})["total"]
    assert total.mean == pytest.approx(3.5) and total.std < 1e-4


@pytest.mark.parametrize("method", [*METHODS, "chow-liu", "markov"])
@pytest.mark.parametrize("share", [0, 0.1])
def test_the_order_of_columns_does_not_count(rows, with_gaps, method, share):
    frame = with_gaps(rows[:700], share)
    one, other = (sepset.learn(table, method=method) for table in (frame, frame.iloc[:, ::-1]))
    assert set(one.factors) == set(other.factors) and one.variables == other.variables[::-1]


def test_every_row_is_used_when_cells_are_missing(network, rows, with_gaps):
    frame = with_gaps(rows, 0.3)
    frame.loc[frame.notna().all(axis=1), "i"] = None  # not one row is complete
    learned = sepset.learn(frame)
    assert sepset.shd(learned, network) == 0 and learned.report.rows == learned.report.incomplete_rows == len(frame)


@pytest.mark.parametrize("share", [0.2, 0.5])
def test_missing_cells_make_up_no_arcs(with_gaps, share):
    chain = pd.DataFrame((np.random.default_rng(0).normal(size=(5000, 5)) * [1, 0.3, 0.3, 0.3, 0.3]).cumsum(axis=1))
    assert sepset.shd(sepset.learn(with_gaps(chain, share)), [(0, 1), (1, 2), (2, 3), (3, 4)]) == 0


@pytest.mark.parametrize("method", ["orders", "chow-liu", "pc"])
def test_variables_of_many_states_are_linked(method):
    rng = np.random.default_rng(0)
    codes = rng.integers(50, size=2000)
    frame = pd.DataFrame({"a": codes, "b": np.where(rng.random(2000) < 0.02, 0, codes)})
    assert len(sepset.learn(frame, method=method, columns=dict.fromkeys(frame, "labels")).arcs) == 1


def test_weights_count_rows(rows):
    counted = rows.value_counts().reset_index(name="n")
    expected = sepset.learn(rows)
    tally = pd.DataFrame({"die": range(1, 7), "face": list("abcdef"), "n": 10})
    assert [len(variable) for variable in sepset.learn(tally, weights="n").scope] == [6, 6]
    assert sepset.learn(counted, weights="n") == sepset.learn(counted.iloc[:, :-1], weights=counted["n"]) == expected


def test_each_kind_of_table_gives_the_same_network(rows, tmp_path):
    text = rows.astype(str)
    text.to_csv(tmp_path / "rows.csv", index=False)
    text.to_parquet(tmp_path / "rows.parquet")
    text[:500].to_excel(tmp_path / "rows.xlsx", index=False)
    for table in (
        pl.from_pandas(text),
        pa.table(text),
        text.astype(object),
        tmp_path / "rows.csv",
        tmp_path / "rows.parquet",
    ):
        assert sepset.learn(table) == sepset.learn(text)
    assert sepset.learn(tmp_path / "rows.xlsx") == sepset.learn(text[:500])


@pytest.mark.parametrize("method", [*METHODS, "chow-liu"])
def test_rules_hold(rows, method):
    tiers = [["h", "g"], "e", ["a", "d"]]
    learned = sepset.learn(
        rows, method=method, required=[("i", "f")], forbidden=[("a", "b"), ("b", "a")], tiers=tiers, max_parents=1
    )
    levels = {name: level for level, tier in enumerate(tiers) for name in tier}
    assert ("i", "f") in learned.arcs and not {("a", "b"), ("b", "a")} & set(learned.arcs) and len(learned.arcs) >= 5
    assert all(levels.get(parent, 0) <= levels.get(child, 9) for parent, child in learned.arcs)
    assert max(len(learned.parents(name)) for name in learned.variables) == 1


def test_a_score_makes_a_tree_a_forest_and_a_penalty_thins_any_graph(rows):
    tree, forest = (sepset.learn(rows, method="chow-liu", score=score) for score in (None, "bic"))
    assert sepset.markov_blanket(tree, "i") and not sepset.markov_blanket(forest, "i") and len(forest.arcs) == 7
    assert not sepset.learn(rows, arc_penalty=1e5).arcs


def test_a_copy_of_a_column_hangs_on_it_alone(network, rows):
    learned = sepset.learn(rows.assign(d2=rows["d"].cat.rename_categories(["x", "y", "z"]), same="x"))
    assert [arc for arc in learned.arcs if {"d2", "same"} & set(arc)] == [("d", "d2")]
    assert sepset.shd(learned, network) == 1


def test_the_default_stays_cheap_to_query():
    rng = np.random.default_rng(0)
    causes = rng.random((4000, 30)) < 0.5
    pairs = [rng.choice(30, 2, replace=False) for _ in range(170)]
    effects = [(causes[:, a] & causes[:, b]) ^ (rng.random(4000) < 0.1) for a, b in pairs]
    frame = pd.DataFrame(np.column_stack([causes, *effects]))
    narrow, wide = (sepset.learn(frame, effort=0.05, query_time=limit) for limit in (1e-4 * 3, np.inf))
    assert "narrowed" in narrow.report.method and sepset.plan(narrow).seconds < 1e-3 < sepset.plan(wide).seconds
    assert len(narrow.arcs) > 250


def test_a_time_limit(rows):
    sepset.learn(rows)
    start = time.monotonic()
    with pytest.warns(sepset.NotConverged, match="time_limit"):
        assert len(sepset.learn(rows, effort=1e9, time_limit=0.3).arcs) == 8
    assert time.monotonic() - start < 20


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "greedy"}, "method must be one of"),
        ({"score": "aic"}, "score must be one of"),
        ({"method": "tan"}, "needs a class"),
        ({"method": "pc", "score": "bic"}, "takes no score"),
        ({"method": "markov", "max_parents": 0}, "takes no max_parents"),
        ({"method": "markov", "prior": "k2"}, "prior is the default one"),
        ({"method": "tan", "target": "a", "required": [("b", "a")]}, "more required parents"),
        ({"method": "chow-liu", "required": [("a", "b"), ("e", "b")]}, "more required parents"),
        ({"weights": np.full(6000, 1 / 6000)}, "weights count rows"),
        ({"required": [("a", "b"), ("b", "a")]}, "form a cycle"),
        ({"required": [("a", "b")], "tiers": ["b", "a"]}, "against the tiers"),
        ({"required": [("a", "d"), ("b", "d")], "max_parents": 1}, "2 required parents"),
        ({"forbidden": [("a", "zz")]}, "'zz' is no column"),
        ({"forbidden": ("a", "b")}, "pairs"),
        ({"tiers": ["a", "a"]}, "two tiers"),
        ({"time_limit": -1}, "time_limit"),
        ({"weights": [1, 2]}, "for each of the 6,000 rows"),
        ({"weights": "a"}, "row 0, column 'a': a weight"),
        ({"columns": {"a": "gaussian"}}, "has no numbers"),
        ({"columns": {"a": "other"}}, "must be one of"),
    ],
)
def test_bad_arguments(rows, options, message):
    with pytest.raises(sepset.SepsetError, match=message):
        sepset.learn(rows, **options)


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (pd.DataFrame({"a": []}), "no rows"),
        (pd.DataFrame(), "no columns"),
        (pd.DataFrame({"a": [None, None]}), "no column is left"),
        (pd.DataFrame([[1, 2]], columns=["a", "a "]), "two columns are named 'a'"),
        ([[1, 2]], "data frame"),
    ],
)
def test_bad_tables(frame, message):
    with pytest.raises(sepset.DataError, match=message):
        sepset.learn(frame)


def test_too_large():
    frame = pd.DataFrame(np.random.default_rng(0).integers(4, size=(100, 30)))
    with pytest.raises(sepset.TooLarge, match="at most 24 variables"):
        sepset.learn(frame, method="exact")
    arcs = [(parent, 0) for parent in range(1, 30)]
    with pytest.raises(sepset.TooLarge, match="the table of 0 needs"):
        sepset.fit(arcs, frame)
    with pytest.raises(sepset.TooLarge, match="largest family"):
        sepset.learn(frame, required=arcs)


def test_confidence_in_arcs(network, rows):
    table = sepset.arc_confidence(rows[:2000], 20, method="hill-climb", score="bic")
    sure = table[table["strength"] > 0.8].set_index(["parent", "child"])["direction"]
    assert set(map(frozenset, sure.index)) == set(map(frozenset, network.arcs))
    assert sure["b", "d"] > 0.9 and sure["a", "b"] < 0.7
    assert table.equals(sepset.arc_confidence(rows[:2000], 20, method="hill-climb", score="bic"))


def test_cross_validation(network, rows, mixed, with_gaps):
    scores, truth = sepset.cross_validate(rows, 3), sepset.log_likelihood(network, rows).mean()
    assert len(scores) == 3 and truth - 0.02 < scores.mean() < truth
    assert sepset.cross_validate(rows, 3, method="chow-liu").mean() < scores.mean()
    assert sepset.cross_validate(rows, 3, method="markov").mean() == pytest.approx(truth, abs=0.3)
    frame = with_gaps(sepset.sample(mixed, 2000, seed=0), 0.1)
    held_out = sepset.cross_validate(frame, 2, continuous="gaussian").mean()
    assert held_out == pytest.approx(sepset.log_likelihood(mixed, frame).mean(), abs=0.05)


def test_leaving_one_out_equals_the_dirichlet_predictive():
    scores = sepset.cross_validate(pd.DataFrame({"x": list("aaab")}), 4)
    assert sorted(np.exp(scores)) == pytest.approx([0.5 / 4, 2.5 / 4, 2.5 / 4, 2.5 / 4])


def test_structural_hamming_distance():
    chain = [("a", "b"), ("b", "c")]
    assert sepset.shd(chain, [("c", "b"), ("b", "a")]) == 0
    assert sepset.shd(chain, [("a", "b"), ("c", "b")]) == sepset.shd(chain, []) == 2


@pytest.mark.parametrize(("name", "peers"), [("nltcs", -6.051), ("plants", -13.213)])
def test_held_out_likelihood_on_public_tables(data, name, peers):
    train, test = (data / "tables" / "density" / f"{name}.{part}.data.gz" for part in ("train", "test"))
    with pytest.warns(UserWarning, match="no header"):
        assert sepset.log_likelihood(sepset.learn(train), test).mean() > peers


def test_alarm_is_nearly_recovered(data, with_gaps):
    alarm = sepset.load(data / "networks" / "alarm.bif")
    frame = sepset.sample(alarm, 10_000, seed=0)
    assert sepset.shd(sepset.learn(frame), alarm) <= 6 and sepset.shd(sepset.learn(with_gaps(frame, 0.1)), alarm) <= 10
