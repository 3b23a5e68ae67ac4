"""Arrays in, arrays out. Each kernel has a portable version, and a few have one in C as well.

Images are (batch, channel, *space) to every caller, but the results are channels-last in
memory, which is the order that vector instructions want. NumPy's elementwise operations keep
that order, so a network converts only its input.
"""

import os

import numpy as np

from chainerlite._kernels import (
    native,
    threads as threads,  # which chooses their number
)


def _keep_freed_memory() -> None:
    """Has the C code keep the memory of freed arrays, unless the user has tuned malloc.

    glibc gives it back to the system, and a fifth of the time of a training step would go to
    faulting it in again. The C code knows the functions of two versions of NumPy.
    """
    home = {"1": "numpy.core", "2": "numpy._core"}.get(np.__version__.partition(".")[0])
    tuned = "MALLOC_TRIM_THRESHOLD_" in os.environ or "malloc" in os.getenv("GLIBC_TUNABLES", "")
    if native.library and home and not tuned:
        native.library.keep_freed_memory(512 << 20, f"{home}._multiarray_umath")


_keep_freed_memory()
