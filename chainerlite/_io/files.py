"""The ways in which a file is written, so that no failure leaves half of one."""

from __future__ import annotations

import contextlib
import errno
import functools
import glob
import os
import shutil
import stat
import time
from collections.abc import Iterator
from typing import IO, Any, Protocol, TypeGuard

from chainerlite._io.locks import claim

_SUFFIX = ".chainerlite-tmp"
_PATIENCE = 0.1, 5.0  # seconds to wait for a reader: for a file that is soon written again, or not


class InUseError(PermissionError):
    """Another program has the file open, which on Windows keeps it from being written."""


class Guard(Protocol):
    """Keeps a folder's files from being replaced by a run that did not write them."""

    path: str

    def covers(self, path: str) -> bool: ...

    def make_room(self, path: str) -> int | None: ...


_guards: list[tuple[int, Guard]] = []  # each with its process, as a forked one has no part in it


@contextlib.contextmanager
def guarding(guard: Guard) -> Iterator[None]:
    _guards.append(entry := (os.getpid(), guard))
    try:
        yield
    finally:
        _guards.remove(entry)


def _make_room(path: str) -> int | None:
    ours = [guard for process, guard in _guards if process == os.getpid() and guard.covers(path)]
    return max(ours, key=lambda guard: len(guard.path)).make_room(path) if ours else None


def is_writable(path: str) -> bool:
    """A file that no one may write is protected even from root."""
    as_now = os.access in os.supports_effective_ids
    return bool(os.stat(path).st_mode & 0o222) and os.access(path, os.W_OK, effective_ids=as_now)


def modified_at(path: str) -> int:
    try:
        return os.stat(path).st_mtime_ns
    except FileNotFoundError:  # another process has just removed it
        return 0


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


def replacing_by_name(path: Any, is_guarded: bool = True) -> contextlib.AbstractContextManager[str]:
    """`replacing`, durable, for a writer that takes a path. The path ends in the same name."""
    return _replacing(path, durable=True, in_folder=True, is_guarded=is_guarded)


@contextlib.contextmanager
def _replacing(path: Any, durable: bool, in_folder: bool, is_guarded: bool = True) -> Iterator[str]:
    mode = None
    if not os.path.dirname(whole := os.path.abspath(path)).endswith(_SUFFIX):  # one in another
        mode = _make_room(whole) if is_guarded else None
        _remove_leftovers_once(os.path.dirname(os.path.realpath(path)))
    target = os.path.realpath(path)  # write through a link, as open() would
    folder, name = os.path.split(target)
    with _naming(path), contextlib.ExitStack() as cleanup:
        with contextlib.suppress(FileNotFoundError):
            _expect_writable(target)
            mode = os.stat(target).st_mode
        stem = os.path.join(folder, f".{name[:50]}")
        scratch = _new_scratch(stem, in_folder, mode is not None, cleanup)
        temporary = os.path.join(scratch, os.path.basename(path)) if in_folder else scratch
        yield temporary
        if durable:
            with open(temporary, "r+b") as file:
                os.fsync(file.fileno())
        if mode is not None:
            _copy_protection(target, mode, temporary)
        _replace(temporary, target, _PATIENCE[durable])


def _expect_writable(path: str) -> None:
    if not is_writable(path):
        raise PermissionError(errno.EACCES, "The file is write-protected")


def _copy_protection(old: str, mode: int, new: str) -> None:
    """The bits of the mode that are for a group mean something else in another one."""
    with contextlib.suppress(FileNotFoundError):
        if (group := os.stat(old).st_gid) != os.stat(new).st_gid:
            try:
                shutil.chown(new, group=group)
            except PermissionError:
                mode &= ~stat.S_IRWXG
    os.chmod(new, stat.S_IMODE(mode))


def _replace(temporary: str, target: str, patience: float) -> None:
    pause = patience / 100
    while True:
        try:
            return os.replace(temporary, target)
        except PermissionError as error:
            if (patience := patience - pause) < 0:
                raise InUseError(errno.EACCES, f"It may be open elsewhere ({error})") from error
        time.sleep(pause)
        pause *= 2


def _new_scratch(
    stem: str, is_folder: bool, is_private: bool, cleanup: contextlib.ExitStack
) -> str:
    """Unless it is private, its mode follows the umask, which that of tempfile's does not."""
    while True:
        scratch = f"{stem}.{os.urandom(4).hex()}{_SUFFIX}"
        if is_folder:
            os.mkdir(scratch, 0o700 if is_private else 0o777)
        else:
            flags = os.O_CREAT | os.O_EXCL | os.O_WRONLY
            os.close(os.open(scratch, flags, 0o600 if is_private else 0o666))
        cleanup.callback(_remove, scratch)
        # Until it is claimed, another process that writes here may take it for a leftover.
        with contextlib.suppress(FileNotFoundError):
            if cleanup.enter_context(claim(scratch)) and os.path.exists(scratch):
                return scratch


def append(path: str, record: bytes) -> None:
    """Adds a record to the end of a file, or on a failure such as a full disk adds none of it."""
    size = os.path.getsize(path)
    with _naming(path):
        _expect_writable(path)
        try:
            with open(path, "ab") as file:
                file.write(record)
        except PermissionError as error:
            raise InUseError(errno.EACCES, f"It may be open elsewhere ({error})") from error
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
        with contextlib.suppress(OSError), claim(path) as ours:
            if ours:
                _remove(path)


_remove_leftovers_once = functools.cache(remove_leftovers)  # a folder may be long to list


def _remove(path: str) -> None:
    shutil.rmtree(path, ignore_errors=True)
    with contextlib.suppress(OSError):
        os.remove(path)
