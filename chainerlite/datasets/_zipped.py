"""Datasets of images that stay inside zip files."""

from __future__ import annotations

import functools
import io
import os
import zipfile
from collections.abc import Iterable
from typing import Any

import numpy as np

from chainerlite._io.blame import blaming
from chainerlite._io.files import finding
from chainerlite._io.images import channels_first, read_image
from chainerlite.configuration import get_dtype
from chainerlite.dataset import DatasetMixin
from chainerlite.datasets._combining import ConcatenatedDataset
from chainerlite.datasets._folders import is_hidden
from chainerlite.datasets._images import LabeledImageDataset

_LARGEST_IMAGE = 1 << 30  # bytes, unpacked


def _is_content(name: str) -> bool:
    """Leaves out folders, and what macOS and Windows add to an archive."""
    folder, _, last = name.rpartition("/")
    return bool(last) and not is_hidden(last) and "__MACOSX" not in folder.split("/")


class ZippedImageDataset(DatasetMixin):
    """Images that are read from inside a zip file, in its order, as `ImageDataset` reads them.

    Hidden files, ``Thumbs.db``, ``desktop.ini`` and the folder ``__MACOSX`` are left out. An index
    may also be the name of a file in the archive.

    Args:
        zipfilename: The path of the archive.
        dtype: The dtype of the images. None means ``config.dtype``, which is usually float32.
    """

    def __init__(self, zipfilename: Any, dtype: Any = None) -> None:
        self._file, self._dtype = zipfilename, get_dtype(dtype)
        self._opened: dict[int, zipfile.ZipFile] = {}  # by process, as a fork shares the position
        with finding(zipfilename), self._blaming(""):
            self._paths = list(filter(_is_content, self._archive.namelist()))

    @property
    def _archive(self) -> zipfile.ZipFile:
        if os.getpid() not in self._opened:
            self._opened[os.getpid()] = zipfile.ZipFile(self._file)
        return self._opened[os.getpid()]

    def _blaming(self, name: str) -> Any:
        kinds = OSError, ValueError, KeyError, zipfile.BadZipFile
        place = f"ZippedImageDataset: cannot read {os.path.join(self._file, name)}: "
        return blaming(place, kinds=kinds, into=(KeyError, ValueError))

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_opened": {}}

    def __len__(self) -> int:
        return len(self._paths)

    def get_example(self, i_or_filename: int | str) -> np.ndarray:
        name = i_or_filename if isinstance(i_or_filename, str) else self._paths[i_or_filename]
        with self._blaming(name), self._archive.open(name) as file:
            if (size := self._archive.getinfo(name).file_size) > _LARGEST_IMAGE:
                raise ValueError(f"needs at most {_LARGEST_IMAGE:,} bytes, got {size:,}")
            return channels_first(np.array(read_image(io.BytesIO(file.read(size))), self._dtype))


class MultiZippedImageDataset(ConcatenatedDataset):
    """The images of several zip files, one archive after another.

    Args:
        zipfilenames: The paths of the archives, each of which is read as a `ZippedImageDataset`.
        dtype: The dtype of the images. None means ``config.dtype``, which is usually float32.
    """

    def __init__(self, zipfilenames: Iterable[Any], dtype: Any = None) -> None:
        super().__init__(*map(functools.partial(ZippedImageDataset, dtype=dtype), zipfilenames))


class LabeledZippedImageDataset(LabeledImageDataset):
    """Pairs of an image from inside a zip file and its label.

    Args:
        zipfilename: The path of the archive.
        labelfilename: A text file with the name of an image in the archive and its label on each
            line, as for `LabeledImageDataset`. It decides the order of the examples.
        dtype: The dtype of the images. None means ``config.dtype``, which is usually float32.
        label_dtype: The dtype of the labels.
    """

    def __init__(
        self, zipfilename: Any, labelfilename: Any, dtype: Any = None, label_dtype: Any = np.int32
    ) -> None:
        self._images = ZippedImageDataset(zipfilename, dtype)
        super().__init__(labelfilename, zipfilename, dtype, label_dtype)

    def _has(self, path: str) -> bool:
        return path in self._images._archive.NameToInfo

    def _read(self, path: Any) -> np.ndarray:
        return self._images.get_example(path)
