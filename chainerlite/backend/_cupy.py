"""Imports CuPy when a GPU is first asked for, and says what is missing if none can be used."""

from __future__ import annotations

import functools
import importlib
import sys
from typing import Any

INSTEAD = "without a GPU, use `chainerlite run --cpu`"


@functools.cache
def _import() -> Any:
    """Returns CuPy, or the error that importing it raised."""
    try:
        return importlib.import_module("cupy")
    except ImportError as error:
        return error


def installed() -> Any:
    """Returns CuPy or None. It imports even where there is no GPU."""
    cupy = sys.modules.get("cupy") or _import()
    return None if isinstance(cupy, ImportError) else cupy


def missing(device_id: int = 0) -> str | None:
    """Returns why that GPU cannot be used, or None if it can."""
    if (cupy := installed()) is None:
        return (
            f"needs CuPy, which cannot be imported ({_import()}); "
            "pip install 'cupy-cuda13x[ctk]', or 'cupy-cuda12x[ctk]' for a CUDA 12 driver"
        )
    try:
        count = cupy.cuda.runtime.getDeviceCount()
    except RuntimeError as error:
        return f"needs an NVIDIA GPU and its driver, and CuPy found none that it can use ({error})"
    if device_id >= count:
        return f"needs GPU {device_id}, and CuPy found {count}, numbered from 0"
    return None


def require(call: str, device_id: int = 0) -> Any:
    """Returns CuPy, or raises if that GPU cannot be used."""
    if reason := missing(device_id):
        raise RuntimeError(f"{call}: {reason}; {INSTEAD}")
    return installed()
