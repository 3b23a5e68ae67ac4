"""A job that is stopped and started again is the one that never stopped, on every rank."""

import os
import signal
from pathlib import Path

import numpy as np
import pytest

import chainerlite
from chainerlite import (
    distributed,
    functions as F,
    iterators,
    links as L,
    optimizers,
    serializers,
    training,
)
from chainerlite.distributed.extensions import ObservationAggregator, multi_node_snapshot
from chainerlite.training import extensions
from tests.distributed.launching import on_ranks
from tests.distributed.models import examples

EVERY = 4, "iteration"  # an epoch has five


class Stop(Exception):
    pass


class Counter(training.Extension):
    def initialize(self, trainer):
        self.total = 0.0

    def __call__(self, trainer):
        self.total += np.random.rand()

    def serialize(self, serializer):
        self.total = serializer("total", self.total)


def run(comm, out, add_saving, stop_at=None, before_running=None):
    """Returns how many updates it made, and all that they led to."""
    np.random.seed(comm.rank)
    layers = L.Linear(6), L.BatchNormalization(6), F.dropout, L.Linear(4)
    model = L.Classifier(chainerlite.Sequential(*layers))
    optimizer = distributed.create_multi_node_optimizer(optimizers.Adam(), comm).setup(model)
    shard = distributed.scatter_dataset(examples(20 * comm.size), comm, shuffle=True, seed=0)
    updater = training.StandardUpdater(iterators.SerialIterator(shard, 4), optimizer)
    trainer = training.Trainer(updater, (3, "epoch"), out)
    updates = []
    optimizer.add_hook(updates.append)
    add_saving(trainer)
    trainer.extend(counter := Counter(), priority=0)
    trainer.extend(extensions.ExponentialShift("alpha", 0.5), trigger=(1, "epoch"))
    trainer.extend(ObservationAggregator(comm, "main/loss", comm_trigger=(1, "epoch")))
    log = extensions.LogReport()
    if comm.rank == 0:
        trainer.extend(log)

    def stop(trainer):
        if trainer.updater.iteration == stop_at:
            raise Stop

    trainer.extend(stop, priority=-200)
    if before_running:
        before_running(trainer)
    try:
        trainer.run(show_loop_exception_msg=False)
    except Stop:
        comm.mpi_comm.Barrier()
    state = {key: x.tolist() for key, x in serializers.serialize(model).items()}
    return len(updates), (state, counter.total, [entry["main/loss"] for entry in log.log])


def saving(comm, sets=(), **options):
    snapshot = extensions.snapshot(**{"autoload": True, "n_retains": 2} | options)
    return lambda trainer: trainer.extend(multi_node_snapshot(comm, snapshot, sets), trigger=EVERY)


def damage(comm, action):
    if comm.rank == 0:
        action()
    comm.mpi_comm.Barrier()


def snapshots(out):
    return sorted(path.name for path in Path(out).glob("snapshot*"))


@pytest.mark.slow
@on_ranks(3)
def test_one_file_resumes_every_rank(comm):
    _, whole = run(comm, "whole", saving(comm))
    for out, savefun in ("npz", serializers.save_npz), ("hdf5", serializers.save_hdf5):
        run(comm, out, saving(comm, savefun=savefun), stop_at=10)
        assert snapshots(out) == ["snapshot_iter_4.0", "snapshot_iter_8.0"]
        assert run(comm, out, saving(comm, savefun=savefun)) == (7, whole)

    def load(trainer):
        trainer.get_extension("Counter").total = 0.0
        serializers.load_npz("npz/snapshot_iter_8.0", trainer)

    updates, (state, _, log) = run(comm, "by hand", saving(comm, autoload=False), None, load)
    assert (updates, state, log) == (7, whole[0], whole[2])
    with np.load("npz/snapshot_iter_8.0") as file:
        own = [key for key in file if key.startswith("_lite/rank:2/")]
    assert any(key.endswith("avg_mean") for key in own)
    assert not any(key.endswith("/W") for key in own)


