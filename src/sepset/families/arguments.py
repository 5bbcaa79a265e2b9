"""Checks of what users pass to a family."""

import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from sepset.families.support import Interval
from sepset.model.frozen import float_array
from sepset.model.labels import as_number
from sepset.runtime.arrays import Floats, constant
from sepset.runtime.errors import DataError, ModelError
from sepset.runtime.memory import require_memory

POSITIVE = Interval(0)
NON_NEGATIVE = Interval(0, closed=True)
PROBABILITY = Interval(0, 1, closed=True)


def numbers(x: Any, name: str = "x") -> Floats:
    """A view of x as doubles, where it can be one. None and masked cells are NaN."""
    try:
        x = np.asarray(x) if hasattr(type(x), "to_numpy") else x  # a series has no mask, and is slow to say so
        array: Any = x if type(x) is np.ndarray else np.ma.asanyarray(x)
        if array.dtype.kind not in "fiubO":
            raise TypeError
        return constant(array if type(x) is np.ndarray else array.astype(np.float64, copy=False).filled(math.nan))
    except (TypeError, ValueError, OverflowError):
        raise DataError(f"{name} must hold real numbers, in rows of equal length") from None


def number_column(given: Any, count: int, name: str, support: Interval) -> Floats:
    try:
        values = numbers(given, name)
    except DataError:
        for row, cell in enumerate(given if np.iterable(given) else ()):
            if isinstance(cell, str) and as_number(cell.strip()) is None:
                raise DataError(f"{name} in row {row} is {str(cell)!r}, which is not a number") from None
        raise
    if values.shape != (count,):
        raise DataError(f"{name} must have a number for each of the {count:,} rows, not the shape {values.shape}")
    if any(support.survey(values)):
        row = int((np.isnan(values) | support.outside(values)).argmax())
        cause = "missing (NaN)" if np.isnan(values[row]) else f"{values[row]:g}, outside the support: {support}"
        raise DataError(f"{name} in row {row} is {cause}")
    return values


def checked_weights(weights: Any, count: int, name: str = "weights") -> Floats:
    return number_column(weights, count, name, NON_NEGATIVE)


def checked_parameter(given: Any, name: str, allowed: Interval, rank: int = 0) -> Floats:
    values = float_array(given, name)
    if any(allowed.survey(values)):
        fault = values[np.isnan(values) | allowed.outside(values)][0]
        raise ModelError(f"{name} takes {allowed}, not {fault}")
    if values.ndim < rank or 0 in values.shape[values.ndim - rank :]:
        raise ModelError(f"{name} must be a {('number', 'vector', 'matrix')[rank]}, or an array of them")
    return values


def checked_trials(trials: Any, family: str) -> int:
    if trials is None:
        raise ModelError(f"{family} needs its number of trials, as in {family}(trials=10)")
    if isinstance(trials, bool) or not isinstance(trials, int | np.integer) or not 1 <= trials <= 2**53:
        raise ModelError(f"trials must be one whole number from 1, not {trials!r}")
    return int(trials)


def checked_size(size: int | Sequence[int], batch: tuple[int, ...]) -> tuple[int, ...]:
    try:
        shape = tuple(map(operator.index, size if isinstance(size, Sequence) else [size]))
        if min(shape, default=0) < 0:
            raise TypeError
    except TypeError:
        raise DataError(f"size must be a whole number from 0, or a tuple of them, not {size!r}") from None
    require_memory(8 * math.prod(shape + batch), "the sample")
    return shape + batch
