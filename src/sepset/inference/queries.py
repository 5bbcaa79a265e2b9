"""Questions about one case."""

import contextlib
import math
import numbers
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, TypeVar

from sepset.inference.approximate.methods import FOR_MARGINALS, FOR_MAXIMA, FOR_TOTALS, Effort, check_method
from sepset.inference.conflict import impossibility
from sepset.inference.evidence import Evidence, Likelihood, encode_evidence
from sepset.inference.exact import answers
from sepset.inference.exact.engine import Engine, Job, Request, engine_of, refusal
from sepset.inference.exact.execute import Findings
from sepset.inference.exact.order import MAX_BITS
from sepset.inference.exact.planner import Limits, checked_limits, hopeless
from sepset.inference.exact.simplify import BEST, JOINT, MARGINALS, OBSERVED, SAMPLE, TOTAL
from sepset.inference.results import (
    EstimatedLog,
    Explanation,
    Joint,
    LogValue,
    Marginals,
    PlanSummary,
    assignment_of,
    layout_of,
)
from sepset.model.factor import table_shape
from sepset.model.grids import Grid
from sepset.model.networks import BayesianNetwork, Names, Network, checked_network
from sepset.runtime import clock
from sepset.runtime.errors import DataError, TooLarge, listing
from sepset.runtime.random import Seed

if TYPE_CHECKING:
    from sepset.inference.approximate.questions import Case
    from sepset.inference.gaussian.questions import Questions
    from sepset.inference.gaussian.results import JointDensity

Answer = TypeVar("Answer")

_EXACT_PLAN, _EXACT_STOP = 0.8, 0.85  # shares of a time limit; the rest is for an approximation, if the plan is late
_PLANNING_SECONDS = 1e-5  # at worst, for each variable of each factor; planning cannot be stopped at once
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
    method: str | None = None,
    draws: int | None = None,
    seed: Seed = None,
) -> Marginals:
    """P(X | evidence) for each target X; by default, for every variable that is not observed.

    The answer is exact, unless a `method` is named, or `time_limit` is given and an exact one would not keep to the
    limits. See docs/approximate.md.
    """
    limits = checked_limits(max_memory, time_limit)
    if _only_exact(model, limits, method, FOR_MARGINALS, draws):
        return _marginals(model, evidence, targets, limits)
    effort, targets = _effort(limits, method, draws, seed), list(targets) if isinstance(targets, Iterator) else targets
    found = _if_affordable(model, limits, effort, lambda own: _marginals(model, evidence, targets, own))
    found = _approximate(model, MARGINALS, targets, evidence, limits, effort).marginals() if found is None else found
    if found is None:
        raise impossibility(model, evidence, limits)
    return found


def _marginals(model: Network, evidence: Evidence | None, targets: Names | None, limits: Limits) -> Marginals:
    if getattr(model, "continuous", ()):
        return case_of(model, evidence, limits).marginals(targets)
    return exact_marginals(model, evidence, targets, limits)


def exact_marginals(model: Network, evidence: Evidence | None, targets: Names | None, limits: Limits) -> Marginals:
    engine, job = prepare(model, MARGINALS, targets, evidence, limits)
    probabilities = answers.marginals(engine, job)
    if job is None or probabilities is None:
        raise impossibility(model, evidence, limits)
    plan = job.plan
    if plan.layout is None:
        plan.layout = layout_of(model, plan.question.targets)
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
    method: str | None = None,
    draws: int | None = None,
    seed: Seed = None,
) -> LogValue:
    """ln of the product of the factors, summed over all assignments that agree with the evidence.

    It is approximate where `marginals` would be.
    """
    limits = checked_limits(max_memory, time_limit)
    if _only_exact(model, limits, method, FOR_TOTALS, draws):
        return exact_total(model, evidence, limits)
    effort = _effort(limits, method, draws, seed)
    found = _if_affordable(model, limits, effort, lambda own: exact_total(model, evidence, own))
    return _approximate(model, TOTAL, (), evidence, limits, effort).log_total() if found is None else found


