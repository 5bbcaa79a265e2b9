"""Why this answer: what each finding does to a posterior, and whether the findings fit together."""

import math
from typing import Any, NamedTuple

import numpy as np

from sepset.inference.evidence import Evidence, findings_in
from sepset.inference.queries import log_probability, marginals
from sepset.model.labels import Label
from sepset.model.networks import Network, checked_network
from sepset.model.variable import Name
from sepset.runtime.errors import DataError
from sepset.runtime.progress import Progress


class Influence(NamedTuple):
    variable: Name
    without: float  # the posterior with all findings but this
    alone: float  # and with this one only
    weight: float  # what it adds to the log-odds, after all others
    conflict: float  # ln P(finding) - ln P(finding | all others)


class Reasons(NamedTuple):
    """`conflict` is ln Π P(finding) - ln P(all findings). Above zero, they occur together less often than by chance."""

    state: Label
    prior: float
    posterior: float
    conflict: float
    findings: list[Influence]  # the one that moves the posterior most comes first


def why(
    model: Network,
    target: Name,
    evidence: Evidence,
    *,
    state: Any = ...,
    max_memory: float | None = None,
    time_limit: float | None = None,
) -> Reasons:
    """How the findings bear on one state of the target; by default, on its most probable."""
    variable = checked_network(model).variable(target)
    given = {model.variables[at]: finding for at, finding in findings_in(model, evidence).items()}
    if not variable.states:
        raise DataError(f"the target must have states, and {variable.name!r} is continuous")
    options: dict[str, Any] = {"max_memory": max_memory, "time_limit": time_limit, "method": "exact"}
    whole = np.asarray(marginals(model, given, [variable.name], **options)[variable.name])
    at = int(whole.argmax()) if state is ... else variable.position(state)

    def ask(findings: Evidence) -> tuple[float, float, float]:
        """The state's posterior, its log-odds, and ln P(findings)."""
        shares = np.asarray(marginals(model, findings, [variable.name], **options)[variable.name])
        with np.errstate(divide="ignore"):
            odds = np.log(shares[at]) - np.log(np.delete(shares, at).sum())
        return float(shares[at]), float(odds), float(log_probability(model, findings, **options))

    (posterior, odds, total), found, singles = ask(given), [], 0.0
    with Progress("Weighing findings", len(given)) as progress:
        for name, finding in given.items():
            without, other_odds, others = ask({own: given[own] for own in given if own != name})
            alone, _, single = ask({name: finding})
            weight = 0.0 if odds == other_odds else odds - other_odds
            found.append(Influence(name, without, alone, weight, single + others - total))
            singles += single
            progress.advance(1)
    found.sort(key=lambda own: -round(abs(own.weight), 12) if abs(own.weight) < math.inf else -math.inf)
    return Reasons(variable.states[at], ask({})[0], posterior, singles - total, found)
