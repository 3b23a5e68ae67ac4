"""Ends the whole job when one rank has an uncaught exception."""

from __future__ import annotations

import functools
import os
import sys
import time
from collections.abc import Callable
from typing import Any

from chainerlite._io.mpi_job import rank_and_size
from chainerlite.distributed._mpi import mpi

__all__ = ["add_hook"]

_RELAY_SECONDS = 0.3  # mpiexec drops the output that it has not passed on when a job is aborted


def add_hook() -> None:
    """Makes an uncaught exception on this rank end the whole job, after it has been printed.

    `create_communicator` calls it, and so does importing the package under ``mpiexec``. Calling it
    again does no harm.
    """
    if getattr(sys.excepthook, "func", None) is not _abort:
        sys.excepthook = functools.partial(_abort, sys.excepthook, os.getpid())


def _abort(show: Callable[..., Any], pid: int, kind: type, error: Any, trace: Any) -> None:
    try:
        show(kind, error, trace)
    finally:
        if os.getpid() == pid and rank_and_size()[1] > 1:
            summary = f"{kind.__name__}: {error}".removesuffix(": ")
            _end_job(summary, 130 if issubclass(kind, KeyboardInterrupt) else 1)


def _end_job(reason: str, status: int) -> None:
    world = mpi().COMM_WORLD
    try:
        sys.stderr.write(f"Rank {world.rank} of {world.size} ends the job: {reason}\n")
        sys.stderr.flush()
        sys.stdout.flush()
        time.sleep(_RELAY_SECONDS)
    finally:
        world.Abort(status)
        os._exit(status)  # MPICH's may return, and the others would then report an exit as well
