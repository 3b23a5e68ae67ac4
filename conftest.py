"""Settings for the tests and for the examples in docstrings and docs."""

import gc
import importlib
import os
import shutil
import signal
import sys

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

import chainerlite
from chainerlite._io.optional import is_installed
from chainerlite._kernels import native

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=100,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")
pytest.register_assert_rewrite("tests")  # so that a helper's assertion shows its values too

# These import tools that only their own tox environments install.
collect_ignore = ["docs/conf.py", "tests/install/__main__.py"]
if sys.platform == "win32":  # where the mpich package has no build
    collect_ignore.append("docs/distributed.md")
if not is_installed("onnx"):
    collect_ignore.append("chainerlite/onnx")


_WRITE_NO_FILE = "test_table.py", "test_extremes.py"  # and have thousands of tests


def pytest_configure(config):
    # A shell starts a job in the background with SIGINT ignored, and some tests send one.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    # doctest finds a public object in the package that exports it, once that has loaded it.
    for stub in config.rootpath.glob("chainerlite/**/__init__.pyi"):
        package = importlib.import_module(".".join(stub.relative_to(config.rootpath).parts[:-1]))
        for name in package.__all__:
            getattr(package, name)


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """Keeps Python's cycle collector from walking thousands of tests again and again."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_setupnodes():
    """Gives each worker one thread, in the BLAS library and in the C kernels alike."""
    os.environ.setdefault("OMP_NUM_THREADS", "1")


def pytest_report_header():
    return f"kernels: {native.selected}, of {', '.join(native.available())}; NumPy {np.__version__}"


@pytest.fixture(autouse=True)
def _seeded_in_a_scratch_folder(request):
    np.random.seed(0)
    if request.path.name not in _WRITE_NO_FILE:
        request.getfixturevalue("monkeypatch").chdir(request.getfixturevalue("tmp_path"))
    if request.path.suffix == ".md":
        shutil.copy(request.config.rootpath / "examples/models/low_digits.nnp", ".")
    elif hasattr(request.node, "dtest"):  # the imports that the reference tells its readers of
        known = {"F": chainerlite.functions, "L": chainerlite.links, "chainer": chainerlite}
        request.node.dtest.globs.update(known, np=np)
