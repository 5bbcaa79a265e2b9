"""Questions about one case."""

import contextlib
import math
import numbers
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING

from sepset.inference.conflict import impossibility
from sepset.inference.evidence import Evidence, encode_evidence
from sepset.inference.exact import answers
from sepset.inference.exact.engine import Engine, Job, Request, engine_of, refusal
from sepset.inference.exact.execute import Findings
from sepset.inference.exact.planner import Limits, checked_limits
from sepset.inference.exact.simplify import BEST, JOINT, MARGINALS, OBSERVED, SAMPLE, TOTAL
from sepset.inference.results import Explanation, Joint, LogValue, Marginals, PlanSummary, layout_of
from sepset.model.factor import table_shape
from sepset.model.networks import BayesianNetwork, Names, Network, checked_network
from sepset.runtime.errors import DataError, TooLarge, listing

if TYPE_CHECKING:
    from sepset.inference.gaussian.questions import Questions
    from sepset.inference.gaussian.results import JointDensity

_PLANNED = {
    "marginals": MARGINALS,
    "joint": JOINT,
    "log_probability": TOTAL,
    "log_partition": TOTAL,
    "most_probable": BEST,
    "top_k": BEST,
    "sample": SAMPLE,
}


def marginals(
    model: Network,
    evidence: Evidence | None = None,
    targets: Names | None = None,
    *,
    max_memory: float | None = None,
    time_limit: float | None = None,
) -> Marginals:
    """P(X | evidence) for each target X; by default, for every variable that is not observed.

    The answer is exact, unless `time_limit` is given and an exact one would not keep to the limits.
    """
    limits = checked_limits(max_memory, time_limit)
    if getattr(model, "continuous", ()):
        return case_of(model, evidence, limits).marginals(targets)
    if time_limit is None:
        return exact_marginals(model, evidence, targets, limits)
    deadline = time.monotonic() + time_limit
    targets = list(targets) if isinstance(targets, Iterator) else targets
    with contextlib.suppress(TooLarge):
        return exact_marginals(model, evidence, targets, limits)

    from sepset.inference.approximate.belief_propagation import propagate

    engine, request, findings = _request(model, MARGINALS, targets, evidence, limits)
    question = engine.question(request)
    beliefs = propagate(engine.flat, question, findings, deadline)
    if beliefs is None:
        raise impossibility(model, evidence, limits)
    diagnostics = {"converged": beliefs.converged, "sweeps": beliefs.sweeps, "last_change": beliefs.last_change}
    layout = layout_of([model.scope[target] for target in question.targets.tolist()])
    return Marginals(layout, beliefs.probabilities, "loopy belief propagation", diagnostics)


def exact_marginals(model: Network, evidence: Evidence | None, targets: Names | None, limits: Limits) -> Marginals:
    engine, job = prepare(model, MARGINALS, targets, evidence, limits)
    probabilities = answers.marginals(engine, job)
    if job is None or probabilities is None:
        raise impossibility(model, evidence, limits)
    plan = job.plan
    if plan.layout is None:
        plan.layout = layout_of([model.scope[target] for target in plan.question.targets.tolist()])
    return Marginals(plan.layout, probabilities)


def joint(
    model: Network,
    variables: Names,
    evidence: Evidence | None = None,
    *,
    max_memory: float | None = None,
    time_limit: float | None = None,
) -> "Joint | JointDensity":
    """P(variables | evidence), with an axis for each variable in the order given."""
    limits = checked_limits(max_memory, time_limit)
    if checked_network(model).continuous:
        return case_of(model, evidence, limits).joint(variables)
    scope = [model.scope[position] for position in model.positions(variables)]
    table_shape(scope, f"the joint distribution of {len(scope)} variables")
    probabilities = answers.joint(*prepare(model, JOINT, [variable.name for variable in scope], evidence, limits))
    if probabilities is None:
        raise impossibility(model, evidence, limits)
    return Joint(scope, probabilities)


def log_partition(
    model: Network,
    evidence: Evidence | None = None,
    *,
    max_memory: float | None = None,
    time_limit: float | None = None,
) -> LogValue:
    """ln of the product of the factors, summed over all assignments that agree with the evidence."""
    return LogValue(_log_total(model, evidence, checked_limits(max_memory, time_limit)))


def log_probability(
    model: Network,
    evidence: Evidence | None = None,
    *,
    max_memory: float | None = None,
    time_limit: float | None = None,
) -> LogValue:
    """ln P(evidence), which is -inf where the evidence is impossible. With continuous evidence it is a density."""
    limits = checked_limits(max_memory, time_limit)
    return LogValue(_log_total(model, evidence, limits) - log_normaliser(model, limits))


