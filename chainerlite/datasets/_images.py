"""Datasets of image files, and the lists that name them."""

from __future__ import annotations

import contextlib
import io
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from chainerlite._io.files import finding, is_path
from chainerlite._io.images import channels_first, image_module, read_image
from chainerlite._io.optional import is_installed
from chainerlite.configuration import get_dtype
from chainerlite.dataset import DatasetMixin

# This and the next three names are in Chainer's ``image_dataset``, where users reach for them.
available = is_installed("PIL")


def _check_pillow_availability() -> Any:
    return image_module("reading images")


def _read_image_as_array(path: Any, dtype: Any) -> np.ndarray:
    """Returns the pixels as (height, width, channel), or (height, width) for one channel."""
    with finding(path):
        return np.array(read_image(path), dtype)


def _postprocess_image(image: np.ndarray) -> np.ndarray:
    return channels_first(image)


class _ImageFiles(DatasetMixin):
    _list_file: Any = None

    def __init__(self, listing: Any, root: Any, dtype: Any) -> None:
        _check_pillow_availability()
        self._list_file = listing if is_path(listing) else None
        self._root = root
        self._dtype = get_dtype(dtype)

    def _read(self, path: Any) -> np.ndarray:
        full_path = os.path.join(self._root, path)
        try:
            return _postprocess_image(_read_image_as_array(full_path, self._dtype))
        except (OSError, ValueError) as error:  # many, such as a truncated image, name no file
            error.add_note(f"{type(self).__name__}: could not read {full_path}{self._origin(path)}")
            raise

    def _origin(self, path: Any) -> str:
        if self._list_file is not None:
            with contextlib.suppress(OSError, ValueError):
                for number, row in _rows("", self._list_file):
                    if path in (row, row.rsplit(None, 1)[0]):
                        return f", which is named in {self._list_file}, line {number}"
        return ""


class ImageDataset(_ImageFiles):
    """Images that are read from their files with Pillow when they are asked for.

    An image is ``(C, H, W)``, with the channels and the range of values of its file: a grey image
    has one channel, and 8-bit values run from 0 to 255. `ImageFolderDataset` gives all its images
    the same channels.

    Args:
        paths: A sequence of paths, or a text file with one on each line. The file is UTF-8, with or
            without a byte-order mark, and with any line ends. Blank lines and the space around a
            row are ignored. There are no headers, comments or quotes.
        root: The folder that relative paths start from.
        dtype: The dtype of the images. None means ``config.dtype``, which is usually float32.
    """

    def __init__(self, paths: Any, root: Any = ".", dtype: Any = None) -> None:
        super().__init__(paths, root, dtype)
        self._paths = [row for _, row in _rows("ImageDataset", paths)] if is_path(paths) else paths

    def __len__(self) -> int:
        return len(self._paths)

    def get_example(self, i: int) -> np.ndarray:
        return self._read(self._paths[i])


class LabeledImageDataset(_ImageFiles):
    """Pairs of an image, as `ImageDataset` reads it, and its label.

    Args:
        pairs: A sequence of (path, label), or a text file like that of `ImageDataset` with
            ``path label`` on each line. There the label is an integer, and is the last word after
            spaces or a tab, so a path may contain spaces. An error names the file and the line.
        root: The folder that relative paths start from.
        dtype: The dtype of the images. None means ``config.dtype``, which is usually float32.
        label_dtype: The dtype of the labels. A label that an integer dtype cannot hold is an error.
    """

    def __init__(
        self, pairs: Any, root: Any = ".", dtype: Any = None, label_dtype: Any = np.int32
    ) -> None:
        super().__init__(pairs, root, dtype)
        self._pairs = list(self._labeled_rows(pairs)) if is_path(pairs) else pairs
        self._label_dtype = label_dtype

    def __len__(self) -> int:
        return len(self._pairs)

    def get_example(self, i: int) -> tuple[np.ndarray, np.ndarray]:
        path, label = self._pairs[i]
        stored, given = np.array(label, self._label_dtype), np.asarray(label)
        if stored.dtype.kind in "iu" and given.dtype.kind in "iuf" and (stored != given).any():
            raise ValueError(
                f"LabeledImageDataset: needs a label that {stored.dtype} holds, got {label} for "
                f"{path}; pass another label_dtype, such as numpy.float32"
            )
        return self._read(path), stored

    def _has(self, path: str) -> bool:
        return os.path.isfile(os.path.join(self._root, path))

    def _labeled_rows(self, file: Any) -> Iterator[tuple[str, int]]:
        call = type(self).__name__
        for number, row in _rows(call, file):
            try:
                path, last = row.rsplit(None, 1)
                label = int(last)
            except ValueError:
                raise ValueError(
                    f"{call}: {file}, line {number} needs a path, a space or tab, and an integer "
                    f"label, got {row!r}"
                ) from None
            # Only the disk can tell a path with a space from a row with a column too many.
            if len(path.split()) > 1 and not self._has(path):
                raise ValueError(
                    f"{call}: {file}, line {number} needs a path and one label, got {row!r}, "
                    f"and there is no file {os.path.join(self._root, path)!r}"
                )
            yield path, label


def _rows(call: str, file: Any) -> list[tuple[int, str]]:
    """Returns the number and the text of each line that is not blank."""
    if os.path.isdir(file):
        raise IsADirectoryError(
            f"{call}: needs a list, or a text file that lists the images, got the folder {file}; "
            "ImageFolderDataset reads a folder of classes, or make the list from pathlib.Path.glob"
        )
    try:
        with finding(file):
            text = Path(file).read_bytes().decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise ValueError(f"{call}: {file}, line {line} is not UTF-8; save it as UTF-8") from None
    lines = enumerate(map(str.strip, io.StringIO(text, newline=None)), 1)
    return [(number, row) for number, row in lines if row]
