"""The folder in which datasets are kept, and downloads into it."""

from __future__ import annotations

import os
from typing import Any

_root = os.environ.get(
    "CHAINER_DATASET_ROOT", os.path.join(os.path.expanduser("~"), ".chainer", "dataset")
)


def get_dataset_root() -> str:
    """Returns the folder of all datasets: ``$CHAINER_DATASET_ROOT``, or ``~/.chainer/dataset``."""
    return _root


def set_dataset_root(path: Any) -> None:
    """Changes the folder of all datasets, for this process."""
    global _root
    _root = path


def get_dataset_directory(dataset_name: str, create_directory: bool = True) -> str:
    """Returns the folder of one dataset, under the root."""
    path = os.path.join(_root, dataset_name)
    if create_directory:
        os.makedirs(path, exist_ok=True)
    return path