def _log_total(model: Network, evidence: Evidence | None, limits: Limits) -> float:
    if getattr(model, "continuous", ()):
        return case_of(model, evidence, limits).log_density()
    return answers.log_total(*prepare(model, TOTAL, (), evidence, limits))


def most_probable(
    model: Network,
    evidence: Evidence | None = None,
    over: Names | None = None,
    *,
    max_memory: float | None = None,
    time_limit: float | None = None,
) -> Explanation:
    """The best assignment of all unobserved variables; or of those in `over`, with the others summed out."""
    return top_k(model, evidence, 1, over, max_memory=max_memory, time_limit=time_limit)[0]


def top_k(
    model: Network,
    evidence: Evidence | None = None,
    k: int = 5,
    over: Names | None = None,
    *,
    max_memory: float | None = None,
    time_limit: float | None = None,
) -> list[Explanation]:
    """The `k` best assignments, best first. There are fewer where fewer are possible."""
    k = whole_number(k, "k", least=1)
    limits = checked_limits(max_memory, time_limit)
    if getattr(model, "continuous", ()):
        return case_of(model, evidence, limits).top_k(k, over)
    engine, job = prepare(model, BEST, over, evidence, limits)
    found = answers.best(engine, job, k)
    if job is None or not found:
        raise impossibility(model, evidence, limits)
    targets = job.plan.question.targets
    scope = [model.scope[target] for target in targets.tolist()]
    return [
        Explanation({v.name: v.states[code] for v, code in zip(scope, codes[targets].tolist(), strict=True)}, score)
        for score, codes in found
    ]


def plan(
    model: Network,
    observed: Names = (),
    targets: Names | None = None,
    *,
    question: str = "marginals",
    max_memory: float | None = None,
    time_limit: float | None = None,
) -> PlanSummary:
    """The cost of a question, named by its function, without running it."""
    if question not in _PLANNED:
        raise DataError(f"question must be one of {listing(_PLANNED)}, not {question!r}")
    if checked_network(model).continuous:
        evidence = {v.name: (v.states or [0.0])[0] for v in map(model.scope.__getitem__, model.positions(observed))}
        return case_of(model, evidence, checked_limits(max_memory, time_limit)).plan(targets, question)
    engine, operation = engine_of(model), _PLANNED[question]
    known = bytearray(len(engine.flat.cards))
    for position in model.positions(observed):
        known[position] = OBSERVED
    positions = None if targets is None else model.positions(targets)
    if operation == TOTAL or (operation == SAMPLE and isinstance(model, BayesianNetwork)):
        positions = ()
    request = Request(operation, positions, bytes(known), checked_limits(max_memory, time_limit))
    found = engine.general_plan(request)
    return PlanSummary(
        width=found.width,
        largest_table=found.largest_table,
        memory=found.memory,
        seconds=found.nanoseconds / 1e9,
        conditioned=tuple(model.variables[v] if v < engine.visible else "a noisy node" for v in found.conditioned),
        recomputes=found.recomputes,
        refusal=None if found.feasible else refusal(found, request.limits),
    )


def case_of(model: Network, evidence: Evidence | None, limits: Limits) -> "Questions":
    """For a model with continuous variables. Its questions come back here for their discrete part."""
    from sepset.inference.gaussian.questions import Questions

    return Questions(model, evidence, limits)


def prepare(
    model: Network, operation: int, targets: Names | None, evidence: Evidence | None, limits: Limits
) -> tuple[Engine, Job | None]:
    engine, request, findings = _request(model, operation, targets, evidence, limits)
    return engine, engine.prepare(request, findings)


def _request(
    model: Network, operation: int, targets: Names | None, evidence: Evidence | None, limits: Limits
) -> tuple[Engine, Request, Findings]:
    engine = engine_of(model)
    known, findings = encode_evidence(model, engine, evidence)
    positions = None if targets is None else model.positions(targets)
    return engine, Request(operation, positions, known, limits), findings


def log_normaliser(model: Network, limits: Limits) -> float:
    """ln of the sum over all assignments, worked out once for a model."""
    if isinstance(model, BayesianNetwork):
        return 0.0
    if "log_normaliser" not in model.derived:
        total = answers.log_total(*prepare(model, TOTAL, (), None, limits))
        if total == -math.inf:
            raise impossibility(model, None, limits)
        model.derived["log_normaliser"] = total
    return float(model.derived["log_normaliser"])


def whole_number(value: object, name: str, least: int) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < least:
        raise DataError(f"{name} must be a whole number from {least}, not {value!r}")
    return int(value)
