"""The one way in which a whole file is written."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator
from typing import BinaryIO


@contextlib.contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Yields a temporary file that takes the place of ``path`` if the block succeeds.

    Whenever the process dies, ``path`` holds the old contents or the new, whole.
    """
    target = os.path.realpath(path)  # write through a link, as open() would
    if os.path.exists(target) and not os.path.isfile(target):  # such as os.devnull
        with open(path, "wb") as file:
            yield file
        return
    folder, name = os.path.split(target)
    temporary = os.path.join(folder, f".{name[:50]}.{os.urandom(4).hex()}.tmp")
    try:
        with open(temporary, "xb") as file:  # unlike tempfile's, its mode follows the umask
            yield file
        with contextlib.suppress(FileNotFoundError):
            os.chmod(temporary, os.stat(target).st_mode)
        os.replace(temporary, target)
    except OSError as error:
        if error.errno is None:
            raise
        raise type(error)(error.errno, error.strerror, os.fspath(path)) from error
    finally:
        with contextlib.suppress(OSError):
            os.remove(temporary)
