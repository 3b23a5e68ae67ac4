"""Devices and converters on the host, and what asking for a GPU says where there is none."""

import sys
import types

import numpy as np
import pytest

import chainerlite
from chainerlite import (
    Variable,
    backend,
    cuda,
    dataset,
    iterators,
    links as L,
    optimizers,
    training,
)
from chainerlite.backend import _cupy

X = np.ones((2, 3), np.float32)


def updater(**options):
    optimizer = optimizers.SGD().setup(L.Linear(3, 1))
    return training.StandardUpdater(iterators.SerialIterator(X, 2), optimizer, **options)


ASKING = {
    "get_device": lambda: chainerlite.get_device("@cupy:0"),
    "using_device": lambda: chainerlite.using_device(0),
    "to_gpu": lambda: L.Linear(1).to_gpu(),
    "to_device": lambda: Variable(X).to_device(0),
    "get_device_from_id": lambda: cuda.get_device_from_id(0).use(),
    "check_cuda_available": cuda.check_cuda_available,
    "cuda.elementwise": lambda: cuda.elementwise("T x", "T y", "y = x", "copy"),
    "concat_examples": lambda: dataset.concat_examples(X, 0),
    "StandardUpdater": lambda: updater(device=0),
    "Evaluator": lambda: training.extensions.Evaluator([], L.Linear(1), device=0),
}


@pytest.fixture
def no_cupy(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    monkeypatch.setattr(_cupy, "_import", _cupy._import.__wrapped__)


@pytest.mark.parametrize("call", ASKING)
def test_without_cupy_asking_for_a_gpu_says_how_to_install_it(no_cupy, call):
    with pytest.raises(RuntimeError, match=f"^{call}: needs CuPy, .*pip install"):
        ASKING[call]()


@pytest.mark.parametrize("call", ASKING)
def test_without_a_driver_asking_for_a_gpu_says_so(monkeypatch, call):
    def count():
        raise RuntimeError("cudaErrorInsufficientDriver")

    cupy = types.ModuleType("cupy")
    cupy.ndarray = type("ndarray", (), {})
    cupy.cuda = types.SimpleNamespace(runtime=types.SimpleNamespace(getDeviceCount=count))
    monkeypatch.setitem(sys.modules, "cupy", cupy)
    assert not cuda.available
    with pytest.raises(RuntimeError, match=f"^{call}: .*its driver.*InsufficientDriver"):
        ASKING[call]()


def test_scripts_written_for_either_device_run_without_cupy(no_cupy):
    assert not cuda.available
    assert not isinstance(X, cuda.ndarray)
    assert cuda.get_array_module(X) is np is not cuda.cupy
    assert cuda.to_cpu(X) is X
    assert not hasattr(cuda.cupy, "random")
    for device in (
        cuda.get_device_from_id(-1),
        cuda.get_device_from_array(X),
        cuda.get_device(X, -1),
    ):
        with device as entered:
            entered.use()
            assert (entered, entered.id) == (cuda.DummyDevice, -1)
    for use in lambda: cuda.cupy.zeros(1), lambda: cuda.Device(0), lambda: cuda.Stream.null:
        with pytest.raises((AttributeError, RuntimeError), match="needs CuPy"):
            use()


@pytest.mark.parametrize(
    "spec", [-1, -2, np.int32(-1), "-1", "@numpy", " @NumPy", cuda.DummyDevice]
)
def test_the_ways_to_name_the_cpu(spec):
    device = chainerlite.get_device(spec)
    assert isinstance(device, backend.CpuDevice)
    assert (device.xp, str(device), int(device)) == (np, "@numpy", -1)
    assert device == backend.CpuDevice() == Variable(X).device == L.Linear(1).to_device(spec).device


@pytest.mark.parametrize("spec", ["cuda:0", "@cupy", "", None, 0.0, True])
def test_a_wrong_name_gets_the_right_ones(spec):
    kind = ValueError if isinstance(spec, str) else TypeError
    with pytest.raises(kind, match=r"get_device: device must be -1 or '@numpy' .*'@cupy:0'"):
        chainerlite.get_device(spec)


def test_an_updaters_device_serves_scripts_that_expect_a_number():
    device = updater(device=-1).device
    assert device == -1 and device < 0 and not device >= 0
    assert (f"{device:d} {device}", ["gpu", "cpu"][device]) == ("-1 @numpy", "cpu")
    assert device.send(X) is X
    assert updater().device is None


def test_attributes_that_scripts_name_after_devices_stay_their_own():
    link, x = L.LSTM(2), Variable(X)
    link.device = link._device = link._gpu = x.device = "mine"
    link.to_device(-1)(x)
    x.grad = X
    assert (link.device, link._device, link._gpu, x.device) == ("mine",) * 4
    assert link.xp is x.xp is np


def test_a_decorated_converter_keeps_its_keywords():
    convert = dataset.converter()(lambda examples, device=None: (examples, device.name))
    assert convert(examples=1, device=-1) == (1, "@numpy")


def test_sending_takes_arrays_and_not_variables():
    assert backend.CpuDevice().send((np.float32(2), None)) == (np.array(2), None)
    with pytest.raises(TypeError, match=r"got Variable; pass its \.array"):
        dataset.to_device(-1, Variable(X))


@pytest.mark.parametrize(
    ("decorate", "device", "expected"),
    [(False, "@numpy", int), (True, -1, backend.CpuDevice), (True, None, type(None))],
)
def test_a_decorated_converter_gets_a_device_and_a_plain_one_a_number(decorate, device, expected):
    seen = []

    def convert(batch, device):
        seen.append(type(device))
        return np.array(batch)

    convert = dataset.converter()(convert) if decorate else convert
    updater(converter=convert, device=device, loss_func=lambda x: Variable(x).mean()).update()
    training.extensions.Evaluator([X], L.Linear(1), convert, device)()
    assert seen == [expected] * 2


def test_memoize_remembers_by_the_arguments(no_cupy):
    fresh = cuda.memoize(for_each_device=True)(lambda size: [size])
    assert fresh(1) is fresh(1) is not fresh(2)
