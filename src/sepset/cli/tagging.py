"""The `tag` commands."""

import dataclasses
import sys
from typing import Any

import click

import sepset
from sepset.cli.options import check_output, json_option, model_argument
from sepset.cli.output import print_json, print_table, printable
from sepset.runtime.errors import ModelError

_COLUMN = "A number from 1, or a CoNLL-U name such as xpos."


@click.group()
def tag() -> None:
    """Label words with a CRF. A FILE is CoNLL or CoNLL-U: a line for each token, and an empty one after a sentence."""


@tag.command()
@click.argument("path", metavar="FILE")
@click.option("-o", "--output", required=True, metavar="MODEL.json", help="Where to save the tagger.")
@click.option("--label", metavar="COLUMN", help=f"The column to predict. {_COLUMN} [default: the last, or upos]")
@click.option("--word", metavar="COLUMN", help="The words. [default: the first that is no number or id]")
@click.option(
    "--feature",
    "features",
    multiple=True,
    metavar="COLUMN",
    help="A column to read beside the word, or 'none'. Repeatable. [default: those before the label; none in CoNLL-U]",
)
@click.option("--l2", type=click.FloatRange(0), default=1.0, show_default=True, help="The penalty on squared weights.")
@click.option("--l1", type=click.FloatRange(0), default=0.0, show_default=True, help="Above 0, gives a smaller model.")
@click.option("--max-iter", type=click.IntRange(1), default=200, show_default=True, help="The most steps to train for.")
@json_option
def train(path: str, output: str, features: tuple[str, ...], as_json: bool, **options: Any) -> None:
    """Train a tagger on the labels in FILE. A label '_' is unknown."""
    from sepset.runtime.files import extension

    check_output(output, path)
    if extension(output) != ".json":
        raise ModelError(f"{output}: only a .json file can hold a Tagger")
    chosen = [field for field in features if field.lower() != "none"] if features else None
    tagger = sepset.Tagger(features=chosen, **options).fit(path)
    sepset.save(tagger, output)
    crf = tagger.crf_
    if as_json:
        columns = {"word": tagger.word_, "label": tagger.label_, "features": tagger.features_, "labels": crf.classes_}
        return print_json({"output": output, **columns, "weights": crf.weights_.nnz, "converged": crf.converged_})
    sources = " and ".join([f"the words in column {tagger.word_}", *(f"column {field}" for field in tagger.features_)])
    return click.echo(
        printable(f"{output}: predicts column {tagger.label_} ({len(crf.classes_)} labels) from {sources}")
    )


@tag.command()
@model_argument
@click.argument("path", metavar="FILE")
@click.option("-o", "--output", metavar="FILE", help="Where to write. [default: standard output]")
def apply(model_path: str, path: str, output: str | None) -> None:
    """Write FILE with predicted labels: in a new last column, or in CoNLL-U in their own field."""
    from sepset.runtime.files import replacing

    if output is not None:
        check_output(output, path, model_path)
    lines = _load_tagger(model_path).tag(path)
    if output is not None:
        with replacing(output) as file:
            file.writelines(lines)
        return
    if sys.stdout.isatty():
        lines = ("\t".join(map(printable, line[:-1].split("\t"))) + "\n" for line in lines)
    sys.stdout.writelines(lines)


@tag.command()
@model_argument
@click.argument("path", metavar="FILE")
@click.option("--label", metavar="COLUMN", help=f"The true labels. {_COLUMN} [default: as in training]")
@json_option
def score(model_path: str, path: str, label: str | None, as_json: bool) -> None:
    """Compare predicted labels with those in FILE: by token, and for labels such as B-NP by whole chunk."""
    found = _load_tagger(model_path).evaluate(path, label)

    def figures(tally: Any) -> dict[str, float]:
        return dataclasses.asdict(tally) | {"precision": tally.precision, "recall": tally.recall, "f1": tally.f1}

    if as_json:
        by_kind = {kind: figures(tally) for kind, tally in found.by_kind.items()}
        chunks = found.chunks and figures(found.chunks)
        return print_json({"tokens": found.tokens, "accuracy": found.accuracy, "chunks": chunks, "by_kind": by_kind})
    rows = [
        [kind, f"{tally.true:,}", *(f"{share:.2%}" for share in (tally.precision, tally.recall, tally.f1))]
        for kind, tally in [*found.by_kind.items(), *([("all chunks", found.chunks)] if found.chunks else [])]
    ]
    print_table(["chunk" if found.chunks else "label", "count", "precision", "recall", "F1"], rows, (1, 2, 3, 4))
    return click.echo(f"\n{found.accuracy:.2%} of {found.tokens:,} tokens are right")


def _load_tagger(path: str) -> "sepset.Tagger":
    if not isinstance(model := sepset.load(path), sepset.Tagger):
        raise ModelError(f"{path} holds a {type(model).__name__}, and this command takes a Tagger")
    return model
