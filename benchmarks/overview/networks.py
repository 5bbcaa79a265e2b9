"""Networks and diagrams: files, questions and learning."""

import functools
import math
from pathlib import Path

import gaussians
import learning
import numpy as np
from harness import seconds

import sepset
from overview.job import Job, Timed, close, feature, findings, network, saved


def agrum(call, path):
    """The faster of pyAgrum's engines, each reused. It also gets the better number of threads."""

    @functools.cache
    def engines():
        import pyagrum

        model = pyagrum.loadBN(path)
        found = [kind(model) for kind in (pyagrum.LazyPropagation, pyagrum.ShaferShenoyInference) for _ in (1, 2)]
        for engine, threads in zip(found, (1, 2, 1, 2), strict=True):
            engine.setNumberOfThreads(threads)
        return found

    def best(data):
        runs = (seconds(functools.partial(call, own, data), 0.1) for own in engines())
        return Timed(*min(runs, key=lambda run: run[0]))

    return best


def loading(ending, size):
    def theirs(path):
        import pyagrum

        return pyagrum.loadBN(path)

    return Job(
        sepset.load,
        theirs,
        lambda ours, peer: close(ours.nodes[-1].probabilities.max(), peer.cpt(size - 1).max()),
        saved(network(size), f"model.{ending}"),
    )


feature("loading BIF", "pyAgrum", "variables", 25, 1500)(functools.partial(loading, "bif"))
feature("loading XMLBIF", "pyAgrum", "variables", 25, 1500)(functools.partial(loading, "bifxml"))


@feature("`marginals`", "pyAgrum", "variables", 25, 1500)
def marginals(size):
    model = network(size)

    def theirs(engine, evidence):
        engine.setEvidence(evidence)
        engine.makeInference()
        return [engine.posterior(name).toarray() for name in model.variables if name not in evidence]

    return Job(
        lambda evidence: [*map(np.asarray, sepset.marginals(model, evidence).values())],
        agrum(theirs, saved(model, "model.bif")),
        lambda *both: close(*map(np.concatenate, both)),
        findings(model),
    )


@feature("`most_probable`", "toulbar2", "variables", 25, 1500)
def most_probable(size):
    """pyAgrum's `mpe` fails on nearly all of these networks."""
    model = network(size)
    evidence, path = findings(model), saved(model, "model.uai")
    pairs = (f"{model.position(name)} {state[1:]}" for name, state in evidence.items())
    Path(f"{path}.evid").write_text(f"{len(evidence)} {' '.join(pairs)}\n")

    def theirs(_):
        import approximate

        return Timed(*approximate.toulbar(path, 60, eliminated=16)[::-1])

    return Job(
        lambda _: dict(sepset.most_probable(model, evidence).assignment),
        theirs,
        lambda ours, peer: all(state == f"s{peer[model.position(name)]}" for name, state in ours.items()),
    )


@feature("`predict`", "pyAgrum", "rows", 20, 3000)
def predict(size):
    model = network(40)

    def theirs(engine, frame):
        engine.setTargets({"v20"})
        found = []
        for row in frame.itertuples(index=False):
            engine.setEvidence({name: own for name, own in zip(names, row, strict=True) if isinstance(own, str)})
            found.append(engine.posterior("v20").toarray())
        return found

    names = list(frame := learning.drawn(model, size, 0, 0.25).drop(columns="v20"))
    return Job(
        lambda rows: sepset.predict(model, rows, ["v20"]), agrum(theirs, saved(model, "model.bif")), close, frame
    )


def bnlearn(call, shown, arcs=()):
    def run(frame):
        taken, _, numbers = learning.bnlearn(frame, call, shown, arcs)
        return Timed(taken, numbers)

    return run


@feature("`sample`", "bnlearn", "rows", 1000, 300_000)
def sample(size):
    model = sepset.fit(network(40).arcs, frame := learning.drawn(network(40), 20_000, 0))
    call = f"rbn(if (exists('fitted_')) fitted_ else fitted_ <- bn.fit(ours, x), {size})"
    theirs = bnlearn(call, "mean(as.integer(found$v30) == 1)", model.arcs)
    return Job(
        lambda _: sepset.sample(model, size, seed=0),
        lambda _: theirs(frame),
        lambda ours, peer: close((ours.v30 == "s0").mean(), peer, 3 / size**0.5),
    )


@feature("`fit`", "bnlearn", "rows", 800, 300_000)
def fit(size):
    model = network(40)
    return Job(
        lambda frame: sepset.fit(model, frame),
        bnlearn("bn.fit(ours, x, method = 'bayes')", "found$v0$prob", model.arcs),
        lambda ours, peer: close(ours.node("v0").probabilities, peer, 0.01),
        learning.drawn(model, size, 0),
    )


@feature("`learn`, hill climbing", "bnlearn", "rows", 800, 100_000)
def climb(size):
    return Job(
        lambda frame: sepset.learn(frame, method="hill-climb", score="bic"),
        bnlearn("hc(x)", "score(found, x)"),
        lambda ours, peer: ours.report.score > 1.01 * peer[0],
        learning.drawn(network(40), size, 0),
    )


@feature("`learn`, Gaussian", "flopsearch", "rows", 800, 100_000)
def gaussian(size):
    truth = gaussians.random(40, 3, 7)
    return Job(
        sepset.learn,
        learning.flop,
        lambda ours, peer: sepset.shd(ours, truth) <= learning.distance(peer, learning.links(truth)) + 5,
        learning.drawn(truth, size, 0),
    )


@feature("`solve`, a new diagram", "pyAgrum", "nodes", 17, 161)
def solve(size):
    import decisions

    diagram = decisions.process(size, np.random.default_rng(size))

    def ours(_):
        diagram.chances.derived.clear()
        return sepset.solve(diagram).expected_utility

    return Job(ours, lambda _: Timed(*decisions.agrum(diagram)), math.isclose)


@feature("belief propagation, 60 sweeps", "PGMax", "pixels", 400, 40_000)
def propagation(size):
    import approximate

    side = round(size**0.5)
    graph = approximate.graph_of(sepset.potts_grid(np.random.default_rng(size).normal(size=(side, side, 3)), 0.4), {})

    def theirs(_):
        taken, found = approximate.pgmax_sweeps(graph, 60)
        return Timed(60 * taken, found)

    sweeps = approximate.our_sweeps(graph, 60)
    return Job(lambda _: sweeps(), theirs, lambda ours, peer: close(ours.estimate().probabilities, peer, 1e-3))
