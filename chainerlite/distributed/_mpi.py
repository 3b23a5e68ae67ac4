"""mpi4py, which is an extra. Importing it starts MPI, so that waits until it is needed."""

from __future__ import annotations

import functools
from typing import Any

from chainerlite._io.optional import missing


@functools.cache
def mpi() -> Any:
    """Returns ``mpi4py.MPI``, or says what to install."""
    try:
        from mpi4py import MPI
    except (ImportError, RuntimeError) as error:  # the second if it finds no MPI library
        raise missing("training on several processes", "mpi4py and an MPI") from error
    return MPI
