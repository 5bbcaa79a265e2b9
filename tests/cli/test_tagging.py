import json
from pathlib import Path

import pytest

import sepset
from sepset.data.chunk_tags import chunks_in

SENTENCES = [
    "The DT B-NP|cat NN I-NP|sat VBD B-VP|. . O",
    "# # B-NP|5 CD I-NP|fell VBD B-VP",
    "A DT B-NP|café NN I-NP|opened VBD B-VP|. . O",
]
COLUMNS = "\n\n".join(sentence.replace("|", "\n") for sentence in SENTENCES * 5) + "\n"
UNIVERSAL = 5 * (
    "# text = It's New York\n1-2\tIt's\t_\t_\t_\t_\t_\t_\t_\t_\n1\tIt\tit\tPRON\tPRP\t_\t3\tnsubj\t_\t_\n"
    "2\t's\tbe\tAUX\tVBZ\t_\t3\tcop\t_\t_\n2.1\tis\tbe\tAUX\tVBZ\t_\t_\t_\t_\t_\n"
    "3\tNew York\tNew York\tPROPN\tNNP\t_\t0\troot\t_\tSpaceAfter=No\n\n"
)


@pytest.fixture
def trained(run):
    Path("train.txt").write_text(COLUMNS, encoding="utf-8")
    assert "predicts column 3 (4 labels) from the words in column 1 and column 2" in run(
        "tag train train.txt -o model.json"
    )


def test_a_file_is_tagged_and_scored(run, trained):
    Path("new.txt").write_text("-DOCSTART- -X-\n\nA DT\ndog NN\nsat VBD\n")
    assert run("tag apply model.json new.txt") == "-DOCSTART- -X-\n\nA DT B-NP\ndog NN I-NP\nsat VBD B-VP\n"
    Path("gold.txt").write_text("A DT B-NP\ndog NN B-NP\nsat VBD B-VP\n")
    found = json.loads(run("tag score model.json gold.txt --json"))
    assert found["accuracy"] == 2 / 3 and (found["chunks"]["precision"], found["chunks"]["recall"]) == (1 / 2, 1 / 3)
    assert "66.67% of 3 tokens are right" in run("tag score model.json gold.txt")
    assert sepset.load("model.json").predict([[("A", "DT"), ("dog", "NN")], []]) == [["B-NP", "I-NP"], []]


@pytest.mark.parametrize(
    "change",
    [
        lambda text: text.replace(" ", "\t").replace("\n", "\r\n").encode("utf-16"),
        lambda text: text.replace(" ", "   ").replace("\n\n", " \n \n\n").encode("cp1252"),
        lambda text: f"# from a newspaper of 1989\n# id = 1\n{text}".encode("utf-8-sig").rstrip(),
        lambda text: text.replace("\n", "\r\r\n").encode(),
        lambda text: f"Word POS Chunk\n{text}".replace("\n\n", "\n\n# sentence 12\n").encode(),
    ],
)
def test_a_file_as_people_save_it_gives_the_same_model(run, trained, change):
    Path("other.txt").write_bytes(change(COLUMNS))
    run("tag train other.txt -o other.json")
    assert Path("other.json").read_text() == Path("model.json").read_text()


def test_columns_of_numbers_and_ids_are_no_words(run, trained):
    lines = (
        [*(f"s{number}\t{at}\t" + token.replace(" ", "\t") for at, token in enumerate(sentence.split("|"), 1)), ""]
        for number, sentence in enumerate(SENTENCES * 5)
    )
    Path("ids.txt").write_text("\n".join(line for sentence in lines for line in sentence), encoding="utf-8")
    assert "100.00%" in run("tag score model.json ids.txt")
    Path("ids.txt").write_text(Path("ids.txt").read_text(encoding="utf-8").replace("\n\n", "\n"), encoding="utf-8")
    assert "from the words in column 3 and column 4" in run("tag train ids.txt -o other.json")
    assert "100.00%" in run("tag score other.json train.txt")
    Path("first.txt").write_text("DET The\nNOUN cat\n\n" * 5)
    Path("words.txt").write_text("The\ncat\n")
    run("tag train first.txt -o first.json --word 2 --label 1")
    assert run("tag apply first.json words.txt") == "The DET\ncat NOUN\n"


