"""A network with continuous variables as a discrete network, and the flat arrays of its other nodes."""

from typing import NamedTuple

import numpy as np

from sepset.inference.exact.engine import Engine, engine_of
from sepset.model.gaussian import LinearGaussian
from sepset.model.networks import BayesianNetwork, Network
from sepset.runtime.arrays import Floats, Ints, starts_of


class FlatGaussian(NamedTuple):
    """Each of the two kinds of variable is numbered on its own, in the model's order."""

    order: Ints  # parents first
    first_input: Ints
    inputs: Ints
    first_switch: Ints
    switches: Ints
    cards: Ints  # of the discrete variables
    first_parameter: Ints
    parameters: Floats  # for each node and each cell of its switches: coefficients, intercept, standard deviation


class Split(NamedTuple):
    discrete: BayesianNetwork | None
    engine: Engine | None  # of the discrete network
    flat: FlatGaussian
    slots: dict[int, int]  # each variable's number among those of its kind

    def inputs(self, node: int) -> list[int]:
        return self.flat.inputs[self.flat.first_input[node] : self.flat.first_input[node + 1]].tolist()

    def switches(self, node: int) -> list[int]:
        return self.flat.switches[self.flat.first_switch[node] : self.flat.first_switch[node + 1]].tolist()


def split_of(model: Network) -> Split:
    if "gaussian" not in model.derived:
        assert isinstance(model, BayesianNetwork)
        model.derived["gaussian"] = _split(model)
    return model.derived["gaussian"]


def parameter_rows(node: LinearGaussian) -> Floats:
    """A row for each cell of its switches."""
    slopes = node.coefficients.reshape(node.intercept.size, len(node.inputs))
    return np.column_stack([slopes, node.intercept.ravel(), np.sqrt(node.variance.ravel())])


def _split(model: BayesianNetwork) -> Split:
    discrete = [position for position, variable in enumerate(model.scope) if variable.states]
    slots = {position: slot for kind in (discrete, model.continuous) for slot, position in enumerate(kind)}
    nodes = [node for node in model.nodes if isinstance(node, LinearGaussian)]
    inputs = [[slots[model.index.exact[parent.name]] for parent in node.inputs] for node in nodes]
    switches = [[slots[model.index.exact[parent.name]] for parent in node.switches] for node in nodes]
    parameters = list(map(parameter_rows, nodes))
    flat = FlatGaussian(
        order=np.array([slots[at] for at in model.topological_order if not model.scope[at].states], np.int64),
        first_input=starts_of(map(len, inputs)),
        inputs=np.array([slot for listed in inputs for slot in listed], np.int64),
        first_switch=starts_of(map(len, switches)),
        switches=np.array([slot for listed in switches for slot in listed], np.int64),
        cards=np.array([len(model.scope[position]) for position in discrete], np.int64),
        first_parameter=starts_of(each.size for each in parameters),
        parameters=np.concatenate([[], *parameters], axis=None),
    )
    network = BayesianNetwork([model.nodes[at] for at in discrete]) if discrete else None
    return Split(network, engine_of(network) if network else None, flat, slots)
