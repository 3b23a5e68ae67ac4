"""The ways in which a file is written, so that no failure leaves half of one."""

from __future__ import annotations

import contextlib
import functools
import glob
import os
import shutil
import sys
from collections.abc import Iterator
from typing import IO, Any, TypeGuard

_SUFFIX = ".chainerlite-tmp"


def is_path(file: Any) -> TypeGuard[str | os.PathLike[str]]:
    return isinstance(file, str | os.PathLike)


@contextlib.contextmanager
def replacing(path: Any, durable: bool = False) -> Iterator[IO[bytes]]:
    """Yields a temporary file that takes the place of ``path`` if the block succeeds.

    Whenever the process dies, ``path`` holds the old contents or the new, whole. With
    ``durable`` that also holds if the machine dies. A file object is yielded as it is.
    """
    if not is_path(path):
        yield path
    elif os.path.exists(path) and not os.path.isfile(path):  # such as os.devnull
        with _naming(path), open(path, "wb") as file:
            yield file
    else:
        with _replacing(path, durable, in_folder=False) as temporary, open(temporary, "wb") as file:
            yield file


def replacing_by_name(path: Any) -> contextlib.AbstractContextManager[str]:
    """`replacing`, durable, for a writer that takes a path. The path ends in the same name."""
    return _replacing(path, durable=True, in_folder=True)


@contextlib.contextmanager
def _replacing(path: Any, durable: bool, in_folder: bool) -> Iterator[str]:
    target = os.path.realpath(path)  # write through a link, as open() would
    folder, name = os.path.split(target)
    if not folder.endswith(_SUFFIX):
        _remove_leftovers_once(folder)
    with _naming(path), contextlib.ExitStack() as cleanup:
        scratch = _new_scratch(os.path.join(folder, f".{name[:50]}"), in_folder, cleanup)
        temporary = os.path.join(scratch, os.path.basename(path)) if in_folder else scratch
        yield temporary
        if durable:
            with open(temporary, "r+b") as file:
                os.fsync(file.fileno())
        with contextlib.suppress(FileNotFoundError):
            os.chmod(temporary, os.stat(target).st_mode)
        os.replace(temporary, target)


def _new_scratch(stem: str, is_folder: bool, cleanup: contextlib.ExitStack) -> str:
    while True:
        scratch = f"{stem}.{os.urandom(4).hex()}{_SUFFIX}"
        if is_folder:
            os.mkdir(scratch)
        else:
            open(scratch, "xb").close()  # unlike tempfile's, its mode follows the umask
        cleanup.callback(_remove, scratch)
        # Until it is claimed, another process that writes here may take it for a leftover.
        with contextlib.suppress(FileNotFoundError):
            if cleanup.enter_context(_claim(scratch)) and os.path.exists(scratch):
                return scratch


def append(path: str, record: bytes) -> None:
    """Adds a record to the end of a file, or on a failure such as a full disk adds none of it."""
    size = os.path.getsize(path)
    try:
        with _naming(path), open(path, "ab") as file:
            file.write(record)
    except BaseException:
        os.truncate(path, size)
        raise


@contextlib.contextmanager
def _naming(path: Any) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno is None:
            raise
        named = type(error)(error.errno, error.strerror, os.fspath(path))
        if not os.path.exists(folder := os.path.dirname(os.path.abspath(path))):
            named.add_note(f"Make the folder {folder} first, as with os.makedirs.")
        raise named from error


@contextlib.contextmanager
def finding(file: Any) -> Iterator[None]:
    """If a path to be read does not exist, notes where it led and which name is near it."""
    try:
        yield
    except FileNotFoundError as error:
        if is_path(file) and not os.path.exists(file):
            error.add_note(_where_to_look(os.path.abspath(file)))
        raise
    except IsADirectoryError as error:
        error.add_note("Name one of the files in that folder.")
        raise


def _where_to_look(path: str) -> str:
    import difflib

    folder, name = os.path.split(path)
    while not os.path.exists(folder) and folder != os.path.dirname(folder):
        folder, name = os.path.split(folder)
    names: list[str] = []
    with contextlib.suppress(OSError):
        names = os.listdir(folder)
    near = difflib.get_close_matches(name, names, 1)
    cure = f"did you mean {near[0]!r}?" if near else "check the path and the working directory."
    return f"{folder} has no {name!r}; {cure}"


def remove_leftovers(folder: Any) -> None:
    """Removes the temporary files of processes that were killed while they wrote."""
    for name in glob.glob(f".*.{'[0-9a-f]' * 8}{_SUFFIX}", root_dir=folder):
        path = os.path.join(folder, name)
        with contextlib.suppress(OSError), _claim(path) as ours:
            if ours:
                _remove(path)


_remove_leftovers_once = functools.cache(remove_leftovers)  # a folder may be long to list


def _remove(path: str) -> None:
    shutil.rmtree(path, ignore_errors=True)
    with contextlib.suppress(OSError):
        os.remove(path)


@contextlib.contextmanager
def _claim(path: str) -> Iterator[bool]:
    """Marks a temporary file as in use, until the block or the process ends.

    Yields False if another writer has it.
    """
    if sys.platform == "win32":  # where a file that is open cannot be removed
        yield True
        return
    import fcntl

    descriptor, free = os.open(path, os.O_RDONLY), True
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as error:  # any other comes from a file system with no locks
            free = not isinstance(error, BlockingIOError)
        yield free
    finally:
        os.close(descriptor)
