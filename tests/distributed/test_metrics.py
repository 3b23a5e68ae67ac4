"""Metrics that are merged over uneven shards are those of all the examples."""

import numpy as np
import pytest
from sklearn import metrics as sk

import chainerlite as C
from chainerlite import distributed, training
from chainerlite.distributed.extensions import MultiNodeEarlyStoppingTrigger, ObservationAggregator
from chainerlite.training import extensions as E
from tests.distributed.launching import on_ranks
from tests.metrics.cutting import close
from tests.metrics.reporting_cases import F1, Measuring, OwnEvaluator, T, Y, of_the_whole


def shard(comm, cuts):
    return C.datasets.TupleDataset(*(np.split(x, cuts)[comm.rank] for x in (Y, T)))


@pytest.mark.slow
@on_ranks(3)
def test_an_evaluator_merges_them(comm):
    for cuts in [1, 45], [0, 7]:
        for kind in E.Evaluator, OwnEvaluator:
            batches = C.iterators.SerialIterator(shard(comm, cuts), 4, repeat=False)
            found = distributed.create_multi_node_evaluator(kind(batches, Measuring()), comm)()
            statistics = {k: np.asarray(v).tolist() for k, v in found.items() if "." in k}
            assert statistics == of_the_whole("main/")
            assert found["main/ranks.auc"] == close(sk.roc_auc_score(np.eye(3)[T], Y))
            assert (found["main/classes"].count, found["main/classes.f1"]) == (60, close(F1))


@pytest.mark.slow
@on_ranks(3)
def test_the_aggregator_and_early_stopping_merge_them(comm):
    examples = shard(comm, [2, 42])
    batches = C.iterators.SerialIterator(examples, len(examples) // 2)
    updater = training.StandardUpdater(batches, C.optimizers.SGD().setup(model := Measuring()))
    stop = MultiNodeEarlyStoppingTrigger(comm, monitor="main/classes.f1", patience=1)
    trainer = training.Trainer(updater, stop, f"out{comm.rank}")
    trainer.extend(E.Evaluator(C.iterators.SerialIterator(examples, 4, repeat=False), model))
    trainer.extend(ObservationAggregator(comm))
    trainer.extend(log := E.LogReport())
    trainer.run()
    expected = of_the_whole("main/") | of_the_whole("validation/main/")
    assert {key: value for key, value in log.log[0].items() if "/" in key} == expected
    assert (updater.epoch, stop.best) == (2, close(F1))
