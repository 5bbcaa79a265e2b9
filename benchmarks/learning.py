"""Learning networks, against bnlearn, pyAgrum and flopsearch. RSCRIPT names an Rscript that has bnlearn."""

import os
import subprocess
import tempfile
import time
import warnings
from pathlib import Path
from statistics import mean, median

import gaussians
import numpy as np
import pandas as pd
from harness import DATA, print_header, print_row, print_summary, ratio_text, seconds_text, timed

import sepset

NETWORKS = ["insurance", "alarm", "hailfinder", "hepar2", "andes"]
DRAWS = range(1, 6)
warnings.simplefilter("ignore")


def drawn(network, rows, seed, missing=0.0):
    rng = np.random.default_rng(seed)
    frame = sepset.sample(network, rows, seed=seed).iloc[:, rng.permutation(len(network.variables))]
    return frame.mask(rng.random(frame.shape) < missing) if missing else frame


def measured(call):
    """The median seconds after a first call, and the result."""
    start, result = time.perf_counter(), call()
    if (first := time.perf_counter() - start) > 20:
        return first, result
    return median(timed(lambda _: call(), range(5))[0]), result


def bnlearn(frame, call, shown="NULL", ours=()):
    """The seconds of the call, the arcs that it found, and the numbers shown."""
    labelled = [column.dtype.kind != "f" for _, column in frame.items()]
    columns = {name: frame[name].astype("category").cat for name, label in zip(frame, labelled, strict=True) if label}
    with tempfile.TemporaryDirectory() as folder:
        coded = frame.copy()
        for name, column in columns.items():
            coded[name] = column.codes.astype("Int16").mask(column.codes < 0)
        coded.to_csv(Path(folder, "rows.csv"), index=False)
        states = [len(columns[name].categories) if name in columns else 0 for name in frame]
        np.savetxt(Path(folder, "states.txt"), states, "%d")
        pd.DataFrame(list(ours), columns=["from", "to"]).to_csv(Path(folder, "ours.csv"), index=False)
        command = [os.environ.get("RSCRIPT", "Rscript"), Path(__file__).with_name("bnlearn.R"), folder, call, shown]
        seconds, *numbers = map(float, subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout.split())
        return seconds, pd.read_csv(Path(folder, "theirs.csv"), dtype=str).to_numpy().tolist(), numbers


def climbing(paths):
    print_header("network", "rows", "sepset", "bnlearn `hc`", "ratio", "BIC above bnlearn's")
    ratios = {}
    for name in NETWORKS:
        for rows in (1000, 10_000, 100_000, 1_000_000)[: 3 if name == "andes" else 4]:
            frame = drawn(sepset.load(paths[name]), rows, 0)
            ours, model = measured(lambda frame=frame: sepset.learn(frame, method="hill-climb", score="bic"))
            theirs, _, (their_score, our_score) = bnlearn(
                frame, "hc(x)", "c(score(found, x), score(ours, x))", model.arcs
            )
            np.testing.assert_allclose(model.report.score, our_score, rtol=1e-9)
            ratio = ratios[f"{name}, {rows:,}"] = theirs / ours
            print_row(
                name,
                f"{rows:,}",
                *map(seconds_text, (ours, theirs)),
                ratio_text(ratio),
                f"{our_score - their_score:,.0f}",
            )
    print_summary("Hill climbing", ratios)


def agrum_climbing(frame, threads):
    import pyagrum

    learner = pyagrum.BNLearner(frame.astype(str))
    learner.useGreedyHillClimbing().useScoreBIC().useNoPrior()  # these return no owner of the learner
    learner.setNumberOfThreads(threads)
    start, graph = time.perf_counter(), learner.learnDAG()
    return time.perf_counter() - start, [tuple(map(learner.nameFromId, arc)) for arc in graph.arcs()]


def agrum(paths):
    print_header("network", "rows", "sepset", "pyAgrum", "ratio")
    for name in NETWORKS:
        for rows in (10_000, 100_000)[: 1 if name == "andes" else 2]:
            frame = drawn(sepset.load(paths[name]), rows, 0)
            ours, _ = measured(lambda frame=frame: sepset.learn(frame, method="hill-climb", score="bic"))
            theirs = min(agrum_climbing(frame, threads)[0] for threads in (1, os.cpu_count()))
            print_row(name, f"{rows:,}", seconds_text(ours), seconds_text(theirs), ratio_text(theirs / ours))


