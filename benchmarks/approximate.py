"""Approximate answers: errors on the UAI instances and on planar grids, best assignments, and the speed of messages."""

import functools
import gzip
import math
import tempfile
import time
from pathlib import Path

import numpy as np
from commands import SEPSET, cost
from harness import DATA, isolated, once, print_header, print_row, ratio_text, seconds, seconds_text
from scipy import sparse
from scipy.sparse import linalg

import sepset
from sepset.formats import uai

BP = {"method": "belief-propagation"}


def instances(folder):
    for path in sorted((DATA / "uai" / folder).glob("*.evid")):
        stem = path.with_suffix("")
        yield stem, sepset.load(stem if stem.exists() else f"{stem}.gz"), sepset.load_evidence(path)


def hellinger(found, truth):
    return np.mean(
        [
            np.linalg.norm(np.sqrt(ours) - np.sqrt(theirs)) / math.sqrt(2)
            for ours, theirs in zip(found, truth, strict=True)
        ]
    )


def uai_errors(memory, limit):
    """A row for each instance. Published totals have six digits, so exact ones stand in for them."""
    for stem, model, evidence in instances("MAR_PR"):
        truth = uai.read_result(stem.with_suffix(".uai.MAR").read_text()).value
        total, row = sepset.log_partition(model, evidence), {"name": stem.stem}
        for name, options in {"BP": BP, "ours": {"max_memory": memory, "time_limit": limit, "seed": 0}}.items():
            first, posterior = once(lambda: sepset.marginals(model, evidence, model.variables, **options))  # noqa: B023
            second, found = once(lambda: sepset.log_partition(model, evidence, **options))  # noqa: B023
            row[name] = hellinger(map(np.asarray, posterior.values()), truth), abs(found - total)
            row[name, "converged"] = posterior.diagnostics.get("converged")
        holds = found.lower - 1e-9 <= total <= found.upper + 1e-9
        yield row | {
            "exact": posterior.exact + found.exact,
            "holds": holds,
            "seconds": max(first, second),
            "found": (posterior, found),
        }


def anytime(_):
    print_header("tables, time", "exact answers", "Hellinger", "BP", "ln Z", "BP", "bounds that hold", "longest")
    for memory, limit in ((16e6, 20), (1e5, 2)):
        rows = list(uai_errors(memory, limit))
        for kept, note in ((rows, ""), ([row for row in rows if row["BP", "converged"]], ", where BP converges")):
            means = [f"{np.mean([row[name][at] for row in kept]):.2g}" for at in range(2) for name in ("ours", "BP")]
            counts = (
                f"{sum(row[key] for row in kept)} of {each * len(kept)}" for key, each in (("exact", 2), ("holds", 1))
            )
            print_row(
                f"{memory / 1e6:g} MB, {limit} s{note}",
                next(counts),
                *means,
                next(counts),
                seconds_text(max(row["seconds"] for row in kept)),
            )


