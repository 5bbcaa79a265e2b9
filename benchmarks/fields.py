"""Conditional random fields against python-crfsuite."""

import gzip
import itertools
import tempfile
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from harness import DATA, once, print_header, print_row, ratio_text, seconds, seconds_text

import sepset

# The templates of CRFsuite's own chunking example: words (0) and tags (1) at offsets from the token.
TEMPLATES = [
    *((0, (offset,)) for offset in range(-2, 3)),
    *((0, (offset, offset + 1)) for offset in (-1, 0)),
    *((1, tuple(range(first, first + size))) for size in (1, 2, 3) for first in range(-2, 4 - size)),
]


def chunks(name):
    text = gzip.decompress((DATA / "sequences" / "conll2000" / f"{name}.txt.gz").read_bytes()).decode()
    sentences = [[line.split() for line in block.splitlines()] for block in text.strip().split("\n\n")]
    titles = [f"{'wt'[column]}{list(offsets)}" for column, offsets in TEMPLATES]

    def features(sentence, at):
        return (
            {
                title: "|".join(sentence[at + offset][column] for offset in offsets)
                for title, (column, offsets) in zip(titles, TEMPLATES, strict=True)
                if at + offsets[0] >= 0 and at + offsets[-1] < len(sentence)
            }
            | ({"first": 1.0} if at == 0 else {})
            | ({"last": 1.0} if at == len(sentence) - 1 else {})
        )

    X = [[features(sentence, at) for at in range(len(sentence))] for sentence in sentences]
    return X, [[token[2] for token in sentence] for sentence in sentences]


def letters(held_out, as_arrays):
    table = pd.read_csv(DATA / "sequences" / "ocr" / "letter.data.gz", sep="\t", header=None, keep_default_na=False)
    table = table[(table[5] == 0) == held_out]
    cuts = np.flatnonzero(np.diff(table[3])) + 1
    X = np.split(np.column_stack([table.loc[:, 6:133], np.ones(len(table))]).copy(), cuts)
    if not as_arrays:
        X = [[{f"p{pixel}": 1.0 for pixel in np.flatnonzero(row)} for row in word] for word in X]
    return X, [word.tolist() for word in np.split(table[1].to_numpy(), cuts)]


def crfsuite_trained(X, y, path):
    import pycrfsuite

    trainer = pycrfsuite.Trainer(params={"c2": 1.0, "max_iterations": 100}, verbose=False)
    for sequence, labels in zip(X, y, strict=True):
        trainer.append(sequence, labels)
    trainer.train(str(path))
    tagger = pycrfsuite.Tagger()
    tagger.open(str(path))
    return tagger


def accuracy(found, truth):
    return f"{np.mean([a == b for a, b in zip(*map(itertools.chain.from_iterable, (found, truth)), strict=True)]):.2%}"


def fields(_):
    warnings.simplefilter("ignore")
    print_header("data", "model", "training", "ratio", "tagging all", "ratio", "one at a time", "ratio", "accuracy")
    sepset.ChainCRF().fit([[["a"], ["b"]]], [["x", "y"]]).predict([[["a"]]])
    for name in ("CoNLL-2000", "OCR"):
        train, test = map(chunks, ("train", "test")) if name != "OCR" else (letters(out, False) for out in (0, 1))
        with tempfile.TemporaryDirectory() as folder:
            training, tagger = once(partial(crfsuite_trained, *train, Path(folder, "model")))
            tagging, found = seconds(partial(lambda tag, X: list(map(tag, X)), tagger.tag, test[0]))
        cells = seconds_text(training), "", seconds_text(tagging), "", seconds_text(tagging), ""
        print_row(name, "python-crfsuite", *cells, accuracy(found, test[1]))
        same = sepset.ChainCRF(all_possible_states=False, all_possible_transitions=False)
        runs = {"sepset": (sepset.ChainCRF(), train, test), "sepset, CRFsuite's weights only": (same, train, test)}
        if name == "OCR":
            runs["sepset, from arrays"] = sepset.ChainCRF(), letters(False, True), letters(True, True)
        for title, (model, own_train, (X, y)) in runs.items():
            own = once(partial(model.fit, *own_train))[0]
            together, found = seconds(partial(model.predict, X))
            alone = seconds(partial(lambda tag, X: list(map(tag, X)), model.predict_single, X))[0]
            pairs = (own, training), (together, tagging), (alone, tagging)
            cells = (text for ours, theirs in pairs for text in (seconds_text(ours), ratio_text(theirs / ours)))
            print_row(name, title, *cells, accuracy(found, y))
