"""The libraries that are extras. Each is imported at first use, and a missing one is named."""

from __future__ import annotations

import contextlib
import importlib.util
from collections.abc import Iterator

_PACKAGES = {"mpi4py and an MPI": "mpi4py mpich", "Pillow": "pillow", "SciPy": "scipy"}


def is_installed(module: str) -> bool:
    return importlib.util.find_spec(module) is not None


def missing(purpose: str, library: str) -> ImportError:
    """Returns the error that says what to install."""
    return ImportError(f"{purpose} needs {library}: pip install {_PACKAGES.get(library, library)}")


@contextlib.contextmanager
def needing(purpose: str, library: str) -> Iterator[None]:
    """A block of imports, whose failure is raised as `missing`."""
    try:
        yield
    except ImportError as error:
        raise missing(purpose, library) from error
