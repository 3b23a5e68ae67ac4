"""A Predictor's results for files of examples, as lines of text or written to a file."""

from __future__ import annotations

import codecs
import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np

from chainerlite._errors import listed
from chainerlite._io.console import printable
from chainerlite._io.csv_format import as_cell, encoded, is_number, with_point
from chainerlite._io.files import replacing
from chainerlite.inference._predictor import top_classes
from chainerlite.nnp._archive import Nnp
from chainerlite.nnp._errors import blaming
from chainerlite.nnp._predicting.input_files import Cells, Chunk
from chainerlite.nnp._predicting.predictor import Predictor
from chainerlite.serializers import _archive


class Result(NamedTuple):
    """The outputs for some examples, which lie along the first axis of each."""

    names: list[str]
    outputs: dict[str, np.ndarray]
    cells: Sequence[Cells]  # of each example that is a row of a dataset


def predict_chunks(predictor: Predictor, chunks: Iterable[Chunk]) -> Iterator[Result]:
    ports = list(predictor._batcher.outputs.values())
    for place, names, inputs, cells in chunks:
        with blaming(place):
            outputs = predictor.predict(dict(zip(predictor.inputs, inputs, strict=True)))
        outputs = {port.name: port.by_example(outputs[port.name]) for port in ports}
        yield Result(list(itertools.islice(names, max(map(len, outputs.values())))), outputs, cells)


def prediction_lines(
    archive: Nnp, predictor: Predictor, results: Iterable[Result]
) -> Iterator[str]:
    """Yields a line for each example and output: its value, or else its top classes."""
    options = predictor.options
    labels = [] if options.output_nodes else archive.get_class_names()
    for names, outputs, _ in results:
        tops = {name: top_classes(y, options.feature_limit) for name, y in outputs.items()}
        for i, example in enumerate(names):
            for name, (classes, scores) in tops.items():
                if i < len(classes):
                    words = _words(classes[i], scores[i], outputs[name][i].size, labels)
                    yield f"{example}{f' {name}' * (len(tops) > 1)}: {', '.join(words)}"


def _words(classes: np.ndarray, scores: np.ndarray, size: int, names: Sequence[str]) -> list[str]:
    if size == 1:
        return [f"{score:.6g}" for score in scores]
    labels = [names[c] for c in classes] if len(names) == size else classes
    return [f"{label} ({score:.4g})" for label, score in zip(labels, scores, strict=True)]


def write_predictions(
    path: str, predictor: Predictor, results: Iterator[Result], with_top: bool
) -> int:
    """Returns the number of examples. The file appears whole or not at all."""
    if (suffix := Path(path).suffix.lower()) not in (".csv", ".npy", ".npz"):
        raise ValueError(f"--out must end in .csv, .npy or .npz, got {path!r}")
    if suffix == ".npy" and len(names := predictor.outputs) > 1:
        raise ValueError(f"a .npy holds one of {listed(names)}; use --output, or a .npz")
    if suffix != ".csv" and with_top:
        raise ValueError(f"--top needs a .csv or no --out, got {path!r}")
    whole = list(results)
    with replacing(path) as file:
        if suffix == ".csv":
            _write_table(file, whole, predictor.options.feature_limit if with_top else 0)
        elif suffix == ".npy":
            np.save(file, _joined(predictor, whole)[predictor.outputs[0]])
        else:  # np.savez would take an output named "file" for its own argument
            _archive.write(file, _joined(predictor, whole), compress=False, allow_pickle=False)
    return sum(len(result.names) for result in whole)


def _joined(predictor: Predictor, results: list[Result]) -> dict[str, np.ndarray]:
    axes = {port.name: port.axis or 0 for port in predictor._batcher.outputs.values()}
    with blaming("the outputs need one shape", ValueError):
        joined = {name: np.concatenate([each.outputs[name] for each in results]) for name in axes}
    return {name: np.moveaxis(y, 0, axes[name]) for name, y in joined.items()}


def _write_table(file: IO[bytes], results: list[Result], top: int) -> None:
    file.write(codecs.BOM_UTF8)  # without which Excel takes the text for the local encoding
    own = dict.fromkeys(key for result in results for row in result.cells[:1] for key in row)
    taken = {title.partition(":")[0].partition("__")[0].strip().casefold() for title, _ in own}
    header = None
    for names, outputs, cells in results:
        if len({len(y) for y in outputs.values()}) > 1:
            raise ValueError(f"a .csv needs a row of each of {listed(outputs)} for each example")
        blocks = {_unlike(name, taken): y for name, y in _blocks(outputs, top)}
        titles = [_unlike("input", taken), *(title for title, _ in own)]
        titles += [title for name, y in blocks.items() for title in _titles(name, y)]
        if header is None:
            file.write(encoded([map(_text, header := titles)]))
        elif titles != header:
            raise ValueError(f"{names[0]}: a .csv needs outputs of one size for every example")
        for i, name in enumerate(names):
            given = (_cell(cells[i].get(key, "")) if i < len(cells) else "" for key in own)
            file.write(
                encoded([[_text(name), *given, *(x for y in blocks.values() for x in y[i])]])
            )


def _unlike(name: str, taken: set[str]) -> str:
    """Marks an output that has a column's name, as Console does."""
    while name.casefold() in taken:
        name += "'"
    return name


def _cell(text: str) -> str:
    return with_point(text) if is_number(text) else as_cell(text)


def _blocks(outputs: dict[str, np.ndarray], top: int) -> Iterator[tuple[str, np.ndarray]]:
    if top and outputs:
        name, first = next(iter(outputs.items()))
        yield from zip((f"{name}_class", f"{name}_score"), top_classes(first, top), strict=True)
    for name, y in outputs.items():
        yield name, y.reshape(len(y), math.prod(y.shape[1:]))


def _titles(name: str, block: np.ndarray) -> list[str]:
    """They are those of a dataset's columns, so that the file can be read as one."""
    return [name] if block.shape[1] == 1 else [f"{name}__{i}" for i in range(block.shape[1])]


def _text(text: str) -> str:
    return as_cell(printable(text))
