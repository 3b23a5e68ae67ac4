"""Reads files of examples for a Predictor, a few batches at a time."""

from __future__ import annotations

import collections
import itertools
import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from chainerlite._errors import listed
from chainerlite._io.files import finding
from chainerlite._io.images import IMAGE_KINDS
from chainerlite.datasets._folders import has_images, images_in
from chainerlite.inference._ports import Port
from chainerlite.nnp._data.csv_files import is_matrix
from chainerlite.nnp._data.datasets import CsvDataset
from chainerlite.nnp._data.example_files import SUFFIXES, fits, map_npy
from chainerlite.nnp._data.feeding import Dataset
from chainerlite.nnp._data.forms import Form
from chainerlite.nnp._errors import blaming
from chainerlite.nnp._files.reading import KINDS, PROJECT
from chainerlite.nnp._predicting.examples import fitted_to
from chainerlite.nnp._predicting.predictor import Predictor

_BATCHES = 8  # that are read at once

Cells = dict[tuple[str, int], str]  # a dataset's row, by title and the times that it came before


class _Example(NamedTuple):
    name: str
    place: str  # for an error
    inputs: list[np.ndarray]
    cells: Cells


class Chunk(NamedTuple):
    place: str
    names: Iterable[str]  # of the examples, which may go on past the last
    inputs: list[np.ndarray]
    cells: Sequence[Cells] = ()


def split_models_and_inputs(files: list[str]) -> tuple[list[str], list[str]]:
    """Returns the model's files and the inputs, with each folder replaced by its images."""
    models, inputs = [], []
    for index, file in enumerate(files):
        with finding(file):
            os.stat(file)  # so that a missing one is told of before any work is done
        if os.path.isdir(file):
            if not has_images(Path(file)):
                cure = "; name the folders inside it" if next(os.walk(file))[1] else ""
                raise ValueError(f"{file}: needs images ({IMAGE_KINDS}) in it, got none{cure}")
            images = images_in(Path(file), "chainerlite.nnp")
            inputs += [os.path.join(file, each.name) for each in images]
        elif _suffix(file) in SUFFIXES:
            inputs.append(file)
        elif _suffix(file) in (*KINDS, PROJECT) or not index:
            models.append(file)
        else:
            raise ValueError(
                f"{file}: needs a .npy, an image ({IMAGE_KINDS}), a .csv, a .wav or a model's file"
            )
    if not models:
        raise ValueError(f"needs a model, such as a .nnp, got only {listed(files)}")
    return models, inputs


def _suffix(file: str) -> str:
    return Path(file).suffix.lower()


def read_chunks(predictor: Predictor, files: list[str]) -> Iterator[Chunk]:
    count, forms, reader = len(predictor.inputs), predictor._forms, predictor._files

    def kind_of(file: str) -> str:
        if _suffix(file) == ".csv" and not is_matrix(Path(file), reader.encoding):
            return "dataset"
        return "array" if _suffix(file) in (".csv", ".npy") else "example"

    kinds = list(map(kind_of, files))
    if not (count and set(kinds) == {"dataset"}) and (count != 1 or not files):
        if len(files) != count or "dataset" in kinds:
            needs = f"a dataset CSV, or a file for each of {listed(predictor.inputs)}"
            needs = {0: "no input", 1: "a .npy, images or a dataset CSV"}.get(count, needs)
            raise ValueError(f"the model needs {needs}, got {listed(files)}")
        yield _arrays(predictor, files)
        return
    for kind, pairs in itertools.groupby(zip(kinds, files, strict=True), lambda pair: pair[0]):
        group = [file for _, file in pairs]
        if kind == "example":
            examples = (_Example(file, file, [reader.read(file, forms[0])], {}) for file in group)
            yield from _stacked(predictor, examples)
        for file in group if kind == "array" else ():
            yield _arrays(predictor, [file])
        for file in group if kind == "dataset" else ():
            dataset = CsvDataset(file, reader, forms_by_column(predictor), keeps_cells=True)
            yield from dataset_chunks(predictor, dataset, file)


def forms_by_column(predictor: Predictor) -> dict[str, Form]:
    return dict(zip(predictor._columns.values(), predictor._forms, strict=True))


def _arrays(predictor: Predictor, files: list[str]) -> Chunk:
    """Each file holds a batch, or one example."""
    arrays = []
    for file, port, form in zip(files, predictor._batcher.inputs, predictor._forms, strict=True):
        x = map_npy(file) if _suffix(file) == ".npy" else predictor._files.read(file, form)
        is_one = _suffix(file) not in (".npy", ".csv")
        if is_one or (
            port.axis is not None and port.declared and fits(x.shape, port.example_shape)
        ):
            with blaming(file):
                x = np.expand_dims(fitted_to(port, x), port.axis or 0)
        arrays.append(x)
    name = files[0] if files else ""
    return Chunk(" with ".join(files), (f"{name}[{i}]" for i in itertools.count()), arrays)


def dataset_chunks(predictor: Predictor, dataset: Dataset, name: str) -> Iterator[Chunk]:
    columns, rows = predictor._columns.values(), getattr(dataset, "cells", None)
    times = collections.defaultdict[str, Iterator[int]](itertools.count)
    keys = [(title, next(times[title])) for title in getattr(dataset, "header", ())]

    def example(i: int) -> _Example:
        row = itertools.chain(rows[i] if rows else (), itertools.repeat(""))
        cells = {key: cell for key, cell in zip(keys, row, strict=False) if key[0]}
        inputs = [dataset.value(column, i) for column in columns]
        return _Example(f"{name}[{i}]", dataset.place(i), inputs, cells)

    return _stacked(predictor, map(example, range(len(dataset))))


def _stacked(predictor: Predictor, examples: Iterator[_Example]) -> Iterator[Chunk]:
    batcher, size = predictor._batcher, _BATCHES * predictor.options.batch_size
    groups = itertools.groupby(examples, lambda each: [x.shape for x in each.inputs])
    for alike in (group for _, group in groups):
        while some := list(itertools.islice(alike, size)):
            chunk = _chunk(batcher.inputs, some)
            arrays = dict(zip(predictor.inputs, chunk.inputs, strict=True))
            if len(some) == size and not batcher.can_split(arrays):
                chunk = _chunk(batcher.inputs, [*some, *alike])
            yield chunk


def _chunk(ports: list[Port], examples: list[_Example]) -> Chunk:
    names, places, inputs, cells = zip(*examples, strict=True)
    columns = zip(ports, zip(*inputs, strict=True), strict=True)
    with blaming(places[0]):
        stacks = [np.stack([fitted_to(p, x) for x in xs], p.axis or 0) for p, xs in columns]
    return Chunk(places[0], names, stacks, cells)