def recovery(paths):
    print_header("network", "SHD, sepset", "bnlearn `tabu`", "pyAgrum", "time, sepset", "bnlearn `tabu`", "pyAgrum")
    totals = np.zeros(6)
    for name in NETWORKS:
        network, results = sepset.load(paths[name]), []
        for seed in DRAWS:
            frame = drawn(network, 10_000, seed)
            ours, model = measured(lambda frame=frame: sepset.learn(frame))
            theirs, arcs, _ = bnlearn(frame, "tabu(x)")
            agrums, agrum_arcs = agrum_climbing(frame, os.cpu_count())
            results.append([*(sepset.shd(graph, network) for graph in (model, arcs, agrum_arcs)), ours, theirs, agrums])
        totals += (means := np.mean(results, axis=0))
        print_row(name, *(f"{x:.1f}" for x in means[:3]), *map(seconds_text, means[3:]))
    print_row("sum", *(f"{x:.1f}" for x in totals[:3]), *map(seconds_text, totals[3:]))


def scores(paths):
    def summed(missing=0.0, renamed=False, **options):
        distances = []
        for network in (sepset.load(paths[name]) for name in NETWORKS):
            found = []
            for seed in DRAWS[: 1 if missing else None]:
                frame = drawn(network, 10_000, seed, missing)
                names = {name: f"v{place}" if renamed else name for place, name in enumerate(frame)}
                truth = [(names[parent], names[child]) for parent, child in network.arcs]
                found.append(sepset.shd(sepset.learn(frame.rename(columns=names), **options), truth))
            distances.append(mean(found))
        return [f"{x:.1f}" for x in (*distances, sum(distances))]

    print_header("SHD of the default search with", *NETWORKS, "sum")
    for score in ("bic", "bdeu", "qnml"):
        print_row(f'`"{score}"`', *summed(score=score))
    print_row("the default score, and the columns renamed at random", *summed(renamed=True))
    print_row("the default score, and 10% of cells missing (one draw)", *summed(missing=0.1))


def held_out(_):
    print_header("table", "sepset", "bnlearn `hc`", "time, sepset", "bnlearn `hc`")
    for name in ("nltcs", "plants"):
        train, test = (
            pd.read_csv(DATA / "tables" / "density" / f"{name}.{part}.data.gz", header=None)
            .astype(pd.CategoricalDtype([0, 1]))
            .rename(columns="v{}".format)
            for part in ("train", "test")
        )
        ours, model = measured(lambda train=train: sepset.learn(train))
        theirs, arcs, _ = bnlearn(train, "hc(x)")
        means = [sepset.log_likelihood(each, test).mean() for each in (model, sepset.fit(arcs, train))]
        print_row(name, *(f"{x:.3f}" for x in means), seconds_text(ours), seconds_text(theirs))


def em(paths):
    import pyagrum

    print_header("network", "rows", "a step, sepset", "pyAgrum", "ratio", "log-likelihood a row, sepset", "pyAgrum")
    for name, rows in (("asia", 5000), ("insurance", 1000), ("alarm", 5000)):
        network, template = sepset.load(paths[name]), pyagrum.loadBN(str(paths[name]))
        frame = drawn(network, rows, 0, 0.2)
        ours, model = measured(lambda network=network, frame=frame: sepset.fit(network, frame, max_iter=3, tol=0))
        learner = pyagrum.BNLearner(frame.astype(object).fillna("?"), template, ["?"])
        learner.useSmoothingPrior(0.5)
        learner.useEM(1e-30)
        learner.EMsetMaxIter(3)
        learner.setNumberOfThreads(os.cpu_count())
        start, peer = time.perf_counter(), learner.learnParameters(template.dag())
        theirs = (time.perf_counter() - start) / learner.EMnbrIterations()
        with tempfile.TemporaryDirectory() as folder:
            pyagrum.saveBN(peer, path := str(Path(folder, "peer.bif")))
            means = [sepset.log_likelihood(each, frame).mean() for each in (model, sepset.load(path))]
        times = map(seconds_text, (ours / 3, theirs))
        print_row(name, f"{rows:,}", *times, ratio_text(3 * theirs / ours), *(f"{x:.3f}" for x in means))


def flop(frame):
    """Its equivalence class, as `links` gives one."""
    import flopsearch

    marks, names = flopsearch.flop(((frame - frame.mean()) / frame.std()).to_numpy(), 2.0, restarts=20), list(frame)
    return {
        frozenset((names[i], names[j])): (names[i], names[j]) * (marks[i, j] == 1).item() for i, j in np.argwhere(marks)
    }


def links(graph):
    arcs, edges = sepset.equivalence_class(graph)
    return {frozenset(arc): arc for arc in arcs} | dict.fromkeys(edges, ())


def distance(one, other):
    return sum(one.get(pair) != other.get(pair) for pair in one.keys() | other.keys())


