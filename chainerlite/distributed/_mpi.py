"""mpi4py, which is an extra. Importing it starts MPI, so that waits until it is needed."""

from __future__ import annotations

import functools
from typing import Any


@functools.cache
def mpi() -> Any:
    """Returns ``mpi4py.MPI``, or says what to install."""
    try:
        from mpi4py import MPI
    except (ImportError, RuntimeError) as error:  # the second if it finds no MPI library
        raise ImportError(
            "training on several processes needs mpi4py and an MPI: pip install mpi4py mpich"
        ) from error
    return MPI
