"""p(x | η) = h(x) exp(η·T(x) - A(η)), and all that follows from it for any family."""

import contextlib
import functools
import math
import types
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import Any, ClassVar, Concatenate, Generic, ParamSpec, Self, TypeVar

import numpy as np

from sepset.families import calculus
from sepset.families.arguments import checked_parameter, checked_size, checked_weights, numbers
from sepset.families.linear import LinearObservations
from sepset.families.observations import Observations
from sepset.families.quadrature import Grid
from sepset.families.statistics import Statistics, Totals
from sepset.families.support import Interval, Support
from sepset.model.frozen import Frozen
from sepset.runtime.arrays import Floats
from sepset.runtime.errors import DataError, ModelError, NoMaximum, TooLarge, listing
from sepset.runtime.random import Seed, generator_for
from sepset.runtime.threads import parallel_sum, spans

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

_CHUNK_CELLS = 2**18
_ONES = np.ones((1, _CHUNK_CELLS))  # the weights of rows that have none
_NORMALISED: weakref.WeakKeyDictionary[type, set[str]] = weakref.WeakKeyDictionary()


class _FamilyMethod(Generic[Arguments, Result]):
    """A method that the class may stand in for: `Gamma.fit(x)`, but also `Binomial(trials=10).fit(x)`."""

    def __init__(self, method: Callable[Concatenate[Any, Arguments], Result]) -> None:
        self._method = method
        self.__doc__ = method.__doc__

    def __get__(self, member: object, family: type) -> Callable[Arguments, Result]:
        return types.MethodType(self._method, family if member is None else member)


