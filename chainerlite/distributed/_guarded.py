"""Blocking calls of mpi4py that raise, and do not hang, if a rank that they need has exited."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from chainerlite.distributed import _job
from chainerlite.distributed._mpi import mpi

# Most are also spelt in lower case, for objects.
_COLLECTIVE = """Allgather Allgatherv Allreduce Alltoall Alltoallv Alltoallw Barrier Bcast Exscan
    Gather Gatherv Reduce Reduce_scatter Reduce_scatter_block Scan Scatter Scatterv""".split()


def wait_for_message(comm: Any, source: int, tag: int) -> None:
    is_any = source == mpi().ANY_SOURCE
    ranks = [rank for rank in range(comm.size) if rank != comm.rank] if is_any else [source]
    _job.wait_for("recv", lambda: comm.Iprobe(source, tag), comm, ranks, needs_all=not is_any)


def wait_until_sent(comm: Any, request: Any, dest: int) -> None:
    # A long message moves only while both sides are in MPI, so this one takes no naps.
    _job.wait_for("send", lambda: request.test()[0], comm, [dest], nap=0)


def guarded(mpi_comm: Any, meet: Callable[[str], Any]) -> Any:
    """Returns the same communicator, for a script's own calls."""
    comm = _guarded_class()(mpi_comm)
    comm._meet = meet
    return comm


@functools.cache
def _guarded_class() -> type:
    MPI = mpi()
    plain = MPI.Intracomm

    def collective(name: str) -> Callable[..., Any]:
        def call(self: Any, *args: Any, **kwargs: Any) -> Any:
            if hasattr(self, "_meet"):  # Dup and Split give the class, but not the check
                self._meet(f"mpi_comm.{name.lower()}")
            return getattr(plain, name)(self, *args, **kwargs)

        return call

    def receiving(name: str) -> Callable[..., Any]:
        def call(
            self: Any,
            buf: Any = None,
            source: int = MPI.ANY_SOURCE,
            tag: int = MPI.ANY_TAG,
            status: Any = None,
        ) -> Any:
            wait_for_message(self, source, tag)
            return getattr(plain, name)(self, buf, source, tag, status)

        return call

    def send(self: Any, obj: Any, dest: int, tag: int = 0) -> None:
        wait_until_sent(self, self.isend(obj, dest, tag), dest)

    def Send(self: Any, buf: Any, dest: int, tag: int = 0) -> None:
        _job.wait_for("send", self.Isend(buf, dest, tag).Test, self, [dest], nap=0)

    names = [each for name in _COLLECTIVE for each in (name, name.lower()) if hasattr(plain, each)]
    methods = {name: collective(name) for name in names}
    methods.update(recv=receiving("recv"), Recv=receiving("Recv"), send=send, Send=Send)
    return type("Intracomm", (plain,), methods)
