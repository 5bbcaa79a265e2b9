import os
import platform
import subprocess
import sys

import pytest

CHECK = """
import numba, numpy as np
from sepset.runtime.byte_lanes import load, look_up, store

table, places = np.random.default_rng(0).integers(256, size=(2, 64), dtype=np.uint8)
expected = table[3 + places % 32]
numba.njit(lambda table, places: store(places, 0, look_up(table, 3, load(places, 0))))(table, places)
assert (places == expected).all()
"""


@pytest.mark.parametrize("features", [None, "", "+ssse3", "+avx2"])
def test_a_look_up_on_each_kind_of_processor(features):
    if features is not None and platform.machine() != "x86_64":
        pytest.skip("these are features of x86")
    settings = {} if features is None else {"NUMBA_CPU_NAME": "x86-64", "NUMBA_CPU_FEATURES": features}
    subprocess.run([sys.executable, "-c", CHECK], env=os.environ | settings, check=True)
