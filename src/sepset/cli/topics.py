"""The `topics` command."""

import click

import sepset
from sepset.cli.options import json_option
from sepset.cli.output import notice, print_json, print_table
from sepset.runtime.errors import DataError, listing


@click.command()
@click.argument("folder")
@click.option("-k", "--topics", "count", type=click.IntRange(1), default=10, show_default=True, help="How many topics.")
@click.option(
    "--top", "words", type=click.IntRange(1), default=8, show_default=True, help="Words to show for each topic."
)
@click.option("--stop-words", metavar="FILE", help="Words to leave out, in place of the English ones.")
@click.option("--seed", type=click.IntRange(0), default=0, show_default=True, help="Another seed finds other topics.")
@json_option
def topics(folder: str, count: int, words: int, stop_words: str | None, seed: int, as_json: bool) -> None:
    """The topics of the texts in FOLDER, by latent Dirichlet allocation."""
    import numpy as np

    from sepset.data.texts import read_corpus, words_in
    from sepset.runtime.files import read_text

    corpus = read_corpus(folder, None if stop_words is None else set(words_in(read_text(stop_words, DataError))))
    if corpus.skipped:
        notice(f"left out, as no plain text or without words: {listing(corpus.skipped)}")
    model = sepset.LatentDirichletAllocation(count, random_state=seed)
    # With a trace added, a file whose words were all too rare or too common has the prior's shares.
    in_passages = model.fit_transform(corpus.counts) * (np.asarray(corpus.counts.sum(axis=1)) + 1e-9)
    in_files = np.zeros((len(corpus.files), count))
    np.add.at(in_files, corpus.owners, in_passages)
    order = np.argsort(-in_files.sum(axis=0), kind="stable")
    shares, strongest = in_files.sum(axis=0)[order] / in_files.sum(), model.top_words(words, corpus.words)
    typical = (in_files**2 / in_files.sum(axis=1, keepdims=True)).argmax(axis=0)  # neither merely long nor merely short
    in_files = in_files[:, order] / in_files.sum(axis=1, keepdims=True)
    if as_json:
        found = [
            {"share": share, "words": strongest[topic]} for topic, share in zip(order, shares.tolist(), strict=True)
        ]
        print_json({"topics": found, "files": dict(zip(corpus.files, in_files.tolist(), strict=True))})
        return
    rows = (
        [rank + 1, f"{shares[rank]:.1%}", " ".join(strongest[topic]), corpus.files[typical[topic]]]
        for rank, topic in enumerate(order)
    )
    print_table(["topic", "share", "words", "most in"], rows, numeric=(0, 1))
