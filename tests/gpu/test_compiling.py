"""NVRTC compiles the source that each kernel is really launched with, for every dtype."""

import importlib
import pkgutil
import sys

import pytest

import chainerlite
from chainerlite import get_device
from chainerlite._kernels import cuda
from chainerlite._kernels.fusion import Fused
from tests.gpu import kernel_checks as checks
from tests.utils.packing_cases import DTYPES

pytestmark = pytest.mark.cuda

FOR_ANY_DTYPE = {"pack", "unpack", "add_to_moments"}


def declared_kernels():
    names = [each.name for each in pkgutil.walk_packages(chainerlite.__path__, "chainerlite.")]
    modules = [importlib.import_module(name) for name in names if not name.endswith("__main__")]
    found = [value for module in modules for value in vars(module).values()]
    return {each.name for each in found if isinstance(each, cuda.Kernel | Fused)}


def launches_for(stand_in, dtype):
    """Returns the first launch of each kernel that its checks make, by its name and its body."""
    found = {}
    for check in (
        checks.check_packing,
        checks.check_moments,
        *checks.OF_FLOATS * dtype.startswith("f"),
    ):
        check(get_device(0), dtype)
        for launch in stand_in.launches:
            name = launch.kernel.name.removeprefix("chainerlite_")
            found.setdefault((name, launch.kernel.operation), launch)
    return found


@pytest.mark.parametrize("dtype", DTYPES)
def test_every_kernel_compiles(stand_in, monkeypatch, dtype):
    from tests.gpu.offline.compiling import nvrtc

    launches = launches_for(stand_in, dtype)
    names = {name for name, _ in launches}
    expected = {*declared_kernels(), "formula"} if dtype.startswith("float") else FOR_ANY_DTYPE
    assert names == expected if dtype != "float64" else names < expected  # some leave it to CuPy
    widths = [True, False] if dtype == "float32" else [True]  # of the indexes: 32 bits, or 64
    sources = [launch.source(index32) for launch in launches.values() for index32 in widths]
    monkeypatch.setitem(sys.modules, "cupy", stand_in.real)  # whose compiler imports it
    for code in sources:
        for architecture in "sm_80", "sm_90":
            assert nvrtc(code, architecture).startswith(b"\x7fELF")


def test_a_mistake_that_only_one_dtype_shows_fails_to_compile():
    from tests.gpu.offline import compiling, host

    kernel = compiling.cupy.ElementwiseKernel("T x", "T y", "y = i ? x : 0.0f", "mixed")
    single, half = (host.prepare(kernel, [compiling.np.zeros(2, dtype)])[0] for dtype in "fe")
    assert compiling.nvrtc(single.source(), "sm_90")
    with pytest.raises(compiling.compiler.CompileException):
        compiling.nvrtc(half.source(), "sm_90")
