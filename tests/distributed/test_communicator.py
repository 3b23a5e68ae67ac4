"""What ranks send each other, and how a job ends when one of them fails."""

import sys
import time

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import chainerlite
from chainerlite import distributed, training
from tests.distributed.launching import launch, on_ranks
from tests.distributed.models import examples, network


@on_ranks(3)
def test_arrays_and_objects_arrive(comm):
    rank = comm.rank
    assert (comm.size, comm.intra_rank, comm.intra_size, comm.inter_size) == (3, rank, 3, 1)
    for dtype in np.float16, np.float32, np.float64, np.int32:
        xs = [np.arange(2 * (r + 1), dtype=dtype).reshape(2, -1).T for r in range(3)]
        np.testing.assert_equal(comm.allgather(xs[rank]), xs)
        np.testing.assert_equal(comm.gather(xs[rank], root=1), xs if rank == 1 else None)
        np.testing.assert_equal(comm.alltoall(xs), [xs[rank]] * 3)
        assert_array_equal(comm.bcast(xs[2] if rank == 2 else None, root=2), xs[2], strict=True)
        assert_array_equal(comm.scatter(None if rank else xs), xs[rank], strict=True)
        assert_array_equal(comm.allreduce(xs[2] * rank), xs[2] * 3, strict=True)
    if rank == 0:
        comm.send((xs[0], xs[1]), 1, tag=4)
        comm.send_obj({"a": 1}, 2, tag=7)
    elif rank == 1:
        np.testing.assert_equal(comm.recv(0, tag=4), xs[:2])
    else:
        assert comm.recv_obj(0) == {"a": 1}
    assert comm.bcast_obj("text" if rank == 1 else None, root=1) == "text"
    assert comm.gather_obj(rank) == (None if rank else [0, 1, 2])
    assert comm.allreduce_obj(chainerlite.Summary() << rank).make_statistics()[0] == 1
    part = comm.split(rank % 2, -rank)
    assert part.allreduce_obj([rank]) == ([1] if rank == 1 else [2, 0])


@on_ranks(2)
def test_allreduce_counts_bools_and_adds_in_either_byte_order(comm):
    found = comm.allreduce(np.array([True, comm.rank == 1, False]))
    assert_array_equal(found, np.int64([2, 1, 0]), strict=True)
    for dtype in ">f2", ">f4", ">i8", ">c8":
        found = comm.allreduce(np.array([1, 300 * comm.rank], dtype))
        assert_array_equal(found, np.array([2, 300], dtype), strict=True)
    with pytest.raises(TypeError, match="allreduce: needs an array of numbers, got one of <U1"):
        comm.allreduce(np.array(["a"]))


@on_ranks(3)
def test_shards_are_chainermns(comm):
    def shards(size, **options):
        dataset = list(range(size)) if comm.rank == options.get("root", 0) else None
        return comm.allreduce_obj([distributed.scatter_dataset(dataset, comm, **options)[:]])

    assert shards(7) == [[0, 1, 2], [2, 3, 4], [4, 5, 6]]
    assert shards(7, root=2, force_equal_length=False) == [[0, 1, 2], [3, 4], [5, 6]]
    assert shards(1) == [[0], [0], [0]]
    assert shards(0) == [[], [], []]
    order = np.random.RandomState(5).permutation(6)
    assert shards(6, shuffle=True, seed=5) == order.reshape(3, 2).tolist()
    assert sorted(np.ravel(shards(30, shuffle=True))) == list(range(30))
    assert distributed.scatter_index(10, comm) == [(0, 4), (3, 7), (6, 10)][comm.rank]


@on_ranks(2)
def test_mistakes_are_explained(comm):
    with pytest.raises(ValueError, match=r"communicator_name must be 'pure_nccl', .* got 'fast'"):
        distributed.create_communicator("fast")
    with pytest.raises(TypeError, match="needs what create_communicator returns, got Intracomm"):
        distributed.scatter_dataset([], comm.mpi_comm)
    with pytest.raises(ValueError, match="root must be a rank below 2, got 2"):
        distributed.scatter_dataset([], comm, root=2)
    with pytest.raises(ValueError, match=r"the same root on every rank, got \[0, 1\]"):
        comm.bcast_obj(1, root=comm.rank)
    with pytest.raises(ValueError, match=r"got float64 \(1,\) on rank 0 and float64 \(2,\) on"):
        comm.allreduce(np.ones(1 + comm.rank))
    with pytest.raises(ValueError, match=r"same parameters on every rank, got .*/W.* on rank 0"):
        comm.multi_node_mean_grad(chainerlite.links.Linear(2, 2 + comm.rank))
    with pytest.raises(RuntimeError, match=r"needs every rank to call it, but rank \d is calling"):
        (comm.gather_obj if comm.rank else comm.allreduce_obj)(1)


def test_a_missing_mpi4py_says_what_to_install(monkeypatch):
    distributed._mpi.mpi.cache_clear()
    monkeypatch.setitem(sys.modules, "mpi4py", None)
    monkeypatch.setattr(sys, "excepthook", sys.excepthook)
    with pytest.raises(ImportError, match="pip install mpi4py mpich"):
        distributed.create_communicator()


def train(comm, iterations, extensions=()):
    optimizer = distributed.create_multi_node_optimizer(chainerlite.optimizers.SGD(), comm)
    batches = chainerlite.iterators.SerialIterator(examples(8), 2)
    updater = training.StandardUpdater(batches, optimizer.setup(network()))
    training.Trainer(updater, (iterations, "iteration"), extensions=extensions).run()


def raises_in_training(comm):
    train(comm, 5, [lambda trainer: comm.rank == 1 and {}["lost key"]])


def raises_while_another_sleeps(comm):
    time.sleep(1000 * comm.rank)
    distributed.scatter_dataset(None, comm)


def exits(comm):
    part = comm.split(0, comm.rank)
    if comm.rank == 1:
        sys.exit("there is no data")
    train(part, 5)


def trains_for_longer(comm):
    train(comm, 5 + comm.rank)


@pytest.mark.parametrize(
    ("job", "message"),
    [
        (raises_in_training, "Rank 1 of 2 ends the job: KeyError: 'lost key'"),
        (raises_while_another_sleeps, "scatter_dataset: needs a dataset on rank 0, got NoneType"),
        (exits, "there is no data"),
        (trains_for_longer, "update: needs every rank to call it, but rank 0 has exited"),
    ],
)
def test_a_failing_rank_hangs_nobody(job, message):
    done = launch(2, job)
    assert done.returncode != 0
    assert message in done.stderr
    assert done.stderr.count("ends the job") == 1
    assert "timed out" not in (done.stdout + done.stderr).lower()
