"""This process as a rank of the job: it tells the others when it leaves, and hears when they do.

The launcher ends a job if a rank dies once MPI has started, so under one MPI starts at import.
That leaves the ranks that exit in good order, for which the others would wait without end.
"""

from __future__ import annotations

import atexit
import builtins
import contextlib
import functools
import os
import stat
import sys
import threading
import time
from collections.abc import Callable, Collection
from typing import Any

from chainerlite.distributed._mpi import mpi
from chainerlite.distributed.global_except_hook import _end_job, add_hook

_RANK_VARIABLES = "PMI_RANK", "PMI_ID", "PMIX_RANK", "OMPI_COMM_WORLD_RANK"
_OWNER = "CHAINERLITE_RANK_PROCESS"  # a rank's children inherit those, and are no ranks
_SPIN_SECONDS, _NAP_SECONDS = 2e-4, 5e-5
_GRACE_SECONDS = 2  # for a message that is on its way, or for ranks that are exiting as well

# Each starts a last collective call. It returns the request, and the buffers that must outlive it.
farewells: list[Callable[[], tuple[Any, ...]]] = []
_others: dict[int, Any] = {}  # for each rank of COMM_WORLD, the receipt of its notice of leaving
_notices: Any = None  # the communicator for those
_pid: int | None = None  # of the process that has yet to leave
_failure: Any = None  # the code of the sys.exit that is ending this process
_hearing = threading.Lock()  # MPI lets one thread at a time test a request


def join_if_launched() -> None:
    launched = " ".join(os.environ[name] for name in _RANK_VARIABLES if name in os.environ)
    owner, _, its_launch = os.getenv(_OWNER, "").partition(" ")
    is_child = its_launch == launched and owner != str(os.getpid())
    if launched and not is_child and _reaches_launcher():
        os.environ[_OWNER] = f"{os.getpid()} {launched}"
        with contextlib.suppress(ImportError):  # which create_communicator raises
            if mpi().Is_initialized() and not mpi().Is_finalized():
                join(mpi().COMM_WORLD)


def _reaches_launcher() -> bool:
    """MPICH's hands down a socket, which a program that another one started has lost."""
    try:
        return "PMI_FD" not in os.environ or stat.S_ISSOCK(os.stat(int(os.environ["PMI_FD"]))[0])
    except (OSError, ValueError):
        return False


def join(comm: Any) -> None:
    """Every member of ``comm`` calls it. Calling it again does no harm."""
    global _notices, _pid
    MPI = mpi()
    if (world := MPI.COMM_WORLD).size == 1:
        return
    if _pid is None:
        _pid = os.getpid()
        add_hook()
        atexit.register(_leave)
        # If the script calls MPI.Finalize, that starts by deleting these attributes.
        MPI.COMM_SELF.Set_attr(MPI.Comm.Create_keyval(delete_fn=lambda *_: _leave()), None)
        for home, name in (sys, "exit"), (builtins, "exit"), (builtins, "quit"):
            if hasattr(home, name):
                setattr(home, name, _watched(getattr(home, name)))
    if _notices is None and comm.size == world.size:
        _notices = world.Dup()
        ranks = set(range(world.size)) - {world.rank}
        _others.update({rank: _notices.Irecv(bytearray(), rank) for rank in ranks})


class _Exit(SystemExit):
    """Python tells no atexit function of the status, but reads it from here when no frame runs."""

    def __getattribute__(self, name: str) -> Any:
        global _failure
        value = super().__getattribute__(name)
        if name == "code" and sys._getframe().f_back is None:
            _failure = value or None
        return value


def _watched(leave: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(leave)  # so that it still pickles, by its name
    def exit(*args: Any, **kwargs: Any) -> None:
        try:
            leave(*args, **kwargs)
        except SystemExit as error:
            if error.code in (None, 0):
                raise
            raise _Exit(error.code) from None

    return exit


def _leave() -> None:
    global _pid
    if _pid != os.getpid():
        return
    _pid = None
    # All at once, since the other ranks may be waiting on any of the communicators.
    started = [farewell() for farewell in farewells]
    requests = [each[0] for each in started] + [_notices.Isend(b"", rank) for rank in _others]
    deadline = time.monotonic() + _GRACE_SECONDS

    def have_all_left() -> bool:
        if _failure is not None and time.monotonic() > deadline:
            status = _failure % 256 if isinstance(_failure, int) else 1
            _end_job(f"SystemExit: {_failure}", status or 1)
        return mpi().Request.Testall(requests) and all(map(_has_left, _others))

    wait(have_all_left)


def _has_left(rank: int) -> bool:
    with _hearing:
        return rank in _others and _others[rank].Test()


def _gone(comm: Any, ranks: list[int]) -> list[int]:
    ours, whole = comm.Get_group(), mpi().COMM_WORLD.Get_group()
    in_world = ours.Translate_ranks(ranks, whole)
    ours.Free()
    whole.Free()
    return [rank for rank, each in zip(ranks, in_world, strict=True) if _has_left(each)]


def wait(is_done: Callable[[], bool], nap: float = _NAP_SECONDS) -> None:
    """MPI's own wait would keep a core busy, which a slower rank may need."""
    patience = time.perf_counter() + _SPIN_SECONDS
    while not is_done():
        if time.perf_counter() > patience:
            time.sleep(nap)


def wait_for(
    call: str,
    is_done: Callable[[], bool],
    comm: Any,
    ranks: Collection[int],
    *,
    needs_all: bool = True,
    nap: float = _NAP_SECONDS,
) -> None:
    """Raises if the wait is in vain, since it needs all or any of these ``ranks`` of ``comm``."""
    gone: list[int] = []
    next_look = time.monotonic() + _GRACE_SECONDS / 2

    def is_over() -> bool:
        nonlocal gone, next_look
        is_time = time.monotonic() > next_look
        if is_done():
            return True
        if is_time:
            if gone and (needs_all or len(gone) == len(ranks)):
                needs = f"rank {gone[0]}, which has" if needs_all else "a rank, and the others have"
                raise RuntimeError(f"{call}: needs {needs} exited")
            gone = _gone(comm, list(ranks))
            next_look = time.monotonic() + _GRACE_SECONDS
        return False

    wait(is_over, nap)
