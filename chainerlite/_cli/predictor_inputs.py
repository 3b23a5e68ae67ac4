"""Reads the examples for ``chainerlite nnp predict``, a few batches at a time."""

from __future__ import annotations

import collections
import itertools
import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from chainerlite._io.files import finding
from chainerlite.nnp import Predictor
from chainerlite.nnp._data.csv_files import is_matrix
from chainerlite.nnp._data.datasets import CsvDataset
from chainerlite.nnp._data.example_files import SUFFIXES, Files, fits, map_npy
from chainerlite.nnp._data.folders import FolderDataset, has_images, images_in
from chainerlite.nnp._data.forms import Form
from chainerlite.nnp._data.images import IMAGE_KINDS
from chainerlite.nnp._errors import blaming, listed
from chainerlite.nnp._files.reading import KINDS, PROJECT
from chainerlite.nnp._predicting.examples import fitted_to
from chainerlite.nnp._predicting.ports import Port
from chainerlite.nnp._predicting.predictor import signature_of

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


def chunks(predictor: Predictor, files: list[str]) -> Iterator[Chunk]:
    signature, reader = signature_of(predictor), Files(predictor.options)
    count, forms = len(ports := signature.inputs), signature.forms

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
        yield _arrays(reader, files, ports, forms)
        return
    for kind, pairs in itertools.groupby(zip(kinds, files, strict=True), lambda pair: pair[0]):
        group = [file for _, file in pairs]
        if kind == "example":
            examples = (_Example(file, file, [reader.read(file, forms[0])], {}) for file in group)
            yield from _stacked(predictor, examples)
        for file in group if kind == "array" else ():
            yield _arrays(reader, [file], ports, forms)
        for file in group if kind == "dataset" else ():
            by_column = dict(zip(signature.columns, forms, strict=True))
            dataset = CsvDataset(file, reader, by_column, keeps_cells=True)
            yield from dataset_chunks(predictor, dataset, file)


def _arrays(reader: Files, files: list[str], ports: list[Port], forms: list[Form]) -> Chunk:
    """Each file holds a batch, or one example."""
    arrays = []
    for file, port, form in zip(files, ports, forms, strict=True):
        x = map_npy(file) if _suffix(file) == ".npy" else reader.read(file, form)
        is_one = _suffix(file) not in (".npy", ".csv")
        if is_one or (
            port.axis is not None and port.declared and fits(x.shape, port.example_shape)
        ):
            with blaming(file):
                x = np.expand_dims(fitted_to(port, x), port.axis or 0)
        arrays.append(x)
    name = files[0] if files else ""
    return Chunk(" with ".join(files), (f"{name}[{i}]" for i in itertools.count()), arrays)


def dataset_chunks(
    predictor: Predictor, dataset: CsvDataset | FolderDataset, name: str
) -> Iterator[Chunk]:
    columns, rows = signature_of(predictor).columns, getattr(dataset, "cells", None)
    times = collections.defaultdict[str, Iterator[int]](itertools.count)
    keys = [(title, next(times[title])) for title in getattr(dataset, "header", ())]

    def example(i: int) -> _Example:
        row = itertools.chain(rows[i] if rows else (), itertools.repeat(""))
        cells = {key: cell for key, cell in zip(keys, row, strict=False) if key[0]}
        inputs = [dataset.value(column, i) for column in columns]
        return _Example(f"{name}[{i}]", dataset.place(i), inputs, cells)

    return _stacked(predictor, map(example, range(len(dataset))))


def _stacked(predictor: Predictor, examples: Iterator[_Example]) -> Iterator[Chunk]:
    signature, size = signature_of(predictor), _BATCHES * predictor.options.batch_size
    groups = itertools.groupby(examples, lambda each: [x.shape for x in each.inputs])
    for alike in (group for _, group in groups):
        while some := list(itertools.islice(alike, size)):
            chunk = _chunk(signature.inputs, some)
            arrays = dict(zip(predictor.inputs, chunk.inputs, strict=True))
            if len(some) == size and not signature.can_split(arrays):
                chunk = _chunk(signature.inputs, [*some, *alike])
            yield chunk


def _chunk(ports: list[Port], examples: list[_Example]) -> Chunk:
    names, places, inputs, cells = zip(*examples, strict=True)
    columns = zip(ports, zip(*inputs, strict=True), strict=True)
    with blaming(places[0]):
        stacks = [np.stack([fitted_to(p, x) for x in xs], p.axis or 0) for p, xs in columns]
    return Chunk(places[0], names, stacks, cells)
