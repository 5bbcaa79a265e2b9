"""A causal effect as sums and products of observed probabilities: its formula, and its value."""

import functools
import itertools
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from sepset.inference.queries import joint, log_partition
from sepset.model.factor import Factor, table_shape
from sepset.model.networks import BayesianNetwork, MarkovNetwork, Network
from sepset.model.nodes import Table
from sepset.model.variable import Name, Variable, describe_cell
from sepset.runtime.arrays import Floats
from sepset.runtime.errors import DataError


@dataclass(frozen=True)
class Observed:
    """P(variable | given)."""

    variable: int
    given: tuple[int, ...]


@dataclass(frozen=True)
class Sum:
    """Of the terms' product."""

    terms: tuple["Term", ...]
    over: frozenset[int]


@dataclass(frozen=True)
class Conditional:
    """The term, divided by its sum over some variables."""

    term: "Term"
    over: frozenset[int]


Term = Observed | Sum | Conditional


def free(term: Term) -> frozenset[int]:
    if isinstance(term, Observed):
        return frozenset([term.variable, *term.given])
    if isinstance(term, Conditional):
        return free(term.term) | term.over
    return frozenset().union(*map(free, term.terms)) - term.over


def summed(terms: Iterable[Term], over: Iterable[int]) -> Term:
    """A conditional that nothing else depends on sums to one, and is left out."""
    own = [x for term in terms for x in (term.terms if isinstance(term, Sum) and not term.over else [term])]
    left = set(over)
    if len(own) == 1 and isinstance(inner := own[0], Sum) and left.isdisjoint(inner.over):
        own, left = list(inner.terms), left | inner.over

    def spare(at: int) -> set[int]:
        term = own[at]
        subject = (
            {term.variable}
            if isinstance(term, Observed)
            else set(term.over)
            if isinstance(term, Conditional)
            else set()
        )
        return (
            subject if subject <= left and all(subject.isdisjoint(free(x)) for x in own[:at] + own[at + 1 :]) else set()
        )

    while (at := next((at for at in reversed(range(len(own))) if spare(at)), None)) is not None:
        left -= spare(at)
        del own[at]
    own.sort(key=lambda term: not isinstance(term, Observed))
    return own[0] if len(own) == 1 and not left else Sum(tuple(own), frozenset(left))


def conditional(term: Term, over: Iterable[int]) -> Term:
    return term if summed([term], over) == Sum((), frozenset()) else Conditional(term, frozenset(over))


class Estimand:
    """Printed, it is the formula. A prime marks a second use of a variable, inside a sum."""

    def __init__(
        self, names: Sequence[Name], term: Term, roles: Sequence[Sequence[int]], scope: Sequence[Variable] = ()
    ) -> None:
        """`roles` are the treatments, the variables given and the outcomes. A table is read by the `scope`."""
        self._names, self._term, self._roles, self._scope = names, term, roles, scope

    def evaluate(self, source: Any, **options: Any) -> Factor:
        """With an axis for each treatment, each variable given and each outcome. Only observed variables are read.

        `source` is a network, or a table with the `options` of `fit`. A case that the formula needs and that never
        occurs is an error.
        """
        axes = [at for role in self._roles for at in role]
        used = sorted(_mentioned(self._term) | {*axes})
        names = [self._names[at] for at in used]
        known = {own.name: own for own in self._scope if own.states and own.name in names}
        outcomes = [self._names[at] for at in self._roles[-1]]
        network = source if isinstance(source, Network) else _read(source, names, known, outcomes, options)
        variables, observed = _reader(source, network, names, options)
        scope = {at: variables[self._names[at]] for at in used}
        counted, lacking = functools.cache(observed), list[str]()

        def value(term: Term, generator: np.random.Generator) -> Factor:
            if isinstance(term, Sum):
                return _sum([value(own, generator) for own in term.terms], [scope[at] for at in sorted(free(term))])
            if isinstance(term, Observed):
                last, first = [scope[term.variable]], [scope[at] for at in term.given]
                weights = counted((*first, *last))
            else:
                last, first = ([scope[at] for at in sorted(own)] for own in (term.over, free(term) - term.over))
                weights = _sum([value(term.term, generator)], first + last).values
            rows = weights.reshape(-1, math.prod(map(len, last))).copy()
            if (empty := ~rows.any(axis=1)).any():
                lacking.append(describe_cell(first, np.unravel_index(empty.argmax(), list(map(len, first)))))
                rows[empty] = generator.uniform(0.1, 1, rows[empty].shape)
            return Factor(first + last, (rows / rows.sum(axis=1, keepdims=True)).reshape(weights.shape))

        # Whether the cases that never occur matter shows by filling them in two ways.
        results = (
            _sum([value(self._term, np.random.default_rng(seed))], [scope[at] for at in axes]) for seed in (0, 1)
        )
        found = next(results)
        if lacking and abs(found.values - next(results).values).max() > 1e-12:
            raise DataError(f"the effect rests on cases that never occur, such as ({lacking[0]})")
        return found

    def __repr__(self) -> str:
        treatment, given, outcome = ([str(self._names[at]) for at in role] for role in self._roles)
        condition = ", ".join([f"do({', '.join(treatment)})", *given])
        primes = dict.fromkeys((at for role in self._roles for at in role), 0)
        return f"P({', '.join(outcome)} | {condition}) = {self._text(self._term, primes)}"

    def _text(self, term: Term, primes: dict[int, int]) -> str:
        def spelt(positions: Iterable[int]) -> str:
            return ", ".join(str(self._names[at]) + "'" * primes[at] for at in positions)

        if isinstance(term, Observed):
            return f"P({spelt([term.variable])}{' | ' * bool(term.given)}{spelt(term.given)})"
        if isinstance(term, Conditional):
            return f"[{self._text(term.term, primes)}] / [{self._text(Sum((term.term,), term.over), primes)}]"
        primes = primes | {at: primes.get(at, -1) + 1 for at in term.over}
        parts = [self._text(x, primes) if isinstance(x, Observed) else f"({self._text(x, primes)})" for x in term.terms]
        return " ".join([f"Σ[{spelt(sorted(term.over))}]"] * bool(term.over) + (parts or ["1"]))


