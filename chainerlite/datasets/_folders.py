"""The examples of a folder that has a folder of images for each class."""

from __future__ import annotations

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from chainerlite._errors import expect_choice, listed
from chainerlite._io.blame import blaming
from chainerlite._io.files import finding
from chainerlite._io.images import (
    FORMATS,
    IMAGE_KINDS,
    IMAGE_SUFFIXES,
    MODES,
    as_viewed,
    image_module,
    read_image,
)
from chainerlite.configuration import get_dtype
from chainerlite.dataset import DatasetMixin

_OF_THE_SYSTEM = "thumbs.db", "desktop.ini", "__macosx"


class ImageFolderDataset(DatasetMixin):
    """Pairs of an image and its label, from a folder with a folder of images for each class.

    An image is ``(C, H, W)``, from 0 to 255, as a viewer shows it: a photo is upright, and what is
    transparent is white unless ``mode`` has alpha. A label is an int32 array with no axes. The
    classes take turns, so any run of examples is a sample of them all. It needs Pillow.

    Hidden files are left out. So are files that are not images, and deeper folders, which the
    logger ``chainerlite.datasets`` names in a warning.

    Args:
        root: The folder that holds the folders of the classes.
        classes: The names of those folders in the order of their labels. By default they are
            sorted, as numbers if they all are. Give a validation set those of the training set, in
            case it lacks a folder.
        mode: The channels of every image: "RGB", "L" for grey, "RGBA" or "LA".
        dtype: The dtype of the images. None means ``config.dtype``. ``numpy.uint8`` is the quickest
            for transforms to start from.

    Attributes:
        classes: The name for each label.
        files: The path and the label of each example.
    """

    def __init__(
        self, root: Any, classes: Sequence[str] | None = None, mode: str = "RGB", dtype: Any = None
    ) -> None:
        expect_choice("ImageFolderDataset", "mode", mode, *MODES.values())
        image_module("ImageFolderDataset")
        with finding(root):
            found = classes_in(Path(root), "chainerlite.datasets", ValueError)
        if classes is None:
            if empty := [name for name, images in found.items() if not images]:
                raise ValueError(
                    f"ImageFolderDataset: needs images in each folder of {root}, got none in "
                    f"{listed(empty)}; remove what is no class, or name the classes with classes="
                )
            classes = sorted(found, key=int) if all(map(str.isdecimal, found)) else list(found)
        self.classes = list(map(str, classes))
        labels = {name: i for i, name in enumerate(self.classes)}
        has_unnamed = any(images and name not in labels for name, images in found.items())
        if has_unnamed or len(labels) < len(classes):
            raise ValueError(
                f"ImageFolderDataset: needs classes to name each of {listed(found)} in {root} "
                f"once, got {listed(self.classes)}"
            )
        self.files = in_turns(found, labels)
        self._mode, self._dtype = mode, get_dtype(dtype)

    def __len__(self) -> int:
        return len(self.files)

    def get_example(self, i: int) -> tuple[np.ndarray, np.ndarray]:
        file, label = self.files[i]
        # Pillow's decoders raise many kinds of error for a damaged file.
        with blaming(
            f"ImageFolderDataset: cannot read {file}: ", kinds=(Exception,), into=(OSError,)
        ):
            pixels = as_viewed(read_image(file, FORMATS, upright=True), self._mode)
        return pixels.astype(self._dtype), np.array(label, np.int32)


def is_hidden(name: str) -> bool:
    """Says whether a file or a folder is hidden, or is one that macOS or Windows adds."""
    return name.startswith(".") or name.lower() in _OF_THE_SYSTEM


def _visible(folder: Path) -> list[Path]:
    names = sorted(each.name for each in folder.iterdir())  # Windows would sort paths without case
    return [folder / name for name in names if not is_hidden(name)]


def _is_image(path: Path) -> bool:
    return path.suffix.lower() in IMAGE_SUFFIXES


def has_images(folder: Path) -> bool:
    return any(map(_is_image, _visible(folder)))


def images_in(folder: Path, logger: str) -> list[Path]:
    """Returns them in order, and logs whatever else is there."""
    entries = _visible(folder)
    if others := [each.name + "/" * each.is_dir() for each in entries if not _is_image(each)]:
        logging.getLogger(logger).warning(
            "%r: left out %s; only the images (%s) right in that folder are read",
            str(folder),
            listed(others),
            IMAGE_KINDS,
        )
    return list(filter(_is_image, entries))


def classes_in(folder: Path, logger: str, error: type[Exception]) -> dict[str, list[Path]]:
    """Returns the images of each folder in it, in the order of their names."""
    inside = [each for each in _visible(folder.absolute()) if each.is_dir()]
    if not any(map(has_images, inside)):
        deeper = [each.name for each in inside if any(map(Path.is_dir, _visible(each)))]
        cure = f"; name one of its folders, {listed(deeper)}" if deeper else ""
        if has_images(folder):
            cure = "; name the folder that it is in"
        raise error(f"{folder} needs a folder of images for each class, got none{cure}")
    return {each.name: images_in(each, logger) for each in inside}


def in_turns(found: Mapping[str, list[Path]], labels: Mapping[str, int]) -> list[tuple[str, int]]:
    """Returns each file with its label. The classes take turns, so any run of rows is a sample."""
    rows = [
        ((i + 0.5) / len(images), labels[name], file)
        for name, images in found.items()
        for i, file in enumerate(images)
    ]
    return [(str(file), label) for _, label, file in sorted(rows)]
