"""This process's place in an MPI job, for code that has no communicator at hand."""

from __future__ import annotations

import sys


def rank_and_size() -> tuple[int, int]:
    mpi = sys.modules.get("mpi4py.MPI")
    if mpi is None or not mpi.Is_initialized() or mpi.Is_finalized():
        return 0, 1
    return mpi.COMM_WORLD.rank, mpi.COMM_WORLD.size
