"""The choice of a graph for a sample: the settings of a search, its method, and structural EM around it."""

import dataclasses
import math
import time
from typing import NamedTuple

import numpy as np

from sepset.learning.networks.completion import completed_parts
from sepset.learning.networks.parameters import prior_of
from sepset.learning.networks.sample import Rows, Sample
from sepset.learning.networks.scoring import Scores
from sepset.learning.networks.statistics import Families
from sepset.learning.networks.training import Stopping, Training
from sepset.learning.partitions import Partitions
from sepset.learning.structure import discrete
from sepset.learning.structure.climbing import climb
from sepset.learning.structure.orders import Effort, search_orders
from sepset.learning.structure.pruning import within_parent_limit, within_query_time
from sepset.learning.structure.rules import Graph, Rules
from sepset.runtime.progress import Progress

ORDERS, HILL_CLIMB, CHOW_LIU, TAN, PC, EXACT = METHODS = ("orders", "hill-climb", "chow-liu", "tan", "pc", "exact")
SCORES = {"bic": discrete.BIC, "bdeu": discrete.BDEU, "qnml": discrete.QNML, "likelihood": discrete.LIKELIHOOD}

_WORK = 400  # for each variable, and each arc that a first climb finds
_HOPELESS = 12.0  # times the logarithm of the rows
_PATIENCE, _TENURE = 10, 10
_LOOKAHEAD = 8
_ROUNDS = 6  # of structural EM
_ROUND_STOPPING = Stopping(3, 1e-3)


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
        """With missing cells, each round fits the graph so far, draws the cells from it, and searches again."""
        deadline, graph = time.monotonic() + self.time_limit, self.rules.least_graph()
        if not sample.summary.incomplete:
            return self._once(sample, sample.parts, graph, self.effort, generator, deadline)
        with Progress("Structural EM", _ROUNDS) as progress:
            for left in reversed(range(_ROUNDS)):
                families = Families(sample.scope, graph)
                training = Training(sample, families, prior_of(families, "uniform", 1.0))
                model = training.model(training.run(_ROUND_STOPPING, generator).model.parameters)
                parts = completed_parts(sample, model, int(generator.integers(2**63)))
                found = self._once(sample, parts, graph, self.effort / (10 if left else 1), generator, deadline)
                graph = found.graph
                progress.advance(1)
                if not found.finished:
                    break
        return found

    def _once(
        self,
        sample: Sample,
        parts: Partitions[Rows],
        start: Graph,
        effort: float,
        generator: np.random.Generator,
        deadline: float,
    ) -> Found:
        cards, weight, rules = sample.cards, sample.summary.weight, self.rules
        scores = Scores(
            sample, parts, SCORES[self.score], self.sample_size, self.arc_penalty, self._least_cells(sample)
        )
        cache, free = scores.cache, rules.allowed & rules.allowed.T | np.eye(len(start), dtype=np.bool_)
        copies = np.asarray(free[:, : len(cards)].all(axis=1)) & (
            self.method == ORDERS and not sample.summary.incomplete
        )
        rules = rules.forbidding(scores.needless_arcs(copies))
        start = [
            tuple(parent for parent in parents if rules.allowed[child, parent]) for child, parents in enumerate(start)
        ]
        if sample.scope.continuous and len(cards) == 0:  # more parents would fit a few rows without any error
            rules = rules._replace(max_parents=min(rules.max_parents, max(sample.summary.rows // 4, *map(len, start))))
        if self.method in (ORDERS, HILL_CLIMB):
            graph = climb(cache, rules, start, _PATIENCE * (self.method == HILL_CLIMB), _TENURE, deadline)
            work = float(_WORK * effort * (len(graph) + sum(map(len, graph))) * (self.method == ORDERS))
            limits = Effort(work, _HOPELESS * math.log(max(weight, 100.0)), _LOOKAHEAD * parts.lazy)
            graph = search_orders(cache, rules, graph, limits, int(generator.integers(2**63)), deadline)
        elif self.method == PC:
            from sepset.learning.structure.independence import pc_stable

            graph = pc_stable(cache, rules, cards, self.alpha, deadline)
            graph = within_parent_limit(cache, rules, graph, cards, scores.most_cells)
        elif self.method == EXACT:
            from sepset.learning.structure.exact import best_graph

            graph = best_graph(cache, rules, cards, scores.most_cells, deadline)
        else:
            from sepset.learning.structure.trees import best_tree

            graph = best_tree(cache, rules, self.target)
        finished = time.monotonic() < deadline
        narrow = (
            graph if self.query_time == math.inf else within_query_time(cache, rules, graph, cards, self.query_time)
        )
        return Found(narrow, cache.score(narrow), narrow is not graph, finished)

    def _least_cells(self, sample: Sample) -> float:
        """The largest table that the rules, or a tree, call for."""
        cards = sample.cards.tolist()
        families = ((*parents, child) for child, parents in enumerate(self.rules.least_graph()) if parents)
        least = max((math.prod(cards[v] for v in family if v < len(cards)) for family in families), default=0)
        if self.method in (CHOW_LIU, TAN):
            least = max(least, max(cards, default=1) * (1 if self.target is None else cards[self.target]))
        return least
