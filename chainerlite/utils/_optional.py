"""The libraries that are extras. Each is imported at first use, and a missing one is named."""

from __future__ import annotations

import contextlib
import importlib.util
from collections.abc import Iterator
from typing import Any

_PACKAGES = {"mpi4py and an MPI": "mpi4py mpich", "Pillow": "pillow", "SciPy": "scipy"}


def is_installed(module: str) -> bool:
    return importlib.util.find_spec(module) is not None


def missing(purpose: str, library: str, otherwise: str = "") -> ImportError:
    """Returns the error that says what to install, and on further lines what else would do."""
    cure = f"pip install {_PACKAGES.get(library, library)}" + (otherwise and f"\n{otherwise}")
    return ImportError(f"{purpose} needs {library}: {cure}")


@contextlib.contextmanager
def needing(purpose: str, library: str, otherwise: str = "") -> Iterator[None]:
    """A block of imports, whose failure is raised as `missing`."""
    try:
        yield
    except ImportError as error:
        raise missing(purpose, library, otherwise) from error


def image_module(purpose: str) -> Any:
    """Returns ``PIL.Image``."""
    with needing(purpose, "Pillow"):
        from PIL import Image
    return Image


@contextlib.contextmanager
def opened_image(file: Any, formats: tuple[str, ...] | None = None) -> Iterator[Any]:
    """Opens a path or a binary file object with Pillow."""
    pillow = image_module("reading images")
    # Given a path, Pillow 13 maps a plain TIFF, and scrambles one that is tagged as turned.
    with (
        contextlib.nullcontext(file) if hasattr(file, "read") else open(file, "rb") as source,
        pillow.open(source, formats=formats) as image,
    ):
        yield image
