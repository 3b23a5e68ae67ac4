"""The communicator, through which the ranks of a job exchange arrays and objects."""

from __future__ import annotations

import functools
import itertools
import operator
import zlib
from collections.abc import Sequence
from typing import Any, Self, TypeVar

import numpy as np

from chainerlite._errors import expect_choice, expect_integer
from chainerlite.backend._arrays import Array, is_array, is_device_array, to_host
from chainerlite.backend._devices import get_device_from_array, gpu_device
from chainerlite.distributed import _gradients, _guarded, _job, _weights
from chainerlite.distributed._collective_check import CollectiveCheck
from chainerlite.distributed._mpi import mpi
from chainerlite.distributed.global_except_hook import add_hook

__all__ = ["CommunicatorBase", "create_communicator"]

_NAMES = "pure_nccl naive flat non_cuda_aware hierarchical two_dimensional single_node".split()
_T = TypeVar("_T")
_MAX_BUF_LEN = 256 * 1024 * 1024


def create_communicator(
    communicator_name: str = "pure_nccl",
    mpi_comm: Any = None,
    *,
    allreduce_grad_dtype: Any = None,
    batched_copy: bool = True,
) -> CommunicatorBase:
    """Joins the ranks that ``mpiexec`` started.

    Args:
        communicator_name: Any of ChainerMN's names. They all give the one kind, which sends
            through host memory and serves the CPU and GPUs alike.
        mpi_comm: An mpi4py communicator, by default ``COMM_WORLD``.
        allreduce_grad_dtype: The dtype in which gradients are summed, but at least float32.
            By default, that of the widest parameter.
        batched_copy: It has no effect.
    """
    add_hook()
    expect_choice("create_communicator", "communicator_name", communicator_name, *_NAMES)
    comm = CommunicatorBase(mpi().COMM_WORLD if mpi_comm is None else mpi_comm)
    comm.set_config("allreduce_grad_dtype", allreduce_grad_dtype)
    comm.set_config("batched_copy", batched_copy)
    return comm


