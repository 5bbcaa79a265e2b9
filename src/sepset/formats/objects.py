"""Models to and from the objects of NetworkX, pgmpy and pyAgrum. Each is imported only to make its own."""

import importlib
import itertools
from typing import Any

import numpy as np

from sepset.formats import native
from sepset.formats.spelling import XML_TEXT, check_kind, named_nodes, spelt, table_of
from sepset.model.diagrams import Decision, InfluenceDiagram, Utility
from sepset.model.factor import Factor
from sepset.model.gaussian import LinearGaussian
from sepset.model.graph import outline
from sepset.model.networks import BayesianNetwork, MarkovNetwork
from sepset.model.nodes import Table
from sepset.model.variable import Continuous, Variable
from sepset.runtime.errors import ModelError, listing, warn

_UNIT_LAYOUT = 10  # NetworkX's layouts reach about 1, and files hold whole pixels


def to_networkx(model: Any) -> Any:
    """A node's attributes are its entries in the native format, its `title` and its `pos`. Factors are the graph's."""
    check_kind(model, "NetworkX", "BayesianNetwork", "MarkovNetwork", "InfluenceDiagram", continuous=True)
    networkx, shape, document = importlib.import_module("networkx"), outline(model), native.document_of(model)
    graph = (networkx.DiGraph if shape.directed else networkx.Graph)(name=model.name)
    for entry in [*document["variables"], *document.get("nodes", ()), *document.get("utilities", ())]:
        graph.add_node(entry.pop("name" if "name" in entry else "variable"), **entry)
    graph.graph |= {"factors": document["factors"]} if "factors" in document else {}
    graph.add_edges_from(shape.links)
    networkx.set_node_attributes(graph, dict(shape.titles), "title")
    networkx.set_node_attributes(graph, {name: (x, -y) for name, (x, y) in shape.places.items()}, "pos")
    return graph


def from_networkx(graph: Any) -> Any:
    """From attributes as `to_networkx` sets them. A node needs no `type` if it is a table, and no `parents` if it has
    one."""
    document: dict[str, Any] = {"name": graph.name, "variables": [], "nodes": [], "utilities": []}
    for name, own in graph.nodes.items():
        parents = list(graph.predecessors(name)) if graph.is_directed() else []
        if set(own.get("parents", parents[:1])) != set(parents):
            raise ModelError(
                f"{name!r} needs its arcs, from {listing(parents)}, as its 'parents', in its table's order"
            )
        entry = {"type": "table", "parents": parents, **own, "name": name, "variable": name}
        entry |= {key: np.ravel(entry[key]) for key in ("probabilities", "values") if key in entry}
        for key in ["utilities"] if "values" in own else ["variables", "nodes"]:
            document[key].append(entry)
    decides = document["utilities"] or any(entry["type"] == "decision" for entry in document["nodes"])
    document["kind"] = (
        ("InfluenceDiagram" if decides else "BayesianNetwork") if graph.is_directed() else "MarkovNetwork"
    )
    model = native.network_in(document | {"factors": graph.graph.get("factors")})
    if not graph.is_directed() and (odd := {*map(frozenset, graph.edges)} ^ {*map(frozenset, outline(model).links)}):
        raise ModelError(f"the edges and the graph's 'factors' disagree on {listing(map(tuple, odd))}")
    places = {name: (own[0], -own[1]) for name, own in graph.nodes("pos") if own is not None}
    if 0 < (reach := max((abs(x) for own in places.values() for x in own), default=0)) < _UNIT_LAYOUT:
        places = {name: tuple(x / reach * 150 * len(places) ** 0.5 for x in own) for name, own in places.items()}
    return model.with_drawing({name: own for name, own in graph.nodes("title") if own}, places)


