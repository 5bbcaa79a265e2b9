"""Data in parts: at hand, in a file that is read piece by piece, or in a Dask collection, worked on where it lies."""

import functools
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Generic, TypeVar

from sepset.runtime.errors import DataError
from sepset.runtime.memory import default_limit

Part = TypeVar("Part")
Result = TypeVar("Result")

_FAN = 8
_STREAM_BYTES = 2**26


class Partitions(Generic[Part]):
    """A function takes a part, and then that part's item from each further list."""

    def __init__(self, parts: list[Any], lazy: bool) -> None:
        self._parts = parts
        self.lazy = lazy

    @staticmethod
    def of(X: Any) -> "Partitions[Any]":
        if not hasattr(X, "__dask_graph__"):
            return Partitions([X], lazy=False)
        if getattr(X, "ndim", None) != 2:
            raise DataError("a Dask collection must be a data frame, or an array of rows and columns")
        return Partitions(
            list(X.rechunk({1: -1}).to_delayed()[:, 0] if hasattr(X, "rechunk") else X.to_delayed()), True
        )

    def map(self, function: Callable[..., Result], *lists: Sequence[Any]) -> "Partitions[Result]":
        if not self.lazy:
            return Partitions([function(*arguments) for arguments in zip(self._parts, *lists, strict=True)], False)
        import dask

        # Dask would search plain arguments for collections, and hash them.
        calls = (functools.partial(_call, function, items) for _, *items in zip(self._parts, *lists, strict=True))
        return Partitions([dask.delayed(call)(part) for call, part in zip(calls, self._parts, strict=True)], True)

    def collect(self, function: Callable[..., Result], *lists: Sequence[Any]) -> list[Result]:
        results = self.map(function, *lists)._parts
        if not self.lazy:
            return results
        import dask

        return list(dask.compute(*results))

    def sum(self, function: Callable[[Part], Result]) -> Result:
        """The results added up in order. On a cluster the workers add them, and only the total is sent."""
        results = self.map(function)._parts
        if not self.lazy:
            return _total(*results)
        import dask

        while len(results) > 1:
            results = [dask.delayed(_total)(*results[start : start + _FAN]) for start in range(0, len(results), _FAN)]
        return results[0].compute()

    def kept(self, size: int) -> "Partitions[Part]":
        """Parts of `size` bytes in all stay in memory if they fit; otherwise each pass makes them afresh."""
        if not self.lazy or size > default_limit():
            return self
        import dask

        return Partitions(list(dask.persist(*self._parts)), True)


class Stream(Partitions[Part]):
    """Parts that are made afresh, one at a time, for each pass."""

    def __init__(self, parts: Callable[[], Iterator[Part]]) -> None:
        self._made, self.lazy = parts, False

    def map(self, function: Callable[..., Result], *lists: Sequence[Any]) -> "Stream[Result]":
        return Stream(lambda: map(function, self._made(), *lists))

    def collect(self, function: Callable[..., Result], *lists: Sequence[Any]) -> list[Result]:
        return list(map(function, self._made(), *lists))

    def sum(self, function: Callable[[Part], Result]) -> Result:
        return functools.reduce(operator.add, map(function, self._made()))

    def kept(self, size: int) -> Partitions[Part]:
        return self if size > _STREAM_BYTES else self.remembered(lambda _: 0)

    def remembered(self, size_of: Callable[[Part], int]) -> "Stream[Part]":
        """Later passes reuse the first one's parts, if those turn out to be small."""
        memory: list[Part] = []

        def parts() -> Iterator[Part]:
            if memory:
                yield from memory
                return
            seen, size = list[Part](), 0
            for part in self._made():
                size += size_of(part)
                seen = [*seen, part] if size <= _STREAM_BYTES else []
                yield part
            memory.extend(seen)

        return Stream(parts)


def _total(*results: Any) -> Any:
    return functools.reduce(operator.add, results)


def _call(function: Callable[..., Result], items: Sequence[Any], part: Any) -> Result:
    return function(part, *items)
