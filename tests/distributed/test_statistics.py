"""Values that are merged over the ranks have NumPy's statistics."""

import itertools
from pathlib import Path

import numpy as np
import pytest

import chainerlite
from chainerlite import datasets, distributed, iterators, optimizers, training
from chainerlite.distributed import create_multi_node_evaluator, scatter_dataset
from chainerlite.distributed.extensions import ObservationAggregator
from chainerlite.training import extensions
from tests.distributed.evaluating import VALUES, Echo, evaluator
from tests.distributed.launching import on_ranks
from tests.reporter import whole_dataset as whole

STATISTICS = "mean", "std", "min", "max", "count"


def expected(key, x):
    values = x.mean(), x.std(), x.min(), x.max(), x.size
    names = [key, *(f"{key}.{name}" for name in STATISTICS[1:])]
    return {k: pytest.approx(v, rel=0, abs=1e-8) for k, v in zip(names, values, strict=True)}


@on_ranks(3)
def test_three_uneven_shards_give_numpys_statistics(comm):
    for size, is_equal in itertools.product([20, 19, 18, 2], [True, False]):
        x = VALUES[:size]
        shard = scatter_dataset(x, comm, shuffle=True, force_equal_length=is_equal)
        for each in shard, datasets.TransformDataset(shard, np.float64):
            result = evaluator(comm, each, 1, statistics=STATISTICS)()
            assert {k: v for k, v in result.items() if "/x" in k} == expected("main/x", x)
        assert evaluator(comm, shard, 4)()["main/x"] == expected("x", x)["x"]
    merging = evaluator(comm, np.split(VALUES, [1, 15])[comm.rank], 1)
    assert merging() == {"main/x": expected("x", VALUES)["x"], "main/top": 1}
    assert merging.merged_summary["main/x"].max == VALUES.max()


@pytest.mark.slow
@on_ranks(3)
def test_every_stock_measure_is_that_of_the_whole_dataset(comm):
    kinds = extensions.Evaluator, whole.OwnEvaluator
    for size, batch, kind in itertools.product([4, 12, 14], [1, 3], kinds):
        data = whole.examples(size, seed=size)
        shard = scatter_dataset(datasets.DictDataset(**data), comm)
        batches = iterators.SerialIterator(shard, batch, repeat=False)
        local = kind(batches, chainerlite.Link(), eval_func=whole.report_all)
        whole.assert_of_the_whole(create_multi_node_evaluator(local, comm)(), data)


@pytest.mark.slow
@on_ranks(3)
def test_evaluators_of_ones_own(comm):
    class Own(extensions.Evaluator):
        def evaluate(self):
            x = np.array(self.get_iterator("main").dataset[:])
            return super().evaluate() | {"own": x.mean(), "array": np.full(2, x.mean()), "t": "a"}

    shard = scatter_dataset(VALUES, comm)
    result = evaluator(comm, shard, 1, Own, statistics=STATISTICS)()
    assert result["main/x.std"] == pytest.approx(VALUES.std())
    assert [result["own"], *result["array"]] == [expected("x", VALUES)["x"]] * 3
    assert result["t"] == "a"

    batches = iterators.SerialIterator(shard, 3, repeat=False, shuffle=False)
    found = distributed.extensions.GenericMultiNodeEvaluator(comm, batches, list, root=1)()
    assert sorted(itertools.chain(*found)) == sorted(VALUES) if comm.rank == 1 else found is None


def trainer_of(comm, stop):
    optimizer = distributed.create_multi_node_optimizer(optimizers.SGD(), comm).setup(Echo())
    batches = iterators.SerialIterator(VALUES[:18][comm.rank :: 3], 1)
    return training.Trainer(training.StandardUpdater(batches, optimizer), stop)


@pytest.mark.slow
@on_ranks(3)
def test_training_values_reach_a_log_on_rank_0_alone(comm):
    trainer = trainer_of(comm, (2, "epoch"))
    trainer.extend(evaluator(comm, scatter_dataset(VALUES, comm), 1, statistics=STATISTICS))
    largest = {"comm_trigger": (1, "epoch"), "aggregator": np.max}
    plain = training.make_extension(priority=250)(
        lambda trainer: trainer.observation.update(n=comm.rank, pair=(comm.rank, comm.rank))
    )
    trainer.extend(plain)
    trainer.extend(ObservationAggregator(comm, "n", "most", **largest))
    trainer.extend(ObservationAggregator(comm, comm_trigger=(1, "epoch"), statistics=STATISTICS))
    if comm.rank == 0:
        trainer.extend(log := extensions.LogReport())
        trainer.extend(extensions.DumpGraph("main/x"))
    trainer.run()
    if comm.rank == 0:
        wanted = expected("main/x", VALUES[:18]) | expected("validation/main/x", VALUES)
        wanted |= {"most": 2, "n": 1, "pair": pytest.approx(5 / 3)}
        assert [{key: entry[key] for key in wanted} for entry in log.log] == [wanted] * 2
        assert "digraph" in Path("result/cg.dot").read_text()


@pytest.mark.slow
@on_ranks(3)
def test_the_ranks_stop_early_together(comm):
    stop = distributed.extensions.MultiNodeEarlyStoppingTrigger(
        comm, monitor="v", patience=2, mode="min"
    )
    trainer = trainer_of(comm, stop)

    def report(trainer):  # rank 0 improves for ever, and the mean until the third epoch
        epoch = np.ceil(trainer.updater.epoch_detail)
        chainerlite.report({"v": [-epoch, epoch, abs(epoch - 3) * 3][comm.rank]})

    trainer.extend(report)
    trainer.run()
    assert (trainer.updater.epoch, trainer.observation["v_aggregated"]) == (5, pytest.approx(2))


@pytest.mark.slow
@on_ranks(3)
def test_merged_values_keep_their_weights_for_a_log_of_a_longer_interval(comm):
    def report(trainer):
        value = trainer.updater.iteration + comm.rank
        chainerlite.report({"v": (value, value)})

    trainer = trainer_of(comm, (2, "iteration"))
    trainer.extend(report, priority=250)
    trainer.extend(ObservationAggregator(comm, "v"))
    trainer.extend(log := extensions.LogReport(trigger=(2, "iteration"), filename=None))
    trainer.run()
    values = [1, 2, 3, 2, 3, 4]
    assert log.log[0]["v"] == pytest.approx(np.average(values, weights=values))
