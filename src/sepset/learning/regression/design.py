"""One pass over a design matrix: the log-likelihood of some coefficients, with its gradient and Hessian.

Coefficients have a row for each output. Their first column is the intercept, at the design's origin.
"""

import dataclasses
import math
from typing import Any

import numpy as np

from sepset.families.multivariate import weighted_moments
from sepset.learning.regression.responses import Response
from sepset.runtime.arrays import Floats, constant
from sepset.runtime.memory import require_memory
from sepset.runtime.sparse import dense, is_sparse, row_view
from sepset.runtime.threads import parallel_sum, spans

_CHUNK_CELLS = 2**18  # both products find a chunk in the cache
_LEAST_CHUNK_ROWS, _MOST_CHUNK_ROWS = 2**8, 2**15
_MOST_KERNEL_COLUMNS = 128  # BLAS is faster on more, though it needs a scaled copy
_PROBE_ROWS = 1000
_FAR = 30  # standard deviations from zero, beyond which sums of squares lose digits that matter


@dataclasses.dataclass
class Point:
    """`squares` is the sum of the squared slopes: Pearson's, where there is a dispersion."""

    height: float
    gradient: Floats
    squares: float
    grams: Floats | None
    predictors: list[Floats]

    def __add__(self, other: "Point") -> "Point":
        grams = None if self.grams is None else self.grams + other.grams  # type: ignore[operator]
        sums = self.height + other.height, self.gradient + other.gradient, self.squares + other.squares
        return Point(*sums, grams, self.predictors + other.predictors)

    def distance(self, other: "Point") -> float:
        """The most that any row's predictor differs by."""
        return max(abs(ours - theirs).max() for ours, theirs in zip(self.predictors, other.predictors, strict=True))


class Design:
    def __init__(self, rows: Any, y: Floats, weights: Floats | None, offset: Floats | None, outputs: int) -> None:
        self.rows, self.y, self.weights, self.offset, self._outputs = rows, y, weights, offset, outputs
        self.length, self.width = rows.shape
        self.weight = float(self.length if weights is None else weights.sum())
        cells = rows.nnz // self.length + 1 if is_sparse(rows) else self.width
        cells = max(cells, outputs * (outputs + 1) // 8)  # a row has a curvature for each pair of classes
        size = min(max(_CHUNK_CELLS // cells, 2 * self.width, _LEAST_CHUNK_ROWS), _MOST_CHUNK_ROWS)
        self._chunks = [(span, row_view(rows, span)) for span in spans(self.length, size)]
        self._plain_grams: Floats | None = None

    def sampled(self, count: int) -> "Design":
        """Rows at random, as every tenth could follow a pattern in the data. They only guide the search."""
        return self.only(np.sort(np.random.default_rng(0).integers(self.length, size=count)))

    def only(self, picks: Any) -> "Design":
        weights, offset = (None if part is None else part[picks] for part in (self.weights, self.offset))
        return Design(self.rows[picks], self.y[picks], weights, offset, self._outputs)

    def plain_grams(self) -> Floats:
        """With a curvature of 1."""
        if self._plain_grams is None:
            weights = self.weights
            self._plain_grams = parallel_sum(
                lambda chunk: _grams(chunk[1], None, None if weights is None else weights[chunk[0]]), self._chunks
            )
        return self._plain_grams

    def evaluate(self, response: Response, coefficients: Floats, curved: bool) -> Point:
        slopes_of_columns = np.ascontiguousarray(coefficients[:, 1:])

        def of_chunk(chunk: tuple[slice, Any]) -> Point:
            span, rows = chunk
            weights = None if self.weights is None else self.weights[span]
            with np.errstate(all="ignore"):
                predictors = slopes_of_columns @ rows.T + coefficients[:, :1]
                if self.offset is not None:
                    predictors += self.offset[span]
                heights, slopes, curvatures = response.terms(predictors, self.y[span], curved)
                pulls = slopes if weights is None else slopes * weights
                gradient = np.concatenate([pulls.sum(axis=1, keepdims=True), _product(pulls, rows)], axis=1)
                grams = _grams(rows, curvatures, weights) if curved else None
                height = heights.sum() if weights is None else heights @ weights
                return Point(float(height), gradient, float(np.vdot(pulls, slopes)), grams, [predictors])

        return parallel_sum(of_chunk, self._chunks)


def centred(rows: Any) -> tuple[Any, Floats]:
    """The rows about an origin, and that origin. Only columns far from zero are worth a copy."""
    probe = dense(rows[:: max(rows.shape[0] // _PROBE_ROWS, 1)])
    with np.errstate(all="ignore"):
        origin = np.einsum("ij->j", probe) / len(probe)
        far = (origin**2 * (1 + 1 / _FAR**2) > np.einsum("ij,ij->j", probe, probe) / len(probe)).any()
    if not far:
        return rows, np.zeros(rows.shape[1])
    require_memory(8 * math.prod(rows.shape) * is_sparse(rows), "centring a sparse X whose column is far from zero")
    return dense(rows) - origin, origin


def _product(left: Floats, rows: Any) -> Floats:
    """For a small result `@` keeps the GIL, and `dot` does not; but that would copy rows that are not contiguous."""
    return np.dot(left, rows) if not is_sparse(rows) and rows.flags.c_contiguous else left @ rows


def _grams(rows: Any, curvatures: Floats | None, weights: Floats | None) -> Floats:
    """Σ weight · curvature · (1, x)(1, x)ᵀ for each row of curvatures."""
    factors = weights if curvatures is None else curvatures if weights is None else curvatures * weights
    shares = np.ones((1, rows.shape[0])) if factors is None else np.atleast_2d(factors)
    grams = np.empty((len(shares), rows.shape[1] + 1, rows.shape[1] + 1))
    if rows.shape[1] <= _MOST_KERNEL_COLUMNS and not is_sparse(rows):
        totals, centres, spreads = weighted_moments(constant(rows), np.require(shares, requirements=["C", "W"]))
        grams[:, 0, 0], grams[:, 0, 1:] = totals, totals[:, None] * centres
        grams[:, 1:, 1:] = totals[:, None, None] * (spreads + centres[:, :, None] * centres[:, None, :])
    else:
        grams[:, 0, 0], grams[:, 0, 1:] = shares.sum(axis=1), shares @ rows
        for gram, roots in zip(grams, np.sqrt(np.maximum(shares, 0)), strict=True):
            scaled = rows if factors is None else rows * roots[:, None]
            gram[1:, 1:] = dense(scaled.T @ scaled)
    grams[:, 1:, 0] = grams[:, 0, 1:]
    return grams
