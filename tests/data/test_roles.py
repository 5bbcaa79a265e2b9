"""What `learn` and `fit` make of a column."""

import functools
import math

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import sepset
from sepset.data.histogram import Histogram
from sepset.data.numerals import EITHER, DecimalMark, numbers_of

pytestmark = pytest.mark.filterwarnings("ignore::sepset.ColumnNotice")
RNG = np.random.default_rng(0)
MEASURED = RNG.normal(60, 10, 300).round(2)


def fitted(cells, name="x", **options):
    frame = pd.DataFrame({name: cells})
    return sepset.fit([], frame.assign(other=np.resize(["p", "q"], len(frame))), **options)


@pytest.mark.parametrize(
    ("cells", "states"),
    [
        ([1, 2, None, 3], (1, 2, 3)),
        (["1", "2.0", "", " 3", "NA", "?"], (1, 2, 3)),
        (["0,5", "1,5"] * 9, (0.5, 1.5)),
        (np.float32([0.1, 0.7] * 9), (0.1, 0.7)),
        (["Yes", "yes", " YES", "yes", "yes.", "no"], ("no", "yes")),
        (["AA", "Aa", "aa"] * 3, ("AA", "Aa", "aa")),
        (
            ["AB", "Ab", "No", "no", "no", "Not at all", "Not at All", "Not at all"] * 2,
            ("AB", "Ab", "Not at all", "no"),
        ),
        (["caf\u00e9", "caf\u00e9", "cafe\u0301", "a b", "a b", "a\u00a0b\u200b"], ("a b", "caf\u00e9")),
        (["caf\u00e9", "cafe\u0301", "caf\u00e9"] * 9, ("caf\u00e9",)),
        (["0", "1", ".", "-", "n.a."] * 3, (0, 1)),
        (["1.1", "1.10"] * 9, ("1.1", "1.10")),
        (["$5", "5%"] * 9, ("$5", "5%")),
        ([2**62, 2**62 + 1] * 3, (2**62, 2**62 + 1)),
        (["None", "NA", "some", "?", "", "#N/A"] * 3, ("NA", "None", "some")),
        (["1", "2", "3+", "None"] * 3, ("1", "2", "3+", "None")),
        (["01234", "10001"] * 3, ("01234", "10001")),
        ([True, None, False], (False, True)),
        (pd.Categorical(["low", "high"] * 4, ["low", "mid", "high"]), ("low", "mid", "high")),
        (pd.cut([1, 2, 7] * 3, [0, 5, 10]), ("(0, 5]", "(5, 10]")),
    ],
)
def test_labels(cells, states):
    found = fitted(cells).states("x")
    assert found == states and list(map(type, found)) == list(map(type, states))


@pytest.mark.parametrize(
    ("cells", "note"), [(["AA", "Aa"], "kept apart"), (["Yes", "yes"], "merged"), (["NA", "EU"], "'NA' kept")]
)
def test_nothing_is_done_to_labels_in_silence(cells, note):
    with pytest.warns(sepset.ColumnNotice, match=note):
        assert note in fitted(cells * 3).report.columns[0].detail


@pytest.mark.parametrize(
    "cells",
    [
        MEASURED.astype(np.float32),
        MEASURED.astype(str),
        pd.Categorical(MEASURED),
        [f" {x} ".replace(".", ",") for x in MEASURED],
        [f"${x}" for x in MEASURED],
        [f"{x}%" for x in MEASURED],
        [*map(str, MEASURED), "-", "n/a", "unknown", "#DIV/0!"],
    ],
)
def test_measurements_are_binned_however_they_are_written(cells):
    model = fitted(cells)
    assert model.variable("x") == fitted(MEASURED).variable("x")
    np.testing.assert_allclose(model.node("x").probabilities, fitted(MEASURED).node("x").probabilities, atol=1e-4)
    low, high = model.variable("x").edges[model.variable("x").position(63.2) :][:2]
    assert low <= 63.2 < high and sepset.log_probability(model, {"x": 1e9}) > -math.inf


def test_a_very_common_value_gets_a_bin_to_itself():
    model = fitted(np.concatenate([np.zeros(2000), MEASURED]))
    assert model.node("x").probabilities[0] == pytest.approx(2000 / 2300, abs=1e-3) and len(model.states("x")) == 5


@pytest.mark.parametrize(
    ("name", "cells", "note"),
    [
        ("x", np.arange(100), "ids"),
        ("x", RNG.permutation(9000)[:6000], "ids"),
        ("customerId", RNG.integers(10**8, size=100), "ids"),
        ("x", [f"name {n}" for n in range(9000)], "free text"),
        ("x", pd.Categorical([f"name {n}" for n in range(99)]), "free text"),
        ("x", [f"town {n % 300}" for n in range(3000)], "300 different labels"),
        ("x", pd.to_datetime(["2020-01-01", "2020-01-02"] * 9), "dates"),
        ("x", ["01/02/2020", "3 Feb 2020", "2020-02-04 10:00"] * 9, "dates"),
        ("x", ["9:30", "14:00"] * 9, "times"),
        ("x", [b"a", b"b"] * 9, "type bytes"),
        ("x", [[1], [2]], "not single values"),
        ("x", [None, "?"], "empty"),
    ],
)
def test_columns_that_are_left_out(name, cells, note):
    with pytest.warns(sepset.ColumnNotice, match=f"'{name}' is left out: .*{note}"):
        assert fitted(cells, name).variables == ("other",)


