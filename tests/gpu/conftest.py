"""The GPU that these tests run on: the stand-in for ``-m cuda``, and a real one for ``-m gpu``."""

import contextlib
import sys

import pytest

import chainerlite

collect_ignore = ["offline"]  # it imports CuPy, which a plain run of the tests does not need


@pytest.fixture
def stand_in(monkeypatch):
    from tests.gpu.offline import special, stand_in

    monkeypatch.setitem(sys.modules, "cupy", stand_in)
    monkeypatch.setitem(sys.modules, "cupyx.scipy.special", special)
    stand_in.counts.clear()
    stand_in.launches.clear()
    with stand_in.Device(0):
        yield stand_in


@pytest.fixture(
    params=[
        pytest.param("stand-in", marks=pytest.mark.cuda),
        pytest.param("real", marks=pytest.mark.gpu),
    ]
)
def gpu(request):
    """The last GPU. The first is the current one, so that forgetting to switch shows."""
    if request.param == "stand-in":
        request.getfixturevalue("stand_in")
    chainerlite.cuda.check_cuda_available()  # a failure, since a skip would look like a pass
    with chainerlite.using_device(0):
        yield chainerlite.get_device(chainerlite.cuda.cupy.cuda.runtime.getDeviceCount() - 1)


@pytest.fixture
def no_waiting(gpu):
    """A block that must not wait for the device. Only the stand-in can tell."""
    counts = getattr(gpu.xp, "counts", {"waits": 0})

    @contextlib.contextmanager
    def block():
        before = counts["waits"]
        yield
        assert counts["waits"] == before, "it waited for the device"

    return block
