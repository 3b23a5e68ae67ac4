"""Runs tests under a real ``mpiexec``, on this machine."""

import importlib
import os
import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np
import pytest

from chainerlite import distributed

ROOT = Path(__file__).parents[2]
MPIEXEC = Path(sys.executable).with_name("mpiexec")
SECONDS = 60


def mpiexec(ranks, *arguments):
    if sys.platform == "win32":
        pytest.skip("the mpich package has no build for Windows")
    path = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
    # With the last, mpiexec itself ends the ranks of a job that hangs.
    settings = {"PYTHONPATH": path, "OMP_NUM_THREADS": "1", "MPIEXEC_TIMEOUT": str(SECONDS)}
    return subprocess.run(
        [MPIEXEC, "-n", str(ranks), sys.executable, *arguments],
        env=os.environ | settings,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=SECONDS + 10,
    )


def launch(ranks, job):
    """Calls ``job(comm)`` on each rank."""
    return mpiexec(ranks, "-m", __name__, job.__module__, job.__name__)


def on_ranks(ranks):
    """Makes a test of a function that takes a communicator. It has to pass on every rank."""

    def decorate(job):
        def test():
            done = launch(ranks, job)
            assert done.returncode == 0, done.stderr
            assert done.stdout.count("returned") == ranks

        test.job = job
        return test

    return decorate


if __name__ == "__main__":
    warnings.simplefilter("error")
    job = getattr(importlib.import_module(sys.argv[1]), sys.argv[2])
    comm = distributed.create_communicator("naive")
    np.random.seed(comm.rank)
    getattr(job, "job", job)(comm)
    print("returned")
