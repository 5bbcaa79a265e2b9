"""The public Gaussian networks, and random ones, as sepset models."""

import json

import numpy as np
from harness import DATA

import sepset


def public():
    for path in sorted((DATA / "networks" / "gaussian").glob("*.json")):
        nodes = []
        for name, node in json.loads(path.read_text())["cpds"].items():
            slopes = {sepset.Continuous(parent): node["coefficients"][parent][0] for parent in node["parents"]}
            intercept = node["coefficients"]["(Intercept)"][0]
            nodes.append(sepset.LinearGaussian(sepset.Continuous(name), intercept, node["variance"][0], slopes))
        yield path.stem, sepset.BayesianNetwork(nodes)


def random(count, degree, seed):
    """Erdős and Rényi's graph, with weights of either sign from 0.25 to 1, and variances from 0.5 to 2."""
    rng = np.random.default_rng(seed)
    variables, nodes = [sepset.Continuous(f"x{number}") for number in rng.permutation(count)], []
    for place, variable in enumerate(variables):
        parents = [parent for parent in variables[:place] if rng.random() < degree / (count - 1)]
        slopes = {parent: rng.choice([-1, 1]) * rng.uniform(0.25, 1) for parent in parents}
        nodes.append(sepset.LinearGaussian(variable, 0, rng.uniform(0.5, 2), slopes))
    return sepset.BayesianNetwork(nodes)
