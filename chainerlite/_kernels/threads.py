"""How many threads the C kernels use."""

from __future__ import annotations

import math
import os
import sys

from chainerlite._errors import expect_count
from chainerlite._kernels import native

_OURS = "CHAINERLITE_NUM_THREADS"
# Whoever limits the BLAS library means to limit the matrix products, which the kernels make.
_OTHERS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
# The number of ranks on this machine, from Open MPI, from MPICH or Intel MPI, and from MVAPICH.
_LOCAL_RANKS = ("OMPI_COMM_WORLD_LOCAL_SIZE", "MPI_LOCALNRANKS", "MV2_COMM_WORLD_LOCAL_SIZE")
_QUOTA_FILES = (
    ("/sys/fs/cgroup/cpu.max",),
    ("/sys/fs/cgroup/cpu/cpu.cfs_quota_us", "/sys/fs/cgroup/cpu/cpu.cfs_period_us"),
)


def _first_count(*names: str) -> int | None:
    for name in names:
        text = os.environ.get(name, "").partition(",")[0].strip()  # OpenMP takes a list
        if text.isdecimal() and int(text):
            return int(text)
    return None


def _asked_for() -> int | None:
    if (text := os.environ.get(_OURS, "")).strip() and _first_count(_OURS) is None:
        raise ValueError(f"{_OURS} must be an integer of 1 or more, got {text!r}")
    return _first_count(_OURS, *_OTHERS)


def _quota() -> int:
    """Returns how many cores a container's limit on CPU time comes to."""
    for paths in _QUOTA_FILES:
        try:
            words = []
            for path in paths:
                with open(path) as file:
                    words += file.read().split()
            time, period = map(int, words)
        except (OSError, ValueError):  # no such file, or "max"
            continue
        if time > 0:
            return math.ceil(time / period)
    return sys.maxsize


def _fair_share() -> int:
    multiprocessing = sys.modules.get("multiprocessing.process")
    if multiprocessing and multiprocessing.current_process().name != "MainProcess":
        return 1
    cores = os.cpu_count() or 1
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else cores
    return max(1, min(allowed, _quota()) // (_first_count(*_LOCAL_RANKS) or 1))


def _use(count: int) -> None:
    native.set_threads(1 if os.name == "nt" else count)


def _after_fork() -> None:
    if not _chosen:
        _use(1)


def get_num_threads() -> int:
    """Returns how many threads the C kernels may use."""
    return native.threads


def set_num_threads(count: int) -> None:
    """Lets the C kernels use up to ``count`` threads, in the whole process.

    Their results have the same bits with any number. NumPy's BLAS keeps its own setting.
    """
    global _chosen
    _use(expect_count("set_num_threads", "count", count))
    _chosen = True


_chosen = _asked_for() is not None
_use(_asked_for() or _fair_share())
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