class ExponentialFamily(Frozen):
    """A class is a family. An instance is a member of it, or a batch of members that broadcasts as arrays do.

    A new family sets `support` and `domain`, and defines `sufficient_statistics`, `log_partition` and, unless
    h is 1, `log_carrier`. Their arguments may have any leading axes.
    """

    support: Support
    domain: Sequence[tuple[float, float]]  # the bounds of each natural parameter
    setting_names: ClassVar[tuple[str, ...]] = ()  # constants that are given and never fitted, such as `trials`
    takes_sparse_rows: ClassVar[bool] = False
    parameter_ranks: ClassVar[dict[str, int]] = {"natural_parameters": 1}  # the axes that one member's parameter has

    def __init__(self, natural_parameters: Any = None, **settings: Any) -> None:
        name = type(self).__name__
        if unknown := settings.keys() - set(self.setting_names):
            raise ModelError(f"{name} has no setting {listing(unknown)}; its settings are {self.setting_names}")
        self._set(**settings)
        if absent := [part for part in ("support", "domain", *self.setting_names) if not hasattr(self, part)]:
            raise ModelError(f"the family {name} lacks {listing(absent)}")
        given = calculus.inner_point(self.domain) if natural_parameters is None else natural_parameters
        natural = np.atleast_1d(checked_parameter(given, "natural_parameters", Interval()))
        if natural.shape[-1] != len(self.domain):
            raise ModelError(f"a {name} has {len(self.domain)} natural parameters, which go along the last axis")
        if not np.isfinite(calculus.bounded_log_partition(self, natural)).all():
            raise ModelError(f"the natural parameters {natural} are outside the domain of {name}")
        self._set(natural_parameters=natural)
        self._check_normalised()

    # The parts

    def sufficient_statistics(self, x: Floats) -> Floats:
        """T(x), along a new last axis."""
        raise ModelError(f"the family {type(self).__name__} lacks 'sufficient_statistics'")

    def log_carrier(self, x: Floats) -> Floats:
        """log h(x)"""
        return np.zeros(np.shape(x)[: np.ndim(x) - self.support.rank])

    def log_partition(self, natural: Floats) -> Floats:
        """A(η)"""
        raise ModelError(f"the family {type(self).__name__} lacks 'log_partition'")

    def log_partition_gradient(self, natural: Floats) -> Floats:
        """A'(η), the mean of T(x)."""
        return calculus.derivative(self.log_partition, natural, self.domain)

    def log_partition_hessian(self, natural: Floats) -> Floats:
        """A''(η), the covariance of T(x)."""
        hessian = calculus.derivative(self.log_partition_gradient, natural, self.domain)
        return (hessian + hessian.swapaxes(-1, -2)) / 2

    def draw(self, shape: tuple[int, ...], generator: np.random.Generator) -> Any:
        """Random values in an array of `shape`, which ends in the batch's shape."""
        values = generator.random(shape)
        for index, grid in self._grids():
            values[index] = grid.quantile(values[index])
        return values.astype(np.int64) if self.support.discrete else values

    # This member's parameters

    @functools.cached_property
    def natural_parameters(self) -> Floats:
        """η, along the last axis. On the boundary, as for a coin that always shows heads, some are infinite."""
        with np.errstate(divide="ignore"):
            return self._natural()

    @functools.cached_property
    def mean_parameters(self) -> Floats:
        """The mean of T(x), along the last axis."""
        return self.log_partition_gradient(self.natural_parameters)

    @functools.cached_property
    def mean(self) -> Any:
        return self.expectation(lambda x, _: x)

    @functools.cached_property
    def variance(self) -> Any:
        """For a vector, the variance of each cell."""
        return self.expectation(lambda x, member: (x - member.mean) ** 2)

    @property
    def batch_shape(self) -> tuple[int, ...]:
        name, rank = next(iter(self.parameter_ranks.items()))
        shape: tuple[int, ...] = getattr(self, name).shape
        return shape[: len(shape) - rank]

    @property
    def parameters(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.parameter_ranks}

    @property
    def settings(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.setting_names}

    @property
    def free_parameters(self) -> int:
        """How many numbers it takes to name one member."""
        return len(self.domain)

    @property
    def has_carrier(self) -> bool:
        return type(self).log_carrier is not ExponentialFamily.log_carrier

    @property
    def family_name(self) -> str:
        settings = ", ".join(f"{name}={value!r}" for name, value in self.settings.items())
        return f"{type(self).__name__}({settings})" if settings else type(self).__name__

    def same_family(self, other: object) -> bool:
        return self is other or (
            type(other) is type(self) and (self.settings, self.support) == (other.settings, other.support)
        )

    def with_natural_parameters(self, natural: Any) -> Self:
        return type(self)(**self._parameters_at(self._checked_point(natural, "natural")), **self.settings)

    def with_mean_parameters(self, mean: Any) -> Self:
        member = self._statistics_with_mean(self._checked_point(mean, "mean")).estimate()
        return type(self)(**member.parameters, **self.settings)

    # Questions

    def log_prob(self, x: Any) -> Any:
        """The log density, or log probability. It is -inf outside the support."""
        values = self._numbers(x)
        self._check_shape(values.shape[: values.ndim - self.support.rank])
        outside, missing = self.support.survey(values)
        if missing:
            self._check(values)
        with np.errstate(all="ignore"):
            result = self._log_prob(values)
        return (np.where(self.support.outside(values), -math.inf, result) if outside else result)[()]

    def cdf(self, x: Any) -> Any:
        """The probability of a value of at most x."""
        values, _ = np.broadcast_arrays(numbers(x), np.zeros(self.batch_shape))
        result = np.empty(values.shape)
        spread = self._broadcast(values.shape[values.ndim - len(self.batch_shape) :])
        for index, grid in spread._grids():
            result[index] = grid.cdf(values[index])
        return result[()]

    def sample(self, size: int | Sequence[int] = (), seed: Seed = None) -> Any:
        """An array of the shape `size + batch_shape`, and then a vector's own axis."""
        return np.asarray(self.draw(checked_size(size, self.batch_shape), generator_for(seed)))[()]

    def expectation(self, function: Callable[[Floats, Self], Floats]) -> Any:
        """The mean of function(x, member) for each member, by summing or integrating numerically."""
        means = [grid.mean_of(function(grid.points, self[index[1:]])) for index, grid in self._grids()]
        return np.reshape(means, self.batch_shape)[()]

    def entropy(self) -> Any:
        return self.expectation(lambda x, member: -member.log_prob(x))

    def kl_divergence(self, other: Self) -> Any:
        """KL(self ‖ other) = (η - η')·A'(η) - A(η) + A(η')"""
        if not self.same_family(other):
            theirs = other.family_name if isinstance(other, ExponentialFamily) else type(other).__name__
            raise DataError(f"a divergence needs two members of one family, not {self.family_name} and {theirs}")
        self._check_shape(other.batch_shape)
        expected = self._expected_statistics()
        return np.maximum(self._mean_exponent(expected) - other._mean_exponent(expected), 0.0)[()]

    # Fitting

    @_FamilyMethod
    def statistics(self: Any, x: Any, weights: Any = None) -> Statistics[Any]:
        """The statistics of the rows of x. Further axes of numbers are separate columns, and give a batch."""
        family = self if isinstance(self, ExponentialFamily) else self._for_data(x)
        values, rank = family._numbers(x), family.support.rank
        if values.ndim <= rank or (rank and values.ndim > 2):
            raise DataError(f"{family.family_name} is fitted to {'rows of vectors' if rank else 'a list of values'}")
        count, columns = len(values), () if rank else values.shape[1:]
        rows = values.reshape(count, math.prod(values.shape[1:]))
        given = None if weights is None else checked_weights(weights, count)

        def of_rows(span: slice) -> Statistics[Any]:
            if any(family.support.survey(own := rows[span])):
                family._check(values)
            shares = _ONES[:, : len(own)] if given is None else given[None, span].copy()
            return family.observe(own, True).statistics(shares, None)

        total = parallel_sum(of_rows, spans(count, _CHUNK_CELLS // (min(rows.shape[1], 64) or 1)))
        return total[0 if rank else (0, np.arange(rows.shape[1]).reshape(columns) if columns else 0)]

    @_FamilyMethod
    def fit(self: Any, x: Any, weights: Any = None) -> Any:
        """The member of greatest likelihood."""
        return self.statistics(x, weights).estimate()

    def observe(self, rows: Any, complete: bool) -> Observations:
        """Rows from the support, made ready for a batch of members. Unless `complete`, cells may be NaN."""
        return LinearObservations(self, rows, complete)

    # What a built-in family overrides, to have its usual parameters, a closed form or a stable one

    @classmethod
    def _for_data(cls, x: Any) -> Self:
        """Any member that has the settings that x implies."""
        return _default_member(cls)  # type: ignore[arg-type]

    def _numbers(self, x: Any) -> Floats:
        values = numbers(x)
        length = getattr(self.support, "length", None)
        if length is not None and values.shape[-1:] != (length,):
            raise DataError(f"this {type(self).__name__} takes {self.support}, not an array of shape {values.shape}")
        return values

    def _natural(self) -> Floats:
        raise NotImplementedError

    def _parameters_at(self, natural: Floats) -> dict[str, Any]:
        return {"natural_parameters": natural}

    def _exponent(self, statistics: Floats) -> Floats:
        """η·T - A(η), where a statistic of zero cancels an infinite parameter."""
        natural = self.natural_parameters
        with np.errstate(invalid="ignore"):
            products = natural * statistics
        if not np.isfinite(natural).all():
            products = np.where(statistics == 0, 0.0, products)
        return np.asarray(products.sum(axis=-1) - self.log_partition(natural))

    def _log_prob(self, x: Floats) -> Floats:
        return self.log_carrier(x) + self._exponent(self.sufficient_statistics(x))

    def _mean_exponent(self, statistics: Statistics[Any]) -> Floats:
        """The mean log-likelihood of the rows behind the statistics, without their carrier."""
        return self._exponent(statistics.mean)

    def _statistics_with_mean(self, mean: Floats) -> Statistics[Self]:
        return Totals(self, np.ones(mean.shape[:-1]), mean)

    def _expected_statistics(self) -> Statistics[Self]:
        return self._statistics_with_mean(self.mean_parameters)

    def _estimate(self, statistics: Any) -> Self:
        natural, failed = calculus.solve_for_mean(self, statistics.mean)
        self._refuse(failed, "they may all be one value, or lie too close together")
        return self._with(**self._parameters_at(natural))

    def _rows_with_each_outcome(self) -> float | None:
        """How many rows it takes for each outcome to occur once, if the family's counts can be smoothed."""
        return None

    def _evenly_spread(self, heights: Floats) -> Floats:
        """Heights above the support's lower bound, on a scale where all members have about the same spread."""
        return np.log(heights + heights.min(where=heights > 0, initial=1e300))

    # Plumbing

    def _with(self, **parameters: Any) -> Self:
        """Another member, from parameters that are known to be valid."""
        member = object.__new__(type(self))
        member._set(**(self.settings | parameters if self.setting_names else parameters))
        return member

    def _set_parameters(self, **parameters: Floats) -> None:
        ranks = self.parameter_ranks
        batches = [array.shape[: array.ndim - ranks[name]] for name, array in parameters.items()]
        try:
            batch = np.broadcast_shapes(*batches)
        except ValueError:
            raise ModelError(f"the batches of {listing(parameters)} have shapes that do not match: {batches}") from None
        for (name, array), own in zip(parameters.items(), batches, strict=True):
            self._set(**{name: np.broadcast_to(array, batch + array.shape[len(own) :]).copy()[()]})

    def _broadcast(self, batch: tuple[int, ...]) -> Self:
        axes = len(self.batch_shape)
        return self._with(**{n: np.broadcast_to(p, batch + p.shape[axes:]) for n, p in self.parameters.items()})

    def _grids(self) -> Iterator[tuple[Any, Grid]]:
        if not isinstance(self.support, Interval):
            raise ModelError(
                f"{type(self).__name__} is a family of vectors, which cannot be integrated numerically: "
                "it has no cdf, and must define its own draw, mean, variance and entropy"
            )
        for index in np.ndindex(self.batch_shape):
            yield (..., *index), Grid(self[index].log_prob, self.support, type(self).__name__)

    def _check_normalised(self) -> None:
        """A wrong A(η) would give wrong fits in silence. Two members are integrated, once for each family."""
        checked = _NORMALISED.setdefault(type(self), set())
        if self.family_name not in checked and isinstance(self.support, Interval):
            for natural in (calculus.inner_point(self.domain), calculus.inner_point(self.domain, 0.7)):
                if np.isfinite(calculus.bounded_log_partition(self, natural)):
                    with contextlib.suppress(TooLarge):
                        next(self._with(natural_parameters=natural)._grids())
            checked.add(self.family_name)

    def _refuse(self, failed: Any, cause: str) -> None:
        if np.count_nonzero(failed):
            place = f" in column {', '.join(map(str, np.argwhere(failed)[0]))}" if np.ndim(failed) else ""
            raise NoMaximum(f"no {type(self).__name__} fits the values{place} best: {cause}", failed)

    def _check(self, values: Floats) -> None:
        """Name the first value that is missing, or else the first that is outside the support."""
        missing = np.isnan(values)
        index = tuple(np.argwhere(missing if missing.any() else self.support.outside(values))[0].tolist())
        place = f"x[{', '.join(map(str, index))}]" if index else "x"
        if missing.any():
            raise DataError(f"{place} is missing (NaN). Leave it out; or use a Mixture, which sums missing cells out.")
        raise DataError(f"{place} = {values[index]} is outside the support of {self.family_name}: {self.support}")

    def _check_shape(self, shape: tuple[int, ...]) -> None:
        batch = self.batch_shape
        if any(1 != ours != theirs != 1 for ours, theirs in zip(batch[::-1], shape[::-1], strict=False)):
            raise DataError(f"the shape {shape} does not broadcast with this batch of the shape {batch}")

    def _checked_point(self, point: Any, kind: str) -> Floats:
        values = np.atleast_1d(numbers(point))
        if values.shape[-1] != len(self.domain):
            raise ModelError(f"{self.family_name} has {len(self.domain)} {kind} parameters, along the last axis")
        return values

    def __getitem__(self, index: Any) -> Self:
        """Part of a batch."""
        places = index if isinstance(index, tuple) else (index,)
        ranks = self.parameter_ranks
        return self._with(**{n: p[(*places, *[slice(None)] * ranks[n])] for n, p in self.parameters.items()})

    def _identity(self) -> tuple[Any, ...]:
        arrays = ((array.shape, array.tobytes()) for array in self.parameters.values())
        return type(self), *self.settings.values(), *arrays

    def __repr__(self) -> str:
        def text(array: Floats) -> str:
            return " ".join(np.array2string(array, separator=", ", formatter={"all": "{:.6g}".format}).split())

        parts = [f"{name}={text(np.asarray(array))}" for name, array in self.parameters.items()]
        return f"{type(self).__name__}({', '.join(parts + [f'{n}={v!r}' for n, v in self.settings.items()])})"


@functools.lru_cache(64)
def _default_member(family: Any) -> Any:
    return family()