def gaussian(_):
    print_header("network", "rows", "SHD, sepset", "flopsearch", "time, sepset", "flopsearch", "ratio")
    cases = [(name, network, rows) for name, network in gaussians.public() for rows in (1000, 10_000)]
    cases += [("ecoli70", dict(gaussians.public())["ecoli70"], 1_000_000)]
    cases += [
        (f"random: {n} variables, degree {d}", gaussians.random(n, d, 1), 10_000)
        for n, d in ((200, 4), (50, 8), (25, 16))
    ]
    sepset.learn(drawn(cases[0][1], 100, 0))
    for name, network, rows in cases:
        results = []
        for frame in (drawn(network, rows, seed) for seed in DRAWS):
            (ours,), (model,) = timed(sepset.learn, [frame])
            (theirs,), (found,) = timed(flop, [frame])
            results.append([sepset.shd(model, network), distance(found, links(network)), ours, theirs])
        *distances, ours, theirs = np.mean(results, axis=0)
        print_row(
            name,
            f"{rows:,}",
            *(f"{x:.1f}" for x in distances),
            *map(seconds_text, (ours, theirs)),
            ratio_text(theirs / ours),
        )


def sachs(_):
    folder = DATA / "tables" / "sachs"
    lines = (folder / "sachs.2005.ground.truth.graph.txt").read_text().splitlines()
    consensus = [tuple(line.split(" -> ")) for line in lines if "->" in line]
    pairs = set(map(frozenset, consensus))
    print_header("Sachs", "search", "links", f"of the consensus's {len(pairs)}", "SHD")
    for kind in ("discrete", "continuous"):
        frame = pd.read_csv(folder / f"sachs.2005.{kind}.txt.gz", sep="\t")
        found = {"sepset": links(sepset.learn(frame)), "bnlearn `tabu`": links(bnlearn(frame, "tabu(x)")[1])}
        for search, each in (found | ({"flopsearch": flop(frame)} if kind == "continuous" else {})).items():
            print_row(kind, search, len(each), len(pairs & each.keys()), distance(each, links(consensus)))


def other_learning(paths):
    alarm = sepset.load(paths["alarm"])
    frame, gaps = drawn(alarm, 10_000, 0), drawn(alarm, 2000, 0, 0.1)
    measures = drawn(ecoli := dict(gaussians.public())["ecoli70"], 10_000, 0)
    mixed = pd.read_csv(next((DATA / "tables" / "sachs").glob("*mixed*")), sep="\t")
    climb = {"method": "hill-climb", "score": "bic"}
    print_header("work", "sepset", "bnlearn", "ratio")
    for work, table, call, peer in [
        ("`fit`, alarm", frame, lambda: sepset.fit(alarm, frame), "bn.fit(ours, x, method = 'bayes')"),
        ("`fit`, ecoli70", measures, lambda: sepset.fit(ecoli, measures), "bn.fit(ours, x)"),
        ("Chow-Liu, alarm", frame, lambda: sepset.learn(frame, method="chow-liu"), "bn.fit(cextend(chow.liu(x)), x)"),
        ("TAN, alarm", frame, lambda: sepset.learn(frame, method="tan", target="BP"), "bn.fit(tree.bayes(x, 'BP'), x)"),
        ("PC-stable, alarm", frame, lambda: sepset.learn(frame, method="pc"), "pc.stable(x)"),
        ("hill climbing, ecoli70", measures, lambda: sepset.learn(measures, **climb), "hc(x)"),
        ("hill climbing, mixed Sachs", mixed, lambda: sepset.learn(mixed, continuous="gaussian", **climb), "hc(x)"),
        ("structural EM, 2,000 rows of alarm", gaps, lambda: sepset.learn(gaps, **climb), "structural.em(x)"),
        (
            "20 resamples, alarm",
            frame,
            lambda: sepset.arc_confidence(frame, 20, **climb),
            "boot.strength(x, R = 20, algorithm = 'hc')",
        ),
    ]:
        ours, result = measured(call)
        theirs, _, _ = bnlearn(table, peer, ours=getattr(result, "arcs", ()))
        print_row(work, seconds_text(ours), seconds_text(theirs), ratio_text(theirs / ours))
    print_header("work without a peer", "time")
    binary, grid = drawn(sepset.load(paths["andes"]), 10_000, 0), drawn(ising(10), 10_000, 0)
    for work, call in [
        ("exact search, 20 variables of alarm", lambda: sepset.learn(frame.iloc[:, :20], method="exact")),
        ("exact search, 20 binary variables of andes", lambda: sepset.learn(binary.iloc[:, :20], method="exact")),
        ("the edges and factors of a 10 × 10 Ising model", lambda: sepset.learn(grid, method="markov")),
    ]:
        print_row(work, seconds_text(measured(call)[0]))


def ising(side):
    spins = {cell: sepset.Variable(f"s{cell[0]}_{cell[1]}", ["down", "up"]) for cell in np.ndindex(side, side)}
    pairs = [(spins[r, c], spins[near]) for r, c in spins for near in ((r, c + 1), (r + 1, c)) if near in spins]
    return sepset.MarkovNetwork([sepset.Factor(pair, np.exp([[0.3, -0.3], [-0.3, 0.3]])) for pair in pairs])
