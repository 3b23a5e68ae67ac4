"""Writes what a Predictor computes as an ONNX file."""

from __future__ import annotations

import copy
from collections.abc import Iterator

import numpy as np

from chainerlite import onnx
from chainerlite._errors import expect_count, listed
from chainerlite.inference._batching import MisfitError
from chainerlite.nnp._data.images import is_image_shape
from chainerlite.nnp._errors import NnpError, blaming
from chainerlite.nnp._limits import expect_room
from chainerlite.nnp._predicting.predictor import Predictor
from chainerlite.nnp._predicting.replica import Replica


def write_onnx(path: str, predictor: Predictor, batch_size: int | None = None) -> str:
    """Returns a line on what it wrote. The batch axis is free, unless the model depends on it."""
    with blaming(predictor._graph), np.errstate(all="ignore"):
        model = _Exportable(predictor)
        for size in (sizes := model.sizes(batch_size)):
            try:
                model.export(path, size)
                break
            except ValueError as error:
                if size == sizes[-1]:  # the network is named once, by this block
                    said = str(error).removeprefix("onnx.export: ")
                    raise NnpError(said.split(f"{predictor._graph}: ")[-1]) from error
    line = f"Wrote {path}, from {listed(predictor.inputs)} to {listed(predictor.outputs)}"
    if model.has_batch:
        line += ", for any batch size" if size is None else f", for a batch size of {size} only"
        line += ", since the model depends on it" * (size != batch_size)
    return "; ".join([line, *_pixels(predictor)])


class _Exportable:
    """A Predictor's network, and the batch axes of its inputs."""

    def __init__(self, predictor: Predictor) -> None:
        self._batcher, replica = predictor._batcher, predictor._replicas[0]
        assert isinstance(replica, Replica)
        self._network, self._trial = replica.as_link(), replica.trial
        self._shapes = {port.name: port.declared for port in self._batcher.inputs}
        if not self._shapes:
            raise NnpError("it has no inputs, and an export needs one")
        if not any(-1 in shape for shape in self._shapes.values()):
            for port in map(copy.copy, self._batcher.inputs):
                port.guess_axis(self._batcher._size)
                marked = (-1 if i == port.axis else n for i, n in enumerate(port.declared))
                self._shapes[port.name] = tuple(marked)
        self.has_batch = any(-1 in shape for shape in self._shapes.values())

    def sizes(self, wanted: int | None) -> list[int | None]:
        """Returns the batch sizes to try, with None for a free axis."""
        ways, stored = self._batcher._ways, max(self._batcher._size, 1)
        fixed = next((size for size, pads in ways if pads and self._keeps(size)), stored)

        def takes(size: int) -> bool:  # as it is, where a Predictor would not pad or cut it
            return not ways or (not ways[0][1] and self._keeps(size))

        if wanted is None:
            return [None, fixed] if self.has_batch and takes(stored + 1) else [fixed]
        if not self.has_batch:
            raise NnpError(f"its inputs have no batch axis, got a batch size of {wanted}")
        if wanted != fixed and not takes(expect_count("convert", "batch size", wanted)):
            raise NnpError(f"it needs a batch size of {fixed}, got {wanted}")
        return [wanted]

    def _keeps(self, size: int) -> bool:
        """Says whether the outputs have an entry for each of that many examples.

        A Slice that stops at the file's batch size raises nothing for a larger one, but cuts it.
        """
        try:
            self._batcher._expect_examples(self._trial(self._examples(size)), size)
        except (MisfitError, NnpError):
            return False
        return True

    def _examples(self, size: int) -> dict[str, np.ndarray]:
        limit, examples = self._network._runner.size_limit, {}
        for name, declared in self._shapes.items():
            shape = expect_room(tuple(size if n == -1 else n for n in declared), limit)
            examples[name] = np.zeros(shape, np.float32)
        return examples

    def export(self, path: str, size: int | None) -> None:
        free = {
            name: {axis: "batch" for axis, n in enumerate(shape) if n == -1 and size is None}
            for name, shape in self._shapes.items()
        }
        onnx.export(
            self._network,
            list(self._examples(size or 2).values()),
            path,
            input_names=self._network.inputs,
            output_names=self._network.outputs,
            free_batch=False,
            free_axes=free,
        )


def _pixels(predictor: Predictor) -> Iterator[str]:
    for name, form in zip(predictor.inputs, predictor._forms, strict=True):
        if is_image_shape(form.shape):
            how = "divided by 255" if form.scales else "from 0 to 255"
            yield f"images for {name!r} need their pixels {how}"
