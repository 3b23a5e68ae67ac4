import numpy as np
import pytest

from chainerlite import datasets, iterators, links as L, optimizers, training


@pytest.fixture
def dataset():
    x = np.random.randn(40, 3).astype(np.float32)
    return datasets.TupleDataset(x, x.argmax(1).astype(np.int32))


@pytest.fixture
def make_trainer(dataset):
    """Returns a maker of trainers that take ten iterations an epoch."""

    def make(stop=(2, "epoch"), **options):
        optimizer = optimizers.Adam(0.1).setup(L.Classifier(L.Linear(3, 3, initialW=0)))
        iterator = iterators.SerialIterator(dataset, 4, shuffle=False)
        return training.Trainer(training.StandardUpdater(iterator, optimizer, **options), stop)

    return make
