"""The choice of a graph for a sample: the settings of a search, its method, and structural EM around it."""

import dataclasses
import math
import time
from typing import NamedTuple

import numpy as np

from sepset.learning.networks.completion import completed_parts
from sepset.learning.networks.confirmation import confirmed
from sepset.learning.networks.parameters import prior_of
from sepset.learning.networks.sample import Rows, Sample
from sepset.learning.networks.scoring import CellLimits, Scores
from sepset.learning.networks.statistics import Families
from sepset.learning.networks.training import Stopping, Training
from sepset.learning.partitions import Partitions
from sepset.learning.structure import discrete
from sepset.learning.structure.climbing import climb
from sepset.learning.structure.orders import Effort, search_orders
from sepset.learning.structure.pruning import narrowed, query_seconds, within_parent_limit
from sepset.learning.structure.rules import Graph, Rules, cell_count
from sepset.runtime.errors import NotConverged, warn
from sepset.runtime.progress import Progress

ORDERS, HILL_CLIMB, CHOW_LIU, TAN, PC, EXACT = METHODS = ("orders", "hill-climb", "chow-liu", "tan", "pc", "exact")
SCORES = {"bic": discrete.BIC, "bdeu": discrete.BDEU, "qnml": discrete.QNML}
LIKELIHOOD = "likelihood"  # for trees and tests

_WORK = 400  # for each variable, and each arc that a first climb finds
_HOPELESS = 12.0  # times the logarithm of the rows
_PATIENCE, _TENURE = 10, 10
_LOOKAHEAD = 8
_ROUNDS = 6  # of structural EM
_ROUND_STEPS, _ROUND_GAIN = 200, 0.05  # of EM in a round; the gain is for all rows together
_FEWEST_CELLS, _MOST_CELLS, _ANY_CELLS = 256, 2**16, 2**60
_MOST_COUNTS = 2**24  # of one set against all states
_MOST_SWITCH_CELLS, _ROWS_A_SWITCH_CELL = 256, 10


class Found(NamedTuple):
    graph: Graph
    score: float
    narrowed: bool  # whether arcs were given up for the sake of queries
    finished: bool  # before the time limit


