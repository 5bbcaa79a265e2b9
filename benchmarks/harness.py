"""What the benchmarks share: the networks, timing, processes of their own, and Markdown tables."""

import gzip
import multiprocessing
import os
import resource
import statistics
import tempfile
import time
from pathlib import Path

from threadpoolctl import threadpool_limits

DATA = Path(os.environ.get("SEPSET_DATA") or Path(__file__).parents[2] / "shared" / "data")
PEER_BYTES = 18 * 10**9
_unpacked = tempfile.TemporaryDirectory()


def networks(names=()):
    """The path of each network as plain BIF, which every peer reads."""
    paths = {}
    for source in sorted((DATA / "networks").glob("*.bif*")):
        name = source.name.split(".")[0]
        if not names or name in names:
            content = source.read_bytes()
            paths[name] = Path(_unpacked.name, f"{name}.bif")
            paths[name].write_bytes(gzip.decompress(content) if source.suffix == ".gz" else content)
    return paths


def timed(call, inputs, budget=1.0, before=lambda: None):
    """The seconds of `call` on as many inputs as fit the budget, and its first few results."""
    times, results = [], []
    for item in inputs:
        before()
        start = time.perf_counter()
        result = call(item)
        times.append(time.perf_counter() - start)
        results += [result] if len(results) < 3 else []
        budget -= times[-1]
        if budget < 0:
            break
    return times, results


def seconds(call, budget=1.0):
    """The median of the calls after the first, and a result."""
    result = call()
    time.sleep(0.2)  # another library's threads may still be spinning
    return statistics.median(timed(lambda _: call(), range(2000), budget)[0]), result


def peer_seconds(call):
    """The better of one thread and all."""
    with threadpool_limits(1):
        alone = seconds(call)
    return min(alone, seconds(call), key=lambda pair: pair[0])


def once(call):
    """The seconds of one call that takes long, and its result."""
    times, results = timed(lambda _: call(), [None])
    return times[0], results[0]


def isolated(function, *arguments, seconds=300):
    """`function`'s result and peak bytes in a new process; None if it runs out of time or memory."""
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        try:
            return pool.apply_async(_measured, (function, arguments)).get(seconds)
        except multiprocessing.TimeoutError:
            return None


def _measured(function, arguments):
    resource.setrlimit(resource.RLIMIT_AS, (PEER_BYTES, PEER_BYTES))
    try:
        result = function(*arguments)
    except Exception as error:
        if "bad_alloc" not in str(error):
            raise
        return None
    status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    return result, 1024 * int(status["VmHWM"].split()[0])


def seconds_text(seconds):
    unit, scale = ("s", 1) if seconds >= 1 else ("ms", 1e3) if seconds >= 1e-3 else ("µs", 1e6)
    return f"{figure(seconds * scale)} {unit}"


def figure(number):
    return f"{number:,.0f}" if number >= 10 else f"{number:.1f}"


def ratio_text(ratio):
    return f"{figure(ratio)}×"


def print_row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_header(*cells):
    print()
    print_row(*cells)
    print("|---" + "|--:" * (len(cells) - 1) + "|")


def print_summary(work, ratios):
    worst = min(ratios, key=ratios.get)
    mean = statistics.geometric_mean(ratios.values())
    print(f"\n{work}: geometric mean {ratio_text(mean)}, worst {ratio_text(ratios[worst])} ({worst})")
