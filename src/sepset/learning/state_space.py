"""EM for a linear Gaussian state-space model, and where it starts."""

import dataclasses
import functools
import math
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from sepset.inference.kalman.passes import Series, Smoothed
from sepset.inference.kalman.system import System, units_of
from sepset.runtime.arrays import Floats

_LEAST_VARIANCE = 1e-10  # of an observation's noise, as a share of the variance of its changes
_VAGUE, _MOST_VAGUE = 100.0, 1e5  # a first state's variance, over that of the rows and of their changes
_START_ROWS = 20_000


@dataclasses.dataclass
class _Sums:
    """For the three equations, the expected products of (inputs, 1, noise) with themselves."""

    log_likelihood: float
    products: list[Floats]

    def __add__(self, other: "_Sums") -> "_Sums":
        return _Sums(self.log_likelihood + other.log_likelihood, list(map(np.add, self.products, other.products)))


class Training:
    """Only the `learned` parameters change, and the `diagonal` covariances stay so."""

    def __init__(self, series: Series, learned: Collection[str], diagonal: Collection[str]) -> None:
        self._series, self._learned, self._diagonal = series, learned, diagonal

    def step(self, system: System) -> tuple[float, System]:
        """Each equation's noise is regressed on its inputs. Far from zero, that keeps more digits than sums of rows."""
        sums = self._series.smooth(system, None, functools.partial(self._sums, system))
        parameters = {field.name: getattr(system, field.name) for field in dataclasses.fields(system)}
        for equation, products in zip(("transition", "observation", "initial"), sums.products, strict=True):
            offset, covariance = equation + ("_mean" if equation == "initial" else "_offset"), f"{equation}_covariance"
            inputs = len(products) - len(parameters[offset]) - 1
            if not (weight := products[inputs, inputs]):
                continue
            free = np.flatnonzero([*[equation in self._learned] * inputs, offset in self._learned])
            change = np.zeros((inputs + 1, len(parameters[offset])))
            change[free] = _solved(products[np.ix_(free, free)], products[free, inputs + 1 :])
            if inputs:
                parameters[equation] = parameters[equation] + change[:-1].T
            parameters[offset] = parameters[offset] + change[-1]
            if covariance in self._learned:
                rest = products[inputs + 1 :, inputs + 1 :] - change.T @ products[: inputs + 1, inputs + 1 :]
                parameters[covariance] = self._covariance(covariance, rest / weight)
        return sums.log_likelihood, System(**parameters)

    def start(self, count: int, given: Mapping[str, Floats]) -> System:
        """States that are free come from what the past foretells of the future; others start vague."""
        rows, width = self._series.rows, self._series.rows.shape[1]
        centre, spread = np.nanmean(rows, axis=0), np.maximum(np.nanvar(rows, axis=0), self._changes)
        found = {"transition": np.eye(count), "transition_offset": np.zeros(count), "initial_mean": np.zeros(count)}
        if "observation" in given:
            loadings, offset = given["observation"], given.get("observation_offset", np.zeros(width))
            first = rows[np.isfinite(rows).argmax(axis=0), np.arange(width)]
            variances = np.array([self._changes / 2, np.minimum(_VAGUE * spread, _MOST_VAGUE * self._changes)])
            moving, vague = (
                _of_states(own, loadings, given.get("transition", found["transition"])) for own in variances
            )
            found |= {
                "observation_offset": offset,
                "observation_covariance": np.diag(variances[0]),
                "transition_covariance": np.diag(moving),
                "initial_mean": _solved(
                    loadings.T / spread @ loadings, loadings.T / spread @ (first - offset)[:, None]
                )[:, 0],
                "initial_covariance": np.diag(vague),
            }
        else:
            standard = np.nan_to_num((rows[:_START_ROWS] - centre) / np.sqrt(spread))
            transition, loadings = _foretelling(standard, count)
            moving = np.eye(count) - transition @ transition.T
            found |= {
                "transition": transition,
                "transition_covariance": self._covariance("transition_covariance", moving + 0.05 * np.eye(count)),
                "observation": loadings * np.sqrt(spread)[:, None],
                "observation_offset": centre,
                "observation_covariance": np.diag(spread * np.maximum(1 - (loadings**2).sum(axis=1), 0.05)),
                "initial_covariance": 4 * np.eye(count),
            }
        return System(**(found | dict(given)))

    @functools.cached_property
    def _changes(self) -> Floats:
        """Each column's mean squared change from one observed cell to the next."""
        return np.array([np.mean(np.diff(c[~np.isnan(c)]) ** 2) or 1.0 for c in self._series.rows.T]) / 2

    def _covariance(self, name: str, matrix: Floats) -> Floats:
        """The nearest that is valid, and no less than the least."""
        least = _LEAST_VARIANCE * self._changes if name == "observation_covariance" else np.zeros(len(matrix))
        if name in self._diagonal:
            return np.diag(np.maximum(matrix.diagonal(), least))
        units = units_of(np.maximum(matrix, np.diag(least)))
        values, vectors = np.linalg.eigh(((matrix + matrix.T) / 2 - np.diag(least)) / units / units[:, None])
        matrix = matrix - vectors * np.minimum(values, 0) @ vectors.T * units * units[:, None]
        return (matrix + matrix.T) / 2

    def _sums(self, system: System, found: Smoothed) -> _Sums:
        series, span, means, covariances = self._series, found.span, found.trail.means, found.trail.covariances
        moves, firsts, noise = ~series.firsts[1:][span], series.firsts[span], system.transition_covariance
        steps = np.vstack([means[1:], found.next_mean]) - means @ system.transition.T - system.transition_offset
        own = np.count_nonzero(moves) * noise - noise @ found.sums[0] @ noise
        moving = _products(means[moves], steps[moves], _total(covariances, moves), -noise @ found.sums[1], own)
        count, opening = means.shape[1], means[firsts] - system.initial_mean
        first = _products(opening[:, :0], opening, np.empty((0, 0)), np.empty((count, 0)), _total(covariances, firsts))
        seen = _observation_products(system, series.rows[span], means, covariances)
        return _Sums(float(found.trail.log_likelihoods.sum()), [moving, seen, first])


