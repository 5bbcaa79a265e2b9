"""Which findings make evidence impossible."""

import math
import time

from sepset.inference.evidence import Evidence, encode_evidence
from sepset.inference.exact import answers
from sepset.inference.exact.engine import Request, engine_of
from sepset.inference.exact.planner import Limits
from sepset.inference.exact.simplify import TOTAL
from sepset.inference.gaussian.flat import split_of
from sepset.model.networks import Network
from sepset.runtime.errors import ImpossibleEvidence, TooLarge

_SECONDS = 2.0
_SHOWN = 12


def impossibility(
    model: Network, evidence: Evidence | None, limits: Limits, place: str = "the evidence"
) -> ImpossibleEvidence:
    """The error to raise. It names a set of findings from which none can be dropped, if time allows."""
    if model.continuous and (discrete := split_of(model).discrete):  # no value of theirs is impossible
        model = discrete
    engine = engine_of(model)

    def impossible(findings: list[tuple[object, object]]) -> bool:
        known, values = encode_evidence(model, engine, dict(findings))
        try:
            job = engine.prepare(Request(TOTAL, (), known, limits._replace(seconds=_SECONDS / 4)), values)
        except TooLarge:
            return False
        return answers.log_total(engine, job) == -math.inf

    conflict = [] if evidence is None else list(evidence.items())
    if not conflict or (not engine.flat.directed and impossible([])):
        return ImpossibleEvidence("the model's factors leave no assignment possible")
    impossible(conflict)  # any compiling is done before the clock starts
    deadline, size = time.monotonic() + _SECONDS, len(conflict)
    while size > 1:
        size, start = (size + 1) // 2, 0
        while start < len(conflict) and time.monotonic() < deadline:
            rest = conflict[:start] + conflict[start + size :]
            if rest and impossible(rest):
                conflict = rest
            else:
                start += size
    names = [model.variable(name).name for name, _ in conflict]
    shown = ", ".join(f"{name}={value!r}" for name, (_, value) in zip(names[:_SHOWN], conflict, strict=False))
    more = f" and {len(names) - _SHOWN:,} more" if len(names) > _SHOWN else ""
    verdict = "cannot hold together" if len(names) > 1 else "has probability zero"
    return ImpossibleEvidence(f"{place} is impossible: {shown}{more} {verdict}", names)