@pytest.mark.slow
@on_ranks(2)
def test_ranks_go_back_to_a_snapshot_that_all_can_read(comm):
    _, whole = run(comm, "whole", saving(comm, [0]))
    comm.mpi_comm.Barrier()
    assert snapshots("whole") == [f"snapshot_iter_{i}.{r}" for i in (12, 8) for r in (0, 1)]

    run(comm, "lost", saving(comm, [0]), stop_at=10)
    damage(comm, Path("lost/snapshot_iter_8.1").unlink)
    assert run(comm, "lost", saving(comm, [0])) == (11, whole)

    run(comm, "torn", saving(comm, [0]), stop_at=10)
    damage(comm, lambda: os.truncate("torn/snapshot_iter_8.1", 100))
    with pytest.warns(UserWarning, match="skipping 'snapshot_iter_8': rank 1"):
        assert run(comm, "torn", saving(comm, [0])) == (11, whole)

    def plain(trainer):
        trainer.extend(extensions.snapshot(autoload=True), trigger=EVERY)

    run(comm, f"plain {comm.rank}", plain, stop_at=10)
    assert run(comm, f"plain {comm.rank}", plain) == (7, whole)
    comm.mpi_comm.Barrier()

    def load_rank_0s(trainer):
        trainer.get_extension("Counter").total = 0.0
        serializers.load_npz("plain 0/snapshot_iter_8", trainer)

    assert run(comm, "shared", lambda trainer: None, None, load_rank_0s)[0] == 7
    damage(comm, Path("plain 0/snapshot_iter_12").unlink)
    with pytest.raises(RuntimeError, match=r"at the same step, got \[8, 12\]"):
        run(comm, f"plain {comm.rank}", plain)


@on_ranks(2)
def test_the_checkpointer_resumes_and_tidies_up(comm):
    def checkpoints(trainer):  # in the order of ChainerMN's example
        checkpointer = distributed.create_multi_node_checkpointer("run.a", comm, cp_interval=2)
        checkpointer.maybe_load(trainer)
        trainer.extend(checkpointer, trigger=EVERY)

    _, whole = run(comm, "whole", checkpoints)
    run(comm, "out", checkpoints, stop_at=13)
    names = sorted(path.name for path in Path("out").glob("run*"))
    assert names == [f"run.a.{rank}.{i}" for rank in (0, 1) for i in (12, 8)]
    comm.mpi_comm.Barrier()
    damage(comm, Path("out/run.a.1.12").unlink)
    assert run(comm, "out", checkpoints) == (7, whole)
    assert not list(Path("out").glob(f"run.a.{comm.rank}.*"))


@pytest.mark.slow
@on_ranks(2)
def test_a_job_in_a_used_folder_keeps_the_earlier_ones_files(comm):
    for _ in range(2):
        run(comm, "out", saving(comm, [0], autoload=False), stop_at=10)
    assert snapshots("out") == snapshots("out/earlier-1") != []
    assert sorted(path.name for path in Path("out").glob("earl*")) == ["earlier-1"]
    damage(comm, lambda: None)
    damage(comm, lambda: [os.truncate(path, 9) for path in Path("out").glob("snapshot*.1")])
    with pytest.raises(ValueError, match=r"none of the snapshots can be resumed.*rank 1"):
        run(comm, "out", saving(comm, [0]))


@pytest.mark.slow
@on_ranks(2)
def test_a_signal_leaves_the_checkpoints(comm):
    def add_saving(trainer):
        trainer.extend(distributed.create_multi_node_checkpointer("job", comm), trigger=EVERY)
        saving(comm, snapshot_on_signal=True)(trainer)
        trainer.extend(lambda _: signal.raise_signal(signal.SIGTERM), trigger=(6, "iteration"))

    with pytest.raises(SystemExit):
        run(comm, "out", add_saving)
    assert Path(f"out/job.{comm.rank}.4").exists()


@pytest.mark.slow
@on_ranks(2)
def test_shards_that_were_dealt_without_a_seed_are_dealt_again(comm):
    def shard_of_a_run(epochs):
        shard = distributed.scatter_dataset(examples(20), comm, shuffle=True)
        optimizer = optimizers.SGD().setup(L.Classifier(L.Linear(4)))
        optimizer = distributed.create_multi_node_optimizer(optimizer, comm)
        updater = training.StandardUpdater(iterators.SerialIterator(shard, 5), optimizer)
        saving(comm)(trainer := training.Trainer(updater, (epochs, "epoch")))
        trainer.run()
        return [x.tolist() for x, _ in shard]

    assert shard_of_a_run(2) == shard_of_a_run(3)


@pytest.mark.slow
@on_ranks(2)
def test_a_signal_to_one_rank_saves_and_stops_all(comm):
    def interrupt(trainer):
        def send(trainer):
            if (comm.rank, trainer.updater.iteration) == (1, 6):
                signal.raise_signal(signal.SIGTERM)

        trainer.extend(send)

    _, whole = run(comm, "whole", saving(comm))
    with pytest.raises(SystemExit, match="143"):
        run(comm, "out", saving(comm, snapshot_on_signal=True), None, interrupt)
    assert run(comm, "out", saving(comm)) == (9, whole)
