"""Reads the examples for ``chainerlite nnp predict``, a few batches at a time."""

from __future__ import annotations

import itertools
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from chainerlite.nnp import Predictor
from chainerlite.nnp._data.array_files import IMAGE_KINDS, IMAGE_SUFFIXES, map_npy, read_image
from chainerlite.nnp._data.datasets import CsvDataset
from chainerlite.nnp._data.folders import has_images, images_in
from chainerlite.nnp._errors import blaming, listed
from chainerlite.nnp._files.reading import KINDS
from chainerlite.nnp._predicting.examples import fitted, image_shape
from chainerlite.nnp._predicting.ports import Port
from chainerlite.nnp._predicting.predictor import signature_of
from chainerlite.utils._files import finding

_BATCHES = 8  # that are read at once

_Example = tuple[str, str, list[np.ndarray]]  # its name, its place for an error, and the inputs


class Chunk(NamedTuple):
    place: str
    names: Iterable[str]  # of the examples, which may go on past the last
    inputs: list[np.ndarray]


def sorted_out(files: list[str]) -> tuple[list[str], list[str]]:
    """Returns the model's files and the inputs, with each folder replaced by its images."""
    models, inputs = [], []
    for index, file in enumerate(files):
        with finding(file):
            os.stat(file)  # so that a missing one is told of before any work is done
        if os.path.isdir(file):
            if not has_images(Path(file)):
                cure = "; name the folders inside it" if next(os.walk(file))[1] else ""
                raise ValueError(f"{file}: needs images ({IMAGE_KINDS}) in it, got none{cure}")
            inputs += [os.path.join(file, each.name) for each in images_in(Path(file))]
        elif _suffix(file) in (".npy", ".csv", *IMAGE_SUFFIXES):
            inputs.append(file)
        elif _suffix(file) in KINDS or not index:
            models.append(file)
        else:
            raise ValueError(
                f"{file}: needs a .npy, an image ({IMAGE_KINDS}), a .csv or a model's file"
            )
    if not models:
        raise ValueError(f"needs a model, such as a .nnp, got only {listed(files)}")
    return models, inputs


def _suffix(file: str) -> str:
    return Path(file).suffix.lower()


def _is_image(file: str) -> bool:
    return _suffix(file) in IMAGE_SUFFIXES


def chunks(predictor: Predictor, files: list[str]) -> Iterator[Chunk]:
    count = len(ports := signature_of(predictor).inputs)
    are_tables = bool(files and count) and all(_suffix(file) == ".csv" for file in files)
    if not are_tables and (count != 1 or not files):
        if len(files) != count or any(_suffix(file) != ".npy" for file in files):
            needs = f"a dataset CSV, or a .npy for each of {listed(predictor.inputs)}"
            needs = {0: "no input", 1: "a .npy, images or a dataset CSV"}.get(count, needs)
            raise ValueError(f"the model needs {needs}, got {listed(files)}")
        yield _arrays(files, ports)
        return
    for are_images, group in itertools.groupby(files, _is_image):
        if are_images:
            yield from _stacked(predictor, _images(predictor, group))
            continue
        for file in group:
            if _suffix(file) == ".npy":
                yield _arrays([file], ports)
            else:
                yield from _stacked(predictor, _rows(predictor, file))


def _arrays(files: list[str], ports: list[Port]) -> Chunk:
    arrays = []
    for file, port in zip(files, ports, strict=True):
        x = map_npy(file)
        is_one = port.axis is not None and x.shape == port.example_shape
        arrays.append(np.expand_dims(x, port.axis or 0) if is_one else x)
    name = files[0] if files else ""
    return Chunk(" with ".join(files), (f"{name}[{i}]" for i in itertools.count()), arrays)


def _image_shapes(predictor: Predictor) -> list[tuple[int, ...]]:
    return [image_shape(port, predictor.options) for port in signature_of(predictor).inputs]


def _images(predictor: Predictor, files: Iterable[str]) -> Iterator[_Example]:
    scales, (shape,) = signature_of(predictor).scales_images, _image_shapes(predictor)
    return ((file, file, [read_image(file, scales, shape)]) for file in files)


def _rows(predictor: Predictor, file: str) -> Iterator[_Example]:
    signature, encoding = signature_of(predictor), predictor.options.encoding
    columns, scales = signature.columns, signature.scales_images
    shapes = dict(zip(columns, _image_shapes(predictor), strict=True))
    dataset = CsvDataset(
        file, encoding=encoding, scales_images=scales, columns=columns, image_shapes=shapes
    )
    for i in range(len(dataset)):
        example = dataset[i]
        yield f"{file}[{i}]", dataset.place(i), [example[column] for column in columns]


def _stacked(predictor: Predictor, examples: Iterator[_Example]) -> Iterator[Chunk]:
    signature, size = signature_of(predictor), _BATCHES * predictor.options.batch_size
    groups = itertools.groupby(examples, lambda each: [x.shape for x in each[2]])
    for alike in (group for _, group in groups):
        while some := list(itertools.islice(alike, size)):
            chunk = _chunk(signature.inputs, some)
            arrays = dict(zip(predictor.inputs, chunk.inputs, strict=True))
            if len(some) == size and not signature.can_split(arrays):
                chunk = _chunk(signature.inputs, [*some, *alike])
            yield chunk


def _chunk(ports: list[Port], examples: list[_Example]) -> Chunk:
    names, places, inputs = zip(*examples, strict=True)
    columns = zip(ports, zip(*inputs, strict=True), strict=True)
    with blaming(places[0]):
        stacks = [np.stack([fitted(p, x) for x in xs], p.axis or 0) for p, xs in columns]
    return Chunk(places[0], names, stacks)
