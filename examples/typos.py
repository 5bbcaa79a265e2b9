"""A full table against a chain, as words get longer and as there are more to learn from. Needs Matplotlib."""

import sys
import time

import matplotlib.pyplot as plt
import numpy as np

import sepset

LONGEST_TABLE = 5  # 27^6 cells would take 3 GB


def trial(counts, length, training_words, tests):
    """For the table and the chain: the share of mistyped words that are mended, and the seconds that one takes."""
    model, generator = sepset.FixedWords(length), np.random.default_rng(0)
    words = [word for word in counts if model.fits(word)]
    shares = np.array([counts[word] for word in words]) / sum(counts[word] for word in words)
    training, meant = (generator.choice(words, size, p=shares).tolist() for size in (training_words, tests))
    typed, chain = [model.mistyped(word, generator) for word in meant], model.chain(training)
    ways = {"chain": lambda word: model.word(sepset.most_probable(chain, model.evidence(word)).assignment)}
    if length <= LONGEST_TABLE:
        table = model.table(training)
        ways["table"] = lambda word: model.search(table, word)[0][0]
    for name, correct in ways.items():
        correct(typed[0])
        start = time.perf_counter()
        right = np.mean([correct(word) == own for word, own in zip(typed, meant, strict=True)])
        yield name, right, (time.perf_counter() - start) / tests


def plot(path, lengths=(2, 3, 4, 5, 6, 8, 12), sizes=(10, 100, 1000, 10_000, 100_000), tests=500):
    counts = sepset.TypoCorrector().word_counts
    runs = {
        "letters D, with 10,000 training words": {
            length: list(trial(counts, length, 10_000, tests)) for length in lengths
        },
        "training words, with D = 4": {size: list(trial(counts, 4, size, tests)) for size in sizes},
    }
    figure, axes = plt.subplots(2, 2, figsize=(8, 5), sharex="col", sharey="row", layout="constrained")
    for (accuracy, seconds), (title, results) in zip(axes.T, runs.items(), strict=True):
        for way in ("table", "chain"):
            x, right, times = zip(
                *((x, *own[1:]) for x, found in results.items() for own in found if own[0] == way), strict=True
            )
            accuracy.plot(x, right, "o-", label=way)
            seconds.semilogy(x, times, "o-")
        seconds.set_xlabel(title)
    axes[1, 1].set_xscale("log")
    axes[0, 0].set_ylabel("share of words right")
    axes[1, 0].set_ylabel("seconds a word")
    axes[0, 0].legend()
    figure.savefig(path, dpi=100)


if __name__ == "__main__":
    plot(sys.argv[1] if len(sys.argv) > 1 else "typos.png")
