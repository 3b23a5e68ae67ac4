"""FolderDataset, the examples of a folder that has a folder of images for each class."""

from __future__ import annotations

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from chainerlite._errors import listed
from chainerlite.dataset import DatasetMixin
from chainerlite.datasets._folders import classes_in, in_turns
from chainerlite.nnp._data.example_files import Files
from chainerlite.nnp._data.forms import Form
from chainerlite.nnp._errors import NnpError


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
        found = {k: v for k, v in classes_in(self.path, "chainerlite.nnp", NnpError).items() if v}
        kinds = list(self.is_label.values())
        if kinds.count(True) > 1 or kinds.count(False) > 1:
            raise NnpError(
                f"a folder gives an image and a label, but the networks need {listed(forms)}; "
                "list them in a CSV file"
            )
        self.is_numbered = all(map(str.isdecimal, found))
        self.classes = {name: int(name) if self.is_numbered else i for i, name in enumerate(found)}
        self._rows = in_turns(found, self.classes)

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
