"""Whole commands that learn from a file: their time from a cold start, and their peak memory at ten times the rows."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from harness import DATA, print_header, print_row, seconds_text

SEPSET = [str(Path(sys.executable).with_name("sepset"))]
READ_AND_CLIMB = 'x <- read.csv(commandArgs(TRUE)[1], colClasses = "factor"); y <- bnlearn::bn.fit(bnlearn::hc(x), x)'
# A child's peak memory starts from its parent's, so a small process starts the command.
LAUNCHER = (
    "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL); "
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)


def measured(*command, **variables):
    """Its seconds and peak bytes."""
    start = time.perf_counter()
    done = subprocess.run(
        [sys.executable, "-c", LAUNCHER, *command], capture_output=True, check=True, env=os.environ | variables
    )
    return time.perf_counter() - start, int(done.stdout) * 1024


def cost(*command, **variables):
    taken, peak = measured(*command, **variables)
    return seconds_text(taken), f"{peak / 1e6:,.0f} MB"


def commands(paths):
    print_header("command", "rows", "time", "peak memory")
    with tempfile.TemporaryDirectory() as folder:
        model, rows, out = (str(Path(folder, name)) for name in ("model.json", "rows.csv", "out.csv"))
        titanic = [*SEPSET, "learn", DATA / "tables" / "titanic_train.csv", "-o", model]
        for work in ("`learn`, Titanic, with nothing compiled yet", "`learn`, Titanic"):
            print_row(work, 891, *cost(*titanic, SEPSET_CACHE_DIR=str(Path(folder, "cache"))))
        jobs = {
            "`fit`, alarm": [*SEPSET, "fit", paths["alarm"], rows, "-o", model],
            "`predict`": [*SEPSET, "predict", paths["alarm"], rows, "-t", "BP", "-o", out],
            "`learn`": [*SEPSET, "learn", rows, "-o", model],
            "`learn --method hill-climb`": [
                *SEPSET,
                "learn",
                rows,
                "--method",
                "hill-climb",
                "--score",
                "bic",
                "-o",
                model,
            ],
            "R: `read.csv`, `hc`, `bn.fit`": [os.environ.get("RSCRIPT", "Rscript"), "-e", READ_AND_CLIMB, rows],
        }
        for count in (10_000, 500_000, 5_000_000):
            subprocess.run([*SEPSET, "sample", paths["alarm"], "-n", str(count), "--seed", "0", "-o", rows], check=True)
            for work, command in list(jobs.items())[: 4 if count > 10**6 else 5]:
                if count == 10_000:
                    cost(*command)  # compiles
                print_row(work, f"{count:,}", *cost(*command))