def to_pgmpy(model: Any) -> Any:
    """A discrete or a linear Gaussian Bayesian network, or a Markov network."""
    check_kind(model, "pgmpy", "BayesianNetwork", "MarkovNetwork", continuous=True)
    if 0 < len(model.continuous) < len(model.variables):
        raise ModelError("pgmpy cannot hold a network with both discrete and continuous variables")
    models, discrete = (importlib.import_module(f"pgmpy.{own}") for own in ("models", "factors.discrete"))
    states, shape = {variable.name: list(variable.states) for variable in model.scope}, outline(model)
    kind = "LinearGaussianBayesian" if model.continuous else "DiscreteBayesian" if shape.directed else "DiscreteMarkov"
    peer = getattr(models, f"{kind}Network")()
    peer.add_nodes_from(model.variables)
    peer.add_edges_from(shape.links)
    for factor in () if shape.directed else model.factors:
        names = {name: states[name] for name in factor.variables}
        peer.add_factors(discrete.DiscreteFactor(list(names), factor.values.shape, factor.values.copy(), names))
    for name, node in named_nodes(model).items() if shape.directed else ():
        parents = [parent.name for parent in node.parents]
        if isinstance(node, LinearGaussian):
            slopes, spread = [float(node.intercept), *node.coefficients.tolist()], float(node.variance) ** 0.5
            peer.add_cpds(
                importlib.import_module("pgmpy.factors.continuous").LinearGaussianCPD(name, slopes, spread, parents)
            )
            continue
        table, names = table_of(node, "pgmpy"), {own: states[own] for own in (name, *parents)}
        rows = table.reshape(-1, table.shape[-1]).T.copy()
        peer.add_cpds(discrete.TabularCPD(name, len(rows), rows, parents or None, table.shape[:-1] or None, names))
    return peer


def from_pgmpy(peer: Any) -> Any:
    kinds = {kind.__name__ for kind in type(peer).__mro__}
    if "DiscreteMarkovNetwork" in kinds:
        factors = [Factor(_pgmpy_scope(own), np.asarray(own.values)) for own in peer.get_factors()]
        variables = {variable.name: variable for factor in factors for variable in factor.scope}
        _refuse_lacking([name for name in peer.nodes if name not in variables])
        return MarkovNetwork(factors, map(variables.__getitem__, peer.nodes))
    if not kinds & {"DiscreteBayesianNetwork", "LinearGaussianBayesianNetwork"}:
        raise ModelError(
            f"pgmpy's {type(peer).__name__} is not supported: only its discrete and linear Gaussian networks"
        )
    nodes: dict[Any, Any] = {}
    for own in peer.get_cpds():
        if hasattr(own, "beta"):
            slopes = dict(zip(map(Continuous, own.evidence), own.beta[1:], strict=True))
            nodes[own.variable] = LinearGaussian(Continuous(own.variable), own.beta[0], own.std**2, slopes)
        else:
            variable, *parents = _pgmpy_scope(own)
            nodes[own.variable] = Table(variable, np.moveaxis(np.asarray(own.values), 0, -1), parents)
    _refuse_lacking([name for name in peer.nodes if name not in nodes])
    network = BayesianNetwork(map(nodes.__getitem__, peer.nodes))
    if odd := set(peer.edges) ^ set(network.arcs):
        raise ModelError(f"the arcs and the tables disagree on {listing(odd)}")
    return network


