import json
from pathlib import Path

import pytest
from click.testing import CliRunner

from sepset.cli import main
from sepset.spelling.files import read_pairs

TEXT, MENDED = "A café letter\r\nI recieved it.\r\n", "A café letter\r\nI received it.\r\n"


def test_words_texts_and_standard_input(run):
    assert run("correct speling Teh", "a peice of cake") == "spelling\nThe\na piece of cake\n"
    assert next(iter(json.loads(run("correct speling -n 2 --json"))["speling"])) == "spelling"
    assert CliRunner().invoke(main, ["correct"], input=TEXT.encode()).stdout_bytes == MENDED.encode()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252", "utf-16"])
def test_a_file_is_rewritten_only_when_asked_and_keeps_its_bytes(run, encoding):
    (path := Path("letter.txt")).write_bytes(TEXT.encode(encoding))
    assert "-I recieved it.\n+I received it.\n" in run("correct letter.txt --diff")
    assert json.loads(run("correct letter.txt --json"))[0]["changes"][0]["corrected"] == "received"
    assert path.read_bytes() == TEXT.encode(encoding)
    assert run("correct letter.txt --in-place") == "" and path.read_bytes() == MENDED.encode(encoding)


def test_a_corrector_is_trained_and_used(run):
    Path("words.txt").write_text("word,count\nphoto,5\nphase,5\nphone,5\ntone,50\n")
    Path("pairs.txt").write_text("typo;correction\nfoto;photo\n\n$phase\nfase\n")
    assert "from 2 pairs" in run("typos pairs.txt --words words.txt --from-scratch -o model.json")
    assert run("correct fone --model model.json") == "phone\n"


@pytest.mark.parametrize(
    "content, command, message",
    [
        (b"", "correct absent.txt", "No such file"),
        (b"\x00\x01\xff\xfe\x00", "correct a.txt --in-place", "is not text"),
        (b"", "correct speling --in-place", "only files"),
        (b"a b c\n", "typos a.txt -o m.json", "line 1 must have a typed and an intended word"),
        (b"word many\n", "correct x --words a.txt", "line 1 must have a word and perhaps its count"),
        (b"", "correct x --model example:commute", "takes a TypoCorrector"),
    ],
)
def test_faults_are_named(run, content, command, message):
    Path("a.txt").write_bytes(content)
    assert message in run(command, fails=True) and Path("a.txt").read_bytes() == content


@pytest.mark.parametrize(
    "text",
    ["teh the\n", "$the\nteh\n", "My typos\n\nCorrect;Typo\nthe;teh\n", "typed,intended,note\nteh,the,seen twice\n"],
)
def test_ways_to_list_pairs(text, tmp_path):
    (path := tmp_path / "pairs.txt").write_text(text)
    assert read_pairs(path) == [("teh", "the")]