def test_whole_measurements_that_never_repeat_are_no_ids():
    assert fitted(RNG.choice(80_000, 100, replace=False) + 20_000, "salary").variable("salary").edges


def test_each_choice_can_be_overridden():
    def variable(cells, choice):
        return fitted(cells, columns={"X": choice}).variable("x")

    assert len(variable(MEASURED, 7)) == 7 and variable(MEASURED, [50, 70]).edges == (-math.inf, 50, 70, math.inf)
    assert variable(np.arange(30), "labels").states == tuple(range(30)) and variable([1, 2, 3] * 9, "bins").edges
    assert (
        variable([1, 2, 3], "gaussian")
        == fitted(MEASURED, continuous="gaussian").variable("x")
        == sepset.Continuous("x")
    )
    assert variable(["a"], own := sepset.Variable("x", ["b", "a"])) == own
    assert fitted([1, 2], columns={"x": "ignore"}).variables == ("other",)
    assert (
        fitted([1, 2, -999, 2], missing=[-999]).states("x")
        == (1, 2)
        == fitted(["1", "2", "*"], missing="*").states("x")
    )


def test_a_model_remembers_its_marks_of_missing_cells(tmp_path):
    sepset.save(fitted([*MEASURED, -999], missing=-999), tmp_path / "model.json")
    model, rows = sepset.load(tmp_path / "model.json"), pd.DataFrame({"x": [-999.0]})
    assert sepset.log_likelihood(model, rows).item() == pytest.approx(0)
    assert sepset.update(model, rows.assign(other="p")).report.incomplete_rows == 1


@pytest.mark.parametrize("mark", ["NA", "."])
def test_a_mark_among_numbers_means_the_same_among_labels(tmp_path, mark):
    frame = pd.DataFrame({"x": [None, *MEASURED[1:]], "y": ["a", None, "b"] * 100})
    frame.to_csv(tmp_path / "rows.csv", index=False, na_rep=mark)
    with pytest.warns(sepset.ColumnNotice, match="taken as missing among labels too"):
        model = sepset.fit([], tmp_path / "rows.csv")
    assert model == sepset.fit([], frame)
    np.testing.assert_allclose(sepset.log_likelihood(model, tmp_path / "rows.csv"), sepset.log_likelihood(model, frame))


def test_stray_text_among_numbers_is_named():
    with pytest.raises(sepset.DataError, match=r"row 300, column 'x': .*'12 kg'.*missing"):
        fitted([*MEASURED, "12 kg"])
    with pytest.raises(sepset.DataError, match=r"row 300, .*'refused'"):
        fitted([*MEASURED, *["refused"] * 100])
    with pytest.raises(sepset.DataError, match=r"row 0, .*decimals or thousands"):
        fitted([f"{n},250" for n in range(1, 99)])


@pytest.mark.parametrize(
    ("cells", "decimal", "numbers"),
    [
        (["1,234", "2,5"], DecimalMark(), [1.234, 2.5]),
        (["1,234", "12"], DecimalMark(), [None, 12]),
        (["1.234", "12"], DecimalMark(), [1.234, 12]),
        (["1,234", "1,234,567"], DecimalMark(), [1234, 1234567]),
        (["1.234", "1.234,5", "1 234,5"], DecimalMark(), [1234, 1234.5, 1234.5]),
        (["1,234", "2.5"], DecimalMark(), [None, 2.5]),
        (["1,234", "2.5"], DecimalMark(".", stated=True), [1234, 2.5]),
        (["1,234", "1.234"], DecimalMark(","), [1.234, 1234]),
        (["2.979", "500"], DecimalMark(), [None, 500]),
        (["83.467"], DecimalMark(EITHER), [None]),
        (["$83,467", "($5)"], DecimalMark(), [83467, -5]),
        (["1,2,3", "1.2.3", "$"], DecimalMark(), [None] * 3),
    ],
)
def test_numerals(cells, decimal, numbers):
    assert numbers_of(cells, decimal) == numbers


@pytest.mark.kernels
@given(rng=st.integers(0, 2**32).map(np.random.default_rng))
def test_a_histogram_is_the_same_however_the_rows_are_split(rng):
    numbers = (rng.standard_cauchy(4000) * 10.0 ** rng.integers(-4, 4) + rng.choice([0, 1e9])).round(rng.integers(9))
    whole = Histogram.of(numbers)
    merged = functools.reduce(
        Histogram.merged, map(Histogram.of, np.split(numbers, np.sort(rng.integers(4000, size=3))))
    )
    for one, other in zip(whole[:5], merged[:5]):
        np.testing.assert_array_equal(one, other)
    counts = np.histogram(numbers, whole.edges(4))[0]
    assert counts.all() and (len(set(numbers)) < 3900 or np.abs(counts - 1000).max() < 400)
