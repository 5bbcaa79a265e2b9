"""How y depends on the linear predictors η, which have a row for each output and a column for each row of data."""

import itertools
import math
from typing import Any, NamedTuple

import numpy as np

from sepset.families import ExponentialFamily, Gamma, Gaussian
from sepset.families.calculus import bounded_log_partition
from sepset.learning.chunks import normalise
from sepset.runtime.arrays import Floats, constant
from sepset.runtime.compilation import vector_kernel
from sepset.runtime.errors import DataError, NoMaximum


class Terms(NamedTuple):
    """By row, with a dispersion of 1: the log-likelihood but for a constant, and its first two derivatives by η."""

    heights: Floats
    slopes: Floats
    curvatures: Floats | None  # negated; None where they are all 1


class Response:
    """The canonical link of a family with one statistic: η is its natural parameter."""

    outputs = 1
    quadratic = False  # whether one step of Newton's method is exact
    has_units = False
    plain_information = False  # whether the expected curvature is always 1
    dispersed = False  # whether the variance has a factor of its own, to be estimated
    unbounded = "some rows of X separate the values of y on the edge of its support, such as 0, from all others"

    def __init__(self, family: Any) -> None:
        self.family = family
        # A natural parameter that is bounded is a rate, in y's own units; the others are logarithms.
        self.has_units = len(family.domain) == 1 and tuple(family.domain[0]) != (-math.inf, math.inf)

    def statistic(self, y: Floats) -> Floats:
        return self.family.sufficient_statistics(y)[:, 0]

    def first_intercepts(self, y: Floats, weights: Floats | None) -> Floats:
        """`y` is the statistic, here and in `terms`."""
        mean = np.array([np.average(y, weights=weights)])
        natural = self.family._statistics_with_mean(mean).estimate().natural_parameters
        if not np.isfinite(natural).all():
            raise NoMaximum(
                "no maximum exists: y has one value, on the edge of its support, so the intercept is infinite"
            )
        return natural

    def terms(self, predictors: Floats, y: Floats, curved: bool) -> Terms:
        natural, family = predictors[0, :, None], self.family
        log_partition = bounded_log_partition(family, natural) if self.has_units else family.log_partition(natural)
        curvatures = family.log_partition_hessian(natural).reshape(1, -1) if curved else None
        return Terms(y * predictors[0] - log_partition, y - family.log_partition_gradient(natural).T, curvatures)

    def hessian(self, grams: Floats) -> Floats:
        """From the design's Gram matrix under each row of curvatures."""
        return grams[0]

    def members(self, predictors: Floats, dispersion: float) -> ExponentialFamily:
        if not np.isfinite(bounded_log_partition(self.family, predictors[0, :, None])).all():
            raise DataError(f"a row's linear predictor is outside the domain of {self.family.family_name}")
        return self.family._with(**self.family._parameters_at(predictors[0, :, None]))

    def means(self, predictors: Floats) -> Floats:
        """A user's family has only quadrature for its mean, unless that is the mean of its statistic."""
        members = self.members(predictors, 1.0)
        if type(self.family).mean is ExponentialFamily.mean:
            probe = np.array(self.family.sample(8, seed=0), np.float64)
            return members.mean_parameters[:, 0] if np.array_equal(self.statistic(probe), probe) else members.mean
        return np.array(members.mean)


class GaussianResponse(Response):
    """η is the mean."""

    quadratic = dispersed = True

    def statistic(self, y: Floats) -> Floats:
        return y

    def first_intercepts(self, y: Floats, weights: Floats | None) -> Floats:
        return np.array([np.average(y, weights=weights)])

    def terms(self, predictors: Floats, y: Floats, curved: bool) -> Terms:
        residuals = y - predictors
        return Terms(-0.5 * residuals[0] ** 2, residuals, None)

    def members(self, predictors: Floats, dispersion: float) -> ExponentialFamily:
        return Gaussian(predictors[0], _checked_dispersion(dispersion))

    def means(self, predictors: Floats) -> Floats:
        return predictors[0]


