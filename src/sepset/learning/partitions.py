"""Data in parts: one that is at hand, or those of a Dask collection, which are worked on where they lie."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, Generic, TypeVar

from sepset.runtime.errors import DataError
from sepset.runtime.memory import default_limit

Part = TypeVar("Part")
Result = TypeVar("Result")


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

    def kept(self, size: int) -> "Partitions[Part]":
        """Parts of `size` bytes in all stay in memory if they fit; otherwise each pass makes them afresh."""
        if not self.lazy or size > default_limit():
            return self
        import dask

        return Partitions(list(dask.persist(*self._parts)), True)


def _call(function: Callable[..., Result], items: Sequence[Any], part: Any) -> Result:
    return function(part, *items)
