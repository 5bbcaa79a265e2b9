"""x = mean + loadings · z + noise, where z is standard Gaussian and the noise is independent across columns.

Given the noise, the best loadings of complete rows are eigenvectors, so only the noise is searched for. With
missing cells, that solution for rows filled with their columns' means is where EM starts.
"""

import dataclasses
import functools
import math
from typing import Any

import numpy as np
from scipy import linalg, optimize

from sepset.families import MultivariateGaussian
from sepset.learning.em import Run, run_em
from sepset.learning.factors.posteriors import posteriors, second_moments, unpacked
from sepset.runtime.arrays import Floats
from sepset.runtime.errors import NoMaximum
from sepset.runtime.threads import parallel_sum, spans

LEAST_NOISE = 1e-6  # of a column's variance
_NO_NOISE = 1e-13  # of all the columns' variance
_FIRST_STEPS = 4  # of the classical fixed point, from no factors at all
_CHUNK_CELLS = 2**18
_LOG_TWO_PI = math.log(2 * math.pi)


@dataclasses.dataclass
class Factors:
    mean: Floats
    loadings: Floats  # by column and factor
    noise: Floats

    def chunks(self, length: int) -> list[slice]:
        return spans(length, max(_CHUNK_CELLS // (len(self.mean) + self.loadings.shape[1] ** 2), 64))

    def infer(self, rows: Floats) -> tuple[Floats, Floats, Floats]:
        """The mean and covariance of each row's factors, and the log density of its observed cells."""
        size, missing = self.loadings.shape[1], np.isnan(rows)
        cells = (rows - self.mean) / np.sqrt(self.noise)
        if missing.any():
            cells[missing], present = 0.0, 1.0 - missing
            precisions, constants = unpacked(present @ self._products, size + 1)[:, 1:, 1:], present @ self._constants
        else:
            precisions, constants = (self._whitened.T @ self._whitened)[None], self._constants.sum()
        pulls = cells @ self._whitened
        means, covariances, log_determinants = posteriors(precisions + np.eye(size), pulls)
        squares = np.einsum("ij,ij->i", cells, cells) - np.einsum("ij,ij->i", means, pulls)
        return means, covariances, -(constants + log_determinants + squares) / 2

    def oriented(self) -> "Factors":
        """The same model, with factors whose posteriors are uncorrelated, the best determined first."""
        return Factors(
            self.mean, self.loadings @ np.linalg.eigh(self._whitened.T @ self._whitened)[1][:, ::-1], self.noise
        )

    @functools.cached_property
    def _whitened(self) -> Floats:
        return self.loadings / np.sqrt(self.noise)[:, None]

    @functools.cached_property
    def _products(self) -> Floats:
        return second_moments(self._whitened)

    @functools.cached_property
    def _constants(self) -> Floats:
        return np.log(self.noise) + _LOG_TWO_PI


class Scatter:
    """The covariance of complete rows; or, if they are fewer than the columns, the centred rows themselves."""

    def __init__(self, rows: Floats) -> None:
        self._wide = len(rows) < rows.shape[1]
        if self._wide:
            self.mean = rows[0] + (rows - rows[0]).mean(axis=0)  # equal values then have no variance at all
            self._matrix = (rows - self.mean) / math.sqrt(len(rows))
            self.variances = np.square(self._matrix).sum(axis=0)
        else:
            family = MultivariateGaussian.standard(rows.shape[1])

            def of_span(span: slice) -> Any:  # a frame's cells are laid out in rows piece by piece, in the cache
                return family.observe(rows[span], True).statistics(np.ones((1, span.stop - span.start)), None)

            moments = parallel_sum(of_span, spans(len(rows), 2**17 // min(rows.shape[1], 64)))[0]
            self.mean, self._matrix, self.variances = moments.centre, moments.spread, moments.spread.diagonal()

    def leading(self, noise: Floats, count: int) -> tuple[Floats, Floats]:
        """The largest eigenvalues and their vectors, in units of the noise."""
        scaled = self._matrix / np.sqrt(noise)
        square = scaled @ scaled.T if self._wide else scaled / np.sqrt(noise)[:, None]
        wanted = max(len(square) - count, 0), len(square) - 1
        values, vectors = linalg.eigh(square, subset_by_index=wanted, check_finite=False)
        return values, scaled.T @ vectors / np.sqrt(np.maximum(values, 1e-300)) if self._wide else vectors

    def best_for(self, noise: Floats, count: int) -> tuple[float, Factors]:
        """The mean log-likelihood with the best loadings for this noise, and that model."""
        return self.along(noise, count, *self.leading(noise, count))

    def along(self, noise: Floats, count: int, values: Floats, vectors: Floats) -> tuple[float, Factors]:
        excess, loadings = np.maximum(values - 1, 0), np.zeros((len(noise), count))
        loadings[:, : len(values)] = np.sqrt(noise)[:, None] * vectors * np.sqrt(excess)
        total = (np.log(noise) + _LOG_TWO_PI + self.variances / noise).sum() + (np.log1p(excess) - excess).sum()
        return -total / 2, Factors(self.mean, loadings, noise)


def fit_complete(scatter: Scatter, count: int, isotropic: bool, max_iter: int, tol: float) -> Run[Factors]:
    return _principal(scatter, count) if isotropic else _analysed(scatter, count, max_iter, tol)


def fit_incomplete(
    rows: Floats, means: Floats, variances: Floats, count: int, isotropic: bool, max_iter: int, tol: float
) -> Run[Factors]:
    rows = rows - means
    start = fit_complete(Scatter(np.nan_to_num(rows)), count, isotropic, 20, 1e-3).model
    start.noise = start.noise if isotropic else np.maximum(start.noise, variances / 100)  # EM is slow to leave zero
    run = run_em(functools.partial(_step, rows, variances, isotropic), start, max_iter, tol)
    run.model.mean += means
    return run


def _principal(scatter: Scatter, count: int) -> Run[Factors]:
    """Tipping and Bishop's closed form: the noise is the mean variance along the axes that are left."""
    width, total = len(scatter.mean), scatter.variances.sum()
    values, vectors = scatter.leading(np.ones(width), count)
    kept = values[int(count == width) :]
    noise = _checked_noise((total - kept.sum()) / (width - len(kept) or 1), total)
    height, model = scatter.along(np.full(width, noise), count, values / noise, vectors)
    return Run(model, [height], True)


def _analysed(scatter: Scatter, count: int, max_iter: int, tol: float) -> Run[Factors]:
    """The likelihood has other peaks, mostly where some column is left little noise; more starts are then tried."""
    shares, runs = np.ones(len(scatter.mean)), []
    for _ in range(_FIRST_STEPS):
        loadings = scatter.best_for(scatter.variances * shares, count)[1].loadings
        shares = np.maximum(1 - np.square(loadings).sum(axis=1) / scatter.variances, 0.01)
    for start in (shares, np.full(len(shares), 0.5), np.full(len(shares), 0.05)):
        runs.append(_searched(scatter, np.log(start), count, max_iter, tol))
        if (runs[0].model.noise > 1e-3 * scatter.variances).all():
            break
    return max(runs, key=lambda run: round(run.objective, 6))


def _searched(scatter: Scatter, start: Floats, count: int, max_iter: int, tol: float) -> Run[Factors]:
    """A quasi-Newton search. EM would take thousands of steps wherever some noise is near zero."""
    constant = np.log(scatter.variances).sum() / 2  # without it, the search would depend on the columns' units

    def depth(log_shares: Floats) -> tuple[float, Floats]:
        height, model = scatter.best_for(scatter.variances * np.exp(log_shares), count)
        return -height - constant, (1 + (np.square(model.loadings).sum(axis=1) - scatter.variances) / model.noise) / 2

    trace: list[float] = []
    found = optimize.minimize(
        depth,
        start,
        jac=True,
        method="L-BFGS-B",
        bounds=optimize.Bounds(math.log(LEAST_NOISE), 0.0),
        callback=lambda intermediate_result: trace.append(-intermediate_result.fun - constant),
        options={"maxiter": max_iter, "gtol": tol, "ftol": 1e-14, "maxcor": 20},
    )
    height, model = scatter.best_for(scatter.variances * np.exp(found.x), count)
    # A line search may also end in rounding, which is convergence only where the slope is all but gone.
    slope = np.abs(np.clip(found.x - found.jac, math.log(LEAST_NOISE), 0.0) - found.x).max()
    return Run(model, trace or [height], bool(slope <= tol or (found.nit < max_iter and slope < 1e-3)))


def _step(rows: Floats, variances: Floats, isotropic: bool, model: Factors) -> tuple[float, Factors]:
    """Each column is regressed on the factors. These are then made standard again, which saves most steps."""
    size, width = model.loadings.shape[1] + 1, rows.shape[1]

    def sums_of(span: slice) -> Floats:
        """By column, and last for all rows: the factors' moments; their products with the cells; and two sums."""
        means, covariances, heights = model.infer(rows[span])
        present = np.insert(1.0 - np.isnan(rows[span]), width, 1.0, axis=1)
        cells = np.column_stack([np.nan_to_num(rows[span]), heights])
        products = cells.T @ np.insert(means, 0, 1.0, axis=1)
        return np.column_stack([present.T @ second_moments(means, covariances), products, np.square(cells).sum(axis=0)])

    sums = parallel_sum(sums_of, model.chunks(len(rows)))
    moments, products, squares = unpacked(sums, size), sums[:, -size - 1 : -1], sums[:-1, -1]
    solved = np.linalg.solve(moments[:-1], products[:-1, :, None])[..., 0]
    residuals, counts = squares - (solved * products[:-1]).sum(axis=1), moments[:-1, 0, 0]
    if isotropic:
        noise = np.full(width, _checked_noise(residuals.sum() / counts.sum(), variances.sum()))
    else:
        noise = np.maximum(residuals / counts, LEAST_NOISE * variances)
    solved = solved @ np.linalg.cholesky(moments[-1] / len(rows))
    return products[-1, 0] / len(rows), Factors(solved[:, 0], solved[:, 1:], noise)


def _checked_noise(noise: float, total: float) -> float:
    if not noise > _NO_NOISE * total:
        raise NoMaximum(
            "no maximum exists: the components fit the rows exactly, and leave no noise. Ask for fewer; or "
            "if one column dwarfs the others, rescale it."
        )
    return noise