def _observation_products(system: System, rows: Floats, means: Floats, covariances: Floats) -> Floats:
    """The noise of a missing cell is what that of the observed ones tells of it. Empty rows are left out."""
    loadings, noise, observed = system.observation, system.observation_covariance, ~np.isnan(rows)
    whole, some = observed.all(axis=1), observed.any(axis=1)
    errors = np.where(observed, rows - system.observation_offset - means @ loadings.T, 0.0)
    crossed: Floats = -loadings @ _total(covariances, whole)
    own, parted = -crossed @ loadings.T, np.flatnonzero(some & ~whole)
    for span, maps in [(slice(None), None)] if system.independent else system.noise_maps(observed[parted]):
        picks = parted[span]
        if maps is None:
            reaches, told = observed[picks, :, None] * loadings, observed[picks].sum(axis=0) * noise
        else:
            errors[picks] = (maps @ errors[picks, :, None])[..., 0]
            reaches, told = maps @ loadings, maps.sum(axis=0) @ noise
        pulls = reaches @ covariances[picks]
        crossed = crossed - pulls.sum(axis=0)
        own = own + np.tensordot(pulls, reaches, ([0, 2], [0, 2])) + len(picks) * noise - told
    return _products(means[some], errors[some], _total(covariances, some), crossed, own)


def _total(covariances: Floats, rows: Any) -> Floats:
    return np.tensordot(rows.astype(np.float64), covariances, 1)


def _products(inputs: Floats, noises: Floats, of_inputs: Floats, crossed: Floats, of_noises: Floats) -> Floats:
    """From the means of each row, and the sums of their covariances."""
    cells, count = np.column_stack([inputs, np.ones(len(inputs)), noises]), inputs.shape[1]
    products = cells.T @ cells
    products[:count, :count] += of_inputs
    products[count + 1 :, :count] += crossed
    products[:count, count + 1 :] += crossed.T
    products[count + 1 :, count + 1 :] += of_noises
    return products


def _solved(matrix: Floats, right: Floats) -> Floats:
    units = units_of(matrix)[:, None]
    return np.linalg.lstsq(matrix / units / units.T, right / units, rcond=1e-14)[0] / units if len(matrix) else right


def _of_states(variances: Floats, loadings: Floats, transition: Floats) -> Floats:
    """The same in each state's own unit: from the columns that show it, or else from the states that it moves."""

    def through(known: Floats, links: Floats) -> Floats:
        return np.divide(known[:, None], links**2, out=np.full(links.shape, math.inf), where=links**2 > 0).min(axis=0)

    found = through(variances, loadings)
    while (unseen := np.isinf(found)).any() and np.isfinite(reached := through(found, transition))[unseen].any():
        found[unseen] = reached[unseen]
    return np.where(unseen, found.max(where=~unseen, initial=0) or 1.0, found)


def _foretelling(rows: Floats, count: int) -> tuple[Floats, Floats]:
    """The transition and loadings of uncorrelated states of variance 1: the mixtures of some last rows that
    covary most with the next ones."""
    depth = min(max(math.ceil(3 * count / rows.shape[1]), 2), max(len(rows) // 4, 1))
    padded = np.pad(rows, ((depth, depth), (0, 0)))
    past, future = (np.hstack([padded[start + lag :][: len(rows)] for lag in range(depth)]) for start in (1, depth + 1))
    future = np.linalg.qr(future.T).R.T if future.shape[1] > len(future) else future
    axes = np.linalg.svd(future.T @ past, full_matrices=False)[2][:count]
    states = 1e-3 * np.random.default_rng(0).standard_normal((max(len(rows), count), count))  # keeps the rank full
    states[: len(rows), : len(axes)] += past @ axes.T
    states = np.linalg.qr(states)[0][: len(rows)] * math.sqrt(len(rows))
    return states[1:].T @ states[:-1] / len(rows), rows.T @ states / len(rows)
