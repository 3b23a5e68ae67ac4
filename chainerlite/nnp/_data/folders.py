"""FolderDataset, the examples of a folder that has a folder of images for each class."""

from __future__ import annotations

import logging
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from chainerlite.backend._arrays import Shape
from chainerlite.dataset import DatasetMixin
from chainerlite.nnp._data.array_files import IMAGE_KINDS, IMAGE_SUFFIXES, read_image
from chainerlite.nnp._errors import NnpError, listed

_OF_THE_SYSTEM = "thumbs.db", "desktop.ini", "__macosx"


class FolderDataset(DatasetMixin):
    """An example is an image and the label of its folder. Hidden files and folders are left out.

    Args:
        columns: For each name that is asked for, the shape of an example. The label is the one
            with a single number.
        resizes: Fit the images to their shape.

    Attributes:
        classes: The label for each folder's name. That is the name itself if all are numbers,
            and else its position among the sorted names.
        is_label: For each column, whether it is the label and not the image.
    """

    def __init__(
        self, path: Any, columns: Mapping[str, Shape], scales_images: bool, resizes: bool
    ) -> None:
        self.path, self.names = Path(path), list(columns)
        self.is_label = {name: math.prod(shape) == 1 for name, shape in columns.items()}
        shapes = (shape for name, shape in columns.items() if not self.is_label[name])
        self._scales_images, self._fit_to = scales_images, next(shapes, ()) if resizes else ()
        found = _classes_in(self.path)
        kinds = list(self.is_label.values())
        if kinds.count(True) > 1 or kinds.count(False) > 1:
            raise NnpError(
                f"a folder gives an image and a label, but the networks need {listed(columns)}; "
                "list them in a CSV file"
            )
        self.is_numbered = all(map(str.isdecimal, found))
        self.classes = {name: int(name) if self.is_numbered else i for i, name in enumerate(found)}
        # The classes take turns, since a monitor reads in order and leaves out the last rows.
        rows = [
            ((i + 0.5) / len(files), self.classes[name], file)
            for name, files in found.items()
            for i, file in enumerate(files)
        ]
        self._rows = [(file, label) for _, label, file in sorted(rows)]

    def expect_labels_of(self, other: FolderDataset) -> None:
        """Checks that a label means the same in both."""
        if not (self.is_numbered and other.is_numbered) and self.classes != other.classes:
            raise NnpError(
                f"{self.path} needs the classes of {other.path}, {listed(other.classes)}, "
                f"got {listed(self.classes)}"
            )

    def expect_saved(self, classes: dict[str, int]) -> None:
        """Checks that a label means what it did to a run that is resumed."""
        if classes != self.classes:
            raise ValueError(
                f"the saved run had the classes {listed(classes)}, and {self.path} has "
                f"{listed(self.classes)}"
            )

    def __len__(self) -> int:
        return len(self._rows)

    def place(self, i: int) -> str:
        return str(self._rows[i][0])

    def get_example(self, i: int) -> dict[str, np.ndarray]:
        file, label = self._rows[i]
        image = read_image(file, self._scales_images, self._fit_to)
        values = image, np.array([label], np.float32)
        return {name: values[is_label] for name, is_label in self.is_label.items()}


def _visible(folder: Path) -> list[Path]:
    names = sorted(each.name for each in folder.iterdir())  # Windows would sort paths without case
    return [folder / n for n in names if not n.startswith(".") and n.lower() not in _OF_THE_SYSTEM]


def _is_image(path: Path) -> bool:
    return path.suffix.lower() in IMAGE_SUFFIXES


def has_images(folder: Path) -> bool:
    return any(map(_is_image, _visible(folder)))


def images_in(folder: Path) -> list[Path]:
    """Returns them in order, and logs whatever else is there."""
    entries = _visible(folder)
    if others := [each.name + "/" * each.is_dir() for each in entries if not _is_image(each)]:
        logging.getLogger("chainerlite.nnp").warning(
            "%r: left out %s; only the images (%s) right in that folder are read",
            str(folder),
            listed(others),
            IMAGE_KINDS,
        )
    return list(filter(_is_image, entries))


def _classes_in(folder: Path) -> dict[str, list[Path]]:
    inside = [each for each in _visible(folder.absolute()) if each.is_dir()]
    if not any(map(has_images, inside)):
        deeper = [each.name for each in inside if any(map(Path.is_dir, _visible(each)))]
        cure = f"; name one of its folders, {listed(deeper)}" if deeper else ""
        if has_images(folder):
            cure = "; name the folder that it is in"
        raise NnpError(f"{folder} needs a folder of images for each class, got none{cure}")
    return {each.name: files for each in inside if (files := images_in(each))}
