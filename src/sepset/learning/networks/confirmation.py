"""Structural EM's weakest arcs, tried against the likelihood of the cells that were really seen.

Drawn cells repeat whatever the graph already says. So an arc that came in by chance looks stronger in the next round,
the more so the more of its family is missing, and would never leave.
"""

import numpy as np

from sepset.learning.networks.parameters import prior_of
from sepset.learning.networks.sample import Rows, Sample
from sepset.learning.networks.statistics import Families
from sepset.learning.networks.training import Stopping, Training
from sepset.learning.partitions import Partitions
from sepset.learning.structure.cache import Cache
from sepset.learning.structure.rules import Graph, Rules

_MOST_TRIALS = 8
_SLIGHT_PRIOR = 1e-3  # it keeps every cell possible, and adds next to nothing to the objective


def confirmed(
    sample: Sample,
    completed: Partitions[Rows],
    graph: Graph,
    rules: Rules,
    scored: Cache,
    fitted: Cache,
    stopping: Stopping,
) -> Graph:
    """`scored` has the search's score of the completed rows, and `fitted` their likelihood.

    An arc is in doubt if its gain, times the share of rows that have its whole family, is less than its penalty.
    Such arcs are dropped together if the score of the seen cells then rises, and otherwise tried in halves.
    """
    families, seen = list(enumerate(graph)), 1 - sample.summary.gaps / sample.summary.rows
    gains = -fitted.gains(families)
    with np.errstate(invalid="ignore"):  # parents that could not join have infinite gains, and are not looked at
        penalties = gains + scored.gains(families)
    doubts = sorted(
        (round(support / penalties[child, parent], 6), child, parent)
        for child, parents in families
        for parent in parents
        if (support := gains[child, parent] * np.prod(seen[[child, *parents]])) < penalties[child, parent]
        and not rules.required[child, parent]
    )

    def score_of(graph: Graph) -> float:
        families = Families(sample.scope, graph)
        run = Training(sample, families, prior_of(families, "uniform", _SLIGHT_PRIOR)).resume(completed, stopping)
        return run.objective * sample.summary.weight + scored.score(graph) - fitted.score(graph)

    waiting, best = [doubts] * bool(doubts), score_of(graph) if doubts else 0.0
    for _ in range(_MOST_TRIALS):
        if not waiting:
            break
        group = waiting.pop(0)
        dropped = {(child, parent) for _, child, parent in group}
        fewer = [tuple(p for p in parents if (child, p) not in dropped) for child, parents in enumerate(graph)]
        if (score := score_of(fewer)) > best:
            graph, best = fewer, score
        elif len(group) > 1:
            waiting += [group[: len(group) // 2], group[len(group) // 2 :]]
    return graph
