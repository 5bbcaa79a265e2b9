"""Threads, forks and Ctrl-C."""

import multiprocessing
import os
import pickle
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import oracle
import pytest

import sepset
from sepset.runtime.threads import parallel_map

GRID = oracle.grid(17, 17)


def answer(number):
    evidence = {f"0,{number % 3}": 1 if number % 2 else -1}
    return np.concatenate(list(sepset.marginals(GRID, evidence).values())).tobytes()


def test_eight_threads_on_one_model_get_the_same_bits():
    with ThreadPoolExecutor(8) as pool:
        found = list(pool.map(answer, range(24)))
    assert found == [answer(number) for number in range(6)] * 4


@pytest.mark.skipif(not hasattr(os, "fork"), reason="no fork here")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_can_use_threads_after_its_parent_has():
    expected = answer(0)
    context = multiprocessing.get_context("fork")
    queue = context.Queue()
    child = context.Process(target=lambda: queue.put(answer(0)))
    child.start()
    assert queue.get(timeout=120) == expected
    child.join()


def test_the_number_of_threads_does_not_change_a_bit():
    script = (
        "import oracle, sepset; model = oracle.grid(17, 17); rows = sepset.sample(model, 3000, seed=0);"
        "print(sepset.marginals(model)['8,8'][1].hex(), rows.sum().tolist())"
    )
    outputs = {
        subprocess.check_output(
            [sys.executable, "-c", script], cwd=Path(oracle.__file__).parent, env=os.environ | {"SEPSET_THREADS": count}
        )
        for count in ("1", "5")
    }
    assert len(outputs) == 1


def test_a_model_goes_to_another_process_without_its_plans(commute):
    expected = sepset.marginals(commute)
    copy = pickle.loads(pickle.dumps(commute))
    assert copy == commute and not copy.derived and sepset.marginals(copy) == expected
    assert not copy.nodes[0].probabilities.flags.writeable


def test_an_error_stops_the_other_threads():
    done = []

    def work(item):
        if item == 3:
            raise ValueError("three")
        done.append(item)
        threading.Event().wait(0.001)

    with pytest.raises(ValueError, match="three"):
        parallel_map(work, range(100_000))
    assert len(done) < 50_000


def test_ctrl_c_stops_long_work_and_leaves_the_model_usable():
    expected, large = answer(0), oracle.grid(26, 26)
    timer = threading.Timer(1.0, signal.raise_signal, [signal.SIGINT])
    timer.start()
    with pytest.raises(KeyboardInterrupt):
        sepset.marginals(large, max_memory=2**28)
    timer.join()
    assert answer(0) == expected


FORK_DURING_A_FIRST_QUERY = """
import os, threading, sepset
from numba.core.compiler_lock import global_compiler_lock
net, query, inside = sepset.load("example:commute"), sepset.marginals, threading.Event()
def compile_slowly():
    with global_compiler_lock:
        inside.set()
        threading.Event().wait(0.5)
threading.Thread(target=compile_slowly).start()
inside.wait()
if os.fork() == 0:
    print(round(query(net)["rain"]["yes"], 9), flush=True)
    os._exit(0)
os.wait()
"""
WORK_AFTER_THE_MAIN_THREAD = """
import threading
from sepset.runtime.threads import parallel_map
def late():
    threading.main_thread().join()
    print(sum(parallel_map(abs, [0.125, -0.125])))
threading.Thread(target=late).start()
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="no fork here")
@pytest.mark.parametrize("script", [FORK_DURING_A_FIRST_QUERY, WORK_AFTER_THE_MAIN_THREAD], ids=["fork", "late"])
def test_threads_at_awkward_moments(script):
    assert subprocess.check_output([sys.executable, "-c", script], text=True, timeout=120) == "0.25\n"


def test_the_first_item_that_fails_gives_the_error():
    second_failed = threading.Event()

    def fail(item):
        if item == 0:
            second_failed.wait(0.5)  # with one core, the second never runs
        second_failed.set()
        raise ValueError(item)

    with pytest.raises(ValueError, match="0"):
        parallel_map(fail, range(2))