def test_a_stray_label_is_named_and_chunks_still_count(tmp_path):
    (path := tmp_path / "train.txt").write_text(COLUMNS.replace("CD I-NP", "CD NP", 1), encoding="utf-8")
    with pytest.warns(sepset.ColumnNotice, match="line 7: the label 'NP' marks no chunk"):
        assert sepset.Tagger().fit(path).evaluate(path).chunks.f1 > 0.9


def test_conllu_keeps_every_other_field(run):
    Path("a.conllu").write_text(UNIVERSAL)
    Path("bare.conllu").write_text(UNIVERSAL.replace("\tNNP\t", "\t_\t").replace("\tPRP\t", "\t_\t"))
    run("tag train a.conllu -o model.json --label XPOS --feature upos")
    run("tag apply model.json bare.conllu -o out.conllu")
    assert Path("out.conllu").read_text() == UNIVERSAL
    Path("titled.conllu").write_text("ID\tFORM\tLEMMA\tUPOS\tXPOS\tFEATS\tHEAD\tDEPREL\tDEPS\tMISC\n" + UNIVERSAL)
    assert "100.00% of 15 tokens" in run("tag score model.json titled.conllu")
    assert json.loads(run("tag train a.conllu -o model.json --json"))["labels"] == ["AUX", "PRON", "PROPN"]
    assert sepset.load("model.json").predict([["It", "'s", "New York"]]) == [["PRON", "AUX", "PROPN"]]


@pytest.mark.parametrize(
    "text, command, message",
    [
        ("a DT O\nb O\nc DT O\n", "train new.txt -o m.json", "line 2 has 2 columns, but most have 3"),
        ("a,DT,O\n", "train new.txt -o m.json", "not commas or semicolons"),
        ("\n", "train new.txt -o m.json", "no tokens"),
        ("a O\n", "train new.txt -o m.json --label 1", "as the tagger reads it (--word)"),
        ("a O\n", "train new.txt -o m.json --label upos", "is not CoNLL-U"),
        ("a O\n", "train new.txt -o new.txt", "is an input"),
        ("The\ncat\n", "apply model.json new.txt", "has 1 column, and so no column 2"),
        ("The B-NP\ncat I-NP\n", "apply model.json new.txt", "column 2 holds such as 'B-NP'"),
        ("The DT x\n", "score model.json new.txt", "none of the tagger's labels"),
        ("The cat sat on the mat.\n", "apply model.json new.txt", "looks like running text"),
        ("a O\n", "score example:commute new.txt", "takes a Tagger"),
    ],
)
def test_faults_are_named(run, trained, text, command, message):
    Path("new.txt").write_text(text)
    assert message in run(f"tag {command}", fails=True)


def test_chunks_in_each_scheme():
    expected = [("A", 0, 2), ("A", 2, 3), ("B", 4, 5)]
    for labels in ("B-A I-A B-A O B-B", "I-A I-A B-A O I-B", "B-A E-A S-A O S-B", "B-A L-A U-A O U-B"):
        assert list(chunks_in(labels.split())) == expected


def test_a_tagger_of_version_1_opens():
    tagger = sepset.load(Path(__file__).parents[1] / "sequences" / "saved" / "Tagger.json")
    assert tagger.predict([[("A", "DT"), ("dog", "NN"), ("ran", "VBD")]]) == [["B-NP", "I-NP", "B-VP"]]
    assert tagger.crf_.attributes_[:2] == ["bias[0]:", "word[-2]:"]


def test_parts_of_speech_of_english(data):
    folder = data / "sequences" / "ud_ewt"
    tagger = sepset.Tagger().fit(folder / "en_ewt-ud-dev.conllu.gz")
    found = tagger.evaluate(folder / "en_ewt-ud-test.conllu.gz")
    assert found.tokens == 25_094 and found.accuracy > 0.9
