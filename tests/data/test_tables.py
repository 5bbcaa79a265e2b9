import csv
import io

import numpy as np
import pandas as pd
import pytest

import sepset
from sepset.data.tables import delimited
from sepset.data.tables.writing import write_table
from sepset.model.labels import LabelIndex

NAMES = LabelIndex(["rain", "late", "wet coat"], "names")
CLEAN = "rain,late,wet coat\nyes,no,\nno,,été\n"


def read(tmp_path, text, encoding="utf-8"):
    (tmp_path / "rows.csv").write_bytes(text.encode(encoding))
    return pd.concat(sepset.TableFile(tmp_path / "rows.csv").frames(NAMES))


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (CLEAN, "utf-8-sig"),
        (CLEAN.replace(",", ";").replace("\n", "\r\n"), "cp1252"),
        (CLEAN.replace(",", "\t"), "utf-16"),
        (CLEAN.replace(",", "|").rstrip(), "utf-8"),
        (CLEAN.replace(",", ", "), "utf-8"),
        ("Who was late in the rain,,\n,,\n\n" + CLEAN, "utf-8"),
        ("rain\n" + CLEAN, "utf-8"),
        ("sep=;\n" + CLEAN.replace(",", ";"), "utf-8"),
        (CLEAN.replace("\n", "\n\n") + " \n,,\n,,\n", "utf-8"),
        (CLEAN.replace("\n", ",\n"), "utf-8"),
        ("rain,late,wet coat\nyes,no,,\nno,,été,\n", "utf-8"),
        ('"rain" "late" "wet coat"\n"yes" "no" ""\n"no" "" "été"\n', "utf-8"),
    ],
)
def test_files_as_people_save_them(tmp_path, text, encoding):
    frame = read(tmp_path, text, encoding)
    assert frame[["rain", "late", "wet coat"]].to_numpy().tolist() == [["yes", "no", ""], ["no", "", "été"]]


def test_every_line_is_accounted_for(tmp_path):
    with pytest.warns(UserWarning) as caught:
        frame = read(tmp_path, 'Title\nrain,late\nyes,"two\nlines"\n,\n\nno,no\n,\n')
    notices = [str(warning.message) for warning in caught]
    assert list(frame.index) == [3, 5, 7]
    assert ["above the header" in notices[0], "at the end" in notices[1], "line 5" in notices[2]] == [True] * 3


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN + "yes,no\n", "line 4: the row has 2 cells, but the header has 3"),
        (CLEAN + "\nyes,no,no,no\n", "line 5: the row has 4 cells"),
        (CLEAN + "yes,no,no,\n", "line 4: the row has 4 cells"),
        (CLEAN + 'yes,"no,no\nno,no,no\n', "line 4: .*quotation mark"),
        ("yes,no,no\n", "no header was found"),
        ("", "no header was found"),
    ],
)
def test_faults_are_placed(tmp_path, text, message):
    with pytest.raises(sepset.DataError, match=f"rows.csv: {message}"):
        read(tmp_path, text)


@pytest.mark.parametrize("cells", [["=1+1", "@x", "-a", "'=b", "-1", "+", 'a,"b"\nc'], ["a", "", "b"]])
def test_text_stays_text_and_reads_back(tmp_path, cells):
    file = io.StringIO()
    write_table(pd.DataFrame({"rain": cells}), file)
    assert not any(line.startswith(("=", "@", "-a")) for line in file.getvalue().splitlines())
    assert read(tmp_path, file.getvalue())["rain"].tolist() == cells


@pytest.mark.parametrize(
    "text",
    [
        "id,late,causes\n1,no,\n2,yes,bus;rain;wet coat\n",
        'late,"a header\nof two lines",id\nno,,1\nyes,,2\n',
        "id late note\n1 no a\n2 yes b\n",
        "Exported by,someone\nlate,id\nno,1\nyes,2\n,,,\n",
        "Days in the rain\nlate\nno\nyes\n",
    ],
)
def test_the_header_is_not_mistaken(tmp_path, text):
    assert read(tmp_path, text)["late"].tolist() == ["no", "yes"]


