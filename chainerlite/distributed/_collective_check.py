"""Turns what would be a hang into an error: ranks that make different calls, or one that left.

Before each collective call, every rank tells the others which call it is making. A process
that exits answers one last time, so nobody waits for it in vain.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from chainerlite.distributed import _job
from chainerlite.distributed._mpi import mpi

_ANSWER = np.dtype([("call", "S48"), ("note", np.int64)])
_LEAVING = b"exit"


class CollectiveCheck:
    def __init__(self, mpi_comm: Any) -> None:
        # A copy, which a script's own calls to MPI cannot get mixed up with.
        self._comm, request = mpi_comm.Idup()
        _job.wait_for("create_communicator", request.Test, mpi_comm, range(mpi_comm.size))
        self._is_open = True
        _job.farewells.append(self._farewell)

    def _farewell(self) -> tuple[Any, ...]:
        return self._answer(_LEAVING, 0) if self._is_open else (mpi().REQUEST_NULL,)

    def __call__(self, call: str, note: int = 0) -> list[int]:
        """Waits until every rank makes this call, and returns the number that each has noted."""
        request, mine, answers = self._answer(call.encode(), note)
        _job.wait(request.Test)
        for rank, theirs in enumerate(answers["call"].tolist()):
            if theirs != mine["call"][0]:
                if _LEAVING in answers["call"].tolist():  # which was its last answer
                    self._is_open = False
                got = "has exited" if theirs == _LEAVING else f"is calling {theirs.decode()}"
                raise RuntimeError(
                    f"{call}: needs every rank to call it, but rank {rank} {got}; give the ranks "
                    "the same number of iterations and the same extensions that communicate"
                )
        return answers["note"].tolist()

    def _answer(self, call: bytes, note: int) -> tuple[Any, np.ndarray, np.ndarray]:
        """Returns the request, and its two buffers, which have to outlive it."""
        if not self._is_open:
            raise RuntimeError(f"{call.decode()}: needs every rank to call it, but one has exited")
        mine, answers = np.array([(call, note)], _ANSWER), np.empty(self._comm.size, _ANSWER)
        return self._comm.Iallgather(mine.view(np.uint8), answers.view(np.uint8)), mine, answers
