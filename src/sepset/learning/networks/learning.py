"""`learn`: a network's structure and parameters from a table."""

import dataclasses
import inspect
import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from sepset.data.frames import OnFault
from sepset.inference.queries import whole_number
from sepset.learning.networks.fitting import (
    MAX_ITER,
    TOL,
    Prior,
    checked_stopping,
    finished,
    markov_prior_weight,
    number_from_zero,
)
from sepset.learning.networks.parameters import prior_of
from sepset.learning.networks.reading import Reading, sample_by_look
from sepset.learning.networks.sample import Sample
from sepset.learning.networks.search import CHOW_LIU, LIKELIHOOD, METHODS, ORDERS, PC, SCORES, TAN, Search
from sepset.learning.networks.statistics import Families
from sepset.learning.networks.training import Stopping, Training
from sepset.learning.structure.rules import position_in, rules_for
from sepset.model.graph import Arcs, checked_arcs
from sepset.model.networks import Names
from sepset.model.variable import Name
from sepset.runtime.errors import DataError, TooLarge, listing
from sepset.runtime.random import Seed, generator_for

MARKOV = "markov"
MAX_VARIABLES = 5000

_QUERY_SECONDS = 0.1
_ARC_PENALTY = 0.6  # times the logarithm of the number of variables
_GAUSSIAN_ARC_PENALTY = 1.0
_ALPHA = 0.05
_METHODS_OF = {  # the arguments that only some methods take
    "target": (TAN,),
    "l1": (MARKOV,),
    **dict.fromkeys(["score", "arc_penalty"], tuple(method for method in METHODS if method != PC)),
    **dict.fromkeys(["tiers", "max_parents", "time_limit", "query_time"], METHODS),
}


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
    alpha: float = _ALPHA,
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

            weight = markov_prior_weight(self.prior, self.prior_weight)
            return learn_markov(sample, search.rules, self.l1, weight, self.stopping, generator)
        found = search.run(sample, generator)
        families = Families(sample.scope, found.graph)
        training = Training(sample, families, prior_of(families, self.prior, self.prior_weight))
        method = (
            f"arcs by {search.method}" if search.score == LIKELIHOOD else f"arcs by {search.method} with {search.score}"
        )
        if sample.summary.incomplete:
            method += " in structural EM"
        if found.narrowed:
            method += ", narrowed for quick queries"
        score = None if sample.summary.incomplete else found.score
        return finished(training, training.run(self.stopping, generator), method, score, learned=True)


def learner_for(frame: Any, options: Mapping[str, Any]) -> Learner:
    """`options` are some of `learn`'s arguments."""
    try:
        arguments = inspect.signature(learn).bind(frame, **options)
    except TypeError as error:
        raise DataError(f"learn {error}") from None
    arguments.apply_defaults()
    given = _checked(arguments.arguments)
    reading = Reading(**{field.name: given[field.name] for field in dataclasses.fields(Reading)})
    needed = [name for arc in given["required"] for name in arc] + [given["target"]] * (given["method"] == TAN)
    sample = sample_by_look(frame, reading, needed).numbered()
    sample.refuse_shares()
    if (count := len(sample.scope.scope)) > MAX_VARIABLES:
        raise TooLarge(f"the table has {count:,} columns to model; the limit for a search is {MAX_VARIABLES:,}")
    stopping = checked_stopping(given["max_iter"], given["tol"])
    return Learner(sample, _search_for(sample, given), stopping, given["prior"], given["prior_weight"], given["l1"])


def _checked(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """As far as that needs no table."""
    given = dict(arguments)
    method = given["method"] = _choice(given["method"], (*METHODS, MARKOV), "method")
    given["score"] = given["score"] and _choice(given["score"], tuple(SCORES), "score")
    given["required"], given["tiers"] = checked_arcs(given["required"], "required"), list(given["tiers"]) or None
    for name, methods in _METHODS_OF.items():
        if given[name] is not None and method not in methods:
            raise DataError(f"the method {method!r} takes no {name}")
    for name in ("time_limit", "query_time", "arc_penalty", "l1"):
        if given[name] is not None and not (name.endswith(("_limit", "_time")) and given[name] == math.inf):
            given[name] = number_from_zero(given[name], name)
    given |= {name: number_from_zero(given[name], name) for name in ("effort", "sample_size", "alpha", "prior_weight")}
    if not (0 < given["alpha"] < 1 and given["sample_size"]):
        raise DataError("alpha must lie between 0 and 1, and sample_size above 0")
    if given["alpha"] != _ALPHA and method != PC:
        raise DataError(f"the method {method!r} takes no alpha")
    if given["sample_size"] != 1 and given["score"] != "bdeu":
        raise DataError("only the score 'bdeu' takes a sample_size")
    if given["max_parents"] is not None:
        given["max_parents"] = whole_number(given["max_parents"], "max_parents", least=2 * (method == TAN))
    if method == TAN and given["target"] is None:
        raise DataError("the method 'tan' needs a class (target)")
    if method == MARKOV:  # its pairs have no direction, and so make no cycle
        given["required"] = [tuple(sorted(pair, key=str)) for pair in given["required"]]
        given["continuous"] = "bins" if given["continuous"] == "auto" else given["continuous"]
    return given


def _search_for(sample: Sample, given: Mapping[str, Any]) -> Search:
    scope, method, score = sample.scope, given["method"], given["score"]
    if method == PC and len(sample.cards) and scope.continuous:
        raise DataError("the method 'pc' has no sound test for discrete beside Gaussian variables; bin the latter")
    rules = rules_for(scope, given["required"], given["forbidden"], given["tiers"] or (), given["max_parents"])
    target = position_in(scope, given["target"]) if method == TAN else None
    if target is not None and not scope.scope[target].states:
        raise DataError(f"the class {given['target']!r} must be discrete")
    for child, parents in enumerate(rules.least_graph() if method in (CHOW_LIU, TAN) else ()):
        if len(set(parents) - {target}) > (child != target):
            raise DataError(
                f"{scope.variables[child]!r} has more required parents than the method {method!r} can give it"
            )
    if score is None and method not in (CHOW_LIU, TAN, PC):
        score, penalty = ("qnml", _ARC_PENALTY) if len(sample.cards) else ("bic", _GAUSSIAN_ARC_PENALTY)
    else:
        score, penalty = score or LIKELIHOOD, 0.0

    def or_else(name: str, default: float) -> float:
        return default if given[name] is None else given[name]

    return Search(
        method=method,
        score=score,
        rules=rules,
        target=target,
        sample_size=given["sample_size"],
        arc_penalty=or_else("arc_penalty", penalty * math.log(len(scope.scope))),
        alpha=given["alpha"],
        effort=given["effort"],
        query_time=or_else("query_time", _QUERY_SECONDS if method == ORDERS else math.inf),
        time_limit=or_else("time_limit", math.inf),
    )


def _choice(given: object, choices: tuple[str, ...], name: str) -> str:
    if (choice := str(given).lower().replace("_", "-")) not in choices:
        raise DataError(f"{name} must be one of {listing(choices)}, not {given!r}")
    return choice
