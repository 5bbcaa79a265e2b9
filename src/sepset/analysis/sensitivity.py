"""How a posterior depends on each parameter. When one changes, the others in its row keep their proportions."""

import math
from collections.abc import Iterator, Mapping, Set
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from sepset.analysis.losses import loss_table
from sepset.analysis.rules import first_best
from sepset.inference.conflict import impossibility
from sepset.inference.evidence import Evidence, findings_in
from sepset.inference.exact import answers
from sepset.inference.exact.engine import engine_of
from sepset.inference.exact.planner import Limits, checked_limits
from sepset.inference.exact.simplify import GRADIENTS, OBSERVED, WEIGHTED
from sepset.inference.queries import request_for, whole_number
from sepset.model.labels import Label
from sepset.model.networks import BayesianNetwork
from sepset.model.noisy import NoisyMax
from sepset.model.variable import Name
from sepset.runtime.arrays import Floats, Ints, starts_of
from sepset.runtime.compilation import undispatched, vector_kernel
from sepset.runtime.errors import DataError, ModelError, listing
from sepset.runtime.extras import Displayed

_EDGE = 1e-9  # a change this close to making the evidence impossible, or to a parameter's bound, flips nothing


@dataclass(frozen=True)
class Parameter:
    """P(variable = state | given). In a noisy node it is one parent's own effect, or with nothing given the leak."""

    variable: Name
    state: Label
    given: dict[Name, Label]
    value: float

    def __str__(self) -> str:
        given = ", ".join(f"{name}={state}" for name, state in self.given.items())
        return f"P({self.variable}={self.state}{given and ' | '}{given})"


@dataclass(frozen=True)
class Curve:
    """The posterior as a function of one parameter: a ratio of two straight lines. Call it with the parameter's
    values."""

    parameter: Parameter
    probability: float
    derivative: float
    growth: float = field(repr=False)  # the derivative of ln P(evidence)

    def __call__(self, value: ArrayLike) -> Any:
        values = np.asarray(value, np.float64)
        changes = values - self.parameter.value
        if not ((values >= 0) & (values <= 1) & (1 + self.growth * changes > _EDGE**1.5)).all():
            raise DataError(f"{self.parameter} must be from 0 to 1, and leave the evidence possible, not {value!r}")
        return np.clip(self.probability + self.derivative * changes / (1 + self.growth * changes), 0, 1)[()]


class Flip(NamedTuple):
    """Past `threshold`, and no other change, `action` is better than the one that is best now."""

    parameter: Parameter
    threshold: float
    action: Label
    instead_of: Label


class _Cells(NamedTuple):
    """All parameters, node after node and row after row."""

    values: Floats
    first: Ints
    cards: Ints


class Sensitivity(Mapping[Any, Floats], Displayed):
    """By variable, the derivatives of `probability`, shaped as its table. A noisy node has a row for its leak, and then
    one for each state of each parent.
    """

    def __init__(self, model: BayesianNetwork, question: str, probability: float, slopes: Floats) -> None:
        self._model, self.question, self.probability, self._cells = model, question, probability, _cells_of(model)
        self._derivatives, self._growths = slopes
        slopes.flags.writeable = False

    def __getitem__(self, name: Name) -> Floats:
        node = self._model.nodes[at := self._model.position(name)]
        rows = [-1] if isinstance(node, NoisyMax) else map(len, node.parents)
        return self._derivatives[self._cells.first[at] : self._cells.first[at + 1]].reshape(*rows, len(node.variable))

    def __iter__(self) -> Iterator[Name]:
        return iter(self._model.variables)

    def __len__(self) -> int:
        return len(self._model.variables)

    def curve(self, variable: Name, state: Label, given: Evidence | None = None) -> Curve:
        model, row = self._model, 0
        node, states = model.nodes[at := model.position(variable)], findings_in(model, given)
        parents, noisy = model.parent_positions[at], isinstance(node, NoisyMax)
        if states.keys() != set(parents) and not (noisy and len(states) < 2 and states.keys() <= set(parents)):
            names = listing(model.parents(variable)) or "nothing"
            raise DataError(f"a parameter of {variable!r} is given {'at most one of ' * noisy}{names}")
        for axis, (parent, own) in enumerate(zip(parents, node.parents, strict=True)):
            if parent in states:
                before = 1 + sum(map(len, node.parents[:axis])) if noisy else row * len(own)
                row = before + own.position(states[parent])
        return self._curve(self._cells.first[at] + row * len(node.variable) + node.variable.position(state))

    def largest(self, n: int = 10, spread: float | None = None) -> list[Curve]:
        """By derivative; or by how far the posterior moves as the parameter does, by up to `spread` times itself.

        Of a row with two states, which move against each other, only one is listed.
        """
        sizes, values = abs(self._derivatives), self._cells.values
        if spread is not None:
            if not 0 < spread < 1:
                raise DataError(f"spread must be between 0 and 1, not {spread!r}")
            up, down = np.minimum(values * spread, (1 - values) * (1 - _EDGE)), -values * spread
            with np.errstate(all="ignore"):
                sizes = np.nan_to_num(sizes * (up / (1 + self._growths * up) - down / (1 + self._growths * down)))
        return list(map(self._curve, _leaders(self._cells, sizes, n)))

    def _curve(self, cell: int) -> Curve:
        slopes = float(self._derivatives[cell]), float(self._growths[cell])
        return Curve(_parameter(self._model, cell), self.probability, *slopes)

    def __repr__(self) -> str:
        lines = [f"  {own.derivative:+.4g}  {own.parameter}" for own in self.largest(5)]
        return "\n".join([f"P({self.question}) = {self.probability:.6g}, with the largest derivatives", *lines])


