"""Writes the outputs of a Predictor that are images."""

from __future__ import annotations

import os
import re
from pathlib import Path

import numpy as np

from chainerlite._io.files import replacing
from chainerlite.nnp._data.forms import scaling_step
from chainerlite.nnp._data.images import as_image, is_image_shape
from chainerlite.nnp._predicting.predictions import Result
from chainerlite.nnp._predicting.predictor import Predictor


class ImageWriter:
    def __init__(self, folder: str, predictor: Predictor) -> None:
        self._folder, self._predictor = folder, predictor
        self.count = self._examples = 0

    def write(self, result: Result) -> Result:
        """Returns the result without the outputs that it has written."""
        found = {name: self._pixels(name, y) for name, y in result.outputs.items()}
        if not (images := {name: x for name, x in found.items() if x is not None}):
            shapes = ", ".join(f"{name!r} {y.shape[1:]}" for name, y in result.outputs.items())
            raise ValueError(f"--images needs an output such as (3, height, width), got {shapes}")
        os.makedirs(self._folder, exist_ok=True)
        for place, (name, batch) in enumerate(images.items()):
            output = f"_{place}_{name}" * (len(images) > 1)
            for number, (example, x) in enumerate(zip(result.names, batch, strict=False)):
                stem = re.sub(r"[^\w-]", "_", Path(example).stem[:80] + output[:80])
                with replacing(
                    Path(self._folder, f"{self._examples + number:06}_{stem}.png")
                ) as file:
                    as_image(x).save(file, "PNG")
                self.count += 1
        self._examples += len(result.names)
        return result._replace(outputs={k: y for k, y in result.outputs.items() if k not in images})

    def _pixels(self, name: str, y: np.ndarray) -> np.ndarray | None:
        """Scores for each class give a mask. Other values have the range of the input."""
        last = (predictor := self._predictor)._graph.last_step(name)
        kind, forms = last and last.type, predictor._forms
        if last and kind in ("Softmax", "LogSoftmax") and y.ndim == 4:
            axis = last.fields["axis"] % 4
            return y.argmax(axis)[:, None] if y.shape[axis] <= 256 else None
        if not is_image_shape(y.shape[1:]):
            return None
        is_raw = forms and not forms[0].scales and not forms[0].is_mask
        is_raw = is_raw and not scaling_step(predictor._graph, predictor.inputs[0])
        return y if is_raw and kind != "Sigmoid" else y * 255
