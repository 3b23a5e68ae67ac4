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
    """Returns the module ``pytest``, which the marks need, or raises ImportError."""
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
    """Gives a ``test`` that takes long the mark ``slow``."""
    return _marked(test, "slow", None)


def multi_gpu(gpu_num: int) -> Callable[[Any], Any]:
    """Returns a decorator that gives a test the mark ``gpu``, for ``gpu_num`` GPUs.

    The test is skipped if there are fewer, or if ``$CHAINER_TEST_GPU_LIMIT`` allows fewer.
    """
    is_over = 0 <= int(os.environ.get("CHAINER_TEST_GPU_LIMIT", "-1")) < gpu_num
    missing = f"needs {gpu_num} GPUs" if is_over else _cupy.missing(gpu_num - 1)
    return lambda test: _marked(test, "gpu", missing)


def gpu(test: Any) -> Any:
    """Gives a ``test`` the mark ``gpu``, and skips it where there is none. See `multi_gpu`."""
    return multi_gpu(1)(test)


def cudnn(test: Any) -> Any:
    """Gives a ``test`` the mark ``cudnn``, and always skips it, since cuDNN is not used."""
    return _marked(test, "cudnn", "needs cuDNN")


def ideep(test: Any) -> Any:
    """Gives a ``test`` the mark ``ideep``, and always skips it, since iDeep is not used."""
    return _marked(test, "ideep", "needs iDeep")


def chainerx(test: Any) -> Any:
    """Gives a ``test`` the mark ``chainerx``, and always skips it, since there is no ChainerX."""
    return _marked(test, "chainerx", "needs ChainerX")


__getattr__ = _lazy.with_fallback(__name__)
