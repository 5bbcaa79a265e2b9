"""What each endpoint answers. Names and states are text, which finds its label as on the command line."""

import contextlib
import functools
import itertools
import json
import math
from typing import Any

import numpy as np

from sepset.analysis.information import most_informative, value_of_information
from sepset.inference.evidence import Likelihood
from sepset.inference.queries import log_partition, log_probability, marginals, top_k, whole_number
from sepset.model.diagrams import Decision, InfluenceDiagram, Utility
from sepset.model.gaussian import LinearGaussian
from sepset.model.graph import outline
from sepset.model.labels import LabelIndex
from sepset.model.networks import BayesianNetwork
from sepset.model.noisy import NoisyMax
from sepset.plot.boxes import HEAD, ROW, boxes_of, network_for
from sepset.runtime.errors import DataError, TooLarge

_MOST_ROWS, _MOST_EXPLANATIONS = 200, 100


class Answers:
    def __init__(self, model: Any, time_limit: float, max_memory: float | None) -> None:
        self._model, self._graph = model, outline(model)
        self._limits: dict[str, Any] = {"time_limit": time_limit, "max_memory": max_memory}
        LabelIndex(map(str, self._graph.kinds), "as text, the nodes' names")
        for variable in model.scope:
            LabelIndex(map(str, variable.states), f"as text, the states of {variable.name!r}")
        self._cached = functools.lru_cache(8)(self._intervened)

    def model(self) -> dict[str, Any]:
        graph = self._graph
        nodes = [
            {
                "name": str(name),
                "title": graph.titles.get(name, str(name)),
                "kind": kind,
                "states": [] if kind == "utility" else list(map(str, self._model.states(name))),
            }
            for name, kind in graph.kinds.items()
        ]
        links = [list(map(str, link)) for link in graph.links]
        kind = "MarkovNetwork" if not graph.directed else type(self._model).__name__
        return {"name": self._model.name, "kind": kind, "nodes": nodes, "links": links}

    @functools.cached_property
    def layout(self) -> dict[str, Any]:
        boxes = boxes_of(self._model)
        corners, sizes = (boxes.layout.centres - boxes.sizes / 2).round(1).tolist(), boxes.sizes.round(1).tolist()
        entries = zip(boxes.titles, boxes.rows, corners, sizes, strict=True)
        return {
            "size": boxes.layout.size.tolist(),
            "head": HEAD,
            "row": ROW,
            "boxes": [{"title": title, "rows": rows, "box": corner + size} for title, rows, corner, size in entries],
            "lines": [line.round(1).tolist() for line in boxes.layout.lines],
        }

    def marginals(self, evidence: Any = None, do: Any = None, targets: Any = None) -> dict[str, Any]:
        network, findings, solution = self._case(evidence, do)
        found: Any = marginals(network, findings, network.variables if targets is None else targets, **self._limits)
        total = None
        with contextlib.suppress(TooLarge):
            total = float(log_probability(network, findings, method="exact", **self._limits)) if found.exact else None
        entries = {
            str(name): dict(zip(map(str, own), own.__array__().tolist(), strict=True))
            if own.variable.states
            else {"mean": own.mean, "std": own.std}
            for name, own in found.items()
        }
        value = {"expected_utility": solution.expected_utility} if solution else {}
        return {"marginals": entries, "exact": found.exact, "method": found.method, "log_probability": total, **value}

    def explanations(self, evidence: Any = None, do: Any = None, k: Any = 3, over: Any = None) -> dict[str, Any]:
        if whole_number(k, "k", least=1) > _MOST_EXPLANATIONS:
            raise DataError(f"k may be {_MOST_EXPLANATIONS} at most")
        network, findings, _ = self._case(evidence, do)
        entries = [
            {
                "assignment": {str(name): str(x) if network.states(name) else x for name, x in own.assignment.items()},
                "log_score": own.log_score,
            }
            for own in top_k(network, findings, k, over=over, **self._limits)
        ]
        total = None if network.continuous else log_partition(network, findings, method="exact", **self._limits)
        shares = (None if total is None else min(math.exp(own["log_score"] - total), 1.0) for own in entries)  # type: ignore[operator]
        return {"explanations": [own | {"probability": share} for own, share in zip(entries, shares, strict=True)]}

    def next(self, evidence: Any = None, do: Any = None, target: Any = None) -> dict[str, Any]:
        network, findings, solution = self._case(evidence, do)
        if target is not None:
            unit, found = "bits", most_informative(network, target, findings, **self._limits)
        elif solution:
            unit, found = "utility", value_of_information(self._model, None, findings, **self._limits)
        else:
            raise DataError("the request needs a target")
        return {"unit": unit, "observations": [{"variable": str(own.variable), "value": own.value} for own in found]}

    def table(self, variable: Any, start: Any = 0, evidence: Any = None) -> dict[str, Any]:
        """Some rows of a node's table, or of a decision's best rule."""
        name = next((own for own in self._graph.kinds if str(own) == variable), None)
        name, start = (
            self._model.variable(variable).name if name is None else name,
            whole_number(start, "start", least=0),
        )
        header, count, rows = self._rows(name, evidence)
        found = [
            [x if isinstance(x, float) else str(x) for x in row]
            for row in itertools.islice(rows, min(start, count), min(start, count) + _MOST_ROWS)
        ]
        return {"header": list(map(str, header)), "count": count, "start": start, "rows": found}

    def _rows(self, name: Any, evidence: Any) -> tuple[list[Any], int, Any]:
        if not self._graph.directed:
            factors = [own for own in self._model.factors if name in own.variables]
            rows: Any = (
                [", ".join(map(str, own.variables)), ", ".join(map(str, case)), float(value)]
                for own in factors
                for case, value in zip(_cases(own.scope), own.values.flat, strict=True)
            )
            return ["factor", "states", "value"], sum(own.values.size for own in factors), rows
        node = self._model.node(name)
        if isinstance(node, Decision):
            if (rule := self._case(evidence, None)[2].policy.get(name)) is None:
                return [name], 0, ()
            header = [*(own.name for own in rule.parents), "best", *(f"worth of {own}" for own in node.variable.states)]
            return (
                header,
                int((~rule.impossible).sum()),
                ([*map(str, case), str(best), *own] for case, best, own in rule.rows()),
            )
        if isinstance(node, NoisyMax):
            causes = ["leak", *(f"{own.name}={state}" for own in node.parents for state in own.states)]
            effects = itertools.chain([node.leak], *node.effects)
            return (
                ["cause", *node.variable.states],
                len(causes),
                ([a, *b.tolist()] for a, b in zip(causes, effects, strict=True)),
            )
        if isinstance(node, LinearGaussian):
            scope, last = node.switches, ["intercept", *(f"× {own.name}" for own in node.inputs), "variance"]
            values = np.concatenate([node.intercept[..., None], node.coefficients, node.variance[..., None]], axis=-1)
        else:
            utility = isinstance(node, Utility)
            scope, last, values = (
                node.parents,
                ["utility"] if utility else node.variable.states,
                node.values if utility else node.probabilities,
            )
        values = values.reshape(-1, len(last))
        rows = ([*case, *own.tolist()] for case, own in zip(_cases(scope), values, strict=True))
        return [*(own.name for own in scope), *last], len(values), rows

    def _case(self, evidence: Any, do: Any) -> tuple[Any, dict[Any, Any], Any]:
        if not all(isinstance(own, dict | None) for own in (evidence, do)):
            raise DataError('evidence and do must be objects, as in {"rain": "yes"}')
        findings = {name: _finding(value) for name, value in (evidence or {}).items()}
        if isinstance(self._model, InfluenceDiagram):
            network, solution = network_for(self._model, findings, do, **self._limits)
            return network, findings, solution
        return self._cached(json.dumps(do, sort_keys=True)) if do else self._model, findings, None

    def _intervened(self, settings: str) -> BayesianNetwork:
        """Kept, with its plans, for the clicks that follow."""
        network: BayesianNetwork = network_for(self._model, None, json.loads(settings))[0]
        return network


def _finding(value: Any) -> Any:
    if isinstance(value, list) and any(isinstance(own, list | dict) for own in value):
        raise DataError("a list in the evidence must hold only states")
    return set(value) if isinstance(value, list) else Likelihood(value) if isinstance(value, dict) else value


def _cases(scope: Any) -> Any:
    return itertools.product(*([str(state) for state in own.states] for own in scope))
