"""These tests exist only where the real Chainer is installed, and then run under ``-m chainer``."""

import importlib.util
import warnings

import numpy as np
import pytest

if importlib.util.find_spec("chainer") is None:
    collect_ignore_glob = ["*.py"]
else:
    with warnings.catch_warnings(action="ignore"):
        import chainer  # noqa: F401


def pytest_itemcollected(item):
    item.add_marker("chainer")


@pytest.fixture(autouse=True)
def _names_that_chainer_needs(monkeypatch):
    for kind in bool, int, float:
        monkeypatch.setitem(vars(np), kind.__name__, kind)
