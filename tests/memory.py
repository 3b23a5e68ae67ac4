"""Measures the memory of a fresh process, on Linux."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

_SCRIPT = """
import numpy as np, h5py, chainerlite as C
from chainerlite import links as L, nnp, serializers as S
nnp.Nnp, S.load_npz, S.load_hdf5, L.Linear

def mebibytes(field):
    return next(int(s.split()[1]) for s in open("/proc/self/status") if s.startswith(field)) >> 10

start = mebibytes("VmRSS")
try:
    exec({code!r})
except ValueError as error:
    print(error)
print(mebibytes({field!r}) - start)
"""


def growth(code, field="VmHWM", **environment):
    """Returns the MiB by which the code grew its process, and the text of its ValueError."""
    if sys.platform != "linux" or "libasan" in os.getenv("LD_PRELOAD", ""):
        pytest.skip("it reads /proc, and needs the system's allocator")
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[1])} | environment
    command = [sys.executable, "-c", _SCRIPT.format(code=code, field=field)]
    *said, amount = subprocess.check_output(command, env=environment, text=True).splitlines()
    return int(amount), "\n".join(said)
