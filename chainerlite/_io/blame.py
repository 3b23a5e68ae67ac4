"""Adds to an error the place that it came from, such as a file or a key in one."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

_Kinds = tuple[type[Exception], ...]


@contextlib.contextmanager
def blaming(
    place: str = "", *, kinds: _Kinds = (ValueError,), into: _Kinds = (ValueError,), cure: str = ""
) -> Iterator[None]:
    """A block whose errors of ``kinds`` get ``place`` before their text, and ``cure`` after it.

    Each becomes the first of ``into`` that it is an instance of, or else the last. One that names
    a file, which could not be opened at all, passes as it is.
    """
    try:
        yield
    except kinds as error:
        if isinstance(error, OSError) and error.filename:
            raise
        kind = next((each for each in into if isinstance(error, each)), into[-1])
        raise kind(f"{place}{error}{cure}") from None
