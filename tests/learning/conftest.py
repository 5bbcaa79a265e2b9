import numpy as np
import pytest

import sepset


@pytest.fixture(scope="session")
def network():
    """Nine variables with strong tables, colliders, and arcs whose direction no data can tell."""
    rng = np.random.default_rng(3)
    parents = {"a": "", "b": "a", "c": "a", "d": "bc", "e": "d", "f": "", "g": "ef", "h": "g", "i": ""}
    variables = {name: sepset.Variable(name, ["lo", "mid", "hi"][: 2 + (name in "bdg")]) for name in parents}
    nodes = []
    for name, variable in variables.items():
        own = [variables[parent] for parent in parents[name]]
        table = rng.uniform(0.5, 1, [*map(len, own), len(variable)])
        for cell in np.ndindex(table.shape[:-1]):
            table[(*cell, min(sum(cell), len(variable) - 1))] += 3 * bool(own)
        nodes.append(sepset.Table(variable, table / table.sum(axis=-1, keepdims=True), own))
    return sepset.BayesianNetwork(nodes)


@pytest.fixture(scope="session")
def rows(network):
    return sepset.sample(network, 6000, seed=0)


@pytest.fixture(scope="session")
def mixed():
    kind, size = sepset.Variable("kind", ["p", "q"]), sepset.Variable("size", ["s", "m", "l"])
    x, y, z = map(sepset.Continuous, "xyz")
    return sepset.BayesianNetwork(
        [
            sepset.Table(kind, [0.4, 0.6]),
            sepset.Table(size, [[0.6, 0.3, 0.1], [0.1, 0.3, 0.6]], [kind]),
            sepset.LinearGaussian(x, [0, 3], [1, 2], switches=[kind]),
            sepset.LinearGaussian(y, [1, 2, -1], 0.5, {x: [1, 2, 0.3]}, [size]),
            sepset.LinearGaussian(z, 10, 1, {y: 2}),
        ]
    )


@pytest.fixture(scope="session")
def with_gaps():
    return lambda frame, share: frame.mask(np.random.default_rng(1).random(frame.shape) < share)
