"""A Bayesian network's parameters from its statistics and a prior."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from sepset.inference.gaussian.flat import parameter_rows
from sepset.learning.moments import Moments
from sepset.learning.networks.statistics import Families, Statistics
from sepset.learning.structure.rules import position_in
from sepset.model.frozen import float_array
from sepset.model.gaussian import LinearGaussian
from sepset.model.networks import BayesianNetwork
from sepset.model.nodes import Node, Table
from sepset.model.variable import Name
from sepset.runtime.arrays import Floats, starts_of
from sepset.runtime.errors import DataError, NoMaximum, listing

PRIORS = ("uniform", "bdeu", "k2")

_RIDGE = 1e-14  # inputs that add up to one another share their coefficient
# As shares of a variable's variance in its cell. Below the second, sums of squares keep few digits of what is left.
_LEAST_VARIANCE, _UNRESOLVED = 1e-14, 1e-12


class Parameters(NamedTuple):
    cells: Floats
    gaussians: list[Floats]  # as in `FlatGaussian.parameters`, with a row for each cell of the switches


def prior_of(families: Families, prior: str | Mapping[Any, Any] | None, weight: float) -> Statistics:
    """Pseudo-counts for the tables. A continuous node has none."""
    tables = families.tables
    name = prior.lower() if isinstance(prior, str) else prior
    if not (name is None or name in PRIORS or isinstance(name, Mapping)):
        raise DataError(f"prior must be one of {listing(PRIORS)}, None, or pseudo-counts by variable, not {prior!r}")
    sizes = np.diff(tables.first_cell)
    shares = sizes if name == "bdeu" else 1 if name == "k2" else tables.cards[: families.first]
    counts = np.repeat(np.full(len(sizes), 0.0 if name is None else weight) / shares, sizes)
    for variable, given in prior.items() if isinstance(prior, Mapping) else ():
        if (position := position_in(families.scope, variable)) >= families.first:
            raise DataError(f"{variable!r} is continuous, and so takes no pseudo-counts")
        table, values = tables.split(counts)[position], float_array(given, f"the pseudo-counts of {variable!r}")
        if values.shape not in ((), table.shape[-1:], table.shape) or not (np.isfinite(values) & (values >= 0)).all():
            raise DataError(
                f"the pseudo-counts of {variable!r} must be numbers from 0: "
                f"one, one for each state, or a table of the shape {table.shape}"
            )
        table[...] = values
    return Statistics(
        counts,
        [
            Moments(np.zeros((families.cells(node), len(members) + 1, len(members) + 1)))
            for node, members in enumerate(families.members)
        ],
    )


class Estimator:
    """The means of the Dirichlet posteriors, and the Gaussians of greatest likelihood."""

    def __init__(self, families: Families) -> None:
        self.families = families
        cards = families.tables.cards[: families.first]
        self._widths = cards.repeat(np.diff(families.tables.first_cell) // cards)  # of each row of each table
        self._starts = self._widths.cumsum() - self._widths

    def estimate(self, statistics: Statistics) -> Parameters:
        names = self.families.scope.variables[self.families.first :]
        return Parameters(self.normalised(statistics.counts), list(map(_regression, names, statistics.moments)))

    def normalised(self, counts: Floats) -> Floats:
        """A row without any count is uniform."""
        if not (totals := self.totals(counts)).all():
            counts = counts + (totals == 0).repeat(self._widths)
            totals = self.totals(counts)
        return counts / totals.repeat(self._widths)

    def totals(self, counts: Floats) -> Floats:
        return np.add.reduceat(counts, self._starts)

    def network(
        self, parameters: Parameters, order: tuple[Name, ...], behind: Statistics | None = None, name: str = ""
    ) -> BayesianNetwork:
        """With its variables in the given order, and the statistics `behind` the parameters as its experience."""
        families, nodes = self.families, dict[Name, Node]()
        scope, tables = families.scope.scope, families.tables
        totals = None if behind is None else self.totals(behind.counts)
        starts = starts_of(math.prod(shape[:-1]) for shape in tables.shapes).tolist()
        for (*parents, child), table in zip(tables.scopes, tables.split(parameters.cells), strict=True):
            experience = None if totals is None else totals[starts[child] : starts[child + 1]].reshape(table.shape[:-1])
            nodes[scope[child].name] = Table(scope[child], table, [scope[p] for p in parents], experience=experience)
        for node, table in enumerate(parameters.gaussians):
            switches = [scope[switch] for switch in families.switches[node]]
            *inputs, variable = (scope[families.first + member] for member in families.members[node])
            *coefficients, intercept, deviation = table.T.reshape(-1, *map(len, switches))
            matrices = None if behind is None else behind.moments[node].matrices
            nodes[variable.name] = LinearGaussian(
                variable,  # type: ignore[arg-type]
                intercept,
                deviation**2,
                dict(zip(inputs, coefficients, strict=True)),  # type: ignore[arg-type]
                switches,
                experience=None if matrices is None else matrices.reshape(*intercept.shape, *matrices.shape[1:]),
            )
        return BayesianNetwork([nodes[name] for name in order], name)


def parameters_of(model: BayesianNetwork, families: Families) -> Parameters:
    nodes = [model.node(name) for name in families.scope.variables]
    cells = np.concatenate([[], *(node.probabilities for node in nodes[: families.first])], axis=None)
    return Parameters(cells, [parameter_rows(node) for node in nodes if isinstance(node, LinearGaussian)])


def unresolved(families: Families, statistics: Statistics, parameters: Parameters) -> list[Name]:
    """The continuous variables that their parents decide, as far as doubles can tell."""
    nodes = zip(families.scope.variables[families.first :], statistics.moments, parameters.gaussians, strict=True)
    return [
        name
        for name, moments, table in nodes
        if (table[:, -1] ** 2 * moments.weights < _UNRESOLVED * moments.scatter[:, -1, -1]).any()
    ]


def log_likelihood_of(statistics: Statistics, parameters: Parameters) -> float:
    """Of the complete rows, or the pseudo-counts, that the statistics sum up."""
    with np.errstate(divide="ignore"):
        total = float(
            statistics.counts
            @ np.log(parameters.cells, where=statistics.counts > 0, out=np.zeros(len(parameters.cells)))
        )
    for moments, table in zip(statistics.moments, parameters.gaussians, strict=True):
        factors = np.column_stack([-table[:, :-2], np.ones(len(table))])
        bias = (factors * moments.means).sum(axis=1) - table[:, -2]
        squares = np.einsum("ci,cij,cj->c", factors, moments.scatter, factors) + moments.weights * bias**2
        total -= (squares / table[:, -1] ** 2 + moments.weights * np.log(2 * math.pi * table[:, -1] ** 2)).sum() / 2
    return total


def _regression(name: Name, moments: Moments) -> Floats:
    """A cell of the switches with too few rows, or no spread, keeps its means and borrows one row's worth of the
    scatter within all cells. One without rows is fitted to all of them."""
    pooled = moments if len(moments.weights) == 1 else moments.pooled()
    weight, inputs, cells = pooled.weights[0], moments.means.shape[1] - 1, len(moments.weights)
    if not (overall := pooled.scatter[0, -1, -1] / (weight or 1.0)):
        raise NoMaximum(
            f"{name!r} has only one value, and so is no Gaussian. Take it as labels, or leave it out (columns)."
        )
    table, variances, own = _least_squares(moments)
    exact = variances <= _UNRESOLVED * own
    if cells > 1 and (poor := exact | (moments.weights < min(inputs + 3, weight / (4 * cells)))).any():
        mended, share = Moments(moments.matrices.copy()), min(weight / 10, 1.0)
        mended.weights[poor] += share
        mended.scatter[poor] += moments.scatter.sum(axis=0) * share / weight
        mended.matrices[moments.weights == 0] = pooled.matrices
        table, variances, own = _least_squares(mended)
    elif exact.all() and weight < inputs + 2:
        raise NoMaximum(f"{name!r} has {inputs} continuous parents, and so needs at least {inputs + 2} rows")
    return np.column_stack([table, np.sqrt(np.maximum(variances, _LEAST_VARIANCE * np.where(own > 0, own, overall)))])


def _least_squares(moments: Moments) -> tuple[Floats, Floats, Floats]:
    """Each cell's coefficients and intercept; its variance about them; and that about its mean."""
    scatter, means = moments.scatter, moments.means
    scales = np.sqrt(np.einsum("cii->ci", scatter)[:, :-1])
    scales[scales == 0] = 1.0
    correlations = scatter[:, :-1, :-1] / scales[:, None] / scales[:, :, None] + _RIDGE * np.eye(scales.shape[1])
    slopes = np.linalg.solve(correlations, (scatter[:, :-1, -1] / scales)[:, :, None])[:, :, 0] / scales
    squares = scatter[:, -1, -1] - (slopes * scatter[:, :-1, -1]).sum(axis=1)
    intercepts = means[:, -1] - (slopes * means[:, :-1]).sum(axis=1)
    weights = np.where(moments.weights > 0, moments.weights, 1.0)
    return np.column_stack([slopes, intercepts]), squares / weights, scatter[:, -1, -1] / weights