def test_a_row_of_numbers_is_no_header_for_numbered_variables(tmp_path):
    (tmp_path / "rows.csv").write_text("a,b\n1,0\n1,1\n")
    with pytest.raises(sepset.DataError, match="no header"):
        list(sepset.TableFile(tmp_path / "rows.csv").frames(LabelIndex([0, 1], "names")))


PEOPLE = pd.DataFrame(
    {"town": ["Köln", "Le Mans", "Oslo"] * 10, "height": np.arange(30) / 8 + 1.5, "visits": pd.array([1, None, 3] * 10)}
)
PEOPLE_CSV = PEOPLE.to_csv(index=False)


def model_of(tmp_path, text, encoding="utf-8", **options):
    (tmp_path / "people.csv").write_bytes(text.encode(encoding))
    return sepset.fit([("town", "height")], sepset.TableFile(tmp_path / "people.csv", **options))


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (PEOPLE_CSV, "utf-8-sig"),
        (PEOPLE.to_csv(index=False, sep=";", decimal=",", lineterminator="\r\n"), "cp1252"),
        (PEOPLE.to_csv(index=False, decimal=","), "utf-8"),
        (PEOPLE.to_csv(index=False, sep="\t", na_rep="NA"), "utf-16"),
        (PEOPLE.to_csv(index=False, sep=" ", na_rep="?"), "utf-8"),
        (PEOPLE.to_csv(quoting=csv.QUOTE_ALL), "utf-8"),
        ("Our people,,\n,,\n" + PEOPLE_CSV + ",,\n\n", "utf-8"),
        ("Our people, by town\nExported 2024-01-02\n" + PEOPLE_CSV.replace("\n", "\n\n"), "utf-8"),
        ("Exported by,someone,today\n\n" + PEOPLE_CSV, "utf-8"),
        (PEOPLE_CSV.replace(",", " , ").replace("\n", " \n"), "utf-8"),
        (PEOPLE_CSV.replace("Oslo", "OSLO", 2).replace("\nOslo", "\n,,\nOslo", 1), "utf-8"),
        (PEOPLE_CSV + "Total,99.4,40\n,,\nOur own survey,,\nSource: us,,\n", "utf-8"),
        (PEOPLE.to_csv(index_label=False), "utf-8"),
        (PEOPLE[:9].to_csv(index=False) + PEOPLE[9:].to_csv(index=False), "utf-8"),
    ],
)
def test_without_a_model_a_messy_file_gives_the_clean_ones_result(tmp_path, text, encoding):
    assert model_of(tmp_path, text, encoding) == sepset.fit([("town", "height")], PEOPLE)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Exported by,someone,today\n" + PEOPLE_CSV, "lines 1 and 2 both look like a header"),
        ("3,17,5\n4,1,9\n7,7,2\n", "line 1 could be a header or a row"),
        (PEOPLE_CSV.replace("visits", "town"), "two columns are named 'town'"),
        (PEOPLE_CSV + "Oslo,1.5\n", "line 32: the row has 2 cells"),
        (PEOPLE_CSV.replace("Oslo", '"Oslo', 1).replace(",2.75,", '",2.75,'), "lines 4 to 12 look like rows"),
        ("town;height\n" + "".join(f"a;{n}.250\n" for n in range(1, 40)), "decimals or thousands"),
        (PEOPLE_CSV + "\0\0", "null bytes"),
        ("town,height\n", "no rows"),
        ("\n\n", "empty"),
    ],
)
def test_without_a_model_what_is_unclear_is_named(tmp_path, text, message):
    with pytest.raises(sepset.DataError, match=f"people.csv: .*{message}"):
        model_of(tmp_path, text)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    ("text", "options", "names", "length"),
    [
        (PEOPLE.to_csv(index=False, header=False), {}, [0, 1, 2], 30),
        ("0,0,1\n1,0,1\n", {}, [0, 1, 2], 2),
        ("2019,2020,2021\n1,0,1\n", {}, ["2019", "2020", "2021"], 1),
        ("mark,name\ngood,a\nAverage,b\n", {}, ["mark", "name"], 2),
        ("land,2019,2020\na,1,0\nb,5,7\n", {}, ["land", "2019", "2020"], 2),
        ("Results, May\n\ntown,height\n" + "a,1\n" * 9, {}, ["town", "height"], 9),
        ("milk,egg\nmilk,egg\nmilk,no egg\nno milk,egg\n", {"header": 1}, ["milk", "egg"], 3),
        (",,1\n1,2,3\n4,5,6\n", {"header": 0}, [0, 1, 2], 3),
        ("\u017c,b\n1,2\n", {"encoding": "utf-8"}, ["\u017c", "b"], 1),
        ("town\nLe Mans\nNew York\nLe Mans\n", {}, ["town"], 3),
        ("height\n1,5\n2,25\n", {}, ["height"], 2),
        ("Exported by,someone,today\n" + PEOPLE_CSV, {"header": 2}, list(PEOPLE), 30),
        ("a:b\nc:d\n", {"separator": ":", "header": 0}, [0, 1], 2),
    ],
)
def test_the_header_without_a_model(tmp_path, text, options, names, length):
    (tmp_path / "rows.csv").write_text(text, encoding="utf-8")
    frame = sepset.TableFile(tmp_path / "rows.csv", **options).read()
    assert (list(frame), len(frame)) == (names, length)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp1252"])
