"""`learn`: a network's structure and parameters from a table."""

import dataclasses
import inspect
import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from sepset.data.frames import OnFault
from sepset.inference.queries import whole_number
from sepset.learning.networks.fitting import MAX_ITER, TOL, Prior, checked_stopping, finished, number_from_zero
from sepset.learning.networks.parameters import prior_of
from sepset.learning.networks.reading import Reading, sample_by_look
from sepset.learning.networks.sample import Sample
from sepset.learning.networks.search import CHOW_LIU, METHODS, ORDERS, PC, SCORES, TAN, Search
from sepset.learning.networks.statistics import Families
from sepset.learning.networks.training import Stopping, Training
from sepset.learning.structure.rules import position_in, rules_for
from sepset.model.graph import Arcs, checked_arcs
from sepset.model.networks import Names
from sepset.model.variable import Name
from sepset.runtime.errors import DataError, NotConverged, TooLarge, listing, warn
from sepset.runtime.random import Seed, generator_for

MARKOV = "markov"
MAX_VARIABLES = 5000

_QUERY_SECONDS = 0.1
_ARC_PENALTY = 0.6  # times the logarithm of the number of variables
_GAUSSIAN_ARC_PENALTY = 1.0


def learn(
    frame: Any,
    *,
    method: str = ORDERS,
    score: str | None = None,
    seed: Seed = 0,
    required: Arcs = (),
    forbidden: Arcs = (),
    tiers: Iterable[Names] = (),
    max_parents: int | None = None,
    time_limit: float | None = None,
    query_time: float | None = None,
    effort: float = 1.0,
    target: Name | None = None,
    arc_penalty: float | None = None,
    sample_size: float = 1.0,
    alpha: float = 0.05,
    l1: float | None = None,
    prior: Prior = "uniform",
    prior_weight: float = 1.0,
    max_iter: int = MAX_ITER,
    tol: float = TOL,
    weights: Any = None,
    columns: Mapping[Any, Any] | None = None,
    continuous: str = "auto",
    missing: Any = (),
    on_unknown: OnFault = "error",
) -> Any:
    """A network from a frame, a Dask frame or a file, with no cleaning first. Its `report` says what was done.

    `method` is "orders", "hill-climb", "chow-liu", "tan", "pc", "exact" or "markov", and `score` is "bic", "bdeu" or
    "qnml". docs/learning.md describes the search's arguments, docs/fitting.md the parameters', and docs/tables.md
    the columns'.
    """
    options = dict(locals())
    learner = learner_for(options.pop("frame"), options)
    return learner.network(learner.sample, generator_for(seed))


@dataclasses.dataclass
class Learner:
    """`learn`'s checked arguments, and the table's rows."""

    sample: Sample
    search: Search
    stopping: Stopping
    prior: Prior
    prior_weight: float
    l1: float | None

    def network(self, sample: Sample, generator: np.random.Generator) -> Any:
        search = self.search
        if search.method == MARKOV:
            from sepset.learning.networks.edges import learn_markov

            weight = self.prior_weight * (self.prior is not None)
            return learn_markov(sample, search.rules, self.l1, weight, self.stopping, generator)
        found = search.run(sample, generator)
        if not found.finished:
            warn("the search stopped at its limit (time_limit), with the best graph so far", NotConverged)
        families = Families(sample.scope, found.graph)
        training = Training(sample, families, prior_of(families, self.prior, self.prior_weight))
        method = f"arcs by {search.method}" + f" with {search.score}" * (search.method != PC)
        method += (
            " in structural EM" * bool(sample.summary.incomplete) + ", narrowed for quick queries" * found.narrowed
        )
        score = None if sample.summary.incomplete else found.score
        return finished(training, training.run(self.stopping, generator), method, score)


def learner_for(frame: Any, options: Mapping[str, Any]) -> Learner:
    """`options` are some of `learn`'s arguments."""
    try:
        arguments = inspect.signature(learn).bind(frame, **options)
    except TypeError as error:
        raise DataError(f"learn {error}") from None
    arguments.apply_defaults()
    given = arguments.arguments
    method, score = _choice(given["method"], (*METHODS, MARKOV), "method"), given["score"]
    if (method == TAN) != (given["target"] is not None):
        raise DataError("the method 'tan' needs a class (target), and no other method takes one")
    if score is not None and method in (PC, MARKOV):
        raise DataError(f"the method {method!r} takes no score")
    if method == MARKOV and any(given[name] for name in ("tiers", "max_parents", "time_limit", "query_time")):
        raise DataError("the method 'markov' takes no tiers, and no limit on parents or time")
    if given["l1"] is not None and method != MARKOV:
        raise DataError("only the method 'markov' takes a penalty on edges (l1)")
    if not 0 < number_from_zero(given["alpha"], "alpha") < 1 or not number_from_zero(
        given["sample_size"], "sample_size"
    ):
        raise DataError("alpha must lie between 0 and 1, and sample_size above 0")
    stopping = checked_stopping(given["max_iter"], given["tol"])
    reading = Reading(**{field.name: given[field.name] for field in dataclasses.fields(Reading)})
    if method == MARKOV and reading.continuous == "auto":
        reading = dataclasses.replace(reading, continuous="bins")
    required = checked_arcs(given["required"], "required")
    needed = [name for arc in required for name in arc] + [given["target"]] * (method == TAN)
    sample = sample_by_look(frame, reading, needed).numbered()
    scope = sample.scope
    if len(scope.scope) > MAX_VARIABLES:
        raise TooLarge(
            f"the table has {len(scope.scope):,} columns to model; the limit for a search is {MAX_VARIABLES:,}"
        )
    if method == PC and len(sample.cards) and scope.continuous:
        raise DataError(
            "the method 'pc' has no sound test for discrete beside Gaussian variables; use bins or another method"
        )
    target = position_in(scope, given["target"]) if method == TAN else None
    if target is not None and not scope.scope[target].states:
        raise DataError(f"the class {given['target']!r} must be discrete")
    most = None if given["max_parents"] is None else whole_number(given["max_parents"], "max_parents", least=0)
    plain = score is not None or method in (CHOW_LIU, TAN, PC)
    penalty = (_ARC_PENALTY if len(sample.cards) else _GAUSSIAN_ARC_PENALTY) * math.log(len(scope.scope)) * (not plain)
    usual = "likelihood" if plain else "qnml" if len(sample.cards) else "bic"

    def optional(name: str, default: float) -> float:
        unlimited = name in ("query_time", "time_limit") and given[name] == math.inf
        return default if given[name] is None else math.inf if unlimited else number_from_zero(given[name], name)

    search = Search(
        method=method,
        score=usual if score is None else _choice(score, tuple(SCORES)[:-1], "score"),
        rules=rules_for(scope, required, given["forbidden"], given["tiers"], most),
        target=target,
        sample_size=float(given["sample_size"]),
        arc_penalty=optional("arc_penalty", penalty),
        alpha=given["alpha"],
        effort=optional("effort", 1.0),
        query_time=optional("query_time", _QUERY_SECONDS if method == ORDERS else math.inf),
        time_limit=optional("time_limit", math.inf),
    )
    l1 = None if given["l1"] is None else optional("l1", 0.0)
    return Learner(sample, search, stopping, given["prior"], optional("prior_weight", 1.0), l1)


def _choice(given: object, choices: tuple[str, ...], name: str) -> str:
    if (choice := str(given).lower().replace("_", "-")) not in choices:
        raise DataError(f"{name} must be one of {listing(choices)}, not {given!r}")
    return choice