@dataclasses.dataclass(frozen=True)
class Search:
    method: str
    score: str
    rules: Rules
    target: int | None
    sample_size: float  # BDeu's
    arc_penalty: float
    alpha: float
    effort: float
    query_time: float
    time_limit: float

    def run(self, sample: Sample, generator: np.random.Generator) -> Found:
        deadline = time.monotonic() + self.time_limit
        if sample.summary.incomplete:
            found = self._structural_em(sample, generator, deadline)
        else:
            found = self._once(sample, sample.parts, self.rules.least_graph(), self.effort, generator, deadline)
        if not found.finished:
            warn("the search stopped at its limit (time_limit), with the best graph so far", NotConverged)
        return found

    def _structural_em(self, sample: Sample, generator: np.random.Generator, deadline: float) -> Found:
        """Each round fits the graph so far, draws the missing cells from it, and searches again.

        The fit must converge: the search would take what is left of its error for dependence, and add arcs.
        """
        graph, parts = self.rules.least_graph(), sample.parts
        stopping = Stopping(_ROUND_STEPS, _ROUND_GAIN / sample.summary.weight, deadline)
        with Progress("Structural EM", _ROUNDS) as progress:
            for left in reversed(range(_ROUNDS)):
                families = Families(sample.scope, graph)
                training = Training(sample, families, prior_of(families, "uniform", 1.0))
                run = training.run(stopping, generator) if parts is sample.parts else training.resume(parts, stopping)
                parts = completed_parts(sample, training.model(run.model.parameters), int(generator.integers(2**63)))
                found = self._once(sample, parts, graph, self.effort / (10 if left else 1), generator, deadline)
                graph = found.graph
                progress.advance(1)
                if not found.finished:
                    return found
        if self.method in (PC, CHOW_LIU, TAN):
            return found
        fitted = Scores(sample, parts, discrete.LIKELIHOOD, 1.0, 0.0, self._cell_limits(sample)).cache
        scored = self._scores(sample, parts).cache
        return found._replace(graph=confirmed(sample, parts, graph, self.rules, scored, fitted, stopping))

    def _scores(self, sample: Sample, parts: Partitions[Rows]) -> Scores:
        kind = SCORES.get(self.score, discrete.LIKELIHOOD)
        return Scores(sample, parts, kind, self.sample_size, self.arc_penalty, self._cell_limits(sample))

    def _once(
        self,
        sample: Sample,
        parts: Partitions[Rows],
        start: Graph,
        effort: float,
        generator: np.random.Generator,
        deadline: float,
    ) -> Found:
        cards, local = sample.cards, self.method in (ORDERS, HILL_CLIMB)
        scores = self._scores(sample, parts)
        cache, rules = scores.cache, self._rules_for(sample, scores)
        if local:
            start = [tuple(p for p in parents if rules.allowed[child, p]) for child, parents in enumerate(start)]
            graph = climb(cache, rules, start, _PATIENCE * (self.method == HILL_CLIMB), _TENURE, deadline)
            work = _WORK * effort * (len(graph) + sum(map(len, graph))) if self.method == ORDERS else 0.0
            limits = Effort(work, _HOPELESS * math.log(max(sample.summary.weight, 100.0)), _LOOKAHEAD * parts.lazy)
            graph = search_orders(cache, rules, graph, limits, int(generator.integers(2**63)), deadline)
        elif self.method == PC:
            from sepset.learning.structure.independence import pc_stable

            graph = pc_stable(cache, rules, cards, scores.limits.counted, self.alpha, deadline)
            graph = within_parent_limit(cache, rules, graph, cards, scores.limits.counted)
        elif self.method == EXACT:
            from sepset.learning.structure.exact import best_graph

            graph = best_graph(cache, rules, cards, scores.limits.counted, deadline)
        else:
            from sepset.learning.structure.trees import best_tree

            graph = best_tree(cache, rules, self.target)
        finished = time.monotonic() < deadline
        if self.query_time == math.inf or query_seconds(graph, cards) <= self.query_time:
            return Found(graph, cache.score(graph), False, finished)
        graph = narrowed(cache, rules if local else rules.only(graph), graph, cards, self.query_time)
        return Found(graph, cache.score(graph), True, finished)

    def _rules_for(self, sample: Sample, scores: Scores) -> Rules:
        """The user's, and those that the rows call for."""
        rules, first = self.rules, len(sample.cards)
        allowed = rules.allowed | np.eye(len(rules.allowed), dtype=np.bool_)
        unruled = np.asarray(allowed[:first, :first].all(axis=1) & allowed[:, :first].all(axis=0))
        rules = rules.forbidding(
            scores.needless_arcs(unruled & (self.method == ORDERS and not sample.summary.incomplete))
        )
        if first:
            return rules
        # With more parents, a few rows of numbers could be fitted without any error.
        most = max(sample.summary.rows // 4, int(rules.required.sum(axis=1).max()))
        return rules._replace(max_parents=min(rules.max_parents, most))

    def _cell_limits(self, sample: Sample) -> CellLimits:
        cards, weight = sample.cards, max(sample.summary.weight, 2.0)
        second, largest = sorted([1, 2, *cards.tolist()])[-2:]
        affordable = _MOST_COUNTS // (int(cards.sum()) + 1)
        families = [(*parents, child) for child, parents in enumerate(self.rules.least_graph()) if parents]
        if self.target is not None:
            families += [(self.target, other) for other in range(len(sample.scope.scope)) if other != self.target]
        required = max((cell_count(cards, family) for family in families), default=1)
        switched = max((cell_count(cards, family) for family in families if family[-1] >= len(cards)), default=1)
        switches = max(min(_MOST_SWITCH_CELLS, int(weight / _ROWS_A_SWITCH_CELL)), switched)
        if self.method in (CHOW_LIU, TAN):  # a tree's sets are scored from those with one variable less
            return CellLimits(max(required, largest), _ANY_CELLS, switches)
        if self.method == PC:
            return CellLimits(max(required, largest, min(affordable, _MOST_CELLS)), _ANY_CELLS, switches)
        # The penalty of a larger family would outweigh all that BIC could gain from it.
        useful = max(2 * weight * largest * math.log(largest, weight) / (largest - 1), _FEWEST_CELLS)
        most = int(max(min(useful, _MOST_CELLS, affordable), min(largest * second, 4 * affordable), required, largest))
        return CellLimits(most, most, switches)