def kac_ward(grid):
    """ln Z of an Ising grid without fields, from a determinant over its directed edges."""
    (pairs, couplings), columns = grid.pairs(), grid.shape[1]
    tails, heads = np.concatenate([pairs, pairs[:, ::-1]]).T
    ways = (heads % columns - tails % columns) + 1j * (heads // columns - tails // columns)
    ends = (sparse.csr_array((np.ones(len(own)), (np.arange(len(own)), own))) for own in (heads, tails))
    first, second = (next(ends) @ next(ends).T).nonzero()
    first, second = (own[heads[second] != tails[first]] for own in (first, second))
    steps = np.tanh(np.tile(couplings, 2))[second] * np.exp(0.5j * np.angle(ways[second] / ways[first]))
    factors = linalg.splu(sparse.eye_array(len(ways), format="csc") - sparse.csc_array((steps, (first, second))))
    return (
        len(grid.variables) * math.log(2)
        + np.log(np.cosh(couplings)).sum()
        + np.log(abs(factors.U.diagonal())).sum() / 2
    )


def planar_grids(side):
    generator, fields = np.random.default_rng(1), np.zeros((side, side))
    kinds = {
        "0.44, the critical point": lambda shape: np.full(shape, 0.44),
        "uniform on [0, 1]": lambda shape: generator.uniform(0, 1, shape),
        "uniform on [-0.5, 0.5]": lambda shape: generator.uniform(-0.5, 0.5, shape),
        "±1": lambda shape: generator.choice([-1.0, 1.0], shape),
        "standard normal": lambda shape: generator.normal(size=shape),
        "uniform on [-3, 3]": lambda shape: generator.uniform(-3, 3, shape),
    }
    return {
        name: sepset.ising_grid(fields, draw((side, side - 1)), draw((side - 1, side))) for name, draw in kinds.items()
    }


def planar(_):
    assert all(abs(kac_ward(grid) - sepset.log_partition(grid)) < 1e-6 for grid in planar_grids(8).values())
    print_header("couplings", "error", "its own estimate", "BP's error", "lower bound", "upper bound", "time", "method")
    for name, grid in planar_grids(60).items():
        taken, found = once(lambda grid=grid: sepset.log_partition(grid, time_limit=20, max_memory=16e6, seed=0))
        total, rough = kac_ward(grid), sepset.log_partition(grid, **BP)
        errors = f"{abs(found - total):.2g}", f"{found.error:.2g}", f"{abs(rough - total):.1f}"
        print_row(
            name,
            *errors,
            *(f"{bound - total:+.0f}" for bound in (found.lower, found.upper)),
            seconds_text(taken),
            found.method,
        )


def toulbar(path, limit, eliminated=None):
    import pytoulbar2

    solver = pytoulbar2.CFN(resolution=7)
    if eliminated:  # variables with up to so many neighbours, before its search
        solver.Option.elimDegree_preprocessing = eliminated
    solver.Read(path)
    start = time.perf_counter()
    found = solver.Solve(timeLimit=limit)
    return found and found[0], time.perf_counter() - start


def assignments(_):
    """Both sides' assignments are scored by sepset. toulbar2 reads the evidence from beside the model."""
    print_header("instance", "ln score", "gap", "time", "toulbar2's score", "its time")
    for stem, model, evidence in instances("MAP"):
        with tempfile.TemporaryDirectory() as folder:
            content = stem.read_bytes() if stem.exists() else gzip.decompress(Path(f"{stem}.gz").read_bytes())
            (path := Path(folder, "model.uai")).write_bytes(content)
            Path(f"{path}.evid").write_bytes(Path(f"{stem}.evid").read_bytes())
            (states, theirs), _ = isolated(toulbar, str(path), 10)
        taken, found = once(lambda: sepset.most_probable(model, evidence, time_limit=10, seed=0))  # noqa: B023
        assert all(states[name] == state for name, state in evidence.items())
        ours, other = (
            sepset.log_partition(model, own) for own in (found.assignment | evidence, dict(enumerate(states)))
        )
        assert abs(ours - found.log_score) < 1e-6
        print_row(
            stem.stem, f"{ours:.3f}", f"{found.gap:.2g}", seconds_text(taken), f"{other:.3f}", seconds_text(theirs)
        )


def pgmax_sweeps(graph, count):
    """Compiled, in its own single precision. Returns the seconds of a sweep, and the marginals."""
    import jax.extend
    from pgmax import fgraph, fgroup, infer, vgroup

    jax.lib.xla_bridge = jax.extend.backend  # PGMax asks for the platform by a name that JAX has dropped
    variables = vgroup.NDVarArray(num_states=graph.cards, shape=graph.cards.shape)
    peer, shapes = fgraph.FactorGraph(variable_groups=variables), {}
    for scope, logs in zip(
        np.split(graph.scopes, graph.first_slot[1:-1]), np.split(graph.logs, graph.first_cell[1:-1]), strict=True
    ):
        shapes.setdefault(tuple(graph.cards[scope]), []).append(([variables[int(own)] for own in scope], logs))
    for shape, members in shapes.items():
        scopes, logs = zip(*members, strict=True)
        possible = (np.array(logs) > -np.inf).any(axis=0)
        cases = np.array(list(np.ndindex(shape)))[possible]
        peer.add_factors(fgroup.EnumFactorGroup(scopes, cases, np.maximum(np.array(logs)[:, possible], -200)))
    own = np.zeros((len(graph.cards), graph.cards.max()))
    own[np.arange(own.shape[1]) < graph.cards[:, None]] = graph.own
    solver = infer.build_inferer(peer.bp_state, backend="bp")
    start = solver.init(evidence_updates={variables: own})
    run = jax.jit(lambda arrays: solver.run(arrays, num_iters=count, damping=0.5, temperature=1.0))
    taken, arrays = seconds(lambda: jax.block_until_ready(run(start)))
    found = np.array(infer.get_marginals(solver.get_beliefs(arrays))[variables])
    return taken / count, found[np.arange(own.shape[1]) < graph.cards[:, None]]


def graph_of(model, evidence):
    from sepset.inference.approximate.reduction import reduced
    from sepset.inference.exact.planner import Limits
    from sepset.inference.exact.simplify import TOTAL
    from sepset.inference.queries import request_for

    engine, request, findings = request_for(model, TOTAL, (), evidence, Limits())
    return reduced(engine.flat, engine.question(request), findings).graph


def our_sweeps(graph, count):
    from sepset.inference.approximate.belief_propagation import Propagation

    propagation = Propagation(graph)

    def run():
        stop = propagation.sweeps + count
        while propagation.sweeps < stop:
            propagation.sweep(stop - propagation.sweeps, tolerance=-1.0)
        return propagation

    return run


def messages(_):
    """Both sides get the graph with its evidence taken out, and send every message in each sweep."""
    generator = np.random.default_rng(0)
    models = {
        f"Ising {side} × {side}": (sepset.ising_grid(generator.normal(size=(side, side)), 0.3), {})
        for side in (30, 300)
    }
    models["Potts 100 × 100, 8 states"] = sepset.potts_grid(generator.normal(size=(100, 100, 8)), 0.5), {}
    models |= {stem.stem: (model, evidence) for stem, model, evidence in instances("MAR_PR")}
    print_header("model", "a sweep", "PGMax", "ratio", "largest difference")
    for name, (model, evidence) in models.items():
        graph, count = graph_of(model, evidence), 50 if "×" in name else 500
        (taken, found), (theirs, marginals) = seconds(our_sweeps(graph, count), 0.3), pgmax_sweeps(graph, count)
        difference = (
            f"{abs(found.estimate().probabilities - marginals).max():.0e}" if found.change < 1e-6 else "unsettled"
        )
        print_row(
            name, seconds_text(taken / count), seconds_text(theirs), ratio_text(theirs * count / taken), difference
        )


def samplers(paths):
    """Effective samples are p(1 - p) over the mean squared error, both summed over all states, in runs of half a
    second."""
    import pyagrum

    peers = [
        "GibbsSampling",
        "WeightedSampling",
        "ImportanceSampling",
        "LoopyWeightedSampling",
        "LoopyImportanceSampling",
    ]
    methods = ["gibbs", "likelihood-weighting", "importance"]
    print_header("network", *methods, "pyAgrum's Gibbs", "its best", "ratios")
    for name in ("alarm", "hepar2", "andes"):
        model, theirs = sepset.load(paths[name]), pyagrum.loadBN(str(paths[name]))
        row = sepset.sample(model, 1, seed=0).iloc[0]
        evidence = {own: row[own] for own in model.variables if not model.children(own)}
        exact = sepset.marginals(model, evidence)
        truth = np.concatenate(list(exact.values()))

        def ours(method, seed):
            try:
                found = sepset.marginals(model, evidence, method=method, time_limit=0.5, seed=seed)  # noqa: B023
            except sepset.Unreliable as error:
                found = error.result
            return np.concatenate(list(found.values()))

        def peer(kind, seed):
            pyagrum.initRandom(seed + 1)
            engine = getattr(pyagrum, kind)(theirs)  # noqa: B023
            engine.setEvidence(evidence)  # noqa: B023
            engine.setEpsilon(0.0), engine.setMinEpsilonRate(0.0), engine.setMaxIter(10**9), engine.setMaxTime(0.5)
            engine.makeInference()
            return np.concatenate([engine.posterior(own).toarray() for own in exact])  # noqa: B023

        def rate(run, kind, truth=truth):
            run(kind, 99)
            times, found = zip(*(once(lambda seed=seed: run(kind, seed)) for seed in range(4)), strict=True)
            return (truth * (1 - truth)).sum() / np.mean(((np.array(found) - truth) ** 2).sum(axis=1)) / np.mean(times)

        mine, other = [rate(ours, method) for method in methods], {kind: rate(peer, kind) for kind in peers}
        best = max(other, key=other.get)
        ratios = f"{ratio_text(mine[0] / other[peers[0]])}; {ratio_text(max(mine) / other[best])}"
        print_row(name, *(f"{own:,.0f}" for own in (*mine, other[peers[0]])), f"{other[best]:,.0f} ({best})", ratios)


def limits(_):
    """The time taken over the limit, where no exact answer is in reach; and whole commands."""
    generator, cases = np.random.default_rng(0), {}
    for side, limit in ((60, 0.2), (200, 1), (200, 5), (1000, 5)):
        grid = sepset.ising_grid(generator.normal(size=(side, side)), generator.normal(size=(side, side - 1)), 0.5)
        cases[f"Ising {side} × {side}", limit] = grid, {}, None
    for folder, wanted in (("MAP", ("ObjectDetection_17", "wcsp_15")), ("MMAP", ("Grids_27", "wcsp_15"))):
        for stem, model, evidence in instances(folder):
            if stem.stem in wanted:
                over = sepset.load_query(f"{stem}.query") if folder == "MMAP" else None
                cases[f"{stem.stem} of {folder}", 2] = model, evidence, over
    print_header("model", "limit", "`marginals`", "`log_partition`", "`most_probable`")
    for (name, limit), (model, evidence, over) in cases.items():
        calls = [(sepset.marginals, {}), (sepset.log_partition, {}), (sepset.most_probable, {"over": over})]
        times = [once(functools.partial(ask, model, evidence, time_limit=limit, **own))[0] for ask, own in calls]
        print_row(name, f"{limit} s", *(f"{own / limit:.2f}" for own in times))
    print_header("command", "time", "peak memory")
    with tempfile.TemporaryDirectory() as folder:
        sepset.save(planar_grids(60)["±1"], path := Path(folder, "grid.json"))
        for work in ("with nothing compiled yet", "later"):
            found = cost(*SEPSET, "query", path, "--time-limit", "2", SEPSET_CACHE_DIR=str(Path(folder, "cache")))
            print_row(f"`query --time-limit 2`, 60 × 60, {work}", *found)
