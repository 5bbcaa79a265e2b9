"""A whole `sepset query` process, against the same job as a pgmpy script; and the very first run."""

import json
import os
import subprocess
import sys
import tempfile
from statistics import median

from commands import SEPSET
from harness import networks, print_header, print_row, ratio_text, seconds_text, timed

PGMPY = """
import sys
from pgmpy.inference import VariableElimination
from pgmpy.readwrite import BIFReader
engine = VariableElimination(BIFReader(sys.argv[1]).get_model())
print(engine.query(["HYPOVOLEMIA"], {"BP": "LOW"}, show_progress=False).get_value(HYPOVOLEMIA="TRUE"))
"""


def output(command, **variables):
    return subprocess.run(command, capture_output=True, check=True, env=os.environ | variables).stdout


def first_run(command):
    with tempfile.TemporaryDirectory() as empty:
        output(command, SEPSET_CACHE_DIR=empty)


def startup(_):
    path = networks(["alarm"])["alarm"]
    ours = [*SEPSET, "query", path, "-e", "BP=LOW", "-t", "HYPOVOLEMIA"]
    theirs = [sys.executable, "-c", PGMPY, path]
    answer = json.loads(output([*ours, "--json"]))["marginals"]["HYPOVOLEMIA"]["TRUE"]
    assert abs(answer - float(output(theirs))) < 1e-6
    times = timed(output, [ours, theirs] * 7, budget=300)[0]
    mine, peer = median(times[::2]), median(times[1::2])
    cold = median(timed(first_run, [ours] * 3, budget=300)[0])
    print_header("process", "`sepset query`", "pgmpy", "ratio", "first run, with compiling")
    print_row("alarm", seconds_text(mine), seconds_text(peer), ratio_text(peer / mine), seconds_text(cold))
