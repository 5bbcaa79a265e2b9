"""One pool of threads for all kernels. Numba's own is safe neither after a fork nor with concurrent callers."""

import contextlib
import functools
import math
import os
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Any, TypeVar

from sepset.runtime.errors import DataError

Item = TypeVar("Item")
Result = TypeVar("Result")

_blas_lock = threading.Lock()
_blas_limits: list[Any] = []  # an entry for each caller inside `serial_blas`


@functools.cache
def thread_count() -> int:
    """`SEPSET_THREADS`, or else the number of cores that this process may use."""
    if setting := os.environ.get("SEPSET_THREADS"):
        if not setting.isdecimal() or int(setting) < 1:
            raise DataError(f"SEPSET_THREADS must be a whole number from 1, not {setting!r}")
        return int(setting)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@functools.cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(thread_count() - 1, thread_name_prefix="sepset")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)  # a child inherits the pool but not its threads


def parallel_map(
    function: Callable[[Item], Result], items: Iterable[Item], most_threads: float = math.inf
) -> list[Result]:
    """`function` of each item, in order. The caller works too, so Ctrl-C is seen after each of its items.

    Where several items fail, the error is that of the first, as it would be without threads.
    """
    pending = list(enumerate(items))[::-1]
    results: dict[int, Result] = {}
    errors: dict[int, Exception] = {}

    def work() -> None:
        try:
            while True:
                try:
                    position, item = pending.pop()
                except IndexError:
                    return
                try:
                    results[position] = function(item)
                except Exception as error:
                    errors[position] = error
                    return
        finally:
            pending.clear()  # after an error, the other threads stop as well

    helpers: list[Future[None]] = []
    try:
        with contextlib.suppress(RuntimeError):  # once the main thread has ended, the caller works alone
            for _ in range(int(min(thread_count(), len(pending), most_threads)) - 1):
                helpers.append(_pool().submit(work))
        work()
    finally:
        # No helper may outlive the call: it writes to arrays that the caller will use again.
        started = [helper for helper in helpers if not helper.cancel()]
        wait(started)
    for helper in started:
        helper.result()
    if errors:
        raise errors[min(errors)]
    return [results[position] for position in range(len(results))]


def parallel_sum(function: Callable[[Item], Result], items: Sequence[Item]) -> Result:
    """The results added up in order, so that threads change no bit. Only a few are held at a time."""
    if len(items) == 1:
        return function(items[0])
    total: Any = None
    for start in range(0, len(items), wave := 8 * thread_count()):
        for result in parallel_map(function, items[start : start + wave]):
            total = result if total is None else total + result
    return total  # type: ignore[no-any-return]


def serial_blas(products: float = math.inf) -> contextlib.AbstractContextManager[None]:
    """For matrix products on our threads: BLAS would start its own beneath each, unless they are very small."""
    return _one_blas_thread() if products > 2**17 else contextlib.nullcontext()


@contextlib.contextmanager
def _one_blas_thread() -> Iterator[None]:
    """The last caller out restores the limit."""
    with _blas_lock:
        _blas_limits.append(_blas_limits[0] if _blas_limits else _blas().limit(limits=1))
    try:
        yield
    finally:
        with _blas_lock:
            if len(_blas_limits) == 1:
                _blas_limits[0].restore_original_limits()
            _blas_limits.pop()


@functools.cache
def _blas() -> Any:
    import threadpoolctl

    return threadpoolctl.ThreadpoolController().select(user_api="blas")


def spans(count: int, size: int) -> list[slice]:
    """Slices of nearly equal length, none longer than `size`, that cover `count` places."""
    if count <= size:
        return [slice(0, count)]
    step = math.ceil(count / math.ceil(count / max(size, 1)))
    return [slice(start, min(start + step, count)) for start in range(0, count, step)]
