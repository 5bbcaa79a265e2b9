"""Exact, independent samples as a data frame."""

from typing import TYPE_CHECKING

import numpy as np

from sepset.data.frames import States, labelled_frame
from sepset.inference.ancestral import draw_missing
from sepset.inference.conflict import impossibility
from sepset.inference.evidence import Evidence
from sepset.inference.exact import answers
from sepset.inference.exact.engine import engine_of
from sepset.inference.exact.planner import Limits, checked_limits
from sepset.inference.exact.simplify import SAMPLE
from sepset.inference.queries import case_of, prepare, whole_number
from sepset.model.networks import BayesianNetwork, Network, checked_network
from sepset.runtime.arrays import MISSING
from sepset.runtime.memory import require_memory
from sepset.runtime.random import Seed, generator_for

if TYPE_CHECKING:
    import pandas as pd


def sample(
    model: Network,
    n: int,
    evidence: Evidence | None = None,
    *,
    seed: Seed = None,
    max_memory: float | None = None,
    time_limit: float | None = None,
) -> "pd.DataFrame":
    """`n` rows from P(variables | evidence), with a column for every variable."""
    count, generator = whole_number(n, "n", least=0), generator_for(seed)
    limits = checked_limits(max_memory, time_limit)
    if not checked_network(model).continuous:
        return labelled_frame(model.scope, draw_codes(model, count, evidence, generator, limits)[: len(model.scope)])
    require_memory(8 * len(model.scope) * count, f"a sample of {count:,} rows")
    return labelled_frame(model.scope, case_of(model, evidence, limits).draw(count, generator))


def draw_codes(
    model: Network, count: int, evidence: Evidence | None, generator: np.random.Generator, limits: Limits
) -> States:
    """A row for each variable of a discrete model, and then for each auxiliary one."""
    engine = engine_of(model)
    cards = engine.flat.cards
    directed = isinstance(model, BayesianNetwork)
    forward_only = directed and (evidence is None or (isinstance(evidence, dict) and not evidence))
    kind = np.dtype(np.int8 if forward_only and cards.max() < 127 else np.int32)
    require_memory(kind.itemsize * len(cards) * count, f"a sample of {count:,} rows")
    if forward_only:
        codes, missing = np.empty((len(cards), count), kind), np.ones(len(cards), np.bool_)
    else:
        # In a Bayesian network the engine draws only the evidence's ancestors. The rest follows forwards.
        job = prepare(model, SAMPLE, () if directed else None, evidence, limits)
        if (drawn := answers.samples(*job, max(count, 1), generator)) is None:
            raise impossibility(model, evidence, limits)
        codes, missing = drawn, drawn[:, 0] == MISSING
    if isinstance(model, BayesianNetwork):
        draw_missing(model, engine.flat, codes, missing, generator)
    return codes[:, :count]
