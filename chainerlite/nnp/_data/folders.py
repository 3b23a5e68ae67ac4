"""FolderDataset, the examples of a folder that has a folder of images for each class."""

from __future__ import annotations

import logging
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from chainerlite._errors import listed
from chainerlite.dataset import DatasetMixin
from chainerlite.nnp._data.example_files import Files
from chainerlite.nnp._data.forms import Form
from chainerlite.nnp._data.images import IMAGE_KINDS, IMAGE_SUFFIXES
from chainerlite.nnp._errors import NnpError

_OF_THE_SYSTEM = "thumbs.db", "desktop.ini", "__macosx"


class FolderDataset(DatasetMixin):
    """An example is an image and the label of its folder. Hidden files and folders are left out.

    Args:
        forms: Of the names that are asked for. The label is the one with a single number.

    Attributes:
        classes: The label for each folder's name. That is the name itself if all are numbers,
            and else its position among the sorted names.
        is_label: For each column, whether it is the label and not the image.
    """

    def __init__(self, path: Any, files: Files, forms: Mapping[str, Form]) -> None:
        self.path, self.names, self._reader = Path(path), list(forms), files
        self.is_label = {name: math.prod(form.shape) == 1 for name, form in forms.items()}
        self._form = next((form for name, form in forms.items() if not self.is_label[name]), Form())
        found = _classes_in(self.path)
        kinds = list(self.is_label.values())
        if kinds.count(True) > 1 or kinds.count(False) > 1:
            raise NnpError(
                f"a folder gives an image and a label, but the networks need {listed(forms)}; "
                "list them in a CSV file"
            )
        self.is_numbered = all(map(str.isdecimal, found))
        self.classes = {name: int(name) if self.is_numbered else i for i, name in enumerate(found)}
        # The classes take turns, for training that does not shuffle.
        rows = [
            ((i + 0.5) / len(images), self.classes[name], file)
            for name, images in found.items()
            for i, file in enumerate(images)
        ]
        self._rows = [(str(file), label) for _, label, file in sorted(rows)]

    def expect_labels_of(self, other: FolderDataset) -> None:
        """Checks that a label means the same in both."""
        if not (self.is_numbered and other.is_numbered) and self.classes != other.classes:
            raise NnpError(
                f"{self.path} needs the classes of {other.path}, {listed(other.classes)}, "
                f"got {listed(self.classes)}"
            )

    def number_as(self, names: list[str]) -> list[str]:
        """Gives the classes the labels that a model has for their names. It returns the names."""
        if self.is_numbered or not names:
            return names if self.is_numbered else list(self.classes)
        if others := [name for name in self.classes if name not in names]:
            raise NnpError(
                f"{self.path} needs the model's classes, {listed(names)}, got {listed(others)}"
            )
        labels = {label: names.index(name) for name, label in self.classes.items()}
        self._rows = [(file, labels[label]) for file, label in self._rows]
        self.classes = {name: labels[label] for name, label in self.classes.items()}
        return names

    def expect_saved(self, classes: dict[str, int]) -> None:
        """Checks that a label means what it did to a run that is resumed."""
        if classes != self.classes:
            raise ValueError(
                f"the saved run had the classes {listed(classes)}, and {self.path} has "
                f"{listed(self.classes)}"
            )

    def __contains__(self, name: object) -> bool:
        return name in self.is_label

    def __len__(self) -> int:
        return len(self._rows)

    def place(self, i: int) -> str:
        return self._rows[i][0]

    def get_example(self, i: int) -> dict[str, np.ndarray]:
        return {name: self.value(name, i) for name in self.names}

    def value(self, name: str, i: int) -> np.ndarray:
        file, label = self._rows[i]
        if self.is_label[name]:
            return np.array([label], np.float32)
        return self._reader.read(file, self._form)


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
