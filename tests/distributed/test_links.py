"""Normalization over the examples of all the ranks, and iterators that agree."""

import numpy as np
import pytest

from chainerlite import Variable, distributed, functions as F, iterators, links as L, serializers
from tests.distributed.launching import on_ranks

X, WEIGHTS = np.random.default_rng(0).normal(size=(2, 5, 3, 2)).astype("f")


def through(link, part):
    y = link(x := Variable(X[part]))
    link.cleargrads()
    F.sum(y * WEIGHTS[part]).backward()
    return y.array, x.grad


@on_ranks(2)
def test_uneven_batches_are_normalized_as_one(comm):
    alone, part = L.BatchNormalization(3, initial_gamma=2), [slice(1), slice(1, 5)][comm.rank]
    together = distributed.links.create_mnbn_model(alone, comm)
    assert type(together) is distributed.links.MultiNodeBatchNormalization
    for found, whole in zip(through(together, part), through(alone, slice(5)), strict=True):
        np.testing.assert_allclose(found, whole[part], atol=1e-5)
    np.testing.assert_allclose(together.avg_var, alone.avg_var, 1e-5)
    np.testing.assert_allclose(comm.allreduce(together.gamma.grad), alone.gamma.grad, 1e-4)


@on_ranks(2)
def test_a_generic_evaluator_leaves_the_averages_of_batch_normalization_alone(comm):
    batches = iterators.SerialIterator(np.ones((4, 3), np.float32), 2, repeat=False)
    link = L.BatchNormalization(3)
    distributed.extensions.GenericMultiNodeEvaluator(comm, batches, link)()
    assert link.avg_mean.tolist() == [0, 0, 0]


@on_ranks(2)
def test_every_rank_gets_the_same_batches(comm):
    makers = distributed.iterators
    for make in makers.create_multi_node_iterator, makers.create_synchronized_iterator:
        batches = make(iterators.SerialIterator(range(20), 8, repeat=False), comm)
        seen = [each for batch in batches for each in batch]
        assert seen != sorted(seen) == list(range(20))
        assert (comm.bcast_obj(seen), batches.epoch) == (seen, 1)


@on_ranks(2)
def test_an_order_of_the_users_is_never_replaced_by_a_shuffle(comm):
    def make():
        return iterators.SerialIterator(range(3), 3, order_sampler=lambda order, _: [2, 2, 0])

    with pytest.raises(ValueError, match="create_multi_node_iterator keeps that order"):
        distributed.iterators.create_synchronized_iterator(make(), comm)
    assert next(distributed.iterators.create_multi_node_iterator(make(), comm)) == [2, 2, 0]


@on_ranks(2)
def test_a_shared_iterator_resumes(comm):
    def make():
        reader = iterators.SerialIterator(range(20), 8)
        return distributed.iterators.create_multi_node_iterator(reader, comm, 1)

    next(batches := make())
    serializers.save_npz(path := f"rank{comm.rank}.npz", batches)
    serializers.load_npz(path, resumed := make())
    assert (resumed.epoch_detail, next(resumed)) == (0.4, next(batches))