def sensitivity(
    model: BayesianNetwork,
    target: Name,
    state: Label | Set[Label],
    evidence: Evidence | None = None,
    *,
    max_memory: float | None = None,
    time_limit: float | None = None,
) -> Sensitivity:
    """The derivatives of P(target = state | evidence) by every parameter. A set of states is an event."""
    variable = _checked(model).variable(target)
    groups = np.zeros((2, len(variable)))
    groups[0, list(map(variable.position, state if isinstance(state, Set) else [state]))] = 1
    groups[1] = 1 - groups[0]
    (inside, outside), gradients, units = _gradients(
        model, target, groups, evidence, checked_limits(max_memory, time_limit)
    )
    _mix(gradients, outside * units[0], -inside * units[1], units[0], units[1])
    labels = " or ".join(str(variable.states[at]) for at in np.flatnonzero(groups[0]))
    return Sensitivity(model, f"{variable.name}={labels}", inside, gradients)


def smallest_flips(
    model: BayesianNetwork,
    target: Name,
    evidence: Evidence | None = None,
    loss: Any = None,
    n: int = 5,
    *,
    max_memory: float | None = None,
    time_limit: float | None = None,
) -> list[Flip]:
    """The smallest changes of one parameter that change the best action; by default, the most probable state."""
    variable = _checked(model).variable(target)
    (actions, losses), cells = loss_table(loss, variable), _cells_of(model)
    limits = checked_limits(max_memory, time_limit)
    shares, gradients, units = _gradients(model, target, np.eye(len(variable)), evidence, limits)
    best, growths = int(first_best(-losses @ shares)), units @ gradients
    changes, rivals = np.full(len(growths), np.inf), np.zeros(len(growths), np.int64)
    for rival, gaps in enumerate(losses - losses[best]):
        slopes = (gaps * units) @ gradients
        with np.errstate(all="ignore"):
            own = -max(gaps @ shares, 0.0) / np.where(abs(slopes) > 1e-13 * abs(gaps).max(), slopes, np.nan)
            reachable = np.where(slopes < 0, cells.values + own < 1 - _EDGE, cells.values + own > _EDGE * cells.values)
            better = reachable & (1 + growths * own > _EDGE) & (abs(own) < abs(changes))
        changes[better], rivals[better] = own[better], rival
    return [
        Flip(_parameter(model, at), float(cells.values[at] + changes[at]), actions[rivals[at]], actions[best])
        for at in _leaders(cells, 1 / (abs(changes) + 1e-300), n)
    ]


def _checked(model: object) -> BayesianNetwork:
    if not isinstance(model, BayesianNetwork) or model.continuous:
        raise ModelError(f"sensitivity needs a Bayesian network without continuous variables, not {model!r}")
    return model


def _gradients(
    model: BayesianNetwork, target: Name, groups: Floats, evidence: Evidence | None, limits: Limits
) -> tuple[list[float], Floats, list[float]]:
    """For each group of the target's states: its posterior; and the derivatives of P(group, evidence), with their unit
    in P(evidence).
    """
    engine, request, findings = request_for(model, GRADIENTS, [target], evidence, limits)
    known, (at,) = bytearray(request.known), request.targets or ()
    if known[at] == OBSERVED:
        raise DataError(f"the target {model.variables[at]!r} is observed, so no parameter can move it")
    known[at], cells, start = WEIGHTED, _cells_of(model), engine.flat.first_state[at]
    job = engine.prepare(request._replace(known=bytes(known)), findings)
    assert job is not None
    gradients, totals, units = np.zeros((len(groups), len(engine.flat.cells))), [], []
    for group, row in zip(groups, gradients, strict=True):
        weights = findings.weights.copy()
        weights[start : start + len(group)] *= group
        total, unit = answers.gradients(engine, job._replace(findings=findings._replace(weights=weights)), row)
        totals.append(total)
        units.append(unit)
    if (top := max(totals)) == -math.inf:
        raise impossibility(model, evidence, limits)
    whole = top + math.log(sum(math.exp(own - top) for own in totals))
    if cells.values is not engine.flat.cells:
        gradients = np.array([_through_noisy_nodes(model, row) for row in gradients])
    _covary(cells.values, cells.first, cells.cards, gradients)
    return [math.exp(own - whole) for own in totals], gradients, [math.exp(min(own - whole, 100)) for own in units]


