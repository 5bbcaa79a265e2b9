import io

import pandas as pd
import pytest

import sepset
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
