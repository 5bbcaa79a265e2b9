"""The sequence models' other work: small inputs, hard chains, growth, and whole commands."""

import logging
import tempfile
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from commands import SEPSET, cost
from harness import DATA, isolated, once, print_header, print_row, ratio_text, seconds, seconds_text
from hidden import hmmlearn_twin, planted
from state_space import random_model

import sepset
from sepset import HiddenMarkovModel, Table, Variable, previous
from sepset.families import Gaussian

warnings.simplefilter("ignore")
logging.getLogger("hmmlearn").setLevel(logging.ERROR)


def other_chains(_):
    """Against hmmlearn."""
    generator, rightwards = np.random.default_rng(0), 0.9 * np.eye(64) + 0.1 * np.eye(64, k=1)
    rightwards[-1, -1] = 1
    changes = (1 - 5e-5) * np.eye(5) + 5e-5 * np.eye(5, k=1)
    changes[-1, -1] = 1
    jobs = {
        f"{count} states, categorical": (planted(count, "categorical", generator), [rows])
        for count, rows in ((2, 1000), (8, 10_000))
    } | {
        "4 states, Gaussian": (planted(4, "gaussian", generator), [1000]),
        "64 states, left to right": (
            HiddenMarkovModel.from_parameters(np.eye(64)[0], rightwards, Gaussian(generator.normal(size=64), 1)),
            [500] * 200,
        ),
        "5 states, left to right": (
            HiddenMarkovModel.from_parameters(np.eye(5)[0], changes, Gaussian(np.arange(5), 1)),
            [100_000],
        ),
    }
    jobs["the same, on reversed rows"] = jobs["5 states, left to right"]
    print_header("model", "sequences", "Viterbi", "ratio", "smoothing", "ratio", "20 steps of EM", "ratio")
    for name, (model, lengths) in jobs.items():
        X, cells, twin = model.sample(sum(lengths), lengths, seed=0)[0], [], partial(hmmlearn_twin, model)
        if "reversed" in name:  # hmmlearn's scaled sums lose the states that such rows need
            X, twin = X[::-1].copy(), partial(twin, implementation="log")
        peer = twin()
        np.testing.assert_allclose(model.predict_proba(X, lengths), peer.predict_proba(X, lengths), atol=1e-6)
        options = {"refine": ("start", "transitions", "emission"), "max_iter": 20, "tol": 0, "smoothing": 0}
        refit = HiddenMarkovModel(**model.get_params() | options).fit
        calls = [(getattr(model, method), getattr(peer, method)) for method in ("predict", "predict_proba")]
        calls += [(refit, twin(n_iter=20, tol=-np.inf).fit)] * ("reversed" not in name)  # there its EM ends in NaN
        for pair in calls:
            own, theirs = (seconds(partial(call, X, lengths), 0.3)[0] for call in pair)
            own *= 20 / refit.__self__.n_iter_ if pair[0] is refit else 1
            cells += seconds_text(own), ratio_text(theirs / own)
        print_row(name, f"{len(lengths):,} × {lengths[0]:,}", *cells, *[""] * (6 - len(cells)))


def _job(name, rows):
    generator = np.random.default_rng(0)
    symbols = generator.integers(30, size=rows)
    if name.startswith("hidden"):
        model = planted(32, "categorical", generator)
        refit = HiddenMarkovModel(32, "categorical", max_iter=5, random_state=0).fit
        call, X = {"Viterbi": model.predict, "5 steps of EM": refit}[name.split(": ")[1]], symbols
    elif name.startswith("Markov"):
        call, X = sepset.MarkovChain(3).fit, symbols
    elif name.startswith("Kalman"):
        call = sepset.KalmanFilter(4, max_iter=5).fit
        X = random_model(4, 2, generator).sample(rows, seed=0)[0]
    else:
        hidden, seen = ([Variable(f"{role}{at}", [0, 1]) for at in range(4)] for role in "xy")
        tables = generator.dirichlet([1, 1], (8, 2, 2))
        nodes = [Table(x, tables[at], map(previous, (x, hidden[at - 1]))) for at, x in enumerate(hidden)]
        nodes += [Table(y, tables[4 + at, 0], [x]) for at, (x, y) in enumerate(zip(hidden, seen, strict=True))]
        model = sepset.DynamicNetwork(nodes, [Table(x, [0.5, 0.5]) for x in hidden])
        call, X = (
            partial(sepset.smoothed, model, targets="x0"),
            pd.DataFrame({f"y{at}": symbols >> at & 1 for at in range(4)}),
        )
    call(X[:50_000])
    return once(partial(call, X))[0]


def long_sequences(_):
    print_header("work", "a million steps", "peak memory", "ten million", "peak memory")
    for name in (
        "hidden Markov model, 32 states: Viterbi",
        "hidden Markov model, 32 states: 5 steps of EM",
        "Markov chain of order 3: fit",
        "Kalman filter, 4 states: 5 steps of EM",
        "dynamic network, 4 coupled hidden variables: smoothing",
    ):
        runs = (isolated(_job, name, rows) for rows in (10**6, 10**7))
        print_row(name, *(text for time, peak in runs for text in (seconds_text(time), f"{peak / 1e6:,.0f} MB")))


def tagging(_):
    """From a cold start."""
    print_header("file", "command", "time", "peak memory", "result")
    corpora = {
        "CoNLL-2000": [DATA / "sequences" / "conll2000" / f"{part}.txt.gz" for part in ("train", "test")],
        "UD English EWT": [DATA / "sequences" / "ud_ewt" / f"en_ewt-ud-{part}.conllu.gz" for part in ("train", "test")],
    }
    with tempfile.TemporaryDirectory() as folder:
        model = Path(folder, "tagger.json")
        for name, (train, test) in corpora.items():
            if not model.exists():
                for work in (["train", test, "-o", model], ["score", model, test]):
                    command = cost(*SEPSET, "tag", *work, SEPSET_CACHE_DIR=str(Path(folder, "cache")))
                    print_row(f"{name}, test part", f"`{work[0]}`, with nothing compiled yet", *command, "")
            options = {"SEPSET_CACHE_DIR": str(Path(folder, "cache"))}
            training = cost(*SEPSET, "tag", "train", train, "-o", model, **options)
            print_row(name, "`train`", *training, f"a model of {model.stat().st_size / 1e6:.0f} MB")
            found = sepset.load(model).evaluate(test)
            result = f"{found.accuracy:.2%} of tokens" + (f"; F1 {found.chunks.f1:.2%}" if found.chunks else "")
            print_row(name, "`score`", *cost(*SEPSET, "tag", "score", model, test, **options), result)