def log_probability(
    model: Network,
    evidence: Evidence | None = None,
    *,
    max_memory: float | None = None,
    time_limit: float | None = None,
    method: str | None = None,
    draws: int | None = None,
    seed: Seed = None,
) -> LogValue:
    """ln P(evidence), which is -inf where the evidence is impossible. With continuous evidence it is a density."""
    limits = checked_limits(max_memory, time_limit)
    if _only_exact(model, limits, method, FOR_TOTALS, draws):
        return LogValue(exact_total(model, evidence, limits) - log_normaliser(model, limits))
    options: dict[str, Any] = {"max_memory": max_memory, "method": method, "draws": draws, "seed": seed}
    if isinstance(model, BayesianNetwork):
        return log_partition(model, evidence, time_limit=time_limit, **options)
    part, whole = (
        log_partition(model, own, time_limit=time_limit and time_limit / 2, **options) for own in (evidence, None)
    )
    if whole == -math.inf:
        raise impossibility(model, None, limits)
    if part == -math.inf or (part.exact and whole.exact):
        return LogValue(part - whole)
    error = None if part.error is None or whole.error is None else math.hypot(part.error, whole.error)
    rough = whole if part.exact else part
    diagnostics = {
        **rough.diagnostics,
        "converged": all(own.diagnostics.get("converged", True) for own in (part, whole)),
    }
    upper = min(
        part.upper - whole.lower, math.inf if any(isinstance(x, Likelihood) for x in (evidence or {}).values()) else 0.0
    )
    return EstimatedLog.of(min(part - whole, upper), rough.method, part.lower - whole.upper, upper, error, diagnostics)


def exact_total(model: Network, evidence: Evidence | None, limits: Limits) -> LogValue:
    if getattr(model, "continuous", ()):
        return LogValue(case_of(model, evidence, limits).log_density())
    return LogValue(answers.log_total(*prepare(model, TOTAL, (), evidence, limits)))


def most_probable(
    model: Network,
    evidence: Evidence | None = None,
    over: Names | None = None,
    *,
    max_memory: float | None = None,
    time_limit: float | None = None,
    method: str | None = None,
    seed: Seed = None,
) -> Explanation:
    """The best assignment of all unobserved variables; or of those in `over`, with the others summed out.

    It is approximate where `marginals` would be.
    """
    limits, over = checked_limits(max_memory, time_limit), list(over) if isinstance(over, Iterator) else over

    def exact(own: Limits) -> Explanation:
        return top_k(model, evidence, 1, over=over, max_memory=own.memory, time_limit=own.seconds)[0]

    if _only_exact(model, limits, method, FOR_MAXIMA, None):
        return exact(limits)
    effort = _effort(limits, method, None, seed)
    found = (
        _if_affordable(model, limits, effort, exact) or _approximate(model, BEST, over, evidence, limits, effort).best()
    )
    if found is None:
        raise impossibility(model, evidence, limits)
    return found


def top_k(
    model: Network,
    evidence: Evidence | None = None,
    k: int = 5,
    *,
    over: Names | None = None,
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
    return [Explanation(assignment_of(model, job.plan.question.targets, codes), score) for score, codes in found]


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
    engine, request, findings = request_for(model, operation, targets, evidence, limits)
    if isinstance(model, Grid):  # planning alone would take long
        width = min(model.shape) - len(evidence or ()) - int((model.logs == -math.inf).any(axis=2).sum())
        if width * math.log2(len(model.pixel)) > MAX_BITS:
            raise TooLarge(refusal(hopeless(engine.question(request)), limits))
    return engine, engine.prepare(request, findings)


def _only_exact(
    model: Network, limits: Limits, method: str | None, allowed: tuple[str, ...], draws: int | None
) -> bool:
    if method is None and draws is None:
        return limits.seconds is None or bool(getattr(model, "continuous", False))
    check_method(method, allowed, draws)
    if method != "exact" and checked_network(model).continuous:
        raise DataError(f"the method {method!r} is for networks without continuous variables")
    return method == "exact"


def _effort(limits: Limits, method: str | None, draws: int | None, seed: Seed) -> Effort:
    draws = None if draws is None else whole_number(draws, "draws", least=1000)
    return Effort(method, draws, seed, clock.now() + (limits.seconds or math.inf))


def _if_affordable(model: Network, limits: Limits, effort: Effort, exact: Callable[[Limits], Answer]) -> Answer | None:
    seconds = limits.seconds or math.inf
    if effort.method is None and _PLANNING_SECONDS * len(engine_of(model).flat.scopes) < max(seconds / 2, 0.05):
        with contextlib.suppress(TooLarge), clock.stopped_at(effort.deadline - (1 - _EXACT_STOP) * min(seconds, 1e9)):
            return exact(limits._replace(seconds=_EXACT_PLAN * seconds))
    return None


def _approximate(
    model: Network, operation: int, targets: Names | None, evidence: Evidence | None, limits: Limits, effort: Effort
) -> "Case":
    from sepset.inference.approximate.questions import Case

    return Case(model, *request_for(model, operation, targets, evidence, limits), effort)


def request_for(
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
