"""Several ranks take the steps of one process that has all their batches."""

import copy
import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import chainerlite
from chainerlite import distributed, functions as F, links as L, optimizer_hooks, optimizers
from chainerlite.dataset import concat_examples
from tests.distributed.launching import on_ranks
from tests.distributed.models import examples, network, trained, weights


def expect_the_same_on_all(comm, model):
    for theirs in comm.allgather(ours := weights(model)):
        assert_array_equal(theirs, ours)


@on_ranks(2)
def test_two_ranks_give_the_weights_of_twice_the_batch(comm):
    tolerances = {np.float16: 5e-3, np.float32: 1e-6, np.float64: 1e-14}
    kinds = (False, False), (True, False), (False, True)
    for (lazy, by_hand), (dtype, tolerance) in itertools.product(kinds, tolerances.items()):
        model, alone = (trained(each, lazy, dtype, by_hand) for each in (comm, None))
        assert weights(model).dtype == dtype
        assert_allclose(weights(model), weights(alone), rtol=0, atol=tolerance)
        expect_the_same_on_all(comm, model)


class Branches(chainerlite.ChainList):
    def __init__(self):
        super().__init__(L.Linear(1), L.Linear(1), L.Linear(1), L.Linear(2, 1))

    def forward(self, branches):
        return sum(F.sum(self[i](np.ones((1, 2), np.float32)) ** 2) for i in branches)


@pytest.mark.slow
@on_ranks(2)
def test_a_layer_that_only_some_ranks_use(comm):
    """Both create the first layer, at different moments. Only rank 1 has the second."""
    for scale in None, 64:
        model = Branches()
        optimizer = distributed.create_multi_node_optimizer(optimizers.SGD(0.1).setup(model), comm)
        if scale:
            optimizer.loss_scaling(scale=scale)
        optimizer.lr = 0
        optimizer.update(model, [1, 0] if comm.rank else [0])
        expect_the_same_on_all(comm, model)
        for layer, share in (model[0], 1), (model[1], 0.5), (model[3], 0):
            assert_allclose(layer.W.grad, share * 2 * layer.W.array.sum(), rtol=1e-6)
        assert model[2].W.array is None
    model.cleargrads()
    model[0].b.grad = np.ones(1, np.float32) if comm.rank else None
    comm.multi_node_mean_grad(model)
    assert (model[0].b.grad, model[0].W.grad) == (0.5, None)
    comm.multi_node_mean_grad(model, zero_fill=True)
    assert_array_equal(model[0].W.grad, [[0, 0]])


@pytest.mark.slow
@on_ranks(2)
def test_the_ranks_never_drift_apart(comm):
    x, t = concat_examples(examples(8)[comm.rank :: 2])

    def set_up(model):
        return distributed.create_multi_node_optimizer(optimizers.Adam(), comm).setup(model)

    optimizer = set_up(model := network())
    optimizer.add_hook(optimizer_hooks.GradientNoise(0.3))
    for _ in range(3):
        optimizer.update(model, x, t)
    expect_the_same_on_all(comm, model)
    assert copy.deepcopy(optimizer).t == 3

    # Gradients that were taken at different weights are not used.
    optimizer = set_up(model := network(lazy=True))
    model(x, t).backward()
    first = comm.bcast(weights(model))
    optimizer.update()
    assert optimizer.t == 0
    assert_array_equal(weights(model), first)

    # Rank 0 alone loads weights, into layers that have no shape yet.
    model = L.Classifier(chainerlite.Sequential(L.Linear(4), L.BatchNormalization(axis=0)))
    optimizer = set_up(model)
    if comm.rank == 0:
        model(x, t)
        model.predictor[1].gamma.array[...] = 3
    optimizer.update(model, x, t)
    expect_the_same_on_all(comm, model)
    norm = model.predictor[1]
    means = comm.allgather(norm.avg_mean)
    assert not np.allclose(*means)
    distributed.extensions.AllreducePersistent(model, comm)()
    assert_allclose(norm.avg_mean, np.mean(means, 0), rtol=1e-6)

    # An overflow on one rank makes both skip the step.
    optimizer = set_up(model := network())
    optimizer.loss_scaling()
    before = weights(model)
    with pytest.warns(UserWarning, match="is not finite"):
        optimizer.update(lambda: model(x, t) * (np.nan if comm.rank else 1))
    assert_array_equal(weights(model), before)

    optimizer.t += comm.rank
    with pytest.raises(RuntimeError, match=r"at the same step, got \[1, 2\]"):
        optimizer.update(model, x, t)


@on_ranks(2)
def test_a_step_sums_one_buffer(comm):
    sizes = []

    class Counting(type(comm.mpi_comm)):
        def Allreduce(self, source, buffer):
            sizes.append(buffer.size)
            super().Allreduce(source, buffer)

    model = trained(distributed.create_communicator("flat", Counting(comm.mpi_comm)), True, "f")
    assert len(sizes) == 6
    assert min(sizes) >= model.count_params()