class CommunicatorBase:
    """A group of ``size`` processes, of which this one is number ``rank``.

    ``intra_rank`` and ``intra_size`` count the processes on this machine, and ``inter_rank`` and
    ``inter_size`` the machines. Every rank has to make the same calls in the same order, apart
    from those that send to one rank. An array from a GPU arrives on the current GPU.
    """

    def __init__(self, mpi_comm: Any) -> None:
        MPI = mpi()
        from mpi4py.util import pkl5

        if not isinstance(mpi_comm, MPI.Intracomm):
            raise TypeError(f"create_communicator: mpi_comm must be an Intracomm, got {mpi_comm!r}")
        if hasattr(mpi_comm, "_meet"):  # it is another communicator's
            mpi_comm = MPI.Intracomm(mpi_comm)
        self._plain = mpi_comm
        _job.join(mpi_comm)
        self.rank: int = mpi_comm.rank
        self.size: int = mpi_comm.size
        self._objects = pkl5.Intracomm(mpi_comm)  # it copies no array, and has no limit of 2 GiB
        self._meet = CollectiveCheck(mpi_comm)
        self.mpi_comm = _guarded.guarded(mpi_comm, self._meet)
        self._config: dict[str, Any] = {"allreduce_grad_dtype": None, "batched_copy": True}
        hosts = self._allgather("create_communicator", MPI.Get_processor_name())
        here, machines = hosts[self.rank], list(dict.fromkeys(hosts))
        self.intra_rank, self.intra_size = hosts[: self.rank].count(here), hosts.count(here)
        self.inter_rank, self.inter_size = machines.index(here), len(machines)

    def __repr__(self) -> str:
        return f"<communicator, rank {self.rank} of {self.size}>"

    def __deepcopy__(self, memo: Any) -> Self:  # a copy of a model or a trainer is in this job too
        return self

    def split(self, color: int, key: int) -> CommunicatorBase:
        """Returns the group of the ranks that gave this ``color``, in the order of ``key``."""
        self._meet("split")
        part = CommunicatorBase(self._plain.Split(color, key))
        part._config = dict(self._config)
        return part

    def set_config(self, name: str, value: Any = True) -> None:
        """Changes one of the keywords of `create_communicator`."""
        expect_choice("set_config", "name", name, *self._config)
        if name == "allreduce_grad_dtype" and value is not None:
            value = np.dtype(value)
            if value.kind != "f":
                raise ValueError(f"allreduce_grad_dtype must be a floating-point type, got {value}")
        self._config[name] = value

    def get_config(self, name: str | None = None) -> Any:
        return dict(self._config) if name is None else self._config[name]

    def finalize(self) -> None:
        """There is nothing to release before the process exits."""

    # Models

    def bcast_data(self, model: Any) -> None:
        """Gives every rank the parameters of rank 0."""
        _weights.share(self, "bcast_data", model)

    def multi_node_mean_grad(self, model: Any, zero_fill: bool = False) -> None:
        """Replaces each gradient by its mean over the ranks, in which None counts as zeros.

        One that is None on every rank stays None, unless ``zero_fill`` is set.
        """
        _gradients.average(self, model, zero_fill)

    broadcast_data, allreduce_grad = bcast_data, multi_node_mean_grad

    # Objects, which are pickled

    def send_obj(self, obj: Any, dest: int, tag: int = 0) -> None:
        dest = self._expect_rank("send", "dest", dest)
        _guarded.wait_until_sent(self._plain, self._objects.isend(obj, dest, tag), dest)

    def recv_obj(self, source: int, status: Any = None, tag: int | None = None) -> Any:
        """Returns the next object from ``source``, by default whatever its tag."""
        if source != mpi().ANY_SOURCE:
            self._expect_rank("recv", "source", source)
        tag = mpi().ANY_TAG if tag is None else tag
        _guarded.wait_for_message(self._plain, source, tag)
        return self._objects.recv(None, source, tag, status)

    def bcast_obj(self, obj: _T, max_buf_len: int | None = _MAX_BUF_LEN, root: int = 0) -> _T:
        """Returns the object that ``root`` gave. It may have any size."""
        return self._bcast("bcast_obj", obj, root)

    def gather_obj(self, obj: _T, root: int = 0) -> list[_T] | None:
        """Returns the list of every rank's object on ``root``, and None on the others."""
        return self._gather("gather_obj", obj, root)

    def allreduce_obj(self, obj: _T) -> _T:
        """Returns every rank's object joined with ``+``: numbers, lists or summaries."""
        return self._total("allreduce_obj", obj)

    # Arrays

    def send(self, data: Array | Sequence[Array], dest: int, tag: int) -> None:
        """Sends an array, or a tuple of them."""
        many = isinstance(data, list | tuple)
        self.send_obj([_pack("send", x) for x in data] if many else _pack("send", data), dest, tag)

    def recv(self, source: int, tag: int) -> Array | tuple[Array, ...]:
        packed = self.recv_obj(source, tag=tag)
        return _unpack_all(packed) if isinstance(packed, list) else _unpack(packed)

    def bcast(self, x: Array | None, root: int = 0) -> Array:
        """Returns the array that ``root`` gave."""
        packed = self._bcast("bcast", _pack("bcast", x) if self.rank == root else None, root)
        return x if self.rank == root else _unpack(packed)

    def gather(self, x: Array, root: int = 0) -> tuple[Array, ...] | None:
        """Returns every rank's array on ``root``, and None on the others."""
        packed = self._gather("gather", _pack("gather", x), root)
        return packed and _unpack_all(packed)

    def allgather(self, x: Array) -> tuple[Array, ...]:
        """Returns every rank's array. Their shapes may differ."""
        return _unpack_all(self._allgather("allgather", _pack("allgather", x)))

    def scatter(self, xs: Any, root: int = 0) -> Array:
        """Returns ``xs[rank]`` of the arrays that ``root`` gave."""
        packed = self._one_for_each("scatter", xs) if self.rank == root else None
        self._meet_at("scatter", root)
        return _unpack(self._objects.scatter(packed, root))

    def alltoall(self, xs: Sequence[Array]) -> tuple[Array, ...]:
        """Returns ``xs[rank]`` of every rank."""
        packed = self._one_for_each("alltoall", xs)
        self._meet("alltoall")
        return _unpack_all(self._objects.alltoall(packed))

    def allreduce(self, x: Array) -> Array:
        """Returns the sum of every rank's array."""
        values, _ = _pack("allreduce", x)
        self._expect_same("allreduce", "array", [f"{x.dtype} {x.shape}"])
        total = values.astype(np.float32 if x.dtype == np.float16 else x.dtype, order="C")
        self._sum_in_place(total)
        return get_device_from_array(x).send(total.astype(x.dtype, copy=False))

    # Each of these meets the other ranks under the name of the call that it serves.

    def _expect_rank(self, call: str, name: str, rank: int) -> int:
        expect_integer(call, name, rank)
        if not 0 <= rank < self.size:
            raise ValueError(f"{call}: {name} must be a rank below {self.size}, got {rank}")
        return int(rank)

    def _meet_at(self, call: str, root: int) -> None:
        if len(set(roots := self._meet(call, self._expect_rank(call, "root", root)))) > 1:
            raise ValueError(f"{call}: needs the same root on every rank, got {roots}")

    def _one_for_each(self, call: str, xs: Any) -> list[Any]:
        if len(xs) != self.size:
            raise ValueError(f"{call}: needs an array for each of {self.size} ranks, got {len(xs)}")
        return [_pack(call, x) for x in xs]

    def _bcast(self, call: str, obj: Any, root: int) -> Any:
        self._meet_at(call, root)
        received = self._objects.bcast(obj, root)
        return obj if self.rank == root else received

    def _gather(self, call: str, obj: Any, root: int) -> Any:
        self._meet_at(call, root)
        return self._objects.gather(obj, root)

    def _allgather(self, call: str, obj: Any) -> list[Any]:
        self._meet(call)
        return self._objects.allgather(obj)

    def _total(self, call: str, obj: Any) -> Any:
        """Adds in the order of the ranks, so that all get the same bits."""
        return functools.reduce(operator.add, self._allgather(call, obj))

    def _expect_same(self, call: str, what: str, items: list[Any]) -> None:
        """Raises on every rank unless their lists are equal. It sends them only if they are not."""
        if len(set(self._meet(call, zlib.crc32(repr(items).encode())))) == 1:
            return
        first, *others = self._allgather(call, items)
        for rank, theirs in enumerate(others, 1):
            for a, b in itertools.zip_longest(first, theirs, fillvalue="nothing"):
                if a != b:
                    raise ValueError(
                        f"{call}: needs the same {what} on every rank, "
                        f"got {a} on rank 0 and {b} on rank {rank}"
                    )

    def _sum_in_place(self, array: np.ndarray) -> None:
        self._plain.Allreduce(mpi().IN_PLACE, array)


def _pack(call: str, x: Any) -> tuple[np.ndarray, bool]:
    if not is_array(x) and not isinstance(x, np.generic):
        raise TypeError(f"{call}: needs an array, got {type(x).__name__}")
    return np.array(to_host(x)), is_device_array(x)  # what a rank sends itself is a copy too


def _unpack(packed: tuple[np.ndarray, bool]) -> Array:
    array, was_on_gpu = packed
    return gpu_device("receiving an array from a GPU", None).send(array) if was_on_gpu else array


def _unpack_all(packed: list[Any]) -> tuple[Array, ...]:
    return tuple(map(_unpack, packed))


def _expect_communicator(call: str, comm: Any) -> None:
    if not isinstance(comm, CommunicatorBase):
        raise TypeError(
            f"{call}: needs what create_communicator returns, got {type(comm).__name__}"
        )
