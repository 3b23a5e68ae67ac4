"""A small network and its data, trained by one rank or by several."""

import numpy as np

import chainerlite
from chainerlite import (
    datasets,
    distributed,
    functions as F,
    iterators,
    links as L,
    optimizer_hooks,
    optimizers,
    training,
)
from chainerlite.dataset import concat_examples


def examples(size, dtype=np.float32):
    x = np.random.RandomState(7).randn(size, 4).astype(dtype)
    return datasets.TupleDataset(x, x.argmax(1).astype(np.int32))


def network(lazy=False):
    layers = L.Linear(None if lazy else 4, 5), F.tanh, L.Linear(None if lazy else 5, 4)
    return L.Classifier(chainerlite.Sequential(*layers))


def weights(model):
    return np.concatenate([chainerlite.cuda.to_cpu(p.array).ravel() for p in model.params(False)])


def trained(comm, lazy, dtype, by_hand=False, device=None):
    """With no communicator, it is one process with twice the batch."""
    rank, size = (comm.rank, comm.size) if comm else (0, 1)
    np.random.seed(rank)
    with chainerlite.using_config("dtype", dtype):
        model, optimizer = network(lazy), optimizers.MomentumSGD(0.3)
        if comm:
            optimizer = distributed.create_multi_node_optimizer(optimizer, comm)
        optimizer.setup(model).add_hook(optimizer_hooks.GradientClipping(0.2))
        optimizer.lr = 0.1
        batches = iterators.SerialIterator(examples(24, dtype)[rank::size], 8 // size, True, False)
        updater = training.StandardUpdater(batches, optimizer, device=device)
        for _ in range(6):
            if by_hand:
                model.cleargrads()
                model(*concat_examples(batches.next())).backward()
                optimizer.update()
            else:
                updater.update()
    assert optimizer.t == 6
    return model