class GammaResponse(GaussianResponse):
    """η is the logarithm of the mean: the canonical link, its reciprocal, would allow negative means."""

    quadratic, plain_information = False, True

    def first_intercepts(self, y: Floats, weights: Floats | None) -> Floats:
        return np.log(super().first_intercepts(y, weights))

    def terms(self, predictors: Floats, y: Floats, curved: bool) -> Terms:
        ratios = y * np.exp(-predictors)
        return Terms(-(ratios + predictors)[0], ratios - 1, ratios if curved else None)

    def members(self, predictors: Floats, dispersion: float) -> ExponentialFamily:
        shape = 1 / _checked_dispersion(dispersion)
        return Gamma(shape, shape / self.means(predictors))

    def means(self, predictors: Floats) -> Floats:
        return np.exp(predictors[0])


class ClassResponse(Response):
    """η holds the log-odds of each class against the first, and y the classes' positions."""

    unbounded = "the classes are separable, wholly or in part"

    def __init__(self, classes: int) -> None:
        self.outputs = classes - 1
        self._pairs = np.array(list(itertools.combinations(range(classes), 2))).T

    def first_intercepts(self, y: Floats, weights: Floats | None) -> Floats:
        counts = np.bincount(y.astype(np.int64), weights, self.outputs + 1)
        if not counts.all():
            raise NoMaximum("no maximum exists: a class has no weight")
        return np.log(counts[1:] / counts[0])

    def terms(self, predictors: Floats, y: Floats, curved: bool) -> Terms:
        """A curvature for each pair of classes, as sums of those never cancel."""
        classes, count = self.outputs + 1, len(y)
        heights, slopes = np.empty(count), np.empty((self.outputs, count))
        curvatures = np.empty((self._pairs.shape[1] if curved else 0, count))
        scratch = np.empty((classes + 3, count)), np.empty(classes)
        _write_class_terms(constant(predictors), constant(y), heights, slopes, curvatures, *scratch)
        return Terms(heights, slopes, curvatures if curved else None)

    def shares(self, predictors: Floats) -> Floats:
        """Each class's probability."""
        shares, scratch = np.zeros((self.outputs + 1, predictors.shape[1])), np.empty((2, predictors.shape[1]))
        shares[1:] = predictors
        normalise(shares, np.ones(predictors.shape[1]), -math.inf, np.empty(len(shares)), scratch)
        return shares

    def hessian(self, grams: Floats) -> Floats:
        if self.outputs == 1:
            return grams[0]
        classes, size = np.arange(self.outputs + 1), grams.shape[-1]
        blocks = np.zeros((len(classes), len(classes), size, size))
        blocks[self._pairs[0], self._pairs[1]] = blocks[self._pairs[1], self._pairs[0]] = -grams
        blocks[classes, classes] = -blocks.sum(axis=1)
        return blocks[1:, 1:].swapaxes(1, 2).reshape(self.outputs * size, -1)


@vector_kernel
def _write_class_terms(
    predictors: Floats, y: Floats, heights: Floats, slopes: Floats, curvatures: Floats, scratch: Floats, counts: Floats
) -> None:
    classes = len(counts)
    shares, ones, log_totals = scratch[:classes], scratch[classes], scratch[classes + 1]
    for row in range(len(y)):
        shares[0, row], heights[row], ones[row] = 0.0, 0.0, 1.0
    for output in range(classes - 1):
        for row in range(len(y)):
            shares[output + 1, row] = predictors[output, row]
            heights[row] += predictors[output, row] * (y[row] == output + 1)
    normalise(shares, ones, -math.inf, counts, scratch[classes + 1 :])
    for row in range(len(y)):
        heights[row] -= log_totals[row]
    for output in range(classes - 1):
        for row in range(len(y)):
            slopes[output, row] = (y[row] == output + 1) - shares[output + 1, row]
    pair = 0
    for first in range(classes if len(curvatures) else 0):
        for second in range(first + 1, classes):
            for row in range(len(y)):
                curvatures[pair, row] = shares[first, row] * shares[second, row]
            pair += 1


def response_for(family: Any) -> Response:
    if family.support.rank or (len(family.domain) != 1 and not isinstance(family, Gaussian | Gamma)):
        raise DataError(
            f"{family.family_name} has no linear model: it takes a Gaussian, a gamma, or a family of numbers with one "
            "statistic. For classes there is GLMClassifier."
        )
    return {Gaussian: GaussianResponse, Gamma: GammaResponse}.get(type(family), Response)(family)


def _checked_dispersion(dispersion: float) -> float:
    if not 0 < dispersion < math.inf:
        raise NoMaximum("the model fits its rows exactly, so the spread about the mean cannot be estimated")
    return dispersion
