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
from chainerlite.link import Link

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
    """Returns the communicator through which the ranks that ``mpiexec`` started exchange data.

    Every rank has to call it. Without ``mpiexec``, the job has one rank.

    Args:
        communicator_name: Any of ChainerMN's names, such as "naive" or "pure_nccl". They all give
            the same communicator, which sends through host memory and serves the CPU and GPUs
            alike.
        mpi_comm: The mpi4py communicator of the ranks that take part. None means ``COMM_WORLD``.
        allreduce_grad_dtype: The dtype in which gradients are summed, but at least float32. None
            means that of the widest parameter.
        batched_copy: It has no effect.
    """
    add_hook()
    expect_choice("create_communicator", "communicator_name", communicator_name, *_NAMES)
    comm = CommunicatorBase(mpi().COMM_WORLD if mpi_comm is None else mpi_comm)
    comm.set_config("allreduce_grad_dtype", allreduce_grad_dtype)
    comm.set_config("batched_copy", batched_copy)
    return comm


class CommunicatorBase:
    """A group of processes that exchange arrays, objects and gradients.

    Get one from `create_communicator`, which takes the same ``mpi_comm``. Every rank has to make
    the same calls in the same order, apart from those that send to or receive from one rank. The
    ranks check that before each call, so a mistake is an error and not a hang.

    Objects travel as pickles, so the ranks have to trust each other. An array from a GPU arrives on
    the current GPU.

    Attributes:
        rank: The number of this process, from 0.
        size: The number of processes.
        intra_rank: The number of this process among those on its machine, which suits as the number
            of its GPU.
        intra_size: The number of processes on this machine.
        inter_rank: The number of this machine, from 0.
        inter_size: The number of machines.
        mpi_comm: The mpi4py communicator. The checks cover its blocking collective calls, ``send``
            and ``recv``, so all ranks have to make such a call through this object. They do not
            cover calls on ``MPI.COMM_WORLD`` itself.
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
        """Returns a communicator of the ranks that gave the same ``color`` as this one.

        Both arguments are integers, and the new ranks are numbered in the order of ``key``.
        """
        self._meet("split")
        part = CommunicatorBase(self._plain.Split(color, key))
        part._config = dict(self._config)
        return part

    def set_config(self, name: str, value: Any = True) -> None:
        """Sets the option ``name`` to ``value``.

        The options are "allreduce_grad_dtype" and "batched_copy", as in `create_communicator`.
        """
        expect_choice("set_config", "name", name, *self._config)
        if name == "allreduce_grad_dtype" and value is not None:
            value = np.dtype(value)
            if value.kind != "f":
                raise ValueError(f"allreduce_grad_dtype must be a floating-point type, got {value}")
        self._config[name] = value

    def get_config(self, name: str | None = None) -> Any:
        """Returns the option ``name`` of `set_config`, or for None a dictionary of them all."""
        return dict(self._config) if name is None else self._config[name]

    def finalize(self) -> None:
        """Does nothing, since there is nothing to release before the process exits."""

    # Models

    def bcast_data(self, model: Link) -> None:
        """Gives the parameters of ``model`` on every rank the values that they have on rank 0.

        One that has no array there comes from the lowest rank that has one. Persistent values, such
        as the averages of batch normalization, stay each rank's own unless they are None.
        ``broadcast_data`` is another name for ``bcast_data``.
        """
        _weights.share(self, "bcast_data", model)

    def multi_node_mean_grad(self, model: Link, zero_fill: bool = False) -> None:
        """Replaces each gradient of ``model`` by its mean over the ranks.

        A gradient that is None on some ranks counts as zeros there. One that is None on every rank
        stays None, or with ``zero_fill`` becomes zeros. All of them are summed in one flat buffer
        in host memory. ``allreduce_grad`` is another name for ``multi_node_mean_grad``.
        """
        _gradients.average(self, model, zero_fill)

    broadcast_data, allreduce_grad = bcast_data, multi_node_mean_grad

    # Objects, which are pickled

    def send_obj(self, obj: Any, dest: int, tag: int = 0) -> None:
        """Sends an object to one rank, which receives it with `recv_obj`.

        Args:
            obj: Anything that can be pickled.
            dest: The rank to send it to.
            tag: An integer by which the receiver can choose among messages.
        """
        dest = self._expect_rank("send", "dest", dest)
        _guarded.wait_until_sent(self._plain, self._objects.isend(obj, dest, tag), dest)

    def recv_obj(self, source: int, status: Any = None, tag: int | None = None) -> Any:
        """Waits for an object that was sent with `send_obj`, and returns it.

        Args:
            source: The rank that sends it, or ``MPI.ANY_SOURCE``.
            status: An ``MPI.Status`` to be filled in with the sender and the tag, or None.
            tag: The tag that it was sent with. None takes any.
        """
        if source != mpi().ANY_SOURCE:
            self._expect_rank("recv", "source", source)
        tag = mpi().ANY_TAG if tag is None else tag
        _guarded.wait_for_message(self._plain, source, tag)
        return self._objects.recv(None, source, tag, status)

    def bcast_obj(self, obj: _T, max_buf_len: int | None = _MAX_BUF_LEN, root: int = 0) -> _T:
        """Returns on every rank the object that one of them gave.

        Args:
            obj: On ``root``, anything that can be pickled. The other ranks' is ignored.
            max_buf_len: It has no effect, and the object may have any size.
            root: The rank that sends.
        """
        return self._bcast("bcast_obj", obj, root)

    def gather_obj(self, obj: _T, root: int = 0) -> list[_T] | None:
        """Returns the list of every rank's ``obj`` on the rank ``root``, and None on the others."""
        return self._gather("gather_obj", obj, root)

    def allreduce_obj(self, obj: _T) -> _T:
        """Returns every rank's ``obj`` joined with ``+``, in the order of the ranks.

        So it adds numbers, concatenates lists and merges summaries.
        """
        return self._total("allreduce_obj", obj)

    # Arrays

    def send(self, data: Array | Sequence[Array], dest: int, tag: int) -> None:
        """Sends arrays to one rank, which receives them with `recv`.

        Args:
            data: An array, or a tuple or a list of arrays.
            dest: The rank to send them to.
            tag: An integer by which the receiver chooses among messages.
        """
        many = isinstance(data, list | tuple)
        self.send_obj([_pack("send", x) for x in data] if many else _pack("send", data), dest, tag)

    def recv(self, source: int, tag: int) -> Array | tuple[Array, ...]:
        """Returns the array or tuple of arrays that the rank ``source`` sent with this ``tag``."""
        packed = self.recv_obj(source, tag=tag)
        return _unpack_all(packed) if isinstance(packed, list) else _unpack(packed)

    def bcast(self, x: Array | None, root: int = 0) -> Array:
        """Returns on every rank the array ``x`` of the rank ``root``. The others may give None."""
        packed = self._bcast("bcast", _pack("bcast", x) if self.rank == root else None, root)
        return x if self.rank == root else _unpack(packed)

    def gather(self, x: Array, root: int = 0) -> tuple[Array, ...] | None:
        """Returns a tuple of every rank's array ``x`` on the rank ``root``, and None elsewhere."""
        packed = self._gather("gather", _pack("gather", x), root)
        return packed and _unpack_all(packed)

    def allgather(self, x: Array) -> tuple[Array, ...]:
        """Returns on every rank a tuple of every rank's array ``x``. Their shapes may differ."""
        return _unpack_all(self._allgather("allgather", _pack("allgather", x)))

    def scatter(self, xs: Any, root: int = 0) -> Array:
        """Returns ``xs[rank]``, where ``xs`` is what the rank ``root`` gave.

        That is a sequence with an array for each rank. The other ranks may give None.
        """
        packed = self._one_for_each("scatter", xs) if self.rank == root else None
        self._meet_at("scatter", root)
        return _unpack(self._objects.scatter(packed, root))

    def alltoall(self, xs: Sequence[Array]) -> tuple[Array, ...]:
        """Sends ``xs[i]`` to rank ``i``, and returns a tuple of the array from each rank.

        ``xs`` is a sequence with an array for each rank.
        """
        packed = self._one_for_each("alltoall", xs)
        self._meet("alltoall")
        return _unpack_all(self._objects.alltoall(packed))

    def allreduce(self, x: Array) -> Array:
        """Returns on every rank the elementwise sum of every rank's array ``x``.

        The arrays must have one shape and dtype, which the result has too. Bools are counted, and
        give int64. float16 is added in float32.
        """
        values, _ = _pack("allreduce", x)
        self._expect_same("allreduce", "array", [f"{x.dtype} {x.shape}"])
        if x.dtype.kind not in "biufc":
            raise TypeError(f"allreduce: needs an array of numbers, got one of {x.dtype}")
        dtype = np.dtype(np.int64) if x.dtype.kind == "b" else x.dtype
        native = dtype.newbyteorder("=")  # MPI adds no bools, no float16 and no other byte order
        total = values.astype(np.float32 if native == np.float16 else native.type, order="C")
        self._sum_in_place(total)
        return get_device_from_array(x).send(total.astype(dtype, copy=False))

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
