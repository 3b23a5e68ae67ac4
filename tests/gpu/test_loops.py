"""Meters, nested batches and ToTensor on a GPU."""

import collections
import copy
import pickle
import sys

import numpy as np
import pytest
import scipy.sparse

from chainerlite import Variable, functions as F
from chainerlite.dataset import concat_examples, concatenate, send_to_device
from chainerlite.iterators import ForeverDataIterator
from chainerlite.meters import AverageMeter, Meter
from chainerlite.testing import assert_allclose
from chainerlite.transforms import ToTensor
from tests.programs.custom_loop import run

X = np.float32([[1, 0, 0], [0, 0, 2]])


@pytest.fixture
def sparse(gpu, monkeypatch):
    """``cupyx.scipy.sparse``, or its stand-in."""
    if "stand-in" in gpu.xp.__version__:
        from tests.gpu.offline import sparse

        monkeypatch.setitem(sys.modules, "cupyx.scipy.sparse", sparse)
    else:
        from cupyx.scipy import sparse
    return sparse


def test_a_meter_copies_a_value_and_waits_only_when_it_is_read(gpu, no_waiting):
    value, n = gpu.send([np.array(0.5, np.float16), np.array(3)])
    mean, latest = AverageMeter("x", ":.2f"), Meter("n", ":d")
    with no_waiting():
        mean.update(2.5)
        mean.update(Variable(value), n)
        latest.update(n)
    with gpu.create_context():
        value.fill(9)
    assert (str(mean), mean.count, type(mean.val), str(latest)) == (
        "x 0.50 (1.00)",
        4,
        float,
        "n 3",
    )


def test_a_nest_moves_there_and_back_and_the_callers_variable_stays(gpu, no_waiting):
    x, names = Variable(X), np.array(["a"])
    nest = collections.defaultdict(list, arrays=(X, [x]), names=names)
    with no_waiting():
        moved = next(ForeverDataIterator([nest], f"cuda:{int(gpu)}"))
    array, (variable,) = moved["arrays"]
    assert gpu.is_array_supported(array)
    assert (variable.device, x.device, moved["other"]) == (gpu, -1, [])
    assert moved["names"] is names
    F.sum(variable).backward()
    np.testing.assert_equal(x.grad, np.ones_like(X))
    np.testing.assert_equal(send_to_device(moved, "cpu")["arrays"][0], X)


def test_batches_are_joined_and_stacked_where_they_are(gpu, no_waiting):
    x = gpu.send(X)
    with no_waiting():
        array, variable = concatenate([(x, Variable(x)), (x, x)])
        padded = concat_examples([Variable(x[0]), Variable(x[1, :2])], padding=7)
        sent = concat_examples(ToTensor("cpu")(list(X)), gpu)
    for result, expected in (array, [*X, *X]), (variable.array, [*X, *X]), (sent.array, X):
        assert gpu.is_array_supported(result)
        assert_allclose(result, expected)
    assert_allclose(padded.array, [[1, 0, 0], [0, 0, 7]])
    with pytest.raises(TypeError, match="concatenate: needs all inputs on one device"):
        concatenate([x, X])


def test_with_a_gpu_no_device_means_in_place(gpu):
    assert ToTensor().settings == {}
    assert copy.copy(ToTensor()) == ToTensor() != ToTensor("cpu")
    assert ToTensor("cuda") == ToTensor(0)
    assert pickle.loads(pickle.dumps(ToTensor(gpu))) == ToTensor(f"cuda:{int(gpu)}")
    assert [y.device for y in ToTensor(dtype="f8")([X, gpu.send(X)])] == [-1, gpu]


def test_to_tensor_moves_without_waiting_and_gradients_come_back(gpu, no_waiting):
    x = Variable(X)
    with no_waiting():
        y, constant = ToTensor(gpu, np.float64)([x, 0.1])
    assert (y.device, y.dtype, constant.device, constant.item()) == (gpu, np.float64, gpu, 0.1)
    F.sum(y * y).backward()
    np.testing.assert_equal(x.grad, 2 * X)
    np.testing.assert_equal(ToTensor("cpu").apply_to(list(gpu.send(X))).array, X)


@pytest.mark.parametrize("x", [X, X[0]], ids=np.ndim)
def test_a_sparse_result_is_cupys_and_can_come_back(gpu, sparse, x):
    for result in (
        ToTensor(gpu, sparse=True)(x),
        ToTensor.to_sparse(gpu.send(x)),
        send_to_device(scipy.sparse.coo_array(x), gpu),
    ):
        assert isinstance(result, sparse.coo_array)
        assert gpu.is_array_supported(result.data)
        assert ToTensor()(result) is result
        assert_allclose(ToTensor(sparse=False)(result).array, x)
        back = ToTensor("cpu")(result)
        assert isinstance(back, scipy.sparse.coo_array)
        np.testing.assert_equal(back.toarray(), x)


def test_sparse_vectors_are_stacked_and_joined(gpu, sparse):
    batch = concat_examples(ToTensor(gpu, sparse=True)(list(X)))
    joined = concatenate([batch, batch])
    assert isinstance(joined, sparse.coo_array)
    assert_allclose(ToTensor(sparse=False)(joined).array, [*X, *X])
    with pytest.raises(ValueError, match=r"concat_examples: .* at most two axes, got 3"):
        concat_examples([batch, batch])


def test_smallest_counts_on_the_gpu(gpu, sparse):
    few, many, integers = gpu.send([np.eye(9, dtype="f"), X, np.eye(99, dtype="i")])
    kinds = list(map(type, ToTensor(sparse="smallest")([few, many, integers])))
    assert kinds == [sparse.coo_array, Variable, Variable]


def test_what_cupy_cannot_hold_sparsely_is_refused(gpu):
    for mode in True, "smallest":
        with pytest.raises(ValueError, match=r"ToTensor: .* GPU needs at most two axes, got 3"):
            ToTensor(gpu, sparse=mode)(np.zeros((2, 2, 2), np.float32))
    with pytest.raises(TypeError, match=f"on {gpu} cannot hold int32"):
        ToTensor.to_sparse(X, gpu, np.int32)


def test_the_example_gives_about_the_hosts_accuracy(gpu, monkeypatch):
    host, device = (
        run(monkeypatch, f"on{each}", f"--epoch 1 --device {each}")[1] for each in (-1, int(gpu))
    )
    assert device == pytest.approx(host, abs=0.1)
