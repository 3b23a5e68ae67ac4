"""What transforms give is stacked into batches, read by workers and trained on."""

import multiprocessing

import numpy as np
import pytest
from numpy.testing import assert_equal
from scipy.sparse import coo_array, csr_array

from chainerlite import Variable, functions as F, links as L, optimizers, training
from chainerlite.dataset import concat_examples
from chainerlite.datasets import TransformDataset, TupleDataset
from chainerlite.iterators import MultiprocessIterator, SerialIterator
from chainerlite.transforms import ToTensor

X, T = np.float32([[1, 0, 0], [0, 0, 2], [0, 0, 0]]), np.int32([0, 1, 0])


def test_constant_variables_give_a_constant_variable():
    batch = concat_examples([ToTensor()({"x": x, "t": t}) for x, t in zip(X, T, strict=True)], -1)
    assert_equal({key: each.array for key, each in batch.items()}, {"x": X, "t": T})
    assert [(each.dtype, each.requires_grad) for each in batch.values()] == [
        (np.float32, False),
        (np.int32, False),
    ]


def test_gradients_flow_through_a_padded_batch_of_variables_and_arrays():
    short, long = Variable(np.float32([1])), Variable(np.float64([2, 3]))
    batch = concat_examples([short, np.float32([4]), long], padding=-1)
    F.sum(batch * batch).backward()
    assert_equal(batch.array, [[1, -1], [4, -1], [2, 3]])
    assert_equal((short.grad, long.grad), ([2], [4, 6]))
    with pytest.raises(ValueError, match=r"one shape for the examples, got \[\(1,\), \(2,\)\]"):
        concat_examples([short, long])


@pytest.mark.parametrize("x", [X, X[:, None], np.stack([X, 0 * X, X.T])[:, None]], ids=np.ndim)
def test_sparse_examples_give_a_sparse_batch_with_one_more_axis(x):
    sparse, t = concat_examples([(ToTensor.to_sparse(each), 1) for each in x], device=-1)
    assert (type(sparse), sparse.dtype) == (coo_array, np.float32)
    assert_equal((sparse.toarray(), t), (x, [1, 1, 1]))


def test_sparse_examples_are_padded_only_with_zeros():
    examples = [csr_array(X[:1]), csr_array(X[:2, :2])]
    expected = concat_examples([X[:1], X[:2, :2]], padding=0)
    assert_equal(concat_examples(examples, padding=0).toarray(), expected)
    for padding in None, -1:
        with pytest.raises(ValueError, match=r"got \[\(1, 3\), \(2, 2\)\].*padding=0"):
            concat_examples(examples, padding=padding)


@pytest.mark.parametrize("order", [1, -1])
def test_a_mix_of_sparse_and_dense_examples_is_dense(order):
    x = np.float32([[0, 0, 0, 1], [1, 2, 3, 4]])[::order]
    examples = ToTensor(sparse="smallest")(list(x))
    assert {type(each) for each in examples} == {coo_array, Variable}
    assert_equal(concat_examples(examples).array, x)


def test_spawned_workers_get_the_transform_and_send_back_what_it_gives(monkeypatch):
    spawning = multiprocessing.get_context("spawn")
    monkeypatch.setattr("chainerlite.iterators._workers.start_context", lambda: spawning)
    data = TransformDataset(TupleDataset(X, T), ToTensor(dtype="f8") + ToTensor(sparse=True))
    with MultiprocessIterator(data, 3, shuffle=False, n_processes=1) as iterator:
        x, t = concat_examples(next(iterator))
    assert_equal((x.toarray(), t.array), (X, T))
    assert x.dtype == t.dtype == np.float64


def test_a_trainer_takes_the_same_steps_with_to_tensor_as_without():
    results = []
    for data in TupleDataset(X, T), TransformDataset(TupleDataset(X, T), ToTensor()):
        np.random.seed(0)
        model = L.Classifier(L.Linear(3, 2))
        updater = training.StandardUpdater(SerialIterator(data, 2), optimizers.SGD().setup(model))
        trainer = training.Trainer(updater, (2, "epoch"))
        trainer.extend(training.extensions.Evaluator(SerialIterator(data, 3, False), model))
        trainer.run()
        results.append((model.predictor.W.array, trainer.observation["validation/main/loss"]))
    assert_equal(*results)
