"""Turns what would be a hang into an error: ranks that make different calls, or one that left.

Before each collective call, every rank tells the others which call it is making. A process
that exits answers one last time, so nobody waits for it in vain.
"""

from __future__ import annotations

import atexit
import os
import time
from typing import Any

import numpy as np

from chainerlite.distributed._mpi import mpi

_ANSWER = np.dtype([("call", "S48"), ("note", np.int64)])
_LEAVING = b"exit"
_SPIN_SECONDS, _NAP_SECONDS = 2e-4, 5e-5

_open: list[RollCall] = []


class RollCall:
    def __init__(self, mpi_comm: Any) -> None:
        self._comm = mpi_comm.Dup()  # which a script's own calls to MPI cannot get mixed up with
        self._pid = os.getpid()
        _open.append(self)
        atexit.unregister(_leave)
        atexit.register(_leave)

    def __call__(self, call: str, note: int = 0) -> list[int]:
        """Waits until every rank makes this call, and returns the number that each has noted."""
        request, mine, answers = self._answer(call.encode(), note)
        _wait([request])
        for rank, theirs in enumerate(answers["call"].tolist()):
            if theirs != mine["call"][0]:
                if _LEAVING in answers["call"].tolist():  # which was its last answer
                    _open.remove(self)
                got = "has exited" if theirs == _LEAVING else f"is calling {theirs.decode()}"
                raise RuntimeError(
                    f"{call}: needs every rank to call it, but rank {rank} {got}; give the ranks "
                    "the same number of iterations and the same extensions that communicate"
                )
        return answers["note"].tolist()

    def _answer(self, call: bytes, note: int) -> tuple[Any, np.ndarray, np.ndarray]:
        """Returns the request, and its two buffers, which have to outlive it."""
        if self not in _open:
            raise RuntimeError(f"{call.decode()}: needs every rank to call it, but one has exited")
        mine, answers = np.array([(call, note)], _ANSWER), np.empty(self._comm.size, _ANSWER)
        return self._comm.Iallgather(mine.view(np.uint8), answers.view(np.uint8)), mine, answers


def _leave() -> None:
    # All at once, since the other ranks may be waiting on any of the communicators.
    if not mpi().Is_finalized():
        started = [each._answer(_LEAVING, 0) for each in _open if each._pid == os.getpid()]
        _wait([request for request, _, _ in started])


def _wait(requests: list[Any]) -> None:
    """MPI's own wait would keep a core busy, which a slower rank may need."""
    patience = time.perf_counter() + _SPIN_SECONDS
    while not mpi().Request.Testall(requests):
        if time.perf_counter() > patience:
            time.sleep(_NAP_SECONDS)
