"""The parameters of one graph: by counting, or by EM where cells are missing or variables latent."""

import functools
import math
from typing import NamedTuple

import numpy as np

from sepset.inference.gaussian.flat import Split, split_of
from sepset.learning.em import Run, run_em
from sepset.learning.moments import Moments
from sepset.learning.networks.parameters import Estimator, Parameters, log_likelihood_of, unresolved
from sepset.learning.networks.sample import Rows, Sample
from sepset.learning.networks.statistics import Families, Statistics
from sepset.learning.partitions import Partitions
from sepset.runtime.arrays import Floats
from sepset.runtime.errors import ColumnNotice, ImpossibleEvidence, NotConverged, listing, warn

_TRIAL_STEPS, _TRIAL_TOLERANCE = 100, 1e-4
_OWN_START_MARGIN = 2e-3  # for each row; a random start must beat the model's own, whose states have their meaning
_NOISE = 0.1


class Stopping(NamedTuple):
    max_iter: int
    tol: float
    deadline: float = math.inf


class Fitted(NamedTuple):
    parameters: Parameters
    statistics: Statistics  # behind them, with the prior


class Training:
    def __init__(self, sample: Sample, families: Families, prior: Statistics) -> None:
        self.sample, self.families, self.estimator = sample, families, Estimator(families)
        self._prior = prior
        self._known = sample.parts.map(Rows.complete).sum(families.counted) + prior
        self._template: Split | None = None

    def run(
        self, stopping: Stopping, generator: np.random.Generator, n_init: int = 1, own: Parameters | None = None
    ) -> Run[Fitted]:
        """Latent variables take `n_init` starts, the first of them near the model's `own` parameters."""
        summary = self.sample.summary
        if not summary.incomplete:
            return Run(Fitted(self.estimator.estimate(self._known), self._known), [], True)
        if not (latent := set(summary.latent)):
            return self.improve(self._plain_start, stopping)
        starts = [self._random_start(latent, generator, None if number else own) for number in range(n_init)]
        if n_init == 1:
            return self.improve(starts[0], stopping)
        brief = Stopping(min(stopping.max_iter, _TRIAL_STEPS), max(stopping.tol, _TRIAL_TOLERANCE))
        trials = [self.improve(start, brief) for start in starts]
        margins = [_OWN_START_MARGIN * (own is not None), *[0.0] * (n_init - 1)]
        best = trials[int(np.argmax(np.round([trial.objective for trial in trials], 9) + margins))]
        if len(best.trace) == stopping.max_iter:
            return Run(best.model, best.trace, best.converged and brief.tol == stopping.tol)
        rest = self.improve(best.model.parameters, stopping._replace(max_iter=stopping.max_iter - len(best.trace)))
        return Run(rest.model, best.trace + rest.trace, rest.converged)

    def improve(self, start: Parameters, stopping: Stopping) -> Run[Fitted]:
        return run_em(
            self._step, Fitted(start, self._known), stopping.max_iter, stopping.tol, deadline=stopping.deadline
        )

    def resume(self, completed: Partitions[Rows], stopping: Stopping) -> Run[Fitted]:
        """From the fit to rows whose missing cells were drawn earlier."""
        return self.improve(self.estimator.estimate(completed.sum(self.families.counted) + self._prior), stopping)

    def model(self, parameters: Parameters) -> Split:
        """Every step's model shares the first one's plans."""
        if self._template is None:
            network = self.estimator.network(parameters, self.families.scope.variables)
            self._template = split_of(network)._replace(discrete=None)
        _, engine, flat, _ = self._template
        flat = flat._replace(parameters=np.concatenate([[], *parameters.gaussians], axis=None))
        return self._template._replace(engine=engine and engine.with_cells(parameters.cells), flat=flat)

    def warn_of(self, run: Run[Fitted]) -> None:
        warn_unless_converged(run.trace, run.converged)
        if names := unresolved(self.families, run.model.statistics, run.model.parameters):
            cause = "follows from its parents to six digits, so its variance is only an upper bound"
            warn(f"{listing(names)} {cause}", ColumnNotice)

    def _step(self, fitted: Fitted) -> tuple[float, Fitted]:
        expected = self.sample.incomplete_parts.sum(
            functools.partial(self.families.expected, self.model(fitted.parameters))
        )
        if expected.log_likelihood == -math.inf:
            raise ImpossibleEvidence("a row with missing cells is impossible under the model that EM starts from")
        objective = expected.log_likelihood + log_likelihood_of(self._known, fitted.parameters)
        statistics = self._known + expected
        return objective / self.sample.summary.weight, Fitted(self.estimator.estimate(statistics), statistics)

    @functools.cached_property
    def _plain_start(self) -> Parameters:
        """Tables from the rows that have their variables, with no zero; and Gaussians that ignore their parents."""
        counts = self._known.counts + self.sample.incomplete_parts.sum(self.families.tables.count)
        gaussians = []
        for node, (mean, deviation) in enumerate(self._spreads):
            row = [0.0] * (len(self.families.members[node]) - 1) + [mean, deviation]
            gaussians.append(np.tile(row, (self.families.cells(node), 1)))
        return Parameters(self.estimator.normalised(counts + _NOISE), gaussians)

    @functools.cached_property
    def _spreads(self) -> Floats:
        """Each continuous variable's mean and standard deviation. A latent one has 0 and 1."""
        if not self.families.members:
            return np.empty((0, 2))
        moments = self.sample.parts.sum(_of_each_column)
        variances = moments.scatter[:, 0, 0] / np.where(moments.weights > 0, moments.weights, 1.0)
        return np.column_stack([moments.means[:, 0], np.sqrt(np.where(variances > 0, variances, 1.0))])

    def _random_start(self, latent: set[int], generator: np.random.Generator, own: Parameters | None) -> Parameters:
        """The nodes that touch a latent variable get random parameters, or their `own` with a little noise."""
        families, plain = self.families, self._plain_start
        touched = np.array([not latent.isdisjoint(scope) for scope in families.tables.scopes], np.bool_)
        drawn = self.estimator.normalised(generator.gamma(2.0, size=len(plain.cells)))
        drawn = drawn if own is None else (1 - _NOISE) * own.cells + _NOISE * drawn
        cells = np.where(touched.repeat(np.diff(families.tables.first_cell)), drawn, plain.cells)
        gaussians = []
        for node, (table, members) in enumerate(zip(plain.gaussians, families.members, strict=True)):
            hidden = [families.first + member in latent for member in members]
            if any(hidden) or not latent.isdisjoint(families.switches[node]):
                deviations = self._spreads[members, 1]
                scales = [
                    *(deviations[-1] / deviations[:-1] * (np.array(hidden[:-1], np.bool_) | hidden[-1]) / 2),
                    deviations[-1] * (len(table) > 1),
                    0.0,
                ]
                noise = generator.standard_normal(table.shape) * scales
                noise[:, -2] -= noise[:, :-2] @ self._spreads[members[:-1], 0]
                table = table + noise if own is None else own.gaussians[node] + _NOISE * noise
            gaussians.append(table)
        return Parameters(cells, gaussians)


def warn_unless_converged(trace: list[float], converged: bool) -> None:
    if not converged:
        gain = f"; its last step gained {trace[-1] - trace[-2]:.2g} a row" if len(trace) > 1 else ""
        message = (
            f"the fit had not converged when it stopped at step {len(trace):,}{gain}. Allow more steps (max_iter)."
        )
        warn(message, NotConverged)


def _of_each_column(rows: Rows) -> Moments:
    """As if each variable were a cell."""
    known = ~np.isnan(rows.values)
    variables, cases = (places.astype(np.int32) for places in known.nonzero())
    return Moments.of(rows.values[known][None], np.zeros(1, np.int64), rows.weights[cases], variables, len(known))