def to_pyagrum(model: Any) -> Any:
    """A Bayesian network, an influence diagram or a Markov random field. Its labels are text."""
    check_kind(model, "pyAgrum", "BayesianNetwork", "MarkovNetwork", "InfluenceDiagram")
    gum, shape = importlib.import_module("pyagrum"), outline(model)
    spelt(shape.kinds, "the names of the nodes", "pyAgrum", XML_TEXT)
    if isinstance(model, InfluenceDiagram):
        peer = importlib.import_module("pyagrum.influence_diagram").InfluenceDiagram()
        pairs = itertools.pairwise(model.decisions)
        if any(not {earlier, *model.parents(earlier)} <= {*model.parents(later)} for earlier, later in pairs):
            warn("pyAgrum's decisions know only their parents; for the same policy, use its addNoForgettingAssumption")
    else:
        peer = (
            gum.BayesNet(model.name)
            if shape.directed
            else importlib.import_module("pyagrum.markov_random_field").MarkovRandomField()
        )
    for name, kind in shape.kinds.items():
        states = spelt(
            ["0"] if kind == "utility" else model.states(name), f"the states of {name!r}", "pyAgrum", XML_TEXT
        )
        variable = gum.LabelizedVariable(str(name), shape.titles.get(name, str(name)), states)
        getattr(peer, {"decision": "addDecisionNode", "utility": "addUtilityNode"}.get(kind, "add"))(variable)

    def fill(tensor: Any, names: list[Any], values: Any) -> None:
        axes = list(map(str, names))
        tensor.fillWith(values.transpose([axes.index(own) for own in reversed(tensor.names)]).ravel().tolist())

    if not shape.directed:
        merged: dict[frozenset[Any], Factor] = {}  # it takes one factor for each scope
        for factor in model.factors:
            scope = frozenset(factor.variables)
            merged[scope] = merged[scope] * factor if scope in merged else factor
        if frozenset() in merged:
            raise ModelError("pyAgrum cannot hold a factor over no variables")
        for factor in merged.values():
            peer.addFactor(list(map(str, factor.variables)))
            fill(peer.factor(list(map(str, factor.variables))), list(factor.variables), factor.values)
        return peer
    for parent, child in shape.links:
        peer.addArc(str(parent), str(child))
    for name, node in named_nodes(model).items():
        if isinstance(node, Utility):
            fill(peer.utility(str(name)), [*model.parents(name), name], node.values[..., None])
        elif not isinstance(node, Decision):
            fill(peer.cpt(str(name)), [*model.parents(name), name], table_of(node, "pyAgrum"))
    return peer


def from_pyagrum(peer: Any) -> Any:
    if (kind := type(peer).__name__) not in ("BayesNet", "InfluenceDiagram", "MarkovRandomField"):
        raise ModelError(f"pyAgrum's {kind} is not supported: only BayesNet, InfluenceDiagram and MarkovRandomField")
    theirs = {number: peer.variable(number) for number in sorted(peer.nodes())}
    variables = {own.name(): Variable(own.name(), own.labels()) for own in theirs.values()}

    def arranged(tensor: Any, last: str | None = None) -> tuple[list[Variable], Any]:
        names = sorted(tensor.names, key=lambda own: own == last)
        return [variables[own] for own in names], tensor.toarray().transpose(
            [tensor.names[::-1].index(own) for own in names]
        )

    if kind == "MarkovRandomField":
        model: Any = MarkovNetwork([Factor(*arranged(peer.factor(own))) for own in peer.factors()], variables.values())
    else:
        nodes: list[Any] = []
        for number, own in theirs.items():
            if kind == "InfluenceDiagram" and peer.isDecisionNode(number):
                nodes.append(
                    Decision(
                        variables[own.name()], [variables[theirs[at].name()] for at in sorted(peer.parents(number))]
                    )
                )
                continue
            utility = kind == "InfluenceDiagram" and peer.isUtilityNode(number)
            (*parents, variable), values = arranged((peer.utility if utility else peer.cpt)(number), own.name())
            nodes.append(Utility(own.name(), values[..., 0], parents) if utility else Table(variable, values, parents))
        model = (InfluenceDiagram if kind == "InfluenceDiagram" else BayesianNetwork)(nodes)
    return model.with_drawing(
        {own.name(): own.description() for own in theirs.values() if own.description() not in ("", own.name())}
    )


def _pgmpy_scope(factor: Any) -> list[Variable]:
    return [Variable(name, factor.state_names[name]) for name in factor.variables]


def _refuse_lacking(names: list[Any]) -> None:
    if names:
        raise ModelError(f"{listing(names)} has no table; for the structure alone, give fit the arcs")
