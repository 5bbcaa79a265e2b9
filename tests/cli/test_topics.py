import gzip
import json
from pathlib import Path

import pytest
from click.testing import CliRunner

from sepset.cli import main
from sepset.data.texts import words_in

PETS, MONEY = "The cat and the dog don't like the café. " * 9, "A bank's loan has a RATE. " * 9


def run(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "old").mkdir()
    (tmp_path / "pets.txt").write_text(PETS, "utf-16")
    (tmp_path / "old" / "PETS.TXT").write_text(PETS, "cp1252")
    (tmp_path / "money.txt.gz").write_bytes(gzip.compress(MONEY.encode()))
    for name in ("scan.pdf", ".hidden.txt"):
        (tmp_path / name).write_text("secret")
    return tmp_path


def test_the_topics_of_a_folder(folder):
    result = run("topics", folder, "-k", 2, "--top", 3, "--json")
    found = json.loads(result.stdout)
    assert set(found["topics"][0]["words"]) < {"cat", "dog", "like", "café"}
    assert set(found["topics"][1]["words"]) == {"bank", "loan", "rate"}
    assert {name: round(shares[0]) for name, shares in found["files"].items()} == {
        "money.txt.gz": 0,
        "old/PETS.TXT": 1,
        "pets.txt": 1,
    }
    assert "scan.pdf" in result.stderr and "hidden" not in result.stderr
    assert run("topics", folder, "-k", 2).stdout.splitlines()[2].endswith("money.txt.gz")


def test_stop_words_of_ones_own(folder):
    (folder / ".stop").write_text("Cat\ndog\n")
    words = run("topics", folder, "-k", 1, "--top", 99, "--stop-words", folder / ".stop").stdout.split()
    assert "the" in words and "cat" not in words


def test_words_in_other_scripts():
    assert words_in("L\u2019e\u0301te\u0301 हिन्दी Мир x2") == ["été", "हिन्दी", "мир"]


def test_a_folder_without_texts(tmp_path):
    assert "has no text" in run("topics", tmp_path).stderr and "is no folder" in run("topics", tmp_path / "no").stderr


def test_an_estimator_is_no_network():
    result = run("query", Path(__file__).parents[1] / "estimators" / "saved" / "Mixture.json")
    assert result.exit_code == 1 and "holds a Mixture" in result.stderr
