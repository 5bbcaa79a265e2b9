"""What to find out next: by what it adds to the expected utility, or by what it says of a target."""

import math
import numbers
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from sepset.analysis.diagrams import open_decisions, solved, turns_of
from sepset.inference.evidence import Evidence, findings_in
from sepset.inference.exact.planner import checked_limits
from sepset.inference.queries import marginals
from sepset.model.diagrams import InfluenceDiagram, checked_diagram
from sepset.model.graph import descendants
from sepset.model.networks import Names, Network, checked_network
from sepset.model.nodes import Node
from sepset.model.variable import Name
from sepset.runtime.arrays import Floats, starts_of
from sepset.runtime.errors import DataError
from sepset.runtime.progress import Progress

_ROUNDING = 1e-12


class Observation(NamedTuple):
    """`value` is in utility, or in bits; `net` is that less the cost."""

    variable: Any
    value: float
    cost: float
    net: float


def value_of_information(
    diagram: InfluenceDiagram,
    candidates: Any = None,
    evidence: Evidence | None = None,
    *,
    before: Name | None = None,
    costs: Mapping[Any, float] | None = None,
    order: Names | None = None,
    max_memory: float | None = None,
    time_limit: float | None = None,
) -> list[Observation]:
    """What it is worth to see each candidate, best first: a chance variable, a tuple of them, or the node of a new
    test.

    It is seen `before` a decision, or else as early as it can be. By default each chance variable is a candidate.
    """
    limits, turns = checked_limits(max_memory, time_limit), turns_of(checked_diagram(diagram), order)
    base, free = solved(diagram, evidence, turns, {}, limits).expected_utility, open_decisions(diagram, evidence, turns)
    if before is not None and diagram.position(before) not in free:
        raise DataError(f"before must name a decision that is open, not {before!r}")
    listed = candidates is not None
    if not listed:
        given = findings_in(diagram, evidence)
        candidates = [name for at, name in enumerate(diagram.variables) if at not in turns and at not in given]
    candidates = [candidates] if isinstance(candidates, str | int | Node) else list(candidates)
    values: dict[Any, float] = {}
    with Progress("Valuing", len(candidates)) as progress:
        for candidate in candidates:
            own = diagram
            if isinstance(candidate, Node):
                own, candidate = InfluenceDiagram([*own.nodes, candidate, *own.utilities]), candidate.variable.name
            places = own.positions(candidate)
            if decided := set(places) & set(turns):
                raise DataError(f"{own.variables[decided.pop()]!r} is a decision, not a finding")
            seen = _earliest(own, places, free, None if before is None else own.position(before))
            if before is not None and len(seen) < len(places):
                if not listed:
                    continue
                raise DataError(f"{candidate!r} depends on {before!r} or a later decision, so cannot be seen before it")
            gain = solved(own, evidence, turns, seen, limits).expected_utility - base if seen else 0.0
            name = tuple(own.variables[at] for at in places) if len(places) != 1 else own.variables[places[0]]
            if name in values:
                raise DataError(f"two candidates are named {name!r}")
            values[name] = gain if gain > _ROUNDING * abs(base) else 0.0
            progress.advance(1)
    return _ranked(diagram, values, costs)


def most_informative(
    model: Network,
    target: Name,
    evidence: Evidence | None = None,
    candidates: Names | None = None,
    *,
    costs: Mapping[Any, float] | None = None,
    max_memory: float | None = None,
    time_limit: float | None = None,
) -> list[Observation]:
    """The candidates by their mutual information with the target, in bits and less their costs, best first.

    By default they are the discrete variables without a finding. It takes a pass for each of the target's states.
    """
    variable, given = checked_network(model).variable(target), findings_in(model, evidence)
    at, options = model.position(target), {"max_memory": max_memory, "time_limit": time_limit, "method": "exact"}
    if candidates is None:
        places = [own for own, other in enumerate(model.scope) if other.states and own not in given and own != at]
    else:
        places = list(model.positions(candidates))
    if odd := [model.variables[own] for own in (at, *places) if not model.scope[own].states]:
        raise DataError(f"{odd[0]!r} is continuous; mutual information is found between discrete variables")
    if at in places:
        raise DataError(f"the target {variable.name!r} cannot be a candidate too")
    names, others = [model.variables[own] for own in places], {model.variables[own]: x for own, x in given.items()}

    def posteriors(findings: Evidence | None) -> Floats:
        return marginals(model, findings, [variable.name, *names], **options).end_to_end()  # type: ignore[arg-type]

    whole = posteriors(evidence)
    shares, rest, bits = whole[: len(variable)], whole.copy(), np.zeros(len(whole))
    for state in np.argsort(shares).tolist():
        if shares[state]:
            # The likeliest state comes last, and is what the others leave.
            last = state == np.argsort(shares)[-1]
            part = rest if last else shares[state] * posteriors(others | {variable.name: variable.states[state]})
            seen = (part > 0) & (whole > 0)
            bits[seen] += part[seen] * (np.log2(part[seen]) - np.log2(whole[seen]) - math.log2(shares[state]))
            rest = rest - part
    sums = np.add.reduceat(bits, starts_of(len(model.scope[own]) for own in (at, *places))[:-1])[1:]
    return _ranked(model, dict(zip(names, np.where(sums > 1e-14, sums, 0.0).tolist(), strict=True)), costs)


def _earliest(diagram: InfluenceDiagram, places: Iterable[int], turns: list[int], before: int | None) -> dict[int, int]:
    """The decision at which each variable is seen, for those that one can be."""
    seen, affected = dict[int, int](), set[int]()
    for decision in reversed(turns[0 if before is None else turns.index(before) :]):
        affected |= descendants(diagram.chances, [decision], affected)
        if before in (None, decision):
            seen |= {at: decision for at in places if at not in affected}
    return seen


def _ranked(model: Network, values: dict[Any, float], costs: Mapping[Any, float] | None) -> list[Observation]:
    prices = {
        name if name in values else model.variable(name).name: own
        for name, own in ({} if costs is None else costs).items()
    }
    for name, price in prices.items():
        if not (isinstance(price, numbers.Real) and math.isfinite(price)):
            raise DataError(f"the cost of {name!r} must be a finite number, not {price!r}")
    found = (Observation(name, x, cost := prices.get(name, 0.0), x - cost) for name, x in values.items())
    return sorted(found, key=lambda own: -own.net)
