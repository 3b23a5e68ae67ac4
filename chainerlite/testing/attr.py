"""Marks for tests, which ``pytest -m`` selects by. A test that needs what is absent is skipped."""

from __future__ import annotations

import os
import unittest
from collections.abc import Callable
from typing import Any

from chainerlite import _lazy
from chainerlite._io.optional import needing
from chainerlite.backend import _cupy

__all__ = ["chainerx", "check_available", "cudnn", "gpu", "ideep", "multi_gpu", "slow"]


def check_available() -> Any:
    """Returns pytest, or raises ImportError."""
    with needing("testing.attr", "pytest"):
        import pytest
    return pytest


def _dummy_callable(*args: Any, **kwargs: Any) -> None:
    """ChainerCV imports this where there is no pytest."""
    check_available()


def _marked(test: Any, mark: str, missing: str | None) -> Any:
    test = getattr(check_available().mark, mark)(test)
    return test if missing is None else unittest.skip(missing)(test)


def slow(test: Any) -> Any:
    """Marks a ``test`` that takes long."""
    return _marked(test, "slow", None)


def multi_gpu(gpu_num: int) -> Callable[[Any], Any]:
    """Returns the mark of a test for ``gpu_num`` GPUs, within ``$CHAINER_TEST_GPU_LIMIT``."""
    is_over = 0 <= int(os.environ.get("CHAINER_TEST_GPU_LIMIT", "-1")) < gpu_num
    missing = f"needs {gpu_num} GPUs" if is_over else _cupy.missing(gpu_num - 1)
    return lambda test: _marked(test, "gpu", missing)


def gpu(test: Any) -> Any:
    """Marks a ``test`` that needs a GPU."""
    return multi_gpu(1)(test)


def cudnn(test: Any) -> Any:
    """Marks a ``test`` that needs cuDNN."""
    return _marked(test, "cudnn", "needs cuDNN")


def ideep(test: Any) -> Any:
    """Marks a ``test`` that needs iDeep."""
    return _marked(test, "ideep", "needs iDeep")


def chainerx(test: Any) -> Any:
    """Marks a ``test`` that needs ChainerX."""
    return _marked(test, "chainerx", "needs ChainerX")


__getattr__ = _lazy.with_fallback(__name__)
