"""The folder in which datasets are kept, and downloads into it."""

from __future__ import annotations

import hashlib
import os
import shutil
import tempfile
from collections.abc import Callable
from typing import Any, TypeVar

from chainerlite._io.console import Bar, counting
from chainerlite._io.files import _replacing, replacing_by_name

_T = TypeVar("_T")
_TIMEOUT = 60  # seconds of silence, after which a server is given up

_root = os.environ.get(
    "CHAINER_DATASET_ROOT", os.path.join(os.path.expanduser("~"), ".chainer", "dataset")
)


def get_dataset_root() -> str:
    """Returns the folder under which all datasets are cached.

    It is ``$CHAINER_DATASET_ROOT``, or else ``~/.chainer/dataset``, until `set_dataset_root` is
    called.
    """
    return _root


def set_dataset_root(path: Any) -> None:
    """Makes ``path`` the folder under which all datasets are cached, for this process."""
    global _root
    _root = path


def get_dataset_directory(dataset_name: str, create_directory: bool = True) -> str:
    """Returns the path of the folder ``dataset_name`` under the dataset root.

    With ``create_directory``, the folder is made if it does not exist.
    """
    path = os.path.join(_root, dataset_name)
    if create_directory:
        os.makedirs(path, exist_ok=True)
    return path


def cached_download(url: str) -> str:
    """Returns the path of a local copy of ``url``, which is downloaded only the first time.

    The copy is ``_dl_cache/<the MD5 of the address>`` under the dataset root, as in Chainer. Its
    contents are not compared with any checksum. A download that is interrupted leaves no file, and
    a server that is silent for a minute is an error.
    """
    name = hashlib.md5(url.encode(), usedforsecurity=False).hexdigest()
    path = os.path.join(get_dataset_directory("_dl_cache"), name)
    if not os.path.exists(path):
        try:
            with replacing_by_name(path) as temporary:
                download(url, temporary)
        except OSError as error:  # it keeps its type, since scripts catch URLError and HTTPError
            error.add_note(f"cached_download: to do without a download, save {url} as {path}")
            raise
    return path


def download(url: str, path: str) -> None:
    """Not ``urlretrieve``, which takes no timeout and so would wait for ever at a dead mirror."""
    from urllib.error import ContentTooShortError, HTTPError
    from urllib.request import urlopen

    style = {"prefix": f"Downloading {url.rpartition('/')[2]}", "unit": "B", "unit_scale": True}
    try:
        response = urlopen(url, timeout=_TIMEOUT)
    except HTTPError as error:
        error.close()  # it holds the connection
        raise
    with response, open(path, "wb") as file:
        total = int(response.headers.get("Content-Length", 0))
        with counting(Bar(), **style) as show:
            while file.write(response.read(1 << 16)):
                show(file.tell(), total)
        if file.tell() < total:
            problem = f"needs {total:,} bytes, got {file.tell():,}"
            raise ContentTooShortError(problem, (path, response.headers))


def cache_or_load_file(path: Any, creator: Callable[[str], _T], loader: Callable[[Any], _T]) -> _T:
    """Makes a file the first time that it is needed, and loads it on later calls.

    Args:
        path: Where the file is kept.
        creator: Called with a temporary path if ``path`` does not exist. It writes a file or a
            folder there, which becomes ``path`` once it has succeeded, and returns the contents.
        loader: Called with ``path`` if that exists. It returns the contents.

    Returns:
        What ``creator`` or ``loader`` returned.
    """
    if os.path.exists(path):
        return loader(path)
    folder, name = os.path.split(os.path.abspath(path))
    os.makedirs(folder, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        made = os.path.join(scratch, name)
        content = creator(made)  # outside _replacing, which would blame its errors on ``path``
        if not os.path.exists(made):
            raise FileNotFoundError(
                f"cache_or_load_file: the creator of {path} must write to the path that it is "
                f"given, {made}, but it left {os.listdir(scratch) or 'nothing'}"
            )
        if not os.path.exists(path):  # another process may have been quicker
            with _replacing(path, durable=os.path.isfile(made), in_folder=True) as temporary:
                shutil.move(made, temporary)
    return content