def _mentioned(term: Term) -> frozenset[int]:
    if isinstance(term, Observed):
        return free(term)
    return term.over.union(*map(_mentioned, term.terms if isinstance(term, Sum) else [term.term]))


def _sum(factors: list[Factor], kept: list[Variable]) -> Factor:
    if not (kept or any(factor.scope for factor in factors)):
        return Factor((), math.prod(float(factor.values) for factor in factors))
    network = MarkovNetwork(factors, kept)
    total = math.exp(log_partition(network))
    shares: Any = joint(network, [variable.name for variable in kept]) if kept else Factor((), 1.0)
    return Factor(kept, shares.values * total)


def _read(
    table: Any, names: list[Name], known: dict[Name, Variable], outcomes: list[Name], options: dict[str, Any]
) -> Network:
    """Bins of a confounder leave part of its effect in, so only outcomes are binned unasked."""
    from sepset.learning.networks.fitting import fit

    columns = known | dict(options.pop("columns", None) or {})
    choices: dict[str, Any] = {"continuous": "bins", "columns": columns}
    network: Network = fit(list(itertools.pairwise(names)), table, **choices | options)
    settled = {at for name in columns for at in network.index.matches(name, loose=True)}
    for name in names:
        if network.variable(name).edges and name not in outcomes and network.position(name) not in settled:
            raise DataError(
                f"the column {name!r} looks like a measurement, and bins would bias the effect. Say how to take it: "
                "by a model in which it has states, or in Python with `columns`, as 'labels' or a number of bins"
            )
    return network


def _reader(
    source: Any, network: Network, names: list[Name], options: dict[str, Any]
) -> tuple[dict[Name, Variable], Callable[[tuple[Variable, ...]], Floats]]:
    """The variables; and a function that gives the weight of each case of some, to be normalised over the last."""
    variables = {name: network.variable(name) for name in names}
    if odd := [name for name, variable in variables.items() if not variable.states]:
        raise DataError(f"a formula is evaluated for discrete variables, and {odd[0]!r} is continuous")

    def weights(scope: tuple[Variable, ...]) -> Floats:
        if network is source:
            return np.asarray(joint(source, [variable.name for variable in scope]))
        from sepset.learning.networks.fitting import fit

        flat = (np.full(table_shape(scope[: at + 1], "a count"), 1 / len(own)) for at, own in enumerate(scope))
        saturated = BayesianNetwork(Table(own, next(flat), scope[:at]) for at, own in enumerate(scope))
        node = fit(saturated, source, prior=None, **options).nodes[-1]
        return np.asarray(node.probabilities * node.experience[..., None])

    return variables, weights
