"""Says what is installed and which kernels are in use, for bug reports."""

from __future__ import annotations

import platform
from typing import TextIO

import numpy as np

from chainerlite._kernels import native, threads
from chainerlite._version import __version__
from chainerlite.backend import _cupy


def _gpus() -> str:
    if (cupy := _cupy.installed()) is None:
        return "none (CuPy is not installed)"
    if reason := _cupy.missing():
        return f"none (it {reason})"
    return f"{cupy.cuda.runtime.getDeviceCount()}, with CuPy {cupy.__version__}"


def print_runtime_info(out: TextIO | None = None) -> None:
    """Prints the versions, whether the C kernels are in use, and whether a GPU can be.

    ``out`` is the text file to write to, or None for standard output.
    """
    if native.library is not None:
        kernels = f"C ({native.selected}), threads: {threads.get_num_threads()}"
    elif len(native.available()) > 1:
        kernels = "NumPy (CHAINERLITE_KERNELS turns the C kernels off)"
    else:
        kernels = "NumPy (the C kernels were not built; reinstall with GCC or Clang at hand)"
    print(
        f"chainerlite: {__version__}",
        f"Python: {platform.python_version()} on {platform.system()} {platform.machine()}",
        f"NumPy: {np.__version__}",
        f"Kernels: {kernels}",
        f"GPU: {_gpus()}",
        sep="\n",
        file=out,
    )