@pytest.mark.parametrize("size", [257, 1000])
def test_pieces_change_nothing(tmp_path, monkeypatch, encoding, size):
    cells = ["a", "b c", "", 'say "x"', "two\nlines", "d,e", "é"]
    picks = np.random.default_rng(0).choice(7, (900, 2), p=[0.5, 0.3, 0.17, 0.005, 0.01, 0.01, 0.005])
    frame = pd.DataFrame(np.array(cells)[[[0, 0]] * 200 + picks.tolist() + [[1, 1]]], columns=["rain", "late"])
    expected = read(tmp_path, text := frame.to_csv(index=False, lineterminator="\r\n"), encoding)
    monkeypatch.setattr(delimited, "_BLOCK_BYTES", size)
    assert read(tmp_path, text, encoding).equals(expected) and expected.to_numpy().tolist() == frame.to_numpy().tolist()


def test_an_encoding_and_a_decimal_mark_that_are_stated(tmp_path):
    text = "town;height\n" + "".join(f"Тверь;{n}.250\n" for n in range(1, 40))
    for mark, scale in ((".", 1), (",", 1000)):
        model = model_of(tmp_path, text, "cp1251", decimal=mark)
        assert model.node("height").intercept.item() == pytest.approx(20.25 * scale)
    with pytest.warns(UserWarning, match="read as Windows-1252"):
        sepset.TableFile(tmp_path / "people.csv").read()
    assert sepset.TableFile(tmp_path / "people.csv", encoding="cp1251").read()["town"].iloc[0] == "Тверь"


def test_spreadsheets(tmp_path):
    with pd.ExcelWriter(path := tmp_path / "book.xlsx") as book:
        PEOPLE.to_excel(book, sheet_name="people", index=False, startrow=3, startcol=1)
        book.sheets["people"]["B1"] = "Our people"
        pd.DataFrame({"x": [True, False, None], "y": list("abc")}).to_excel(book, sheet_name="other", index=False)
        book.sheets["other"].merge_cells("A3:A4")
    with pytest.warns(UserWarning) as caught:
        assert sepset.fit([], path) == sepset.fit([], PEOPLE)
    assert "not 'other'" in str(caught[0].message) and "above the header" in str(caught[1].message)
    assert sepset.TableFile(path, sheet="other").read()["x"].to_dict() == {2: "True", 3: "False", 4: "False"}
    with pytest.raises(sepset.DataError, match="The sheets are 'people', 'other'"):
        sepset.TableFile(path, sheet=3).read()


def test_parquet(tmp_path):
    PEOPLE.sample(frac=1, random_state=0).astype({"town": "category"}).to_parquet(path := tmp_path / "people.parquet")
    assert sepset.fit([], path) == sepset.fit([], PEOPLE)


@pytest.mark.parametrize("name", ["rows.xlsx", "rows.parquet"])
def test_a_file_that_is_not_what_its_name_says(tmp_path, name):
    with pytest.raises(FileNotFoundError):
        sepset.learn(tmp_path / name)
    (tmp_path / name).write_text(PEOPLE_CSV, encoding="utf-8")
    with pytest.raises(sepset.DataError, match=f"{name}: this is no"):
        sepset.learn(tmp_path / name)
