"""Writes what a Predictor computes as an ONNX file."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from chainerlite import onnx
from chainerlite._errors import expect_count, listed
from chainerlite.inference._ports import Port
from chainerlite.nnp._data.images import is_image_shape
from chainerlite.nnp._errors import NnpError, blaming
from chainerlite.nnp._limits import expect_room
from chainerlite.nnp._predicting.predictor import Predictor
from chainerlite.nnp._running.network import Network


def write_onnx(path: str, predictor: Predictor, batch_size: int | None = None) -> str:
    """Returns a line on what it wrote. The batch axis is free, unless the file fixes its size."""
    with blaming(predictor._graph):
        network = predictor._replicas[0].as_link()
        ports, errors = predictor._batcher.inputs, []
        axes = _batch_axes(ports, predictor._batcher._size)
        for size in _sizes(predictor, batch_size, any(axes.values())):
            try:
                _export(path, network, ports, axes, size)
            except ValueError as error:
                errors.append(str(error).removeprefix("onnx.export: "))
                continue
            batch = "any batch size" if size is None else f"a batch size of {size}"
            batch += ", which the model fixes" * (size != batch_size)
            ends = f"{listed(network.inputs)} to {listed(network.outputs)}"
            what = f"Wrote {path}, from {ends}" + f", for {batch}" * any(axes.values())
            return "; ".join([what, *_pixels(predictor)])
        raise NnpError(errors[-1].split(f"{predictor._graph}: ")[-1])


def _batch_axes(ports: list[Port], size: int) -> dict[str, list[int]]:
    """A file that marks none with -1 has the size of its batch there."""
    axes = {port.name: [i for i, n in enumerate(port.declared) if n == -1] for port in ports}
    for port in () if any(axes.values()) else ports:
        port.guess_axis(size)
        axes[port.name] = [port.axis] if port.declared and port.axis is not None else []
    return axes


def _sizes(predictor: Predictor, wanted: int | None, has_batch: bool) -> list[int | None]:
    """Returns the batch sizes to try, with None for a free axis."""
    ways = predictor._batcher._ways
    fixed = [size for size, pads in ways if pads] or [max(predictor._batcher._size, 1)]
    is_fixed = bool(ways) and ways[0][1]
    if wanted is None:
        return [*[None] * (has_batch and not is_fixed), *fixed]
    if not has_batch:
        raise NnpError(f"its inputs have no batch axis, got a batch size of {wanted}")
    if is_fixed and wanted not in fixed:
        raise NnpError(f"it fixes its batch size at {fixed[0]}, got {wanted}")
    return [expect_count("convert", "the batch size", wanted)]


def _export(
    path: str, network: Network, ports: list[Port], axes: dict[str, list[int]], size: int | None
) -> None:
    examples = []
    for port in ports:
        sizes = [(size or 2) if i in axes[port.name] else n for i, n in enumerate(port.declared)]
        examples.append(np.zeros(expect_room(tuple(sizes), network._runner.size_limit), np.float32))
    free = {name: dict.fromkeys(each, "batch") for name, each in axes.items() if size is None}
    with np.errstate(all="ignore"):
        onnx.export(
            network,
            examples,
            path,
            input_names=network.inputs,
            output_names=network.outputs,
            free_batch=False,
            free_axes=free,
        )


def _pixels(predictor: Predictor) -> Iterator[str]:
    for name, form in zip(predictor.inputs, predictor._forms, strict=True):
        if is_image_shape(form.shape):
            how = "divided by 255" if form.scales else "from 0 to 255"
            yield f"images for {name!r} need their pixels {how}"