def _cells_of(model: BayesianNetwork) -> _Cells:
    if "parameters" not in model.derived:
        flat = engine_of(model).flat
        values, first = flat.cells, flat.first_cell
        if any(isinstance(node, NoisyMax) for node in model.nodes):
            tables = [
                np.vstack([n.leak, *n.effects]) if isinstance(n, NoisyMax) else n.probabilities for n in model.nodes
            ]
            values, first = np.concatenate(tables, axis=None), starts_of(table.size for table in tables)
        model.derived["parameters"] = _Cells(values, first, flat.cards[: len(model.nodes)])
    cells: _Cells = model.derived["parameters"]
    return cells


def _through_noisy_nodes(model: BayesianNetwork, gradients: Floats) -> Floats:
    """From the derivatives by the engine's cells to those by the parameters. A link is linear in its effect."""
    tables = np.split(gradients, engine_of(model).flat.first_cell[1:-1])
    inner, parts = iter(tables[len(model.nodes) :]), []
    for node, last in zip(model.nodes, tables, strict=False):
        if not (isinstance(node, NoisyMax) and node.parents):
            parts.append(last)
            continue
        ranks = np.argsort([node.variable.position(level) for level in node.levels])
        states = np.arange(len(ranks))
        higher = np.where(ranks[:, None] < ranks, states, states[:, None])
        first, *others = [*(next(inner) for _ in node.parents[1:]), last]
        by_pair = first.reshape(-1, len(states))[:, higher]  # the parent's state, the leak's level and the effect's
        parts += [np.einsum("pbl,pl->b", by_pair, node.effects[0]), np.einsum("pbl,b->pl", by_pair, node.leak)]
        parts += [own.reshape(len(states), -1, len(states))[states[:, None], :, higher].sum(axis=0).T for own in others]
    return np.concatenate(parts, axis=None)


def _parameter(model: BayesianNetwork, cell: int) -> Parameter:
    cells = _cells_of(model)
    node = model.nodes[at := int(cells.first.searchsorted(cell, "right")) - 1]
    row, state = divmod(int(cell - cells.first[at]), len(node.variable))
    if isinstance(node, NoisyMax):
        given = [{}, *({parent.name: own} for parent in node.parents for own in parent.states)][row]
    else:
        places = np.unravel_index(row, [len(parent) for parent in node.parents])
        given = {parent.name: parent.states[own] for parent, own in zip(node.parents, places, strict=True)}
    return Parameter(node.variable.name, node.variable.states[state], given, float(cells.values[cell]))


def _leaders(cells: _Cells, sizes: Floats, count: int) -> list[int]:
    """The largest above zero. Of a row's two cells, that is the larger, or else the first."""
    pairs = np.flatnonzero((cells.cards == 2).repeat(np.diff(cells.first))).reshape(-1, 2)
    sizes = sizes.copy()
    sizes[np.where(sizes[pairs[:, 1]] > sizes[pairs[:, 0]] * (1 + _EDGE), *pairs.T)] = 0
    found = np.flatnonzero(sizes > 1e-13 * min(sizes.max(), 1))
    order = np.argsort(-np.log(sizes[found]).round(9), kind="stable")
    return list(found[order[: whole_number(count, "count", least=1)]].tolist())


@undispatched
@vector_kernel
def _covary(values: Floats, first: Ints, cards: Ints, gradients: Floats) -> None:
    """A cell gains what the rest of its row loses. If it has all, they would share alike."""
    for own in gradients:
        for node, card in enumerate(cards):
            for row in range(first[node], first[node + 1], card):
                plain, heavy, rest, weighted = 0.0, row, 0.0, 0.0
                for at in range(row, row + card):
                    plain += own[at]
                if not plain:
                    continue
                for at in range(row, row + card):
                    heavy = at if values[at] > 0.5 else heavy
                for at in range(row, row + card):  # without the heavy cell, so that nothing cancels
                    rest += values[at] * (at != heavy)
                    weighted += values[at] * own[at] * (at != heavy)
                slope, total = own[heavy], weighted + values[heavy] * own[heavy]
                for at in range(row, row + card):
                    if at != heavy:
                        own[at] = (own[at] - total) / (1 - values[at])
                others = weighted / rest if rest else (plain - slope) / (card - 1) if card > 1 else slope
                own[heavy] = slope - others


@undispatched
@vector_kernel
def _mix(rows: Floats, first: float, second: float, third: float, fourth: float) -> None:
    """Two rows times a 2 × 2 matrix, in place."""
    one, other = rows[0], rows[1]
    for at in range(len(one)):
        one[at], other[at] = first * one[at] + second * other[at], third * one[at] + fourth * other[at]
