"""The stand-in refuses what CuPy refuses, and counts the waits."""

import subprocess
import sys
import types

import numpy as np
import pytest

import chainerlite

pytestmark = pytest.mark.cuda

HOST = np.arange(6, dtype="f").reshape(2, 3)


@pytest.mark.parametrize(
    ("use", "error"),
    [
        (lambda xp, a: np.asarray(a), TypeError),
        (lambda xp, a: np.array([a, a]), TypeError),
        (lambda xp, a: HOST.copy().__setitem__(..., a), TypeError),
        (lambda xp, a: xp.add(a, a, where=True), TypeError),
        (lambda xp, a: xp.sum(a, where=True), TypeError),
        (lambda xp, a: a.max(initial=0), TypeError),
        (lambda xp, a: xp.take(a, 0, mode="clip"), TypeError),
        (lambda xp, a: range(a[0, 0]), TypeError),
        (lambda xp, a: hash(a), TypeError),
        (lambda xp, a: xp.errstate, AttributeError),
        (lambda xp, a: a.flags.writeable, AttributeError),
        (lambda xp, a: xp.maximum.reduceat(a, [0]), NotImplementedError),
    ],
)
def test_both_refuse(stand_in, use, error):
    cupy = stand_in.real
    # A real array can be laid over host memory. That is enough for views and argument checks.
    memory = cupy.cuda.UnownedMemory(HOST.ctypes.data, HOST.nbytes, HOST, 0)
    real = cupy.ndarray(HOST.shape, HOST.dtype, cupy.cuda.MemoryPointer(memory, 0))
    for xp, array in (cupy, real), (stand_in, stand_in.asarray(HOST)):
        with pytest.raises(error):
            use(xp, array)


@pytest.mark.parametrize(
    "use", [lambda a: a + HOST, lambda a: HOST * a, lambda a: a * np.array(2.0), lambda a: a @ [1]]
)
def test_host_operands_are_refused(stand_in, use):
    with pytest.raises(TypeError):
        use(stand_in.asarray(HOST))


def test_work_on_a_gpu_that_is_not_current_is_refused(stand_in):
    array = stand_in.asarray(HOST)
    with stand_in.Device(1):
        assert array.T[0].reshape(1, 2).device.id == 0
        with pytest.raises(ValueError, match="on GPU 0, the current is 1"):
            array + 1


@pytest.mark.parametrize(
    "use",
    [lambda a: a.get(), lambda a: a[a > 1], lambda a: float(a.sum()), lambda a: not a.any(), repr],
)
def test_waits_are_counted(stand_in, use):
    use(stand_in.asarray(HOST))
    assert stand_in.counts["waits"] == 1


def test_the_real_cupy_with_no_gpu_is_reported_as_such(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    code = "import chainerlite as c; print(c.cuda.available); c.links.Linear(1).to_gpu()"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.stdout == "False\n"
    assert "RuntimeError: to_gpu: needs an NVIDIA GPU and its driver" in done.stderr


@pytest.mark.parametrize(
    ("use", "error"),
    [
        (lambda xp, a: xp.add.at(a.astype("int16"), 0, 1), TypeError),
        (lambda xp, a: xp.pad(a, 1, "median"), ValueError),
        (lambda xp, a: a.dot(a.T, out=xp.empty((2, 4), "f")[:, :2]), ValueError),
    ],
)
def test_it_refuses_what_cupy_does_only_once_it_has_a_device(stand_in, use, error):
    with pytest.raises(error):
        use(stand_in, stand_in.asarray(HOST))


def test_it_computes_as_a_device_does(stand_in):
    x = stand_in.asarray(np.float32([1e-30, 3e38, -1e20]))
    assert (x * 1e-10).get()[0] == 0
    assert x.astype("int32").get().tolist() == [0, 2**31 - 1, -(2**31)]
    assert (x % 0.25).get()[1] == -np.inf
    assert np.isnan(stand_in.linalg.inv(stand_in.zeros((2, 2))).get()).all()
    drawn = [np.random.seed(0) or float(stand_in.random.rand()) for _ in range(2)]
    assert drawn[0] != drawn[1]


def test_a_view_knows_its_base(stand_in):
    x = stand_in.zeros(6)
    assert x.base is None and x[1:].reshape(5, 1).T.base is x


def test_arrays_are_told_apart_while_another_thread_imports_cupy(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", types.ModuleType("cupy"))
    assert chainerlite.dataset.concat_examples([1.0, 2.0]).tolist() == [1, 2]
